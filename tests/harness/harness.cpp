#include "harness/harness.hpp"

#include "platform/platform.hpp"

#include <nlohmann/json.hpp>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace gpuprobe::test {
namespace {

std::vector<char*> to_c_strings(Strings& strings) {
    std::vector<char*> pointers(strings.size() + 1);
    std::ranges::transform(strings, pointers.begin(), [](std::string& text) { return text.data(); });
    return pointers;
}

void set_variables(const Environment& overrides) {
    for (const auto& [name, value] : overrides)
        // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread runs
        value == unset ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1);
}

void expect_entry(const RunResult& run, int exit_code, const char* key, const std::string& code,
                  const Strings& values) {
    INFO(truncate_text(run.get_output(), 4000));
    CAPTURE(key, code, values);
    CHECK(run.exit_code == exit_code);
    const auto document = nlohmann::json::parse(run.out);
    const bool has_entry = std::ranges::any_of(document.at(key), [&](const nlohmann::json& entry) {
        std::string fields;
        for (const auto& field : entry)
            fields += field.is_string() ? field.get<std::string>() + '\n' : "";
        return entry.at("code") == code &&
               std::ranges::all_of(values, [&](const std::string& value) { return fields.contains(value); });
    });
    CHECK(has_entry);
}

} // namespace

Environment operator+(Environment first, const Environment& second) {
    for (const auto& [name, value] : second)
        first[name] = value;
    return first;
}

Strings operator+(Strings first, const Strings& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

std::string get_source_path(std::string_view relative) {
    return format_text(
        "{}/{}", platform::get_environment_variable("GPUPROBE_TEST_SOURCE").value_or(GPUPROBE_SOURCE_DIR), relative);
}

std::string get_build_path(std::string_view relative) {
    const fs::path own_build = platform::get_executable_path().parent_path().parent_path();
    return fs::path(platform::get_environment_variable("GPUPROBE_TEST_BUILD").value_or(own_build)) / relative;
}

std::string get_cli_path() {
    return platform::get_environment_variable("GPUPROBE_TEST_CLI").value_or(get_build_path("gpuprobe"));
}

bool is_windows_cli() {
    return get_cli_path().ends_with(".exe");
}

void skip_unless_system_libc() {
    if (platform::get_environment_variable("GPUPROBE_TEST_OTHER_LIBC"))
        SKIP("the CLI runs on a C library that cannot load this system's libraries");
}

void skip_unless_installed(const std::string& program) {
    if (program.contains('/') ? !fs::exists(program)
                              : run_program({"sh", "-c", "command -v \"$0\"", program}).exit_code != 0)
        SKIP(program << " is not installed");
}

std::string read_file(const fs::path& file) {
    return (std::ostringstream() << std::ifstream(file, std::ios::binary).rdbuf()).str();
}

std::string repeat_text(const std::string& text, std::size_t count) {
    return join(Strings(count, text), "");
}

TemporaryDirectory::TemporaryDirectory(std::string_view name) {
    std::string pattern = fs::temp_directory_path() / format_text("{}-XXXXXX", name);
    if (mkdtemp(pattern.data()) == nullptr)
        throw std::system_error(errno, std::generic_category(), "mkdtemp " + pattern);
    root_ = pattern;
}

TemporaryDirectory::~TemporaryDirectory() {
    std::error_code error;
    fs::remove_all(root_, error);
}

std::string TemporaryDirectory::get_path(std::string_view relative) const {
    return relative.empty() ? root_ : root_ / relative;
}

std::string TemporaryDirectory::write_file(std::string_view relative, std::string_view content) const {
    fs::create_directories((root_ / relative).parent_path());
    std::ofstream(root_ / relative, std::ios::binary) << content;
    return get_path(relative);
}

ScopedEnvironment::ScopedEnvironment(const Environment& overrides) {
    for (const auto& [name, value] : overrides)
        saved_values_[name] = platform::get_environment_variable(name).value_or(unset);
    set_variables(overrides);
}

ScopedEnvironment::~ScopedEnvironment() {
    set_variables(saved_values_);
}

std::string RunResult::get_value(const std::string& pointer) const {
    const auto document = nlohmann::json::parse(out);
    const nlohmann::json::json_pointer json_pointer(pointer);
    if (!document.contains(json_pointer))
        return "missing";
    return document.at(json_pointer).is_string() ? document.at(json_pointer).get<std::string>()
                                                 : document.at(json_pointer).dump();
}

RunResult run_program(const Strings& command, const Environment& overrides) {
    const platform::Variables inherited = platform::get_environment_variables();
    Strings entries;
    for (const auto& [name, value] : Environment(inherited.begin(), inherited.end()) + overrides)
        if (value != unset)
            entries.push_back(format_text("{}={}", name, value));
    Strings arguments = command;
    const TemporaryDirectory output_directory("gpuprobe-run");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, 1, output_directory.get_path("out").c_str(), O_WRONLY | O_CREAT, 0600);
    posix_spawn_file_actions_addopen(&actions, 2, output_directory.get_path("err").c_str(), O_WRONLY | O_CREAT, 0600);
    pid_t child = 0;
    const int error = posix_spawnp(&child, arguments.front().c_str(), &actions, nullptr, to_c_strings(arguments).data(),
                                   to_c_strings(entries).data());
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0)
        throw std::system_error(error, std::generic_category(), arguments.front());
    int status = 0;
    waitpid(child, &status, 0);
    return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
            read_file(output_directory.get_path("out")), read_file(output_directory.get_path("err"))};
}

std::string get_program_output(const Strings& command, const Environment& overrides) {
    const RunResult run = run_program(command, overrides);
    INFO(join(command, " ") << "\n" << run.get_output());
    REQUIRE(run.exit_code == 0);
    return run.out;
}

RunResult run_cli(const Strings& arguments, const Environment& overrides) {
    return run_program((is_windows_cli() ? Strings{"wine", get_cli_path()} : Strings{get_cli_path()}) + arguments,
                       overrides);
}

RunResult run_check(const Strings& arguments, const Environment& overrides) {
    return run_cli(Strings{"check", "--json"} + arguments, overrides);
}

Strings get_unprivileged_prefix() {
    if (geteuid() != 0)
        return {};
    skip_unless_installed("setpriv");
    return {"setpriv", "--bounding-set=-dac_override,-dac_read_search"};
}

void expect_exit(const RunResult& run, int exit_code, const Strings& values) {
    INFO(truncate_text(run.get_output(), 4000));
    CHECK(run.exit_code == exit_code);
    for (const std::string& value : values) {
        CAPTURE(value);
        CHECK(run.get_output().contains(value));
    }
}

void expect_reason(const RunResult& run, int exit_code, const std::string& code, const Strings& values) {
    expect_entry(run, exit_code, "reasons", code, values);
}

void expect_warning(const RunResult& run, int exit_code, const std::string& code, const Strings& values) {
    expect_entry(run, exit_code, "warnings", code, values);
}

void expect_problem(const RunResult& run, const std::string& code, const Strings& values) {
    expect_entry(run, 0, "problems", code, values);
}

Environment make_no_opencl_environment() {
    return {{"OCL_ICD_VENDORS", get_source_path("kernels/nvrtc")}, {"OCL_ICD_FILENAMES", unset}};
}

Environment make_driver_environment(const std::string& name) {
    const Environment files{{"pocl", "/etc/OpenCL/vendors/pocl.icd"},
                            {"rusticl", "/etc/OpenCL/vendors/rusticl.icd"},
                            {"clover", "/etc/OpenCL/vendors/mesa.icd"},
                            {"oclgrind", "/usr/lib/oclgrind/liboclgrind-rt-icd.so"},
                            {"intel", get_source_path(".deps/intel/lib/intel-ocl-cpu/libintelocl.so")}};
    const auto replacement = name == "pocl" ? platform::get_environment_variable("GPUPROBE_TEST_POCL") : std::nullopt;
    if (!replacement)
        skip_unless_system_libc();
    skip_unless_installed(replacement.value_or(files.at(name)));
    return {{"OCL_ICD_VENDORS", replacement.value_or(files.at(name))},
            {"OCL_ICD_FILENAMES", unset},
            {"RUSTICL_ENABLE", "llvmpipe"},
            {"LP_CL", "1"},
            // Drivers leak when they call exit, and LeakSanitizer would replace their exit status.
            {"LSAN_OPTIONS", "detect_leaks=0"},
            {"CUDA_VISIBLE_DEVICES", ""}};
}

Environment make_fake_cuda_environment(const std::string& settings) {
    return make_no_opencl_environment() + Environment{{"LD_LIBRARY_PATH", get_build_path("tests/fake")},
                                                      {"FAKE_CUDA", settings},
                                                      {"CUDA_VISIBLE_DEVICES", unset},
                                                      {"NVIDIA_REQUIRE_CUDA", unset}};
}

} // namespace gpuprobe::test
