#!/usr/bin/env python3
"""Measures gpuprobe and comparable tools as interleaved whole processes, and prints Markdown.

Build first: cmake --build build --target benchmark_programs
The suites gpu, opencl and features also need the Python package, installed for the interpreter of --python.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from workloads import FLEET_CHECK, ROOT, generate_workloads, write_fleet

Command = Sequence[str | Path]
CUDA_CHECK = "probe.int64 and probe.atomics64"
PYTHON_TIMER = Path(__file__).with_name("api_timer.py")
TORCH_CODE = "import torch; assert torch.cuda.is_available(); print(torch.ones(4, device='cuda').sum())"


def measure_milliseconds(command: Command, is_cold: bool = False, expected_code: int = 0) -> float:
    with tempfile.TemporaryDirectory() as cache_directory:
        caches = dict.fromkeys(["CUDA_CACHE_PATH", "POCL_CACHE_DIR"], cache_directory) if is_cold else {}
        environment = {**os.environ, **caches}
        start = time.perf_counter()
        result = subprocess.run(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=environment, check=False
        )
        elapsed = time.perf_counter() - start
    # The fleet contains unsupported machines, so it exits 1. Any other failure invalidates the measurement.
    if result.returncode != (1 if "--on" in command else expected_code):
        sys.exit(f"{command} failed with exit code {result.returncode}: {result.stderr.decode()}")
    return elapsed * 1000


def measure_medians(commands: dict[str, Command], run_count: int, is_cold: bool = False) -> dict[str, float]:
    """The first round warms the caches, and is discarded."""
    rounds = [
        {name: measure_milliseconds(command, is_cold) for name, command in commands.items()}
        for _ in range(run_count + 1)
    ]
    return {name: statistics.median(times[name] for times in rounds[1:]) for name in commands}


def print_row(workload: str, own_ms: float, peer: str, peer_ms: float) -> None:
    print(f"| {workload} | {own_ms:.1f} ms | {peer} | {peer_ms:.1f} ms | {peer_ms / own_ms:.2f} x |", flush=True)


def measure_peak_memory(command: Command) -> str:
    """Uses GNU time: a child forked from this larger process would inherit its peak RSS."""
    result = subprocess.run(["/usr/bin/time", "-f", "%M", *command], capture_output=True, text=True, check=False)
    return f"{int(result.stderr.split()[-1]) / 1024:.1f} MiB"


class Benchmark:
    def __init__(self, build: Path, run_count: int, python: str) -> None:
        self.python = python
        self.cli = build / "gpuprobe"
        self.program_directory = build / "tools" / "benchmark"
        self.run_count = run_count
        self.notes: list[str] = []

    def run_timer(self, timer: Command, arguments: Command) -> list[str]:
        return subprocess.check_output([*timer, str(self.run_count), *arguments], text=True).split()

    def measure_python_goals(self, api: str, require: str, peers: dict[str, Command]) -> None:
        """Times whole interpreters; and a call in a running one, because the CLI starts no interpreter either."""
        device_type = "gpu" if api == "cuda" else "any"
        code = f"import gpuprobe; assert gpuprobe.check({require!r}, api={api!r}, type={device_type!r}, max_age={{}})"
        commands: dict[str, Command] = {
            "empty": [self.python, "-c", "pass"],
            "hit": [self.python, "-c", code.format(600)],
            "live": [self.python, "-c", code.format(0)],
            "cli": [self.cli, "check", "--api", api, "--type", device_type, "-r", require],
        }
        times = measure_medians(commands, self.run_count)
        arguments = ["check", "api", api, "type", device_type, "require", require]
        call_ms, _ = self.run_timer([self.python, PYTHON_TIMER], arguments)
        print_row("Python: import and a cached check", times["hit"], "`python -c pass`", times["empty"])
        print_row("Python: import and a live check", times["live"], "the CLI", times["cli"])
        print_row("Python: a live check, as a call", float(call_ms), "the CLI", times["cli"])
        for name, command in peers.items():
            times = measure_medians({"live": commands["live"], "peer": command}, 3)
            print_row("Python: import and a live check", times["live"], name, times["peer"])

    def measure_library_call(self, workload: str, *arguments: str | Path) -> None:
        cpp, c, _, kibibytes = self.run_timer([self.program_directory / "api_timer"], arguments)
        self.notes.append(
            f"{workload}: C++ {float(cpp):.2f} ms, C {float(c):.2f} ms, caller {int(kibibytes) / 1024:.1f} MiB"
        )

    def measure_launch_steps(self, variables: dict[str, str]) -> None:
        """Times each driver call of a bare launch, the lower bound for any check that runs a kernel."""
        steps: dict[str, list[float]] = {}
        for _ in range(self.run_count):
            last = time.monotonic_ns()
            output = subprocess.check_output(
                [self.program_directory / "bare_launch", "timed"], env=os.environ | variables
            )
            for name, clock in map(str.split, [*output.decode().splitlines(), f"exit {time.monotonic_ns()}"]):
                steps.setdefault(name, []).append((int(clock) - last) / 1e6)
                last = int(clock)
        times = ", ".join(f"{name} {statistics.median(durations):.1f}" for name, durations in steps.items())
        self.notes.append(f"bare launch with {variables or 'no variables'}, in ms: {times}")

    def measure_first_kernel(self) -> None:
        """Times a program from its start to its first kernel's result, with and without an asynchronous check."""
        times: dict[str, list[float]] = {"async_launch": [], "bare_launch": []}
        for _ in range(self.run_count):
            for name, durations in times.items():
                start = time.monotonic_ns()
                output = subprocess.check_output([self.program_directory / name, "timed"])
                durations.append((int(output.split()[-1]) - start) / 1e6)
        checked_ms, bare_ms = map(statistics.median, times.values())
        print_row("First kernel, with `check_async`", checked_ms, "without a check", bare_ms)

    def run_gpu_suite(self) -> None:
        check: Command = [self.cli, "check", "--api", "cuda", "-r", CUDA_CHECK]
        commands: dict[str, Command] = {
            "report": [self.cli, "--json"],
            "gpus": [self.cli, "--json", "--type", "gpu"],
            "check": check,
            "bare": [self.program_directory / "bare_launch"],
            "clinfo": ["clinfo", "--json"],
        }
        subprocess.run(commands["bare"], check=True)
        for caches, run_count in [("warm", self.run_count), ("cold", 2)]:
            times = measure_medians(commands, run_count, is_cold=caches == "cold")
            combined_ms = times["bare"] + times["clinfo"]
            print_row(f"`--json`, {caches}", times["report"], "bare launch + `clinfo --json`", combined_ms)
            print_row(f"`--json --type gpu`, {caches}", times["gpus"], "the same", combined_ms)
            print_row(f"CUDA check, {caches}", times["check"], "bare launch", times["bare"])
        torch: Command = [sys.executable, "-c", TORCH_CODE]
        times = measure_medians({"check": check, "torch": torch}, 3)
        print_row("CUDA check, warm", times["check"], "PyTorch import and one operation", times["torch"])
        times = measure_medians({"hit": [*check, "--max-age", "10m"], "bare": commands["bare"]}, self.run_count)
        print_row("`--max-age` hit", times["hit"], "bare launch", times["bare"])
        self.measure_python_goals("cuda", CUDA_CHECK, {"PyTorch import and one operation": torch})
        self.measure_first_kernel()
        self.measure_launch_steps({})
        self.measure_launch_steps({"CUDA_DEVICE_MAX_CONNECTIONS": "1"})
        self.measure_library_call("report", "probe")
        self.measure_library_call("CUDA check", "check", "api", "cuda", "require", CUDA_CHECK)

    def run_opencl_suite(self) -> None:
        check: Command = [self.cli, "check", "--api", "opencl", "--type", "any", "-r", "probe.int64"]
        commands: dict[str, Command] = {
            "check": check,
            "hit": [*check, "--max-age", "10m"],
            "clinfo": ["clinfo", "--json"],
        }
        times = measure_medians(commands, self.run_count)
        print_row("OpenCL check", times["check"], "`clinfo --json`", times["clinfo"])
        print_row("`--max-age` hit", times["hit"], "`clinfo --json`", times["clinfo"])
        self.measure_python_goals("opencl", "probe.int64", {})
        arguments = ["check", "api", "opencl", "type", "any", "require", "probe.int64"]
        self.measure_library_call("OpenCL check", *arguments)
        self.measure_library_call("hit", *arguments, "max-age", "10m")
        with tempfile.TemporaryDirectory() as directory:
            first = "[[path]]\napi = 'opencl'\ntype = 'any'\nrequire = 'probe.int64'\n"
            later = "[[path]]\nallocate = { pinned = '8GiB' }\nrequire = 'probe.nvrtc'\n"
            files = {"one": Path(directory, "one.toml"), "many": Path(directory, "many.toml")}
            files["one"].write_text(first)
            files["many"].write_text(first + later * 9)
            times = measure_medians(
                {name: [self.cli, "check", "-f", file] for name, file in files.items()}, self.run_count
            )
        print_row("Ten paths, the first supported", times["many"], "that path alone", times["one"])

    def run_fleet_suite(self) -> None:
        jq_filter = (
            'any(.devices[]; .facts.api == "cuda" and (.facts.cc | split(".") | map(tonumber)) >= [8, 0]'
            ' and .facts.memory >= 17179869184 and .probes.atomics64.outcome == "pass")'
        )
        with tempfile.TemporaryDirectory() as directory:
            for count in (10_000, 100_000):
                fleet = write_fleet(Path(directory), count)
                check: Command = [self.cli, "check", "-r", FLEET_CHECK, "--on", fleet]
                self.notes.append(f"{count} reports: {measure_peak_memory(check)}")
                if count == 10_000:
                    times = measure_medians({"gpuprobe": check, "jq": ["jq", jq_filter, fleet]}, self.run_count)
                    print_row("10,000 reports", times["gpuprobe"], "`jq`", times["jq"])
                    self.measure_library_call("10,000 reports", "check", "require", FLEET_CHECK, "on", fleet)

    def run_inspect_suite(self, file: Path) -> None:
        is_zip = file.suffix in (".whl", ".zip")
        peer: Command = ["unzip", "-tqq", file] if is_zip else ["cuobjdump", "-lelf", file]
        table: Command = [self.cli, "inspect", file]
        times = measure_medians({"list": [*table, "--list"], "table": table, "peer": peer}, self.run_count)
        name = "`unzip -t`" if is_zip else "`cuobjdump -lelf`"
        size = f"{file.name}, {file.stat().st_size / 1e6:.1f} MB"
        print_row(f"`inspect --list` {size}", times["list"], name, times["peer"])
        print_row(f"`inspect` {size}", times["table"], name, times["peer"])
        self.measure_library_call(file.name, "inspect", "input", file)
        if shutil.which("/usr/bin/time"):
            self.notes.append(f"{file.name}: {measure_peak_memory(table)}")

    def run_feature_suite(self, small_wheel: Path, large_wheel: Path, environment: Path) -> None:
        """The CLI is a whole process, and the others are one call in a running process."""
        print("| Feature | Input | Exit code | CLI | C++ | C | Python |", "| --- " * 7 + "|", sep="\n")
        has_gpu = shutil.which("nvidia-smi") is not None
        with tempfile.TemporaryDirectory() as directory:
            for workload in generate_workloads(Path(directory), [small_wheel, large_wheel], environment, has_gpu):
                arguments = workload.get_api_arguments()
                cpp_ms, c_ms, status, _ = self.run_timer([self.program_directory / "api_timer"], arguments)
                python_ms, python_status = self.run_timer([self.python, PYTHON_TIMER], arguments)
                if python_status != status:
                    sys.exit(f"{workload}: the status is {status} in C, and {python_status} in Python")
                command: Command = [self.cli, *workload.get_cli_arguments()]
                # The first run fills the cache.
                cli_times = [measure_milliseconds(command, False, int(status)) for _ in range(self.run_count + 1)]
                cli_ms = statistics.median(cli_times[1:])
                times = " | ".join(f"{ms:,.1f} ms" for ms in (cli_ms, float(cpp_ms), float(c_ms), float(python_ms)))
                print(f"| {workload.feature} | {workload.input_name} | {status} | {times} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=["gpu", "opencl", "fleet", "inspect", "features"])
    parser.add_argument(
        "files",
        nargs="*",
        type=Path,
        help="for inspect: libraries and wheels; for features: SMALL_WHEEL LARGE_WHEEL LARGE_ENVIRONMENT",
    )
    parser.add_argument("--python", default=sys.executable, help="an interpreter that has the gpuprobe package")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--runs", type=int, default=11)
    arguments = parser.parse_intermixed_args()
    os.environ["PATH"] += f"{os.pathsep}{ROOT / '.deps' / 'cuobjdump' / 'bin'}"
    benchmark = Benchmark(arguments.build.resolve(), arguments.runs, arguments.python)
    # An installed package has compiled bytecode.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if arguments.suite == "features":
        if len(arguments.files) != 3:
            parser.error("features takes SMALL_WHEEL LARGE_WHEEL LARGE_ENVIRONMENT")
        benchmark.run_feature_suite(*arguments.files)
        return
    print("| Work | gpuprobe | Peer | Peer's time | gpuprobe is faster by |\n| --- | --- | --- | --- | --- |")
    if arguments.suite == "inspect":
        for file in arguments.files:
            benchmark.run_inspect_suite(file)
    else:
        getattr(benchmark, f"run_{arguments.suite}_suite")()
    print("", *benchmark.notes, sep="\n")


if __name__ == "__main__":
    main()
