#include "harness/binaries.hpp"
#include "harness/harness.hpp"

#include "model/facts.hpp"
#include "nvidia/product_drivers.hpp"
#include "nvidia/product_names.hpp"
#include "nvidia/tables.hpp"

#include <set>

namespace gpuprobe::test {
namespace {

std::set<int> find_name_archs(std::string_view name) {
    std::set<int> archs;
    for (const GpuProduct& product : find_gpu_products(name))
        archs.insert(product.arch);
    return archs;
}

Verdict evaluate_named_machine(const std::string& expression, const std::string& description) {
    return evaluate(Requirements::parse(expression), Report::describe(description));
}

} // namespace

TEST_CASE("a GPU's name resolves as drivers print it and as people type it") {
    const auto [name, archs] = GENERATE(table<std::string, std::set<int>>({
        {"NVIDIA GeForce RTX 3090", {86}},
        {"rtx3090ti", {86}},
        {"3090", {86}},
        {"GeForce\u00AE RTX\u2122 4070 Ti Super", {89}},
        {"GeForce GTX 1050 Ti with Max-Q Design", {61}},
        {"gtx 1060 6 GB", {61}},
        {"RTX 3050 A Laptop GPU", {89}},
        {"MX 150", {61}},
        {"GeForce 940MX", {50}},
        {"GTX 960M", {50}},
        {"GTX 960", {52}},
        {"Tesla V100-SXM2-32GB", {70}},
        {"a100 80gb", {80}},
        {"NVIDIA A100-SXM4-40GB MIG 1g.5gb", {80}},
        {"A10G", {86}},
        {"NVIDIA A10-24Q", {86}},
        {"GRID V100DX-32C", {70}},
        {"NVIDIA H100 80GB HBM3", {90}},
        {"NVIDIA GH200 480GB", {90}},
        {"A6000", {86}},
        {"NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", {120}},
        {"Quadro RTX 6000", {75}},
        {"RTX 6000 Ada", {89}},
        {"Orin (nvgpu)", {87}},
        {"Jetson Nano", {53}},
        {"Jetson Orin Nano 8GB", {87}},
        {"NVIDIA Tegra X2", {62}},
        {"DGX Spark", {121}},
        {"RTX 6000", {75, 89, 120}},
        {"Titan X", {52, 61}},
        {"GTX 860M", {30, 50}},
        {"GT 730", {21, 30, 35}},
        {"GeForce GTX 108...", {61}},
        {"Tesla V100-SXM2...", {70}},
        {"GeForce GTX TIT...", {35, 52}},
        {"RTX6000Ada", {89}},
        {"Titan X Maxwell", {52}},
        {"RTX 6000 Turing", {75}},
        {"4070S", {89}},
        {"4070tis", {89}},
        {"RTX 4090M", {89}},
        {"940M", {50}},
        {"Tesla M4", {52}},
        {"M4", {}},
        {"5500M", {}},
        {"RTX 9090", {}},
        {"GTX 3090", {}},
        {"RTX 3090 Super", {}},
        {"Quadro 4000", {}},
        {"GTX 960 laptop", {}},
        {"GRID M40", {}},
        {"Radeon 780M", {}},
        {"780M", {}},
        {"RTX", {}},
        {"...", {}},
        {"", {}},
    }));
    CAPTURE(name);
    CHECK(find_name_archs(name) == archs);
}

TEST_CASE("every product is found by its name, and by each truncation of it") {
    for (const GpuProduct& product : get_gpu_products()) {
        CAPTURE(product.name);
        std::string compact = to_lowercase(product.name);
        replace_all(compact, "tx ", "tx");
        CHECK(find_name_archs(product.name).contains(product.arch));
        CHECK(find_name_archs(compact).contains(product.arch));
        CHECK(find_name_archs(product.name.substr(0, product.name.size() - 2) + "...").contains(product.arch));
        CHECK(product.min_gibibytes <= product.max_gibibytes);
    }
    for (const GpuGeneration& gpu : get_gpu_generations())
        if (const auto example = get_example_product(decode_major_minor(gpu.arch).to_string()); !example.empty())
            CHECK(find_name_archs(example) == std::set{gpu.arch});
}

TEST_CASE("names and related facts bound the facts that a description omits") {
    using enum Status;
    const auto [expression, description, status] = GENERATE(table<std::string, std::string, Status>({
        {"probe.bf16 and memory >= 20GiB and name contains GeForce", "rtx3090", supported},
        {"memory >= 24GiB", "RTX 3090", unknown},
        {"memory.free > 24GiB", "RTX 3090", unsupported},
        {"memory >= 20GiB", "RTX 4090 Laptop", unsupported},
        {"memory >= 60GiB", "A100", unknown},
        {"memory >= 60GiB", "A100 80GB", supported},
        {"memory >= 10GiB", "NVIDIA A10-4Q", unsupported},
        {"memory >= 3GiB", "NVIDIA A10-4Q", unknown},
        {"memory >= 8GiB and memory < 11GiB", "NVIDIA A100-SXM4-80GB MIG 1g.10gb", supported},
        {"memory >= 20GiB", "RTX 4090M", unsupported},
        {"managed_memory", "NVIDIA A10-4Q", unknown},
        {"memory >= 20GiB", "RTX 2080 Ti,memory=22GiB", supported},
        {"cuda == 12.2 and cc == 7.5", "name=Tesla T4,driver=535", supported},
        {"cpu.arch == aarch64 and integrated", "Jetson AGX Orin", supported},
        {"probe.mma", "RTX 6000", supported},
        {"cc == 7.5 and name == 'RTX 3090'", "cc=7.5,name=RTX 3090", supported},
        {"cc == 8.6", "cc=8.6,name=Prototype", supported},
        {"name == T4", "vendor=amd,name=T4", supported},
        {"memory.free >= 9GiB", "cc=8.6,memory=8GiB", unsupported},
        {"memory.free >= 1GiB", "cc=8.6,memory=8GiB", unknown},
        {"memory >= 4GiB and memory != 1GiB", "cc=8.6,memory.free=6GiB", supported},
        {"ram.free >= 9GiB", "cc=8.6,ram=8GiB", unsupported},
        {"driver == 550 and driver >= 535.104 and driver < 555", "cc=8.6,cuda=12.4", supported},
        {"driver >= 550.90", "cc=8.6,cuda=12.4", unknown},
        {"driver >= 535", "cc=8.6,cuda=12.0", unsupported},
        {"driver >= 575", "cc=8.6,cuda=12.x", supported},
        {"driver >= 575", "cc=8.6,cuda=12", unknown},
        {"driver >= 530", "cc=8.7,cuda=12.6", unknown},
        {"cuda >= 13.1", "GTX 1080", unsupported},
        {"cuda >= 12.8", "RTX 5090", supported},
        {"probe.cudart", "T4,driver=535,cudart=13.0", unsupported},
        {"probe.cudart", "T4,driver=535,cudart=12.8", unknown},
        {"probe.cudart", "T4,cuda=10.1,cudart=10.2", unsupported},
        {"probe.cudart", "T4,cudart=none", unsupported},
    }));
    CAPTURE(expression, description);
    CHECK(evaluate_named_machine(expression, description).status() == status);
}

TEST_CASE("an ambiguous or unlisted name has its code", "[portable]") {
    expect_reason(run_check({"-r", "probe.bf16", "--on", "RTX 6000"}), 3, "description.ambiguous", {"7.5", "8.9"});
    expect_reason(run_check({"-r", "cc >= 7.0", "--on", "Titan X"}), 1, "fact.mismatch");
    expect_reason(run_check({"--on", "RTX 9090"}), 3, "description.unknown_name", {"RTX 9090"});
    expect_reason(run_check({"-r", "driver >= 500", "--on", "name=Z9,driver=535"}), 3, "description.unknown_name");
    expect_reason(run_check({"-r", "driver >= 580", "--on", "name=Z9,driver=535"}), 1, "fact.mismatch");
    expect_reason(run_check({"--uses", "tensor-cores", "--on", "1660 super"}), 1, "tensor-cores-gtx-16");
    for (const char* missing_file : {"reports", "rtx3090.txt", "gpus/a100", "nvidia-smi"})
        expect_exit(run_check({"--on", missing_file}), 2, {missing_file});
    const Report saved = Report::from_json(Report::describe("RTX 6000").to_json());
    CHECK(evaluate(Requirements::parse("probe.bf16"), saved).reasons().at(0).cause == Cause::description_ambiguous);
}

TEST_CASE("a described driver is compared with the drivers that list the named product") {
    using enum Status;
    const auto [description, status] = GENERATE(table<std::string, Status>({
        {"RTX 3090,driver=455", supported},
        {"RTX 3050,driver=455", unsupported},
        {"RTX 3050,cuda=11.1", unsupported},
        {"RTX 3050,driver=460", unknown},
        {"RTX 3050,driver=470", supported},
        {"RTX 3050,driver=470.57.02", unknown},
        {"RTX 3050,driver=495", unknown},
        {"RTX 3050,driver=510.47.03", supported},
        {"RTX 3050 6GB,driver=510", unknown},
        {"RTX 3050 6GB,driver=550", supported},
        {"RTX 2060,driver=450", supported},
        {"RTX 2060,memory=11.8GiB,driver=450", unknown},
        {"RTX 4060,driver=536.23", unknown},
        {"RTX 4060,driver=535,os=windows", supported},
        {"RTX 4060,driver=546.33,os=windows", supported},
        {"RTX 4090,driver=522.25,os=windows", supported},
        {"H200,driver=525", unknown},
        {"T4,driver=510.47.03", supported},
        {"DGX Spark,driver=580.95.05", supported},
    }));
    CAPTURE(description);
    const Verdict verdict = evaluate_named_machine("vendor == nvidia", description);
    CHECK(verdict.status() == status);
    if (status != supported)
        CHECK(verdict.reasons().at(0).cause == (status == unknown ? Cause::outside_tables : Cause::driver_too_old));
}

TEST_CASE("every product is listed by the last driver of its generation") {
    for (const GpuProduct& product : get_gpu_products())
        if (const auto drivers = find_product_drivers(product)) {
            CAPTURE(product.name);
            CHECK(std::ranges::is_sorted(drivers->releases));
            CHECK(drivers->chip_branch <= drivers->releases.front().get_part(0));
            const int last_branch = find_generation(decode_major_minor(product.arch))->last_branch;
            const int branch = last_branch != 0 ? last_branch : get_driver_branches().back().number;
            for (const bool is_windows : {false, true})
                CHECK(drivers->is_listed_by(get_latest_release(branch, is_windows), is_windows));
        }
}

TEST_CASE("a matrix needs a driver for each named product", "[portable]") {
    expect_exit(run_check({"--on", "RTX 3050|RTX 3090,driver>=455"}), 0);
    expect_exit(run_check({"-r", "driver >= 465", "--on", "RTX 3050|RTX 4090,driver>=455"}), 1);
    expect_exit(run_check({"--on", "RTX 3050|RTX 3090,driver=455"}), 1, {"matrix.no_driver", "3050"});
    expect_exit(run_check({"--on", "RTX 3050|RTX 3090,driver=460"}), 3, {"table.no_entry", "3050"});
}

TEST_CASE("count sets the number of described GPUs", "[portable]") {
    expect_exit(run_check({"--need", "4", "--on", "A100,count=4"}), 0, {"cuda:3"});
    expect_reason(run_check({"--need", "4", "--on", "A100,count=2"}), 1, "device.too_few");
    expect_reason(run_check({"--need", "2", "--on", "A100"}), 3, "device.too_few");
    expect_exit(run_check({"--need", "8", "--on", "8xH100,driver=550"}), 0, {"cuda:7"});
    expect_reason(run_check({"--need", "4", "--on", "2 x RTX 3090"}), 1, "device.too_few");
    CHECK(run_check({"--need", "2", "--on", "T4|L4,count=1|2"}).get_value("/counts/supported") == "2");
    for (const char* description :
         {"A100,count=0", "A100,count=x", "A100,count=9999", "A100,count=1,count=2", "A100,count=2,pci=01:00.0"})
        expect_exit(run_check({"--on", description}), 2, {"count"});
}

TEST_CASE("the plotter example is definite on the machine of its bug report", "[portable]") {
    const Strings command{"-f", get_source_path("docs/examples/plotter/needs.toml"), "--on"};
    expect_exit(run_check(command + Strings{"GTX 1080 Ti,os=windows|linux,ram=256GiB,memory.free=9.96GiB"}), 0,
                {"ram.free"});
    expect_reason(run_check(command + Strings{"GTX 1050 Ti,ram=256GiB"}), 1, "fact.mismatch", {"memory.free"});
}

TEST_CASE("summaries name the products that are refused or lost", "[portable]") {
    const Strings command{"check", "-r", "cc >= 7.0", "--on", "cc=pascal|8.6", "Tesla K80"};
    expect_exit(run_cli(command), 1, {"GTX 1080"});
    CHECK(run_cli(command + Strings{"--json"}).get_value("/reasons/0/products") ==
          R"(["P100","GTX 1080","Tesla K80"])");
    const TemporaryDirectory directory;
    expect_exit(
        run_cli({"inspect", directory.write_file("new/libx.so", make_library({{.target = "sm_75"}})), "--since",
                 directory.write_file("old/libx.so", make_library({{.target = "sm_61"}, {.target = "sm_75"}}))}),
        1, {"GTX 1080"});
}

} // namespace gpuprobe::test
