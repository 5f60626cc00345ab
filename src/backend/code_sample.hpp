#pragma once

// A sample of device code can have megabytes, so its task refers to the file, and the worker reads it.
#include "model/plan.hpp"

namespace gpuprobe {

/// The `device_code` task that loads `sample`; nullopt if it cannot be read.
std::optional<Task> make_code_sample_task(const FileRange& sample);

/// The bytes of `task.code_sample`; nullopt if they cannot be read, or no longer match `task.hash`.
std::optional<std::string> read_code_sample(const Task& task);

} // namespace gpuprobe
