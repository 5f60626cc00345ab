// Paths without a device, features, a path for each device, and messages for end users.
#include "harness/harness.hpp"

#include <random>

namespace gpuprobe::test {
namespace {

constexpr std::string_view fallback_paths = R"(
[[path]]
name = "tensor"
require = [{ expression = "cc >= 7.0", message = "Needs tensor cores." }]
[[path]]
name = "legacy"
require = "cc >= 6.0"
[[path]]
name = "cpu"
api = "none"
require = "ram >= 64MiB"
)";

Report describe_mixed_machine(const std::vector<std::string>& capabilities) {
    Report report = Report::describe("cc=8.0,ram=8GiB");
    report.described = false;
    report.devices.clear();
    for (const std::string& cc : capabilities) {
        Device device = Report::describe("cc=" + cc).devices.front();
        device.id = format_text("cuda:{}", report.devices.size());
        device.facts["index"] = std::ssize(report.devices);
        device.facts["pci"] = format_text("0000:0{}:00.0", report.devices.size());
        device.probes["launch"].outcome = Outcome::pass;
        report.devices.push_back(std::move(device));
    }
    return report;
}

} // namespace

TEST_CASE("a path without a device is the fallback for a missing, old or broken GPU", "[portable]") {
    const TemporaryDirectory directory;
    const Strings file{"-f", directory.write_file("needs.toml", fallback_paths)};
    const RunResult run = run_check(file + Strings{"--on", "cc=5.2,ram=1GiB"});
    expect_reason(run, 0, "fact.mismatch", {"Needs tensor cores."});
    CHECK(run.get_value("/path") == "cpu");
    CHECK(run.get_value("/devices") == "[]");
    expect_reason(run_check(file + Strings{"--on", "cc=5.2"}), 3, "fact.unknown", {"ram"});
    expect_exit(run_check(file + Strings{"--on", "cc=5.2,ram=1GiB", "-r", "cc > 5 and ram >= 2GiB"}), 1);
    expect_exit(run_check(file + Strings{"--on", "cc=5.2,ram=2GiB", "-r", "cc > 5 and ram >= 2GiB"}), 0);
    expect_reason(run_check(file + Strings{"--on", "cc=5.2,ram=1GiB", "--api", "cuda"}), 1, "api.excluded");
    // No worker is needed.
    CHECK(run_check(file + Strings{"--path", "cpu"}, {{"GPUPROBE_WORKER", "/absent"}}).get_value("/path") == "cpu");
}

TEST_CASE("a fallback hides the GPUs that failed, but not a fault under health") {
    const TemporaryDirectory directory;
    const Strings file{"-f", directory.write_file("needs.toml", fallback_paths)};
    const Strings job{"--", "sh", "-c", "echo $GPUPROBE_PATH/$GPUPROBE_DEVICES/${CUDA_VISIBLE_DEVICES-unset}"};
    CHECK(run_cli(Strings{"run"} + file + job, make_fake_cuda_environment("cc=52")).out == "cpu//\n");
    expect_warning(run_check(file, make_fake_cuda_environment("dead=0")), 0, "trial.crashed");
    expect_exit(run_check(file + Strings{"--health"}, make_fake_cuda_environment("dead=0")), 4);
    expect_exit(run_check(file + Strings{"--health"}, make_fake_cuda_environment("cc=52")), 0);
    const Strings host_first{"--health", "-f",
                             directory.write_file("host.toml", "[[path]]\napi = 'none'\n[[path]]\napi = 'cuda'")};
    expect_exit(run_check(host_first, make_fake_cuda_environment("dead=0")), 4);
    expect_exit(run_check(host_first + Strings{"--path", "1"}), 2, {"--health"});
}

TEST_CASE("a path without a device rejects what needs one") {
    const auto [text, name] =
        GENERATE(table<std::string, std::string>({{"require = 'ram > 1GiB or cc > 7'", "cc"},
                                                  {"warn = 'probe.fp16'", "probe.fp16"},
                                                  {"uses = 'cudnn'", "uses"},
                                                  {"allocate = { pinned = '1GiB' }", "allocate"}}));
    CHECK_THROWS_WITH(Requirements::from_toml("api = 'None'\n" + text), ContainsSubstring(name));
}

TEST_CASE("each device gets its own best path") {
    const TemporaryDirectory directory;
    const Strings options{"--per-device", "-f", directory.write_file("needs.toml", fallback_paths)};
    const RunResult run = run_check(options, make_fake_cuda_environment("gpus=3 old=0 dead=2"));
    expect_exit(run, 0);
    for (const auto& [pointer, value] : Environment{{"0/id", "cuda:1"},
                                                    {"0/path", "tensor"},
                                                    {"1/id", "cuda:0"},
                                                    {"1/path", "legacy"},
                                                    {"2/id", "cuda:2"},
                                                    {"2/status", "broken"},
                                                    {"2/path", "null"}})
        CHECK(run.get_value("/device_paths/" + pointer) == value);
    const Strings job{"--", "sh", "-c", "echo $GPUPROBE_PATHS/$GPUPROBE_DEVICES/$CUDA_VISIBLE_DEVICES"};
    CHECK(run_cli(Strings{"run"} + options + job, make_fake_cuda_environment("gpus=3 old=1 dead=0")).out ==
          "tensor,legacy/cuda:1,cuda:0/1,2\n");
    const RunResult health =
        run_check(options + Strings{"--health"}, make_fake_cuda_environment("gpus=3 old=0 dead=2"));
    expect_exit(health, 4);
    CHECK(health.get_value("/device_paths/0/path") == "legacy");
    CHECK(health.get_value("/device_paths/2/status") == "broken");
    CHECK(run_check(options + Strings{"--need", "2"}, make_fake_cuda_environment("gpus=2 old=0")).get_value("/path") ==
          "tensor");
    CHECK(run_check(options + Strings{"--need", "3"}, make_fake_cuda_environment("gpus=2 old=0")).get_value("/path") ==
          "cpu");
}

TEST_CASE("with one path, selecting it for each device does not change the status") {
    const auto [arguments, mask, exit_code] = GENERATE(table<Strings, std::string, int>({
        {{"--health", "--need", "4"}, unset, 4},
        {{"--health", "--passive", "--need", "4"}, unset, 4},
        {{"--health", "--need", "2"}, unset, 0},
        {{"--health", "--need", "2"}, "0", 1},
        {{"--health", "--device", "cuda:0", "--device", "cuda:7"}, unset, 4},
        {{"--need", "4"}, unset, 1},
        {{"--need", "all", "--device", "cuda:0", "--device", "cuda:7"}, unset, 1},
        {{"--need", "2", "--on", "cc=8.6"}, unset, 3},
        {{"--need", "2", "--on", "cc=8.6,count=1"}, unset, 1},
        {{"--need", "all", "--on", get_source_path("tests/fixtures/tool_output/smi-table-windows.txt")}, unset, 3},
    }));
    CAPTURE(arguments, mask);
    const Environment environment = make_fake_cuda_environment("gpus=2") + Environment{{"CUDA_VISIBLE_DEVICES", mask}};
    for (const Strings& mode : {Strings(), Strings{"--per-device"}}) {
        const RunResult run = run_check(arguments + mode, environment);
        expect_exit(run, exit_code);
        CHECK((run.get_value("/reasons/0/code") == "missing") == (exit_code == 0));
    }
}

TEST_CASE("under health, a path for each device is broken by too few devices, and not by an absent API") {
    const TemporaryDirectory directory;
    const auto check_health = [&](const std::string& paths, const Strings& arguments) {
        return run_check(Strings{"--health", "--per-device", "-f", directory.write_file("n.toml", paths)} + arguments,
                         make_fake_cuda_environment("gpus=2"));
    };
    const RunResult run = check_health(std::string(fallback_paths), {"--need", "4"});
    expect_reason(run, 4, "device.too_few");
    CHECK(run.get_value("/reasons/0/status") == "broken");
    expect_exit(check_health("path = [{ api = 'opencl' }, { api = 'cuda' }]", {}), 0);
    expect_exit(check_health("path = [{ api = 'cuda', need = 4 }]", {}), 4);
    expect_exit(check_health("path = [{ api = 'opencl' }]", {}), 4);
}

TEST_CASE("a device's own path is the one that it gets alone") {
    const Requirements requirements = Requirements::from_toml(fallback_paths);
    const Strings capabilities{"5.2", "6.1", "7.5", "9.0"};
    std::mt19937 random(12); // NOLINT(bugprone-random-generator-seed): reproducible
    Options options;
    options.per_device = true;
    for (int iteration = 0; iteration < 40; ++iteration) {
        Strings machine(1 + (random() % 4));
        std::ranges::generate(machine, [&] { return capabilities[random() % capabilities.size()]; });
        const Report report = describe_mixed_machine(machine);
        const Verdict verdict = evaluate(requirements, report, options);
        REQUIRE(verdict.get_device_paths().size() == machine.size());
        CHECK(verdict.path() == evaluate(requirements, report).path());
        for (const DevicePath& entry : verdict.get_device_paths()) {
            Options one_device;
            one_device.devices = {entry.device.id};
            CHECK(evaluate(requirements, report, one_device).path() == (entry.path.empty() ? "cpu" : entry.path));
        }
    }
}

TEST_CASE("a path that needs two devices is not assigned to one") {
    Options options;
    options.per_device = true;
    const Requirements requirements =
        Requirements::from_toml("[[path]]\nneed = 2\nrequire = 'cc >= 7'\n[[path]]\nrequire = 'cc >= 6'");
    CHECK(evaluate(requirements, describe_mixed_machine({"7.5", "6.1"}), options).path() == "2");
    CHECK(evaluate(requirements, describe_mixed_machine({"7.5", "8.0"}), options).path() == "1");
    options.need = Need::parse("all");
    CHECK(evaluate(requirements, describe_mixed_machine({"7.5", "5.2"}), options).status() == Status::unsupported);
}

TEST_CASE("features are reported for each device, live, cached and saved, and fail no check") {
    const TemporaryDirectory directory;
    directory.write_file("bad.cl", "kernel void k() { error }");
    directory.write_file("good.cl", "kernel void k(global int* x) { *x = 1; }");
    const Strings file{"-f", directory.write_file("needs.toml", R"(
type = "any"
api = "opencl"
feature = [{ name = "double", require = "probe.fp64" }, { name = "bad", kernels = "bad.cl" }, { name = "good", kernels = "good.cl" },
           { name = "cuda", api = "cuda", require = "cc > 7" }, { name = "large", api = "none", require = "ram > 999TiB" }]
)")};
    const Environment environment =
        make_driver_environment("pocl") + Environment{{"XDG_CACHE_HOME", directory.get_path("cache")}};
    const std::string report = directory.write_file("report.json", run_cli(Strings{"--json"} + file, environment).out);
    for (const Strings& options : {Strings{"--max-age", "1h"}, Strings{"--max-age", "1h"}, Strings{"--on", report}}) {
        const RunResult run = run_check(file + options, environment);
        expect_exit(run, 0);
        CHECK(run.get_value("/reasons") == "[]");
        std::string results;
        for (int index = 0; index < 5; ++index)
            results += format_text("{}@{} ", run.get_value(format_text("/features/{}/status", index)),
                                   run.get_value(format_text("/features/{}/device", index)));
        CHECK(results ==
              "supported@opencl:0 unsupported@opencl:0 supported@opencl:0 unsupported@opencl:0 unsupported@ ");
    }
}

TEST_CASE("a feature is per device, needs a unique name, and survives a driver crash") {
    const Requirements requirements = Requirements::from_toml("[[feature]]\nname = 'tensor'\nrequire = 'cc >= 7'");
    const Verdict verdict = evaluate(requirements.only("default").with({}), describe_mixed_machine({"6.1", "7.5"}));
    CHECK(!verdict.has_feature("tensor", "cuda:0"));
    CHECK(verdict.has_feature("tensor", "cuda:1"));
    CHECK(!verdict.has_feature("absent", "cuda:1"));
    for (const char* text : {"[[feature]]\nrequire = 'cc > 7'", "[[feature]]\nname = 'x'",
                             "feature = [{ name = 'x', require = 'mig' }, { name = 'x', require = 'mig' }]"})
        CHECK_THROWS_AS(Requirements::from_toml(text), Error);
    const TemporaryDirectory directory;
    const RunResult run = run_check(
        {"-f", directory.write_file("n.toml", "type = 'any'\n[[feature]]\nname = 'x'\nrequire = 'probe.long_long'")},
        make_driver_environment("rusticl"));
    expect_exit(run, 0);
    CHECK(run.get_value("/features/0/status") == "unsupported");
}

TEST_CASE("free disk space is read for the named directory, and a report keeps it without the name", "[portable]") {
    const TemporaryDirectory directory;
    const auto write_needs = [&](std::string_view disk, std::string_view size) {
        return Strings{"-f", directory.write_file(
                                 "n.toml", format_text("api = 'none'\n{}\nrequire = 'disk.free >= {}'", disk, size))};
    };
    expect_exit(run_check(write_needs("disk = 'new/plots'", "1MiB")), 0);
    expect_reason(run_check(write_needs("disk = '.'", "999TiB")), 1, "fact.mismatch", {"disk.free"});
    expect_exit(run_check(write_needs("", "1MiB")), 2, {"disk"});
    expect_exit(run_check(write_needs("", "1MiB") + Strings{"--disk", "."}), 0);
    expect_exit(run_check(write_needs("disk = 'x'", "1GiB") + Strings{"--on", "cc=8.0,disk.free=2GiB"}), 0);
    const RunResult report =
        run_cli(Strings{"--json", "--passive"} + write_needs("disk = 'plots'", "1MiB"), make_no_opencl_environment());
    CHECK(!report.out.contains("plots"));
    const Strings saved{"--on", directory.write_file("report.json", report.out)};
    expect_exit(run_check(write_needs("disk = 'plots'", "1MiB") + saved), 0);
    expect_reason(run_check(write_needs("disk = 'other'", "1MiB") + saved), 3, "fact.unknown");
    const std::string features = directory.write_file(
        "features.toml", "api = 'none'\ndisk = 'plots'\nrequire = 'ram >= 64MiB'\n"
                         "feature = [{ name = 'x', api = 'none', require = 'disk.free >= 1MiB' }]");
    CHECK(run_check(Strings{"-f", features} + saved).get_value("/features/0/status") == "supported");
    CHECK(run_check(Strings{"-f", features, "--disk", "other"} + saved).get_value("/features/0/status") == "unknown");
}

TEST_CASE("free disk space selects a kernel's options") {
    const TemporaryDirectory directory;
    const auto write_needs = [&](std::string_view size) {
        return Strings{"-f", directory.write_file("n.toml", format_text(R"(
type = "any"
disk = "."
options = [{{ when = "disk.free >= {}", value = "-DCACHE=1" }}]
kernels = [{{ language = "opencl", source = "kernel void k(global int* x) {{ *x = CACHE; }}" }}])",
                                                                        size))};
    };
    const Environment environment = make_driver_environment("oclgrind");
    expect_exit(run_check(write_needs("1MiB"), environment), 0);
    expect_exit(run_check(write_needs("999TiB"), environment), 1, {"CACHE"});
    const std::string report =
        directory.write_file("report.json", run_cli(Strings{"--json"} + write_needs("1MiB"), environment).out);
    expect_exit(run_check(write_needs("1MiB") + Strings{"--on", report}), 0);
}

TEST_CASE("the user message is one line with the device's name and the deciding value") {
    const auto get_message = [](const std::string& require, const std::string& machine) {
        const std::string message =
            evaluate(Requirements::from_toml("require = " + require), Report::describe("name=Foo 1," + machine))
                .format_user_message();
        CHECK_THAT(message, ContainsSubstring("Foo 1") && !ContainsSubstring("\n") && !ContainsSubstring(">="));
        return message;
    };
    get_message("'cc >= 6'", "cc=6.1");
    CHECK_THAT(get_message("'driver >= 550'", "cc=6.1,driver=535"), ContainsSubstring("550"));
    CHECK_THAT(get_message("{ expression = 'cc >= 7', message = \"Own\\ntext\" }", "cc=6.1"), ContainsSubstring("Own"));
    // A new driver would not help.
    CHECK_THAT(get_message("['driver >= 550', 'memory >= 6GiB']", "cc=6.1,driver=535,memory=4GiB"),
               ContainsSubstring("6 GiB") && !ContainsSubstring("550"));
    CHECK(evaluate(Requirements::parse("driver >= 590"), Report::describe("cc=6.1,driver=535"))
              .reasons()
              .at(0)
              .needs_newer_gpu);
    const Strings command{"check", "--brief", "-r", "cc >= 7", "--on"};
    CHECK(run_cli(command + Strings{"cc=6.1"}).out ==
          evaluate(Requirements::parse("cc >= 7"), Report::describe("cc=6.1")).format_user_message() + "\n");
    expect_exit(run_cli(command + Strings{"cc=6.1", "--json"}), 2, {"--brief"});
}

TEST_CASE("a reason has the fact and minimum that decide it") {
    const auto [expression, fact, minimum] = GENERATE(table<std::string, std::string, std::string>({
        {"cc >= 7.0 or vendor == amd", "cc", "7.0"},
        {"driver >= 550 or os == linux", "driver", "550"},
        {"not driver >= 500", "driver", ""},
        {"memory.free >= 3GiB", "memory.free", "3 GiB"},
        {"memory.free >= 6GiB", "memory", "6 GiB"},
        {"ram.free >= 16GiB", "ram", "16 GiB"},
    }));
    const Verdict verdict = evaluate(
        Requirements::parse(expression),
        Report::describe("cc=6.1,os=windows,driver=536.23,memory=4GiB,memory.free=1GiB,ram=8GiB,ram.free=1GiB"));
    CHECK(verdict.reasons().at(0).fact == fact);
    CHECK(verdict.reasons().at(0).minimum == minimum);
}

TEST_CASE("the user message names the device that the user can make work") {
    const std::size_t usable_index = GENERATE(0U, 1U);
    Strings capabilities{"6.1", "6.1"};
    capabilities[usable_index] = "8.6";
    Report report = describe_mixed_machine(capabilities);
    for (Device& device : report.devices) {
        device.facts["name"] = "Model " + device.id;
        device.facts["driver"] = std::string("535.104.05");
    }
    const Requirements requirements =
        Requirements::from_toml("require = [{ expression = 'cc >= 7', message = 'Own' }, 'driver >= 550']");
    CHECK_THAT(evaluate(requirements, report).format_user_message(),
               ContainsSubstring(report.devices[usable_index].id) && ContainsSubstring("550"));
    CHECK_THAT(
        evaluate(Requirements::from_toml("api = 'cuda'\nrequire = 'ram >= 16GiB'"), report).format_user_message(),
        ContainsSubstring("16 GiB") && !ContainsSubstring("Model"));
    CHECK_THAT(
        evaluate(Requirements::from_toml("require = { expression = 'cc >= 9', message = \"Own\\n  text\" }"), report)
            .format_user_message(),
        ContainsSubstring("Own text"));
}

TEST_CASE("the user message has no path, error name or repeated device name") {
    const std::string settings = GENERATE("init=803", "init=999", "init_crash=1");
    const RunResult run = run_cli({"check", "--brief", "--api", "cuda"}, make_fake_cuda_environment(settings));
    expect_exit(run, 4);
    CHECK_THAT(run.out, !ContainsSubstring("/") && !ContainsSubstring("CUDA_ERROR") && !ContainsSubstring("SIGABRT"));
    const std::string message = run_cli({"check", "--brief"}, make_fake_cuda_environment("gpus=3")).out;
    CHECK_THAT(message, ContainsSubstring("3 x Fake"));
    CHECK(message.find("Fake") == message.rfind("Fake"));
}

TEST_CASE("a cached pass is not used after the same check measures a failure of the device") {
    // Free memory is never cached, so these tables run `launch` in every check.
    const std::string text =
        GENERATE("require = 'cc >= 7'\n[[feature]]\nname = 'x'\nrequire = 'memory.free >= 1MiB'",
                 "[[path]]\nrequire = 'cc >= 7 and memory.free >= 1TiB'\n[[path]]\nrequire = 'cc >= 7'");
    const auto [settings, status] = GENERATE(table<std::string, int>({{"dead=0", 4}, {"init=999", 4}, {"busy=0", 3}}));
    const TemporaryDirectory directory;
    const Strings options{"--max-age", "1h", "-f", directory.write_file("needs.toml", text)};
    const Environment cache{{"XDG_CACHE_HOME", directory.get_path("cache")}};
    expect_exit(run_check(options, make_fake_cuda_environment("") + cache), 0);
    CHECK(run_check(options, make_fake_cuda_environment("") + cache).get_value("/cache/hit") == "true");
    expect_exit(run_check(options, make_fake_cuda_environment(settings) + cache), status);
}

TEST_CASE("a broken device clears the cache even if a fallback passes") {
    const TemporaryDirectory directory;
    const Environment cache{{"XDG_CACHE_HOME", directory.get_path("cache")}};
    const Strings options{"--max-age", "1h", "--api", "cuda"};
    expect_exit(run_check(options, make_fake_cuda_environment("") + cache), 0);
    const Environment broken = make_fake_cuda_environment("dead=0") + cache;
    const std::string file = directory.write_file(
        "needs.toml", "[[path]]\nrequire = 'cc >= 7 and memory.free >= 1MiB'\n[[path]]\napi = 'none'");
    expect_exit(run_check({"--max-age", "1h", "-f", file}, broken), 0);
    expect_exit(run_check(options, broken), 4);
}

} // namespace gpuprobe::test
