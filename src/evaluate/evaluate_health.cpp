#include "evaluate/evaluate_health.hpp"

#include "model/causes.hpp"
#include "model/device_identity.hpp"
#include "model/health.hpp"
#include "model/selection.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace gpuprobe {
namespace {

constexpr const char* health_requirement = "a healthy GPU";

bool is_health_vendor_api(const Rules& rules, Api api) {
    return rules.registry->schema->get_backend(api).vendor == health_vendor;
}

const Value* find_rule_fact(const Report& report, const Device& gpu, const FactInfo& fact) {
    const Facts& facts = fact.domain == FactDomain::host ? report.host : gpu.facts;
    const auto entry = facts.find(fact.name);
    return entry == facts.end() ? nullptr : &entry->second;
}

Reason make_health_reason(const HealthRule& rule, const Report& report, const Device& gpu) {
    std::vector<std::string> signals;
    rule.when.for_each_predicate([&](const Predicate& predicate) {
        if (const Value* value = find_rule_fact(report, gpu, *predicate.fact))
            if (std::string text = format_text("{} is {}", predicate.fact->name, format_value(predicate.fact, *value));
                !std::ranges::contains(signals, text))
                signals.push_back(std::move(text));
    });
    // An ordinal depends on the mask, and nvidia-smi takes the address.
    const std::string_view address = get_string_fact(gpu.facts, "pci");
    Reason reason = make_reason(
        Cause::health_signal, rule.effect == HealthEffect::unknown ? Status::unknown : Status::broken,
        health_requirement,
        format_text("{} ({}{}{})", rule.summary, join(signals, ", "), address.empty() ? "" : ", at ", address),
        rule.remedy, report.described ? Evidence::documented : Evidence::queried);
    reason.code = rule.id;
    reason.source = rule.source;
    reason.device = gpu.id;
    reason.device_name = get_string_fact(gpu.facts, "name");
    reason.retry = rule.effect == HealthEffect::unknown;
    // Tools drain on the status and the scope, so a warning has neither.
    if (rule.effect == HealthEffect::broken)
        reason.scope = Scope::machine;
    else if (rule.effect == HealthEffect::warn)
        reason.status = Status::unsupported;
    return reason;
}

void apply_health_policy(const Rules& rules, const Report& report, const Device& gpu, std::vector<Reason>& reasons,
                         std::vector<Reason>& warnings) {
    const auto evaluate_predicate = [&](const Predicate& predicate) {
        const Value* value = find_rule_fact(report, gpu, *predicate.fact);
        return value != nullptr ? predicate.evaluate_fact(*value, gpu, true) : Truth::unknown;
    };
    for (const HealthRule& rule : rules.store->get_health_policy().get_rules())
        if (rule.effect != HealthEffect::ignore && rule.when.evaluate(evaluate_predicate) == Truth::yes)
            (rule.effect == HealthEffect::warn ? warnings : reasons).push_back(make_health_reason(rule, report, gpu));
}

bool is_unlisted_gpu_selected(const Rules& rules, const Device& gpu) {
    const Selection& selection = rules.selection;
    return selection.type != DeviceType::cpu &&
           std::ranges::any_of(rules.apis, [&](Api api) { return is_health_vendor_api(rules, api); }) &&
           (selection.selectors.empty() || std::ranges::contains(selection.selectors, gpu.id));
}

} // namespace

void evaluate_health_signals(const Rules& rules, const Report& report, const Device& device, DeviceVerdict& verdict) {
    if (!rules.health || (!is_health_vendor_api(rules, find_api(device).value()) &&
                          get_string_fact(device.facts, "vendor") != health_vendor))
        return;
    apply_health_policy(rules, report, device, verdict.reasons, verdict.warnings);
    if (device.facts.contains(health_query_fact))
        return;
    verdict.reasons.push_back(
        make_reason(Cause::health_not_read, Status::unknown, health_requirement,
                    format_text("the {} has no health signals", report.described ? "description" : "report"),
                    std::string(get_cause_info(Cause::health_not_read).remedy)));
}

bool assume_launch_from_signals(const Rules& rules, const Device& device, DeviceVerdict& verdict) {
    const std::string_view result = get_string_fact(device.facts, health_query_fact);
    if (!rules.health || result.empty() || result == "unavailable")
        return false;
    verdict.assumptions.emplace_back("CUDA can use each GPU that has no fault signal: a passive check runs no kernel");
    return true;
}

Verdict::Fields apply_machine_health(const Rules& rules, const Report& report, Verdict::Fields verdict) {
    if (!rules.health)
        return verdict;
    for (const Device& gpu : get_unlisted_gpus(report.host))
        if (is_unlisted_gpu_selected(rules, gpu))
            apply_health_policy(rules, report, gpu, verdict.reasons, verdict.warnings);
    for (auto* reasons : {&verdict.reasons, &verdict.warnings})
        for (Reason& reason : *reasons)
            reason.path = rules.name;
    if (find_health_reason(verdict.reasons, Status::broken) != nullptr)
        verdict.status = Status::broken;
    else if (verdict.status == Status::supported && find_health_reason(verdict.reasons, Status::unknown) != nullptr)
        verdict.status = Status::unknown;
    if (verdict.status != Status::supported) {
        verdict.path.clear();
        for (auto* devices : {&verdict.devices, &verdict.job_devices, &verdict.excluded_devices})
            devices->clear();
    }
    return verdict;
}

const Reason* find_health_reason(std::span<const Reason> reasons, Status status) {
    const auto match = std::ranges::find_if(reasons, [status](const Reason& reason) {
        return reason.cause == Cause::health_signal && reason.status == status;
    });
    return match == reasons.end() ? nullptr : &*match;
}

} // namespace gpuprobe
