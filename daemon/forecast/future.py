"""The workload that follows from a cluster's state, if nothing more is submitted and each job runs as predicted."""

from collections.abc import Iterator, Sequence
from statistics import median_high

from msgspec.structs import replace

from ...adapters.fake.world import World
from ...events.batch import PodGroup
from ...events.commands import Admit
from ...events.events import Configured, Entry
from ...events.pods import Pod
from ...events.time import HOUR, Millis
from ...events.workload import Apply, Behaviour, PodSet, RecordedJob, RecordedPod, Step, Submit, Trigger, Workload
from ...projections.cache import Cache
from ...projections.history.words import job_name
from ...projections.jobs import JobRecord
from ...projections.tasks import declared_runtime
from ..intake import entries_for
from ..whatif.estimates import Estimates
from ..whatif.timeline import Timeline
from ..whatif.workload import workload_of

RUNS_CONSULTED = 8
"""A forecast takes the median of so many like runs. It is to be right in the middle, not quick to change."""
_FIRST_GUESS = HOUR
_SERVICES = ("ReplicaSet", "StatefulSet", "DaemonSet", "Deployment", "ReplicationController")


def name_of(job: JobRecord) -> str:
    """`NAMESPACE/NAME`, as the job was submitted."""
    group = job.group
    return f"{group.namespace}/{job_name(group)}" if group else next(iter(job.tasks.values())).pod.key


class Future:
    """`submitted` are Jobs, pods and whatever they need, all taken as sent at `at`."""

    def __init__(self, cache: Cache, at: Millis, submitted: Sequence[Step] = ()) -> None:
        self._cache = cache
        self._at = at
        self._usual = median_high(cache.run_times.latest_runs() or [_FIRST_GUESS])
        self._lengths: list[Millis] = []
        self.guessed: set[str] = set()
        """The jobs that have declared no run time, and have no like job to go by."""
        self.submitted: list[str] = []
        steps = [*self._present(), *self._newcomers(submitted)]
        self.workload = Workload(steps=tuple(steps), start=at)
        self.typical_run = median_high(self._lengths or [self._usual])

    def _present(self) -> Iterator[Step]:
        cache, timeline = self._cache, Timeline(self._cache, self._at)
        for life in timeline.groups:
            # A job that was admitted a moment ago has yet to make its pods, like one that was not.
            life.admitted = life.admitted if life.pods else None
        for step in workload_of(timeline, Estimates()).steps:
            if not isinstance(step, RecordedJob):
                yield step
            elif not step.pods or not all(recorded.pod.finished for recorded in step.pods):
                task = cache.tasks.get(step.pods[0].pod.uid) if step.pods else None
                job = cache.jobs.get(task.job if task else step.group.key if step.group else "")
                yield self._timed(step, job) if job and job.group else step

    def _timed(self, recorded_job: RecordedJob, job: JobRecord) -> RecordedJob:
        since = self._cache.run_times.started(job)
        elapsed = 0 if since is None else self._at - since
        length = self._length(job, elapsed)

        def timed(recorded: RecordedPod) -> RecordedPod:
            pod = recorded.pod
            ran = self._at - (pod.scheduled or self._at)
            runtime = None if length is None else ran + length - elapsed
            declared = declared_runtime(pod, job.group)
            if declared is not None and declared > ran:
                runtime = min(runtime or declared, declared)
            # The fake has no pods that are still pulling their images.
            pod = replace(pod, phase="Running") if pod.node and not pod.finished else pod
            return replace(recorded, pod=pod, behaviour=replace(recorded.behaviour, runtime=runtime))

        return replace(recorded_job, pods=tuple(map(timed, recorded_job.pods)), group_deletion=Trigger("ended"))

    def _length(self, job: JobRecord, elapsed: Millis, source: Cache | None = None) -> Millis | None:
        """How long the job runs in all, or None for a service. `source` is the cache that holds a job not yet sent."""
        like, owner = (source or self._cache).run_times.profile(job), job.group.owner if job.group else None
        declared = like.declared if like.declared is not None and like.declared > elapsed else None
        if declared is None and owner and owner.kind in _SERVICES:
            return None
        runs: Sequence[Millis] = ()
        if self._cache.policy.switches.learned_run_times:
            _, runs = self._cache.run_times.longer_runs(like, elapsed, RUNS_CONSULTED)
        if runs:
            length = min(median_high(runs), declared or max(runs))
        elif declared:
            length = declared
        else:
            self.guessed.add(name_of(job))
            length = max(2 * elapsed, self._usual)
        self._lengths.append(length)
        return length

    def _newcomers(self, submitted: Sequence[Step]) -> Iterator[Step]:
        """A run time that a manifest gives for simulations is kept."""
        steps = [replace(step, at=0) for step in submitted if isinstance(step, Apply | Submit)]
        if not steps:
            return
        sent = self._as_sent(steps)
        lengths = {name_of(job): self._length(job, 0, sent) for job in sent.jobs.values() if job.group}
        self.submitted = sorted(lengths)

        def timed(behaviour: Behaviour, name: str) -> Behaviour:
            if behaviour.runtime is None:
                return replace(behaviour, runtime=lengths.get(name))
            self.guessed.discard(name)
            return behaviour

        for step in steps:
            if isinstance(step, Submit):
                made, name = step.job, step.job.group.key
                if isinstance(made, PodSet):
                    yield replace(step, job=replace(made, behaviour=timed(made.behaviour, name)))
                else:
                    tasks = tuple(replace(task, behaviour=timed(task.behaviour, name)) for task in made.tasks)
                    yield replace(step, job=replace(made, tasks=tasks))
            elif (pod := sent.of(Pod).get(step.object.key)) and (job := sent.jobs.get(sent.tasks[pod.uid].job)):
                yield replace(step, behaviour=timed(step.behaviour, name_of(job)))
            else:
                yield step

    def _as_sent(self, steps: Sequence[Step]) -> Cache:
        """These objects alone, once their controllers have made their groups and pods."""
        policy = self._cache.policy
        world, cache = World(Workload(steps=tuple(steps), start=self._at), replace(policy.flags, shadow=False)), Cache()
        cache.apply(Entry("", self._at, [Configured(policy)]))
        for _ in ("the groups", "their pods"):
            for entry in entries_for(cache, world.take_news(), self._at):
                cache.apply(entry)
            waiting = (group for group in cache.of(PodGroup).values() if group.phase == "Pending")
            world.submit([Admit(job=group.key, uid=group.uid) for group in waiting])
        return cache
