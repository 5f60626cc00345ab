#include "api/described_trials.hpp"

#include "evaluate/device_builds.hpp"
#include "evaluate/evaluate_path.hpp"
#include "evaluate/name_candidates.hpp"
#include "model/device_identity.hpp"
#include "support/parallel.hpp"
#include "support/ranges.hpp"

#include <algorithm>
#include <functional>
#include <tuple>

namespace gpuprobe {
namespace {

// Visits the tasks of `device`, or those of each product that its name can mean, with the suffix for their hashes.
void for_each_described_task(const Rules& rules, const Report& report, const Device& device,
                             const std::function<void(const Task&, const Device&, const std::string&)>& visit) {
    const auto visit_tasks = [&](const Device& candidate, const std::string& hash_suffix) {
        std::optional<Rules> specialized;
        if (!rules.option_rules.empty())
            specialized = specialize_rules(rules, DeviceEvaluator(rules, report, candidate));
        for (const Task& task : specialized ? specialized->trials : rules.trials)
            visit(task, candidate, hash_suffix);
    };
    const std::vector<Device> candidates = list_candidate_devices(rules, report, device);
    if (candidates.empty())
        visit_tasks(device, "");
    for (const Device& candidate : candidates)
        visit_tasks(candidate, get_candidate_trial_suffix(candidate));
}

// `Rules::library_path` also has the directories of inspected binaries, whose host code must not be loaded.
std::vector<std::filesystem::path> get_compiler_library_path(const CompiledRequirements& compiled, const Path& path) {
    std::vector<std::filesystem::path> directories = compiled.get_options().library_path;
    append_range(directories, path.library_path);
    return directories;
}

// What a result is recorded under, without the source, which a matrix would copy for each machine.
Task copy_trial_key(const Task& task, const std::string& hash_suffix = {}) {
    Task key;
    std::tie(key.kind, key.name, key.options, key.hash) = std::tie(task.kind, task.name, task.options, task.hash);
    key.hash += hash_suffix;
    return key;
}

// A worker compiles one kernel at a time, because NVRTC serializes part of a compilation within a process.
// Several queues for each worker balance the load.
std::vector<DeviceTaskQueue> partition_queues(std::span<const DeviceTaskQueue> queues, std::size_t max_task_count) {
    std::vector<DeviceTaskQueue> partitions;
    for (const DeviceTaskQueue& queue : queues)
        for (std::size_t index = 0; index < queue.tasks.size(); ++index) {
            if (index % max_task_count == 0)
                partitions.push_back({queue.backend, queue.device, queue.request, {}});
            partitions.back().tasks.push_back(queue.tasks[index]);
        }
    return partitions;
}

} // namespace

DescribedTrialRunner::DescribedTrialRunner(CompiledRequirements& compiled, RunnerOptions options)
    : compiled_(&compiled), context_(compiled.get_registry(), std::move(options)) {
    for (const Backend* backend : compiled.get_registry().backends)
        if (auto compiler = backend->create_cross_compiler(context_))
            compilers_[backend->get_info().api] = std::move(compiler);
}

void DescribedTrialRunner::add_trials(std::span<Report> reports) {
    std::vector<Report*> undecided;
    for (Report& report : reports)
        if (report.described)
            undecided.push_back(&report);
    const auto has_kernels = [](const Path& path) { return !path.kernels.empty(); };
    const std::span<const Path> features = compiled_->get_features();
    for (std::size_t index = 0; index < features.size() && !undecided.empty(); ++index)
        for (const auto& [api, compiler] : compilers_)
            if (has_kernels(features[index]))
                add_path_trials(features[index], compiled_->get_feature_rules(index, api), undecided);
    const std::span<const Path> paths = compiled_->get_paths();
    // Like evaluation, this reads a path only if no earlier path is supported.
    for (std::size_t index = 0; !undecided.empty() && std::ranges::any_of(paths.subspan(index), has_kernels); ++index) {
        if (has_kernels(paths[index]))
            add_path_trials(paths[index], compiled_->get_rules(index), undecided);
        std::erase_if(undecided, [&](const Report* report) {
            return !compiled_->get_options().per_device &&
                   evaluate_path(compiled_->get_rules(index), *report).verdict.status == Status::supported;
        });
    }
}

void DescribedTrialRunner::add_path_trials(const Path& path, const Rules& rules, std::span<Report* const> reports) {
    struct Consumer {
        Device* device;
        Task task;
        std::string hash_suffix;
        const Device* target;
        std::string assumption;
    };
    const std::scoped_lock lock(mutex_);

    const auto library_path = get_compiler_library_path(*compiled_, path);
    std::vector<Consumer> consumers;
    std::vector<DeviceTaskQueue> pending;
    const auto plan_task = [&](Api api, Device& device, const Task& task, const Device& candidate,
                               const std::string& hash_suffix) {
        const auto compilation = compilers_.at(api)->plan_compilation(task, candidate, library_path);
        if (compilation && !*compilation)
            copy_trial_key(task, hash_suffix).record_result(device, compilation->error());
        if (!compilation || !*compilation)
            return;
        const auto& [request, assumption] = **compilation;
        Device& target = targets_[encode_message(request)];
        target.facts = request.described_device;
        consumers.push_back({&device, copy_trial_key(task), hash_suffix, &target, assumption});
        if (task.find_result(target) != nullptr)
            return;
        task.record_result(target, {});
        auto queue = std::ranges::find(pending, &target, &DeviceTaskQueue::device);
        if (queue == pending.end())
            queue = pending.insert(queue, {&compiled_->get_registry().get_backend(api), &target, request, {}});
        queue->tasks.push_back(task);
    };
    for (Report* report : reports) {
        if (evaluate_path(rules, *report).verdict.status == Status::unsupported)
            continue;
        for (Device& device : report->devices)
            if (const auto api = find_api(device); api && compilers_.contains(*api))
                for_each_described_task(rules, *report, device, std::bind_front(plan_task, *api, std::ref(device)));
    }
    compile_pending_tasks(pending);
    for (const auto& [device, task, hash_suffix, target, assumption] : consumers) {
        const Result& result = *task.find_result(*target);
        copy_trial_key(task, hash_suffix)
            .record_result(*device, result.outcome == Outcome::pass ? Result{Outcome::pass, assumption} : result);
    }
}

void DescribedTrialRunner::compile_pending_tasks(std::span<const DeviceTaskQueue> pending) {
    constexpr std::size_t max_worker_count = 16;
    const std::size_t worker_count = std::clamp<std::size_t>(platform::count_usable_cores(), 1, max_worker_count);
    std::size_t task_count = 0;
    for (const DeviceTaskQueue& queue : pending)
        task_count += queue.tasks.size();
    const std::vector<DeviceTaskQueue> partitions = partition_queues(pending, (task_count / (4 * worker_count)) + 1);
    std::mutex result_mutex;
    std::size_t completed_count = 0;
    std::atomic<std::size_t> idle_thread_count = worker_count - 1;
    const auto compile_partition = [&](std::size_t index) {
        const DeviceTaskQueue& partition = partitions[index];
        Device results;
        DeviceTaskQueue queue = partition;
        queue.device = &results;
        measure_sequentially(context_, queue);
        const std::scoped_lock lock(result_mutex);
        for (const Task& task : partition.tasks)
            if (const Result* result = task.find_result(results))
                task.record_result(*partition.device, *result);
        completed_count += partition.tasks.size();
        if (context_.options.progress)
            context_.options.progress("compiling kernels", static_cast<std::int64_t>(completed_count),
                                      static_cast<std::int64_t>(task_count));
    };
    run_in_parallel(partitions.size(), compile_partition, idle_thread_count);
}

} // namespace gpuprobe
