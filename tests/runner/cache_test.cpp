#include "harness/harness.hpp"

#include <future>
#include <thread>

namespace gpuprobe::test {
namespace {

class CachedMachine {
public:
    CachedMachine() { home_.write_file("root/proc/sys/kernel/random/boot_id", "first\n"); }

    [[nodiscard]] const TemporaryDirectory& get_home() const { return home_; }
    [[nodiscard]] RunResult run_command(const Strings& arguments, const std::string& faults = "",
                                        const Environment& overrides = {}) const {
        return run_cli(arguments, make_fake_cuda_environment(faults) +
                                      Environment{{"XDG_CACHE_HOME", home_.get_path()},
                                                  {"FAKE_CUDA_LOG", home_.get_path("log")},
                                                  {"GPUPROBE_SYSTEM_ROOT", home_.get_path("root")}} +
                                      overrides);
    }
    [[nodiscard]] bool is_cache_hit(const Strings& arguments = {}, const std::string& faults = "",
                                    const Environment& overrides = {}) const {
        return run_command(Strings{"check", "--json", "--api", "cuda", "--max-age", "1h"} + arguments, faults,
                           overrides)
                   .get_value("/cache/hit") == "true";
    }

private:
    TemporaryDirectory home_;
};

} // namespace

TEST_CASE("a cache hit is reported, and initializes no driver", "[emulated]") {
    const CachedMachine machine;
    const RunResult live = machine.run_command({"check", "--api", "cuda"});
    expect_exit(live, 0);
    CHECK(!fs::exists(machine.get_home().get_path("gpuprobe")));
    CHECK(!machine.is_cache_hit());
    fs::remove(machine.get_home().get_path("log"));
    CHECK(machine.is_cache_hit());
    const RunResult cached = machine.run_command({"check", "--api", "cuda", "--max-age", "1h"});
    expect_exit(cached, 0);
    CHECK(cached.out != live.out);
    CHECK(!fs::exists(machine.get_home().get_path("log")));
    CHECK(fs::status(machine.get_home().get_path("gpuprobe")).permissions() == fs::perms::owner_all);
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    CHECK(machine.run_command({"check", "--json", "--api", "cuda", "--max-age", "20ms"}).get_value("/cache/hit") !=
          "true");
}

TEST_CASE("a change of the boot, a device, a driver or the environment is a miss") {
    const CachedMachine machine;
    CHECK(!machine.is_cache_hit());
    CHECK(machine.is_cache_hit({}, "", {{"SLURM_JOB_ID", "7"}}));
    CHECK(!machine.is_cache_hit({}, "", {{"CUDA_VISIBLE_DEVICES", "0"}}));
    for (const char* file : {"proc/sys/kernel/random/boot_id", "sys/module/nvidia/version", "dev/nvidia1",
                             "sys/bus/pci/devices/0000:0b:00.0/class"}) {
        machine.get_home().write_file(format_text("root/{}", file), "changed\n");
        CHECK(!machine.is_cache_hit());
        CHECK(machine.is_cache_hit());
    }
    const Environment library_environment{{"LD_LIBRARY_PATH", machine.get_home().get_path("lib")}};
    for (int upgrade = 0; upgrade < 2; ++upgrade) {
        machine.get_home().write_file("lib/libcuda.so.1", read_file(get_build_path("tests/fake/libcuda.so.1")));
        CHECK(!machine.is_cache_hit({}, "", library_environment));
        CHECK(machine.is_cache_hit({}, "", library_environment));
    }
}

TEST_CASE("a result from before a suspend is not reused") {
    if (run_program({"unshare", "--time", "true"}).exit_code != 0)
        SKIP("there are no time namespaces");
    const TemporaryDirectory home;
    const auto is_cache_hit = [&](const char* suspend_seconds) {
        return run_program({"unshare", "--time", "--boottime", suspend_seconds, get_cli_path(), "check", "--json",
                            "--max-age", "1h"},
                           make_fake_cuda_environment("") + Environment{{"XDG_CACHE_HOME", home.get_path()}})
                   .get_value("/cache/hit") == "true";
    };
    CHECK(!is_cache_hit("0"));
    CHECK(is_cache_hit("0"));
    CHECK(!is_cache_hit("5"));
}

TEST_CASE("failures, free memory, allocations and exclusive GPUs are never cached") {
    const CachedMachine machine;
    const std::string allocation_file = machine.get_home().write_file("n.toml", "allocate = { device = '1MiB' }");
    for (const auto& [arguments, faults] :
         std::vector<std::pair<Strings, std::string>>{{{}, "dead=0"},
                                                      {{}, "gpus=2 busy=1"},
                                                      {{}, "attribute20=3"},
                                                      {{"-r", "cc > 9.0"}, ""},
                                                      {{"-r", "memory.free > 1MiB"}, ""},
                                                      {{"-f", allocation_file}, ""}})
        for (int round = 0; round < 2; ++round)
            CHECK(!machine.is_cache_hit(arguments, faults));
    CHECK(!machine.is_cache_hit({"-r", "cc > 5.0"}));
    CHECK(!machine.is_cache_hit({"-r", "cc > 9.0"}));
}

TEST_CASE("a health check never uses the cache, and a fault that it finds clears the cache") {
    const CachedMachine machine;
    CHECK(!machine.is_cache_hit());
    CHECK(machine.is_cache_hit());
    CHECK(!machine.is_cache_hit({"--health"}));
    expect_exit(machine.run_command({"check", "--api", "cuda", "--health", "--max-age", "1h"}, "dead=0"), 4);
    CHECK(!machine.is_cache_hit());
}

TEST_CASE("a GPU that has dropped off the PCI bus is a miss") {
    const CachedMachine machine;
    const char* configuration = "root/sys/bus/pci/drivers/nvidia/0000:0a:00.0/config";
    machine.get_home().write_file(configuration, "\xDE\x10");
    CHECK(!machine.is_cache_hit());
    CHECK(machine.is_cache_hit());
    machine.get_home().write_file(configuration, "\xFF\xFF");
    CHECK(!machine.is_cache_hit());
}

TEST_CASE("a damaged cache is ignored") {
    const CachedMachine machine;
    CHECK(!machine.is_cache_hit());
    for (const fs::path& file : fs::directory_iterator(machine.get_home().get_path("gpuprobe"))) {
        std::string entry = read_file(file);
        replace_all(entry, "9.0", "9.9");
        machine.get_home().write_file(file.string(), entry);
    }
    CHECK(!machine.is_cache_hit());
    CHECK(machine.is_cache_hit());
}

TEST_CASE("concurrent callers cause one probe") {
    const CachedMachine machine;
    std::vector<std::future<RunResult>> callers(12);
    for (auto& caller : callers)
        caller = std::async(std::launch::async, [&] {
            return machine.run_command({"check", "--api", "cuda", "--max-age", "1h"}, "init_ms=200");
        });
    for (auto& caller : callers)
        expect_exit(caller.get(), 0);
    CHECK(read_file(machine.get_home().get_path("log")) == "init\ncontext 0\n");
}

TEST_CASE("a change to a kernel's header is a miss", "[portable]") {
    const TemporaryDirectory directory;
    directory.write_file("k.cl", "kernel void k() {}\n#if 0\n#include \"k.h\"\n#endif\n");
    const Strings command{"check",     "--json", "--type", "cpu",
                          "--max-age", "1h",     "-f",     directory.write_file("n.toml", "kernels = 'k.cl'")};
    const Environment driver = make_driver_environment("pocl") + Environment{{"XDG_CACHE_HOME", directory.get_path()}};
    for (const char* version : {"// one", "// two"}) {
        directory.write_file("k.h", version + directory.get_path());
        CHECK(run_cli(command, driver).get_value("/cache/hit") != "true");
        const RunResult run = run_cli(command, driver);
        expect_exit(run, 0);
        CHECK(run.get_value("/cache/hit") == "true");
    }
}

} // namespace gpuprobe::test
