import os
import signal
from collections.abc import Callable
from pathlib import Path

import pytest

from helpers import ROOT, skip_unless_loadable

pytest_plugins = ["pytester"]
# A background job inherits an ignored SIGINT, and Python then installs no handler.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def isolate_environment(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("POCL_CACHE_DIR", str(tmp_path.parent / "pocl"))
    for name in ("CUDA_VISIBLE_DEVICES", "NVIDIA_REQUIRE_CUDA", "OCL_ICD_FILENAMES"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def pocl(monkeypatch: pytest.MonkeyPatch) -> None:
    # Wine's OpenCL.dll forwards to the host's drivers.
    if os.name != "nt":
        skip_unless_loadable(Path("/bin/sh"))
    if not os.path.exists("/etc/OpenCL/vendors/pocl.icd"):
        pytest.skip("needs PoCL")
    monkeypatch.setenv("OCL_ICD_VENDORS", "/etc/OpenCL/vendors/pocl.icd")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture
def set_fake_cuda(monkeypatch: pytest.MonkeyPatch) -> Callable[[str], None]:
    """Selects the fake CUDA driver and no OpenCL driver. The function sets its faults."""
    directory = Path(os.environ.get("GPUPROBE_TEST_BUILD", ROOT / "build")) / "tests" / "fake"
    skip_unless_loadable(directory / "libcuda.so.1")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(directory), prepend=os.pathsep)
    monkeypatch.setenv("OCL_ICD_VENDORS", str(ROOT / "kernels" / "nvrtc"))
    monkeypatch.setenv("FAKE_CUDA", "gpus=1")
    return lambda settings: monkeypatch.setenv("FAKE_CUDA", settings)
