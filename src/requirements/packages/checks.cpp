#include "nvidia/toolkit_tag.hpp"
#include "nvidia/vendor_library.hpp"
#include "requirements/packages/analysis.hpp"
#include "support/ranges.hpp"

#include <algorithm>
#include <ranges>

namespace gpuprobe {
namespace {

bool has_missing_dependency(const PackageAnalysis& analysis) {
    return std::ranges::any_of(analysis.binaries,
                               [](const Binary& binary) { return !binary.is_optional && has_missing_library(binary); });
}

// The required libraries that were not found for a described machine, which `check_load` reports as assumptions.
std::set<std::string> list_assumed_libraries(const PackageAnalysis& analysis) {
    std::set<std::string> names;
    for (const Binary* binary : analysis.list_required_binaries())
        names.insert(binary->assumed_libraries.begin(), binary->assumed_libraries.end());
    return names;
}

struct DeclaredRequirement {
    PackageRequirement requirement;
    PackageProfile profile;
    const InstalledPackage* installed = nullptr;
    bool is_extra = false; ///< It bounds the version, but the library may be installed by other means.
};

class PackageChecker {
public:
    PackageChecker(const Installation& installation, std::span<PackageAnalysis> analyses, const KnownIssueStore& store)
        : installation_(&installation), analyses_(analyses), store_(&store) {}

    std::vector<LibraryRequest> check_all() && {
        for (PackageAnalysis& analysis : analyses_) {
            if (analysis.is_excluded)
                continue;
            if (!analysis.uses_gpu) {
                check_cpu_only(analysis);
                continue;
            }
            const std::vector<DeclaredRequirement> requirements = expand_requirements(*analysis.installed);
            add_profile_rules(analysis);
            add_platform_rules(analysis);
            check_requirements(analysis, requirements);
            check_libraries(analysis, requirements);
            check_assumed_libraries(analysis, requirements);
            add_required_framework_rules(analysis, requirements);
            if (!check_cuda_versions(analysis))
                set_install_remedy(analysis, requirements);
        }
        return std::move(requests_);
    }

private:
    [[nodiscard]] const PackageTable& get_table() const { return store_->get_package_table(); }

    [[nodiscard]] bool is_any_gpu_package(const std::function<bool(const PackageAnalysis&)>& predicate) const {
        return std::ranges::any_of(analyses_, [&](const PackageAnalysis& other) {
            return other.uses_gpu && !other.is_excluded && predicate(other);
        });
    }

    static std::string format_install_command(const PackageAnalysis& analysis,
                                              const std::set<std::string>& requirements) {
        return format_text("{} install \"{}\"", analysis.installed->metadata.is_conda ? "conda" : "pip",
                           join(requirements, "\" \""));
    }

    void check_cpu_only(PackageAnalysis& analysis) const {
        const auto& [metadata, profile] = std::tie(analysis.installed->metadata, analysis.installed->profile);
        const bool is_labeled = metadata.version.contains("+cpu") || metadata.build.starts_with("cpu");
        if ((profile.cpu_remedy.empty() && !is_labeled) || is_any_gpu_package([&](const PackageAnalysis& other) {
                return has_matching_pattern(profile.gpu_plugins, other.package.name);
            }))
            return;
        const std::string requirement = format_text("a build of {} with CUDA support", metadata.name);
        if (!analysis.installed->has_libraries && !is_labeled) {
            if (!metadata.is_conda)
                analysis
                    .add_reason(Cause::library_undetermined, requirement,
                                format_text("the RECORD file of {} lists no libraries", analysis.get_label()),
                                "For an editable installation, exclude it, and check its directory with --binary.")
                    .status = Status::unknown;
            return;
        }
        analysis
            .add_reason(Cause::package_cpu_only, requirement,
                        format_text("{} is a build without CUDA support", analysis.get_label()),
                        profile.cpu_remedy.empty() || metadata.is_conda
                            ? format_text("Install a CUDA build of {}.", metadata.name)
                            : profile.cpu_remedy)
            .source = profile.source;
        // A vendor library alone is no application.
        analysis.package.is_optional =
            is_any_gpu_package([](const PackageAnalysis& other) { return !other.installed->profile.is_dependency; }) &&
            !is_any_gpu_package([&](const PackageAnalysis& other) { return other.framework == &analysis; });
    }

    // Follows metapackages such as cuda-toolkit.
    [[nodiscard]] std::vector<DeclaredRequirement> expand_requirements(const InstalledPackage& package) const {
        constexpr std::size_t max_expanded_count = 8192;
        std::vector<DeclaredRequirement> declared;
        const auto add_requirements = [&](const std::vector<PackageRequirement>& requirements, bool is_extra) {
            for (const PackageRequirement& requirement : requirements)
                declared.push_back({requirement, get_table().find_profile_by_name(requirement.name),
                                    installation_->find_package(requirement.name, package.directory), is_extra});
        };
        add_requirements(list_requirements(package.metadata), false);
        if (!package.profile.extras.empty())
            add_requirements(list_requirements(package.metadata, package.profile.extras), true);
        const std::size_t direct_count = declared.size();
        for (std::size_t index = 0; index < direct_count && declared.size() < max_expanded_count; ++index)
            if (const DeclaredRequirement entry = declared[index];
                entry.installed != nullptr && entry.profile.is_dependency && !entry.requirement.extras.empty()) {
                PackageMetadata metapackage = entry.installed->metadata;
                metapackage.platforms = package.metadata.platforms;
                add_requirements(list_requirements(metapackage, entry.requirement.extras), entry.is_extra);
            }
        return declared;
    }

    void add_known_issues(PackageAnalysis& analysis, const std::string& library,
                          const std::optional<Version>& version) const {
        Library named;
        named.name = library;
        const LibraryUse use{"", &named, version};
        for (const KnownIssue& issue : store_->get_issues().get_issues())
            if (use.is_affected_by(issue) == Truth::yes &&
                !std::ranges::contains(analysis.package.issues, &issue, &PackageIssue::issue))
                analysis.package.issues.push_back(
                    {&issue, version ? format_text("{} {}", library, version->to_string()) : library});
    }

    // For a requirement that is not installed yet: an issue applies if it affects every version that is accepted.
    void add_requirement_issues(PackageAnalysis& analysis, const std::string& library,
                                const PackageRequirement& requirement) const {
        if (library.empty() || requirement.specifier.empty())
            return;
        for (const KnownIssue& issue : store_->get_issues().get_issues())
            if (issue.library == library && requirement.is_within(issue.versions) &&
                !std::ranges::contains(analysis.package.issues, &issue, &PackageIssue::issue))
                analysis.package.issues.push_back({&issue, escape_control_characters(library + requirement.specifier)});
    }

    void add_profile_rules(PackageAnalysis& analysis) const {
        const PackageProfile& profile = analysis.installed->profile;
        Package& package = analysis.package;
        package.conditions = profile.conditions;
        package.assumptions = profile.assumes;
        package.builds = analysis.installed->metadata.is_conda ? "" : profile.builds;
        package.is_optional = profile.is_auxiliary && analysis.framework != nullptr;
        if (!profile.uses.empty())
            add_known_issues(analysis, profile.uses, parse_release(package.version));
    }

    void add_condition(PackageAnalysis& analysis, const std::string& text, bool is_only_if_known) const {
        for (Condition& condition : parse_conditions(*store_->get_registry().schema, text))
            analysis.package.conditions.push_back(
                {.condition = std::move(condition), .is_only_if_known = is_only_if_known});
    }

    void add_platform_rules(PackageAnalysis& analysis) const {
        const PackageMetadata& metadata = analysis.installed->metadata;
        WheelPlatform platform = parse_platform_tags(metadata.platforms);
        // Binaries state their platform themselves.
        for (const auto& [fact, value] : {std::pair{"os", platform.os}, {"cpu.arch", platform.cpu_arch}})
            if (!value.empty() && analysis.binaries.empty())
                add_condition(analysis, format_text("{} == {}", fact, value), true);
        for (const PackageRequirement& requirement : metadata.requirements) {
            const auto minimum = requirement.get_min_version();
            if (requirement.name == "__glibc")
                platform.glibc = minimum;
            if (!metadata.is_conda || !minimum || minimum->get_part(0) < 9 || minimum->get_part(0) > 99)
                continue;
            // A toolkit runs on every driver of its major version.
            if (requirement.name == "__cuda" || requirement.name == "cuda-version" || requirement.name == "cudatoolkit")
                add_condition(analysis,
                              "cuda >= " + minimum->get_series(requirement.name == "__cuda" ? 2 : 1).to_string(),
                              false);
        }
        if (platform.glibc && installation_->is_single_package)
            analysis.package.assumptions.push_back(format_text("glibc is {} or later", platform.glibc->to_string()));
    }

    // Another copy of a vendor library may work, and the resolver decides that. A framework has no stable ABI.
    void check_requirements(PackageAnalysis& analysis, const std::vector<DeclaredRequirement>& requirements) const {
        if (installation_->is_single_package)
            return;
        for (const bool is_framework : {true, false}) {
            std::set<std::string> specifiers;
            std::set<std::string> findings;
            for (const auto& [requirement, profile, installed, is_extra] : requirements) {
                const auto version = installed != nullptr ? parse_release(installed->metadata.version) : std::nullopt;
                if ((is_framework ? profile.exports.empty() : !profile.is_dependency) ||
                    (installed == nullptr ? is_extra : !version || requirement.accepts_version(*version)))
                    continue;
                specifiers.insert(requirement.name + requirement.specifier);
                findings.insert(format_text("{} is {}", requirement.name,
                                            installed == nullptr ? "not installed" : installed->metadata.version));
            }
            if (!specifiers.empty())
                analysis.add_reason(Cause::package_requirement_unmet,
                                    format_text("{} requires {}", analysis.get_label(), join(specifiers, ", ")),
                                    join(findings, "; "), "Run: " + format_install_command(analysis, specifiers),
                                    !is_framework);
        }
    }

    // An installed framework is evaluated by its own code, so only a single wheel inherits the known issues.
    void add_required_framework_rules(PackageAnalysis& analysis,
                                      const std::vector<DeclaredRequirement>& requirements) const {
        if (!installation_->is_single_package || analysis.installed->metadata.is_conda)
            return;
        for (const auto& [requirement, profile, installed, is_extra] : requirements) {
            if (requirement.specifier.empty() || is_extra || profile.exports.empty())
                continue;
            analysis.package.assumptions.push_back(
                escape_control_characters(format_text("{}{} is installed, in a build for this GPU and driver",
                                                      requirement.name, truncate_text(requirement.specifier, 100))));
            if (is_official_version(requirement.specifier))
                add_requirement_issues(analysis, requirement.name, requirement);
        }
    }

    // The path of the library `name` in the file list of `package`, which may have a longer version suffix.
    [[nodiscard]] std::optional<std::filesystem::path> find_listed_file(const InstalledPackage& package,
                                                                        const std::string& name) const {
        const inspection::InputContents& contents = installation_->contents[package.contents_index];
        for (const std::size_t index : package.file_indices)
            if (const std::string& member = contents.files[index].member;
                matches_member(name, member) || matches_member(name + ".*", member))
                return contents.root / to_path(member);
        return std::nullopt;
    }

    // A described machine may have any library, but the packages of an environment must provide theirs.
    void check_assumed_libraries(PackageAnalysis& analysis,
                                 const std::vector<DeclaredRequirement>& requirements) const {
        if (!analysis.package.is_in_environment)
            return;
        const std::set<std::string> names = list_assumed_libraries(analysis);
        std::map<std::string, std::string> absent_specifiers; // By library name.
        for (const DeclaredRequirement& entry : requirements) {
            if (entry.profile.library.empty())
                continue;
            for (const std::string& name : names) {
                if (entry.installed != nullptr)
                    check_provided_library(analysis, *entry.installed, name);
                else if (entry.is_extra && identify_library(name).library == entry.profile.library)
                    absent_specifiers[name] = entry.requirement.name + entry.requirement.specifier;
            }
        }
        if (absent_specifiers.empty())
            return;
        const auto absent_names = std::views::keys(absent_specifiers);
        const auto specifiers = std::views::values(absent_specifiers);
        analysis.add_reason(Cause::library_missing,
                            format_text("{} requires {}", analysis.get_label(),
                                        join(std::vector<std::string>(absent_names.begin(), absent_names.end()), ", ")),
                            "the environment does not have these libraries, so the system must provide them",
                            "Run: " + format_install_command(analysis, {specifiers.begin(), specifiers.end()}), true);
    }

    // `name` was not found. That is an error if `provider` lists the file, and a warning if it only should.
    void check_provided_library(PackageAnalysis& analysis, const InstalledPackage& provider,
                                const std::string& name) const {
        const auto path = find_listed_file(provider, name);
        if (std::error_code error;
            path ? std::filesystem::exists(*path, error) : identify_library(name).library != provider.profile.library)
            return;
        const PackageMetadata& metadata = provider.metadata;
        const std::string found =
            path ? format_text("{} {} lists {}, which does not exist", metadata.name, metadata.version, to_utf8(*path))
                 : format_text("{} {} does not provide {}", metadata.name, metadata.version, name);
        // The requirements of an extra repeat the unconditional ones.
        if (std::ranges::contains(path ? analysis.package.reasons : analysis.package.warnings, found, &Reason::found))
            return;
        analysis.add_reason(Cause::library_missing, format_text("{} requires {}", analysis.get_label(), name), found,
                            format_text("Run: {} install --force-reinstall --no-deps \"{}=={}\"",
                                        metadata.is_conda ? "conda" : "pip", metadata.name, metadata.version),
                            !path);
    }

    // The version in the file, or else that of the package that installed it.
    [[nodiscard]] std::optional<Version> find_library_version(const InspectedFile& file) const {
        if (const auto version = Version::parse(file.library_version))
            return version;
        for (const InstalledPackage& package : installation_->packages)
            if (package.profile.library == file.library &&
                std::ranges::any_of(package.file_indices, [&](std::size_t index) {
                    return installation_->contents[package.contents_index].files[index].path == file.path;
                }))
                return parse_release(package.metadata.version);
        return std::nullopt;
    }

    void check_libraries(PackageAnalysis& analysis, const std::vector<DeclaredRequirement>& requirements) {
        std::set<std::string> paths;
        std::set<std::string> libraries;
        for (const Binary* binary : analysis.list_required_binaries()) {
            const InspectedFile& file = binary->file;
            if (file.library.empty() || !paths.insert(file.path).second)
                continue;
            libraries.insert(file.library);
            const auto version = find_library_version(file);
            if (version)
                add_known_issues(analysis, file.library, version);
            if (identify_library(inspection::get_base_name(file.member)).is_main_file)
                add_request(analysis, *binary, version, requirements);
        }
        // An installer would add a release that the requirement accepts.
        for (const DeclaredRequirement& entry : requirements)
            if (installation_->is_single_package && !entry.is_extra && !libraries.contains(entry.profile.library))
                add_requirement_issues(analysis, entry.profile.library, entry.requirement);
    }

    void add_request(PackageAnalysis& analysis, const Binary& library, const std::optional<Version>& version,
                     const std::vector<DeclaredRequirement>& requirements) {
        const Schema& schema = *store_->get_registry().schema;
        const std::string& name = library.file.library;
        const FactInfo* fact = schema.find_fact(name);
        const bool is_in_environment = analysis.package.is_in_environment;
        LibraryRequest& request = requests_.emplace_back(
            LibraryRequest{.library = name,
                           .package = is_in_environment ? analysis.package.name : "",
                           .disk_path = library.disk_path,
                           .is_probed = is_in_environment && schema.find_probe(name) != nullptr && fact != nullptr &&
                                        fact->source != FactSource::toolkit});
        const auto declared = std::ranges::find_if(requirements, [&](const DeclaredRequirement& entry) {
            return entry.profile.library == name && entry.requirement.get_min_version();
        });
        // A requirement does not apply to a copy that the package bundles.
        const auto& files = installation_->contents[analysis.installed->contents_index].files;
        if (declared == requirements.end() ||
            std::ranges::any_of(analysis.installed->file_indices,
                                [&](std::size_t index) { return files[index].path == library.file.path; }))
            return;
        const Version minimum = declared->requirement.get_min_version().value_or(Version());
        if (!version || !std::is_lt(version->compare_to_series(minimum))) {
            request.min_version = minimum;
            return;
        }
        const std::string specifier = declared->requirement.name + declared->requirement.specifier;
        const auto installed_version =
            declared->installed != nullptr ? parse_release(declared->installed->metadata.version) : std::nullopt;
        analysis.add_reason(
            Cause::library_too_old, format_text("{} requires {}", analysis.get_label(), specifier),
            format_text("{} is loaded, and is {} {}", library.file.path, name, version->to_string()),
            installed_version >= minimum
                ? format_text("Remove its directory from the library search path, so that {} {} is loaded.",
                              declared->requirement.name, declared->installed->metadata.version)
                : "Run: " + format_install_command(analysis, {specifier}));
    }

    // Returns whether it added a reason. Libraries of different major versions have different names, and can coexist.
    bool check_cuda_versions(PackageAnalysis& analysis) {
        const std::string& same_cuda = analysis.installed->profile.same_cuda;
        if (analysis.cuda_version == 0 || analysis.package.name.empty() || analysis.installed->profile.is_dependency)
            return false;
        const auto differs = [&](const PackageAnalysis& other) {
            const int divisor = &other == analysis.framework && same_cuda == "minor" ? 1 : 10;
            return other.cuda_version != 0 && !other.is_excluded && !other.package.name.empty() &&
                   other.installed->directory == analysis.installed->directory &&
                   other.cuda_version / divisor != analysis.cuda_version / divisor;
        };
        const bool is_framework = analysis.framework != nullptr && differs(*analysis.framework);
        const auto match = std::ranges::find_if(analyses_, differs);
        if (match == analyses_.end())
            return false;
        const PackageAnalysis& other = is_framework ? *analysis.framework : *match;
        const bool is_unsupported = (is_framework && !same_cuda.empty()) ||
                                    ((is_framework || other.uses_gpu) && has_missing_dependency(analysis));
        if (!is_unsupported && std::exchange(has_mixed_warning_, true))
            return false;
        const auto format_cuda = [&](int cuda) {
            return decode_major_minor(cuda).get_series(same_cuda == "minor" ? 2 : 1).to_string();
        };
        analysis.add_reason(Cause::package_mixed_cuda, "packages for one CUDA version",
                            format_text("{} is built for CUDA {}, and {} for CUDA {}", analysis.get_label(),
                                        format_cuda(analysis.cuda_version), other.get_label(),
                                        format_cuda(other.cuda_version)),
                            format_text("Install builds of {} and {} for the same CUDA version.", analysis.package.name,
                                        other.package.name),
                            !is_unsupported);
        return is_unsupported && is_framework;
    }

    // The packages that provide the vendor libraries that were not found.
    [[nodiscard]] std::set<std::string>
    list_missing_packages(const PackageAnalysis& analysis, const std::vector<DeclaredRequirement>& requirements) const {
        std::set<std::string> loaded_libraries;
        for (const Binary* binary : analysis.list_required_binaries())
            loaded_libraries.insert(binary->file.library);
        std::map<std::string, std::string> specifiers;
        for (const std::string& name : analysis.requested_names) {
            const std::string library(identify_library(name).library);
            const std::string package = get_table().find_library_package(library, analysis.cuda_version / 10,
                                                                         analysis.installed->metadata.is_conda);
            if (!package.empty() && !loaded_libraries.contains(library) &&
                installation_->find_package(package) == nullptr)
                specifiers[library] = package;
        }
        for (const auto& [requirement, profile, installed, is_extra] : requirements)
            if (!profile.library.empty() && installed == nullptr && !loaded_libraries.contains(profile.library))
                specifiers[profile.library] = requirement.name + requirement.specifier;
        const auto values = std::views::values(specifiers);
        return {values.begin(), values.end()};
    }

    void set_install_remedy(PackageAnalysis& analysis, const std::vector<DeclaredRequirement>& requirements) const {
        const PackageProfile& profile = analysis.installed->profile;
        if (analysis.package.name.empty() || !has_missing_dependency(analysis))
            return;
        std::string remedy = profile.remedy;
        if (const auto specifiers = list_missing_packages(analysis, requirements);
            remedy.empty() && !specifiers.empty()) {
            const bool finds_packages =
                analysis.installed->metadata.is_conda || !profile.search_first.empty() ||
                !profile.search_last.empty() ||
                std::ranges::any_of(requirements, [](const auto& entry) { return entry.profile.is_dependency; });
            remedy = escape_control_characters(
                format_text("Run: {}{}", format_install_command(analysis, specifiers),
                            finds_packages ? "" : ", and add the libraries' directories to the library search path."));
        }
        for (Binary& binary : analysis.binaries)
            for (BinaryFinding& finding : binary.load_findings)
                if (finding.cause == Cause::library_missing && !finding.is_warning && !binary.is_optional &&
                    !remedy.empty())
                    finding.remedy = remedy;
    }

    const Installation* installation_;
    std::span<PackageAnalysis> analyses_;
    const KnownIssueStore* store_;
    std::vector<LibraryRequest> requests_;
    bool has_mixed_warning_ = false;
};

} // namespace

std::vector<LibraryRequest> check_packages(const Installation& installation, std::span<PackageAnalysis> analyses,
                                           const KnownIssueStore& store) {
    return PackageChecker(installation, analyses, store).check_all();
}

} // namespace gpuprobe
