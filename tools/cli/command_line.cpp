#include "command_line.hpp"

#include "system.hpp"

#include <gpuprobe/gpuprobe.hpp>

#include <algorithm>
#include <array>

namespace gpuprobe::cli {
namespace {

// Bit flags for the commands that accept an option.
constexpr unsigned in_report = 1U << 0U;
constexpr unsigned in_check = 1U << 1U;
constexpr unsigned in_run = 1U << 2U;
constexpr unsigned in_inspect = 1U << 3U;
constexpr unsigned in_table_commands = 1U << 4U;
constexpr unsigned in_diff = 1U << 5U;
constexpr unsigned in_labels = 1U << 6U;
constexpr unsigned in_verdict_commands = in_check | in_run;
constexpr unsigned in_probing_commands = in_report | in_verdict_commands;

enum class OptionKind : std::uint8_t { setting, repeated_setting, cli_only };

struct OptionInfo {
    const char* names;
    const char* value; ///< Empty for a flag. `a|b` lists the choices.
    unsigned command_mask;
    OptionKind kind;
    const char* help;
};

constexpr auto option_table = std::to_array<OptionInfo>({
    {"--json", "", in_report | in_check | in_inspect | in_table_commands | in_diff, OptionKind::cli_only,
     "Print one JSON document, on one line unless stdout is a terminal"},
    {"-v,--verbose", "", in_verdict_commands, OptionKind::cli_only,
     "Print every reason in full, instead of one line for each cause"},
    {"--brief", "", in_verdict_commands, OptionKind::cli_only,
     "Print one line for an end user: the device, one cause and one action"},
    {"-r,--require", "EXPR", in_verdict_commands, OptionKind::repeated_setting,
     "Require that EXPR is true, such as 'cc >= 7.0 and probe.atomics64'"},
    {"--warn", "EXPR", in_verdict_commands, OptionKind::repeated_setting, "Print a warning if EXPR is not true"},
    {"-f,--file", "FILE", in_probing_commands, OptionKind::setting,
     "Read requirements from FILE; a report also tests its kernels and options"},
    {"--path", "NAME", in_probing_commands, OptionKind::setting, "Evaluate only the path NAME of the requirement file"},
    {"--binary", "FILE", in_verdict_commands, OptionKind::repeated_setting,
     "Require that this binary, package, directory or container image, with its dependencies, runs on the GPU"},
    {"--env", "[DIR]", in_verdict_commands, OptionKind::repeated_setting,
     "Check the GPU packages of this virtual environment or conda prefix (default: the active one)"},
    {"--allow-partial", "", in_verdict_commands, OptionKind::repeated_setting,
     "Accept partial coverage; with =PATTERN, only in matching members"},
    {"--exclude", "PATTERN", in_verdict_commands, OptionKind::repeated_setting,
     "Exclude the members of a package or directory that match PATTERN"},
    {"--uses", "NAME[=VERSION]", in_verdict_commands, OptionKind::repeated_setting,
     "Apply the requirements and known issues of the library NAME"},
    {"--issues", "FILE", in_probing_commands | in_table_commands | in_labels, OptionKind::repeated_setting,
     "Read additional known issues and health rules from FILE"},
    {"--on", "MACHINE", in_check, OptionKind::repeated_setting,
     "Evaluate GPU names, descriptions, matrices, reports, nvidia-smi output or directories (- for stdin)"},
    {"--need", "any|all|N", in_verdict_commands, OptionKind::setting,
     "Number of physical devices that must pass (default any)"},
    {"--per-device", "", in_verdict_commands, OptionKind::setting,
     "Select a path for each device, instead of one for the machine"},
    {"--disk", "DIR", in_probing_commands, OptionKind::setting, "Directory whose free space is the fact disk.free"},
    {"--type", "gpu|cpu|any", in_probing_commands, OptionKind::setting,
     "Device type to select (default gpu; for a report, any)"},
    {"--health", "", in_verdict_commands, OptionKind::setting,
     "Exit 4 if devices fail, are missing or report a hardware fault"},
    {"--api", "API", in_probing_commands | in_labels, OptionKind::setting, "Use only this API"},
    {"--device", "N|ID|PCI|VENDOR:N", in_probing_commands, OptionKind::repeated_setting,
     "Select this device; others are not probed or counted"},
    {"--cl-options", "STRING", in_probing_commands, OptionKind::setting, "Build options for OpenCL probes and kernels"},
    {"--library-path", "DIR", in_probing_commands, OptionKind::repeated_setting,
     "Search DIR first for cudart and NVRTC"},
    {"--passive", "", in_probing_commands, OptionKind::setting,
     "Query facts without creating a context; safe while other jobs run"},
    {"--label", "TEXT", in_report | in_check, OptionKind::setting, "Name of this machine in summaries"},
    {"--timeout", "SECONDS", in_probing_commands | in_labels, OptionKind::setting,
     "Terminate a worker after SECONDS without progress (default 30)"},
    {"--max-age", "DURATION", in_probing_commands, OptionKind::setting,
     "Reuse a cached result up to DURATION old, such as 10m, if the system is unchanged"},
    {"--junit", "FILE", in_verdict_commands, OptionKind::cli_only,
     "Also write the verdict as JUnit XML (- for stdout)"},
    {"--verdict", "FILE", in_verdict_commands, OptionKind::cli_only, "Also write the verdict as JSON (- for stdout)"},
    {"--prometheus", "FILE", in_verdict_commands, OptionKind::cli_only,
     "Also write the verdict as Prometheus metrics (- for stdout)"},
    {"--list", "", in_inspect, OptionKind::cli_only, "Only count the images, without decompressing them"},
    {"--since", "OLD", in_inspect, OptionKind::cli_only,
     "Exit 1 if FILE loses a library, kernel or GPU, or raises a minimum driver version, compared with OLD"},
    {"--markdown", "", in_table_commands, OptionKind::cli_only, "Print a Markdown table"},
});

struct CommandInfo {
    const char* name;
    unsigned mask;
    const char* description;
};

constexpr auto command_table = std::to_array<CommandInfo>({
    {"check", in_check, "Check requirements and print the verdict; by default, that a GPU runs a kernel correctly"},
    {"run", in_run, "Check requirements, then execute COMMAND"},
    {"inspect", in_inspect, "Show which GPUs and drivers a binary or package covers"},
    {"explain", in_table_commands, "Explain a CUDA, NVRTC or OpenCL error, a reason code or a known issue"},
    {"list", in_table_commands, "Print one of gpuprobe's tables"},
    {"diff", in_diff, "Show the differences between two reports"},
    {"labels", in_labels, "Print Kubernetes node labels for Node Feature Discovery, without creating a GPU context"},
    {"generate", 0, "Print the man page, the shell completion or the Markdown reference"},
});

struct PositionalInfo {
    std::string_view command;
    const char* name;
    const char* value;
    const char* help;
    int min_count = 1;
    int max_count = 1; ///< -1 for no limit.
};

constexpr auto positional_table = std::to_array<PositionalInfo>({
    {"run", "command", "COMMAND", "The program and its arguments, after --", 0, -1},
    {"inspect", "files", "FILE", "Programs, libraries, objects, device code, directories or packages", 1, -1},
    {"explain", "code", "CODE", "An error number or name, a problem code or a known-issue id"},
    {"list", "table", "facts|probes|issues|libraries|gpus|drivers|errors|problems|health|features",
     "The table to print"},
    {"diff", "old", "OLD", "The earlier report"},
    {"diff", "new", "NEW", "The later report"},
    {"generate", "format", "man|bash|markdown", "The output format"},
});

std::string get_long_name(const OptionInfo& info) {
    const std::string_view names = info.names;
    return std::string(names.substr(names.find("--")));
}

std::string get_value_name(const OptionInfo& info) {
    if (std::string_view(info.value) != "API")
        return info.value;
    return CLI::detail::join(get_apis(), [](Api api) { return to_string(api); }, "|");
}

void add_options(CLI::App* app, unsigned command) {
    for (const OptionInfo& info : option_table) {
        if ((info.command_mask & command) == 0)
            continue;
        const std::string help = info.help;
        CLI::Option* option = *info.value == '\0' ? app->add_flag(info.names, help)
                                                  : app->add_option(info.names, help)->type_name(get_value_name(info));
        if (info.kind == OptionKind::repeated_setting)
            option->take_all();
        if (get_long_name(info) == "--on")
            option->expected(1, -1)->allow_extra_args();
    }
}

void add_command(CLI::App& app, const CommandInfo& info) {
    CLI::App* command = app.add_subcommand(info.name, info.description);
    add_options(command, info.mask);
    for (const PositionalInfo& positional : positional_table)
        if (const std::string help = positional.help; positional.command == info.name)
            command->add_option(positional.name, help)
                ->type_name(positional.value)
                ->required(positional.min_count != 0)
                ->expected(positional.min_count, positional.max_count)
                ->allow_extra_args(positional.max_count != 1);
}

// Null if `arguments` can use other definitions. `generate` prints all, and `--` or `++` returns to the main parser.
const CommandInfo* find_only_command(const std::vector<std::string>& arguments) {
    if (arguments.empty() || arguments.front() == "generate" || std::ranges::contains(arguments, "--") ||
        std::ranges::contains(arguments, "++"))
        return nullptr;
    const auto command = std::ranges::find(command_table, arguments.front(), &CommandInfo::name);
    return command == command_table.end() ? nullptr : &*command;
}

bool takes_value(const std::string& argument) {
    return std::ranges::any_of(option_table, [&](const OptionInfo& info) {
        const std::string_view names = info.names;
        return *info.value != '\0' &&
               (argument == names.substr(0, names.find(',')) || argument == names.substr(names.find("--")));
    });
}

// Empty if `operand` is not a description.
std::string get_first_fact_name(const std::string& operand) {
    std::error_code error;
    const bool is_description =
        !operand.starts_with('-') && operand.contains('=') && !std::filesystem::exists(to_path(operand), error);
    return is_description ? operand.substr(0, operand.find_first_of("<>=")) : "";
}

} // namespace

std::string find_command_name(const std::vector<std::string>& arguments) {
    for (std::size_t index = 0; index < arguments.size() && arguments[index] != "--"; ++index) {
        if (!arguments[index].starts_with('-'))
            return arguments[index];
        if (takes_value(arguments[index]))
            ++index;
    }
    return "";
}

void add_implicit_values(std::vector<std::string>& arguments) {
    for (auto argument = arguments.begin(); argument != arguments.end() && *argument != "--"; ++argument) {
        const bool is_last = argument + 1 == arguments.end();
        if (*argument == "--env=" || (*argument == "--env" && (is_last || argument[1].starts_with('-')))) {
            *argument = "--env";
            argument = arguments.emplace(argument + 1);
        } else if (!is_last && takes_value(*argument)) {
            ++argument;
        }
    }
}

void check_fleet_operands(const std::vector<std::string>& arguments) {
    for (std::size_t index = 1; index < arguments.size(); ++index) {
        const std::string& operand = arguments[index];
        const bool follows_option = arguments[index - 1] == "--on";
        if ((operand.starts_with("--on=[") || (follows_option && operand.starts_with('['))) && operand.ends_with(']'))
            throw Error(
                "--on does not accept a list in brackets: pipe a JSON array to --on -, or start a file name with ./");
        if (!follows_option || index + 1 == arguments.size())
            continue;
        const std::string first = get_first_fact_name(operand);
        const std::string second = get_first_fact_name(arguments[index + 1]);
        if (!first.empty() && !second.empty() && first != second)
            throw Error("--on '" + operand + "' is followed by '" + arguments[index + 1] +
                        "': join one machine's facts with commas, or repeat --on for each machine");
    }
}

void define_commands(CLI::App& app, const std::vector<std::string>& arguments) {
    app.name("gpuprobe");
    app.description("Tells whether a GPU code path will work on this GPU, driver and OS; and if not, why "
                    "and what to do.\n"
                    "With no command, it reports every device: facts, probe results and problems.");
    app.footer("Exit status: 0 supported, 1 unsupported, 2 invalid usage or input, 3 unknown, 4 broken.\n"
               "run exits 125 if the check fails, and otherwise with the exit status of COMMAND.");
    app.set_version_flag("--version", "gpuprobe " + std::string(version()));
    app.require_subcommand(0, 1);
    // Otherwise, on Windows, a path that starts with a slash is parsed as an option.
    app.allow_windows_style_options(false);
    if (const CommandInfo* command = find_only_command(arguments)) {
        add_command(app, *command);
        return;
    }
    add_options(&app, in_report);
    for (const CommandInfo& command : command_table)
        add_command(app, command);
}

Invocation::Invocation(const CLI::App& app, std::vector<std::string> job)
    : app_(&app), command_(app.get_subcommands().empty() ? &app : app.get_subcommands().front()), job_(std::move(job)) {
    // An option before the command would otherwise be silently ignored.
    for (const CLI::Option* option : app.parse_order())
        if (command_ != app_ && command_->get_option_no_throw(option->get_name()) == nullptr)
            throw Error(option->get_name() + " is not an option of " + get_name());
    for (const CLI::App* parser : {app_, command_ != app_ ? command_ : nullptr})
        for (const CLI::Option* option : parser != nullptr ? parser->get_options() : std::vector<const CLI::Option*>())
            for (const std::string& value : option->results())
                values_[option->get_name()].push_back(value);
    if (get_name() == "run" && job_.empty())
        job_ = get_values("command");
    else if (get_name() == "run" && !get_values("command").empty())
        throw Error("'" + get_values("command").front() + "' is not an option of run: quote a value that has spaces");
}

std::vector<std::string> Invocation::get_values(const std::string& option) const {
    const auto entry = values_.find(option);
    return entry == values_.end() ? std::vector<std::string>() : entry->second;
}

std::optional<std::string> Invocation::get_value(const std::string& option) const {
    const std::vector<std::string> results = get_values(option);
    if (results.size() > 1 && results.front() != results.back())
        throw Error(option + " is given twice, as '" + results.front() + "' and '" + results.back() + "'");
    return results.empty() ? std::nullopt : std::optional(results.front());
}

bool Invocation::has_flag(const std::string& option) const {
    return get_value(option).value_or("false") != "false";
}

Settings Invocation::get_settings() const {
    Settings settings;
    for (const OptionInfo& info : option_table) {
        const std::string name = get_long_name(info);
        if (info.kind == OptionKind::repeated_setting)
            for (const std::string& text : get_values(name))
                settings.set(name.substr(2), text);
        else if (const auto text = info.kind == OptionKind::setting ? get_value(name) : std::nullopt)
            settings.set(name.substr(2), *text);
    }
    return settings;
}

} // namespace gpuprobe::cli
