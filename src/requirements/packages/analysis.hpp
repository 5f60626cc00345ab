#pragma once

#include "requirements/dependency_resolver.hpp"
#include "requirements/packages/installation.hpp"
#include "requirements/rules.hpp"

#include <set>

namespace gpuprobe {

/// One package while `read_binaries` processes it.
struct PackageAnalysis {
    const InstalledPackage* installed = nullptr;
    Package package;
    const PackageAnalysis* framework = nullptr; ///< The installed package that is imported before it.
    std::vector<Binary> binaries{};
    std::set<std::string> requested_names{}; ///< The vendor libraries that its required binaries import or open.
    int cuda_version = 0;                    ///< The CUDA that it is built for, times ten; 0 if unknown.
    bool uses_gpu = false;
    bool is_excluded = false;

    /// Its name and version, for messages.
    [[nodiscard]] std::string get_label() const;
    /// Adds a reason with `Status::unsupported`, or a warning.
    Reason& add_reason(Cause cause, std::string_view requirement, std::string_view found, std::string_view remedy,
                       bool is_warning = false);
    /// Its binaries and their dependencies, except for optional ones and alternative variants.
    [[nodiscard]] std::vector<const Binary*> list_required_binaries() const;
};

/// Whether a library that `binary` requires was not found.
bool has_missing_library(const Binary& binary);

/// Finds the binaries that each package loads, and resolves their dependencies. The result has one element for each of
/// `installation.packages`, and must not be copied. It adds the names that `path.exclude` can match to `member_names`.
std::vector<PackageAnalysis> analyze_packages(const Installation& installation, const Path& path,
                                              const RuleOptions& options, const KnownIssueStore& store,
                                              std::vector<std::string>& member_names,
                                              const std::shared_ptr<LibraryCache>& prefetched);

/// Compares what the packages declare with what is installed and loaded. Returns their library requests.
std::vector<LibraryRequest> check_packages(const Installation& installation, std::span<PackageAnalysis> analyses,
                                           const KnownIssueStore& store);

} // namespace gpuprobe
