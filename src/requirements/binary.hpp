#pragma once

#include "inspect/analyzer.hpp"
#include "inspect/library_versions.hpp"
#include "support/quantity.hpp"

#include <set>

namespace gpuprobe {

/// A file that must load and run: a member of an input, or a dependency of one.
struct Binary {
    const BinaryAnalyzer* analyzer = nullptr;
    InspectedFile file; ///< It may have no device code.
    bool allow_partial = false;
    std::filesystem::path disk_path{}; ///< Empty for a member of an archive or image.

    // From package profiles and metadata.
    std::string package{};       ///< Its package in an environment.
    std::string variant_group{}; ///< Of the binaries with equal values, the package loads one.
    bool is_optional = false;    ///< The package works without it, so its failure is a warning.

    // From dependency resolution.
    std::vector<BinaryFinding> load_findings{};
    std::vector<std::string> assumptions{};
    std::vector<std::string> assumed_libraries{}; ///< The required libraries that `assumptions` names.
    /// Every vendor library and every library with device code that it loads, directly or not. Binaries share them.
    std::vector<std::shared_ptr<const Binary>> dependencies{};

    std::string variant{};            ///< Its variant within `variant_group`, which may have several binaries.
    bool is_variant_inferred = false; ///< Only the names indicate that the package loads one variant.
    bool reaches_gpu_code = false;    ///< It or a dependency may have device code.
    /// The APIs whose device code or libraries it has or loads. It is evaluated on their devices, or on all if empty.
    std::set<Api> apis{};
    std::vector<std::string> imports{}; ///< The libraries that it links directly. It is empty for a dependency.

    // From the tables, which depend on no device. `read_binaries` sets these last.
    std::string library_version{};                     ///< The result of `find_component_version`.
    std::vector<const CoverageRule*> coverage_rules{}; ///< The result of `CoverageTable::find_rules`.
    bool is_loaded_by_other = false;                   ///< A binary that is not part of its library loads it.
};

/// The version of `library` that `binary` or one of its dependencies records; empty if none does.
std::string_view find_loaded_version(const Binary& binary, std::string_view library);
/// Indexes `roots` and their dependencies.
inspection::LibraryVersionIndex index_library_versions(std::span<const Binary> roots);
/// The version that `component` records, or else a component that it loads, or else `versions`. It may be empty.
std::string find_component_version(const Binary& component, const inspection::LibraryVersionIndex& versions);

/// A vendor library that a package or binary asks for.
struct LibraryRequest {
    std::string library; ///< As `uses` names it.
    std::optional<Version> min_version{};
    std::string package{};             ///< As `Binary::package`.
    std::filesystem::path disk_path{}; ///< The main file that would be loaded; empty if that is not known.
    bool is_probed = false;            ///< `--env` asks for its probe and version.
};

} // namespace gpuprobe
