#pragma once

#include "backend/registry.hpp"

#include "requirements/known_issues.hpp"

namespace gpuprobe {

/// The built-in and user-defined known issues. If `files` is empty, each table is parsed on its first use.
class KnownIssueStore {
public:
    KnownIssueStore(const Registry& registry, const Requirements::IssueFiles& files);

    [[nodiscard]] const Registry& get_registry() const { return *registry_; }
    [[nodiscard]] const KnownIssues& get_issues() const;
    [[nodiscard]] const CoverageTable& get_coverage_table() const;
    [[nodiscard]] const DlopenTable& get_dlopen_table() const;
    [[nodiscard]] const PackageTable& get_package_table() const;
    [[nodiscard]] const HealthPolicy& get_health_policy() const;

private:
    enum class BuiltInFile : std::uint8_t { issues, coverage, dlopen, packages, health };

    /// The result has at least the tables of `File`.
    template <BuiltInFile File>
    [[nodiscard]] const KnownIssues& get_tables() const;

    const Registry* registry_;
    std::optional<KnownIssues> extended_issues_;
};

} // namespace gpuprobe
