#include "api/options.hpp"

#include "api/check.hpp"
#include "api/described_trials.hpp"
#include "evaluate/evaluate_requirements.hpp"
#include "fleet/fleet.hpp"
#include "format/redaction.hpp"
#include "platform/platform.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"

#include <gpuprobe/gpuprobe.hpp>

namespace gpuprobe {

Verdict evaluate(const Requirements& requirements, const Report& report, const Options& options) {
    CompiledRequirements compiled = compile_requirements(requirements, options, false);
    std::optional<Report> compiled_report;
    if (report.described)
        DescribedTrialRunner(compiled, resolve_runner_options(options))
            .add_trials({&compiled_report.emplace(report), 1});
    Verdict::Fields verdict = evaluate_report(compiled, compiled_report ? *compiled_report : report);
    redact_verdict(verdict, platform::get_home_directory());
    return Verdict(std::move(verdict));
}

std::vector<std::filesystem::path> list_input_files(const Requirements& requirements) {
    std::vector<std::filesystem::path> files = requirements.issue_files();
    for (const auto* paths : {&requirements.paths(), &requirements.get_features()})
        for (const Path& path : *paths) {
            append_range(files, path.binaries);
            for (const Kernel& kernel : path.kernels)
                append_range(files, kernel.input_files);
        }
    return files;
}

FleetVerdict evaluate_fleet(const Requirements& requirements, const std::vector<std::string>& machines,
                            const Options& options, Keep keep) {
    return evaluate_fleet(requirements, machines, options, keep, {});
}

FleetVerdict evaluate_fleet(const Requirements& requirements, const std::vector<std::string>& machines,
                            const Options& options, Keep keep,
                            const std::vector<std::filesystem::path>& excluded_files) {
    return run_fleet_check(requirements, machines, options, keep, excluded_files, {});
}

FleetVerdict run_fleet_check(const Requirements& requirements, const std::vector<std::string>& machines,
                             const Options& options, Keep keep,
                             const std::vector<std::filesystem::path>& excluded_files,
                             const std::stop_token& stop_token) {
    CompiledRequirements compiled = compile_requirements(requirements, options, false);
    std::vector<std::filesystem::path> input_files = list_input_files(requirements);
    append_range(input_files, excluded_files);
    DescribedTrialRunner runner(compiled, resolve_runner_options(options, stop_token));
    return evaluate_machines(compiled, machines, keep, input_files,
                             [&](std::span<Report> reports) { runner.add_trials(reports); });
}

} // namespace gpuprobe
