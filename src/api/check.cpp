#include "api/options.hpp"

#include "api/check.hpp"
#include "api/health.hpp"
#include "api/registry.hpp"

#include "api/live_reports.hpp"
#include "api/measure_path.hpp"
#include "evaluate/evaluate_requirements.hpp"
#include "evaluate/saved_resolution.hpp"
#include "format/redaction.hpp"
#include "requirements/host_rules.hpp"
#include "runner/cache.hpp"
#include "runner/locate_worker.hpp"
#include "runner/prober.hpp"
#include "support/embedded.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"
#include "worker/worker.hpp"

#include <gpuprobe/gpuprobe.hpp>

#include <ranges>

namespace gpuprobe {
namespace {

// The rules of every path, and of every feature in each API of those paths.
std::vector<const Rules*> compile_all_rules(CompiledRequirements& compiled) {
    std::vector<const Rules*> all_rules;
    std::set<Api> apis;
    for (std::size_t index = 0; index < compiled.get_paths().size(); ++index)
        for (const Api api : all_rules.emplace_back(&compiled.get_rules(index))->apis)
            apis.insert(api);
    for (std::size_t index = 0; index < compiled.get_features().size(); ++index)
        for (const Api api : compiled.get_features()[index].is_host_only ? std::set{Api{}} : apis)
            all_rules.push_back(&compiled.get_feature_rules(index, api));
    return all_rules;
}

} // namespace

std::string_view version() {
    return get_build_version();
}

std::vector<Api> get_apis() {
    std::vector<Api> apis;
    for (const BackendInfo* backend : get_schema().get_backends())
        apis.push_back(backend->api);
    return apis;
}

Verdict check(const Requirements& requirements, const Options& options) {
    return run_check(requirements, options, {});
}

Verdict run_check(const Requirements& requirements, Options options, const std::stop_token& stop_token) {
    options.progress = serialize_calls(std::move(options.progress));
    CompiledRequirements compiled = compile_requirements(requirements, options, true);
    const RunnerOptions runner_options = resolve_runner_options(options, stop_token);
    if (auto verdict = check_health_signals(requirements, options, compiled, runner_options))
        return std::move(*verdict);
    Cache cache(get_registry(), runner_options, Cache::Usage::verdict);
    bool has_device_failure = false;
    const auto check_paths = [&] {
        LiveReports reports(compiled, options, runner_options, cache);
        Verdict::Fields result =
            evaluate_requirements(compiled, {std::bind_front(&LiveReports::measure_path_report, &reports),
                                             std::bind_front(&LiveReports::measure_feature_report, &reports)});
        throw_if_cancelled(stop_token);
        reports.add_programs(result);
        has_device_failure = reports.has_device_failure();
        return result;
    };
    Verdict::Fields verdict = check_paths();
    // Any status other than supported must be confirmed without the cache. So must a pass, if another path or a
    // feature has just measured a failure.
    if ((verdict.status != Status::supported || has_device_failure) && cache.get_age()) {
        cache.disable_reads();
        verdict = check_paths();
    }
    // Without a device, the selected path is a fallback for one that may be broken.
    if (verdict.status == Status::broken ||
        (verdict.devices.empty() && std::ranges::contains(verdict.reasons, Status::broken, &Reason::status)))
        cache.remove_all_entries();
    else if (verdict.status == Status::supported)
        cache.save_entries();
    verdict.cache_age = cache.get_age();
    verdict.machine = options.label;
    redact_verdict(verdict, platform::get_home_directory());
    return Verdict(std::move(verdict));
}

Report probe(const Options& options) {
    return probe(Requirements(), options);
}

Report probe(const Requirements& requirements, const Options& options) {
    return run_probe(requirements, options, {});
}

Report run_probe(const Requirements& requirements, Options options, const std::stop_token& stop_token) {
    options.progress = serialize_calls(std::move(options.progress));
    CompiledRequirements compiled = compile_requirements(requirements, options, true);
    const std::vector<const Rules*> all_rules = compile_all_rules(compiled);
    std::vector<Api> used_apis;
    for (const Rules* rules : all_rules)
        append_range(used_apis, rules->apis);
    Plan full_plan = apply_plan_options(make_full_plan(get_schema(), compiled.get_options(), used_apis), options);
    std::vector<Plan> plans;
    std::vector<const Rules*> planned_rules;
    for (const Rules* path_rules : all_rules) {
        const Rules& rules = *path_rules;
        if (rules.trials.empty() && rules.require.empty() && rules.warn.empty() && rules.code_trials.empty() &&
            rules.vendor_libraries.empty() && rules.library_path == options.library_path)
            continue;
        planned_rules.push_back(&rules);
        Plan& plan = plans.emplace_back(apply_plan_options(make_plan(rules), options));
        plan.full_diagnostics = true;
        // The report may be evaluated with another `type` later. Only allocations are too slow to run on every device.
        if (std::ranges::none_of(rules.trials, &Task::is_allocation))
            plan.selection = full_plan.selection;
    }
    plans.push_back(std::move(full_plan));

    const RunnerOptions runner_options = resolve_runner_options(options, stop_token);
    Cache cache(get_registry(), runner_options, Cache::Usage::report);
    Report report = cache.find_or_measure(plans, [&] {
        Prober prober(get_registry(), runner_options);
        for (std::size_t index = 0; index < planned_rules.size(); ++index)
            measure_path(prober, *planned_rules[index], plans[index]);
        prober.execute_plan(plans.back());
        throw_if_cancelled(stop_token);
        return prober.get_report();
    });
    cache.save_entries();
    bool has_resolution = false;
    for (const Rules* rules : all_rules) {
        measure_disk_space(*rules, report);
        if (!rules->binary_set_key.empty()) {
            save_resolution(*rules, report);
            has_resolution = true;
        }
    }
    if (has_resolution)
        redact_report(report, platform::query_private_names());
    report.label = options.label;
    report.made_by = version();
    return report;
}

Variables job_environment(const Verdict& verdict) {
    if (!verdict)
        return {};
    std::vector<DeviceRef> devices = verdict.get_fields().job_devices;
    Variables variables{{"GPUPROBE_PATH", verdict.path()}};
    for (const Backend* backend : get_registry().backends)
        backend->mask_devices(devices, verdict.get_fields().excluded_devices, variables);
    variables.emplace_back("GPUPROBE_DEVICES", join(std::views::transform(devices, &DeviceRef::id), ","));
    if (!verdict.get_device_paths().empty())
        variables.emplace_back(
            "GPUPROBE_PATHS",
            join(std::views::transform(std::span(verdict.get_device_paths()).first(devices.size()), &DevicePath::path),
                 ","));
    return variables;
}

void worker_main(int argc, const char* const* argv) {
    if (argc == 2 && argv[1] == worker_flag)
        run_worker(get_registry());
    set_host_as_worker();
}

bool detail::note_installed_worker(const char* path) noexcept {
    set_installed_worker(path);
    return true;
}

} // namespace gpuprobe
