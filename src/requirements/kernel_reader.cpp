#include "requirements/kernel_reader.hpp"

#include "model/plan.hpp"
#include "platform/binary_file.hpp"
#include "platform/text_file.hpp"
#include "requirements/expression.hpp"
#include "requirements/file_patterns.hpp"
#include "requirements/kernel_run_reader.hpp"
#include "requirements/toml_table.hpp"
#include "support/limits.hpp"

#include <set>

namespace gpuprobe {
namespace {

constexpr auto kernel_keys = std::to_array<std::string_view>(
    {"file", "source", "concatenate", "link", "headers", "exclude", "name", "language", "options", "run", "threads",
     "group", "global_size", "local_size", "args", "constants"});
constexpr auto inline_source_keys = std::to_array<std::string_view>({"source", "name"});
constexpr auto option_keys = std::to_array<std::string_view>({"when", "value"});

std::optional<Language> find_extension_language(const Schema& schema, const std::filesystem::path& file) {
    for (const BackendInfo* backend : schema.get_backends())
        for (const LanguageInfo& info : backend->languages)
            if (equals_ignore_case(to_utf8(file.extension()), info.extension))
                return info.language;
    return std::nullopt;
}

[[noreturn]] void throw_unknown_extension(const Schema& schema, const std::filesystem::path& file) {
    std::vector<std::string_view> extensions;
    for (const BackendInfo* backend : schema.get_backends())
        for (const LanguageInfo& info : backend->languages)
            extensions.push_back(info.extension);
    throw_error("{}: specify the kernel's language, or use one of the file extensions {}", to_utf8(file),
                join(extensions, ", "));
}

// An API's name stands for its first language, and an extension without its dot for any.
std::optional<Language> read_language(const Schema& schema, const TomlTable& table) {
    const toml::node* node = table.find_node("language");
    if (node == nullptr)
        return std::nullopt;
    const std::string text = table.get_string("language");
    std::vector<std::string_view> names;
    for (const BackendInfo* backend : schema.get_backends()) {
        for (const LanguageInfo& info : backend->languages) {
            const std::string_view extension = info.extension.substr(1);
            names.push_back(&info == backend->languages.data() ? get_name(backend->api) : extension);
            if (equals_ignore_case(text, names.back()) || equals_ignore_case(text, extension))
                return info.language;
        }
    }
    throw_error_at(node->source(), format_unknown_name("language", text, names));
}

std::string read_kernel_source(const Schema& schema, const std::filesystem::path& file,
                               std::optional<Language> language) {
    const bool is_binary = language && schema.get_language(*language).second.is_binary;
    return (is_binary ? read_bytes : read_text)(file, limits::kernel_bytes);
}

void read_options(const Schema& schema, const TomlTable& table, Path& path) {
    table.for_each_element("options", [&](const toml::node& node) {
        ConditionalOptions entry{.when = {}, .value = node.value_exact<std::string>().value_or("")};
        if (!node.is_string()) {
            const TomlTable entry_table(node, "an entry of options that is not a string", option_keys);
            entry = {entry_table.get_string("when"), entry_table.get_required_string("value")};
            if (entry_table.find_node("when") != nullptr)
                call_with_location(node, [&] { parse_expression(schema, entry.when); });
        }
        // The order of options is significant.
        if (entry.when.empty() && path.conditional_options.empty())
            path.options += path.options.empty() ? entry.value : " " + entry.value;
        else
            path.conditional_options.push_back(std::move(entry));
    });
}

class KernelListReader {
public:
    KernelListReader(const Schema& schema, const Path& path, std::optional<Language> default_language)
        : schema_(&schema), path_(&path), default_language_(default_language) {}

    void read_entry(const toml::node& node) {
        if (node.is_string()) {
            call_with_location(node, [&] { add_files(node.as_string()->get(), {}, std::nullopt, {}); });
            return;
        }
        const TomlTable table(node, "a kernel that is not a file name", kernel_keys);
        const auto has_key = [&](std::string_view key) { return table.find_node(key) != nullptr; };
        if (std::ranges::count_if(std::span(kernel_keys).first(3), has_key) != 1)
            throw_error_at(node.source(), "a kernel needs exactly one of the keys file, source and concatenate");
        Kernel settings;
        settings.name = table.get_string("name");
        table.for_each_string("options", [&](const std::string& text) {
            settings.options += settings.options.empty() ? text : " " + text;
        });
        read_run_keys(table, path_->base_directory, settings);
        settings.linked_sources = read_sources(table, "link", settings);
        settings.headers = read_sources(table, "headers", settings);
        std::vector<std::string> excluded_patterns;
        table.for_each_string("exclude", [&](const std::string& text) { excluded_patterns.push_back(text); });
        const auto language = read_language(*schema_, table);
        if (has_key("file")) {
            call_with_location(node, [&, pattern = table.get_required_string("file")] {
                add_files(pattern, settings, language, excluded_patterns);
            });
            return;
        }
        if (!excluded_patterns.empty())
            throw_error_at(node.source(), "exclude applies only to a pattern in file");
        const std::vector<LinkedSource> parts =
            has_key("source") ? std::vector{make_inline_source(table)} : read_sources(table, "concatenate", settings);
        call_with_location(node, [&] { add_kernel(parts, std::move(settings), language, false); });
    }

    /// A pattern yields to every entry that names the same file.
    std::vector<Kernel> take_kernels() {
        std::vector<Kernel> kernels;
        for (Entry& entry : entries_)
            if (!entry.is_pattern_match || !named_files_.contains(get_file(entry.file_name)))
                kernels.push_back(std::move(entry.kernel));
        return kernels;
    }

private:
    struct Entry {
        Kernel kernel;
        std::string file_name;
        bool is_pattern_match;
    };

    [[nodiscard]] std::filesystem::path get_file(const std::string& name) const {
        return (path_->base_directory / to_path(name)).lexically_normal();
    }

    LinkedSource read_source_file(const std::string& name, Kernel& kernel,
                                  std::optional<Language> language = {}) const {
        const std::filesystem::path& file = kernel.input_files.emplace_back(path_->base_directory / to_path(name));
        return {name, read_kernel_source(*schema_, file, language), get_absolute_directory(file.parent_path())};
    }

    [[nodiscard]] LinkedSource make_inline_source(const TomlTable& table) const {
        return {"", table.get_required_string("source"), get_absolute_directory(path_->base_directory)};
    }

    std::vector<LinkedSource> read_sources(const TomlTable& table, std::string_view key, Kernel& kernel) {
        std::vector<LinkedSource> sources;
        table.for_each_element(key, [&](const toml::node& node) {
            if (!node.is_string()) {
                const TomlTable entry(node, format_text("an entry of {} that is not a file name", key),
                                      inline_source_keys);
                sources.emplace_back(make_inline_source(entry)).name = entry.get_string("name");
                return;
            }
            call_with_location(node, [&] {
                for (const std::string& name : expand_file_pattern(path_->base_directory, node.as_string()->get())) {
                    count_bytes(sources.emplace_back(read_source_file(name, kernel)).source.size());
                    if (key == "headers")
                        sources.back().name = to_utf8(to_path(name).filename());
                    else
                        named_files_.insert(get_file(name));
                }
            });
        });
        return sources;
    }

    void add_files(const std::string& pattern, const Kernel& settings, std::optional<Language> language,
                   std::span<const std::string> excluded_patterns) {
        std::vector<std::string> names = expand_file_pattern(path_->base_directory, pattern);
        const bool is_pattern = names.front() != pattern;
        for (const std::string& excluded : excluded_patterns)
            if (std::erase_if(names, [&](const std::string& name) {
                    return matches_glob(excluded, name) || matches_glob("*/" + excluded, name);
                }) == 0)
                throw_error("exclude: {} matches no remaining file of {}", excluded, pattern);
        if (names.empty() || (!settings.name.empty() && names.size() > 1))
            throw_error("{} has {}; a kernel needs at least one, and exactly one if it has a name", pattern,
                        format_count(names.size(), "file"));
        if (!is_pattern)
            named_files_.insert(get_file(pattern));
        for (const std::string& name : names) {
            Kernel kernel = settings;
            if (!language && !default_language_ && !find_extension_language(*schema_, to_path(name)))
                throw_unknown_extension(*schema_, path_->base_directory / to_path(name));
            // `link` may be a pattern that matches the kernel's own file.
            std::erase_if(kernel.linked_sources,
                          [&](const LinkedSource& unit) { return get_file(unit.name) == get_file(name); });
            const std::array parts{read_source_file(
                name, kernel, language ? *language : infer_language(std::array{std::string_view(name)}))};
            add_kernel(parts, std::move(kernel), language, is_pattern);
        }
        const auto is_linked = [&](const std::string& name) {
            return std::ranges::any_of(settings.linked_sources,
                                       [&](const LinkedSource& unit) { return get_file(unit.name) == get_file(name); });
        };
        if (is_pattern && std::ranges::all_of(names, is_linked))
            throw_error("link has every file of {}: name one of them in file", pattern);
    }

    void add_kernel(std::span<const LinkedSource> parts, Kernel kernel, std::optional<Language> language,
                    bool is_pattern_match) {
        if (parts.empty())
            throw_error("concatenate must not be empty");
        std::vector<std::string_view> file_names;
        for (const LinkedSource& part : parts)
            if (!part.name.empty())
                file_names.emplace_back(part.name);
        kernel.language = language ? *language : infer_language(file_names);
        kernel.include_directory =
            (file_names.empty() ? parts.front() : *std::ranges::find(parts, file_names.front(), &LinkedSource::name))
                .include_directory;
        if (kernel.name.empty())
            kernel.name = file_names.empty() ? format_text("source {}", entries_.size() + 1) : join(file_names, "+");
        for (const LinkedSource& part : parts)
            append_part(kernel, part, parts.size() > 1);
        count_bytes(kernel.source.size());
        for (const Argument& argument : kernel.arguments)
            count_bytes(argument.input.size() + argument.expected.size());
        for (const LinkedSource& header : kernel.headers)
            count_bytes(header.source.size());
        for (LinkedSource& unit : kernel.linked_sources) {
            count_bytes(unit.source.size());
            if (unit.name.empty())
                unit.name = "linked source";
        }
        entries_.push_back({std::move(kernel), parts.front().name, is_pattern_match});
    }

    // As with the strings of clCreateProgramWithSource, nothing separates the parts. A `#line` keeps the compiler's
    // positions right where it cannot change the meaning.
    void append_part(Kernel& kernel, const LinkedSource& part, bool has_several_parts) const {
        const bool is_line_start =
            kernel.source.empty() || (kernel.source.ends_with('\n') && !trim(kernel.source).ends_with('\\'));
        if (has_several_parts && is_line_start && schema_->get_language(kernel.language).second.is_source)
            kernel.source += format_line_directive(part.name.empty() ? "source" : part.name);
        kernel.source += part.source;
    }

    [[nodiscard]] Language infer_language(std::span<const std::string_view> file_names) const {
        for (const std::string_view name : file_names)
            if (const auto language = find_extension_language(*schema_, to_path(name)))
                return *language;
        if (default_language_)
            return *default_language_;
        if (!path_->api || schema_->get_backend(*path_->api).languages.empty())
            throw_error("specify the kernel's language, or the path's api");
        return schema_->get_backend(*path_->api).languages.front().language;
    }

    // A pattern multiplies the size of the requirement file.
    void count_bytes(std::size_t size) {
        constexpr std::size_t max_total_size = 16 * limits::kernel_bytes;
        if (total_size_ += size; total_size_ > max_total_size)
            throw_error("the sources and arguments of a path's kernels exceed the limit of 1 GiB");
    }

    const Schema* schema_;
    const Path* path_;
    std::optional<Language> default_language_;
    std::vector<Entry> entries_;
    std::set<std::filesystem::path> named_files_;
    std::size_t total_size_ = 0;
};

} // namespace

std::filesystem::path get_absolute_directory(const std::filesystem::path& directory) {
    std::error_code error;
    return std::filesystem::absolute(directory.empty() ? "." : directory, error).lexically_normal();
}

Kernel load_kernel_file(const Schema& schema, const std::filesystem::path& file) {
    const auto language = find_extension_language(schema, file);
    if (!language)
        throw_unknown_extension(schema, file);
    Kernel kernel;
    kernel.name = to_utf8(file.filename());
    kernel.language = *language;
    kernel.source = read_kernel_source(schema, file, language);
    kernel.include_directory = get_absolute_directory(file.parent_path());
    kernel.input_files = {file};
    return kernel;
}

void read_build_keys(const Schema& schema, const TomlTable& table, const TomlTable& defaults, Path& path) {
    const auto select_table = [&](std::string_view key) { return table.find_node(key) != nullptr ? table : defaults; };
    read_options(schema, select_table("options"), path);
    KernelListReader reader(schema, path, read_language(schema, select_table("language")));
    table.for_each_element("kernels", [&](const toml::node& node) { reader.read_entry(node); });
    path.kernels = reader.take_kernels();
    // The default is for the paths that can link.
    const bool can_link = std::ranges::contains(path.kernels, Language::opencl, &Kernel::language);
    if (const TomlTable link_table = can_link ? select_table("link_options") : table;
        link_table.find_node("link_options") != nullptr)
        path.link_options = link_table.get_string("link_options");
}

} // namespace gpuprobe
