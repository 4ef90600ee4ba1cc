"""The projections that plugins own. Each runs for as long as the configuration lists its plugin."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import ClassVar, TypeAlias

from ..events.memory import SavedProjection
from ..events.objects import AnyObject
from ..events.policy import Policy
from ..events.time import Millis
from .tasks import Task

Objects: TypeAlias = Mapping[str, Mapping[str, AnyObject]]


class Projection:
    """A plugin's own fold of the log. It is made with no arguments, and first sees all that exists as new.

    It sees each entry's net changes: the objects in order of kind and key, and then the tasks in order of UID.
    `old` is None for what has come, and `new` is None for what has gone.
    """

    def see_object(self, old: AnyObject | None, new: AnyObject | None, now: Millis) -> None:
        """An object of any kind, such as a node, a queue or a PodGroup, has changed."""

    def see_task(self, old: Task | None, new: Task | None, now: Millis) -> None:
        """A pod has changed, or what the scheduler assumes of it has."""

    def save(self) -> bytes:
        """All of its state, for a snapshot."""
        raise NotImplementedError

    def load(self, saved: bytes) -> None:
        """Take up what `save` gave. It is called on a new instance, which sees only what changes afterwards."""
        raise NotImplementedError


class PluginProjections:
    """A projection that raises an error fails its plugin's hooks, and never the fold.

    It is started afresh at the next change of configuration or of writer.
    """

    _find: ClassVar[Callable[[str], type[Projection] | None]] = lambda _: None

    @classmethod
    def find_with(cls, find: Callable[[str], type[Projection] | None]) -> None:
        """Say how to get from a plugin's name to its projection, as this layer knows no plugins."""
        cls._find = find

    def __init__(self, objects: Objects, tasks: Mapping[str, Task]) -> None:
        self._objects = objects
        self._tasks = tasks
        self._running: dict[str, Projection] = {}
        self._faults: dict[str, str] = {}
        self._policy: Policy | None = None
        self._earlier_objects: dict[tuple[str, str], AnyObject | None] = {}
        self._earlier_tasks: dict[str, Task | None] = {}

    def of(self, plugin: str) -> Projection:
        if plugin not in self._running:
            raise RuntimeError(f"the projection of the plugin {plugin} {self._faults.get(plugin, 'is not declared')}")
        return self._running[plugin]

    def note_object(self, kind: str, key: str, old: AnyObject | None) -> None:
        if self._running:
            self._earlier_objects.setdefault((kind, key), old)

    def note_task(self, old: Task | None, new: Task | None) -> None:
        if self._running and (task := old or new):
            self._earlier_tasks.setdefault(task.pod.uid, old)

    def reconsider(self) -> None:
        """At the end of this entry, start those that are listed and do not run."""
        self._policy = None

    def settle(self, policy: Policy, now: Millis) -> None:
        if self._running:
            self._show(list(self._running), self._earlier_objects, self._earlier_tasks, now)
            self._earlier_objects, self._earlier_tasks = {}, {}
        if policy is not self._policy:
            self._policy = policy
            self._start(sorted({plugin.name for tier in policy.tiers for plugin in tier}), now)

    def save(self) -> dict[str, SavedProjection]:
        saved = {}
        for name, projection in sorted(self._running.items()):
            with self._guarding(name):
                saved[name] = SavedProjection(state=memoryview(projection.save()).tobytes())
        return saved | {name: SavedProjection(fault=fault) for name, fault in sorted(self._faults.items())}

    def load(self, saved: Mapping[str, SavedProjection]) -> None:
        """One that the snapshot lacks stays as it was started, from the snapshot's objects."""
        for name, each in saved.items():
            if each.fault:
                self._fail(name, each.fault)
            elif name in self._running:
                with self._guarding(name):
                    self._running[name] = projection = type(self._running[name])()
                    projection.load(each.state)

    def _start(self, listed: list[str], now: Millis) -> None:
        self._running = {name: each for name, each in self._running.items() if name in listed}
        self._faults.clear()
        new = [name for name in listed if name not in self._running]
        for name in new:
            with self._guarding(name):
                if kind := PluginProjections._find(name):
                    self._running[name] = kind()
        if started := [name for name in new if name in self._running]:
            keys = ((kind, key) for kind, store in self._objects.items() for key in store)
            self._show(started, dict.fromkeys(keys), dict.fromkeys(self._tasks), now)

    def _show(
        self,
        plugins: list[str],
        earlier_objects: Mapping[tuple[str, str], AnyObject | None],
        earlier_tasks: Mapping[str, Task | None],
        now: Millis,
    ) -> None:
        """Net changes are the same whichever snapshot the reader began at. The cache's single steps are not."""
        objects = [(earlier_objects[kind, key], self._objects[kind].get(key)) for kind, key in sorted(earlier_objects)]
        tasks = [(earlier_tasks[uid], self._tasks.get(uid)) for uid in sorted(earlier_tasks)]
        for name in plugins:
            projection = self._running[name]
            with self._guarding(name):
                for old, new in objects:
                    if old != new:
                        projection.see_object(old, new, now)
                for old_task, new_task in tasks:
                    if old_task != new_task:
                        projection.see_task(old_task, new_task, now)

    @contextmanager
    def _guarding(self, plugin: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._fail(plugin, f"has failed: {error!r}")

    def _fail(self, plugin: str, fault: str) -> None:
        self._running.pop(plugin, None)
        self._faults[plugin] = fault
