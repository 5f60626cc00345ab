// The requirement files and cluster recipes in docs/examples.
#include "harness/harness.hpp"

#include <chrono>
#include <tuple>

namespace gpuprobe::test {
namespace {

std::string get_example_path(const std::string& name) {
    return get_source_path("docs/examples/" + name);
}

RunResult check_example(const std::string& name, const std::string& machine, const Strings& arguments = {}) {
    return run_check(Strings{"-f", get_example_path(name), "--on", machine} + arguments);
}

std::string extract_example_text(const std::string& text, std::string_view prefix, std::string_view suffix) {
    const std::size_t begin = text.find(prefix);
    REQUIRE(begin != std::string::npos);
    return text.substr(begin + prefix.size(), text.find(suffix, begin) - begin - prefix.size());
}

// A node on which a recipe's script finds gpuprobe, and a logger that writes to stdout.
class RecipeNode {
public:
    explicit RecipeNode(const std::string& pci_vendor = "0x10de") {
        root_.write_file("pci/gpu/vendor", pci_vendor + "\n");
        add_command("logger", "cat");
        fs::create_symlink(get_cli_path(), root_.get_path("bin/gpuprobe"));
    }

    [[nodiscard]] const TemporaryDirectory& get_root() const { return root_; }
    void add_command(const std::string& name, const std::string& script) const {
        fs::permissions(root_.write_file("bin/" + name, "#!/bin/sh\n" + script + "\n"), fs::perms::owner_all);
    }

    [[nodiscard]] RunResult run_script(std::string script, const std::string& faults,
                                       const Environment& overrides = {}) const {
        replace_all(script, "/usr/local/bin", root_.get_path("bin"));
        replace_all(script, "/sys/bus/pci/devices", root_.get_path("pci"));
        return run_program({"sh", "-c", "cd \"$0\" || exit 9\n" + script, root_.get_path()},
                           make_fake_cuda_environment(faults) + overrides +
                               Environment{{"PATH", root_.get_path("bin") + ":/usr/bin:/bin"}});
    }

private:
    TemporaryDirectory root_{"gpuprobe-recipe"};
};

} // namespace

TEST_CASE("the Slurm prolog fails only for a fault of one of the job's NVIDIA GPUs") {
    const std::string prolog = read_file(get_example_path("slurm/prolog.sh"));
    const auto run_prolog = [&](const std::string& faults, const std::string& mask,
                                const std::string& vendor = "0x10de") {
        return RecipeNode(vendor).run_script(prolog, faults,
                                             {{"CUDA_VISIBLE_DEVICES", mask}, {"SLURM_JOB_GPUS", "5,6"}});
    };
    expect_exit(run_prolog("gpus=3 unhealthy=2 ecc=1", "0,1"), 0);
    expect_exit(run_prolog("gpus=3 unhealthy=2 ecc=1", "1,2"), 1, {"health.ecc_uncorrected"});
    expect_exit(run_prolog("gpus=2", "1,2"), 1, {"device.too_few"});
    expect_exit(run_prolog("gpus=2 busy=1", "0,1"), 0);
    expect_exit(run_prolog("dead=0", unset), 0);
    expect_exit(run_prolog("gpus=0", "0", "0x1002"), 0);
    expect_exit(run_prolog("gpus=0", "0"), 1);
    expect_exit(run_prolog("gpus=2 mig=1", "MIG-00000000,MIG-00000001"), 0);
    expect_exit(run_prolog("gpus=2 mig=1 dead=1", "MIG-00000000,MIG-00000001"), 1);
}

TEST_CASE("the label writer sets an expiry time, and keeps no file from a failed run") {
    const std::string script =
        extract_example_text(read_file(get_example_path("kubernetes/labels.yaml")), "- |\n", "volumeMounts:");
    const RecipeNode node;
    node.add_command("sleep", "kill $PPID");
    std::ignore = node.run_script(script, "");
    const std::string labels = read_file(node.get_root().get_path("gpuprobe"));
    CHECK(labels.contains("/cuda.state=ok\n"));
    // The directive applies only to the lines after it, and its value must be in RFC 3339 format.
    REQUIRE_THAT(labels.substr(0, labels.find('\n')),
                 Catch::Matchers::Matches(R"(# \+expiry-time=\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)"));
    const std::chrono::sys_seconds expiry(std::chrono::seconds(
        std::stoll(get_program_output({"date", "+%s", "-d", extract_example_text(labels, "=", "\n")}))));
    CHECK(expiry > std::chrono::system_clock::now() + std::chrono::minutes(2));
    CHECK(expiry <= std::chrono::system_clock::now() + std::chrono::minutes(5));
    fs::remove(node.get_root().get_path("bin/gpuprobe"));
    node.add_command("gpuprobe", "echo partial; exit 2");
    std::ignore = node.run_script(script, "");
    CHECK(read_file(node.get_root().get_path("gpuprobe")) == labels);
}

TEST_CASE("the BOINC job runs in a slot directory with soft links or with copies") {
    const bool has_copies = GENERATE(false, true);
    const RecipeNode node;
    const std::string directory = has_copies ? "slots/0/" : "projects/p/";
    node.get_root().write_file(directory + "needs.toml", "require = 'cc >= 7.0'");
    fs::permissions(node.get_root().write_file(directory + "app", "#!/bin/sh\necho \"mask=$CUDA_VISIBLE_DEVICES\""),
                    fs::perms::owner_all);
    std::string command =
        extract_example_text(read_file(get_example_path("boinc/job.xml")), "<command_line>", "</command_line>");
    // The substitutions of BOINC's wrapper.
    for (const std::string name : {"needs.toml", "app", "verdict.json"}) {
        const std::string target = (has_copies ? "" : "../../projects/p/") + name;
        if (!has_copies)
            node.get_root().write_file("slots/0/" + name, "<soft_link>" + target + "</soft_link>\n");
        replace_all(command, "boinc_resolve(" + name + ")", target);
    }
    const auto run_task = [&](const char* device_number) {
        return node.run_script("cd slots/0 && gpuprobe " + command, "gpus=2 old=0",
                               {{"GPU_DEVICE_NUM", device_number}});
    };
    expect_exit(run_task("1"), 0, {"mask=1"});
    expect_exit(run_task("0"), 125, {"fact.mismatch"});
    CHECK(read_file(node.get_root().get_path(directory + "verdict.json")).contains("fact.mismatch"));
}

TEST_CASE("the plotter's requirements are met with a warning, and its allocations require a trial", "[portable]") {
    const std::string machine = "cc=6.1,os=windows,ram=256GiB,ram.free=245GiB,memory.free=9.96GiB";
    expect_warning(check_example("plotter/needs.toml", machine), 0, "fact.mismatch", {"ram.free", "245 GiB"});
    expect_reason(check_example("plotter/trial.toml", machine), 3, "trial.missing", {"84 GiB"});
    const RunResult run = check_example("plotter/trial.toml", "cc=6.1,ram=64GiB,memory=4GiB");
    expect_reason(run, 1, "allocation.too_large", {"5.72 GiB", "4 GiB"});
    expect_reason(run, 1, "allocation.too_large", {"84 GiB", "64 GiB"});
}

TEST_CASE("the compressor is unsupported on Windows below cc 7.0", "[portable]") {
    const std::string file = "compressor/needs.toml";
    const std::string issue_id = "nvcomp-windows-before-volta";
    expect_reason(check_example(file, "cc=6.1,os=windows"), 1, issue_id, {"reported", "github.com/NVIDIA/nvcomp"});
    expect_exit(check_example(file, "cc=6.1,os=linux"), 0);
    expect_exit(check_example(file, "cc=7.0,os=windows"), 0);
    expect_reason(check_example(file, "cc=6.1"), 3, issue_id);
}

TEST_CASE("the prime tester's fast path is unsupported on old NVIDIA OpenCL drivers, and unknown on later ones") {
    const auto check_driver = [](const std::string& driver) {
        return check_example("prime-tester/needs.toml", "api=opencl,cc=5.0,os=windows,driver=" + driver,
                             {"--path", "fast"});
    };
    for (const char* issue_id : {"nvidia-opencl-long-long", "nvidia-opencl-vector-subscript"})
        expect_reason(check_driver("466.47"), 1, issue_id);
    expect_exit(check_driver("536.23"), 3);
}

TEST_CASE("the prime tester takes the fast path on PoCL, and the portable one on rusticl", "[portable]") {
    skip_unless_system_libc();
    const Strings command{"check", "--json", "--type", "any", "-f", get_example_path("prime-tester/needs.toml")};
    CHECK(run_cli(command, make_driver_environment("pocl")).get_value("/path") == "fast");
    if (is_windows_cli())
        return;
    const RunResult run = run_cli(command, make_driver_environment("rusticl"));
    CHECK(run.get_value("/path") == "portable");
    expect_reason(run, 0, "trial.crashed", {"long_long", "10"});
}

} // namespace gpuprobe::test
