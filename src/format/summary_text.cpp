#include "format/summary_text.hpp"

#include "format/verdict_text.hpp"
#include "model/names.hpp"

#include <algorithm>
#include <set>

namespace gpuprobe {
namespace {

using SummaryLines = std::vector<std::string>;

constexpr std::size_t max_summary_line_count = 40;
constexpr std::size_t max_paragraph_count = 3;
constexpr std::size_t max_member_text_size = 240;

// The requirement and the finding of such a reason list the members that have the cause, which differ by GPU.
bool is_member_reason(const Reason& reason) {
    return reason.code.starts_with("binary.") || reason.cause == Cause::library_gpu_unsupported;
}

// Replaces a list of four or more variants after "loads ", such as "a.so or b.so or c.so or d.so", by two examples.
std::string shorten_variant_list(std::string text) {
    constexpr std::string_view prefix = " loads ";
    constexpr std::string_view separator = " or ";
    constexpr std::size_t max_variant_count = 3;
    if (!text.contains(prefix))
        return text;
    const std::size_t start = text.find(prefix) + prefix.size();
    const std::size_t first_end = text.find(' ', start);
    std::size_t last_start = start;
    std::size_t variant_count = 1;
    for (std::size_t end = first_end;
         end != std::string::npos && std::string_view(text).substr(end).starts_with(separator);
         end = text.find(' ', last_start)) {
        last_start = end + separator.size();
        ++variant_count;
    }
    if (variant_count > max_variant_count)
        text.replace(
            start, last_start - start,
            format_text("one of {} variants, such as {} or ", variant_count, text.substr(start, first_end - start)));
    return text;
}

// The `requirement` of a member reason is "a.so, b.so run on ..." or "a.so, b.so, and 8 more (10 in total) run on ...",
// and `found` has the findings of the first members, in that order. Returns the first finding and the member count.
std::string shorten_member_findings(const Reason& reason) {
    const std::string_view list = std::string_view(reason.requirement).substr(0, reason.requirement.rfind(" run on "));
    const std::vector<std::string_view> names = split(list, ",");
    const std::size_t first_size =
        names.size() < 2 ? std::string::npos : reason.found.find(format_text("; {}", names[1]));
    if (reason.found.size() <= max_member_text_size || first_size == std::string::npos)
        return truncate_text(reason.found, max_member_text_size);
    std::size_t member_count = names.size();
    if (names.back().ends_with(" in total)"))
        member_count = to_number<std::size_t>(split(names.back().substr(names.back().rfind('(') + 1), " ").front())
                           .value_or(member_count);
    return format_text("{}; likewise {}", truncate_text(reason.found.substr(0, first_size), max_member_text_size),
                       format_count(member_count - 1, "other file"));
}

bool has_long_member_list(const Reason& reason) {
    if (reason.cause == Cause::package_variant_required)
        return shorten_variant_list(reason.found) != reason.found;
    return is_member_reason(reason) &&
           (reason.found.size() > 2 * max_member_text_size || reason.requirement.size() > max_member_text_size);
}

bool has_long_variant_list(std::span<const std::string> assumptions) {
    return std::ranges::any_of(assumptions, [](const std::string& text) { return shorten_variant_list(text) != text; });
}

std::size_t count_lines(std::string_view text) {
    return static_cast<std::size_t>(std::ranges::count(text, '\n'));
}

struct CauseLine {
    std::string_view heading;
    const Reason* reason;
    std::string location; ///< The devices or machines that have the cause.
};

std::string format_cause(const Reason& reason) {
    constexpr std::size_t max_finding_size = 800;
    Reason shown = reason;
    // Only a measurement has a compiler log. Any other newline comes from a name, and is escaped.
    if (reason.evidence == Evidence::measured)
        shown.found = join(split(reason.found, "\n"), " ");
    if (reason.cause == Cause::package_variant_required) {
        shown.found = shorten_variant_list(reason.found);
        shown.remedy = shorten_variant_list(reason.remedy);
    }
    std::string text =
        is_member_reason(reason) ? shorten_member_findings(shown) : truncate_text(shown.found, max_finding_size);
    if (!is_member_reason(reason) && reason.package.empty() && !reason.requirement.empty())
        text += format_text(" (required: {})", truncate_text(reason.requirement, max_member_text_size));
    return format_text("{}{}{}{}{}{} [{}]", terminate_sentence(reason.message), reason.message.empty() ? "" : " ", text,
                       text.ends_with('.') ? "" : ".", reason.remedy.empty() ? "" : " ", shown.remedy, reason.code);
}

// The released Slurm prolog reads the first line that starts with "  found".
SummaryLines format_cause_lines(std::span<const CauseLine> causes) {
    // If lines are omitted, each code should still have one.
    std::set<std::string_view> codes;
    SummaryLines lines;
    SummaryLines repeated_lines;
    for (const auto& [heading, reason, location] : causes) {
        std::vector<std::string> subjects{
            reason->path == "default" || reason->path.empty() ? "" : "path " + reason->path, reason->package, location};
        std::erase(subjects, "");
        (causes.size() <= max_summary_line_count / 2 || codes.insert(reason->code).second ? lines : repeated_lines)
            .push_back(format_labeled_line(heading, join(subjects, ", ") + (subjects.empty() ? "" : ": ") +
                                                        format_cause(*reason)));
    }
    std::ranges::move(repeated_lines, std::back_inserter(lines));
    return lines;
}

// Moves the first cause of each package that does not work from `causes` to the package's line. Warnings, which come
// last, hold the causes of optional packages.
std::string format_package_lines(std::span<const PackageVerdict> packages, std::vector<CauseLine>& causes) {
    std::vector<std::vector<std::string>> rows;
    for (const PackageVerdict& package : packages) {
        std::string result = describe_package_status(package.status);
        const auto cause = std::ranges::find_if(causes, [&](const CauseLine& line) {
            return line.reason->package == package.name && line.reason->status == package.status;
        });
        if (package.status != Status::supported && cause != causes.end()) {
            result += format_text("{}{}: {}", cause->location.empty() ? "" : " on ", cause->location,
                                  format_cause(*cause->reason));
            causes.erase(cause);
        }
        rows.push_back({package.name, package.version, std::move(result)});
    }
    return format_table(rows, "  ");
}

// Many assumptions share lines, so that they need not be omitted.
SummaryLines format_assumption_lines(std::span<const std::string> full_assumptions) {
    constexpr std::size_t preferred_line_count = 8;
    std::vector<std::string> merged = merge_assumptions(full_assumptions);
    std::ranges::transform(merged, merged.begin(), shorten_variant_list);
    const std::span<const std::string> assumptions = merged;
    const std::size_t count_per_line = std::min<std::size_t>((assumptions.size() / (preferred_line_count + 1)) + 1, 5);
    SummaryLines lines;
    for (std::size_t index = 0; index < assumptions.size(); index += count_per_line)
        lines.push_back(format_labeled_line(
            "assumes", join(assumptions.subspan(index, std::min(count_per_line, assumptions.size() - index)), " | ")));
    return lines;
}

SummaryLines format_name_lines(std::string_view heading, std::span<const std::string> names) {
    SummaryLines lines;
    for (const std::string& name : names)
        lines.push_back(format_labeled_line(heading, name));
    return lines;
}

// Appends `sections` to `text`, which is never shortened. Over the limit, the longest sections lose lines first.
std::string join_sections(std::string text, const std::vector<SummaryLines>& sections, std::string_view full_text) {
    constexpr std::size_t min_section_size = 4;
    const auto compute_line_count = [&](std::size_t section_size) {
        std::size_t count = count_lines(text) + 1;
        for (const SummaryLines& lines : sections)
            count += std::min(lines.size(), section_size);
        return count;
    };
    std::size_t section_size = max_summary_line_count;
    while (section_size > min_section_size && compute_line_count(section_size) > max_summary_line_count)
        --section_size;
    for (const SummaryLines& lines : sections) {
        const std::size_t shown_count = lines.size() <= section_size ? lines.size() : section_size - 1;
        text += join(std::span(lines).first(shown_count), "");
        if (shown_count != lines.size())
            text += format_labeled_line("", format_text("and {} more", lines.size() - shown_count));
    }
    if (count_lines(full_text) <= count_lines(text))
        return text;
    return text + format_text("{} omitted; --verbose and --json have the details.\n",
                              format_count(count_lines(full_text) - count_lines(text), "line"));
}

void add_device_causes(std::vector<CauseLine>& causes, std::span<const Reason> reasons, std::string_view heading,
                       Status verdict_status) {
    constexpr std::size_t max_device_count = 4;
    std::map<CauseKey, std::size_t> indices;
    std::vector<std::pair<const Reason*, std::vector<std::string>>> groups;
    for (const Reason& reason : reasons) {
        const std::size_t index = indices.try_emplace(make_cause_key(reason), groups.size()).first->second;
        if (index == groups.size())
            groups.emplace_back(&reason, std::vector<std::string>());
        std::vector<std::string>& devices = groups[index].second;
        if (!reason.device.empty() && !std::ranges::contains(devices, reason.device))
            devices.push_back(reason.device);
    }
    std::ranges::stable_partition(groups, [&](const auto& group) { return group.first->status == verdict_status; });
    for (const auto& [reason, devices] : groups)
        causes.push_back({heading, reason,
                          devices.size() <= max_device_count
                              ? join(devices, ", ")
                              : format_text("{} and {} more devices", devices.front(), devices.size() - 1)});
}

void add_machine_causes(std::vector<CauseLine>& causes, std::span<const ReasonGroup> groups, bool is_warning) {
    for (const ReasonGroup& group : groups)
        causes.push_back(
            {is_warning ? "warning" : get_name(group.reason.status), &group.reason,
             format_text("{} ({}{}{}{})", format_count(group.machines, "machine"),
                         group.machines == 1 ? "" : "such as ", group.examples.empty() ? "" : group.examples.front(),
                         group.products.empty() ? "" : "; GPUs: ", join(group.products, ", "))});
}

} // namespace

CauseKey make_cause_key(const Reason& reason) {
    return {reason.path, reason.package, reason.status, reason.code,
            is_member_reason(reason) ? "" : reason.requirement};
}

std::string Verdict::format_summary() const {
    std::string full_text = explain();
    std::vector<CauseLine> causes;
    add_device_causes(causes, reasons(), *this ? "skipped" : "found", status());
    add_device_causes(causes, warnings(), "warning", status());
    if (get_packages().empty() && reasons().size() + warnings().size() <= max_paragraph_count &&
        std::ranges::none_of(reasons(), has_long_member_list) &&
        std::ranges::none_of(warnings(), has_long_member_list) && !has_long_variant_list(get_assumptions()) &&
        merge_assumptions(get_assumptions()).size() <= max_summary_line_count / 4)
        return full_text;
    std::string text =
        format_verdict_line(*this) + format_device_paragraph(*this) + format_package_lines(get_packages(), causes);
    return join_sections(std::move(text), {format_cause_lines(causes), format_assumption_lines(get_assumptions())},
                         full_text);
}

std::string FleetVerdict::format_summary() const {
    if (is_single)
        return machines.front().format_summary();
    std::string full_text = explain();
    const auto is_long = [](const ReasonGroup& group) { return has_long_member_list(group.reason); };
    if (packages.empty() && refusals.size() + warnings.size() <= max_paragraph_count &&
        std::ranges::none_of(refusals, is_long) && std::ranges::none_of(warnings, is_long) &&
        !has_long_variant_list(assumptions) && count_lines(full_text) <= max_summary_line_count)
        return full_text;
    std::vector<CauseLine> causes;
    add_machine_causes(causes, refusal_causes, false);
    add_machine_causes(causes, warning_causes, true);
    std::string text = format_fleet_counts(*this) + format_package_lines(packages, causes);
    if (excluded_count != 0)
        text += format_count(excluded_count, "file") + " excluded\n";
    return join_sections(std::move(text),
                         {format_cause_lines(causes), format_assumption_lines(assumptions),
                          format_name_lines("damaged", damaged), format_name_lines("excluded", excluded)},
                         full_text);
}

} // namespace gpuprobe
