"""A limit on the work that evictions for one job may lose, which grows as the job waits."""

from collections.abc import Iterable

from ....events.time import HOUR, LONGEST, MINUTE, SECOND, Millis
from ....projections.evictable import RunningPods
from ....projections.nodes import LARGEST
from ....projections.tasks import Task
from ..framework.job import Job
from ..framework.plugin import Duration, OptionalCount
from ..framework.session import Session

ARGUMENTS = {
    "max-lost-work-percent": OptionalCount(),
    "urgent-priority": OptionalCount(),
    "urgent-lost-work-percent": OptionalCount(),
    "unlimited-after": Duration(LONGEST),
}
"""Of each action that evicts for a job."""
TOO_DEAR = "its victims would lose more work than is allowed after so short a wait"
_STEP = 5 * MINUTE


class LostWorkLimit:
    """Work is size times time. The limit is a percentage of the work that the job could have done while it waited."""

    def __init__(self, session: Session, action: str, job: Job) -> None:
        self._session = session
        self._most: int | None = None
        self.reached = False
        """Whether it has ruled out a victim or a plan."""
        usual, priority, urgent, self._after = (session.argument(action, name, None) for name in ARGUMENTS)
        percent = urgent if priority is not None and job.priority >= priority else usual
        if percent is None:
            return
        past = session.cache.protections.past_of(job.record)
        self._since = max(job.record.created, past.at if past else 0)
        if self._after is None or session.now < self._since + self._after:
            tasks = job.stand_ins() if job.short_of_pods else job.unplaced()
            size = sum(sorted(map(session.cache.evictable.size_of, tasks), reverse=True)[: job.missing])
            self._most = min(size * ((session.now - self._since) // SECOND) * percent // 100, LARGEST)

    def within(self, pods: RunningPods, *, gangs_go_whole: bool) -> RunningPods:
        """Those that would not pass the limit on their own."""
        if self._most is None:
            return pods
        cheap = pods.loss(self._session.now, whole=(pods.surplus == 0) & gangs_go_whole) <= self._most
        self.reached |= not cheap.all()
        return pods.only(cheap)

    def allows(self, victims: Iterable[Task]) -> bool:
        table, now = self._session.cache.evictable, self._session.now
        allowed = self._most is None or sum(table.loss_of(task, now) for task in victims) <= self._most
        self.reached |= not allowed
        return allowed

    def grown_at(self) -> Millis:
        """When it is worth searching again. Jobs share these times, so that one session serves them all."""
        now = self._session.now
        when = now + min((now - self._since) // 4, HOUR)
        when += _STEP - when % _STEP
        return when if self._after is None else min(when, self._since + self._after)
