#pragma once

#include "backend/vulkan/spirv.hpp"

#include <gpuprobe/kernel.hpp>

namespace gpuprobe::vulkan {

/// Reads the module of `kernel`, with the constants and the workgroup size that `kernel` requests. `defaults` has no
/// effect if `kernel.constants` is set. Throws an `Error`.
Module read_kernel_module(const Kernel& kernel, ConstantDefaults defaults = ConstantDefaults::used);

/// The workgroups that cover the threads of `kernel`.
std::array<std::uint64_t, 3> count_groups(const Kernel& kernel, const EntryPoint& entry);

/// See `LanguageInfo::validate_kernel`.
void validate_spirv_kernel(const Kernel& kernel);

} // namespace gpuprobe::vulkan
