#include "backend/vulkan/spirv.hpp"

#include "backend/vulkan/spirv_types.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace gpuprobe::vulkan {
namespace {

constexpr std::size_t header_word_count = 5;
constexpr std::uint64_t max_push_constant_count = 4096;
constexpr std::size_t max_variable_uses = 1U << 20U;

std::vector<std::uint32_t> read_words(std::string_view bytes) {
    constexpr std::uint32_t magic = 0x07230203;
    std::vector<std::uint32_t> words(bytes.size() / 4);
    if (!words.empty())
        std::memcpy(words.data(), bytes.data(), words.size() * 4);
    if (!words.empty() && words.front() == std::byteswap(magic))
        std::ranges::transform(words, words.begin(), [](std::uint32_t word) { return std::byteswap(word); });
    if (words.empty() || words.front() != magic)
        throw_error("it lacks the SPIR-V magic number; compile GLSL with glslang -V, and assembly with spirv-as");
    if (bytes.size() % 4 != 0 || words.size() < header_word_count)
        throw_error("it is truncated at {} bytes", bytes.size());
    if (words[1] >> 16U != 1)
        throw_error("its version word is {:#010x}, expected SPIR-V 1.x", words[1]);
    return words;
}

class ModuleReader {
public:
    ModuleReader(std::string_view bytes, std::string_view entry_name, Specialization specialization,
                 ConstantDefaults defaults)
        : entry_name_(entry_name), defaults_(defaults), declarations_(specialization, defaults) {
        module_.words = read_words(bytes);
        module_.minor_version = module_.words[1] >> 8U & 0xFFU;
        module_.specialization = std::move(specialization);
    }

    Module read_instructions() && {
        for (auto rest = std::span(module_.words).subspan(header_word_count); !rest.empty();) {
            const std::size_t word_count = rest.front() >> 16U;
            if (word_count == 0 || word_count > rest.size())
                throw_error("the instruction at byte {} has {} words, and {} remain",
                            (module_.words.size() - rest.size()) * 4, word_count, rest.size());
            add_instruction({static_cast<Op>(rest.front()), rest.subspan(1, word_count - 1)});
            rest = rest.subspan(word_count);
        }
        check_structure();
        for (const Instruction& entry : entries_)
            if (entry_name_.empty() || entry.get_string(2) == entry_name_)
                module_.entry_points.push_back(describe_entry_point(entry));
        return std::move(module_);
    }

private:
    void add_instruction(const Instruction& instruction) {
        constexpr std::uint32_t compute_model = 5;
        if (declarations_.add_instruction(instruction)) {
            constexpr std::uint32_t workgroup_size = 25;
            if (instruction.opcode == Op::decorate &&
                declarations_.find_decoration(instruction.get_operand(0), Decoration::built_in) == workgroup_size)
                group_size_id_ = instruction.get_operand(0);
            if (instruction.opcode >= Op::spec_constant_true && instruction.opcode <= Op::spec_constant)
                add_constant_type(instruction);
            return;
        }
        switch (instruction.opcode) {
        case Op::capability: module_.capabilities.insert(instruction.get_operand(0)); break;
        case Op::extension: module_.extensions.insert(instruction.get_string(0)); break;
        case Op::memory_model: has_memory_model_ = true; break;
        case Op::entry_point:
            used_functions_.insert(instruction.get_operand(1));
            if (instruction.get_operand(0) == compute_model)
                entries_.push_back(instruction);
            break;
        case Op::execution_mode:
        case Op::execution_mode_id: add_execution_mode(instruction); break;
        case Op::type_cooperative_matrix: add_matrix_type(instruction); break;
        case Op::function:
            functions_.insert(instruction.get_operand(1));
            ++open_function_count_;
            break;
        case Op::function_end: --open_function_count_; break;
        case Op::function_call: used_functions_.insert(instruction.get_operand(2)); break;
        case Op::variable: add_variable(instruction); break;
        case Op::access_chain:
        case Op::in_bounds_access_chain:
        case Op::pointer_access_chain: pointer_types_[instruction.get_operand(1)] = instruction.get_operand(0); break;
        default: add_implied_features(instruction);
        }
    }

    void add_constant_type(const Instruction& instruction) {
        const auto id = declarations_.get_constant(instruction.get_operand(1)).specialization_id;
        const SpirvType& type = declarations_.get_type(instruction.get_operand(0));
        if (!id)
            return;
        if (type.packed_size != 4)
            module_.constant_types[*id] = ConstantType::other;
        else if (type.opcode == Op::type_bool)
            module_.constant_types[*id] = ConstantType::boolean;
        else
            module_.constant_types[*id] =
                type.opcode == Op::type_float ? ConstantType::float32 : ConstantType::integer32;
    }

    void add_execution_mode(const Instruction& instruction) {
        constexpr std::uint32_t local_size = 17;
        constexpr std::uint32_t local_size_id = 38;
        const std::uint32_t mode = instruction.get_operand(1);
        if (mode == local_size || mode == local_size_id)
            size_modes_.emplace(instruction.get_operand(0), instruction);
        if (mode == local_size_id)
            module_.features.insert("maintenance4");
    }

    void add_matrix_type(const Instruction& instruction) {
        const SpirvType& component = declarations_.get_type(instruction.get_operand(1));
        const auto get_constant = [&](std::size_t index) -> const SpirvConstant& {
            return declarations_.get_constant(instruction.get_operand(index));
        };
        const auto get_value = [&](std::size_t index) { return get_constant(index).value.value_or(0); };
        module_.matrices.push_back({component.opcode == Op::type_float, component.packed_size * 8, get_value(2),
                                    get_value(3), get_value(4), static_cast<MatrixType::Use>(get_value(5)),
                                    get_constant(3).is_specializable || get_constant(4).is_specializable});
    }

    void add_variable(const Instruction& instruction) {
        pointer_types_[instruction.get_operand(1)] = instruction.get_operand(0);
        if (open_function_count_ == 0)
            global_variables_.push_back(instruction.get_operand(1));
        if (instruction.get_operand(2) == storage_class::workgroup && instruction.operands.size() > 3)
            module_.features.insert("shaderZeroInitializeWorkgroupMemory");
    }

    [[nodiscard]] const SpirvType& get_base_type(std::uint32_t type_id) const {
        return declarations_.get_type(declarations_.get_base_type_id(type_id));
    }

    // One capability covers the atomics of buffers and of shared memory, which are separate features.
    void add_atomic_feature(std::uint32_t pointer, std::string_view operation) {
        const auto type_id = pointer_types_.find(pointer);
        if (type_id == pointer_types_.end())
            return;
        const SpirvType& pointer_type = declarations_.get_type(type_id->second);
        const SpirvType& type = declarations_.get_type(pointer_type.members.empty() ? 0 : pointer_type.members.front());
        const char* memory = pointer_type.storage_class == storage_class::workgroup ? "Shared" : "Buffer";
        if (type.opcode == Op::type_float)
            module_.features.insert(format_text("shader{}Float{}{}", memory, type.packed_size * 8, operation));
        else if (type.opcode == Op::type_int && type.packed_size == 8)
            module_.features.insert(format_text("shader{}Int64Atomics", memory));
    }

    void add_implied_features(const Instruction& instruction) {
        const Op opcode = instruction.opcode;
        if (opcode >= Op::atomic_load && opcode <= Op::atomic_xor) {
            add_atomic_feature(instruction.get_operand(opcode == Op::atomic_store ? 0 : 2), "Atomics");
        } else if (opcode == Op::atomic_float_add || opcode == Op::atomic_float_min || opcode == Op::atomic_float_max) {
            add_atomic_feature(instruction.get_operand(2),
                               opcode == Op::atomic_float_add ? "AtomicAdd" : "AtomicMinMax");
        } else if (opcode >= Op::first_subgroup_operation && opcode <= Op::last_subgroup_operation) {
            const SpirvType& type = get_base_type(instruction.get_operand(0));
            if (type.packed_size < 4 || (type.opcode == Op::type_int && type.packed_size == 8))
                module_.features.insert("shaderSubgroupExtendedTypes");
        }
    }

    void check_structure() const {
        constexpr std::uint32_t linkage = 5;
        constexpr std::uint32_t kernel = 6;
        if (module_.capabilities.contains(kernel))
            throw_error("it declares the capability Kernel, which is for OpenCL and not for Vulkan");
        if (module_.capabilities.contains(linkage))
            throw_error("it declares the capability Linkage; link it with spirv-link first");
        if (!has_memory_model_ || used_functions_.empty() || open_function_count_ != 0 ||
            !std::ranges::includes(functions_, used_functions_))
            throw_error("it is truncated: a memory model, an entry point or a function is missing");
        const std::uint32_t id_bound = module_.words[3];
        if (const std::uint32_t id =
                std::max(*functions_.rbegin(), pointer_types_.empty() ? 0 : pointer_types_.rbegin()->first);
            id >= id_bound)
            throw_error("it uses the ID %{}, and the bound in its header is {}", id, id_bound);
        if (entries_.size() * global_variables_.size() > max_variable_uses)
            throw_error("its entry points times its global variables exceed the limit of {}", max_variable_uses);
    }

    void read_group_size(EntryPoint& entry, std::uint32_t function) const {
        const auto mode = size_modes_.find(function);
        // The WorkgroupSize constant overrides the execution mode.
        const std::vector<std::uint32_t>& components = declarations_.get_constant(group_size_id_).components;
        const bool has_constant = components.size() == entry.group_size.size();
        for (std::size_t axis = 0; axis < entry.group_size.size() && (has_constant || mode != size_modes_.end());
             ++axis) {
            const std::uint32_t operand = has_constant ? components[axis] : mode->second.get_operand(2 + axis);
            const SpirvConstant constant = has_constant || mode->second.opcode == Op::execution_mode_id
                                               ? declarations_.get_constant(operand)
                                               : SpirvConstant{.value = operand};
            entry.group_size.at(axis) = constant.value.value_or(defaults_ == ConstantDefaults::ignored ? 1 : 0);
            entry.group_size_ids.at(axis) = constant.specialization_id;
        }
        if (std::ranges::contains(entry.group_size, 0U))
            throw_error("the workgroup size of {} is missing, zero, or cannot be evaluated", entry.name);
    }

    void add_descriptor(EntryPoint& entry, std::uint32_t variable, const SpirvType& pointer) const {
        const std::uint32_t base_id = declarations_.get_base_type_id(pointer.members.front());
        const SpirvType& pointee = declarations_.get_type(pointer.members.front());
        const bool is_storage = pointer.storage_class == storage_class::storage_buffer ||
                                declarations_.find_decoration(base_id, Decoration::buffer_block).has_value();
        const auto buffer_type = is_storage ? VK_DESCRIPTOR_TYPE_STORAGE_BUFFER : VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER;
        const auto binding = declarations_.find_decoration(variable, Decoration::binding);
        if (!binding)
            throw_error("the resource variable %{} has no Binding decoration", variable);
        const Descriptor descriptor{declarations_.get_type(base_id).descriptor_type.value_or(buffer_type),
                                    static_cast<std::uint32_t>(pointee.element_count)};
        const std::uint32_t set = declarations_.find_decoration(variable, Decoration::descriptor_set).value_or(0);
        Descriptor& stored = entry.descriptors.emplace(std::pair(set, *binding), descriptor).first->second;
        // HLSL compilers declare a combined image sampler as an image and a sampler with one binding.
        if (stored.type != descriptor.type && std::min(stored.type, descriptor.type) == VK_DESCRIPTOR_TYPE_SAMPLER)
            stored.type = VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER;
    }

    // Before SPIR-V 1.4, the interface of an entry point omits its resources.
    [[nodiscard]] std::span<const std::uint32_t> get_variables(const Instruction& entry) const {
        return entries_.size() > 1 && module_.minor_version >= 4
                   ? entry.get_operands(3 + (entry.get_string(2).size() / 4))
                   : std::span(global_variables_);
    }

    [[nodiscard]] EntryPoint describe_entry_point(const Instruction& instruction) const {
        EntryPoint entry;
        entry.name = instruction.get_string(2);
        read_group_size(entry, instruction.get_operand(1));
        std::uint32_t push_constant_type = 0;
        for (const std::uint32_t variable : get_variables(instruction)) {
            const auto type_id = pointer_types_.find(variable);
            const SpirvType& pointer = declarations_.get_type(type_id == pointer_types_.end() ? 0 : type_id->second);
            if (pointer.opcode != Op::type_pointer || pointer.members.empty())
                continue;
            const SpirvType& type = declarations_.get_type(pointer.members.front());
            switch (pointer.storage_class) {
            case storage_class::workgroup:
                // Blocks in workgroup memory alias each other.
                entry.shared_bytes = declarations_.find_decoration(pointer.members.front(), Decoration::block)
                                         ? std::max(entry.shared_bytes, type.layout_size)
                                         : entry.shared_bytes + type.packed_size;
                break;
            case storage_class::push_constant:
                push_constant_type = pointer.members.front();
                entry.push_constant_bytes = std::max(entry.push_constant_bytes, (type.layout_size + 3) / 4 * 4);
                break;
            case storage_class::uniform_constant:
            case storage_class::uniform:
            case storage_class::storage_buffer: add_descriptor(entry, variable, pointer); break;
            default: continue;
            }
            entry.has_unknown_size = entry.has_unknown_size || type.has_unknown_size;
        }
        if (!entry_name_.empty() && module_.entry_points.empty() &&
            declarations_.get_type(push_constant_type).scalar_count <= max_push_constant_count)
            declarations_.append_scalars(entry.push_constants, push_constant_type, 0);
        return entry;
    }

    std::string_view entry_name_;
    ConstantDefaults defaults_;
    SpirvDeclarations declarations_;
    Module module_;
    std::vector<Instruction> entries_;
    std::map<std::uint32_t, Instruction> size_modes_;      ///< By function.
    std::map<std::uint32_t, std::uint32_t> pointer_types_; ///< By the ID of the pointer.
    std::vector<std::uint32_t> global_variables_;
    std::set<std::uint32_t> functions_;
    std::set<std::uint32_t> used_functions_;
    std::uint32_t group_size_id_ = 0;
    std::int64_t open_function_count_ = 0;
    bool has_memory_model_ = false;
};

} // namespace

Module read_module(std::string_view bytes, std::string_view entry_name, Specialization specialization,
                   ConstantDefaults defaults) {
    return ModuleReader(bytes, entry_name, std::move(specialization), defaults).read_instructions();
}

} // namespace gpuprobe::vulkan
