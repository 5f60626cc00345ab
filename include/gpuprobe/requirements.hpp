#pragma once

#include <gpuprobe/kernel.hpp>
#include <gpuprobe/report.hpp>

#include <cstddef>
#include <cstdint>

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpuprobe {

/// `gpu` is the default, so that a CPU OpenCL device passes only if it is explicitly allowed.
enum class DeviceType : std::uint8_t { gpu, cpu, any };

GPUPROBE_API std::string_view to_string(DeviceType type);

/// How many physical devices must pass.
struct GPUPROBE_API Need {
    int count = 1;
    bool all = false;

    /// `any`, `all` or a positive number.
    static Need parse(std::string_view text);
};

/// One code path of an app. The members are the keys of a requirement file: see docs/requirements.md.
struct Path {
    std::string name;
    std::optional<Api> api;
    std::string options;
    std::vector<std::string> require;
    std::vector<std::string> warn;
    std::vector<std::string> uses;
    std::vector<Kernel> kernels;
    std::vector<std::filesystem::path> binaries;
    std::vector<std::string> allow_partial;
    std::vector<std::string> exclude;
    struct Allocate {
        std::int64_t device = 0;
        std::int64_t pinned = 0;
    } allocate;
    std::optional<Need> need;
    std::optional<DeviceType> type;
    std::vector<std::filesystem::path> library_path;
    std::filesystem::path base_directory; ///< For relative `-I` paths in `options`; empty: the working directory.
    /// Virtual environments or conda prefixes (the key `env`). An empty path is the active environment.
    std::vector<std::filesystem::path> environments{};
    std::vector<ConditionalOptions> conditional_options{}; ///< They follow `options`.
    std::optional<std::string> link_options{}; ///< If it is set, even to "", compiling and linking are separate steps.
    bool is_host_only = false;                 ///< `api = "none"`: it needs no device.
    /// The app's own sentence for an unmet entry of `require` or `warn`, by that entry.
    std::map<std::string, std::string> messages{};
    std::filesystem::path disk_directory{}; ///< The directory of the fact `disk.free` (the key `disk`).
    /// For an entry of `environments`: the `sys.path` of its running interpreter, which replaces the directories that
    /// the prefix and PYTHONPATH imply (the option `python-path`).
    std::map<std::filesystem::path, std::vector<std::filesystem::path>> python_paths{};
};

/// An app's code paths, by priority. The default requirement is that a GPU runs a kernel correctly.
class GPUPROBE_API Requirements {
public:
    /// Files with more known issues, and more names for `uses`: see docs/known-issues.md.
    /// They are read once, when the requirements are constructed.
    using IssueFiles = std::vector<std::filesystem::path>;

    Requirements();
    explicit Requirements(std::vector<Path> paths, std::string name = {}, IssueFiles issue_files = {});

    /// One path that requires `expression`.
    static Requirements parse(std::string_view expression);
    static Requirements load(const std::filesystem::path& file, IssueFiles issue_files = {});
    /// The text of a requirement file; its file names are relative to `directory`.
    static Requirements from_toml(std::string_view text, const std::filesystem::path& directory = {},
                                  IssueFiles issue_files = {});

    /// Only the path of that name.
    [[nodiscard]] Requirements only(std::string_view path_name) const;
    /// Every path, with the `require`, `warn`, `uses`, `binaries`, `allow_partial` and `exclude` of `extra` added.
    [[nodiscard]] Requirements with(const Path& extra) const;
    /// A copy with these optional capabilities. Each is evaluated like a path, for each device, and fails no check.
    [[nodiscard]] Requirements copy_with_features(std::vector<Path> features) const;

    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] const std::vector<Path>& paths() const { return paths_; }
    [[nodiscard]] const std::vector<Path>& get_features() const { return features_; }
    [[nodiscard]] const IssueFiles& issue_files() const { return issue_files_; }

    /// Opaque: the content of the issue files, which are read once because a pipe cannot be read again.
    struct State;
    [[nodiscard]] const State& get_state() const { return *state_; }

private:
    Requirements(std::vector<Path> paths, std::string name, IssueFiles issue_files, std::shared_ptr<const State> state);
    /// `origin` names the text in errors, and its file names are relative to `directory`.
    static Requirements read(std::string_view text, const std::string& origin, const std::filesystem::path& directory,
                             IssueFiles issue_files);

    std::string name_;
    std::vector<Path> paths_;
    std::vector<Path> features_;
    IssueFiles issue_files_;
    std::shared_ptr<const State> state_;
};

} // namespace gpuprobe
