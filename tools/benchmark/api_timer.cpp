// api_timer RUN_COUNT check|probe [NAME VALUE]... or api_timer RUN_COUNT inspect input FILE
// Prints the median milliseconds of that call through the C++ API and through the C API, its status, and the peak RSS
// in KiB.
#include <gpuprobe/gpuprobe.h>
#include <gpuprobe/gpuprobe.hpp>

#include <algorithm>
#include <fstream>
#include <iostream>

namespace {

double measure_median_milliseconds(std::size_t run_count, const std::function<void()>& call) {
    std::vector<double> times(run_count);
    for (double& time : times) {
        const auto start = std::chrono::steady_clock::now();
        call();
        time = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
    }
    std::ranges::sort(times);
    return times.at(times.size() / 2);
}

void call_cpp_api(const std::string& command, const std::vector<const char*>& arguments) {
    if (command == "inspect") {
        gpuprobe::inspect({arguments.at(1)});
        return;
    }
    gpuprobe::Settings settings;
    for (std::size_t index = 0; index + 2 < arguments.size(); index += 2)
        settings.set(arguments[index], arguments[index + 1]);
    if (command == "probe")
        gpuprobe::probe(settings.requirements(), settings.options());
    else if (settings.machines().empty())
        gpuprobe::check(settings.requirements(), settings.options());
    else
        gpuprobe::evaluate_fleet(settings.requirements(), settings.machines(), settings.options(),
                                 gpuprobe::Keep::summary);
}

// The peak RSS that the parent gets from wait4 would include the workers.
std::string read_peak_kibibytes() {
    std::ifstream status("/proc/self/status");
    std::string token;
    while (status >> token && token != "VmHWM:") {
    }
    status >> token;
    return token;
}

} // namespace

int main(int argc, char** argv) try {
    gpuprobe::worker_main(argc, argv);
    const std::vector<std::string> words(argv, argv + argc);
    const std::size_t run_count = std::stoul(words.at(1));
    const std::string& command = words.at(2);
    const std::vector<const char*> arguments(argv + 3, argv + argc + 1);
    int status = 0;
    const auto call_c_api = [&] {
        auto* function = command == "probe" ? gpuprobe_probe : gpuprobe_check;
        gpuprobe_result* result =
            command == "inspect" ? gpuprobe_inspect(&arguments.at(1)) : function(arguments.data());
        status = gpuprobe_status(result);
        gpuprobe_free(result);
    };
    call_c_api(); // The first call also parses the built-in tables.
    std::cout << measure_median_milliseconds(run_count, [&] { call_cpp_api(command, arguments); }) << ' ';
    std::cout << measure_median_milliseconds(run_count, call_c_api) << ' ';
    std::cout << status << ' ' << read_peak_kibibytes() << '\n';
    return 0;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
}
