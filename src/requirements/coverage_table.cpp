#include "requirements/coverage_table.hpp"

#include "requirements/packages/package_table.hpp"
#include "requirements/toml_table.hpp"

#include <algorithm>
#include <ranges>

namespace gpuprobe {
namespace {

constexpr auto coverage_keys =
    std::to_array<std::string_view>({"library", "file", "from", "to", "toolkit", "code", "min_cc", "max_cc", "cc",
                                     "optional", "optional_for", "remedy", "source"});
// In the order of `CoverageRule::Code`.
constexpr auto coverage_code_names = std::to_array<std::string_view>({"all", "dispatch", "external", "unused"});

CoverageRule read_coverage_rule(const TomlTable& table) {
    CoverageRule rule{.min_cc = table.get_version("min_cc"),
                      .max_cc = table.get_version("max_cc"),
                      .cc = {},
                      .is_optional = table.get_boolean("optional"),
                      .remedy = table.get_string("remedy"),
                      .source = table.get_required_string("source")};
    table.for_each_string("cc", [&](const std::string& text) { rule.cc.push_back(parse_required_version(text)); });
    table.for_each_string("optional_for", [&](const std::string& pattern) { rule.optional_for.push_back(pattern); });
    rule.is_optional = rule.is_optional || !rule.optional_for.empty();
    table.for_each_string("code", [&](const std::string& name) {
        const auto* match = std::ranges::find(coverage_code_names, name);
        if (match == coverage_code_names.end())
            throw Error(format_unknown_name("code", name, coverage_code_names));
        rule.code = static_cast<CoverageRule::Code>(match - coverage_code_names.begin());
    });
    return rule;
}

} // namespace

void CoverageTable::add_row(const Schema& /*schema*/, const TomlRow& row) {
    const TomlTable table(*row.node, "a coverage row", coverage_keys);
    Row result{.libraries = {},
               .file_patterns = {},
               .versions = table.get_version_range(),
               .toolkit = table.get_version("toolkit"),
               .rule = read_coverage_rule(table)};
    table.for_each_string("library", [&](const std::string& name) { result.libraries.push_back(to_lowercase(name)); });
    table.for_each_string("file", [&](const std::string& pattern) { result.file_patterns.push_back(pattern); });
    const auto require = [&](bool condition, std::string_view message) {
        if (!condition)
            throw_error_at(row.node->source(), message);
    };
    require(!result.libraries.empty() || !result.file_patterns.empty(),
            "a coverage row must have the key library or file");
    require(!result.libraries.empty() || !result.versions.has_bounds(), "from and to are only valid with library");
    require(!result.rule.max_cc || result.rule.min_cc <= result.rule.max_cc, "min_cc is greater than max_cc");
    require(!result.toolkit || result.toolkit->get_part_count() == 1, "toolkit is a major version, such as 12");
    rows_.push_back(std::move(result));
}

std::vector<const CoverageRule*> CoverageTable::find_rules(const InspectedFile& file, std::string_view version) const {
    const auto series = Version::parse(version.empty() ? std::to_string(file.library_major) : std::string(version));
    std::vector<const CoverageRule*> rules;
    for (const Row& row : std::views::reverse(rows_)) {
        if ((!row.libraries.empty() && !std::ranges::contains(row.libraries, file.library)) ||
            (!row.file_patterns.empty() && !has_matching_pattern(row.file_patterns, file.member) &&
             !has_matching_pattern(row.file_patterns, file.path)))
            continue;
        Truth is_match = row.versions.contains_series(series);
        if (row.toolkit && row.toolkit->get_part(0) != file.toolkit / 10)
            is_match = Truth::no;
        if (is_match != Truth::no)
            rules.push_back(&row.rule);
        if (is_match == Truth::yes)
            return rules;
    }
    rules.push_back(nullptr);
    return rules;
}

} // namespace gpuprobe
