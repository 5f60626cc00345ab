#pragma once

#include "requirements/version_range.hpp"
#include "support/quantity.hpp"
#include "support/truth.hpp"

#include <map>
#include <vector>

namespace gpuprobe {

/// One `Requires-Dist` field, or one entry of conda's `depends`.
struct PackageRequirement {
    std::string name; ///< Normalized.
    std::vector<std::string> extras{};
    std::string specifier{}; ///< `>=9.1,<10`; empty if every version is accepted.
    std::string marker{};

    /// Compares release numbers only. A clause that cannot be parsed accepts every version.
    [[nodiscard]] bool accepts_version(const Version& version) const;
    [[nodiscard]] std::optional<Version> get_min_version() const;
    /// Whether it accepts a version, and none outside `range`.
    [[nodiscard]] bool is_within(const VersionRange& range) const;
};

struct PackageMetadata {
    std::string name; ///< Normalized.
    std::string version;
    std::string build; ///< conda's build string.
    bool is_conda = false;
    std::vector<PackageRequirement> requirements;
    std::vector<std::string> platforms; ///< A wheel's platform tags: `manylinux_2_28_x86_64`.
    std::vector<std::string> files;     ///< Relative to site-packages or to the conda prefix.
};

struct WheelPlatform {
    std::string os;
    std::string cpu_arch;
    std::optional<Version> glibc;
};

/// The values of marker variables. `extra` is one of them.
using MarkerValues = std::map<std::string, std::string, std::less<>>;

/// Lowercase, with a hyphen for each run of `-`, `_` and `.`.
std::string normalize_package_name(std::string_view name);
/// The release numbers of a package version: 2.8.0 for `2.8.0a0+cu128`.
std::optional<Version> parse_release(std::string_view version);
/// False if `version` has a local label other than a toolkit tag, as `2.6.0a0+ecf3bae` and `2.17.0+nv25.2` have.
bool is_official_version(std::string_view version);
PackageRequirement parse_requirement(std::string_view text);
/// Unknown if `marker` is invalid, is nested more than 32 levels deep, or depends on a variable that `values` lacks.
Truth evaluate_marker(std::string_view marker, const MarkerValues& values);

/// `metadata` and `wheel` are the texts of the files METADATA and WHEEL.
PackageMetadata parse_wheel_metadata(std::string_view metadata, std::string_view wheel);
/// The paths in a RECORD file.
std::vector<std::string> parse_record(std::string_view record);
/// Parses info/index.json or a file of conda-meta. The name is empty if `json` is invalid.
PackageMetadata parse_conda_metadata(std::string_view json);

/// `glibc` is the oldest that any of `tags` accepts.
WheelPlatform parse_platform_tags(const std::vector<std::string>& tags);
/// The requirements of `package` that apply to its platform, with the extras `extras`.
std::vector<PackageRequirement> list_requirements(const PackageMetadata& package, std::vector<std::string> extras = {});

} // namespace gpuprobe
