#pragma once

#include <gpuprobe/settings.hpp>

#include <CLI/CLI.hpp>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace gpuprobe::cli {

/// The commands and their options. The help, the man page and the completion all come from these definitions.
/// It omits those that `arguments` cannot use, because CLI11 takes longer to define them all than a described check
/// takes.
void define_commands(CLI::App& app, const std::vector<std::string>& arguments);

/// The first argument that is neither an option nor an option's value; empty if there is none.
std::string find_command_name(const std::vector<std::string>& arguments);
/// Inserts an empty value after each `--env` that has none.
void add_implicit_values(std::vector<std::string>& arguments);
/// Throws for operands that the parser would misread: `--on cc=6.1 driver=590` as two machines, `--on []` as none.
void check_fleet_operands(const std::vector<std::string>& arguments);

/// A parsed command line.
class Invocation {
public:
    /// `job` is the arguments after `--`.
    Invocation(const CLI::App& app, std::vector<std::string> job);

    /// Empty for the report.
    [[nodiscard]] std::string get_name() const { return command_ == app_ ? "" : command_->get_name(); }
    /// `option` can also name a positional argument.
    [[nodiscard]] std::vector<std::string> get_values(const std::string& option) const;
    [[nodiscard]] std::optional<std::string> get_value(const std::string& option) const;
    [[nodiscard]] bool has_flag(const std::string& option) const;
    [[nodiscard]] const std::vector<std::string>& get_job() const { return job_; }
    [[nodiscard]] const CLI::App& get_app() const { return *app_; }
    /// The options that are passed to the library.
    [[nodiscard]] Settings get_settings() const;

private:
    const CLI::App* app_;
    const CLI::App* command_;
    std::vector<std::string> job_;
    std::map<std::string, std::vector<std::string>> values_; ///< By long or positional name.
};

} // namespace gpuprobe::cli
