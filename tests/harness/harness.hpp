#pragma once

#include "support/text.hpp"

#include <gpuprobe/gpuprobe.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <algorithm>
#include <array>
#include <map>

namespace gpuprobe::test {

namespace fs = std::filesystem;
using Catch::Matchers::ContainsSubstring;
using Strings = std::vector<std::string>;
/// The value `unset` removes a variable.
using Environment = std::map<std::string, std::string>;
inline constexpr const char* unset = "\1";

Environment operator+(Environment first, const Environment& second);
Strings operator+(Strings first, const Strings& second);

std::string get_source_path(std::string_view relative);
std::string get_build_path(std::string_view relative);
/// The executable under test: GPUPROBE_TEST_CLI, or else this build's.
std::string get_cli_path();
bool is_windows_cli();
/// Skips a test that needs this system's own drivers, if the CLI runs on another C library: see on_old_glibc.sh.
void skip_unless_system_libc();
/// Skips the test unless `program`, a command name or a path, exists.
void skip_unless_installed(const std::string& program);

std::string read_file(const fs::path& file);
std::string repeat_text(const std::string& text, std::size_t count);

/// The default `name` has a space and a non-ASCII letter, to test path handling.
class TemporaryDirectory {
public:
    explicit TemporaryDirectory(std::string_view name = "gpuprobe t\xC3\xA9st");
    TemporaryDirectory(const TemporaryDirectory&) = delete;
    TemporaryDirectory(TemporaryDirectory&&) = delete;
    TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
    TemporaryDirectory& operator=(TemporaryDirectory&&) = delete;
    ~TemporaryDirectory();

    [[nodiscard]] std::string get_path(std::string_view relative = "") const;
    /// Creates parent directories, and returns the file's path.
    // NOLINTNEXTLINE(modernize-use-nodiscard): most callers ignore the path
    std::string write_file(std::string_view relative, std::string_view content) const;

private:
    fs::path root_;
};

/// Sets this process's own environment, which its workers inherit.
class ScopedEnvironment {
public:
    explicit ScopedEnvironment(const Environment& overrides);
    ScopedEnvironment(const ScopedEnvironment&) = delete;
    ScopedEnvironment(ScopedEnvironment&&) = delete;
    ScopedEnvironment& operator=(const ScopedEnvironment&) = delete;
    ScopedEnvironment& operator=(ScopedEnvironment&&) = delete;
    ~ScopedEnvironment();

private:
    Environment saved_values_;
};

struct RunResult {
    int exit_code = 0; ///< 128 plus the signal number if a signal terminated the process.
    std::string out;
    std::string err;

    /// The value at a JSON pointer in `out`: a string unquoted, any other type as JSON, or "missing".
    [[nodiscard]] std::string get_value(const std::string& pointer) const;
    [[nodiscard]] Report parse_report() const { return Report::from_json(out); }
    [[nodiscard]] std::string get_output() const { return out + err; }
};

RunResult run_program(const Strings& command, const Environment& overrides = {});
/// Returns stdout. Fails the test unless the exit code is 0.
std::string get_program_output(const Strings& command, const Environment& overrides = {});
RunResult run_cli(const Strings& arguments, const Environment& overrides = {});
/// Runs `gpuprobe check --json` with `arguments`.
RunResult run_check(const Strings& arguments, const Environment& overrides = {});
/// The command prefix that makes file permissions apply, also to root.
Strings get_unprivileged_prefix();

// In these assertions, `values` are names, numbers, options and paths. They must never be words of a message.

/// Asserts the exit code, and that stdout or stderr contains each of `values`.
void expect_exit(const RunResult& run, int exit_code, const Strings& values = {});
/// Asserts the exit code, and that the JSON output has a reason with `code` whose fields contain each of `values`.
void expect_reason(const RunResult& run, int exit_code, const std::string& code, const Strings& values = {});
/// As `expect_reason`, for a verdict's warnings.
void expect_warning(const RunResult& run, int exit_code, const std::string& code, const Strings& values = {});
/// As `expect_reason`, for the problems of a report that was written with exit code 0.
void expect_problem(const RunResult& run, const std::string& code, const Strings& values = {});

/// Selects one real OpenCL driver: pocl, rusticl, clover, oclgrind or intel. Skips the test if it is not installed.
Environment make_driver_environment(const std::string& name);
Environment make_no_opencl_environment();
/// Selects the fake libcuda and NVML, with FAKE_CUDA=`settings`, and no OpenCL driver.
Environment make_fake_cuda_environment(const std::string& settings);

} // namespace gpuprobe::test
