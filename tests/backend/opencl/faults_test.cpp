#include "harness/harness.hpp"

namespace gpuprobe::test {
namespace {

// An ICD vendors directory with the real Oclgrind driver, to which a test adds faulty drivers.
class VendorsDirectory {
public:
    explicit VendorsDirectory(std::string loader, bool has_oclgrind = true) : loader_(std::move(loader)) {
        if (has_oclgrind)
            add_driver("working", make_driver_environment("oclgrind").at("OCL_ICD_VENDORS"));
    }

    void add_driver(const std::string& name, const std::string& library) const {
        directory_.write_file(name + ".icd", library + "\n");
    }
    void add_fake_driver(const std::string& name) const {
        fs::copy_file(get_build_path("tests/fake/icd.so"), directory_.get_path(name + ".so"));
        add_driver(name, directory_.get_path(name + ".so"));
    }
    [[nodiscard]] const TemporaryDirectory& get_directory() const { return directory_; }

    [[nodiscard]] RunResult run_command(const Strings& arguments, const Environment& overrides = {}) const {
        return run_cli(arguments + Strings{"--json", "--api", "opencl", "--type", "any", "--timeout", "3"},
                       make_no_opencl_environment() +
                           Environment{{"OCL_ICD_VENDORS", directory_.get_path() + "/"}, {"LD_LIBRARY_PATH", loader_}} +
                           overrides);
    }

private:
    TemporaryDirectory directory_;
    std::string loader_;
};

std::string get_khronos_loader() {
    const std::string directory = get_source_path(".deps/khronos/targets/x86_64-linux/lib");
    skip_unless_installed(directory + "/libOpenCL.so.1");
    return directory;
}

// Runs the calling test with the system's loader, which on Debian is ocl-icd, and again with the Khronos one.
std::string generate_loader() {
    return GENERATE(false, true) ? get_khronos_loader() : unset;
}

} // namespace

TEST_CASE("with no driver or no device, the report has a problem and the verdict is unsupported") {
    const Environment environment = make_fake_cuda_environment("gpus=0");
    const RunResult run = run_cli({"--json"}, environment);
    expect_problem(run, "opencl.no_icd");
    CHECK(run.get_value("/backends") == R"({"cuda":"absent","opencl":"absent"})");
    expect_reason(run_check({}, environment), 1, "opencl.no_icd");
}

TEST_CASE("with no loader, the verdict is unsupported", "[chroot]") {
    const TemporaryDirectory directory("gpuprobe-root");
    // A root with only the C library.
    const std::string script =
        R"sh(for f in $(ldd "$0" | grep -o '/[^ ]*'); do mkdir -p "$1${f%/*}"; cp "$f" "$1$f"; done
cp "$0" "$1/gpuprobe"; mkdir "$1/dev"; : >"$1/dev/null"; exec chroot "$1" /gpuprobe check --json)sh";
    if (run_program({"chroot", "/", "true"}).exit_code != 0)
        SKIP("chroot requires root");
    const RunResult run = run_program({"sh", "-c", script, get_cli_path(), directory.get_path()});
    expect_reason(run, 1, "opencl.no_loader");
    expect_reason(run, 1, "cuda.no_driver");
}

TEST_CASE("an ICD that crashes, exits or hangs is named, and the working devices are still reported") {
    const auto [fault, code, value] =
        GENERATE(table<std::string, std::string, std::string>({{"crash", "opencl.icd_crashed", "SIGILL"},
                                                               {"exit", "opencl.icd_crashed", "7"},
                                                               {"hang", "opencl.icd_hung", "3"}}));
    const VendorsDirectory vendors(generate_loader());
    vendors.add_fake_driver(fault);
    const RunResult run = vendors.run_command({});
    expect_problem(run, code, {value, fault + ".icd", "OCL_ICD_VENDORS"});
    CHECK(run.get_value("/backends/opencl") == "broken");
    CHECK(run.get_value("/devices/0/probes/int64/outcome") == "pass");
    if (fault != "hang")
        expect_reason(vendors.run_command({"check"}), 4, code, {fault + ".so"});
}

TEST_CASE("a driver without devices, a listing error and a loader crash are diagnosed") {
    skip_unless_system_libc();
    const auto [fault, exit_code, code] = GENERATE(table<std::string, int, std::string>(
        {{"empty", 1, "opencl.no_device"}, {"unlistable", 4, "opencl.listing_failed"}}));
    const VendorsDirectory vendors(get_khronos_loader(), false);
    vendors.add_fake_driver(fault);
    expect_reason(vendors.run_command({"check"}), exit_code, code);
    fs::copy_file(get_build_path("tests/fake/icd.so"), vendors.get_directory().get_path("libOpenCL.so.1"));
    expect_reason(vendors.run_command({"check"}, {{"LD_LIBRARY_PATH", vendors.get_directory().get_path()}}), 4,
                  "opencl.loader_failed");
}

TEST_CASE("only the first line of an .icd file names the driver") {
    const VendorsDirectory vendors(unset, false);
    vendors.add_driver("oclgrind", make_driver_environment("oclgrind").at("OCL_ICD_VENDORS") + "\n");
    CHECK(vendors.run_command({}).get_value("/problems") == "[]");
}

TEST_CASE("conda's loader reads the vendors directory of its own prefix") {
    skip_unless_system_libc();
    const std::string prefix = get_source_path(".deps/ocl-icd");
    skip_unless_installed(prefix + "/lib/libOpenCL.so.1");
    expect_reason(run_check({"--api", "opencl", "--type", "any"},
                            make_no_opencl_environment() +
                                Environment{{"OCL_ICD_VENDORS", unset}, {"LD_LIBRARY_PATH", prefix + "/lib"}}),
                  1, "opencl.no_icd");
}

TEST_CASE("a render node that this process may not open is diagnosed") {
    const TemporaryDirectory root;
    fs::permissions(root.write_file("dev/dri/renderD128", ""), fs::perms::none);

    expect_reason(run_program(get_unprivileged_prefix() +
                                  Strings{get_cli_path(), "check", "--json", "--api", "opencl", "--health"},
                              make_no_opencl_environment() + Environment{{"GPUPROBE_SYSTEM_ROOT", root.get_path()}}),
                  1, "opencl.render_node_forbidden");
}

TEST_CASE("two ICDs that fail only together are both named") {
    const VendorsDirectory vendors(generate_loader(), false);
    vendors.add_fake_driver("conflict1");
    expect_exit(vendors.run_command({"check", "--passive", "-r", "type == gpu"}), 0);
    vendors.add_fake_driver("conflict2");
    expect_reason(vendors.run_command({"check"}), 4, "opencl.icd_conflict", {"conflict1.so", "conflict2.so"});
}

TEST_CASE("an ICD that the loader skips is only a warning, with the linker's message") {
    const VendorsDirectory vendors(generate_loader());
    vendors.add_driver("gone", "libgone.so");
    vendors.add_driver("damaged", vendors.get_directory().write_file("damaged.so", std::string(200, 'x')));
    const RunResult run = vendors.run_command({"check"});
    expect_warning(run, 0, "opencl.icd_missing", {"libgone.so"});
    expect_warning(run, 0, "opencl.icd_unloadable", {"invalid ELF header"});
}

TEST_CASE("one GPU that two platforms list counts once") {
    const VendorsDirectory vendors(generate_loader(), false);
    vendors.add_fake_driver("vendor");
    vendors.add_fake_driver("layer");
    expect_warning(vendors.run_command({"check", "--passive", "-r", "type == gpu"}), 0, "opencl.duplicate_device");
    expect_reason(vendors.run_command({"check", "--passive", "-r", "type == gpu", "--need", "2"}), 1, "device.too_few");
    expect_reason(vendors.run_command({"check", "--health"}), 3, "device.busy");
}

TEST_CASE("a vendor's library that is present but not registered is named") {
    const VendorsDirectory vendors(unset, false);
    fs::copy_file(get_build_path("tests/fake/icd.so"), vendors.get_directory().get_path("libnvidia-opencl.so.1"));
    expect_reason(vendors.run_command({"check"}, {{"LD_LIBRARY_PATH", vendors.get_directory().get_path()}}), 1,
                  "opencl.icd_unregistered", {"libnvidia-opencl.so.1"});
}

TEST_CASE("a setting that this loader ignores is diagnosed") {
    const std::string oclgrind = make_driver_environment("oclgrind").at("OCL_ICD_VENDORS");
    const VendorsDirectory vendors(get_khronos_loader());
    expect_reason(vendors.run_command({"check"}, {{"OCL_ICD_VENDORS", vendors.get_directory().get_path()}}), 1,
                  "opencl.icd_unregistered", {"OCL_ICD_VENDORS"});
    expect_exit(VendorsDirectory(get_khronos_loader(), false).run_command({"check"}, {{"OCL_ICD_FILENAMES", oclgrind}}),
                0);
}

TEST_CASE("rusticl that is not enabled gets the setting for this GPU") {
    const TemporaryDirectory root;
    root.write_file("sys/bus/pci/devices/0000:03:00.0/class", "0x030000\n");
    fs::create_symlink("../amdgpu", root.get_path("sys/bus/pci/devices/0000:03:00.0/driver"));
    expect_reason(run_check({"--api", "opencl"},
                            make_driver_environment("rusticl") +
                                Environment{{"RUSTICL_ENABLE", "1"}, {"GPUPROBE_SYSTEM_ROOT", root.get_path()}}),
                  1, "opencl.rusticl_disabled", {"RUSTICL_ENABLE=radeonsi"});
}

TEST_CASE("a broken back end does not affect a job that does not need it") {
    const VendorsDirectory vendors(generate_loader());
    const Environment broken_cuda = make_fake_cuda_environment("init_crash=1") +
                                    Environment{{"OCL_ICD_VENDORS", vendors.get_directory().get_path()}};
    expect_exit(run_check({"--type", "any", "--api", "opencl"}, broken_cuda), 0);
    expect_reason(run_check({"--type", "any"}, broken_cuda), 4, "cuda.start_crashed");
    vendors.add_fake_driver("crash");
    expect_exit(run_cli({"check", "-r", "cc >= 7.0"}, broken_cuda + Environment{{"FAKE_CUDA", ""}}), 0);
}

} // namespace gpuprobe::test
