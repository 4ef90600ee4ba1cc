"""A place in the configuration, from which to read a value or to remark on it."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from ...adapters.manifests import Document
from ...adapters.manifests.lenient import describe
from ...events.errors import BadInput, suggest

T = TypeVar("T")


class Remark(NamedTuple):
    place: str
    cause: str

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}"


@dataclass
class Remarks:
    warnings: list[Remark] = field(default_factory=list)
    unsupported: list[Remark] = field(default_factory=list)


@dataclass(frozen=True)
class Setting:
    """A value and where it stands. One that is absent or null has the value None."""

    value: Any
    document: Document
    remarks: Remarks
    path: tuple[str | int, ...] = ()

    @property
    def name(self) -> str:
        return next((step for step in reversed(self.path) if isinstance(step, str)), "")

    def __getitem__(self, key: str) -> "Setting":
        return replace(self, value=self.mapping().get(key), path=(*self.path, key))

    def mapping(self) -> dict[str, Any]:
        if not isinstance(self.value, dict | None):
            raise self.error(f"{self.name}: expected a mapping, found {describe(self.value)}")
        return self.value or {}

    def items(self) -> Iterator["Setting"]:
        if not isinstance(self.value, list | None):
            raise self.error(f"{self.name}: expected a list, found {describe(self.value)}")
        for index, item in enumerate(self.value or ()):
            yield replace(self, value=item, path=(*self.path, index))

    def read(self, convert: Callable[[Any], T]) -> T:
        try:
            return convert(self.value)
        except ValueError as error:
            raise self.error(f"{self.name}: {error}") from None

    def expect_only(self, known: Collection[str], what: str = "key") -> None:
        for key in self.mapping():
            if key not in known:
                self[key].warn(f"unknown {what} {key} has no effect{suggest(key, known)}")

    def error(self, cause: str) -> BadInput:
        return self.document.error(cause, *self.path)

    def warn(self, cause: str) -> None:
        self.remarks.warnings.append(Remark(self.document.place(*self.path), cause))

    def lacks(self, feature: str) -> None:
        place = self.document.place(*self.path)
        self.remarks.unsupported.append(Remark(place, f"Tephra does not support {feature}"))
