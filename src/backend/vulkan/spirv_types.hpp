#pragma once

#include "backend/vulkan/spirv.hpp"
#include "backend/vulkan/spirv_instruction.hpp"

namespace gpuprobe::vulkan {

struct SpirvType {
    Op opcode = Op::nop;
    std::vector<std::uint32_t> members{}; ///< Of a structure; otherwise the one element or pointee type.
    std::uint64_t element_count = 1;
    std::uint64_t packed_size = 0; ///< Without padding.
    std::uint64_t layout_size = 0; ///< With its explicit offsets and strides.
    std::uint64_t stride = 0;
    std::uint64_t scalar_count = 0;
    bool has_unknown_size = false; ///< The length of one of its arrays cannot be evaluated, and counts as 1.
    std::uint32_t depth = 0;
    std::uint32_t storage_class = 0; ///< Of a pointer.
    std::optional<VkDescriptorType> descriptor_type{};
};

struct SpirvConstant {
    std::optional<std::uint32_t> value{}; ///< Empty if it is not an integer that can be evaluated.
    std::optional<std::uint32_t> specialization_id{};
    std::vector<std::uint32_t> components{};
    bool is_specializable = false;
};

/// The decorations, types and constants of a module, in which each precedes its uses.
class SpirvDeclarations {
public:
    SpirvDeclarations(Specialization specialization, ConstantDefaults defaults)
        : specialization_(std::move(specialization)), defaults_(defaults) {}

    /// Returns false if `instruction` is not a decoration, type or constant.
    bool add_instruction(const Instruction& instruction);

    /// An ID without a declaration gives an empty type or constant.
    [[nodiscard]] const SpirvType& get_type(std::uint32_t id) const;
    [[nodiscard]] const SpirvConstant& get_constant(std::uint32_t id) const;
    /// The ID of the type that remains after removing pointers, arrays and vectors from the type `id`.
    [[nodiscard]] std::uint32_t get_base_type_id(std::uint32_t id) const;
    /// Its first operand, or 0 if it has none.
    [[nodiscard]] std::optional<std::uint32_t> find_decoration(std::uint32_t id, Decoration decoration,
                                                               std::uint32_t member = no_member) const;
    /// Appends the scalars of the type `id`, which starts at `offset`.
    void append_scalars(std::vector<PushConstant>& scalars, std::uint32_t id, std::uint64_t offset) const;

private:
    static constexpr std::uint32_t no_member = UINT32_MAX;

    void add_decoration(const Instruction& instruction);
    [[nodiscard]] SpirvType make_array_type(const Instruction& instruction) const;
    [[nodiscard]] SpirvType make_structure_type(const Instruction& instruction) const;
    [[nodiscard]] std::optional<SpirvType> make_type(const Instruction& instruction) const;
    [[nodiscard]] std::optional<SpirvConstant> make_constant(const Instruction& instruction) const;
    [[nodiscard]] std::optional<std::uint32_t> evaluate_operation(const Instruction& instruction) const;

    Specialization specialization_;
    ConstantDefaults defaults_;
    std::map<std::array<std::uint32_t, 3>, std::uint32_t> decorations_; ///< By ID, member and decoration.
    std::map<std::uint32_t, SpirvType> types_;
    std::map<std::uint32_t, SpirvConstant> constants_;
};

} // namespace gpuprobe::vulkan
