#include "harness/binaries.hpp"
#include "harness/harness.hpp"

namespace gpuprobe::test {
namespace {

constexpr const char* hopper_machine = "cc=9.0,driver=580";

// Generates a site-packages directory. With one package, that directory is also an extracted wheel.
class SitePackages {
public:
    SitePackages() { skip_unless_installed("ld"); }

    [[nodiscard]] std::string get_path(const std::string& member) const { return prefix_.get_path(site_ + member); }

    // It has no RPATH unless `runpath` is set.
    void add_library(const std::string& member, const std::vector<ImageSpec>& images, const Strings& imports = {},
                     const std::string& runpath = "") {
        std::string assembly = ".section .note.GNU-stack,\"\"\n";
        if (!images.empty())
            assembly += format_text(".section .nv_fatbin,\"a\"\n.balign 8\n.incbin \"{}\"\n",
                                    objects_.write_file("code.fatbin", make_fatbin(images)));
        get_program_output({"as", objects_.write_file("code.s", assembly), "-o", objects_.get_path("code.o")});
        // nodefaultlib makes the result independent of the CUDA libraries of this machine.
        Strings command{"ld", "-shared", "-z", "nodefaultlib", "--no-as-needed", objects_.get_path("code.o")};
        for (const std::string& name : imports) {
            command.push_back(objects_.get_path(name));
            get_program_output({"ld", "-shared", "-o", command.back(), "-soname", name, objects_.get_path("code.o")});
        }
        command =
            command + Strings{"-o", prefix_.write_file(site_ + member, ""), "-soname", fs::path(member).filename()};
        get_program_output(runpath.empty() ? command : command + Strings{"--enable-new-dtags", "-rpath", runpath});
        members_.push_back(member);
    }

    // The package owns the libraries that were added since the previous package.
    void add_wheel(const std::string& name, const std::string& version, const Strings& requirements = {}) {
        const std::string directory = format_text("{}{}-{}.dist-info/", site_, name, version);
        std::string metadata = format_text("Name: {}\nVersion: {}\n", name, version);
        for (const std::string& requirement : requirements)
            metadata += format_text("Requires-Dist: {}\n", requirement);
        prefix_.write_file(directory + "METADATA", metadata);
        prefix_.write_file(directory + "WHEEL", "Tag: py3-none-manylinux_2_28_x86_64\n");
        prefix_.write_file(directory + "RECORD", join(std::exchange(members_, {}), ",,\n"));
    }

    void add_torch(const std::string& version, const Strings& requirements = {}, const Strings& imports = {}) {
        add_library("torch/lib/libtorch_cuda.so", make_portable_images(), imports);
        add_library("torch/lib/libtorch_global_deps.so", {}, {"libtorch_cuda.so"});
        add_wheel("torch", version, requirements);
    }

    static std::vector<ImageSpec> make_portable_images() {
        return {{"sm_75"}, {"sm_80"}, {"sm_90"}, {"sm_100", 128}, {"sm_120", 128}};
    }

    [[nodiscard]] RunResult check_wheel(const std::string& machine) const {
        return run_check({"--binary", get_path(""), "--on", machine});
    }

    [[nodiscard]] RunResult check_on(const std::string& machine) const {
        return run_check({"--env", prefix_.get_path(), "--on", machine});
    }

    [[nodiscard]] RunResult check_live() const {
        return run_check({"--env", prefix_.get_path()}, make_fake_cuda_environment(""));
    }

private:
    TemporaryDirectory prefix_{"environment"};
    TemporaryDirectory objects_{"objects"};
    std::string site_ = "lib/python3.12/site-packages/";
    Strings members_;
};

} // namespace

TEST_CASE("TensorFlow requires the CUDA libraries that it opens") {
    const auto [version, cudnn] =
        GENERATE(table<std::string, std::string>({{"2.17.1", "libcudnn.so.8"}, {"2.18.0", "libcudnn.so.9"}}));
    SitePackages site;
    site.add_library("tensorflow/libtensorflow_framework.so.2", {});
    site.add_library("tensorflow/libtensorflow_cc.so.2", SitePackages::make_portable_images());
    site.add_wheel("tensorflow", version, {"nvidia-cublas-cu12==12.5.3.2; extra == 'and-cuda'"});
    expect_reason(site.check_live(), 1, "library.missing", {"nvidia-cublas-cu12==12.5.3.2"});
    expect_warning(site.check_on(hopper_machine), 0, "library.missing",
                   {"libcublas.so.12", "nvidia-cublas-cu12==12.5.3.2"});
    expect_exit(site.check_wheel(hopper_machine), 0, {cudnn});
}

TEST_CASE("a build of TensorFlow without device code is CPU-only") {
    SitePackages site;
    site.add_library("tensorflow/libtensorflow_framework.so.2", {});
    site.add_wheel(GENERATE("tensorflow", "tensorflow_cpu"), "2.19.0");
    expect_reason(site.check_on(hopper_machine), 1, "package.cpu_only", {"tensorflow[and-cuda]"});
}

TEST_CASE(
    "a single wheel has the known issues of the official framework if they affect every version that it accepts") {
    const auto [requirement, is_affected] = GENERATE(table<std::string, bool>({{"torch==2.5.1", true},
                                                                               {"torch==2.6.0+cu124", true},
                                                                               {"torch==2.7.0", false},
                                                                               {"torch>=2.4,<2.6", true},
                                                                               {"torch<2.7", true},
                                                                               {"torch~=2.5.0", true},
                                                                               {"torch~=2.5", false},
                                                                               {"torch>=2.4", false},
                                                                               {"torch<=2.7", false},
                                                                               {"torch==2.6.0a0+ecf3bae", false}}));
    CAPTURE(requirement);
    SitePackages site;
    site.add_library("extension/_C.so", SitePackages::make_portable_images());
    site.add_wheel("extension", "1.0", {requirement});
    expect_exit(site.check_wheel(hopper_machine), 0, {requirement});
    if (is_affected)
        expect_reason(site.check_wheel("cc=12.0,driver=580"), 1, "torch-blackwell");
    else
        expect_exit(site.check_wheel("cc=12.0,driver=580"), 0);
}

TEST_CASE("an installed framework is evaluated by its own code") {
    SitePackages site;
    site.add_torch("2.5.1");
    site.add_library("extension/_C.so", SitePackages::make_portable_images());
    site.add_wheel("extension", "1.0", {"torch==2.5.1"});
    expect_exit(site.check_on("cc=12.0,driver=580"), 0);
}

TEST_CASE("a library satisfies the imports of its own package only") {
    SitePackages site;
    site.add_library("audio/lib/libkernels.so", SitePackages::make_portable_images());
    site.add_library("audio/_module.so", {}, {"libkernels.so"});
    site.add_wheel("audio", "1.0");
    expect_exit(site.check_live(), 0, {"audio 1.0 loads its own libraries by path"});
    site.add_library("other/_module.so", SitePackages::make_portable_images(), {"libkernels.so"});
    site.add_wheel("other", "1.0");
    const RunResult run = site.check_live();
    expect_reason(run, 1, "library.missing", {"libkernels.so"});
    CHECK(run.get_value("/reasons/0/package") == "other");
}

TEST_CASE("torchcodec requires the libraries of one FFmpeg version") {
    SitePackages site;
    site.add_torch("2.8.0");
    for (const std::string number : {"4", "7"}) {
        const std::string core = format_text("libtorchcodec_core{}.so", number);
        site.add_library("torchcodec/" + core, {}, {"libtorch_cuda.so", "libcodec.so." + number}, "$ORIGIN/../codec");
        site.add_library(format_text("torchcodec/libtorchcodec_custom_ops{}.so", number), {}, {core});
    }
    site.add_wheel("torchcodec", "0.7.0");
    expect_reason(site.check_live(), 1, "package.no_variant");
    site.add_library("codec/libcodec.so.4", {});
    expect_exit(site.check_live(), 0, {"libtorchcodec*4.so"});
}

TEST_CASE("ctranslate2 uses the cuBLAS that an installed PyTorch links") {
    const auto [version, is_linked, is_found] = GENERATE(
        table<std::string, bool, bool>({{"4.6.0", true, true}, {"4.6.0", false, false}, {"4.9.6", true, false}}));
    CAPTURE(version, is_linked);
    SitePackages site;
    site.add_library("nvidia/cublas/lib/libcublas.so.12", {});
    site.add_wheel("nvidia_cublas_cu12", "12.8.4.1");
    site.add_torch("2.8.0", {}, is_linked ? Strings{"libcublas.so.12"} : Strings{});
    site.add_library("ctranslate2.libs/libctranslate2.so.4", SitePackages::make_portable_images());
    site.add_wheel("ctranslate2", version);
    // The generated cuBLAS fails its probe, so the exit code does not distinguish the cases.
    CHECK(site.check_live().out.contains("\"library.missing\"") != is_found);
}

TEST_CASE("a required package of an environment must provide its library") {
    SitePackages site;
    const std::string member = "nvidia/cusparselt/lib/libcusparseLt.so.0";
    site.add_torch("2.8.0", {"nvidia-cusparselt-cu12==0.7.1"}, {"libcusparseLt.so.0"});
    site.add_wheel("nvidia_cusparselt_cu12", "0.7.1");
    const Strings values{"libcusparseLt.so.0", "--force-reinstall", "nvidia-cusparselt-cu12==0.7.1"};
    expect_warning(site.check_on(hopper_machine), 0, "library.missing", values);
    site.add_library(member, SitePackages::make_portable_images());
    site.add_wheel("nvidia_cusparselt_cu12", "0.7.1");
    expect_exit(site.check_on(hopper_machine), 0);
    fs::remove(site.get_path(member));
    expect_reason(site.check_on(hopper_machine), 1, "library.missing", values);
}

TEST_CASE("FlashAttention 3 in xFormers is optional, and fails on cc 12.0 in two releases") {
    const auto [version, is_affected] = GENERATE(
        table<std::string, bool>({{"0.0.32.post2", true}, {"0.0.33", false}, {"0.0.32+5d4b92a5.d20250901", false}}));
    CAPTURE(version);
    SitePackages site;
    site.add_library("xformers/_C.so", SitePackages::make_portable_images());
    site.add_library("xformers/flash_attn_3/_C.so", {{"sm_80"}, {"sm_90"}});
    site.add_wheel("xformers", version);
    expect_warning(site.check_wheel("cc=7.5,driver=580"), 0, "binary.no_code", {"flash_attn_3/_C.so"});
    if (is_affected)
        expect_reason(site.check_wheel("cc=12.0,driver=580"), 1, "xformers-rtx-blackwell");
    else
        expect_exit(site.check_wheel("cc=12.0,driver=580"), 0);
}

} // namespace gpuprobe::test
