#pragma once

#include "requirements/packages/metadata.hpp"

#include <filesystem>

namespace gpuprobe {

/// The names in the top_level.txt of the metadata directory `location`, or else the module name of `package_name`.
std::vector<std::string> list_top_level_modules(const std::filesystem::path& location, std::string package_name);
/// The file that `import name` loads from `root`. Empty if there is none, as for a part of a namespace package.
std::filesystem::path find_module_file(const std::filesystem::path& root, std::string_view name);
/// The files of the top-level module `name`, relative to `root`.
std::vector<std::string> list_module_files(const std::filesystem::path& root, std::string_view name);

/// True for an extension module that the Python of `site_directory` does not import.
bool is_for_other_python(std::string_view file, const std::filesystem::path& site_directory);
bool is_library_file_name(std::string_view member);

struct EditableFiles {
    std::vector<std::string> files; ///< Absolute paths.
    bool is_complete = true;        ///< False if no module exists, or if an unknown import hook may supply others.
};

/// The files in the source tree of the editable installation whose .dist-info directory is `location`.
EditableFiles list_editable_files(const std::filesystem::path& location, const PackageMetadata& metadata);

} // namespace gpuprobe
