#include "harness/binaries.hpp"
#include "harness/harness.hpp"

#include "inspect/amd/analyzer.hpp"
#include "inspect/inflater.hpp"
#include "inspect/input_reader.hpp"
#include "model/gfx_target.hpp"

#include <gpuprobe/releases.hpp>

#include <random>
#include <set>

namespace gpuprobe::test {
namespace {

using TargetCounts = std::map<std::string, std::size_t>;

TargetCounts count_amd_targets(const std::string& file) {
    TargetCounts counts;
    for (const InspectedFile& result : list_images({file}).files)
        for (const ImageCount& image : result.images)
            counts[image.arch] += image.count;
    return counts;
}

RunResult check_amd_bytes(const std::string& bytes, const std::string& gfx, const Strings& options = {}) {
    const TemporaryDirectory directory;
    return run_check(Strings{"--binary", directory.write_file("libx.so", bytes), "--on", "gfx=" + gfx} + options);
}

// Compiles a file with one kernel for each of `kernels`, without ROCm.
std::string compile_hip_file(const TemporaryDirectory& directory, const std::string& name, const Strings& options,
                             const Strings& kernels = {"fill"}) {
    for (const char* program : {"clang++-22", "clang-offload-bundler-22", "ld.lld-22"})
        skip_unless_installed(program);
    std::string source = "struct dim3 { unsigned x, y, z; };\n"
                         "extern \"C\" int hipLaunchKernel(const void*, dim3, dim3, void**, __SIZE_TYPE__, void*);\n";
    for (const std::string& kernel : kernels)
        source += format_text("__attribute__((global)) void {}(int* p) {{ *p = 1; }}\n", kernel);
    get_program_output(Strings{"clang++-22", "-x", "hip", "-nogpuinc", "-nogpulib", "-no-hip-rt",
                               "-fhip-new-launch-api", directory.write_file("k.hip", source), "-o",
                               directory.write_file(name, "")} +
                       options);
    return directory.get_path(name);
}

} // namespace

TEST_CASE("the targets of clang's HIP libraries are those that llvm-objdump extracts") {
    skip_unless_installed("llvm-objdump-22");
    const bool is_compressed = GENERATE(false, true);
    const TemporaryDirectory directory("amd");
    const std::string file =
        compile_hip_file(directory, "libk.so",
                         {"-fPIC", "-shared", "--offload-arch=gfx90a:xnack-,gfx11-generic,gfx942:xnack+:sramecc-",
                          is_compressed ? "--offload-compress" : "--no-offload-compress"});
    const std::string listing = get_program_output({"llvm-objdump-22", "--offloading", file});
    TargetCounts expected;
    for (const std::string_view line : split(listing, "\n")) {
        if (!line.contains("amdhsa--"))
            continue;
        const std::string target(line.substr(line.find("amdhsa--") + 8));
        ++expected[target];
        // The extracted code object has the same target in its ELF header. LLVM 22 extracts only plain bundles
        // correctly.
        if (!is_compressed)
            CHECK(count_amd_targets(std::string(line.substr(line.find(": ") + 2))) == TargetCounts{{target, 1}});
    }
    CHECK(expected.size() == 3);
    CHECK(count_amd_targets(file) == expected);
}

TEST_CASE("clang's HIP objects are read for each driver and host") {
    const TemporaryDirectory directory("amd");
    const Strings options = GENERATE(Strings{"-fgpu-rdc"}, Strings{"-fgpu-rdc", "--offload-new-driver"},
                                     Strings{"--target=x86_64-pc-windows-msvc"}, Strings{"--offload-device-only"});
    const std::string target = "gfx90a:sramecc+:xnack-";
    const std::string file = compile_hip_file(directory, "k.o", options + Strings{"-c", "--offload-arch=" + target});
    CHECK(count_amd_targets(file) == TargetCounts{{target, 1}});
}

TEST_CASE("the table has LLVM's processor numbers") {
    skip_unless_installed("llvm-readobj-22");
    const TemporaryDirectory directory("amd");
    Strings command{"llvm-readobj-22", "--file-headers"};
    for (std::uint64_t number = 0x20; number < 0x60; ++number)
        command.push_back(directory.write_file(std::to_string(number), make_code_object(number)));
    const std::string headers = to_lowercase(get_program_output(command));
    for (std::uint64_t number = 0x20; number < 0x60; ++number) {
        std::string name(find_gfx_name(number));
        replace_all(name, "-", "_");
        // LLVM 22 has no numbers for these.
        if (!name.empty() && name != "gfx940" && name != "gfx941" && name != "gfx12_5_generic")
            CHECK_THAT(headers, ContainsSubstring(format_text("amdgcn_{} (0x{:x})", name, number)));
    }
}

TEST_CASE("a bundle is read in every header version, host format and container", "[portable]") {
    const std::uint64_t version = GENERATE(0U, 1U, 2U, 3U);
    const bool uses_zlib = GENERATE(false, true) && inspection::load_inflater_library();
    const auto encode = [&](const Strings& targets) {
        return version == 0 ? make_bundle(targets) : compress_bundle(make_bundle(targets), version, uses_zlib);
    };
    const std::string section = join_bundles({encode({"gfx1100", "gfx90a:xnack-"}), encode({"gfx1100"})});
    const std::string object = make_elf({{".hip_fatbin", section}}, 62, 1);
    const TemporaryDirectory directory;
    for (const std::string& bytes : {section, make_elf({{".hip_fatbin", section}}), make_pe({{".hip_fat", section}}),
                                     "!<arch>\n" + make_ar_member("a.o/", object)})
        CHECK(count_amd_targets(directory.write_file("input", bytes)) ==
              TargetCounts{{"gfx1100", 2}, {"gfx90a:xnack-", 1}});
}

TEST_CASE("AMD code runs only on a matching processor and mode") {
    const auto [targets, gfx, exit_code, code] = GENERATE(table<Strings, std::string, int, std::string>({
        {{"gfx1100"}, "GFX1100", 0, ""},
        {{"gfx1100"}, "gfx1101", 1, "binary.no_code"},
        {{"gfx1030"}, "gfx1036", 1, "binary.no_code"},
        {{"gfx90a"}, "gfx90a:xnack+", 0, ""},
        {{"gfx90a:xnack-"}, "gfx90a:xnack-", 0, ""},
        {{"gfx90a:xnack-"}, "gfx90a:xnack+", 1, "binary.no_code"},
        {{"gfx90a:xnack-"}, "gfx90a", 3, "fact.unknown"},
        {{"gfx90a:xnack-", "gfx90a:xnack+"}, "gfx90a", 0, ""},
        {{"gfx942:sramecc+"}, "gfx942:xnack-:sramecc-", 1, "binary.no_code"},
        {{"gfx1010:xnack-"}, "gfx1010", 0, ""},
        {{"gfx9-generic"}, "gfx906", 0, ""},
        {{"gfx9-generic"}, "gfx90a", 1, "binary.no_code"},
        {{"gfx9-4-generic"}, "gfx950", 0, ""},
        {{"gfx10-3-generic"}, "gfx1010", 1, "binary.no_code"},
        {{"gfx12-generic"}, "gfx1250", 1, "binary.no_code"},
        {{"gfx11-generic"}, "gfx1159", 3, "binary.undetermined"},
        {{"gfx1310"}, "gfx1310", 0, ""},
        {{"gfx90a:newmode+"}, "gfx90a", 3, "binary.undetermined"},
        {{"amdgcnspirv"}, "gfx1201", 0, ""},
    }));
    CAPTURE(targets, gfx);
    const RunResult run = check_amd_bytes(make_hip_library(targets), gfx);
    if (code.empty())
        expect_exit(run, 0);
    else
        expect_reason(run, exit_code, code, exit_code == 1 ? targets : Strings());
}

TEST_CASE("gfx is validated, compared by its modes, and expanded in a matrix") {
    for (const char* machine : {"gfx=gfx11", "gfx=gfx11-generic", "gfx=gfx1100:xnack+", "gfx=gfx90a:xnack",
                                "gfx=gfx1100,cc=8.6", "gfx=gfx1100,vendor=intel"})
        expect_exit(run_check({"-r", "vendor == amd", "--on", machine}), 2, {"gfx"});
    const auto evaluate = [](const char* expression, const char* machine) {
        return run_check({"-r", expression, "--on", machine}).exit_code;
    };
    CHECK(evaluate("gfx == gfx90a", "gfx=gfx90a:xnack+") == 0);
    CHECK(evaluate("gfx == gfx90a:xnack+", "gfx=gfx90a:xnack-") == 1);
    CHECK(evaluate("gfx != gfx90a:xnack+", "gfx=gfx90a") == 3);
    CHECK(evaluate("cc >= 8.0 or gfx == gfx90a", "cc=7.5") == 1);
    CHECK(evaluate("cc >= 8.0 or gfx == gfx90a", "gfx=gfx90a") == 0);
    CHECK(evaluate("vendor == amd", "gfx=gfx90a") == 0);
    const std::string library = make_hip_library({"gfx1100", "gfx90a:xnack-"});
    expect_exit(check_amd_bytes(library, "gfx1100|gfx90a:xnack-"), 0);
    expect_exit(check_amd_bytes(library, "gfx1100|gfx90a:xnack+"), 1);
}

TEST_CASE("AMD code that is partial, removed or in an unknown format does not pass") {
    const std::string wide = make_bundle({"gfx942", "gfx1100"});
    const std::string partial =
        make_elf({{".hip_fatbin", join_bundles({wide, wide, make_bundle({"gfx942", "gfx950"})})}});
    expect_reason(check_amd_bytes(partial, "gfx1100"), 3, "binary.partial");
    expect_warning(check_amd_bytes(partial, "gfx1100", {"--allow-partial"}), 0, "binary.partial");
    expect_reason(check_amd_bytes(partial, "gfx950", {"--allow-partial"}), 3, "binary.partial");
    for (const Sections& sections :
         {Sections{{".hipFatBinSegment", "x"}}, Sections{{".hip_fatbin", join_bundles({wide, "new format"})}},
          Sections{{".hip_fatbin", compress_bundle(wide, 4)}}})
        expect_reason(check_amd_bytes(make_elf(sections), "gfx1100"), 3, "binary.hidden_code");
    for (const std::string& bundle : {wide, compress_bundle(wide, 3)})
        expect_exit(check_amd_bytes(make_elf({{".hip_fatbin", bundle.substr(0, bundle.size() - 1)}}), "gfx1100"), 2);
}

TEST_CASE("a release comparison finds lost AMD targets, modes and libraries") {
    const TemporaryDirectory directory;
    const auto compare_targets = [&](const Strings& older, const std::string& newer) {
        return run_cli({"inspect", "--json", "--since", directory.write_file("a/libx.so", make_hip_library(older)),
                        directory.write_file("b/libx.so", newer)});
    };
    expect_exit(compare_targets({"gfx1100", "gfx90a:xnack-"}, make_hip_library({"gfx11-generic", "gfx90a"})), 0);
    expect_exit(compare_targets({"gfx1100", "gfx1030"}, make_hip_library({"gfx1100"})), 1,
                {"binary.gpu_lost", "gfx1030"});
    expect_exit(compare_targets({"gfx90a"}, make_hip_library({"gfx90a:xnack-"})), 1, {"binary.gpu_lost"});
    expect_exit(compare_targets({"gfx90a:xnack+"}, make_hip_library({"gfx90a:xnack-"})), 1, {"binary.gpu_lost"});
    expect_exit(compare_targets({"gfx1100"}, make_library({{"sm_80"}})), 1, {"binary.library_lost"});
}

TEST_CASE("the kernel names of a HIP library are read from plain and compressed bundles") {
    const TemporaryDirectory directory("amd");
    const std::string file = compile_hip_file(
        directory, "k.o", {"-c", "--offload-arch=gfx1100", GENERATE("--offload-compress", "--no-offload-compress")},
        {"first", "second"});
    const auto names = inspect_kernels({file}, {}).files.at(0).kernels.at(0).names;
    CHECK(std::set(names.begin(), names.end()) == std::set<std::string>{"_Z5firstPi", "_Z6secondPi"});
}

TEST_CASE("damaged AMD code is read or refused with an Error") {
    const std::string bundle = make_bundle({"gfx90a:xnack-", "amdgcnspirv"});
    const Strings seeds{bundle,
                        compress_bundle(bundle, 1),
                        compress_bundle(bundle, 2, true),
                        compress_bundle(bundle, 3),
                        make_code_object(0x63F),
                        make_kpack({"a#0", "a#1"}, "gfx942"),
                        make_elf({{".rocm_kpack_ref", make_kpack_reference("a", "b")}})};
    const std::array analyzers{&amd::get_analyzer()};
    std::mt19937 random(14);
    std::size_t error_count = 0;
    constexpr std::size_t run_count = 5000;
    for (std::size_t index = 0; index < run_count; ++index) {
        std::string bytes = seeds[index % seeds.size()];
        for (auto count = 1 + (random() % 3); count > 0; --count)
            bytes[random() % std::min<std::size_t>(bytes.size(), 200)] = static_cast<char>(random());
        inspection::Source source(bytes);
        try {
            std::ignore = inspection::inspect_source(source, "input", analyzers, false);
        } catch (const Error&) {
            ++error_count;
        }
    }
    CHECK(error_count > 0);
    CHECK(error_count < run_count);
    inspection::Source nested(make_kpack({}, "").substr(0, 16) + std::string(1U << 20U, '\x91'));
    CHECK_THROWS_AS(inspection::inspect_source(nested, "input", analyzers, false), Error);
}

} // namespace gpuprobe::test
