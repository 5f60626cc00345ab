#pragma once

#include "requirements/packages/installation.hpp"
#include "requirements/packages/site_directories.hpp"

namespace gpuprobe {

/// The entries of a `sys.path` that exist, canonical and without repeats. An empty entry is the working directory.
PathList resolve_python_path(const PathList& python_path);
/// The conda prefix whose site-packages directory is `entry`; empty if there is none.
std::filesystem::path find_conda_prefix(const std::filesystem::path& entry);
/// Replaces the files of each module by those of the module that an import finds in an earlier one of `entries`.
/// A package that has no library then is unchecked.
void replace_shadowed_modules(Installation& installation, const PathList& entries);

} // namespace gpuprobe
