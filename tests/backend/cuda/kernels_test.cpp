// The app's CUDA kernels with a real NVRTC: for a described GPU, and on the fake driver, which loads but runs nothing.
#include "harness/harness.hpp"

#include "api/registry.hpp"
#include "backend/cuda/gpu.hpp"
#include "backend/cuda/launch.hpp"
#include "backend/known_answers.hpp"

#include <random>

namespace gpuprobe::test {
namespace {

constexpr const char* nvrtc13_directory = "/usr/local/cuda-13.0/lib64";
constexpr const char* empty_cu = "extern \"C\" __global__ void k() {}";
constexpr const char* ampere_cu = R"(extern "C" __global__ void k() { asm volatile("cp.async.wait_all;"); })";
constexpr const char* undefined_cu = "__device__ int f(); extern \"C\" __global__ void k(int* p) { *p = f(); }";
constexpr const char* template_cu = "template <class T, int N> __global__ void k(T* p) { *p = N; }";
constexpr const char* empty_ptx = ".version 6.0\n.target sm_50\n.address_size 64\n.entry k() { ret; }\n";

std::string get_nvrtc_directory(int major) {
    const std::string directory = major == 12 ? get_source_path(".deps/cuda12/lib") : nvrtc13_directory;
    skip_unless_installed(format_text("{}/libnvrtc.so.{}", directory, major));
    return directory;
}

class CudaProject : public TemporaryDirectory {
public:
    /// `settings` are more lines of the requirement file.
    [[nodiscard]] RunResult check_source(const std::string& source, const std::string& machine,
                                         const std::string& settings = "",
                                         const std::vector<int>& majors = {13}) const {
        write_file("k.cu", source);
        Strings arguments{"-f",
                          write_file("n.toml", (settings.contains("kernels") ? "" : "kernels = 'k.cu'\n") + settings),
                          "--on", machine};
        for (const int major : majors)
            arguments = arguments + Strings{"--library-path", get_nvrtc_directory(major)};
        return run_check(arguments, make_fake_cuda_environment("") + Environment{{"FAKE_CUDA_LOG", get_path("log")}});
    }
};

Path make_cuda_path(const std::string& source, Language language = Language::cuda) {
    Path path;
    Kernel& kernel = path.kernels.emplace_back();
    kernel.name = language == Language::cuda ? "k.cu" : "k.ptx";
    kernel.language = language;
    kernel.source = source;
    return path;
}

Options make_nvrtc_options(int major) {
    Options options;
    options.worker = get_cli_path();
    options.library_path = {get_nvrtc_directory(major)};
    return options;
}

std::string get_first_code(const Verdict& verdict) {
    UNSCOPED_INFO(verdict.to_json());
    return verdict.reasons().empty() ? "" : verdict.reasons().front().code;
}

std::string evaluate_cuda_path(const Path& path, const std::string& machine, int major = 13) {
    return get_first_code(evaluate(Requirements({path}), Report::describe(machine), make_nvrtc_options(major)));
}

std::string check_on_fake_driver(const Path& path, const std::string& settings, const std::string& log = "/dev/null") {
    const ScopedEnvironment environment(make_fake_cuda_environment(settings) + Environment{{"FAKE_CUDA_LOG", log}});
    return get_first_code(check(Requirements({path}), make_nvrtc_options(13)));
}

} // namespace

TEST_CASE("a kernel that needs cc 8.0 is compiled for a described GPU without the driver") {
    const int major = GENERATE(12, 13);
    const CudaProject project;
    const RunResult old_gpu = project.check_source(ampere_cu, "cc=7.5", "", {major});
    expect_reason(old_gpu, 1, "trial.unsupported", {"cp.async", "sm_80"});
    CHECK(old_gpu.get_value("/reasons/0/evidence") == "measured");
    const RunResult new_gpu = project.check_source(ampere_cu, "cc=8.0", "", {major});
    expect_exit(new_gpu, 0);
    CHECK(new_gpu.get_value("/assumptions/0").contains(format_text("NVRTC {}.0", major)));
    CHECK_FALSE(fs::exists(project.get_path("log")));
}

TEST_CASE("the toolkit's headers compile with their own NVRTC, and with no other") {
    const std::string source = "#include <cuda_fp16.h>\n#include <cuda/std/atomic>\n"
                               "__global__ void k(__half* p, cuda::std::atomic<int>* a) { *p = a->load(); }";
    const CudaProject project;
    expect_exit(project.check_source(source, "cc=8.0"), 0);
    if (fs::exists("/usr/local/cuda-12.0"))
        SKIP("the headers of CUDA 12.0 are installed");
    const RunResult run = project.check_source(source, "cc=8.0", "", {12, 13});
    expect_reason(run, 3, "toolkit.headers_missing", {"cuda_fp16.h", "12.0", "13.0"});
    CHECK(run.get_value("/reasons/0/scope") == "environment");
    expect_reason(run_check({"--health", "-f", project.get_path("n.toml"), "--library-path", get_nvrtc_directory(12)},
                            make_fake_cuda_environment("")),
                  3, "toolkit.headers_missing");
}

TEST_CASE("the NVRTC for a described machine suits its GPU and driver") {
    const CudaProject project;
    expect_reason(project.check_source(empty_cu, "cc=6.1"), 3, "toolkit.compiler_unavailable", {"sm_61", "13.0"});
    expect_reason(project.check_source(empty_cu, "cc=12.0", "", {12}), 3, "toolkit.compiler_unavailable", {"sm_120"});
    expect_reason(project.check_source(empty_cu, "cc=8.0,nvrtc=12.4"), 3, "toolkit.compiler_unavailable");
    expect_reason(project.check_source(empty_cu, "cc=8.0,driver=535"), 1, "binary.driver_too_old", {"13.0", "12.2"});
    for (const char* machine : {"cc=6.1", "cc=8.0,driver=535", "cc=8.0,nvrtc=12.0"})
        expect_exit(project.check_source(empty_cu, machine, "", {13, 12}), 0, {"NVRTC 12.0"});
    project.write_file("invalid/libnvrtc.so.13", "");
    expect_reason(project.check_source(empty_cu, "cc=8.0", "library_path = 'invalid'", {}), 3,
                  "toolkit.compiler_unavailable", {"invalid/libnvrtc.so.13"});
}

TEST_CASE("an NVRTC next to an inspected binary is not loaded for a described machine") {
    const CudaProject project;
    skip_unless_installed(get_nvrtc_directory(13));
    const std::string marker = project.get_path("loaded");
    const std::string source = project.write_file(
        "library.c", format_text("#include <stdio.h>\n__attribute__((constructor)) static void mark(void) {{ "
                                 "fopen(\"{}\", \"w\"); }}",
                                 marker));
    project.write_file("app/k.ptx", empty_ptx);
    get_program_output({"cc", "-shared", "-fPIC", source, "-o", project.get_path("app/libnvrtc.so.13")});
    get_program_output({"cc", "-shared", "-fPIC", source, "-Wl,-rpath,$ORIGIN", "-o", project.get_path("app/liba.so")});
    expect_exit(project.check_source(empty_cu, "cc=8.0", "binaries = 'app'", {}), 0, {"NVRTC"});
    CHECK_FALSE(fs::exists(marker));
    expect_exit(project.check_source(empty_cu, "cc=8.0", "library_path = 'app'", {}), 3);
    CHECK(fs::exists(marker));
}

TEST_CASE("a target in the options decides which described GPUs pass") {
    skip_unless_installed(get_nvrtc_directory(13));
    const auto [source, options, machine, code] = GENERATE(table<std::string, std::string, std::string, std::string>(
        {{empty_cu, "-arch=sm_80", "cc=8.6", ""},
         {empty_cu, "-arch sm_80", "cc=9.0", "trial.unsupported"},
         {empty_cu, "-arch=sm_90a", "cc=9.0", ""},
         {empty_cu, "-arch=compute_90a", "cc=10.0", "trial.unsupported"},
         {empty_cu, "--gpu-architecture=compute_75", "cc=12.0", ""},
         {empty_cu, "-arch=compute_80", "cc=7.5", "trial.unsupported"},
         {empty_cu, "-arch=compute_75", "cc=8.0,jit=false", "jit.unavailable"},
         {ampere_cu, "-arch=compute_75", "cc=9.0", "trial.unsupported"}}));
    CAPTURE(options, machine);
    Path path = make_cuda_path(source);
    path.options = options;
    CHECK(evaluate_cuda_path(path, machine) == code);
}

TEST_CASE("a described and a live GPU give the same cause for a kernel that does not build") {
    skip_unless_installed(get_nvrtc_directory(13));
    const auto [source, options, code] = GENERATE(table<std::string, std::string, std::string>(
        {{undefined_cu, "", "kernel.link_failed"},
         {undefined_cu, "-dlto", "kernel.link_failed"},
         {empty_cu, "-dlto", ""},
         {"__device__ int f() { return 1; }", "", "kernel.no_entry_point"},
         {template_cu, "", "kernel.not_instantiated"},
         {template_cu, "\"--name-expression=k<unsigned int, 2>\"", ""},
         {"#error uses too much", "", "trial.unsupported"},
         {"__global__ void k(int* p) { __shared__ int s[20000]; s[*p] = 1; *p = s[p[1]]; }", "", "kernel.resources"}}));
    CAPTURE(source, options);
    Path path = make_cuda_path(source);
    path.options = options;
    CHECK(evaluate_cuda_path(path, "cc=9.0") == code);
    CHECK(check_on_fake_driver(path, "") == code);
}

TEST_CASE("linked sources are compiled as relocatable code, and linked") {
    skip_unless_installed(get_nvrtc_directory(13));
    Path path = make_cuda_path(undefined_cu);
    path.kernels.front().linked_sources = {{"f.cu", "__device__ int f() { return 1; }"}};
    CHECK(evaluate_cuda_path(path, "cc=8.0").empty());
    CHECK(evaluate_cuda_path(path, "cc=8.0", 12) == "toolkit.linker_unavailable");
    const TemporaryDirectory directory;
    CHECK(check_on_fake_driver(path, "", directory.get_path("log")).empty());
    CHECK(read_file(directory.get_path("log")).contains("link 0 k.cu\nlink 0 f.cu\n"));
    CHECK(check_on_fake_driver(path, "link=999") == "kernel.link_failed");
    CHECK(check_on_fake_driver(path, "get_function=500") == "kernel.link_failed");
    for (const char* source : {"__device__ int g() { return 1; }", undefined_cu}) {
        path.kernels.front().linked_sources.front().source = source;
        CHECK(evaluate_cuda_path(path, "cc=8.0") == "kernel.link_failed");
    }
}

TEST_CASE("the shared memory and parameters in a cubin are those of its source") {
    skip_unless_installed(get_nvrtc_directory(13));
    std::mt19937 random(12); // NOLINT(bugprone-random-generator-seed, cert-msc32-c, cert-msc51-cpp)
    for (const auto& [machine, limit, major, options] :
         std::vector<std::tuple<std::string, std::size_t, int, std::string>>{{"cc=7.5", 64, 12, ""},
                                                                             {"cc=8.6", 99, 13, ""},
                                                                             {"cc=9.0", 227, 12, ""},
                                                                             {"cc=9.0", 227, 13, "-rdc=true"},
                                                                             {"cc=12.0", 99, 13, ""}}) {
        const std::size_t static_bytes = 16 * (1 + (random() % 3072));
        CAPTURE(machine, major, options, static_bytes);
        Path path =
            make_cuda_path(format_text("extern \"C\" __global__ void k(int* p, short n) {{ __shared__ char s[{}]; "
                                       "extern __shared__ char d[]; s[*p] = d[n]; *p = s[p[1]]; }}",
                                       static_bytes));
        path.options = options;
        Kernel& kernel = path.kernels.front();
        kernel.run = "k";
        kernel.arguments = {Argument::buffer<int>({0, 0}, {0, 0}),
                            Argument::make_local_memory((limit * 1024) - static_bytes), Argument::value<short>(1)};
        CHECK(evaluate_cuda_path(path, machine, major) == "kernel.not_run");
        ++kernel.arguments[1].local_bytes;
        CHECK(evaluate_cuda_path(path, machine, major) == "kernel.resources");
        kernel.arguments[2] = Argument::value<int>(1);
        CHECK(evaluate_cuda_path(path, machine, major) == "trial.unsupported");
    }
}

TEST_CASE("the block size is limited by the GPU, the launch bounds and the registers") {
    skip_unless_installed(get_nvrtc_directory(13));
    // The barrier keeps 100 values in registers.
    const std::string body =
        "k(volatile int* p) { int v[100];\n#pragma unroll\nfor (int i = 0; i < 100; ++i) v[i] = p[i];"
        "__syncthreads();\n#pragma unroll\nfor (int i = 0; i < 100; ++i) p[i] = v[i]; }";
    const auto [function, size, code] = GENERATE_COPY(table<std::string, std::vector<std::size_t>, std::string>(
        {{"k(int*) {}", {16, 1, 64}, "kernel.not_run"},
         {"k(int*) {}", {1, 1, 65}, "kernel.resources"},
         {"k(int*) {}", {33, 32}, "kernel.resources"},
         {"__launch_bounds__(128) k(int*) {}", {129}, "kernel.resources"},
         {body, {512}, "kernel.not_run"},
         {body, {513}, "kernel.resources"}}));
    CAPTURE(function, size);
    Path path = make_cuda_path("extern \"C\" __global__ void " + function);
    Kernel& kernel = path.kernels.front();
    kernel.run = "k";
    kernel.global_size = kernel.local_size = size;
    kernel.arguments = {Argument::buffer<int>({0}, {0})};
    CHECK(evaluate_cuda_path(path, "cc=8.0") == code);
}

TEST_CASE("a launch has the kernel's grid, block and dynamic shared memory, and never a wrong argument list") {
    skip_unless_installed(get_nvrtc_directory(13));
    Path path = make_cuda_path(template_cu);
    Kernel& kernel = path.kernels.front();
    kernel.run = "k<int, 1>";
    kernel.global_size = {12, 10, 6};
    kernel.local_size = {4, 2, 3};
    kernel.arguments = {Argument::make_local_memory(60000), Argument::buffer<int>({1}, {1})};
    const TemporaryDirectory directory;
    const std::string log = directory.get_path("log");
    const std::string settings = "attribute8=49152 attribute97=65536 launch=";
    CHECK(check_on_fake_driver(path, settings + "0", log).empty());
    CHECK(read_file(log).contains("function attribute 8=60000\nlaunch 3 5 2 4 2 3 60000\n"));
    CHECK(check_on_fake_driver(path, settings + "701") == "kernel.resources");
    fs::remove(log);
    kernel.arguments.push_back(Argument::value(1));
    CHECK(check_on_fake_driver(path, settings + "0", log) == "trial.unsupported");
    CHECK_FALSE(read_file(log).contains("launch"));
}

TEST_CASE("a matrix compiles each kernel once for each architecture, and only for the paths that it reaches") {
    Path first = make_cuda_path(ampere_cu);
    first.name = "ampere";
    Path second = make_cuda_path(empty_cu);
    second.name = "portable";
    Options options = make_nvrtc_options(12);
    std::int64_t compilation_count = 0;
    options.progress = [&](std::string_view, std::int64_t completed, std::int64_t total) {
        compilation_count += completed == total ? total : 0;
    };
    const FleetVerdict fleet =
        evaluate_fleet(Requirements({first, second}), {"cc=7.5|8.0|8.6,driver=535|570|580", "cc=8.6"}, options);
    CHECK(fleet.status == Status::supported);
    CHECK(compilation_count == 4);
}

TEST_CASE("the kernels of PTX are listed with their parameters") {
    const auto kernels = cuda::list_module_kernels(R"(// .entry commented() {}
/* .entry also_commented() {} */ .file 1 "a/.entry x{"
.extern .entry declared(.param .u32 a);
.visible .entry first(.param .u64 .ptr .global .align 16 a, .param .align 4 .b8 b[12],
                      .param .f32 c) .reqntid 8, 4 .minnctapersm 1 { ret; }
.func helper() { ret; } .entry second { ret; })");
    REQUIRE(kernels.size() == 2);
    CHECK(kernels[0].name == "first");
    CHECK(kernels[0].parameter_sizes == std::vector<std::size_t>{8, 12, 4});
    CHECK(kernels[0].required_block_size == cuda::Dimensions{8, 4, 1});
    CHECK(kernels[1].name == "second");
}

TEST_CASE("the parameters in each probe's PTX match its known-answer test") {
    for (const ProbeInfo& probe : get_schema().get_probes()) {
        if (probe.min_arch == 0)
            continue;
        CAPTURE(probe.name);
        const auto kernels =
            cuda::list_module_kernels(get_embedded_file(format_text("kernels/cuda/{}.ptx", probe.name)));
        const Kernel kernel = make_known_answer_test(probe.name, 1024, 1);
        const auto launch = cuda::configure_launch(cuda::get_entry_point(kernels, kernel.run), kernel, {});
        CHECK(launch.grid_size[0] * launch.block_size[0] == kernel.threads);
    }
}

TEST_CASE("the program binary of a kernel is the module that the driver loaded") {
    const ScopedEnvironment environment(Environment{{"FAKE_CUDA", "load_ptx=0"}});
    const platform::Library library = platform::Library::open(get_build_path("tests/fake/libcuda.so.1")).value();
    cuda::DriverCalls calls;
    GPUPROBE_DRIVER_CALLS(GPUPROBE_LOAD_CALL)
    cuda::Toolkit toolkit({});
    const Device device;
    const auto gpu = cuda::open_gpu(calls, toolkit, 0, device);
    Task task = Task::make_kernel_task(make_cuda_path(empty_ptx, Language::ptx).kernels.front(), {}, {});
    task.keeps_program = true;
    gpu->execute_task(task);
    const std::vector<std::uint8_t> bytes = gpu->take_program_binary(task);
    CHECK(std::string(bytes.begin(), bytes.end()) == std::string(empty_ptx) + '\0');
    task.kernel.source = ".version 6.0\n.func f() { ret; }";
    CHECK_THROWS_AS(gpu->execute_task(task), TaskFailure);
}

TEST_CASE("a .cu kernel is compiled for each product that an ambiguous name can mean") {
    const CudaProject project;
    expect_exit(project.check_source(empty_cu, "RTX 6000"), 0);
    expect_exit(project.check_source("not CUDA", "RTX 6000"), 1);
    expect_reason(project.check_source(ampere_cu, "RTX 6000"), 3, "description.ambiguous", {"7.5", "8.9"});
    const std::string source = std::string("static_assert(NEW == (__CUDA_ARCH__ >= 800));") + empty_cu;
    expect_exit(project.check_source(
                    source, "RTX 6000",
                    "options = [{ when = 'cc >= 8', value = '-DNEW=1' }, { when = 'cc < 8', value = '-DNEW=0' }]"),
                0);
}

} // namespace gpuprobe::test
