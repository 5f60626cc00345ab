#include "runner/prober.hpp"

#include "backend/caller_limits.hpp"
#include "format/redaction.hpp"
#include "model/facts.hpp"
#include "model/names.hpp"
#include "model/probes.hpp"
#include "model/selection.hpp"
#include "runner/build_pool.hpp"
#include "runner/worker_pool.hpp"
#include "support/parallel.hpp"
#include "support/quantity.hpp"
#include "support/ranges.hpp"
#include "support/task_context.hpp"

#include <algorithm>

namespace gpuprobe {
namespace {

bool is_pending(const Task& task, const Device& device) {
    const Result* result = task.find_result(device);
    return result == nullptr || result->outcome == Outcome::not_run || result->outcome == Outcome::busy;
}

bool is_selected(const SelectionResult& selected, const Device& device) {
    return std::ranges::contains(selected.devices, device.id, &Device::id);
}

Problem make_worker_problem(const BackendInfo& backend, const WorkerExit& worker_exit) {
    if (worker_exit.is_caller_limit())
        return make_limit_problem(backend, worker_exit.text);
    const std::string message = format_text("{} could not be probed: {}", backend.title, worker_exit.text);
    if (worker_exit.kind == WorkerExit::Kind::killed)
        return {"worker.killed", Scope::environment, message,
                "Retry. If the error persists, check for a memory or time limit on this job."};
    return {worker_exit.kind == WorkerExit::Kind::missing ? "worker.missing" : "worker.version", Scope::environment,
            message,
            "Put the gpuprobe executable of this library's version next to the program (gpuprobe_deploy in CMake), set "
            "its path "
            "in GPUPROBE_WORKER, or call gpuprobe::worker_main first in main."};
}

} // namespace

struct Prober::PlanState {
    const Plan* plan;
    std::latch enumeration_latch;
    std::mutex mutex{};
    Report enumerated{};
    std::shared_future<void> memory_query{};
};

Prober::Prober(const Registry& registry, const RunnerOptions& options)
    : registry_(&registry), context_(registry, options), backends_(registry.backends.size()) {}

void Prober::run_guarded(const Plan& plan, const std::function<void()>& step) {
    const auto fail_backends = [&](const std::exception& error) {
        for (const auto& [api, tasks] : plan.tasks)
            fail_backend(api, error);
    };
    try {
        step();
    } catch (const std::system_error& error) {
        fail_backends(error);
    } catch (const std::bad_alloc& error) {
        fail_backends(error);
    }
}

void Prober::execute_plan(const Plan& plan, TaskSelector select_tasks) {
    select_tasks_ = std::move(select_tasks);
    run_guarded(plan, [&] {
        if (host_.empty())
            host_ = platform::query_host_facts();
        while (discoveries_.size() < registry_->backends.size())
            discoveries_.push_back(registry_->backends[discoveries_.size()]->create_discovery(context_));
        library_key_ = plan.library_key;
        probe_backends(plan);
        retry_busy_devices(plan);
        const Report enumerated = assemble_report();
        for (const auto& discovery : discoveries_)
            discovery->read_missing_facts(enumerated);
    });
    select_tasks_ = {};
}

const BackendInfo& Prober::get_info(Api api) const {
    return registry_->get_backend(api).get_info();
}

void Prober::fail_backend(Api api, const std::exception& error) {
    backends_.at(std::to_underlying(api)).emplace().problems = {
        make_limit_problem(get_info(api), add_resource_limits(error.what()))};
}

void Prober::probe_backends(const Plan& plan) {
    PlanState state{.plan = &plan, .enumeration_latch = std::latch(std::ssize(plan.tasks))};
    if (plan.sources.contains(FactSource::nvml))
        state.memory_query = std::async(std::launch::async, inherit_task_context([&] {
                                            for (const auto& discovery : discoveries_)
                                                discovery->read_facts(FactSource::nvml, plan);
                                        }));
    std::vector<std::future<void>> threads;
    for (const auto& [api, tasks] : plan.tasks) {
        try {
            threads.push_back(std::async(std::launch::async, inherit_task_context([&] { probe_backend(api, state); })));
        } catch (const std::system_error& error) {
            state.enumeration_latch.count_down();
            fail_backend(api, error);
        }
    }
    for (auto& thread : threads)
        thread.get();
    if (state.memory_query.valid())
        state.memory_query.get();
}

void Prober::probe_backend(Api api, PlanState& state) {
    const Plan& plan = *state.plan;
    auto& backend = backends_.at(std::to_underlying(api));
    const Request request = make_request(api, plan, plan.tasks.at(api));
    std::optional<WorkerPool> pool;
    std::optional<WorkerProcess> worker;
    Report enumerated;
    {
        const std::shared_ptr<void> latch_guard(nullptr, [&](void*) { state.enumeration_latch.count_down(); });
        if (!backend && get_info(api).is_passive) {
            backend = diagnose_backend(api, Inventory(), plan.full_diagnostics);
        } else if (!backend) {
            pool.emplace(context_, registry_->get_backend(api), plan);
            backend =
                diagnose_backend(api, worker.emplace(context_, request).get_start_result(), plan.full_diagnostics);
        }
        enumerated.devices = backend->devices;
        const std::scoped_lock lock(state.mutex);
        const auto position = std::ranges::upper_bound(state.enumerated.devices, std::optional(api), {}, find_api);
        state.enumerated.devices.insert(position, enumerated.devices.begin(), enumerated.devices.end());
    }
    // A selector may refer to a device of another API.
    if (!plan.selection.selectors.empty()) {
        state.enumeration_latch.wait();
        enumerated = state.enumerated;
    }
    std::vector<std::future<void>> library_queries;
    for (const FactSource source : {FactSource::toolkit, FactSource::library})
        if (!backend->devices.empty() && plan.sources.contains(source))
            library_queries.push_back(
                start_task([&, source] { discoveries_.at(std::to_underlying(api))->read_facts(source, plan); }));
    std::vector<DeviceTaskQueue> queues = collect_pending_tasks(api, plan, enumerated);
    if (pool)
        pool->claim_tasks(queues);
    // Free memory is read before a probe context reduces it.
    if (const auto memory_query = state.memory_query; memory_query.valid())
        memory_query.wait();
    if (!worker && !queues.empty() && backend->driver_libraries.empty())
        worker.emplace(context_, request);
    for (DeviceTaskQueue& queue : queues)
        if (context_.options.progress)
            queue.progress =
                std::make_shared<TaskProgress>(context_.options, queue.device->id, std::ssize(queue.tasks) + 1);
    BuildPool build_pool(context_, queues);
    if (worker)
        measure_concurrently(context_, *worker, queues);
    else
        run_in_parallel(queues.size(), [&](std::size_t index) { measure_sequentially(context_, queues[index]); });
    build_pool.collect_results();
    if (pool)
        pool->collect_results();
    for (const DeviceTaskQueue& queue : queues)
        if (queue.progress)
            queue.progress->complete_all_tasks();
    for (auto& query : library_queries)
        query.get();
}

Diagnosis Prober::diagnose_backend(Api api, const StartResult& start, bool full_diagnostics) {
    Diagnosis diagnosis;
    if (!start && !start.error().is_driver_failure())
        diagnosis.problems.push_back(make_worker_problem(get_info(api), start.error()));
    else
        diagnosis = discoveries_.at(std::to_underlying(api))->diagnose_start(start, full_diagnostics);
    // A driver that lacks a resource can also fail to load, or return an error.
    if (const auto limit = start && !diagnosis.unexplained_failure.empty()
                               ? find_caller_limit(diagnosis.unexplained_failure)
                               : std::nullopt) {
        if (diagnosis.devices.empty())
            diagnosis = {};
        diagnosis.problems.push_back(make_limit_problem(get_info(api), limit->detail));
    }
    for (std::size_t index = 0; index < diagnosis.devices.size(); ++index)
        diagnosis.devices[index].id = format_text("{}:{}", get_name(api), index);
    if (!start)
        for (Problem& problem : diagnosis.problems)
            problem.api = api;
    return diagnosis;
}

std::vector<DeviceTaskQueue> Prober::collect_pending_tasks(Api api, const Plan& plan, const Report& enumerated) {
    Diagnosis& backend = backends_.at(std::to_underlying(api)).value();
    const SelectionResult selected = select_devices(enumerated, plan.selection);
    std::vector<std::size_t> peers;
    for (const Device* device : selected.devices)
        if (find_api(*device) == api)
            peers.push_back(static_cast<std::size_t>(get_integer_fact(device->facts, "index")));
    std::vector<DeviceTaskQueue> queues;
    // A broken back end decides a check; a full report still measures the working devices.
    if ((backend.state != BackendState::ok && !plan.full_diagnostics) || get_info(api).is_passive)
        return queues;
    for (std::size_t index = 0; index < backend.devices.size(); ++index) {
        Device& device = backend.devices[index];
        const bool is_new = is_pending(Task::make_probe_task(launch_probe), device);
        if (plan.tasks.at(api).empty() || !is_selected(selected, device) ||
            (!is_new && get_launch_outcome(device) != Outcome::pass))
            continue;
        DeviceTaskQueue queue{.backend = &registry_->get_backend(api), .device = &device, .request = {}, .tasks = {}};
        add_pending_tasks(queue, plan.tasks.at(api));
        for (Task& task : queue.tasks)
            task.peers = peers;
        queue.request = make_request(api, plan, queue.tasks);
        if (!backend.driver_libraries.empty())
            queue.request.driver_libraries = {backend.driver_libraries[index]};
        if (is_new || !queue.tasks.empty())
            queues.push_back(std::move(queue));
    }
    return queues;
}

void Prober::add_pending_tasks(DeviceTaskQueue& queue, std::span<const Task> planned_tasks) {
    const Device& device = *queue.device;
    DeviceTasks selected = select_tasks_ ? select_tasks_(host_, device) : DeviceTasks();
    std::vector<Task> tasks;
    std::ranges::copy_if(planned_tasks, std::back_inserter(tasks),
                         [this](const Task& task) { return !select_tasks_ || task.kind != TaskKind::kernel; });
    std::ranges::move(selected.tasks, std::back_inserter(tasks));
    // Identical kernels have one result.
    std::set<std::string> keys;
    for (Task& task : tasks) {
        const bool is_kernel = task.kind == TaskKind::kernel;
        if (task.is_launch() || task.is_allocation() || !is_pending(task, device) ||
            (is_kernel && selected.may_build == Truth::no) ||
            !keys.insert(task.hash.empty() ? task.name : task.hash).second)
            continue;
        task.keeps_program = is_kernel && context_.options.keeps_programs;
        task.needs_claim = is_kernel && selected.may_build == Truth::unknown;
        queue.tasks.push_back(std::move(task));
    }
    queue.programs = &programs_;
    // The first claim follows the probes, so one decision serves all kernels.
    queue.claim_task = [this, &device,
                        may_build = selected.may_build == Truth::yes ? std::optional(true)
                                                                     : std::nullopt](const Task&) mutable {
        if (!may_build)
            may_build = select_tasks_(host_, device).may_build == Truth::yes;
        return *may_build ? ClaimReply::run_remaining : ClaimReply::skip;
    };
}

// In exclusive mode, a probe context of one API makes the GPU busy for the other.
void Prober::retry_busy_devices(const Plan& plan) {
    if (plan.tasks.size() < 2)
        return;
    for (const auto& [api, tasks] : plan.tasks)
        for (DeviceTaskQueue& queue : collect_pending_tasks(api, plan, assemble_report()))
            if (get_launch_outcome(*queue.device) == Outcome::busy)
                measure_sequentially(context_, queue);
}

// One device at a time, and pinned memory once for each driver, because it is host memory.
void Prober::execute_allocations(const Plan& plan, const std::set<std::string>& device_ids) {
    run_guarded(plan, [&] { run_allocations(plan, device_ids); });
}

void Prober::run_allocations(const Plan& plan, const std::set<std::string>& device_ids) {
    const Report enumerated = assemble_report();
    std::vector<DeviceTaskQueue> queues;
    const SelectionResult selected = select_devices(enumerated, plan.selection);
    for (const Device* view : selected.devices) {
        const Api api = find_api(*view).value();
        if (!device_ids.contains(view->id) || enumerated.backends.at(api) != BackendState::ok ||
            get_launch_outcome(*view) != Outcome::pass)
            continue;
        auto& devices = backends_.at(std::to_underlying(api)).value().devices;
        DeviceTaskQueue queue{.backend = &registry_->get_backend(api),
                              .device = &*std::ranges::find(devices, view->id, &Device::id),
                              .request = make_request(api, plan, {}),
                              .tasks = {}};
        for (const Task& task : plan.tasks.at(api)) {
            if (!task.is_allocation() || !is_pending(task, *queue.device))
                continue;
            const auto previous = std::ranges::find_if(queues, [&](const DeviceTaskQueue& earlier) {
                return is_same_driver(get_identity(*earlier.device), get_identity(*view)) &&
                       !is_pending(task, *earlier.device);
            });
            if (task.kind == TaskKind::pinned_memory && previous != queues.end())
                task.record_result(*queue.device, *task.find_result(*previous->device));
            else
                queue.tasks.push_back(task);
        }
        queue.is_finished = queue.tasks.empty();
        measure_sequentially(context_, queues.emplace_back(std::move(queue)));
    }
}

Request Prober::make_request(Api api, const Plan& plan, std::span<const Task> tasks) const {
    const auto needs_compiler = [&](const Task& task) { return registry_->get_backend(api).needs_compiler(task); };
    Request request{
        .api = api, .library_path = plan.library_path, .preloads_compiler = std::ranges::any_of(tasks, needs_compiler)};
    for (const Task& task : tasks)
        if (!task.library.name.empty() && !task.is_isolated)
            request.libraries.push_back(task.library);
    return request;
}

Report Prober::assemble_report() const {
    Report report;
    report.host = host_;
    for (std::size_t index = 0; index < backends_.size(); ++index) {
        if (const auto& backend = backends_[index]) {
            report.backends[registry_->backends[index]->get_info().api] = backend->state;
            append_range(report.devices, backend->devices);
            append_range(report.problems, backend->problems);
        }
    }
    for (const auto& discovery : discoveries_)
        discovery->add_facts(report);
    return report;
}

Report Prober::get_report() const {
    Report report = assemble_report();
    report.time = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now()).time_since_epoch().count();
    for (const auto& discovery : discoveries_)
        discovery->add_problems(report, library_key_);
    if (context_.has_unkillable_worker)
        report.problems.push_back({"worker.stuck", Scope::machine,
                                   "A worker is blocked in the kernel, and may still hold the GPU.",
                                   "Check dmesg, and reboot."});
    // Looking up the user can query a server, so it waits until there is text to redact.
    if (has_free_text(report))
        redact_report(report, platform::query_private_names());
    for (Device& device : report.devices)
        device.facts.erase(std::string(uuid_fact));
    return report;
}

} // namespace gpuprobe
