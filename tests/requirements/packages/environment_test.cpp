#include "harness/binaries.hpp"
#include "harness/harness.hpp"
#include "nvidia/toolkit_tag.hpp"
#include "requirements/packages/metadata.hpp"

namespace gpuprobe::test {
namespace {

constexpr const char* turing_machine = "cc=7.5,driver=580";

// Generates wheels' files and metadata under `site`.
class PackageLayout {
public:
    explicit PackageLayout(std::string site = "lib/python3.12/site-packages/") : site_(std::move(site)) {
        skip_unless_installed("ld");
    }

    [[nodiscard]] const TemporaryDirectory& get_directory() const { return directory_; }
    [[nodiscard]] std::string get_path(const std::string& member) const { return directory_.get_path(site_ + member); }

    // The library has `images` as its fatbin. ld links it, because some compiler drivers add an RPATH.
    void add_library(const std::string& member, const std::vector<ImageSpec>& images, const Strings& imports = {},
                     const std::string& runpath = "") {
        std::string assembly = ".section .note.GNU-stack,\"\"\n";
        if (!images.empty())
            assembly += format_text(".section .nv_fatbin,\"a\"\n.balign 8\n.incbin \"{}\"\n",
                                    work_.write_file("code.fatbin", make_fatbin(images)));
        get_program_output({"as", work_.write_file("code.s", assembly), "-o", work_.get_path("code.o")});
        get_program_output({"as", work_.write_file("empty.s", "\n"), "-o", work_.get_path("empty.o")});
        Strings command{"ld",
                        "-shared",
                        "-o",
                        directory_.write_file(site_ + member, ""),
                        "-soname",
                        fs::path(member).filename(),
                        work_.get_path("code.o"),
                        "--no-as-needed"};
        for (const std::string& name : imports) {
            command.push_back(work_.get_path(name));
            get_program_output({"ld", "-shared", "-o", command.back(), "-soname", name, work_.get_path("empty.o")});
        }
        get_program_output(runpath.empty() ? command : command + Strings{"--enable-new-dtags", "-rpath", runpath});
        members_.push_back(member);
    }

    // The package owns the libraries that were added since the previous package.
    void add_wheel(const std::string& name, const std::string& version, const Strings& requirements = {}) {
        const std::string prefix = format_text("{}{}-{}.dist-info/", site_, name, version);
        std::string metadata = format_text("Name: {}\nVersion: {}\n", name, version);
        for (const std::string& requirement : requirements)
            metadata += format_text("Requires-Dist: {}\n", requirement);
        directory_.write_file(prefix + "METADATA", metadata);
        directory_.write_file(prefix + "WHEEL", "Tag: py3-none-manylinux_2_28_x86_64\n");
        directory_.write_file(prefix + "RECORD", join(std::exchange(members_, {}), ",,\n"));
    }

    void add_torch(int toolkit = 128, const Strings& requirements = {}, const Strings& imports = {}) {
        add_library("torch/lib/libtorch_cuda.so", {{"sm_75", toolkit}, {"sm_90", toolkit}}, imports,
                    "$ORIGIN/../../nvidia/cudnn/lib");
        add_library("torch/lib/libtorch_python.so", {}, {"libtorch_cuda.so"}, "$ORIGIN");
        add_wheel("torch", "2.8.0", requirements);
    }

    [[nodiscard]] RunResult check_on(const std::string& machine, const Strings& arguments = {}) const {
        return run_check(Strings{"--env", directory_.get_path(), "--on", machine} + arguments);
    }

    [[nodiscard]] RunResult check_live(const Environment& variables = {}) const {
        return run_check({"--env", directory_.get_path()}, make_fake_cuda_environment("") + variables);
    }

private:
    TemporaryDirectory directory_{"environment"};
    TemporaryDirectory work_{"objects"};
    std::string site_;
    Strings members_;
};

std::string get_package_status(const RunResult& run, const std::string& name) {
    for (int index = 0; run.get_value(format_text("/packages/{}", index)) != "missing"; ++index)
        if (run.get_value(format_text("/packages/{}/name", index)) == name)
            return run.get_value(format_text("/packages/{}/status", index));
    return "missing";
}

} // namespace

TEST_CASE("requirements, version specifiers and markers are parsed") {
    const auto [text, version, is_accepted] =
        GENERATE(table<std::string, std::string, bool>({{"a (==2.8.0)", "2.8.0+cu128", true},
                                                        {"a[x, y]<10.0,>=9.10", "9.9", false},
                                                        {"a==13.1.*", "13.1.0.3", true},
                                                        {"a~=13.0", "13.2", true},
                                                        {"a~=13.0", "14.0", false},
                                                        {"a!=1.2", "1.2.0", false},
                                                        {"a 1.2|>=3", "1.2.7", true},
                                                        {"a>1", "1", false},
                                                        {"a @ file:///a-2.whl", "1", true}}));
    CAPTURE(text);
    CHECK(parse_requirement(text).name == "a");
    CHECK(parse_requirement(text).accepts_version(parse_release(version).value_or(Version())) == is_accepted);
}

TEST_CASE("a requirement is within a range only if every version that it accepts is") {
    const auto [text, is_within] = GENERATE(table<std::string, bool>({{"a>=2.4,<2.7", true},
                                                                      {"a==2.6.*", true},
                                                                      {"a~=2.4.1", true},
                                                                      {"a>=2.3,<2.7,!=2.3.*", true},
                                                                      {"a>2.3,<2.7", false},
                                                                      {"a>=2.4,<2.8", false},
                                                                      {"a>=2.4,<2.9,!=2.7.*", false},
                                                                      {"a<2.6", false},
                                                                      {"a==2.*", false},
                                                                      {"a>3,<2", false},
                                                                      {"a", false}}));
    CAPTURE(text);
    CHECK(parse_requirement(text).is_within({Version(2, 4), Version(2, 6)}) == is_within);
}

TEST_CASE("a marker is unknown if it is invalid or has an unknown variable") {
    const MarkerValues values{{"sys_platform", "linux"}, {"extra", "with-cuda"}};
    CHECK(evaluate_marker("(sys_platform == 'win32' or 'lin' in sys_platform) and extra==\"with_cuda\"", values) ==
          Truth::yes);
    CHECK(evaluate_marker("python_version >= '3.12' and sys_platform != 'linux'", values) == Truth::no);
    CHECK(evaluate_marker("python_version >= '3.12'", values) == Truth::unknown);
    CHECK(evaluate_marker(repeat_text("(", 100'000), values) == Truth::unknown);
    CHECK(parse_record("a.so,sha256=1,2\r\n\"b,c.so\",,\n") == Strings{"a.so", "b,c.so"});
    CHECK(parse_conda_metadata(repeat_text("[", 100'000)).name.empty());
    CHECK(find_toolkit_tag("cuda-12.8/lib").value_or(ToolkitTag()).cuda == 128);
    CHECK(!find_toolkit_tag("libcudart.so.12"));
}

TEST_CASE("each GPU package of an environment has a verdict") {
    PackageLayout layout(
        GENERATE("lib/python3.12/site-packages/", "lib64/python3.9/site-packages/", "Lib/site-packages/"));
    layout.add_torch();
    layout.add_library("extension/_C.so", {{"sm_90"}}, {"libtorch_cuda.so"});
    layout.add_wheel("extension", "1.0");
    layout.add_library("numpy/core.so", {});
    layout.add_wheel("numpy", "2.0");
    const RunResult run = layout.check_on(turing_machine);
    expect_reason(run, 1, "binary.no_code", {"extension/_C.so"});
    CHECK(run.get_value("/reasons/0/package") == "extension");
    CHECK(get_package_status(run, "torch") == "supported");
    CHECK(get_package_status(run, "extension") == "unsupported");
    CHECK(get_package_status(run, "numpy") == "missing");
    expect_exit(layout.check_on(turing_machine, {"--exclude", "extension"}), 0);
    expect_exit(layout.check_live(), 0);
    fs::resize_file(layout.get_path("extension/_C.so"), 100);
    CHECK(get_package_status(layout.check_on("cc=9.0,driver=580"), "extension") == "unknown");
    fs::remove(layout.get_path("torch/lib/libtorch_cuda.so"));
    CHECK(get_package_status(layout.check_on("cc=9.0,driver=580"), "torch") == "unknown");
}

TEST_CASE("the active environment, .pth files and system site-packages are found") {
    PackageLayout base;
    base.add_torch();
    const std::string prefix = base.get_directory().get_path();
    base.get_directory().write_file("bin/python3", "");
    const TemporaryDirectory child;
    child.write_file("lib/python3.12/site-packages/empty.txt", "");
    const Strings active{"--on", turing_machine, "-f", child.write_file("active.toml", "env = ''")};
    const Environment inactive{{"VIRTUAL_ENV", unset}, {"CONDA_PREFIX", unset}, {"HOME", child.get_path("home")}};
    for (const Environment& variables : {Environment{{"VIRTUAL_ENV", prefix}}, Environment{{"CONDA_PREFIX", prefix}},
                                         Environment{{"PATH", prefix + "/bin"}}}) {
        Environment merged = variables;
        merged.insert(inactive.begin(), inactive.end());
        CHECK(get_package_status(run_check(active, merged), "torch") == "supported");
    }
    const Strings command{"--on", turing_machine, "--env", child.get_path()};
    const std::string configuration =
        format_text("home = {}\ninclude-system-site-packages = ", base.get_directory().get_path("bin"));
    child.write_file("pyvenv.cfg", configuration + "false");
    expect_exit(run_check(command, inactive), 2);
    child.write_file("pyvenv.cfg", configuration + "true");
    expect_exit(run_check(command, inactive), 0);
    child.write_file("pyvenv.cfg", configuration + "false");
    child.write_file("lib/python3.12/site-packages/base.pth", "import os\n" + base.get_path(""));
    expect_exit(run_check(command, inactive), 0);
    expect_exit(run_check({"--on", turing_machine, "--env", child.get_path("lib")}), 2);
}

TEST_CASE("a CPU-only build fails unless other GPU packages work without it") {
    PackageLayout layout;
    layout.add_library("torch/lib/libtorch_cpu.so", {});
    layout.add_wheel("torch", "2.8.0");
    expect_reason(layout.check_on(turing_machine), 1, "package.cpu_only", {"torch"});
    expect_reason(run_check({"--binary", layout.get_path(""), "--on", turing_machine}), 1, "package.cpu_only");
    expect_exit(run_check({"--binary", layout.get_path("torch/lib"), "--on", turing_machine}), 2);
    layout.add_library("solver/core.so", {{"sm_75"}});
    layout.add_wheel("solver", "1.0");
    const RunResult run = layout.check_on(turing_machine);
    expect_warning(run, 0, "package.cpu_only");
    CHECK(get_package_status(run, "torch") == "unsupported");
    layout.add_library("extension/_C.so", {{"sm_75"}});
    layout.add_wheel("extension", "1.0", {"torch"});
    expect_reason(layout.check_on(turing_machine), 1, "package.cpu_only");
}

TEST_CASE("an environment whose files are symbolic links is read through them") {
    PackageLayout cache;
    cache.add_torch();
    cache.add_library("xgboost/lib/libxgboost.so", {{"sm_90"}});
    cache.add_wheel("xgboost", "3.2.0");
    const TemporaryDirectory environment;
    get_program_output({"cp", "-rs", cache.get_directory().get_path("lib"), environment.get_path()});
    const Strings command{"--env", environment.get_path(), "--on"};
    const RunResult run = run_check(command + Strings{"cc=9.0,driver=580"});
    expect_exit(run, 0);
    CHECK(get_package_status(run, "torch") == "supported");
    CHECK(get_package_status(run, "xgboost") == "supported");
    expect_reason(run_check(command + Strings{turing_machine}), 1, "binary.no_code", {"libxgboost.so"});
    const std::string requirement =
        run_check(command + Strings{"cc=6.1,driver=570"}).get_value("/reasons/0/requirement");
    CHECK_THAT(requirement, ContainsSubstring("libtorch_cuda.so"));
    CHECK(requirement.find("libtorch_cuda.so") == requirement.rfind("libtorch_cuda.so"));
    fs::remove(cache.get_path("xgboost/lib/libxgboost.so"));
    expect_reason(run_check(command + Strings{turing_machine}), 3, "binary.unreadable", {"libxgboost.so"});
}

TEST_CASE("a library that cannot be read is no evidence of a CPU-only build") {
    PackageLayout layout;
    layout.add_library("xgboost/lib/libxgboost.so", {});
    layout.add_wheel("xgboost", "3.2.0");
    expect_reason(layout.check_on(turing_machine), 1, "package.cpu_only");
    fs::resize_file(layout.get_path("xgboost/lib/libxgboost.so"), 0);
    expect_reason(layout.check_on(turing_machine), 3, "binary.unreadable", {"libxgboost.so"});
    fs::remove(layout.get_path("xgboost/lib/libxgboost.so"));
    expect_reason(layout.check_on(turing_machine), 3, "binary.unreadable", {"libxgboost.so"});
    expect_reason(run_check({"--binary", layout.get_directory().get_path(), "--on", turing_machine}), 3,
                  "library.undetermined");
    layout.add_torch();
    layout.add_library("numpy/core.so", {});
    layout.add_wheel("numpy", "2.0");
    fs::remove(layout.get_path("numpy/core.so"));
    expect_exit(layout.check_on(turing_machine, {"--exclude", "xgboost"}), 0, {"numpy/core.so"});
}

TEST_CASE("the binaries in the source tree of an editable installation are checked") {
    PackageLayout layout;
    layout.add_torch();
    layout.add_wheel("my_extension", "1.0", {"torch>=2.4,<3"});
    PackageLayout project("it's/");
    project.add_library("kernels/_C.cpython-312-x86_64-linux-gnu.so", {{"sm_90"}}, {"libtorch_cuda.so"});
    project.add_library("kernels/_C.cpython-310-x86_64-linux-gnu.so", {{"sm_75"}});
    project.add_library("build/lib/kernels/_C.so", {{"sm_75"}});
    project.get_directory().write_file("it's/kernels/__init__.py", "");
    const auto write_site_file = [&](const std::string& name, const std::string& content) {
        layout.get_directory().write_file("lib/python3.12/site-packages/" + name, content);
    };
    const std::string record = "my_extension-1.0.dist-info/RECORD";
    SECTION("a path file") {
        write_site_file("_my_extension.pth", project.get_path("") + "\r\n");
        write_site_file(record, "_my_extension.pth,,\n");
        write_site_file("my_extension-1.0.dist-info/direct_url.json", R"({"dir_info": {"editable": true}})");
    }
    SECTION("a finder") {
        write_site_file("__editable__.my_extension-1.0.pth",
                        "import __editable___my_extension_1_0_finder; x.install()");
        write_site_file(
            "__editable___my_extension_1_0_finder.py",
            format_text("import sys\nMAPPING: dict[str, str] = {{'kernels': \"{}\"}}\nNAMESPACES = {{'a': []}}\n",
                        project.get_path("kernels")));
        write_site_file(record, "__editable__.my_extension-1.0.pth,,\n__editable___my_extension_1_0_finder.py,,\n");
    }
    expect_reason(layout.check_on(turing_machine), 1, "binary.no_code", {"kernels/_C.cpython-312"});
    const RunResult run = layout.check_on("cc=9.0,driver=580");
    expect_exit(run, 0);
    CHECK(get_package_status(run, "my-extension") == "supported");
    CHECK(run.get_value("/warnings") == "[]");
    fs::remove_all(project.get_path("kernels"));
    expect_warning(layout.check_on(turing_machine), 0, "library.undetermined", {"my-extension"});
}

TEST_CASE("editable installations without modules are named, and egg-info packages and PYTHONPATH are checked") {
    PackageLayout layout("Lib/site-packages/");
    const TemporaryDirectory& directory = layout.get_directory();
    layout.add_torch();
    SECTION("an editable installation") {
        layout.add_wheel("my_extension", "1.0", {"torch"});
        directory.write_file("Lib/site-packages/my_extension-1.0.dist-info/RECORD", "__editable__.my_extension.pth,,");
        layout.add_wheel("my_tool", "1.0");
        directory.write_file("Lib/site-packages/my_tool-1.0.dist-info/RECORD", "my_tool.pth,,");
        directory.write_file("Lib/site-packages/my_tool-1.0.dist-info/direct_url.json",
                             R"({"dir_info": {"editable": true}})");
        const RunResult run = layout.check_on(turing_machine);
        expect_warning(run, 0, "library.undetermined", {"my-extension"});
        CHECK_THAT(run.get_value("/assumptions"), ContainsSubstring("my-tool"));
    }
    SECTION("an egg-info package") {
        layout.add_library("legacy/_C.so", {{"sm_90"}}, {"libtorch_cuda.so"});
        directory.write_file("Lib/site-packages/legacy-1.0.egg-info/PKG-INFO", "Name: legacy\nVersion: 1.0\n");
        directory.write_file("Lib/site-packages/legacy-1.0.egg-info/requires.txt", "torch\n[test]\ntorch<2\n");
        expect_reason(layout.check_on(turing_machine), 1, "binary.no_code", {"legacy/_C.so"});
        CHECK(get_package_status(layout.check_on("cc=9.0,driver=580"), "legacy") == "supported");
    }
    SECTION("PYTHONPATH") {
        PackageLayout target("target/");
        target.add_library("solver/core.so", {{"sm_90"}});
        target.add_wheel("solver", "1.0");
        const Strings command{"--env", directory.get_path(), "--on"};
        const Environment variables{{"PYTHONPATH", target.get_path("")}};
        expect_reason(run_check(command + Strings{turing_machine}, variables), 1, "binary.no_code", {"solver/core.so"});
        CHECK_THAT(run_check(command + Strings{"cc=9.0,driver=580"}, variables).get_value("/assumptions"),
                   ContainsSubstring("PYTHONPATH"));
    }
}

TEST_CASE("the user's site directory is found through PYTHONUSERBASE") {
    PackageLayout layout;
    layout.add_torch();
    layout.get_directory().write_file("python312.dll", "");
    PackageLayout user(GENERATE("lib/python3.12/site-packages/", "Python312/site-packages/"));
    user.add_library("solver/core.so", {{"sm_90"}});
    user.add_wheel("solver", "1.0");
    const auto check_with = [&](const std::string& no_user_site) {
        return run_check({"--env", layout.get_directory().get_path(), "--on", turing_machine},
                         {{"PYTHONUSERBASE", user.get_directory().get_path()}, {"PYTHONNOUSERSITE", no_user_site}});
    };
    expect_reason(check_with(unset), 1, "binary.no_code", {"solver/core.so"});
    expect_exit(check_with(""), 1);
    expect_exit(check_with("1"), 0);
}

TEST_CASE("a module on PYTHONPATH is checked in place of the installed one") {
    PackageLayout layout;
    layout.add_library("solver/core.so", {{"sm_75"}});
    layout.add_wheel("solver", "1.0");
    PackageLayout source("");
    source.add_library("solver/core.so", {{"sm_90"}});
    source.get_directory().write_file("solver/__init__.py", "");
    const std::string name = GENERATE("solver", "solver-gpu");
    if (name != "solver")
        source.add_wheel("solver_gpu", "2.0");
    const auto check_on = [&](const std::string& machine) {
        return run_check({"--env", layout.get_directory().get_path(), "--on", machine},
                         {{"PYTHONPATH", source.get_path("")}});
    };
    expect_reason(check_on(turing_machine), 1, "binary.no_code", {"solver/core.so"});
    const RunResult run = check_on("cc=9.0,driver=580");
    CHECK(get_package_status(run, name) == "supported");
    CHECK(run.get_value("/packages/1") == "missing");
}

TEST_CASE("the build outputs of meson-python's editable installation are checked") {
    PackageLayout layout;
    layout.add_torch();
    layout.add_wheel("solver", "1.0", {"torch"});
    PackageLayout build("");
    build.add_library("core.so", {{"sm_90"}});
    build.add_library("libtool.so", {{"sm_75"}});
    build.get_directory().write_file(
        "meson-info/intro-install_plan.json",
        format_text(R"({{"targets": {{"{}": {{"destination": "{{py_platlib}}/solver/core.so"}},
                                      "{}": {{"destination": "{{bindir}}/libtool.so"}}}}}})",
                    build.get_path("core.so"), build.get_path("libtool.so")));
    const auto write_site_file = [&](const std::string& name, const std::string& content) {
        layout.get_directory().write_file("lib/python3.12/site-packages/" + name, content);
    };
    write_site_file("solver-editable.pth", "import _solver_editable_loader");
    write_site_file("_solver_editable_loader.py",
                    format_text("install(\n    'solver',\n    '{}',\n    False,\n)\n", build.get_path("")));
    write_site_file("solver-1.0.dist-info/RECORD", "solver-editable.pth,,\n_solver_editable_loader.py,,\n");
    write_site_file("solver-1.0.dist-info/direct_url.json", R"({"dir_info": {"editable": true}})");
    expect_reason(layout.check_on(turing_machine), 1, "binary.no_code", {"core.so"});
    const RunResult run = layout.check_on("cc=9.0,driver=580");
    expect_exit(run, 0);
    CHECK(run.get_value("/warnings") == "[]");
    build.get_directory().write_file("meson-info/intro-install_plan.json", "{");
    expect_warning(layout.check_on(turing_machine), 0, "library.undetermined", {"solver"});
}

TEST_CASE("an extension module resolves its framework from the active or enclosing environment") {
    PackageLayout layout;
    layout.add_torch();
    PackageLayout source("");
    source.add_library("_C.so", {{"sm_90"}}, {"libtorch_cuda.so"});
    const auto check_extension = [&](const std::string& path, const std::string& active_prefix) {
        return run_check({"--binary", path},
                         make_fake_cuda_environment("") + Environment{{"VIRTUAL_ENV", active_prefix}});
    };
    expect_reason(check_extension(source.get_path(""), source.get_path("")), 1, "library.missing",
                  {"libtorch_cuda.so"});
    expect_exit(check_extension(source.get_path(""), layout.get_directory().get_path()), 0, {"torch 2.8.0"});
    layout.get_directory().write_file("pyvenv.cfg", "include-system-site-packages = false");
    fs::copy_file(source.get_path("_C.so"), layout.get_path("_C.so"));
    expect_exit(check_extension(layout.get_path("_C.so"), source.get_path("")), 0, {"torch 2.8.0"});
}

TEST_CASE("of two distributions of one name, that whose RECORD matches the files is installed") {
    PackageLayout layout("Lib/site-packages/");
    layout.add_torch();
    layout.add_library("extension/_C.so", {{"sm_75"}}, {"libtorch_cuda.so"});
    layout.add_wheel("extension", "1.0", {"torch==2.8.0"});
    const std::string version = GENERATE("2.1.0", "2.9.0");
    layout.add_wheel("torch", version);
    expect_exit(layout.check_on(turing_machine), 0);
    layout.get_directory().write_file(format_text("Lib/site-packages/torch-{}.dist-info/RECORD", version),
                                      "torch/lib/libtorch_cuda.so,sha256=0,17\n");
    expect_exit(layout.check_on(turing_machine), 0);
}

TEST_CASE("a reason names each file once") {
    PackageLayout layout;
    layout.add_library("solver/core.so", {{"sm_90"}}, {"libcublas.so.99", "libcufft.so.99"});
    layout.add_wheel("solver", "1.0");
    const RunResult run = layout.check_live();
    expect_reason(run, 1, "library.missing", {"libcublas.so.99", "libcufft.so.99"});
    const std::string requirement = run.get_value("/reasons/0/requirement");
    CHECK(requirement.find("core.so") == requirement.rfind("core.so"));
}

TEST_CASE("the remedy for a package advises no driver that lacks the GPU") {
    PackageLayout layout("");
    layout.add_library("lib/libsolver.so", {{"compute_80", 130, 90}});
    const std::string metadata = R"({"name": "solver", "depends": ["__cuda >=13", "cuda-version >=13.0"]})";
    layout.get_directory().write_file("info/index.json", metadata);
    const RunResult newer = run_check({"--binary", layout.get_path(""), "--on", "cc=8.0,driver=570"});
    expect_reason(newer, 1, "binary.driver_too_old", {"580.65.06"});

    const RunResult older = run_check({"--binary", layout.get_path(""), "--on", "cc=6.1,driver=570"});
    expect_reason(older, 1, "package.requirement_unmet");
    CHECK(older.get_value("/reasons/2") == "missing");

    CHECK(!older.out.contains("R580"));
}

TEST_CASE("a fatbin above 256 KiB is loaded unless it is in one of NVIDIA's libraries") {
    const TemporaryDirectory directory;
    const std::string large =
        make_library(std::vector<ImageSpec>(((256U << 10U) / make_cubin({"sm_90"}).size()) + 1, {"sm_90"}));
    const auto check_library = [&](const char* name, const std::string& content) {
        return run_check({"--binary", directory.write_file(name, content)},
                         make_fake_cuda_environment("load_fatbin=200"));
    };
    expect_reason(check_library("libapp.so", large), 1, "binary.load_failed");
    expect_exit(check_library("libcurand.so.10", large), 0);
    expect_reason(check_library("libcurand.so.10", make_library({{"sm_90"}})), 1, "binary.load_failed");
}

TEST_CASE("the framework selects a variant, and without it any variant passes") {
    PackageLayout layout;
    layout.add_library("bitsandbytes/libbitsandbytes_cuda126.so", {{"sm_75"}, {"sm_80"}});
    layout.add_library("bitsandbytes/libbitsandbytes_cuda128.so", {{"sm_80"}, {"sm_90"}});
    layout.add_wheel("bitsandbytes", "0.51.0", {"torch>=2.6"});
    const Strings command{"--binary", layout.get_path(""), "--on"};
    expect_exit(run_check(command + Strings{turing_machine}), 0, {"libbitsandbytes_cuda126.so"});
    expect_reason(run_check(command + Strings{"cc=6.1,driver=570"}), 1, "package.no_variant");
    expect_reason(run_check({"--binary", layout.get_path("bitsandbytes"), "--on", turing_machine}), 3,
                  "package.variant_required", {"libbitsandbytes_cuda126.so"});
    expect_exit(run_check({"--binary", layout.get_path("bitsandbytes"), "--on", "cc=8.0,driver=580"}), 0);
    expect_reason(layout.check_on(turing_machine), 1, "package.requirement_unmet", {"torch>=2.6"});
    layout.add_torch(126);
    expect_exit(layout.check_on(turing_machine), 0);
    layout.add_torch(129);
    expect_reason(layout.check_on(turing_machine), 1, "binary.no_code", {"libbitsandbytes_cuda128.so"});
    expect_reason(layout.check_live({{"BNB_CUDA_VERSION", "118"}}), 1, "package.no_variant", {"BNB_CUDA_VERSION"});
    layout.add_torch(130);
    expect_reason(layout.check_on(turing_machine), 1, "package.no_variant");
}

TEST_CASE("a vendor library must be installed, new enough and free of known issues") {
    PackageLayout layout;
    layout.add_torch(128,
                     {"nvidia-cudnn-cu12==99.10.2; platform_system == 'Linux'", "nvidia-nccl-cu12; os_name == 'nt'"},
                     {"libcudnn.so.99"});
    expect_reason(layout.check_live(), 1, "library.missing", {"nvidia-cudnn-cu12==99.10.2"});
    const RunResult run = layout.check_on(turing_machine);
    expect_warning(run, 0, "package.requirement_unmet", {"nvidia-cudnn-cu12"});
    CHECK(!run.out.contains("nccl"));
    layout.add_library("nvidia/cudnn/lib/libcudnn.so.99", {});
    layout.add_wheel("nvidia_cudnn_cu12", "99.1.0");
    expect_reason(layout.check_on(turing_machine), 1, "library.too_old", {"nvidia-cudnn-cu12==99.10.2"});
    expect_reason(layout.check_on("cc=6.1,driver=570"), 1, "cudnn-before-turing");
}

TEST_CASE("mixed CUDA major versions are refused only where a package cannot load") {
    PackageLayout layout;
    layout.add_torch();
    layout.add_library("solver/core.so", {{"sm_90", 130}});
    layout.add_wheel("solver", "1.0");
    expect_warning(layout.check_on("cc=9.0,driver=580"), 0, "package.mixed_cuda");
    SECTION("a library is missing") {
        layout.add_library("vllm/_C.so", {{"sm_90", 130}}, {"libtorch_cuda.so", "libcublas.so.99"});
        layout.add_wheel("vllm", "0.22.0");
        expect_reason(layout.check_live(), 1, "package.mixed_cuda", {"vllm", "torch"});
    }
    SECTION("the package compares the versions") {
        layout.add_library("torchvision/_C.so", {{"sm_90", 130}}, {"libtorch_cuda.so"});
        layout.add_wheel("torchvision", "0.23.0");
        expect_reason(layout.check_on("cc=9.0,driver=580"), 1, "package.mixed_cuda", {"torchvision"});
    }
}

TEST_CASE("a user's profile describes optional and opened libraries, and supported GPUs") {
    PackageLayout layout;
    layout.add_library("engine/libprovider.so", {{"sm_90"}});
    layout.add_library("engine/libcore.so", {});
    layout.add_wheel("engine", "2.1");
    expect_reason(layout.check_on(turing_machine), 1, "binary.no_code");
    const std::string row =
        "[[package]]\nname = 'engine'\nsource = 'x'\nentry = 'libcore.so'\ncompiles = 'libcore.so'\n";
    const Strings issues{
        "--issues",
        layout.get_directory().write_file(
            "issues.toml",
            row + "from = '2'\noptional = 'libprovider.so'\nrequire = 'cc >= 7.0'\nopens = 'libabsent.so.1'")};
    expect_warning(layout.check_on(turing_machine, issues), 0, "binary.no_code", {"libprovider.so"});
    expect_reason(layout.check_on("cc=6.1,driver=570", issues), 1, "package.requirement_unmet", {"cc >= 7.0"});
    expect_reason(
        run_check(issues + Strings{"--env", layout.get_directory().get_path()}, make_fake_cuda_environment("")), 1,
        "library.missing", {"libabsent.so.1"});
    layout.get_directory().write_file("issues.toml", row);
    expect_exit(layout.check_on(turing_machine, issues), 2, {"compiles", "require"});
}

TEST_CASE("a conda prefix is read from conda-meta") {
    PackageLayout layout("");
    layout.add_library("lib/libsolver.so", {{"sm_75", 120}});
    layout.get_directory().write_file("conda-meta/solver-1.0-0.json",
                                      R"({"name": "solver", "version": "1.0", "paths_data": {"paths": [{"name": "x"}]},
        "depends": ["__cuda >=12.4", "cuda-version >=12.9,<13 *_0"], "files": ["lib/libsolver.so"]})");
    CHECK(get_package_status(layout.check_on("cc=7.5,driver=550"), "solver") == "supported");
    expect_reason(layout.check_on("cc=7.5,driver=535"), 1, "package.requirement_unmet", {"12.4"});
}

TEST_CASE("a program without device code is checked if it links a vendor library") {
    PackageLayout layout;
    layout.add_library("libapp.so", {}, {"libcublas.so.99"});
    const Strings command{"--binary", layout.get_path("libapp.so")};
    expect_reason(run_check(command, make_fake_cuda_environment("")), 1, "library.missing", {"libcublas.so.99"});
    expect_exit(run_check(command + Strings{"--on", turing_machine}), 0, {"libcublas.so.99"});
}

TEST_CASE("an image's NVIDIA_REQUIRE_CUDA is evaluated") {
    if (!has_libarchive)
        SKIP("this build has no libarchive");
    const TemporaryDirectory directory;
    directory.write_file("layer/opt/libapp.so", make_library({{"sm_75"}}));
    directory.write_file("image/manifest.json", R"([{"Config": "config.json", "Layers": ["layer.tar"]}])");
    const auto check_image = [&](const std::string& variables, const std::string& machine) {
        directory.write_file("image/config.json", R"({"os": "linux", "config": {"Env": [)" + variables + "]}}");
        get_program_output({"sh", "-ec", "cd \"$0\"; tar -C layer -cf image/layer.tar .; tar -C image -cf image.tar .",
                            directory.get_path()});
        return run_check({"--binary", directory.get_path("image.tar"), "--on", machine});
    };
    const std::string rule = R"("NVIDIA_REQUIRE_CUDA=cuda>=12.9 brand=tesla,driver>=535,driver<536")";
    expect_exit(check_image(rule, turing_machine), 0);
    expect_reason(check_image(rule, "cc=7.5,driver=570"), 1, "package.requirement_unmet", {"NVIDIA_DISABLE_REQUIRE"});
    CHECK(!check_image(rule, "cc=8.0,driver=570").out.contains("NVIDIA_DISABLE_REQUIRE"));
    expect_reason(check_image(rule, "cc=7.5,driver=535"), 3, "fact.unknown");
    expect_exit(check_image(rule + R"(, "NVIDIA_DISABLE_REQUIRE=1")", "cc=7.5,driver=570"), 0);
}

} // namespace gpuprobe::test
