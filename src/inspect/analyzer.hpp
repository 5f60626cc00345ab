#pragma once

#include "support/interface.hpp"
#include "support/quantity.hpp"

#include <gpuprobe/inspection.hpp>

#include <functional>
#include <memory>
#include <span>

namespace gpuprobe {

namespace inspection {
class Source;
struct HostFile;
} // namespace inspection

/// How much of a file is read: only the headers of images, also what coverage depends on, or also kernel names.
enum class InspectionDepth : std::uint8_t { listing, coverage, kernels };

/// The result for one binary. It has no member name, so that it also applies to members with equal code.
struct BinaryFinding {
    Cause cause = Cause::none;
    Status status = Status::unknown;
    std::string message_suffix; ///< The text that follows the member's name in the message.
    std::string remedy;
    bool is_warning = false;
    Evidence evidence = Evidence::documented;
    std::string source{}; ///< As `Reason::source`.
};

/// What a `[[coverage]]` row states about a library. docs/packaging.md describes the members.
struct CoverageRule {
    enum class Code : std::uint8_t { all, dispatch, external, unused };

    Code code = Code::all;
    std::optional<Version> min_cc;
    std::optional<Version> max_cc;
    std::vector<Version> cc;
    bool is_optional = false;
    std::string remedy;
    std::string source;
    std::vector<std::string> optional_for{};
};

/// What the evaluation of a file needs from the tables, the options and the file's dependencies.
struct FileContext {
    bool allow_partial = false;
    const CoverageRule* rule = nullptr;
    std::string_view library_version{};        ///< The file's, or that of another component of its library.
    std::optional<Version> compiler_version{}; ///< Of the `runtime_compiler` that it loads.
};

/// The `format` of a file that `BinaryAnalyzer::is_kernel_index` matches, until `resolve_kernel_files` removes it.
inline constexpr std::string_view kernel_index_format = "kernel index";

/// Lists the device code in the files of `directory` whose names match `pattern`; without a pattern, in its whole tree.
/// It is empty if the input is an archive or an image.
using KernelFileReader =
    std::function<std::vector<InspectedFile>(const std::filesystem::path& directory, std::string_view pattern)>;

/// Accumulates one analyzer's device code in one file, or in all the objects of a static library.
class DeviceCodeCollector : public Interface {
public:
    virtual void add_host_file(inspection::Source& source, const inspection::HostFile& host) = 0;
    /// `format` is the result of the analyzer's `detect_bare_format`.
    virtual void add_bare_file(inspection::Source& source, std::string_view format) = 0;
    /// Called once. `name` is the file's base name. The caller sets `api`, `path` and `member`.
    virtual InspectedFile take_result(std::string_view name) = 0;
};

/// Reads and evaluates the device code of one API. It has no state, so threads share it.
class BinaryAnalyzer : public Interface {
public:
    [[nodiscard]] virtual Api get_api() const = 0;
    /// The kind of its device code, for messages.
    [[nodiscard]] virtual std::string_view get_title() const = 0;

    /// The device fact that determines which of its code runs.
    [[nodiscard]] virtual std::string_view get_target_fact() const = 0;
    /// Whether a file that imports `file_name` runs kernels of this API through it.
    [[nodiscard]] virtual bool is_kernel_library(std::string_view file_name) const = 0;

    // Reading. Corrupt input throws an `Error`.

    /// The lowercase file name suffixes of its bare formats: device code without a host file.
    [[nodiscard]] virtual std::span<const std::string_view> get_file_suffixes() const = 0;
    /// The name of the bare format that starts with `head`, or empty. It takes precedence over container formats.
    [[nodiscard]] virtual std::string_view detect_bare_format(std::string_view head) const = 0;
    /// Searches a file of an unsupported format at every offset.
    [[nodiscard]] virtual bool contains_device_code(inspection::Source& source) const = 0;
    [[nodiscard]] virtual std::unique_ptr<DeviceCodeCollector> make_collector(InspectionDepth depth) const = 0;

    /// Whether a file of no known format has the name of an index of kernel files.
    [[nodiscard]] virtual bool is_kernel_index(std::string_view /*file_name*/) const { return false; }
    /// Called with all files of an input. It adds the code of kernel files to the library that loads them, and merges
    /// the remaining ones that are alternatives for different GPUs.
    virtual void resolve_kernel_files(std::vector<InspectedFile>& /*files*/,
                                      const KernelFileReader& /*read_files*/) const {}

    // Evaluation, without I/O.

    [[nodiscard]] virtual std::vector<CoverageRow> compute_coverage_rows(const InspectedFile& file) const = 0;
    /// The same, according to `rules`, the result of `CoverageTable::find_rules`.
    [[nodiscard]] virtual std::vector<CoverageRow>
    compute_library_rows(const InspectedFile& file, std::span<const CoverageRule* const> rules) const = 0;
    /// Empty if all of `file` runs on `device`. The caller has checked `read_error`, `os` and `cpu_arch`.
    [[nodiscard]] virtual std::optional<BinaryFinding> evaluate_file(const InspectedFile& file,
                                                                     const FileContext& context, const Report& report,
                                                                     const Device& device,
                                                                     std::vector<std::string>& assumptions) const = 0;
    /// Whether a package can pass if all of its device code is in kernel libraries that were not found.
    [[nodiscard]] virtual bool can_assume_library_code() const { return true; }
    /// The targets of `groups`, for messages; empty if they are not listed.
    [[nodiscard]] virtual std::string describe_targets(std::span<const FatbinGroup> /*groups*/) const { return {}; }
    /// Whether both files have the same host and the same result of `evaluate_file` on every device, in an equal
    /// context.
    [[nodiscard]] virtual bool has_equal_code(const InspectedFile& left, const InspectedFile& right) const = 0;
    /// `cause` is `binary_gpu_lost` or `binary_driver_raised`, and `row` is that of the older release.
    [[nodiscard]] virtual std::string make_regression_remedy(Cause cause, const InspectedFile& file,
                                                             const CoverageRow& row) const = 0;
};

using AnalyzerSpan = std::span<const BinaryAnalyzer* const>;

/// The analyzer that produced `file`. Throws an `Error` if there is none for `file.api`.
const BinaryAnalyzer& find_analyzer(const InspectedFile& file, AnalyzerSpan analyzers);
/// Null if `api` has none.
const BinaryAnalyzer* find_api_analyzer(std::optional<Api> api, AnalyzerSpan analyzers);
/// "cc 8.6" or "gfx1100".
std::string format_target(std::string_view fact, std::string_view value);
/// The titles of the analyzers' APIs, joined with "or", for messages.
std::string join_api_titles(AnalyzerSpan analyzers);

} // namespace gpuprobe
