#pragma once

#include <gpuprobe/verdict.hpp>

#include <span>

namespace gpuprobe {

/// Returns a reason if the described driver does not, or may not, support the described NVIDIA GPU.
std::optional<Reason> check_driver_compatibility(const Report& report, const Device& device);

/// A matrix asks about every machine that exists. So if one of `cells` has a driver that lists a named GPU, that GPU's
/// cells with a driver that may predate it are evaluated as if it did not.
void accept_unlisted_cells(std::span<Report> cells);

} // namespace gpuprobe
