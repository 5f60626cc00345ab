#include "runner/worker_pool.hpp"

#include "model/probes.hpp"
#include "model/selection.hpp"
#include "support/task_context.hpp"

#include <algorithm>

namespace gpuprobe {
namespace {

// Each worker builds `launch` too, so fewer tasks per worker give no speedup.
constexpr std::size_t min_tasks_per_worker = 2;
constexpr std::size_t max_workers = 7;

} // namespace

WorkerPool::WorkerPool(WorkerContext& context, const Backend& backend, const Plan& plan) : context_(&context) {
    if (plan.selection.type == DeviceType::gpu || !plan.selection.selectors.empty())
        return;
    std::vector<Task> tasks = plan.tasks.at(backend.get_info().api);
    std::erase_if(tasks, [](const Task& task) { return task.kind != TaskKind::probe || task.is_launch(); });
    const std::size_t count =
        std::min({tasks.size() / min_tasks_per_worker, platform::count_usable_cores(), max_workers});
    const auto driver = count > 1 ? backend.find_serial_driver() : std::nullopt;
    if (!driver)
        return;
    const Request request{.api = backend.get_info().api, .driver_libraries = {*driver}};
    for (std::size_t first = 0; first < count; ++first) {
        WorkerSlot& slot = slots_.emplace_back();
        for (std::size_t index = first; index < tasks.size(); index += count)
            slot.tasks.push_back(tasks[index]);
        slot.done =
            std::async(std::launch::async, inherit_task_context(&run_slot), std::ref(context), request, std::ref(slot));
    }
}

void WorkerPool::run_slot(WorkerContext& context, const Request& request, WorkerSlot& slot) {
    // If this throws, the broken promise unblocks `claim_tasks`.
    auto devices_promise = std::move(slot.devices_promise);
    WorkerProcess worker(context, request);
    if (worker.get_start_result())
        std::ranges::copy_if(worker.get_start_result()->devices, std::back_inserter(slot.devices),
                             [](const Device& device) { return has_type(device, DeviceType::cpu); });
    devices_promise.set_value(slot.devices);
    std::vector<DeviceTaskQueue> queues;
    for (Device& device : slot.devices)
        queues.push_back({.backend = &context.registry->get_backend(request.api),
                          .device = &device,
                          .request = request,
                          .tasks = slot.tasks});
    measure_concurrently(context, worker, queues);
}

void WorkerPool::claim_tasks(std::span<DeviceTaskQueue> queues) {
    for (WorkerSlot& slot : slots_) {
        const std::vector<Device> devices = slot.devices_future.get();
        for (DeviceTaskQueue& queue : queues) {
            if (!find_device_index(devices, *queue.device))
                continue;
            claimed_queues_.emplace_back(&queue, &slot);
            std::erase_if(queue.tasks, [&](const Task& task) {
                return std::ranges::any_of(slot.tasks,
                                           [&](const Task& claimed_task) { return claimed_task.is_same_task(task); });
            });
        }
    }
}

void WorkerPool::collect_results() {
    for (WorkerSlot& slot : slots_)
        slot.done.get();
    for (const auto& [queue, slot] : claimed_queues_) {
        const Device& matching_device = slot->devices.at(find_device_index(slot->devices, *queue->device).value());
        if (get_launch_outcome(*queue->device) != Outcome::pass) {
            for (const Task& task : slot->tasks)
                task.record_result(*queue->device, {Outcome::not_run, "launch did not pass"});
        } else if (get_launch_outcome(matching_device) == Outcome::pass) {
            for (const Task& task : slot->tasks)
                task.record_result(*queue->device, *task.find_result(matching_device));
        } else {
            DeviceTaskQueue retry_queue{
                .backend = queue->backend, .device = queue->device, .request = queue->request, .tasks = slot->tasks};
            measure_sequentially(*context_, retry_queue);
        }
    }
}

} // namespace gpuprobe
