#include "api/options.hpp"
#include "model/names.hpp"
#include "model/selection.hpp"

#include <gpuprobe/settings.hpp>

#include <algorithm>
#include <cmath>

namespace gpuprobe {
namespace {

std::chrono::milliseconds parse_duration(std::string_view name, std::string_view text) {
    constexpr auto units = std::to_array<std::pair<std::string_view, double>>(
        {{"", 1e3}, {"s", 1e3}, {"ms", 1}, {"m", 60e3}, {"min", 60e3}, {"h", 3600e3}, {"d", 86400e3}});
    constexpr double max_milliseconds = 1e12;
    text = trim(text);
    const std::size_t number_length = std::min(text.find_first_not_of("0123456789."), text.size());
    const auto amount = to_number<double>(text.substr(0, number_length));
    for (const auto& [unit, milliseconds] : units)
        if (amount && equals_ignore_case(unit, trim(text.substr(number_length))) &&
            *amount * milliseconds < max_milliseconds)
            return std::chrono::milliseconds(std::llround(*amount * milliseconds));
    throw_error("{} must be a duration such as 30, 90s, 10m, 2h or 1d, not '{}'", name, truncate_text(text, 40));
}

std::filesystem::path parse_existing_directory(std::string_view text) {
    std::error_code error;
    if (!std::filesystem::is_directory(to_path(text), error))
        throw_error("library-path: no such directory: {}", text);
    return std::filesystem::absolute(to_path(text), error);
}

std::filesystem::path parse_disk_directory(std::string_view text) {
    if (text.empty())
        throw_error("disk must name a directory");
    std::error_code error;
    return text.starts_with('~') ? to_path(text) : std::filesystem::absolute(to_path(text), error);
}

} // namespace

bool parse_boolean(std::string_view name, std::string_view text) {
    if (text != "1" && text != "0" && !equals_ignore_case(text, "true") && !equals_ignore_case(text, "false"))
        throw_error("{} must be true or false, not '{}'", name, truncate_text(text, 40));
    return text == "1" || equals_ignore_case(text, "true");
}

void Settings::set(std::string_view name, std::string_view value) {
    const std::string text(value);
    const std::initializer_list<std::pair<std::string_view, std::function<void()>>> setters{
        {"require", [&] { extra_.require.push_back(text); }},
        {"warn", [&] { extra_.warn.push_back(text); }},
        {"uses", [&] { extra_.uses.push_back(text); }},
        {"binary", [&] { extra_.binaries.push_back(to_path(text)); }},
        {"env", [&] { extra_.environments.push_back(to_path(text)); }},
        {"python-path",
         [&] {
             if (extra_.environments.empty())
                 throw_error("python-path must follow the option env");
             extra_.python_paths[extra_.environments.back()].push_back(to_path(text));
         }},
        {"allow-partial",
         [&] {
             if (!equals_ignore_case(text, "false"))
                 extra_.allow_partial.push_back(equals_ignore_case(text, "true") ? "*" : text);
         }},
        {"exclude", [&] { extra_.exclude.push_back(text); }},
        {"disk", [&] { extra_.disk_directory = parse_disk_directory(text); }},
        {"per-device", [&] { options_.per_device = parse_boolean(name, text); }},
        {"keep-programs", [&] { options_.keep_programs = parse_boolean(name, text); }},
        {"file", [&] { file_ = to_path(text); }},
        {"toml", [&] { toml_ = text; }},
        {"path", [&] { path_name_ = text; }},
        {"issues", [&] { issue_files_.push_back(to_path(text)); }},
        {"on", [&] { machines_.push_back(text); }},
        {"api", [&] { options_.api = parse_enum_value<Api>(name, trim(text)); }},
        {"device", [&] { options_.devices.push_back(parse_selector(text)); }},
        {"type", [&] { options_.type = parse_enum_value<DeviceType>(name, trim(text)); }},
        {"need", [&] { options_.need = Need::parse(text); }},
        {"health", [&] { options_.health = parse_boolean(name, text); }},
        {"passive", [&] { options_.passive = parse_boolean(name, text); }},
        {"cl-options", [&] { options_.cl_options += (options_.cl_options.empty() ? "" : " ") + text; }},
        {"library-path", [&] { options_.library_path.push_back(parse_existing_directory(text)); }},
        {"label", [&] { options_.label = text; }},
        {"timeout", [&] { options_.timeout = parse_duration(name, text); }},
        {"max-age", [&] { options_.max_age = parse_duration(name, text); }},
        {"worker", [&] { options_.worker = to_path(text); }},
    };
    std::vector<std::string_view> names;
    for (const auto& [option_name, set_option] : setters) {
        if (equals_ignore_case(names.emplace_back(option_name), name)) {
            set_option();
            return;
        }
    }
    throw Error(format_unknown_name("option", name, names));
}

Requirements Settings::requirements() const {
    if (file_ && toml_)
        throw_error("the options file and toml are mutually exclusive");
    if (path_name_ && !file_ && !toml_)
        throw_error("--path requires a requirement file (-f)");
    if (!file_ && !toml_)
        return Requirements({Path()}, {}, issue_files_).with(extra_);
    const Requirements requirements =
        file_ ? Requirements::load(*file_, issue_files_) : Requirements::from_toml(*toml_, {}, issue_files_);
    return (path_name_ ? requirements.only(*path_name_) : requirements).with(extra_);
}

} // namespace gpuprobe
