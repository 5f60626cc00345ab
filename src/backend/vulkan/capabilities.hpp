#pragma once

#include "backend/vulkan/api.hpp"
#include "backend/vulkan/spirv.hpp"

#include <functional>

namespace gpuprobe::vulkan {

/// The features and extensions to enable for `module`. Throws a `TaskFailure` if `device` does not advertise what
/// the module declares, or if an entry point exceeds a limit: a driver may crash or miscompute on such a module.
/// If `read_minimal_module` is set, an exceeded limit is a failure only if its result exceeds a limit too.
NameSet check_module_support(const Module& module, const PhysicalDevice& device,
                             const std::function<Module()>& read_minimal_module);

/// Throws a `TaskFailure` with `Cause::kernel_resources` if `value` exceeds `limit`.
void check_limit(std::string_view subject, std::uint64_t value, std::string_view limit_name, std::uint64_t limit);

} // namespace gpuprobe::vulkan
