"""The order in which waiting jobs get their turn, and how much of a session a job that keeps failing may take."""

import heapq
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from msgspec.structs import replace

from ....events.job_state import Pause
from ....events.time import SECOND, Millis
from ....projections.jobs import JobRecord
from ....projections.nodes import Mask
from ....projections.queues import Members
from .backlog import Backlog, Head
from .job import Job
from .plugin import Reads
from .queues import QueueState
from .reasons import Reasons
from .session import Session

Rank: TypeAlias = tuple[Any, ...]
Ranker: TypeAlias = Callable[[Session, Job], Rank]
Screen: TypeAlias = Callable[[Mask], Mask]
"""Given some jobs, it returns those whose turn might change something."""
_Place: TypeAlias = tuple[Job, "Members | None", int]
"""A job, and where it stands among those of its signature if they follow it."""

MOST_COMMANDS = 1000
"""A session stops placing after the gang that takes it past this many, so that the first binds go out early."""
MOST_FAILURES = 8
"""Once so many turns of one queue have failed in an action, its other jobs wait until they are swept."""
COSTLY = 2000
"""A turn that moves pods this often and fails is not repeated at once."""
_PAUSE_A_MOVE = 5
"""In milliseconds. It is about a hundred times what a move takes."""
_PAUSES = (16 * SECOND, 128 * SECOND)
"""The first and the longest pause of a job whose searches keep failing in a large backlog."""
_PAUSE_A_JOB, _CROWDED_PAUSE = 500, 512 * SECOND
"""A pause lasts so long for each job that is paused already, up to the second. That bounds the searches a minute."""


class Line:
    """One queue's waiting jobs, best first. It looks at a signature's next job only when the last had a chance."""

    def __init__(self, session: Session, queue: QueueState, heads: Iterable[Head], rank: Ranker = Session.rank) -> None:
        self.queue = queue
        self.failures = 0
        self._session = session
        self._rank = rank
        self._shares_turns = session.shortcuts and Reads.IDENTITY not in session.tiers.reads
        self._heap: list[tuple[Rank, _Place]] = []
        self._last: _Place | None = None
        self._dismissed: dict[Hashable, Job | None] = {}
        self._dormant: list[_Place] = []
        self.add(heads)

    def __bool__(self) -> bool:
        return bool(self._heap or self._follower())

    def add(self, heads: Iterable[Head]) -> None:
        for record, members in heads:
            if self._shares_turns:
                self._push((self._session.job(record.key), members, 0))
            else:
                for _, key in members:
                    self.again(self._session.job(key))

    def pop(self) -> Job | None:
        if follower := self._follower():
            members, index = follower
            self._push((self._session.job(members[index][1]), members, index))
        self._last = None
        while self._heap:
            _, place = heapq.heappop(self._heap)
            job = place[0]
            unlisted = place[1] is None and self._dismissed and not job.placements
            if not unlisted or (signature := self._session.signature_of(job)) not in self._dismissed:
                self._last = place
                return job
            self._dormant.append(place)
            if like := self._dismissed[signature]:
                job.wait(like.state.reason, stuck=like.state.stuck)
        return None

    def again(self, job: Job) -> None:
        """Give a job a turn, or another, at the rank that it has now."""
        self._push((job, None, 0))

    def dismiss(self, job: Job, *, noting: bool = True, alone: bool = False) -> None:
        """The job just taken has failed, and so would the rest of its signature, unless it failed `alone`.

        With `noting`, they wait for the same reason.
        """
        if alone or job.placements or not self._shares_turns or self._last is None:
            self._dormant.append((job, None, 0))
            return
        if noting and (follower := self._follower()):
            Reasons.of(self._session).wait_alike(*follower, job)
        if job.phase != job.record.phase:
            self._dismissed[self._session.signature_of(job)] = job if noting else None
        self._dormant.append(self._last)
        self._last = None

    def reopen(self) -> None:
        """Something has been freed, so the jobs that were dismissed get another turn."""
        self._dismissed.clear()
        while self._dormant:
            self._push(self._dormant.pop())

    def _follower(self) -> tuple[Members, int] | None:
        _, members, index = self._last or (None, None, 0)
        return (members, index + 1) if members is not None and index + 1 < len(members) else None

    def _push(self, place: _Place) -> None:
        heapq.heappush(self._heap, (self._rank(self._session, place[0]), place))


class Turns:
    """One action's turns: the best job of the best queue, again and again. Queues are ranked anew after each decision.

    Of the jobs `among`, those get a turn that the screens pass and, if the action `explains` why jobs wait, those
    that are due. The `also` jobs get a turn on the same terms, but without the rest of their signatures.

    The `screen` judges all jobs at once, and the `queue_screen` one queue's when its turn has come. Placing pods only
    takes room, so a job that either has ruled out is not judged again until the turns are reopened. In a large
    backlog, an action that `finishes_queues` leaves one whose jobs have all failed until it is swept again.
    """

    def __init__(
        self,
        session: Session,
        action: str,
        among: Mask,
        screen: Screen | None,
        *,
        queue_screen: Screen | None = None,
        also: Iterable[Job] = (),
        rank: Ranker = Session.rank,
        ranks_queues_once: bool = False,
        explains: bool = True,
        finishes_queues: bool = False,
    ) -> None:
        self._session = session
        self._ranks_queues_once = ranks_queues_once
        self._backlog = Backlog.of(session)
        self._action = action
        self._unscreened = self._backlog.due if explains else self._backlog.mask(session.watched)
        self._among = among = among.copy()
        screens = session.shortcuts and not (self._backlog.few and (explains or session.tracer))
        self._screen, self._queue_screen = (screen, queue_screen) if screens else (None, None)
        self._rank = rank
        self._entered = np.zeros_like(among)
        self._lines: dict[QueueState, Line] = {}
        self._queues: list[QueueState] = []
        """Those that may have a job to try, the best last."""
        self._decided = -1
        self._also: dict[QueueState, list[Job]] = {}
        self._considered = among.copy()
        for job in also:
            self._also.setdefault(job.queue, []).append(job)
            self._considered[self._backlog.slot(job.key)] = True
        self._passing = self._considered
        self._to_screen = np.zeros_like(among)
        """The jobs that the queue screen has not judged since pods were last placed."""
        self._pipelined = False
        """Whether pods have been placed since the screen was last asked."""
        self._finishes_queues = finishes_queues and not self._backlog.few
        self._finished: set[QueueState] = set()

    def __iter__(self) -> Iterator[tuple[Job, Line]]:
        session = self._session
        while (line := self._best_line()) is not None and not is_full(session):
            if (job := line.pop()) is None:
                continue
            if self._is_passed_over(job, line):
                line.dismiss(job, noting=False)
                continue
            wake, session.wake = session.wake, None
            commands, moves, placed = len(session.commands), len(session.moves), len(job.placements)
            yield job, line
            if len(session.commands) == commands and len(job.placements) <= placed:
                line.failures += 1
                self._note_failure(job, len(session.moves) - moves)
                self._narrow_after_pipelining()
            else:
                self._pipelined = True
            if wake is not None:
                session.wake_at(wake)

    def reopen(self) -> None:
        for line in self._lines.values():
            line.reopen()
        self._passing, self._decided = self._considered, -1

    def back_off(self, job: Job) -> None:
        """The job has passed the screen and then failed a search, as it may well do again. Each pause is longer."""
        if not self._backlog.few:
            earlier, now = job.state.pauses.get(self._action), self._session.now
            length = min(max(2 * (earlier.until - earlier.since) if earlier else 0, _PAUSES[0]), _PAUSES[1])
            crowd = int(np.count_nonzero(self._backlog.jobs.paused_until > now))
            self._pause(job, now + max(length, min(crowd * _PAUSE_A_JOB, _CROWDED_PAUSE)))

    def put_off(self, job: Job, until: Millis) -> None:
        """The job's next turn comes at that time, even if the cluster does not change."""
        self._pause(job, until, since=self._session.changed_at)
        self._session.wake_at(until)

    def _pause(self, job: Job, until: Millis, since: Millis | None = None) -> None:
        pause = Pause(self._session.now if since is None else since, until)
        job.state = replace(job.state, pauses=job.state.pauses | {self._action: pause})
        if self._backlog.few:
            self._session.wake_at(until)

    def _best_line(self) -> Line | None:
        session, backlog = self._session, self._backlog
        if self._decided < 0 or not (self._ranks_queues_once or self._decided == len(session.commands)):
            self._decided = len(session.commands)
            self._narrow()
            queues = [*backlog.queues_of(self._new), *self._also, *(q for q, line in self._lines.items() if line)]
            self._queues = [queue for queue in dict.fromkeys(queues) if not (queue.fault or queue in self._finished)]
            if len(self._queues) > 1:
                self._queues.sort(key=session.tiers.queue_rank, reverse=True)
            self._fill()
        while self._queues and not self._lines[self._queues[-1]]:
            queue = self._queues.pop()
            if self._finishes_queues:
                self._finished.add(queue)
            self._fill()
        return self._lines[self._queues[-1]] if self._queues else None

    def _narrow(self) -> None:
        self._pipelined, self._to_screen = False, self._passing & ~self._unscreened
        self._rule_out(self._screen, self._to_screen)

    def _narrow_after_pipelining(self) -> None:
        """Pipelining is no decision, but it takes what the jobs behind were counting on."""
        if self._pipelined and self._screen:
            self._narrow()
            left = {*self._backlog.queues_of(self._new), *self._also}
            self._queues = [queue for queue in self._queues if queue in left or queue in self._lines]

    def _rule_out(self, screen: Screen | None, chosen: Mask) -> None:
        if screen and chosen.any():
            self._passing = (self._passing & ~chosen) | screen(chosen)

    @property
    def _new(self) -> Mask:
        return self._among & self._passing & ~self._entered

    def _fill(self) -> None:
        """Jobs are ranked only once their queue is the best, by when most have been ruled out."""
        if self._queues:
            backlog, queue = self._backlog, self._queues[-1]
            own = backlog.in_queue(queue)
            for slot in backlog.slots_of(self._new & (backlog.jobs.paused_until > 0), queue):
                self._among[slot] = not self._is_paused(backlog.table.sheet.items[slot].record)
                self._to_screen[slot] &= self._among[slot]
            self._rule_out(self._queue_screen, own & self._to_screen & self._passing)
            self._to_screen = self._to_screen & ~own
            new = own & self._new
            self._line(queue).add(backlog.heads_of(new, queue))
            self._entered |= new
            for job in self._also.pop(queue, ()):
                if self._passing[backlog.slot(job.key)] or job.placements:
                    self._lines[queue].again(job)

    def _line(self, queue: QueueState) -> Line:
        if queue not in self._lines:
            self._lines[queue] = Line(self._session, queue, (), self._rank)
        return self._lines[queue]

    def _is_paused(self, record: JobRecord) -> bool:
        session, pause = self._session, record.state.pauses.get(self._action)
        if pause is None or record.key in session.watched or not (self._backlog.few or record.reviewed):
            return False
        if not self._backlog.few and 0 < (record.state.retry_at or 0) <= session.now:
            return False  # What it was waiting for, such as the end of a cooldown, has come.
        if self._backlog.few and session.now < pause.until:
            session.wake_at(pause.until)
        return session.now < pause.until or session.changed_at < pause.since

    def _is_passed_over(self, job: Job, line: Line) -> bool:
        session, backlog = self._session, self._backlog
        if backlog.few or job.placements or self._unscreened[slot := backlog.slot(job.key)]:
            return False
        if self._considered[slot] and not self._passing[slot]:
            return True
        return session.shortcuts and line.failures >= MOST_FAILURES and not (backlog.swept[slot] or backlog.due[slot])

    def _note_failure(self, job: Job, moves: int) -> None:
        session = self._session
        if moves > COSTLY and job.record.state.reason:
            self._pause(job, session.now + moves * _PAUSE_A_MOVE)
        if not self._backlog.few and session.wake is not None and session.wake > session.now:
            # Later sessions may not look at the job, so the time that it waits for goes on record.
            earlier = job.state.retry_at or 0
            job.state = replace(
                job.state, retry_at=min(earlier, session.wake) if earlier > session.now else session.wake
            )


def admitted_turns(session: Session, action: str, among: Mask, screen: Screen | None, **options: Any) -> Turns:
    """The turns of those of these jobs that are past admission, in this session too."""
    backlog = Backlog.of(session)
    fresh = (job for jobs in session.admitted.values() for job in jobs if among[backlog.slot(job.key)])
    return Turns(session, action, among & (backlog.jobs.admitted > 0), screen, also=fresh, **options)


def is_full(session: Session) -> bool:
    """Whether the session has decided enough. If so, the next one follows at once."""
    if len(session.commands) < MOST_COMMANDS:
        return False
    full = len(session.commands) - sum(map(len, session.admitted.values())) >= MOST_COMMANDS
    if full:
        session.wake_at(session.now)
    return full
