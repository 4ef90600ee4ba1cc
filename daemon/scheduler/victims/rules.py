"""Who may be evicted for whom: the tiers offer victims, protections veto them, and gangs go whole."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from ....events.annotations import PREEMPTABLE
from ....projections.queues import Cohort
from ....projections.tasks import EVICTABLE, State, Task
from ..hooks import Bid, Lender, Motive, VictimJudge
from ..job import Job
from ..ledger import QueueState
from ..session import Session
from ..tiers import VICTIM_SWITCHES
from .overruling import contested_nodes, judges_left

_LEADERS = (("spark-role", "driver"), ("ray.io/node-type", "head"), ("training.kubeflow.org/job-role", "master"))


class Bundle(NamedTuple):
    """Pods of one job that go together or not at all."""

    job: Job
    tasks: tuple[Task, ...]
    breaks: bool
    """It takes the job below its minimum."""
    whole: bool
    offered_by: str

    @property
    def rule(self) -> str:
        how = "whole gang" if self.whole and len(self.tasks) > 1 else "pod" if self.breaks else "surplus pod"
        return f"{how}, offered by {self.offered_by}"


def is_true(marker: str | None, default: bool) -> bool:
    """A marker as Go reads it; one that cannot be read is false."""
    return default if marker is None else marker in ("1", "t", "T", "true", "TRUE", "True")


def is_preemptable(task: Task) -> bool:
    return is_true(task.pod.marker(PREEMPTABLE), default=True)


def leads(task: Task) -> bool:
    labels = task.pod.labels
    return bool(labels) and any(labels.get(key) == value for key, value in _LEADERS)


def is_shielded(session: Session, action: str, claimant: Job, victims: Sequence[Task]) -> bool:
    """Whether victims that were chosen in an earlier session have a protection of their own now, such as a budget."""
    motive: Motive = "reclaim" if action.endswith("reclaim") else "preempt"
    bid = Bid(motive, claimant, min(claimant.unseated(), key=lambda task: task.pod.name, default=claimant.stand_in()))
    judges: list[VictimJudge] = session.tiers.having("protects", VICTIM_SWITCHES[motive])
    vetoed = any(judge.protects(bid, victims) for judge in judges if judge.judges_each_pod and motive in judge.judges)
    return vetoed or not all(map(is_preemptable, victims))


class Rules:
    """The rules of one action in one session."""

    def __init__(self, session: Session, action: str, motive: Motive, *, by_gang: bool) -> None:
        self.session = session
        self.action = action
        self.motive = motive
        self.by_gang = by_gang
        self._switch = VICTIM_SWITCHES[motive]
        self._may_break: bool = session.argument(action, "allowWholeBundle", True)
        gang = session.tiers.named("gang")
        gang_guards = gang is not None and gang.config.switches.get(self._switch, True)
        self.keeps_gangs_whole = by_gang or (gang_guards and session.switches.whole_gang_eviction)
        self._ruled_out: set[Hashable] = set()
        self._judges_left: dict[Hashable, dict[str, list[VictimJudge]]] = {}
        """For each bid and tier that `candidates` has seen: by node, who counts where some judges are overruled."""
        self._lenders: list[QueueState] = []
        self._lenders_as_of: object = None

    @cached_property
    def tiers(self) -> list[list[VictimJudge]]:
        """The judges of each tier that has any. The gang actions hear a fixed few, whatever their switches."""
        found = self.session.tiers.by_tier("offers", "" if self.by_gang else self._switch)
        heard = (
            [j for j in tier if self.motive in j.judges and (j.judges_gang_actions or not self.by_gang)]
            for tier in found
        )
        return [tier for tier in heard if tier]

    @cached_property
    def _vetoes(self) -> list[VictimJudge]:
        return [judge for judge in self.session.tiers.having("protects", self._switch) if self.motive in judge.judges]

    def might_evict(self) -> bool:
        """False if it is plain that no job would find a victim."""
        return bool(self.tiers) and (self.motive != "reclaim" or bool(self.lenders()))

    def may_bid(self, task: Task) -> bool:
        """The gang actions do not read a pod's preemptionPolicy."""
        return task.pod.shape.may_preempt or self.by_gang

    def is_entitled(self, job: Job, task: Task) -> bool:
        """Whether the job's queue may take back room for this task. Preemption needs no such right."""
        return self.motive != "reclaim" or self.session.tiers.may_reclaim(job.queue, task.pod.shape.footprint)

    def bundle(self, bid: Bid, task: Task, tier: int, *, roughly: bool = False) -> Bundle | None:
        """What must go if this pod does, if this tier offers it and nothing protects it.

        `roughly` leaves out what is judged pod by pod, so that the answer holds for all like jobs.
        """
        job = self.session.job(task.job)
        if task.pod.uid in job.evicted or not self._may_touch(bid, job):
            return None
        unit = job.going_with(task) if self.keeps_gangs_whole else (task,)
        breaks = not job.has_minimum(without=unit)
        whole = breaks and self.keeps_gangs_whole
        if breaks and not self._may_break_gang(bid, job, tier):
            return None
        tasks = self._whole_gang(bid, job, task) if whole else tuple(unit)
        if not tasks or (bid.task.best_effort and not task.best_effort):
            return None
        if not roughly and not self._are_available(tasks):
            return None
        offered_by = self.offered_by(bid, tasks, tier, roughly=roughly)
        return Bundle(job, tasks, breaks, whole, offered_by) if offered_by else None

    def offered_by(self, bid: Bid, tasks: Sequence[Task], tier: int, *, roughly: bool = False) -> str:
        """The tier's plugins if all of them offer these victims and no plugin vetoes; else nothing."""

        def heard(judge: VictimJudge) -> bool:
            return not (roughly and judge.judges_each_pod)

        judges = self.tiers[tier]
        if self._judges_left and not roughly and tasks[0].job != bid.job.key:
            judges = self._judges_left.get(_bid_key(bid, tier), {}).get(tasks[0].node, judges)
        offered = all(j.offers(bid, tasks) for j in judges if heard(j) and not (self.by_gang and j.name == "gang"))
        if not offered or any(judge.protects(bid, tasks) for judge in self._vetoes if heard(judge)):
            return ""
        return " and ".join(judge.name for judge in judges)

    def _may_touch(self, bid: Bid, job: Job) -> bool:
        if job.record.group is None:
            return False
        if job.marks.kept and not job.started:
            return False  # Others were evicted to complete its minimum, and would have gone in vain.
        if job.awaiting and job.was_cut_short:
            return False  # It is whole again in a moment, and a refused eviction would leave it broken.
        if self.by_gang and self.motive == "preempt" and job.priority >= bid.job.priority:
            return False
        return not self.by_gang or is_true(job.group.annotations.get(PREEMPTABLE), default=True)

    def _may_break_gang(self, bid: Bid, job: Job, tier: int) -> bool:
        """The gang plugin counts pipelined pods, but those of another job do not stand in for its running ones."""
        if job.awaiting and job is not bid.job and not self.by_gang:
            return self._may_break and not any(judge.name == "gang" for judge in self.tiers[tier])
        return self._may_break

    def _whole_gang(self, bid: Bid, job: Job, first: Task) -> tuple[Task, ...]:
        counts = job.record.counts
        if job is bid.job or job.placed or counts[State.HELD] or counts[State.BINDING]:
            return ()
        others = sorted((task for task in running(job) if task is not first), key=lambda task: task.pod.name)
        if others and self.motive == "preempt" and job.priority >= bid.job.priority:
            return ()
        return (first, *others)

    def _are_available(self, tasks: Sequence[Task]) -> bool:
        """As in Volcano, reclaim leaves pods that are still starting. They go only with a member that runs."""
        if self.action == "reclaim" and not any(task.state is State.RUNNING for task in tasks):
            return False
        return all(map(self._is_available, tasks))

    def _is_available(self, task: Task) -> bool:
        refused = task.setback is not None and not self.session.has_come(task.setback.retry_at)
        return is_preemptable(task) and not refused

    def candidates(self, bid: Bid, tier: int) -> list[Task]:
        """Every pod that might be a victim, in no particular order. Like jobs are ruled out together."""
        found: list[Task] = []
        # Preemption does not look at queues, so one verdict serves like jobs in all of them.
        general = self.motive == "preempt" and not (bid.job.seated or bid.job.allocated)
        bidder = (self.session.cohort_of(bid.job), bid.task.likeness, tier) if general else None
        for queue in self._queues(bid):
            for kind, cohort in queue.load.running.items():
                if bidder and (bidder, kind) in self._ruled_out:
                    continue
                has_candidates = self._gather(bid, cohort, tier, found)
                if bidder and not has_candidates:
                    self._ruled_out.add((bidder, kind))
        if more := self._offered_by_overruling(bid, tier, found):
            return list({task.pod.uid: task for task in (*found, *more)}.values())
        return found

    def _offered_by_overruling(self, bid: Bid, tier: int, agreed: list[Task]) -> list[Task]:
        """The candidates on nodes where some of the tier's judges do not count, which is noted for `offered_by`."""
        session, judges, queues = self.session, self.tiers[tier], self._queues(bid)
        key, table = _bid_key(bid, tier), session.room.table
        self._judges_left.pop(key, None)
        found: list[Task] = []
        # In the gang actions gang allows everybody, which leaves too few to disagree.
        for node in () if self.by_gang else contested_nodes(session, bid, judges, queues, agreed) & table.rows.keys():
            on_node = table.loads[table.rows[node]].tasks.values()
            tasks = [
                task for task in on_node if self._is_candidate(bid, task) and session.job(task.job).queue in queues
            ]
            if left := judges_left(bid, judges, tasks):
                self._judges_left.setdefault(key, {})[node] = left
                found += tasks
        return found

    def _is_candidate(self, bid: Bid, task: Task) -> bool:
        runs = task.state in EVICTABLE and task.pod.uid not in self.session.evicted
        return runs and task.job not in ("", bid.job.key) and is_preemptable(task)

    def _gather(self, bid: Bid, cohort: Cohort, tier: int, found: list[Task]) -> bool:
        """Add a cohort's candidates. False if its jobs, as the session found them, have none."""
        for _, key in cohort:
            job = self.session.job(key)
            if job is bid.job:
                continue
            if self._might_give(bid, job, tier):
                found += (task for task in running(job) if is_preemptable(task))
            elif not (job.evicted or job.seated):
                return False
        return True

    def _might_give(self, bid: Bid, job: Job, tier: int) -> bool:
        kinds: dict[object, Task] = {}
        for task in running(job):
            kinds.setdefault((task.pod.shape.key, task.pod.role, job.subgroup_of(task)), task)
        return any(self.bundle(bid, task, tier, roughly=True) for task in kinds.values())

    def _queues(self, bid: Bid) -> list[QueueState]:
        if self.motive == "preempt":
            return [bid.job.queue]
        return [queue for queue in self.lenders() if queue is not bid.job.queue]

    def lenders(self) -> list[QueueState]:
        """The queues that reclaim could take anything from."""
        session = self.session
        state = (len(session.commands), session.ledger.supposed)
        if self._lenders_as_of != state:
            judges: list[Lender] = session.tiers.having("may_lend", self._switch)
            queues = [q for q in session.ledger.queues.values() if q.load.running and q.spec.reclaimable and q.exists]
            self._lenders = [q for q in queues if all(judge.may_lend(q) for judge in judges)]
            self._lenders_as_of = state
        return self._lenders


def _bid_key(bid: Bid, tier: int) -> Hashable:
    return (bid.job.key, bid.task.likeness, tier)


class VictimOrder:
    """Sort keys under which the pod that should go first is the greatest."""

    def __init__(self, session: Session, claimant: Job) -> None:
        self._session = session
        self._claimant = claimant
        self._jobs: dict[str, tuple[Any, ...]] = {}

    def nearness(self, queue: QueueState) -> int:
        return queue.common_depth(self._claimant.queue)

    def __call__(self, task: Task) -> tuple[Any, ...]:
        tiers = self._session.tiers
        if task.job not in self._jobs:
            job = self._session.job(task.job)
            self._jobs[task.job] = (self.nearness(job.queue), tiers.queue_rank(job.queue), tiers.plugin_rank(job))
        last = leads(task) and self._session.job(task.job).members > 1
        return (not last, self._jobs[task.job], tiers.task_rank(task), task.pod.namespace)


def running(job: Job) -> Iterator[Task]:
    """Its pods that are on nodes and not yet chosen as victims."""
    return (t for uid, t in job.record.tasks.items() if t.state in EVICTABLE and uid not in job.evicted)
