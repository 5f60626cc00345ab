// The text for an app's end user, who has not seen its requirements and cannot change its code.
#include "format/verdict_text.hpp"
#include "model/causes.hpp"
#include "support/text.hpp"

#include <gpuprobe/verdict.hpp>

#include <algorithm>
#include <array>
#include <ranges>
#include <set>
#include <tuple>

namespace gpuprobe {
namespace {

constexpr std::string_view update_driver = "Update the graphics driver.";
constexpr std::string_view use_other_gpu = "Use a computer with a newer GPU.";
constexpr std::string_view update_or_replace = "Update the graphics driver, or use another GPU.";
constexpr std::string_view reinstall_program = "Reinstall this program.";
constexpr std::string_view close_programs = "Close other programs, and try again.";
constexpr std::string_view restart_computer =
    "Restart the computer, and reinstall the graphics driver if that does not help.";

struct UserText {
    std::string_view cause;
    std::string_view action;
    bool is_permanent = false; ///< Only other hardware helps, so the actions of other causes would be futile.
};

constexpr UserText missing_feature{"This GPU lacks a feature that this program needs", update_or_replace};
constexpr UserText old_driver{"The graphics driver is too old", update_driver};
constexpr UserText old_gpu{"This GPU is too old for this program", use_other_gpu, true};
constexpr UserText other_system{"This program does not support this operating system",
                                "Use a version of the program for this system.", true};
constexpr UserText no_gpu{"No usable GPU was found", "If this computer has a GPU, install its graphics driver."};
constexpr UserText incomplete_check{"The GPU could not be checked", "Try again."};

constexpr UserText unconfirmed{"It could not be confirmed that this computer meets the program's requirements",
                               "Compare it with the program's system requirements."};
constexpr UserText broken_gpu{"The GPU or its driver is not working correctly", restart_computer};
constexpr UserText busy_gpu{"Another program is using the GPU", close_programs};
constexpr UserText full_disk{"Too little disk space is free", "Free some disk space, and try again."};
constexpr UserText missing_library{"A library that this program needs is missing or too old", reinstall_program};
constexpr UserText incomplete_driver{"The graphics driver is not completely installed",
                                     "Install the driver from the GPU's manufacturer, and restart the computer."};
constexpr UserText incomplete_program{"A part of this program is missing or has the wrong version", reinstall_program};

constexpr auto fact_texts = std::to_array<std::pair<std::string_view, UserText>>({
    {"driver", old_driver},
    {"cuda", old_driver},
    {"cc", old_gpu},
    {"vendor", {"This program does not support GPUs of this manufacturer", "Use a supported GPU.", true}},
    {"name", {"This program does not support this GPU", "Use a supported GPU.", true}},
    {"memory", {"This GPU has too little video memory", "Use a GPU with more memory.", true}},
    {"memory.free", {"Too little video memory is free", close_programs}},
    {"ram", {"This computer has too little memory", "Add memory, or use another computer.", true}},
    {"ram.free", {"Too little memory is free", close_programs}},
    {"disk.free", full_disk},
    {"os", other_system},
    {"os.version", other_system},
    {"wsl", other_system},
    {"container", other_system},
    {"cpu.arch", {"This program does not support this processor", other_system.action, true}},
});

constexpr auto host_facts = std::to_array<std::string_view>(
    {"os", "os.version", "wsl", "container", "cpu.arch", "ram", "ram.free", "disk.free"});
constexpr auto library_facts = std::to_array<std::string_view>(
    {"cudart", "nvrtc", "cublas", "cudnn", "cufft", "curand", "cusolver", "cusparse", "nccl", "nvjitlink", "tensorrt"});

constexpr std::array<std::string_view, 4> absent_driver_suffixes{".no_driver", ".no_loader", ".no_icd", ".no_device"};

// By the suffix of the code. The problems' own texts have paths and error numbers, for an administrator.
constexpr auto problem_texts = std::to_array<std::pair<std::string_view, UserText>>({
    {".reboot_needed", {"The graphics driver was updated, and is not yet active", "Restart the computer."}},
    {".driver_mismatch", {"The parts of the graphics driver have different versions", restart_computer}},
    {".start_failed", broken_gpu},
    {".start_crashed", broken_gpu},
    {".start_hung", broken_gpu},
    {".icd_crashed", broken_gpu},
    {".icd_hung", broken_gpu},
    {".loader_failed", broken_gpu},
    {".listing_failed", broken_gpu},
    {"worker.stuck", broken_gpu},
    {".no_library", incomplete_driver},
    {".no_kernel_driver", incomplete_driver},
    {".library_unusable", incomplete_driver},
    {".icd_unregistered", incomplete_driver},
    {".icd_missing", incomplete_driver},
    {".icd_unloadable", incomplete_driver},
    {".manifest_invalid", incomplete_driver},
    {".runtime_too_new", old_driver},
    {"cuda.busy", busy_gpu},
    {"worker.missing", incomplete_program},
    {"worker.version", incomplete_program},
});

UserText get_problem_text(const Reason& reason) {
    const auto has_suffix = [&](std::string_view suffix) { return reason.code.ends_with(suffix); };
    // Most computers lack the driver of some API, and its name means nothing to their users.
    if (reason.status == Status::unsupported && std::ranges::any_of(absent_driver_suffixes, has_suffix))
        return no_gpu;
    const auto entry = std::ranges::find_if(problem_texts, has_suffix, &std::pair<std::string_view, UserText>::first);
    return entry != problem_texts.end() ? entry->second : UserText();
}

UserText get_build_failure_text(const Reason& reason) {
    if (!reason.fact.empty())
        return missing_feature;
    // CUDA's compiler is a library of the program, so another driver would give the same result.
    if (reason.device.starts_with("cuda:"))
        return {"This program's GPU code cannot be built for this GPU",
                "Use another version of the program, or another GPU.", true};
    return {"The graphics driver cannot build this program's GPU code", update_or_replace};
}

UserText get_fact_text(const Reason& reason) {
    if (reason.cause == Cause::fact_mismatch && std::ranges::contains(library_facts, reason.fact))
        return {"A library that this program needs is missing or has the wrong version", reinstall_program};
    const auto entry = std::ranges::find(fact_texts, reason.fact, &std::pair<std::string_view, UserText>::first);
    if (entry == fact_texts.end())
        return missing_feature;
    if (reason.cause == Cause::fact_not_applicable)
        return {"This program needs another kind of GPU", "Use a supported GPU.", true};
    // Without a lower bound, the value can also be too high, or one that is excluded.
    if (reason.minimum.empty() && (reason.fact == "driver" || reason.fact == "cuda"))
        return {"This program does not support this version of the graphics driver",
                "Install another version of the graphics driver."};
    if (reason.minimum.empty() && reason.fact == "cc")
        return {"This program does not support this GPU", "Use a supported GPU.", true};
    return entry->second;
}

// An empty text selects the reason's own, which names a file, a setting or a version that the user needs.
UserText get_user_text(const Reason& reason) {
    using enum Cause;
    switch (reason.cause) {
    case fact_mismatch:
    case fact_not_applicable: return get_fact_text(reason);
    case fact_unknown:
    case kernel_not_run:
    case kernel_not_instantiated: return unconfirmed;
    case trial_unsupported:
    case kernel_no_entry_point:
    case kernel_link_failed: return get_build_failure_text(reason);
    case kernel_resources: return {"This program needs more resources than this GPU has", use_other_gpu, true};
    case trial_wrong_result:
    case trial_crashed:
        if (reason.status == Status::broken)
            return broken_gpu;
        return {"The graphics driver does not run this program's GPU code correctly", update_driver};
    case trial_timed_out: return {"The GPU did not respond", restart_computer};
    case trial_not_run:
    case trial_missing:
    case trial_inputs_unknown: return incomplete_check;
    case check_cancelled: return {"The GPU check was cancelled", incomplete_check.action};
    case ecc_error: return broken_gpu;
    case disk_full: return full_disk;
    case allocation_too_large:
        return {"There is not enough memory", "Close other programs, or use a computer with more memory."};
    case device_busy: return busy_gpu;
    case device_too_old:
    case library_gpu_unsupported: return old_gpu;
    case device_too_few: return {"This computer has too few GPUs", "Use a computer with more GPUs.", true};
    case device_not_found:
    case device_wrong_type: return no_gpu;
    case driver_too_old:
    case binary_driver_too_old: return old_driver;
    case binary_wrong_host: return other_system;
    case binary_no_code:
    case binary_partial:
    case binary_trap_only:
    case binary_load_failed:
    case package_no_variant:
        return {"This version of the program does not support this GPU",
                "Use another version of the program, or another GPU.", true};
    case toolkit_library_missing:
    case toolkit_headers_missing:
    case toolkit_linker_unavailable:
    case library_missing:
    case library_symbol_missing:
    case library_too_old: return missing_library;
    case toolkit_compiler_unavailable:
        return {"No CUDA compiler was found for this GPU and its driver",
                "Update the graphics driver, or use another version of the program."};
    case problem: return get_problem_text(reason);
    default: return {};
    }
}

std::string get_first_sentence(std::string_view text) {
    constexpr std::size_t max_size = 300;
    text = text.substr(0, std::min(text.find(". "), text.find('\n')));
    return truncate_text(text, max_size);
}

std::string format_minimum(const Reason& reason) {
    if (reason.cause != Cause::fact_mismatch || reason.minimum.empty())
        return "";
    if (reason.fact == "driver" || reason.fact == "cuda")
        return format_text(" ({} {} or later is needed)", reason.fact == "cuda" ? "support for CUDA" : "version",
                           reason.minimum);
    const bool is_size = reason.fact.ends_with(".free") || reason.fact == "memory" || reason.fact == "ram";
    return is_size ? format_text(" ({} is needed)", reason.minimum) : "";
}

// A message can span several lines of the requirement file.
std::string join_lines(std::string_view text) {
    std::vector<std::string_view> lines;
    for (const std::string_view line : split(text, "\n"))
        if (!trim(line).empty())
            lines.push_back(trim(line));
    return join(lines, " ");
}

std::string format_user_reason(const Reason& reason) {
    const UserText text = get_user_text(reason);
    std::string cause =
        text.cause.empty() ? get_first_sentence(reason.found) : std::string(text.cause) + format_minimum(reason);
    std::string action = text.action.empty() ? get_first_sentence(reason.remedy) : std::string(text.action);
    if (reason.needs_newer_gpu)
        action = "No such driver exists for this GPU, so use a newer one.";
    // A fault of the driver would make the app's sentence misleading.
    if (!reason.message.empty() && reason.status == Status::unsupported)
        cause = join_lines(reason.message);
    const bool names_device = !reason.device_name.empty() && !std::ranges::contains(host_facts, reason.fact);
    return format_text("{}{} {}", names_device ? reason.device_name + ": " : "", terminate_sentence(cause),
                       terminate_sentence(action));
}

bool is_permanent(const Reason& reason) {
    return reason.needs_newer_gpu || get_user_text(reason).is_permanent;
}

// Prefers a reason that decides `status`, then one about a device, then a device that the user can make work. Among
// equals it takes the last path, which is the least demanding.
const Reason* select_user_reason(const Verdict& verdict) {
    std::set<std::pair<std::string_view, std::string_view>> unusable_devices;
    for (const Reason& reason : verdict.reasons())
        if (is_permanent(reason))
            unusable_devices.emplace(reason.path, reason.device);
    const Reason* best = nullptr;
    const auto rank_reason = [&](const Reason& reason) {
        return std::tuple(reason.status == verdict.status(), reason.cause != Cause::api_excluded,
                          !reason.device.empty() || !reason.fact.empty(), reason.scope == Scope::machine,
                          !unusable_devices.contains({reason.path, reason.device}));
    };
    const auto rank_in_path = [](const Reason& reason) {
        return std::pair(is_permanent(reason), !reason.message.empty());
    };
    for (const Reason& reason : verdict.reasons()) {
        if (verdict && reason.path == verdict.path())
            break;
        if (best == nullptr || rank_reason(reason) > rank_reason(*best) ||
            (rank_reason(reason) == rank_reason(*best) &&
             (reason.path != best->path || rank_in_path(reason) > rank_in_path(*best))))
            best = &reason;
    }
    return best;
}

std::string format_device_names(std::span<const DeviceRef> devices) {
    std::vector<std::string> names;
    for (const DeviceRef& device : devices)
        names.push_back(device.name.empty() ? device.id : device.name);
    std::vector<std::string> groups;
    for (auto name = names.begin(); name != names.end(); ++name)
        if (std::ranges::find(names, *name) == name) {
            const auto count = std::ranges::count(names, *name);
            groups.push_back(count == 1 ? *name : format_text("{} x {}", count, *name));
        }
    return join(groups, ", ");
}

} // namespace

std::string Verdict::format_user_message() const {
    std::string text;
    if (*this && !devices().empty()) {
        text = format_text("Using {}.", format_device_names(get_fields().job_devices));
    } else if (const Reason* reason = select_user_reason(*this)) {
        text = format_text("{}{}", *this ? "Running without a GPU. " : "", format_user_reason(*reason));
    } else {
        text =
            *this ? "Running without a GPU." : format_text("{}. {}", incomplete_check.cause, incomplete_check.action);
    }
    return escape_control_characters(trim(text));
}

} // namespace gpuprobe
