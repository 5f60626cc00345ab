#include "requirements/packages/site_directories.hpp"

#include "platform/platform.hpp"
#include "platform/text_file.hpp"
#include "requirements/packages/metadata.hpp"
#include "support/limits.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace gpuprobe {
namespace {

std::string find_configuration_value(std::string_view configuration, std::string_view key) {
    for (const std::string_view line : split(configuration, "\n"))
        if (const std::size_t equals = line.find('=');
            equals != std::string_view::npos && equals_ignore_case(trim(line.substr(0, equals)), key))
            return std::string(trim(line.substr(equals + 1)));
    return {};
}

// `3.12` for the interpreter of `prefix`; empty if it is not known.
std::string find_python_series(const std::filesystem::path& prefix, std::string_view configuration) {
    std::error_code error;
    const std::string program = to_utf8(std::filesystem::canonical(prefix / "bin/python3", error).filename());
    std::vector texts{find_configuration_value(configuration, "version"),
                      find_configuration_value(configuration, "version_info"),
                      program.substr(std::min(program.find('3'), program.size()))};
    for (const std::filesystem::path& library : list_matching_entries(prefix, "python3?*.dll"))
        texts.push_back("3." + to_utf8(library.stem()).substr(std::string_view("python3").size()));
    for (const std::string& text : texts)
        if (const auto version = parse_release(text); version && version->get_part_count() > 1)
            return version->get_series(2).to_string();
    return {};
}

// Python treats an empty variable as unset.
std::string get_python_variable(const char* name) {
    return platform::get_environment_variable(name).value_or("");
}

std::filesystem::path get_user_base() {
    if (const std::string base = get_python_variable("PYTHONUSERBASE"); !base.empty())
        return to_path(base);
    return platform::is_windows ? to_path(get_python_variable("APPDATA")) / "Python"
                                : to_path(platform::get_home_directory()) / ".local";
}

class SiteDirectoryList {
public:
    explicit SiteDirectoryList(const std::filesystem::path& prefix) {
        const std::string configuration = read_optional_text(prefix / "pyvenv.cfg");
        const std::string series = find_python_series(prefix, configuration);
        python_pattern_ = series.empty() ? "python3.*" : format_text("python{}*", series);
        add_prefix(prefix);
        if (!configuration.empty() &&
            !equals_ignore_case(find_configuration_value(configuration, "include-system-site-packages"), "true"))
            return;
        const std::filesystem::path home = to_path(find_configuration_value(configuration, "home"));
        // The user's site directory precedes those of a base installation.
        const std::size_t own_count = home.empty() ? 0 : directories_.size();
        if (!home.empty())
            add_prefix(home.filename() == "bin" ? home.parent_path() : home);
        const std::size_t base_count = directories_.size();
        if (base_count != 0 && !series.empty() && get_python_variable("PYTHONNOUSERSITE").empty()) {
            add_prefix(get_user_base());
            // The layout of Windows.
            add_site_directory(get_user_base() / ("Python" + join(split(series, "."), "")) / "site-packages");
        }
        std::ranges::rotate(std::span(directories_).subspan(own_count),
                            std::span(directories_).subspan(base_count).begin());
    }

    [[nodiscard]] const PathList& get_directories() const { return directories_; }

private:
    void add_prefix(const std::filesystem::path& prefix) {
        for (const char* parent : {"local/lib64", "local/lib", "lib64", "lib"})
            for (const std::filesystem::path& directory : list_matching_entries(prefix / parent, python_pattern_))
                for (const char* name : {"site-packages", "dist-packages"})
                    add_site_directory(directory / name);
        add_site_directory(prefix / "lib/python3/dist-packages");
        add_site_directory(prefix / "Lib/site-packages");
    }

    void add_site_directory(const std::filesystem::path& directory) {
        if (!add_directory(directory))
            return;
        for (const std::filesystem::path& file : list_matching_entries(directory, "*.pth"))
            for (const std::filesystem::path& entry : read_path_file(file).directories)
                add_directory(entry);
    }

    bool add_directory(const std::filesystem::path& directory) {
        std::error_code error;
        const std::filesystem::path canonical = std::filesystem::canonical(directory, error);
        if (error || !std::filesystem::is_directory(canonical, error) || std::ranges::contains(directories_, canonical))
            return false;
        directories_.push_back(canonical);
        return true;
    }

    std::string python_pattern_;
    PathList directories_;
};

} // namespace

bool is_existing_path(const std::filesystem::path& path) {
    std::error_code error;
    return std::filesystem::exists(path, error);
}

std::string read_optional_text(const std::filesystem::path& file) {
    return is_existing_path(file) ? read_text(file, limits::document_bytes) : "";
}

PathList list_matching_entries(const std::filesystem::path& directory, std::string_view pattern) {
    PathList entries;
    if (std::error_code error; std::filesystem::is_directory(directory, error))
        for (const auto& entry : std::filesystem::directory_iterator(directory))
            if (matches_glob(pattern, to_utf8(entry.path().filename())))
                entries.push_back(entry.path());
    std::ranges::sort(entries);
    return entries;
}

PathFile read_path_file(const std::filesystem::path& file) {
    PathFile contents;
    const std::string text = read_optional_text(file);
    for (const std::string_view line : split(text, "\n")) {
        if (line.starts_with("import ") || line.starts_with("import\t"))
            contents.statements.emplace_back(line);
        else if (!line.starts_with('#'))
            contents.directories.push_back(file.parent_path() / to_path(line));
    }
    return contents;
}

std::filesystem::path find_active_environment() {
    for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"})
        if (const std::string value = platform::get_environment_variable(variable).value_or(""); !value.empty())
            return to_path(value);
    const std::string search_path = platform::get_environment_variable("PATH").value_or("");
    for (const std::string_view entry : split(search_path, platform::is_windows ? ";" : ":")) {
        const std::filesystem::path program = to_path(entry) / (platform::is_windows ? "python.exe" : "python3");
        if (!is_existing_path(program))
            continue;
        // The interpreter of a virtual environment is a link to that of its base installation.
        if (const auto prefix = program.parent_path().parent_path(); is_existing_path(prefix / "pyvenv.cfg"))
            return prefix;
        const std::filesystem::path directory = std::filesystem::canonical(program).parent_path();
        return platform::is_windows ? directory : directory.parent_path();
    }
    throw_error("env: no environment is active: VIRTUAL_ENV and CONDA_PREFIX are not set, and PATH has no python3");
}

PathList list_python_path_directories() {
    PathList directories;
    const std::string value = platform::get_environment_variable("PYTHONPATH").value_or("");
    for (const std::string_view entry : split(value, platform::is_windows ? ";" : ":")) {
        std::error_code error;
        const std::filesystem::path directory = std::filesystem::canonical(to_path(entry), error);
        if (!error && std::filesystem::is_directory(directory, error) && !std::ranges::contains(directories, directory))
            directories.push_back(directory);
    }
    return directories;
}

std::filesystem::path find_enclosing_environment(const std::filesystem::path& path) {
    for (auto directory = std::filesystem::absolute(path).lexically_normal(); directory.has_relative_path();
         directory = directory.parent_path())
        if (is_existing_path(directory / "pyvenv.cfg") || is_existing_path(directory / "conda-meta"))
            return directory;
    return {};
}

PathList list_site_directories(const std::filesystem::path& prefix) {
    return SiteDirectoryList(prefix).get_directories();
}

} // namespace gpuprobe
