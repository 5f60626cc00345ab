// Health signals, injected through the fake NVML under the real worker.
#include "harness/harness.hpp"

#include <random>
#include <set>
#include <tuple>

namespace gpuprobe::test {
namespace {

// A host with `gpu_count` NVIDIA GPUs on its PCI bus, and a libcuda that matches its kernel module.
class HealthNode {
public:
    explicit HealthNode(int gpu_count = 1) : gpu_count_(gpu_count) {
        for (int index = 0; index < gpu_count; ++index)
            add_pci_gpu(index, "nvidia");
        for (const char* file : {"sys/module/nvidia/version", "dev/nvidiactl", "dev/nvidia-uvm"})
            root_.write_file(file, "580.10\n");
        fs::create_directory(get_path("lib"));
        fs::copy_file(get_build_path("tests/fake/libcuda.so.1"), get_path("lib/libcuda.so.580.10"));
        for (const char* link : {"lib/libcuda.so.1", "lib/libnvidia-ml.so.1"})
            fs::create_symlink("libcuda.so.580.10", get_path(link));
    }

    void add_pci_gpu(int index, const std::string& kernel_driver, const std::string& is_excluded = "No") const {
        const std::string address = format_text("0000:{:02x}:00.0", 10 + index);
        const std::string directory = "sys/bus/pci/devices/" + address;
        root_.write_file(directory + "/class", "0x030200\n");
        root_.write_file(directory + "/vendor", "0x10de\n");
        if (!kernel_driver.empty())
            fs::create_symlink("../" + kernel_driver, get_path(directory + "/driver"));
        root_.write_file(format_text("dev/nvidia{}", index), "");
        root_.write_file(
            "proc/driver/nvidia/gpus/" + address + "/information",
            format_text("Bus Location: \t {}\nDevice Minor: \t {}\nGPU Excluded:\t {}\n", address, index, is_excluded));
    }

    [[nodiscard]] const TemporaryDirectory& get_root() const { return root_; }
    [[nodiscard]] std::string get_path(std::string_view relative) const { return root_.get_path(relative); }
    /// The CUDA calls of the last command.
    [[nodiscard]] std::string read_call_log() const { return read_file(get_path("log")); }

    [[nodiscard]] RunResult run_command(const Strings& arguments, const std::string& faults,
                                        const Environment& overrides = {}) const {
        root_.write_file("log", "");
        return run_cli(arguments, make_fake_cuda_environment(format_text("{} gpus={}", faults, gpu_count_)) +
                                      Environment{{"GPUPROBE_SYSTEM_ROOT", root_.get_path()},
                                                  {"LD_LIBRARY_PATH", get_path("lib")},
                                                  {"FAKE_CUDA_LOG", get_path("log")},
                                                  {"XDG_CACHE_HOME", get_path("cache")},
                                                  {"CUDA_DEVICE_ORDER", unset},
                                                  {"CUDA_MPS_PIPE_DIRECTORY", get_path("mps")},
                                                  {"container", unset},
                                                  {"KUBERNETES_SERVICE_HOST", unset}} +
                                      overrides);
    }

    [[nodiscard]] RunResult check_health(const std::string& faults, const Strings& arguments = {},
                                         const Environment& overrides = {}) const {
        return run_command(Strings{"check", "--json", "--health"} + arguments, faults, overrides);
    }

    /// The results of an active check, a passive check and a saved report.
    [[nodiscard]] std::vector<RunResult> check_all_routes(const std::string& faults, const Strings& arguments = {},
                                                          const Environment& overrides = {}) const {
        const std::string report =
            root_.write_file("report.json", run_command({"--json", "--passive"}, faults, overrides).out);
        return {check_health(faults, arguments, overrides),
                check_health(faults, arguments + Strings{"--passive"}, overrides),
                run_check(Strings{"--health", "--on", report} + arguments)};
    }

private:
    int gpu_count_;
    TemporaryDirectory root_;
};

struct InjectedSignal {
    std::string faults;
    std::string code;
    int exit_code;
    std::string fact;
};

std::vector<InjectedSignal> get_injected_signals() {
    return {{"signal_error=15", "health.gpu_lost", 4, "health.query"},
            {"handle_error=999 cuda_lost=1", "health.gpu_lost", 4, "health.query"},
            {"handle_error=8 cuda_lost=1", "health.insufficient_power", 4, "health.query"},
            {"handle_error=11 cuda_lost=1", "health.irq_issue", 4, "health.query"},
            // With two products, a passive check calls cuInit for their order. Nothing else can detect this fault.
            {"cuda_lost=1 old=0", "health.missing_from_cuda", 4, "health.missing_from"},
            {"cuda_lost=1 nvml_gpus=1", "health.missing_from_nvml", 4, "health.missing_from"},
            {"ecc_error=16", "health.reset_required", 4, "health.query"},
            {"recovery=1", "health.reset_required", 4, "health.recovery_action is reset"},
            {"recovery=2", "health.reboot_required", 4, "health.recovery_action is reboot"},
            {"recovery=3", "health.recovery_requested", 0, "drain_p2p"},
            {"recovery=4", "health.reset_required", 4, "drain_and_reset"},
            {"recovery=7", "health.reboot_required", 4, "system_reboot"},
            {"recovery=99", "health.recovery_requested", 0, "other"},
            {"remap_failed=1", "health.remap_failed", 4, "health.remap.failed"},
            {"remap_pending=1", "health.remap_pending", 4, "health.remap.pending"},
            {"unrepairable=1", "health.unrepairable_memory", 4, "health.unrepairable_memory"},
            {"unrepairable=1 old_nvml=1", "health.unrepairable_memory", 4, "health.unrepairable_memory"},
            {"ecc=3", "health.ecc_uncorrected", 4, "health.ecc.uncorrected is 3"},
            {"page_retirement=1 retired_single=60 retired_double=3", "health.retired_pages_limit", 4, "63"},
            {"page_retirement=1 retired_pending=1", "health.retirement_pending", 4, "health.retired.pending"},
            {"sram=1", "health.sram_threshold", 0, "health.sram_threshold_exceeded"},
            {"fabric=1", "health.fabric_failed", 4, "not_started"},
            {"fabric=3 fabric_status=999 old_nvml=1", "health.fabric_failed", 4, "health.fabric is failed"},
            {"fabric=2", "health.fabric_in_progress", 0, "in_progress"},
            {"nvlink2=0", "health.nvlink_down", 0, "health.nvlink.down is 1"},
            {"nvlink2=0 old_nvml=1", "health.nvlink_down", 0, "health.nvlink.up is 3"},
            {"clock_reasons=8", "health.slowdown", 0, "health.slowdown"},
            {"clock_reasons=128 old_nvml=1", "health.slowdown", 0, "health.slowdown"},
            {"temperature=88", "health.overheated", 0, "health.overheated"},
            {"ecc_error=999", "health.query_failed", 3, "health.query"}};
}

// Each sample as "NAME LABEL=VALUE... VALUE", from the parser of Prometheus's Python client.
std::string parse_prometheus_file(const std::string& file) {
    if (run_program({"sh", "-c", "/usr/bin/python3 -c 'import prometheus_client'"}).exit_code != 0)
        SKIP("python3-prometheus-client is not installed");
    return get_program_output({"/usr/bin/python3", "-c", R"(
import sys
from prometheus_client.parser import text_string_to_metric_families as parse
samples = [sample for family in parse(open(sys.argv[1], encoding="utf-8").read()) for sample in family.samples]
series = [" ".join([sample.name, *(f"{key}={value}" for key, value in sample.labels.items())]) for sample in samples]
assert len(set(series)) == len(series)
for name, sample in zip(series, samples):
    print(name, int(sample.value))
)",
                               file});
}

} // namespace

TEST_CASE("each injected health signal gives its code, in an active check, a passive check and a saved report") {
    const HealthNode node(2);
    for (const InjectedSignal& signal : get_injected_signals()) {
        CAPTURE(signal.faults);
        for (const RunResult& run : node.check_all_routes("unhealthy=1 " + signal.faults)) {
            (signal.exit_code == 0 ? expect_warning : expect_reason)(run, signal.exit_code, signal.code,
                                                                     {signal.fact, "0000:0b:00.0"});
            CHECK(run.get_value(signal.exit_code == 0 ? "/warnings/1" : "/reasons/1") == "missing");
            CHECK((run.get_value("/reasons/0/scope") == "machine") == (signal.exit_code == 4));
            CHECK((run.get_value("/devices") == "[]") == (signal.exit_code != 0));
        }
    }
}

TEST_CASE("every health rule has an injected fault and a source, and every fault names its action") {
    std::set<std::string> tested_codes{"health.missing_from_driver", "health.query_unavailable"};
    for (const InjectedSignal& signal : get_injected_signals())
        tested_codes.insert(signal.code);
    const Listing rules = list("health");
    CHECK(rules.rows.size() == tested_codes.size());
    for (const auto& row : rules.rows) {
        CAPTURE(row.front());
        CHECK(tested_codes.contains(row.front()));
        CHECK(explain(row.front()).rows.at(0) == row);
        CHECK(row.back().starts_with("https://"));
        if (row[1] == "broken")
            CHECK_THAT(to_lowercase(row[4]), Catch::Matchers::Matches(".*(reset|reboot|replace).*"));
    }
}

TEST_CASE("normal values and signals that a GPU does not offer give no finding") {
    const HealthNode node;
    for (const char* faults : {"", "signal_error=3", "sram_error=4", "old_nvml=1", "temperature_error=999",
                               "temperature=87", "page_retirement=1 retired_single=62", "nvlink_state=0", "nvlink1=2",
                               "clock_reasons=37", "fabric=3", "fabric=3 fabric_status=3", "mig=1"}) {
        CAPTURE(faults);
        for (const RunResult& run : node.check_all_routes(faults)) {
            expect_exit(run, 0);
            CHECK(!run.out.contains("\"health."));
        }
    }
    const Facts facts = node.run_command({"--json"}, "signal_error=3").parse_report().devices.at(0).facts;
    CHECK(std::ranges::count_if(facts, [](const auto& fact) { return fact.first.starts_with("health."); }) == 1);
}

TEST_CASE("signals are read only on demand, and apply only with the health option") {
    const HealthNode node;
    expect_exit(node.run_command({"check", "-r", "memory.free > 1MiB"}, "signal_hang=1"), 0);
    expect_exit(node.run_command({"check", "-r", "health.temperature < 50"}, "ecc=1"), 0);
    expect_exit(node.run_command({"check", "-r", "health.ecc.uncorrected == 0"}, "ecc=1"), 1);
}

TEST_CASE("a passive health check calls cuInit only if NVML cannot predict its result") {
    const HealthNode node(2);
    const auto starts_cuda = [&](const std::string& faults, int exit_code, const Strings& arguments = {},
                                 const Environment& overrides = {}) {
        expect_exit(node.check_health(faults, arguments + Strings{"--passive"}, overrides), exit_code);
        CHECK(!node.read_call_log().contains("context"));
        return node.read_call_log().contains("init");
    };
    CHECK(!starts_cuda("", 0));
    CHECK(!starts_cuda("", 0, {"--need", "2"}));
    CHECK(!starts_cuda("", 0, {"--need", "all", "--api", "cuda"}));
    CHECK(!starts_cuda("ecc=1", 4));
    CHECK(!starts_cuda("ecc=1", 0, {}, {{"CUDA_VISIBLE_DEVICES", "1"}}));
    CHECK(!starts_cuda("ecc=1", 4, {}, {{"CUDA_VISIBLE_DEVICES", "GPU-00000000"}}));
    CHECK(!starts_cuda("old=0", 0, {}, {{"CUDA_DEVICE_ORDER", "PCI_BUS_ID"}}));
    CHECK(starts_cuda("", 0, {"--need", "all", "--per-device"}));
    CHECK(starts_cuda("old=0", 0));
    CHECK(starts_cuda("mig=1", 0));
    CHECK(starts_cuda("", 4, {"--need", "3"}));
    CHECK(starts_cuda("", 1, {"-r", "memory > 2GiB"}));
    CHECK(starts_cuda("", 1, {}, {{"CUDA_VISIBLE_DEVICES", ""}}));
    CHECK(starts_cuda("fabric=2 init=802", 4));
    CHECK(starts_cuda("nvml_init=18 init=803", 4));
    CHECK(node.check_health("", {"--passive"}).get_value("/assumptions/0") != "missing");

    node.get_root().write_file("dev/nvidia-nvswitch0", "");
    CHECK(starts_cuda("init=802", 4));
    fs::remove(node.get_path("dev/nvidia-nvswitch0"));
    node.get_root().write_file("sys/module/nvidia/version", "575.57\n");
    CHECK(starts_cuda("init=803", 4));
    node.get_root().write_file("sys/module/nvidia/version", "580.10\n");
    fs::remove(node.get_path("dev/nvidia-uvm"));
    CHECK(starts_cuda("init=999", 4));
}

TEST_CASE("a GPU that is withheld on purpose is not lost") {
    const HealthNode node;
    const auto expect_status = [&](int exit_code, const Environment& overrides = {}, const Strings& arguments = {}) {
        for (const RunResult& run : node.check_all_routes("", arguments, overrides))
            expect_exit(run, exit_code,
                        exit_code == 0 ? Strings() : Strings{"health.missing_from_driver", "0000:0e:00.0"});
    };
    node.add_pci_gpu(1, "vfio-pci");
    node.add_pci_gpu(2, "nvidia", "Yes");
    node.add_pci_gpu(3, "nvidia");
    fs::remove(node.get_path("dev/nvidia3"));
    expect_status(0);
    node.add_pci_gpu(4, "");
    expect_status(4);
    expect_status(0, {{"CUDA_VISIBLE_DEVICES", "0"}});
    expect_status(0, {}, {"--device", "cuda:0"});
    node.get_root().write_file(".dockerenv", "");
    expect_status(0);
    const HealthNode restricted_node(2);
    fs::remove(restricted_node.get_path("dev/nvidia1"));
    for (const RunResult& run : restricted_node.check_all_routes("unhealthy=1 handle_error=4 cuda_lost=1"))
        expect_exit(run, 0);
}

TEST_CASE("the signals of a GPU that CUDA does not list are evaluated") {
    const HealthNode node(2);
    expect_exit(node.check_health("mig=1 cuda_lost=1"), 0);
    expect_reason(node.check_health("mig=1 cuda_lost=1 unhealthy=1 ecc=1"), 4, "health.ecc_uncorrected");
    expect_reason(node.check_health("init=802 fabric=1"), 4, "health.fabric_failed");
    expect_reason(node.check_health("nvml_init=15"), 4, "health.gpu_lost");
    expect_reason(node.check_health("cuda_lost=1"), 4, "health.missing_from_cuda");
    node.get_root().write_file("mps/control", "");
    for (const RunResult& run : node.check_all_routes("cuda_lost=1")) {
        expect_exit(run, 0);
        CHECK(run.get_value("/devices/1") == "missing");
    }
}

TEST_CASE("a fault counts only on a GPU that the mask selects") {
    const HealthNode node(4);
    std::mt19937 generator(13); // NOLINT(cert-msc32-c, cert-msc51-cpp): a reproducible sequence
    for (int iteration = 0; iteration < 12; ++iteration) {
        std::vector<std::size_t> gpus{0, 1, 2, 3};
        std::ranges::shuffle(gpus, generator);
        gpus.resize(1 + (generator() % 4));
        Strings entries;
        for (const std::size_t gpu : gpus)
            entries.push_back(iteration % 2 == 0 ? std::to_string(gpu) : format_text("GPU-{:08}-aaaa", gpu));
        const std::size_t unhealthy_gpu = generator() % 4;
        const auto ordinal = std::ranges::find(gpus, unhealthy_gpu) - gpus.begin();
        const bool is_selected = ordinal < std::ssize(gpus);
        CAPTURE(entries, unhealthy_gpu);
        for (const RunResult& run : node.check_all_routes(format_text("unhealthy={} ecc=1", unhealthy_gpu), {},
                                                          {{"CUDA_VISIBLE_DEVICES", join(entries, ",")}})) {
            expect_exit(run, is_selected ? 4 : 0);
            CHECK(run.get_value("/reasons/0/device") == (is_selected ? format_text("cuda:{}", ordinal) : "missing"));
        }
    }
}

TEST_CASE("a failure of NVML is never a fault of the GPU, nor evidence of health") {
    const HealthNode node;
    expect_warning(node.check_health("nvml_init=12"), 0, "health.query_unavailable");
    expect_reason(node.check_health("nvml_init=12", {"--passive"}), 3, "trial.missing");
    for (const RunResult& run : node.check_all_routes("signal_crash=1"))
        expect_reason(run, 3, "health.query_failed");
    expect_reason(node.check_health("signal_hang=1", {"--timeout", "1"}), 3, "health.query_failed");
    CHECK(node.run_command({"--json"}, "signal_crash=1").get_value("/devices/0/facts/brand") == "tesla");
}

TEST_CASE("an uncorrectable ECC error at context creation asks for a reset") {
    expect_reason(HealthNode().check_health("busy=0 busy_error=214"), 4, "device.ecc_error", {"nvidia-smi -r"});
}

TEST_CASE("a report without current signals has unknown health") {
    const std::string old_report = get_source_path("tests/fixtures/nvidia-h100-driver-580.178.04.json");
    expect_reason(run_check({"--health", "--on", old_report}), 3, "health.not_read");
    expect_exit(run_check({"--on", old_report}), 0);
    expect_reason(run_check({"--health", "--on", "cc=9.0"}), 3, "health.not_read");
    expect_reason(run_check({"--health", "--on", "cc=9.0,health.remap.failed=true"}), 4, "health.remap_failed");

    const HealthNode node;
    const Strings report_command{"--json", "--api", "cuda", "--max-age", "1h"};
    const Strings check_command{"check", "--api", "cuda", "--max-age", "1h", "-r", "health.ecc.uncorrected == 0"};
    CHECK(node.run_command(report_command, "").get_value("/devices/0/facts/health.query") == "ok");
    const Report cached_report = node.run_command(report_command, "").parse_report();
    CHECK(cached_report.cache_age.has_value() != cached_report.devices.at(0).facts.contains("health.query"));
    for (int attempt = 0; attempt < 2; ++attempt) {
        expect_exit(node.run_command(check_command, ""), 0);
        CHECK(node.read_call_log().contains("init"));
    }
}

TEST_CASE("a site can change, disable and add health rules") {
    const HealthNode node;
    const Strings arguments{"--issues",
                            node.get_root().write_file(
                                "site.toml", "\xEF\xBB\xBF[[health]]\r\nid = 'Health.Slowdown'\r\nEffect = 'Broken'\r\n"
                                             "[[health]]\nid = 'health.remap_pending'\neffect = 'warn'\n"
                                             "[[health]]\nid = 'health.ecc_uncorrected'\neffect = 'ignore'\n"
                                             "[[health]]\nid = 'site.hot'\nwhen = 'health.temperature > 70 and cc >= "
                                             "9.0 and os == linux'\neffect = 'broken'\n"
                                             "summary = 's'\nremedy = 'r'\n")};
    for (const RunResult& run : node.check_all_routes("clock_reasons=64 temperature=71", arguments)) {
        expect_reason(run, 4, "health.slowdown");
        expect_reason(run, 4, "site.hot", {"71"});
    }
    expect_warning(node.check_health("remap_pending=1 ecc=1", arguments), 0, "health.remap_pending");
    expect_exit(node.run_command(Strings{"labels"} + arguments, "temperature=71"), 0, {"/cuda.fault=site.hot\n"});
    expect_exit(run_cli(Strings{"explain", "site.hot"} + arguments), 0);

    const std::string new_rule = "id = 'x'\neffect = 'warn'\nsummary = 's'\nremedy = 'r'\n";
    for (const auto& [row, expected] :
         std::map<std::string, std::string>{{"id = 'health.slowdwn'\neffect = 'warn'", "health.slowdown"},
                                            {"id = 'health.slowdown'\neffect = 'drain'", "ignore"},
                                            {"id = 'x'\nwhen = 'mig'\nsummary = 's'\nremedy = 'r'", "effect"},
                                            {new_rule + "when = 'memory > 1GiB'", "memory"},
                                            {new_rule + "when = 'probe.fp64'", "probe.fp64"}})
        expect_exit(
            run_cli({"list", "health", "--issues", node.get_root().write_file("bad.toml", "[[health]]\n" + row)}), 2,
            {"bad.toml:", expected});
}

TEST_CASE("a node with a fault is never labelled ok") {
    const HealthNode node(2);
    for (const InjectedSignal& signal : get_injected_signals()) {
        CAPTURE(signal.faults);
        const RunResult run = node.run_command({"labels"}, "unhealthy=1 " + signal.faults);
        if (signal.exit_code == 0)
            expect_exit(run, 0, {"/cuda.state=ok\n", "/cuda.gpus=2\n"});
        else
            expect_exit(run, 0,
                        {signal.exit_code == 4 ? "/cuda.state=broken\n" : "/cuda.state=unknown\n", "/cuda.gpus=0\n",
                         "/cuda.fault=" + signal.code + "\n"});
    }
}

TEST_CASE("Prometheus metrics describe a node, a fleet and an error") {
    const HealthNode node(2);
    const std::string file = node.get_path("gpuprobe.prom");
    expect_exit(node.check_health("clock_reasons=8", {"--passive", "--prometheus", file}), 0);
    const std::string node_samples = parse_prometheus_file(file);
    for (const char* sample :
         {"gpuprobe_status status=supported 1\n", "gpuprobe_status status=broken 0\n", "gpuprobe_usable_devices 2\n",
          "gpuprobe_warnings path=default device=cuda:0 code=health.slowdown 1\n"})
        CHECK_THAT(node_samples, ContainsSubstring(sample));

    const std::string label = "a\"b\\c} \xC3\xA9";
    for (const auto& [name, faults] : {std::pair{"1", "ecc=1"}, {"2", "ecc=1"}, {"3", ""}})
        node.get_root().write_file(
            format_text("fleet/{}.json", name),
            node.run_command({"--json", "--label", *faults != '\0' ? label : "x\ny"}, faults).out);
    node.get_root().write_file("fleet/down.json", "");
    // A hard link keeps the old content only if the file is replaced, and not rewritten.
    fs::create_hard_link(file, node.get_path("previous"));
    expect_exit(run_cli({"check", "--health", "--on", node.get_path("fleet"), "--prometheus", file}), 4,
                {"health.ecc_uncorrected"});
    CHECK(parse_prometheus_file(node.get_path("previous")) == node_samples);
    const std::string fleet_samples = parse_prometheus_file(file);
    for (const std::string& sample : Strings{"gpuprobe_status machine=" + label + " status=broken 2\n",
                                             "code=health.ecc_uncorrected status=broken 2\n", "status=supported 1\n",
                                             "down.json status=unknown 1\n"})
        CHECK_THAT(fleet_samples, ContainsSubstring(sample));

    expect_exit(run_cli({"check", "--prometheus", file, "--no-such-option"}), 2);
    CHECK_THAT(parse_prometheus_file(file), ContainsSubstring("gpuprobe_status status=error 1\n"));
    expect_exit(run_cli({"check", "--prometheus", "-", "--json"}), 2, {"--prometheus", "--json"});
    expect_exit(run_cli({"check", "--prometheus", file, "--junit", file}), 2, {"--prometheus", "--junit"});
}

TEST_CASE("the first reason of a broken node is a fault") {
    const HealthNode node(2);
    CHECK(node.check_health("handle_error=15").get_value("/reasons/0/code") == "health.gpu_lost");
    CHECK(node.check_health("busy=0 unhealthy=1 ecc=1").get_value("/reasons/0/code") == "health.ecc_uncorrected");
}

} // namespace gpuprobe::test
