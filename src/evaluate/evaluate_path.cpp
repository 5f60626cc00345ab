#include "evaluate/evaluate_path.hpp"

#include "evaluate/code_vendors.hpp"
#include "evaluate/combine.hpp"
#include "evaluate/evaluate_binaries.hpp"
#include "evaluate/evaluate_health.hpp"
#include "evaluate/name_candidates.hpp"
#include "model/causes.hpp"
#include "model/device_identity.hpp"
#include "model/fact_bounds.hpp"
#include "model/input_counter.hpp"
#include "model/names.hpp"
#include "model/problem_codes.hpp"
#include "model/selection.hpp"

#include <ranges>
#include <tuple>

namespace gpuprobe {
namespace {

// The logical devices of one physical device.
using DeviceGroup = std::vector<const Device*>;

Reason make_problem_reason(const Schema& schema, const Problem& problem, Status status, std::string requirement) {
    Reason reason = make_reason(Cause::problem, status, std::move(requirement), problem.message, problem.remedy);
    reason.code = problem.code;
    reason.scope = problem.scope;
    const ProblemEffect effect = schema.get_problem_effect(problem.code);
    reason.retry =
        status == Status::unknown && effect != ProblemEffect::permanent && effect != ProblemEffect::hides_cpu_devices;
    return reason;
}

bool applies_to_api(const Problem& problem, Api api) {
    return problem.api
               .or_else([&] {
                   return find_enum_value<Api>(std::string_view(problem.code).substr(0, problem.code.find('.')));
               })
               .value_or(api) == api;
}

// Orders GPUs before CPUs, native drivers before translation layers, discrete before integrated, then by API and
// memory.
auto rank_device(const Registry& registry, const Device& device) {
    const Backend& backend = registry.get_backend(find_api(device).value());
    return std::tuple(backend.get_info().vendor.empty() && !has_type(device, DeviceType::gpu),
                      backend.is_translation_layer(device), get_boolean_fact(device.facts, "integrated"),
                      backend.get_info().api, -(get_integer_fact(device.facts, "memory") >> 28U));
}

class PathVerdictBuilder {
public:
    PathVerdictBuilder(const Rules& rules, const Report& report)
        : rules_(&rules), report_(&report), selection_(select_devices(report, rules.selection)) {}

    PathResult build_result() && {
        if (rules_->is_host_only && !rules_->is_excluded) {
            evaluate_host_path();
        } else if (rules_->apis.empty()) {
            verdict_.status = Status::unsupported;
            verdict_.reasons.push_back(make_reason(Cause::api_excluded, Status::unsupported, "the requested API",
                                                   "this path requires a different API",
                                                   "Allow the API that this path uses."));
        } else {
            evaluate_devices();
            compute_status();
            add_machine_reasons();
            add_package_verdicts();
            suggest_host_path();
        }
        for (auto* reasons : {&verdict_.reasons, &verdict_.warnings})
            for (Reason& reason : *reasons)
                reason.path = rules_->name;
        PathResult result{std::move(verdict_), rules_, {}, summary_.is_backend_unknown, summary_.is_backend_broken};
        result.is_count_unknown = is_count_unknown(rules_->machine_need);
        result.are_devices_hidden = are_devices_hidden(rules_->machine_need);
        for (const std::string& selector : rules_->selection.selectors)
            result.selector_matches.push_back(!rules_->apis.empty() &&
                                              !std::ranges::contains(selection_.unmatched, selector));
        result.devices.assign(statuses_.begin(), statuses_.end());
        return result;
    }

private:
    void evaluate_host_path() {
        DeviceVerdict host = evaluate_host(*rules_, *report_);
        verdict_.status = host.status;
        verdict_.path = host.status == Status::supported ? rules_->name : "";
        verdict_.reasons = std::move(host.reasons);
        verdict_.warnings = std::move(host.warnings);
    }

    [[nodiscard]] const BackendInfo& get_info(Api api) const { return rules_->registry->schema->get_backend(api); }

    // Returns nullopt if the back end was not probed.
    [[nodiscard]] std::optional<BackendState> get_backend_state(Api api) const {
        const auto entry = report_->backends.find(api);
        if (entry == report_->backends.end())
            return std::nullopt;
        // --health evaluates the machine, so a driver that fails only for this caller counts as absent.
        if (rules_->health && entry->second == BackendState::broken &&
            has_problem(api, ProblemEffect::caller_condition))
            return BackendState::absent;
        return entry->second;
    }

    [[nodiscard]] bool has_problem(Api api, ProblemEffect effect) const {
        return std::ranges::any_of(report_->problems, [&](const Problem& problem) {
            return applies_to_api(problem, api) && rules_->registry->schema->get_problem_effect(problem.code) == effect;
        });
    }

    [[nodiscard]] bool may_have_more_devices(Api api) const {
        return get_backend_state(api).value_or(BackendState::unknown) == BackendState::unknown ||
               has_problem(api, ProblemEffect::incomplete_list) ||
               (rules_->selection.type != DeviceType::gpu && has_problem(api, ProblemEffect::hides_cpu_devices));
    }

    // Whether the caller's environment, and not the machine, accounts for missing devices.
    [[nodiscard]] bool are_devices_hidden(Need need) const {
        return std::ranges::any_of(rules_->apis, [&](Api api) {
            const auto* mask_size = find_fact_value<std::int64_t>(report_->host, get_info(api).mask_size_fact);
            const bool is_explained = has_problem(api, ProblemEffect::hides_devices) ||
                                      (count_devices(api) == 0 && has_problem(api, ProblemEffect::caller_condition));
            return is_explained || (mask_size != nullptr && *mask_size < need.count &&
                                    std::cmp_greater_equal(count_devices(api), *mask_size));
        });
    }

    [[nodiscard]] std::size_t count_devices(Api api) const {
        return static_cast<std::size_t>(std::ranges::count(report_->devices, api, find_api));
    }

    // Pasted output without a count may omit GPUs.
    [[nodiscard]] bool is_count_unknown(Need need) const {
        return report_->described && !report_->host.contains(device_count_key) &&
               (need.count > 1 || (need.all && report_->host.contains(source_tool_key)));
    }

    // A description specifies one API. If the path accepts several, only that API is evaluated.
    [[nodiscard]] std::vector<Api> get_relevant_apis() const {
        std::vector<Api> apis = rules_->apis;
        if (report_->described && apis.size() > 1)
            std::erase_if(apis, [this](Api api) { return !get_backend_state(api); });
        return apis;
    }

    void evaluate_devices() {
        std::erase_if(selection_.devices, [this](const Device* device) {
            return !std::ranges::contains(rules_->apis, find_api(*device)) ||
                   get_backend_state(find_api(*device).value()) != BackendState::ok;
        });
        InputCounter counter;
        counter.add_inputs(report_->devices.size());
        for (const Device& device : report_->devices) {
            if (std::ranges::contains(selection_.devices, &device))
                continue;
            counter.add_exclusion();
            if (!find_api(device))
                add_unknown_api(device);
        }
        for (const Device* device : selection_.devices) {
            DeviceVerdict device_verdict = evaluate_candidates(*rules_, *report_, *device);
            counter.add_result(device_verdict.status);
            statuses_[device] = device_verdict.status;
            package_statuses_[device] = compute_package_statuses(*rules_, *report_, *device, device_verdict);
            for (std::string& assumption : device_verdict.assumptions)
                if (device_verdict.status != Status::unsupported &&
                    !std::ranges::contains(verdict_.assumptions, assumption))
                    verdict_.assumptions.push_back(std::move(assumption));
            std::ranges::move(device_verdict.reasons, std::back_inserter(verdict_.reasons));
            // An optional package's warning is the explanation of its own verdict.
            std::ranges::copy_if(device_verdict.warnings, std::back_inserter(verdict_.warnings),
                                 [&](const Reason& warning) {
                                     return device_verdict.status != Status::unsupported || !warning.package.empty();
                                 });
        }
        discrepancy_ = counter.find_discrepancy("device");
    }

    // Such a device could change the status of a path that specifies no API.
    void add_unknown_api(const Device& device) {
        Reason reason = make_reason(Cause::device_unknown_api, Status::unknown, "a device of a known API",
                                    "this version of gpuprobe does not implement its API",
                                    "Use the gpuprobe version that created the report.");
        reason.device = device.id;
        const bool is_candidate = rules_->apis.size() > 1 && has_type(device, rules_->selection.type);
        summary_.is_backend_unknown = summary_.is_backend_unknown || is_candidate;
        (is_candidate ? verdict_.reasons : verdict_.warnings).push_back(std::move(reason));
    }

    [[nodiscard]] Status get_physical_device_status(const DeviceGroup& group) const {
        std::vector<Status> statuses(group.size());
        std::ranges::transform(group, statuses.begin(), [this](const Device* device) { return statuses_.at(device); });
        // A GPU that is broken in any of its APIs may fail in the job.
        const bool has_multiple_apis = std::ranges::any_of(
            group, [&](const Device* device) { return find_api(*device) != find_api(*group.front()); });
        return has_multiple_apis && std::ranges::contains(statuses, Status::broken)
                   ? Status::broken
                   : combine_alternative_statuses(statuses);
    }

    void compute_status() {
        summary_.has_multiple_apis = rules_->apis.size() > 1;
        for (const Api api : get_relevant_apis()) {
            summary_.is_backend_unknown = summary_.is_backend_unknown || may_have_more_devices(api);
            summary_.is_backend_broken = summary_.is_backend_broken || get_backend_state(api) == BackendState::broken;
        }
        std::vector<const Device*> supported_devices;
        const auto groups = group_physical_devices(selection_.devices, !rules_->need.all);
        for (const auto& group : groups)
            if (summary_.devices.emplace_back(get_physical_device_status(group)) == Status::supported)
                std::ranges::copy_if(group, std::back_inserter(supported_devices), [this](const Device* device) {
                    return statuses_.at(device) == Status::supported;
                });
        summary_.is_backend_unknown =
            summary_.is_backend_unknown || (is_count_unknown(rules_->need) && !supported_devices.empty());
        const std::size_t present_count = summary_.devices.size();
        if (!summary_.is_backend_unknown)
            summary_.devices.resize(present_count + selection_.unmatched.size(), Status::unsupported);
        verdict_.status = combine_device_statuses(summary_, rules_->need);
        has_too_few_devices_ = std::cmp_less(present_count, rules_->need.count);
        const bool are_devices_missing =
            get_missing_status() == Status::broken && (has_too_few_devices_ || !selection_.unmatched.empty());
        if (rules_->health && (are_devices_missing || summary_.is_backend_broken ||
                               std::ranges::contains(std::views::values(statuses_), Status::broken)))
            verdict_.status = Status::broken;
        if (discrepancy_) {
            verdict_.status = Status::unknown;
            verdict_.reasons.push_back(*discrepancy_);
        }
        if (verdict_.status == Status::supported)
            assign_devices(std::move(supported_devices), groups);
    }

    void assign_devices(std::vector<const Device*> supported_devices, const std::vector<DeviceGroup>& groups) {
        verdict_.path = rules_->name;
        std::ranges::stable_sort(supported_devices, {},
                                 [this](const Device* device) { return rank_device(*rules_->registry, *device); });
        for (const Device& device : report_->devices)
            if (find_api(device) && !std::ranges::contains(supported_devices, &device))
                verdict_.excluded_devices.push_back(make_device_ref(device));
        // A job gets the devices of the preferred API, and those of another API only if `need` requires them.
        const auto has_preferred_api = [&](const Device* device) {
            return find_api(*device) == find_api(*supported_devices.front()) &&
                   std::ranges::contains(supported_devices, device);
        };
        std::vector<const DeviceGroup*> assigned_groups;
        for (const auto& group : groups)
            if (std::ranges::any_of(group, has_preferred_api))
                assigned_groups.push_back(&group);
        for (const Device* device : supported_devices) {
            verdict_.devices.push_back(make_device_ref(*device));
            const auto* group =
                &*std::ranges::find_if(groups, [&](const auto& other) { return std::ranges::contains(other, device); });
            const bool is_required = (rules_->need.all || std::cmp_less(assigned_groups.size(), rules_->need.count)) &&
                                     !std::ranges::contains(assigned_groups, group);
            if (is_required)
                assigned_groups.push_back(group);
            if (is_required || has_preferred_api(device))
                verdict_.job_devices.push_back(verdict_.devices.back());
        }
    }

    // Such a path was probably meant as a CPU fallback, but passing it without a device would be a guess.
    void suggest_host_path() {
        if (!rules_->resembles_host_path || !selection_.devices.empty() || verdict_.reasons.empty())
            return;
        verdict_.reasons.back().remedy += " If this path needs no device, add api = \"none\" to it.";
    }

    // If the path is supported, only its devices count.
    void add_package_verdicts() {
        const bool is_supported = verdict_.status == Status::supported;
        for (const Package& package : rules_->binary_set.packages) {
            if (!package.is_in_environment)
                continue;
            std::vector<Status> statuses;
            InputCounter counter;
            for (const auto& [device, packages] : package_statuses_) {
                if (is_supported && statuses_.at(device) != Status::supported)
                    continue;
                counter.add_inputs();
                counter.add_result(statuses.emplace_back(packages.at(verdict_.packages.size())));
            }
            Status status = rules_->need.all ? counter.get_status() : combine_alternative_statuses(statuses);
            if (statuses.empty())
                status = verdict_.status;
            verdict_.packages.push_back({package.name, package.version, status});
        }
    }

    void add_machine_reasons() {
        const bool is_supported = verdict_.status == Status::supported;
        if (is_supported)
            std::ranges::copy_if(verdict_.reasons, std::back_inserter(verdict_.warnings),
                                 [](const Reason& reason) { return reason.status == Status::broken; });
        const std::size_t device_reason_count = verdict_.reasons.size();
        if ((has_too_few_devices_ && !summary_.is_backend_broken) ||
            (verdict_.status == Status::unknown && is_count_unknown(rules_->need)))
            add_missing_device_reason();
        for (const std::string& selector : selection_.unmatched)
            if (!summary_.is_backend_broken && !summary_.is_backend_unknown)
                (is_supported ? verdict_.warnings : verdict_.reasons)
                    .push_back(make_reason(Cause::device_not_found, get_missing_status(), "device " + selector,
                                           "no visible device matches this selector",
                                           "Run gpuprobe to list the devices."));
        const bool is_explained = verdict_.reasons.size() > device_reason_count;
        if (auto mismatch = find_vendor_mismatch(*rules_, *report_))
            verdict_.reasons.push_back(std::move(*mismatch));
        else
            for (const Api api : get_relevant_apis())
                add_backend_reasons(api, is_explained);
    }

    [[nodiscard]] Status get_missing_status() const {
        if (summary_.is_backend_unknown)
            return Status::unknown;
        return rules_->health && !are_devices_hidden(rules_->need) ? Status::broken : Status::unsupported;
    }

    void add_missing_device_reason() {
        if (!selection_.devices.empty()) {
            std::optional<std::size_t> present_count;
            if (!is_count_unknown(rules_->need))
                present_count = group_physical_devices(selection_.devices, true).size();
            verdict_.reasons.push_back(make_device_count_reason(
                rules_->need, has_too_few_devices_ ? get_missing_status() : Status::unknown, present_count));
            return;
        }
        std::vector<std::string> other_devices;
        for (const Device* device : select_devices(*report_, {DeviceType::any, rules_->selection.selectors}).devices)
            if (std::ranges::contains(rules_->apis, find_api(*device)) && !rules_->selection.matches_type(*device))
                other_devices.push_back(format_text("{} ({})", device->id, get_string_fact(device->facts, "name")));
        if (other_devices.empty())
            return;
        const bool requires_gpu = rules_->selection.type == DeviceType::gpu;
        verdict_.reasons.push_back(make_reason(
            Cause::device_wrong_type, get_missing_status(), requires_gpu ? "a GPU" : "a CPU device",
            format_text("only {} devices: {}", requires_gpu ? "CPU or other non-GPU" : "GPU",
                        join(other_devices, ", ")),
            requires_gpu ? "Install the GPU's driver, or accept a CPU device with type = \"any\" (--type any)."
                         : "Accept a GPU with type = \"any\" (--type any)."));
    }

    [[nodiscard]] std::string make_unprobed_api_remedy(Api api) const {
        if (report_->host.contains(source_tool_key))
            return "Evaluate a gpuprobe report of the machine, or the output of a tool for this API.";
        return report_->described ? format_text("Add api={} to the description.", get_name(api))
                                  : "Create the report without --api.";
    }

    void add_backend_reasons(Api api, bool is_explained) {
        const auto state = get_backend_state(api);
        const auto has_api = [api](const Device* device) { return find_api(*device) == api; };
        const bool has_devices = std::ranges::any_of(selection_.devices, has_api);
        Status status =
            get_missing_status() == Status::broken && selection_.devices.empty() ? Status::broken : Status::unsupported;
        if (state == BackendState::broken)
            status = Status::broken;
        else if (may_have_more_devices(api))
            status = Status::unknown;
        // An absent API is irrelevant if a device of another API was evaluated.
        if (!has_devices && !selection_.devices.empty() && status == Status::unsupported)
            return;
        const bool is_cause =
            verdict_.status != Status::supported && (!has_devices || has_too_few_devices_ || status == Status::unknown);
        std::vector<Reason>& reasons = is_cause ? verdict_.reasons : verdict_.warnings;
        const std::string requirement = format_text("a working {} driver and device", get_info(api).title);
        const std::size_t initial_size = reasons.size();
        for (const Problem& problem : report_->problems)
            if (applies_to_api(problem, api))
                reasons.push_back(make_problem_reason(*rules_->registry->schema, problem, status, requirement));
        if (!is_cause || has_devices || reasons.size() > initial_size || (state == BackendState::ok && is_explained))
            return;
        if (!state)
            reasons.push_back(
                make_reason(Cause::api_not_probed, status, requirement,
                            format_text("the {} has no data for {}", report_->described ? "description" : "report",
                                        get_info(api).title),
                            make_unprobed_api_remedy(api)));
        else
            reasons.push_back(
                make_reason(Cause::device_not_found, status, requirement,
                            state == BackendState::ok ? format_text("no matching {} device", get_info(api).title)
                                                      : format_text("{} is {}", get_info(api).title, get_name(*state)),
                            format_text("Install a {} driver for this machine's GPU.", get_info(api).title)));
    }

    const Rules* rules_;
    const Report* report_;
    SelectionResult selection_;
    std::map<const Device*, Status> statuses_;
    std::map<const Device*, std::vector<Status>> package_statuses_;
    DeviceStatuses summary_;
    bool has_too_few_devices_ = false;
    std::optional<Reason> discrepancy_;
    Verdict::Fields verdict_;
};

} // namespace

Reason make_device_count_reason(Need need, Status status, std::optional<std::size_t> present_count) {
    return make_reason(
        Cause::device_too_few, status, need.all ? "all devices" : format_text("{} devices", need.count),
        present_count ? format_count(*present_count, "physical device")
                      : "the description or text does not give the number of devices",
        present_count
            ? "Use a machine with more devices. If devices are missing, check the device mask and the system log."
            : "Add count to a description. Paste a tool's whole output, for nvidia-smi with the table of processes.");
}

std::shared_ptr<const Report> complete_passive_backends(const Rules& rules, const Report& report) {
    std::shared_ptr<Report> completed;
    for (const Api api : rules.apis) {
        if (!rules.registry->schema->get_backend(api).is_passive || report.backends.contains(api))
            continue;
        if (!completed)
            completed = std::make_shared<Report>(report);
        rules.registry->get_backend(api).complete_report(*completed);
    }
    return completed;
}

PathResult evaluate_path(const Rules& rules, const Report& report) {
    std::optional<Rules> described_rules;
    // A description of a device of an opt-in API asks for that API, if the path names none.
    if (const auto api = report.described && !report.devices.empty() ? find_api(report.devices.front()) : std::nullopt;
        api && rules.apis.size() > 1 && rules.binary_set.binaries.empty() &&
        rules.registry->schema->get_backend(*api).is_opt_in && !std::ranges::contains(rules.apis, *api))
        described_rules.emplace(rules).apis = {*api};
    const auto completed = complete_passive_backends(rules, report);
    PathResult result =
        PathVerdictBuilder(described_rules ? *described_rules : rules, completed ? *completed : report).build_result();
    result.rules = &rules;
    result.completed_report = completed;
    if (!rules.is_host_only)
        result.verdict = apply_machine_health(rules, report, std::move(result.verdict));
    return result;
}

} // namespace gpuprobe
