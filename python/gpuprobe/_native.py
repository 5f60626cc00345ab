"""Loads the shared library, and calls the C API of gpuprobe.h."""

from __future__ import annotations

import _thread
import os

from gpuprobe._errors import Error
from gpuprobe._options import PACKAGE_DIRECTORY

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ctypes import CDLL
    from threading import RLock
else:
    RLock = _thread.RLock

LIBRARY_PATH = os.path.join(PACKAGE_DIRECTORY, "gpuprobe.dll" if os.name == "nt" else "libgpuprobe.so")
BAD_INPUT = 2
# Python runs signal handlers between two waits. A wait ends as soon as the call has finished.
SIGNAL_INTERVAL_MS = 20
# A call that is blocked in the kernel, as on a pipe, is left to end on its own thread after this time.
CANCEL_TIMEOUT_MS = 1000
# The functions that give the number of rows, and a field of a row.
TABLE_FUNCTIONS = {
    "device": ("gpuprobe_device_count", "gpuprobe_device"),
    "program": ("gpuprobe_get_program_count", "gpuprobe_get_program_field"),
    **{
        table: (f"gpuprobe_get_{table}_count", f"gpuprobe_get_{table}")
        for table in ("reason", "warning", "package", "feature", "device_path", "status_group")
    },
}

_load_lock = RLock()
_library: CDLL | None = None
_active_calls: set[object] = set()
_was_forked_during_call = False


def open_library(path: str) -> CDLL:
    """Calls through a CDLL release the GIL."""
    from ctypes import CDLL, POINTER, PYFUNCTYPE, c_char_p, c_int, c_int64, c_size_t, c_void_p

    signatures: dict[str, list[type | None]] = {
        "gpuprobe_version": [c_char_p],
        "gpuprobe_wait_for": [c_int, c_void_p, c_int64],
        "gpuprobe_get_verdict": [c_void_p, c_void_p],
        "gpuprobe_status": [c_int, c_void_p],
        "gpuprobe_get_field": [c_char_p, c_void_p, c_char_p],
        "gpuprobe_get_assumption": [c_char_p, c_void_p, c_size_t],
        "gpuprobe_has_feature": [c_int, c_void_p, c_char_p, c_char_p],
        "gpuprobe_get_machine": [c_void_p, c_void_p, c_size_t],
        "gpuprobe_get_program_bytes": [c_void_p, c_void_p, c_size_t, POINTER(c_size_t)],
    }
    for name in ("request_cancel", "free_check", "free"):
        signatures[f"gpuprobe_{name}"] = [None, c_void_p]
    for name in ("text", "json", "path", "get_user_message"):
        signatures[f"gpuprobe_{name}"] = [c_char_p, c_void_p]
    for name in ("get_assumption_count", "get_machine_count"):
        signatures[f"gpuprobe_{name}"] = [c_size_t, c_void_p]
    for count_function, field_function in TABLE_FUNCTIONS.values():
        signatures[count_function] = [c_size_t, c_void_p]
        signatures[field_function] = [c_char_p, c_void_p, c_size_t, c_char_p]

    library = CDLL(path)
    for name, (result_type, *argument_types) in signatures.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result_type, argument_types
    # These copy the environment, so they keep the GIL: no other thread can change os.environ meanwhile.
    start_prototype = PYFUNCTYPE(c_void_p, POINTER(c_char_p), c_void_p, c_void_p)
    for name in ("gpuprobe_check_async", "gpuprobe_probe_async", "gpuprobe_inspect_async"):
        setattr(library, name, start_prototype((name, library)))
    return library


def open_library_copy() -> CDLL:
    """Loads a second instance. A thread of the parent process may have left a lock of the first one held."""
    import tempfile

    try:
        with tempfile.NamedTemporaryFile(prefix="libgpuprobe-") as copy, open(LIBRARY_PATH, "rb") as original:
            copy.write(original.read())
            copy.flush()
            return open_library(copy.name)
    except OSError:
        return open_library(LIBRARY_PATH)


def load_library() -> CDLL:
    global _library
    with _load_lock:
        if _library is None:
            _library = open_library_copy() if _was_forked_during_call else open_library(LIBRARY_PATH)
        return _library


def reset_after_fork() -> None:
    global _library, _was_forked_during_call
    if _active_calls:
        _library, _was_forked_during_call = None, True
        _active_calls.clear()
    _load_lock.release()


if hasattr(os, "register_at_fork"):
    # A fork waits for load_library, so that the child inherits no half-imported module or half-loaded library.
    os.register_at_fork(before=_load_lock.acquire, after_in_parent=_load_lock.release, after_in_child=reset_after_fork)


class NativeResult:
    """Owns a gpuprobe_result."""

    # The finalizer is the C function itself, because a KeyboardInterrupt inside a Python finalizer is discarded.
    __slots__ = ("__del__", "library", "pointer")

    def __init__(self, library: CDLL, pointer: int | None) -> None:
        from types import MethodType

        if pointer is None:
            raise MemoryError("gpuprobe: out of memory")
        self.library = library
        self.pointer = pointer
        self.__del__ = MethodType(library.gpuprobe_free, pointer)

    def get_integer(self, function: str) -> int:
        return int(getattr(self.library, function)(self.pointer))

    def find_text(self, function: str, *arguments: int | bytes, errors: str = "replace") -> str | None:
        text: bytes | None = getattr(self.library, function)(self.pointer, *arguments)
        return None if text is None else text.decode("utf-8", errors)

    def get_text(self, function: str, *arguments: int | bytes, errors: str = "replace") -> str:
        text = self.find_text(function, *arguments, errors=errors)
        if text is None:
            raise MemoryError(f"gpuprobe: {function} is out of memory")
        return text

    def read_table(self, table: str, fields: list[str]) -> list[dict[str, str]]:
        """A row omits the fields that it does not have."""
        count_function, field_function = TABLE_FUNCTIONS[table]
        return [
            {
                field: text
                for field in fields
                if (text := self.find_text(field_function, index, field.encode())) is not None
            }
            for index in range(self.get_integer(count_function))
        ]

    def read_program(self, index: int) -> bytes:
        from ctypes import c_size_t, string_at

        size = c_size_t()
        address = self.library.gpuprobe_get_program_bytes(self.pointer, index, size)
        return string_at(address, size.value)

    def has_feature(self, name: str, device_id: str) -> bool:
        return bool(self.library.gpuprobe_has_feature(self.pointer, name.encode(), device_id.encode()))

    def get_machine(self, index: int) -> NativeResult:
        return NativeResult(self.library, self.library.gpuprobe_get_machine(self.pointer, index))


def release_call(library: CDLL, handles: list[int | None], call_token: object) -> None:
    """Cancels the call unless it has finished, and frees its handle. It can be repeated."""
    handle = handles[0] if handles else None
    library.gpuprobe_request_cancel(handle)
    if library.gpuprobe_wait_for(handle, CANCEL_TIMEOUT_MS):
        del handles[:]
        library.gpuprobe_free_check(handle)
        _active_calls.discard(call_token)


def execute_call(function: str, arguments: list[bytes]) -> NativeResult:
    """Waits for the asynchronous `function`. An exception from a signal handler, as for Ctrl-C, cancels it."""
    library = load_library()
    from ctypes import c_char_p

    options = (c_char_p * (len(arguments) + 1))(*arguments, None)
    call_token = object()
    handles: list[int | None] = []
    try:
        _active_calls.add(call_token)
        # No bytecode, and so no signal handler, runs between the start of the call and the storing of its handle.
        handles.extend(map(getattr(library, function), [options], [None], [None]))
        while not library.gpuprobe_wait_for(handles[0], SIGNAL_INTERVAL_MS):
            pass
        result = NativeResult(library, library.gpuprobe_get_verdict(handles[0]))
        release_call(library, handles, call_token)
    except BaseException:
        # The exception can also have interrupted release_call.
        release_call(library, handles, call_token)
        raise
    if result.get_integer("gpuprobe_status") == BAD_INPUT:
        raise Error(result.get_text("gpuprobe_get_user_message"))
    return result
