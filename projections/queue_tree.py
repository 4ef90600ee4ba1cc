"""The tree of queues as their specs describe it, and what is wrong with any of them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ..events.batch import ROOT_QUEUE, Queue
from ..events.devices import is_count_key
from ..events.policy import Policy
from ..events.quantity import format_amount
from ..events.reasons import Cause, Reason
from ..events.resources import CPU, MEMORY, Amounts, Resources

DEEPEST = 32
"""A queue with more ancestors than this cannot be used. Volcano's webhook allows five by default."""


@dataclass(eq=False)
class Branch:
    spec: Queue
    ancestors: list[str] = field(default_factory=list)
    """From its parent up, as far as they exist."""
    children: list[str] = field(default_factory=list)
    """In order of name. Only a plugin that reads the tree sees any."""
    linked: bool = False
    """Whether a plugin reads the tree, and its ancestors lead to the root."""
    fault: Reason | None = None
    """Why none of its jobs can be scheduled."""
    sound: bool = True
    """False if its settings must not affect other queues."""

    def refuse(self, cause: Cause, detail: str = "", at: str = "") -> None:
        self.fault = self.fault or Reason(cause, queue=at or self.spec.name, detail=detail)


class QueueTree:
    """It is good until a Queue or the policy changes."""

    def __init__(self, queues: Mapping[str, Queue], policy: Policy) -> None:
        capacity = policy.plugin("capacity")
        self.hierarchical = capacity is not None and capacity.switches.get("enableHierarchy", False)
        specs = dict(queues)
        # The backend creates these two, but nothing need wait for that, or for Volcano's CRDs.
        for name in (policy.flags.default_queue, *([ROOT_QUEUE] if self.hierarchical else [])):
            specs.setdefault(name, Queue(name=name, uid=""))
        self.branches = {name: Branch(specs[name]) for name in sorted(specs)}
        for branch in self.branches.values():
            _check_settings(branch)
            self._find_ancestors(branch)
        self.guaranteed = [name for name, branch in self.branches.items() if branch.spec.guarantee]
        """The queues that state a guarantee."""
        if self.hierarchical:
            self._link()

    @cached_property
    def weights_under(self) -> Counter[str | None]:
        """By parent, the weights of its children together. None stands for the top."""
        weights: Counter[str | None] = Counter()
        for branch in self.branches.values():
            weights[branch.ancestors[0] if branch.linked and branch.ancestors else None] += max(branch.spec.weight, 1)
        return weights

    def _find_ancestors(self, branch: Branch) -> None:
        last, fault = branch.spec, None
        while last.name != ROOT_QUEUE and fault is None:
            name = last.parent or ROOT_QUEUE
            if name == branch.spec.name or name in branch.ancestors:
                fault = ("it is its own ancestor", name)
            elif name not in self.branches:
                fault = (f"its parent {name} does not exist", last.name)
            elif len(branch.ancestors) == DEEPEST:
                fault = (f"it is more than {DEEPEST} levels deep", branch.spec.name)
            else:
                branch.ancestors.append(name)
                last = self.branches[name].spec
        branch.linked = self.hierarchical and fault is None
        if self.hierarchical and fault:
            branch.sound = False
            branch.refuse(Cause.BROKEN_QUEUE, *fault)

    def _link(self) -> None:
        linked = [branch for branch in self.branches.values() if branch.linked and branch.ancestors]
        for branch in linked:
            self.branches[branch.ancestors[0]].children.append(branch.spec.name)
            # Closing cascades, and a broken ancestor's limits cannot be trusted.
            faults = (self.branches[name].fault for name in branch.ancestors)
            branch.fault = branch.fault or next(filter(None, faults), None)
        for branch in self.branches.values():
            if branch.children:
                branch.refuse(Cause.BROKEN_QUEUE, "it has child queues, and only a leaf queue runs jobs")


def listed(amounts: Amounts) -> Resources:
    """The entries that count as written: Volcano cannot tell a cpu, memory or count of devices of 0 from none."""
    return {name: amount for name, amount in sorted(amounts.items()) if amount or not _zero_is_none(name)}


def _zero_is_none(resource: str) -> bool:
    return resource in (CPU, MEMORY) or is_count_key(resource)


def _check_settings(branch: Branch) -> None:
    spec = branch.spec
    if spec.state != "Open":
        branch.refuse(Cause.CLOSED_QUEUE, spec.state)
    for name, limit in listed(spec.capability).items() if spec.guarantee else ():
        if spec.guarantee.get(name, 0) > limit:
            guarantee, capability = format_amount(name, spec.guarantee[name]), format_amount(name, limit)
            branch.refuse(Cause.BROKEN_QUEUE, f"its {name} guarantee {guarantee} is above its capability {capability}")
            branch.sound = False
