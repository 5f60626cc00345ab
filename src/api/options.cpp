#include "api/options.hpp"

#include "model/selection.hpp"
#include "runner/locate_worker.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace gpuprobe {

CompiledRequirements compile_requirements(const Requirements& requirements, const Options& options, bool is_live) {
    if (options.timeout.count() <= 0 || (options.need && options.need->count < 1))
        throw_error("timeout and need must be greater than 0");
    RuleOptions resolved{.api = options.api,
                         .selectors = {},
                         .type = options.type,
                         .need = options.need,
                         .health = options.health,
                         .is_live = is_live,
                         .per_device = options.per_device,
                         .probe_options = options.cl_options,
                         .library_path = options.library_path,
                         .progress = options.progress};
    std::ranges::transform(options.devices, std::back_inserter(resolved.selectors), parse_selector);
    return {requirements.paths(), requirements.get_features(), requirements.get_state().issues, std::move(resolved)};
}

RunnerOptions resolve_runner_options(const Options& options, const std::stop_token& stop_token) {
    // A longer timeout could overflow a deadline.
    constexpr std::chrono::milliseconds max_timeout = std::chrono::years(1);
    return {.worker = locate_worker(options.worker),
            .timeout = std::min(options.timeout, max_timeout),
            .max_age = options.max_age,
            .reads_cache = !options.health,
            .keeps_programs = options.keep_programs,
            .progress = options.progress,
            .stop_token = stop_token};
}

ProgressCallback serialize_calls(ProgressCallback progress) {
    if (!progress)
        return progress;
    return [progress = std::move(progress), mutex = std::make_shared<std::mutex>()](
               std::string_view operation, std::int64_t completed, std::int64_t total) {
        const std::scoped_lock lock(*mutex);
        progress(operation, completed, total);
    };
}

} // namespace gpuprobe
