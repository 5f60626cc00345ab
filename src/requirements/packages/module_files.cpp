// The files of Python modules that no RECORD lists.
#include "requirements/packages/module_files.hpp"

#include "inspect/inspected_file.hpp"
#include "requirements/packages/site_directories.hpp"
#include "support/generic_path.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

namespace gpuprobe {
namespace {

// Those of setuptools and meson-python.
bool is_known_import_hook(const std::string& statement) {
    return statement.starts_with("import __editable__") || statement.contains("_editable_loader");
}

// The strings in a line that Python's `repr` has written.
std::vector<std::string> parse_string_literals(std::string_view line) {
    std::vector<std::string> literals;
    for (std::size_t index = line.find_first_of("'\""); index < line.size();
         index = line.find_first_of("'\"", index + 1)) {
        const char quote = line[index];
        std::string& literal = literals.emplace_back();
        for (++index; index < line.size() && line[index] != quote; ++index) {
            if (line[index] == '\\' && index + 1 < line.size())
                ++index;
            literal += line[index];
        }
    }
    return literals;
}

// The values in setuptools' line `MAPPING: dict[str, str] = {'name': '/source/name'}`.
PathList read_finder_mapping(const std::filesystem::path& file) {
    const std::string text = read_optional_text(file);
    const std::string_view line = std::string_view(text).substr(std::min(text.find("\nMAPPING"), text.size()));
    const std::vector<std::string> literals = parse_string_literals(line.substr(0, line.find('\n', 1)));
    PathList modules;
    for (std::size_t index = 1; index < literals.size(); index += 2)
        modules.push_back(to_path(literals[index]));
    return modules;
}

// A project's root also has build directories and tests, so other packages count only if none has a declared name.
PathList find_directory_modules(const std::filesystem::path& directory, const std::vector<std::string>& names) {
    PathList declared;
    PathList packages;
    for (const std::filesystem::path& entry : list_matching_entries(directory, "*")) {
        const std::string file_name = to_utf8(entry.filename());
        const std::string name = file_name.substr(0, file_name.find('.'));
        if (entry.extension() == ".egg-info" || name.empty())
            continue;
        if (std::ranges::any_of(names, [&](const std::string& other) { return equals_ignore_case(name, other); }))
            declared.push_back(directory / to_path(name));
        else if (is_existing_path(entry / "__init__.py"))
            packages.push_back(entry);
    }
    return declared.empty() ? packages : declared;
}

// meson-python's loader has its build directory as an argument, on a line of its own. The install plan there maps
// source files, directories and build outputs to their destinations.
PathList read_meson_install_plan(const std::filesystem::path& loader) {
    const std::string text = read_optional_text(loader);
    PathList sources;
    for (const std::string_view line : split(text, "\n")) {
        const std::vector<std::string> literals = parse_string_literals(line);
        if (literals.size() != 1 || !to_path(literals.front()).is_absolute())
            continue;
        const auto plan = nlohmann::ordered_json::parse(
            read_optional_text(to_path(literals.front()) / "meson-info/intro-install_plan.json"), nullptr, false);
        for (const auto& category : plan)
            for (const auto& entry : category.items())
                if (entry.value().contains("destination") &&
                    matches_glob("*{py_*lib}*", entry.value().at("destination").dump()))
                    sources.push_back(to_path(entry.key()));
    }
    return sources;
}

// `source` itself, or the files below it.
PathList list_source_files(const std::filesystem::path& source) {
    if (!std::filesystem::is_directory(source))
        return {source};
    return {std::filesystem::recursive_directory_iterator(source), std::filesystem::recursive_directory_iterator()};
}

} // namespace

// A source tree keeps the extension modules of every Python that has built it: `_C.cpython-310-x86_64-linux-gnu.so`.
bool is_for_other_python(std::string_view file, const std::filesystem::path& site_directory) {
    constexpr std::string_view prefix = "python3.";
    const std::string directory = to_utf8(site_directory.parent_path().filename());
    return directory.starts_with(prefix) && file.contains(".cpython-3") &&
           !file.contains(format_text(".cpython-3{}-", directory.substr(prefix.size()))) &&
           !file.contains(format_text(".cpython-3{}m-", directory.substr(prefix.size())));
}

bool is_library_file_name(std::string_view member) {
    const std::string_view name = inspection::get_base_name(member);
    const std::size_t suffix = name.rfind(".so.");
    return name.ends_with(".so") || name.ends_with(".dll") || name.ends_with(".pyd") ||
           (suffix != std::string_view::npos &&
            name.find_first_not_of("0123456789.", suffix + 4) == std::string_view::npos);
}

std::filesystem::path find_module_file(const std::filesystem::path& root, std::string_view name) {
    for (const char* suffix : {"/__init__.py", ".py", ".so", ".abi3.so", ".pyd"})
        if (auto file = root / to_path(format_text("{}{}", name, suffix)); is_existing_path(file))
            return file;
    return {};
}

std::vector<std::string> list_top_level_modules(const std::filesystem::path& location, std::string package_name) {
    std::string text = read_optional_text(location / "top_level.txt");
    replace_all(package_name, "-", "_");
    if (trim(text).empty())
        text = std::move(package_name);
    std::vector<std::string> names;
    for (const std::string_view name : split(text, "\n"))
        if (name.find_first_of("./\\") == std::string_view::npos)
            names.emplace_back(name);
    return names;
}

std::vector<std::string> list_module_files(const std::filesystem::path& root, std::string_view name) {
    std::vector<std::string> files;
    for (const std::filesystem::path& file : list_matching_entries(root, format_text("{}.*", name)))
        if (file.extension() == ".py" || file.extension() == ".pyc" || is_library_file_name(to_utf8(file.filename())))
            files.push_back(to_utf8(file.filename()));
    for (const std::string& directory : {std::string(name), format_text("{}.libs", name)})
        if (std::error_code error; std::filesystem::is_directory(root / to_path(directory), error))
            for (const auto& entry : std::filesystem::recursive_directory_iterator(root / to_path(directory)))
                files.push_back(to_generic_utf8(entry.path().lexically_relative(root)));
    return files;
}

EditableFiles list_editable_files(const std::filesystem::path& location, const PackageMetadata& metadata) try {
    const std::filesystem::path site_directory = location.parent_path();
    const std::vector<std::string> names = list_top_level_modules(location, metadata.name);
    EditableFiles result;
    PathList modules;
    PathList sources;
    for (const std::string& file : metadata.files) {
        if (file.ends_with("_editable_loader.py"))
            append_range(sources, read_meson_install_plan(site_directory / to_path(file)));
        if (file.starts_with("__editable__") && file.ends_with("_finder.py"))
            append_range(modules, read_finder_mapping(site_directory / to_path(file)));
        if (!file.ends_with(".pth") || file.contains('/'))
            continue;
        const PathFile path_file = read_path_file(site_directory / to_path(file));
        for (const std::filesystem::path& directory : path_file.directories)
            append_range(modules, find_directory_modules(directory, names));
        result.is_complete = result.is_complete && std::ranges::all_of(path_file.statements, is_known_import_hook);
    }
    std::set<std::string> files;
    for (const std::filesystem::path& module : modules) {
        const std::filesystem::path root = std::filesystem::weakly_canonical(module.parent_path());
        const std::vector<std::string> members = list_module_files(root, to_utf8(module.filename()));
        result.is_complete = result.is_complete && !members.empty();
        for (const std::string& member : members)
            if (!is_for_other_python(member, site_directory))
                files.insert(to_generic_utf8(root / to_path(member)));
    }
    for (const std::filesystem::path& source : sources) {
        result.is_complete = result.is_complete && is_existing_path(source);
        for (const std::filesystem::path& file : list_source_files(source))
            files.insert(to_generic_utf8(file));
    }
    result.is_complete = result.is_complete && !files.empty();
    result.files.assign(files.begin(), files.end());
    return result;
} catch (const std::filesystem::filesystem_error&) {
    // A source tree may belong to another user, which must not prevent the verdicts of the other packages.
    return {.files = {}, .is_complete = false};
}

} // namespace gpuprobe
