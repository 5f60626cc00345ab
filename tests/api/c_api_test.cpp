#include "harness/harness.hpp"

#include <gpuprobe/gpuprobe.h>

namespace gpuprobe::test {
namespace {

using CResult = std::unique_ptr<gpuprobe_result, decltype(&gpuprobe_free)>;

gpuprobe_async_check* start_c_call(decltype(&gpuprobe_check_async) function, const Strings& options) {
    std::vector<const char*> pointers(options.size() + 1);
    std::ranges::transform(options, pointers.begin(), [](const std::string& text) { return text.c_str(); });
    return function(pointers.data(), nullptr, nullptr);
}

CResult finish_c_call(gpuprobe_async_check* handle) {
    CResult result(gpuprobe_get_verdict(handle), gpuprobe_free);
    gpuprobe_free_check(handle);
    return result;
}

} // namespace

TEST_CASE("the C API returns the results of the C++ API, and does not throw") {
    const std::unique_ptr<gpuprobe_result, decltype(&gpuprobe_free)> result(
        gpuprobe_check(std::array<const char*, 5>{"require", "cc >= 7.0", "on", "cc=8.6", nullptr}.data()),
        gpuprobe_free);
    CHECK(gpuprobe_status(result.get()) == GPUPROBE_SUPPORTED);
    CHECK(gpuprobe_json(result.get()) ==
          evaluate(Requirements::parse("cc >= 7.0"), Report::describe("cc=8.6")).to_json());
    CHECK(std::string(gpuprobe_device(result.get(), 0, "id")) == "cuda:0");
    CHECK(gpuprobe_device(result.get(), 1, "id") == nullptr);
    for (const auto function : {gpuprobe_check, gpuprobe_probe, gpuprobe_inspect}) {
        const std::unique_ptr<gpuprobe_result, decltype(&gpuprobe_free)> error_result(
            function(std::array<const char*, 3>{"requier", "x", nullptr}.data()), gpuprobe_free);
        CHECK(gpuprobe_status(error_result.get()) == GPUPROBE_BAD_INPUT);
        CHECK_THAT(gpuprobe_text(error_result.get()), ContainsSubstring("requier"));
    }
    CHECK(gpuprobe_status(nullptr) == GPUPROBE_BAD_INPUT);
}

TEST_CASE("the C API gives the groups and the machines of a fleet") {
    const Strings machines{"cc=6.1", "cc=9.0", "cc=6.1,os=windows"};
    const CResult result = finish_c_call(start_c_call(
        gpuprobe_check_async, {"require", "cc >= 8", "on", machines[0], "on", machines[1], "on", machines[2]}));
    const FleetVerdict fleet = evaluate_fleet(Requirements::parse("cc >= 8"), machines);
    CHECK(gpuprobe_json(result.get()) == fleet.to_json());
    CHECK(gpuprobe_get_field(result.get(), "summary") == fleet.format_summary());
    CHECK(gpuprobe_get_field(result.get(), "junit") == fleet.to_junit());
    CHECK(gpuprobe_get_field(result.get(), "colour") == nullptr);
    REQUIRE(gpuprobe_get_reason_count(result.get()) == 1);
    CHECK(std::string(gpuprobe_get_reason(result.get(), 0, "machine_count")) == "2");
    CHECK(gpuprobe_get_status_group_count(result.get()) == 2);
    REQUIRE(gpuprobe_get_machine_count(result.get()) == 3);
    const CResult machine(gpuprobe_get_machine(result.get(), 1), gpuprobe_free);
    CHECK(gpuprobe_json(machine.get()) == fleet.machines[1].to_json());
    CHECK(gpuprobe_get_machine(result.get(), 3) == nullptr);
    CHECK(gpuprobe_get_machine_count(machine.get()) == 0);
}

TEST_CASE("only the blocking C API accepts a second value for an option that takes one") {
    const std::array<const char*, 7> options{"on", "cc=9.0", "api", "opencl", "API", "cuda", nullptr};
    CHECK(gpuprobe_status(CResult(gpuprobe_check(options.data()), gpuprobe_free).get()) == GPUPROBE_SUPPORTED);
    CHECK(gpuprobe_status(finish_c_call(gpuprobe_check_async(options.data(), nullptr, nullptr)).get()) ==
          GPUPROBE_BAD_INPUT);
}

TEST_CASE("a C result without a verdict has empty lists") {
    const std::string file = get_source_path("tests/fixtures/v1/binaries/portable.fatbin");
    const auto [options, status] = GENERATE_REF(
        std::pair{Strings{"input", file}, GPUPROBE_SUPPORTED}, std::pair{Strings{"input"}, GPUPROBE_BAD_INPUT},
        std::pair{Strings{"inptu", file}, GPUPROBE_BAD_INPUT},
        std::pair{Strings{"input", file, "list", "true", "since", file}, GPUPROBE_BAD_INPUT});
    const CResult result = finish_c_call(start_c_call(gpuprobe_inspect_async, options));
    std::size_t size = 0;
    CHECK(gpuprobe_status(result.get()) == status);
    CHECK(std::string(gpuprobe_path(result.get())).empty());
    CHECK(gpuprobe_get_assumption(result.get(), 0) == nullptr);
    CHECK(gpuprobe_has_feature(result.get(), "x", nullptr) == 0);
    CHECK(gpuprobe_get_program(result.get(), "x", "cuda:0", &size) == nullptr);
    CHECK(gpuprobe_get_program_bytes(result.get(), 0, &size) == nullptr);
}

TEST_CASE("every asynchronous call of the C API can be cancelled") {
    const ScopedEnvironment environment(make_fake_cuda_environment("init_hang=1"));
    Strings inputs;
    Strings machines;
    for (int index = 0; index < 20000; ++index) {
        inputs.insert(inputs.end(), {"input", get_source_path("tests/fixtures/v1/binaries/portable.fatbin")});
        machines.insert(machines.end(), {"on", "cc>=6.0,driver>=535"});
    }
    const Strings live{"worker", get_cli_path(), "timeout", "1h"};
    for (const auto& [function, options] : {std::pair{&gpuprobe_check_async, live},
                                            {&gpuprobe_probe_async, live},
                                            {&gpuprobe_check_async, machines},
                                            {&gpuprobe_inspect_async, inputs}}) {
        gpuprobe_async_check* handle = start_c_call(function, options);
        gpuprobe_wait_for(handle, 20);
        gpuprobe_request_cancel(handle);
        const CResult result = finish_c_call(handle);
        REQUIRE(gpuprobe_status(result.get()) == GPUPROBE_UNKNOWN);
        CHECK(std::string(gpuprobe_get_reason(result.get(), 0, "code")) == "check.cancelled");
    }
}

} // namespace gpuprobe::test
