// An app's OpenCL builds on real drivers, compared with a plain host program.
#include "harness/harness.hpp"

#include <random>
#include <set>

namespace gpuprobe::test {
namespace {

// One line of output for each job: see host_program.c.
Strings run_host_program(const TemporaryDirectory& directory, const Strings& jobs, const Environment& driver) {
    skip_unless_installed("cc");
    skip_unless_installed("/usr/include/CL/cl.h");
    static const TemporaryDirectory build_directory("gpuprobe-host");
    const std::string program = build_directory.get_path("host");
    if (!fs::exists(program))
        get_program_output({"cc", get_source_path("tests/backend/opencl/host_program.c"), "-o", program, "-lOpenCL"});
    const std::string output = get_program_output(
        {"env", "-C", directory.get_path(), program, directory.write_file("jobs", join(jobs, "\n")), "run"}, driver);
    const auto lines = split(output, "\n");
    REQUIRE(lines.size() == jobs.size());
    return {lines.begin(), lines.end()};
}

RunResult check_app(const TemporaryDirectory& directory, const std::string& requirements, const std::string& driver) {
    return run_check({"--type", "any", "-f", directory.write_file("n.toml", requirements)},
                     make_driver_environment(driver));
}

struct GeneratedBuild {
    std::string entry; ///< Of `kernels`.
    std::string job;
};

// Each build has one of several faults, or none, and one of three forms.
GeneratedBuild generate_build(const TemporaryDirectory& directory, std::size_t index, std::mt19937& random) {
    const Strings bodies{"v[0] = VALUE;",
                         "v[0] = get_value();",
                         "v[0] = get_undefined_value();",
                         "v[0] = undeclared_name;",
                         "local uint t[256]; t[v[1]] = 1; barrier(CLK_LOCAL_MEM_FENCE); v[0] = t[v[2]];",
                         "local uint t[1 << 21]; t[v[1]] = 1; barrier(CLK_LOCAL_MEM_FENCE); v[0] = t[v[2]];"};
    const Strings prefixes{"kernel __attribute__((reqd_work_group_size(8, 2, 1)))",
                           "kernel __attribute__((reqd_work_group_size(128, 128, 1)))", ""};
    const std::string name = format_text("k{}.cl", index);
    const std::size_t body_index = index % bodies.size();
    const std::string prefix =
        body_index < 2 && index >= bodies.size() ? prefixes[random() % prefixes.size()] : "kernel";
    directory.write_file(name, format_text("uint get_value(void);\nuint get_undefined_value(void);\n"
                                           "{} void k{}(global uint* v) {{ {} }}\n",
                                           prefix, index, bodies[body_index]));
    const std::string options = Strings{"-DVALUE=3", "-D VALUE=4 -cl-mad-enable", "-w -DVALUE"}[random() % 3];
    const std::array<GeneratedBuild, 3> forms{
        {{format_text("file = '{}'", name), format_text("build|{}||{}", options, name)},
         {format_text("concatenate = ['library.cl', '{}']", name),
          format_text("build|{}||library.cl|{}", options, name)},
         {format_text("file = '{}', link = 'library.cl'", name),
          format_text("link|{}||{}|library.cl", options, name)}}};
    const GeneratedBuild& form = forms.at(random() % forms.size());
    return {format_text("{{ name = '{}', options = '{}', {} }}", index, options, form.entry), form.job};
}

} // namespace

TEST_CASE("the outcomes of generated builds agree with a plain host program") {
    const auto [driver, seed] = GENERATE(
        table<std::string, unsigned>({{"pocl", 1}, {"rusticl", 2}, {"clover", 3}, {"oclgrind", 4}, {"intel", 5}}));
    const TemporaryDirectory directory("gpuprobe-builds");
    directory.write_file("library.cl", "uint get_value(void) { return 5; }\n");
    std::mt19937 random(seed);
    Strings entries;
    Strings jobs;
    for (std::size_t index = 0; index < 8; ++index) {
        const GeneratedBuild build = generate_build(directory, index, random);
        entries.push_back(build.entry);
        jobs.push_back(build.job);
    }
    const Strings expected = run_host_program(directory, jobs, make_driver_environment(driver));
    const RunResult run = check_app(directory, format_text("kernels = [{}]", join(entries, ",\n")), driver);
    std::set<std::string> failed_names;
    for (std::size_t index = 0; run.get_value(format_text("/reasons/{}", index)) != "missing"; ++index) {
        CHECK(run.get_value(format_text("/reasons/{}/status", index)) == "unsupported");
        failed_names.emplace(split(run.get_value(format_text("/reasons/{}/requirement", index)), " ").at(1));
    }
    CHECK((!failed_names.empty() && failed_names.size() < jobs.size()));
    for (std::size_t index = 0; index < jobs.size(); ++index) {
        CAPTURE(driver, jobs[index], expected[index], read_file(directory.get_path(format_text("k{}.cl", index))),
                run.out);
        CHECK(failed_names.contains(std::to_string(index)) == expected[index].starts_with("fail"));
    }
}

TEST_CASE("each stage of a build has its cause") {
    const auto [driver, source, keys, code] = GENERATE(table<std::string, std::string, std::string, std::string>(
        {{"oclgrind", "int f(void); kernel void k(global int* v) { v[0] = f(); }", "", "kernel.link_failed"},
         {"rusticl", "int f(void); kernel void k(global int* v) { v[0] = f(); }", "", "kernel.link_failed"},
         {"pocl", "kernel void k() {}", "link_options = '-cl-finite-math-only'", "kernel.link_failed"},
         {"oclgrind", "#if ENABLE\nkernel void k() {}\n#endif", "", "kernel.no_entry_point"},
         {"oclgrind", "kernel void k(global int* v) { local int t[8193]; t[v[0]] = 1; v[1] = t[v[2]]; }", "",
          "kernel.resources"},
         {"oclgrind", "kernel __attribute__((reqd_work_group_size(64, 32, 1))) void k() {}", "", "kernel.resources"}}));
    CAPTURE(driver, source);
    const TemporaryDirectory directory;
    directory.write_file("k.cl", source);
    expect_reason(check_app(directory, "kernels = 'k.cl'\n" + keys, driver), 1, code);
}

TEST_CASE("a kernel may use all of the device's local memory") {
    const TemporaryDirectory directory;
    directory.write_file("k.cl", "kernel void k(global int* v) { local int t[8192]; t[v[0]] = 7; "
                                 "barrier(CLK_LOCAL_MEM_FENCE); v[0] = t[v[1]]; }");
    expect_exit(
        check_app(directory,
                  "kernels = { file = 'k.cl', run = 'k', args = { type = 'i32', in = [8191, 8191], expect = 7 } }",
                  GENERATE("oclgrind", "rusticl")),
        0);
}

TEST_CASE("a quoted include directory is passed as it is written") {
    skip_unless_system_libc();
    const std::string driver = GENERATE("pocl", "rusticl");
    const TemporaryDirectory directory("gpuprobe-quotes");
    directory.write_file("a b/step.h", "#define STEP 1\n");
    directory.write_file("k.cl", "#include \"step.h\"\nkernel void k(global uint* v) { v[0] = STEP; }");
    for (const std::string& name : {directory.get_path("a b"), std::string("a b")}) {
        const Strings expected =
            run_host_program(directory, {format_text("build|-I\"{}\"||k.cl", name)}, make_driver_environment(driver));
        CHECK(expected.front().starts_with(driver == "pocl" ? "fail" : "ok"));
        expect_exit(check_app(directory, format_text("kernels = 'k.cl'\noptions = '-I\"{}\"'", name), driver),
                    driver == "pocl" ? 1 : 0);
    }
}

TEST_CASE("a missing include is bad input only if the build needs it and no compiler provides it") {
    const auto [directives, exit_code] =
        GENERATE(table<std::string, int>({{"#include \"absent.h\"", 2},
                                          {"#include \"guarded.h\"", 2},
                                          {"#include <absent.h>", 2},
                                          {"#if 1\n#include \"guarded.h\"\n#endif", 2},
                                          {"#define NAME \"absent.h\"\n#include NAME", 2},
                                          {"#ifdef OTHER_VENDOR\n#include \"absent.h\"\n#endif", 0},
                                          {"#if 0\n#include \"guarded.h\"\n#endif", 0},
                                          {"/*\n#include \"absent.h\"\n*/", 0},
                                          {"#include \"math.h\"", 1}}));
    CAPTURE(directives);
    const TemporaryDirectory directory;
    directory.write_file("guarded.h", "#ifndef GUARD\n#define GUARD\n#include \"absent.h\"\n#endif\n");
    directory.write_file("k.cl", directives + "\nkernel void k() {}\n");
    expect_exit(check_app(directory, "kernels = 'k.cl'", "rusticl"), exit_code,
                exit_code == 2 ? Strings{"absent.h", "kernel.include_missing"} : Strings());
}

TEST_CASE("no kernel is built on a device that the requirements exclude") {
    const std::string condition = GENERATE("memory > 100TiB", "probe.fp64");
    const TemporaryDirectory directory;
    // Building it would exit 2.
    directory.write_file("k.cl", "#if 1\n#include \"absent.h\"\n#endif\n");
    const RunResult run = check_app(directory, format_text("kernels = 'k.cl'\nrequire = '{}'", condition), "rusticl");
    expect_exit(run, 1);
    CHECK(run.get_value("/reasons/1") == "missing");
    expect_exit(check_app(directory, "kernels = 'k.cl'\nrequire = 'probe.int64'", "rusticl"), 2);
    expect_exit(check_app(directory, "kernels = 'k.cl'\nrequire = 'pci contains \"0\"'", "rusticl"), 2);
}

TEST_CASE("probes get the options of their device") {
    const TemporaryDirectory directory;
    const auto check_with_condition = [&](const char* when) {
        return check_app(
            directory,
            format_text("require = 'probe.atomics_c11'\noptions = [{{ when = '{}', value = '-cl-std=CL2.0' }}]", when),
            "rusticl");
    };
    expect_exit(check_with_condition("probe.int64"), 0);
    expect_reason(check_with_condition("vendor == amd"), 1, "trial.unsupported");
}

TEST_CASE("a self-test has three dimensions, local memory, a vector and data from files") {
    const std::string driver = GENERATE("pocl", "oclgrind");
    const TemporaryDirectory directory;
    directory.write_file("k.txt", R"(kernel void reverse(global const uchar* in, global float* out, local float* tile,
                                                          float2 scale, global int* scratch) {
        size_t id = get_global_id(0) + 2 * get_global_id(1) + 4 * get_global_id(2);
        tile[id % 4] = in[id] * scale.x + scale.y;
        scratch[id + 92] = 1;
        barrier(CLK_LOCAL_MEM_FENCE);
        out[id] = tile[3 - id % 4];
    })");
    directory.write_file("in.bin", "\1\2\3\4\5\6\7\10");
    directory.write_file("out.CSV", "\xEF\xBB\xBF"
                                    "8.5, 6.5, 4.5, 2.5\r\n\r\n16.5,14.5,+12.5,1.05e1\r\n");
    const std::string requirements = R"([[kernels]]
file = "k.txt"
language = "OpenCL"
run = "reverse"
global_size = [2, 2, 2]
local_size = [2, 2, 1]
args = [{ type = "u8", in = { file = "in.bin" } }, { type = "f32", expect = { file = "out.CSV" } }, { local = 16 },
        { type = "f32", value = [2, 0.5] }, { type = "i32", count = 100 }])";
    expect_exit(check_app(directory, requirements, driver), 0);
    for (const auto& [from, to, code] : {std::tuple{"0.5]", "0.75]", "trial.wrong_result"},
                                         {"local = 16", "local = '64MiB'", "kernel.resources"},
                                         {"[2, 2, ", "[128, 128, ", "kernel.resources"},
                                         {"\"reverse\"", "\"other\"", "kernel.no_entry_point"}}) {
        std::string changed = requirements;
        replace_all(changed, from, to);
        expect_reason(check_app(directory, changed, driver), 1, code);
    }
}

TEST_CASE("a kept program binary loads and runs, also with a cache, and is in no output") {
    const std::string driver = GENERATE("pocl", "rusticl", "oclgrind", "intel");
    CAPTURE(driver);
    const TemporaryDirectory directory("gpuprobe-programs");
    const ScopedEnvironment environment(make_driver_environment(driver) +
                                        Environment{{"XDG_CACHE_HOME", directory.get_path("cache")}});
    const Requirements requirements = Requirements::from_toml(R"(type = "any"
api = "opencl"
[[path]]
kernels = [{ source = "kernel void k(global uint* v) { v[0] = 1; }" }, { source = "syntax error" }]
[[path]]
options = [{ when = "type == cpu", value = "-DBASE=40" }]
kernels = { name = "answer", options = "-DOFFSET=2", source = "kernel void k(global uint* v) { v[0] = BASE + OFFSET; }" })");
    Options options;
    options.worker = get_cli_path();
    options.max_age = std::chrono::hours(1);
    const Verdict without_programs = check(requirements, options);
    CHECK(without_programs.get_programs().empty());
    options.keep_programs = true;
    const Verdict verdict = check(requirements, options);
    REQUIRE(verdict.get_programs().size() == 1);
    const ProgramBinary& program = verdict.get_programs().front();
    CHECK(std::tie(program.device, program.kernel, program.options) ==
          std::tuple(verdict.devices().at(0).id, "answer", "-DBASE=40 -DOFFSET=2"));
    CHECK(verdict.to_json().size() < without_programs.to_json().size() + 100);
    directory.write_file("answer.bin", std::string(program.bytes.begin(), program.bytes.end()));
    CHECK(run_host_program(directory, {format_text("binary|{}||answer.bin", program.options)}, {}) == Strings{"ok 42"});
}

TEST_CASE("kernels that several workers share each get their own result and binary") {
    const ScopedEnvironment environment(make_driver_environment("rusticl"));
    Path path;
    path.type = DeviceType::any;
    for (int index = 0; index < 24; ++index) {
        Kernel& kernel = path.kernels.emplace_back();
        kernel.name = std::to_string(index);
        kernel.source = format_text("kernel void k(global int* v) {{ v[0] = {}; }}", index);
        kernel.run = "k";
        kernel.arguments = {Argument::buffer<int>({-1}, {index})};
    }
    Options options;
    options.worker = get_cli_path();
    options.keep_programs = true;
    CHECK(check(Requirements({path}), options).get_programs().size() == path.kernels.size());
    for (const std::size_t index : {3U, 12U, 20U})
        path.kernels[index].source =
            format_text("kernel void k(global ulong* v) {{ v[0] = (v[0] * {}ULL) % 0xFFFFFFFFFFFFFFC5ULL; }}", index);
    const Verdict verdict = check(Requirements({path}), options);
    Strings failures;
    for (const Reason& reason : verdict.reasons())
        failures.push_back(format_text("{} {}", split(reason.found, ":").front(), reason.code));
    CHECK(failures == Strings{"3 trial.crashed", "12 trial.crashed", "20 trial.crashed"});
}

TEST_CASE("a run with too few arguments names the kernel's parameter count") {
    const TemporaryDirectory directory;
    directory.write_file("sum.cl", "kernel void add_values(global int* x, int a, int b) { *x = a + b; }");
    const std::string file = directory.write_file(
        "needs.toml",
        "type = 'any'\nkernels = [{ file = 'sum.cl', run = 'add_values', args = [{ type = 'i32', expect = [0] }] }]");
    expect_reason(run_check({"-f", file}, make_driver_environment("oclgrind")), 1, "trial.unsupported",
                  {"add_values is 3"});
}

} // namespace gpuprobe::test
