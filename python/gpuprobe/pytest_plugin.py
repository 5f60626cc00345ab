"""The marker `gpuprobe`, which takes the arguments of `gpuprobe.check` and skips a test unless they are supported."""

from __future__ import annotations

import os
import sys

import pytest

from gpuprobe import Error, Verdict, _native
from gpuprobe._options import make_check_arguments

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator

    from pluggy import Result


def find_skip_reason(arguments: list[bytes]) -> str:
    """Returns an empty string if the requirement is met."""
    verdict = Verdict(_native.execute_call("gpuprobe_check_async", arguments))
    return "" if verdict else f"gpuprobe: {verdict}"


def find_shared_skip_reason(arguments: list[bytes], config: pytest.Config) -> str:
    """Lets one xdist worker check for all. Concurrent checks could find an exclusive GPU busy."""
    run_id = getattr(config, "workerinput", {}).get("testrunuid")
    if sys.platform == "win32" or not run_id or not config.option.basetemp:
        return find_skip_reason(arguments)
    import fcntl
    import hashlib

    # xdist gives each local worker a subdirectory of the session's temporary directory.
    key = hashlib.sha256(repr((run_id, arguments)).encode()).hexdigest()
    directory = os.path.dirname(config.option.basetemp)
    with open(os.path.join(directory, "gpuprobe.lock"), "w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        with open(os.path.join(directory, f"gpuprobe-{key}"), "a+", encoding="utf-8") as file:
            file.seek(0)
            # The final newline marks a complete result.
            if (text := file.read()).endswith("\n"):
                return text[:-1]
            reason = find_skip_reason(arguments)
            file.write(reason + "\n")
            return reason


class RequirementMarkers:
    """Evaluates the markers of one session."""

    def __init__(self) -> None:
        # A marker is encoded once, because its arguments can be iterators.
        self.arguments: dict[int, tuple[pytest.Mark, list[bytes]]] = {}
        self.outcomes: dict[tuple[tuple[bytes, bytes], ...], str | Error] = {}
        self.rejected_item: pytest.Item | None = None

    def evaluate_marker(self, marker: pytest.Mark, config: pytest.Config) -> str | Error:
        """Returns the skip reason, or the error in the marker's arguments."""
        if id(marker) not in self.arguments:
            try:
                self.arguments[id(marker)] = marker, make_check_arguments(marker.args, marker.kwargs)
            except Error as error:
                return error
        arguments = self.arguments[id(marker)][1]
        key = tuple(sorted(zip(arguments[::2], arguments[1::2], strict=True), key=lambda option: option[0]))
        if key not in self.outcomes:
            try:
                self.outcomes[key] = find_shared_skip_reason([text for option in key for text in option], config)
            except Error as error:
                self.outcomes[key] = error
        return self.outcomes[key]

    # It runs after the markers skip and skipif, and before the fixtures.
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        # Every marker is evaluated, so that an unmet one does not hide an error in another.
        outcomes = [self.evaluate_marker(marker, item.config) for marker in item.iter_markers("gpuprobe")]
        self.rejected_item = item if any(outcomes) else None
        if errors := [f"invalid gpuprobe marker: {outcome}" for outcome in outcomes if isinstance(outcome, Error)]:
            pytest.fail("\n".join(errors), pytrace=False)
        if self.rejected_item is not None:
            pytest.skip("\n".join(dict.fromkeys(str(outcome) for outcome in outcomes if outcome)))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Result[pytest.TestReport], None]:
        result = yield
        if item is not self.rejected_item:
            return
        self.rejected_item = None
        report = result.get_result()
        if hasattr(report, "wasxfail"):
            # The marker xfail must not turn an invalid marker into an expected failure.
            del report.wasxfail
            report.outcome = "failed"
        elif isinstance(report.longrepr, tuple):
            # A skip is reported at the test, not in this file.
            path, line_index, _ = item.reportinfo()
            report.longrepr = (os.fspath(path), (line_index or 0) + 1, report.longrepr[2])


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "gpuprobe(*requirements, **options): skip the test unless gpuprobe.check with these arguments is supported",
    )
    config.pluginmanager.register(RequirementMarkers())
