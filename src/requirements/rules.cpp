#include "requirements/rules.hpp"

#include "model/health.hpp"
#include "model/names.hpp"
#include "model/selection.hpp"
#include "requirements/api_inference.hpp"
#include "requirements/code_trials.hpp"
#include "requirements/file_identity.hpp"
#include "requirements/host_rules.hpp"
#include "requirements/kernel_trials.hpp"
#include "requirements/uses_rules.hpp"
#include "requirements/vendor_library_rules.hpp"
#include "support/ranges.hpp"

#include <tuple>

namespace gpuprobe {
namespace {

std::vector<Condition> parse_condition_list(const Schema& schema, const Path& path,
                                            const std::vector<std::string>& expressions) {
    std::vector<Condition> conditions;
    for (const std::string& text : expressions) {
        const auto message = path.messages.find(text);
        for (Condition& condition : parse_conditions(schema, text))
            conditions.emplace_back(std::move(condition)).message =
                message != path.messages.end() ? message->second : "";
    }
    return conditions;
}

// Directories are hashed relative to `base_directory`, so that the key is the same on another machine.
std::string compute_library_key(const Path& path, const std::vector<Binary>& binaries) {
    const std::string base_directory = to_utf8(path.base_directory / "");
    std::string key;
    for (const std::filesystem::path& directory : path.library_path) {
        const std::string text = to_utf8(directory);
        key += text.substr(text.starts_with(base_directory) ? base_directory.size() : 0) + "\n";
    }
    for (const Binary& binary : binaries)
        if (!binary.file.library_path.empty())
            key += binary.file.member + "\n";
    return key.empty() ? key : compute_content_hash(key);
}

void add_trials(Rules& rules, const Path& path) {
    add_kernel_trials(rules, path);
    if (path.allocate.device > 0)
        rules.trials.push_back(Task::make_allocation_task(TaskKind::device_memory, path.allocate.device));
    if (path.allocate.pinned > 0)
        rules.trials.push_back(Task::make_allocation_task(TaskKind::pinned_memory, path.allocate.pinned));
}

void add_binaries(Rules& rules, BinarySet binary_set) {
    rules.binary_set = std::move(binary_set);
    rules.binary_set_key = compute_binary_set_key(rules.binary_set);
    for (const auto& [fact, member] : {std::pair{"os", &InspectedFile::os}, {"cpu.arch", &InspectedFile::cpu_arch}}) {
        std::set<std::string> values;
        for (const Binary& binary : rules.binary_set.binaries)
            values.insert(binary.file.*member);
        values.erase("");
        if (values.size() == 1)
            rules.binary_host[fact] = *values.begin();
    }
    for (const Binary& binary : rules.binary_set.binaries)
        for (const auto& directory : binary.file.library_path)
            if (!std::ranges::contains(rules.library_path, directory))
                rules.library_path.push_back(directory);
}

// A numeric selector such as `--device 1` is an index within `api`.
void qualify_index_selectors(Selection& selection, Api api) {
    for (std::string& selector : selection.selectors)
        if (to_number(selector))
            selector = format_text("{}:{}", get_name(api), selector);
}

// A back end whose numbering a selector uses must list its devices, even if nothing runs on it.
void add_selector_backends(Plan& plan) {
    for (const std::string& selector : plan.selection.selectors)
        if (const auto api = get_selector_api(selector))
            plan.tasks[*api];
}

} // namespace

Task Rules::make_probe_task(const ProbeInfo& probe, Api api) const {
    if (registry->schema->get_backend(api).compiles_probes() && probe.name != launch_probe)
        return Task::make_probe_task(probe.name, probe_options);
    if (const VendorFile* file = probe.is_opt_in ? find_library_file(probe.name) : nullptr)
        return Task::make_library_task(*file);
    return Task::make_probe_task(probe.name, {}, probe.uses_library_path ? library_key : "");
}

const VendorFile* Rules::find_library_file(std::string_view fact_name) const {
    const auto rule = std::ranges::find_if(vendor_libraries, [&](const VendorLibraryRule& candidate) {
        return candidate.is_loaded && candidate.file.name == fact_name.substr(0, fact_name.find('.'));
    });
    return rule == vendor_libraries.end() ? nullptr : &rule->file;
}

void Rules::for_each_dependency(const std::function<void(const Predicate&)>& visit) const {
    for_each_predicate(require, visit);
    for_each_predicate(warn, visit);
    for (const OptionRule& rule : option_rules)
        if (rule.when)
            rule.when->expression.for_each_predicate(visit);
    for (const LibraryIssue& library_issue : library_issues)
        library_issue.issue->when.for_each_predicate(visit);
    for (const KnownIssue* issue : probe_issues)
        if (!issue->is_overridden_by_probe())
            issue->when.for_each_predicate(visit);
    for (const Package& package : binary_set.packages) {
        for (const PackageCondition& entry : package.conditions)
            entry.condition.expression.for_each_predicate(visit);
        for (const PackageIssue& entry : package.issues)
            entry.issue->when.for_each_predicate(visit);
    }
    if (!binary_set.container_rules.empty())
        for_each_predicate(parse_conditions(*registry->schema, "brand == tesla"), visit);
}

void validate_path(const Path& path, const KnownIssueStore& store) {
    const Schema& schema = *store.get_registry().schema;
    validate_host_requirements(path, parse_condition_list(schema, path, path.require));
    validate_host_requirements(path, parse_condition_list(schema, path, path.warn));
    for (const auto& [expression, message] : path.messages)
        if (!std::ranges::contains(path.require, expression) && !std::ranges::contains(path.warn, expression))
            throw_error("messages has the key '{}', which is not an entry of require or warn", expression);
    get_required_api(store.get_registry(), path);
    for (const std::string& use : path.uses)
        std::ignore = store.get_issues().parse_use(use);
    validate_kernels(schema, path);
    if (path.allocate.device < 0 || path.allocate.pinned < 0 || (path.need && path.need->count < 1))
        throw_error("path {}: allocate must not be negative, and need must be at least 1", path.name);
}

Rules compile_rules(const Path& path, BinarySet binary_set, const RuleOptions& options, const KnownIssueStore& store) {
    const Schema& schema = *store.get_registry().schema;
    Rules rules;
    rules.registry = &store.get_registry();
    rules.store = &store;
    rules.is_live = options.is_live;
    rules.name = path.name;
    const Need path_need = path.need.value_or(Need());
    rules.machine_need = options.need.value_or(path_need);
    rules.need = options.per_device ? Need{path_need.count, false} : rules.machine_need;
    rules.selection = {options.type.value_or(path.type.value_or(DeviceType::gpu)), options.selectors,
                       schema.get_gpu_only_apis()};
    rules.health = options.health;

    rules.probe_options.append(path.options, path.base_directory).append(options.probe_options);
    rules.library_key = compute_library_key(path, binary_set.binaries);
    rules.library_path = options.library_path;
    append_range(rules.library_path, path.library_path);
    rules.require = parse_condition_list(schema, path, path.require);
    rules.warn = parse_condition_list(schema, path, path.warn);
    if (path.is_host_only) {
        add_disk_rule(rules, path);
        rules.is_host_only = true;
        rules.is_excluded = options.api.has_value();
        return rules;
    }
    std::vector<LibraryUse> uses;
    for (const std::string& use : path.uses)
        uses.push_back(store.get_issues().parse_use(use));
    rules.apis = select_apis(path, rules, uses, binary_set.apis, options.api);
    if (rules.apis.size() == 1)
        qualify_index_selectors(rules.selection, rules.apis.front());
    add_trials(rules, path);
    add_disk_rule(rules, path);
    add_library_and_issue_rules(rules, uses, store);
    add_binaries(rules, std::move(binary_set));
    add_vendor_library_rules(rules, uses);
    add_code_trials(rules);
    rules.resembles_host_path = resembles_host_path(path, rules);
    return rules;
}

Plan make_plan(const Rules& rules) {
    Plan plan;
    plan.selection = rules.selection;
    plan.library_path = rules.library_path;
    plan.library_key = rules.library_key;
    plan.build_condition_key = compute_build_condition_key(rules);
    std::set<const ProbeInfo*> probes{rules.registry->schema->find_probe(launch_probe)};
    rules.for_each_dependency([&](const Predicate& predicate) {
        if (predicate.fact != nullptr)
            plan.add_fact(*predicate.fact);
        else if (predicate.probe != nullptr)
            probes.insert(predicate.probe);
    });
    if (rules.health)
        plan.add_fact(*rules.registry->schema->find_fact(health_query_fact));
    for (const Api api : rules.apis) {
        std::vector<Task>& tasks = plan.tasks[api];
        for (const ProbeInfo* probe : probes)
            if (probe->applies_to(api))
                tasks.push_back(rules.make_probe_task(*probe, api));
        append_range(tasks, rules.trials);
        append_range(tasks, rules.code_trials);
        plan_vendor_libraries(rules, api, plan);
    }
    if (!rules.apis.empty())
        add_selector_backends(plan);
    return plan;
}

Plan make_full_plan(const Schema& schema, const RuleOptions& options, std::span<const Api> used_apis) {
    Plan plan;
    plan.full_diagnostics = true;
    plan.selection = {options.type.value_or(DeviceType::any), options.selectors, schema.get_gpu_only_apis()};
    if (options.api)
        qualify_index_selectors(plan.selection, *options.api);
    plan.library_path = options.library_path;
    for (const FactInfo& fact : schema.get_facts())
        if (fact.source != FactSource::library)
            plan.add_fact(fact);
    for (const BackendInfo* backend : schema.get_backends()) {
        const Api api = backend->api;
        if (options.api ? options.api != api : backend->is_opt_in && !std::ranges::contains(used_apis, api))
            continue;
        std::vector<Task>& tasks = plan.tasks[api];
        for (const ProbeInfo& probe : schema.get_probes()) {
            if (probe.is_opt_in || !probe.applies_to(api))
                continue;
            tasks.push_back(Task::make_probe_task(probe.name));
            if (backend->compiles_probes() && !trim(options.probe_options).empty())
                tasks.push_back(Task::make_probe_task(probe.name, BuildOptions().append(options.probe_options)));
        }
    }
    add_selector_backends(plan);
    return plan;
}

} // namespace gpuprobe
