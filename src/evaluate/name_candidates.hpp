#pragma once

#include "evaluate/evaluate_device.hpp"
#include "nvidia/products.hpp"

namespace gpuprobe {

/// The products that the name of `device` can mean, and that have its `cc` if that is known.
std::vector<GpuProduct> find_named_products(const Device& device);
/// A copy of `device` for each product that `evaluate_candidates` evaluates; empty if it evaluates `device` itself.
std::vector<Device> list_candidate_devices(const Rules& rules, const Report& report, const Device& device);
/// A trial of the described device applies to `candidate` if this suffix follows its hash.
std::string get_candidate_trial_suffix(const Device& candidate);

/// `evaluate_device`, for each product that the name of a described device can mean. The verdict is unknown if their
/// statuses differ, or if the name is not in the table.
DeviceVerdict evaluate_candidates(const Rules& rules, const Report& report, const Device& device);

} // namespace gpuprobe
