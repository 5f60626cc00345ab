#pragma once

#include <gpuprobe/fleet.hpp>
#include <gpuprobe/options.hpp>
#include <gpuprobe/verdict.hpp>

#include <stop_token>

namespace gpuprobe {

/// `check`. If a stop is requested before the verdict is complete, it ends its workers and throws.
Verdict run_check(const Requirements& requirements, Options options, const std::stop_token& stop_token);
/// `probe`, which stops as `run_check` does.
Report run_probe(const Requirements& requirements, Options options, const std::stop_token& stop_token);
/// `evaluate_fleet`, which stops as `run_check` does.
FleetVerdict run_fleet_check(const Requirements& requirements, const std::vector<std::string>& machines,
                             const Options& options, Keep keep,
                             const std::vector<std::filesystem::path>& excluded_files,
                             const std::stop_token& stop_token);

} // namespace gpuprobe
