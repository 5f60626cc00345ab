#include "platform/platform.hpp"
#include "platform/posix/descriptor.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <thread>

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

namespace gpuprobe::platform {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_output_bytes = 4096;
// A driver's subprocess can keep the channel open after the worker exits, so the worker is polled at this interval.
constexpr std::chrono::milliseconds liveness_interval(100);

struct SocketPair {
    Descriptor parent_end;
    Descriptor child_end;
};

// If the host has closed its standard streams, a new descriptor can collide with the child's dup2 targets.
Descriptor move_above_channel(Descriptor descriptor) {
    if (descriptor.get() > channel_descriptor)
        return descriptor;
    return Descriptor(fcntl(descriptor.get(), F_DUPFD_CLOEXEC, channel_descriptor + 1));
}

// Sockets and not pipes, because writing to a terminated worker must not raise SIGPIPE in the host.
std::optional<SocketPair> create_socket_pair() {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
        return std::nullopt;
    SocketPair sockets{move_above_channel(Descriptor(ends[0])), move_above_channel(Descriptor(ends[1]))};
    if (sockets.child_end.get() < 0 || sockets.parent_end.get() < 0 ||
        fcntl(sockets.parent_end.get(), F_SETFL, O_NONBLOCK) != 0)
        return std::nullopt;
    return sockets;
}

std::vector<char*> to_c_strings(std::vector<std::string>& strings) {
    std::vector<char*> pointers(strings.size() + 1);
    std::ranges::transform(strings, pointers.begin(), [](std::string& text) { return text.data(); });
    return pointers;
}

std::vector<std::string> build_child_environment(const Variables& overrides) {
    std::vector<std::string> entries;
    for (const auto& [name, value] : get_environment_variables())
        if (!std::ranges::contains(overrides, name, &Variables::value_type::first))
            entries.push_back(format_text("{}={}", name, value));
    for (const auto& [name, value] : overrides)
        entries.push_back(format_text("{}={}", name, value));
    return entries;
}

// sigabbrev_np requires glibc 2.32.
std::string get_signal_name(int number) {
    constexpr auto names = std::to_array<std::pair<int, const char*>>({{SIGABRT, "ABRT"},
                                                                       {SIGALRM, "ALRM"},
                                                                       {SIGBUS, "BUS"},
                                                                       {SIGFPE, "FPE"},
                                                                       {SIGHUP, "HUP"},
                                                                       {SIGILL, "ILL"},
                                                                       {SIGINT, "INT"},
                                                                       {SIGKILL, "KILL"},
                                                                       {SIGPIPE, "PIPE"},
                                                                       {SIGQUIT, "QUIT"},
                                                                       {SIGSEGV, "SEGV"},
                                                                       {SIGSYS, "SYS"},
                                                                       {SIGTERM, "TERM"},
                                                                       {SIGTRAP, "TRAP"},
                                                                       {SIGUSR1, "USR1"},
                                                                       {SIGUSR2, "USR2"},
                                                                       {SIGXCPU, "XCPU"},
                                                                       {SIGXFSZ, "XFSZ"}});
    const auto* entry = std::ranges::find(names, number, &std::pair<int, const char*>::first);
    return entry != names.end() ? format_text("SIG{}", entry->second) : format_text("signal {}", number);
}

// Before glibc 2.24, the child fails if the set includes a signal whose action cannot be changed.
sigset_t get_resettable_signals() {
    sigset_t signals;
    sigemptyset(&signals);
    for (int number = 1; number <= SIGRTMAX; ++number)
        if (number != SIGKILL && number != SIGSTOP && (number <= SIGSYS || number >= SIGRTMIN))
            sigaddset(&signals, number);
    return signals;
}

ExitStatus decode_exit_status(const siginfo_t& info) {
    if (info.si_code == CLD_EXITED)
        return {ExitStatus::Kind::died, format_text("called exit({})", info.si_status)};
    constexpr std::array fault_signals{SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};
    const std::string signal = get_signal_name(info.si_status);
    if (std::ranges::contains(fault_signals, info.si_status))
        return {ExitStatus::Kind::died, "crashed with " + signal};
    return {ExitStatus::Kind::killed, "was killed by " + signal};
}

} // namespace

struct ChildProcess::State {
    pid_t pid = 0;
    Descriptor channel;
    Descriptor output_stream;
    std::string output;
    std::optional<ExitStatus> status;

    // Does not reap the child, so that its PID cannot be reused before its process group is killed.
    [[nodiscard]] std::optional<ExitStatus> poll_exit_status() const {
        siginfo_t info{};
        if (waitid(P_PID, static_cast<id_t>(pid), &info, WEXITED | WNOHANG | WNOWAIT) != 0)
            return errno == EINTR ? std::nullopt : std::optional(ExitStatus{ExitStatus::Kind::lost, "terminated"});
        return info.si_pid == 0 ? std::nullopt : std::optional(decode_exit_status(info));
    }

    std::optional<ExitStatus> wait(std::chrono::milliseconds timeout) {
        // Counted in intervals, so that time in suspension does not count.
        constexpr auto interval = 200us;
        for (Clock::duration remaining = timeout;;) {
            if (auto result = poll_exit_status(); result || remaining <= 0ms)
                return result;
            const auto start = Clock::now();
            std::this_thread::sleep_for(interval);
            drain_output();
            remaining -= std::min<Clock::duration>(Clock::now() - start, 50 * interval);
        }
    }

    bool drain_output() {
        const std::size_t previous_size = output.size();
        if (output_stream.get() >= 0 && !read_some(output_stream.get(), output))
            output_stream = Descriptor();
        const bool has_new_output = output.size() > previous_size;
        output.erase(0, output.size() - std::min(output.size(), max_output_bytes));
        return has_new_output;
    }

    bool wait_for_channel(short events, Clock::time_point deadline) {
        const auto timeout =
            std::clamp(std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()), 0ms, liveness_interval);
        std::array<pollfd, 2> wait_set{{{channel.get(), events, 0}, {output_stream.get(), POLLIN, 0}}};
        poll(wait_set.data(), wait_set.size(), static_cast<int>(timeout.count()));
        if (wait_set[1].revents != 0)
            drain_output();
        return wait_set[0].revents != 0;
    }
};

ChildProcess::ChildProcess(std::unique_ptr<State> state) : state_(std::move(state)) {}
ChildProcess::ChildProcess(ChildProcess&& other) noexcept = default;

ChildProcess::~ChildProcess() {
    if (state_)
        finish(0ms);
}

std::expected<ChildProcess, std::error_code> ChildProcess::spawn(const std::filesystem::path& program,
                                                                 const std::vector<std::string>& arguments,
                                                                 const Variables& overrides) {
    // Before glibc 2.24, posix_spawn does not report an error of exec.
    if (access(program.c_str(), X_OK) != 0)
        return std::unexpected(std::error_code(errno, std::generic_category()));
    auto channel = create_socket_pair();
    auto output_stream = create_socket_pair();
    if (!channel || !output_stream)
        return std::unexpected(std::error_code(errno, std::generic_category()));
    std::vector<std::string> command_line{program.string()};
    command_line.insert(command_line.end(), arguments.begin(), arguments.end());
    std::vector<std::string> environment = build_child_environment(overrides);
    const std::vector<char*> argv = to_c_strings(command_line);
    const std::vector<char*> envp = to_c_strings(environment);
    auto state = std::make_unique<State>();

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, channel->child_end.get(), channel_descriptor);
    posix_spawn_file_actions_adddup2(&actions, output_stream->child_end.get(), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output_stream->child_end.get(), STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);

    // A new process group, so that descendants can be killed too. The host's signal settings are reset.
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    signals = get_resettable_signals();
    posix_spawnattr_setsigdefault(&attributes, &signals);
    // Without USEVFORK, glibc before 2.24 forks: it copies the host's page tables, and runs its atfork handlers.
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_USEVFORK);

    const int error = posix_spawn(&state->pid, program.c_str(), &actions, &attributes, argv.data(), envp.data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0)
        return std::unexpected(std::error_code(error, std::generic_category()));
    state->channel = std::move(channel->parent_end);
    state->output_stream = std::move(output_stream->parent_end);
    return ChildProcess(std::move(state));
}

std::size_t ChildProcess::send(std::string_view bytes, Clock::time_point deadline) {
    std::size_t sent_count = 0;
    while (sent_count < bytes.size() && Clock::now() < deadline) {
        const ssize_t count =
            ::send(state_->channel.get(), &bytes[sent_count], bytes.size() - sent_count, MSG_NOSIGNAL);
        if (count >= 0)
            sent_count += static_cast<std::size_t>(count);
        else if (errno == EAGAIN || errno == EINTR)
            state_->wait_for_channel(POLLOUT, deadline);
        else if (errno == EPIPE || errno == ECONNRESET)
            return bytes.size();
        else
            throw std::system_error(errno, std::generic_category(), "writing to a worker");
    }
    return sent_count;
}

ChildProcess::Activity ChildProcess::get_activity() const {
    Activity activity;
    clockid_t clock{};
    if (timespec time{}; clock_getcpuclockid(state_->pid, &clock) == 0 && clock_gettime(clock, &time) == 0)
        activity.cpu_time = std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
    const std::string statistics = read_system_file(format_text("/proc/{}/schedstat", state_->pid));
    if (const auto fields = split(statistics, " "); fields.size() > 1)
        activity.run_queue_time = std::chrono::nanoseconds(to_number(fields[1]).value_or(0));
    siginfo_t info{};
    activity.is_stopped =
        waitid(P_PID, static_cast<id_t>(state_->pid), &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 && info.si_pid != 0;
    return activity;
}

ChildProcess::ReceiveStatus ChildProcess::receive(std::string& destination, Clock::time_point deadline) {
    while (true) {
        const bool had_exited = state_->poll_exit_status().has_value();
        if (state_->wait_for_channel(POLLIN, deadline))
            return read_some(state_->channel.get(), destination) ? ReceiveStatus::data : ReceiveStatus::closed;
        if (had_exited)
            return ReceiveStatus::closed;
        if (Clock::now() >= deadline)
            return ReceiveStatus::timed_out;
    }
}

ExitStatus ChildProcess::finish(std::chrono::milliseconds timeout) {
    if (state_->status)
        return *state_->status;
    std::optional<ExitStatus> status = state_->wait(timeout);
    kill(-state_->pid, SIGKILL);
    if (!status)
        status = state_->wait(3s);
    if (!status) {
        status = {ExitStatus::Kind::stuck, "is blocked in the kernel"};
        try {
            std::thread([pid = state_->pid] { waitpid(pid, nullptr, 0); }).detach();
        } catch (const std::system_error&) { // NOLINT(bugprone-empty-catch): it stays a zombie until the host exits
        }
    } else if (status->kind != ExitStatus::Kind::lost) {
        waitpid(state_->pid, nullptr, WNOHANG);
    }
    for (int read_count = 0; read_count < 64 && state_->drain_output(); ++read_count) {
    }
    state_->status = status;
    return *status;
}

const std::string& ChildProcess::get_output_tail() const {
    return state_->output;
}

} // namespace gpuprobe::platform
