"""Inputs and process helpers of the Python package's tests, which run against an installed package."""

import os
import struct
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import pytest

import gpuprobe

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures" / "v1"
H100_REPORT = next((ROOT / "tests" / "fixtures").glob("nvidia-h100-*.json"))
PORTABLE_FATBIN = FIXTURES / "binaries" / "portable.fatbin"
SM_121_FATBIN = FIXTURES / "binaries" / "sm_121.fatbin"
PACKAGE_DIRECTORY = Path(gpuprobe.__file__).parent
HOPPER = "cc=9.0,driver=580"

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc, fork, FIFOs or signals")


def skip_unless_loadable(binary: Path) -> None:
    """Skips the test unless `binary` exists, and has the architecture of the package's library."""
    if sys.platform != "linux" or not binary.exists():
        pytest.skip(f"needs {binary}")
    with binary.open("rb") as file, (PACKAGE_DIRECTORY / "libgpuprobe.so").open("rb") as library:
        if file.read(20)[18:] != library.read(20)[18:]:
            pytest.skip(f"{binary} has another architecture")


def run_python(*arguments: str, **variables: str) -> str:
    """Returns stdout. The exit code must be 0, and stderr empty."""
    try:
        result = subprocess.run(
            [sys.executable, *arguments], env=os.environ | variables, capture_output=True, text=True, timeout=60
        )
    except OSError as error:
        pytest.skip(f"the interpreter cannot start itself: {error}")
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    return result.stdout.strip()


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def has_child_process() -> bool:
    """Includes zombies."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def make_library(fatbin: Path) -> bytes:
    """Returns an x86-64 shared object whose only content is `fatbin`."""
    code = fatbin.read_bytes()
    code += bytes(-len(code) % 8)
    names = b"\0.nv_fatbin\0.shstrtab\0\0\0"
    header = struct.pack(
        "<16sHHIQQQIHHHHHH", b"\x7fELF\2\1\1", 3, 62, 1, 0, 0, 64 + len(code) + len(names), 0, 64, 56, 0, 64, 3, 2
    )
    section = struct.Struct("<IIQQQQIIQQ")
    code_section = section.pack(1, 1, 2, 64, 64, len(code), 0, 0, 8, 0)
    names_section = section.pack(12, 3, 0, 0, 64 + len(code), len(names), 0, 0, 1, 0)
    return header + code + names + bytes(64) + code_section + names_section


def write_file(path: Path, content: str | bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def install_package(directory: Path, name: str, version: str, fatbin: Path, module: str = "") -> None:
    """Writes a GPU package as pip does. Importing it fails."""
    module = module or name
    write_file(directory / module / "__init__.py", "raise SystemExit('the package was imported')")
    write_file(directory / module / "libkernels.so", make_library(fatbin))
    metadata_directory = directory / f"{name}-{version}.dist-info"
    write_file(metadata_directory / "METADATA", f"Name: {name}\nVersion: {version}\n")
    write_file(metadata_directory / "RECORD", f"{module}/__init__.py,,\n{module}/libkernels.so,,\n")
