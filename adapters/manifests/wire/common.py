"""What several kinds share on the wire."""

from typing import Annotated, ClassVar, Literal, TypeAlias

from msgspec import Meta, Struct

from ....events.quantity import parse_thousandths
from ....events.selectors import Operator
from ....events.time import parse_instant


def _check_name(name: str) -> None:
    if "/" in name:
        raise ValueError(f"{name[:60]!r} cannot hold a slash; a namespace goes in metadata.namespace")


# Text with a `parse` is checked with it when a manifest is read leniently, so that a fault has a path.
Quantity: TypeAlias = Annotated[str, Meta(extra={"parse": parse_thousandths})]
Instant: TypeAlias = Annotated[str, Meta(extra={"parse": parse_instant})]
Name: TypeAlias = Annotated[str, Meta(min_length=1, extra={"parse": _check_name})]
Int32: TypeAlias = Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)]
Count: TypeAlias = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Int64: TypeAlias = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Quantities: TypeAlias = dict[str, Quantity]
PreemptionPolicy: TypeAlias = Literal["PreemptLowerPriority", "Never"]


class Wire(Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """Part of an API object, under the API's own field names."""

    entries: ClassVar[str] = ""
    """The mapping, if any, whose entries people write in its place, as in `resources: {cpu: 1}`."""


class OwnerReference(Wire, frozen=True):
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Metadata(Wire, frozen=True):
    name: Name
    namespace: Annotated[str, Meta(extra={"parse": _check_name})] = ""
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: Instant | None = None
    deletion_timestamp: Instant | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()


class ApiObject(Wire, frozen=True):
    metadata: Metadata


class Named(Wire, frozen=True):
    name: str = ""


class LabelExpression(Wire, frozen=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()


class LabelSelector(Wire, frozen=True):
    entries = "matchLabels"

    match_labels: dict[str, str] = {}
    match_expressions: tuple[LabelExpression, ...] = ()


class NodeExpression(Wire, frozen=True):
    key: str
    operator: Operator
    values: tuple[str, ...] = ()


class NodeSelectorTerm(Wire, frozen=True):
    match_expressions: tuple[NodeExpression, ...] = ()
    match_fields: tuple[NodeExpression, ...] = ()


class NodeSelector(Wire, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


class Requirements(Wire, frozen=True):
    entries = "requests"

    requests: Quantities = {}
    limits: Quantities = {}
