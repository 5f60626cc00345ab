"""A small and a large input for every feature."""

import json
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FLEET_CHECK = "cc >= 8.0 and memory >= 16GiB and probe.atomics64"


@dataclass
class Workload:
    feature: str
    input_name: str
    command: str
    options: dict[str, str]

    def get_api_arguments(self) -> list[str]:
        return [self.command, *(text for option in self.options.items() for text in option)]

    def get_cli_arguments(self) -> list[str]:
        if self.command == "inspect":
            return ["inspect", self.options["input"]]
        options = [f"--{name}" if value == "true" else f"--{name}={value}" for name, value in self.options.items()]
        return ["check" if self.command == "check" else "--json", *options]


def write_fleet(directory: Path, report_count: int) -> Path:
    report = json.loads(next((ROOT / "tests" / "fixtures").glob("nvidia-*.json")).read_text())
    path = directory / f"{report_count}.jsonl"
    with path.open("w") as lines:
        for index in range(report_count):
            report["label"] = f"node{index}"
            report["devices"][0]["facts"]["cc"] = ["6.1", "7.5", "8.6", "9.0"][index % 4]
            lines.write(json.dumps(report, separators=(",", ":")) + "\n")
    return path


def write_kernels(directory: Path, kernel_count: int) -> Path:
    sources = [f"kernel void scale(global int* x) {{ *x *= {index + 2}; }}" for index in range(kernel_count)]
    kernels = ", ".join(f'{{ name = "scale{index}", source = "{source}" }}' for index, source in enumerate(sources))
    path = directory / f"{kernel_count}.toml"
    path.write_text(f'api = "opencl"\nkernels = [{kernels}]\n')
    return path


def install_wheel(directory: Path, wheel: Path) -> Path:
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(directory / "environment" / "lib" / "python3.12" / "site-packages")
    return directory / "environment"


def generate_workloads(directory: Path, wheels: list[Path], environment: Path, has_gpu: bool) -> Iterator[Workload]:
    """`wheels` are a small and a large one. Without an NVIDIA GPU, live checks use any OpenCL device."""
    device_type = {"type": "gpu" if has_gpu else "any"}
    device = {"api": "cuda" if has_gpu else "opencl", **device_type}
    described = {"on": "H100,driver=580"}
    yield Workload("Report", "Passive", "probe", {"passive": "true", **device})
    yield Workload("Report", "Every probe", "probe", {})
    for feature, cache in [("Live check", {}), ("Cached check", {"max-age": "10m"})]:
        for name, probes in [("1 probe", "int64"), ("4 probes", "int64 atomics32 atomics64 fp64")]:
            expression = " and ".join(f"probe.{probe}" for probe in probes.split())
            yield Workload(feature, name, "check", {"require": expression, **device, **cache})
    for name, machine in [("One GPU", "RTX 3090"), ("A matrix", "cc>=5.0,driver>=470")]:
        yield Workload("Described check", name, "check", {"require": "cc >= 7 and probe.bf16", "on": machine})
    for count in (10, 10_000):
        fleet = str(write_fleet(directory, count))
        yield Workload("Fleet", f"{count:,} reports", "check", {"require": FLEET_CHECK, "on": fleet})
    wheel_names = {wheel: f"{wheel.name.split('-')[0]}, {wheel.stat().st_size / 1e6:.0f} MB" for wheel in wheels}
    for wheel, name in wheel_names.items():
        yield Workload("`inspect`", name, "inspect", {"input": str(wheel)})
    for wheel, name in wheel_names.items():
        yield Workload("`--binary`", name, "check", {"binary": str(wheel), **described})
    for name, prefix in [
        (wheel_names[wheels[0]], install_wheel(directory, wheels[0])),
        (environment.name, environment),
    ]:
        yield Workload("`--env`", name, "check", {"env": str(prefix), **described})
    for name, count in [("1 OpenCL kernel", 1), ("50 OpenCL kernels", 50)]:
        yield Workload("Kernels", name, "check", {"file": str(write_kernels(directory, count)), **device_type})
    yield Workload("Health", "Passive", "check", {"health": "true", "passive": "true", **device})
    yield Workload("Health", "Active", "check", {"health": "true", **device})
