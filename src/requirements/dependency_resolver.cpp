#include "requirements/dependency_resolver.hpp"

#include "inspect/input_reader.hpp"
#include "inspect/read_context.hpp"
#include "loader/load_findings.hpp"
#include "support/ranges.hpp"

#include <future>
#include <limits>
#include <mutex>
#include <ranges>

namespace gpuprobe {
namespace {

using inspection::Candidate;
using inspection::LibraryKind;
using inspection::LinkedFile;
using inspection::LoadGraph;
using inspection::LoadRequest;

// Reads only headers.
bool needs_inspection(inspection::LibraryFile& file) try {
    if (file.get_kind() != LibraryKind::other || !file.get_linkage().read_error.empty())
        return file.get_kind() == LibraryKind::vendor && file.get_linkage().read_error.empty();
    return file.is_on_disk() && inspection::may_have_device_code(file.read_host_file());
} catch (const Error&) {
    return true;
}

bool has_missing_library(const LoadGraph& graph, std::size_t start) {
    return std::ranges::any_of(graph.list_reachable_files(start), [&](const auto& entry) {
        return !entry.second && std::ranges::any_of(graph.get_files()[entry.first].requests, [&](const auto& request) {
            return !request.is_optional && graph.is_missing(request);
        });
    });
}

// A library, and whether it is optional.
using Dependency = std::pair<inspection::LibraryFile*, bool>;

std::vector<Dependency> list_dependencies(const LoadGraph& graph, std::size_t start) {
    std::vector<Dependency> dependencies;
    for (const auto& [index, is_optional] : graph.list_reachable_files(start))
        if (index != start)
            dependencies.emplace_back(graph.get_files()[index].candidate.file, is_optional);
    return dependencies;
}

// For `libnvrtc-builtins.so*`, the file has the complete name as a string literal.
std::string complete_opened_name(inspection::LibraryFile& file, const std::string& name) try {
    if (name.find('*') + 1 != name.size())
        return name;
    const std::string& literal = file.find_literal(name.substr(0, name.size() - 1));
    return literal.empty() || literal.find_first_of(" %\n") != std::string::npos || literal.ends_with('.') ? name
                                                                                                           : literal;
} catch (const Error&) {
    return name;
}

} // namespace

struct LibraryCache {
    std::unique_ptr<inspection::FileTree> tree;
    std::map<const inspection::LibraryFile*, std::vector<InspectedFile>> inspections{};
};

class DependencyResolver::State {
public:
    State(const inspection::InputContents& contents, bool is_live, const KnownIssueStore& store,
          const std::vector<std::filesystem::path>& library_path, std::shared_ptr<LibraryCache> prefetched = nullptr)
        : contents_(&contents), store_(&store), is_live_(is_live),
          is_on_disk_(contents.kind == Kind::file || contents.kind == Kind::directory),
          cache_(prefetched && contents.kind == Kind::file
                     ? std::move(prefetched)
                     : std::make_shared<LibraryCache>(is_on_disk_ ? inspection::make_disk_tree()
                                                                  : inspection::make_member_tree(contents))),
          tree_(cache_->tree.get()) {
        if (is_on_disk_)
            std::ranges::transform(library_path, std::back_inserter(option_directories_), inspection::to_tree_path);
        for (const LinkedFile& file : contents.linked_files) {
            const std::string path = get_member_path(file.member);
            linked_members_.insert(file.member);
            for (const std::string& name :
                 std::set{to_lowercase(inspection::get_base_name(file.member)), to_lowercase(file.soname)})
                shipped_paths_.emplace(name, path);
            for (const std::string& name : file.imports) {
                importers_.emplace(to_lowercase(name), path);
                if (inspection::classify_library(name) == LibraryKind::runtime)
                    runtime_names_[file.os].insert(file.os == "windows" ? to_lowercase(name) : name);
            }
        }
        for (const std::string& member : std::views::keys(contents.links))
            shipped_paths_.emplace(to_lowercase(inspection::get_base_name(member)), get_member_path(member));
        shipped_paths_.erase("");
        for (const InspectedFile& file : contents.files)
            inspected_members_.emplace(file.member, &file);
    }

    void resolve_binary(Binary& binary, const LoadHints& hints) {
        const std::scoped_lock lock(mutex_);
        if (!linked_members_.contains(binary.file.member))
            return;
        const std::string path = get_member_path(binary.file.member);
        inspection::LibraryFile* file = tree_->find_file(path);
        if (file == nullptr && is_on_disk_ && !std::filesystem::exists(to_path(path))) {
            resolve_nested_member(binary, hints);
            return;
        }
        try {
            if (file == nullptr || !file->get_linkage().read_error.empty())
                throw Error(file == nullptr ? "it cannot be opened" : file->get_linkage().read_error);
            resolve_file({file, path}, hints, binary);
        } catch (const Error& error) {
            binary.load_findings.push_back(inspection::make_undetermined_finding(error.what()));
        }
    }

private:
    using Kind = inspection::InputContents::Kind;

    [[nodiscard]] std::string get_member_path(const std::string& member) const {
        if (!is_on_disk_)
            return inspection::to_member_path(member);
        return inspection::to_tree_path(contents_->kind == Kind::file ? contents_->root
                                                                      : contents_->root / to_path(member));
    }

    [[nodiscard]] std::vector<std::string> convert_hints(const std::vector<std::filesystem::path>& hints) const {
        std::vector<std::string> paths;
        for (const std::filesystem::path& hint : hints)
            if (is_on_disk_ && hint.is_absolute())
                paths.push_back(inspection::to_tree_path(hint));
            else if (contents_->kind != Kind::file)
                paths.push_back(get_member_path(to_utf8(hint)));
        return paths;
    }

    // A member of an archive that lies in a directory.
    void resolve_nested_member(Binary& binary, const LoadHints& hints) {
        if (!nested_state_) {
            nested_contents_ = *contents_;
            nested_contents_.kind = Kind::archive;
            nested_state_ =
                std::make_unique<State>(nested_contents_, false, *store_, std::vector<std::filesystem::path>());
        }
        nested_state_->resolve_binary(binary, hints);
    }

    const inspection::LoaderConfiguration& get_configuration(const LinkedFile& binary) {
        const std::string key = binary.os + binary.cpu_arch;
        if (!configurations_.contains(key))
            configurations_.emplace(key, inspection::read_loader_configuration(*tree_, *contents_, binary, is_live_));
        return configurations_.at(key);
    }

    std::vector<LoadRequest> list_table_requests(inspection::LibraryFile& file) {
        std::vector<LoadRequest> requests;
        if (file.get_kind() == LibraryKind::runtime || !file.get_linkage().read_error.empty())
            return requests;
        for (const DlopenRow* row : store_->get_dlopen_table().find_rows(file.get_linkage().soname,
                                                                         inspection::get_base_name(file.get_path()))) {
            const std::string variable = row->optional_if.substr(0, row->optional_if.find('='));
            const bool is_optional =
                row->is_optional ||
                (!variable.empty() &&
                 row->optional_if == variable + "=" + get_configuration(file.get_linkage()).get_variable(variable));
            for (const std::string& name : row->opened_names)
                requests.push_back(
                    {is_optional ? name : complete_opened_name(file, name), true, is_optional, row->source});
        }
        file.close_file();
        return requests;
    }

    // A library often relies on the RPATH or the other imports of the binary that loads it.
    std::optional<LoadGraph> load_through_importer(const Candidate& library, const inspection::LoadOptions& options) {
        constexpr std::size_t max_importer_count = 32;
        std::vector<Candidate> hosts{library};
        for (std::size_t index = 0; index < hosts.size(); ++index) {
            const std::string& soname = hosts[index].file->get_linkage().soname;
            const auto [first, last] = importers_.equal_range(
                to_lowercase(soname.empty() ? inspection::get_base_name(hosts[index].path) : soname));
            for (const std::string& path : std::views::values(std::ranges::subrange(first, last))) {
                inspection::LibraryFile* file = tree_->find_file(path);
                if (file == nullptr || hosts.size() > max_importer_count ||
                    std::ranges::contains(hosts, file, &Candidate::file))
                    continue;
                LoadGraph graph(*tree_, get_configuration(library.file->get_linkage()), options,
                                hosts.emplace_back(file, path));
                if (const auto start = graph.find_index(library.file); start && !has_missing_library(graph, *start))
                    return graph;
            }
        }
        return std::nullopt;
    }

    void resolve_file(const Candidate& root, const LoadHints& hints, Binary& binary) {
        const auto list_opened_libraries = [&](inspection::LibraryFile& file) {
            std::vector<LoadRequest> requests = list_table_requests(file);
            if (&file == root.file)
                for (const std::string& name : hints.opened_names)
                    requests.push_back({name, true});
            return requests;
        };
        const inspection::LoadOptions options{option_directories_, convert_hints(hints.preloads),
                                              convert_hints(hints.fallback_directories), &shipped_paths_,
                                              list_opened_libraries};
        LoadGraph graph(*tree_, get_configuration(root.file->get_linkage()), options, root);
        if (has_missing_library(graph, graph.find_index(root.file).value()))
            if (auto importer_graph = load_through_importer(root, options))
                graph = std::move(*importer_graph);
        const std::size_t start = graph.find_index(root.file).value();
        const std::vector<Dependency> dependencies = list_dependencies(graph, start);
        // It keeps its exception until every inspection has its result, which later binaries use too.
        std::packaged_task<inspection::LoadResult()> load_check([&] { return inspection::check_load(graph, start); });
        inspect_new_files(dependencies, std::ref(load_check));
        for (const inspection::LoadedFile& loaded : graph.get_files())
            loaded.candidate.file->close_file();
        inspection::LoadResult result = load_check.get_future().get();
        append_range(binary.load_findings, result.findings);
        if (!result.assumed_runtime.empty()) {
            // The names of the whole input, so that its binaries have the same assumption.
            const std::set<std::string>& names = runtime_names_[root.file->get_linkage().os];
            result.assumed_runtime.insert(names.begin(), names.end());
            binary.assumptions.push_back("the C and C++ runtime is installed: " + join(result.assumed_runtime, ", "));
        }
        append_range(binary.assumptions, result.assumptions);
        append_range(binary.assumed_libraries, result.assumed_libraries);
        for (const Dependency& dependency : dependencies) {
            const auto [entry, is_new] = dependencies_.try_emplace(dependency);
            if (is_new)
                entry->second = make_dependencies(*dependency.first, dependency.second);
            append_range(binary.dependencies, entry->second);
        }
    }

    // The member of the input that `file` is, or empty.
    [[nodiscard]] std::string find_member(const inspection::LibraryFile& file) {
        if (!is_on_disk_)
            return file.get_linkage().member;
        // A member can be a link into an installer's cache.
        if (std::error_code error; members_by_canonical_path_.empty() && contents_->kind == Kind::directory)
            for (const std::string& member : linked_members_)
                members_by_canonical_path_.emplace(inspection::to_tree_path(std::filesystem::weakly_canonical(
                                                       contents_->root / to_path(member), error)),
                                                   member);
        const auto entry = members_by_canonical_path_.find(file.get_path());
        return entry != members_by_canonical_path_.end() ? entry->second : "";
    }

    [[nodiscard]] InspectedFile make_default_result(const inspection::LibraryFile& file) const {
        const std::string& path = is_on_disk_ ? file.get_path() : file.get_linkage().member;
        return make_host_only_file(file.get_linkage(), path, path, store_->get_registry().analyzers);
    }

    [[nodiscard]] std::vector<InspectedFile> inspect_library(const inspection::LibraryFile& file) const try {
        if (!is_on_disk_)
            return {make_default_result(file)};
        return inspection::read_input(to_path(file.get_path()), store_->get_registry().analyzers, {}).files;
    } catch (const Error& error) {
        InspectedFile result = make_default_result(file);
        result.read_error = error.what();
        return {result};
    }

    // `concurrent_job` runs in parallel with the inspections, which open their files themselves.
    void inspect_new_files(std::span<const Dependency> dependencies, const std::function<void()>& concurrent_job) {
        std::vector<std::pair<const inspection::LibraryFile*, std::vector<InspectedFile>*>> pending;
        for (inspection::LibraryFile* file : std::views::keys(dependencies)) {
            const auto [entry, is_new] = cache_->inspections.try_emplace(file);
            if (!is_new || (file->get_kind() != LibraryKind::other && file->get_kind() != LibraryKind::vendor))
                continue;
            const std::string member = find_member(*file);
            const auto [first, last] = inspected_members_.equal_range(member);
            for (const InspectedFile* result : std::views::values(std::ranges::subrange(first, last)))
                entry->second.push_back(*result);
            if (first == last && (member.empty() || file->get_kind() == LibraryKind::vendor) && needs_inspection(*file))
                pending.emplace_back(file, &entry->second);
            file->close_file();
        }
        std::vector<std::uint64_t> sizes;
        for (const inspection::LibraryFile* file : std::views::keys(pending)) {
            std::error_code error;
            sizes.push_back(is_on_disk_ ? std::filesystem::file_size(to_path(file->get_path()), error) : 0);
        }
        sizes.push_back(std::numeric_limits<std::uint64_t>::max());
        const inspection::ReadOptions options;
        inspection::ReadContext("", store_->get_registry().analyzers, options).run_jobs(sizes, [&](std::size_t index) {
            if (index == pending.size())
                concurrent_job();
            else
                *pending[index].second = inspect_library(*pending[index].first);
        });
    }

    [[nodiscard]] std::vector<std::shared_ptr<const Binary>> make_dependencies(const inspection::LibraryFile& file,
                                                                               bool is_optional) const {
        std::vector<std::shared_ptr<const Binary>> dependencies;
        for (const InspectedFile& result : cache_->inspections.at(&file))
            if (file.get_kind() == LibraryKind::vendor || !result.library.empty() || !result.read_error.empty() ||
                inspection::has_device_code(result) || inspection::is_runtime_only(result))
                dependencies.push_back(std::make_shared<const Binary>(
                    Binary{.analyzer = &find_analyzer(result, store_->get_registry().analyzers),
                           .file = result,
                           .disk_path = to_path(is_on_disk_ ? file.get_path() : ""),
                           .is_optional = is_optional}));
        return dependencies;
    }

    const inspection::InputContents* contents_;
    const KnownIssueStore* store_;
    bool is_live_;
    bool is_on_disk_;
    std::shared_ptr<LibraryCache> cache_;
    inspection::FileTree* tree_;
    std::mutex mutex_;
    std::vector<std::string> option_directories_;
    std::map<std::string, std::string> members_by_canonical_path_;
    std::set<std::string> linked_members_;
    std::multimap<std::string, const InspectedFile*> inspected_members_;
    std::multimap<std::string, std::string> shipped_paths_;
    std::multimap<std::string, std::string> importers_;          // Paths, by the lowercase name that they import.
    std::map<std::string, std::set<std::string>> runtime_names_; // By operating system.
    std::map<std::string, inspection::LoaderConfiguration> configurations_;
    std::map<Dependency, std::vector<std::shared_ptr<const Binary>>> dependencies_;
    inspection::InputContents nested_contents_;
    std::unique_ptr<State> nested_state_;
};

DependencyResolver::DependencyResolver(const inspection::InputContents& contents, const RuleOptions& options,
                                       const KnownIssueStore& store,
                                       std::span<const std::filesystem::path> library_path,
                                       std::shared_ptr<LibraryCache> prefetched) {
    std::vector<std::filesystem::path> directories = options.library_path;
    append_range(directories, library_path);
    state_ = std::make_shared<State>(contents, options.is_live, store, directories, std::move(prefetched));
}

void DependencyResolver::resolve_binary(Binary& binary, const LoadHints& hints) {
    state_->resolve_binary(binary, hints);
}

std::shared_ptr<LibraryCache> prefetch_dependencies(const std::filesystem::path& input, const RuleOptions& options,
                                                    const KnownIssueStore& store,
                                                    std::span<const std::filesystem::path> library_path) {
    if (std::error_code error; !std::filesystem::is_regular_file(input, error))
        return nullptr;
    auto cache = std::make_shared<LibraryCache>(inspection::make_disk_tree());
    const inspection::LibraryFile* file = cache->tree->find_file(inspection::to_tree_path(input));
    if (file == nullptr || !file->get_linkage().read_error.empty())
        return nullptr;
    inspection::InputContents contents;
    contents.kind = inspection::InputContents::Kind::file;
    contents.root = input;
    Binary binary;
    binary.file.member = contents.linked_files.emplace_back(file->get_linkage()).member = to_utf8(input.filename());
    DependencyResolver(contents, options, store, library_path, cache).resolve_binary(binary, {});
    return cache;
}

InspectedFile make_host_only_file(const inspection::LinkedFile& linked, const std::string& member,
                                  const std::string& path, AnalyzerSpan analyzers) {
    InspectedFile file;
    file.member = member;
    file.path = path;
    file.os = linked.os;
    file.cpu_arch = linked.cpu_arch;
    file.api = analyzers.front()->get_api();
    return file;
}

} // namespace gpuprobe
