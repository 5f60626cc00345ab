#include "api/health.hpp"

#include "api/registry.hpp"
#include "evaluate/evaluate_health.hpp"
#include "format/report.hpp"
#include "runner/worker_process.hpp"

#include <gpuprobe/gpuprobe.hpp>

#include <algorithm>

namespace gpuprobe {
namespace {

// Requirements need the driver's facts, and `need = all` needs the devices of every API.
bool requires_only_health(const Rules& rules) {
    return rules.is_empty() && rules.warn.empty() && rules.library_issues.empty() && rules.vendor_libraries.empty() &&
           (!rules.machine_need.all || rules.apis.size() <= 1);
}

} // namespace

std::optional<Verdict> check_health_signals(const Requirements& requirements, const Options& options,
                                            CompiledRequirements& compiled, const RunnerOptions& runner_options) try {
    if (!options.health || !options.passive || requirements.paths().size() != 1 ||
        !requires_only_health(compiled.get_rules(0)))
        return std::nullopt;
    WorkerContext context(get_registry(), runner_options);
    for (const Api api : compiled.get_rules(0).apis) {
        const auto report = get_registry().get_backend(api).create_discovery(context)->query_health_report();
        if (!report)
            continue;
        Options api_options = options;
        api_options.api = api;
        Verdict::Fields verdict = evaluate(requirements, *report, api_options).get_fields();
        verdict.machine = options.label;
        // Any other result can depend on the devices of another API, or needs the driver's diagnosis.
        if (verdict.status == Status::supported || find_health_reason(verdict.reasons, Status::broken) != nullptr)
            return Verdict(std::move(verdict));
    }
    return std::nullopt;
} catch (const std::system_error&) {
    // The full check names the exhausted resource.
    return std::nullopt;
}

std::string to_node_labels(const Report& report, const Requirements& requirements) {
    Options options;
    options.health = true;
    const Verdict verdict = evaluate(Requirements({Path()}, {}, requirements.issue_files()), report, options);
    const Reason* fault = find_health_reason(verdict.reasons(), Status::broken);
    return format_node_labels(get_schema(), report,
                              fault != nullptr ? fault : find_health_reason(verdict.reasons(), Status::unknown));
}

} // namespace gpuprobe
