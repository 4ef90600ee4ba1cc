"""How a manifest that makes no sense is reported."""

from typing import TypeAlias

FieldPath: TypeAlias = tuple[str | int, ...]


class Unreadable(Exception):
    """A field of a manifest is wrong. `key`, `uid` and `resource_version` are empty where unknown."""

    def __init__(self, cause: str, path: FieldPath = ()) -> None:
        super().__init__(cause)
        self.cause = cause
        self.path = path
        self.key = ""
        self.uid = ""
        self.resource_version = ""

    def __str__(self) -> str:
        field = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)
        return f"{field.removeprefix('.')}: {self.cause}" if field else self.cause
