"""A session, and the parts that follow it: views, kinds of resource, and a tracer."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any, ClassVar, Literal, Protocol, Self, TypeAlias

from ....events.commands import Command, RevertCause
from ....events.pods import Pod
from ....events.policy import PluginConfig
from ....events.time import Millis
from ....projections.cache import Cache
from ....projections.nodes import Mask
from ....projections.residents import Move
from ....projections.tasks import Task
from . import hooks
from .capacity import NodeCapacity
from .holds import Holds, allocation_rank
from .job import Job
from .plugin import Plugin
from .state import SessionState
from .statement import Statement
from .tiers import Tiers
from .verdicts import Refusal

Timed: TypeAlias = Callable[[str], AbstractContextManager[object]]


class Session(SessionState):
    """The scratch state of one decision, with the plugins that the configuration names."""

    def __init__(
        self,
        cache: Cache,
        now: Millis,
        plugins: Mapping[str, type[Plugin]],
        resources: Sequence[type["Resource"]],
        tracer: "Tracer | None" = None,
        timed: Timed = nullcontext,
    ) -> None:
        def make(config: PluginConfig) -> Plugin:
            with timed(config.name):
                return plugins[config.name](self, config)

        super().__init__(cache, now)
        self.tracer = tracer
        self.watched: Collection[str] = ()
        """Jobs that get a turn in every action, because someone is asking why they wait."""
        self.shortcuts = True
        """False has every job tried in full, which is slow and must decide the same."""
        self.tiers = Tiers([[make(c) for c in tier if c.name in plugins] for tier in self.policy.tiers])
        self.statement = Statement(self)
        """The outermost statement, which is never discarded."""
        self.holds = Holds(self, self.statement, self.tiers)
        self.views: dict[type[View], Any] = {}
        self._resources = [kind for kind in resources if kind.is_enabled(self)]
        self.holds.rationers.append(self)

    def begin(self) -> Statement:
        return Statement(self, self.statement)

    @property
    def room(self) -> NodeCapacity:
        """The name of `capacity` that plugins of earlier releases use."""
        return self.capacity

    def rank(self, job: Job) -> tuple[Any, ...]:
        """The job's place in its queue's order for allocation; the lowest goes first."""
        return allocation_rank(self, self.tiers, job)

    def resources_of(self, task: Task) -> list["Resource"]:
        """The kinds of resource that the task asks for and that the configuration has on."""
        return [kind.of(self) for kind in self._resources if kind.concerns(task.pod)]

    def provide(self, task: Task) -> Task:
        for resource in self.resources_of(task):
            task = resource.reserve(task)
        for plugin in self.tiers.having(hooks.PROVISION):
            task = plugin.provide(task)
        return self.cache.charges.charged(task)

    def closed_by_holds(self, task: Task) -> Iterable[Mask]:
        return [nodes for resource in self.resources_of(task) for nodes in resource.closed_by_holds(task)]


class View:
    """Something that one session works out on first use, and keeps up to date as it moves tasks.

    Get it with `of` each time, which hands it the moves that it has not seen. A discarded step is one more move, so
    a view needs no undo of its own.
    """

    def __init__(self, session: Session) -> None:
        self.session = session
        self.followed = 0
        """How many of the session's moves it has seen."""

    @classmethod
    def of(cls, session: Session) -> Self:
        view: Self | None = session.views.get(cls)
        if view is None:
            view = session.views[cls] = cls(session)
        if view.followed < len(session.moves):
            moves, view.followed = session.moves[view.followed :], len(session.moves)
            view.follow(moves)
        return view

    def follow(self, moves: Sequence[Move]) -> None:
        """These tasks have come to their nodes (+1) or left them (-1), in this order."""


class Resource(View):
    """A kind of resource of which a pod gets particular pieces on its node, such as volumes or cards.

    `reserve` only chooses the pieces and writes them on the task. They are taken, and unreserved again, in `follow`,
    whether the task is placed, evicted or taken back. Between sessions the kind's projection keeps the same account.
    """

    plugin_name: ClassVar[str]
    """The plugin whose arguments configure it. Without that plugin's predicate, no pod is given any of it."""

    @classmethod
    def is_enabled(cls, session: Session) -> bool:
        plugin = session.tiers.named(cls.plugin_name)
        return plugin is not None and plugin.is_on(hooks.FILTER.switch)

    @staticmethod
    def concerns(pod: Pod) -> bool:
        """Whether the pod asks for any. It is asked of every pod, and nothing else is if the answer is no."""
        raise NotImplementedError

    @cached_property
    def plugin(self) -> Plugin:
        return next(plugin for plugin in self.session.tiers.plugins if plugin.name == self.plugin_name)

    def filter(self, task: Task) -> Iterable[Refusal]:
        raise NotImplementedError

    def closed_by_holds(self, task: Task) -> Iterable[Mask]:
        """The nodes where the task would take pieces that the holds against it need."""
        return ()

    def reserve(self, task: Task) -> Task:
        """The task, with the pieces that it gets on the node that it has just been given."""
        raise NotImplementedError

    def needs_pre_bind(self, task: Task) -> bool:
        """Whether something must be written, and waited for, before a task that was just placed can be bound."""
        return False

    def pre_bind(self, task: Task, row: int) -> Literal["ready", "waiting"] | RevertCause:
        """How that stands for a task that holds its node. A cause means that it can no longer succeed."""
        return "ready"

    @classmethod
    def has_work(cls, cache: Cache) -> bool:
        """Whether it may have `commands` although no pod is placed."""
        return False

    def commands(self) -> Iterable[Command]:
        """What it has to write, asked once when all else is decided."""
        return ()


class Tracer(Protocol):
    """Watches a session that is run again, for detail that the log does not store.

    Each call comes while the session stands exactly as it did for that choice. It must change nothing.
    """

    def chose(self, session: Session, task: Task, among: Mask, row: int) -> None:
        """The task is about to get this node, the best of those that fit. The statement may yet be discarded."""

    def found_no_node(self, session: Session, task: Task, within: Mask | None) -> None: ...

    def evicted_nobody(self, job: Job, action: str, why: str) -> None: ...
