#include "api/background_task.hpp"
#include "api/check.hpp"
#include "model/causes.hpp"
#include "platform/platform.hpp"

#include <gpuprobe/async.hpp>

#include <utility>

namespace gpuprobe {
namespace {

// The task whose progress callback this thread is in.
thread_local const TaskControl* reporting_task = nullptr; // NOLINT(*-avoid-non-const-global-variables)

} // namespace

Verdict make_cancelled_verdict(std::string machine) {
    Verdict::Fields verdict;
    verdict.machine = std::move(machine);
    verdict.reasons.push_back(make_reason(Cause::check_cancelled, Status::unknown, "a completed check",
                                          "the check was cancelled", "Run the check again."));
    return Verdict(std::move(verdict));
}

TaskControl::TaskControl() : context_{stop_source_.get_token(), platform::get_environment_variables()} {}

decltype(Options::progress) TaskControl::track_calls(decltype(Options::progress) progress) const {
    if (!progress)
        return progress;
    return [this, progress = std::move(progress)](auto... arguments) {
        reporting_task = this;
        progress(arguments...);
    };
}

bool TaskControl::is_in_progress_callback() const {
    return reporting_task == this;
}

class AsyncCheck::State : public BackgroundTask<Verdict> {
public:
    using BackgroundTask::BackgroundTask;
};

AsyncCheck::AsyncCheck(Requirements requirements, Options options) {
    auto progress = std::exchange(options.progress, {});
    auto execute_check = [requirements = std::move(requirements), options = std::move(options)](
                             const auto& tracked_progress, const std::stop_token& stop_token) {
        try {
            Options check_options = options;
            check_options.progress = tracked_progress;
            return run_check(requirements, std::move(check_options), stop_token);
        } catch (const std::exception&) {
            if (!stop_token.stop_requested())
                throw;
            return make_cancelled_verdict(options.label);
        }
    };
    state_ = std::make_unique<State>(std::move(progress), std::move(execute_check));
}

AsyncCheck::AsyncCheck(AsyncCheck&& other) noexcept = default;
AsyncCheck& AsyncCheck::operator=(AsyncCheck&& other) noexcept = default;
AsyncCheck::~AsyncCheck() = default;

Verdict AsyncCheck::get_verdict() const {
    return state_->get_result();
}

bool AsyncCheck::wait_for_seconds(double seconds) const {
    return state_->wait_for(seconds);
}

void AsyncCheck::cancel() {
    state_->cancel();
}

AsyncCheck check_async(const Requirements& requirements, const Options& options) {
    return {requirements, options};
}

} // namespace gpuprobe
