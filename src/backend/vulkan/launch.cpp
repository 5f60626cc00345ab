#include "backend/vulkan/launch.hpp"

#include "support/text.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace gpuprobe::vulkan {
namespace {

// Empty if the shader's own size applies.
std::vector<std::size_t> get_requested_group_size(const Kernel& kernel) {
    std::vector<std::size_t> size = kernel.local_size;
    if (size.empty() && kernel.group != 0)
        size = {kernel.group};
    size.resize(size.empty() ? 0 : 3, 1);
    return size;
}

void check_buffer_arguments(const Kernel& kernel, const EntryPoint& entry) {
    std::vector<std::string> locations;
    for (const auto& [location, descriptor] : entry.descriptors) {
        locations.push_back(format_text("set {} binding {}", location.first, location.second));
        if (descriptor.count != 1 || (descriptor.type != VK_DESCRIPTOR_TYPE_STORAGE_BUFFER &&
                                      descriptor.type != VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER))
            throw_error("run binds only single storage and uniform buffers, and {} is not one; omit run to only "
                        "create the pipeline",
                        locations.back());
    }
    const auto count = static_cast<std::size_t>(std::ranges::count(kernel.arguments, false, &Argument::scalar));
    if (count != locations.size())
        throw_error("args has {}, and {} has {}: {}", format_count(count, "buffer"), entry.name,
                    format_count(locations.size(), "binding"), truncate_text(join(locations, ", "), 200));
}

void check_scalar_arguments(const Kernel& kernel, const EntryPoint& entry) {
    const auto count = static_cast<std::size_t>(std::ranges::count(kernel.arguments, true, &Argument::scalar));
    if (count != entry.push_constants.size())
        throw_error("args has {}, and the push constants of {} have {}", format_count(count, "scalar"), entry.name,
                    entry.push_constants.size());
    auto constant = entry.push_constants.begin();
    for (std::size_t index = 0; index < kernel.arguments.size(); ++index) {
        const Argument& argument = kernel.arguments[index];
        if (!argument.scalar)
            continue;
        if (argument.input.size() != constant->size || constant->offset + constant->size > entry.push_constant_bytes)
            throw_error("argument {} has {} bytes, and the push constant at offset {} has {}", index,
                        argument.input.size(), constant->offset, constant->size);
        // Halves and smaller floats have no element type, so they are passed as integers.
        if (const bool is_float = argument.element == Element::f32 || argument.element == Element::f64;
            constant->size >= sizeof(float) && is_float != constant->is_float)
            throw_error("argument {} is {}, and the push constant at offset {} is not", index,
                        is_float ? "a float" : "an integer", constant->offset);
        ++constant;
    }
}

std::uint32_t encode_constant(std::uint32_t id, double value, ConstantType type) {
    if (type == ConstantType::other)
        throw_error("constants: {} is not a boolean or a 32-bit number; set its default with spirv-opt", id);
    if (type == ConstantType::float32 &&
        (!std::isfinite(value) || std::abs(value) <= std::numeric_limits<float>::max()))
        return std::bit_cast<std::uint32_t>(static_cast<float>(value));
    const bool is_boolean = type == ConstantType::boolean;
    if (value != std::trunc(value) || value < (is_boolean ? 0 : INT32_MIN) || value > (is_boolean ? 1 : UINT32_MAX))
        throw_error("constants: the value {} is outside the type of constant {}", value, id);
    return static_cast<std::uint32_t>(static_cast<std::int64_t>(value));
}

void specialize_group_size(const Kernel& kernel, const EntryPoint& entry, Specialization& specialization) {
    const std::vector<std::size_t> size = get_requested_group_size(kernel);
    for (std::size_t axis = 0; axis < size.size(); ++axis) {
        const auto value = static_cast<std::uint32_t>(std::min<std::size_t>(size[axis], UINT32_MAX));
        if (const auto id = entry.group_size_ids.at(axis);
            id && specialization.emplace(*id, value).first->second != value)
            throw_error("constant {} is {}, and the kernel requests a workgroup size of {} for it", *id,
                        specialization.at(*id), value);
    }
}

} // namespace

Module read_kernel_module(const Kernel& kernel, ConstantDefaults defaults) {
    const std::vector<std::size_t> size =
        kernel.run.empty() ? std::vector<std::size_t>() : get_requested_group_size(kernel);
    if (size.empty() && !kernel.constants)
        return read_module(kernel.source, kernel.run, {}, defaults);
    const Module layout = read_module(kernel.source, kernel.run, {}, ConstantDefaults::ignored);
    Specialization specialization;
    // As in Vulkan, an ID that the module lacks has no effect: an app passes one list to all variants of a shader.
    if (kernel.constants)
        for (const auto& [id, value] : *kernel.constants)
            if (const auto type = layout.constant_types.find(id); type != layout.constant_types.end())
                specialization[id] = encode_constant(id, value, type->second);
    if (!size.empty() && !layout.entry_points.empty())
        specialize_group_size(kernel, layout.entry_points.front(), specialization);
    Module module = read_module(kernel.source, kernel.run, std::move(specialization),
                                kernel.constants ? ConstantDefaults::used : defaults);
    for (MatrixType& matrix : module.matrices)
        matrix.is_specializable = matrix.is_specializable && !kernel.constants;
    for (const EntryPoint& entry : module.entry_points)
        if (!size.empty() && defaults == ConstantDefaults::used && !std::ranges::equal(size, entry.group_size))
            throw_error("the workgroup size of {} is fixed at {}x{}x{}, and the kernel requests {}x{}x{}", entry.name,
                        entry.group_size[0], entry.group_size[1], entry.group_size[2], size[0], size[1], size[2]);
    return module;
}

std::array<std::uint64_t, 3> count_groups(const Kernel& kernel, const EntryPoint& entry) {
    std::vector<std::size_t> threads = kernel.global_size.empty() ? std::vector{kernel.threads} : kernel.global_size;
    std::array<std::uint64_t, 3> counts{};
    threads.resize(counts.size(), 1);
    for (std::size_t axis = 0; axis < counts.size(); ++axis)
        counts.at(axis) = ((threads[axis] - 1) / entry.group_size.at(axis)) + 1;
    return counts;
}

void validate_spirv_kernel(const Kernel& kernel) try {
    if (!kernel.linked_sources.empty() || !kernel.options.empty() ||
        std::ranges::any_of(kernel.arguments, [](const Argument& argument) { return argument.local_bytes != 0; }))
        throw_error("a SPIR-V module takes no compiler options, linked sources or local memory arguments");
    const Module module = read_kernel_module(kernel);
    if (kernel.run.empty() || module.entry_points.empty())
        return;
    check_buffer_arguments(kernel, module.entry_points.front());
    check_scalar_arguments(kernel, module.entry_points.front());
} catch (const Error& error) {
    throw_error("SPIR-V kernel {}: {}", kernel.name, error.what());
}

} // namespace gpuprobe::vulkan
