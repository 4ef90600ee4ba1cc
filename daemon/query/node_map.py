"""Every node, by pool and rack, with what has become of one of its resources."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Literal

import numpy as np

from ...events.batch import HyperNode
from ...events.cluster import Node
from ...events.errors import BadInput, suggest
from ...events.quantity import to_number
from ...events.selectors import HOSTNAME, POOL_LABELS, ZONE
from ...projections.nodes import Ints
from ..scheduler.topology.tree import Tree
from .answers import Answer
from .figures import instant, worth_showing
from .idle import IdleDivision, divide_idle
from .scene import Scene

RACK_LABELS = ("topology.kubernetes.io/rack", "rack", ZONE)
"""Unless a label is asked for, the one of these, or of `POOL_LABELS`, that most nodes have is used."""

_RESERVED = ("held-for-volumes", "kept", "reserved")
_OFFLINE = ("not-ready", "cordoned")


class MappedNode(Answer, kw_only=True):
    """The five parts add up to `total`."""

    name: str
    pool: str
    rack: str
    state: Literal["ready", "cordoned", "not-ready"]
    pods: int
    total: float
    used: float
    draining: float
    """Used by pods that are stopping, or that run on a cordoned node."""
    reserved: float
    """Reserved or nominated for a job, or held for a pod whose volumes are not ready."""
    offline: float
    """Free, on a node that is cordoned or not ready."""
    idle: float


class NodeMap(Answer, kw_only=True):
    at: datetime
    resource: str
    resources: list[str]
    """Those that can be asked for, the scarcest first."""
    pool_label: str
    rack_label: str
    """`HyperNode` where each node's lowest HyperNode is its rack."""
    labels: list[str]
    """The keys that nodes have."""
    nodes: list[MappedNode]
    """Those that have the resource, in order of pool, rack and name."""
    without: int
    """How many have none of it."""


def node_map(scene: Scene, resource: str = "", pool: str = "", rack: str = "") -> NodeMap:
    """Return the map for one resource. `pool` and `rack` are label keys, and empty arguments get usual values."""
    table, division = scene.cache.nodes.table, divide_idle(scene)
    resources = worth_showing(
        name for name, totals in zip(division.resources, division.total, strict=True) if totals.any()
    )
    if resource and resources and resource not in resources:
        raise BadInput(f"no node has {resource!r} at this time{suggest(resource, resources)}", "resource")
    resource = resource or next(iter(resources), "cpu")
    parts = _parts(scene, division, resource)
    rows = np.flatnonzero(parts["total"]).tolist()
    mapped = [table.nodes[row] for row in rows]
    pool = pool or _commonest(POOL_LABELS, mapped)
    rack, racks = _racks(scene, rack, mapped)
    amounts = {part: vector.tolist() for part, vector in parts.items()}
    nodes = [
        MappedNode(
            name=node.name,
            pool=node.labels.get(pool, ""),
            rack=racks[row],
            state="not-ready" if not node.ready else "cordoned" if node.cordoned else "ready",
            pods=len(table.loads[row].tasks),
            **{part: to_number(resource, each[row]) for part, each in amounts.items()},
        )
        for row, node in zip(rows, mapped, strict=True)
    ]
    return NodeMap(
        at=instant(scene.at),
        resource=resource,
        resources=resources,
        pool_label=pool,
        rack_label=rack,
        labels=sorted({key for node in table.nodes for key in node.labels} - {HOSTNAME}),
        nodes=sorted(nodes, key=lambda each: (not each.pool, each.pool, not each.rack, each.rack)),
        without=len(table) - len(nodes),
    )


def _parts(scene: Scene, division: IdleDivision, resource: str) -> dict[str, Ints]:
    """Return a vector over the nodes for each amount of a `MappedNode`."""
    table, line = scene.cache.nodes.table, division.resources.index(resource)

    def summed(causes: Iterable[str]) -> Ints:
        return sum((division.parts[cause][line] for cause in causes), np.zeros(len(table), np.int64))

    total = division.total[line]
    taken = total - summed(division.parts)
    cordoned = np.array([node.cordoned for node in table.nodes], np.bool_)
    draining = np.where(cordoned, taken, np.minimum(table.releasing[table.line(resource)], taken))
    reserved, offline = summed(_RESERVED), summed(_OFFLINE)
    idle = total - taken - reserved - offline
    used = taken - draining
    return {"total": total, "used": used, "draining": draining, "reserved": reserved, "offline": offline, "idle": idle}


def _racks(scene: Scene, label: str, mapped: Sequence[Node]) -> tuple[str, list[str]]:
    """Return what the racks go by, and the rack of each node in the table."""
    table, hypernodes = scene.cache.nodes.table, scene.cache.of(HyperNode)
    if hypernodes and label in ("", "HyperNode"):
        tree = Tree(hypernodes, table)
        return "HyperNode", [tree.names[domains[0]] for domains in tree.above]
    label = label or _commonest(RACK_LABELS, mapped)
    return label, [node.labels.get(label, "") for node in table.nodes]


def _commonest(keys: Sequence[str], nodes: Sequence[Node]) -> str:
    counts = {key: sum(key in node.labels for node in nodes) for key in keys}
    return max((key for key in keys if counts[key]), key=counts.__getitem__, default="")
