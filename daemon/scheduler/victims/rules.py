"""Who may be evicted for whom: the tiers offer victims, protections veto them, and gangs go whole."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from ....events.annotations import PREEMPTABLE
from ....projections.queues import Cohort
from ....projections.tasks import EVICTABLE, State, Task
from ..framework.hooks import GANG_ACTION_OFFERS, LENDING, OFFERS, VETOES, Lender, VictimFilter
from ..framework.job import Job
from ..framework.queues import QueueState
from ..framework.session import Session
from ..framework.verdicts import EvictionKind, Preemptor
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
    kind: EvictionKind = "reclaim" if action.endswith("reclaim") else "preempt"
    preemptor = Preemptor(
        kind, claimant, min(claimant.unplaced(), key=lambda task: task.pod.name, default=claimant.stand_in())
    )
    judges = session.tiers.having(VETOES[kind])
    vetoed = any(
        judge.protects(preemptor, victims)
        for judge in judges
        if judge.reads_each_victim and kind in judge.filters_victims_of
    )
    return vetoed or not all(map(is_preemptable, victims))


class Rules:
    """The rules of one action in one session."""

    def __init__(self, session: Session, action: str, kind: EvictionKind, *, by_gang: bool) -> None:
        self.session = session
        self.action = action
        self.kind = kind
        self.by_gang = by_gang
        self._switch = OFFERS[kind].switch
        self._may_break: bool = session.argument(action, "allowWholeBundle", True)
        gang = session.tiers.named("gang")
        gang_guards = gang is not None and gang.config.switches.get(self._switch, True)
        self.keeps_gangs_whole = by_gang or (gang_guards and session.switches.whole_gang_eviction)
        self._ruled_out: set[Hashable] = set()
        self._judges_left: dict[Hashable, dict[str, list[VictimFilter]]] = {}
        """For each preemptor and tier that `candidates` has seen: by node, who counts where some are overruled."""
        self._lenders: list[QueueState] = []
        self._lenders_as_of: object = None

    @cached_property
    def tiers(self) -> list[list[VictimFilter]]:
        """The judges of each tier that has any. The gang actions hear a fixed few, whatever their switches."""
        found = self.session.tiers.by_tier(GANG_ACTION_OFFERS if self.by_gang else OFFERS[self.kind])
        heard = (
            [j for j in tier if self.kind in j.filters_victims_of and (j.filters_gang_actions or not self.by_gang)]
            for tier in found
        )
        return [tier for tier in heard if tier]

    @cached_property
    def _vetoes(self) -> list[VictimFilter]:
        return [
            judge for judge in self.session.tiers.having(VETOES[self.kind]) if self.kind in judge.filters_victims_of
        ]

    def might_evict(self) -> bool:
        """False if it is plain that no job would find a victim."""
        return bool(self.tiers) and (self.kind != "reclaim" or bool(self.lenders()))

    def may_preempt(self, task: Task) -> bool:
        """The gang actions do not read a pod's preemptionPolicy."""
        return task.pod.shape.may_preempt or self.by_gang

    def is_entitled(self, job: Job, task: Task) -> bool:
        """Whether the job's queue may take back room for this task. Preemption needs no such right."""
        return self.kind != "reclaim" or self.session.tiers.may_reclaim(job.queue, task.pod.shape.footprint)

    def bundle(self, preemptor: Preemptor, task: Task, tier: int, *, roughly: bool = False) -> Bundle | None:
        """What must go if this pod does, if this tier offers it and nothing protects it.

        `roughly` leaves out what is judged pod by pod, so that the answer holds for all like jobs.
        """
        job = self.session.job(task.job)
        if task.pod.uid in job.evicted or not self._may_touch(preemptor, job):
            return None
        unit = job.going_with(task) if self.keeps_gangs_whole else (task,)
        breaks = not job.has_minimum(without=unit)
        whole = breaks and self.keeps_gangs_whole
        if breaks and not self._may_break_gang(preemptor, job, tier):
            return None
        tasks = self._whole_gang(preemptor, job, task) if whole else tuple(unit)
        if not tasks or (preemptor.task.best_effort and not task.best_effort):
            return None
        if not roughly and not self._are_available(tasks):
            return None
        offered_by = self.offered_by(preemptor, tasks, tier, roughly=roughly)
        return Bundle(job, tasks, breaks, whole, offered_by) if offered_by else None

    def offered_by(self, preemptor: Preemptor, tasks: Sequence[Task], tier: int, *, roughly: bool = False) -> str:
        """The tier's plugins if all of them offer these victims and no plugin vetoes; else nothing."""

        def heard(judge: VictimFilter) -> bool:
            return not (roughly and judge.reads_each_victim)

        judges = self.tiers[tier]
        if self._judges_left and not roughly and tasks[0].job != preemptor.job.key:
            judges = self._judges_left.get(_preemptor_key(preemptor, tier), {}).get(tasks[0].node, judges)
        offered = all(
            j.offers(preemptor, tasks) for j in judges if heard(j) and not (self.by_gang and j.name == "gang")
        )
        if not offered or any(judge.protects(preemptor, tasks) for judge in self._vetoes if heard(judge)):
            return ""
        return " and ".join(judge.name for judge in judges)

    def _may_touch(self, preemptor: Preemptor, job: Job) -> bool:
        if job.record.group is None:
            return False
        if job.marks.nomination and not job.started:
            return False  # Others were evicted to complete its minimum, and would have gone in vain.
        if job.awaiting and job.partially_bound:
            return False  # It is whole again in a moment, and a refused eviction would leave it broken.
        if self.by_gang and self.kind == "preempt" and job.priority >= preemptor.job.priority:
            return False
        return not self.by_gang or is_true(job.group.annotations.get(PREEMPTABLE), default=True)

    def _may_break_gang(self, preemptor: Preemptor, job: Job, tier: int) -> bool:
        """The gang plugin counts pipelined pods, but those of another job do not stand in for its running ones."""
        if job.awaiting and job is not preemptor.job and not self.by_gang:
            return self._may_break and not any(judge.name == "gang" for judge in self.tiers[tier])
        return self._may_break

    def _whole_gang(self, preemptor: Preemptor, job: Job, first: Task) -> tuple[Task, ...]:
        counts = job.record.counts
        if job is preemptor.job or job.placed or counts[State.HELD] or counts[State.BINDING]:
            return ()
        others = sorted((task for task in running(job) if task is not first), key=lambda task: task.pod.name)
        if others and self.kind == "preempt" and job.priority >= preemptor.job.priority:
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

    def candidates(self, preemptor: Preemptor, tier: int) -> list[Task]:
        """Every pod that might be a victim, in no particular order. Like jobs are ruled out together."""
        found: list[Task] = []
        # Preemption does not look at queues, so one verdict serves like jobs in all of them.
        general = self.kind == "preempt" and not (preemptor.job.placements or preemptor.job.allocated)
        preemptor_key = (self.session.signature_of(preemptor.job), preemptor.task.signature, tier) if general else None
        for queue in self._queues(preemptor):
            for kind, cohort in queue.load.running.items():
                if preemptor_key and (preemptor_key, kind) in self._ruled_out:
                    continue
                has_candidates = self._gather(preemptor, cohort, tier, found)
                if preemptor_key and not has_candidates:
                    self._ruled_out.add((preemptor_key, kind))
        if more := self._offered_by_overruling(preemptor, tier, found):
            return list({task.pod.uid: task for task in (*found, *more)}.values())
        return found

    def _offered_by_overruling(self, preemptor: Preemptor, tier: int, agreed: list[Task]) -> list[Task]:
        """The candidates on nodes where some of the tier's judges do not count, which is noted for `offered_by`."""
        session, judges, queues = self.session, self.tiers[tier], self._queues(preemptor)
        key, table = _preemptor_key(preemptor, tier), session.capacity.table
        self._judges_left.pop(key, None)
        found: list[Task] = []
        # In the gang actions gang allows everybody, which leaves too few to disagree.
        for node in (
            () if self.by_gang else contested_nodes(session, preemptor, judges, queues, agreed) & table.rows.keys()
        ):
            on_node = table.loads[table.rows[node]].tasks.values()
            tasks = [
                task
                for task in on_node
                if self._is_candidate(preemptor, task) and session.job(task.job).queue in queues
            ]
            if left := judges_left(preemptor, judges, tasks):
                self._judges_left.setdefault(key, {})[node] = left
                found += tasks
        return found

    def _is_candidate(self, preemptor: Preemptor, task: Task) -> bool:
        runs = task.state in EVICTABLE and task.pod.uid not in self.session.evicted
        return runs and task.job not in ("", preemptor.job.key) and is_preemptable(task)

    def _gather(self, preemptor: Preemptor, cohort: Cohort, tier: int, found: list[Task]) -> bool:
        """Add a cohort's candidates. False if its jobs, as the session found them, have none."""
        for _, key in cohort:
            job = self.session.job(key)
            if job is preemptor.job:
                continue
            if self._might_give(preemptor, job, tier):
                found += (task for task in running(job) if is_preemptable(task))
            elif not (job.evicted or job.placements):
                return False
        return True

    def _might_give(self, preemptor: Preemptor, job: Job, tier: int) -> bool:
        kinds: dict[object, Task] = {}
        for task in running(job):
            kinds.setdefault((task.pod.shape.key, task.pod.role, job.subgroup_of(task)), task)
        return any(self.bundle(preemptor, task, tier, roughly=True) for task in kinds.values())

    def _queues(self, preemptor: Preemptor) -> list[QueueState]:
        if self.kind == "preempt":
            return [preemptor.job.queue]
        return [queue for queue in self.lenders() if queue is not preemptor.job.queue]

    def lenders(self) -> list[QueueState]:
        """The queues that reclaim could take anything from."""
        session = self.session
        state = (len(session.commands), session.ledger.supposed)
        if self._lenders_as_of != state:
            judges: list[Lender] = session.tiers.having(LENDING)
            queues = [q for q in session.ledger.queues.values() if q.load.running and q.spec.reclaimable and q.exists]
            self._lenders = [q for q in queues if all(judge.may_lend(q) for judge in judges)]
            self._lenders_as_of = state
        return self._lenders


def _preemptor_key(preemptor: Preemptor, tier: int) -> Hashable:
    return (preemptor.job.key, preemptor.task.signature, tier)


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
