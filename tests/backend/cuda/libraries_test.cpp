// Vendor libraries and the loading of device code: with the fake driver, and with NVIDIA's libraries if installed.
#include "harness/harness.hpp"

#include "harness/binaries.hpp"
#include "platform/platform.hpp"

namespace gpuprobe::test {
namespace {

class FakeLibraries {
public:
    /// Installs the fake library as `name`, and returns its path.
    // NOLINTNEXTLINE(modernize-use-nodiscard): most callers ignore the path
    std::string install_library(const std::string& name, const std::string& settings) const {
        directory_.write_file(name + ".txt", settings);
        return directory_.write_file(name, read_file(get_build_path("tests/fake/vendor.so")));
    }

    [[nodiscard]] Environment get_environment(const std::string& driver_settings = "") const {
        return make_fake_cuda_environment(driver_settings) +
               Environment{{"FAKE_CUDA_LOG", directory_.get_path("log")},
                           {"XDG_RUNTIME_DIR", directory_.get_path()},
                           {"XDG_CACHE_HOME", directory_.get_path("cache")}};
    }

    [[nodiscard]] RunResult check_machine(const Strings& arguments, const std::string& driver_settings = "") const {
        return run_check(arguments + Strings{"--library-path", directory_.get_path()},
                         get_environment(driver_settings));
    }

    /// Builds the library `name`, with code for sm_90, that links `dependency` through its RPATH.
    [[nodiscard]] std::string build_extension(const std::string& name, const std::string& dependency) const {
        const fs::path library = dependency;
        const std::string fatbin = directory_.write_file("code.fatbin", make_fatbin({{"sm_90"}}));
        const std::string source =
            directory_.write_file("code.s", format_text(".section .nv_fatbin, \"a\"\n.incbin \"{}\"\n", fatbin));
        const std::string output = directory_.write_file(name, "");
        get_program_output({"cc", "-shared", "-o", output, source,
                            "-Wl,-z,noexecstack,--no-as-needed,--disable-new-dtags",
                            "-L" + library.parent_path().string(), "-l:" + library.filename().string(),
                            "-Wl,-rpath," + library.parent_path().string()});
        return output;
    }

    /// Installs a package in the virtual environment `venv`, with its own fake cuBLAS.
    void install_package(const std::string& name, const std::string& settings) const {
        const std::string site = "venv/lib/python3.12/site-packages/" + name;
        directory_.write_file("venv/pyvenv.cfg", "version = 3.12.0\n");
        directory_.write_file(site + "-1.0.dist-info/METADATA", format_text("Name: {}\nVersion: 1.0\n", name));
        directory_.write_file(site + "-1.0.dist-info/RECORD",
                              format_text("{0}/_ops.so,,\n{0}/lib/libcublas.so.12,,\n", name));
        std::ignore = build_extension(site + "/_ops.so", install_library(site + "/lib/libcublas.so.12", settings));
    }

    [[nodiscard]] bool was_any_loaded() const { return read_file(directory_.get_path("log")).contains("vendor"); }
    [[nodiscard]] const TemporaryDirectory& get_directory() const { return directory_; }

private:
    TemporaryDirectory directory_;
};

} // namespace

TEST_CASE("a vendor library is loaded only when it is asked for") {
    const FakeLibraries libraries;
    libraries.install_library("libcudnn.so.9", "major=9 minor=10 patch=2");
    const RunResult report =
        run_cli({"--json", "--library-path", libraries.get_directory().get_path()}, libraries.get_environment());
    CHECK(report.get_value("/devices/0/facts/cudnn") == "missing");
    expect_exit(libraries.check_machine({"--api", "cuda"}), 0);
    CHECK_FALSE(libraries.was_any_loaded());
    expect_exit(libraries.check_machine({"-r", "cudnn == 9.10.2 and cudnn.path contains libcudnn.so.9"}), 0);
    CHECK(libraries.was_any_loaded());
    expect_reason(libraries.check_machine({"-r", "cudnn >= 9.11"}), 1, "fact.mismatch", {"9.10.2"});
}

TEST_CASE("both encodings of NCCL's and TensorRT's version numbers are decoded") {
    const FakeLibraries libraries;
    for (const auto& [number, version] : {std::pair{"8601", "8.6.1"}, {"100800", "10.8.0"}}) {
        libraries.install_library("libnvinfer.so.10", format_text("version={}", number));
        expect_exit(libraries.check_machine({"-r", format_text("tensorrt == {}", version)}), 0);
    }
    for (const auto& [number, version] : {std::pair{"2804", "2.8.4"}, {"22703", "2.27.3"}}) {
        libraries.install_library("libnccl.so.2", format_text("version={}", number));
        expect_exit(libraries.check_machine({"-r", format_text("nccl == {}", version)}), 0);
    }
}

TEST_CASE("uses is compared with the library that is loaded, and known issues apply to that version") {
    const FakeLibraries libraries;
    libraries.install_library("libcudnn.so.9", "major=9 minor=1");
    expect_reason(libraries.check_machine({"--uses", "cudnn=9.5"}), 1, "library.too_old", {"9.1.0", "libcudnn.so.9"});
    expect_exit(libraries.check_machine({"--uses", "cudnn=9.1.0.70"}), 0);
    expect_exit(libraries.check_machine({"--uses", "cudnn"}, "cc=61 driver=570"), 0);
    libraries.install_library("libcudnn.so.9", "major=9 minor=14");
    expect_reason(libraries.check_machine({"--uses", "cudnn=9.5"}, "cc=61"), 1, "cudnn-before-turing", {"9.14.0"});
    // The app does not ask for this major version, so its own version counts.
    expect_warning(libraries.check_machine({"--uses", "cudnn=7.6"}, "cc=61"), 0, "library.missing");
    libraries.install_library("libcudnn.so.8", "major=8 minor=2");
    expect_reason(libraries.check_machine({"--uses", "cudnn=8.9"}), 1, "library.too_old", {"8.2.0"});
    libraries.install_library("libcudnn.so.9", "load_crash=1");
    expect_reason(libraries.check_machine({"--uses", "cudnn=9.5"}), 3, "library.undetermined");
}

TEST_CASE("a description can give the version of a vendor library") {
    expect_exit(run_check({"--uses", "cudnn=9.5", "--on", "cc=6.1"}), 0);
    expect_reason(run_check({"--uses", "cudnn=9.5", "--on", "cc=9.0,cudnn=9.1"}), 1, "library.too_old");
    expect_reason(run_check({"--uses", "cudnn", "--on", "cc=6.1,cudnn=9.11.0"}), 1, "cudnn-before-turing");
    expect_exit(run_check({"-r", "cublas >= 12.4 and nccl == none", "--on", "cc=9.0,cublas=12.8,nccl=none"}), 0);
    expect_reason(run_check({"-r", "cufft >= 11", "--on", "cc=9.0"}), 3, "fact.unknown");
}

TEST_CASE("a library's failure is attributed to it, and not to the machine or another library") {
    const FakeLibraries libraries;
    libraries.install_library("libcurand.so.10", "major=10");
    libraries.install_library("libnccl.so.2", "version=22703");
    const Strings arguments{"-r", "probe.cublas and probe.curand and probe.nccl"};
    libraries.install_library("libcublas.so.12", "major=12");
    expect_exit(libraries.check_machine(arguments), 0);
    for (const auto& [settings, exit_code, code] : {std::tuple{"wrong=1", 1, "trial.wrong_result"},
                                                    {"crash=1", 1, "trial.crashed"},
                                                    {"load_crash=1", 1, "trial.crashed"},
                                                    {"status=8", 1, "trial.unsupported"},
                                                    {"status=3", 3, "device.busy"}}) {
        CAPTURE(settings);
        libraries.install_library("libcublas.so.12", settings);
        const RunResult run = libraries.check_machine(arguments);
        expect_reason(run, exit_code, code, {"probe.cublas"});
        CHECK(run.get_value("/reasons/1") == "missing");
    }
    libraries.install_library("libcublas.so.12", "status=1");
    expect_reason(libraries.check_machine(arguments, "free=2000000 enforce_free=1"), 3, "device.busy");
    libraries.get_directory().write_file("libcublas.so.12", "truncated");
    expect_reason(libraries.check_machine(arguments), 1, "toolkit.library_missing", {"libcublas.so.12"});
}

TEST_CASE("a library that hangs while it loads does not make the driver broken") {
    const FakeLibraries libraries;
    libraries.install_library("libcublas.so.12", "load_hang=1");
    expect_reason(libraries.check_machine({"-r", "probe.cublas", "--timeout", "1"}), 3, "trial.timed_out",
                  {"probe.cublas"});
}

TEST_CASE("NCCL's probe ignores the job's settings, and is unknown without a socket") {
    const FakeLibraries libraries;
    libraries.install_library("libnccl.so.2", "version=22703");
    expect_exit(run_check({"-r", "probe.nccl", "--library-path", libraries.get_directory().get_path()},
                          libraries.get_environment() + Environment{{"NCCL_COMM_ID", "invalid"}}),
                0);
    for (const char* settings : {"socket_status=3", "status=2"}) {
        libraries.install_library("libnccl.so.2", settings);
        expect_reason(libraries.check_machine({"-r", "probe.nccl"}), 3, "library.undetermined");
    }
}

TEST_CASE("a library's dependency is found in the directory of a sibling wheel") {
    const TemporaryDirectory directory;
    const std::string cusparse = directory.write_file("nvidia/cusparse/lib/libcusparse.so.12", "");
    const std::string linker = directory.write_file("nvidia/nvjitlink/lib/libnvJitLink.so.12", "");
    get_program_output({"cc", "-shared", "-fPIC", "-Wl,-soname,libnvJitLink.so.12", "-o", linker,
                        directory.write_file("a.c", "int __nvJitLinkCreate_12_1(void) { return 5; }")});
    get_program_output({"cc", "-shared", "-fPIC", "-o", cusparse,
                        directory.write_file("b.c", "int __nvJitLinkCreate_12_1(void); int cusparseGetProperty(int p, "
                                                    "int* v) { *v = p ? __nvJitLinkCreate_12_1() : 12; return 0; }"),
                        linker});
    for (const auto& [requirement, library] : {std::pair{"cusparse == 12.5", cusparse}, {"nvjitlink == 12.1", linker}})
        expect_exit(run_check({"-r", requirement, "--library-path", fs::path(library).parent_path().string()},
                              make_fake_cuda_environment("")),
                    0);
}

TEST_CASE("saved and cached results of a library probe follow the library") {
    const FakeLibraries libraries;
    libraries.install_library("libcublas.so.12", "major=12 minor=8");
    const std::string file = libraries.get_directory().write_file(
        "app.toml", "require = \"probe.cublas\"\nuses = \"cublas=12.4\"\nlibrary_path = \".\"\n");
    const std::string report = libraries.get_directory().write_file(
        "report.json", run_cli({"--json", "-f", file}, libraries.get_environment()).out);
    expect_exit(run_check({"-f", file, "--on", report}), 0);
    const Strings cached{"-f", file, "--max-age", "60"};
    expect_exit(libraries.check_machine(cached), 0);
    CHECK(libraries.check_machine(cached).get_value("/cache/hit") == "true");
    fs::remove(libraries.get_directory().get_path("libcublas.so.12"));
    libraries.install_library("libcublas.so.12", "major=12 minor=1");
    expect_reason(libraries.check_machine(cached), 1, "library.too_old");
}

TEST_CASE("a requirement refers to the library that a binary resolves to, which is otherwise not loaded") {
    const FakeLibraries libraries;
    const std::string binary = libraries.build_extension(
        "app/libapp.so", libraries.install_library("app/lib/libcublas.so.12", "major=12 minor=1 wrong=1"));
    const auto check_binary = [&](const Strings& arguments) {
        return run_check(Strings{"--binary", binary} + arguments, libraries.get_environment());
    };
    expect_exit(check_binary({}), 0);
    CHECK_FALSE(libraries.was_any_loaded());
    expect_reason(check_binary({"--uses", "cublas=12.4"}), 1, "library.too_old", {"app/lib/libcublas.so.12"});
    expect_reason(check_binary({"-r", "probe.cublas"}), 1, "trial.wrong_result", {"app/lib/libcublas.so.12"});
}

TEST_CASE("an environment's libraries are probed, each for its own package") {
    const FakeLibraries libraries;
    libraries.install_package("first", "major=12");
    libraries.install_package("second", "major=12");
    const Strings arguments{"--env", libraries.get_directory().get_path("venv")};
    expect_exit(run_check(arguments + Strings{"--on", "cc=9.0,driver=580"}, libraries.get_environment()), 0);
    CHECK_FALSE(libraries.was_any_loaded());
    expect_exit(run_check(arguments, libraries.get_environment()), 0);
    libraries.install_package("second", "major=12 crash=1");
    const RunResult run = run_check(arguments, libraries.get_environment());
    expect_reason(run, 1, "trial.crashed", {"probe.cublas"});
    CHECK(run.get_value("/reasons/0/package") == "second");
    CHECK(run.get_value("/reasons/1") == "missing");
}

TEST_CASE("loading a binary's device code overrides the tables") {
    const TemporaryDirectory directory;
    const auto check_library = [&](const std::string& content, const std::string& settings) {
        return run_check({"--binary", directory.write_file("libapp.so", content)},
                         make_fake_cuda_environment(settings));
    };
    const std::string native = make_library({{"sm_90"}});
    expect_exit(check_library(native, "load_fatbin=0"), 0);
    expect_reason(check_library(native, "load_fatbin=200"), 1, "binary.load_failed",
                  {"CUDA_ERROR_INVALID_IMAGE", "measured"});
    expect_reason(check_library(native, "load_crash=1"), 1, "binary.load_failed");
    // Neither a busy GPU nor an unresolved symbol shows that the code cannot run.
    expect_exit(check_library(native, "load_fatbin=2"), 0);
    expect_exit(check_library(native, "load_fatbin=500"), 0);
    const std::string older = make_library({{"sm_80"}});
    expect_reason(check_library(older, "load_fatbin=209"), 1, "binary.no_code");
    expect_exit(check_library(older, "load_fatbin=0"), 0);
    // The runtime library needs a newer driver, whatever code loads.
    expect_reason(check_library(make_library({{"sm_90", 130}}), "load_fatbin=0 cuda=12020 driver=535"), 1,
                  "binary.driver_too_old");
}

TEST_CASE("a report holds the trials of device code, which apply only to the same code") {
    const TemporaryDirectory directory;
    directory.write_file("libapp.so", make_library({{"sm_90"}}));
    const std::string file = directory.write_file("app.toml", "binaries = \"libapp.so\"\n");
    const RunResult saved = run_cli({"--json", "-f", file}, make_fake_cuda_environment("load_fatbin=200"));
    CHECK(saved.get_value("/devices/0/trials/0/kind") == "load");
    const Strings arguments{"-f", file, "--on", directory.write_file("report.json", saved.out)};
    expect_exit(run_check(arguments), 1, {"binary.load_failed"});
    directory.write_file("libapp.so", make_library({{"sm_80"}, {"sm_90"}}));
    expect_exit(run_check(arguments), 0);
}

TEST_CASE("NVIDIA's libraries pass their probes, and a damaged or older one is refused by name", "[gpu]") {
    // Set GPUPROBE_TEST_LIBRARY_PATH to directories, separated by colons, if the loader does not find the libraries.
    const std::string directories = platform::get_environment_variable("GPUPROBE_TEST_LIBRARY_PATH").value_or("");
    Strings options;
    for (const std::string_view directory : split(directories, ":"))
        options = options + Strings{"--library-path", std::string(directory)};
    if (run_check(options + Strings{"-r", "cublas != none and cudnn != none and nccl != none"}).exit_code != 0)
        SKIP("there is no NVIDIA GPU with cuBLAS, cuDNN and NCCL");
    Strings all_probes;
    for (const char* name : {"cublas", "cudnn", "cufft", "curand", "cusolver", "cusparse", "nccl"}) {
        const Strings probe{"-r", format_text("probe.{}", name)};
        expect_exit(run_check(options + probe), 0);
        all_probes = all_probes + probe;
    }
    expect_exit(run_check(options + all_probes, {{"NCCL_SOCKET_IFNAME", "nonexistent0"}}), 0);
    expect_reason(run_check(options + Strings{"--uses", "cudnn=99.1"}), 1, "library.too_old", {"libcudnn.so"});

    // This file hides the real cuDNN, and has no entry point.
    const TemporaryDirectory directory;
    directory.write_file("libcudnn.so.9", read_file(get_build_path("tests/fake/vendor.so")));
    directory.write_file("libcudnn.so.9.txt", "major=9 minor=0");
    const RunResult shadowed =
        run_check(Strings{"--library-path", directory.get_path(), "--uses", "cudnn=9.5"} + options + all_probes);
    expect_reason(shadowed, 1, "library.too_old", {"9.0.0"});
    expect_reason(shadowed, 1, "library.symbol_missing", {"probe.cudnn"});
    CHECK(shadowed.get_value("/reasons/2") == "missing");
}

TEST_CASE("the driver accepts nvcc's device code, and rejects damaged code that the tables accept", "[gpu]") {
    skip_unless_installed("nvcc");
    if (run_check({"--api", "cuda"}).exit_code != 0)
        SKIP("there is no NVIDIA GPU");
    const TemporaryDirectory directory("gpuprobe-load");
    directory.write_file("a.cu", "extern \"C\" __global__ void k(int* p) { *p += 1; }");
    directory.write_file("b.cu", "__device__ int f(); __global__ void k(int* p) { *p = f(); }");
    const auto check_output = [&](const std::string& script, const char* name) {
        get_program_output({"sh", "-ec", format_text("cd {}; {}", directory.get_path(), script)});
        return run_check({"--binary", directory.get_path(name)});
    };
    expect_exit(check_output("nvcc -shared -Xcompiler -fPIC -arch=native a.cu -o a.so", "a.so"), 0);
    expect_exit(check_output("nvcc -fatbin -no-compress -gencode arch=compute_75,code=compute_75 a.cu", "a.fatbin"), 0);
    expect_reason(check_output("sed -i s/add.s32/xyz.s32/ a.fatbin", "a.fatbin"), 1, "binary.load_failed");
    // These are input for a linker.
    expect_exit(check_output("nvcc -rdc=true -ptx -arch=compute_75 b.cu", "b.ptx"), 0);
    CHECK_FALSE(check_output("nvcc -rdc=true -cubin -arch=native b.cu", "b.cubin").out.contains("binary.load_failed"));
}

TEST_CASE("the declarations of the library probes agree with NVIDIA's headers") {
    for (const char* header : {"cublas_v2.h", "cudnn.h", "nccl.h"})
        skip_unless_installed(format_text("/usr/local/cuda/include/{}", header));
    expect_exit(
        run_program({"c++", "-std=c++20", "-fsyntax-only", "-w", "-I/usr/local/cuda/include",
                     "-I" + get_source_path("src"), "-xc++", get_source_path("tests/fixtures/library_headers.in")}),
        0);
}

TEST_CASE("the versions of NVIDIA's libraries are read without a GPU") {
    skip_unless_system_libc();
    skip_unless_installed("/usr/local/cuda/lib64/libcudnn.so.9");
    expect_exit(run_check({"--library-path", "/usr/local/cuda/lib64", "--timeout", "60", "-r",
                           "cudnn == 9 and cufft >= 10 and curand == 10 and cusparse >= 11 and nvjitlink >= 12"},
                          make_fake_cuda_environment("")),
                0);
}

} // namespace gpuprobe::test
