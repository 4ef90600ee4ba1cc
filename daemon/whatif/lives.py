"""One object during a run. Unlike a row of the history index it keeps every version, so it can be played again."""

from dataclasses import dataclass, field
from typing import Generic, TypeVar

from ...adapters.fake.bare_pods import bare_group_name
from ...adapters.fake.report import job_key
from ...events.base import Object, Owner
from ...events.batch import PodGroup
from ...events.pods import Pod
from ...events.time import SECOND, Millis
from ...events.workload import Trigger

_O = TypeVar("_O", bound=Object)

_REACTION = 5 * SECOND
"""What a real controller does within this of an event, it did because of that event."""
_SKEW = SECOND // 2
"""By so much the watch of one kind may be ahead of another's."""


@dataclass(eq=False)
class Life(Generic[_O]):
    """One object, from when it was first seen until it was gone."""

    versions: list[tuple[Millis, _O]]
    opening: bool
    """It was already there when the timeline began."""
    gone: Millis | None = None

    @property
    def seen(self) -> Millis:
        return self.versions[0][0]

    @property
    def arrived(self) -> Millis:
        return min(self.first.created or self.seen, self.seen) if self.opening else self.seen

    @property
    def first(self) -> _O:
        return self.versions[0][1]

    @property
    def last(self) -> _O:
        return self.versions[-1][1]


@dataclass(eq=False)
class GroupLife(Life[PodGroup]):
    pods: list["PodLife"] = field(default_factory=list)
    admitted: Millis | None = None
    last_admitted: Millis = 0
    started: Millis | None = None
    placed: int = 0
    ran_before: bool = False
    """It had started when the timeline began."""

    @property
    def name(self) -> str:
        return job_key(self.last)

    @property
    def volcano_job(self) -> Owner | None:
        owner = self.last.owner
        return owner if owner and owner.kind == "Job" and self.last.name.startswith(owner.name) else None

    @property
    def bare(self) -> bool:
        """Whether Volcano made it for pods that came with no group."""
        return self.last.owner is not None and self.last.name == bare_group_name(self.last.owner)

    @property
    def finished(self) -> bool:
        """Whether Volcano deleted it because its Job came to an end, which it does before any scheduler says so."""
        ends = (pod.ended for pod in self.pods if pod.ended is not None)
        return self.volcano_job is not None and any(map(self._went_upon, ends))

    @property
    def torn_down(self) -> bool:
        """Whether a Volcano Job's policy took the whole job down for the first pod that it lost."""
        losses = [pod.gone for pod in self.pods if (pod.evicted or pod.lost_node) and pod.gone is not None]
        if not (losses and self.volcano_job and self._went_upon(min(losses))) or self.finished:
            return False
        return all(pod.seen < min(losses) for pod in self.pods)

    def _went_upon(self, event: Millis) -> bool:
        return self.gone is not None and -_SKEW <= self.gone - event <= _REACTION

    def trigger(self, at: Millis) -> Trigger | None:
        """This moment, counted from the latest milestone that the job has reached so far."""
        if self.started is not None:
            return Trigger("started", at - self.started)
        return None if self.admitted is None else Trigger("admitted", at - self.admitted)


@dataclass(eq=False)
class PodLife(Life[Pod]):
    group: GroupLife | None = None
    trigger: Trigger | None = None
    """When it appeared, by its group's progress."""
    allowed: Millis = 0
    """When its group had last been admitted, as it appeared."""
    bound: Millis | None = None
    ended: Millis | None = None
    stopping: Millis | None = None
    """When it was told to stop while it ran."""
    lone: bool = False
    """The scheduler took it as a job of its own, as it has no group and will get none."""
    bound_by_us: bool = False
    evicted: bool = False
    lost_node: bool = False

    @property
    def over(self) -> Millis | None:
        """Return when it had nothing more to do."""
        return min((at for at in (self.ended, self.stopping, self.gone) if at is not None), default=None)
