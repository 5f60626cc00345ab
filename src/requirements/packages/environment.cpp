#include "loader/library_kind.hpp"
#include "platform/text_file.hpp"
#include "requirements/packages/installation.hpp"
#include "requirements/packages/module_files.hpp"
#include "requirements/packages/python_path.hpp"
#include "requirements/packages/site_directories.hpp"
#include "support/limits.hpp"
#include "support/parallel.hpp"
#include "support/ranges.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>

namespace gpuprobe {
namespace {

constexpr std::size_t max_file_list_bytes = 256U << 20U;

namespace fs = std::filesystem;

bool is_egg_metadata(const fs::path& location) {
    return location.extension() == ".egg-info" || location.filename() == "EGG-INFO";
}

// The name of the .dist-info or .egg-info entry that the listed `file` describes; empty for any other file.
fs::path get_metadata_entry(const std::string& file) {
    if (file.ends_with(".dist-info/METADATA") || file.ends_with(".egg-info/PKG-INFO"))
        return to_path(file).parent_path().filename();
    return file.ends_with(".egg-info") ? to_path(file).filename() : fs::path();
}

// setuptools' format has no reliable file list, so the files are those of its top-level modules.
PackageMetadata read_egg_metadata(const fs::path& location) {
    PackageMetadata metadata =
        parse_wheel_metadata(read_optional_text(fs::is_directory(location) ? location / "PKG-INFO" : location), "");
    const std::string requirements = read_optional_text(location / "requires.txt");
    // Sections are extras or have markers.
    for (const std::string_view line : split(requirements, "\n")) {
        if (line.starts_with('['))
            break;
        metadata.requirements.push_back(parse_requirement(line));
    }
    for (const std::string& name : list_top_level_modules(location, metadata.name))
        append_range(metadata.files, list_module_files(location.parent_path(), name));
    std::ranges::sort(metadata.files);
    return metadata;
}

// A build leaves an egg-info in the project's root, also if the modules are in another directory.
bool is_egg_metadata_without_modules(const fs::path& location, const std::string& package_name) {
    return is_egg_metadata(location) &&
           std::ranges::all_of(list_top_level_modules(location, package_name), [&](const std::string& name) {
               return find_module_file(location.parent_path(), name).empty();
           });
}

bool is_editable_installation(const fs::path& location, const std::vector<std::string>& files) {
    const std::string origin = read_optional_text(location / "direct_url.json");
    return join(split(origin, " \t\r\n"), "").contains("\"editable\":true") ||
           std::ranges::any_of(files, [](const std::string& file) { return file.starts_with("__editable__"); });
}

InstalledPackage read_package(const fs::path& location) {
    InstalledPackage package;
    PackageMetadata& metadata = package.metadata;
    if (location.extension() == ".json") {
        metadata = parse_conda_metadata(read_text(location, max_file_list_bytes));
        if (metadata.name.empty())
            throw_error("{}: it is not valid conda metadata", escape_control_characters(to_utf8(location)));
    } else if (is_egg_metadata(location)) {
        metadata = read_egg_metadata(location);
        if (metadata.files.empty())
            package.unchecked_cause = "its modules are not beside its egg-info";
    } else {
        metadata =
            parse_wheel_metadata(read_optional_text(location / "METADATA"), read_optional_text(location / "WHEEL"));
        if (is_existing_path(location / "RECORD"))
            metadata.files = parse_record(read_text(location / "RECORD", max_file_list_bytes));
        if (is_editable_installation(location, metadata.files)) {
            const EditableFiles editable = list_editable_files(location, metadata);
            append_range(metadata.files, editable.files);
            if (!editable.is_complete)
                package.unchecked_cause = "it is an editable installation whose modules were not found";
        } else if (metadata.files.empty()) {
            package.unchecked_cause = "it has no file list in RECORD";
        }
    }
    // An interrupted installation may have no METADATA.
    if (const std::string name = to_utf8(location.stem()); metadata.name.empty())
        metadata.name = normalize_package_name(name.substr(0, name.find('-')));
    std::erase_if(metadata.files, [&](const std::string& file) {
        return !is_library_file_name(file) && !file.starts_with("bin/") &&
               (!metadata.is_conda || get_metadata_entry(file).empty());
    });
    return package;
}

// The fraction of the files in the RECORD of `location` that exist with the recorded size.
double compute_record_match(const fs::path& location) {
    if (!is_existing_path(location / "RECORD"))
        return 0;
    const std::string record = read_text(location / "RECORD", max_file_list_bytes);
    double file_count = 0;
    double match_count = 0;
    for (const std::string_view line : split(record, "\n")) {
        const std::string file = join(parse_record(line), "");
        if (file.contains(".dist-info/") || file.ends_with(".pyc"))
            continue;
        std::error_code error;
        const std::uintmax_t size = fs::file_size(location.parent_path() / to_path(file), error);
        file_count += 1;
        if (!error && to_number<std::uintmax_t>(line.substr(line.rfind(',') + 1)).value_or(size) == size)
            match_count += 1;
    }
    return match_count / std::max(file_count, 1.0);
}

// Of two distributions of one name in one directory, the greater is the installed one.
auto get_distribution_rank(const fs::path& location) {
    std::error_code error;
    return std::pair(compute_record_match(location), fs::last_write_time(location, error));
}

// A row for all names gives every package a profile, but none of these keys.
bool is_gpu_profile(const PackageProfile& profile) {
    return profile.is_dependency || !profile.cpu_remedy.empty() || !profile.uses.empty() ||
           std::ranges::any_of(std::array{&profile.entry, &profile.exports, &profile.frameworks, &profile.compiles,
                                          &profile.variants, &profile.search_first, &profile.search_last},
                               [](const auto* patterns) { return !patterns->empty(); });
}

enum class FileClass : std::uint8_t { other, unreadable, gpu_binary };

class EnvironmentReader {
public:
    /// Reads the metadata of the packages in `prefix`.
    EnvironmentReader(const fs::path& prefix, const KnownIssueStore& store)
        : store_(&store), analyzers_(store.get_registry().analyzers) {
        installation_.prefix = fs::canonical(prefix);
        installation_.is_conda = is_existing_path(prefix / "conda-meta");
        const PathList sites = list_site_directories(installation_.prefix);
        if (sites.empty() && !installation_.is_conda)
            throw_error("env: {} is not a Python environment: it has no site-packages or conda-meta directory",
                        escape_control_characters(to_utf8(prefix)));
        if (installation_.is_conda)
            add_packages(installation_.prefix, list_matching_entries(prefix / "conda-meta", "*.json"));
        PathList entries = sites.empty() ? PathList() : list_python_path_directories();
        for (const fs::path& directory : entries)
            add_search_directory(directory, !std::ranges::contains(sites, directory));
        for (const fs::path& directory : sites) {
            if (std::ranges::contains(entries, directory))
                continue;
            entries.push_back(directory);
            add_search_directory(directory, false);
        }
        installation_.assign_profiles(store_->get_package_table());
        replace_shadowed_modules(installation_, entries);
    }

    /// Reads the metadata of the packages that an interpreter with this `sys.path` imports.
    EnvironmentReader(const fs::path& prefix, const PathList& python_path, const KnownIssueStore& store)
        : store_(&store), analyzers_(store.get_registry().analyzers) {
        installation_.prefix = fs::canonical(prefix);
        const PathList entries = resolve_python_path(python_path);
        for (const fs::path& entry : entries) {
            if (const fs::path conda = installation_.is_conda ? fs::path() : find_conda_prefix(entry); !conda.empty()) {
                installation_.prefix = conda;
                installation_.is_conda = true;
                add_packages(conda, list_matching_entries(conda / "conda-meta", "*.json"));
            }
            add_search_directory(entry, !to_utf8(entry).ends_with("-packages"));
        }
        installation_.assign_profiles(store_->get_package_table());
        replace_shadowed_modules(installation_, entries);
    }

    Installation read_binaries() && {
        for (const InstalledPackage& package : installation_.packages) {
            append_range(exported_names_, package.profile.exports);
            for (const std::string& file : package.metadata.files)
                listed_paths_.insert(get_path(package, file));
        }
        run_in_parallel(installation_.packages.size(),
                        [this](std::size_t index) { select_files(installation_.packages[index]); });
        read_selected_files();
        return std::move(installation_);
    }

    [[nodiscard]] std::optional<FrameworkLocation> find_framework(const std::vector<std::string>& library_names) const {
        const auto framework = std::ranges::find_if(installation_.packages, [&](const InstalledPackage& package) {
            return std::ranges::any_of(library_names, [&](const std::string& name) {
                return has_matching_pattern(package.profile.exports, name);
            });
        });
        if (framework == installation_.packages.end())
            return std::nullopt;
        const PackageProfile& profile = framework->profile;
        FrameworkLocation location{format_text("{} {} of {}", framework->metadata.name, framework->metadata.version,
                                               to_utf8(installation_.prefix)),
                                   profile.exports,
                                   {}};
        for (const InstalledPackage& package : installation_.packages) {
            for (const std::string& file : package.metadata.files) {
                const fs::path directory = get_path(package, file).parent_path();
                if (!std::ranges::contains(location.directories, directory) &&
                    (has_matching_pattern(profile.search_last, file.substr(0, file.rfind('/'))) ||
                     (package.metadata.is_conda && has_matching_pattern(profile.exports, file))))
                    location.directories.push_back(directory);
            }
        }
        return location;
    }

private:
    [[nodiscard]] fs::path get_path(const InstalledPackage& package, const std::string& file) const {
        return (installation_.contents[package.contents_index].root / to_path(file)).lexically_normal();
    }

    void add_search_directory(const fs::path& directory, bool is_from_python_path) {
        PathList locations = list_matching_entries(directory, "*-*");
        std::erase_if(locations, [this](const fs::path& location) {
            return (location.extension() != ".dist-info" && !is_egg_metadata(location)) ||
                   conda_documents_.contains(location.filename());
        });
        if (is_from_python_path || (locations.empty() && !to_utf8(directory).ends_with("-packages")))
            installation_.unlisted_directories.push_back(directory);
        add_packages(directory, locations);
    }

    // Python imports the first package of a name, so this returns false for a later one.
    bool register_python_name(const std::string& name, const fs::path& location) {
        const auto [entry, is_new] = python_locations_.try_emplace(name, location);
        if (is_new || !is_egg_metadata_without_modules(entry->second, name))
            return is_new;
        entry->second = location;
        std::erase_if(installation_.packages, [&](const InstalledPackage& package) {
            return !package.metadata.is_conda && package.metadata.name == name;
        });
        return true;
    }

    // A wheel's metadata that conda installed repeats that of conda.
    void add_packages(const fs::path& root, const PathList& locations) {
        std::vector<InstalledPackage> packages(locations.size());
        run_in_parallel(locations.size(), [&](std::size_t index) { packages[index] = read_package(locations[index]); });
        std::map<std::string, std::size_t> installed_indices;
        for (std::size_t index = 0; index < packages.size(); ++index)
            if (const auto [entry, is_new] = installed_indices.try_emplace(packages[index].metadata.name, index);
                !is_new && get_distribution_rank(locations[index]) >= get_distribution_rank(locations[entry->second]))
                entry->second = index;
        for (const auto& [name, index] : installed_indices) {
            InstalledPackage& package = packages[index];
            if (!package.metadata.is_conda && !register_python_name(name, locations[index]))
                continue;
            std::erase_if(package.metadata.files, [this](const std::string& file) {
                const fs::path entry = get_metadata_entry(file);
                conda_documents_.insert(entry);
                return !entry.empty();
            });
            package.contents_index = installation_.contents.size();
            installation_.packages.push_back(std::move(package));
        }
        inspection::InputContents& contents = installation_.contents.emplace_back();
        contents.kind = inspection::InputContents::Kind::directory;
        contents.root = root;
    }

    // Reads headers only. A binary that is corrupt, or that exists and cannot be opened, may be a GPU binary.
    [[nodiscard]] FileClass classify_file(const fs::path& path) const try {
        const bool is_library = is_library_file_name(to_utf8(path.filename()));
        auto file = platform::File::open(path);
        if (!file && is_existing_path(path))
            return FileClass::gpu_binary;
        if (!file)
            return is_library ? FileClass::unreadable : FileClass::other;
        inspection::Source source(std::move(*file));
        const bool is_elf = source.read_up_to(0, 4) == inspection::elf_magic;
        if (!is_elf && source.read_up_to(0, 2) != "MZ") {
            const std::string head(source.read_up_to(0, 1024));
            const bool is_linker_script = head.contains("INPUT") || head.contains("GROUP");
            return is_library && !is_linker_script ? FileClass::unreadable : FileClass::other;
        }
        const inspection::HostFile host =
            is_elf ? inspection::read_elf(source) : inspection::read_windows_binary(source);
        const auto is_gpu_import = [this](const std::string& name) {
            return has_matching_pattern(exported_names_, name) ||
                   std::ranges::any_of(analyzers_,
                                       [&](const auto* analyzer) { return analyzer->is_kernel_library(name); });
        };
        return inspection::may_have_device_code(host) || std::ranges::any_of(host.imports, is_gpu_import)
                   ? FileClass::gpu_binary
                   : FileClass::other;
    } catch (const Error&) {
        return FileClass::gpu_binary;
    }

    // A link to another listed file is a second name for it. Any other link, as into an installer's cache, is the file.
    [[nodiscard]] bool is_alias(const fs::path& path) const {
        std::error_code error;
        const fs::path target = (path.parent_path() / fs::read_symlink(path, error)).lexically_normal();
        return !error && listed_paths_.contains(target) && is_existing_path(path);
    }

    [[nodiscard]] bool has_gpu_requirement(const PackageMetadata& metadata) const {
        return std::ranges::any_of(metadata.requirements, [this](const PackageRequirement& requirement) {
            return !requirement.marker.contains("extra") &&
                   is_gpu_profile(store_->get_package_table().find_profile_by_name(requirement.name));
        });
    }

    // Leaves the files to read in `metadata.files`.
    void select_files(InstalledPackage& package) const {
        std::vector<std::string>& files = package.metadata.files;
        const PackageProfile& profile = package.profile;
        package.has_libraries = std::ranges::any_of(files, is_library_file_name);
        std::erase_if(files, [&](const std::string& file) {
            return has_matching_pattern(profile.unused, file) ||
                   (profile.is_dependency && !is_library_file_name(file)) || is_alias(get_path(package, file));
        });
        if (!profile.library.empty() || !profile.entry.empty() || !profile.uses.empty())
            return;
        for (const std::string& file : profile.is_dependency ? std::span<std::string>() : std::span(files)) {
            const FileClass file_class = classify_file(get_path(package, file));
            // A known GPU package is a CPU-only build only if all of its libraries show that.
            if (file_class == FileClass::gpu_binary || (file_class == FileClass::unreadable && is_gpu_profile(profile)))
                return;
            if (file_class == FileClass::unreadable && package.unchecked_cause.empty())
                package.unchecked_cause = format_text("{} cannot be read", file);
        }
        files.clear();
    }

    void read_selected_files() {
        std::vector<std::pair<InstalledPackage*, std::string>> members;
        for (InstalledPackage& package : installation_.packages) {
            package.is_gpu_related = !package.unchecked_cause.empty() &&
                                     (is_gpu_profile(package.profile) || has_gpu_requirement(package.metadata));
            for (std::string& file : std::exchange(package.metadata.files, {}))
                members.emplace_back(&package, std::move(file));
        }
        std::vector<inspection::InputContents> results(members.size());
        run_in_parallel(members.size(), [&](std::size_t index) {
            const auto& [package, member] = members[index];
            // One corrupt file must not prevent the verdicts of the other packages.
            results[index] = inspection::read_input(
                installation_.contents[package->contents_index].root, analyzers_,
                {.is_excluded = [](std::string_view) { return true; }, .members = std::vector{member}});
        });
        for (std::size_t index = 0; index < members.size(); ++index) {
            InstalledPackage& package = *members[index].first;
            inspection::InputContents& contents = installation_.contents[package.contents_index];
            for (InspectedFile& file : results[index].files) {
                package.file_indices.push_back(contents.files.size());
                contents.files.push_back(std::move(file));
            }
            for (inspection::LinkedFile& file : results[index].linked_files) {
                package.linked_file_indices.push_back(contents.linked_files.size());
                contents.linked_files.push_back(std::move(file));
            }
        }
    }

    const KnownIssueStore* store_;
    AnalyzerSpan analyzers_;
    Installation installation_;
    std::map<std::string, fs::path> python_locations_;
    std::set<std::filesystem::path> conda_documents_;
    std::set<fs::path> listed_paths_;
    std::vector<std::string> exported_names_;
};

} // namespace

Installation read_environment(const std::filesystem::path& prefix, const KnownIssueStore& store,
                              const PathList* python_path) try {
    const fs::path root = prefix.empty() ? find_active_environment() : prefix;
    return (python_path != nullptr ? EnvironmentReader(root, *python_path, store) : EnvironmentReader(root, store))
        .read_binaries();
} catch (const std::filesystem::filesystem_error& error) {
    throw_error("env: {}: {}", escape_control_characters(to_utf8(error.path1())), error.code().message());
}

std::optional<FrameworkLocation> find_installed_framework(const std::filesystem::path& input,
                                                          const std::vector<std::string>& library_names,
                                                          const KnownIssueStore& store) try {
    const fs::path prefix = find_enclosing_environment(input);
    return EnvironmentReader(prefix.empty() ? find_active_environment() : prefix, store).find_framework(library_names);
} catch (const Error&) {
    return std::nullopt; // The libraries remain missing, which is reported.
} catch (const fs::filesystem_error&) {
    return std::nullopt;
}

} // namespace gpuprobe
