#pragma once

#include <gpuprobe/export.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

namespace gpuprobe {

enum class Language : std::uint8_t { opencl, cuda, ptx, spirv };
enum class Element : std::uint8_t { i8, u8, i16, u16, i32, u32, i64, u64, f32, f64 };

/// One argument of a kernel that is run: a scalar, or a buffer with its content before and after.
struct Argument {
    Element element = Element::u32;
    bool scalar = false;
    std::vector<std::uint8_t> input;    ///< Empty: the buffer starts as zeros.
    std::vector<std::uint8_t> expected; ///< Empty: the buffer is not compared.
    double tolerance = 0;               ///< The largest absolute error of a floating-point element.
    std::size_t local_bytes = 0; ///< If it is not 0, the argument is this much local (in CUDA, dynamic shared) memory.

    static Argument make_local_memory(std::size_t bytes) { return {Element::u8, false, {}, {}, 0, bytes}; }
    template <class T>
    static Argument value(T value) {
        return {get_element<T>(), true, to_bytes(std::vector<T>{value}), {}, 0};
    }
    template <class T>
    static Argument buffer(const std::vector<T>& input, const std::vector<T>& expected = {}, double tolerance = 0) {
        return {get_element<T>(), false, to_bytes(input), to_bytes(expected), tolerance};
    }

private:
    template <class T>
    static constexpr Element get_element() {
        static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "use integers, float or double");
        if constexpr (std::is_floating_point_v<T>) {
            return sizeof(T) == 4 ? Element::f32 : Element::f64;
        } else {
            constexpr int width = sizeof(T) == 8 ? 3 : static_cast<int>(sizeof(T) / 2);
            return static_cast<Element>((2 * width) + (std::is_signed_v<T> ? 0 : 1));
        }
    }
    template <class T>
    static std::vector<std::uint8_t> to_bytes(const std::vector<T>& values) {
        std::vector<std::uint8_t> bytes(values.size() * sizeof(T));
        if (!bytes.empty())
            std::memcpy(bytes.data(), values.data(), bytes.size());
        return bytes;
    }
};

/// A translation unit that is compiled separately, and linked with a `Kernel`.
struct LinkedSource {
    std::string name;
    std::string source;
    std::filesystem::path include_directory{};
};

/// One of the app's own kernel sources. It must build; with `run`, it must also give the expected output.
struct GPUPROBE_API Kernel {
    std::string name;
    Language language = Language::opencl;
    std::string source;
    std::filesystem::path include_directory; ///< Searched for its includes, after the `-I` directories; may be empty.
    std::string run;                         ///< The entry point to run; empty to only build.
    std::size_t threads = 1;
    std::size_t group = 0; ///< Threads in a block or work-group; 0 selects the default.
    std::vector<Argument> arguments;
    std::string options{}; ///< They follow the path's options.
    std::vector<LinkedSource> linked_sources{};
    std::vector<std::size_t> global_size{};           ///< Threads in up to three dimensions; it replaces `threads`.
    std::vector<std::size_t> local_size{};            ///< Likewise for `group`.
    std::vector<std::filesystem::path> input_files{}; ///< The files that were read for it.
    /// OpenCL only: the headers that the app passes to `clCompileProgram`, each under its `name`.
    std::vector<LinkedSource> headers{};
    /// SPIR-V only: the app's specialization constants, by ID. Each value is converted to the constant's type. If it
    /// is not set, a size that depends on a default is no reason to refuse the kernel.
    std::optional<std::map<std::uint32_t, double>> constants{};

    /// Reads a `.cl`, `.cu`, `.ptx` or `.spv` file.
    static Kernel load(const std::filesystem::path& file);
};

/// Compiler options for the devices on which the expression `when` is true; for every device if it is empty.
struct ConditionalOptions {
    std::string when;
    std::string value;
};

/// What the driver built from one of the app's kernels, for `clCreateProgramWithBinary` or `cuModuleLoadData`.
struct ProgramBinary {
    std::string device; ///< As `DeviceRef::id`.
    std::string kernel; ///< As `Kernel::name`.
    std::string options;
    std::vector<std::uint8_t> bytes;
};

} // namespace gpuprobe
