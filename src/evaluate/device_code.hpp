#pragma once

#include "requirements/rules.hpp"

namespace gpuprobe {

/// Evaluates the code of `binary` itself, without its dependencies. Empty if it runs on `device`.
/// `roots` are the binaries that may load it.
std::optional<BinaryFinding> evaluate_device_code(const Rules& rules, const Binary& binary,
                                                  std::span<const Binary* const> roots, const Report& report,
                                                  const Device& device, std::vector<std::string>& assumptions);

} // namespace gpuprobe
