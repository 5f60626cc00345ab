#pragma once

#include <stop_token>
#include <string>
#include <utility>
#include <vector>

namespace gpuprobe {

/// What all threads of an asynchronous call share, so that long loops and system queries need no parameter for it.
struct TaskContext {
    std::stop_token stop_token;
    /// The environment at the start of the call. Reading the process's own would race with the caller's `setenv`.
    std::vector<std::pair<std::string, std::string>> environment;
};

/// Sets the context of this thread.
class ScopedTaskContext {
public:
    /// `context` may be null. It must outlive this object, and the threads that inherit it.
    explicit ScopedTaskContext(const TaskContext* context);
    ScopedTaskContext(const ScopedTaskContext&) = delete;
    ScopedTaskContext(ScopedTaskContext&&) = delete;
    ScopedTaskContext& operator=(const ScopedTaskContext&) = delete;
    ScopedTaskContext& operator=(ScopedTaskContext&&) = delete;
    ~ScopedTaskContext();

private:
    const TaskContext* previous_;
};

/// Null outside an asynchronous call.
const TaskContext* find_task_context();

/// Wraps `function`, so that another thread runs it with this thread's context.
template <class Function>
auto inherit_task_context(Function function) {
    return [function = std::move(function), context = find_task_context()](auto&&... arguments) {
        const ScopedTaskContext scope(context);
        return function(std::forward<decltype(arguments)>(arguments)...);
    };
}

/// Throws a `std::system_error`, which readers do not take for corrupt input, if a stop was requested.
void throw_if_cancelled(const std::stop_token& stop_token);
/// The same, for this thread's context.
void throw_if_cancelled();

} // namespace gpuprobe
