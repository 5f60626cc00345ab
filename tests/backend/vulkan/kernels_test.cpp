#include "backend/vulkan/fixtures.hpp"
#include "backend/vulkan/launch.hpp"

#include <random>

namespace gpuprobe::test {
namespace {

constexpr const char* scale_shader = R"(
layout(local_size_x = 2, local_size_x_id = 7, local_size_y_id = 8) in;
layout(set = 1, binding = 4) buffer Values { uint values[]; };
layout(set = 0, binding = 9) uniform Offset { uint offset; };
layout(push_constant) uniform Factors { uint first; layout(offset = 16) vec2 second; };
shared uint tile[gl_WorkGroupSize.x * gl_WorkGroupSize.y * 4];
void main() {
    const uint id = gl_GlobalInvocationID.y * gl_NumWorkGroups.x * gl_WorkGroupSize.x + gl_GlobalInvocationID.x;
    tile[gl_LocalInvocationIndex] = values[id] * first + uint(second.y) + offset;
    values[id] = tile[gl_LocalInvocationIndex] + 1000 * gl_WorkGroupSize.y;
})";

RunResult check_spirv(const VulkanMachine& machine, const std::string& kernel, const Environment& overrides = {}) {
    return run_check({"--type", "any", "-f", machine.directory.write_file("n.toml", "kernels = [" + kernel + "]")},
                     machine.get_environment() + overrides);
}

std::string make_scale_entry(const std::string& keys, const std::string& last_argument) {
    return "{ file = 'scale.spv', " + keys +
           ", args = [{ type = 'u32', in = [100] }, { type = 'u32', value = 3 }, { type = 'f32', value = 0 }, "
           "{ type = 'f32', value = 20 }, " +
           last_argument + "] }";
}

} // namespace

TEST_CASE("a SPIR-V kernel runs with its buffers as bindings and its scalars as push constants") {
    const std::string driver = GENERATE("lavapipe", "new-lavapipe", "swiftshader");
    const VulkanMachine machine;
    machine.add_driver(driver);
    const std::string log = machine.directory.get_path("validation.log");
    const std::string module =
        compile_glsl(machine.directory, "scale", scale_shader, GENERATE("vulkan1.0", "vulkan1.2"));
    const ScopedEnvironment environment(machine.get_environment() + make_validation_environment(driver, log));
    Path path;
    path.type = DeviceType::cpu;
    Kernel& kernel = path.kernels.emplace_back(Kernel::load(module));
    kernel.run = "main";
    kernel.global_size = {2, 2};
    kernel.local_size = {1, 2};
    kernel.arguments = {Argument::buffer<std::uint32_t>({100}), Argument::value(3U), Argument::value(0.0F),
                        Argument::value(20.0F),
                        Argument::buffer<std::uint32_t>({1, 2, 3, 4}, {2123, 2126, 2129, 2132})};
    Options options;
    options.worker = get_cli_path();
    const Verdict verdict = check(Requirements({path}), options);
    INFO(verdict.explain());
    CHECK(verdict.status() == Status::supported);
    expect_clean_validation(log);
}

TEST_CASE("a SPIR-V kernel's output, entry point and arguments are checked") {
    const VulkanMachine machine;
    machine.add_driver("lavapipe");
    compile_glsl(machine.directory, "scale", scale_shader);
    const auto check_launch = [&](const std::string& keys, const std::string& argument) {
        return check_spirv(machine, make_scale_entry(keys, argument));
    };
    const std::string values = "{ type = 'u32', in = [1, 2], expect = [1123, 1126] }";
    expect_exit(check_launch("run = 'main', threads = 2", values), 0);
    expect_reason(check_launch("run = 'main', threads = 1, group = 1", values), 1, "trial.wrong_result", {"1126"});
    expect_reason(check_launch("run = 'other'", values), 1, "kernel.no_entry_point", {"other"});
    expect_reason(check_launch("run = 'main', threads = 4096, group = 4096", values), 1, "kernel.resources", {"4096"});
    expect_reason(check_launch("run = 'main', threads = 1000000", values), 1, "kernel.resources",
                  {"maxComputeWorkGroupCount.x"});
    expect_exit(check_launch("run = 'main'", values + ", " + values), 2, {"scale.spv", "set 1 binding 4"});
    expect_exit(check_launch("run = 'main'", values + ", { type = 'u32', value = 1 }"), 2, {"scale.spv", "4 scalars"});
    expect_exit(check_spirv(machine,
                            "{ file = 'scale.spv', run = 'main', args = [{ type = 'u32', in = [100] }, "
                            "{ type = 'u32', value = 3 }, { type = 'f32', value = 0 }, { type = 'u32', value = 20 }, " +
                                values + "] }"),
                2, {"argument 3", "offset 20"});
    compile_glsl(machine.directory, "fixed",
                 "layout(local_size_x = 8) in; layout(binding = 0) buffer B { uint b; }; void main() { b = 1; }");
    expect_exit(
        check_spirv(
            machine,
            "{ file = 'fixed.spv', run = 'main', threads = 4, group = 4, args = [{ type = 'u32', expect = [1] }] }"),
        2, {"8x1x1", "4x1x1"});
}

TEST_CASE("a SPIR-V module is refused without a run if the device lacks what it declares") {
    struct Case {
        std::string driver, source, code, value;
    };
    const std::string buffer = "layout(binding = 0) buffer B { uint b; };\n";
    const std::string matrix =
        "#extension GL_KHR_cooperative_matrix : require\n#extension GL_KHR_memory_scope_semantics : require\n"
        "layout(local_size_x = 32) in; layout(binding = 0) buffer B { float b[]; };\n";
    const Case test = GENERATE_REF(values<Case>(
        {{"swiftshader",
          "#extension GL_ARB_gpu_shader_int64 : require\n" + buffer +
              "void main() { b = uint(uint64_t(b) * b >> 32); }",
          "trial.unsupported", "shaderInt64"},
         {"lavapipe",
          "#extension GL_EXT_ray_query : require\n" + buffer +
              "void main() { rayQueryEXT q; b = uint(rayQueryProceedEXT(q)); }",
          "trial.unsupported", "VK_KHR_ray_query"},
         {"new-lavapipe",
          matrix + "void main() { coopMatStore(coopmat<float, gl_ScopeSubgroup, 3, 5, gl_MatrixUseAccumulator>(0), b, "
                   "0, 8, 0); }",
          "trial.unsupported", "3x5"},
         {"lavapipe",
          buffer + "layout(constant_id = 0) const uint n = 1; shared vec4 s[10000]; shared vec4 t[n]; void main() { "
                   "s[b].x = 1; t[b].x = 1; b = uint(s[1].x); }",
          "kernel.resources", "160016"},
         {"lavapipe", buffer + "layout(local_size_x = 64, local_size_y = 64) in; void main() { b = 1; }",
          "kernel.resources", "max_group_size"},
         {"lavapipe", buffer + "layout(push_constant) uniform P { uint p[2000]; }; void main() { b = p[b]; }",
          "kernel.resources", "8000"},
         {"lavapipe", "layout(set = 60, binding = 0) buffer B { uint b; }; void main() { b = 1; }", "kernel.resources",
          "maxBoundDescriptorSets"}}));
    const VulkanMachine machine;
    machine.add_driver(test.driver);
    compile_glsl(machine.directory, "k", test.source, "vulkan1.2");
    expect_reason(check_spirv(machine, "'k.spv'"), 1, test.code, {test.value});
}

TEST_CASE("the length of a shared array is evaluated with each operation on specialization constants") {
    const auto [length, expected] = GENERATE(table<std::string, std::uint64_t>({{"(n + 3) & ~3", 52},
                                                                                {"(n | 5) ^ 1", 54},
                                                                                {"n > 0 && n < 9 ? 1 : 7", 7},
                                                                                {"!(n > 0) || n == 50 ? 9 : 1", 9},
                                                                                {"(n > 0) == (n > 60) ? 1 : 3", 3},
                                                                                {"-n < 0 ? 5 : 1", 5},
                                                                                {"-n / 7 + 10", 3},
                                                                                {"n % 7 + 1", 2},
                                                                                {"(-n >> 2) + 20", 7},
                                                                                {"uint(-n) >> 28", 15}}));
    CAPTURE(length);
    const TemporaryDirectory directory;
    const std::string source =
        "layout(constant_id = 0) const int n = 50; shared uint s[" + length + "]; void main() { s[0] = 1; }";
    const vulkan::EntryPoint entry =
        vulkan::read_module(read_file(compile_glsl(directory, "k", source))).entry_points.at(0);
    CHECK(entry.shared_bytes == expected * 4);
    CHECK_FALSE(entry.has_unknown_size);
}

TEST_CASE("a SPIR-V module is unknown if the length of a shared array cannot be evaluated") {
    const VulkanMachine machine;
    machine.add_driver("lavapipe");
    compile_glsl(machine.directory, "k",
                 "layout(local_size_x_id = 0) in; const uvec3 size = gl_WorkGroupSize * uvec3(50000);"
                 "struct Tile { uint values[size.x]; }; shared Tile tiles[2]; void main() { tiles[0].values[0] = 1; }");
    expect_reason(check_spirv(machine, "'k.spv'"), 3, "kernel.undetermined", {"--fold-spec-const-op-composite"});
}

TEST_CASE("the default dimensions of a specializable cooperative matrix are no reason to refuse it") {
    const VulkanMachine machine;
    machine.add_driver("new-lavapipe");
    compile_glsl(machine.directory, "k", R"(#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
layout(local_size_x = 32) in;
layout(constant_id = 0) const uint rows = 4;
layout(constant_id = 1) const uint columns = 2;
layout(binding = 0) buffer B { float b[]; };
void main() { coopMatStore(coopmat<float, gl_ScopeSubgroup, rows, columns, gl_MatrixUseAccumulator>(0), b, 0, 8, 0); })",
                 "vulkan1.2");
    expect_reason(check_spirv(machine, "'k.spv'"), 3, "kernel.undetermined", {"4x2", "constants"});
    expect_exit(check_spirv(machine, "{ file = 'k.spv', constants = { 0 = 8, 1 = 8 } }"), 0);
    expect_reason(check_spirv(machine, "{ file = 'k.spv', constants = {} }"), 1, "trial.unsupported", {"4x2"});
}

TEST_CASE("a limit that only the defaults of specialization constants exceed is no reason to refuse a kernel") {
    const std::string source =
        GENERATE("layout(constant_id = 3) const uint n = 5000; shared vec4 s[n * 2]; void main() { s[0].x = 1; }",
                 "layout(local_size_x = 1024, local_size_x_id = 3, local_size_y = 2) in; void main() {}");
    const VulkanMachine machine;
    machine.add_driver("lavapipe");
    compile_glsl(machine.directory, "k", source);
    expect_reason(check_spirv(machine, "'k.spv'"), 3, "kernel.undetermined", {"constants"});
    expect_exit(check_spirv(machine, "{ file = 'k.spv', constants = { 3 = 64, 9 = 1 } }"), 0);
    for (const std::string constants : {"{}", "{ 3 = 4096 }"})
        expect_reason(check_spirv(machine, "{ file = 'k.spv', constants = " + constants + " }"), 1, "kernel.resources");
}

TEST_CASE("specialization constants are converted to their types, and are part of a trial's hash") {
    const VulkanMachine machine;
    machine.add_driver("lavapipe");
    compile_glsl(machine.directory, "k", R"(#extension GL_ARB_gpu_shader_int64 : require
layout(local_size_x_id = 4) in;
layout(constant_id = 0) const int offset = 0;
layout(constant_id = 1) const float factor = 0;
layout(constant_id = 2) const bool is_enabled = false;
layout(constant_id = 3) const int64_t wide = 1;
layout(binding = 0) buffer B { float b; };
void main() { b = is_enabled ? factor * float(offset) * float(wide) : 0; })");
    const auto make_entry = [](const std::string& constants) {
        return "{ file = 'k.spv', run = 'main', group = 1, args = [{ type = 'f32', expect = [-6] }], constants = " +
               constants + " }";
    };
    const std::string passing = make_entry("{ 0 = -3, 1 = 2, 2 = true }");
    expect_exit(check_spirv(machine, passing), 0);
    expect_exit(check_spirv(machine, passing + "," + make_entry("{ 0 = -3, 1 = 2.5, 2 = true }")), 1);
    for (const char* constants : {"{ 0 = 1.5 }", "{ 0 = 4294967296 }", "{ 0 = nan }", "{ 1 = 1e39 }", "{ 2 = 2 }",
                                  "{ 3 = 1 }", "{ 4 = 2 }", "{ x = 1 }", "{ 0 = 'a' }", "[1]"}) {
        CAPTURE(constants);
        expect_exit(check_spirv(machine, make_entry(constants)), 2, {"constant"});
    }
    expect_exit(check_spirv(machine, "{ source = 'x', language = 'opencl', constants = {} }"), 2, {"constants"});
}

TEST_CASE("a SPIR-V module with images, samplers and arrays of buffers gets a valid pipeline") {
    const VulkanMachine machine;
    machine.add_driver("lavapipe");
    compile_glsl(machine.directory, "k", R"(layout(local_size_x_id = 0) in;
layout(binding = 0) buffer B { vec4 b; } buffers[3];
layout(binding = 1) uniform sampler2D combined;
layout(binding = 2, rgba32f) uniform image2D image;
layout(binding = 3) uniform samplerBuffer texels;
layout(set = 2, binding = 0) uniform texture2D plain;
layout(set = 2, binding = 1) uniform sampler filtering;
void main() {
    buffers[2].b = texture(combined, vec2(0)) + imageLoad(image, ivec2(0)) + texelFetch(texels, 0) +
                   texture(sampler2D(plain, filtering), vec2(0));
})",
                 "vulkan1.3");
    const std::string log = machine.directory.get_path("validation.log");
    expect_exit(check_spirv(machine, "'k.spv'", make_validation_environment("lavapipe", log)), 0);
    expect_clean_validation(log);
    expect_exit(check_spirv(machine, "{ file = 'k.spv', run = 'main', args = [{ type = 'u32', expect = [1] }] }"), 2,
                {"set 0 binding 0"});
}

TEST_CASE("a SPIR-V capability or version that gpuprobe does not know is unknown") {
    const VulkanMachine machine;
    machine.add_driver("lavapipe");
    std::string module = read_file(compile_glsl(machine.directory, "k", "void main() {}"));
    // The minor version, and the second byte of the first capability.
    module.at(GENERATE(5U, 25U)) = '\x7F';
    machine.directory.write_file("k.spv", module);
    expect_reason(check_spirv(machine, "'k.spv'"), 3, "kernel.undetermined");
}

TEST_CASE("a truncated or damaged SPIR-V module is bad input") {
    const TemporaryDirectory directory;
    const std::string module = read_file(compile_glsl(directory, "scale", scale_shader));
    std::size_t accepted_count = 0;
    for (std::size_t size = 0; size <= module.size(); ++size) {
        try {
            std::ignore = vulkan::read_module(std::string_view(module).substr(0, size));
            ++accepted_count;
        } catch (const Error&) {
            CHECK(size != module.size());
        }
    }
    CHECK(accepted_count == 1);
    std::mt19937 random(14); // NOLINT(cert-msc32-c, cert-msc51-cpp, bugprone-random-generator-seed): reproducible
    std::size_t rejected_count = 0;
    for (int round = 0; round < 2000; ++round) {
        std::string damaged = module;
        for (int count = 0; count < 3; ++count)
            damaged[random() % damaged.size()] = static_cast<char>(random() % 64);
        try {
            std::ignore = vulkan::read_module(damaged, "main");
        } catch (const Error&) {
            ++rejected_count;
        }
    }
    CHECK(rejected_count > 100);
    directory.write_file("glsl.spv", "#version 450\n");
    expect_exit(run_check({"-f", directory.write_file("n.toml", "kernels = ['glsl.spv']")}), 2, {"glsl.spv"});
}

TEST_CASE("a big-endian SPIR-V module has the same layout") {
    const TemporaryDirectory directory;
    std::string bytes = read_file(compile_glsl(directory, "scale", scale_shader));
    for (std::size_t offset = 0; offset < bytes.size(); offset += 4)
        std::ranges::reverse(std::span(bytes).subspan(offset, 4));
    const vulkan::EntryPoint entry = vulkan::read_module(bytes, "main", {{7, 16}}).entry_points.at(0);
    CHECK(entry.group_size == std::array<std::uint32_t, 3>{16, 1, 1});
    CHECK(entry.shared_bytes == 256);
    CHECK(entry.push_constant_bytes == 24);
    CHECK(entry.push_constants.at(2).offset == 20);
}

} // namespace gpuprobe::test
