#pragma once

#include "harness/harness.hpp"
#include "platform/platform.hpp"

#include <fstream>

namespace gpuprobe::test {

/// Registers Vulkan drivers in a data directory of its own, which replaces the system's.
class VulkanMachine {
public:
    VulkanMachine() {
        skip_unless_system_libc();
        if (!platform::find_library("libvulkan.so.1"))
            SKIP("the Vulkan loader is not installed");
        if (std::error_code error; !fs::is_empty("/etc/vulkan/icd.d", error) && !error)
            SKIP("/etc/vulkan/icd.d registers a driver, which a test cannot hide");
    }

    /// `name` is lavapipe (Debian's), new-lavapipe (conda-forge's) or swiftshader. Skips if it is not installed.
    static std::string get_driver_path(const std::string& name) {
        const Environment files{{"lavapipe", platform::find_library("libvulkan_lvp.so").value_or("/libvulkan_lvp.so")},
                                {"new-lavapipe", get_source_path(".deps/lavapipe/lib/libvulkan_lvp.so")},
                                {"swiftshader", get_source_path(".deps/swiftshader/libvk_swiftshader.so")}};
        skip_unless_installed(files.at(name));
        return files.at(name);
    }

    // NOLINTBEGIN(modernize-use-nodiscard): most callers ignore the manifest's path
    std::string add_manifest(const std::string& name, const std::string& library) const {
        // SwiftShader's own manifest has this version, without which it refuses an instance newer than itself.
        const char* version = name == "swiftshader" ? "1.0.5" : "1.3.0";
        return directory.write_file(
            "vulkan/icd.d/" + name + ".json",
            format_text(R"({{"file_format_version":"1.0.0","ICD":{{"api_version":"{}","library_path":"{}"}}}})",
                        version, library));
    }
    std::string add_driver(const std::string& name) const { return add_manifest(name, get_driver_path(name)); }
    /// See tests/fakes/fake_vulkan.cpp.
    std::string add_fault(const std::string& fault) const {
        std::ignore = get_driver_path("lavapipe");
        fs::copy_file(get_build_path("tests/fake/vulkan.so"), directory.get_path(fault + ".so"));
        return add_manifest(fault, "../../" + fault + ".so");
    }
    // NOLINTEND(modernize-use-nodiscard)

    [[nodiscard]] Environment get_environment() const {
        Environment variables = make_no_opencl_environment();
        for (const char* name : {"XDG_DATA_DIRS", "XDG_DATA_HOME", "XDG_CONFIG_DIRS", "XDG_CONFIG_HOME"})
            variables[name] = directory.get_path(std::string_view(name) == "XDG_DATA_DIRS" ? "" : "empty");
        return variables + Environment{{"VK_DRIVER_FILES", unset},
                                       {"VK_ICD_FILENAMES", unset},
                                       {"CUDA_VISIBLE_DEVICES", ""},
                                       {"LSAN_OPTIONS", "detect_leaks=0"},
                                       {"FAKE_VULKAN_DRIVER", platform::find_library("libvulkan_lvp.so").value_or("")}};
    }

    TemporaryDirectory directory{"gpuprobe-vulkan"}; ///< Older validation layers cut a setting at a space.
};

inline std::string get_glslang_path() {
    const std::string newest = get_source_path(".deps/glslang/bin/glslang");
    std::string program = fs::exists(newest) ? newest : "glslangValidator";
    skip_unless_installed(program);
    return program;
}

/// Writes `name`.spv, and returns its path.
inline std::string compile_glsl(const TemporaryDirectory& directory, const std::string& name, const std::string& source,
                                const std::string& target = "vulkan1.1") {
    std::string module = directory.get_path(name + ".spv");
    get_program_output({get_glslang_path(), "--target-env", target, "-o", module,
                        directory.write_file(name + ".comp", "#version 460\n" + source)});
    return module;
}

/// The validation layer that knows the structures of `driver`. It writes its findings to `log_file`.
inline Environment make_validation_environment(const std::string& driver, const std::string& log_file) {
    const std::string prefix = driver == "lavapipe" ? "/usr" : get_source_path(".deps/lavapipe");
    skip_unless_installed(prefix + "/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json");
    const std::string settings_file = log_file + ".txt";
    std::ofstream(settings_file) << "khronos_validation.debug_action = VK_DBG_LAYER_ACTION_LOG_MSG\n"
                                    "khronos_validation.report_flags = error,warn\n"
                                    "khronos_validation.log_filename = "
                                 << log_file << '\n';
    Environment variables{{"VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation"},
                          {"VK_LAYER_PATH", prefix + "/share/vulkan/explicit_layer.d"},
                          {"VK_LAYER_SETTINGS_PATH", settings_file}};
    if (driver != "lavapipe") {
        variables["LD_LIBRARY_PATH"] = prefix + "/lib";
        // That directory's loader also searches its own prefix for manifests.
        variables["VK_LOADER_DRIVERS_DISABLE"] = "lvp_icd*";
    }
    return variables;
}

inline void expect_clean_validation(const std::string& log_file) {
    REQUIRE(fs::exists(log_file));
    INFO(read_file(log_file));
    CHECK(fs::is_empty(log_file));
}

} // namespace gpuprobe::test
