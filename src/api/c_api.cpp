#include "api/background_task.hpp"
#include "api/c_result.hpp"
#include "api/check.hpp"
#include "api/options.hpp"
#include "model/names.hpp"
#include "support/text.hpp"

#include <gpuprobe/gpuprobe.h>
#include <gpuprobe/gpuprobe.hpp>

#include <algorithm>
#include <array>

// NOLINTNEXTLINE(readability-identifier-naming): a name of the C API
struct gpuprobe_async_check : gpuprobe::BackgroundTask<gpuprobe_result> {
    using BackgroundTask::BackgroundTask;
};

namespace gpuprobe {
namespace {

// The arguments of one call of the C API.
struct Call {
    /// Only the last name can lack a value.
    std::vector<std::pair<std::string, std::optional<std::string>>> options;
    ProgressCallback progress{};
    std::stop_token stop_token{};

    void for_each_option(const std::function<void(const std::string&, const std::string&)>& visit) const {
        for (const auto& [name, value] : options) {
            if (!value)
                throw_error("the option {} has no value", name);
            visit(name, *value);
        }
    }
};

Call copy_options(const char* const* options) {
    Call call;
    for (; options != nullptr && options[0] != nullptr; options += 2) {
        auto& [name, value] = call.options.emplace_back(options[0], std::nullopt);
        if (options[1] == nullptr)
            break;
        value = options[1];
    }
    return call;
}

// The blocking functions keep the last value, as they did in 1.0.0.
void reject_repeated_options(const Call& call) {
    constexpr auto single_value_options = std::to_array<std::string_view>(
        {"api", "disk", "file", "health", "keep-programs", "label", "list", "max-age", "need", "passive", "path",
         "per-device", "since", "timeout", "toml", "type", "worker"});
    for (const std::string_view name : single_value_options)
        if (const auto count = std::ranges::count_if(
                call.options, [&](const auto& option) { return equals_ignore_case(option.first, name); });
            count > 1)
            throw_error("the option {} takes one value, not {}", name, count);
}

struct ParsedCall {
    explicit ParsedCall(const Call& call) {
        call.for_each_option([this](const std::string& name, const std::string& value) {
            settings.set(name, value);
            if (equals_ignore_case(name, "file"))
                requirement_files.push_back(to_path(value));
        });
        options = settings.options();
        options.progress = call.progress;
    }

    Settings settings;
    Options options;
    std::vector<std::filesystem::path> requirement_files;
};

gpuprobe_result execute_check(const Call& call) {
    const auto [settings, options, requirement_files] = ParsedCall(call);
    if (settings.machines().empty())
        return to_result(run_check(settings.requirements(), options, call.stop_token));
    return to_result(run_fleet_check(settings.requirements(), settings.machines(), options, Keep::verdicts,
                                     requirement_files, call.stop_token));
}

gpuprobe_result execute_probe(const Call& call) {
    const ParsedCall parsed(call);
    if (!parsed.settings.machines().empty())
        throw_error("probe measures only the local machine: remove the option 'on'");
    const Report report = run_probe(parsed.settings.requirements(), parsed.options, call.stop_token);
    return make_document_result(report.to_text(), report.to_json());
}

gpuprobe_result execute_inspect(const Call& call) {
    std::vector<std::filesystem::path> files;
    std::optional<std::filesystem::path> older_file;
    bool is_listing = false;
    call.for_each_option([&](const std::string& name, const std::string& value) {
        if (equals_ignore_case(name, "input"))
            files.push_back(to_path(value));
        else if (equals_ignore_case(name, "since"))
            older_file = to_path(value);
        else if (equals_ignore_case(name, "list"))
            is_listing = parse_boolean(name, value);
        else
            throw Error(format_unknown_name("option", name, std::vector<std::string_view>{"input", "list", "since"}));
    });
    if (files.empty())
        throw_error("files is empty: specify at least one file to inspect");
    if (is_listing && older_file)
        throw_error("the options list and since are mutually exclusive");
    Options options;
    options.progress = call.progress;
    if (older_file) {
        const Inspection older = inspect_kernels({*older_file}, options);
        return to_result(compare(older, inspect_kernels(files, options)));
    }
    const Inspection inspection = is_listing ? list_images(files, options) : inspect(files, options);
    return make_document_result(inspection.to_text(), inspection.to_json());
}

// Exceptions must not propagate into C callers.
template <class Function>
gpuprobe_result* call_with_error_handling(Function function) noexcept {
    try {
        try {
            return new gpuprobe_result(function());
        } catch (const Error& error) {
            return new gpuprobe_result(to_result(error));
        } catch (const std::exception& exception) {
            return new gpuprobe_result(to_result(Error(exception.what())));
        }
    } catch (const std::exception&) {
        return nullptr;
    }
}

gpuprobe_async_check* start_call(gpuprobe_result (*execute)(const Call&), const char* const* options,
                                 gpuprobe_progress_callback callback, void* user_data) noexcept try {
    ProgressCallback progress;
    if (callback != nullptr)
        progress = [=](std::string_view operation, std::int64_t completed, std::int64_t total) {
            callback(user_data, std::string(operation).c_str(), completed, total);
        };
    auto execute_call = [execute, call = copy_options(options)](const ProgressCallback& tracked_progress,
                                                                const std::stop_token& stop_token) {
        try {
            reject_repeated_options(call);
            gpuprobe_result result = execute({call.options, tracked_progress, stop_token});
            // An interrupted archive can have been recorded as unreadable.
            throw_if_cancelled(stop_token);
            return result;
        } catch (const std::exception&) {
            if (!stop_token.stop_requested())
                throw;
            const auto label = std::ranges::find_if(
                call.options, [](const auto& option) { return equals_ignore_case(option.first, "label"); });
            return to_result(make_cancelled_verdict(label != call.options.end() ? label->second.value_or("") : ""));
        }
    };
    return new gpuprobe_async_check(serialize_calls(std::move(progress)), std::move(execute_call));
} catch (const std::exception&) {
    return nullptr;
}

} // namespace
} // namespace gpuprobe

gpuprobe_result* gpuprobe_check(const char* const* options) {
    return gpuprobe::call_with_error_handling([&] { return gpuprobe::execute_check(gpuprobe::copy_options(options)); });
}

gpuprobe_result* gpuprobe_probe(const char* const* options) {
    return gpuprobe::call_with_error_handling([&] { return gpuprobe::execute_probe(gpuprobe::copy_options(options)); });
}

gpuprobe_result* gpuprobe_inspect(const char* const* files) {
    return gpuprobe::call_with_error_handling([&] {
        gpuprobe::Call call;
        for (const char* const* file = files; file != nullptr && *file != nullptr; ++file)
            call.options.emplace_back("input", *file);
        return gpuprobe::execute_inspect(call);
    });
}

void gpuprobe_free(gpuprobe_result* result) {
    delete result;
}

gpuprobe_async_check* gpuprobe_check_async(const char* const* options, gpuprobe_progress_callback progress,
                                           void* user_data) {
    return gpuprobe::start_call(gpuprobe::execute_check, options, progress, user_data);
}

gpuprobe_async_check* gpuprobe_probe_async(const char* const* options, gpuprobe_progress_callback progress,
                                           void* user_data) {
    return gpuprobe::start_call(gpuprobe::execute_probe, options, progress, user_data);
}

gpuprobe_async_check* gpuprobe_inspect_async(const char* const* options, gpuprobe_progress_callback progress,
                                             void* user_data) {
    return gpuprobe::start_call(gpuprobe::execute_inspect, options, progress, user_data);
}

int gpuprobe_wait_for(const gpuprobe_async_check* check, int64_t milliseconds) {
    return check == nullptr || check->wait_for(static_cast<double>(milliseconds) / 1000) ? 1 : 0;
}

gpuprobe_result* gpuprobe_get_verdict(const gpuprobe_async_check* check) {
    return check != nullptr ? gpuprobe::call_with_error_handling([&] { return check->get_result(); }) : nullptr;
}

void gpuprobe_request_cancel(gpuprobe_async_check* check) {
    if (check != nullptr)
        check->request_cancel();
}

void gpuprobe_cancel(gpuprobe_async_check* check) {
    if (check != nullptr)
        check->cancel();
}

void gpuprobe_free_check(gpuprobe_async_check* check) {
    // A progress callback that is running may still use the handle.
    gpuprobe_cancel(check);
    delete check;
}

const char* gpuprobe_version() {
    return gpuprobe::version().data(); // NOLINT(bugprone-suspicious-stringview-data-usage): it views a literal
}

void gpuprobe_worker_main(int argc, char** argv) {
    gpuprobe::worker_main(argc, argv);
}
