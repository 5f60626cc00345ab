#include "platform/platform.hpp"
#include "platform/windows/handle.hpp"
#include "support/task_context.hpp"

namespace gpuprobe::platform {
namespace {

// GetVersionEx returns the version in the program's manifest, not the actual version.
std::string query_os_version() {
    OSVERSIONINFOW info{};
    info.dwOSVersionInfoSize = sizeof info;
    LONG(WINAPI * get_version)(OSVERSIONINFOW*) = nullptr;
    if (const auto system = Library::open("ntdll.dll"); system && system->load(get_version, "RtlGetVersion"))
        get_version(&info);
    return format_text("{}.{}.{}", info.dwMajorVersion, info.dwMinorVersion, info.dwBuildNumber);
}

std::string query_architecture() {
    SYSTEM_INFO system{};
    GetNativeSystemInfo(&system);
    switch (system.wProcessorArchitecture) {
    case PROCESSOR_ARCHITECTURE_AMD64: return "x86_64";
    case PROCESSOR_ARCHITECTURE_ARM64: return "aarch64";
    case PROCESSOR_ARCHITECTURE_INTEL: return "x86";
    default: return "other";
    }
}

} // namespace

std::optional<std::string> get_environment_variable(const std::string& name) {
    for (auto& [entry_name, value] : get_environment_variables())
        if (equals_ignore_case(entry_name, name))
            return std::move(value);
    return std::nullopt;
}

Variables get_environment_variables() {
    if (const TaskContext* context = find_task_context())
        return context->environment;
    Variables variables;
    const std::unique_ptr<wchar_t, decltype(&FreeEnvironmentStringsW)> block(GetEnvironmentStringsW(),
                                                                             FreeEnvironmentStringsW);
    for (const wchar_t* entry = block.get(); entry != nullptr && *entry != L'\0';
         entry += std::wstring_view(entry).size() + 1) {
        const std::string text = from_utf16(entry);
        // The variables for per-drive working directories have names that start with "=".
        if (const std::size_t equals = text.find('=', 1); equals != std::string::npos)
            variables.emplace_back(text.substr(0, equals), text.substr(equals + 1));
    }
    return variables;
}

Facts query_host_facts() {
    Facts facts{
        {"os", "windows"},
        {"os.version", query_os_version()},
        {"wsl", false},
        {"cpu.arch", query_architecture()},
        {"container", read_registry_dword(LR"(SYSTEM\CurrentControlSet\Control)", L"ContainerType").has_value()}};
    MEMORYSTATUSEX memory{};
    memory.dwLength = sizeof memory;
    if (GlobalMemoryStatusEx(&memory) != 0) {
        facts["ram"] = static_cast<std::int64_t>(memory.ullTotalPhys);
        facts["ram.free"] = static_cast<std::int64_t>(memory.ullAvailPhys);
    }
    return facts;
}

std::size_t count_usable_cores() {
    return GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

std::optional<std::filesystem::path> find_full_scratch_directory() {
    std::error_code error;
    const std::filesystem::path directory = std::filesystem::temp_directory_path(error);
    return std::filesystem::space(directory, error).available < min_scratch_bytes ? std::optional(directory)
                                                                                  : std::nullopt;
}

std::vector<std::string> find_restrictive_limits() {
    constexpr SIZE_T sufficient_bytes = 1U << 31U;
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION job{};
    QueryInformationJobObject(nullptr, JobObjectExtendedLimitInformation, &job, sizeof job, nullptr);
    std::vector<std::string> limits;
    for (const auto& [flag, bytes] : {std::pair<DWORD, SIZE_T>{JOB_OBJECT_LIMIT_PROCESS_MEMORY, job.ProcessMemoryLimit},
                                      {JOB_OBJECT_LIMIT_JOB_MEMORY, job.JobMemoryLimit}})
        if ((job.BasicLimitInformation.LimitFlags & flag) != 0 && bytes < sufficient_bytes)
            limits.push_back(format_text("the job object's memory limit is {} bytes", bytes));
    return limits;
}

bool is_writable_directory(const std::filesystem::path& directory) {
    std::error_code error;
    std::filesystem::create_directories(directory, error);
    return !error;
}

std::optional<bool> has_display_watchdog() {
    return read_registry_dword(LR"(SYSTEM\CurrentControlSet\Control\GraphicsDrivers)", L"TdrLevel") != 0U;
}

PrivateNames query_private_names() {
    PrivateNames names;
    std::string home = get_environment_variable("USERPROFILE").value_or("");
    names.home_directories = {home, from_utf16(read_wide_string([&](wchar_t* buffer, DWORD size) {
                                  GetShortPathNameW(to_utf16(home).c_str(), buffer, size);
                              }))};
    replace_all(home, "\\", "/");
    names.home_directories.push_back(home);
    names.users = {get_environment_variable("USERNAME").value_or(""),
                   from_utf16(read_wide_string([](wchar_t* buffer, DWORD size) { GetUserNameW(buffer, &size); }))};
    names.host = from_utf16(read_wide_string(
        [](wchar_t* buffer, DWORD size) { GetComputerNameExW(ComputerNameDnsHostname, buffer, &size); }));
    return names;
}

} // namespace gpuprobe::platform
