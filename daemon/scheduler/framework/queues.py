"""The queues as one session has changed them. A queue that the session never looks at costs it nothing."""

from collections.abc import Container, Iterator, Mapping
from functools import cached_property
from itertools import chain

from ....events.batch import Queue
from ....events.reasons import Cause, Reason
from ....events.resources import Resources
from ....projections.cache import Cache
from ....projections.queue_tree import Branch, listed
from ....projections.queues import QueueLoad, Totals

_NO_LOAD = QueueLoad()


class QueueState:
    """Totals include those of the queues beneath."""

    def __init__(self, queues: "QueueStates", branch: Branch, load: QueueLoad, totals: Totals) -> None:
        self.spec = branch.spec
        self.name = branch.spec.name
        self.load = load
        self.fault = branch.fault
        """Why none of its jobs can be scheduled."""
        self.sound = branch.sound
        """False if its settings must not affect other queues."""
        self.parent = queues[branch.ancestors[0]] if branch.linked and branch.ancestors else None
        self.lineage: list[QueueState] = [self, *self.parent.lineage] if self.parent else [self]
        """Itself, then its ancestors up to the root."""
        self.over_budget: bool = self.name in queues.over_budget or bool(self.parent and self.parent.over_budget)
        """Whether it, or an ancestor, has spent its budget for this period."""
        self.allocated = dict(totals.allocated)
        self.promised = dict(totals.promised)
        self.promised_to_stuck = dict(totals.promised_to_stuck)
        self.elastic = dict(totals.elastic)
        self.version = 0
        """Rises whenever `allocated` changes."""
        self._queues = queues
        self._branch = branch

    @cached_property
    def children(self) -> list["QueueState"]:
        return [self._queues[name] for name in self._branch.children]

    @property
    def capability(self) -> Resources:
        return listed(self.spec.capability) if self.spec.capability else {}

    @property
    def exists(self) -> bool:
        return self.fault is None or self.fault.cause is not Cause.UNKNOWN_QUEUE

    def subtree(self) -> Iterator["QueueState"]:
        """Itself and all beneath it, each parent before its children."""
        stack = [self]
        while stack:
            yield (queue := stack.pop())
            stack += reversed(queue.children)

    def common_depth(self, other: "QueueState") -> int:
        """How many ancestors the two share."""
        return sum(queue in other.lineage for queue in self.lineage)


class QueueStates(Mapping[str, QueueState]):
    """By name: the queues that exist, in order, and then those that jobs name although they do not."""

    def __init__(self, cache: Cache, over_budget: Container[str]) -> None:
        self.over_budget = over_budget
        self.tree = cache.queue_tree
        self._loads = cache.queues.loads
        self._subtrees = cache.queues.subtrees(self.tree)
        self._states: dict[str, QueueState] = {}

    def __getitem__(self, name: str) -> QueueState:
        state = self._states.get(name)
        if state is None:
            branch = self.tree.branches.get(name)
            load = self._loads.get(name, _NO_LOAD) if branch else self._loads[name]
            branch = branch or Branch(Queue(name=name, uid=""), fault=Reason(Cause.UNKNOWN_QUEUE, name), sound=False)
            totals = self._subtrees.get(name, load) if branch.children else load
            state = self._states[name] = QueueState(self, branch, load, totals)
        return state

    def __iter__(self) -> Iterator[str]:
        return chain(self.tree.branches, sorted(self._loads.keys() - self.tree.branches.keys()))

    def __len__(self) -> int:
        return len(self._loads.keys() | self.tree.branches.keys())
