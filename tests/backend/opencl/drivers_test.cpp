// Five real OpenCL drivers, which differ in features and have real crashes and wrong results.
#include "harness/harness.hpp"

#include <sched.h>

namespace gpuprobe::test {
namespace {

std::string format_kernel_requirements(const std::string& source_file, const std::string& expected) {
    return format_text(R"(type = "cpu"
options = "-DSHIFT=1 -I inc"
kernels = [{{ file = "{}", run = "k", threads = 2, args = [{{ type = "f32", in = [1, 2.5], expect = {}, tolerance = 0.01 }}, {{ type = "u64", value = "0xFFFFFFFFFFFFFFFF" }}] }}])",
                       source_file, expected);
}

} // namespace

TEST_CASE("each real driver gives its own outcomes, and its facts agree with clinfo") {
    skip_unless_system_libc();
    const auto [driver, expected] = GENERATE(table<std::string, std::string>(
        {{"pocl", "long_long=pass int128=pass fp64=pass fp16=unsupported atomics64=pass atomics_c11=pass "
                  "subgroups=unsupported"},
         {"rusticl", "long_long=crashed int128=unsupported fp64=unsupported fp16=unsupported atomics64=unsupported "
                     "atomics_c11=unsupported subgroups=unsupported"},
         {"clover", "long_long=crashed int128=unsupported fp64=pass fp16=pass atomics64=crashed "
                    "atomics_c11=unsupported subgroups=unsupported"},
         {"oclgrind", "long_long=pass int128=unsupported fp64=pass fp16=wrong_result atomics64=pass "
                      "atomics_c11=unsupported subgroups=unsupported"},
         {"intel", "long_long=pass int128=unsupported fp64=pass fp16=pass atomics64=pass atomics_c11=unsupported "
                   "subgroups=pass"}}));
    CAPTURE(driver);
    const RunResult run = run_cli({"--json", "--api", "opencl"}, make_driver_environment(driver));
    const std::string expected_outcomes =
        expected + " launch=pass int64=pass vector_subscript=pass shared_memory=pass inline_ptx=unsupported";
    for (const std::string_view pair : split(expected_outcomes, " "))
        CHECK(format_text("{}={}", split(pair, "=")[0],
                          run.get_value(format_text("/devices/0/probes/{}/outcome", split(pair, "=")[0]))) == pair);
    CHECK(run.get_value("/devices/0/facts/type") == "cpu");
    CHECK(run.get_value("/devices/0/probes/inline_ptx/detail").contains("error"));
    skip_unless_installed("clinfo");
    const std::string clinfo_output = run_program({"clinfo", "--raw"}, make_driver_environment(driver)).out;
    const auto get_clinfo_value = [&](const std::string& key) {
        return std::string(trim(
            split(std::string_view(clinfo_output).substr(clinfo_output.find(" " + key + " ") + key.size() + 1), "\n")
                .front()));
    };
    for (const auto& [fact, key] : {std::pair{"name", "CL_DEVICE_NAME"},
                                    {"driver", "CL_DRIVER_VERSION"},
                                    {"platform", "CL_PLATFORM_NAME"},
                                    {"memory.shared", "CL_DEVICE_LOCAL_MEM_SIZE"},
                                    {"memory.max_alloc", "CL_DEVICE_MAX_MEM_ALLOC_SIZE"},
                                    {"max_group_size", "CL_DEVICE_MAX_WORK_GROUP_SIZE"},
                                    {"compute_units", "CL_DEVICE_MAX_COMPUTE_UNITS"}})
        CHECK(run.get_value(format_text("/devices/0/facts/{}", fact)) == get_clinfo_value(key));
    CHECK(get_clinfo_value("CL_DEVICE_VERSION").starts_with("OpenCL " + run.get_value("/devices/0/facts/opencl")));
    const std::string extensions = get_clinfo_value("CL_DEVICE_EXTENSIONS");
    for (const std::string_view extension : split(extensions, " "))
        CHECK(run.get_value("/devices/0/extensions").contains(format_text("\"{}\"", extension)));
}

TEST_CASE("PoCL's results are the same from one worker as from several") {
    skip_unless_installed("taskset");
    CHECK(run_program({"taskset", "-c", std::to_string(sched_getcpu()), get_cli_path(), "--json", "--api", "opencl"},
                      make_driver_environment("pocl"))
              .get_value("/devices/0/probes") ==
          run_cli({"--json", "--api", "opencl"}, make_driver_environment("pocl")).get_value("/devices/0/probes"));
}

TEST_CASE("probes are built with the app's options") {
    const auto check_with_options = [](const char* driver, const char* options, const char* require) {
        return run_check({"--type", "cpu", "--cl-options", options, "-r", require}, make_driver_environment(driver));
    };
    expect_exit(check_with_options("pocl", "-cl-std=CL2.0", "probe.atomics_c11"), 1);
    expect_exit(check_with_options("rusticl", "-cl-std=CL2.0", "probe.atomics_c11"), 0);
    expect_exit(check_with_options("intel", "-cl-std=CL2.0",
                                   "probe.atomics_c11 and probe.work_group_reduce and probe.generic_address_space"),
                0);
    // This driver reduces only the first eight work-items of a group.
    expect_reason(check_with_options("rusticl", "-cl-std=CL2.0", "probe.work_group_reduce"), 1, "trial.wrong_result");
    expect_exit(check_with_options("intel", "-cl-fast-relaxed-math -Din=1 -Dout=2 -Did=3",
                                   "probe.fp64 and probe.fp16 and probe.int64"),
                0);
    expect_reason(check_with_options("pocl", "-no-such-option", "type == cpu"), 1, "trial.unsupported",
                  {"-no-such-option"});
}

TEST_CASE("a CPU device passes only when requested", "[portable]") {
    expect_reason(run_check({}, make_driver_environment("pocl")), 1, "device.wrong_type", {"--type"});
    const RunResult run = run_check({"--type", "cpu", "-r", "probe.int64 and probe.atomics64 and cl_khr_fp64"},
                                    make_driver_environment("pocl"));
    CHECK(run.get_value("/status") == "supported");
    CHECK(run.get_value("/devices/0/platform") == "Portable Computing Language");
}

TEST_CASE("a passive report has facts and no results", "[portable]") {
    const RunResult run = run_cli({"--json", "--passive"}, make_driver_environment("pocl"));
    CHECK(run.get_value("/devices/0/probes") == "{}");
    CHECK(run.get_value("/devices/0/facts/opencl") == "3.0");
    CHECK(run.get_value("/host/os") == (is_windows_cli() ? "windows" : "linux"));
    expect_exit(run_cli({"check", "--passive", "--type", "cpu"}, make_driver_environment("pocl")), 3);
}

TEST_CASE("the app's own kernel is built with its options and includes, run, and evaluated from a saved report") {
    const Environment driver = make_driver_environment(GENERATE("pocl", "intel"));
    const TemporaryDirectory directory;
    directory.write_file("inc/far.h", "#define FACTOR 2\n");
    directory.write_file("src/near.h", "#include <far.h>\r\n");
    directory.write_file("src/k.cl", "\xEF\xBB\xBF#include \"near.h\"\r\nkernel void k(global float* v, ulong ones) { "
                                     "v[get_global_id(0)] *= FACTOR << (SHIFT & ones); }");
    expect_reason(
        run_check({"-f", directory.write_file("wrong.toml", format_kernel_requirements("src/k.cl", "[4, 11]"))},
                  driver),
        1, "trial.wrong_result", {"[1]", "10", "11"});
    const std::string requirements =
        directory.write_file("right.toml", format_kernel_requirements("src/k.cl", "[4, 10.001]"));
    const std::string report = directory.write_file("r.json", run_cli({"--json", "-f", requirements}, driver).out);
    expect_exit(run_check({"-f", requirements, "--on", report}), 0);
    directory.write_file("inc/far.h", "#define FACTOR undeclared_name\n");
    expect_reason(run_check({"-f", requirements, "--on", report}), 3, "trial.missing");
    expect_reason(run_check({"-f", requirements}, driver), 1, "trial.unsupported", {"undeclared_name", "measured"});
}

TEST_CASE("a kernel that never terminates is unknown, and kernels can be passed as strings") {
    skip_unless_installed("/etc/OpenCL/vendors/pocl.icd");
    Path path;
    path.type = DeviceType::cpu;
    Kernel& kernel = path.kernels.emplace_back();
    kernel.source = "kernel void k(volatile global int* v, int spin) { while (spin) ++v[0]; v[0] = 7; }";
    kernel.run = "k";
    Options options;
    options.worker = get_cli_path();
    for (const int spin : {0, 1}) {
        kernel.arguments = {Argument::buffer<int>({0}, {7}), Argument::value(spin)};
        options.timeout = std::chrono::seconds(spin == 0 ? 60 : 2);
        CHECK(check(Requirements({path}), options).status() == (spin == 0 ? Status::supported : Status::unknown));
    }
}

TEST_CASE("a worker that makes no progress is terminated, and the next path is still evaluated", "[portable]") {
    const TemporaryDirectory directory;
    directory.write_file("spin.cl", "kernel void k(volatile global int* v) { while (v[0] == 0) {} }");
    const std::string requirements = directory.write_file("n.toml", R"([[path]]
kernels = [{ file = "spin.cl", run = "k", args = [{ type = "i32", expect = [1] }] }]
[[path]]
name = "next"
api = "opencl")");
    const RunResult run =
        run_check({"--type", "cpu", "--timeout", "5", "-f", requirements}, make_driver_environment("pocl"));
    expect_reason(run, 0, "trial.timed_out");
    CHECK(run.get_value("/path") == "next");
}

TEST_CASE("memory is allocated, but never more than the host has", "[portable]") {
    const TemporaryDirectory directory;
    const auto check_allocation = [&](const std::string& amounts) {
        return run_check({"--type", "cpu", "-f", directory.write_file("n.toml", "allocate = " + amounts)},
                         make_driver_environment("pocl"));
    };
    expect_exit(check_allocation("{ device = '300MiB', pinned = 1000001 }"), 0);
    expect_reason(check_allocation("{ pinned = '100TiB' }"), 1, "allocation.too_large");
    expect_reason(check_allocation("{ device = '100TiB' }"), 1, "allocation.too_large");
    const std::string total_ram = run_cli({"--json", "--passive", "--api", "cuda"}).get_value("/host/ram");
    expect_reason(check_allocation(format_text("{{ pinned = {} }}", total_ram)), 1, "allocation.too_large");
}

TEST_CASE("a terminal gets a progress bar") {
    skip_unless_installed("script");
    const TemporaryDirectory directory("gpuprobe-bar");
    const std::string command = format_text("'{}' check --type cpu -f {}", get_cli_path(),
                                            directory.write_file("n.toml", "allocate = { device = '300MiB' }"));
    expect_exit(run_program({"script", "-qec", command, "/dev/null"}, make_driver_environment("pocl")), 0,
                {"300 MiB", "[###############"});
}

} // namespace gpuprobe::test
