#include "requirements/packages/metadata.hpp"

#include "support/text.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <ranges>

namespace gpuprobe {
namespace {

constexpr std::size_t max_requirement_count = 4096;

struct VersionClause {
    std::string_view relation;
    Version version;
    bool is_prefix = false;

    [[nodiscard]] bool accepts_version(const Version& actual) const {
        const bool is_equal = is_prefix ? actual >= version && actual <= version.get_last_release() : actual == version;
        if (relation == "~=")
            return actual >= version &&
                   actual <=
                       version.get_series(std::max<std::size_t>(version.get_part_count(), 2) - 1).get_last_release();
        if (relation == "!=")
            return !is_equal;
        if (relation.starts_with('<') || relation.starts_with('>'))
            return (is_equal && relation.ends_with('=')) ||
                   (relation.starts_with('<') ? actual < version : actual > version);
        return is_equal;
    }
};

std::vector<VersionClause> parse_version_clauses(std::string_view specifier) {
    std::vector<VersionClause> clauses;
    for (const std::string_view text : split(specifier, ",")) {
        const std::string_view relation = text.substr(0, text.find_first_not_of("<>=!~"));
        // conda's `1.2` and `=1.2` are prefixes.
        if (const auto version = parse_release(trim(text.substr(relation.size()))))
            clauses.push_back({relation, *version, text.ends_with('*') || relation.empty() || relation == "="});
    }
    return clauses;
}

// The first version after the series of `part_count` parts: for 2.4, 3 with one part and 2.4.1 with three.
std::optional<Version> get_next_series(const Version& version, std::size_t part_count) {
    std::string text;
    for (std::size_t index = 0; index + 1 < part_count; ++index)
        text += format_text("{}.", version.get_part(index));
    return Version::parse(text + std::to_string(version.get_part(part_count - 1) + 1));
}

class MarkerEvaluator {
public:
    MarkerEvaluator(std::string_view text, const MarkerValues& values) : text_(text), values_(&values) {}

    Truth evaluate_all() {
        const Truth truth = evaluate_disjunction(0);
        return is_valid_ && trim(text_).empty() ? truth : Truth::unknown;
    }

private:
    bool consume_token(std::string_view token) {
        text_ = trim(text_);
        const bool is_present = text_.starts_with(token);
        text_.remove_prefix(is_present ? token.size() : 0);
        return is_present;
    }

    Truth evaluate_disjunction(int depth) {
        Truth disjunction = Truth::no;
        for (bool has_more = true; has_more; has_more = is_valid_ && consume_token("or")) {
            Truth conjunction = evaluate_operand(depth);
            while (is_valid_ && consume_token("and"))
                conjunction = std::min(conjunction, evaluate_operand(depth));
            disjunction = std::max(disjunction, conjunction);
        }
        return disjunction;
    }

    Truth evaluate_operand(int depth) {
        constexpr int max_depth = 32;
        if (!consume_token("("))
            return evaluate_comparison();
        const Truth truth = depth < max_depth ? evaluate_disjunction(depth + 1) : Truth::unknown;
        is_valid_ = is_valid_ && consume_token(")");
        return truth;
    }

    Truth evaluate_comparison() {
        constexpr auto relations =
            std::to_array<std::string_view>({"===", "==", "!=", "in", "not in", "<=", ">=", "~=", "<", ">"});
        const auto left = read_value();
        const auto* relation = std::ranges::find_if(relations, [this](auto token) { return consume_token(token); });
        const auto right = read_value();
        is_valid_ = is_valid_ && relation != relations.end();
        if (!is_valid_ || !left || !right || relation->find_first_of("<>~") != std::string_view::npos)
            return Truth::unknown;
        const bool matches = relation->ends_with("in") ? right->contains(*left) : left == right;
        return to_truth(matches != (*relation == "!=" || *relation == "not in"));
    }

    // Normalized as the names of extras are.
    std::optional<std::string> read_value() {
        text_ = trim(text_);
        const bool is_literal = text_.starts_with('"') || text_.starts_with('\'');
        const std::size_t end = is_literal ? text_.find(text_.front(), 1) : text_.find_first_of(" <>=!~)");
        is_valid_ = is_valid_ && end != 0 && (!is_literal || end != std::string_view::npos);
        if (!is_valid_)
            return std::nullopt;
        const std::string_view token = text_.substr(0, end);
        text_.remove_prefix(token.size() + (is_literal ? 1 : 0));
        if (is_literal)
            return normalize_package_name(token.substr(1));
        const auto variable = values_->find(token);
        return variable == values_->end() ? std::nullopt : std::optional(normalize_package_name(variable->second));
    }

    std::string_view text_;
    const MarkerValues* values_;
    bool is_valid_ = true;
};

// Calls `visit` with the lowercase name and the value of each field. The description follows the first empty line.
template <class Visitor>
void for_each_header_field(std::string_view text, const Visitor& visit) {
    for (const auto range : std::views::split(text, '\n')) {
        const std::string_view line(range);
        if (line.empty() || line == "\r")
            return;
        if (const std::size_t colon = line.find(':'); colon != std::string_view::npos)
            visit(to_lowercase(line.substr(0, colon)), trim(line.substr(colon + 1)));
    }
}

std::vector<std::string> get_json_strings(const nlohmann::ordered_json& object, const char* key) {
    std::vector<std::string> strings;
    if (const auto entry = object.find(key); entry != object.end())
        for (const auto& element : *entry)
            if (element.is_string())
                strings.push_back(element.get<std::string>());
    return strings;
}

} // namespace

bool PackageRequirement::accepts_version(const Version& version) const {
    const auto accepts_alternative = [&](std::string_view alternative) {
        return std::ranges::all_of(parse_version_clauses(alternative),
                                   [&](const VersionClause& clause) { return clause.accepts_version(version); });
    };
    return specifier.empty() || std::ranges::any_of(split(specifier, "|"), accepts_alternative);
}

std::optional<Version> PackageRequirement::get_min_version() const {
    std::optional<Version> minimum;
    if (!specifier.contains('|'))
        for (const VersionClause& clause : parse_version_clauses(specifier))
            if (!clause.relation.starts_with('<') && clause.relation != "!=" && clause.version > minimum)
                minimum = clause.version;
    return minimum;
}

bool PackageRequirement::is_within(const VersionRange& range) const {
    // The accepted versions are intervals. Each contains one of these samples, and so does each part outside `range`.
    std::vector<Version> samples{Version()};
    const auto add_samples = [&](const Version& bound) {
        samples.push_back(bound);
        for (std::size_t count = 1; count <= bound.get_part_count() + 1 && count <= Version::max_parts; ++count)
            if (const auto next = get_next_series(bound, count))
                samples.push_back(*next);
    };
    constexpr std::size_t max_specifier_size = 256;
    if (specifier.size() > max_specifier_size)
        return false;
    for (const std::string_view alternative : split(specifier, "|"))
        for (const VersionClause& clause : parse_version_clauses(alternative))
            add_samples(clause.version);
    if (range.to)
        add_samples(*range.to);
    std::erase_if(samples, [this](const Version& version) { return !accepts_version(version); });
    return !samples.empty() &&
           std::ranges::all_of(samples, [&](const Version& version) { return range.contains_version(version); });
}

std::string normalize_package_name(std::string_view name) {
    return join(split(to_lowercase(name), "-_."), "-");
}

std::optional<Version> parse_release(std::string_view version) {
    std::string_view release = version.substr(0, version.find_first_not_of("0123456789."));
    release.remove_suffix(release.ends_with('.') ? 1 : 0);
    return Version::parse(release);
}

bool is_official_version(std::string_view version) {
    const std::string_view label = version.substr(std::min(version.find('+'), version.size()));
    return label.empty() ||
           (label.starts_with("+cu") && label.find_first_not_of("0123456789", 3) == std::string_view::npos);
}

PackageRequirement parse_requirement(std::string_view text) {
    const std::size_t semicolon = std::min(text.find(';'), text.size());
    std::string_view rest = trim(text.substr(0, semicolon));
    const std::string_view name = rest.substr(0, rest.find_first_of(" [(<>=!~@"));
    PackageRequirement requirement{.name = name.starts_with("__") ? std::string(name) : normalize_package_name(name),
                                   .marker = std::string(trim(text.substr(std::min(semicolon + 1, text.size()))))};
    rest = trim(rest.substr(name.size()));
    if (const std::size_t end = rest.find(']'); rest.starts_with('[') && end != std::string_view::npos) {
        for (const std::string_view extra : split(rest.substr(1, end - 1), ","))
            requirement.extras.push_back(normalize_package_name(extra));
        rest = trim(rest.substr(end + 1));
    }
    if (!rest.starts_with('@'))
        requirement.specifier = join(split(rest, " ()"), "");
    return requirement;
}

Truth evaluate_marker(std::string_view marker, const MarkerValues& values) {
    return marker.empty() ? Truth::yes : MarkerEvaluator(marker, values).evaluate_all();
}

PackageMetadata parse_wheel_metadata(std::string_view metadata, std::string_view wheel) {
    PackageMetadata package;
    for_each_header_field(metadata, [&](const std::string& field, std::string_view value) {
        if (field == "name")
            package.name = normalize_package_name(value);
        else if (field == "version")
            package.version = value;
        else if (field == "requires-dist" && package.requirements.size() < max_requirement_count)
            package.requirements.push_back(parse_requirement(value));
    });
    for_each_header_field(wheel, [&](const std::string& field, std::string_view value) {
        if (field == "tag")
            for (const std::string_view platform : split(value.substr(value.rfind('-') + 1), "."))
                package.platforms.emplace_back(platform);
    });
    return package;
}

std::vector<std::string> parse_record(std::string_view record) {
    std::vector<std::string> paths;
    for (const std::string_view line : split(record, "\n")) {
        const bool is_quoted = line.starts_with('"');
        std::string& path =
            paths.emplace_back(is_quoted ? line.substr(1, line.rfind('"') - 1) : line.substr(0, line.find(',')));
        if (is_quoted)
            replace_all(path, "\"\"", "\"");
    }
    return paths;
}

PackageMetadata parse_conda_metadata(std::string_view json) {
    using Document = nlohmann::ordered_json;
    constexpr auto keys = std::to_array<std::string_view>({"name", "version", "build", "depends", "files"});
    // Discards every other value while parsing, which bounds the depth and the number of keys.
    const auto is_kept = [&](int depth, Document::parse_event_t event, const Document& value) {
        if (event == Document::parse_event_t::key)
            return depth == 1 && std::ranges::contains(keys, value.get_ref<const std::string&>());
        return depth <= 1 || event == Document::parse_event_t::value;
    };
    const Document document = Document::parse(json, is_kept, false);
    PackageMetadata package;
    package.name = normalize_package_name(join(get_json_strings(document, "name"), ""));
    package.version = join(get_json_strings(document, "version"), "");
    package.build = join(get_json_strings(document, "build"), "");
    package.is_conda = true;
    package.files = get_json_strings(document, "files");
    // An entry is a name, a version specifier and a build string.
    for (const std::string& entry : get_json_strings(document, "depends"))
        if (package.requirements.size() < max_requirement_count)
            package.requirements.push_back(parse_requirement(entry.substr(0, entry.find(' ', entry.find(' ') + 1))));
    return package;
}

WheelPlatform parse_platform_tags(const std::vector<std::string>& tags) {
    constexpr auto aliases =
        std::to_array<std::pair<std::string_view, std::string_view>>({{"manylinux1_", "manylinux_2_5_"},
                                                                      {"manylinux2010_", "manylinux_2_12_"},
                                                                      {"manylinux2014_", "manylinux_2_17_"},
                                                                      {"amd64", "x86_64"},
                                                                      {"arm64", "aarch64"}});
    WheelPlatform platform;
    for (std::string tag : tags) {
        for (const auto& [alias, name] : aliases)
            replace_all(tag, alias, name);
        if (tag.contains("linux") || tag.starts_with("win"))
            platform.os = tag.starts_with("win") ? "windows" : "linux";
        for (const char* cpu_arch : {"x86_64", "aarch64", "ppc64le"})
            if (tag.ends_with(cpu_arch))
                platform.cpu_arch = cpu_arch;
        if (const auto parts = split(tag, "_"); parts.size() > 3 && parts[0] == "manylinux")
            if (const auto glibc = Version::parse(format_text("{}.{}", parts[1], parts[2]));
                !platform.glibc || glibc < platform.glibc)
                platform.glibc = glibc;
    }
    return platform;
}

std::vector<PackageRequirement> list_requirements(const PackageMetadata& package, std::vector<std::string> extras) {
    const WheelPlatform platform = parse_platform_tags(package.platforms);
    const bool is_windows = platform.os == "windows";
    MarkerValues values;
    if (!platform.os.empty())
        values = {{"platform_system", platform.os},
                  {"sys_platform", is_windows ? "win32" : "linux"},
                  {"os_name", is_windows ? "nt" : "posix"}};
    if (!platform.cpu_arch.empty())
        values["platform_machine"] = is_windows && platform.cpu_arch == "x86_64" ? "amd64" : platform.cpu_arch;
    extras.emplace_back();
    std::vector<PackageRequirement> requirements;
    std::ranges::copy_if(package.requirements, std::back_inserter(requirements),
                         [&](const PackageRequirement& requirement) {
                             return std::ranges::any_of(extras, [&](const std::string& extra) {
                                 values["extra"] = extra;
                                 return evaluate_marker(requirement.marker, values) == Truth::yes;
                             });
                         });
    return requirements;
}

} // namespace gpuprobe
