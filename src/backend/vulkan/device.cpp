#include "backend/vulkan/device.hpp"

#include "backend/kernel_check.hpp"
#include "backend/known_answers.hpp"
#include "backend/vulkan/capabilities.hpp"
#include "backend/vulkan/launch.hpp"
#include "backend/vulkan/pipeline.hpp"
#include "backend/vulkan/tables.hpp"
#include "model/facts.hpp"
#include "support/embedded.hpp"
#include "support/parallel.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <list>

namespace gpuprobe::vulkan {
namespace {

// The constants of kernels/vulkan/cooperative_matrix.comp: a tile shape, and a workgroup of whole subgroups.
Specialization specialize_matrix_probe(const PhysicalDevice& device) {
    constexpr std::uint32_t size = cooperative_matrix_size;
    constexpr std::uint32_t subgroup_scope = 3;
    const auto shape = std::ranges::find_if(device.matrices, [](const MatrixProperties& matrix) {
        return matrix.a_type == 0 && matrix.b_type == 0 && matrix.c_type == 1 && matrix.result_type == 1 &&
               matrix.scope == subgroup_scope && std::min({matrix.rows, matrix.columns, matrix.depth}) != 0 &&
               size % matrix.rows == 0 && size % matrix.columns == 0 && size % matrix.depth == 0;
    });
    if (shape == device.matrices.end())
        return {};
    return {{0, shape->rows}, {1, shape->columns}, {2, shape->depth}, {3, std::max(size, device.subgroup_size)}};
}

Module read_probe_module(std::string_view probe, const PhysicalDevice& device) {
    const std::string_view bytes = get_embedded_file(format_text("kernels/vulkan/{}.spv", probe));
    if (bytes.empty())
        throw TaskFailure(Outcome::not_run,
                          format_text("this gpuprobe was built without a glslang that compiles {}.comp", probe),
                          Cause::kernel_undetermined);
    return read_module(bytes, {}, probe == "cooperative_matrix" ? specialize_matrix_probe(device) : Specialization());
}

struct CheckedModule {
    Module module;
    NameSet required_names;
};

CheckedModule check_task_module(const Task& task, const PhysicalDevice& device) {
    Module module =
        task.kind == TaskKind::probe ? read_probe_module(task.name, device) : read_kernel_module(task.kernel);
    if (module.entry_points.empty())
        throw TaskFailure(Outcome::unsupported,
                          format_text("the module has no compute entry point{}{}",
                                      task.kernel.run.empty() ? "" : " named ", task.kernel.run),
                          Cause::kernel_no_entry_point);
    std::function<Module()> read_minimal_module;
    if (task.kind == TaskKind::kernel && !task.kernel.constants)
        read_minimal_module = [&] { return read_kernel_module(task.kernel, ConstantDefaults::ignored); };
    NameSet names = check_module_support(module, device, read_minimal_module);
    return {std::move(module), std::move(names)};
}

class VulkanDevice final : public Target {
public:
    VulkanDevice(const PhysicalDevice& physical_device, const Device& device)
        : physical_device_(&physical_device), device_(&device) {}

    void prepare_tasks(std::span<const Task> tasks) override {
        NameSet names = collect_probe_names();
        std::vector<std::pair<const Task*, Module>> modules;
        for (const Task& task : tasks) {
            if (auto checked = task.is_allocation() ? std::nullopt : try_check_module(task)) {
                names.merge(checked->required_names);
                modules.emplace_back(&task, std::move(checked->module));
            }
        }
        if (!try_add_logical_device(std::move(names)))
            return;
        for (auto& [task, module] : modules) {
            builds_.emplace_back([&logical = logical_devices_.back(), code = std::move(module)] {
                return create_pipelines(logical.context, logical.allocator, code);
            });
            programs_.emplace(task, builds_.back().get_future());
        }
        compiler_ = start_task([this] { run_in_parallel(builds_.size(), [this](auto index) { builds_[index](); }); });
        if (compiler_.wait_for(std::chrono::seconds(0)) == std::future_status::deferred)
            compiler_.get();
    }

    void execute_task(const Task& task) override {
        const auto started = programs_.find(&task);
        const std::shared_ptr<Program> program =
            started != programs_.end() ? started->second.get() : build_program(task);
        // CPU drivers generate code at the first dispatch. An app's kernel is exempt: it may never terminate.
        std::optional<CompilationScope> compilation;
        if (task.kind == TaskKind::probe && get_string_fact(device_->facts, "type") == "cpu")
            compilation.emplace();
        if (task.kind == TaskKind::probe)
            run_probe(*program, task.name, *device_);
        else if (!task.kernel.run.empty())
            run_and_compare(*program, task.kernel);
    }

    std::unique_ptr<Buffer> allocate_buffer(std::size_t size) override {
        return get_logical_device({}).allocator.allocate_buffer(size);
    }
    std::unique_ptr<PinnedMemory> allocate_pinned(std::size_t size) override {
        return get_logical_device({}).allocator.allocate_pinned(size);
    }

private:
    struct LogicalDevice {
        LogicalDevice(const PhysicalDevice& device, NameSet names)
            : context(device, std::move(names)), allocator(context) {}
        Context context;
        Allocator allocator;
    };

    // `execute_task` reports the failure.
    [[nodiscard]] std::optional<CheckedModule> try_check_module(const Task& task) const {
        try {
            return check_task_module(task, *physical_device_);
        } catch (const TaskFailure&) {
            return std::nullopt;
        }
    }

    // The first logical device enables these, so that every probe can share it.
    [[nodiscard]] NameSet collect_probe_names() const {
        NameSet names;
        for (const auto probes : {get_common_probes(), get_backend_info().probes})
            for (const ProbeInfo& probe : probes)
                if (auto checked = try_check_module(Task::make_probe_task(probe.name)))
                    names.merge(checked->required_names);
        return names;
    }

    // If a shared logical device cannot be created, each task creates one with only its own features.
    bool try_add_logical_device(NameSet names) {
        has_tried_shared_device_ = true;
        try {
            logical_devices_.emplace_back(*physical_device_, std::move(names));
            return true;
        } catch (const TaskFailure&) {
            return false;
        }
    }

    LogicalDevice& get_logical_device(const NameSet& names) {
        if (!has_tried_shared_device_)
            try_add_logical_device(collect_probe_names());
        const auto logical = std::ranges::find_if(logical_devices_, [&](const LogicalDevice& candidate) {
            return std::ranges::includes(candidate.context.get_enabled_names(), names);
        });
        if (logical != logical_devices_.end())
            return *logical;
        try {
            return logical_devices_.emplace_back(*physical_device_, names);
        } catch (const TaskFailure& failure) {
            // A driver can report a full device as VK_ERROR_INITIALIZATION_FAILED or VK_ERROR_DEVICE_LOST.
            constexpr std::int64_t min_free_bytes = 128LL << 20U;
            if (const auto* free_bytes = find_fact_value<std::int64_t>(device_->facts, "memory.free");
                free_bytes != nullptr && *free_bytes < min_free_bytes)
                throw TaskFailure(Outcome::busy, failure.what(), Cause::device_busy);
            throw;
        }
    }

    std::shared_ptr<Program> build_program(const Task& task) {
        const CheckedModule checked = check_task_module(task, *physical_device_);
        LogicalDevice& logical = get_logical_device(checked.required_names);
        return create_pipelines(logical.context, logical.allocator, checked.module);
    }

    const PhysicalDevice* physical_device_;
    const Device* device_;
    std::list<LogicalDevice> logical_devices_;
    bool has_tried_shared_device_ = false;
    std::vector<std::packaged_task<std::shared_ptr<Program>()>> builds_;
    std::map<const Task*, std::future<std::shared_ptr<Program>>> programs_;
    std::future<void> compiler_;
};

} // namespace

std::unique_ptr<Target> open_device(const PhysicalDevice& physical_device, const Device& device) {
    return std::make_unique<VulkanDevice>(physical_device, device);
}

} // namespace gpuprobe::vulkan
