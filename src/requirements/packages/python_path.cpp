#include "requirements/packages/python_path.hpp"

#include "requirements/packages/module_files.hpp"
#include "support/generic_path.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <span>

namespace gpuprobe {
namespace {

namespace fs = std::filesystem;

// The index of an entry of sys.path, and the name of a file or directory in it.
using ModuleLocation = std::pair<std::size_t, std::string>;

// Entries can be nested, and the innermost one counts. One that contains a conda prefix has no module of that prefix.
std::optional<ModuleLocation> find_module_location(const std::string& file, const fs::path& root,
                                                   const PathList& entries) {
    for (auto path = (root / to_path(file)).lexically_normal(); path.has_relative_path() && path != root;
         path = path.parent_path()) {
        const auto entry = std::ranges::find(entries, path.parent_path());
        if (entry == entries.end())
            continue;
        // auditwheel and delvewheel put the libraries of the module NAME in NAME.libs.
        if (path.extension() == ".libs" || path.filename() == "bin")
            break;
        return ModuleLocation(static_cast<std::size_t>(entry - entries.begin()), to_utf8(path.filename()));
    }
    return std::nullopt;
}

const std::string& get_package_name(const InstalledPackage& package) {
    return package.metadata.name;
}

struct ShadowingModule {
    fs::path file; ///< The one that an import loads. Empty if the module is not shadowed.
    std::vector<std::string> libraries;
};

ShadowingModule find_shadowing_module(const ModuleLocation& location, const PathList& entries) {
    const auto& [entry_index, file_name] = location;
    const std::string name = file_name.substr(0, file_name.find('.'));
    for (const fs::path& entry : std::span(entries).first(entry_index)) {
        ShadowingModule module{find_module_file(entry, name), {}};
        if (module.file.empty() && is_library_file_name(file_name) && is_existing_path(entry / to_path(file_name)))
            module.file = entry / to_path(file_name);
        if (module.file.empty())
            continue;
        try {
            for (const std::string& file : list_module_files(entry, name))
                if (is_library_file_name(file) && !is_for_other_python(file, entries[entry_index]))
                    module.libraries.push_back(to_generic_utf8(entry / to_path(file)));
        } catch (const fs::filesystem_error&) {
            module.libraries.clear(); // The package is then reported as unchecked.
        }
        return module;
    }
    return {};
}

// Returns the libraries of the modules that shadow those of `package`, and removes the shadowed files.
std::vector<std::string> remove_shadowed_files(InstalledPackage& package, const fs::path& root,
                                               const PathList& entries) {
    std::map<ModuleLocation, ShadowingModule> modules;
    std::erase_if(package.metadata.files, [&](const std::string& file) {
        const std::optional<ModuleLocation> location = find_module_location(file, root, entries);
        if (location && !modules.contains(*location))
            modules.emplace(*location, find_shadowing_module(*location, entries));
        return location && !modules.at(*location).file.empty();
    });
    const auto is_shadowed = [](const auto& module) { return !module.second.file.empty(); };
    if (!modules.empty() && std::ranges::all_of(modules, is_shadowed)) {
        package.metadata.files.clear();
        package.unchecked_cause = format_text("{} is imported instead", to_utf8(modules.begin()->second.file));
    }
    std::vector<std::string> libraries;
    for (const auto& [location, module] : modules)
        append_range(libraries, module.libraries);
    return libraries;
}

} // namespace

PathList resolve_python_path(const PathList& python_path) {
    PathList entries;
    for (const std::filesystem::path& entry : python_path) {
        std::error_code error;
        std::filesystem::path canonical = std::filesystem::canonical(entry.empty() ? "." : entry, error);
        if (!error && !std::ranges::contains(entries, canonical))
            entries.push_back(std::move(canonical));
    }
    return entries;
}

std::filesystem::path find_conda_prefix(const std::filesystem::path& entry) {
    const std::filesystem::path parent = entry.parent_path();
    const std::filesystem::path prefix =
        parent.filename() == "Lib" ? parent.parent_path() : parent.parent_path().parent_path();
    return entry.filename() == "site-packages" && is_existing_path(prefix / "conda-meta") ? prefix
                                                                                          : std::filesystem::path();
}

void replace_shadowed_modules(Installation& installation, const PathList& entries) {
    std::vector<std::pair<InstalledPackage*, std::string>> replacements;
    for (InstalledPackage& package : installation.packages)
        // NVIDIA's libraries are loaded by path, and never imported.
        if (!package.profile.is_dependency)
            for (std::string& library :
                 remove_shadowed_files(package, installation.contents[package.contents_index].root, entries))
                replacements.emplace_back(&package, std::move(library));
    if (replacements.empty())
        return;
    std::set<fs::path> listed_paths;
    for (const InstalledPackage& package : installation.packages)
        for (const std::string& file : package.metadata.files)
            listed_paths.insert(
                (installation.contents[package.contents_index].root / to_path(file)).lexically_normal());
    // A library that another distribution lists is checked as part of that distribution.
    std::set<const InstalledPackage*> superseded_packages;
    for (auto& [package, library] : replacements) {
        std::vector<std::string>& files = package->metadata.files;
        if (listed_paths.insert(to_path(library).lexically_normal()).second) {
            if (files.empty())
                package->unchecked_cause.clear();
            files.push_back(std::move(library));
        } else if (!package->metadata.is_conda ||
                   std::ranges::count(installation.packages, package->metadata.name, get_package_name) > 1) {
            // A conda package of another name remains, because other conda packages depend on that name.
            superseded_packages.insert(package);
        }
    }
    std::vector<InstalledPackage> packages;
    for (InstalledPackage& package : installation.packages)
        if (!superseded_packages.contains(&package) || !package.metadata.files.empty())
            packages.push_back(std::move(package));
    installation.packages = std::move(packages);
}

} // namespace gpuprobe
