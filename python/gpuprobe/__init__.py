"""Checks whether GPU code will work on this GPU, driver and OS, and if not, why.

>>> import gpuprobe
>>> verdict = gpuprobe.check("cc >= 8.0", on="cc=7.5")
>>> bool(verdict), verdict.status
(False, 'unsupported')

Keyword arguments are the command line's long options, with `_` for `-`. Drivers are loaded only in worker processes.

PYTEST_DONT_REWRITE: pytest would otherwise warn if this package is imported before it starts.
"""

# pytest imports this package in every run, and a cached check takes less time than importing json or typing.
# So these modules import other modules only where they use them.
from __future__ import annotations

import os
import sys

from gpuprobe import _native
from gpuprobe._errors import Error
from gpuprobe._options import encode_options, make_check_arguments
from gpuprobe._records import Device, DevicePath, Feature, Package, Program, Reason
from gpuprobe._results import Inspection, Report, Verdict

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpuprobe._options import FilePath, OptionValue

    __version__: str
else:

    def __getattr__(name: str) -> str:
        if name != "__version__":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return _native.load_library().gpuprobe_version().decode()


__all__ = [
    "Device",
    "DevicePath",
    "Error",
    "Feature",
    "Inspection",
    "Package",
    "Program",
    "Reason",
    "Report",
    "Verdict",
    "check",
    "check_environment",
    "compare",
    "inspect",
    "probe",
]


def check(*requirements: str, **options: OptionValue) -> Verdict:
    """Evaluates the expressions `requirements` on this machine, or on the machines of the option `on`.

    Without requirements, a GPU must run a kernel correctly. Raises `Error` for bad input.
    """
    return Verdict(_native.execute_call("gpuprobe_check_async", make_check_arguments(requirements, options)))


def check_environment(*requirements: str, **options: OptionValue) -> Verdict:
    """As `check`, for the GPU packages on the running interpreter's `sys.path`. It imports none of them.

    Raises `Error` if there is no GPU package.
    """
    standard_library = os.path.dirname(os.__file__)
    standard_directories = {
        standard_library,
        os.path.join(standard_library, "lib-dynload"),
        os.path.join(sys.base_exec_prefix, "DLLs"),
    }
    # The import system ignores entries that are not strings.
    entries = [os.fsencode(entry) for entry in sys.path if isinstance(entry, str) and entry not in standard_directories]
    arguments = make_check_arguments(requirements, options)
    arguments += encode_options({"env": os.fsencode(sys.prefix), "python_path": entries})
    return Verdict(_native.execute_call("gpuprobe_check_async", arguments))


def probe(**options: OptionValue) -> Report:
    """Measures every device of this machine. With the option `file`, it also runs that file's kernels."""
    return Report(_native.execute_call("gpuprobe_probe_async", make_check_arguments((), options)))


def inspect(*files: FilePath, list: bool = False) -> Inspection:
    """Reads the device code of binaries, packages, images or directories. With `list`, it only counts the images."""
    return Inspection(_native.execute_call("gpuprobe_inspect_async", encode_options({"input": files, "list": list})))


def compare(older: FilePath, newer: FilePath) -> Verdict:
    """As `gpuprobe inspect NEWER --since OLDER`. The verdict's reasons are the support that `newer` loses."""
    return Verdict(_native.execute_call("gpuprobe_inspect_async", encode_options({"input": [newer], "since": [older]})))
