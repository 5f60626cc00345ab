#include "commands.hpp"
#include "system.hpp"

#include <gpuprobe/gpuprobe.hpp>

#include <algorithm>
#include <sstream>

namespace gpuprobe::cli {
namespace {

constexpr int usage_exit_code = 2;

// Removes the arguments after `run ... --`, so that they are not parsed as options.
std::vector<std::string> extract_job_arguments(std::vector<std::string>& arguments) {
    const auto separator = std::ranges::find(arguments, "--");
    if (separator == arguments.end() || find_command_name(arguments) != "run")
        return {};
    std::vector<std::string> job(separator + 1, arguments.end());
    arguments.erase(separator, arguments.end());
    return job;
}

int parse_and_execute(std::vector<std::string> arguments, OutputFiles& outputs) {
    std::vector<std::string> job = extract_job_arguments(arguments);
    add_implicit_values(arguments);
    check_fleet_operands(arguments);
    CLI::App app;
    define_commands(app, arguments);
    try {
        std::ranges::reverse(arguments);
        app.parse(arguments);
    } catch (const CLI::Success& request) {
        std::ostringstream text;
        const int status = app.exit(request, text);
        write_stream(stdout, text.str());
        return status;
    } catch (const CLI::ParseError& error) {
        throw Error(std::string(error.what()) + " (see gpuprobe --help, or gpuprobe COMMAND --help)");
    }
    return execute_command(Invocation(app, std::move(job)), outputs);
}

int run_main(const std::vector<std::string>& arguments) {
    OutputFiles outputs(arguments);
    try {
        return parse_and_execute(arguments, outputs);
    } catch (const Error& error) {
        print_error(error.what());
        outputs.write_error(error);
    } catch (const std::exception& exception) {
        const Error error(exception.what());
        print_error(error.what());
        outputs.write_error(error);
    }
    return usage_exit_code;
}

} // namespace
} // namespace gpuprobe::cli

int main(int argc, char** argv) {
    gpuprobe::worker_main(argc, argv);
    try {
        return gpuprobe::cli::run_main(gpuprobe::cli::initialize_console(argc, argv));
    } catch (const std::exception& error) {
        gpuprobe::cli::print_error(error.what());
        return gpuprobe::cli::usage_exit_code;
    }
}
