#pragma once

#include <gpuprobe/fleet.hpp>

#include <span>

namespace gpuprobe {

/// One paragraph, after an empty line, headed by `kind`.
std::string explain_reason(const Reason& reason, std::string_view kind);
/// The path of each device, and the features.
std::string format_device_paragraph(const Verdict& verdict);
/// The paragraphs for `packages` and for `assumptions`; empty if there are none.
std::string format_package_paragraph(std::span<const PackageVerdict> packages);
std::string format_assumption_paragraph(std::span<const std::string> assumptions);

/// Joins the assumptions that a library is installed into one, and those about the C and C++ runtime into another.
std::vector<std::string> merge_assumptions(std::span<const std::string> assumptions);
/// Keeps the first of the reasons that would print the same text.
std::vector<Reason> remove_duplicate_reasons(std::vector<Reason> reasons);

/// The lines that a text starts with.
std::string format_verdict_line(const Verdict& verdict);
std::string format_fleet_counts(const FleetVerdict& fleet);

/// An indented line with `content` in the second column. Control characters are escaped.
std::string format_labeled_line(std::string_view heading, std::string_view content);
std::string describe_package_status(Status status);
/// Appends a period, unless `text` is empty or ends with `.`, `!`, `?` or a character of another script.
std::string terminate_sentence(std::string text);

} // namespace gpuprobe
