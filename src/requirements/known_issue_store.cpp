#include "requirements/known_issue_store.hpp"

#include "platform/text_file.hpp"
#include "support/embedded.hpp"
#include "support/immortal.hpp"
#include "support/limits.hpp"
#include "support/text.hpp"

#include <array>
#include <utility>

namespace gpuprobe {
namespace {

// Indexed by `KnownIssueStore::BuiltInFile`.
constexpr auto built_in_files =
    std::to_array<std::string_view>({"known_issues.toml", "coverage_table.toml", "dlopen_table.toml",
                                     "packages/package_table.toml", "health_policy.toml"});

// Callers keep the result in a static variable, because a process has one schema.
const KnownIssues& parse_built_in_files(const Schema& schema, std::span<const std::string_view> names) {
    KnownIssues parsed;
    for (const std::string_view name : names)
        parsed.add_toml(schema, get_embedded_file(format_text("src/requirements/{}", name)), std::string(name));
    return *make_immortal<KnownIssues>(std::move(parsed));
}

} // namespace

KnownIssueStore::KnownIssueStore(const Registry& registry, const Requirements::IssueFiles& files)
    : registry_(&registry) {
    if (files.empty())
        return;
    static const KnownIssues& built_in = parse_built_in_files(*registry.schema, built_in_files);
    KnownIssues& issues = extended_issues_.emplace(built_in);
    for (const std::filesystem::path& file : files)
        issues.add_toml(*registry.schema, read_text(file, limits::requirements_bytes), to_utf8(file));
}

template <KnownIssueStore::BuiltInFile File>
const KnownIssues& KnownIssueStore::get_tables() const {
    if (extended_issues_)
        return *extended_issues_;
    static const KnownIssues& built_in =
        parse_built_in_files(*registry_->schema, {&built_in_files[std::to_underlying(File)], 1});
    return built_in;
}

const KnownIssues& KnownIssueStore::get_issues() const {
    return get_tables<BuiltInFile::issues>();
}

const CoverageTable& KnownIssueStore::get_coverage_table() const {
    return get_tables<BuiltInFile::coverage>().get_coverage_table();
}

const DlopenTable& KnownIssueStore::get_dlopen_table() const {
    return get_tables<BuiltInFile::dlopen>().get_dlopen_table();
}

const PackageTable& KnownIssueStore::get_package_table() const {
    return get_tables<BuiltInFile::packages>().get_package_table();
}

const HealthPolicy& KnownIssueStore::get_health_policy() const {
    return get_tables<BuiltInFile::health>().get_health_policy();
}

} // namespace gpuprobe
