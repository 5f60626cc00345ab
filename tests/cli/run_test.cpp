#include "harness/harness.hpp"

#include <csignal>

namespace gpuprobe::test {
namespace {

std::string get_job_environment(const std::string& faults, const std::string& mask,
                                const Strings& options = {"-r", "cc >= 7.0"}) {
    const Strings job{
        "--", "sh", "-c",
        R"(echo "$GPUPROBE_PATH $GPUPROBE_DEVICES ${CUDA_VISIBLE_DEVICES-unset} ${CUDA_DEVICE_MAX_CONNECTIONS-}")"};
    return std::string(trim(run_cli(Strings{"run"} + options + job,
                                    make_fake_cuda_environment(faults) + Environment{{"CUDA_VISIBLE_DEVICES", mask}})
                                .out));
}

} // namespace

TEST_CASE("run sets CUDA_VISIBLE_DEVICES only to a subset of the inherited value") {
    CHECK(get_job_environment("gpus=8", "4,5") == "default cuda:0,cuda:1 4,5");
    CHECK(get_job_environment("gpus=8 old=4", "4,5") == "default cuda:0 5");
    CHECK(get_job_environment("gpus=8 dead=5", "6,5,4") == "default cuda:0,cuda:1 6,4");
    CHECK(get_job_environment("gpus=3 old=0", unset) == "default cuda:0,cuda:1 1,2");
    CHECK(get_job_environment("gpus=2", unset) == "default cuda:0,cuda:1 unset");
    CHECK(get_job_environment("gpus=8", "4,5", {"--device", "cuda:1"}) == "default cuda:0 5");
    CHECK(get_job_environment("gpus=2 dead=0", unset, {"--device", "cuda:1"}) == "default cuda:0 1");
}

TEST_CASE("run executes the command in the same process, without a shell", "[emulated]") {
    const Environment gpu = make_fake_cuda_environment("");
    CHECK(run_cli({"run", "--", "printf", "%s|", "$HOME;", "a b", "", "--json", "--"}, gpu).out ==
          "$HOME;|a b||--json|--|");
    CHECK(run_cli({"run", "--", "sh", "-c", "exit 42"}, gpu).exit_code == 42);
    CHECK(run_cli({"run", "--", "sh", "-c", "kill -TERM $$"}, gpu).exit_code == 128 + SIGTERM);
    expect_exit(run_cli({"run", "--", "no-such-program"}, gpu), 127, {"no-such-program"});
    const RunResult process_ids =
        run_program({"sh", "-c", R"(echo $$; exec "$0" run -- sh -c 'echo $$')", get_cli_path()}, gpu);
    CHECK(split(process_ids.out, "\n").at(0) == split(process_ids.out, "\n").at(1));
}

TEST_CASE("run exits 125 for an unsupported verdict, and saves it", "[portable]") {
    const TemporaryDirectory directory;
    const RunResult run =
        run_cli({"run", "-r", "cc >= 99.0", "--verdict", directory.get_path("v.json"), "--", "echo", "started"},
                make_no_opencl_environment());
    expect_exit(run, 125, {"unsupported"});
    CHECK(run.out.empty());
    CHECK(read_file(directory.get_path("v.json")).contains(R"("status":"unsupported")"));
}

TEST_CASE("run passes Unicode, quotes and the exit status to a native program", "[portable]") {
    const Environment pocl = make_driver_environment("pocl");
    const Strings run_arguments{"run", "--type", "cpu", "--", get_cli_path()};
    const std::string label = "\xE6\x97\xA5 \"a\\\" b\\";
    CHECK(run_cli(run_arguments + Strings{"--json", "--passive", "--label", label}, pocl).get_value("/label") == label);
    CHECK(run_cli(run_arguments + Strings{"check", "--on", "cc=6.1", "-r", "ram > 1GiB"}, pocl).exit_code == 3);
}

} // namespace gpuprobe::test
