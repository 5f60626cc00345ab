#include "backend/cuda/module.hpp"

#include "backend/code_sample.hpp"
#include "backend/cuda/errors.hpp"
#include "backend/kernel_check.hpp"
#include "support/quantity.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace gpuprobe::cuda {
namespace {

// The driver compiles a module completely, and cannot be interrupted.
constexpr std::size_t max_compiled_module_size = 128U << 10U;
constexpr std::chrono::seconds max_total_compile_time(3);

[[noreturn]] void throw_undetermined(const std::string& detail) {
    throw TaskFailure(Outcome::not_run, detail, Cause::binary_undetermined);
}

// This only estimates the cost of loading: the driver selects the image.
bool needs_compilation(const Task& task, const Device& device) {
    const Version cc = get_version_fact(device.facts, "cc").value_or(Version());
    const auto is_native = [&](std::string_view target) {
        const auto arch = to_number<int>(target.substr(3, target.find_last_of("0123456789") - 2));
        const Version version = decode_major_minor(arch.value_or(0));
        return target.ends_with('a') ? version == cc : version.get_part(0) == cc.get_part(0) && version <= cc;
    };
    return task.has_intermediate_code &&
           (get_boolean_fact(device.facts, "jit.forced") || std::ranges::none_of(task.native_targets, is_native));
}

// With lazy loading, a module's image is selected and compiled when it is loaded, but no function reaches the GPU.
void load_module_functions(const DriverCalls& driver, Handle module) {
    constexpr std::size_t max_function_count = 16;
    unsigned count = 0;
    if (driver.cuModuleGetFunctionCount == nullptr || driver.cuModuleEnumerateFunctions == nullptr ||
        driver.cuFuncLoad == nullptr || driver.cuModuleGetFunctionCount(&count, module) != 0 || count == 0)
        return;
    std::vector<Handle> functions(count);
    int error = driver.cuModuleEnumerateFunctions(functions.data(), count, module);
    for (std::size_t index = 0; error == 0 && index < std::min(functions.size(), max_function_count); ++index)
        error = driver.cuFuncLoad(functions[index]);
    if (error != 0)
        throw LoadFailure(error, "");
}

// Code that the app links with other code first has unresolved symbols, and is not a module by itself.
bool is_code_rejected(const LoadFailure& failure) {
    using namespace cuda_error;
    constexpr std::array errors{invalid_image, no_binary,    invalid_ptx,   jit_not_found,
                                ptx_too_new,   jit_disabled, invalid_source};
    return std::ranges::contains(errors, failure.get_error()) &&
           !contains_ignore_case(failure.what(), "unresolved extern") &&
           !contains_ignore_case(failure.what(), "undefined reference");
}

} // namespace

LoadFailure::LoadFailure(int error, std::string_view log)
    : TaskFailure(get_error_outcome(error),
                  format_text("{}{}{}", make_compile_failure(log, "").what(), log.empty() ? "" : "\n",
                              format_call_error(get_errors(), "module loading", error)),
                  get_error_cause(error)),
      error_(error) {}

Handle load_module_image(const DriverCalls& driver, const std::string& image) {
    JitLog log;
    const CompilationScope compilation;
    Handle module = nullptr;
    if (const int error = driver.cuModuleLoadDataEx(&module, image.c_str(), JitLog::option_count, log.get_options(),
                                                    log.get_values()))
        throw LoadFailure(error, log.get_text());
    return module;
}

void DeviceCodeLoader::load_device_code(const Task& task) try {
    const bool is_compiled = needs_compilation(task, *device_);
    if (is_compiled && (task.code_sample.size > max_compiled_module_size || compile_time_ > max_total_compile_time))
        throw_undetermined("it has no native code for this GPU, and compiling it would take too long");
    const std::optional<std::string> image = read_code_sample(task);
    if (!image)
        throw_undetermined("the file cannot be read, or has changed since it was inspected");
    const auto start = std::chrono::steady_clock::now();
    Handle module = nullptr;
    const std::shared_ptr<void> module_guard(nullptr, [&](void*) {
        if (module != nullptr && driver_->cuModuleUnload != nullptr)
            driver_->cuModuleUnload(module);
        if (is_compiled)
            compile_time_ += std::chrono::steady_clock::now() - start;
    });
    module = load_module_image(*driver_, *image);
    load_module_functions(*driver_, module);
} catch (const LoadFailure& failure) {
    if (failure.get_outcome() == Outcome::unsupported && !is_code_rejected(failure))
        throw_undetermined(failure.what());
    throw;
}

} // namespace gpuprobe::cuda
