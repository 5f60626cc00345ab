"""Converts Python values to the C API's option list. The library validates the names and values."""

from __future__ import annotations

import os

from gpuprobe._errors import Error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from datetime import timedelta

    FilePath = str | bytes | os.PathLike[str] | os.PathLike[bytes]
    Scalar = FilePath | bool | int | float | timedelta
    OptionValue = Scalar | Iterable[Scalar] | None

PACKAGE_DIRECTORY = os.path.dirname(os.path.abspath(__file__))
WORKER_PATH = os.path.join(PACKAGE_DIRECTORY, "gpuprobe-worker.exe" if os.name == "nt" else "gpuprobe-worker")
# An empty list, as from a glob without a match, would omit the option, and the verdict would be about something else.
INPUT_OPTIONS = ("binary", "device", "env", "file", "on", "toml")


def encode_text(name: str, text: str | bytes | os.PathLike[str] | os.PathLike[bytes]) -> bytes:
    try:
        encoded = text.encode("utf-8", "surrogateescape") if isinstance(text, str) else os.fsencode(text)
    except UnicodeEncodeError as error:
        raise Error(f"{name}: {text!r} cannot be encoded: {error.reason}") from None
    if b"\0" in encoded:
        raise Error(f"{name}: the value contains a NUL character at byte {encoded.index(0)}")
    return encoded


def encode_scalar(name: str, value: object) -> bytes:
    if isinstance(value, str | bytes | os.PathLike):
        return encode_text(name, value)
    if isinstance(value, bool):
        return b"true" if value else b"false"
    if hasattr(value, "total_seconds"):
        value = value.total_seconds()
    if hasattr(value, "__index__"):
        return b"%d" % value.__index__()
    if hasattr(value, "__float__"):
        # The library's numbers have no exponent.
        return (b"%.9f" % value.__float__()).rstrip(b"0").rstrip(b".")
    advice = "; unpack it with *" if is_list(value) else ""
    kind = type(value).__name__
    raise Error(f"each value of {name} must be a str, path, bool, number or timedelta, not {kind}{advice}")


def is_list(value: object) -> bool:
    return hasattr(value, "__iter__") and not isinstance(value, str | bytes | bytearray | dict | os.PathLike)


def encode_options(options: Mapping[str, object]) -> list[bytes]:
    """Returns alternating names and values. A list repeats its option, and None omits it."""
    arguments = []
    for name, value in options.items():
        if value is None:
            continue
        values = [*value] if is_list(value) else [value]  # type: ignore[misc]
        if not values and name.lower() in INPUT_OPTIONS:
            raise Error(f"{name} is an empty list; pass None to omit the option")
        for item in values:
            arguments += [encode_text("option name", name.replace("_", "-")), encode_scalar(name, item)]
    return arguments


def make_check_arguments(requirements: Iterable[object], options: Mapping[str, object]) -> list[bytes]:
    """Also selects the package's worker: the library would prefer any `gpuprobe` beside the interpreter."""
    if not options.get("worker"):
        options = {**options, "worker": None if os.environ.get("GPUPROBE_WORKER") else os.fsencode(WORKER_PATH)}
    # `--env` is a flag with an optional value, and an empty value is the active environment.
    if isinstance(options.get("env"), bool):
        options = {**options, "env": "" if options["env"] else None}
    return encode_options({"require": requirements}) + encode_options(options)
