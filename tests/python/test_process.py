"""Interruption, threads, fork and the state of the calling process."""

import _thread
import asyncio
import os
import signal
import sys
import threading
import time
import warnings
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import gpuprobe
from helpers import (
    H100_REPORT,
    HOPPER,
    PORTABLE_FATBIN,
    has_child_process,
    make_library,
    requires_linux,
    run_python,
    wait_until,
    write_file,
)


def list_resources() -> tuple[int, int, bool] | None:
    if sys.platform != "linux":
        return None
    return len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd")), has_child_process()


def assert_interruptible(call: Callable[[], object]) -> None:
    """The other thread also shows that the call releases the GIL."""
    assert gpuprobe.__version__
    resources = list_resources()
    timer = threading.Timer(0.2, _thread.interrupt_main)
    start_time = time.monotonic()
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        timer.cancel()
        timer.join()
    # A call that ignored the cancellation would be abandoned only after one second.
    assert time.monotonic() - start_time < 1.2
    wait_until(lambda: list_resources() == resources)


@pytest.fixture(scope="module")
def wheels(tmp_path_factory: pytest.TempPathFactory) -> list[Path]:
    """Reading them takes minutes."""
    path = tmp_path_factory.mktemp("wheel") / "large-1.0-py3-none-any.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as wheel:
        wheel.writestr("large/libkernels.so", make_library(PORTABLE_FATBIN) + bytes(16 << 20))
    return [path] * 10_000


@pytest.mark.parametrize("function", [gpuprobe.check, gpuprobe.probe])
def test_interrupt_ends_a_blocked_worker(function: Callable[[], object], set_fake_cuda: Callable[[str], None]) -> None:
    set_fake_cuda("init_hang=1")
    assert_interruptible(function)
    assert not has_child_process()


def test_interrupt_ends_the_reading_of_packages(wheels: list[Path]) -> None:
    assert_interruptible(lambda: gpuprobe.inspect(*wheels))
    assert_interruptible(lambda: gpuprobe.check(binary=wheels))
    assert_interruptible(lambda: gpuprobe.check(binary=wheels, on=HOPPER))


def test_interrupt_ends_a_fleet_check() -> None:
    assert_interruptible(lambda: gpuprobe.check("cc >= 7", on=["cc>=6.0,driver>=535"] * 10_000))


@requires_linux
def test_interrupt_does_not_wait_for_a_blocked_read(tmp_path: Path) -> None:
    os.mkfifo(tmp_path / "reports")
    thread_count = len(os.listdir("/proc/self/task"))
    timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        gpuprobe.check(on=tmp_path / "reports")
    (tmp_path / "reports").write_text("")
    wait_until(lambda: len(os.listdir("/proc/self/task")) == thread_count)


def test_concurrent_calls_have_their_own_results() -> None:
    def check_minimum(minimum: int) -> bool:
        return bool(gpuprobe.check(f"cc >= {minimum}", on=H100_REPORT))

    minimums = [5, 9, 10, 12] * 10
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(check_minimum, minimums)) == [minimum <= 9 for minimum in minimums]


def test_workers_see_changes_of_the_environment(set_fake_cuda: Callable[[str], None]) -> None:
    for gpu_count in (1, 3):
        set_fake_cuda(f"gpus={gpu_count}")
        assert len(gpuprobe.check().devices) == gpu_count
    assert "libcuda" not in Path("/proc/self/maps").read_text()


def test_call_keeps_the_environment_of_its_start(set_fake_cuda: Callable[[str], None]) -> None:
    # The second path starts a new worker.
    text = "[[path]]\nrequire = 'cc >= 99.0'\n[[path]]\nrequire = 'probe.int64'"
    expected = gpuprobe.check(toml=text)
    assert expected.status != "broken"
    set_fake_cuda("gpus=1 init_ms=200")
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(gpuprobe.check, toml=text)
        wait_until(has_child_process)
        set_fake_cuda("init_crash=1")
        assert future.result() == expected


def test_library_sees_changes_of_the_environment(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    for name in ("first", "second"):
        monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / name))
        with pytest.raises(gpuprobe.Error, match=name):
            gpuprobe.check(env="", on=HOPPER)


@pytest.mark.usefixtures("set_fake_cuda")
def test_check_leaves_no_thread_for_fork() -> None:
    code = """
import gpuprobe, os
for _ in range(10):
    assert gpuprobe.check()
    if os.fork() == 0:
        os._exit(gpuprobe.check().exit_code)
    assert os.wait()[1] == 0
"""
    assert run_python("-W", "always", "-c", code) == ""


@requires_linux
@pytest.mark.parametrize("delay", [0, 0.002, 0.004, 0.008, 0.016])
def test_fork_during_the_first_call_of_another_thread(delay: float) -> None:
    code = f"""
import gpuprobe, os, signal, threading, time
check = lambda: gpuprobe.check(binary={str(PORTABLE_FATBIN)!r}, on="H100,driver=580").exit_code
threading.Thread(target=check).start()
time.sleep({delay})
if os.fork() == 0:
    signal.alarm(20)
    os._exit(check())
print(os.wait()[1])
"""
    assert run_python("-W", "ignore", "-c", code) == "0"


@pytest.mark.skipif("QEMU_LD_PREFIX" in os.environ, reason="qemu can deadlock in the child of a threaded process")
def test_fork_while_another_thread_waits_for_a_worker(set_fake_cuda: Callable[[str], None]) -> None:
    set_fake_cuda("init_ms=300")
    with ThreadPoolExecutor(1) as pool, warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        future = pool.submit(gpuprobe.check, max_age=60)
        wait_until(has_child_process)
        if (pid := os.fork()) == 0:
            try:
                os._exit(gpuprobe.check(max_age=60).exit_code)
            finally:
                os._exit(2)
        assert os.waitpid(pid, 0)[1] == 0
        assert future.result()


@pytest.mark.usefixtures("set_fake_cuda")
def test_check_with_sigchld_ignored() -> None:
    previous_handler = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        assert gpuprobe.check()
    finally:
        signal.signal(signal.SIGCHLD, previous_handler)


@pytest.mark.usefixtures("set_fake_cuda")
def test_check_does_not_reap_an_asyncio_subprocess() -> None:
    async def run_both() -> tuple[bool, int]:
        process = await asyncio.create_subprocess_exec("sh", "-c", "exit 7")
        return bool(await asyncio.to_thread(gpuprobe.check)), await process.wait()

    assert asyncio.run(run_both()) == (True, 7)


def test_check_imports_no_slow_module(tmp_path: Path) -> None:
    script = f"""
import sys
before = set(sys.modules)
import gpuprobe
assert "ctypes" not in set(sys.modules) - before
import ctypes
before |= set(sys.modules) if sys.version_info >= (3, 14) else set()
verdict = gpuprobe.check("cc >= 10", on={HOPPER!r})
repr(verdict), str(verdict)
print(*{{"dataclasses", "enum", "functools", "json", "pathlib", "re", "typing"}} & set(sys.modules) - before)
"""
    assert run_python(str(write_file(tmp_path / "script.py", script))) == ""
