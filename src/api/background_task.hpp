#pragma once

#include "support/task_context.hpp"

#include <gpuprobe/options.hpp>
#include <gpuprobe/verdict.hpp>

#include <algorithm>
#include <future>
#include <stop_token>
#include <thread>

namespace gpuprobe {

Verdict make_cancelled_verdict(std::string machine);

/// The part of `BackgroundTask` that does not depend on its result.
class TaskControl {
public:
    /// Copies the environment.
    TaskControl();

    [[nodiscard]] const TaskContext& get_context() const { return context_; }
    /// Wraps `progress`, unless it is empty, so that `is_in_progress_callback` can detect its calls.
    [[nodiscard]] decltype(Options::progress) track_calls(decltype(Options::progress) progress) const;
    /// Waiting for the task would then deadlock.
    [[nodiscard]] bool is_in_progress_callback() const;
    void request_stop() { stop_source_.request_stop(); }

private:
    std::stop_source stop_source_;
    TaskContext context_;
};

/// Runs a function on its own thread. Destruction requests a stop, and joins the thread.
template <class Value>
class BackgroundTask {
public:
    /// `function` takes the wrapped `progress` and a stop token.
    template <class Function>
    BackgroundTask(decltype(Options::progress) progress, Function function)
        : task_([function = std::move(function), progress = control_.track_calls(std::move(progress)),
                 context = &control_.get_context()] {
              const ScopedTaskContext scope(context);
              return function(progress, context->stop_token);
          }),
          result_(task_.get_future()) {
        try {
            thread_ = std::jthread(std::ref(task_));
        } catch (const std::system_error&) {
            // At the caller's process limit no worker starts either, which the result reports.
            task_();
        }
    }

    BackgroundTask(const BackgroundTask&) = delete;
    BackgroundTask(BackgroundTask&&) = delete;
    BackgroundTask& operator=(const BackgroundTask&) = delete;
    BackgroundTask& operator=(BackgroundTask&&) = delete;
    ~BackgroundTask() { request_cancel(); }

    [[nodiscard]] const Value& get_result() const { return result_.get(); }

    [[nodiscard]] bool wait_for(double seconds) const {
        // A longer timeout could overflow the deadline.
        constexpr double max_seconds = 1e8;
        const std::chrono::duration<double> timeout(seconds > 0 ? std::min(seconds, max_seconds) : 0);
        return result_.wait_for(timeout) == std::future_status::ready;
    }

    void request_cancel() { control_.request_stop(); }

    void cancel() {
        request_cancel();
        if (!control_.is_in_progress_callback())
            result_.wait();
    }

private:
    TaskControl control_;
    std::packaged_task<Value()> task_;
    std::shared_future<Value> result_;
    std::jthread thread_;
};

} // namespace gpuprobe
