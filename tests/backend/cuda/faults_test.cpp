// Driver faults, injected through the fake libcuda under the real worker.
#include "harness/harness.hpp"

#include "nvidia/container_rule.hpp"
#include "platform/platform.hpp"

namespace gpuprobe::test {
namespace {

// The /sys, /proc and /dev of a machine with one NVIDIA GPU, and a libcuda with a versioned file name.
class FakeMachine {
public:
    explicit FakeMachine(const std::string& kernel_driver = "nvidia",
                         const std::string& library = "lib/libcuda.so.580.10") {
        root_.write_file("sys/bus/pci/devices/0000:0a:00.0/class", "0x030200\n");
        root_.write_file("sys/bus/pci/devices/0000:0a:00.0/vendor", "0x10de\n");
        if (!kernel_driver.empty())
            fs::create_symlink("../" + kernel_driver, root_.get_path("sys/bus/pci/devices/0000:0a:00.0/driver"));
        if (kernel_driver == "nvidia")
            for (const char* file : {"sys/module/nvidia/version", "dev/nvidiactl", "dev/nvidia0", "dev/nvidia-uvm"})
                root_.write_file(file, "580.10\n");
        libraries_ =
            fs::path(root_.write_file(library, read_file(get_build_path("tests/fake/libcuda.so.1")))).parent_path();
        fs::create_symlink(root_.get_path(library), libraries_ / "libcuda.so.1");
    }

    [[nodiscard]] const TemporaryDirectory& get_root() const { return root_; }
    [[nodiscard]] RunResult check_with_faults(const std::string& faults) const {
        return run_check({"--api", "cuda"},
                         make_fake_cuda_environment(faults) + Environment{{"GPUPROBE_SYSTEM_ROOT", root_.get_path()},
                                                                          {"LD_LIBRARY_PATH", libraries_},
                                                                          {"container", unset},
                                                                          {"KUBERNETES_SERVICE_HOST", unset}});
    }

private:
    TemporaryDirectory root_;
    fs::path libraries_;
};

RunResult check_cuda(const std::string& faults, const Strings& arguments = {}, const Environment& overrides = {}) {
    return run_check(Strings{"--api", "cuda"} + arguments, make_fake_cuda_environment(faults) + overrides);
}

} // namespace

TEST_CASE("the toolkit's stub libcuda is diagnosed") {
    const std::string stub = "/usr/local/cuda/lib64/stubs/libcuda.so";
    skip_unless_installed(stub);
    const TemporaryDirectory directory;
    fs::create_symlink(stub, directory.get_path("libcuda.so.1"));
    expect_reason(check_cuda("", {}, {{"LD_LIBRARY_PATH", directory.get_path()}}), 4, "cuda.stub_library",
                  {"stubs/libcuda.so"});
}

TEST_CASE("a libcuda that does not match the kernel module is diagnosed by its location") {
    const RunResult shadowed = FakeMachine("nvidia", "compat/libcuda.so.575.57").check_with_faults("init=803");
    expect_reason(shadowed, 4, "cuda.compat_library", {"compat/libcuda.so.575.57", "580.10"});
    CHECK(shadowed.get_value("/reasons/0/scope") == "environment");
    CHECK(shadowed.get_value("/reasons/0/remedy").contains("LD_LIBRARY_PATH"));
    CHECK(shadowed.get_value("/reasons/1") == "missing");
    expect_reason(FakeMachine("nvidia", "compat/libcuda.so.590.44").check_with_faults("init=804"), 4,
                  "cuda.compat_library");
    const RunResult upgraded = FakeMachine("nvidia", "lib/libcuda.so.580.95").check_with_faults("init=803");
    expect_reason(upgraded, 4, "cuda.reboot_needed", {"580.95", "580.10"});
    CHECK(upgraded.get_value("/reasons/0/scope") == "machine");
}

TEST_CASE("only a directory named compat contains a compatibility library") {
    const FakeMachine machine("nvidia", "compatibility-tests/libcuda.so.580.10");
    CHECK(machine.check_with_faults("").get_value("/warnings") == "[]");
    const RunResult mismatch = machine.check_with_faults("init=803");
    expect_reason(mismatch, 4, "cuda.driver_mismatch");
    CHECK(mismatch.get_value("/reasons/0/scope") == "machine");
}

TEST_CASE("a libcuda that is missing, unusable or without a device is diagnosed", "[emulated]") {
    const FakeMachine machine;
    expect_reason(machine.check_with_faults("gpus=0"), 1, "cuda.no_device");
    machine.get_root().write_file("lib/libcuda.so.580.10", std::string(200, 'x'));
    expect_reason(machine.check_with_faults(""), 4, "cuda.library_unusable");
    fs::remove_all(machine.get_root().get_path("lib"));
    if (!platform::find_library("libcuda.so.1"))
        expect_reason(machine.check_with_faults(""), 1, "cuda.no_library");
}

TEST_CASE("an initialization error's remedy depends on the environment") {
    const FakeMachine machine;
    const auto get_remedy = [&](const char* faults) {
        return machine.check_with_faults(faults).get_value("/reasons/0/remedy");
    };
    CHECK(get_remedy("init=500") != explain("500").rows.at(0).back());
    const std::string host_remedy = get_remedy("init=802");
    machine.get_root().write_file(".dockerenv", "");
    CHECK(get_remedy("init=802") != host_remedy);
    machine.get_root().write_file("dev/dxg", "");
    CHECK_THAT(get_remedy("init=500"), ContainsSubstring("libnvdxgdmal.so.1"));
    const RunResult image = check_cuda("cuda=12080 driver=570", {}, {{"NVIDIA_REQUIRE_CUDA", "cuda>=12.9"}});
    expect_warning(image, 0, "container.requirement_unmet");
    CHECK_THAT(image.get_value("/warnings/0/found"), ContainsSubstring("570.10"));
    CHECK_THAT(image.get_value("/warnings/0/remedy"), ContainsSubstring("NVIDIA_DISABLE_REQUIRE"));
}

TEST_CASE("retry does not depend on redacted text") {
    const RunResult run = check_cuda("", {"-r", "probe.fp64"}, {{"USER", "compiler"}});
    expect_reason(run, 3, "jit.unavailable");
    CHECK(run.get_value("/reasons/0/retry") == "false");
    CHECK(run.get_value("/reasons/0/evidence") == "queried");
}

TEST_CASE("a Fabric Manager problem is reported only if there is an NVSwitch") {
    const FakeMachine machine;
    expect_reason(machine.check_with_faults("init=802"), 4, "cuda.not_ready");
    machine.get_root().write_file("dev/nvidia-nvswitch0", "");
    expect_reason(machine.check_with_faults("init=802"), 4, "cuda.fabric_manager", {"580.10"});
}

TEST_CASE("error 999 is attributed to a missing device node, or else to a suspend") {
    const FakeMachine machine;
    expect_reason(machine.check_with_faults("init=999"), 4, "cuda.start_failed", {"nvidia_uvm"});
    fs::remove(machine.get_root().get_path("dev/nvidia-uvm"));
    expect_reason(machine.check_with_faults("init=999"), 4, "cuda.device_nodes_missing",
                  {"/dev/nvidia-uvm", "nvidia-modprobe"});
    fs::remove_all(machine.get_root().get_path("dev"));
    machine.get_root().write_file(".dockerenv", "");
    expect_reason(machine.check_with_faults("init=100"), 1, "cuda.container_without_gpu", {"--gpus"});
}

TEST_CASE("device nodes that this user may not open are diagnosed") {
    const FakeMachine machine;
    fs::permissions(machine.get_root().get_path("dev/nvidiactl"), fs::perms::none);

    expect_reason(run_program(get_unprivileged_prefix() + Strings{get_cli_path(), "check", "--json", "--api", "cuda"},
                              make_fake_cuda_environment("init=100") +
                                  Environment{{"GPUPROBE_SYSTEM_ROOT", machine.get_root().get_path()}}),
                  1, "cuda.device_nodes_forbidden");
}

TEST_CASE("a GPU on the bus without NVIDIA's driver is diagnosed") {
    expect_reason(FakeMachine("nouveau").check_with_faults("init=100"), 1, "cuda.nouveau", {"0000:0a:00.0"});
    expect_reason(FakeMachine("").check_with_faults("init=100"), 1, "cuda.no_kernel_driver");
}

TEST_CASE("host facts respect the cgroup, and detect WSL") {
    const TemporaryDirectory root;
    root.write_file("proc/meminfo", "MemTotal: 8388608 kB\nMemAvailable: 4194304 kB\n");
    root.write_file("proc/self/cgroup", "0::/job/step\n");
    root.write_file("sys/fs/cgroup/job/memory.max", "1073741824\n");
    root.write_file("sys/fs/cgroup/job/memory.current", "268435456\n");
    root.write_file("proc/sys/kernel/osrelease", "5.15.153.1-microsoft-standard-WSL2\n");
    expect_exit(check_cuda("", {"-r", "wsl and ram == 1GiB and ram.free == 768MiB and driver.model == wddm"},
                           {{"GPUPROBE_SYSTEM_ROOT", root.get_path()}}),
                0);
}

TEST_CASE("hidden devices and MIG are explained") {
    const TemporaryDirectory empty_root;
    expect_reason(check_cuda("", {}, {{"CUDA_VISIBLE_DEVICES", ""}, {"GPUPROBE_SYSTEM_ROOT", empty_root.get_path()}}),
                  1, "cuda.devices_hidden");
    expect_reason(check_cuda("mig=1", {"--need", "2"}), 1, "cuda.mig");
    expect_exit(check_cuda("mig=1"), 0);
}

TEST_CASE("a busy GPU is unknown, never broken, and another can pass") {
    for (const char* error : {"46", "2"}) {
        const RunResult run = check_cuda(format_text("busy=0 busy_error={}", error), {"--health"});
        expect_reason(run, 3, "device.busy");
        CHECK(run.get_value("/reasons/0/retry") == "true");
    }
    CHECK(check_cuda("gpus=2 busy=0").get_value("/devices/0/id") == "cuda:1");
}

TEST_CASE("a health check of eight GPUs fails when one GPU fails, hangs or is missing, or the driver is missing",
          "[emulated]") {
    const Strings health_arguments{"--health", "--need", "8", "--timeout", "2"};
    expect_exit(check_cuda("gpus=8", health_arguments), 0);
    for (const char* fault : {"dead", "crash", "hang"}) {
        const RunResult run = check_cuda(format_text("gpus=8 {}=5", fault), health_arguments);
        expect_exit(run, 4);
        CHECK(run.get_value("/reasons/0/device") == "cuda:5");
        CHECK(run.get_value("/reasons/1") == "missing");
    }
    expect_reason(check_cuda("gpus=7", health_arguments), 4, "device.too_few", {"7", "8"});
    expect_exit(check_cuda("gpus=7", {"--need", "8"}), 1);
    expect_exit(check_cuda("gpus=0", health_arguments), 4);
    expect_reason(check_cuda("init_hang=1", health_arguments), 4, "cuda.start_hung");
}

TEST_CASE("a job that was assigned a GPU creates no context on another") {
    for (const char* name : {"cuda:2", "0000:0C:00.0", "NVIDIA:2"}) {
        const TemporaryDirectory directory;
        CHECK(
            check_cuda("gpus=4 dead=0", {"--health", "--device", name}, {{"FAKE_CUDA_LOG", directory.get_path("log")}})
                .get_value("/devices/0/pci") == "0000:0c:00.0");
        CHECK(read_file(directory.get_path("log")) == "init\ncontext 2\n");
    }
    expect_reason(check_cuda("", {"--device", "cuda:3"}), 1, "device.not_found", {"cuda:3"});
}

TEST_CASE("attributes are queried, and copies are verified", "[emulated]") {
    const TemporaryDirectory directory;
    expect_reason(check_cuda("cc=89", {"-r", "memory_pools"}), 1, "fact.mismatch", {"memory_pools"});
    expect_exit(check_cuda("attribute115=1", {"-r", "memory_pools and memory.free == 512MiB"}), 0);
    expect_exit(check_cuda("gpus=2", {"-r", "probe.peer_copy"}), 0);
    expect_reason(check_cuda("gpus=2 peer_loses_data=1", {"-r", "probe.peer_copy"}), 1, "trial.wrong_result");
    const Strings allocation_arguments{
        "-f", directory.write_file("n.toml", "allocate = { device = '20MiB', pinned = '20MiB' }")};
    expect_exit(check_cuda("", allocation_arguments), 0);
    expect_reason(check_cuda("pin_limit=10000000", allocation_arguments), 1, "trial.unsupported", {"20 MiB", "pinned"});
    expect_reason(check_cuda("flip_above=100000", allocation_arguments), 1, "trial.wrong_result");
}

TEST_CASE("the app's own NVRTC is used, and named when it is too old for the GPU") {
    const std::string nvrtc_directory = get_source_path(".deps/cuda12/lib");
    skip_unless_installed(nvrtc_directory + "/libnvrtc.so.12");
    const TemporaryDirectory directory;
    directory.write_file("k.cu", "extern \"C\" __global__ void k() {}");
    const Strings arguments{"-f", directory.write_file("n.toml", "kernels = 'k.cu'\nrequire = 'nvrtc == 12.0'"),
                            "--library-path", nvrtc_directory};
    expect_exit(check_cuda("cc=61", arguments), 0);
    expect_reason(check_cuda("cc=100", arguments), 1, "trial.unsupported", {"12.0", "libnvrtc.so.12"});
    expect_reason(check_cuda("cc=61 cuda=11040 load_cubin=200", arguments), 1, "trial.unsupported", {"12.0", "11.4"});
}

TEST_CASE("a runtime that is newer than the driver is a problem") {
    skip_unless_installed("/usr/local/cuda/lib64/libcudart.so.13");
    expect_warning(check_cuda("cuda=12080", {"-r", "cudart >= 13.0", "--library-path", "/usr/local/cuda/lib64"}), 0,
                   "cuda.runtime_too_new");
}

TEST_CASE("an image's requirements are evaluated in NVIDIA's grammar") {
    const Facts gpu{{"cuda", "12.2"}, {"driver", "535.54"}, {"cc", "7.0"}, {"brand", "tesla"}};
    const auto evaluate_rule = [&](const char* rule) { return evaluate_container_rule(rule, gpu); };
    CHECK(evaluate_rule("cuda>=13.2 brand=Tesla,driver>=535,driver<536") == true);
    CHECK(evaluate_rule("cuda>=13.2 brand=grid,driver>=535") == false);
    CHECK(evaluate_rule("driver=535") == false);
    CHECK(evaluate_rule("ARCH=7.0.0 nonsense") == true);
    CHECK(evaluate_rule("") == true);
    CHECK(!evaluate_rule("cuda==12.2"));
    expect_warning(check_cuda("", {}, {{"NVIDIA_REQUIRE_CUDA", "cuda>=13.2 brand=grid"}}), 0,
                   "container.requirement_unmet");
    CHECK(check_cuda("", {}, {{"NVIDIA_REQUIRE_CUDA", "cuda>=13.2 brand=tesla,driver>=580"}}).get_value("/warnings") ==
          "[]");
}

} // namespace gpuprobe::test
