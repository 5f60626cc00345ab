"""Conversion of arguments, bad input, and the choice of the worker."""

import os
import pickle
import random
import shutil
import sys
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

import pytest

import gpuprobe
from helpers import H100_REPORT, HOPPER, PORTABLE_FATBIN, SM_121_FATBIN, requires_linux, run_python, write_file


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"require": ["cc >= 7", "cc >= 8"], "warn": (), "exclude": [], "api": None}, "supported"),
        ({"require": ("cc >= 10", "cc >= 7")}, "unsupported"),
        ({"require": iter(["cc >= 7", "cc >= 10"])}, "unsupported"),
        ({"need": 1, "device": 0}, "supported"),
        ({"env": False}, "supported"),
        ({"need": 2}, "unknown"),
        ({"need": 2.0}, "unknown"),
        ({"per_device": True, "health": False, "allow_partial": False}, "supported"),
        ({"timeout": timedelta(days=2, microseconds=1), "max_age": 1e-7}, "supported"),
        ({"timeout": 0.25, "max_age": "10m"}, "supported"),
        ({"binary": os.fsencode(PORTABLE_FATBIN)}, "supported"),
        ({"binary": {PORTABLE_FATBIN, SM_121_FATBIN}}, "unsupported"),
    ],
)
def test_option_values(options: dict[str, Any], status: str) -> None:
    assert gpuprobe.check(on=HOPPER, **options).status == status


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ({"require": "probe.atomics46"}, "atomics64"),
        ({"require": "cc >= 99"}, r"\n  cc >= 99\n +\^\^$"),
        ({"max_agee": 1}, "max-age"),
        ({"type": "gpus"}, "gpus"),
        ({"timeout": -1}, "-1"),
        ({"timeout": float("nan")}, "nan"),
        ({"timeout": timedelta(0)}, "timeout"),
        ({"timeout": True}, "timeout"),
        ({"require": "cc >= 7\0 and cc >= 99"}, "NUL"),
        ({"require\0x": "cc >= 7"}, "NUL"),
        ({"binary": Path("a\0b")}, "NUL"),
        ({"label": "\ud800"}, "label"),
        ({"require": ["cc >= 7", None]}, "NoneType"),
        ({"require": [["cc >= 7"]]}, r"list.*\*"),
        ({"on": {"cc": "9.0"}}, "dict"),
        ({"need": 1j}, "complex"),
        ({"label": object()}, "label"),
        ({"on": []}, "on"),
        ({"toml": []}, "toml"),
        ({"binary": iter([])}, "binary"),
        ({"api": ["opencl", "cuda"]}, "api"),
        ({"file": "missing.toml"}, "missing.toml"),
    ],
)
def test_bad_input_raises_error(options: dict[str, Any], expected_text: str) -> None:
    with pytest.raises(gpuprobe.Error, match=expected_text) as raised:
        gpuprobe.check(**{"on": HOPPER, **options})
    assert pickle.loads(pickle.dumps(raised.value)).args == raised.value.args


@pytest.mark.parametrize(
    "call",
    [
        gpuprobe.inspect,
        lambda: gpuprobe.inspect("missing.so"),
        lambda: gpuprobe.probe(on=HOPPER),
        lambda: gpuprobe.compare("missing.so", PORTABLE_FATBIN),
    ],
)
def test_other_functions_raise_error(call: Callable[[], object]) -> None:
    with pytest.raises(gpuprobe.Error):
        call()


def test_timedelta_equals_its_text() -> None:
    generator = random.Random(15)
    for _ in range(20):
        seconds = -generator.randrange(1, 10**9) / 10 ** generator.randrange(7)
        # The library rejects a negative duration, and quotes the text that it received.
        with pytest.raises(gpuprobe.Error) as raised:
            gpuprobe.check(timeout=timedelta(seconds=seconds))
        assert float(str(raised.value).split("'")[1]) == pytest.approx(seconds, abs=1e-6)


@pytest.mark.parametrize("name", ["r\u00e9port \u4e16.json", pytest.param("r\udcffport.json", marks=requires_linux)])
def test_file_name_is_preserved(name: str, tmp_path: Path) -> None:
    report = write_file(tmp_path / name, H100_REPORT.read_bytes())
    for value in (report, str(report), os.fsencode(report)):
        verdict = gpuprobe.check("cc >= 9", on=value)
        assert verdict
        assert str(verdict).encode()
    assert len(gpuprobe.inspect(shutil.copy(PORTABLE_FATBIN, f"{report}.fatbin")).files) == 1
    with pytest.raises(gpuprobe.Error, match="port"):
        gpuprobe.inspect(f"{report}.missing")


def test_worker_selection(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    def list_findings(worker: Path | str | None) -> str:
        return "".join(reason.found for reason in gpuprobe.check(api="cuda", passive=True, worker=worker).reasons)

    monkeypatch.setenv("GPUPROBE_WORKER", str(tmp_path / "from-variable"))
    assert "from-variable" in list_findings(None)
    assert "from-variable" in list_findings("")
    assert "from-option" in list_findings(tmp_path / "from-option")


@pytest.mark.usefixtures("set_fake_cuda")
def test_executable_beside_the_interpreter_is_not_the_worker(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    interpreter = shutil.copy(sys.executable, tmp_path / "python")
    write_file(tmp_path / "gpuprobe", "#!/bin/sh\nexit 1\n").chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(interpreter))
    monkeypatch.setenv("LD_LIBRARY_PATH", os.path.join(sys.base_prefix, "lib"), prepend=os.pathsep)
    output = run_python(
        "-c",
        "import gpuprobe; print(gpuprobe.check().status)",
        PYTHONHOME=sys.base_prefix,
        PYTHONPATH=str(Path(gpuprobe.__file__).parents[1]),
        GPUPROBE_WORKER="",
    )
    assert output == "supported"
