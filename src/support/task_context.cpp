#include "support/task_context.hpp"

#include <system_error>

namespace gpuprobe {
namespace {

thread_local const TaskContext* current_task_context = nullptr; // NOLINT(*-avoid-non-const-global-variables)

} // namespace

ScopedTaskContext::ScopedTaskContext(const TaskContext* context)
    : previous_(std::exchange(current_task_context, context)) {}

ScopedTaskContext::~ScopedTaskContext() {
    current_task_context = previous_;
}

const TaskContext* find_task_context() {
    return current_task_context;
}

void throw_if_cancelled(const std::stop_token& stop_token) {
    if (stop_token.stop_requested())
        throw std::system_error(std::make_error_code(std::errc::operation_canceled));
}

void throw_if_cancelled() {
    if (current_task_context != nullptr)
        throw_if_cancelled(current_task_context->stop_token);
}

} // namespace gpuprobe
