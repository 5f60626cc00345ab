"""The rows of a verdict. Their fields are those of the accessors in gpuprobe.h."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Literal

    Status = Literal["supported", "unsupported", "unknown", "broken"]

# By annotation. A field with any other annotation is not converted.
CONVERTERS: dict[str, Callable[[str], object]] = {
    "int": int,
    "int | None": lambda text: int(text) if text else None,
    "bool": lambda text: text == "true",
}


class Record:
    """An immutable value with the annotated fields of its class."""

    def __init__(self, row: Mapping[str, str], **values: object) -> None:
        for name, annotation in self._get_fields().items():
            vars(self)[name] = values[name] if name in values else CONVERTERS.get(annotation, str)(row[name])

    @classmethod
    def _get_fields(cls) -> dict[str, str]:
        bases = reversed(cls.__mro__[: cls.__mro__.index(Record)])
        return {name: annotation for base in bases for name, annotation in base.__annotations__.items()}

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__}.{name} is read-only")

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        fields = (
            f"{name}=<{len(value)} bytes>" if isinstance(value, bytes) else f"{name}={value!r}"
            for name, value in vars(self).items()
            if value not in ("", None)
        )
        return f"{type(self).__name__}({', '.join(fields)})"


class Device(Record):
    """A device, and the path that was selected for it. `index` is the CUDA ordinal, or the index in its platform."""

    id: str
    api: str
    name: str
    index: int
    pci: str
    platform: str
    driver_id: str
    partition_index: int | None
    path: str


class DevicePath(Device):
    """A physical device, with the option `per_device`. `path` is empty unless it is supported."""

    status: Status


class Reason(Record):
    """An unmet requirement, or a warning. `code` is stable; the sentences are not."""

    code: str
    status: Status
    requirement: str
    found: str
    remedy: str
    path: str
    device: str
    device_name: str
    package: str
    message: str
    fact: str
    minimum: str
    evidence: str
    source: str
    scope: str
    retry: bool
    machine_count: int


class Package(Record):
    """A GPU package of an environment. Its reasons have its name in `Reason.package`."""

    name: str
    version: str
    status: Status


class Feature(Record):
    """An optional feature on one device. It is true only if it is supported."""

    name: str
    device: str
    status: Status
    reason: Reason | None

    def __bool__(self) -> bool:
        return self.status == "supported"


class Program(Record):
    """A binary that the check built, with the option `keep_programs`."""

    kernel: str
    device: str
    options: str
    binary: bytes
