#include "requirements/kernel_trials.hpp"

#include "backend/missing_include.hpp"
#include "requirements/includes.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace gpuprobe {
namespace {

void validate_sizes(const Kernel& kernel) {
    constexpr std::size_t max_thread_count = 1U << 30U;
    const std::vector<std::size_t> global_size = get_global_size(kernel);
    const std::vector<std::size_t> local_size = get_local_size(kernel);
    if (global_size.size() > 3 || (!local_size.empty() && local_size.size() != global_size.size()))
        throw_error("kernel {}: global_size must have 1 to 3 dimensions, and local_size the same number", kernel.name);
    std::size_t thread_count = 1;
    for (std::size_t index = 0; index < global_size.size(); ++index) {
        const std::size_t size = global_size[index];
        const std::size_t group_size = local_size.empty() ? 1 : local_size[index];
        if (size == 0 || size > max_thread_count / thread_count || group_size == 0 || size % group_size != 0)
            throw_error(
                "kernel {}: threads (global_size) must be from 1 to {} in total, and a multiple of group (local_size)",
                kernel.name, max_thread_count);
        thread_count *= size;
    }
}

bool is_valid_argument(const Argument& argument) {
    const bool has_data = !argument.input.empty() || !argument.expected.empty();
    if (argument.local_bytes != 0)
        return !has_data && !argument.scalar && argument.local_bytes <= std::uint64_t{1} << 40U;
    const std::size_t element_size = get_element_size(argument.element);
    return has_data && argument.input.size() % element_size == 0 && argument.expected.size() % element_size == 0 &&
           (!argument.scalar || argument.expected.empty());
}

void validate_run(const Kernel& kernel) {
    if (kernel.run.empty()) {
        if (!kernel.arguments.empty() || !kernel.global_size.empty() || !kernel.local_size.empty())
            throw_error("kernel {} has args, global_size or local_size, but no run (the function name)", kernel.name);
        return;
    }
    validate_sizes(kernel);
    if (const auto invalid = std::ranges::find_if_not(kernel.arguments, is_valid_argument);
        invalid != kernel.arguments.end())
        throw_error("kernel {}: argument {} must be a scalar value, a buffer with a whole number of elements, or at "
                    "most 1 TiB of local memory",
                    kernel.name, invalid - kernel.arguments.begin());
    if (std::ranges::all_of(kernel.arguments, [](const Argument& argument) { return argument.expected.empty(); }))
        throw_error("kernel {}: specify the expected output (expect) of at least one argument", kernel.name);
}

void add_option_rules(Rules& rules, const Path& path) {
    for (const ConditionalOptions& entry : path.conditional_options) {
        OptionRule& rule = rules.option_rules.emplace_back();
        rule.options.append(entry.value, path.base_directory);
        if (!entry.when.empty())
            rule.when = {entry.when, parse_expression(*rules.registry->schema, entry.when)};
    }
}

} // namespace

void validate_kernels(const Schema& schema, const Path& path) {
    for (const ConditionalOptions& entry : path.conditional_options)
        if (!entry.when.empty())
            parse_expression(schema, entry.when);
    if (path.link_options && path.kernels.empty())
        throw_error("link_options requires kernels");
    for (const Kernel& kernel : path.kernels) {
        validate_run(kernel);
        if (kernel.language != Language::opencl && (path.link_options || !kernel.headers.empty()))
            throw_error("kernel {}: link_options and headers are only valid for OpenCL", kernel.name);
        if (kernel.language == Language::spirv && !kernel.linked_sources.empty())
            throw_error("kernel {}: link is only valid for OpenCL, CUDA and PTX", kernel.name);
        if (kernel.language != Language::spirv && kernel.constants)
            throw_error("kernel {}: constants is only valid for SPIR-V", kernel.name);
        if (std::ranges::contains(kernel.headers, "", &LinkedSource::name))
            throw_error("kernel {}: each entry of headers needs a name", kernel.name);
        if (!schema.get_language(kernel.language).second.is_source && !trim(kernel.options).empty())
            throw_error("kernel {} is loaded and not compiled, so it takes no options", kernel.name);
        if (const auto validate_code = schema.get_language(kernel.language).second.validate_kernel)
            validate_code(kernel);
    }
}

void add_kernel_trials(Rules& rules, const Path& path) {
    const Schema& schema = *rules.registry->schema;
    add_option_rules(rules, path);
    const bool compiles_probes = rules.apis.size() == 1 && schema.get_backend(rules.apis.front()).compiles_probes();
    if (compiles_probes && (!rules.probe_options.text.empty() || !rules.option_rules.empty()))
        rules.trials.push_back(Task::make_probe_task(launch_probe, rules.probe_options));
    rules.kernel_options =
        compiles_probes ? rules.probe_options : BuildOptions().append(path.options, path.base_directory);
    // Includes are scanned once, under every option that any device can get.
    BuildOptions conditional_options;
    for (const OptionRule& rule : rules.option_rules)
        conditional_options.append(rule.options);
    IncludeScanner scanner(std::ranges::any_of(conditional_options.resolved, &CompilerOption::is_include));
    for (const Kernel& kernel : path.kernels) {
        const LanguageInfo language = schema.get_language(kernel.language).second;
        if (!language.is_source) {
            rules.trials.push_back(Task::make_kernel_task(kernel, {}, {}));
            continue;
        }
        const KernelBuild build{BuildOptions().append(kernel.options, path.base_directory), path.link_options};
        const IncludedFiles included = scanner.scan_kernel(
            kernel, BuildOptions(rules.kernel_options).append(conditional_options).append(build.own_options));
        // A path that `--api` excludes does not get `--cl-options`.
        if (!included.missing_name.empty() && !rules.apis.empty())
            throw_error("kernel {}: {}", kernel.name, format_missing_include(included.missing_name));
        rules.trials.push_back(Task::make_kernel_task(kernel, included, rules.kernel_options,
                                                      language.uses_library_path ? rules.library_key : "", build));
    }
}

std::string compute_build_condition_key(const Rules& rules) {
    if (rules.option_rules.empty() && !std::ranges::contains(rules.trials, TaskKind::kernel, &Task::kind))
        return {};
    std::string key;
    for (const Condition& condition : rules.require)
        key += format_text("require {}\n", condition.text);
    for (const LibraryIssue& entry : rules.library_issues)
        key += format_text("issue {} {} {} {} {} {}\n", entry.use, entry.issue->when_text, entry.issue->warn,
                           entry.issue->miscompile, entry.issue->only_if_known, entry.version_affected == Truth::yes);
    for (const OptionRule& rule : rules.option_rules)
        key += format_text("when {}: {}\n", rule.when ? rule.when->text : "", rule.options.text);
    return key;
}

} // namespace gpuprobe
