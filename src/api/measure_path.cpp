#include "api/measure_path.hpp"

#include "evaluate/device_builds.hpp"
#include "evaluate/evaluate_device.hpp"
#include "model/selection.hpp"
#include "requirements/host_rules.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace gpuprobe {
namespace {

bool is_kernel_task(const Task& task) {
    return task.kind == TaskKind::kernel;
}

// The prober does not measure `disk.free`, which can select options.
Report get_path_report(const Prober& prober, const Rules& rules) {
    Report report = prober.get_report();
    measure_disk_space(rules, report);
    return report;
}

bool has_device_dependent_probes(const Rules& rules, Api api) {
    return !rules.option_rules.empty() && rules.registry->schema->get_backend(api).compiles_probes();
}

// The probes that `when` names, which are built without any conditional option.
std::vector<Task> make_option_probe_tasks(const Rules& rules, Api api) {
    std::vector<Task> tasks;
    for (const OptionRule& rule : rules.option_rules)
        if (rule.when)
            rule.when->expression.for_each_predicate([&](const Predicate& predicate) {
                if (predicate.probe != nullptr && predicate.probe->applies_to(api))
                    tasks.push_back(rules.make_probe_task(*predicate.probe, api));
            });
    return tasks;
}

// The kernels of `device`, and its probes if their options depend on it. Nothing while those options are unknown.
DeviceTasks select_device_tasks(const Rules& rules, const Report& report, const Device& device) {
    const Api api = find_api(device).value();
    const DeviceEvaluator evaluator(rules, report, device);
    DeviceTasks selected;
    if (!std::ranges::contains(rules.apis, api) || std::ranges::any_of(rules.option_rules, [&](const OptionRule& rule) {
            return rule.when && evaluator.evaluate_expression(rule.when->expression) == Truth::unknown;
        }))
        return selected;
    std::optional<Rules> specialized;
    const Rules& device_rules =
        rules.option_rules.empty() ? rules : specialized.emplace(specialize_rules(rules, evaluator));
    if (has_device_dependent_probes(rules, api)) {
        selected.tasks = std::move(make_plan(device_rules).tasks.at(api));
        std::erase_if(selected.tasks, [](const Task& task) { return task.kind != TaskKind::probe; });
    }
    selected.may_build = evaluate_preconditions(device_rules, DeviceEvaluator(device_rules, report, device));
    if (selected.may_build != Truth::no)
        std::ranges::copy_if(device_rules.trials, std::back_inserter(selected.tasks), is_kernel_task);
    return selected;
}

// Only the facts of the host and of the device's own driver are known so far.
DeviceTasks select_first_tasks(const Rules& rules, const Facts& host, const Device& device) {
    Report report;
    report.host = host;
    measure_disk_space(rules, report);
    return select_device_tasks(rules, report, report.devices.emplace_back(device));
}

// For a device of `report`, which has every fact. A precondition that is still unknown after the probes stays unknown,
// so the kernels are built: one that fails makes the verdict definite.
DeviceTasks select_remaining_tasks(const Rules& rules, const Report& report, Device device) {
    if (const auto known = std::ranges::find(report.devices, device.id, &Device::id); known != report.devices.end())
        device.facts = known->facts;
    DeviceTasks selected = select_device_tasks(rules, report, device);
    std::erase_if(selected.tasks, [&](const Task& task) { return task.find_result(device) != nullptr; });
    if (selected.may_build == Truth::unknown && std::ranges::all_of(selected.tasks, is_kernel_task))
        selected.may_build = Truth::yes;
    return selected;
}

// A build starts in the first worker if the driver's facts and the probes allow it. It needs a second worker only if
// it depends on a fact from another source, or if a probe selects its options.
void measure_builds(Prober& prober, const Rules& rules, Plan plan) {
    for (auto& [api, tasks] : plan.tasks) {
        if (tasks.empty() || !has_device_dependent_probes(rules, api))
            continue;
        tasks = make_option_probe_tasks(rules, api);
        tasks.push_back(Task::make_probe_task(launch_probe));
    }
    prober.execute_plan(
        plan, [&](const Facts& host, const Device& device) { return select_first_tasks(rules, host, device); });
    const Report report = get_path_report(prober, rules);
    const Task launch = Task::make_probe_task(launch_probe);
    const auto has_remaining_tasks = [&](const Device* device) {
        const Result* result = launch.find_result(*device);
        return result != nullptr && result->outcome == Outcome::pass &&
               !select_remaining_tasks(rules, report, *device).tasks.empty();
    };
    if (std::ranges::none_of(select_devices(report, plan.selection).devices, has_remaining_tasks))
        return;
    for (auto& [api, tasks] : plan.tasks)
        tasks.assign(tasks.empty() ? 0 : 1, launch);
    plan.sources.clear();
    prober.execute_plan(plan, [&](const Facts& /*host*/, const Device& device) {
        return select_remaining_tasks(rules, report, device);
    });
}

void reject_missing_includes(const Report& report) {
    for (const Device& device : report.devices)
        for (const Trial& trial : device.trials)
            if (trial.result.cause == Cause::kernel_include_missing)
                throw_error("kernel {}: {}", trial.name, trial.result.detail);
}

} // namespace

void measure_path(Prober& prober, const Rules& rules, const Plan& plan) {
    if (rules.option_rules.empty() && std::ranges::none_of(rules.trials, is_kernel_task)) {
        prober.execute_plan(plan);
    } else {
        measure_builds(prober, rules, plan);
        reject_missing_includes(prober.get_report());
    }
    if (std::ranges::none_of(rules.trials, &Task::is_allocation))
        return;
    const Report report = get_path_report(prober, rules);
    std::set<std::string> device_ids;
    for (const Device& device : report.devices)
        if (std::ranges::contains(rules.apis, find_api(device)) &&
            evaluate_device(rules, report, device).status != Status::unsupported)
            device_ids.insert(device.id);
    prober.execute_allocations(plan, device_ids);
}

std::vector<ProgramBinary> collect_programs(const Prober& prober, const Rules& rules,
                                            std::span<const DeviceRef> devices) {
    std::vector<ProgramBinary> programs;
    if (prober.get_programs().is_empty())
        return programs;
    const Report report = get_path_report(prober, rules);
    for (const DeviceRef& reference : devices) {
        const auto device = std::ranges::find(report.devices, reference.id, &Device::id);
        if (device == report.devices.end())
            continue;
        for (const Task& task : select_device_tasks(rules, report, *device).tasks)
            if (auto bytes = prober.get_programs().find_binary(*device, task); !bytes.empty())
                programs.push_back({device->id, task.name, format_options(task.compiler_options), std::move(bytes)});
    }
    return programs;
}

} // namespace gpuprobe
