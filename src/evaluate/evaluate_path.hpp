#pragma once

#include "requirements/rules.hpp"

namespace gpuprobe {

/// It points into the rules and the report that were evaluated.
struct PathResult {
    Verdict::Fields verdict;
    const Rules* rules = nullptr;
    std::vector<std::pair<const Device*, Status>> devices; ///< Each evaluated logical device, in the report's order.
    bool is_backend_unknown = false;                       ///< That list may be incomplete.
    bool is_backend_broken = false;
    // These two are for `Rules::machine_need`.
    bool is_count_unknown = false;                    ///< A described machine may have devices that decide it.
    bool are_devices_hidden = false;                  ///< The caller's environment accounts for missing devices.
    std::vector<bool> selector_matches{};             ///< For each of the selectors, whether a device matches it.
    std::shared_ptr<const Report> completed_report{}; ///< If it is set, `devices` point into it.
};

/// The reason that `need` is not met, or is not known to be. `present_count` is empty if the number is not known.
Reason make_device_count_reason(Need need, Status status, std::optional<std::size_t> present_count);

/// A copy of `report` with the devices of the passive back ends of `rules`; null if it already covers those.
std::shared_ptr<const Report> complete_passive_backends(const Rules& rules, const Report& report);

/// Evaluates one path, independently of the others.
PathResult evaluate_path(const Rules& rules, const Report& report);

} // namespace gpuprobe
