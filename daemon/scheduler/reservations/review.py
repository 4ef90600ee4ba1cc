"""The review of a queue: which of its jobs reserve, on which nodes, and until when."""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import reduce
from operator import attrgetter, or_

from msgspec.structs import replace

from ....events.job_state import Reservation
from ....events.reasons import HoldCause
from ....events.time import DAY, SECOND, Millis
from ....projections.jobs import JobRecord
from ....projections.nodes import Mask
from ....projections.run_times import traits_of
from ....projections.waits import backing_off
from ..admission.past_stuck import has_pass, take_pass
from ..framework.action import PODS_DUE_AFTER, reserve_after, reserve_for
from ..framework.hold import Hold, Kept, Scope
from ..framework.hooks import DEADLINE
from ..framework.job import Job
from ..framework.limits import shortfall
from ..framework.node_amounts import NodeAmounts
from ..framework.order import Line
from ..framework.queues import QueueState
from ..framework.session import Session
from ..framework.verdicts import Application
from .outlook import TRUSTED_SLIPS, Reserved, look_ahead, need_of
from .plan import Planner, usable_nodes

MOST_IN_A_QUEUE = 4
OFF_COURSE_FOR = DAY
"""Unless `reserve-for` is set, a reservation lapses after this long without a gain and without being on course."""
_NAME = attrgetter("pod.name")
_MOST_DOUBLINGS = 20
"""Of the pause before a job whose reservation has lapsed may reserve again."""


class Reviewer:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.after = reserve_after(session)
        self._across_after: Millis | None = session.argument("allocate", "reserve-across-queues-after", None)
        self.deadlines = session.tiers.having(DEADLINE)
        self._is_limit_set = "reserve-for" in session.policy.action_arguments.get("allocate", ())
        self._limit = reserve_for(session) if self._is_limit_set else OFF_COURSE_FOR
        self._lines: dict[str, Line] = {}
        """The due jobs that a review did not come to, by the job that it chose first."""

    def hand_on(self, job: Job) -> None:
        """The job has its room, so the next in the line of this session's review may reserve."""
        if job.key in self._lines:
            self._reserve_first(self._lines.pop(job.key))

    def review(self, queue: QueueState) -> list[Job] | None:
        """Reserve for the best due job, and for the best that want other nodes. None if no job is due."""
        line = self._due_in(queue)
        if line is None:
            return None
        first = self._reserve_first(line)
        return [] if first is None else [first, *self._reserve_elsewhere(first)]

    def _reserve_first(self, line: Line) -> Job | None:
        for job in self._candidates(line):
            if self._reserve(job, None):
                self._lines[job.key] = line
                return job
            self._dismiss(line, job)
        return None

    def _reserve_elsewhere(self, first: Job) -> Iterator[Job]:
        """A further job reserves only where it cannot get in the way of those before it."""
        session, queue = self._session, first.queue
        if len(queue.load.waiting) < 2:
            return
        wanted = self._wanted_by(first)
        everywhere = bool((wanted | ~session.capacity.table.open).all())
        devices = _devices(first.record)
        heads = (session.cache.jobs[members[0][1]] for members in queue.load.waiting.values())
        if everywhere and all(_devices(record) == devices for record in heads):
            return
        line, planned = self._due_in(queue), self._planned_for(first)
        reserved, seen = [first], {traits_of(first.record)}
        for job in self._candidates(line) if line else ():
            # Until it has pods, a job is taken to want the same nodes as an earlier one that looks the same.
            if not (job.short_of_pods and traits_of(job.record) in seen):
                own = self._wanted_by(job)
                within = own & ~wanted if (own & planned).any() else own
                if within.any() and self._reserve(job, within, not_before=_just_after(reserved[-1], job)):
                    yield job
                    reserved.append(job)
                    wanted, planned = wanted | own, planned | self._planned_for(job)
            seen.add(traits_of(job.record))
            if len(reserved) == MOST_IN_A_QUEUE:
                return
            if line and not job.state.reservation:
                self._dismiss(line, job)

    def _wanted_by(self, job: Job) -> Mask:
        session = self._session
        tasks = [job.stand_in()] if job.short_of_pods else sorted(job.record.pending.values(), key=_NAME)
        kinds = {task.pod.shape.key: task for task in tasks} if len(job.record.pending_kinds) > 1 else {"": tasks[0]}
        wanted: Mask = reduce(or_, (usable_nodes(session, task) for task in kinds.values()))
        return wanted

    def _planned_for(self, job: Job) -> Mask:
        assert job.state.reservation is not None
        planned, rows = ~self._session.capacity.everywhere(), self._session.capacity.table.rows
        planned[[rows[placement.node] for placement in job.state.reservation.placements]] = True
        return planned

    def _due_in(self, queue: QueueState) -> Line | None:
        """A signature's oldest job falls due first, unless its jobs have lapsed: each then has a pause of its own."""
        session, jobs = self._session, self._session.cache.jobs
        heads = [(jobs[members[0][1]], members) for members in queue.load.waiting.values()]
        by_age = [head for head in heads if head[0].state.lapsed_at is None and self._is_due(head[0])]
        lapsed = (key for first, members in heads if first.state.lapsed_at is not None for _, key in members)
        rested = [key for key in lapsed if self._is_due(jobs[key])]
        if not (by_age or rested):
            return None
        line = Line(session, queue, by_age)
        for key in rested:
            line.again(session.job(key))
        return line

    def _is_due(self, record: JobRecord) -> bool:
        return (due := self.due_at(record)) is not None and self._session.has_come(due)

    def due_at(self, record: JobRecord) -> Millis | None:
        """When the job may reserve, if ever."""
        if record.ready_count >= record.quorum or record.recovering:
            return None
        job_state, after = record.state, self.after
        if job_state.lapsed_at is not None:
            pause = max(PODS_DUE_AFTER if after is None else after, SECOND)
            return job_state.lapsed_at + (pause << min(job_state.lapses - 1, _MOST_DOUBLINGS))
        due = None if after is None else record.created + after
        for plugin in self.deadlines:
            if (deadline := plugin.start_deadline(self._session.job(record.key))) is not None:
                due = deadline if due is None else min(due, deadline)
        return due

    def _candidates(self, line: Line) -> Iterator[Job]:
        """The due jobs that have no reservation in this session, and could use one."""
        while job := line.pop():
            if job.placements or job.resting or self._session.holds.of(job.key, HoldCause.RESERVATION):
                continue
            if self._is_due(job.record) and self._could_use_room(job):
                yield job
            else:
                self._dismiss(line, job)

    @staticmethod
    def _dismiss(line: Line, job: Job) -> None:
        """Like jobs would fare no better, unless they differ in when they were admitted or when they lapsed."""
        making_pods = job.record.admitted_at is not None and job.short_of_pods and not job.state.stuck
        if not making_pods and job.state.lapsed_at == job.record.state.lapsed_at:
            line.dismiss(job, noting=False)

    def _could_use_room(self, job: Job) -> bool:
        session, record = self._session, job.record
        if job.phase == "Pending":
            if backing_off(session.cache, record.backoff, session.now):
                return False
            votes = "enqueue" in session.policy.actions and record.min_resources is not None
            if votes and session.tiers.objection(Application(job, reserving=True)):
                return False
            if self._needs_pass(job) and not has_pass(session, job.queue):
                return False
        if not job.short_of_pods:
            return record.best_effort < len(record.pending) or "backfill" in session.policy.actions
        overdue = record.phase != "Pending" and (record.admitted_at or 0) + PODS_DUE_AFTER <= session.now
        return bool(record.min_resources) and not overdue

    def _needs_pass(self, job: Job) -> bool:
        """Of a job without pods only the size is known, and it may prove as stuck as those before it."""
        if not job.short_of_pods or "enqueue" not in self._session.policy.actions:
            return False
        return self._session.tiers.objection(Application(job)) is not None

    def has_lapsed(self, reservation: Reservation) -> bool:
        return self._limit is not None and self._session.has_come(reservation.gained + max(self._limit, SECOND))

    def _reserve(self, job: Job, within: Mask | None, not_before: Millis = 0) -> bool:
        if (planned := self._plan(job, within, not_before)) is None:
            return False
        session, (reservation, needs) = self._session, planned
        if self.has_lapsed(reservation):
            job.state = replace(job.state, reservation=None, lapses=job.state.lapses + 1, lapsed_at=session.now)
            session.wake_at(session.now)
            return False
        if reservation.start is not None:
            session.wake_at(reservation.start)
        kept, need = Reserved(session, job, reservation, needs), need_of(reservation.placements)
        with session.ledger.supposing(job) if job.short_of_pods else nullcontext():
            # What comes back to the queue matters, and is worked out, only if the whole need is too much.
            deserved = session.tiers.deserves(job.queue, need) or session.tiers.deserves(
                job.queue, dict.fromkeys(need, 0) | kept.queues.get(job.queue, need)
            )
        job.state = replace(job.state, reservation=(reservation := replace(reservation, deserved=deserved)))
        self.put(job, reservation, kept)
        if job.phase == "Pending":
            if self._needs_pass(job):
                take_pass(session, job)
            session.statement.admit(job, "reservation")
        return True

    def _plan(self, job: Job, within: Mask | None, not_before: Millis) -> tuple[Reservation, NodeAmounts] | None:
        """The job's reservation as it would be now, or None if it could not run even once other jobs have ended."""
        session, earlier, now = self._session, job.state.reservation, self._session.now
        planner = Planner(session, job, within, trusting=earlier is None or earlier.slips < TRUSTED_SLIPS)
        if (plan := planner.plan()) is None:
            return None
        need = need_of(plan.placements)
        lasting = [limit.amounts for limit in session.tiers.limits(job.queue) if not limit.soft]
        lasting += (limit.shared.utmost for limit in session.tiers.shared_limits(job.queue) if limit.shared)
        if any(shortfall(need, most, job.allocated) for most in lasting):
            return None
        outlook = look_ahead(session, job, planner, plan, need)
        gained = earlier.gained if earlier and outlook.free <= earlier.free else now
        if not self._is_limit_set and outlook.on_course and outlook.start is not None:
            gained = outlook.start
        since = max(min(earlier.since if earlier else now, self._starved_since(job) or now), not_before)
        reservation = Reservation(
            since=since,
            placements=plan.placements,
            free=outlook.free,
            gained=gained,
            start=outlook.start,
            limits_only=outlook.limits_only,
            obstructed=plan.obstructed,
            slips=outlook.slips,
            slipped=None if outlook.slipped == since else outlook.slipped,
            overran=outlook.overran,
        )
        return reservation, plan.needs

    def _starved_since(self, job: Job) -> Millis | None:
        """Its reservation counts as made then, so that starved jobs of all queues go in order of age."""
        since = None if self._across_after is None else job.record.created + self._across_after
        return since if since is not None and since <= self._session.now else None

    def put(self, job: Job, reservation: Reservation, kept: Kept) -> None:
        jobs, starved = self._session.cache.jobs, self._starved_since(job) is not None
        hold = Hold(
            cause=HoldCause.RESERVATION,
            owner=job.key,
            queue=job.queue,
            rank=self._session.rank(job),
            since=reservation.since,
            start=reservation.start,
            caution=sum(range(min(reservation.slips, _MOST_DOUBLINGS) + 1)),
            distrusted={traits_of(jobs[key]) for key in reservation.overran if key in jobs},
            scope=Scope.PEER_QUEUES if reservation.deserved or starved else Scope.QUEUE,
            placements=reservation.placements,
            kept=kept,
        )
        self._session.holds.put(hold)


def _just_after(ahead: Job, job: Job) -> Millis:
    """The earliest time at which a job's reservation counts as younger than that of one ahead of it in its queue.

    Between queues the older reservation wins, and within one the better job. If the two orders disagreed, three
    jobs could each wait for the next.
    """
    assert ahead.state.reservation is not None
    return ahead.state.reservation.since + (job.key < ahead.key)


def _devices(record: JobRecord) -> set[str]:
    return {name for name in record.requested or record.min_resources or () if "/" in name}
