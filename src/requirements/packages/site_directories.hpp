#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace gpuprobe {

using PathList = std::vector<std::filesystem::path>;

bool is_existing_path(const std::filesystem::path& path);
/// Empty if `file` does not exist.
std::string read_optional_text(const std::filesystem::path& file);
/// Sorted. Empty if `directory` does not exist.
PathList list_matching_entries(const std::filesystem::path& directory, std::string_view pattern);

/// The lines of a .pth file.
struct PathFile {
    PathList directories; ///< They need not exist.
    std::vector<std::string> statements;
};
PathFile read_path_file(const std::filesystem::path& file);

/// The prefix in VIRTUAL_ENV or CONDA_PREFIX, or that of the Python on PATH. Throws an `Error` if there is none.
std::filesystem::path find_active_environment();
/// The directories from which the Python of `prefix` imports installed packages, in the order of `sys.path`.
PathList list_site_directories(const std::filesystem::path& prefix);
/// The existing directories in PYTHONPATH, which precede the site directories.
PathList list_python_path_directories();
/// The nearest virtual environment or conda prefix that contains `path`; empty if there is none.
std::filesystem::path find_enclosing_environment(const std::filesystem::path& path);

} // namespace gpuprobe
