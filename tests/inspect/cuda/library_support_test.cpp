#include "harness/binaries.hpp"
#include "harness/harness.hpp"

#include "inspect/marker_search.hpp"
#include "loader/library_kind.hpp"
#include "nvidia/vendor_library.hpp"

#include <random>

namespace gpuprobe::test {
namespace {

// The exit code, and the code of the first reason or else of the first warning.
std::string evaluate_input(const std::string& path, const std::string& machine, const Strings& arguments = {}) {
    const RunResult run = run_check(Strings{"--binary", path, "--on", machine} + arguments);
    const std::string code = run.get_value(run.exit_code == 0 ? "/warnings/0/code" : "/reasons/0/code");
    return code == "missing" ? std::to_string(run.exit_code) : format_text("{} {}", run.exit_code, code);
}

std::string make_dispatching_library(const std::vector<ImageSpec>& base_images) {
    return make_elf({{".nv_fatbin", make_fatbin(base_images) + make_fatbin({{"sm_90a"}}) + make_fatbin({{"sm_70"}})}});
}

std::string build_shared_library(const TemporaryDirectory& directory, const std::string& name,
                                 const std::string& source, const Strings& arguments = {}) {
    skip_unless_installed("cc");
    get_program_output(Strings{"cc", "-shared", "-fPIC", "-O2", directory.write_file("source.c", source), "-o",
                               directory.get_path(name), "-Wl,--no-as-needed,-rpath,$ORIGIN,-soname," + name} +
                       arguments);
    return directory.get_path(name);
}

// C source that places `bytes` in the fatbin section.
std::string make_fatbin_source(const std::string& bytes) {
    std::string source = R"(__attribute__((used, section(".nv_fatbin"))) static const unsigned char fatbin[] = {)";
    for (const char byte : bytes)
        source += format_text("{},", static_cast<unsigned char>(byte));
    return source + "};\n";
}

} // namespace

TEST_CASE("vendor libraries are identified by file name") {
    for (const auto& [name, expected] :
         std::map<std::string, std::string>{{"libcublasLt.so.12", "cublas 12"},
                                            {"libcudart-9335f6a2.so.12.8.90", "cudart 12"},
                                            {"cudart64_110.dll", "cudart 11"},
                                            {"nvrtc64_120_0.alt.dll", "nvrtc 12"},
                                            {"nvJitLink_130_0.dll", "nvjitlink 13"},
                                            {"cudnn_ops64_9.dll", "cudnn 9"},
                                            {"nvinfer_10.dll", "tensorrt 10"},
                                            {"libcusparseLt.so.0", "cusparselt 0"},
                                            {"libcufft_static_nocallback.a", "cufft -1"}}) {
        const std::string_view library = identify_library(name).library;
        CHECK(format_text("{} {}", library, parse_major_version(name, library)) == expected);
    }
    for (const char* name : {"cublas.cpython-311-x86_64-linux-gnu.so", "libnvrtc-builtins.so.12.8", "libnccl-net.so",
                             "libcudnn_wrapper.so", "lib.so", "cufft.fatbin"})
        CHECK(identify_library(name).library.empty());
}

TEST_CASE("the main file of a vendor library is distinguished from its components") {
    for (const char* name :
         {"libcublas.so.12", "cudnn64_9.dll", "nvJitLink_130_0.dll", "libnvinfer.so.10", "libcudss.so.0"}) {
        CAPTURE(name);
        CHECK(identify_library(name).is_main_file);
    }
    for (const char* name :
         {"libcublasLt.so.12", "cudnn_ops64_9.dll", "libnvinfer_plugin.so.10", "libcublas_static.a"}) {
        CAPTURE(name);
        CHECK_FALSE(identify_library(name).is_main_file);
    }
}

TEST_CASE("the loader classifies the same files as vendor libraries") {
    for (const char* name : {"libcutensor.so.2", "libcudss.so.0", "libnppc.so.12", "CUBLAS64_12.DLL"})
        CHECK(inspection::classify_library(name) == inspection::LibraryKind::vendor);
    CHECK(inspection::classify_library("cublas.cpython-311-x86_64-linux-gnu.so") == inspection::LibraryKind::other);
}

TEST_CASE("a library version is read from the file, and is exact or empty") {
    const TemporaryDirectory directory;
    const auto read_version = [&](const std::string& name, const std::string& source) {
        return run_cli({"inspect", "--json", build_shared_library(directory, name, source)})
            .get_value("/files/0/library_version");
    };
    CHECK(read_version("libcudnn_graph.so.9", "long cudnnGetVersion(void) { return 91002; }") == "9.10.2");
    CHECK(read_version("libcudnn.so.8", "long cudnnGetVersion(void) { return 8907; }") == "8.9.7");
    CHECK(read_version("libnccl.so.2", "int ncclGetVersion(int* v) { *v = 22703; return 0; }") == "2.27.3");
    CHECK(read_version("libcufft.so.12", "int cufftGetVersion(int* v) { *v = 11303; return 0; }") == "null");
    CHECK(read_version("libnvrtc.so.12", R"(const char name[] = "libnvrtc-builtins.so.12.8";)") == "12.8");
    CHECK(read_version("libcublas.so.12.8.4.1", "int unrelated;") == "12.8.4");
    std::string resource;
    for (const char character : std::string("NVIDIA CUDA RAND Library, Version 10.3.9.90"))
        resource += {character, '\0'};
    CHECK(inspect({directory.write_file("curand64_10.dll", make_pe({{".rsrc", resource}}))})
              .files.at(0)
              .library_version == "10.3.9");
}

TEST_CASE("the coverage table decides for a library that dispatches by architecture", "[portable]") {
    const TemporaryDirectory directory;
    const std::string code = make_dispatching_library({{"sm_60"}, {"sm_75"}, {"sm_80"}, {"compute_80"}});
    CHECK(evaluate_input(directory.write_file("libother.so", code), "cc=7.5") == "3 binary.partial");
    const std::string cublas = directory.write_file("libcublasLt.so.12", code);
    CHECK(evaluate_input(cublas, "cc=7.5,driver=535") == "0");
    CHECK(evaluate_input(cublas, "cc=7.5,driver=470") == "1 binary.driver_too_old");
    CHECK(evaluate_input(cublas, "cc=7.0", {"--allow-partial"}) == "1 binary.no_code");
    CHECK(evaluate_input(directory.write_file("libcublas.so.12", make_library({{"sm_75"}, {"compute_50"}})),
                         "cc=6.1") == "1 library.gpu_unsupported");
    CHECK(evaluate_input(cublas, "cc=3.5") == "1 library.gpu_unsupported");
    CHECK(evaluate_input(cublas, "cc=12.0,jit=false") == "1 binary.jit_setting");
    CHECK(evaluate_input(directory.write_file("libcudnn_ops.so.9.10.2", code), "cc=6.1") == "0");
    CHECK(evaluate_input(directory.write_file("libcudnn_ops.so.9.11.0", code), "cc=6.1", {"--allow-partial"}) ==
          "1 library.gpu_unsupported");
    CHECK(evaluate_input(directory.write_file("libcudnn_ops.so.8.9.7", code), "cc=12.0") ==
          "1 library.gpu_unsupported");
    const std::string unversioned = directory.write_file("libcudnn_ops.so.9", code);
    CHECK(evaluate_input(unversioned, "cc=6.1", {"--allow-partial"}) == "3 binary.undetermined");
    CHECK(evaluate_input(unversioned, "cc=8.6") == "0");
    std::map<std::string, Coverage> rows;
    for (const CoverageRow& row : coverage(inspect({directory.get_path("libcudnn_ops.so.9.11.0")}).files.at(0)))
        rows[row.cc] = row.coverage;
    CHECK(rows.at("6.1") == Coverage::none);
    CHECK(rows.at("7.5") == Coverage::native);
    CHECK(rows.at("12.0") == Coverage::jit);
}

TEST_CASE("external code is supported on the GPUs of its toolkit", "[portable]") {
    const TemporaryDirectory directory;
    const std::string cufft =
        directory.write_file("libcufft.so.11", make_library({{.target = "sm_52", .is_empty = true}}));
    CHECK(evaluate_input(cufft, "cc=9.0,driver=535") == "0");
    CHECK(evaluate_input(cufft, "cc=8.0,driver=470") == "1 binary.driver_too_old");
    CHECK(evaluate_input(cufft, "cc=3.7") == "1 library.gpu_unsupported");
    CHECK(evaluate_input(cufft, "cc=12.0") == "3 table.no_entry");
}

TEST_CASE("a component takes its version from a dependency, and an optional dependency is a warning") {
    const TemporaryDirectory directory;
    const std::string code = make_fatbin_source(make_fatbin({{"sm_60"}, {"sm_75"}, {"sm_80"}}));
    const std::string graph =
        build_shared_library(directory, "libcudnn_graph.so.9", "long cudnnGetVersion(void) { return 91002; }");
    CHECK(evaluate_input(build_shared_library(directory, "libcudnn_ops.so.9", code, {graph}), "cc=6.1") == "0");
    CHECK(evaluate_input(build_shared_library(directory, "libnet.so", code, {directory.get_path("libcudnn_ops.so.9")}),
                         "cc=6.1") == "0");
    const std::string sparse = build_shared_library(directory, "libcusparseLt.so.0.7.1", code);
    CHECK(evaluate_input(sparse, "cc=7.5") == "1 library.gpu_unsupported");
    CHECK(evaluate_input(build_shared_library(directory, "libapp.so", code, {sparse}), "cc=7.5") ==
          "1 library.gpu_unsupported");
    CHECK(evaluate_input(build_shared_library(directory, "libtorch_cuda.so", code, {sparse}), "cc=7.5") ==
          "0 library.gpu_unsupported");
}

TEST_CASE("allow_partial does not accept a GPU that the largest target set lacks", "[portable]") {
    const TemporaryDirectory directory;
    const std::string code = make_dispatching_library({{"sm_75"}, {"sm_80"}, {"sm_90"}});
    CHECK(evaluate_input(directory.write_file("libx.so", code), "cc=7.0", {"--allow-partial"}) == "3 binary.partial");
    CHECK(evaluate_input(directory.get_path("libx.so"), "cc=8.0", {"--allow-partial"}) == "0 binary.partial");
    CHECK(evaluate_input(directory.write_file("libnvjpeg.so.12", code), "cc=7.0", {"--allow-partial"}) ==
          "1 binary.no_code");
}

TEST_CASE("a user's coverage row applies by file pattern, and is validated", "[portable]") {
    const TemporaryDirectory directory;
    const std::string library =
        directory.write_file("libx.so", make_dispatching_library({{"sm_60"}, {"sm_75"}, {"sm_80"}}));
    const auto evaluate_row = [&](const std::string& keys, const std::string& machine) {
        return run_check({"--binary", library, "--on", machine, "--issues",
                          directory.write_file("rows.toml", "[[coverage]]\nsource = 'https://example.com'\n" + keys)});
    };
    const std::string row = "file = 'libx*'\ncode = 'dispatch'\nmin_cc = '7.5'\n";
    expect_exit(evaluate_row(row, "cc=8.6"), 0);
    expect_reason(evaluate_row(row, "cc=6.1"), 1, "library.gpu_unsupported", {"https://example.com"});
    expect_reason(evaluate_row(row + "cc = ['7.5']", "cc=8.6"), 3, "table.no_entry");
    expect_reason(evaluate_row("file = 'liby*'\ncode = 'dispatch'", "cc=8.6"), 3, "binary.partial");
    for (const std::string& keys : Strings{"code = 'all'", "file = 'x'\ncode = 'some'", "file = 'x'\nfrom = '1'",
                                           row + "max_cc = '7.0'", row + "toolkit = '12.4'", row + "cc = 'ampere'"})
        expect_exit(evaluate_row(keys, "cc=8.6"), 2, {"rows.toml"});
}

TEST_CASE("a coverage row applies only to the file that it matches, among files with equal code", "[portable]") {
    const TemporaryDirectory package;
    const TemporaryDirectory directory;
    for (const char* name : {"a.cubin", "b.cubin", "c.cubin"})
        std::ignore = package.write_file(name, make_cubin({"sm_90"}));
    const auto evaluate_row = [&](const std::string& keys, const std::string& machine) {
        const std::string rows =
            directory.write_file("rows.toml", "[[coverage]]\nsource = 'https://example.com'\n" + keys);
        return evaluate_input(package.get_path(""), machine, {"--issues", rows});
    };
    CHECK(evaluate_row("file = 'a.cubin'\ncode = 'unused'", "cc=8.0") == "1 binary.no_code");
    CHECK(evaluate_row("file = 'b.cubin'\nmax_cc = '8.9'", "cc=9.0") == "1 library.gpu_unsupported");
    CHECK(evaluate_row("file = '*.cubin'\ncode = 'unused'", "cc=8.0") == "0");
}

TEST_CASE("device code in a data section counts, also beside a fatbin section", "[portable]") {
    const TemporaryDirectory directory;
    const auto write_library = [&](const std::string& data) {
        return directory.write_file("libx.so", make_elf({{".nv_fatbin", make_fatbin({{"sm_75"}, {"sm_90"}})},
                                                         {".rodata", "text" + data + std::string(9, '\0')}}));
    };
    for (const std::string& data : {make_cubin({"sm_90"}), make_fatbin({{"sm_90"}}),
                                    std::string("// x\n.version 8.0\n.target sm_90\n.entry k() { ret; }\n")}) {
        const std::string library = write_library(data);
        CHECK(evaluate_input(library, "cc=7.5") == "3 binary.hidden_code");
        CHECK(evaluate_input(library, "cc=9.0") == "0");
        CHECK(evaluate_input(library, "cc=8.0") == "1 binary.no_code");
    }
    CHECK(evaluate_input(write_library(make_cubin({"sm_90", 130})), "cc=9.0,driver=550") == "3 binary.hidden_code");
    CHECK(evaluate_input(write_library(".version %d.%d\n.target sm_%d\n.entry k() { ret; }"), "cc=7.5") == "0");
}

TEST_CASE("run-time compilation has the same result whether NVRTC is linked or loaded") {
    const TemporaryDirectory directory;
    const std::string nvrtc =
        build_shared_library(directory, "libnvrtc.so.12", R"(const char name[] = "libnvrtc-builtins.so.12.4";)");
    const std::string linked = build_shared_library(directory, "liblinked.so", "int unrelated;", {nvrtc});
    CHECK(evaluate_input(linked, "cc=9.0") == "0");
    CHECK(evaluate_input(linked, "cc=12.0") == "1 library.gpu_unsupported");
    fs::remove(nvrtc);
    const std::string loading = directory.write_file(
        "libloading.so", make_elf({{".rodata", std::string("libnvrtc.so.12\0nvrtcCreateProgram\0", 34)}}));
    for (const std::string& library : {linked, loading}) {
        CHECK(evaluate_input(library, "cc=12.0") == "0");
        CHECK(evaluate_input(library, "cc=3.5") == "1 library.gpu_unsupported");
        CHECK(evaluate_input(library, "cc=8.0,driver=470") == "1 binary.driver_too_old");
        CHECK(run_check({"--binary", library, "--on", "cc=8.0"}).get_value("/assumptions").contains("NVRTC"));
    }
}

TEST_CASE("a kernel that only traps is a warning, or unknown if no other kernel runs") {
    skip_unless_installed("nvcc");
    const TemporaryDirectory directory;
    const std::string guarded =
        "__global__ void guarded(int* v) {\n#if __CUDA_ARCH__ < 800\n__trap();\n#endif\n*v = 1; }\n";
    const auto compile_fatbin = [&](const std::string& source) {
        get_program_output({"nvcc", "-fatbin", "-gencode=arch=compute_75,code=[sm_75,compute_75]",
                            "-gencode=arch=compute_90,code=sm_90", directory.write_file("k.cu", source), "-o",
                            directory.get_path("k.fatbin")});
        return directory.get_path("k.fatbin");
    };
    const std::string fatbin = compile_fatbin(guarded);
    CHECK(evaluate_input(fatbin, "cc=7.5") == "3 binary.trap_only");
    CHECK(evaluate_input(fatbin, "cc=8.0") == "3 binary.trap_only");
    CHECK(evaluate_input(fatbin, "cc=9.0") == "0");
    CHECK(evaluate_input(compile_fatbin(guarded + "__global__ void plain(int* v) { *v = 2; }"), "cc=7.5") ==
          "0 binary.trap_only");
}

TEST_CASE("the marker search finds every occurrence, also across chunks") {
    std::mt19937 random(3);
    std::string text((2 * inspection::chunk_size) + 77, 'a');
    std::ranges::generate(text, [&] { return static_cast<char>('a' + (random() % 3)); });
    const std::array<std::string_view, 2> markers{"ab", "cabcab"};
    text.replace(inspection::chunk_size - 2, markers[1].size(), markers[1]);
    std::array<std::vector<std::uint64_t>, 2> actual;
    std::array<std::vector<std::uint64_t>, 2> expected;
    inspection::for_each_marker(inspection::Source(text), {0, text.size()}, markers,
                                [&](std::size_t index, std::uint64_t offset) { actual.at(index).push_back(offset); });
    for (std::size_t index = 0; index < markers.size(); ++index)
        for (auto offset = text.find(markers.at(index)); offset != std::string::npos;
             offset = text.find(markers.at(index), offset + 1))
            expected.at(index).push_back(offset);
    CHECK((actual == expected));
}

} // namespace gpuprobe::test
