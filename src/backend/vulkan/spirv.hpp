#pragma once

#include <vulkan/vulkan_core.h>

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace gpuprobe::vulkan {

/// The values of specialization constants, by constant ID.
using Specialization = std::map<std::uint32_t, std::uint32_t>;

/// What applies to a specialization constant that is not in a `Specialization`.
enum class ConstantDefaults : std::uint8_t {
    used,
    ignored, ///< Each array length or workgroup size that depends on it is 1, so the sizes are lower bounds.
};

enum class ConstantType : std::uint8_t { boolean, integer32, float32, other };

struct Descriptor {
    VkDescriptorType type = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
    std::uint32_t count = 1;
};

struct PushConstant {
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
    bool is_float = false;
};

/// A GLCompute entry point.
struct EntryPoint {
    std::string name;
    std::array<std::uint32_t, 3> group_size{};
    std::array<std::optional<std::uint32_t>, 3> group_size_ids{}; ///< Of the constants that specialize it.
    std::uint64_t shared_bytes = 0;                               ///< Without padding.
    std::uint64_t push_constant_bytes = 0;
    bool has_unknown_size = false;            ///< The sizes and descriptor counts are only lower bounds.
    std::vector<PushConstant> push_constants; ///< Each scalar of the block; only if one entry point was requested.
    std::map<std::pair<std::uint32_t, std::uint32_t>, Descriptor> descriptors; ///< By set and binding.
};

/// An OpTypeCooperativeMatrixKHR.
struct MatrixType {
    enum class Use : std::uint8_t { a, b, accumulator };
    bool is_float = false;
    std::uint64_t component_bits = 0;
    std::uint64_t scope = 0;
    std::uint64_t rows = 0;
    std::uint64_t columns = 0;
    Use use = Use::a;
    bool is_specializable = false; ///< `rows` or `columns` depends on a specialization constant.
};

struct Module {
    std::vector<std::uint32_t> words; ///< In the host's byte order.
    std::uint32_t minor_version = 0;
    std::set<std::uint32_t> capabilities;
    std::set<std::string> extensions;
    std::set<std::string> features; ///< Those that instructions require, and that no capability identifies.
    std::vector<MatrixType> matrices;
    std::vector<EntryPoint> entry_points;
    std::map<std::uint32_t, ConstantType> constant_types; ///< Of the specialization constants, by constant ID.
    Specialization specialization;                        ///< The sizes above are evaluated with it.
};

/// Describes the entry point `entry_name`, or all if that is empty. Throws an `Error` if the structure of the module
/// is invalid; it does not validate the instructions of functions.
Module read_module(std::string_view bytes, std::string_view entry_name = {}, Specialization specialization = {},
                   ConstantDefaults defaults = ConstantDefaults::used);

} // namespace gpuprobe::vulkan
