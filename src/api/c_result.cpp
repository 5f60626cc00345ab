#include "api/c_result.hpp"

#include <gpuprobe/monitoring.hpp>

#include <algorithm>
#include <mutex>

namespace gpuprobe {
namespace {

using ResultRow = gpuprobe_result::Table::value_type;

ResultRow make_device_row(const DeviceRef& device, std::string path) {
    return {{"id", device.id},
            {"api", std::string(to_string(device.api))},
            {"pci", device.pci},
            {"name", device.name},
            {"platform", device.platform},
            {"index", std::to_string(device.index)},
            {"driver_id", device.driver_id},
            {"partition_index", device.partition_index ? std::to_string(*device.partition_index) : ""},
            {"path", std::move(path)}};
}

ResultRow make_reason_row(const Reason& reason) {
    return {{"code", reason.code},
            {"status", std::string(to_string(reason.status))},
            {"path", reason.path},
            {"device", reason.device},
            {"device_name", reason.device_name},
            {"package", reason.package},
            {"requirement", reason.requirement},
            {"found", reason.found},
            {"remedy", reason.remedy},
            {"message", reason.message},
            {"fact", reason.fact},
            {"minimum", reason.minimum},
            {"evidence", std::string(to_string(reason.evidence))},
            {"source", reason.source},
            {"scope", std::string(reason.scope ? to_string(*reason.scope) : "")},
            {"retry", reason.retry ? "true" : "false"},
            {"machine_count", "1"}};
}

ResultRow make_group_row(const ReasonGroup& group) {
    ResultRow row = make_reason_row(group.reason);
    row["machine_count"] = std::to_string(group.machines);
    return row;
}

ResultRow make_status_row(Status status, std::size_t machine_count) {
    return {{"status", std::string(to_string(status))}, {"machine_count", std::to_string(machine_count)}};
}

ResultRow make_feature_row(const FeatureVerdict& feature) {
    const auto cause = std::ranges::find(feature.reasons, feature.status, &Reason::status);
    ResultRow row = cause != feature.reasons.end() ? make_reason_row(*cause) : ResultRow();
    row["name"] = feature.name;
    row["device"] = feature.device;
    row["status"] = to_string(feature.status);
    return row;
}

const char* find_field(const gpuprobe_result* result, gpuprobe_result::Table gpuprobe_result::* table,
                       std::size_t index, const char* field) {
    if (result == nullptr || index >= (result->*table).size() || field == nullptr)
        return nullptr;
    const ResultRow& row = (result->*table)[index];
    const auto entry = row.find(field);
    return entry != row.end() ? entry->second.c_str() : nullptr;
}

const Verdict::Fields* find_verdict_fields(const gpuprobe_result* result) {
    return result != nullptr && result->verdict ? &result->verdict->get_fields() : nullptr;
}

// `Value` is a Verdict or a FleetVerdict.
template <class Value>
void set_texts(gpuprobe_result& result, const std::shared_ptr<const Value>& value) {
    result.text = LazyText([value] { return value->explain(); });
    result.json = LazyText([value] { return value->to_json(); });
    result.fields["summary"] = LazyText([value] { return value->format_summary(); });
    result.fields["prometheus"] = LazyText([value] { return to_prometheus(*value); });
}

void add_tables(gpuprobe_result& result, const Verdict& verdict) {
    const std::vector<DevicePath>& device_paths = verdict.get_device_paths();
    for (const DeviceRef& device : verdict.devices())
        result.devices.push_back(make_device_row(
            device, device_paths.empty() ? verdict.path() : device_paths.at(result.devices.size()).path));
    for (const DevicePath& entry : device_paths)
        result.device_paths.emplace_back(make_device_row(entry.device, entry.path))["status"] = to_string(entry.status);
    std::ranges::transform(verdict.reasons(), std::back_inserter(result.reasons), make_reason_row);
    std::ranges::transform(verdict.warnings(), std::back_inserter(result.warnings), make_reason_row);
    std::ranges::transform(verdict.get_features(), std::back_inserter(result.features), make_feature_row);
    for (const PackageVerdict& package : verdict.get_packages())
        result.packages.push_back(
            {{"name", package.name}, {"version", package.version}, {"status", std::string(to_string(package.status))}});
    for (const ProgramBinary& program : verdict.get_programs())
        result.programs.push_back(
            {{"kernel", program.kernel}, {"device", program.device}, {"options", program.options}});
}

// Everything but the message for an end user, which only a machine has.
gpuprobe_result make_verdict_result(Verdict value) {
    const auto verdict = std::make_shared<const Verdict>(std::move(value));
    const auto cache_age = verdict->cache_age();
    gpuprobe_result result{.status = exit_code(verdict->status()), .text = {}, .json = {}, .verdict = verdict};
    result.fields = {{"status", LazyText(std::string(to_string(verdict->status())))},
                     {"machine", LazyText(verdict->machine())},
                     {"cache_age", LazyText(cache_age ? std::to_string(*cache_age) : "")},
                     {"junit", LazyText([verdict] { return to_junit(*verdict); })}};
    set_texts(result, verdict);
    add_tables(result, *verdict);
    return result;
}

} // namespace

struct LazyText::State {
    std::mutex mutex;
    std::function<std::string()> format; ///< Empty once `text` is set.
    std::string text;
};

LazyText::LazyText(std::string text) : state_(std::make_shared<State>()) {
    state_->text = std::move(text);
}

LazyText::LazyText(std::function<std::string()> format) : state_(std::make_shared<State>()) {
    state_->format = std::move(format);
}

const char* LazyText::get_text(const char* fallback) const noexcept try {
    const std::scoped_lock lock(state_->mutex);
    if (state_->format) {
        state_->text = state_->format();
        state_->format = nullptr;
    }
    return state_->text.c_str();
} catch (const std::exception&) {
    return fallback;
}

gpuprobe_result to_result(Verdict verdict) {
    gpuprobe_result result = make_verdict_result(std::move(verdict));
    result.user_message = result.verdict->format_user_message();
    result.status_groups.push_back(make_status_row(result.verdict->status(), 1));
    return result;
}

gpuprobe_result to_result(FleetVerdict fleet) {
    if (fleet.is_single)
        return to_result(std::move(fleet.machines.front()));
    Verdict::Fields fields;
    fields.status = fleet.status;
    fields.path = fleet.get_path();
    fields.assumptions = fleet.assumptions;
    fields.packages = fleet.packages;
    gpuprobe_result result = make_verdict_result(Verdict(std::move(fields)));
    std::ranges::transform(fleet.refusals, std::back_inserter(result.reasons), make_group_row);
    std::ranges::transform(fleet.warnings, std::back_inserter(result.warnings), make_group_row);
    for (const auto& [status, count] : fleet.counts)
        if (count != 0)
            result.status_groups.push_back(make_status_row(status, count));
    result.fleet = std::make_shared<const FleetVerdict>(std::move(fleet));
    set_texts(result, result.fleet);
    result.fields["junit"] = LazyText([shared_fleet = result.fleet] { return shared_fleet->to_junit(); });
    return result;
}

gpuprobe_result to_result(const Regressions& regressions) {
    Verdict::Fields fields;
    fields.status = regressions.get_status();
    fields.reasons = regressions.losses;
    gpuprobe_result result = make_verdict_result(Verdict(std::move(fields)));
    result.text = result.fields["summary"] = LazyText(regressions.to_text());
    result.json = LazyText(regressions.to_json());
    return result;
}

gpuprobe_result to_result(const Error& error) {
    return {GPUPROBE_BAD_INPUT, LazyText(std::string(error.what()) + '\n'), LazyText(to_json(error)), error.what()};
}

gpuprobe_result make_document_result(std::string text, std::string json) {
    return {GPUPROBE_SUPPORTED, LazyText(std::move(text)), LazyText(std::move(json))};
}

} // namespace gpuprobe

int gpuprobe_status(const gpuprobe_result* result) {
    return result != nullptr ? result->status : GPUPROBE_BAD_INPUT;
}

const char* gpuprobe_text(const gpuprobe_result* result) {
    const char* fallback = "out of memory\n";
    return result != nullptr ? result->text.get_text(fallback) : fallback;
}

const char* gpuprobe_json(const gpuprobe_result* result) {
    const char* fallback = R"({"schema":1,"error":"out of memory"})";
    return result != nullptr ? result->json.get_text(fallback) : fallback;
}

const char* gpuprobe_path(const gpuprobe_result* result) {
    const auto* verdict = gpuprobe::find_verdict_fields(result);
    return verdict != nullptr ? verdict->path.c_str() : "";
}

const char* gpuprobe_get_field(const gpuprobe_result* result, const char* field) {
    if (result == nullptr || field == nullptr)
        return nullptr;
    const auto entry = result->fields.find(field);
    return entry != result->fields.end() ? entry->second.get_text(nullptr) : nullptr;
}

const char* gpuprobe_get_user_message(const gpuprobe_result* result) {
    return result != nullptr ? result->user_message.c_str() : "out of memory";
}

size_t gpuprobe_device_count(const gpuprobe_result* result) {
    return result != nullptr ? result->devices.size() : 0;
}

const char* gpuprobe_device(const gpuprobe_result* result, size_t index, const char* field) {
    return gpuprobe::find_field(result, &gpuprobe_result::devices, index, field);
}

size_t gpuprobe_get_reason_count(const gpuprobe_result* result) {
    return result != nullptr ? result->reasons.size() : 0;
}

const char* gpuprobe_get_reason(const gpuprobe_result* result, size_t index, const char* field) {
    return gpuprobe::find_field(result, &gpuprobe_result::reasons, index, field);
}

size_t gpuprobe_get_warning_count(const gpuprobe_result* result) {
    return result != nullptr ? result->warnings.size() : 0;
}

const char* gpuprobe_get_warning(const gpuprobe_result* result, size_t index, const char* field) {
    return gpuprobe::find_field(result, &gpuprobe_result::warnings, index, field);
}

size_t gpuprobe_get_feature_count(const gpuprobe_result* result) {
    return result != nullptr ? result->features.size() : 0;
}

const char* gpuprobe_get_feature(const gpuprobe_result* result, size_t index, const char* field) {
    return gpuprobe::find_field(result, &gpuprobe_result::features, index, field);
}

size_t gpuprobe_get_device_path_count(const gpuprobe_result* result) {
    return result != nullptr ? result->device_paths.size() : 0;
}

const char* gpuprobe_get_device_path(const gpuprobe_result* result, size_t index, const char* field) {
    return gpuprobe::find_field(result, &gpuprobe_result::device_paths, index, field);
}

size_t gpuprobe_get_assumption_count(const gpuprobe_result* result) {
    const auto* verdict = gpuprobe::find_verdict_fields(result);
    return verdict != nullptr ? verdict->assumptions.size() : 0;
}

const char* gpuprobe_get_assumption(const gpuprobe_result* result, size_t index) {
    return index < gpuprobe_get_assumption_count(result) ? result->verdict->get_assumptions()[index].c_str() : nullptr;
}

int gpuprobe_has_feature(const gpuprobe_result* result, const char* name, const char* device) {
    return result != nullptr && result->verdict && name != nullptr &&
                   result->verdict->has_feature(name, device != nullptr ? device : "")
               ? 1
               : 0;
}

const unsigned char* gpuprobe_get_program(const gpuprobe_result* result, const char* kernel, const char* device,
                                          size_t* size) {
    if (device == nullptr)
        device = gpuprobe_device(result, 0, "id");
    if (result == nullptr || kernel == nullptr || device == nullptr || size == nullptr)
        return nullptr;
    *size = 0;
    const gpuprobe::ProgramBinary* match = nullptr;
    for (std::size_t index = 0; index < result->programs.size(); ++index) {
        const gpuprobe::ProgramBinary& program = result->verdict->get_programs()[index];
        if (program.kernel != kernel || program.device != device)
            continue;
        // One file can be built with several sets of options, and the caller may need any of them.
        if (match != nullptr && match->bytes != program.bytes)
            return nullptr;
        match = &program;
    }
    if (match == nullptr)
        return nullptr;
    *size = match->bytes.size();
    return match->bytes.data();
}

size_t gpuprobe_get_package_count(const gpuprobe_result* result) {
    return result != nullptr ? result->packages.size() : 0;
}

const char* gpuprobe_get_package(const gpuprobe_result* result, size_t index, const char* field) {
    return gpuprobe::find_field(result, &gpuprobe_result::packages, index, field);
}

size_t gpuprobe_get_status_group_count(const gpuprobe_result* result) {
    return result != nullptr ? result->status_groups.size() : 0;
}

const char* gpuprobe_get_status_group(const gpuprobe_result* result, size_t index, const char* field) {
    return gpuprobe::find_field(result, &gpuprobe_result::status_groups, index, field);
}

size_t gpuprobe_get_program_count(const gpuprobe_result* result) {
    return result != nullptr ? result->programs.size() : 0;
}

const char* gpuprobe_get_program_field(const gpuprobe_result* result, size_t index, const char* field) {
    return gpuprobe::find_field(result, &gpuprobe_result::programs, index, field);
}

const unsigned char* gpuprobe_get_program_bytes(const gpuprobe_result* result, size_t index, size_t* size) {
    if (size == nullptr || index >= gpuprobe_get_program_count(result))
        return nullptr;
    const std::vector<std::uint8_t>& bytes = result->verdict->get_programs()[index].bytes;
    *size = bytes.size();
    return bytes.data();
}

size_t gpuprobe_get_machine_count(const gpuprobe_result* result) {
    return result != nullptr && result->fleet ? result->fleet->machines.size() : 0;
}

gpuprobe_result* gpuprobe_get_machine(const gpuprobe_result* result, size_t index) try {
    if (index >= gpuprobe_get_machine_count(result))
        return nullptr;
    return new gpuprobe_result(gpuprobe::to_result(result->fleet->machines[index]));
} catch (const std::exception&) {
    return nullptr;
}
