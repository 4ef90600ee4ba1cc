"""Nodes and what runs on them, kept exactly in Python integers and mirrored in numpy for speed."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from ..events.cluster import Node
from ..events.pods import Shape
from ..events.resources import CPU, MEMORY, PODS, Amounts, Resources, accumulate, with_flavors
from .tasks import State, Task

Mask: TypeAlias = NDArray[np.bool_]
Ints: TypeAlias = NDArray[np.int64]

LARGEST = 2**52
"""Amounts in the table stop here (4 PiB), so that a thousand times one still fits in int64."""

_T = TypeVar("_T")


class NodeLoad:
    """The pods on one node name. The node itself may be unknown: not yet seen, or deleted before its pods."""

    __slots__ = ("foreign", "implied", "node", "releasing", "tasks", "used")

    def __init__(self) -> None:
        self.node: Node | None = None
        self.tasks: dict[str, Task] = {}
        self.used: Resources = {}
        self.releasing: Resources = {}
        self.foreign: Resources = {}
        """Held by other schedulers' pods, which Tephra neither evicts nor waits for."""
        self.implied: Resources = {}


def takes_pods(node: Node) -> bool:
    return node.ready and not node.cordoned


def _offer(node: Node) -> object:
    return (node.allocatable, node.labels, node.taints, node.cordoned, node.ready)


class NodeTable:
    """Nodes in order of name, so the first of equals in any vector is the first by name.

    Each matrix has a line for each resource and a column for each node; a node's index is its *row* in
    every vector. Line 0 stands for resources that no node has. Sessions never write here.
    """

    def __init__(self, loads: list[NodeLoad]) -> None:
        self.loads = loads
        self.nodes = [load.node for load in loads if load.node]
        self.names = [node.name for node in self.nodes]
        self.rows = {name: row for row, name in enumerate(self.names)}
        resources = {CPU, MEMORY, PODS}.union(*(node.allocatable for node in self.nodes))
        self.resources = ["", *sorted(resources)]
        self.lines = {resource: line for line, resource in enumerate(self.resources)}
        size = (len(self.resources), len(loads))
        self.allocatable: Ints = np.zeros(size, np.int64)
        self.used: Ints = np.zeros(size, np.int64)
        self.releasing: Ints = np.zeros(size, np.int64)
        self.foreign: Ints = np.zeros(size, np.int64)
        self.implied: Ints = np.zeros(size, np.int64)
        self.open: Mask = np.zeros(len(loads), np.bool_)
        """Ready and not cordoned."""
        self.layout = object()
        """Replaced whenever a node changes in what it offers, or in which pods may use it."""
        self._memo: dict[Hashable, Any] = {}
        for row, node in enumerate(self.nodes):
            self.write_node(row, node)
        self.write_loads([row for row, load in enumerate(loads) if load.tasks])

    def __len__(self) -> int:
        return len(self.names)

    def line(self, resource: str) -> int:
        return self.lines.get(resource, 0)

    def memo(self, key: Hashable, compute: Callable[[], _T]) -> _T:
        """Remember something worked out from the Node objects alone, until any of them changes."""
        if key not in self._memo:
            if len(self._memo) >= 4096:
                self._memo.clear()
            self._memo[key] = compute()
        return cast(_T, self._memo[key])

    def keeps_its_lines(self, node: Node) -> bool:
        """Whether a table built anew with this changed node is sure to have the same lines, as a replay's must."""
        return self.nodes[self.rows[node.name]].allocatable.keys() <= node.allocatable.keys() <= self.lines.keys()

    def write_node(self, row: int, node: Node) -> None:
        if _offer(node) != _offer(self.nodes[row]):
            self.layout = object()
        self.nodes[row] = node
        self.allocatable[:, row] = self.column(node.allocatable)
        self.open[row] = takes_pods(node)
        self._memo.clear()

    def write_loads(self, rows: list[int]) -> None:
        for row in rows:
            load = self.loads[row]
            self.used[:, row] = self.column(load.used)
            self.releasing[:, row] = self.column(load.releasing) if load.releasing else 0
            self.foreign[:, row] = self.column(load.foreign) if load.foreign else 0
            self.implied[:, row] = self.column(load.implied) if load.implied else 0

    def column(self, amounts: Amounts) -> list[int]:
        """An amount for each line. Resources that no node has are left out."""
        column = [amounts.get(resource, 0) for resource in self.resources]
        return column if max(column) <= LARGEST else [min(amount, LARGEST) for amount in column]


class Nodes:
    def __init__(self) -> None:
        self.loads: dict[str, NodeLoad] = {}
        self.total: Resources = {}
        """What queues divide. A cordoned or NotReady node adds only what is in use on it."""
        self.used: Resources = {}
        self.releasing: dict[str, Task] = {}
        self._table: NodeTable | None = None
        self._stale: set[str] = set()
        self._flavors: Mapping[str, str] = {}

    def count_flavors(self, flavors: Mapping[str, str]) -> None:
        """From now on `total` and `used` also have these resources by model. The table never does."""
        self.total, self.used, self._flavors = {}, {}, flavors
        for load in self.loads.values():
            self._count_node(load, +1)

    @property
    def table(self) -> NodeTable:
        if self._table is None:
            self._table = NodeTable([load for _, load in sorted(self.loads.items()) if load.node])
        elif self._stale:
            rows = self._table.rows
            self._table.write_loads([rows[name] for name in self._stale if name in rows])
        self._stale.clear()
        return self._table

    def put(self, name: str, node: Node | None) -> None:
        load = self._load(name)
        self._count_node(load, -1)
        load.node = node
        self._count_node(load, +1)
        table = self._table
        if table and node and name in table.rows and table.keeps_its_lines(node):
            table.write_node(table.rows[name], node)
        elif node or (table and name in table.rows):
            self._table = None
        self._prune(name, load)

    def charge(self, task: Task, sign: int) -> None:
        """Add a task to its node, or with a negative sign take it off."""
        load, pod = self._load(task.node), task.pod
        footprint = pod.shape.footprint
        accumulate(load.used, footprint, sign)
        if pod.shape.implied:
            accumulate(load.implied, pod.shape.implied, sign)
        if task.state is State.RELEASING:
            accumulate(load.releasing, footprint, sign)
            _keep(self.releasing, task, sign)
        elif not task.job:
            accumulate(load.foreign, footprint, sign)
        _keep(load.tasks, task, sign)
        if load.node is None:
            self._prune(task.node, load)
            return
        counted = with_flavors(footprint, self._flavors, load.node.labels) if self._flavors else footprint
        accumulate(self.used, counted, sign)
        if not takes_pods(load.node):
            accumulate(self.total, counted, sign)
        self._stale.add(task.node)

    def _count_node(self, load: NodeLoad, sign: int) -> None:
        if load.node:
            offered = load.node.allocatable if takes_pods(load.node) else load.used
            accumulate(self.used, with_flavors(load.used, self._flavors, load.node.labels), sign)
            accumulate(self.total, with_flavors(offered, self._flavors, load.node.labels), sign)

    def _load(self, name: str) -> NodeLoad:
        return self.loads.get(name) or self.loads.setdefault(name, NodeLoad())

    def _prune(self, name: str, load: NodeLoad) -> None:
        if load.node is None and not load.tasks:
            del self.loads[name]
            self._stale.discard(name)


class NodeTerms:
    """The ways in which waiting and running jobs choose their nodes, with one shape to stand for each."""

    def __init__(self) -> None:
        self.version = 0
        """Rises when one comes or goes."""
        self._pods: dict[str, int] = {}
        self._shapes: dict[Hashable, dict[str, Shape]] = {}

    def shapes(self) -> Iterator[Shape]:
        return (next(iter(alike.values())) for alike in self._shapes.values())

    def count(self, shape: Shape, sign: int) -> None:
        pods = self._pods[shape.key] = self._pods.get(shape.key, 0) + sign
        if pods == 0:
            alike = self._shapes[shape.node_terms]
            del self._pods[shape.key], alike[shape.key]
            if not alike:
                del self._shapes[shape.node_terms]
                self.version += 1
        elif pods == sign:
            self.version += shape.node_terms not in self._shapes
            self._shapes.setdefault(shape.node_terms, {})[shape.key] = shape


def _keep(tasks: dict[str, Task], task: Task, sign: int) -> None:
    if sign > 0:
        tasks[task.pod.uid] = task
    else:
        del tasks[task.pod.uid]
