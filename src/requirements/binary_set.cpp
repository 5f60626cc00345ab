#include "requirements/binary_set.hpp"

#include "model/causes.hpp"
#include "requirements/dependency_resolver.hpp"
#include "requirements/packages/analysis.hpp"
#include "support/parallel.hpp"
#include "support/ranges.hpp"

#include <algorithm>

namespace gpuprobe {
namespace {

void check_patterns(std::string_view key, const std::vector<std::string>& patterns,
                    const std::vector<std::string>& names) {
    const std::vector<std::string_view> members(names.begin(), names.end());
    for (const std::string& pattern : patterns) {
        if (std::ranges::any_of(members, [&](std::string_view member) { return matches_member(pattern, member); }))
            continue;
        const std::string suggestion = escape_control_characters(find_closest_name(pattern, members));
        throw_error("{} '{}' matches no binary that has device code{}", key, pattern,
                    suggestion.empty() ? "" : format_text("; did you mean '{}'?", suggestion));
    }
}

// The imports of the input's files that the loader does not find for its programs, or for its libraries.
std::vector<std::string> list_missing_imports(const inspection::InputContents& contents,
                                              const std::vector<PackageAnalysis>& analyses, bool is_program) {
    std::set<std::string_view> members;
    std::set<std::string> imports;
    for (const inspection::LinkedFile& file : contents.linked_files) {
        imports.insert(file.imports.begin(), file.imports.end());
        if (file.is_program == is_program)
            members.insert(file.member);
    }
    std::set<std::string_view> words;
    for (const PackageAnalysis& analysis : analyses)
        for (const Binary& binary : analysis.binaries)
            for (const BinaryFinding& finding : binary.load_findings)
                if (finding.cause == Cause::library_missing && members.contains(binary.file.member))
                    std::ranges::copy(split(finding.message_suffix, " ,;"), std::inserter(words, words.end()));
    std::erase_if(imports, [&](const std::string& name) { return !words.contains(name); });
    return {imports.begin(), imports.end()};
}

std::string describe_unchecked_parts(const Installation& installation) {
    std::vector<std::string> names;
    for (const InstalledPackage& package : installation.packages)
        if (!package.unchecked_cause.empty())
            names.push_back(package.metadata.name);
    for (const std::filesystem::path& directory : installation.unlisted_directories)
        names.push_back(to_utf8(directory));
    return names.empty() ? "" : "; use --binary for " + escape_control_characters(join(names, ", "));
}

void apply_coverage_table(std::vector<Binary>& roots, const KnownIssueStore& store) {
    const auto get_identity = [](const InspectedFile& file) -> const std::string& {
        return file.library.empty() ? file.path : file.library;
    };
    std::set<std::string> loaded_identities;
    for (const Binary& root : roots)
        for (const auto& dependency : root.dependencies)
            if (dependency->file.library.empty() || dependency->file.library != root.file.library)
                loaded_identities.insert(get_identity(dependency->file));
    const inspection::LibraryVersionIndex versions = index_library_versions(roots);
    const auto apply_table = [&](Binary& binary) {
        binary.library_version = find_component_version(binary, versions);
        binary.coverage_rules = store.get_coverage_table().find_rules(binary.file, binary.library_version);
        binary.is_loaded_by_other = loaded_identities.contains(get_identity(binary.file));
    };
    std::map<std::shared_ptr<const Binary>, std::shared_ptr<Binary>> copies;
    for (Binary& root : roots) {
        apply_table(root);
        for (std::shared_ptr<const Binary>& dependency : root.dependencies) {
            std::shared_ptr<Binary>& copy = copies[dependency];
            if (!copy)
                apply_table(*(copy = std::make_shared<Binary>(*dependency)));
            dependency = copy;
        }
    }
}

class BinarySetBuilder {
public:
    BinarySetBuilder(const Path& path, const RuleOptions& options, const KnownIssueStore& store)
        : path_(&path), options_(&options), store_(&store) {}

    /// Returns whether `installation` has a package that uses a GPU or is a CPU-only build.
    bool add_installation(const Installation& installation, const std::shared_ptr<LibraryCache>& prefetched = nullptr) {
        std::vector<PackageAnalysis> analyses =
            analyze_packages(installation, *path_, *options_, *store_, member_names_, prefetched);
        if (const auto framework = find_external_framework(installation, analyses)) {
            Path path = *path_;
            append_range(path.library_path, framework->directories);
            analyses = analyze_packages(installation, path, *options_, *store_, member_names_, prefetched);
            binary_set_.assumptions.push_back(escape_control_characters(framework->label + " is imported first"));
        }
        add_unchecked_parts(installation);
        append_range(binary_set_.library_requests, check_packages(installation, analyses, *store_));
        bool has_gpu_package = false;
        for (PackageAnalysis& analysis : analyses) {
            const bool is_relevant = analysis.uses_gpu || !analysis.package.reasons.empty();
            has_gpu_package = has_gpu_package || is_relevant;
            if (!analysis.is_excluded && (is_relevant || !analysis.binaries.empty()))
                add_package(analysis);
        }
        append_range(binary_set_.container_rules, list_container_rules(installation.contents.front().variables));
        return has_gpu_package;
    }

    BinarySet take_binary_set() && {
        check_patterns("allow_partial", path_->allow_partial, member_names_);
        check_patterns("exclude", path_->exclude, member_names_);
        if (!has_checkable_package_ && (!path_->binaries.empty() || !path_->environments.empty()))
            throw_error("{} every binary, so there is nothing to check",
                        path_->exclude.empty() ? "the package profiles list as optional" : "exclude matches");
        apply_coverage_table(binary_set_.binaries, *store_);
        // What cannot be read, and a build without device code, may be meant for any GPU.
        const auto is_unreadable = [](const Binary& binary) { return inspection::is_unreadable(binary.file); };
        if (!binary_set_.packages.empty() &&
            (binary_set_.apis.empty() || std::ranges::any_of(binary_set_.binaries, is_unreadable)))
            for (const BinaryAnalyzer* analyzer : store_->get_registry().analyzers)
                binary_set_.apis.insert(analyzer->get_api());
        return std::move(binary_set_);
    }

private:
    // An extension module does not find its framework's libraries itself: Python has loaded them. A program must.
    [[nodiscard]] std::optional<FrameworkLocation>
    find_external_framework(const Installation& installation, const std::vector<PackageAnalysis>& analyses) const {
        using Kind = inspection::InputContents::Kind;
        const inspection::InputContents& contents = installation.contents.front();
        if (!options_->is_live || !installation.prefix.empty() ||
            (contents.kind != Kind::file && contents.kind != Kind::directory))
            return std::nullopt;
        const std::vector<std::string> names = list_missing_imports(contents, analyses, false);
        auto framework = names.empty() ? std::nullopt : find_installed_framework(contents.root, names, *store_);
        for (const std::string& name : list_missing_imports(contents, analyses, true))
            if (framework && has_matching_pattern(framework->exports, name))
                return std::nullopt;
        return framework;
    }

    void add_unchecked_parts(const Installation& installation) {
        std::map<std::string, std::vector<std::string>> names_by_cause;
        for (const InstalledPackage& package : installation.packages) {
            const std::string& name = package.metadata.name;
            if (package.unchecked_cause.empty() || has_matching_pattern(path_->exclude, name))
                continue;
            if (!package.is_gpu_related)
                names_by_cause[package.unchecked_cause].push_back(name);
            else
                binary_set_.warnings.push_back(make_reason(
                    Cause::library_undetermined, Status::unknown,
                    escape_control_characters(format_text("{} runs on this GPU and driver", name)),
                    escape_control_characters(format_text("{} was not checked: {}", name, package.unchecked_cause)),
                    "Check its directory with --binary, and skip the package with --exclude.", Evidence::documented));
        }
        for (const auto& [cause, names] : names_by_cause)
            binary_set_.assumptions.push_back(escape_control_characters(
                format_text("there is no GPU code in {} (not checked: {})", join(names, ", "), cause)));
        for (const std::filesystem::path& directory : installation.unlisted_directories)
            binary_set_.assumptions.push_back(
                escape_control_characters(format_text("there is no GPU code in the modules without metadata in {} (on "
                                                      "sys.path, as from PYTHONPATH or a .pth file)",
                                                      to_utf8(directory))));
    }

    void add_package(PackageAnalysis& analysis) {
        Package& package = binary_set_.packages.emplace_back(std::move(analysis.package));
        has_checkable_package_ =
            has_checkable_package_ ||
            (!package.is_optional && (!package.reasons.empty() || !analysis.installed->profile.compiles.empty() ||
                                      std::ranges::any_of(analysis.binaries, [](const Binary& binary) {
                                          return binary.reaches_gpu_code && !binary.is_optional;
                                      })));
        // The profiles describe CUDA's compilers, which is the API of the first analyzer.
        if (!analysis.installed->profile.compiles.empty())
            package.apis.insert(store_->get_registry().analyzers.front()->get_api());
        for (const Binary& binary : analysis.binaries)
            if (binary.reaches_gpu_code && !binary.is_optional)
                package.apis.insert(binary.apis.begin(), binary.apis.end());
        if (!package.is_optional)
            binary_set_.apis.insert(package.apis.begin(), package.apis.end());
        package.first_binary_index = binary_set_.binaries.size();
        package.binary_count = analysis.binaries.size();
        std::ranges::move(analysis.binaries, std::back_inserter(binary_set_.binaries));
    }

    const Path* path_;
    const RuleOptions* options_;
    const KnownIssueStore* store_;
    BinarySet binary_set_;
    std::vector<std::string> member_names_;
    bool has_checkable_package_ = false;
};

} // namespace

BinarySet read_binaries(const Path& path, const RuleOptions& options, const KnownIssueStore& store) {
    const AnalyzerSpan analyzers = store.get_registry().analyzers;
    BinarySetBuilder builder(path, options, store);
    const auto is_excluded = [&](std::string_view member) { return has_matching_pattern(path.exclude, member); };
    for (const std::filesystem::path& input : path.binaries) {
        auto prefetch = start_task([&] { return prefetch_dependencies(input, options, store, path.library_path); });
        const Installation installation = make_installation(
            inspection::read_input(input, analyzers, {.is_excluded = is_excluded, .progress = options.progress}),
            store.get_package_table());
        if (!builder.add_installation(installation, prefetch.get()))
            throw_error("{}: the input has no {} device code, so there is nothing to check",
                        escape_control_characters(to_utf8(input)), join_api_titles(analyzers));
    }
    for (const std::filesystem::path& prefix : path.environments)
        if (const Installation environment = read_environment(
                prefix, store, path.python_paths.contains(prefix) ? &path.python_paths.at(prefix) : nullptr);
            !builder.add_installation(environment))
            throw_error("env: {} has no package that uses {}, so there is nothing to check{}",
                        escape_control_characters(to_utf8(environment.prefix)), join_api_titles(analyzers),
                        describe_unchecked_parts(environment));
    return std::move(builder).take_binary_set();
}

} // namespace gpuprobe
