#pragma once

#include "model/plan.hpp"
#include "requirements/binary_set.hpp"
#include "requirements/known_issue_store.hpp"

namespace gpuprobe {

/// A known issue of a library that the path uses.
struct LibraryIssue {
    const KnownIssue* issue = nullptr;
    std::string use;
    Truth version_affected = Truth::yes;
    bool has_version = false;
    /// In `Rules::vendor_libraries`. If that library was loaded, its version replaces the above.
    std::optional<std::size_t> library_index{};
};

/// A vendor library that a requirement, `uses` or a binary asks for.
struct VendorLibraryRule {
    VendorFile file;
    std::string requirement{}; ///< As `Reason::requirement`.
    std::optional<Version> min_version{};
    std::string package{};
    bool is_loaded = false; ///< Its version is read.
    bool is_probed = false; ///< Its probe must pass, although no requirement names it.
    bool is_use = false;    ///< It is an entry of `uses`.
};

/// Compiler options for the devices on which `when` is true; for every device if it is not set.
struct OptionRule {
    std::optional<Condition> when;
    BuildOptions options;
};

/// The part of `Options` that overrides or extends every path, resolved at the entry point.
struct RuleOptions {
    std::optional<Api> api;
    std::vector<std::string> selectors; ///< From `parse_selector`.
    std::optional<DeviceType> type;
    std::optional<Need> need;
    bool health = false;
    bool is_live = false; ///< The report is measured for these rules, in this call.
    bool per_device = false;
    std::string probe_options;
    std::vector<std::filesystem::path> library_path;
    std::function<void(std::string_view, std::int64_t, std::int64_t)> progress;
};

/// One path with the caller's options applied, for planning and evaluation. It points into its `KnownIssues`.
struct Rules {
    const Registry* registry = nullptr;
    std::string name;
    std::vector<Api> apis; ///< Several if the path specifies none; empty if `--api` excludes the path.
    Need need;
    Need machine_need; ///< With `per_device`, it counts the devices of all paths together; otherwise it is `need`.
    Selection selection;
    bool health = false;
    bool is_live = false;       ///< The report was measured for these rules, in this call.
    BuildOptions probe_options; ///< For the APIs that compile their probes.
    std::vector<std::filesystem::path> library_path;
    std::string library_key; ///< See `Task::make_probe_task`.
    std::vector<Condition> require;
    std::vector<Condition> warn;
    std::vector<Task> trials;    ///< The app's options, kernels and allocations; each must pass.
    BuildOptions kernel_options; ///< The path's options that every kernel gets.
    /// If there are any, `trials` and `probe_options` lack them: see `specialize_rules`.
    std::vector<OptionRule> option_rules;
    std::vector<LibraryIssue> library_issues;
    std::vector<const KnownIssue*> probe_issues;
    BinarySet binary_set;
    std::string binary_set_key; ///< The hash of its `resolve` trial in a report; empty if it has none.
    std::vector<VendorLibraryRule> vendor_libraries;
    std::vector<Task> code_trials; ///< They load the binaries' device code, and need not pass.
    /// By `Binary::disk_path`: the index in `code_trials` for each fatbin group that has a trial.
    std::map<std::filesystem::path, std::map<std::size_t, std::size_t>> code_trial_indices;
    const KnownIssueStore* store = nullptr;
    bool is_host_only = false; ///< Then `apis` is empty, and `is_excluded` is whether `--api` excludes the path.
    bool is_excluded = false;
    bool resembles_host_path = false;     ///< It is named, and requires only host facts, but lacks `api = "none"`.
    std::filesystem::path disk_directory; ///< Absolute; empty unless a condition uses `disk.free`.
    std::string disk_fact_name;           ///< Under which a report holds that directory's `disk.free`.
    Facts binary_host;                    ///< The `os` and `cpu.arch` that all `binaries` have in common.

    [[nodiscard]] Task make_probe_task(const ProbeInfo& probe, Api api) const;
    /// The library that a fact, or the probe of the same name, refers to in a requirement; null if there is none.
    [[nodiscard]] const VendorFile* find_library_file(std::string_view fact_name) const;
    /// Visits each predicate whose fact or probe must be measured.
    void for_each_dependency(const std::function<void(const Predicate&)>& visit) const;
    [[nodiscard]] bool is_empty() const { return require.empty() && trials.empty() && binary_set.binaries.empty(); }
};

/// Throws an `Error` for any error in `path` that is detectable without file I/O.
void validate_path(const Path& path, const KnownIssueStore& store);

Rules compile_rules(const Path& path, BinarySet binary_set, const RuleOptions& options, const KnownIssueStore& store);

/// The facts and tasks to measure in order to evaluate `rules`.
Plan make_plan(const Rules& rules);
/// Every fact and every probe that is not opt-in; the probes under `options.probe_options` too.
/// It includes an opt-in back end only if that is in `used_apis`.
Plan make_full_plan(const Schema& schema, const RuleOptions& options, std::span<const Api> used_apis);

} // namespace gpuprobe
