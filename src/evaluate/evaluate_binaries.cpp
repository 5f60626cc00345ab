#include "evaluate/evaluate_binaries.hpp"

#include "evaluate/code_vendors.hpp"
#include "evaluate/container_rules.hpp"
#include "evaluate/device_code.hpp"
#include "evaluate/device_evaluator.hpp"
#include "inspect/inspected_file.hpp"
#include "model/causes.hpp"
#include "model/device_identity.hpp"
#include "model/facts.hpp"
#include "model/input_counter.hpp"
#include "nvidia/tables.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"

#include <map>
#include <ranges>
#include <set>

namespace gpuprobe {
namespace {

// A large package of bare device code has mostly equal targets.
bool has_equal_finding(const Binary& left, const Binary& right) {
    return left.file.os.empty() && left.file.library.empty() && right.file.library.empty() &&
           left.allow_partial == right.allow_partial && left.coverage_rules == right.coverage_rules &&
           left.is_loaded_by_other == right.is_loaded_by_other && left.analyzer == right.analyzer &&
           left.file.read_error.empty() && right.file.read_error.empty() &&
           left.analyzer->has_equal_code(left.file, right.file);
}

// The members that share one reason. Memory use is independent of `member_count`.
struct FindingGroup {
    BinaryFinding finding;
    std::size_t member_count = 0;
    std::size_t detail_count = 0;
    const Binary* last_binary = nullptr;
    std::vector<std::string> names{};
    std::vector<std::string> details{};

    // The findings of one `binary` are consecutive.
    void add_member(const Binary& binary, const std::string& message_suffix) {
        constexpr std::size_t max_name_count = 10;
        constexpr std::size_t max_detail_count = 3;
        const std::string& member = binary.file.member;
        if (std::exchange(last_binary, &binary) != &binary && ++member_count <= max_name_count)
            names.push_back(escape_control_characters(member));
        if (++detail_count <= max_detail_count)
            details.push_back(escape_control_characters(member + message_suffix));
    }

    [[nodiscard]] Reason to_reason() const {
        const auto join_with_remainder = [](const std::vector<std::string>& parts, std::string_view separator,
                                            std::size_t count) {
            return join(parts, separator) +
                   (parts.size() == count
                        ? ""
                        : format_text("{}and {} more ({} in total)", separator, count - parts.size(), count));
        };
        Reason reason =
            make_reason(finding.cause, finding.status,
                        format_text("{} run{} on this GPU and driver", join_with_remainder(names, ", ", member_count),
                                    member_count == 1 ? "s" : ""),
                        join_with_remainder(details, "; ", detail_count), escape_control_characters(finding.remedy),
                        finding.evidence);
        reason.source = finding.source;
        return reason;
    }
};

// Evaluates binaries with their dependencies, each file once.
class FindingCollector {
public:
    FindingCollector(const Rules& rules, const Report& report, const Device& device)
        : rules_(&rules), report_(&report), device_(&device) {}

    /// Required files come first, so that one that an optional binary also loads is required.
    void add_binaries(const std::vector<const Binary*>& roots) {
        roots_ = roots;
        counter_.add_inputs(roots.size());
        for (const bool is_optional : {false, true}) {
            for (const Binary* root : roots)
                if (root->is_optional == is_optional)
                    add_root(*root);
            for (const Binary* root : roots)
                for (const auto& dependency : root->dependencies)
                    if ((root->is_optional || dependency->is_optional) == is_optional &&
                        !is_foreign_code(*dependency) && paths_.insert(dependency->file.path).second)
                        add_code(*dependency, is_optional);
        }
    }

    DeviceVerdict take_verdict() && {
        for (const FindingGroup& group : groups_)
            (group.finding.is_warning ? verdict_.warnings : verdict_.reasons).push_back(group.to_reason());
        if (auto discrepancy = counter_.find_discrepancy("binary"))
            verdict_.reasons.push_back(std::move(*discrepancy));
        verdict_.assumptions.assign(assumptions_.begin(), assumptions_.end());
        return std::move(verdict_);
    }

private:
    // A file with code for two APIs has one `Binary` for each.
    [[nodiscard]] bool is_foreign_code(const Binary& binary) const {
        return inspection::has_device_code(binary.file) && binary.file.api != find_api(*device_);
    }

    void add_root(const Binary& root) {
        // Members of an archive can have equal paths, so only optional roots are skipped.
        if (!is_foreign_code(root) && (paths_.insert(root.file.path).second || !root.is_optional))
            add_code(root, root.is_optional);
        for (const BinaryFinding& finding : root.load_findings)
            if (load_messages_.emplace(finding.is_warning || root.is_optional, finding.message_suffix).second ||
                !finding.is_warning)
                add_finding(root, finding, root.is_optional);
        if (!root.is_optional)
            assumptions_.insert(root.assumptions.begin(), root.assumptions.end());
        counter_.add_result(Status::supported);
    }

    void add_code(const Binary& binary, bool is_optional) {
        if (previous_ == nullptr || !report_->described || !has_equal_finding(*previous_, binary)) {
            std::vector<std::string> assumptions;
            previous_finding_ = evaluate_device_code(*rules_, binary, roots_, *report_, *device_, assumptions);
            assumptions_.insert(assumptions.begin(), assumptions.end());
        }
        previous_ = &binary;
        if (previous_finding_)
            add_finding(binary, *previous_finding_, is_optional);
    }

    void add_finding(const Binary& binary, const BinaryFinding& finding, bool is_optional) {
        const bool is_warning = finding.is_warning || is_optional;
        const std::size_t index =
            group_indices_.try_emplace({finding.cause, finding.status, is_warning, finding.remedy}, groups_.size())
                .first->second;
        if (index == groups_.size())
            groups_.emplace_back(finding).finding.is_warning = is_warning;
        groups_[index].add_member(binary, finding.message_suffix + (is_optional ? " (it is optional)" : ""));
    }

    const Rules* rules_;
    const Report* report_;
    const Device* device_;
    std::span<const Binary* const> roots_;
    DeviceVerdict verdict_;
    InputCounter counter_;
    std::set<std::string_view> paths_;
    std::set<std::string> assumptions_;
    std::set<std::pair<bool, std::string_view>> load_messages_;
    std::vector<FindingGroup> groups_;
    std::map<std::tuple<Cause, Status, bool, std::string>, std::size_t> group_indices_;
    const Binary* previous_ = nullptr;
    std::optional<BinaryFinding> previous_finding_;
};

Status combine_reason_statuses(const std::vector<Reason>& reasons) {
    InputCounter counter;
    counter.add_inputs(reasons.size() + 1);
    counter.add_result(Status::supported);
    for (const Reason& reason : reasons)
        counter.add_result(reason.status);
    return counter.get_status();
}

void append_verdict(DeviceVerdict& verdict, const DeviceVerdict& other) {
    append_range(verdict.reasons, other.reasons);
    append_range(verdict.warnings, other.warnings);
    append_range(verdict.assumptions, other.assumptions);
}

bool has_nvidia_api(const Rules& rules, const Device& device) {
    return rules.registry->schema->get_backend(find_api(device).value()).vendor == "nvidia";
}

// No driver update makes a package run that has such a reason.
bool has_unsupported_gpu(const DeviceVerdict& verdict) {
    return std::ranges::any_of(verdict.reasons, [](const Reason& reason) {
        return reason.cause == Cause::binary_no_code || reason.cause == Cause::library_gpu_unsupported;
    });
}

class PackageEvaluator {
public:
    PackageEvaluator(const Rules& rules, const Report& report, const Device& device)
        : rules_(&rules), report_(&report), device_(&device), evaluator_(rules, report, device) {}

    [[nodiscard]] DeviceVerdict evaluate_package(const Package& package) const {
        const auto binaries =
            std::span(rules_->binary_set.binaries).subspan(package.first_binary_index, package.binary_count);
        DeviceVerdict verdict{
            .reasons = package.reasons, .warnings = package.warnings, .assumptions = package.assumptions};
        std::vector<const Binary*> roots;
        std::map<std::string, VariantMap> variant_groups;
        for (const Binary* binary : select_vendor_binaries(*rules_, package, binaries, *device_, verdict))
            (binary->variant_group.empty() ? roots : variant_groups[binary->variant_group][binary->variant])
                .push_back(binary);
        append_verdict(verdict, evaluate_roots(roots));
        for (const auto& [group, variants] : variant_groups)
            append_verdict(verdict, evaluate_variants(group, variants));
        for (const PackageCondition& condition : package.conditions)
            if (!is_foreign_condition(condition))
                evaluate_condition(package, condition, verdict);
        for (const PackageIssue& entry : package.issues)
            evaluate_issue(entry, verdict);
        const bool is_gpu_unsupported = has_unsupported_gpu(verdict);
        for (auto* reasons : {&verdict.reasons, &verdict.warnings})
            for (Reason& reason : *reasons)
                attribute_reason(package, is_gpu_unsupported, reason);
        verdict.status = combine_reason_statuses(verdict.reasons);
        return verdict;
    }

private:
    using VariantMap = std::map<std::string, std::vector<const Binary*>>;

    // A package's conditions on NVIDIA's facts are those of its CUDA code.
    [[nodiscard]] bool is_foreign_condition(const PackageCondition& entry) const {
        bool has_nvidia_fact = false;
        entry.condition.expression.for_each_predicate([&](const Predicate& predicate) {
            has_nvidia_fact =
                has_nvidia_fact || (predicate.fact != nullptr && predicate.fact->domain == FactDomain::nvidia);
        });
        return has_nvidia_fact && !has_nvidia_api(*rules_, *device_);
    }

    // The remedies of device code are for its builder. The user of an environment did not build it, and the user of a
    // package file may not have.
    void attribute_reason(const Package& package, bool is_gpu_unsupported, Reason& reason) const {
        reason.package = package.is_in_environment ? package.name : "";
        const bool is_driver_cause = reason.cause == Cause::binary_driver_too_old;
        if (package.name.empty() || (reason.cause != Cause::binary_no_code && !is_driver_cause))
            return;
        std::string introduction = is_driver_cause && !is_gpu_unsupported ? "Update the driver, or install" : "Install";
        if (!package.is_in_environment && (!is_driver_cause || !is_gpu_unsupported))
            introduction = reason.remedy + " If you do not build it, install";
        const std::string_view fact = get_device_analyzer(*rules_, *device_).get_target_fact();
        reason.remedy = escape_control_characters(
            format_text("{} a release or build of {} that has code for {}{}.{}", introduction, package.name,
                        format_target(fact, get_string_fact(device_->facts, fact)),
                        is_driver_cause ? " and supports this driver" : "",
                        package.builds.empty() || !has_nvidia_api(*rules_, *device_) ? "" : " " + package.builds));
    }

    // Whether `predicate` asks for a major version of CUDA that has dropped this GPU.
    [[nodiscard]] bool requires_later_toolkit(const Predicate& predicate) const {
        const GpuGeneration* gpu = find_generation(get_version_fact(device_->facts, "cc").value_or(Version()));
        return gpu != nullptr && gpu->last_toolkit != 0 && predicate.fact != nullptr &&
               predicate.fact->name == "cuda" && predicate.version.get_part(0) > gpu->last_toolkit / 10;
    }

    [[nodiscard]] DeviceVerdict evaluate_roots(const std::vector<const Binary*>& roots) const {
        FindingCollector collector(*rules_, *report_, *device_);
        collector.add_binaries(roots);
        return std::move(collector).take_verdict();
    }

    [[nodiscard]] DeviceVerdict evaluate_variants(const std::string& group, const VariantMap& variants) const {
        std::map<Status, std::vector<std::string>> names;
        std::map<Status, DeviceVerdict> verdicts; // Of the last variant with each status.
        for (const auto& [name, roots] : variants) {
            DeviceVerdict verdict = evaluate_roots(roots);
            const Status status = combine_reason_statuses(verdict.reasons);
            names[status].push_back(escape_control_characters(inspection::get_base_name(name)));
            verdicts[status] = std::move(verdict);
        }
        const std::string requirement =
            escape_control_characters(format_text("a variant of {} runs on this GPU and driver", group));
        if (!verdicts.contains(Status::supported)) {
            if (verdicts.contains(Status::unknown))
                return verdicts.at(Status::unknown);
            // The remedy of the oldest variant would rarely apply to the newest, so all are evaluated together.
            std::vector<const Binary*> roots;
            for (const auto& variant_roots : std::views::values(variants))
                append_range(roots, variant_roots);
            DeviceVerdict verdict = evaluate_roots(roots);
            verdict.reasons.insert(verdict.reasons.begin(),
                                   make_reason(Cause::package_no_variant, Status::unsupported, requirement,
                                               format_text("none of the {} variants runs", variants.size()),
                                               verdict.reasons.front().remedy, Evidence::documented));
            return verdict;
        }
        DeviceVerdict verdict = verdicts.at(Status::supported);
        const std::string usable = join(names.at(Status::supported), " or ");
        if (variants.begin()->second.front()->is_variant_inferred && verdicts.size() > 1) {
            const Reason& cause = verdicts.rbegin()->second.reasons.front();
            verdict.reasons.push_back(make_reason(
                Cause::package_variant_required, Status::unknown, requirement,
                format_text("it runs only if it loads {}: {}", usable, cause.found),
                format_text(
                    "If it loads {}, skip the other variants with --exclude, or list them in a package profile.",
                    usable),
                Evidence::documented));
        } else if (verdicts.size() > 1) {
            verdict.assumptions.push_back("the package loads " + usable);
        }
        return verdict;
    }

    void evaluate_condition(const Package& package, const PackageCondition& entry, DeviceVerdict& verdict) const {
        const Truth truth = evaluator_.evaluate_expression(entry.condition.expression);
        if (truth == Truth::yes || (truth == Truth::unknown && (entry.is_warning || entry.is_only_if_known)))
            return;
        Reason reason;
        std::set<std::string> findings;
        bool is_gpu_unsupported = has_unsupported_gpu(verdict);
        entry.condition.expression.for_each_predicate([&](const Predicate& predicate) {
            if (Reason cause; evaluator_.evaluate_predicate(predicate, &cause) == truth || findings.empty()) {
                findings.insert(cause.found);
                is_gpu_unsupported = is_gpu_unsupported || requires_later_toolkit(predicate);
                reason = std::move(cause);
            }
        });
        reason.requirement =
            escape_control_characters(format_text("{} {} {} {}", package.name, package.version,
                                                  entry.is_warning ? "recommends" : "requires", entry.condition.text));
        reason.found = join(findings, "; ");
        reason.status = truth == Truth::no ? Status::unsupported : Status::unknown;
        reason.source = entry.source;
        if (truth == Truth::no) {
            set_cause(reason, Cause::package_requirement_unmet);
            reason.remedy =
                escape_control_characters(format_text("Install a build of {} for this GPU and driver.{}", package.name,
                                                      is_gpu_unsupported ? "" : " " + reason.remedy));
        }
        // conda's `__cuda` and `cuda-version` can state the same condition.
        if (auto& reasons = entry.is_warning ? verdict.warnings : verdict.reasons;
            !std::ranges::contains(reasons, reason.requirement, &Reason::requirement))
            reasons.push_back(std::move(reason));
    }

    void evaluate_issue(const PackageIssue& entry, DeviceVerdict& verdict) const {
        const auto is_same_cause = [&](const Reason& reason) {
            return reason.cause == Cause::library_gpu_unsupported && reason.source == entry.issue->source;
        };
        if (evaluator_.evaluate_expression(entry.issue->when) != Truth::yes ||
            std::ranges::any_of(verdict.reasons, is_same_cause))
            return;
        Reason& reason = (entry.issue->warn ? verdict.warnings : verdict.reasons).emplace_back();
        apply_known_issue(reason, *entry.issue);
        reason.requirement = entry.subject + " works on this GPU and driver";
    }

    const Rules* rules_;
    const Report* report_;
    const Device* device_;
    DeviceEvaluator evaluator_;
};

// Removes what an earlier package or `uses` has reported. A package keeps a short reason for a shared dependency.
void remove_repeated_reasons(DeviceVerdict& package_verdict, const DeviceVerdict& verdict) {
    const auto find_equal = [](const std::vector<Reason>& reasons, const Reason& reason) {
        return std::ranges::find_if(reasons, [&](const Reason& other) {
            return other.code == reason.code && (other.found == reason.found || reason.cause == Cause::known_issue);
        });
    };
    std::erase_if(package_verdict.warnings,
                  [&](const Reason& reason) { return find_equal(verdict.warnings, reason) != verdict.warnings.end(); });
    std::erase_if(package_verdict.reasons, [&](Reason& reason) {
        const auto other = find_equal(verdict.reasons, reason);
        if (other == verdict.reasons.end())
            return false;
        if (other->package == reason.package)
            return other->status == reason.status;
        if (!other->package.empty() && reason.cause != Cause::known_issue)
            reason.found = format_text("it loads the same libraries as {}", other->package);
        return false;
    });
}

} // namespace

void evaluate_binaries(const Rules& rules, const Report& report, const Device& device, DeviceVerdict& verdict) {
    const BinarySet& binary_set = rules.binary_set;
    if (binary_set.packages.empty())
        return;
    const PackageEvaluator evaluator(rules, report, device);
    InputCounter counter;
    counter.add_inputs(binary_set.binaries.size());
    for (const Package& package : binary_set.packages) {
        DeviceVerdict package_verdict = evaluator.evaluate_package(package);
        for (std::size_t index = 0; index < package.binary_count; ++index)
            counter.add_result(package_verdict.status);
        if (package.is_optional)
            append_range(package_verdict.warnings, std::exchange(package_verdict.reasons, {}));
        remove_repeated_reasons(package_verdict, verdict);
        append_verdict(verdict, package_verdict);
    }
    append_range(verdict.warnings, binary_set.warnings);
    append_range(verdict.assumptions, binary_set.assumptions);
    if (auto discrepancy = counter.find_discrepancy("binary"))
        verdict.reasons.push_back(std::move(*discrepancy));
    const bool is_code_supported = verdict.reasons.empty();
    for (const ContainerRule& rule : binary_set.container_rules)
        if (has_nvidia_api(rules, device))
            evaluate_image_rule(rule, report, device, is_code_supported, verdict);
}

std::vector<Status> compute_package_statuses(const Rules& rules, const Report& report, const Device& device,
                                             const DeviceVerdict& verdict) {
    std::vector<Status> statuses;
    for (const Package& package : rules.binary_set.packages) {
        if (!package.is_in_environment)
            continue;
        // A reason without a package concerns the device or the path, and so every package.
        std::vector<Reason> reasons;
        if (package.is_optional)
            reasons = PackageEvaluator(rules, report, device).evaluate_package(package).reasons;
        std::ranges::copy_if(verdict.reasons, std::back_inserter(reasons), [&](const Reason& reason) {
            return reason.package.empty() || reason.package == package.name;
        });
        statuses.push_back(combine_reason_statuses(reasons));
    }
    return statuses;
}

} // namespace gpuprobe
