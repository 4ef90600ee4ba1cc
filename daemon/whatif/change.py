"""What a what-if does otherwise than the record."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from msgspec.structs import replace

from ...events.cluster import Node, PriorityClass
from ...events.errors import BadInput, suggest
from ...events.pods import interned
from ...events.policy import Policy
from ...events.selectors import HOSTNAME
from ...events.storage import CSINode
from ...events.time import Millis
from ...events.workload import Apply, Configure, Delete, RecordedJob, RecordedPod, Step, Workload
from .devices import cloned_slices

MOST_CLONES = 100_000


def clone_prefix(node: str) -> str:
    return f"{node}-clone-"


@dataclass(frozen=True)
class Change:
    policy: Policy | None = None
    """In place of every recorded configuration."""
    steps: Sequence[Step] = ()
    """An object among them overrules its recorded versions from then on."""
    removed_nodes: Sequence[str] = ()
    """Globs."""
    cloned_nodes: dict[str, int] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.policy or self.steps or self.removed_nodes or self.cloned_nodes)

    def then(self, other: "Change") -> "Change":
        """Return both changes together. Where they differ on a configuration, an object or a count, `other` wins."""
        steps = [step for step in self.steps if not (other.policy and isinstance(step, Configure))]
        return Change(
            other.policy or self.policy,
            (*steps, *other.steps),
            (*self.removed_nodes, *other.removed_nodes),
            self.cloned_nodes | other.cloned_nodes,
        )

    def applied_to(self, workload: Workload, schedulers: Sequence[str]) -> Workload:
        """Return the changed workload. Raises `BadInput` for a node that neither the record nor the steps have."""
        added = [
            *self.steps,
            *self._removals(workload),
            *self._clones(replace(workload, steps=(*workload.steps, *self.steps))),
        ]
        overruled: dict[tuple[str, str], Millis] = {}
        for step in added:
            if subject := _subject(step):
                overruled[subject] = min(step.at, overruled.get(subject, step.at))
        reconfigured = min((step.at for step in added if isinstance(step, Configure)), default=None)
        removed = {step.key: step.at for step in added if isinstance(step, Delete) and step.kind == Node.kind}
        classes = {key for kind, key in overruled if kind == PriorityClass.kind}

        def stands(step: Step) -> bool:
            if isinstance(step, Configure):
                return self.policy is None and (reconfigured is None or step.at < reconfigured)
            subject = _subject(step) if isinstance(step, Apply) else None
            return subject is None or subject not in overruled or step.at < overruled[subject]

        steps = [
            _rewritten(step, removed, classes, schedulers) if isinstance(step, RecordedJob) else step
            for step in filter(stands, workload.steps)
        ]
        return replace(workload, steps=(*steps, *added))

    def _removals(self, workload: Workload) -> Iterator[Delete]:
        names = node_names(workload)
        for pattern in self.removed_nodes:
            if not (matching := [name for name in names if fnmatchcase(name, pattern)]):
                raise BadInput(f"no node in the log matches {pattern!r}{suggest(pattern, names)}", "--remove-node")
            yield from (Delete(kind=Node.kind, key=name) for name in matching)

    def _clones(self, workload: Workload) -> Iterator[Apply]:
        names = node_names(workload)
        for name, count in self.cloned_nodes.items():
            if name not in names:
                raise BadInput(f"the log has no node {name!r}{suggest(name, names)}", "--clone-node")
            for kind in (Node.kind, CSINode.kind):
                applied = (step for step in workload.steps if isinstance(step, Apply))
                # A new node is tainted and without drivers for a while, so the last version is the model.
                versions = [step.object for step in applied if _subject(step) == (kind, name)]
                usable = [each for each in versions if not isinstance(each, Node) or _usable(each)] or versions
                for number in range(count if versions else 0):
                    clone = replace(usable[-1], name=f"{clone_prefix(name)}{number}", uid="", created=0)
                    if isinstance(clone, Node):
                        clone = replace(clone, labels=clone.labels | {HOSTNAME: clone.name})
                    yield Apply(object=clone)
            yield from cloned_slices(workload, name, [f"{clone_prefix(name)}{number}" for number in range(count)])


def _usable(node: Node) -> bool:
    return node.ready and not node.cordoned


def _subject(step: Step) -> tuple[str, str] | None:
    if isinstance(step, Apply):
        return step.object.kind, step.object.key
    return (step.kind, step.key) if isinstance(step, Delete) else None


def node_names(workload: Workload) -> list[str]:
    subjects = filter(None, map(_subject, workload.steps))
    return sorted({key for kind, key in subjects if kind == Node.kind})


def _rewritten(
    recorded_job: RecordedJob, removed: dict[str, Millis], classes: set[str], schedulers: Sequence[str]
) -> RecordedJob:
    """Our pods on a node that is no more must be placed anew, and others' go with it."""
    if not removed and not classes:
        return recorded_job
    pods = []
    for recorded in recorded_job.pods:
        pod = recorded.pod
        if pod.shape.priority_class in classes:
            pod = replace(pod, shape=interned(replace(pod.shape, priority=None)))
        nodes = [pod.node, *(revised.node for _, revised in recorded.revisions)]
        if not any(node in removed and removed[node] <= max(recorded_job.at, 0) for node in nodes) or pod.finished:
            pods.append(replace(recorded, pod=pod))
        elif pod.shape.scheduler in schedulers and not pod.terminating:
            pods.append(_unplaced(replace(recorded, pod=pod)))
    return replace(recorded_job, pods=tuple(pods))


def _unplaced(recorded: RecordedPod) -> RecordedPod:
    return replace(recorded, pod=replace(recorded.pod, node="", phase="Pending", scheduled=None), revisions=())
