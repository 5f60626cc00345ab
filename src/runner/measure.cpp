#include "runner/measure.hpp"

#include "backend/caller_limits.hpp"
#include "model/facts.hpp"
#include "model/probes.hpp"
#include "support/parallel.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace gpuprobe {
namespace {

using Kind = WorkerExit::Kind;

void skip_remaining_tasks(DeviceTaskQueue& queue, const std::string& detail, Cause cause = Cause::none) {
    if (const Task launch = Task::make_probe_task(launch_probe); launch.find_result(*queue.device) == nullptr)
        queue.tasks.push_back(launch);
    for (const Task& task : queue.tasks)
        task.record_result(*queue.device, {Outcome::not_run, detail, cause});
    queue.tasks.clear();
    queue.is_finished = true;
}

// A driver that lacks a resource often fails without a diagnostic.
Result classify_resource_failure(const DeviceTaskQueue& queue, const Task& task, Result result) {
    const bool uses_compiler = queue.backend->get_info().compiles_probes() && !task.is_allocation();
    const bool has_failed = result.outcome == Outcome::unsupported || result.outcome == Outcome::crashed;
    // No compiler should reject launch, so a diagnostic does not explain that.
    const bool has_cause =
        result.cause != Cause::none && (!task.is_launch() || result.cause != Cause::trial_unsupported);
    const bool may_lack_resource = result.outcome == Outcome::crashed || queue.backend->get_info().compiles_probes() ||
                                   task.is_launch() || !task.library.name.empty();
    const bool is_unexplained =
        (has_failed && !has_cause && may_lack_resource) || (task.is_launch() && result.cause == Cause::device_busy);
    // PoCL 7 reports success for a kernel that it could not link, and does not run it.
    const bool may_be_build_failure =
        uses_compiler && (is_unexplained || (task.is_launch() && result.outcome == Outcome::wrong_result));
    if (const auto full_directory = may_be_build_failure ? platform::find_full_scratch_directory() : std::nullopt)
        return {
            Outcome::busy,
            format_text("no disk space for the compiler's files in {}: {}", to_utf8(*full_directory), result.detail),
            Cause::disk_full};
    if (const auto environment_error =
            may_be_build_failure ? queue.backend->check_build_environment(*queue.device) : std::nullopt)
        return {Outcome::not_run, format_text("{}: {}", *environment_error, result.detail), Cause::build_environment};
    if (result.cause == Cause::resource_limit)
        result.detail = add_resource_limits(result.detail);
    else if (result.cause == Cause::trial_unsupported)
        result.cause = Cause::none;
    return is_unexplained ? find_caller_limit(result.detail).value_or(result) : result;
}

void remove_task(DeviceTaskQueue& queue, const Task& task) {
    std::erase_if(queue.tasks, [&](const Task& other) { return other.is_same_task(task); });
    queue.is_finished = queue.tasks.empty();
}

void record_result(DeviceTaskQueue& queue, const Task& task, const Result& reported_result) {
    const Result result = classify_resource_failure(queue, task, reported_result);
    task.record_result(*queue.device, result);
    remove_task(queue, task);
    if (task.is_launch() && result.outcome != Outcome::pass)
        skip_remaining_tasks(queue, "launch did not pass");
    else if (result.outcome == Outcome::timed_out)
        skip_remaining_tasks(queue, format_text("{} timed out first", task.name));
}

Result to_result(const WorkerExit& worker_exit) {
    return {worker_exit.kind == Kind::timed_out ? Outcome::timed_out : Outcome::crashed, worker_exit.text};
}

// An isolated task is the last of a sequential batch.
std::vector<Task> select_batch_tasks(std::span<const Task> pending_tasks, bool is_sequential) {
    std::vector<Task> tasks{Task::make_probe_task(launch_probe)};
    for (const Task& task : pending_tasks) {
        if (!task.is_isolated || is_sequential)
            tasks.push_back(task);
        if (task.is_isolated && is_sequential)
            break;
    }
    return tasks;
}

Result make_unlisted_result(const Inventory& inventory) {
    return {inventory.state == BackendState::unknown ? Outcome::busy : Outcome::crashed,
            "the device is no longer listed", inventory.cause};
}

void handle_event(WorkerContext& context, WorkerProcess& worker, DeviceTaskQueue& queue, const Task& task,
                  const Event& event) {
    if (event.kind == Event::Kind::progress && context.options.progress) {
        context.options.progress(format_text("{}: {}", queue.device->id, task.name), event.done, event.total);
    } else if (event.kind == Event::Kind::result) {
        for (const auto& [name, value] : event.measured_facts)
            queue.device->facts[name] = value;
        record_result(queue, task, event.result);
    } else if (event.kind == Event::Kind::claim && task.needs_claim) {
        const ClaimReply reply = queue.claim_task(task);
        if (reply == ClaimReply::skip)
            remove_task(queue, task);
        worker.send_reply(encode_message(reply));
    } else if (event.kind == Event::Kind::program && task.keeps_program) {
        queue.programs->add_part(*queue.device, task, event);
    }
}

// Returns the worker's exit if it cannot be attributed to a task.
std::optional<WorkerExit> run_batch(WorkerContext& context, WorkerProcess& worker, std::span<DeviceTaskQueue> queues,
                                    bool is_sequential, bool is_last_attempt) {
    TaskBatch batch{.is_sequential = is_sequential, .assignments = {}};
    std::vector<DeviceTaskQueue*> assigned_queues;
    for (DeviceTaskQueue& queue : queues) {
        const auto index = find_device_index(worker.get_start_result()->devices, *queue.device);
        if (!index) {
            record_result(queue, Task::make_probe_task(launch_probe), make_unlisted_result(*worker.get_start_result()));
            continue;
        }
        batch.assignments.emplace_back(*index, select_batch_tasks(queue.tasks, is_sequential));
        assigned_queues.push_back(&queue);
    }
    const Task* running_task = nullptr;

    WorkerExit worker_exit = worker.execute_batch(batch, [&](const Event& event) {
        const Task& task = batch.assignments[event.assignment].tasks[event.task];
        running_task = event.kind == Event::Kind::begin || event.kind == Event::Kind::progress ? &task : nullptr;
        DeviceTaskQueue& queue = *assigned_queues[event.assignment];
        handle_event(context, worker, queue, task, event);
        if (event.kind == Event::Kind::result && queue.progress)
            queue.progress->complete_task(task);
    });
    if (worker_exit.kind == Kind::done)
        return std::nullopt;
    if (is_sequential && worker_exit.is_caller_limit()) {
        if (worker_exit.kind == Kind::max_timeout_reached && running_task != nullptr && !running_task->is_launch())
            record_result(queues.front(), *running_task, {Outcome::timed_out, worker_exit.text});
        else
            skip_remaining_tasks(queues.front(), worker_exit.text, Cause::resource_limit);
        return std::nullopt;
    }
    if (!is_sequential || running_task == nullptr || !worker_exit.is_driver_failure() ||
        (worker_exit.requires_confirmation() && !is_last_attempt))
        return worker_exit;
    record_result(*assigned_queues.front(), *running_task, to_result(worker_exit));
    return std::nullopt;
}

} // namespace

std::optional<std::size_t> find_device_index(std::span<const Device> devices, const Device& requested) {
    const auto match = std::ranges::find_if(devices, [&](const Device& device) {
        return is_same_logical_device(get_identity(device), get_identity(requested));
    });
    if (match == devices.end())
        return std::nullopt;
    return static_cast<std::size_t>(match - devices.begin());
}

Outcome get_launch_outcome(const Device& device) {
    const Result* result = Task::make_probe_task(launch_probe).find_result(device);
    return result != nullptr ? result->outcome : Outcome::not_run;
}

void measure_concurrently(WorkerContext& context, WorkerProcess& worker, std::span<DeviceTaskQueue> queues) {
    // With at most one task to overlap, sequential mode is as fast and attributes a crash without a retry.
    const bool is_sequential =
        queues.size() == 1 && !queues.front().request.has_preloads() &&
        queues.front().tasks.size() <= (queues.front().backend->get_info().compiles_probes() ? 0U : 1U);
    if (worker.get_start_result())
        run_batch(context, worker, queues, is_sequential, false);
    run_in_parallel(queues.size(), [&](std::size_t index) { measure_sequentially(context, queues[index]); });
}

void measure_sequentially(WorkerContext& context, DeviceTaskQueue& queue) {
    queue.request.remove_preloads();
    for (int attempt_count = 0; !queue.is_finished;) {
        WorkerProcess worker(context, queue.request);
        if (!worker.get_start_result()) {
            if (const WorkerExit& worker_exit = worker.get_start_result().error(); worker_exit.is_driver_failure())
                record_result(queue, Task::make_probe_task(launch_probe), to_result(worker_exit));
            else
                skip_remaining_tasks(queue, worker_exit.text,
                                     worker_exit.is_caller_limit() ? Cause::resource_limit : Cause::none);
            return;
        }
        const std::size_t task_count = queue.tasks.size();
        const auto unattributed_exit = run_batch(context, worker, {&queue, 1}, true, attempt_count + 1 == max_attempts);
        attempt_count = queue.tasks.size() < task_count ? 0 : attempt_count + 1;
        if (attempt_count == max_attempts && !queue.is_finished)
            skip_remaining_tasks(queue, unattributed_exit ? unattributed_exit->text : "the worker exited prematurely");
    }
}

} // namespace gpuprobe
