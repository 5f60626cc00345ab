#include "evaluate/evaluate_device.hpp"

#include "evaluate/device_evaluator.hpp"
#include "evaluate/driver_compatibility.hpp"
#include "evaluate/evaluate_binaries.hpp"
#include "evaluate/evaluate_vendor_libraries.hpp"
#include "model/causes.hpp"
#include "model/device_identity.hpp"
#include "model/input_counter.hpp"

#include "evaluate/device_builds.hpp"
#include "evaluate/evaluate_health.hpp"
#include "evaluate/saved_resolution.hpp"
#include "support/text.hpp"

#include <ranges>

namespace gpuprobe {
namespace {

Status to_failure_status(Truth truth) {
    return truth == Truth::no ? Status::unsupported : Status::unknown;
}

// Collects the predicates that cause `expression` to evaluate to `truth`.
void collect_causes(const DeviceEvaluator& evaluator, const Expression& expression, Truth truth,
                    std::vector<std::pair<const Predicate*, Reason>>& causes) {
    if (expression.kind == Expression::Kind::predicate) {
        const Predicate& predicate = expression.predicate;
        const auto is_repeated = [&](const auto& previous) {
            return previous.first->fact == predicate.fact && previous.first->probe == predicate.probe &&
                   previous.first->extension == predicate.extension;
        };
        if (std::ranges::none_of(causes, is_repeated))
            evaluator.evaluate_predicate(predicate, &causes.emplace_back(&predicate, Reason()).second);
        return;
    }
    const Truth expected = expression.kind == Expression::Kind::negation ? negate(truth) : truth;
    constexpr std::size_t max_cause_count = 20;
    for (const Expression& operand : expression.operands)
        if (causes.size() < max_cause_count && evaluator.evaluate_expression(operand) == expected)
            collect_causes(evaluator, operand, expected, causes);
}

bool is_unmet_minimum(const DeviceEvaluator& evaluator, const Predicate& predicate) {
    return predicate.fact != nullptr && predicate.relation == Comparison::at_least &&
           evaluator.evaluate_predicate(predicate, nullptr) != Truth::yes;
}

Reason explain_expression(const DeviceEvaluator& evaluator, const Expression& expression, Truth truth) {
    std::vector<std::pair<const Predicate*, Reason>> causes;
    collect_causes(evaluator, expression, truth, causes);
    // Among alternatives, the last is usually the most actionable.
    Reason reason = causes.back().second;
    const Predicate* deciding_predicate = causes.back().first;
    // `cc >= 7.0 or vendor == amd` fails on an old NVIDIA GPU because of its age, not its vendor.
    if (reason.cause == Cause::fact_mismatch)
        for (const auto& [predicate, cause] : causes)
            if (cause.cause == Cause::fact_mismatch && is_unmet_minimum(evaluator, *predicate))
                deciding_predicate = predicate;
    reason.fact = deciding_predicate->get_name();
    if (is_unmet_minimum(evaluator, *deciding_predicate)) {
        reason.minimum = format_value(deciding_predicate->fact, deciding_predicate->value);
        reason.needs_newer_gpu = truth == Truth::no && evaluator.exceeds_last_driver(*deciding_predicate);
    }
    std::vector<std::string_view> findings;
    for (const auto& [predicate, cause] : causes) {
        findings.emplace_back(cause.found);
        reason.retry = reason.retry || cause.retry;
    }
    reason.found = join(findings, "; ");
    reason.status = to_failure_status(truth);
    return reason;
}

std::string format_requirement(const Task& task) {
    if (task.is_allocation())
        return "allocate " + task.name;
    if (task.kind == TaskKind::kernel)
        return task.kernel.run.empty()
                   ? format_text("kernel {} builds", task.name)
                   : format_text("kernel {}: {} gives the expected output", task.name, task.kernel.run);
    return task.is_launch() ? "a kernel runs correctly"
                            : format_text("the compiler accepts the options {}", redact_macro_values(task.options));
}

std::vector<Reason> explain_unknown_options(const Rules& rules, const DeviceEvaluator& evaluator) {
    std::vector<Reason> reasons;
    for (const OptionRule& rule : rules.option_rules)
        if (rule.when && evaluator.evaluate_expression(rule.when->expression) == Truth::unknown)
            reasons.emplace_back(explain_expression(evaluator, rule.when->expression, Truth::unknown)).requirement =
                format_text("options when {}", rule.when->text);
    return reasons;
}

class DeviceVerdictBuilder {
public:
    DeviceVerdictBuilder(const Rules& rules, const Report& report, const Device& device)
        : rules_(&rules), report_(&report), device_(&device), evaluator_(rules, report, device) {}

    /// `option_reasons` are from `explain_unknown_options`.
    DeviceVerdict build_verdict(std::span<const Reason> option_reasons = {}) && {
        evaluate_health();
        // After a launch failure no other trial runs, and a reason for each would obscure the root cause.
        const bool has_launch_failed = !verdict_.reasons.empty();
        evaluate_health_signals(*rules_, *report_, *device_, verdict_);
        evaluate_conditions(rules_->require, verdict_.reasons);
        evaluate_conditions(rules_->warn, verdict_.warnings);
        for (const Reason& reason : option_reasons) {
            skipped_trials_.push_back(verdict_.reasons.size());
            verdict_.reasons.push_back(reason);
        }
        for (const Task& task : rules_->trials)
            evaluate_trial(task);
        evaluate_loaded_libraries(*rules_, *report_, *device_, verdict_);
        for (const LibraryIssue& library_issue : rules_->library_issues)
            evaluate_library_issue(library_issue);
        for (const KnownIssue* issue : rules_->probe_issues)
            if (issue->warn && !(issue->is_overridden_by_probe() && evaluator_.was_measured(*issue->probe)) &&
                evaluator_.evaluate_expression(issue->when) == Truth::yes)
                verdict_.warnings.push_back(make_issue_reason(*issue, format_text("probe.{}", issue->probe->name)));
        evaluate_binaries(*rules_, *report_, *device_, verdict_);
        apply_saved_resolution(*rules_, *device_, verdict_);
        remove_repeated_issues(verdict_.reasons);
        remove_repeated_issues(verdict_.warnings);
        finalize_verdict(has_launch_failed);
        return std::move(verdict_);
    }

    DeviceVerdict build_host_verdict() && {
        evaluate_conditions(rules_->require, verdict_.reasons);
        evaluate_conditions(rules_->warn, verdict_.warnings);
        finalize_verdict(false);
        return std::move(verdict_);
    }

private:
    // The cause of a `launch` failure that is not a device fault, or `Cause::none`.
    [[nodiscard]] Cause find_launch_limitation() const {
        if (get_string_fact(device_->facts, "compute_mode") == "prohibited")
            return Cause::device_prohibited;
        return rules_->registry->get_backend(find_api(*device_).value()).find_launch_limitation(*device_);
    }

    void evaluate_health() {
        const Task launch = Task::make_probe_task(launch_probe);
        if (report_->described)
            if (auto incompatibility = check_driver_compatibility(*report_, *device_))
                verdict_.reasons.push_back(std::move(*incompatibility));
        if (const BackendInfo& backend = rules_->registry->schema->get_backend(find_api(*device_).value());
            backend.is_passive && !report_->described && !rules_->is_empty() && !rules_->health) {
            verdict_.assumptions.push_back(format_text("the {} runtime works: no kernel was launched", backend.title));
            return;
        }
        if (launch.find_result(*device_) == nullptr && report_->described && find_launch_limitation() == Cause::none)
            return;
        Reason reason;
        const Truth truth = evaluator_.evaluate_trial(launch, &reason);
        if (truth == Truth::yes)
            return;
        reason.requirement = format_requirement(launch);
        const Result* result = launch.find_result(*device_);
        reason.status = Status::unknown;
        if (const Cause limitation = result != nullptr || report_->described ? find_launch_limitation() : Cause::none;
            limitation != Cause::none) {
            set_cause(reason, limitation);
            reason.remedy = get_cause_info(limitation).remedy;
            if (result == nullptr)
                reason.found = get_cause_info(limitation).description;
            reason.status = limitation == Cause::device_too_old ? Status::unsupported : Status::unknown;
        } else if (truth == Truth::no || (result != nullptr && result->outcome == Outcome::timed_out)) {
            reason.status = Status::broken;
            reason.scope = Scope::machine;
        }
        // A passive report has facts, but no evidence that the device runs kernels.
        const bool is_passive = !report_->described && std::ranges::all_of(report_->devices, [](const Device& device) {
            return device.probes.empty();
        });
        if (is_passive && assume_launch_from_signals(*rules_, *device_, verdict_))
            return;
        const bool is_warning = is_passive && !rules_->is_empty() && !rules_->health;
        (is_warning ? verdict_.warnings : verdict_.reasons).push_back(std::move(reason));
    }

    void evaluate_conditions(const std::vector<Condition>& conditions, std::vector<Reason>& reasons) const {
        for (const Condition& condition : conditions)
            if (const Truth truth = evaluator_.evaluate_expression(condition.expression); truth != Truth::yes) {
                Reason& reason = reasons.emplace_back(explain_expression(evaluator_, condition.expression, truth));
                reason.requirement = condition.text;
                reason.message = condition.message;
                explain_total_memory(condition.expression, reason);
            }
    }

    // Freeing memory does not help if the total is below the minimum too.
    void explain_total_memory(const Expression& expression, Reason& reason) const {
        if (expression.kind != Expression::Kind::predicate || reason.cause != Cause::fact_mismatch ||
            reason.minimum.empty() || (reason.fact != "memory.free" && reason.fact != "ram.free"))
            return;
        Predicate total = expression.predicate;
        total.fact = rules_->registry->schema->find_fact(reason.fact.substr(0, reason.fact.find('.')));
        if (Reason total_reason; evaluator_.evaluate_predicate(total, &total_reason) == Truth::no) {
            reason.fact = total.get_name();
            reason.remedy = std::move(total_reason.remedy);
        }
    }

    void evaluate_trial(const Task& task) {
        const Truth truth = evaluator_.evaluate_trial(task, nullptr);
        // For a described device, the detail of a pass states what compiling does not show.
        if (truth == Truth::yes && report_->described && task.kind == TaskKind::kernel)
            verdict_.assumptions.push_back(task.find_result(*device_)->detail);
        if (truth == Truth::yes)
            return;
        // Allocations and kernels are skipped on a device that is already unsupported.
        if (truth == Truth::unknown && (task.is_allocation() || task.kind == TaskKind::kernel) &&
            task.find_result(*device_) == nullptr)
            skipped_trials_.push_back(verdict_.reasons.size());
        Reason& reason = verdict_.reasons.emplace_back();
        evaluator_.evaluate_trial(task, &reason);
        reason.requirement = format_requirement(task);
        reason.status = to_failure_status(truth);
    }

    static Reason make_issue_reason(const KnownIssue& issue, std::string requirement) {
        Reason reason;
        apply_known_issue(reason, issue);
        reason.requirement = std::move(requirement);
        return reason;
    }

    [[nodiscard]] bool have_user_kernels_passed() const {
        const auto is_kernel_run = [](const Task& task) { return !task.kernel.run.empty(); };
        return std::ranges::any_of(rules_->trials, is_kernel_run) &&
               std::ranges::all_of(rules_->trials, [&](const Task& task) {
                   return !is_kernel_run(task) || evaluator_.evaluate_trial(task, nullptr) == Truth::yes;
               });
    }

    void evaluate_library_issue(LibraryIssue library_issue) {
        const KnownIssue& issue = *library_issue.issue;
        const VendorLibraryRule* rule =
            library_issue.library_index ? &rules_->vendor_libraries.at(*library_issue.library_index) : nullptr;
        std::string requirement = rule != nullptr ? rule->requirement : "uses " + library_issue.use;
        if (const auto version = rule != nullptr ? find_loaded_version(evaluator_, *rule) : std::nullopt) {
            library_issue.version_affected = issue.versions.contains_series(version);
            library_issue.has_version = true;
            requirement += format_text(" ({} is {})", issue.library, version->to_string());
        }
        const Truth matches_condition = evaluator_.evaluate_expression(issue.when);
        const Truth is_triggered = std::min(matches_condition, library_issue.version_affected);
        const bool is_warning = issue.warn || (issue.miscompile && have_user_kernels_passed());
        if (is_triggered == Truth::no || (is_warning && is_triggered == Truth::unknown))
            return;
        Reason reason = make_issue_reason(issue, std::move(requirement));
        reason.package = rule != nullptr ? rule->package : "";
        if (is_triggered == Truth::unknown) {
            Reason cause;
            if (matches_condition == Truth::unknown)
                cause = explain_expression(evaluator_, issue.when, matches_condition);
            const bool needs_version = cause.found.empty();
            reason.status = Status::unknown;
            reason.found =
                format_text("{}, so this may apply: {}",
                            needs_version ? "the exact version is not specified" : cause.found, issue.summary);
            reason.remedy =
                needs_version ? format_text("Specify it in uses, as {}=VERSION.", issue.library) : cause.remedy;
        }
        const bool is_assumed_absent = issue.only_if_known && (matches_condition == Truth::unknown ||
                                                               (issue.versions.to && !library_issue.has_version));
        (is_warning || is_assumed_absent ? verdict_.warnings : verdict_.reasons).push_back(std::move(reason));
    }

    // The version that is recorded in a package's library, and the one that is loaded, trigger the same issue.
    static void remove_repeated_issues(std::vector<Reason>& reasons) {
        std::set<std::tuple<std::string, std::string, Status>> seen;
        std::erase_if(reasons, [&](const Reason& reason) {
            return reason.cause == Cause::known_issue && !reason.package.empty() &&
                   !seen.emplace(reason.code, reason.package, reason.status).second;
        });
    }

    void finalize_verdict(bool has_launch_failed) {
        std::vector<Reason>& reasons = verdict_.reasons;
        // Each reason contributes a status. The extra input makes a device without reasons supported.
        InputCounter counter;
        counter.add_inputs(reasons.size() + 1);
        counter.add_result(Status::supported);
        for (const Reason& reason : reasons)
            counter.add_result(reason.status);
        verdict_.status = counter.get_status();
        if (verdict_.status == Status::unsupported)
            for (const std::size_t index : std::views::reverse(skipped_trials_))
                reasons.erase(reasons.begin() + static_cast<std::ptrdiff_t>(index));
        const auto was_not_run = [](const Reason& reason) {
            return reason.cause == Cause::trial_not_run || reason.cause == Cause::trial_missing ||
                   reason.cause == Cause::resource_limit;
        };
        if (has_launch_failed && !report_->described)
            reasons.erase(std::remove_if(reasons.begin() + 1, reasons.end(), was_not_run), reasons.end());
        for (auto* reason_list : {&reasons, &verdict_.warnings})
            for (Reason& reason : *reason_list) {
                reason.device = device_->id;
                reason.device_name = get_string_fact(device_->facts, "name");
            }
    }

    const Rules* rules_;
    const Report* report_;
    const Device* device_;
    DeviceEvaluator evaluator_;
    DeviceVerdict verdict_;
    std::vector<std::size_t> skipped_trials_; ///< Indices of reasons.
};

} // namespace

DeviceVerdict evaluate_device(const Rules& rules, const Report& report, const Device& device) {
    if (rules.option_rules.empty())
        return DeviceVerdictBuilder(rules, report, device).build_verdict();
    const DeviceEvaluator evaluator(rules, report, device);
    const Rules device_rules = specialize_rules(rules, evaluator);
    return DeviceVerdictBuilder(device_rules, report, device).build_verdict(explain_unknown_options(rules, evaluator));
}

DeviceVerdict evaluate_host(const Rules& rules, const Report& report) {
    // The conditions name only host facts, so the placeholder's API has no effect.
    Device placeholder;
    placeholder.facts["api"] = std::string(to_string(Api{}));
    return DeviceVerdictBuilder(rules, report, placeholder).build_host_verdict();
}

} // namespace gpuprobe
