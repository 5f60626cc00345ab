"""Verdicts, reports and inspections."""

from __future__ import annotations

from gpuprobe._records import Device, DevicePath, Feature, Package, Program, Reason, Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from functools import cached_property
    from typing import Any, TypeVar

    from gpuprobe._native import NativeResult
    from gpuprobe._records import Status

    RecordType = TypeVar("RecordType", bound=Record)
else:

    class cached_property:
        """As in functools, whose import takes longer than a cached check."""

        def __init__(self, function: object) -> None:
            self.function = function
            self.__doc__ = function.__doc__

        def __get__(self, instance: object, owner: type | None = None) -> object:
            if instance is None:
                return self
            return vars(instance).setdefault(self.function.__name__, self.function(instance))


class Result:
    """Reads each property from the native result when it is first used. A pickle holds all of them instead."""

    def __init__(self, native: NativeResult) -> None:
        self._native = native

    @cached_property
    def _text(self) -> str:
        return self._native.get_text("gpuprobe_text").rstrip("\n")

    @cached_property
    def _json(self) -> str:
        return self._native.get_text("gpuprobe_json")

    def to_json(self) -> str:
        """Returns the document that `--json` prints."""
        return self._json

    def to_dict(self) -> dict[str, Any]:
        """Returns `to_json()`, parsed."""
        import json

        document: dict[str, Any] = json.loads(self._json)
        return document

    def __str__(self) -> str:
        return self._text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Result) and self._json == other._json

    def __hash__(self) -> int:
        return hash(self._json)

    def __getstate__(self) -> dict[str, object]:
        cls = type(self)
        return {name: getattr(self, name) for name in dir(cls) if isinstance(getattr(cls, name, None), cached_property)}


class Verdict(Result):
    """The result of a check. It is true only if it is supported: unknown never passes."""

    def _get_field(self, name: bytes) -> str:
        return self._native.get_text("gpuprobe_get_field", name)

    def _read_records(self, table: str, record_type: type[RecordType]) -> tuple[RecordType, ...]:
        return tuple(map(record_type, self._native.read_table(table, [*record_type._get_fields()])))

    @cached_property
    def status(self) -> Status:
        """`"supported"`, `"unsupported"`, `"unknown"` or `"broken"`."""
        return self._get_field(b"status")  # type: ignore[return-value]

    @cached_property
    def exit_code(self) -> int:
        """The exit code of `gpuprobe check`."""
        return self._native.get_integer("gpuprobe_status")

    @cached_property
    def path(self) -> str | None:
        """The selected path; for a fleet, the one that every machine selects."""
        return self._native.get_text("gpuprobe_path") or None

    @cached_property
    def devices(self) -> tuple[Device, ...]:
        """The devices that passed, best first."""
        return self._read_records("device", Device)

    @cached_property
    def reasons(self) -> tuple[Reason, ...]:
        """Why each path and device was rejected, even if another one passed."""
        return self._read_records("reason", Reason)

    @cached_property
    def warnings(self) -> tuple[Reason, ...]:
        return self._read_records("warning", Reason)

    @cached_property
    def assumptions(self) -> tuple[str, ...]:
        """What the verdict relies on and cannot check."""
        count = self._native.get_integer("gpuprobe_get_assumption_count")
        return tuple(self._native.get_text("gpuprobe_get_assumption", index) for index in range(count))

    @cached_property
    def packages(self) -> tuple[Package, ...]:
        """The GPU packages of an environment."""
        return self._read_records("package", Package)

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        """Each optional feature on each device."""
        rows = self._native.read_table("feature", ["name", *Reason._get_fields()])
        return tuple(Feature(row, reason=Reason(row) if "code" in row else None) for row in rows)

    @cached_property
    def device_paths(self) -> tuple[DevicePath, ...]:
        """With the option `per_device`: every physical device."""
        return self._read_records("device_path", DevicePath)

    @cached_property
    def programs(self) -> tuple[Program, ...]:
        """With the option `keep_programs`: the selected path's kernels, built for each device."""
        rows = self._native.read_table("program", [*Program._get_fields()])
        return tuple(Program(row, binary=self._native.read_program(index)) for index, row in enumerate(rows))

    @cached_property
    def message(self) -> str:
        """For an end user: the device's name, one cause and one action. It is empty for a fleet."""
        return self._native.get_text("gpuprobe_get_user_message")

    @cached_property
    def cache_age(self) -> int | None:
        """In seconds, if the option `max_age` reused a result."""
        return int(text) if (text := self._get_field(b"cache_age")) else None

    @cached_property
    def machine(self) -> str:
        """The label, file or description that was evaluated; empty for this machine and for a fleet."""
        return self._native.get_text("gpuprobe_get_field", b"machine", errors="surrogateescape")

    @cached_property
    def counts(self) -> dict[str, int]:
        """The number of machines for each status that occurs."""
        rows = self._native.read_table("status_group", ["status", "machine_count"])
        return {row["status"]: int(row["machine_count"]) for row in rows}

    @property
    def machines(self) -> tuple[Verdict, ...]:
        """The verdict of each machine. For one machine, that is this verdict."""
        return self._fleet_machines or (self,)

    @cached_property
    def _fleet_machines(self) -> tuple[Verdict, ...]:
        count = self._native.get_integer("gpuprobe_get_machine_count")
        return tuple(Verdict(self._native.get_machine(index)) for index in range(count))

    @cached_property
    def _summary(self) -> str:
        return self._get_field(b"summary").rstrip("\n")

    @cached_property
    def _junit(self) -> str:
        return self._get_field(b"junit")

    @cached_property
    def _prometheus(self) -> str:
        return self._get_field(b"prometheus")

    @cached_property
    def _supported_features(self) -> frozenset[tuple[str, str]]:
        device_ids = {"", *(device.id for device in self.devices), *(feature.device for feature in self.features)}
        names = {feature.name for feature in self.features}
        return frozenset(
            (name, device_id) for name in names for device_id in device_ids if self._native.has_feature(name, device_id)
        )

    def has_feature(self, name: str, device: Device | str = "") -> bool:
        """Returns whether the feature `name` is supported on `device`; by default on the best one."""
        return (name, device.id if isinstance(device, Device) else device) in self._supported_features

    def explain(self) -> str:
        """Returns every reason with its evidence and remedy, as `--verbose` prints them."""
        return self._text

    def to_junit(self) -> str:
        """Returns the XML that `--junit` writes."""
        return self._junit

    def to_prometheus(self) -> str:
        """Returns the gauges that `--prometheus` writes."""
        return self._prometheus

    def __bool__(self) -> bool:
        return self.exit_code == 0

    def __str__(self) -> str:
        return self._summary

    def __repr__(self) -> str:
        device_ids = [device.id for device in self.devices]
        codes = [*dict.fromkeys(reason.code for reason in self.reasons)]
        return f"<Verdict {self.status} path={self.path!r} devices={device_ids} reasons={codes}>"


class Report(Result):
    """The facts and probe results of this machine. The properties are the keys of docs/report.schema.json."""

    @cached_property
    def host(self) -> dict[str, Any]:
        return dict(self.to_dict()["host"])

    @cached_property
    def backends(self) -> dict[str, str]:
        return dict(self.to_dict()["backends"])

    @cached_property
    def devices(self) -> tuple[dict[str, Any], ...]:
        return tuple(self.to_dict()["devices"])

    @cached_property
    def problems(self) -> tuple[dict[str, str], ...]:
        return tuple(self.to_dict()["problems"])

    def __repr__(self) -> str:
        codes = [problem["code"] for problem in self.problems]
        return f"<Report devices={[device['id'] for device in self.devices]} problems={codes}>"


class Inspection(Result):
    """The device code of files, and the GPUs that it covers."""

    @cached_property
    def files(self) -> tuple[dict[str, Any], ...]:
        """As in `gpuprobe inspect --json`."""
        return tuple(self.to_dict()["files"])

    def __repr__(self) -> str:
        return f"<Inspection files={len(self.files)}>"
