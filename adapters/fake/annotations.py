"""The `sim.tephra/` annotations: when an object comes and goes, in how many copies, and how it behaves."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar

from msgspec.structs import replace

from ...events.errors import BadInput, suggest
from ...events.time import Millis, parse_duration
from ...events.workload import Behaviour
from ..manifests import Document, as_int, as_text, find
from ..manifests.lenient import FieldPath

T = TypeVar("T")

PREFIX = "sim.tephra/"
COPY_NUMBER = "$(i)"
MOST_REPLICAS = 1_000_000

TIMING = ("at", "delete-at", "replicas", "every")
OF_SERVICES = ("stop-time",)
"""For pods that are meant never to end, such as a Deployment's."""
OF_BATCH_JOBS = ("runtime", "exit-code", *OF_SERVICES)
OF_PODS = (*OF_BATCH_JOBS, "controller-delay")
OF_VOLUMES = ("provision-time", "provision-fails-on")
_ALL = (*TIMING, *OF_PODS, *OF_VOLUMES)


def mentions(value: object, text: str) -> bool:
    if isinstance(value, dict):
        return any(text in key or mentions(item, text) for key, item in value.items())
    if isinstance(value, list):
        return any(mentions(item, text) for item in value)
    return isinstance(value, str) and text in value


def numbered(value: Any, number: str) -> Any:
    """Return a copy of a manifest with its number in place of every `$(i)`."""
    if isinstance(value, dict):
        return {key.replace(COPY_NUMBER, number): numbered(item, number) for key, item in value.items()}
    if isinstance(value, list):
        return [numbered(item, number) for item in value]
    return value.replace(COPY_NUMBER, number) if isinstance(value, str) else value


class Annotations:
    """The annotations of the object or template at `path` in a document."""

    def __init__(self, document: Document, *path: str | int) -> None:
        self._document = document
        self._path: FieldPath = (*path, "metadata", "annotations")
        found = find(document.body, *self._path)
        self._annotations: dict[str, Any] = found if isinstance(found, dict) else {}

    def read(self, key: str, parse: Callable[[str], T]) -> T | None:
        if key not in self._annotations:
            return None
        try:
            return parse(as_text(self._annotations[key]))
        except ValueError as error:
            raise self._document.error(f"{key}: {error}", *self._path, key) from None

    def duration(self, name: str) -> Millis | None:
        return self.read(PREFIX + name, parse_duration)

    def replicas(self) -> int | None:
        return self.read(PREFIX + "replicas", _replicas)

    def error(self, name: str, cause: str) -> BadInput:
        return self._document.error(f"{PREFIX}{name}: {cause}", *self._path, PREFIX + name)

    def behaviour(self, inherited: Behaviour) -> Behaviour:
        given: dict[str, object] = {
            "runtime": self.read(PREFIX + "runtime", _duration_or_never),
            "exit_code": self.read(PREFIX + "exit-code", as_int),
            "stop_time": self.duration("stop-time"),
            "controller_delay": self.duration("controller-delay"),
            "provision_time": self.read(PREFIX + "provision-time", _duration_or_never),
            "fails_on": self.read(PREFIX + "provision-fails-on", _names),
        }
        changes = {field: value for field, value in given.items() if value is not None}
        if changes.get("runtime") == "never":
            changes["runtime"] = None
        return replace(inherited, **changes) if changes else inherited

    def warn_of_strays(self, meaningful: tuple[str, ...], warn: Callable[..., None]) -> None:
        for key in self._annotations:
            prefix, _, name = key.rpartition("/")
            if prefix + "/" == PREFIX and name in _ALL:
                if name not in meaningful:
                    warn(self._document, f"{key} has no effect here", *self._path, key)
            elif prefix.startswith(("sim.", "sim-")) or (name in _ALL and "tephra" in prefix):
                hint = suggest(name, _ALL).replace("mean ", f"mean {PREFIX}")
                warn(self._document, f"unknown annotation {key}{hint}", *self._path, key)
        labels_path = (*self._path[:-1], "labels")
        if isinstance(labels := find(self._document.body, *labels_path), dict):
            for key in labels:
                if key.startswith(PREFIX):
                    warn(self._document, f"{key} has no effect as a label; make it an annotation", *labels_path, key)


def _replicas(text: str) -> int:
    if not 0 <= (count := as_int(text)) <= MOST_REPLICAS:
        raise ValueError(f"{count} is not between 0 and the limit of {MOST_REPLICAS:,}")
    return count


def _duration_or_never(text: str) -> Millis | Literal["never"]:
    return "never" if text == "never" else parse_duration(text)


def _names(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))
