#include "model/plan.hpp"

#include "model/names.hpp"
#include "model/probes.hpp"
#include "support/quantity.hpp"
#include "support/ranges.hpp"

#include <algorithm>
#include <charconv>

namespace gpuprobe {
namespace {

std::string_view get_trial_kind(TaskKind kind) {
    constexpr auto names = std::to_array({"probe", "kernel", "allocate", "allocate", "load"});
    return names.at(std::to_underlying(kind));
}

std::vector<std::string> tokenize_options(std::string_view options) {
    std::vector<std::string> tokens(1);
    bool is_quoted = false;
    for (const char character : options) {
        is_quoted = is_quoted != (character == '"');
        if (is_quoted || !std::string_view(" \t\r\n").contains(character))
            tokens.back() += character;
        else if (!tokens.back().empty())
            tokens.emplace_back();
    }
    if (tokens.back().empty())
        tokens.pop_back();
    return tokens;
}

// Calls `visit` with each token, and the offset of its macro value or npos.
void for_each_option_token(std::string_view options,
                           const std::function<void(const std::string&, std::size_t)>& visit) {
    bool is_definition = false;
    for (const std::string& token : tokenize_options(options)) {
        constexpr std::string_view long_form = "--define-macro=";
        const std::size_t start = token.starts_with(long_form) ? long_form.size() : 0;
        const bool has_value = is_definition || start != 0 || token.starts_with("-D") || token.starts_with("\"-D");
        const std::size_t equals_offset = has_value ? token.find('=', start) : std::string::npos;
        visit(token, equals_offset == std::string::npos ? equals_offset : equals_offset + 1);
        is_definition = token == "-D" || token == "--define-macro";
    }
}

// Saved reports are matched by this hash, so its input must never change.
std::string compute_trial_hash(const Task& task, std::string content) {
    replace_all(content, "\r\n", "\n");
    replace_all(content, "\xEF\xBB\xBF", "");
    return compute_content_hash(format_text("{}\n{}\n{}", get_trial_kind(task.kind), task.options, content));
}

// Formatting libraries disagree on when to use an exponent; the standard defines this form.
std::string format_shortest(double value) {
    std::array<char, 32> text{};
    return {text.data(), std::to_chars(text.data(), std::to_address(text.end()), value).ptr};
}

std::string serialize_launch(const Kernel& kernel) {
    if (kernel.run.empty())
        return {};
    std::string text = format_text("{} {} {}", kernel.run, kernel.threads, kernel.group);
    for (const Argument& argument : kernel.arguments)
        text += format_text(" {} {} {} {} {}", get_name(argument.element), argument.scalar,
                            format_shortest(argument.tolerance),
                            compute_content_hash(std::string(argument.input.begin(), argument.input.end())),
                            compute_content_hash(std::string(argument.expected.begin(), argument.expected.end())));
    for (std::size_t index = 0; index < kernel.arguments.size(); ++index)
        if (kernel.arguments[index].local_bytes != 0)
            text += format_text(" local_bytes[{}]={}", index, kernel.arguments[index].local_bytes);
    for (const auto& [name, sizes] : {std::pair{"global", &kernel.global_size}, {"local", &kernel.local_size}})
        for (const std::size_t size : *sizes)
            text += format_text(" {}={}", name, size);
    return text;
}

std::string serialize_link_step(const Task& task, const Kernel& kernel) {
    std::string text = task.links_separately ? format_text("\nlink {}\n", task.link_options) : "";
    for (const LinkedSource& unit : kernel.linked_sources)
        text += format_text("\nlinked source\n{}", unit.source);
    for (const LinkedSource& header : kernel.headers)
        text += format_text("\nheader {}\n{}", header.name, header.source);
    return text;
}

std::string serialize_constants(const Kernel& kernel) {
    if (!kernel.constants)
        return {};
    std::string text = "\nconstants";
    for (const auto& [id, value] : *kernel.constants)
        text += format_text(" {}={}", id, format_shortest(value));
    return text;
}

// `Task::options` has the link options too, because reports are redacted by the macro values in it.
void assign_kernel_options(Task& task, BuildOptions options) {
    task.compiler_options = options.append(task.own_options).resolved;
    task.options = options.append(task.link_options).text;
}

} // namespace

BuildOptions& BuildOptions::append(std::string_view options, const std::filesystem::path& base_directory) {
    text = join(tokenize_options(format_text("{} {}", text, options)), " ");
    for (CompilerOption& option : split_options(options)) {
        if (std::error_code error; option.is_include) {
            if (to_path(option.text).is_relative())
                option.base_directory = to_utf8(std::filesystem::absolute(base_directory / ".", error).parent_path());
            option.text = to_utf8(std::filesystem::absolute(base_directory / to_path(option.text), error));
        }
        resolved.push_back(std::move(option));
    }
    return *this;
}

BuildOptions& BuildOptions::append(const BuildOptions& other) {
    text += text.empty() || other.text.empty() ? other.text : " " + other.text;
    append_range(resolved, other.resolved);
    return *this;
}

Task Task::make_probe_task(std::string_view name, const BuildOptions& options, std::string_view library_key) {
    Task task;
    task.name = name;
    task.options = options.text;
    task.compiler_options = options.resolved;

    if (!task.options.empty() || !library_key.empty())
        task.hash = compute_trial_hash(task, task.name + std::string(library_key));
    // A probe includes nothing, unless an option forces an include.
    if (std::ranges::any_of(options.resolved, [](const CompilerOption& option) {
            return !option.is_include && (option.text.starts_with("-i") || option.text.starts_with('@'));
        }))
        task.reuse = Reuse::never;
    return task;
}

Task Task::make_kernel_task(Kernel kernel, const IncludedFiles& included, const BuildOptions& options,
                            std::string_view library_key, const KernelBuild& build) {
    Task task;
    task.kind = TaskKind::kernel;
    task.name = kernel.name;
    task.own_options = build.own_options;
    task.links_separately = build.link_options || !kernel.linked_sources.empty() || !kernel.headers.empty();
    task.link_options = build.link_options.value_or("");
    assign_kernel_options(task, options);
    task.hash = compute_trial_hash(
        task, format_text("{} {}\n{}{}{}{}", static_cast<int>(kernel.language), serialize_launch(kernel), kernel.source,
                          included.text, library_key, serialize_link_step(task, kernel) + serialize_constants(kernel)));
    task.reuse = included.reuse;
    task.kernel = std::move(kernel);
    return task;
}

void Task::replace_path_options(const BuildOptions& path_options) {
    assign_kernel_options(*this, path_options);
    hash = compute_trial_hash(*this, hash);
}

Task Task::make_allocation_task(TaskKind kind, std::int64_t bytes) {
    Task task;
    task.kind = kind;
    const std::string_view memory = kind == TaskKind::pinned_memory ? "pinned" : "device";
    task.name = format_text("{} of {} memory", format_size(bytes), memory);
    task.hash = compute_trial_hash(task, format_text("{} {}", memory, bytes));
    task.bytes = bytes;
    return task;
}

Task Task::make_library_task(VendorFile library) {
    Task task = make_probe_task(library.name, {}, library.key);
    task.library = std::move(library);
    return task;
}

Task Task::make_device_code_task(FileRange sample, std::uint64_t content_hash) {
    Task task;
    task.kind = TaskKind::device_code;
    task.name = to_utf8(sample.path.filename());
    task.hash = compute_trial_hash(task, std::to_string(content_hash));
    task.code_sample = std::move(sample);
    return task;
}

bool Task::is_launch() const {
    return hash.empty() && name == launch_probe;
}

const Result* Task::find_result(const Device& device) const {
    if (hash.empty()) {
        const auto entry = device.probes.find(name);
        return entry == device.probes.end() ? nullptr : &entry->second;
    }
    const auto entry = std::ranges::find(device.trials, hash, &Trial::hash);
    return entry == device.trials.end() ? nullptr : &entry->result;
}

void Task::record_result(Device& device, Result result) const {
    if (hash.empty()) {
        device.probes.insert_or_assign(name, std::move(result));
        return;
    }
    std::erase_if(device.trials, [this](const Trial& trial) { return trial.hash == hash; });
    device.trials.push_back({std::string(get_trial_kind(kind)), name, options, hash, std::move(result)});
}

void Plan::add_fact(const FactInfo& fact) {
    facts.insert(fact.name);
    sources.insert(fact.source);
    if (fact.source == FactSource::health)
        sources.insert(FactSource::nvml);
}

std::vector<CompilerOption> split_options(std::string_view options) {
    std::vector<CompilerOption> result;
    std::string pending_flag;
    for (std::string token : tokenize_options(options)) {
        if (token == "-I" || token == "--include-path") {
            pending_flag = token + " ";
            continue;
        }
        bool is_include = !pending_flag.empty();
        const std::string spelling = std::exchange(pending_flag, "") + token;
        for (const std::string_view prefix : {"-I", "--include-path="}) {
            if (!is_include && token.starts_with(prefix)) {
                token.erase(0, prefix.size());
                is_include = true;
            }
        }
        if (is_include)
            std::erase(token, '"');
        result.push_back({std::move(token), is_include, is_include ? spelling : ""});
    }
    if (!pending_flag.empty())
        result.push_back({"-I", false});
    return result;
}

std::string format_line_directive(std::string_view name) {
    std::string text = escape_control_characters(name);
    std::ranges::replace_if(text, [](char letter) { return letter == '\\' || letter == '"'; }, '/');
    return format_text("#line 1 \"{}\"\n", text);
}

std::string format_options(std::span<const CompilerOption> options) {
    std::vector<std::string_view> tokens;
    for (const CompilerOption& option : options)
        tokens.emplace_back(option.is_include ? option.spelling : option.text);
    return join(tokens, " ");
}

std::vector<std::string> get_macro_values(std::string_view options) {
    std::vector<std::string> values;
    for_each_option_token(options, [&](const std::string& token, std::size_t offset) {
        if (offset != std::string::npos)
            values.push_back(token.substr(offset));
    });
    return values;
}

std::string redact_macro_values(std::string_view options) {
    std::vector<std::string> tokens;
    for_each_option_token(options, [&](const std::string& token, std::size_t offset) {
        tokens.push_back(offset == std::string::npos ? token : token.substr(0, offset) + "<redacted>");
    });
    return join(tokens, " ");
}

std::string get_toolkit_fact_name(std::string_view name, std::string_view library_key) {
    return library_key.empty() ? std::string(name) : format_text("{}@{}", name, library_key);
}

std::vector<std::size_t> get_global_size(const Kernel& kernel) {
    return kernel.global_size.empty() ? std::vector{kernel.threads} : kernel.global_size;
}

std::vector<std::size_t> get_local_size(const Kernel& kernel) {
    return kernel.local_size.empty() && kernel.group != 0 ? std::vector{kernel.group} : kernel.local_size;
}

std::size_t get_element_size(Element element) {
    constexpr auto sizes = std::to_array<std::size_t>({1, 1, 2, 2, 4, 4, 8, 8, 4, 8});
    return sizes.at(std::to_underlying(element));
}

} // namespace gpuprobe
