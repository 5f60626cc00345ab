#include "evaluate/evaluate_requirements.hpp"

#include "evaluate/combine.hpp"
#include "evaluate/evaluate_features.hpp"
#include "evaluate/per_device.hpp"
#include "model/device_identity.hpp"
#include "model/names.hpp"
#include "support/ranges.hpp"

namespace gpuprobe {
namespace {

// The logical devices of all `results`, each once.
std::vector<const Device*> list_evaluated_devices(std::span<const PathResult> results) {
    std::vector<const Device*> devices;
    for (const PathResult& result : results) {
        const auto earlier_count = std::ssize(devices);
        for (const auto& [device, status] : result.devices)
            if (!std::ranges::contains(devices.begin(), devices.begin() + earlier_count, device->id, &Device::id))
                devices.push_back(device);
    }
    return devices;
}

class PathSelector {
public:
    PathSelector(CompiledRequirements& compiled, const ReportSource& source) : compiled_(&compiled), source_(&source) {}

    Verdict::Fields build_verdict() && {
        const RuleOptions& options = compiled_->get_options();
        if (options.health && std::ranges::all_of(compiled_->get_paths(), &Path::is_host_only))
            throw_error("--health checks devices, but every path has api = \"none\"");
        const bool defers_host_paths = options.per_device || options.health;
        if (options.per_device)
            select_device_paths();
        else
            select_first_path([&](const Path& path) { return !defers_host_paths || !path.is_host_only; });
        // --health asks about the devices, which a path without one says nothing about.
        if (defers_host_paths && (!options.health || verdict_.status == Status::unsupported))
            select_first_path(&Path::is_host_only);
        collect_reasons();
        if (!compiled_->get_features().empty())
            verdict_.features = evaluate_features(*compiled_, list_evaluated_devices(results_), *source_);
        return std::move(verdict_);
    }

private:
    [[nodiscard]] bool is_decided() const { return verdict_.status == Status::supported; }

    void select_first_path(const std::function<bool(const Path&)>& is_candidate) {
        for (std::size_t index = 0; index < compiled_->get_paths().size() && !is_decided(); ++index)
            if (is_candidate(compiled_->get_paths()[index]))
                select_path(evaluate_next_path(index));
    }

    PathResult& evaluate_next_path(std::size_t index) {
        const Rules& rules = compiled_->get_rules(index);
        return results_.emplace_back(evaluate_path(rules, source_->get_path_report(rules)));
    }

    // A path that needs no device is a fallback for the whole machine, wherever it is listed.
    void select_device_paths() {
        for (std::size_t index = 0; index < compiled_->get_paths().size(); ++index)
            if (!compiled_->get_paths()[index].is_host_only)
                evaluate_next_path(index);
        if (results_.empty())
            return;
        verdict_ = assign_device_paths(results_, list_evaluated_devices(results_));
        statuses_.push_back(verdict_.status);
    }

    void select_path(PathResult& result) {
        Verdict::Fields& path = result.verdict;
        statuses_.push_back(path.status);
        verdict_.status = combine_alternative_statuses(statuses_);
        verdict_.assumptions = std::move(path.assumptions);
        verdict_.packages = std::move(path.packages);
        if (path.status != Status::supported)
            return;
        verdict_.path = std::move(path.path);
        verdict_.devices = std::move(path.devices);
        verdict_.job_devices = std::move(path.job_devices);
        verdict_.excluded_devices = std::move(path.excluded_devices);
        if (result.rules->is_host_only)
            std::ranges::transform(list_evaluated_devices(results_), std::back_inserter(verdict_.excluded_devices),
                                   [](const Device* device) { return make_device_ref(*device); });
    }

    void collect_reasons() {
        std::vector<Reason> warnings;
        for (PathResult& result : results_) {
            Verdict::Fields& path = result.verdict;
            const auto cause = std::ranges::find(path.reasons, path.status, &Reason::status);
            if (is_decided() && (path.status == Status::unknown || path.status == Status::broken) &&
                cause != path.reasons.end())
                warnings.emplace_back(*cause).found = format_text(
                    "{}path {} was skipped as {}: {}", compiled_->get_options().per_device ? "" : "higher-priority ",
                    cause->path, get_name(path.status), cause->found);
            std::ranges::move(path.reasons, std::back_inserter(verdict_.reasons));
            std::ranges::move(path.warnings, std::back_inserter(verdict_.warnings));
        }
        verdict_.warnings.insert(verdict_.warnings.begin(), warnings.begin(), warnings.end());
        // Scripts report the first reason as the cause of a drain.
        if (compiled_->get_options().health && verdict_.status == Status::broken)
            std::ranges::stable_partition(verdict_.reasons,
                                          [](const Reason& reason) { return reason.status == Status::broken; });
    }

    CompiledRequirements* compiled_;
    const ReportSource* source_;
    std::vector<PathResult> results_;
    std::vector<Status> statuses_;
    Verdict::Fields verdict_;
};

} // namespace

Verdict::Fields evaluate_requirements(CompiledRequirements& compiled, const ReportSource& source) {
    return PathSelector(compiled, source).build_verdict();
}

Verdict::Fields evaluate_report(CompiledRequirements& compiled, const Report& report) {
    const auto get_report = [&](const auto&... /*arguments*/) -> const Report& { return report; };
    Verdict::Fields verdict = evaluate_requirements(compiled, {get_report, get_report});
    verdict.machine = report.label;
    return verdict;
}

} // namespace gpuprobe
