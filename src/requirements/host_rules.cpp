#include "requirements/host_rules.hpp"

#include "platform/platform.hpp"
#include "support/generic_path.hpp"
#include "support/text.hpp"

namespace gpuprobe {

namespace {

bool is_host_fact(const Predicate& predicate) {
    return predicate.fact != nullptr && predicate.fact->domain == FactDomain::host;
}

bool has_only_host_facts(const Condition& condition) {
    bool result = true;
    condition.expression.for_each_predicate(
        [&](const Predicate& predicate) { result = result && is_host_fact(predicate); });
    return result;
}

} // namespace

bool resembles_host_path(const Path& path, const Rules& rules) {
    return path.name != "default" && !path.api && !path.type && path.uses.empty() && rules.trials.empty() &&
           rules.binary_set.binaries.empty() && std::ranges::all_of(rules.require, has_only_host_facts);
}

void validate_host_requirements(const Path& path, const std::vector<Condition>& conditions) {
    if (!path.is_host_only)
        return;
    const auto reject_name = [](std::string_view name) {
        throw_error("a path with api = \"none\" has no device, so it cannot use {}", name);
    };
    for (const auto& [key, is_set] : {std::pair{"another api", path.api.has_value()},
                                      {"kernels", !path.kernels.empty()},
                                      {"binaries", !path.binaries.empty()},
                                      {"env", !path.environments.empty()},
                                      {"uses", !path.uses.empty()},
                                      {"allocate", path.allocate.device != 0 || path.allocate.pinned != 0}})
        if (is_set)
            reject_name(key);
    for_each_predicate(conditions, [&](const Predicate& predicate) {
        if (!is_host_fact(predicate))
            reject_name(predicate.get_name());
    });
}

void add_host_requirements(const Schema& schema, const Path& extra, Path& path) {

    for (const auto list : {&Path::require, &Path::warn})
        for (const std::string& text : extra.*list)
            for (const Condition& condition : parse_conditions(schema, text)) {
                if (!has_only_host_facts(condition))
                    continue;
                (path.*list).push_back(condition.text);
                if (extra.messages.contains(text))
                    path.messages[condition.text] = extra.messages.at(text);
            }
}

void add_disk_rule(Rules& rules, const Path& path) {
    bool is_used = false;
    const auto visit = [&](const Predicate& predicate) {
        is_used = is_used || (predicate.fact != nullptr && predicate.fact->name == disk_fact);
    };
    for_each_predicate(rules.require, visit);
    for_each_predicate(rules.warn, visit);
    for (const OptionRule& rule : rules.option_rules)
        if (rule.when)
            rule.when->expression.for_each_predicate(visit);
    if (!is_used)
        return;
    if (path.disk_directory.empty() && rules.is_live)
        throw_error("{} needs a directory: add disk = \"DIRECTORY\" to the requirement file, or use --disk", disk_fact);
    // The hash is of the name as it was written, which is the same on another machine.
    const std::string name = to_generic_utf8(path.disk_directory);
    rules.disk_fact_name = get_toolkit_fact_name(disk_fact, compute_content_hash(name));
    std::error_code error;
    if (name != "~" && !name.starts_with("~/"))
        rules.disk_directory = std::filesystem::absolute(path.base_directory / path.disk_directory, error);
    else if (const std::string home = platform::get_home_directory(); !home.empty())
        rules.disk_directory = to_path(home + name.substr(1));
}

void measure_disk_space(const Rules& rules, Report& report) {
    if (rules.disk_directory.empty())
        return;
    // An app creates its output directory after the check, on the file system of the nearest existing ancestor.
    std::filesystem::path directory = rules.disk_directory;
    std::error_code error;
    while (directory.has_relative_path() &&
           std::filesystem::symlink_status(directory, error).type() == std::filesystem::file_type::not_found)
        directory = directory.parent_path();
    if (const auto space = std::filesystem::space(directory, error); !error)
        report.host[rules.disk_fact_name] = static_cast<std::int64_t>(space.available);
}

} // namespace gpuprobe
