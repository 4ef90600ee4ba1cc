"""What the API server adds: the objects that need no manifest, and pods' priorities."""

from collections.abc import Iterator

from msgspec.structs import replace

from ...events.batch import ROOT_QUEUE, Queue
from ...events.cluster import Namespace, PriorityClass
from ...events.objects import AnyObject
from ...events.pods import Pod, Shape, interned
from ..manifests.cluster import NAMESPACE_NAME
from .store import Store

SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


def built_in_objects(default_queue: str) -> Iterator[AnyObject]:
    yield bare_namespace("default")
    for name, value in SYSTEM_PRIORITIES.items():
        yield PriorityClass(name=name, uid="", value=value)
    yield Queue(name=ROOT_QUEUE, uid="", reclaimable=False)
    for name in ("default", default_queue):
        yield Queue(name=name, uid="", parent=ROOT_QUEUE)


def bare_namespace(name: str) -> Namespace:
    return Namespace(name=name, uid="", labels={NAMESPACE_NAME: name})


class Priorities:
    """Gives a new pod the priority and preemption policy of its class, as the classes stand now."""

    def __init__(self, store: Store) -> None:
        self._classes = store.table(PriorityClass)
        self._resolved: dict[str, Shape] = {}
        store.watch(PriorityClass, lambda _old, _new: self._resolved.clear())

    def admit(self, pod: Pod) -> Pod:
        shape = self._resolved.get(pod.shape.key)
        if shape is None:
            shape = self._resolved[pod.shape.key] = self._resolve(pod.shape)
        return pod if shape is pod.shape else replace(pod, shape=shape)

    def _resolve(self, shape: Shape) -> Shape:
        if shape.priority_class:
            chosen = self._classes.get(shape.priority_class)
        elif shape.priority is None:
            defaults = [each for each in self._classes.values() if each.global_default]
            chosen = min(defaults, key=lambda each: each.value, default=None)
        else:
            return shape
        chosen = chosen or PriorityClass(name=shape.priority_class, uid="")
        return interned(
            replace(
                shape,
                priority=chosen.value if shape.priority is None else shape.priority,
                priority_class=chosen.name,
                may_preempt=shape.may_preempt and chosen.may_preempt,
            )
        )
