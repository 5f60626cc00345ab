"""check_environment evaluates what the running interpreter would import."""

import json
import os
import site
import sys
import sysconfig
from pathlib import Path

import pytest

import gpuprobe
from helpers import (
    HOPPER,
    PACKAGE_DIRECTORY,
    PORTABLE_FATBIN,
    SM_121_FATBIN,
    install_package,
    make_library,
    run_python,
    write_file,
)


def check_path(*entries: object) -> gpuprobe.Verdict:
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(sys, "path", [str(entry) if isinstance(entry, Path) else entry for entry in entries])
        return gpuprobe.check_environment(on=HOPPER)


def list_packages(verdict: gpuprobe.Verdict) -> dict[str, str]:
    return {f"{package.name} {package.version}": package.status for package in verdict.packages}


@pytest.fixture(autouse=True, scope="module")
def load_library() -> None:
    """ctypes cannot be imported once sys.path is replaced."""
    assert gpuprobe.__version__


def test_gpuprobe_is_not_a_gpu_package() -> None:
    with pytest.raises(gpuprobe.Error, match="env"):
        check_path(PACKAGE_DIRECTORY.parent)


def test_every_entry_counts(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    install_package(tmp_path / "first", "good", "1.0", PORTABLE_FATBIN)
    install_package(tmp_path / "working", "bad", "2.0", SM_121_FATBIN)
    monkeypatch.chdir(tmp_path / "working")
    assert check_path(tmp_path / "first", tmp_path / "missing", None)
    verdict = check_path("../first", "")
    assert list_packages(verdict) == {"good 1.0": "supported", "bad 2.0": "unsupported"}
    assert {reason.package for reason in verdict.reasons} == {"bad"}


def test_variable_that_the_interpreter_did_not_use_does_not_count(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    install_package(tmp_path / "used", "good", "1.0", PORTABLE_FATBIN)
    install_package(tmp_path / "unused", "bad", "1.0", SM_121_FATBIN)
    for name in ("PYTHONPATH", "VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.setenv(name, str(tmp_path / "unused"))
    assert list_packages(check_path(tmp_path / "used")) == {"good 1.0": "supported"}


@pytest.mark.parametrize("second_name", ["engine", "engine_gpu"])
def test_first_module_of_a_name_counts(second_name: str, tmp_path: Path) -> None:
    install_package(tmp_path / "a", "engine", "1.0", PORTABLE_FATBIN)
    install_package(tmp_path / "b", second_name, "2.0", SM_121_FATBIN, module="engine")
    assert list_packages(check_path(tmp_path / "a", tmp_path / "b")) == {"engine 1.0": "supported"}
    assert [package.version for package in check_path(tmp_path / "b", tmp_path / "a").packages] == ["2.0"]


def test_unchecked_modules_are_assumptions(tmp_path: Path) -> None:
    install_package(tmp_path / "site-packages", "good", "1.0", PORTABLE_FATBIN)
    install_package(tmp_path / "site-packages", "shadowed", "1.0", SM_121_FATBIN)
    write_file(tmp_path / "checkout" / "shadowed" / "__init__.py", "")
    # A directory without __init__.py shadows nothing.
    (tmp_path / "checkout" / "good").mkdir()
    archive = write_file(tmp_path / "modules.zip", b"PK\5\6" + bytes(18))
    verdict = check_path(tmp_path / "checkout", archive, tmp_path / "site-packages")
    assert list_packages(verdict) == {"good 1.0": "supported"}
    for name in ("checkout", "modules.zip", "shadowed"):
        assert name in "".join(verdict.assumptions)
    assert str(tmp_path / "site-packages") not in "".join(verdict.assumptions)


def test_env_flag_selects_the_active_environment(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    install_package(tmp_path / "Lib" / "site-packages", "engine", "1.0", SM_121_FATBIN)
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path))
    assert list_packages(gpuprobe.check(env=True, on=HOPPER)) == {"engine 1.0": "unsupported"}


@pytest.mark.parametrize(
    ("installed", "source", "status"),
    [(PORTABLE_FATBIN, SM_121_FATBIN, "unsupported"), (SM_121_FATBIN, PORTABLE_FATBIN, "supported")],
)
def test_source_directory_replaces_the_installed_module(
    installed: Path, source: Path, status: str, tmp_path: Path
) -> None:
    install_package(tmp_path / "site-packages", "engine", "1.0", installed)
    write_file(tmp_path / "checkout" / "engine" / "__init__.py", "")
    write_file(tmp_path / "checkout" / "engine" / "libkernels.so", make_library(source))
    assert list_packages(check_path(tmp_path / "checkout", tmp_path / "site-packages")) == {"engine 1.0": status}


def test_editable_installation_has_the_verdict_of_the_option_env(tmp_path: Path) -> None:
    site_packages = tmp_path / "environment" / "Lib" / "site-packages"
    project = tmp_path / "project"
    install_package(site_packages, "good", "1.0", PORTABLE_FATBIN)
    write_file(project / "python" / "__init__.py", "")
    write_file(project / "python" / "libkernels.so", make_library(SM_121_FATBIN))
    write_file(project / "engine.egg-info" / "PKG-INFO", "Name: engine\nVersion: 1.0\n")
    finder = write_file(
        site_packages / "__editable___engine_finder.py", f"\nMAPPING = { {'engine': str(project / 'python')} }\n"
    )
    write_file(site_packages / "engine-1.0.dist-info" / "METADATA", "Name: engine\nVersion: 1.0\n")
    write_file(site_packages / "engine-1.0.dist-info" / "RECORD", f"{finder.name},,\n")
    expected = {"good 1.0": "supported", "engine 1.0": "unsupported"}
    assert list_packages(gpuprobe.check(env=tmp_path / "environment", on=HOPPER)) == expected
    assert list_packages(check_path(site_packages)) == expected
    assert list_packages(check_path(project, site_packages)) == expected


def test_conda_prefix_counts_only_through_its_site_packages(tmp_path: Path) -> None:
    site_packages = "lib/python3.12/site-packages"
    conda = tmp_path / "conda"
    install_package(conda / site_packages, "engine", "1.0", SM_121_FATBIN)
    files = [f"{site_packages}/engine/libkernels.so", f"{site_packages}/engine-1.0.dist-info/METADATA"]
    metadata = {"name": "py-engine", "version": "1.0", "files": files}
    write_file(conda / "conda-meta" / "py-engine-1.0-0.json", json.dumps(metadata))
    install_package(tmp_path / "user", "engine", "1.0", PORTABLE_FATBIN)
    assert list_packages(check_path(conda / site_packages, tmp_path / "user")) == {"py-engine 1.0": "unsupported"}
    assert list_packages(check_path(tmp_path / "user", conda / site_packages)) == {"engine 1.0": "supported"}


def test_new_interpreter_with_python_path_and_user_site(tmp_path: Path) -> None:
    user_base = tmp_path / "user"
    user_site = sysconfig.get_path("purelib", f"{os.name}_user", {"userbase": str(user_base)})
    install_package(Path(user_site), "personal", "1.0", PORTABLE_FATBIN)
    install_package(tmp_path / "target", "vendored", "1.0", PORTABLE_FATBIN)
    output = run_python(
        "-c",
        f"import gpuprobe; print(*[package.name for package in gpuprobe.check_environment(on={HOPPER!r}).packages])",
        PYTHONPATH=str(tmp_path / "target"),
        PYTHONUSERBASE=str(user_base),
    )
    assert sorted(output.split()) == (["personal", "vendored"] if site.ENABLE_USER_SITE else ["vendored"])
