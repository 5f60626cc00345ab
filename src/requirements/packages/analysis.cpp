#include "requirements/packages/analysis.hpp"

#include "loader/file_tree.hpp"
#include "model/causes.hpp"
#include "nvidia/toolkit_tag.hpp"
#include "nvidia/vendor_library.hpp"
#include "requirements/dependency_resolver.hpp"
#include "support/ranges.hpp"

#include <algorithm>
#include <ranges>

namespace gpuprobe {
namespace {

using InputKind = inspection::InputContents::Kind;

bool provides_gpu_code(const InspectedFile& file) {
    return inspection::has_device_code(file) || inspection::is_unreadable(file) ||
           (!file.library.empty() && file.library != "cudart");
}

void add_code_api(const InspectedFile& file, std::set<Api>& apis) {
    if (file.read_error.empty() && (provides_gpu_code(file) || inspection::is_runtime_only(file)))
        apis.insert(file.api);
}

void add_library_apis(const std::vector<std::string>& names, AnalyzerSpan analyzers, std::set<Api>& apis) {
    for (const BinaryAnalyzer* analyzer : analyzers)
        if (std::ranges::any_of(names, [&](const std::string& name) { return analyzer->is_kernel_library(name); }))
            apis.insert(analyzer->get_api());
}

// The names of an input's files, for profiles and for the search for binaries that reach GPU code.
class InstalledFileIndex {
public:
    InstalledFileIndex(const Installation& installation, const RuleOptions& options, AnalyzerSpan analyzers)
        : installation_(&installation), is_live_(options.is_live) {
        std::multimap<std::string, const inspection::LinkedFile*> importers;
        std::vector<const inspection::LinkedFile*> pending;
        for (const inspection::InputContents& contents : installation.contents) {
            std::map<std::string_view, std::set<Api>> gpu_members;
            for (const InspectedFile& file : contents.files)
                if (provides_gpu_code(file))
                    add_code_api(file, gpu_members[file.member]);
            for (const inspection::LinkedFile& file : contents.linked_files) {
                for (const std::string& name : file.imports)
                    importers.emplace(to_lowercase(name), &file);
                const auto member = gpu_members.find(file.member);
                std::set<Api> apis = member != gpu_members.end() ? member->second : std::set<Api>();
                add_library_apis(file.imports, analyzers, apis);
                if (member != gpu_members.end() || !apis.empty())
                    add_gpu_file(file, apis, pending);
            }
        }
        while (!pending.empty()) {
            const inspection::LinkedFile* library = pending.back();
            pending.pop_back();
            const std::set<Api> apis = gpu_files_.at(library);
            for (const std::string_view name :
                 {std::string_view(library->soname), inspection::get_base_name(library->member)}) {
                const auto [first, last] = importers.equal_range(to_lowercase(name));
                for (const auto* file : std::views::values(std::ranges::subrange(first, last)))
                    add_gpu_file(*file, apis, pending);
            }
        }
    }

    [[nodiscard]] bool reaches_gpu_code(const inspection::LinkedFile& file) const { return gpu_files_.contains(&file); }

    [[nodiscard]] std::set<Api> find_reached_apis(const inspection::LinkedFile& file) const {
        return reaches_gpu_code(file) ? gpu_files_.at(&file) : std::set<Api>();
    }

    /// The paths, as `LoadHints` has them, of the files or directories that `patterns` match, in the patterns' order.
    [[nodiscard]] std::vector<std::filesystem::path>
    find_paths(const std::vector<std::string>& patterns, const InstalledPackage& package, bool is_directory) const {
        std::vector<std::filesystem::path> paths;
        for (const std::string& pattern : patterns) {
            if (pattern.starts_with('$') || pattern.starts_with('/'))
                add_system_path(pattern, paths);
            else
                add_matches(pattern, package, is_directory, paths);
        }
        return paths;
    }

    /// The first file called `name` in `directories`, which are results of `find_paths`.
    [[nodiscard]] std::optional<std::filesystem::path> find_file(const std::vector<std::filesystem::path>& directories,
                                                                 const std::string& name) const {
        const inspection::InputContents& contents = installation_->contents.front();
        for (const std::filesystem::path& directory : directories) {
            std::error_code error;
            std::filesystem::path path = directory / to_path(name);
            if (directory.is_absolute() ? std::filesystem::exists(path, error)
                                        : std::ranges::any_of(contents.linked_files, [&](const auto& file) {
                                              return to_path(file.member) == path;
                                          }))
                return path;
        }
        return std::nullopt;
    }

private:
    void add_gpu_file(const inspection::LinkedFile& file, const std::set<Api>& apis,
                      std::vector<const inspection::LinkedFile*>& pending) {
        const auto [entry, is_new] = gpu_files_.try_emplace(&file);
        if (is_new || !std::ranges::includes(entry->second, apis))
            pending.push_back(&file);
        entry->second.insert(apis.begin(), apis.end());
    }

    // `$PREFIX` is a conda prefix. Other variables and absolute paths are those of this machine, or of an image.
    void add_system_path(const std::string& pattern, std::vector<std::filesystem::path>& paths) const {
        const inspection::InputContents& contents = installation_->contents.front();
        const std::size_t slash = std::min(pattern.find('/'), pattern.size());
        const std::string variable = slash == 0 ? "" : pattern.substr(1, slash - 1);
        std::optional<std::string> prefix;
        if (variable == "PREFIX" && installation_->is_conda)
            prefix = to_utf8(installation_->prefix);
        else if (variable == "PREFIX" || contents.kind == InputKind::archive)
            return;
        else if (contents.kind == InputKind::image && contents.variables.contains(variable))
            prefix = contents.variables.at(variable);
        else if (variable.empty() && (is_live_ || contents.kind == InputKind::image))
            prefix = "";
        else if (is_live_ && contents.kind != InputKind::image)
            prefix = platform::get_environment_variable(variable);
        if (!prefix)
            return;
        const std::filesystem::path path = to_path(*prefix + pattern.substr(slash));
        paths.push_back(contents.kind == InputKind::image ? path.relative_path() : path);
    }

    void add_matches(const std::string& pattern, const InstalledPackage& package, bool is_directory,
                     std::vector<std::filesystem::path>& paths) const {
        for (const inspection::InputContents& contents : installation_->contents) {
            for (const inspection::LinkedFile& file : contents.linked_files) {
                const std::string member = is_directory ? inspection::get_parent_path(file.member) : file.member;
                if (!member.starts_with(package.directory) || !matches_member(pattern, member))
                    continue;
                const auto path = installation_->prefix.empty() ? to_path(member) : contents.root / to_path(member);
                if (!std::ranges::contains(paths, path))
                    paths.push_back(path);
            }
        }
    }

    const Installation* installation_;
    bool is_live_;
    std::map<const inspection::LinkedFile*, std::set<Api>> gpu_files_;
};

// Members whose names differ only in a toolkit tag, in a directory's name or in their own.
void infer_variants(std::vector<Binary>& binaries) {
    std::map<std::string, std::set<std::string>> variants_by_group;
    for (Binary& binary : binaries) {
        const std::string& member = binary.file.member;
        const auto tag = find_toolkit_tag(member);
        if (!tag || !binary.variant_group.empty() || binary.is_optional)
            continue;
        binary.variant = member.substr(0, member.find('/', tag->offset));
        binary.variant_group = std::string(binary.variant).replace(tag->offset, tag->size, "*");
        binary.is_variant_inferred = true;
        variants_by_group[binary.variant_group].insert(binary.variant);
    }
    for (Binary& binary : binaries)
        if (binary.is_variant_inferred && variants_by_group.at(binary.variant_group).size() == 1)
            binary.variant_group.clear();
}

int get_variant_cuda(const Binary& binary) {
    return find_toolkit_tag(inspection::get_base_name(binary.variant)).value_or(ToolkitTag()).cuda;
}

// The variant of `member`, which matches `pattern`: itself if it has a toolkit tag, and otherwise all files with its
// trailing number, such as `libcodec*4.so`. Empty if it has neither.
std::string make_variant_name(const std::string& pattern, const std::string& member) {
    const std::string_view name = inspection::get_base_name(member);
    if (find_toolkit_tag(name))
        return member;
    const std::string_view stem = name.substr(0, name.find('.'));
    const std::size_t number_offset = stem.find_last_not_of("0123456789") + 1;
    return number_offset == stem.size()
               ? ""
               : format_text("{}*{}", pattern.substr(0, pattern.find('*')), name.substr(number_offset));
}

class PackageAnalyzer {
public:
    PackageAnalyzer(const Installation& installation, const Path& path, const RuleOptions& options,
                    const KnownIssueStore& store, std::vector<std::string>& member_names,
                    const std::shared_ptr<LibraryCache>& prefetched)
        : installation_(&installation), path_(&path), is_live_(options.is_live), store_(&store),
          analyzers_(store.get_registry().analyzers), member_names_(&member_names),
          index_(installation, options, analyzers_) {
        RuleOptions resolver_options = options;
        // An installer would add the libraries that a package requires, so those of this machine are irrelevant.
        resolver_options.is_live = options.is_live && !(installation.is_single_package && has_gpu_requirements());
        for (const inspection::InputContents& contents : installation.contents)
            resolvers_.emplace_back(contents, resolver_options, store, path.library_path, prefetched);
    }

    std::vector<PackageAnalysis> analyze_all() && {
        std::vector<PackageAnalysis> analyses(installation_->packages.size());
        for (std::size_t index = 0; index < analyses.size(); ++index) {
            const InstalledPackage& installed = installation_->packages[index];
            analyses[index].installed = &installed;
            analyses[index].package = {installed.metadata.name, installed.metadata.version,
                                       !installation_->prefix.empty()};
            // In an environment, the files of a vendor library count for the packages that load them.
            if (!installed.profile.is_dependency || installation_->prefix.empty())
                add_roots(analyses[index]);
            analyses[index].cuda_version = find_cuda_version(analyses[index]);
        }
        for (PackageAnalysis& analysis : analyses) {
            analysis.framework = find_framework(analysis, analyses);
            select_variants(analysis);
            resolve_roots(analysis);
        }
        return analyses;
    }

private:
    [[nodiscard]] bool has_gpu_requirements() const {
        const InstalledPackage& package = installation_->packages.front();
        return std::ranges::any_of(
            list_requirements(package.metadata, package.profile.extras), [this](const auto& requirement) {
                const PackageProfile profile = store_->get_package_table().find_profile_by_name(requirement.name);
                return profile.is_dependency || !profile.exports.empty();
            });
    }

    [[nodiscard]] const inspection::InputContents& get_contents(const PackageAnalysis& analysis) const {
        return installation_->contents[analysis.installed->contents_index];
    }

    void add_root(PackageAnalysis& analysis, InspectedFile file) {
        const PackageProfile& profile = analysis.installed->profile;
        const inspection::InputContents& contents = get_contents(analysis);
        if (has_matching_pattern(profile.unused, file.member)) {
            member_names_->push_back(file.member);
            return;
        }
        Binary& root = analysis.binaries.emplace_back(&find_analyzer(file, analyzers_), std::move(file));
        const std::string& member = root.file.member;
        // A member of an archive in a directory is not on disk.
        if (std::error_code error; contents.kind == InputKind::file)
            root.disk_path = contents.root;
        else if (contents.kind == InputKind::directory &&
                 std::filesystem::exists(contents.root / to_path(member), error))
            root.disk_path = contents.root / to_path(member);
        root.package = analysis.package.is_in_environment ? analysis.package.name : "";
        root.allow_partial = has_matching_pattern(path_->allow_partial, member);
        root.is_optional = has_matching_pattern(profile.optional, member);
        add_code_api(root.file, root.apis);
        // Saved trial hashes depend on the search paths, and include only those of an input's members with device code.
        if (!inspection::has_device_code(root.file) || analysis.package.is_in_environment)
            root.file.library_path.clear();
        // Its embedded code is input for its compiler, whose targets the profile's conditions state.
        if (has_matching_pattern(profile.compiles, member)) {
            root.file.hidden_code.clear();
            std::erase_if(root.file.groups, [](const FatbinGroup& group) { return group.is_embedded; });
        }
        if (const auto pattern =
                std::ranges::find_if(profile.variants, [&](const auto& glob) { return matches_member(glob, member); });
            pattern != profile.variants.end()) {
            root.variant = make_variant_name(*pattern, member);
            root.variant_group = root.variant.empty() ? "" : *pattern;
        }
    }

    // A file on disk may reach GPU code through libraries outside the input, so `resolve_roots` decides about it.
    void add_roots(PackageAnalysis& analysis) {
        const inspection::InputContents& contents = get_contents(analysis);
        const InstalledPackage& installed = *analysis.installed;
        std::set<std::string_view> members;
        for (const std::size_t index : installed.file_indices) {
            const InspectedFile& file = contents.files[index];
            if (provides_gpu_code(file) || inspection::is_runtime_only(file) || !file.read_error.empty()) {
                members.insert(file.member);
                add_root(analysis, file);
            }
        }
        const bool is_on_disk = contents.kind == InputKind::file || contents.kind == InputKind::directory;
        for (const std::size_t index : installed.linked_file_indices) {
            const inspection::LinkedFile& linked = contents.linked_files[index];
            if (members.contains(linked.member) ||
                !(index_.reaches_gpu_code(linked) || has_matching_pattern(installed.profile.entry, linked.member) ||
                  (is_on_disk && installation_->prefix.empty())))
                continue;
            const auto path = contents.kind == InputKind::file ? contents.root : contents.root / to_path(linked.member);
            add_root(analysis, make_host_only_file(linked, linked.member, to_utf8(path), analyzers_));
        }
    }

    static int find_cuda_version(const PackageAnalysis& analysis) {
        const PackageMetadata& metadata = analysis.installed->metadata;
        if (const auto tag = find_toolkit_tag(metadata.version + " " + metadata.build))
            return tag->cuda;
        int cuda = 0;
        for (const Binary& binary : analysis.binaries)
            if (binary.variant_group.empty() && !binary.is_optional && binary.file.library.empty())
                cuda = std::max(cuda, binary.file.toolkit);
        return cuda != 0 ? cuda : find_toolkit_tag(metadata.name).value_or(ToolkitTag()).cuda;
    }

    [[nodiscard]] const PackageAnalysis* find_framework(const PackageAnalysis& analysis,
                                                        const std::vector<PackageAnalysis>& analyses) const {
        const InstalledPackage& installed = *analysis.installed;
        if (analysis.binaries.empty() && installed.profile.compiles.empty())
            return nullptr;
        const std::vector<PackageRequirement> requirements = list_requirements(installed.metadata);
        const auto framework = std::ranges::find_if(analyses, [&](const PackageAnalysis& other) {
            const std::vector<std::string>& exports = other.installed->profile.exports;
            const auto imports_export = [&](std::size_t index) {
                return std::ranges::any_of(
                    get_contents(analysis).linked_files[index].imports,
                    [&](const std::string& name) { return has_matching_pattern(exports, name); });
            };
            return &other != &analysis && !exports.empty() &&
                   (installed.metadata.name.empty() || other.installed->directory == installed.directory) &&
                   (std::ranges::contains(installed.profile.frameworks, other.package.name) ||
                    std::ranges::contains(requirements, other.package.name, &PackageRequirement::name) ||
                    std::ranges::any_of(installed.linked_file_indices, imports_export));
        });
        return framework != analyses.end() ? &*framework : nullptr;
    }

    [[nodiscard]] std::string get_variable(const std::string& name) const {
        const inspection::InputContents& contents = installation_->contents.front();
        if (contents.kind == InputKind::image)
            return contents.variables.contains(name) ? contents.variables.at(name) : "";
        return is_live_ && !name.empty() ? platform::get_environment_variable(name).value_or("") : "";
    }

    // Leaves only the variant that is loaded, if the framework or a variable determines it.
    void select_variants(PackageAnalysis& analysis) const {
        const PackageProfile& profile = analysis.installed->profile;
        std::vector<int> available;
        for (const Binary& binary : analysis.binaries)
            if (!binary.variant_group.empty() && get_variant_cuda(binary) != 0)
                available.push_back(get_variant_cuda(binary));
        const auto forced_cuda = to_number<int>(get_variable(profile.variant_variable));
        const int cuda = forced_cuda.value_or(analysis.framework != nullptr ? analysis.framework->cuda_version : 0);
        if (available.empty() || cuda == 0)
            return;
        const auto selected = select_variant(available, cuda, profile.has_variant_fallback && !forced_cuda);
        std::erase_if(analysis.binaries, [&](const Binary& binary) {
            const bool is_unused = !binary.variant_group.empty() && get_variant_cuda(binary) != selected;
            if (is_unused)
                member_names_->push_back(binary.file.member);
            return is_unused;
        });
        for (Binary& binary : analysis.binaries)
            binary.variant_group.clear();
        analysis.cuda_version = cuda;
        analysis.uses_gpu = true;
        if (!selected)
            analysis.add_reason(
                Cause::package_no_variant, format_text("a variant of {}", join(profile.variants, ", ")),
                format_text("{} selects CUDA {}, and {} has no variant for it",
                            forced_cuda ? profile.variant_variable : analysis.framework->get_label(),
                            decode_major_minor(cuda).to_string(), analysis.get_label()),
                forced_cuda ? format_text("Unset {}.", profile.variant_variable)
                            : format_text("Install a release of {} for that CUDA version.", analysis.package.name));
    }

    [[nodiscard]] LoadHints make_package_hints(const PackageAnalysis& analysis) const {
        LoadHints hints;
        for (const PackageAnalysis* loader : {analysis.framework, &analysis}) {
            if (loader == nullptr)
                continue;
            const InstalledPackage& package = *loader->installed;
            append_range(hints.preloads, index_.find_paths(package.profile.preloads, package, false));
            if (loader != &analysis)
                append_range(hints.preloads, index_.find_paths(package.profile.entry, package, false));
            append_range(hints.fallback_directories, index_.find_paths(package.profile.search_last, package, true));
        }
        for (const std::string& name : analysis.installed->profile.imports)
            if (const InstalledPackage* imported = installation_->find_package(name, analysis.installed->directory))
                append_range(hints.preloads, find_linked_libraries(*imported, analysis.installed->profile.opens));
        return hints;
    }

    // The paths of those `names` that the `entry` files of `package` link, directly or through its other libraries.
    [[nodiscard]] std::vector<std::filesystem::path>
    find_linked_libraries(const InstalledPackage& package, const std::vector<std::string>& names) const {
        const auto& files = installation_->contents[package.contents_index].linked_files;
        std::set<std::string_view> linked_names;
        for (std::size_t previous_count = SIZE_MAX; linked_names.size() != previous_count;) {
            previous_count = linked_names.size();
            for (const std::size_t index : package.linked_file_indices)
                if (const inspection::LinkedFile& file = files[index];
                    linked_names.contains(file.soname) || has_matching_pattern(package.profile.entry, file.member))
                    linked_names.insert(file.imports.begin(), file.imports.end());
        }
        const auto directories = index_.find_paths(package.profile.search_last, package, true);
        std::vector<std::filesystem::path> paths;
        for (const std::string& name : names)
            if (const auto path = index_.find_file(directories, name); path && linked_names.contains(name))
                paths.push_back(*path);
        return paths;
    }

    // The directories of the libraries of a wheel that its own files import, by the SONAME that a preload would
    // satisfy.
    [[nodiscard]] std::vector<std::filesystem::path> list_own_directories(const PackageAnalysis& analysis) const {
        const InstalledPackage& installed = *analysis.installed;
        if (installed.metadata.name.empty() || installed.metadata.is_conda)
            return {};
        const inspection::InputContents& contents = get_contents(analysis);
        std::set<std::string_view> imports;
        for (const std::size_t index : installed.linked_file_indices)
            imports.insert(contents.linked_files[index].imports.begin(), contents.linked_files[index].imports.end());
        std::set<std::filesystem::path> directories;
        for (const std::size_t index : installed.linked_file_indices)
            if (const inspection::LinkedFile& file = contents.linked_files[index]; imports.contains(file.soname)) {
                const std::filesystem::path directory = to_path(file.member).parent_path();
                directories.insert(installation_->prefix.empty() ? directory : contents.root / directory);
            }
        return {directories.begin(), directories.end()};
    }

    // Python code can load a library by path before the module that imports it. A program has no such step.
    void resolve_with_own_libraries(const PackageAnalysis& analysis, Binary& binary, LoadHints hints, bool is_program) {
        DependencyResolver& resolver = resolvers_[analysis.installed->contents_index];
        resolver.resolve_binary(binary, hints);
        if (is_program || !has_missing_library(binary))
            return;
        const auto directories = list_own_directories(analysis);
        if (directories.empty())
            return;
        append_range(hints.fallback_directories, directories);
        const std::vector<BinaryFinding> findings = std::exchange(binary.load_findings, {});
        binary.assumptions.clear();
        binary.dependencies.clear();
        resolver.resolve_binary(binary, hints);
        if (!std::ranges::equal(findings, binary.load_findings, {}, &BinaryFinding::message_suffix,
                                &BinaryFinding::message_suffix))
            binary.assumptions.push_back(format_text(
                "{} loads its own libraries by path before the files that import them", analysis.get_label()));
    }

    // A profile's `opens` is for the API of the first analyzer. A CPU-only build, or one for another API, opens none.
    [[nodiscard]] bool opens_profile_libraries(const PackageAnalysis& analysis) const {
        bool is_other_build = !analysis.installed->profile.cpu_remedy.empty();
        for (const std::size_t index : analysis.installed->file_indices) {
            const InspectedFile& file = get_contents(analysis).files[index];
            if (provides_gpu_code(file) && file.api == analyzers_.front()->get_api())
                return true;
            is_other_build = is_other_build || provides_gpu_code(file);
        }
        return !is_other_build;
    }

    void resolve_roots(PackageAnalysis& analysis) {
        const InstalledPackage& installed = *analysis.installed;
        const PackageProfile& profile = installed.profile;
        analysis.is_excluded =
            analysis.package.is_in_environment && has_matching_pattern(path_->exclude, analysis.package.name);
        analysis.uses_gpu = analysis.uses_gpu || !profile.compiles.empty();
        if (analysis.package.is_in_environment)
            member_names_->push_back(analysis.package.name);
        if (analysis.binaries.empty())
            return;
        std::map<std::string_view, const inspection::LinkedFile*> linked_files;
        for (const std::size_t index : installed.linked_file_indices)
            linked_files.emplace(get_contents(analysis).linked_files[index].member,
                                 &get_contents(analysis).linked_files[index]);
        const LoadHints hints = make_package_hints(analysis);
        const auto first_directories = index_.find_paths(profile.search_first, installed, true);
        for (Binary& binary : std::exchange(analysis.binaries, {})) {
            const auto linked = linked_files.find(binary.file.member);
            bool uses_gpu = provides_gpu_code(binary.file);
            if (linked != linked_files.end() && binary.file.read_error.empty())
                uses_gpu = resolve_root(analysis, binary, *linked->second, hints, first_directories) || uses_gpu;
            if (!uses_gpu && !inspection::is_runtime_only(binary.file) && binary.file.read_error.empty())
                continue;
            member_names_->push_back(binary.file.member);
            binary.reaches_gpu_code = uses_gpu;
            analysis.uses_gpu = analysis.uses_gpu || uses_gpu;
            if (!is_excluded(analysis, binary))
                analysis.binaries.push_back(std::move(binary));
        }
        infer_variants(analysis.binaries);
    }

    [[nodiscard]] bool is_excluded(const PackageAnalysis& analysis, const Binary& binary) const {
        return analysis.is_excluded || has_matching_pattern(path_->exclude, binary.file.member);
    }

    // Returns whether `binary` reaches GPU code.
    bool resolve_root(PackageAnalysis& analysis, Binary& binary, const inspection::LinkedFile& linked, LoadHints hints,
                      const std::vector<std::filesystem::path>& first_directories) {
        const PackageProfile& profile = analysis.installed->profile;
        if (has_matching_pattern(profile.entry, binary.file.member) && opens_profile_libraries(analysis))
            std::ranges::copy_if(profile.opens, std::back_inserter(hints.opened_names), [&](const std::string& name) {
                return name.ends_with(".dll") == (linked.os == "windows");
            });
        for (const auto* names : {&linked.imports, &std::as_const(hints.opened_names)}) {
            for (const std::string& name : *names) {
                if (const auto file = index_.find_file(first_directories, name))
                    hints.preloads.push_back(*file);
                if (!binary.is_optional && !is_excluded(analysis, binary) && !identify_library(name).library.empty())
                    analysis.requested_names.insert(name);
            }
        }
        resolve_with_own_libraries(analysis, binary, hints, linked.is_program);
        const bool reaches_gpu_code = index_.reaches_gpu_code(linked) || !hints.opened_names.empty() ||
                                      std::ranges::any_of(binary.dependencies, [](const auto& dependency) {
                                          return provides_gpu_code(dependency->file);
                                      });
        binary.apis.merge(index_.find_reached_apis(linked));
        add_library_apis(hints.opened_names, analyzers_, binary.apis);
        for (const auto& dependency : binary.dependencies)
            if (!dependency->is_optional && provides_gpu_code(dependency->file))
                add_code_api(dependency->file, binary.apis);
        binary.imports = linked.imports;
        patch_dependencies(binary);
        return reaches_gpu_code;
    }

    // Applies `exclude` and `allow_partial`, and adds the versions that the components of a library do not record.
    void patch_dependencies(Binary& root) {
        std::vector<std::shared_ptr<const Binary>> dependencies;
        const inspection::LibraryVersionIndex versions = index_library_versions({&root, 1});
        for (const std::shared_ptr<const Binary>& dependency : root.dependencies) {
            const std::string version = find_component_version(*dependency, versions);
            const auto [entry, is_new] = patched_dependencies_.try_emplace({dependency, version});
            if (is_new && !has_matching_pattern(path_->exclude, member_names_->emplace_back(dependency->file.member))) {
                auto copy = std::make_shared<Binary>(*dependency);
                copy->allow_partial = has_matching_pattern(path_->allow_partial, dependency->file.member);
                copy->file.library_version = version;
                entry->second = std::move(copy);
            }
            if (entry->second)
                dependencies.push_back(entry->second);
        }
        root.dependencies = std::move(dependencies);
    }

    const Installation* installation_;
    const Path* path_;
    bool is_live_;
    const KnownIssueStore* store_;
    AnalyzerSpan analyzers_;
    std::vector<std::string>* member_names_;
    InstalledFileIndex index_;
    std::vector<DependencyResolver> resolvers_;
    std::map<std::pair<std::shared_ptr<const Binary>, std::string>, std::shared_ptr<const Binary>>
        patched_dependencies_;
};

} // namespace

bool has_missing_library(const Binary& binary) {
    return std::ranges::any_of(binary.load_findings, [](const BinaryFinding& finding) {
        return finding.cause == Cause::library_missing && !finding.is_warning;
    });
}

std::string PackageAnalysis::get_label() const {
    return escape_control_characters(truncate_text(format_text("{} {}", package.name, package.version), 100));
}

Reason& PackageAnalysis::add_reason(Cause cause, std::string_view requirement, std::string_view found,
                                    std::string_view remedy, bool is_warning) {
    return (is_warning ? package.warnings : package.reasons)
        .emplace_back(make_reason(cause, Status::unsupported, escape_control_characters(requirement),
                                  escape_control_characters(found), escape_control_characters(remedy),
                                  Evidence::documented));
}

std::vector<const Binary*> PackageAnalysis::list_required_binaries() const {
    std::vector<const Binary*> required;
    std::set<const Binary*> visited;
    for (const Binary& binary : binaries) {
        if (binary.is_optional || !binary.variant_group.empty())
            continue;
        required.push_back(&binary);
        for (const auto& dependency : binary.dependencies)
            if (!dependency->is_optional && visited.insert(dependency.get()).second)
                required.push_back(dependency.get());
    }
    return required;
}

std::vector<PackageAnalysis> analyze_packages(const Installation& installation, const Path& path,
                                              const RuleOptions& options, const KnownIssueStore& store,
                                              std::vector<std::string>& member_names,
                                              const std::shared_ptr<LibraryCache>& prefetched) {
    return PackageAnalyzer(installation, path, options, store, member_names, prefetched).analyze_all();
}

} // namespace gpuprobe
