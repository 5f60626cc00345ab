#pragma once

#include "requirements/compiled_requirements.hpp"

#include "runner/runner_options.hpp"
#include "support/task_context.hpp"

#include <gpuprobe/options.hpp>

namespace gpuprobe {

// `Options` is validated and resolved here, once. Lower layers receive only the resolved values.

struct Requirements::State {
    KnownIssueStore issues;
};

CompiledRequirements compile_requirements(const Requirements& requirements, const Options& options, bool is_live);
RunnerOptions resolve_runner_options(const Options& options, const std::stop_token& stop_token = {});

using ProgressCallback = decltype(Options::progress);
/// Wraps `progress`, unless it is empty, so that one thread calls it at a time.
ProgressCallback serialize_calls(ProgressCallback progress);

/// Parses the value of the flag `name`.
bool parse_boolean(std::string_view name, std::string_view text);

} // namespace gpuprobe
