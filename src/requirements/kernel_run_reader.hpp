#pragma once

#include <gpuprobe/kernel.hpp>

namespace gpuprobe {

class TomlTable;

/// Reads `run`, its sizes, `args` and `constants` from a kernel's table. File names are relative to `directory`.
void read_run_keys(const TomlTable& table, const std::filesystem::path& directory, Kernel& kernel);

} // namespace gpuprobe
