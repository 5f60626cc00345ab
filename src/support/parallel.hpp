#pragma once

#include "support/task_context.hpp"

#include <atomic>
#include <cstddef>
#include <functional>
#include <future>
#include <memory>
#include <system_error>

namespace gpuprobe {

/// Calls `function` with each index below `count`, on a bounded number of threads, including the caller's.
void run_in_parallel(std::size_t count, const std::function<void(std::size_t)>& function);
/// Takes each additional thread from `idle_thread_count`, which concurrent and nested calls may share.
void run_in_parallel(std::size_t count, const std::function<void(std::size_t)>& function,
                     std::atomic<std::size_t>& idle_thread_count);

/// Runs `function` on a new thread, or on the thread that reads the result if no thread can be created.
template <class Function>
auto start_task(Function function) {
    // std::async moves its argument before it creates the thread, so its own fallback runs a moved-from function.
    const auto call =
        inherit_task_context([shared = std::make_shared<Function>(std::move(function))] { return (*shared)(); });
    try {
        return std::async(std::launch::async, call);
    } catch (const std::system_error&) {
        return std::async(std::launch::deferred, call);
    }
}

} // namespace gpuprobe
