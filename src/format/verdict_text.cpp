#include "format/verdict_text.hpp"

#include "model/names.hpp"

#include <algorithm>
#include <set>
#include <tuple>

namespace gpuprobe {
namespace {

void add_line(std::string& text, std::string_view heading, std::string_view content, bool is_multiline = false) {
    if (content.empty())
        return;
    std::string lines = escape_control_characters(content, is_multiline);
    replace_all(lines, "\n", "\n" + std::string(12, ' '));
    text += format_text("  {:<10}{}\n", heading, lines);
}

std::string format_device_name(const DeviceRef& device) {
    return device.name.empty() ? device.id : format_text("{} ({})", device.id, device.name);
}

} // namespace

std::string format_device_paragraph(const Verdict& verdict) {
    std::vector<std::vector<std::string>> rows;
    for (const DevicePath& entry : verdict.get_device_paths())
        rows.push_back({format_device_name(entry.device),
                        entry.path.empty() ? std::string(get_name(entry.status)) : "path " + entry.path});
    const std::string text = format_table(rows, "  ");
    rows.clear();
    for (const FeatureVerdict& feature : verdict.get_features()) {
        std::string result(get_name(feature.status));
        if (const auto cause = std::ranges::find(feature.reasons, feature.status, &Reason::status);
            cause != feature.reasons.end())
            result +=
                ": " + (cause->message.empty() ? truncate_text(cause->found.substr(0, cause->found.find('\n')), 200)
                                               : cause->message);
        rows.push_back(
            {"feature " + feature.name, feature.device.empty() ? "host" : feature.device, std::move(result)});
    }
    return text + format_table(rows, "  ");
}

std::string explain_reason(const Reason& reason, std::string_view kind) {
    std::vector<std::string> subjects;
    if (!reason.path.empty() && reason.path != "default")
        subjects.push_back("path " + reason.path);
    if (!reason.package.empty())
        subjects.push_back(reason.package);
    if (!reason.device.empty())
        subjects.push_back(reason.device);
    std::string text =
        format_text("\n{}{}{}\n", kind, subjects.empty() ? "" : ": ", escape_control_characters(join(subjects, ", ")));
    add_line(text, "message", reason.message);
    add_line(text, "required", reason.requirement);
    // Only a measurement has a compiler log. Any other newline comes from a name.
    add_line(text, "found", reason.found, reason.evidence == Evidence::measured);
    add_line(text, "evidence",
             format_text("{}{}{}", get_name(reason.evidence), reason.code.empty() ? "" : ", " + reason.code,
                         reason.source.empty() ? "" : ", " + reason.source));
    add_line(text, "remedy", reason.remedy);
    if (reason.status == Status::unknown)
        add_line(text, "retry", reason.retry ? "trying again can help" : "trying again will not help");
    return text;
}

std::string format_labeled_line(std::string_view heading, std::string_view content) {
    return format_text("  {:<9} {}\n", heading, escape_control_characters(content));
}

std::string describe_package_status(Status status) {
    return std::string(status == Status::supported ? "works" : get_name(status));
}

std::string format_package_paragraph(std::span<const PackageVerdict> packages) {
    std::vector<std::vector<std::string>> rows;
    for (const PackageVerdict& package : packages)
        rows.push_back({package.name, package.version, describe_package_status(package.status)});
    return format_table(rows, "  ");
}

std::vector<std::string> merge_assumptions(std::span<const std::string> assumptions) {
    constexpr std::string_view library_suffix = " is installed";
    constexpr std::string_view runtime_prefix = "the C and C++ runtime is installed: ";
    std::set<std::string_view> libraries;
    std::set<std::string_view> runtime_libraries;
    std::vector<std::string> merged;
    for (const std::string_view assumption : assumptions) {
        if (assumption.starts_with(runtime_prefix)) {
            for (const std::string_view name : split(assumption.substr(runtime_prefix.size()), ","))
                runtime_libraries.insert(name);
        } else if (const std::string_view name = assumption.substr(0, assumption.find(' '));
                   assumption.substr(name.size()) == library_suffix) {
            libraries.insert(name);
        } else {
            merged.emplace_back(assumption);
        }
    }
    // These come first, because a summary omits the last lines of a long section.
    if (!runtime_libraries.empty())
        merged.insert(merged.begin(), format_text("{}{}", runtime_prefix, join(runtime_libraries, ", ")));
    if (!libraries.empty())
        merged.insert(merged.begin(), libraries.size() == 1
                                          ? format_text("{}{}", *libraries.begin(), library_suffix)
                                          : "these libraries are installed: " + join(libraries, ", "));
    return merged;
}

std::vector<Reason> remove_duplicate_reasons(std::vector<Reason> reasons) {
    if (reasons.size() < 2)
        return reasons;
    const auto get_fields = [](const Reason& reason) {
        return std::tie(reason.path, reason.package, reason.device, reason.status, reason.code, reason.requirement,
                        reason.found, reason.remedy, reason.evidence, reason.source);
    };
    std::set<decltype(get_fields(reasons.front()))> keys;
    std::vector<Reason> distinct_reasons;
    for (const Reason& reason : reasons)
        if (keys.insert(get_fields(reason)).second)
            distinct_reasons.push_back(reason);
    return distinct_reasons;
}

std::string format_assumption_paragraph(std::span<const std::string> assumptions) {
    std::string text = assumptions.empty() ? "" : "\n";
    for (const std::string& assumption : merge_assumptions(assumptions))
        text += format_labeled_line("assumes", assumption);
    return text;
}

std::string format_verdict_line(const Verdict& verdict) {
    std::string summary(get_name(verdict.status()));
    std::vector<std::string> names;
    std::ranges::transform(verdict.devices(), std::back_inserter(names), format_device_name);
    const bool has_one_path = verdict.path() != "default" && (verdict.get_device_paths().empty() || names.empty());
    if (verdict)
        summary += format_text(": {}{}", has_one_path ? format_text("path {} ", verdict.path()) : "",
                               names.empty() ? "without a device" : "on " + join(names, ", "));
    if (!verdict.machine().empty())
        summary += format_text(" [{}]", verdict.machine());
    if (const auto age = verdict.cache_age())
        summary += format_text(" (cached, measured {} s ago)", *age);
    return escape_control_characters(summary) + "\n";
}

std::string Verdict::explain() const {
    std::string text =
        format_verdict_line(*this) + format_device_paragraph(*this) + format_package_paragraph(get_packages());
    for (const Reason& reason : remove_duplicate_reasons(reasons()))
        text += explain_reason(reason, *this ? "skipped" : "reason");
    for (const Reason& warning : remove_duplicate_reasons(warnings()))
        text += explain_reason(warning, "warning");
    return text + format_assumption_paragraph(get_assumptions());
}

std::string terminate_sentence(std::string text) {
    if (!text.empty() && static_cast<unsigned char>(text.back()) < 0x80 &&
        !std::string_view(".!?").contains(text.back()))
        text += '.';
    return text;
}

} // namespace gpuprobe
