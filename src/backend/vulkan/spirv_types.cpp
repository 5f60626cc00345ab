#include "backend/vulkan/spirv_types.hpp"
#include "backend/vulkan/spirv_operations.hpp"
#include "support/immortal.hpp"

#include <algorithm>
#include <utility>

namespace gpuprobe::vulkan {
namespace {

// Sizes saturate here, so that the product of two cannot overflow.
constexpr std::uint64_t max_type_size = UINT32_MAX;
constexpr std::uint32_t max_type_depth = 255;

std::uint64_t saturate_size(std::uint64_t size) {
    return std::min(size, max_type_size);
}

SpirvType make_scalar_type(Op opcode, std::uint64_t size) {
    return {.opcode = opcode, .packed_size = size, .layout_size = size, .scalar_count = 1};
}

VkDescriptorType get_image_descriptor_type(const Instruction& instruction) {
    constexpr std::uint32_t buffer_dimension = 5;
    const bool is_storage = instruction.get_operand(6) == 2;
    if (instruction.get_operand(2) == buffer_dimension)
        return is_storage ? VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER : VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER;
    return is_storage ? VK_DESCRIPTOR_TYPE_STORAGE_IMAGE : VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE;
}

} // namespace

bool SpirvDeclarations::add_instruction(const Instruction& instruction) {
    if (instruction.opcode == Op::decorate || instruction.opcode == Op::member_decorate) {
        add_decoration(instruction);
    } else if (instruction.opcode == Op::type_forward_pointer) {
        types_.emplace(instruction.get_operand(0), make_scalar_type(instruction.opcode, sizeof(VkDeviceAddress)));
    } else if (auto type = make_type(instruction)) {
        const std::uint32_t id = instruction.get_operand(0);
        const auto is_declared = [this](std::uint32_t member) { return types_.contains(member); };
        // Members that are declared later are removed, so that no type contains itself.
        if (!std::ranges::all_of(type->members, is_declared))
            type = SpirvType{.opcode = type->opcode, .storage_class = type->storage_class};
        for (const std::uint32_t member : type->members) {
            type->depth = std::max(type->depth, get_type(member).depth + 1);
            if (type->opcode != Op::type_pointer && get_type(member).has_unknown_size)
                type->has_unknown_size = true;
        }
        if (type->depth > max_type_depth)
            throw_error("its types exceed the nesting limit of {}", max_type_depth);
        if (!types_.emplace(id, std::move(*type)).second && get_type(id).opcode != Op::type_forward_pointer)
            throw_error("it declares the type %{} twice", id);
    } else if (auto constant = make_constant(instruction)) {
        constants_.emplace(instruction.get_operand(1), std::move(*constant));
    } else {
        return false;
    }
    return true;
}

void SpirvDeclarations::add_decoration(const Instruction& instruction) {
    const bool is_member = instruction.opcode == Op::member_decorate;
    const std::size_t index = is_member ? 2 : 1;
    const auto values = instruction.get_operands(index + 1);
    decorations_[{instruction.get_operand(0), is_member ? instruction.get_operand(1) : no_member,
                  instruction.get_operand(index)}] = values.empty() ? 0 : values.front();
}

std::optional<std::uint32_t> SpirvDeclarations::find_decoration(std::uint32_t id, Decoration decoration,
                                                                std::uint32_t member) const {
    const auto entry = decorations_.find({id, member, std::to_underlying(decoration)});
    return entry == decorations_.end() ? std::nullopt : std::optional(entry->second);
}

const SpirvType& SpirvDeclarations::get_type(std::uint32_t id) const {
    static const auto& empty_type = *make_immortal<SpirvType>();
    const auto entry = types_.find(id);
    return entry == types_.end() ? empty_type : entry->second;
}

const SpirvConstant& SpirvDeclarations::get_constant(std::uint32_t id) const {
    static const auto& empty_constant = *make_immortal<SpirvConstant>();
    const auto entry = constants_.find(id);
    return entry == constants_.end() ? empty_constant : entry->second;
}

std::uint32_t SpirvDeclarations::get_base_type_id(std::uint32_t id) const {
    const SpirvType& type = get_type(id);
    return type.opcode == Op::type_struct || type.members.empty() ? id : get_base_type_id(type.members.front());
}

SpirvType SpirvDeclarations::make_array_type(const Instruction& instruction) const {
    const SpirvType& element = get_type(instruction.get_operand(1));
    std::optional<std::uint32_t> length = 1;
    if (instruction.opcode == Op::type_array)
        length = get_constant(instruction.get_operand(2)).value;
    else if (instruction.opcode != Op::type_runtime_array)
        length = instruction.get_operand(2);
    const std::uint64_t count = length.value_or(1);
    const std::uint64_t stride = find_decoration(instruction.get_operand(0), Decoration::array_stride)
                                     .value_or(static_cast<std::uint32_t>(element.layout_size));
    return {.opcode = instruction.opcode,
            .members = {instruction.get_operand(1)},
            .element_count = count,
            .packed_size = saturate_size(count * element.packed_size),
            .layout_size = count == 0 ? 0 : saturate_size(((count - 1) * stride) + element.layout_size),
            .stride = stride,
            .scalar_count = saturate_size(count * element.scalar_count),
            .has_unknown_size = !length};
}

SpirvType SpirvDeclarations::make_structure_type(const Instruction& instruction) const {
    const std::uint32_t id = instruction.get_operand(0);
    const auto members = instruction.get_operands(1);
    SpirvType type{.opcode = instruction.opcode, .members = {members.begin(), members.end()}};
    for (std::uint32_t index = 0; index < members.size(); ++index) {
        const SpirvType& member = get_type(members[index]);
        const auto matrix_stride = find_decoration(id, Decoration::matrix_stride, index);
        const std::uint64_t size = matrix_stride && member.opcode == Op::type_matrix
                                       ? saturate_size(*matrix_stride * member.element_count)
                                       : member.layout_size;
        type.layout_size = std::max(type.layout_size,
                                    saturate_size(find_decoration(id, Decoration::offset, index).value_or(0) + size));
        type.packed_size = saturate_size(type.packed_size + member.packed_size);
        type.scalar_count = saturate_size(type.scalar_count + member.scalar_count);
    }
    return type;
}

std::optional<SpirvType> SpirvDeclarations::make_type(const Instruction& instruction) const {
    SpirvType type{.opcode = instruction.opcode};
    switch (instruction.opcode) {
    case Op::type_bool: return make_scalar_type(type.opcode, 4);
    case Op::type_int:
    case Op::type_float: return make_scalar_type(type.opcode, instruction.get_operand(1) / 8);
    case Op::type_vector:
    case Op::type_matrix:
    case Op::type_array:
    case Op::type_runtime_array: return make_array_type(instruction);
    case Op::type_struct: return make_structure_type(instruction);
    case Op::type_pointer:
        type = make_scalar_type(type.opcode, sizeof(VkDeviceAddress));
        type.storage_class = instruction.get_operand(1);
        type.members = {instruction.get_operand(2)};
        break;
    case Op::type_image: type.descriptor_type = get_image_descriptor_type(instruction); break;
    case Op::type_sampler: type.descriptor_type = VK_DESCRIPTOR_TYPE_SAMPLER; break;
    case Op::type_sampled_image:
        type.descriptor_type =
            get_type(instruction.get_operand(1)).descriptor_type == VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER
                ? VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER
                : VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER;
        break;
    case Op::type_acceleration_structure: type.descriptor_type = VK_DESCRIPTOR_TYPE_ACCELERATION_STRUCTURE_KHR; break;
    default: return std::nullopt;
    }
    return type;
}

std::optional<SpirvConstant> SpirvDeclarations::make_constant(const Instruction& instruction) const {
    SpirvConstant constant;
    switch (instruction.opcode) {
    case Op::constant_true:
    case Op::spec_constant_true: constant.value = 1; break;
    case Op::constant_null:
    case Op::constant_false:
    case Op::spec_constant_false: constant.value = 0; break;
    case Op::constant:
    case Op::spec_constant: constant.value = instruction.get_operand(2); break;
    case Op::spec_constant_op: constant.value = evaluate_operation(instruction); break;
    case Op::constant_composite:
    case Op::spec_constant_composite:
        std::ranges::copy(instruction.get_operands(2), std::back_inserter(constant.components));
        break;
    default: return std::nullopt;
    }
    constant.specialization_id = find_decoration(instruction.get_operand(1), Decoration::spec_id);
    if (constant.specialization_id && specialization_.contains(*constant.specialization_id))
        constant.value = specialization_.at(*constant.specialization_id);
    else if (constant.specialization_id && defaults_ == ConstantDefaults::ignored)
        constant.value.reset();
    constant.is_specializable = constant.specialization_id || instruction.opcode == Op::spec_constant_op;
    return constant;
}

std::optional<std::uint32_t> SpirvDeclarations::evaluate_operation(const Instruction& instruction) const {
    const auto operation = static_cast<Op>(instruction.get_operand(2));
    const auto get_value = [&](std::size_t index) { return get_constant(instruction.get_operand(index)).value; };
    const SpirvConstant& first = get_constant(instruction.get_operand(3));
    if (operation == Op::composite_extract) {
        const std::uint32_t index = instruction.get_operand(4);
        return index < first.components.size() ? get_constant(first.components[index]).value : std::nullopt;
    }
    if (!first.value)
        return std::nullopt;
    if (operation == Op::select)
        return get_value(*first.value != 0 ? 4 : 5);
    return evaluate_scalar_operation(operation, *first.value,
                                     instruction.operands.size() > 4 ? get_value(4) : std::nullopt);
}

void SpirvDeclarations::append_scalars(std::vector<PushConstant>& scalars, std::uint32_t id,
                                       std::uint64_t offset) const {
    const SpirvType& type = get_type(id);
    if (type.scalar_count == 0)
        return;
    if (type.opcode == Op::type_pointer || type.members.empty()) {
        scalars.push_back({offset, type.packed_size, type.opcode == Op::type_float});
    } else if (type.opcode != Op::type_struct) {
        for (std::uint64_t index = 0; index < type.element_count; ++index)
            append_scalars(scalars, type.members.front(), offset + (index * type.stride));
    } else {
        for (std::uint32_t index = 0; index < type.members.size(); ++index) {
            const SpirvType& member = get_type(type.members[index]);
            const std::uint64_t start = offset + find_decoration(id, Decoration::offset, index).value_or(0);
            const auto column_stride = find_decoration(id, Decoration::matrix_stride, index);
            if (!column_stride || member.opcode != Op::type_matrix || member.scalar_count == 0)
                append_scalars(scalars, type.members[index], start);
            else
                for (std::uint64_t column = 0; column < member.element_count; ++column)
                    append_scalars(scalars, member.members.front(), start + (column * *column_stride));
        }
    }
}

} // namespace gpuprobe::vulkan
