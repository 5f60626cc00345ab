"""The pytest marker."""

import importlib.util
from collections.abc import Callable
from pathlib import Path

import pytest

import gpuprobe
from helpers import run_python

HEADER = """
import pytest
met = pytest.mark.gpuprobe("cc >= 8", on="cc=9.0")
unmet = pytest.mark.gpuprobe("cc >= 10", on="cc=9.0")
misspelled = pytest.mark.gpuprobe("probe.atomics46", on="cc=9.0")
"""


def test_outcomes(pytester: pytest.Pytester) -> None:
    pytester.makepyfile(
        test_cases=HEADER
        + """
@met
def test_met(): pass
@unmet
def test_unmet(): assert False
@pytest.mark.gpuprobe("memory.free >= 1GiB", on="cc=9.0")
def test_unknown(): assert False
@pytest.mark.gpuprobe(require=iter(["cc >= 10"]), on="cc=9.0")
@pytest.mark.parametrize("index", [0, 1])
def test_iterator(index): assert False
@unmet
class TestClass:
    @met
    def test_inherited(self): assert False
@misspelled
def test_misspelled(): pass
@misspelled
@unmet
def test_misspelled_and_unmet(): pass
@misspelled
@pytest.mark.xfail
def test_misspelled_and_xfail(): pass
@pytest.mark.gpuprobe(tpye="any")
def test_misspelled_option(): pass
@pytest.mark.gpuprobe(on=[])
def test_empty_list(): pass
@pytest.mark.skip
@pytest.mark.gpuprobe(binary="missing.so")
def test_disabled(): pass
"""
    )
    result = pytester.runpytest("--strict-markers", "-rsE")
    result.assert_outcomes(passed=1, skipped=6, errors=5)
    result.stdout.fnmatch_lines(["*atomics46*atomics64*", "SKIPPED*test_cases.py:8: gpuprobe: unsupported*"])
    assert "cc >= 10" in result.stdout.str()
    assert result.ret == pytest.ExitCode.TESTS_FAILED


@pytest.mark.parametrize("arguments", [[], ["-n", "2"]])
def test_requirement_is_checked_once(
    arguments: list[str],
    pytester: pytest.Pytester,
    set_fake_cuda: Callable[[str], None],
    monkeypatch: pytest.MonkeyPatch,
    tmp_path: Path,
) -> None:
    if arguments and importlib.util.find_spec("xdist") is None:
        pytest.skip("needs pytest-xdist")
    set_fake_cuda("gpus=1")
    monkeypatch.setenv("FAKE_CUDA_LOG", str(tmp_path / "single.log"))
    assert gpuprobe.check("cc >= 7", api="cuda", need=1)
    monkeypatch.setenv("FAKE_CUDA_LOG", str(tmp_path / "session.log"))
    pytester.makepyfile("""
import pytest
@pytest.mark.gpuprobe("cc >= 7", api="cuda", need=1)
@pytest.mark.parametrize("index", range(8))
def test_first(index): pass
@pytest.mark.gpuprobe(need="1", require=["cc >= 7"], api="cuda")
def test_second(): pass
""")
    pytester.runpytest("--strict-markers", *arguments).assert_outcomes(passed=9)
    single_events, session_events = (
        sorted((tmp_path / name).read_text().splitlines()) for name in ("single.log", "session.log")
    )
    assert session_events == single_events != []


def test_session_without_a_marker_loads_no_library(pytester: pytest.Pytester) -> None:
    path = pytester.makepyfile("""
import sys
def test_state():
    assert "gpuprobe.pytest_plugin" in sys.modules
    assert sys.modules["gpuprobe._native"]._library is None
""")
    assert "1 passed" in run_python("-c", f"import gpuprobe, pytest; pytest.main(['-Werror', {str(path)!r}])")
