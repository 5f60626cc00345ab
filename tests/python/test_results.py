"""Verdicts, reports and inspections."""

import copy
import importlib.metadata
import json
import pickle
from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree

import pytest

import gpuprobe
from helpers import H100_REPORT, HOPPER, PORTABLE_FATBIN, SM_121_FATBIN, make_library, write_file

FEATURES = """
require = { expression = "cc >= 7", message = "Own text." }
warn = "cc >= 12"
[[feature]]
name = "new"
require = "cc >= 8"
[[feature]]
name = "future"
require = "cc >= 12"
"""


def assert_pickle_is_complete(result: object) -> None:
    for restored in (pickle.loads(pickle.dumps(result)), copy.deepcopy(result)):
        assert (restored, hash(restored), str(restored), repr(restored)) == (
            result,
            hash(result),
            str(result),
            repr(result),
        )
        for name in dir(result):
            if not name.startswith("_") and name != "has_feature":
                actual, expected = getattr(restored, name), getattr(result, name)
                assert actual() == expected() if callable(expected) else actual == expected


def test_version_is_that_of_the_distribution() -> None:
    assert gpuprobe.__version__ == importlib.metadata.version("gpuprobe")


@pytest.mark.parametrize(
    ("requirement", "status", "exit_code"),
    [("cc >= 8", "supported", 0), ("cc >= 10", "unsupported", 1), ("memory.free >= 1GiB", "unknown", 3)],
)
def test_only_a_supported_verdict_is_true(requirement: str, status: str, exit_code: int) -> None:
    verdict = gpuprobe.check(requirement, on=HOPPER)
    assert (verdict.status, verdict.exit_code, bool(verdict)) == (status, exit_code, exit_code == 0)
    assert verdict.path == verdict.to_dict()["path"] == ("default" if verdict else None)
    assert len(verdict.devices) == (1 if verdict else 0)
    assert (verdict.counts, verdict.machines) == ({status: 1}, (verdict,))
    assert status in repr(verdict)
    assert str(verdict).startswith(status)
    assert json.loads(verdict.to_json())["status"] == status
    assert len(ElementTree.fromstring(verdict.to_junit()).findall(".//testcase")) == 1
    assert "gpuprobe_" in verdict.to_prometheus()
    assert_pickle_is_complete(verdict)


def test_reason_has_its_fields() -> None:
    verdict = gpuprobe.check(toml=FEATURES, on="cc=6.1")
    (reason,) = verdict.reasons
    assert (reason.code, reason.fact, reason.minimum, reason.message) == ("fact.mismatch", "cc", "7", "Own text.")
    assert (reason.status, reason.device, reason.retry, reason.machine_count) == ("unsupported", "cuda:0", False, 1)
    assert "Own text." in verdict.message
    with pytest.raises(AttributeError):
        reason.code = ""


def test_features_and_warnings() -> None:
    verdict = gpuprobe.check(toml=FEATURES, on=H100_REPORT, api="cuda")
    (device,) = verdict.devices
    assert (device.id, device.api, device.index, device.partition_index) == ("cuda:0", "cuda", 0, None)
    assert "H100" in device.name
    assert "fact.mismatch" in [warning.code for warning in verdict.warnings]
    assert [
        (feature.name, bool(feature), feature.reason and feature.reason.minimum) for feature in verdict.features
    ] == [
        ("new", True, None),
        ("future", False, "12"),
    ]
    for candidate in (verdict, pickle.loads(pickle.dumps(verdict))):
        assert candidate.has_feature("new")
        assert candidate.has_feature("new", device)
        assert not candidate.has_feature("new", "cuda:1")
        assert not candidate.has_feature("future")


def test_fleet_groups_its_reasons() -> None:
    machines = ["cc=6.1", "cc=9.0", "cc=6.1,os=windows"]
    fleet = gpuprobe.check("cc >= 8", on=machines)
    assert (bool(fleet), fleet.status, fleet.path, fleet.devices) == (False, "unsupported", None, ())
    assert fleet.counts == fleet.counts | {"supported": 1, "unsupported": 2}
    assert [(reason.code, reason.machine_count) for reason in fleet.reasons] == [("fact.mismatch", 2)]
    assert fleet.machines == tuple(gpuprobe.check("cc >= 8", on=machine) for machine in machines)
    assert [machine.to_dict() for machine in fleet.machines] == fleet.to_dict()["machines"]
    assert gpuprobe.check("cc >= 6", on=machines).path == "default"
    assert_pickle_is_complete(fleet)


@pytest.mark.usefixtures("pocl")
def test_live_check_and_its_cache() -> None:
    first, second = (gpuprobe.check("probe.atomics64", type="any", max_age=600) for _ in range(2))
    assert first
    assert (first.devices[0].api, first.cache_age) == ("opencl", None)
    assert second.devices == first.devices
    assert second.cache_age is not None


@pytest.mark.usefixtures("pocl")
def test_kept_programs() -> None:
    text = 'kernels = [{ name = "fill", source = "kernel void k(global int* x) { *x = N; }", options = "-DN=1" }]'
    verdict = gpuprobe.check(toml=f"api = 'opencl'\n{text}", type="any", keep_programs=True)
    (program,) = verdict.programs
    assert (program.kernel, program.device) == ("fill", verdict.devices[0].id)
    assert program.binary.startswith(b"poclbin")
    assert b"\0" in program.binary
    assert_pickle_is_complete(verdict)


def test_broken_driver_is_a_verdict(set_fake_cuda: Callable[[str], None]) -> None:
    set_fake_cuda("init_crash=1")
    verdict = gpuprobe.check(api="cuda")
    assert (bool(verdict), verdict.status, verdict.exit_code) == (False, "broken", 4)


def test_device_paths(set_fake_cuda: Callable[[str], None]) -> None:
    set_fake_cuda("gpus=2 old=0")
    verdict = gpuprobe.check("cc >= 7", per_device=True)
    assert [(entry.status, entry.path) for entry in verdict.device_paths] == [
        ("supported", "default"),
        ("unsupported", ""),
    ]


def test_report_can_be_checked_later(set_fake_cuda: Callable[[str], None], tmp_path: Path) -> None:
    set_fake_cuda("gpus=2")
    report = gpuprobe.probe(api="cuda")
    assert [device["id"] for device in report.devices] == ["cuda:0", "cuda:1"]
    assert (report.host["os"], "cuda" in report.backends) == ("linux", True)
    assert gpuprobe.check(on=write_file(tmp_path / "report.json", report.to_json())).devices == gpuprobe.check().devices
    assert_pickle_is_complete(report)


def test_passive_report_needs_no_driver() -> None:
    report = gpuprobe.probe(api="cuda", passive=True, label="n\u00f6de")
    assert report.to_dict()["label"] == "n\u00f6de"
    assert not [problem for problem in report.problems if problem["code"].startswith("worker.")]


def test_inspection() -> None:
    inspection = gpuprobe.inspect(PORTABLE_FATBIN, str(SM_121_FATBIN))
    assert [Path(file["path"]).name for file in inspection.files] == ["portable.fatbin", "sm_121.fatbin"]
    assert {row["cc"]: row["code"] for row in inspection.files[1]["coverage"]}["12.1"] == "jit"
    assert "sm_121" in str(inspection)
    assert "coverage" not in gpuprobe.inspect(SM_121_FATBIN, list=True).files[0]
    assert_pickle_is_complete(inspection)


def test_comparison(tmp_path: Path) -> None:
    older = write_file(tmp_path / "older" / "libkernels.so", make_library(PORTABLE_FATBIN))
    newer = write_file(tmp_path / "newer" / "libkernels.so", make_library(SM_121_FATBIN))
    assert gpuprobe.compare(older, older)
    verdict = gpuprobe.compare(older, newer)
    assert verdict.status == "unsupported"
    assert "cc 9.0" in [reason.device for reason in verdict.reasons]
    assert_pickle_is_complete(verdict)


def test_requirement_file(tmp_path: Path) -> None:
    verdict = gpuprobe.check(file=write_file(tmp_path / "needs.toml", FEATURES), on="cc=6.1")
    assert verdict.status == "unsupported"
