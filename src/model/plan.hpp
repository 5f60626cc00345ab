#pragma once

#include "model/facts.hpp"

#include <gpuprobe/requirements.hpp>

#include <functional>
#include <set>
#include <span>

namespace gpuprobe {

enum class TaskKind : std::uint8_t { probe, kernel, device_memory, pinned_memory, device_code };

/// One compiler option. It can contain spaces inside double quotes.
struct CompilerOption {
    std::string text;
    bool is_include = false;      ///< If set, `text` is only the include directory, without quotes.
    std::string spelling{};       ///< Of an include option, as the app wrote it; empty if gpuprobe added it.
    std::string base_directory{}; ///< Against which a relative include directory was resolved.
};
std::vector<CompilerOption> split_options(std::string_view options);
/// The values of the `-D` options, which can be secrets.
std::vector<std::string> get_macro_values(std::string_view options);
/// `options` with each of those values replaced by `<redacted>`. The trial's hash identifies them.
std::string redact_macro_values(std::string_view options);

/// Compiler options: `text` is hashed as written, and `resolved` is passed to the compiler.
struct BuildOptions {
    std::string text;
    std::vector<CompilerOption> resolved;

    /// A relative `-I` in `options` is resolved against `base_directory`.
    BuildOptions& append(std::string_view options, const std::filesystem::path& base_directory = {});
    BuildOptions& append(const BuildOptions& other);
};

/// Whether the hash covers every input of a result, so that a saved result can be reused.
enum class Reuse : std::uint8_t {
    never,
    reports_only, ///< An include was not found. The compiler on the probed machine may provide it.
    always,
};

/// The files that a kernel includes.
struct IncludedFiles {
    std::string text;
    Reuse reuse = Reuse::always;
    std::string missing_name{}; ///< A file that every build includes, and that does not exist; usually empty.
};

/// A vendor library that a worker loads.
struct VendorFile {
    std::string name;               ///< As its version fact and its probe are named; empty for no library.
    std::filesystem::path path{};   ///< If it is empty, the worker searches `library_path`, then as the loader does.
    std::int64_t major_version = 0; ///< The search prefers this release; 0 for the newest.
    /// The other vendor libraries that were resolved with it. Those that it depends on are loaded first.
    std::vector<std::filesystem::path> resolved_files{};
    std::string key{}; ///< Identifies all of the above in a report, as a `library_key` does.
};

/// A range of bytes in a file of this machine.
struct FileRange {
    std::filesystem::path path{};
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
};

/// The settings of one kernel's build, besides the path's compiler options.
struct KernelBuild {
    BuildOptions own_options{};
    std::optional<std::string> link_options{};
};

/// One measurement on one device.
struct Task {
    TaskKind kind = TaskKind::probe;
    std::string name;
    std::string options;
    std::string hash; ///< Its key among a device's trials. Empty for a probe under default options.
    Reuse reuse = Reuse::always;
    std::vector<CompilerOption> compiler_options;
    Kernel kernel;
    std::int64_t bytes = 0;
    std::vector<std::size_t> peers; ///< For `peer_copy`: the CUDA ordinals that the job may use.
    VendorFile library;             ///< For the probe of a vendor library.
    bool is_isolated = false;       ///< Its libraries conflict with those of another task, so it needs its own worker.
    FileRange code_sample;          ///< For `device_code`: the module, which the worker reads.
    std::vector<std::string> native_targets; ///< Of that module's native images, as in `sm_90a`.
    bool has_intermediate_code = false;      ///< That module has an image that the driver would compile.
    BuildOptions own_options;      ///< `kernel.options`, resolved. `options` and `compiler_options` include them.
    bool links_separately = false; ///< Compiling and linking are separate steps.
    std::string link_options;
    bool keeps_program = false; ///< See `Target::take_program_binary`.
    bool needs_claim = false;   ///< The worker asks its parent before it starts this task: see `ClaimReply`.

    /// `library_key` identifies the path's own `library_path`; empty if it has none, or if the task does not use it.
    static Task make_probe_task(std::string_view name, const BuildOptions& options = {},
                                std::string_view library_key = {});
    static Task make_kernel_task(Kernel kernel, const IncludedFiles& included, const BuildOptions& options,
                                 std::string_view library_key = {}, const KernelBuild& build = {});
    static Task make_allocation_task(TaskKind kind, std::int64_t bytes);
    static Task make_library_task(VendorFile library);
    /// Loads the device code in `sample`. The task's hash covers only `content_hash`.
    static Task make_device_code_task(FileRange sample, std::uint64_t content_hash);

    /// Gives a kernel task other options of its path, and thereby another hash.
    void replace_path_options(const BuildOptions& path_options);

    [[nodiscard]] bool is_launch() const;

    [[nodiscard]] bool is_same_task(const Task& other) const { return name == other.name && hash == other.hash; }
    [[nodiscard]] bool is_allocation() const {
        return kind == TaskKind::device_memory || kind == TaskKind::pinned_memory;
    }
    [[nodiscard]] const Result* find_result(const Device& device) const;
    void record_result(Device& device, Result result) const;
};

/// Which devices a job may use.
struct Selection {
    DeviceType type = DeviceType::any;
    std::vector<std::string> selectors; ///< Normalized by `parse_selector`. Empty selects every device.
    std::vector<Api> gpu_only_apis{};   ///< A report need not give the type of their devices.

    [[nodiscard]] bool matches_type(const Device& device) const;
};

/// What to query and measure on the local machine.
struct Plan {
    std::map<Api, std::vector<Task>> tasks; ///< For a back end with no tasks, only facts are queried.
    std::set<std::string_view> facts;
    std::set<FactSource> sources;  ///< Of `facts`.
    bool full_diagnostics = false; ///< Also detect non-fatal problems.
    Selection selection;
    std::vector<std::filesystem::path> library_path;
    std::string library_key;
    std::vector<VendorFile> libraries; ///< Those whose version is read.

    std::string build_condition_key; ///< Everything that decides which kernels are built on a device, and how.

    void add_fact(const FactInfo& fact);
};

/// The name under which a report holds a fact about a library that was read with a path's `library_path`, or from a
/// `VendorFile`.
std::string get_toolkit_fact_name(std::string_view name, std::string_view library_key);

std::size_t get_element_size(Element element);
/// `global_size`, or else `threads`.
std::vector<std::size_t> get_global_size(const Kernel& kernel);
/// `local_size`, or else `group`; empty if the driver selects it.
std::vector<std::size_t> get_local_size(const Kernel& kernel);
/// A `#line` directive that starts the file `name`.
std::string format_line_directive(std::string_view name);
/// The options as the app wrote them.
std::string format_options(std::span<const CompilerOption> options);

} // namespace gpuprobe
