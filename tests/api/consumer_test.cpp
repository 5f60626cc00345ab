// Consumers outside the source tree. The build under test is the one that contains the CLI under test.
#include "harness/harness.hpp"

#include "harness/binaries.hpp"

namespace gpuprobe::test {
namespace {

std::string get_build_directory() {
    return fs::path(get_cli_path()).parent_path();
}

// Runs `program` with PoCL as the only driver, under Wine if the CLI is a Windows build.
RunResult run_on_pocl(const std::string& program, const Strings& arguments = {}, const Environment& environment = {}) {
    return run_program((is_windows_cli() ? Strings{"wine", program + ".exe"} : Strings{program}) + arguments,
                       make_driver_environment("pocl") + environment);
}

// An installation that is relocated after `cmake --install`.
class Installation {
public:
    Installation() {
        get_program_output({"cmake", "--install", get_build_directory(), "--prefix", directory_.get_path("original")});
        fs::rename(directory_.get_path("original"), get_prefix());
    }

    [[nodiscard]] std::string get_path(std::string_view relative) const { return directory_.get_path(relative); }
    [[nodiscard]] std::string get_prefix() const { return get_path("relocated"); }

    // Builds `project` as C++17 in the subdirectory `build`.
    void build_project(const std::string& project, Strings options = {}) const {
        if (is_windows_cli())
            options = options + Strings{"--toolchain", get_source_path("tools/cmake/mingw.cmake"),
                                        "-DCMAKE_EXE_LINKER_FLAGS=-static"};
        get_program_output(Strings{"cmake", "-GNinja", "-S", get_source_path(project), "-B", get_path("build"),
                                   "-DCMAKE_CXX_STANDARD=17",
                                   "-Dgpuprobe_DIR=" + get_prefix() + "/lib/cmake/gpuprobe"} +
                           options);
        get_program_output({"cmake", "--build", get_path("build")});
    }

private:
    TemporaryDirectory directory_{"gpuprobe-installed"};
};

} // namespace

TEST_CASE("a C++17 program builds against a relocated installation, and finds its worker", "[install][portable]") {
    const Installation installation;
    installation.build_project("docs/examples/cpp");
    expect_exit(run_on_pocl(installation.get_path("build/choose_path")), 0, {"path opencl on "});
    REQUIRE(fs::remove(installation.get_path(is_windows_cli() ? "build/gpuprobe.exe" : "build/gpuprobe")));
    expect_exit(run_on_pocl(installation.get_path("build/choose_path")), 0, {"path opencl on "});
    get_program_output(
        {"cmake", "--install", installation.get_path("build"), "--prefix", installation.get_path("app")});
    fs::remove_all(installation.get_prefix() + "/bin");
    expect_exit(run_on_pocl(installation.get_path("app/bin/choose_path"), {},
                            {{"LD_LIBRARY_PATH", installation.get_prefix() + "/lib"}}),
                0, {"path opencl on "});
}

TEST_CASE("the start-up examples select a path, fall back, and report bad input", "[install][portable]") {
    const Installation installation;
    installation.build_project("docs/examples/startup", {"-DCMAKE_C_FLAGS=-Wall -Wextra -pedantic -Werror"});
    const Strings file{get_source_path("docs/examples/startup/needs.toml")};
    for (const char* name : {"build/startup_cpp", "build/startup_c"}) {
        const std::string program = installation.get_path(name);
        expect_exit(run_on_pocl(program, file), 0, {"path opencl with double", "scale.cl: ", "opencl:0"});
        expect_exit(run_program((is_windows_cli() ? Strings{"wine", program + ".exe"} : Strings{program}) + file,
                                make_no_opencl_environment()),
                    0, {"path cpu"});
        expect_exit(run_on_pocl(program, {"absent.toml"}), 2, {"absent.toml"});
    }
    const std::string manual = read_file(get_source_path("docs/apps.md"));
    for (const std::string name : {"main.cpp", "main.c", "needs.toml"})
        CHECK(manual.contains(read_file(get_source_path("docs/examples/startup/" + name))));
}

TEST_CASE("a program is its own worker, and opens the same device that passed", "[install]") {
    const Installation installation;
    installation.build_project("tests/consumers/helpers");
    fs::remove_all(installation.get_prefix() + "/bin");
    const TemporaryDirectory vendors;
    for (const std::string name : {"rusticl", "pocl", "clover"})
        fs::copy_file(make_driver_environment(name).at("OCL_ICD_VENDORS"), vendors.get_path(name + ".icd"));
    CHECK(run_on_pocl(installation.get_path("build/open_opencl"), {}, {{"OCL_ICD_VENDORS", vendors.get_path()}}).out ==
          run_cli({"--json", "--passive"}, make_driver_environment("pocl")).get_value("/devices/0/facts/name") + "\n");
}

TEST_CASE("a C program builds with CMake, and with pkg-config", "[install]") {
    const Installation installation;
    installation.build_project("docs/examples/c");
    expect_exit(run_on_pocl(installation.get_path("build/main")), 0, {"path default on "});
    get_program_output(
        {"sh", "-c",
         R"(cc -std=c99 -Wall -Wextra -pedantic -Werror "$0" $(pkg-config --cflags --libs gpuprobe) -o "$1")",
         get_source_path("docs/examples/c/main.c"), installation.get_path("main")},
        {{"PKG_CONFIG_PATH", installation.get_prefix() + "/lib/pkgconfig"}});
    expect_exit(
        run_on_pocl(installation.get_path("main"), {}, {{"LD_LIBRARY_PATH", installation.get_prefix() + "/lib"}}), 0,
        {"path default on "});
}

TEST_CASE("a program loads a decompression library only when it reads a file that needs one", "[install]") {
    const Installation installation;
    installation.build_project("tests/consumers/light");
    const auto list_libraries = [&](const Strings& arguments, const Environment& environment = {}) {
        return get_program_output(Strings{installation.get_path("build/light")} + arguments,
                                  make_fake_cuda_environment("") + environment);
    };
    const std::string libraries = list_libraries({});
    CHECK(libraries.starts_with("status 0\n"));
    CHECK(libraries.contains("/libc"));
    for (const char* name : {"/libarchive", "/libicu", "/libxml2", "/libzstd", "/liblz4", "/libisal", "/libcuda"})
        CHECK(!libraries.contains(name));

    const TemporaryDirectory directory;
    directory.write_file("a.so", make_library({{.target = "sm_80", .compression_flag = zstd_flag},
                                               {.target = "sm_90", .compression_flag = lz4_flag}}));
    const std::string package = directory.get_path("a.tar.gz");
    get_program_output({"tar", "-czf", package, "-C", directory.get_path(), "a.so"});
    const std::string output = list_libraries({package});
    CHECK(output.starts_with("status 0\n"));
    if (!output.contains("/libarchive"))
        return; // This build links it statically.
    directory.write_file("broken/libarchive.so.13", "");
    const std::string error = list_libraries({package}, {{"LD_LIBRARY_PATH", directory.get_path("broken")}});
    CHECK(error.starts_with("status 2\n"));
    CHECK(error.contains("libarchive.so.13"));
}

TEST_CASE("a shared build exports only the public symbols, and Python calls it", "[install]") {
    if (!fs::exists(get_build_directory() + "/libgpuprobe.so"))
        SKIP("this is a static build");
    const Installation installation;
    const std::string library_path = installation.get_prefix() + "/lib/libgpuprobe.so";
    expect_exit(run_on_pocl("python3", {get_source_path("docs/examples/python/check.py"), library_path}), 0,
                {"path default on "});
    std::string headers;
    for (const fs::path& header : fs::directory_iterator(get_source_path("include/gpuprobe")))
        headers += read_file(header);
    const std::string symbols =
        get_program_output({"nm", "-DC", "--defined-only", "--format=just-symbols", library_path});
    CHECK(symbols.contains("gpuprobe_check"));
    for (const std::string_view symbol : split(symbols, "\n")) {
        CAPTURE(symbol);
        CHECK(symbol.substr(0, symbol.find('(')).contains("gpuprobe"));
        CHECK(headers.contains(split(symbol.substr(0, symbol.find_first_of("[(@")), ": ").back()));
    }
}

TEST_CASE("a program links its own fmt, nlohmann-json and toml++ together with gpuprobe", "[install]") {
    const std::string include_directory = get_source_path(".deps/consumer-libraries/include");
    skip_unless_installed(include_directory);
    const Installation installation;
    installation.build_project("tests/consumers/own_libraries", {"-DLIBRARY_INCLUDE_DIRECTORY=" + include_directory});
    const RunResult run =
        run_program({installation.get_path("build/own_libraries"), get_source_path("tests/fixtures/v1/opencl.toml"),
                     get_source_path("tests/fixtures/v1/reports/pocl.json")});
    expect_exit(run, 0);
    CHECK(run.out == "scale 2 true 0.0001\n");
}

TEST_CASE("the library defines no global symbol of a dependency", "[install][portable]") {
    const std::array names{"libgpuprobe.so", "gpuprobe.lib", "libgpuprobe.a"};
    const fs::path directory = get_build_directory();
    const auto* name = std::ranges::find_if(names, [&](const char* file) { return fs::exists(directory / file); });
    REQUIRE(name != names.end());
    const std::string symbols =
        get_program_output({"nm", "--extern-only", "--defined-only", "--format=just-symbols", directory / *name});
    CHECK(symbols.contains("gpuprobe_check"));
    Strings leaked_symbols;
    for (const std::string_view symbol : split(symbols, "\n"))
        // Mangled namespaces, including in template arguments, and then C prefixes.
        for (const char* pattern :
             {"*N3fmt*", "*NK3fmt*", "*8nlohmann*", "*N4toml*", "*NK4toml*", "*N3CLI*", "*NK3CLI*", "ZSTD_*", "HUF_*",
              "FSE_*", "ERR_*", "POOL_*", "XXH*", "LZ4_*", "archive_*", "isal_*", "lzma_*"})
            if (matches_glob(pattern, symbol))
                leaked_symbols.emplace_back(symbol);
    CAPTURE(leaked_symbols);
    CHECK(leaked_symbols.empty());
}

TEST_CASE("each public header compiles alone as C++17, and from a .cu file", "[slow]") {
    skip_unless_installed("nvcc");
    for (const fs::path& header : fs::directory_iterator(get_source_path("include/gpuprobe")))
        get_program_output({"c++", "-std=c++17", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only",
                            "-I" + get_source_path("include"), "-isystem/usr/local/cuda/include",
                            "-DCL_TARGET_OPENCL_VERSION=120", "-include", header, "-xc++", "/dev/null"});
    get_program_output({"nvcc", "-std=c++17", "-Werror=all-warnings", "-I" + get_source_path("include"), "-c",
                        get_source_path("tests/consumers/open_cuda.cu"), "-o", "/dev/null"});
}

TEST_CASE("as a subproject from git, gpuprobe prints no message and installs only the worker", "[slow][alone]") {
    const TemporaryDirectory directory("gpuprobe-fetch");
    get_program_output({"sh", "-ec",
                        R"(mkdir "$1"; cd "$0"; cp -r CMakeLists.txt include src kernels tools "$1"; cd "$1"
git init -qb main; git add .; git -c user.name=test -c user.email=test@localhost commit -qm test)",
                        get_source_path(""), directory.get_path("git")});
    const RunResult configured =
        run_program({"cmake", "-GNinja", "-S", get_source_path("tests/consumers/fetch"), "-B",
                     directory.get_path("build"), "-DREPOSITORY=file://" + directory.get_path("git"),
                     "-DCMAKE_PROGRAM_PATH=" + get_source_path(".deps/glslang/bin")});
    expect_exit(configured, 0);
    CHECK(!contains_ignore_case(configured.get_output(), "warning"));
    CHECK(!configured.out.contains("gpuprobe:"));
    CHECK(read_file(directory.get_path("build/CMakeCache.txt")).contains("\nCMAKE_BUILD_TYPE:STRING=\n"));
    CHECK(
        !get_program_output({"cmake", "--build", directory.get_path("build"), "--parallel", "2"}).contains("warning"));
    get_program_output({"cmake", "--install", directory.get_path("build"), "--prefix", directory.get_path("app")});
    CHECK(get_program_output({"sh", "-c", R"(cd "$0"; find . -type f | sort)", directory.get_path("app")}) ==
          "./bin/choose_path\n./bin/gpuprobe\n");
    expect_exit(run_on_pocl(directory.get_path("app/bin/choose_path")), 0, {"path opencl on "});
}

TEST_CASE("CMake's gate passes only if the target covers the listed machines", "[slow]") {
    skip_unless_installed("nvcc");
    const Installation installation;
    for (const auto& [architectures, exit_code] : {std::pair{"75", 0}, {"80", 8}}) {
        installation.build_project("docs/examples/gate", {format_text("-DCMAKE_CUDA_ARCHITECTURES={}", architectures)});
        expect_exit(run_program({"ctest", "--test-dir", installation.get_path("build")}), exit_code);
        CHECK(read_file(installation.get_path("build/gpu-coverage.xml")).contains("<failure") == (exit_code != 0));
    }
}

TEST_CASE("each package contains a self-contained gpuprobe", "[slow][portable]") {
    const TemporaryDirectory directory("gpuprobe-packages");
    get_program_output({"cpack", "--config", get_build_directory() + "/CPackConfig.cmake", "-B", directory.get_path()});
    const std::string binary = directory.write_file("a.so", make_library({{"sm_61"}}));
    for (const std::string& unpack_command : is_windows_cli()
                                                 ? Strings{"cmake -E tar xf *.zip"}
                                                 : Strings{"tar xf *.tar.gz", "dpkg -x *.deb gpuprobe-deb"}) {
        get_program_output(
            {"sh", "-ec",
             format_text(R"(cd "$0"; {}; mv $(find gpuprobe-*/ -path '*/bin/gpuprobe*') .; rm -r gpuprobe-*/)",
                         unpack_command),
             directory.get_path()});
        expect_exit(run_on_pocl(directory.get_path("gpuprobe"), {"check", "--type", "cpu", "-r", "probe.int64"}), 0);
        expect_exit(run_on_pocl(directory.get_path("gpuprobe"), {"check", "--binary", binary, "--on", "cc=7.5"}), 1);
    }
    if (is_windows_cli())
        return;
    const std::string dependencies =
        get_program_output({"sh", "-c", R"(dpkg-deb -f "$0"/*.deb Depends)", directory.get_path()});
    CHECK(split(dependencies, ",").size() == 1);
    CHECK(dependencies.starts_with("libc6"));
}

TEST_CASE("the man page and the completion list the options", "[install]") {
    const Installation installation;
    CHECK(read_file(installation.get_prefix() + "/share/man/man1/gpuprobe.1").contains(R"(\-\-allow\-partial)"));
    const auto complete_command = [&](const char* command_line) {
        return get_program_output(
            {"bash", "-c",
             R"(. "$0"; COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _gpuprobe; echo "${COMPREPLY[*]}")",
             installation.get_prefix() + "/share/bash-completion/completions/gpuprobe", command_line});
    };
    CHECK(complete_command("gpuprobe ins") == "inspect\n");
    CHECK(complete_command("gpuprobe check --he") == "--help --health\n");
    CHECK(complete_command("gpuprobe check --api o") == "opencl\n");
}

TEST_CASE("on a real Slurm, the prolog drains only for the job's own broken GPU, and a survey is evaluated", "[slow]") {
    skip_unless_installed("slurmctld");
    if (run_program({"unshare", "--pid", "--fork", "--mount-proc", "true"}).exit_code != 0)
        SKIP("Slurm requires root and a PID namespace");
    const TemporaryDirectory directory("gpuprobe-slurm");
    get_program_output({"unshare", "--pid", "--kill-child", "--mount-proc", get_source_path("tests/one_node_slurm.sh"),
                        get_cli_path(), directory.get_path()},
                       make_fake_cuda_environment("gpus=2 dead=1"));
}

} // namespace gpuprobe::test
