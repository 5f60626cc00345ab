#include "evaluate/device_code.hpp"

#include "evaluate/measured_code.hpp"
#include "inspect/inspected_file.hpp"
#include "model/device_identity.hpp"
#include "requirements/packages/package_table.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace gpuprobe {
namespace {

std::optional<BinaryFinding> find_host_mismatch(const InspectedFile& file, const Report& report) {
    for (const auto& [fact, binary_value] : {std::pair{"os", file.os}, {"cpu.arch", file.cpu_arch}}) {
        const std::string_view host_value = get_string_fact(report.host, fact);
        // 64-bit x86 systems run 32-bit programs.
        if (binary_value.empty() || host_value == binary_value || (host_value.empty() && report.described) ||
            (host_value == "x86_64" && binary_value == "x86"))
            continue;
        const std::string message_suffix = format_text(" is built for {}, and {} is ", binary_value, fact);
        if (host_value.empty())
            return BinaryFinding{Cause::fact_unknown, Status::unknown, message_suffix + "not known",
                                 "Create a new report on the target machine."};
        return BinaryFinding{Cause::binary_wrong_host, Status::unsupported, message_suffix + std::string(host_value),
                             "Use the build for this system."};
    }
    return std::nullopt;
}

// Whether `root` loads `library` other than through a file that `rule` knows to work without it.
bool requires_library(const Binary& root, const Binary& library, const CoverageRule& rule) {
    const auto has_fallback = [&](const Binary& binary) {
        return has_matching_pattern(rule.optional_for, binary.file.member) ||
               has_matching_pattern(rule.optional_for, binary.file.path);
    };
    const auto get_stem = [](std::string_view path) {
        const std::string_view name = inspection::get_base_name(path);
        return name.substr(0, name.find('.'));
    };
    const auto is_library = [&](std::string_view path) {
        return equals_ignore_case(get_stem(path), get_stem(library.file.member));
    };
    if (rule.optional_for.empty() || root.is_optional || has_fallback(root) ||
        std::ranges::none_of(root.dependencies, [&](const auto& dependency) {
            return !dependency->is_optional && is_library(dependency->file.member);
        }))
        return false;
    return std::ranges::any_of(root.imports, is_library) ||
           std::ranges::none_of(root.dependencies, [&](const auto& dependency) {
               return !is_library(dependency->file.member) && has_fallback(*dependency);
           });
}

std::optional<BinaryFinding> evaluate_with_table(const Binary& binary, std::span<const Binary* const> roots,
                                                 const Report& report, const Device& device,
                                                 std::vector<std::string>& assumptions) {
    const InspectedFile& file = binary.file;
    FileContext context{.allow_partial = binary.allow_partial, .library_version = binary.library_version};
    if (!file.runtime_compiler.empty())
        context.compiler_version = Version::parse(find_loaded_version(binary, file.runtime_compiler));
    std::vector<std::optional<BinaryFinding>> findings;
    for (const CoverageRule* rule : binary.coverage_rules) {
        context.rule = rule;
        auto& finding =
            findings.emplace_back(binary.analyzer->evaluate_file(file, context, report, device, assumptions));
        if (finding && rule != nullptr && rule->is_optional && finding->cause != Cause::binary_driver_too_old &&
            binary.is_loaded_by_other &&
            std::ranges::none_of(roots, [&](const Binary* root) { return requires_library(*root, binary, *rule); }))
            finding->is_warning = true;
    }
    const auto get_status = [](const std::optional<BinaryFinding>& finding) {
        return finding && !finding->is_warning ? finding->status : Status::supported;
    };
    if (std::ranges::all_of(findings,
                            [&](const auto& finding) { return get_status(finding) == get_status(findings.front()); }))
        return findings.front();
    return BinaryFinding{
        Cause::binary_undetermined, Status::unknown,
        format_text(": support for this GPU depends on the version of {}, which this file does not record",
                    file.library),
        "Check it together with the other files of that library."};
}

} // namespace

std::optional<BinaryFinding> evaluate_device_code(const Rules& rules, const Binary& binary,
                                                  std::span<const Binary* const> roots, const Report& report,
                                                  const Device& device, std::vector<std::string>& assumptions) {
    const InspectedFile& file = binary.file;
    if (!file.read_error.empty())
        return BinaryFinding{Cause::binary_unreadable, Status::unknown, " cannot be read: " + file.read_error,
                             file.is_external_link ? "Also check the package that installs the link's target."
                                                   : "Restore the file, or skip it with --exclude.",
                             file.is_external_link};
    if (auto mismatch = find_host_mismatch(file, report))
        return mismatch;
    if (file.api != find_api(device))
        return std::nullopt;
    std::vector<std::string> file_assumptions;
    auto finding = evaluate_measured_code(rules, binary, report, device, [&](const Binary& evaluated) {
        return evaluate_with_table(evaluated, roots, report, device, file_assumptions);
    });
    for (std::string& assumption : file_assumptions)
        if (!std::ranges::contains(assumptions, assumption))
            assumptions.push_back(std::move(assumption));
    return finding;
}

} // namespace gpuprobe
