#include "harness/binaries.hpp"
#include "harness/harness.hpp"

namespace gpuprobe::test {
namespace {

constexpr std::uint64_t gfx1030_flags = 0x36;
constexpr std::uint64_t gfx1100_flags = 0x41;
constexpr const char* hopper_description = "cc=9.0,driver=580";

RunResult check_amd_input(const std::string& input, const std::string& machine, const Strings& options = {}) {
    return run_check(Strings{"--binary", input, "--on", machine} + options);
}

// Links `member` with `content` in `section`. It finds `imports` in its own directory.
void link_amd_library(const TemporaryDirectory& directory, const std::string& member, const std::string& content,
                      const Strings& imports = {}, const std::string& section = ".hip_fatbin") {
    skip_unless_installed("ld");
    const TemporaryDirectory work;
    const std::string assembly =
        content.empty() ? "\n"
                        : format_text(".section {},\"a\"\n.incbin \"{}\"\n", section, work.write_file("c", content));
    get_program_output({"as", work.write_file("code.s", assembly), "-o", work.get_path("code.o")});
    Strings command{"ld",
                    "-shared",
                    "-o",
                    directory.write_file(member, ""),
                    "-soname",
                    fs::path(member).filename(),
                    work.get_path("code.o"),
                    "-rpath",
                    "$ORIGIN",
                    "--no-as-needed"};
    for (const std::string& name : imports) {
        command.push_back(work.get_path(name));
        get_program_output({"ld", "-shared", "-o", command.back(), "-soname", name, work.get_path("code.o")});
    }
    get_program_output(command);
}

void write_tensile_files(const TemporaryDirectory& directory, const std::string& path, const std::string& gfx,
                         std::uint64_t flags) {
    directory.write_file(format_text("{}/TensileLibrary_lazy_{}.dat", path, gfx), "index");
    directory.write_file(format_text("{}/Kernels.so-000-{}.hsaco", path, gfx), make_code_object(flags));
    directory.write_file(format_text("{}/TensileLibrary_Type_HH_{}.co", path, gfx),
                         compress_bundle(make_bundle({gfx}), 3));
}

// The directory itself, and a tar file of it.
Strings list_amd_inputs(const TemporaryDirectory& directory, const std::string& name) {
    if (!has_libarchive)
        return {directory.get_path(name)};
    get_program_output({"tar", "-cf", directory.get_path("input.tar"), "-C", directory.get_path(name), "."});
    return {directory.get_path(name), directory.get_path("input.tar")};
}

} // namespace

TEST_CASE("R72: rocBLAS needs its kernel files for the GPU") {
    const TemporaryDirectory directory;
    link_amd_library(directory, "app/librocblas.so.4", make_bundle({"gfx1030", "gfx1036", "gfx1100"}));
    link_amd_library(directory, "app/libapp.so", "", {"librocblas.so.4"});
    const auto list_inputs = [&] {
        return list_amd_inputs(directory, "app") +
               Strings{directory.get_path("app/librocblas.so.4"), directory.get_path("app/libapp.so")};
    };
    for (const std::string& input : list_inputs())
        expect_reason(check_amd_input(input, "gfx=gfx1030"), 3, "binary.hidden_code", {"rocblas/library"});
    write_tensile_files(directory, "app/rocblas/library", "gfx1030", gfx1030_flags);
    write_tensile_files(directory, "app/rocblas/library/gfx1100", "gfx1100", gfx1100_flags);
    // A code object without an index is not loaded.
    directory.write_file("app/rocblas/library/Kernels.so-000-gfx1036.hsaco", make_code_object(0x45));
    for (const std::string& input : list_inputs()) {
        CAPTURE(input);
        expect_exit(check_amd_input(input, "gfx=gfx1030|gfx1100"), 0);
        expect_reason(check_amd_input(input, "gfx=gfx1036"), 1, "binary.no_code", {"gfx1030", "gfx1100"});
    }
    expect_exit(check_amd_input(directory.get_path("app/rocblas"), "gfx=gfx1030|gfx1100"), 0);
    expect_reason(check_amd_input(directory.get_path("app/rocblas"), "gfx=gfx1036"), 1, "binary.no_code");
    write_tensile_files(directory, "other", "gfx1036", 0x45);
    expect_exit(run_check({"--binary", directory.get_path("app/libapp.so"), "--on", "gfx=gfx1036"},
                          {{"ROCBLAS_TENSILE_LIBPATH", directory.get_path("other")}}),
                0);
    directory.write_file("app/rocblas/library/TensileLibrary_lazy_gfx1036.dat", "");
    for (const std::string& input : list_inputs())
        CHECK(check_amd_input(input, "gfx=gfx1030").exit_code == 3);
}

TEST_CASE("a binary whose only AMD code is in libraries that were not found is unknown") {
    const TemporaryDirectory directory;
    link_amd_library(directory, "libapp.so", "", {"librocblas.so.4"});
    expect_reason(check_amd_input(directory.get_path("libapp.so"), "gfx=gfx1100"), 3, "binary.hidden_code");
}

TEST_CASE("a library whose code is in kpack archives has the targets that they list for it") {
    const TemporaryDirectory directory;
    link_amd_library(directory, "sdk/lib/libfft.so",
                     make_kpack_reference("lib/libfft.so", "../.kpack/fft_@GFXARCH@.kpack"), {}, ".rocm_kpack_ref");
    const std::string library = directory.get_path("sdk/lib/libfft.so");
    expect_reason(check_amd_input(library, "gfx=gfx1100"), 3, "binary.hidden_code", {".kpack"});
    const Strings keys{"lib/libfft.so#0", "lib/libfft.so#1"};
    directory.write_file("sdk/.kpack/fft_gfx1100.kpack", make_kpack(keys, "gfx1100"));
    directory.write_file("sdk/.kpack/fft_gfx942.kpack", make_kpack({keys[0]}, "gfx942"));
    directory.write_file("sdk/.kpack/fft_gfx1030.kpack", make_kpack({"lib/libother.so#0"}, "gfx1030"));
    for (const std::string& input : list_amd_inputs(directory, "sdk") + Strings{library}) {
        CAPTURE(input);
        expect_exit(check_amd_input(input, "gfx=gfx1100"), 0);
        expect_reason(check_amd_input(input, "gfx=gfx942"), 3, "binary.partial");
        expect_reason(check_amd_input(input, "gfx=gfx1030"), 1, "binary.no_code", {"gfx1100"});
    }
}

TEST_CASE("code objects whose names differ only in the target are alternatives") {
    const TemporaryDirectory directory;
    directory.write_file("gemm_gfx1030.hsaco", make_code_object(gfx1030_flags));
    directory.write_file("gemm_gfx1100.hsaco", make_code_object(gfx1100_flags));
    directory.write_file("gemm_gfx90a-xnack-.hsaco", make_code_object(0x63F));
    expect_exit(check_amd_input(directory.get_path(), "gfx=gfx1030|gfx1100|gfx90a:xnack-"), 0);
    expect_reason(check_amd_input(directory.get_path(), "gfx=gfx90a:xnack+"), 1, "binary.no_code");
    directory.write_file("sort_gfx1030.hsaco", make_code_object(gfx1030_flags));
    expect_reason(check_amd_input(directory.get_path(), "gfx=gfx1100"), 3, "binary.partial");
    directory.write_file("scan.hsaco", make_code_object(gfx1100_flags));
    expect_reason(check_amd_input(directory.get_path(), "gfx=gfx1030"), 1, "binary.no_code", {"scan.hsaco"});
}

TEST_CASE("a code object in a data section counts if the file links the HIP runtime") {
    const TemporaryDirectory directory;
    link_amd_library(directory, "libx.so", "text" + make_code_object(gfx1100_flags), {"libamdhip64.so.7"}, ".rodata");
    expect_exit(check_amd_input(directory.get_path("libx.so"), "gfx=gfx1100"), 0);
    expect_reason(check_amd_input(directory.get_path("libx.so"), "gfx=gfx1030"), 3, "binary.hidden_code", {"gfx1100"});
}

TEST_CASE("each device is evaluated on the code of its vendor") {
    const TemporaryDirectory directory;
    const std::string cuda = directory.write_file("app/libggml-cuda.so", make_library({{"sm_90"}}));
    link_amd_library(directory, "app/libggml-hip.so", make_bundle({"gfx1100"}), {"libamdhip64.so.7"});
    const std::string both = directory.write_file(
        "libboth.so", make_elf({{".nv_fatbin", make_fatbin({{"sm_90"}})}, {".hip_fatbin", make_bundle({"gfx1100"})}}));
    for (const std::string& input : list_amd_inputs(directory, "app") + Strings{both}) {
        CAPTURE(input);
        expect_exit(check_amd_input(input, hopper_description), 0);
        expect_exit(check_amd_input(input, "gfx=gfx1100"), 0);
        expect_reason(check_amd_input(input, "cc=8.6,driver=580"), 1, "binary.no_code");
        expect_reason(check_amd_input(input, "gfx=gfx1030"), 1, "binary.no_code", {"gfx1100"});
        expect_reason(check_amd_input(input, "vendor=amd"), 3, "fact.unknown");
    }
    const std::string hip = directory.get_path("app/libggml-hip.so");
    const std::string saved_report = get_source_path("tests/fixtures/nvidia-h100-driver-580.178.04.json");
    expect_exit(check_amd_input(directory.get_path("app"), saved_report), 0);
    expect_reason(check_amd_input(hip, saved_report), 1, "binary.wrong_vendor", {"gfx1100"});
    expect_reason(check_amd_input(hip, hopper_description), 1, "binary.wrong_vendor", {"gfx1100"});
    expect_reason(check_amd_input(cuda, "gfx=gfx1100"), 1, "binary.wrong_vendor");
    // Each input must run.
    expect_reason(check_amd_input(cuda, "gfx=gfx1100", {"--binary", hip}), 1, "binary.wrong_vendor");
    // The HIP runtime is missing on this machine, which does not concern its NVIDIA GPU.

    expect_exit(run_check({"--binary", directory.get_path("app")}, make_fake_cuda_environment("")), 0);
}

TEST_CASE("a kernel file that hipBLASLt loads on every GPU must have code for the GPU") {
    const TemporaryDirectory directory;
    link_amd_library(directory, "app/libhipblaslt.so.1", "");
    write_tensile_files(directory, "app/hipblaslt/library", "gfx1030", gfx1030_flags);
    write_tensile_files(directory, "app/hipblaslt/library", "gfx1100", gfx1100_flags);
    directory.write_file("app/hipblaslt/library/hipblasltTransform.hsaco", make_bundle({"gfx1030"}));
    directory.write_file("app/hipblaslt/library/gfx1100/extra.hsaco", make_bundle({"gfx1100"}));
    for (const std::string& input :
         list_amd_inputs(directory, "app") + Strings{directory.get_path("app/libhipblaslt.so.1")}) {
        CAPTURE(input);
        expect_exit(check_amd_input(input, "gfx=gfx1030"), 0);
        expect_reason(check_amd_input(input, "gfx=gfx1100"), 3, "binary.partial", {"hipblasltTransform.hsaco"});
        expect_warning(check_amd_input(input, "gfx=gfx1100", {"--allow-partial"}), 0, "binary.partial");
        expect_reason(check_amd_input(input, "gfx=gfx942", {"--allow-partial"}), 1, "binary.no_code");
    }
}

TEST_CASE("hipBLASLt must have the GPU unless only a library with a fallback loads it") {
    const auto [imports, exit_code] = GENERATE(table<Strings, int>({{{"libhipblaslt.so.1"}, 1},
                                                                    {{"libengine.so"}, 1},
                                                                    {{"libtorch_hip.so", "libhipblaslt.so.1"}, 1},
                                                                    {{"libtorch_hip.so"}, 0}}));
    CAPTURE(imports);
    const TemporaryDirectory directory;
    const std::string bundle = make_bundle({"gfx1030", "gfx1100"});
    link_amd_library(directory, "libhipblaslt.so.1", bundle);
    write_tensile_files(directory, "hipblaslt/library", "gfx1100", gfx1100_flags);
    for (const char* name : {"libengine.so", "libtorch_hip.so"})
        link_amd_library(directory, name, bundle, {"libhipblaslt.so.1"});
    link_amd_library(directory, "libapp.so", bundle, imports);
    expect_exit(check_amd_input(directory.get_path("libapp.so"), "gfx=gfx1100"), 0);
    expect_exit(check_amd_input(directory.get_path("libapp.so"), "gfx=gfx1030"), exit_code,
                {"binary.no_code", "libhipblaslt.so.1"});
}

TEST_CASE("a ROCm build of PyTorch is evaluated on its HIP code, and hipBLASLt is optional for it") {
    const TemporaryDirectory directory;
    const std::string site = "lib/python3.12/site-packages/";
    const std::string bundle = make_bundle({"gfx1030", "gfx1100"});
    link_amd_library(directory, site + "torch/lib/libtorch_python.so", "", {"libtorch_hip.so"});
    link_amd_library(directory, site + "torch/lib/libtorch_hip.so", bundle, {"libhipblaslt.so"});
    link_amd_library(directory, site + "torch/lib/libhipblaslt.so", bundle);
    write_tensile_files(directory, site + "torch/lib/hipblaslt/library", "gfx1100", gfx1100_flags);
    const std::string metadata = site + "torch-2.9.0+rocm6.4.dist-info/";
    directory.write_file(metadata + "METADATA", "Name: torch\nVersion: 2.9.0+rocm6.4\n");
    directory.write_file(metadata + "RECORD", "torch/lib/libtorch_python.so,,\ntorch/lib/libtorch_hip.so,,\n"
                                              "torch/lib/libhipblaslt.so,,\n");
    for (const Strings& input :
         {Strings{"--env", directory.get_path()}, Strings{"--binary", directory.get_path(site)}}) {
        CAPTURE(input);
        expect_exit(run_check(input + Strings{"--on", "gfx=gfx1100"}), 0);
        expect_warning(run_check(input + Strings{"--on", "gfx=gfx1030"}), 0, "binary.no_code", {"libhipblaslt.so"});
        expect_reason(run_check(input + Strings{"--on", "gfx=gfx942"}), 1, "binary.no_code", {"libtorch_hip.so"});
        expect_reason(run_check(input + Strings{"--on", hopper_description}), 1, "binary.wrong_vendor");
    }
    expect_reason(check_amd_input(directory.get_path(site + "torch/lib/libhipblaslt.so"), "gfx=gfx1030"), 1,
                  "binary.no_code");
}

} // namespace gpuprobe::test
