"""Pods, and the shape that the pods of one template share."""

import hashlib
from collections.abc import Hashable
from functools import cached_property
from typing import ClassVar, Literal, TypeAlias
from weakref import WeakValueDictionary

import msgspec

from .base import Object, Owner, Value
from .devices import PodResourceClaim
from .quantity import UNIT
from .resources import PODS, Resources
from .selectors import Labels, NodeTerm, Selector, Toleration
from .time import Millis

PodPhase: TypeAlias = Literal["Pending", "Running", "Succeeded", "Failed", "Unknown"]


class PreferredNodes(Value, frozen=True):
    weight: int
    term: NodeTerm


class PodTerm(Value, frozen=True):
    """A pod affinity or anti-affinity term.

    With neither `namespaces` nor `namespace_selector` it means the pod's own namespace.
    `weight` is 0 for a required term.
    """

    topology_key: str
    selector: Selector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: Selector | None = None
    weight: int = 0


class Spread(Value, frozen=True):
    """A topology spread constraint, with `matchLabelKeys` already merged into the selector."""

    topology_key: str
    max_skew: int = 1
    selector: Selector | None = None
    required: bool = True
    min_domains: int = 1
    honor_affinity: bool = True
    honor_taints: bool = False


class HostPort(Value, frozen=True):
    port: int
    protocol: str = "TCP"
    ip: str = "0.0.0.0"


class InlineVolume(Value, frozen=True):
    """A disk named in the pod itself. An in-tree one carries its plugin, and the CSI driver it migrates to."""

    driver: str
    handle: str = ""
    in_tree_plugin: str = ""


class CardRequest(Value, frozen=True):
    """One container's wish for shared GPUs. Cores are percent of a card; no memory means all of it."""

    cards: int = 1
    memory: int = 0
    cores: int = 0
    memory_percent: int = 0


class Shape(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, dict=True, weakref=True):
    """What the pods of one template have in common. Make one with `interned`."""

    scheduler: str = ""
    requests: Resources = {}
    """What the pod holds on a node, with init containers, sidecars, overhead and resizes. No zeros."""
    implied: Resources = {}
    """What scoring adds to `requests` for containers that ask for no cpu (100m) or memory (200Mi)."""
    limits: Resources = {}
    priority: int | None = None
    priority_class: str = ""
    may_preempt: bool = True
    deadline: Millis | None = None
    node_selector: Labels = {}
    required_nodes: tuple[NodeTerm, ...] | None = None
    preferred_nodes: tuple[PreferredNodes, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    spread: tuple[Spread, ...] = ()
    ports: tuple[HostPort, ...] = ()
    images: tuple[str, ...] = ()
    inline_volumes: tuple[InlineVolume, ...] = ()
    cards: tuple[CardRequest, ...] = ()
    container_limits: tuple[Resources, ...] | None = None
    """Each container's limits on extended resources, which may be shared GPUs under other names.

    None where `limits` or `cards` tell as much.
    """
    node_features: tuple[str, ...] = ()
    """What a node's kubelet must declare to run the pod."""
    devices: str = ""
    """Never logged. The cache sets it for a pod that has to do with DRA, to the same for pods that ask alike."""
    unsupported: tuple[str, ...] = ()
    """Features that the pod needs and Tephra cannot evaluate, such as `DRA resource claims`."""

    @cached_property
    def key(self) -> str:
        """A digest of the content, for use in dictionaries. Never a sort key for a decision."""
        return hashlib.blake2b(msgspec.json.encode(self, order="deterministic"), digest_size=12).hexdigest()

    @cached_property
    def node_terms(self) -> Hashable:
        """Equal for shapes that may use the same nodes, going by the nodes' labels and taints."""
        return (frozenset(self.node_selector.items()), self.required_nodes, self.tolerations)

    @cached_property
    def footprint(self) -> Resources:
        """The requests and the pod's own slot, in order of name."""
        return dict(sorted({**self.requests, PODS: UNIT}.items()))


_SHAPES: WeakValueDictionary[str, Shape] = WeakValueDictionary()


def interned(shape: Shape) -> Shape:
    """The one copy of this shape that all its pods share."""
    return _SHAPES.setdefault(shape.key, shape)


NO_SHAPE = interned(Shape())


class PodClaim(Value, frozen=True):
    """A claim in the pod's namespace. An ephemeral one counts only if the pod owns it."""

    name: str
    ephemeral: bool = False


class Pod(Object, frozen=True, kw_only=True, tag="pod"):
    kind: ClassVar[str] = "pod"

    shape: Shape = NO_SHAPE
    labels: Labels = {}
    annotations: dict[str, str] = {}
    group: str = ""
    """The name of its PodGroup, in the same namespace."""
    role: str = ""
    owner: Owner | None = None
    claims: tuple[PodClaim, ...] = ()
    gates: tuple[str, ...] = ()
    node: str = ""
    phase: PodPhase = "Pending"
    scheduled: Millis | None = None
    """When it was bound."""
    terminating: bool = False
    resource_claims: tuple[PodResourceClaim, ...] = ()
    extended_claim: str = ""
    """The ResourceClaim through which devices serve its extended resources, once its status names one."""
    family: str = ""
    """As a PodGroup's, for a pod that is a job of its own."""
    nominated_node: str = ""
    """Kept only for a waiting pod with no group, since Tephra's own nominations are in the log already."""

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    def marker(self, key: str) -> str | None:
        """A setting that Volcano reads from the annotation, else from the label."""
        return self.annotations.get(key, self.labels.get(key))
