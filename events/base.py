"""What all values in the log have in common."""

from typing import ClassVar

import msgspec

from .time import Millis


class Value(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Immutable data that is stored in the log.

    Defaults are not written, so a released default never changes and a new field always has one.
    Values hold no cycles; keeping them from the garbage collector saves long pauses.
    """


class Object(Value, frozen=True, kw_only=True, tag_field="kind"):
    """A cluster object, cut down to what scheduling and explaining read."""

    kind: ClassVar[str]

    name: str
    uid: str
    namespace: str = ""
    created: Millis = 0

    @property
    def key(self) -> str:
        """`namespace/name`, or the bare name of a cluster-scoped object."""
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class Owner(Value, frozen=True):
    """The controller that made an object, such as a Volcano Job or a RayCluster."""

    kind: str
    name: str
    uid: str = ""
