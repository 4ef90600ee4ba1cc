"""The base classes of plugins. A plugin has a hook by having its method; `hooks` lists them."""

from collections.abc import Iterable, Mapping, Sequence
from enum import Flag, auto
from typing import TYPE_CHECKING, Any, ClassVar

from ....events.policy import PluginConfig
from ....projections.plugins import Projection
from ....projections.tasks import Task
from .verdicts import EvictionKind, Preemptor

if TYPE_CHECKING:
    from .session import Session


class Duration(int):
    """The default of an argument that is written as a duration and read as milliseconds. `never` reads as None."""


class OptionalCount(int):
    """The default of an argument that is a whole number, and has no effect if it is left out."""


class Reads(Flag):
    """What a plugin's answers depend on, beyond the nodes, the queues and scheduling signatures.

    A job's signature is its queue, its namespace, its PodGroup's spec and annotations, and its pods' specs, roles
    and annotations. Shortcuts such as trying one job for all of its signature are taken only where no plugin reads
    what they overlook.
    """

    SIGNATURES = 0
    """Nothing more. A refusal may still read a pod's labels or PVCs if it says that it is `pod_specific`, and a
    rank may read a job's age if the older job never ranks behind."""
    IDENTITY = auto()
    """The names, labels or ages of waiting jobs and pods."""
    VICTIM_IDENTITY = auto()
    """The names, labels, namespaces, ages or nodes of running pods that may be evicted."""
    CLOCK = auto()
    ANYTHING = IDENTITY | VICTIM_IDENTITY | CLOCK


class Plugin:
    """A scheduling policy. Its hooks read the session and never change it.

    It is made anew for each session, so it should do its work on first use.
    """

    name: ClassVar[str]
    defaults: ClassVar[Mapping[str, Any]] = {}
    """Its arguments. The configuration reader converts each to its default's type; a name may end in `*`."""
    reads: ClassVar[Reads] = Reads.ANYTHING
    filters_gang_actions: ClassVar[bool] = False
    """Whether gangpreempt and gangreclaim hear its `offers`."""
    grants: ClassVar[EvictionKind | None] = None
    """The kind of eviction in which its offer alone is enough to take a gang whole."""
    projection: ClassVar[type[Projection] | None] = None
    """What it keeps from one session to the next."""

    def __init__(self, session: "Session", config: PluginConfig) -> None:
        self.session = session
        self.config = config

    def argument(self, name: str) -> Any:
        return self.config.arguments.get(name, self.defaults[name])

    @property
    def projected(self) -> Any:
        """The instance of its `projection`, which hooks read and never change."""
        return self.session.cache.plugin_projections.of(self.name)

    def is_on(self, switch: str) -> bool:
        return self.config.switches.get(switch, True)

    @property
    def hierarchical(self) -> bool:
        return self.config.switches.get("enableHierarchy", False)

    @property
    def filters_victims_of(self) -> tuple[EvictionKind, ...]:
        """The kinds of eviction in which its `offers` and `protects` are heard."""
        return ("preempt", "reclaim")

    @property
    def reads_each_victim(self) -> bool:
        return Reads.VICTIM_IDENTITY in self.reads

    @classmethod
    def check(cls, arguments: Mapping[str, Any]) -> Iterable[tuple[str, str]]:
        """Arguments whose type is right and whose value is not, each with the cause."""
        return ()

    @classmethod
    def unsupported(cls, arguments: Mapping[str, Any]) -> Iterable[str]:
        """Arguments that turn on a feature of Volcano's that Tephra lacks."""
        return ()


class Protection(Plugin):
    """A plugin that only protects pods from eviction. It offers every pod that it does not protect."""

    def protects(self, preemptor: Preemptor, victims: Sequence[Task]) -> bool:
        raise NotImplementedError

    def offers(self, preemptor: Preemptor, victims: Sequence[Task]) -> bool:
        return not self.protects(preemptor, victims)
