#include "evaluate/name_candidates.hpp"

#include "evaluate/driver_compatibility.hpp"
#include "model/causes.hpp"
#include "model/device_identity.hpp"
#include "model/fact_bounds.hpp"
#include "model/names.hpp"
#include "nvidia/product_names.hpp"
#include "requirements/named_gpu.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <set>
#include <tuple>

namespace gpuprobe {
namespace {

constexpr const char* identified_gpu_requirement = "a GPU whose compute capability is known";

bool needs_name_lookup(const Report& report, const Device& device) {
    if (!report.described || !device.facts.contains("name") || get_string_fact(device.facts, "vendor") != "nvidia")
        return false;
    if (is_truncated_name(get_string_fact(device.facts, "name")))
        return true;
    // The devices of another driver, such as Mesa's, have no `cc`.
    return !device.facts.contains("cc") && (!device.facts.contains("platform") ||
                                            contains_ignore_case(get_string_fact(device.facts, "platform"), "nvidia"));
}

Device make_candidate(const Rules& rules, const Report& report, Device device, const GpuProduct& product) {
    device.facts["name"] = product.name;
    add_chip_facts(device.facts, product);
    rules.registry->get_backend(find_api(device).value()).complete_description(device.facts, report.host);
    const std::string suffix = get_candidate_trial_suffix(device);
    for (Trial& trial : device.trials)
        if (trial.hash.ends_with(suffix))
            trial.hash.resize(trial.hash.size() - suffix.size());
    return device;
}

// A tool lists a GPU only if the driver supports it, and prints its total memory.
bool is_consistent_with_tool(const Report& report, const Device& device, const GpuProduct& product) {
    Device candidate{.id = {}, .facts = device.facts, .extensions = {}, .probes = {}, .trials = {}};
    add_chip_facts(candidate.facts, product);
    if (const auto incompatibility = check_driver_compatibility(report, candidate);
        incompatibility && incompatibility->status == Status::unsupported)
        return false;
    const SizeBounds memory = get_size_bounds(device.facts, "memory");
    // ECC hides an eighth of a data-center card's memory, but no GeForce shows less than 93%.
    const std::int64_t min_percent = product.name.contains("GeForce") && product.min_gibibytes > 4 ? 93 : 80;
    return product.max_gibibytes == 0 || memory.lower == 0 ||
           (memory.lower <= std::int64_t{product.max_gibibytes} << 30U &&
            memory.upper >= (std::int64_t{product.min_gibibytes} << 30U) * min_percent / 100);
}

std::vector<GpuProduct> find_candidate_products(const Report& report, const Device& device) {
    std::vector<GpuProduct> products = find_named_products(device);
    const auto is_inconsistent = [&](const GpuProduct& product) {
        return !is_consistent_with_tool(report, device, product);
    };
    if (report.host.contains(source_tool_key) && !std::ranges::all_of(products, is_inconsistent))
        std::erase_if(products, is_inconsistent);
    return products;
}

// A truncated name can fit a hundred products, most of which `rules` cannot distinguish.
void remove_equivalent_products(const Rules& rules, const Device& device, std::vector<GpuProduct>& products) {
    std::vector<Predicate> name_predicates;
    const auto collect_predicate = [&](const Predicate& predicate) {
        if (predicate.fact != nullptr && predicate.fact->name == "name")
            name_predicates.push_back(predicate);
    };
    rules.for_each_dependency(collect_predicate);
    for (const KnownIssue* issue : rules.probe_issues)
        issue->when.for_each_predicate(collect_predicate);
    const bool has_memory = get_size_bounds(device.facts, "memory").upper != SizeBounds().upper;
    std::set<std::vector<int>> signatures;
    std::erase_if(products, [&](const GpuProduct& product) {
        std::vector<int> signature{product.arch, has_memory ? 0 : product.min_gibibytes,
                                   has_memory ? 0 : product.max_gibibytes};
        for (const Predicate& predicate : name_predicates)
            signature.push_back(std::to_underlying(predicate.compare_value(product.name)));
        return !signatures.insert(std::move(signature)).second;
    });
}

std::string format_product(const GpuProduct& product) {
    return format_text("{} (cc {})", product.name, decode_major_minor(product.arch).to_string());
}

std::string make_name_remedy(const Report& report) {
    return report.host.contains(source_tool_key)
               ? "Evaluate the output of nvidia-smi --query-gpu=name,compute_cap,driver_version --format=csv, or a "
                 "gpuprobe report."
               : "Use the name that nvidia-smi -L prints, or add cc to the description.";
}

Reason make_ambiguity_reason(const Report& report, const Device& device, std::span<const GpuProduct> products,
                             std::span<const DeviceVerdict> verdicts) {
    std::set<Status> statuses;
    std::vector<std::string> results;
    for (std::size_t index = 0; index < verdicts.size(); ++index)
        if (const DeviceVerdict& verdict = verdicts[index]; statuses.insert(verdict.status).second)
            results.push_back(
                format_text("{} is {}{}", format_product(products[index]), get_name(verdict.status),
                            verdict.reasons.empty() ? "" : format_text(" ({})", verdict.reasons.front().found)));
    return make_reason(
        Cause::description_ambiguous, Status::unknown, identified_gpu_requirement,
        format_text("'{}' fits several GPUs: {}", get_string_fact(device.facts, "name"), join(results, "; ")),
        make_name_remedy(report), Evidence::documented);
}

// The candidates have one status. A warning or an assumption of any of them may apply.
DeviceVerdict merge_equal_verdicts(std::span<const GpuProduct> products, std::span<const DeviceVerdict> verdicts) {
    DeviceVerdict merged{verdicts.front().status, {}, {}, {}};
    for (const auto member : {&DeviceVerdict::reasons, &DeviceVerdict::warnings}) {
        std::set<std::tuple<std::string, std::string, std::string>> keys;
        for (std::size_t index = 0; index < verdicts.size(); ++index)
            for (const Reason& reason : verdicts[index].*member) {
                if (!keys.emplace(reason.code, reason.requirement, reason.package).second)
                    continue;
                const auto has_finding = [&](const DeviceVerdict& other) {
                    return std::ranges::contains(other.*member, reason.found, &Reason::found);
                };
                Reason& added = (merged.*member).emplace_back(reason);
                if (!std::ranges::all_of(verdicts, has_finding))
                    added.found += format_text(", if the GPU is {}", format_product(products[index]));
            }
    }
    // The caller removes repeated assumptions.
    for (const DeviceVerdict& verdict : verdicts)
        append_range(merged.assumptions, verdict.assumptions);
    return merged;
}

DeviceVerdict evaluate_unlisted_name(const Rules& rules, const Report& report, const Device& device) {
    DeviceVerdict verdict = evaluate_device(rules, report, device);
    if (device.facts.contains("cc") || verdict.status == Status::unsupported || verdict.status == Status::broken)
        return verdict;
    verdict.status = Status::unknown;
    Reason reason = make_reason(Cause::description_unknown_name, Status::unknown, identified_gpu_requirement,
                                format_text("'{}' is not in gpuprobe's table of NVIDIA GPUs",
                                            truncate_text(get_string_fact(device.facts, "name"), 80)),
                                make_name_remedy(report), Evidence::documented);
    reason.device = device.id;
    verdict.reasons.insert(verdict.reasons.begin(), std::move(reason));
    return verdict;
}

} // namespace

std::vector<GpuProduct> find_named_products(const Device& device) {
    std::vector<GpuProduct> products = find_gpu_products(get_string_fact(device.facts, "name"));
    if (const auto cc = get_version_fact(device.facts, "cc"))
        std::erase_if(products, [&](const GpuProduct& product) { return decode_major_minor(product.arch) != *cc; });
    return products;
}

std::vector<Device> list_candidate_devices(const Rules& rules, const Report& report, const Device& device) {
    if (!needs_name_lookup(report, device))
        return {};
    std::vector<GpuProduct> products = find_candidate_products(report, device);
    remove_equivalent_products(rules, device, products);
    std::vector<Device> candidates;
    for (const GpuProduct& product : products)
        candidates.push_back(make_candidate(rules, report, device, product));
    return candidates;
}

std::string get_candidate_trial_suffix(const Device& candidate) {
    return format_text("@{}", get_string_fact(candidate.facts, "cc"));
}

DeviceVerdict evaluate_candidates(const Rules& rules, const Report& report, const Device& device) {
    if (!needs_name_lookup(report, device))
        return evaluate_device(rules, report, device);
    std::vector<GpuProduct> products = find_candidate_products(report, device);
    if (products.empty())
        return evaluate_unlisted_name(rules, report, device);
    remove_equivalent_products(rules, device, products);
    std::vector<DeviceVerdict> verdicts;
    for (const GpuProduct& product : products)
        verdicts.push_back(evaluate_device(rules, report, make_candidate(rules, report, device, product)));
    if (std::ranges::count(verdicts, verdicts.front().status, &DeviceVerdict::status) == std::ssize(verdicts))
        return merge_equal_verdicts(products, verdicts);
    DeviceVerdict verdict;
    verdict.reasons.emplace_back(make_ambiguity_reason(report, device, products, verdicts)).device = device.id;
    return verdict;
}

} // namespace gpuprobe
