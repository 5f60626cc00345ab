#include "harness/harness.hpp"

#include "model/facts.hpp"

#include <catch2/generators/catch_generators_range.hpp>

#include <random>

namespace gpuprobe::test {
namespace {

std::string read_tool_fixture(const std::string& name) {
    return read_file(get_source_path("tests/fixtures/tool_output/" + name));
}

FleetVerdict evaluate_tool_text(const std::string& text, const std::string& expression, const std::string& keys = "") {
    const TemporaryDirectory directory;
    return evaluate_fleet(Requirements::from_toml(format_text("require = '{}'\n{}", expression, keys)),
                          {directory.write_file("output.txt", text)});
}

Report load_tool_text(const std::string& text) {
    const TemporaryDirectory directory;
    Report report = Report::load(directory.write_file("output.txt", text));
    report.label.clear();
    return report;
}

std::string replace_tool_text(std::string text, std::string_view from, std::string_view to) {
    REQUIRE(text.contains(from));
    replace_all(text, from, to);
    return text;
}

std::string encode_tool_text_as_utf16(const std::string& ascii) {
    std::string bytes = "\xFF\xFE";
    for (const char character : replace_tool_text(ascii, "\n", "\r\n"))
        bytes.append({character, '\0'});
    return bytes;
}

constexpr std::array tool_fixture_names{
    "smi-table-331.txt", "smi-table-windows.txt", "smi-table-610.txt", "smi-log.txt", "smi-list.txt",
    "smi-query.csv",     "collect-env.txt",       "device-query.txt",  "clinfo.txt",  "clinfo-amd.txt"};

} // namespace

TEST_CASE("a tool's output gives its facts, and no others", "[portable]") {
    using enum Status;
    const auto [fixture, expression, status] = GENERATE(table<std::string, std::string, Status>({
        {"smi-table-331.txt", "cc == 3.5 and driver == 331.49 and compute_mode == exclusive and os == linux", unknown},
        {"smi-table-331.txt", "cuda >= 9.0", unsupported},
        {"smi-table-windows.txt", "os == windows and driver.model == wddm and cuda == 11.7 and cc >= 6.1 and cc <= 8.6",
         supported},
        {"smi-table-windows.txt", "memory >= 10GiB and memory.free >= 9GiB", supported},
        {"smi-table-windows.txt", "memory.free >= 10.5GiB", unsupported},
        {"smi-table-windows.txt", "memory >= 11GiB", unknown},
        {"smi-table-windows.txt", "ram >= 1GiB", unknown},
        {"smi-table-610.txt", "cc == 8.9 and driver == 610.43.02 and cuda == 13.3 and not wsl and not mig", supported},
        {"smi-table-610.txt", "cc == 8.9 and memory.free >= 10GiB", unsupported},
        {"smi-table-610.txt", "cc == 8.0 and mig", supported},
        {"smi-table-610.txt", "cc == 8.0 and memory >= 30GiB", unsupported},
        {"smi-log.txt",
         "cc == 7.5 and memory.free == 14000MiB and memory > 14900MiB and brand == nvidia and "
         "compute_mode == exclusive and os == linux and pci == \"0000:5e:00.0\"",
         supported},
        {"smi-log.txt", "memory >= 16GiB", unsupported},
        {"smi-list.txt", "probe.fp8 and memory >= 20GiB", supported},
        {"smi-list.txt", "os == linux", unknown},
        {"smi-query.csv", "cc == 9.0 and cuda == 12.4 and memory >= 90GiB", supported},
        {"smi-query.csv", "cc == 9.0 and memory.free >= 1GiB", unknown},
        {"collect-env.txt", "wsl and cpu.arch == x86_64 and cc == 6.1 and driver == 552.22", supported},
        {"collect-env.txt", "cudart >= 11.0", unknown},
        {"device-query.txt",
         "os == windows and watchdog and compute_units == 28 and memory == 11810963456 and driver >= 515", supported},
        {"device-query.txt", "driver >= 516.94", unknown},
        {"device-query.txt", "cudart >= 11.0", unknown},
        {"clinfo.txt", "opencl.c >= 3.0 and cc == 7.5 and __opencl_c_int64 and not cl_khr_fp16 and cuda == 12.2",
         supported},
        {"clinfo.txt", "probe.long_long and cl_khr_fp64", unknown},
        {"clinfo.txt", "probe.bf16", unknown},
        {"clinfo-amd.txt", "vendor == amd and cl_khr_fp16 and driver == 3602.0 and memory > 15GiB", supported},
        {"clinfo-amd.txt", "name == gfx1036 and cl_khr_fp16", unsupported},
        {"clinfo-amd.txt", "name == gfx1036 and __opencl_c_fp64", unknown},
        {"clinfo-amd.txt", "probe.bf16", unknown},
    }));
    CAPTURE(fixture, expression);
    const FleetVerdict fleet = evaluate_tool_text(read_tool_fixture(fixture), expression);
    CHECK(fleet.is_single);
    CHECK(fleet.status == status);
    // Only the driver, which is older than the tables, makes this verdict unknown.
    if (fixture == "smi-table-331.txt" && status == unknown)
        CHECK((fleet.refusals.size() == 1 && fleet.refusals.front().reason.cause == Cause::outside_tables));
}

TEST_CASE("a tool's output gives the same report however it was saved", "[portable]") {
    const std::string text = read_tool_fixture(GENERATE(from_range(tool_fixture_names)));
    std::string collapsed = text;
    while (collapsed.contains("  "))
        replace_all(collapsed, "  ", " ");
    const auto prefix_lines = [&](const std::string& prefix) {
        return prefix + replace_tool_text(text, "\n", "\n" + prefix) + "\n";
    };
    const std::string expected = load_tool_text(text).to_json();
    for (const std::string& variant :
         {encode_tool_text_as_utf16(text), "\xEF\xBB\xBF" + replace_tool_text(text, "\n", "\r\n"), collapsed,
          "It crashes:\n\n```text\nme@host:~$ tool\n" + text + "me@host:~$\n```\nThanks, all.\n",
          "PS C:\\Users\\me> tool\r\n" + text, prefix_lines("> "), prefix_lines("node7: "),
          prefix_lines("2025-01-01T00:00:00.1234567Z "), replace_tool_text(text, " ", "\u00A0"),
          replace_tool_text(text, "\n", "\n\n"), replace_tool_text(text, "\n", "\x1B[0m\n\x1B[1;32m"),
          std::string(trim(text))}) {
        CAPTURE(variant);
        CHECK(load_tool_text(variant).to_json() == expected);
    }
}

TEST_CASE("a truncated name is evaluated over the products that fit the driver and the memory", "[portable]") {
    const std::string table = read_tool_fixture("smi-table-windows.txt");
    const FleetVerdict fleet = evaluate_tool_text(table, "cc >= 7.0");
    CHECK(fleet.status == Status::unknown);
    CHECK(fleet.refusals.at(0).reason.cause == Cause::description_ambiguous);
    CHECK(evaluate_tool_text(table, "name contains \"1080\"").status == Status::unknown);
    CHECK(evaluate_tool_text(replace_tool_text(table, "NVIDIA GeForce ...", "Tesla V100-SXM2..."),
                             "cc == 7.0 and name contains SXM2")
              .status == Status::supported);
    CHECK(evaluate_tool_text(table, "probe.fp8").status == Status::unsupported);
    CHECK(evaluate_tool_text(replace_tool_text(table, "11264", "24576"), "cc == 8.6").status == Status::supported);
    CHECK(evaluate_tool_text(replace_tool_text(table, "GeForce ...", "Future ..."), "os == windows")
              .refusals.at(0)
              .reason.cause == Cause::description_unknown_name);
}

TEST_CASE("the GPUs of a tool's output are counted, and omitted ones are unknown", "[portable]") {
    const std::string list = read_tool_fixture("smi-list.txt");
    CHECK(evaluate_tool_text(list, "cc >= 7.5", "need = 2").status == Status::supported);
    CHECK(evaluate_tool_text(list, "cc >= 7.5", "need = 3").status == Status::unsupported);
    CHECK(evaluate_tool_text(list, "cc >= 8.0", "need = 'all'").status == Status::unsupported);
    for (const std::string& partial :
         {replace_tool_text(read_tool_fixture("smi-log.txt"), ": 1\n", ": 2\n"),
          replace_tool_text(read_tool_fixture("device-query.txt"), "Detected 1", "Detected 2")}) {
        CHECK(evaluate_tool_text(partial, "cuda >= 11.0").status == Status::supported);
        CHECK(evaluate_tool_text(partial, "cuda >= 11.0", "need = 'all'").status == Status::unknown);
        CHECK(evaluate_tool_text(partial, "cc >= 9.0").status == Status::unknown);
    }
    const std::string mig = read_tool_fixture("smi-table-610.txt");
    CHECK(evaluate_tool_text(mig, "cc >= 8.0", "need = 3").status == Status::unknown);
    CHECK(evaluate_tool_text(mig.substr(0, mig.find("\n\n")), "cc == 8.0").status == Status::unknown);
}

TEST_CASE("a filtered or truncated list does not give the number of GPUs", "[portable]") {
    const std::string gpu_table = read_tool_fixture("smi-table-windows.txt");
    const std::string process_table = "\n+--------------+\n| Processes:   |\n";
    const std::string table = gpu_table + process_table;
    CHECK(evaluate_tool_text(table, "cc >= 5.0", "need = 4").status == Status::unsupported);
    CHECK(evaluate_tool_text(table, "cc >= 5.0", "need = 'all'").status == Status::supported);
    for (const std::string& text :
         {gpu_table, format_text("{}[...]\n{}", gpu_table, process_table), "$ nvidia-smi -i 0\n" + table,
          "$ nvidia-smi | head\n" + table, table.substr(0, table.find('\n', table.find("11264MiB"))),
          std::string("$ nvidia-smi --id=0 --query-gpu=name --format=csv\nname\nTesla T4\n"),
          std::string("GPU 3: Tesla T4 (UUID: GPU-1)\n"), std::string("index, name\n3, Tesla T4\n")}) {
        CAPTURE(text);
        CHECK(evaluate_tool_text(text, "cc >= 5.0").status == Status::supported);
        CHECK(evaluate_tool_text(text, "cc >= 5.0", "need = 4").status == Status::unknown);
        CHECK(evaluate_tool_text(text, "cc >= 5.0", "need = 'all'").status == Status::unknown);
    }
}

TEST_CASE("no prefix of a table supports all GPUs if the whole table does not", "[portable]") {
    const std::string table = read_tool_fixture("smi-table-610.txt");
    for (std::size_t end = table.find('\n', table.find("49140MiB")); end != std::string::npos;
         end = table.find('\n', end + 1)) {
        CAPTURE(end);
        CHECK(evaluate_tool_text(table.substr(0, end), "cc >= 8.9", "need = 'all'").status != Status::supported);
    }
}

TEST_CASE("an output that lists a GPU and shows that CUDA fails is unknown", "[portable]") {
    const std::string environment = replace_tool_text(read_tool_fixture("collect-env.txt"), ": True", ": False");
    for (const std::string& text :
         {environment, replace_tool_text(read_tool_fixture("smi-table-windows.txt"), "Version: 11.7", "Version: N/A"),
          replace_tool_text(read_tool_fixture("smi-table-610.txt"), "Version: 13.3", "Version: ERR!"),
          std::string("CUDA Version : Not Found\nAttached GPUs : 1\nGPU 00000000:01:00.0\nProduct Name : Tesla T4\n"),
          replace_tool_text(read_tool_fixture("device-query.txt"), "PASS", "FAIL")}) {
        CAPTURE(text);
        CHECK(evaluate_tool_text(text, "cc >= 5.0").status == Status::unknown);
    }
    CHECK(evaluate_tool_text(replace_tool_text(environment, "PyTorch: 12.1", "PyTorch: None"), "cc >= 5.0").status ==
          Status::supported);
}

TEST_CASE("MIG instances bound the memory", "[portable]") {
    for (const char* text :
         {"GPU 0: NVIDIA H100 80GB HBM3 (UUID: GPU-1)\n  MIG 3g.40gb  Device  0: (UUID: MIG-1)\n"
          "  MIG 1g.10gb+me  Device  1: (UUID: MIG-2)\n",
          "| 0  NVIDIA H100 80GB HBM3  On | 00000000:00:09.0 Off | On |\n| N/A 42C | 59MiB / 81559MiB | N/A Default |\n"
          "| | | Enabled |\n| MIG devices: |\n| 0 2 0 0 | 26MiB / 40448MiB | 60 0 |\n| | 0MiB / 65535MiB | |\n"
          "| 0 9 0 1 | 9MiB / 9984MiB | 16 0 |\n"}) {
        CAPTURE(text);
        CHECK(evaluate_tool_text(text, "memory >= 8GiB").status == Status::supported);
        CHECK(evaluate_tool_text(text, "memory >= 20GiB").status == Status::unknown);
        CHECK(evaluate_tool_text(text, "memory >= 41GiB").status == Status::unsupported);
    }
}

TEST_CASE("column names with capitals and escaped table borders are read", "[portable]") {
    CHECK(evaluate_tool_text("name, encoder.stats.sessionCount\nTesla T4, 0\n", "cc == 7.5").status ==
          Status::supported);
    const std::string table = read_tool_fixture("smi-table-windows.txt");
    CHECK(load_tool_text(replace_tool_text(table, "|", "\\|")).to_json() == load_tool_text(table).to_json());
}

TEST_CASE("outputs that agree are one machine, and others are a fleet", "[portable]") {
    const std::string table = read_tool_fixture("smi-table-windows.txt");
    const FleetVerdict merged =
        evaluate_tool_text(table + read_tool_fixture("device-query.txt"), "cc == 6.1 and driver == 516.94");
    CHECK((merged.is_single && merged.status == Status::supported));
    const std::string both_apis = read_tool_fixture("smi-log.txt") + read_tool_fixture("clinfo.txt");
    CHECK(load_tool_text(both_apis).devices.size() == 2);
    CHECK(evaluate_tool_text(both_apis, "memory > 1GiB", "need = 2").status == Status::unsupported);
    for (const std::string& text :
         {table + read_tool_fixture("smi-log.txt"), table + read_tool_fixture("smi-table-610.txt"),
          std::string("b: GPU 0: Tesla V100-PCIE-16GB (UUID: GPU-1)\na: GPU 0: NVIDIA H100 (UUID: GPU-2)\n")}) {
        const FleetVerdict fleet = evaluate_tool_text(text, "driver >= 520 or cc == 9.0");
        CHECK(fleet.machines.size() == 2);
        CHECK(fleet.counts.at(Status::supported) == 1);
    }
    CHECK(evaluate_tool_text(
              "me@host:~$ nvidia-smi --query-gpu=name,driver_version --format=csv,noheader\nTesla T4, 535.54.03\n",
              "cc == 7.5 and driver == 535")
              .status == Status::supported);
}

TEST_CASE("a failed tool, or other text, is never a machine that passes", "[portable]") {
    const TemporaryDirectory directory;
    const Strings texts{"NVIDIA-SMI has failed because it could not reach the driver.\n",
                        "GPU models and configuration: No CUDA\nNvidia driver version: No CUDA\n",
                        "Number of platforms    0\n",
                        R"({ "platforms" : [ { "CL_PLATFORM_NAME")",
                        "name, age\nAda, 36\n",
                        "Notes\n```\ncode\n```\nMore notes\n",
                        "RTX 3090\nA100\n",
                        "Attached GPUs : 99999999\n"};
    for (std::size_t index = 0; index < texts.size(); ++index)
        expect_exit(run_check({"--on", directory.write_file(format_text("{}.txt", index), texts[index])}), 2);
    directory.write_file("list.txt", read_tool_fixture("smi-list.txt"));
    directory.write_file("report.json", Report::describe("cc=9.0").to_json());
    directory.write_file("hosts.txt", "a: GPU 0: Tesla T4 (UUID: GPU-1)\nb: bash: nvidia-smi: command not found\n");
    const FleetVerdict fleet = evaluate_fleet({}, {directory.get_path()});
    CHECK(fleet.counts.at(Status::supported) == 3);
    CHECK(fleet.counts.at(Status::unknown) == texts.size() + 1);
    CHECK(fleet.damaged_count == texts.size() + 1);
}

TEST_CASE("removing lines from a tool's output never reverses a verdict on its first GPU", "[portable]") {
    // NOLINTNEXTLINE(cert-msc32-c,cert-msc51-cpp,bugprone-random-generator-seed): the test must be reproducible
    std::mt19937 random(13);
    const auto [fixture, expression] = GENERATE(
        table<std::string, std::string>({{"smi-table-windows.txt", "cc >= 12.0 or memory > 40GiB or os == linux"},
                                         {"device-query.txt", "cc >= 7.0 or cuda >= 12.0 or not watchdog"},
                                         {"collect-env.txt", "cc >= 8.9 or not wsl"},
                                         {"clinfo.txt", "cl_khr_fp16 or not cl_khr_fp64 or opencl.c < 1.2"}}));
    const std::string text = read_tool_fixture(fixture);
    std::size_t verdict_count = 0;
    for (int trial = 0; trial < 25; ++trial) {
        std::vector<std::string_view> lines = split(text, "\n");
        std::erase_if(lines, [&](std::string_view /*line*/) { return random() % 6 == 0; });
        try {
            CAPTURE(join(lines, "\n"));
            const Status status = evaluate_tool_text(join(lines, "\n"), expression).status;
            CHECK(status != Status::supported);
            ++verdict_count;
        } catch (const Error&) {
            continue;
        }
    }
    CHECK(verdict_count > 10);
}

TEST_CASE("the output of clinfo agrees with a live report") {
    skip_unless_installed("clinfo");
    const Environment environment = make_driver_environment(GENERATE("pocl", "rusticl", "oclgrind", "intel"));
    const Report live = run_cli({"--json", "--passive", "--api", "opencl"}, environment).parse_report();
    for (const Strings& command : {Strings{"clinfo"}, Strings{"clinfo", "--json"}}) {
        CAPTURE(command);
        const Report pasted = load_tool_text(get_program_output(command, environment));
        REQUIRE(pasted.devices.size() == live.devices.size());
        const Device& device = pasted.devices.front();
        for (const char* fact :
             {"name", "vendor", "type", "driver", "platform", "opencl", "opencl.c", "opencl.c.versions",
              "compute_units", "memory.shared", "max_group_size", "integrated", "watchdog"}) {
            CAPTURE(fact);
            const auto get_text = [&](const Facts& facts) {
                return facts.contains(fact) ? format_value(nullptr, facts.at(fact)) : "";
            };
            CHECK(get_text(device.facts) == get_text(live.devices.front().facts));
        }
        CHECK(device.extensions == live.devices.front().extensions);
    }
}

} // namespace gpuprobe::test
