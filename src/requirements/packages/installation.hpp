#pragma once

#include "inspect/input_reader.hpp"
#include "requirements/known_issue_store.hpp"

namespace gpuprobe {

struct InstalledPackage {
    PackageMetadata metadata; ///< It has no name for the members that belong to no package.
    PackageProfile profile{};
    std::size_t contents_index = 0;
    std::string directory{}; ///< In an image or directory: its site-packages or conda prefix, as a member prefix.
    std::vector<std::size_t> file_indices{};        ///< Of its `files` in `InputContents`.
    std::vector<std::size_t> linked_file_indices{}; ///< Of its `linked_files`.
    std::string unchecked_cause{};                  ///< In an environment: why it may have binaries that were not read.
    bool is_gpu_related = false;                    ///< With `unchecked_cause`: it is or requires a known GPU package.
    bool has_libraries = true;                      ///< False if none of its libraries was found.
};

/// The packages of one input, and their binaries.
struct Installation {
    std::vector<inspection::InputContents> contents; ///< An environment has one for each root directory.
    std::vector<InstalledPackage> packages;
    std::filesystem::path prefix;                            ///< Empty unless it is an environment.
    std::vector<std::filesystem::path> unlisted_directories; ///< On `sys.path`, with modules that no metadata lists.
    bool is_conda = false;                                   ///< It is a conda prefix.
    bool is_single_package = false; ///< A wheel or conda package, whose requirements are not installed.

    /// Prefers a package in the same `directory`. Null if there is none.
    [[nodiscard]] const InstalledPackage* find_package(std::string_view name, std::string_view directory = {}) const;
    /// Sets the `profile` of each package.
    void assign_profiles(const PackageTable& table);
};

/// Assigns the members of a file, directory, archive or image to the packages that its documents describe.
Installation make_installation(inspection::InputContents contents, const PackageTable& table);

/// Reads the metadata of every package in the environment `prefix`, and the binaries of those that may use a GPU.
/// An empty `prefix` is the active environment. `python_path` is null, or its entry of `Path::python_paths`.
Installation read_environment(const std::filesystem::path& prefix, const KnownIssueStore& store,
                              const std::vector<std::filesystem::path>* python_path);

/// Where the libraries that an import of a framework loads are installed.
struct FrameworkLocation {
    std::string label; ///< Its name, version and environment.
    std::vector<std::string> exports;
    std::vector<std::filesystem::path> directories;
};

/// Finds the framework that exports one of `library_names` in the environment that contains `input`, or else in the
/// active one.
std::optional<FrameworkLocation> find_installed_framework(const std::filesystem::path& input,
                                                          const std::vector<std::string>& library_names,
                                                          const KnownIssueStore& store);

} // namespace gpuprobe
