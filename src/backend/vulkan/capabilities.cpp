#include "backend/vulkan/capabilities.hpp"

#include "backend/driver.hpp"
#include "backend/vulkan/registry_tables.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace gpuprobe::vulkan {
namespace {

bool is_version_name(std::string_view name) {
    return name.starts_with("1.");
}

class SupportCheck {
public:
    explicit SupportCheck(const PhysicalDevice& device) : device_(&device) {}

    void require_any(std::string_view subject, std::string_view alternatives) {
        std::vector<std::string> missing_names;
        bool is_supported = false;
        for (const std::string_view name : split(alternatives, " ")) {
            if (!device_->supported_names.contains(name)) {
                missing_names.push_back(format_text("{}{}", is_version_name(name) ? "Vulkan " : "", name));
                continue;
            }
            if (is_version_name(name))
                return;
            enabled_names_.emplace(name);
            is_supported = true;
        }
        if (!is_supported)
            failures_.push_back(format_text("{} ({})", join(missing_names, " or "), subject));
    }

    void add_unknown_name(std::string name) { unknown_names_.push_back(std::move(name)); }

    NameSet get_enabled_names() && {
        if (!failures_.empty())
            throw TaskFailure(Outcome::unsupported, "the device lacks " + join(failures_, "; "),
                              Cause::trial_unsupported);
        if (!unknown_names_.empty())
            throw TaskFailure(Outcome::not_run,
                              format_text("not tried: gpuprobe has no Vulkan rule for {}",
                                          truncate_text(join(unknown_names_, ", "), 200)),
                              Cause::kernel_undetermined);
        return std::move(enabled_names_);
    }

private:
    const PhysicalDevice* device_;
    NameSet enabled_names_;
    std::vector<std::string> failures_;
    std::vector<std::string> unknown_names_;
};

NameSet check_declarations(const Module& module, const PhysicalDevice& device) {
    constexpr auto version_rules =
        std::to_array<std::string_view>({"1.0", "1.1", "1.1", "1.1", "1.2 VK_KHR_spirv_1_4", "1.2", "1.3"});
    SupportCheck check(device);
    const std::string version = format_text("SPIR-V 1.{}", module.minor_version);
    if (module.minor_version < version_rules.size())
        check.require_any(version, version_rules.at(module.minor_version));
    else
        check.add_unknown_name(version);
    for (const std::uint32_t capability : module.capabilities) {
        // A capability has one rule for each of its names.
        std::string alternatives;
        std::string_view name;
        for (const CapabilityRule& rule : get_capability_rules())
            if (rule.number == capability) {
                alternatives += format_text("{} ", rule.alternatives);
                name = rule.name;
            }
        if (name.empty())
            check.add_unknown_name(format_text("the SPIR-V capability {}", capability));
        else
            check.require_any(format_text("capability {}", name), alternatives);
    }
    const auto extension_rules = get_spirv_extension_rules();
    for (const std::string& extension : module.extensions) {
        const auto rule = std::ranges::find(extension_rules, extension, &ExtensionRule::extension);
        if (rule == extension_rules.end())
            check.add_unknown_name(extension);
        else
            check.require_any(extension, rule->names);
    }
    for (const std::string& feature : module.features)
        check.require_any("an instruction", feature);
    return std::move(check).get_enabled_names();
}

// Integer matrices have no signedness in SPIR-V: each operation specifies it.
bool matches_component(const MatrixType& matrix, std::uint32_t component_type) {
    constexpr auto core_bits = std::to_array<std::uint64_t>({16, 32, 64, 8, 16, 32, 64, 8, 16, 32, 64});
    constexpr std::uint32_t bfloat16 = 1000141000;
    if (component_type >= core_bits.size())
        return matrix.is_float && matrix.component_bits == (component_type == bfloat16 ? 16U : 8U);
    return matrix.is_float == (component_type < 3) && matrix.component_bits == core_bits.at(component_type);
}

bool matches_matrix(const MatrixType& matrix, const MatrixProperties& shape, bool ignores_dimensions) {
    const auto matches = [&](std::uint32_t rows, std::uint32_t columns, std::uint32_t component_type) {
        return matrix.scope == shape.scope && matches_component(matrix, component_type) &&
               (ignores_dimensions || (matrix.rows == rows && matrix.columns == columns));
    };
    switch (matrix.use) {
    case MatrixType::Use::a: return matches(shape.rows, shape.depth, shape.a_type);
    case MatrixType::Use::b: return matches(shape.depth, shape.columns, shape.b_type);
    default:
        return matches(shape.rows, shape.columns, shape.c_type) ||
               matches(shape.rows, shape.columns, shape.result_type);
    }
}

// Returns why the support of a matrix type is unknown, or an empty string.
std::string check_matrices(const Module& module, const PhysicalDevice& device) {
    std::string unknown_reason;
    for (const MatrixType& matrix : module.matrices) {
        const auto is_listed = [&](bool ignores_dimensions) {
            return std::ranges::any_of(device.matrices, [&](const MatrixProperties& shape) {
                return matches_matrix(matrix, shape, ignores_dimensions);
            });
        };
        if (is_listed(false))
            continue;
        const std::string detail =
            format_text("the device lists no {}x{} cooperative matrix of {}-bit {}", matrix.rows, matrix.columns,
                        matrix.component_bits, matrix.is_float ? "floats" : "integers");
        const bool has_flexible_dimensions = device.supported_names.contains("cooperativeMatrixFlexibleDimensions");
        // An app sets such dimensions from the device's list, so their defaults are often placeholders.
        if (matrix.is_specializable && (has_flexible_dimensions || is_listed(true)))
            unknown_reason = detail + ", and these dimensions are the defaults of specialization constants; set the "
                                      "app's values in the kernel's key constants";
        else if (has_flexible_dimensions && matrix.rows % 8 == 0 && matrix.columns % 8 == 0)
            unknown_reason = "the module may use flexible dimensions, and " + detail;
        else
            throw TaskFailure(Outcome::unsupported, detail, Cause::trial_unsupported);
    }
    return unknown_reason;
}

void check_entry_limits(const EntryPoint& entry, const VkPhysicalDeviceLimits& limits) {
    const auto check = [&](std::string_view subject, std::uint64_t value, std::string_view name, std::uint64_t limit) {
        check_limit(format_text("{} of {}", subject, entry.name), value, name, limit);
    };
    const auto [x, y, z] = entry.group_size;
    check("the workgroup width", x, "maxComputeWorkGroupSize.x", limits.maxComputeWorkGroupSize[0]);
    check("the workgroup height", y, "maxComputeWorkGroupSize.y", limits.maxComputeWorkGroupSize[1]);
    check("the workgroup depth", z, "maxComputeWorkGroupSize.z", limits.maxComputeWorkGroupSize[2]);
    check("the workgroup size", std::uint64_t{x} * y * z, "max_group_size", limits.maxComputeWorkGroupInvocations);
    check("the shared memory size", entry.shared_bytes, "memory.shared", limits.maxComputeSharedMemorySize);
    check("the push constant size", entry.push_constant_bytes, "maxPushConstantsSize", limits.maxPushConstantsSize);
    std::map<VkDescriptorType, std::uint64_t> counts;
    for (const auto& [location, descriptor] : entry.descriptors) {
        check("the descriptor set count", location.first + 1ULL, "maxBoundDescriptorSets",
              limits.maxBoundDescriptorSets);
        counts[descriptor.type] += descriptor.count;
    }
    const std::uint64_t combined_count = counts[VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER];
    check("the storage buffer count", counts[VK_DESCRIPTOR_TYPE_STORAGE_BUFFER], "maxPerStageDescriptorStorageBuffers",
          limits.maxPerStageDescriptorStorageBuffers);
    check("the uniform buffer count", counts[VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER], "maxPerStageDescriptorUniformBuffers",
          limits.maxPerStageDescriptorUniformBuffers);
    check("the storage image count",
          counts[VK_DESCRIPTOR_TYPE_STORAGE_IMAGE] + counts[VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER],
          "maxPerStageDescriptorStorageImages", limits.maxPerStageDescriptorStorageImages);
    check("the sampled image count",
          counts[VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE] + counts[VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER] + combined_count,
          "maxPerStageDescriptorSampledImages", limits.maxPerStageDescriptorSampledImages);
    check("the sampler count", counts[VK_DESCRIPTOR_TYPE_SAMPLER] + combined_count, "maxPerStageDescriptorSamplers",
          limits.maxPerStageDescriptorSamplers);
}

} // namespace

void check_limit(std::string_view subject, std::uint64_t value, std::string_view limit_name, std::uint64_t limit) {
    if (value > limit)
        throw TaskFailure(Outcome::unsupported,
                          format_text("{} is {}, and {} is {}", subject, value, limit_name, limit),
                          Cause::kernel_resources);
}

NameSet check_module_support(const Module& module, const PhysicalDevice& device,
                             const std::function<Module()>& read_minimal_module) {
    NameSet names = check_declarations(module, device);
    std::string unknown_reason = check_matrices(module, device);
    for (const EntryPoint& entry : module.entry_points) {
        try {
            check_entry_limits(entry, device.properties.limits);
        } catch (const TaskFailure& failure) {
            if (!read_minimal_module)
                throw;
            for (const Module minimal = read_minimal_module(); const EntryPoint& minimal_entry : minimal.entry_points)
                check_entry_limits(minimal_entry, device.properties.limits);
            throw TaskFailure(Outcome::not_run,
                              format_text("not tried: with the defaults of its specialization constants, {}; set the "
                                          "app's values in the kernel's key constants",
                                          failure.what()),
                              Cause::kernel_undetermined);
        }
        if (entry.has_unknown_size)
            unknown_reason = format_text("the length of an array of {} cannot be evaluated; fold it with spirv-opt "
                                         "--freeze-spec-const --fold-spec-const-op-composite",
                                         entry.name);
    }
    if (!unknown_reason.empty())
        throw TaskFailure(Outcome::not_run, "not tried: " + unknown_reason, Cause::kernel_undetermined);
    return names;
}

} // namespace gpuprobe::vulkan
