#include "platform/platform.hpp"
#include "platform/posix/descriptor.hpp"
#include "support/task_context.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <thread>

#include <pwd.h>
#include <sched.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>

namespace gpuprobe::platform {
namespace {

namespace fs = std::filesystem;

// The number after `key` in a file of "key value" lines.
std::optional<std::int64_t> find_numeric_field(std::string_view text, std::string_view key) {
    for (const std::string_view line : split(text, "\n"))
        if (line.starts_with(key))
            if (const auto fields = split(line, ": \t"); fields.size() > 1 && fields[0] == key)
                return to_number(fields[1]);
    return std::nullopt;
}

struct HostMemory {
    std::int64_t total;
    std::int64_t free;
};

struct CgroupFiles {
    std::string_view mount, limit, usage, active_cache, inactive_cache;
};
constexpr CgroupFiles cgroup_v2{"/sys/fs/cgroup", "memory.max", "memory.current", "active_file", "inactive_file"};
constexpr CgroupFiles cgroup_v1{"/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
                                "total_active_file", "total_inactive_file"};

// Any ancestor cgroup can set the effective limit. File cache counts as free, as it does in MemAvailable.
void apply_cgroup_limits(HostMemory& memory, const CgroupFiles& files, const fs::path& group) {
    for (fs::path level = group.relative_path();; level = level.parent_path()) {
        const fs::path directory = get_system_path(files.mount) / level;
        const auto limit = to_number(trim(read_system_file(directory / files.limit)));
        if (limit && *limit < (1LL << 60U)) {
            const std::string statistics = read_system_file(directory / "memory.stat");
            const std::int64_t used = to_number(trim(read_system_file(directory / files.usage))).value_or(0) -
                                      find_numeric_field(statistics, files.active_cache).value_or(0) -
                                      find_numeric_field(statistics, files.inactive_cache).value_or(0);
            memory.total = std::min(memory.total, *limit);
            memory.free = std::min(memory.free, *limit - std::clamp<std::int64_t>(used, 0, *limit));
        }
        if (level.empty())
            return;
    }
}

std::optional<HostMemory> query_host_memory() {
    const std::string info = read_system_file(get_system_path("/proc/meminfo"));
    const auto total = find_numeric_field(info, "MemTotal");
    const auto available = find_numeric_field(info, "MemAvailable");
    if (!total || !available)
        return std::nullopt;
    HostMemory memory{*total * 1024, *available * 1024};
    const std::string groups = read_system_file(get_system_path("/proc/self/cgroup"));
    for (const std::string_view line : split(groups, "\n")) {
        const std::size_t path = line.find(":/");
        if (path != std::string_view::npos && (line.starts_with("0::") || line.substr(0, path).contains("memory")))
            apply_cgroup_limits(memory, line.starts_with("0::") ? cgroup_v2 : cgroup_v1, line.substr(path + 1));
    }
    return memory;
}

bool is_in_container() {
    const auto has_marker = [](const char* marker) { return access(get_system_path(marker).c_str(), F_OK) == 0; };
    return std::ranges::any_of(std::array{"/.dockerenv", "/run/.containerenv", "/.singularity.d"}, has_marker) ||
           get_environment_variable("KUBERNETES_SERVICE_HOST") || get_environment_variable("container");
}

std::string normalize_architecture(std::string_view machine) {
    if (machine == "x86_64" || machine == "aarch64" || machine == "ppc64le")
        return std::string(machine);
    return machine.ends_with("86") ? "x86" : "other";
}

} // namespace

std::optional<std::string> get_environment_variable(const std::string& name) {
    if (const TaskContext* context = find_task_context()) {
        const auto entry = std::ranges::find(context->environment, name, &Variables::value_type::first);
        return entry != context->environment.end() ? std::optional(entry->second) : std::nullopt;
    }
    const char* value = std::getenv(name.c_str()); // NOLINT(concurrency-mt-unsafe): gpuprobe never sets one
    return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

Variables get_environment_variables() {
    if (const TaskContext* context = find_task_context())
        return context->environment;
    Variables variables;
    for (char* const* entry = environ; entry != nullptr && *entry != nullptr; ++entry)
        if (const std::string_view text = *entry; text.contains('='))
            variables.emplace_back(text.substr(0, text.find('=')), text.substr(text.find('=') + 1));
    return variables;
}

Facts query_host_facts() {
    utsname system{};
    uname(&system);
    const std::string procfs_release = read_system_file(get_system_path("/proc/sys/kernel/osrelease"));
    const std::string release = procfs_release.empty() ? static_cast<const char*>(system.release) : procfs_release;
    Facts facts{
        {"os", "linux"},
        // The suffix of a custom kernel can contain a user name.
        {"os.version", release.substr(0, release.find_first_not_of("0123456789."))},
        {"wsl", contains_ignore_case(release, "microsoft") || access(get_system_path("/dev/dxg").c_str(), F_OK) == 0},
        {"container", is_in_container()},
        {"cpu.arch", normalize_architecture(static_cast<const char*>(system.machine))}};
    if (const auto memory = query_host_memory()) {
        facts["ram"] = memory->total;
        facts["ram.free"] = memory->free;
    }
    return facts;
}

std::size_t count_usable_cores() {
    cpu_set_t cores{};
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? static_cast<std::size_t>(CPU_COUNT(&cores))
                                                           : std::thread::hardware_concurrency();
}

std::optional<fs::path> find_full_scratch_directory() {
    const std::string home = get_environment_variable("HOME").value_or("");
    for (const std::string& directory :
         {get_environment_variable("TMPDIR").value_or("/tmp"), get_environment_variable("POCL_CACHE_DIR").value_or(""),
          get_environment_variable("XDG_CACHE_HOME").value_or(home + "/.cache"), home}) {
        struct statvfs file_system{};
        if (statvfs(directory.c_str(), &file_system) == 0 && (file_system.f_flag & ST_RDONLY) == 0 &&
            file_system.f_blocks != 0 &&
            ((geteuid() == 0 ? file_system.f_bfree : file_system.f_bavail) * file_system.f_frsize < min_scratch_bytes ||
             (file_system.f_files != 0 && file_system.f_favail < 16)))
            return directory;
    }
    return std::nullopt;
}

std::optional<bool> has_display_watchdog() {
    return std::nullopt;
}

PrivateNames query_private_names() {
    PrivateNames names;
    names.home_directories.push_back(get_environment_variable("HOME").value_or(""));
    std::array<char, 16384> buffer{};
    passwd entry{};
    passwd* result = nullptr;
    if (getpwuid_r(getuid(), &entry, buffer.data(), buffer.size(), &result) == 0 && result != nullptr) {
        names.home_directories.emplace_back(entry.pw_dir);
        names.users.emplace_back(entry.pw_name);
    }
    for (const char* name : {"USER", "LOGNAME", "SUDO_USER"})
        names.users.push_back(get_environment_variable(name).value_or(""));
    if (gethostname(buffer.data(), buffer.size() - 1) == 0)
        names.host = buffer.data();
    return names;
}

} // namespace gpuprobe::platform
