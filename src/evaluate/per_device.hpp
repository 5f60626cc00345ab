#pragma once

#include "evaluate/evaluate_path.hpp"

namespace gpuprobe {

/// Gives each physical device among `devices` the first of `results` that it supports. `Rules::machine_need` counts
/// the devices that get a path. The reasons of `results` are not copied.
Verdict::Fields assign_device_paths(std::span<const PathResult> results, const std::vector<const Device*>& devices);

} // namespace gpuprobe
