#include "evaluate/per_device.hpp"

#include "evaluate/combine.hpp"
#include "evaluate/evaluate_health.hpp"
#include "model/device_identity.hpp"
#include "model/selection.hpp"

#include <algorithm>
#include <utility>

namespace gpuprobe {
namespace {

using LogicalDevices = std::vector<const Device*>;

// A device that passes is not enough if its path needs several.
Status get_path_status(const PathResult& result, const LogicalDevices& group) {
    // With --health, the fault of another device breaks the path.
    const bool is_other_fault =
        result.rules->health && result.verdict.status == Status::broken && result.rules->need.count == 1;
    std::vector<Status> statuses;
    for (const auto& [device, status] : result.devices)
        if (std::ranges::contains(group, device->id, &Device::id))
            statuses.push_back(status == Status::supported && !is_other_fault ? result.verdict.status : status);
    if (statuses.empty() && result.is_backend_unknown)
        return Status::unknown;
    return combine_alternative_statuses(statuses);
}

bool has_device_id(std::span<const DeviceRef> devices, const std::string& id) {
    return std::ranges::contains(devices, id, &DeviceRef::id);
}

// Each path lists its devices best first, so the first view of a GPU is its best API.
void assign_supported_devices(const PathResult& result, std::vector<LogicalDevices>& groups, Verdict::Fields& verdict) {
    const std::size_t initial_count = verdict.devices.size();
    for (const DeviceRef& device : result.verdict.devices) {
        const auto group = std::ranges::find_if(groups, [&](const LogicalDevices& candidate) {
            return std::ranges::contains(candidate, device.id, &Device::id);
        });
        if (group == groups.end())
            continue;
        groups.erase(group);
        verdict.devices.push_back(device);
        verdict.device_paths.push_back({device, Status::supported, result.rules->name});
    }
    if (verdict.devices.size() == initial_count)
        return;
    if (initial_count == 0)
        verdict.packages = result.verdict.packages;
    for (const std::string& assumption : result.verdict.assumptions)
        if (!std::ranges::contains(verdict.assumptions, assumption))
            verdict.assumptions.push_back(assumption);
}

void collect_excluded_devices(std::span<const PathResult> results, const LogicalDevices& devices,
                              Verdict::Fields& verdict) {
    const auto exclude_device = [&](const DeviceRef& device) {
        if (!has_device_id(verdict.devices, device.id) && !has_device_id(verdict.excluded_devices, device.id))
            verdict.excluded_devices.push_back(device);
    };
    for (const PathResult& result : results)
        std::ranges::for_each(result.verdict.excluded_devices, exclude_device);
    for (const Device* device : devices)
        exclude_device(make_device_ref(*device));
}

// A path that only lacks devices shows no fault, because another path may have them.
bool has_device_fault(const PathResult& result) {
    const auto is_broken = [](const auto& entry) { return entry.second == Status::broken; };
    return result.is_backend_broken || std::ranges::any_of(result.devices, is_broken) ||
           find_health_reason(result.verdict.reasons, Status::broken) != nullptr;
}

std::size_t count_unmatched_selectors(std::span<const PathResult> results) {
    std::size_t count = 0;
    for (std::size_t index = 0; index < results.front().selector_matches.size(); ++index)
        if (std::ranges::none_of(results, [&](const PathResult& result) { return result.selector_matches.at(index); }))
            ++count;
    return count;
}

// Sets the status from `verdict.device_paths`, as `evaluate_path` does from the devices of one path.
void compute_machine_status(std::span<const PathResult> results, Verdict::Fields& verdict) {
    const Rules& rules = *results.front().rules;
    const Need need = rules.machine_need;
    const bool is_count_unknown = results.front().is_count_unknown;
    DeviceStatuses summary;
    summary.is_backend_unknown =
        std::ranges::any_of(results, &PathResult::is_backend_unknown) || (is_count_unknown && !verdict.devices.empty());
    summary.is_backend_broken = std::ranges::any_of(results, &PathResult::is_backend_broken);
    std::ranges::transform(verdict.device_paths, std::back_inserter(summary.devices), &DevicePath::status);
    const std::size_t present_count = summary.devices.size();
    const std::size_t unmatched_count = summary.is_backend_unknown ? 0 : count_unmatched_selectors(results);
    summary.devices.resize(present_count + unmatched_count, Status::unsupported);
    verdict.status = combine_device_statuses(summary, need);

    const bool has_too_few = std::cmp_less(present_count, need.count) && present_count != 0;
    const bool are_devices_lost =
        rules.health && (has_too_few || unmatched_count != 0) && !summary.is_backend_unknown &&
        std::ranges::none_of(results, &PathResult::are_devices_hidden) &&
        std::ranges::any_of(results, [](const PathResult& result) { return !result.rules->apis.empty(); });
    const auto is_broken = [&](const PathResult& result) {
        return result.verdict.status == Status::broken &&
               (verdict.status == Status::unsupported || has_device_fault(result));
    };
    if (rules.health && std::ranges::any_of(results, is_broken))
        verdict.status = Status::broken;
    else if (is_count_unknown && verdict.status == Status::unknown)
        verdict.reasons.push_back(make_device_count_reason(need, verdict.status, std::nullopt));
    else if (has_too_few)
        verdict.reasons.push_back(
            make_device_count_reason(need, are_devices_lost ? Status::broken : verdict.status, present_count));
    if (are_devices_lost)
        verdict.status = Status::broken;
    // A path that passes has an unmatched selector only as a warning.
    if (need.all && unmatched_count != 0)
        std::ranges::copy_if(results.front().verdict.warnings, std::back_inserter(verdict.reasons),
                             [](const Reason& warning) { return warning.cause == Cause::device_not_found; });
}

} // namespace

Verdict::Fields assign_device_paths(std::span<const PathResult> results, const LogicalDevices& devices) {
    Verdict::Fields verdict;
    std::vector<LogicalDevices> groups = group_physical_devices(devices, !results.front().rules->machine_need.all);
    for (const PathResult& result : results)
        assign_supported_devices(result, groups, verdict);
    for (const LogicalDevices& group : groups) {
        std::vector<Status> statuses;
        for (const PathResult& result : results)
            statuses.push_back(get_path_status(result, group));
        const auto passed_index =
            static_cast<std::size_t>(std::ranges::find(statuses, Status::supported) - statuses.begin());
        verdict.device_paths.push_back({make_device_ref(*group.front()), combine_alternative_statuses(statuses),
                                        passed_index < results.size() ? results[passed_index].rules->name : ""});
    }
    compute_machine_status(results, verdict);
    if (verdict.status != Status::supported) {
        verdict.devices.clear();
        return verdict;
    }
    verdict.path = verdict.device_paths.front().path;
    verdict.job_devices = verdict.devices;
    collect_excluded_devices(results, devices, verdict);
    return verdict;
}

} // namespace gpuprobe
