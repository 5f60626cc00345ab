// The body of action.yml. A script that copies files replaces `gh release download`.
#include "harness/harness.hpp"

#include "harness/binaries.hpp"

namespace gpuprobe::test {
namespace {

class ActionRunner {
public:
    ActionRunner() {
        const std::string name = format_text("gpuprobe-{}-linux-x86_64", version());
        root_.write_file("release/" + name, format_text("#!/bin/sh\nexec '{}' \"$@\"\n", get_cli_path()));
        get_program_output({"sh", "-ec", R"(cd "$0"; sha256sum gpuprobe-* >SHA256SUMS)", root_.get_path("release")});
        fs::permissions(root_.write_file("bin/gh", "#!/bin/sh\ncp \"$RUNNER_TEMP\"/release/* \"$5\"\n"),
                        fs::perms::owner_all);
    }

    [[nodiscard]] const TemporaryDirectory& get_root() const { return root_; }

    [[nodiscard]] RunResult run_action(const std::string& binary, const std::string& machines,
                                       const Environment& overrides = {}) const {
        return run_program({get_source_path("tools/run_action")},
                           Environment{{"PATH", root_.get_path("bin") + ":/usr/bin:/bin"},
                                       {"RUNNER_OS", "Linux"},
                                       {"RUNNER_ARCH", "X64"},
                                       {"RUNNER_TEMP", root_.get_path()},
                                       {"INPUT_BINARY", binary},
                                       {"INPUT_MACHINES", machines},
                                       {"INPUT_OPTIONS", "--json"}} +
                               overrides);
    }

private:
    TemporaryDirectory root_;
};

} // namespace

TEST_CASE("the action checks every binary on every machine, and passes its inputs as text") {
    const ActionRunner runner;
    const std::string ampere = runner.get_root().write_file("a $(b); c.so", make_library({{"sm_80"}}));
    const std::string both = runner.get_root().write_file("both.so", make_library({{"sm_75"}, {"sm_80"}}));
    expect_exit(runner.run_action(both + "\r\n\n  " + ampere + "\n", "cc=8.6,driver=570"), 0);
    expect_exit(runner.run_action(both, "cc=8.6,driver=570\ncc=7.5,driver=570"), 0);
    expect_exit(runner.run_action(both + "\n" + ampere, "cc=8.6,driver=570\ncc=7.5,driver=570"), 1);
    expect_exit(runner.run_action(both, " \n"), 2, {"INPUT_MACHINES"});
    expect_exit(runner.run_action("", "cc=8.6"), 2, {"INPUT_BINARY"});
}

TEST_CASE("the action runs no download whose checksum differs") {
    const ActionRunner runner;
    const std::string binary = runner.get_root().write_file("a.so", make_library({{"sm_80"}}));
    runner.get_root().write_file(format_text("release/gpuprobe-{}-linux-x86_64", version()), "#!/bin/sh\n");
    CHECK(runner.run_action(binary, "cc=8.6,driver=570").exit_code != 0);
    expect_exit(runner.run_action(binary, "cc=8.6,driver=570", {{"RUNNER_OS", "macOS"}}), 2, {"macOS"});
    expect_exit(runner.run_action(binary, "cc=8.6,driver=570", {{"INPUT_EXECUTABLE", get_cli_path()}}), 0);
}

} // namespace gpuprobe::test
