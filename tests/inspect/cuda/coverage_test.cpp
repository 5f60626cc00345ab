#include "harness/binaries.hpp"
#include "harness/harness.hpp"

#include "inspect/cuda/analyzer.hpp"
#include "inspect/input_reader.hpp"

#include <random>

namespace gpuprobe::test {
namespace {

RunResult check_binary(const std::string& bytes, const std::string& machine, const Strings& arguments = {},
                       const std::string& name = "libx.so") {
    const TemporaryDirectory directory;
    return run_check(Strings{"--binary", directory.write_file(name, bytes), "--on", machine} + arguments);
}

// The exit code, and the code of the first reason if there is one.
std::string get_outcome(const std::string& bytes, const std::string& machine, const std::string& name = "libx.so") {
    const RunResult run = check_binary(bytes, machine, {}, name);
    return run.exit_code == 0 ? "0" : format_text("{} {}", run.exit_code, run.get_value("/reasons/0/code"));
}

std::vector<InspectedFile> inspect_bytes(const std::string& bytes) {
    inspection::Source source(bytes);
    return inspection::inspect_source(source, "x", std::array{&cuda::get_analyzer()}, false);
}

} // namespace

TEST_CASE("the toolkit note of a large cubin is found at any offset") {
    constexpr std::string_view note = "Cuda compilation tools, release 13.1, V1";
    const std::string cubin = make_cubin({"sm_100", 128});
    std::string padded = std::string(cubin).replace(cubin.find("Cuda"), 4, "None");
    padded.resize(1100U << 10U);
    // The prefixes that are searched end at these offsets.
    for (const std::size_t prefix_size : {16U << 10U, 64U << 10U, 256U << 10U, 1024U << 10U})
        for (const std::size_t overlap : {0U, 10U, 33U, 35U, 36U, 100U})
            CHECK(inspect_bytes(std::string(padded).replace(prefix_size - overlap, note.size(), note)).at(0).toolkit ==
                  131);
    CHECK(inspect_bytes(padded).at(0).toolkit == 128);
}

TEST_CASE("a small image with a kernel is not mistaken for an empty one of the same target") {
    for (const std::uint64_t compression_flag : {std::uint64_t{0}, lz4_flag, zstd_flag}) {
        const std::string empty = make_fatbin({{"sm_80", 124, 84, compression_flag, true}});
        const std::string kernel = make_fatbin({{"sm_80", 124, 84, compression_flag, false}});
        const std::string library = make_elf({{".nv_fatbin", format_text("{0}{1}{0}{1}{0}", empty, kernel)}});
        CHECK(inspect_bytes(library).at(0).groups.at(0).count == 2);
    }
}

TEST_CASE("each image runs on the GPUs that NVIDIA's compatibility rules specify") {
    const TemporaryDirectory directory;
    for (const auto& [target, expected] :
         std::vector<std::pair<std::string, std::string>>{{"sm_60", "6.0 6.1"},
                                                          {"sm_80", "8.0 8.6 8.7? 8.8? 8.9"},
                                                          {"sm_87", "8.7"},
                                                          {"sm_90a", "9.0"},
                                                          {"compute_90a", "9.0"},
                                                          {"sm_100", "10.0 10.3 10.7"},
                                                          {"sm_100f", "10.0 10.3 10.7"},
                                                          {"compute_103f", "10.3 10.7"},
                                                          {"sm_120f", "12.0 12.1"},
                                                          {"sm_121a", "12.1"},
                                                          {"compute_120", "12.0 12.1"},
                                                          {"lto_120", "12.0? 12.1?"}}) {
        Strings covered;
        for (const CoverageRow& row :
             coverage(inspect({directory.write_file("k.fatbin", make_fatbin({{target}}))}).files.at(0)))
            if (row.coverage != Coverage::none)
                covered.push_back(row.cc + (row.coverage == Coverage::unknown ? "?" : ""));
        CAPTURE(target);
        CHECK(join(covered, " ") == expected);
    }
}

TEST_CASE("the minimum driver version differs by GPU") {
    const TemporaryDirectory directory;
    const InspectedFile file =
        inspect({directory.write_file("x.so", make_library({{"sm_60"}, {"compute_70"}}))}).files.at(0);
    std::map<std::string, std::string> minimum_drivers;
    for (const CoverageRow& row : coverage(file))
        minimum_drivers[row.cc] =
            format_text("{} {} {}", to_string(row.coverage), row.linux_driver, row.windows_driver);
    CHECK(minimum_drivers.at("5.2") == "none  ");
    CHECK(minimum_drivers.at("6.1") == "native 525.60.13 528.33");
    CHECK(minimum_drivers.at("8.6") == "jit 550.54.14 551.61");
    CHECK(minimum_drivers.at("12.0") == "jit 570.26 570.65");
    CHECK(!minimum_drivers.contains("8.7"));
    CHECK(file.min_cuda == "12.0");
}

TEST_CASE("an unsupported verdict names the library and the remedy", "[portable]") {
    expect_reason(check_binary(make_library({{"sm_90a"}}), "cc=10.0"), 1, "binary.no_code",
                  {"libx.so", "-gencode arch=compute_100,code=sm_100", "CMAKE_CUDA_ARCHITECTURES"});
    expect_reason(
        check_binary(make_library({{.target = "compute_75", .toolkit = 113, .ptx = 73}}), "cc=8.6,driver=460.80"), 1,
        "binary.driver_too_old", {"465.19.01", "sm_86"});
    expect_reason(check_binary(make_library({{.target = "sm_70", .toolkit = 128, .compression_flag = zstd_flag}}),
                               "cc=7.0,driver=535.288.01"),
                  1, "binary.driver_too_old", {"zstd", "550.54.14", "R580"});
    expect_exit(check_binary(make_library({{.target = "sm_70", .toolkit = 128, .compression_flag = lz4_flag}}),
                             "cc=7.0,driver=535.288.01"),
                0);
    expect_reason(check_binary(make_library({{.target = "sm_80", .toolkit = 130}}), "cc=8.0,cuda=12.8"), 1,
                  "binary.driver_too_old", {"580.65.06", "13"});
    const RunResult last_driver =
        check_binary(make_library({{.target = "compute_61", .ptx = 91}}), "cc=6.1,driver=580");
    expect_reason(last_driver, 1, "binary.no_code", {"12.9"});
    CHECK(!last_driver.out.contains("590"));
}

TEST_CASE("desktop code on a Jetson is unknown, and its own code or PTX passes") {
    const auto check_on_orin = [](const std::vector<ImageSpec>& images) {
        return check_binary(make_elf({{".nv_fatbin", make_fatbin(images)}}, 183), "cc=8.7,cuda=12.6");
    };
    expect_reason(check_on_orin({{"sm_80"}, {"sm_90"}}), 3, "binary.undetermined");
    expect_exit(check_on_orin({{"sm_87"}}), 0);
    expect_exit(check_on_orin({{"compute_80"}}), 0);
    expect_reason(check_binary(make_library({{"sm_87"}}), "cc=8.7"), 1, "binary.wrong_host", {"x86_64"});
}

TEST_CASE("a DLL implies os=windows in a description", "[portable]") {
    const std::string dll = make_pe({{".rdata", "text"}, {".nv_fatb", make_fatbin({{"sm_70"}, {"compute_90"}})}});
    expect_reason(check_binary(dll, "cc=6.1", {}, "x.dll"), 1, "binary.no_code", {"sm_61"});
    expect_exit(check_binary(dll, "cc=7.0", {"-r", "os == windows"}, "x.dll"), 0);
    expect_reason(check_binary(dll, "cc=7.0,os=linux", {}, "x.dll"), 1, "binary.wrong_host", {"windows"});
}

TEST_CASE("coverage is computed for each fatbin, without the empty ones", "[portable]") {
    const std::string stub = make_fatbin({{.target = "sm_75", .is_empty = true}});
    const std::string linked = make_elf({{".nv_fatbin", stub + std::string(8, '\0') + make_fatbin({{"sm_90"}})}});
    expect_exit(check_binary(linked, "cc=9.0"), 0);
    expect_exit(check_binary(linked, "cc=7.5"), 1);
    expect_exit(check_binary(make_elf({{".nv_fatbin", stub}}), "cc=7.5"), 2, {"libx.so"});
    const std::string mixed =
        make_elf({{".nv_fatbin", make_fatbin({{"sm_80"}, {"sm_90"}}) + make_fatbin({{"sm_90"}})}});
    CHECK(get_outcome(mixed, "cc=8.0") == "3 binary.partial");
    expect_warning(check_binary(mixed, "cc=8.0", {"--allow-partial"}), 0, "binary.partial");
    expect_exit(check_binary(mixed, "cc=7.5", {"--allow-partial"}), 1);
}

TEST_CASE("hidden code is unknown, never missing") {
    expect_reason(check_binary(make_elf({{".rodata", "bytes" + make_fatbin({{"sm_90"}})}}), "cc=8.0"), 3,
                  "binary.hidden_code");
    expect_reason(check_binary(make_elf({{".rodata", make_fatbin({{"sm_80"}}).substr(0, 99)}}), "cc=8.0"), 3,
                  "binary.hidden_code");
}

TEST_CASE("a live machine's JIT environment variables apply") {
    const TemporaryDirectory directory;
    const Strings native{"check", "--json", "--binary", directory.write_file("native.so", make_library({{"sm_90"}}))};
    expect_exit(run_cli(native, make_fake_cuda_environment("")), 0);
    expect_reason(run_cli(native, make_fake_cuda_environment("") + Environment{{"CUDA_FORCE_PTX_JIT", "1"}}), 1,
                  "binary.jit_setting", {"CUDA_FORCE_PTX_JIT"});
    expect_reason(run_check({"--binary", directory.write_file("ptx.so", make_library({{"compute_80"}}))},
                            make_fake_cuda_environment("") + Environment{{"CUDA_DISABLE_PTX_JIT", "1"}}),
                  1, "binary.jit_setting", {"CUDA_DISABLE_PTX_JIT"});
}

TEST_CASE("each failure of a binary has its reason code", "[portable]") {
    CHECK(get_outcome(make_library({{"sm_90"}}), "cc=8.0") == "1 binary.no_code");
    CHECK(get_outcome(make_library({{"sm_80"}}), "cc=8.0,driver=470") == "1 binary.driver_too_old");
    CHECK(get_outcome(make_library({{"sm_80"}}), "cc=8.0,os=windows") == "1 binary.wrong_host");
    CHECK(get_outcome(make_library({{"sm_80"}}), "driver=550") == "3 fact.unknown");
    CHECK(get_outcome(make_library({{"compute_80"}}), "cc=8.0,jit=false") == "1 binary.jit_setting");
    CHECK(get_outcome(make_library({{"lto_80"}}), "cc=8.0") == "3 binary.undetermined");
    CHECK(get_outcome(make_library({{.target = "compute_80", .ptx = 200}}), "cc=8.0") == "3 table.no_entry");
    CHECK(get_outcome(make_elf({{".rodata", make_fatbin({{"sm_90"}})}}), "cc=8.0") == "3 binary.hidden_code");
}

TEST_CASE("the remedy for an NVIDIA library has no compiler option") {
    const std::string code = make_library({{.target = "compute_90", .ptx = 88}});
    for (const char* machine : {"cc=8.0", "cc=9.0,driver=535"})
        for (const std::string name : {"libcudnn_ops.so.9", "libcublas-1a2b.so.12", "libcublas_wrapper.so"})
            CHECK(check_binary(code, machine, {}, name).out.contains("-gencode") == name.contains("wrapper"));
}

TEST_CASE("a static cudart sets the minimum driver version, as a shared one does", "[portable]") {
    const std::string code = make_fatbin({{"sm_80"}});
    const std::string entry_point = "cuMemDiscardAndPrefetchBatchAsync_ptsz";
    const std::string linked =
        make_elf({{".nv_fatbin", code}, {".rodata", entry_point + " cudaErrorCdpVersionMismatch"}});
    CHECK(get_outcome(linked, "cc=8.0,driver=535") == "1 binary.driver_too_old");
    CHECK(get_outcome(linked, "cc=8.0,driver=580") == "0");
    CHECK(get_outcome(make_elf({{".nv_fatbin", code}, {".rodata", entry_point}}), "cc=8.0,driver=535") == "0");
    CHECK(get_outcome(make_pe({{".nv_fatb", code}, {".rdata", "nvcudart_hybrid64.dll"}}), "cc=8.0,driver=535") ==
          "1 binary.driver_too_old");
}

TEST_CASE("32-bit code does not run from cc 9.0 on", "[portable]") {
    constexpr std::size_t flags_offset = 16 + 40;
    for (const std::string& code :
         {make_elf({{".nv_fatbin", make_fatbin({{"compute_50"}})}}, 3),
          make_fatbin({{"compute_50"}}).replace(flags_offset, 1, "\x10"),
          std::string(".version 6.0\n.target sm_50\n.address_size 32\n.entry k() { ret; }")}) {
        CHECK(get_outcome(code, "cc=8.9") == "0");
        CHECK(get_outcome(code, "cc=9.0") == "1 binary.no_code");
        CHECK(get_outcome(code, "cc=12.0") == "1 binary.no_code");
    }
}

TEST_CASE("a Jetson has its own range of CUDA versions", "[portable]") {
    const auto make_ptx = [](int version) {
        return make_elf({{".nv_fatbin", make_fatbin({{.target = "compute_50", .ptx = version}})}}, 183);
    };
    CHECK(get_outcome(make_ptx(80), "cc=5.3") == "1 binary.no_code");
    CHECK(get_outcome(make_ptx(70), "cc=6.2") == "1 binary.no_code");
    CHECK(get_outcome(make_ptx(65), "cc=5.3,cuda=10.2") == "0");
    CHECK(get_outcome(make_ptx(65), "cc=5.3,cuda=12.0") == "1 driver.too_new");
    CHECK(get_outcome(make_ptx(82), "cc=7.2") == "0");
    CHECK(get_outcome(make_ptx(83), "cc=7.2") == "1 binary.no_code");
    CHECK(get_outcome(make_ptx(65), "cc=8.7,cuda=10.2") == "1 driver.too_old");
    CHECK(get_outcome(make_ptx(85), "cc=8.7,driver=540.4.0,cuda=12.6") == "0");
}

TEST_CASE("the tables have R445 and the shared memory of cc 10.7", "[portable]") {
    expect_exit(run_cli({"check", "-r", "cuda == 11.0", "--on", "cc=7.5,os=windows,driver=446.14"}), 0);
    CHECK(get_outcome(make_fatbin({{.target = "sm_75", .toolkit = 110}}), "cc=7.5,os=windows,driver=446.14") ==
          "1 binary.driver_too_old");
    expect_exit(run_cli({"check", "-r", "memory.shared == 227KiB", "--on", "cc=10.7"}), 0);
    CHECK(get_outcome(make_library({{"compute_80"}}), "cc=19.0,driver=580") == "3 table.no_entry");
}

TEST_CASE("a Windows arm64 DLL has a row for cc 12.1 and none for Jetsons", "[portable]") {
    const std::string dll = make_pe({{".nv_fatb", make_fatbin({{.target = "sm_121", .toolkit = 134}})}}, 0xAA64);
    std::map<std::string, std::string> drivers;
    for (const CoverageRow& row : coverage(inspect_bytes(dll).at(0)))
        drivers[row.cc] = row.windows_driver;
    CHECK(drivers.at("12.1") == "615");
    CHECK(!drivers.contains("11.0"));
    CHECK(get_outcome(dll, "cc=12.1", "x.dll") == "0");
}

TEST_CASE("concatenated fatbin entries are read", "[portable]") {
    const std::string code = make_concatenated_fatbin({{"compute_100f"}, {"sm_80", 135}, {"sm_90a", 135}});
    const InspectedFile file = inspect_bytes(code).at(0);
    CHECK(file.images.size() == 3);
    CHECK(file.toolkit == 135);
    CHECK(get_outcome(code, "cc=9.0,driver=615") == "0");
    CHECK(get_outcome(code, "cc=9.0,driver=580") == "3 binary.undetermined");
    CHECK(get_outcome(code, "cc=7.5") == "1 binary.no_code");
    constexpr std::size_t count_offset = 16 + 64;
    CHECK(get_outcome(std::string(code).replace(count_offset, 1, "\4"), "cc=7.5") == "3 binary.undetermined");
}

TEST_CASE("an unknown entry kind is never the absence of code", "[portable]") {
    const std::string code = make_fatbin({{"sm_90"}}).replace(16, 1, 1, char{0x40});
    for (const char* machine : {"cc=7.5", "cc=9.0", "cc=9.0,jit=false"})
        CHECK(get_outcome(code, machine) == "3 binary.undetermined");
    const TemporaryDirectory directory;
    directory.write_file("x.fatbin", code);
    CHECK(run_cli({"inspect", "--list", "--json", directory.get_path()}).get_value("/files/0/unknown_images") == "1");
}

TEST_CASE("bare cubins and PTX are read", "[portable]") {
    const TemporaryDirectory directory;
    const RunResult run =
        run_cli({"inspect", "--json", directory.write_file("a", make_cubin({"sm_90a"})),
                 directory.write_file("b", make_cubin({.target = "sm_100f", .toolkit = 130})),
                 directory.write_file(
                     "c", "\xEF\xBB\xBF// {\r\n.version 7.8\r\n.target sm_89, debug\r\n.entry k() { ret; }\r\n")});
    CHECK(run.get_value("/files/0/images") == R"([{"arch":"sm_90a","count":1,"kind":"cubin"}])");
    CHECK(run.get_value("/files/1/images/0/arch") == "sm_100f");
    CHECK(run.get_value("/files/1/min_cuda") == "13.0");
    CHECK(run.get_value("/files/2/min_cuda") == "11.8");
    expect_exit(run_cli({"inspect", directory.write_file("cut.ptx", ".version 7.8\n.target sm_89\n.entry k() { ret;")}),
                2, {"cut.ptx"});
    expect_exit(run_cli({"inspect", directory.write_file("notes.txt", "text")}), 2, {"notes.txt"});
}

TEST_CASE("a file that is truncated anywhere is an error, and one with any byte changed is at worst an error") {
    const std::string code = make_fatbin({{.target = "sm_80", .compression_flag = zstd_flag},
                                          {.target = "compute_90", .compression_flag = lz4_flag},
                                          {"sm_90"}});
    std::mt19937 random(5);
    for (const std::string& content :
         {code, make_concatenated_fatbin({{"sm_80"}, {"sm_90"}}), make_elf({{".nv_fatbin", code}}),
          make_pe({{".nv_fatb", code}}), make_cubin({"sm_80"})}) {
        REQUIRE(inspect_bytes(content).at(0).groups.size() == 1);
        for (std::size_t size = 0; size < content.size(); size += 3)
            CHECK_THROWS_AS(inspect_bytes(content.substr(0, size)), Error);
        for (int round = 0; round < 500; ++round) {
            std::string mutated = content;
            mutated[random() % mutated.size()] = static_cast<char>(random());
            try {
                inspect_bytes(mutated);
            } catch (const Error& error) {
                CHECK(std::string_view(error.what()).starts_with("x: "));
            }
        }
    }
}

TEST_CASE("a release that loses a GPU or raises the minimum driver version fails the comparison", "[portable]") {
    const TemporaryDirectory directory;
    directory.write_file("old/libx.so.1", make_library({{"sm_60"}, {"sm_80"}}));
    const auto compare_release = [&](const std::vector<ImageSpec>& images) {
        directory.write_file("new/lib/libx.so.2", make_library(images));
        return run_cli({"inspect", "--json", directory.get_path("new"), "--since", directory.get_path("old")});
    };
    expect_exit(compare_release({{"sm_60"}, {"sm_80"}, {"sm_90"}}), 0);
    expect_exit(compare_release({{"sm_80"}}), 1, {"6.1", "binary.gpu_lost"});
    expect_exit(compare_release({{"sm_60"}, {"compute_80"}}), 1, {"550.54.14", "binary.driver_raised"});
}

} // namespace gpuprobe::test
