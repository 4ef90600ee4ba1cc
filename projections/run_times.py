"""How long jobs run, learned from the like jobs that ran before them."""

import re
from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from math import prod
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ..events.batch import PodGroup
from ..events.memory import JobProfile, OpenRun, PastRuns, RunTimeMemory
from ..events.time import MINUTE, SECOND, Millis
from .jobs import JobRecord
from .tasks import ALLOCATED, CHARGED, State, declared_runtime

RUNS_KEPT = 64
"""For each profile. A job that has run long is predicted from the longer ones among them."""
RUNS_AVERAGED = 3
MOST_PROFILES = 8192
"""Beyond this, the one that has gone longest without a run is forgotten."""

_ANY_JOB = JobProfile()
_GENERATED = re.compile(r"\b(?:(?=[a-f]*[0-9])[0-9a-f]{4,}|[bcdfghjklmnpqrstvwxz2456789]{5,10})\b|[0-9]+")
"""A hash, a piece of a UID, a suffix in the alphabet of `generateName`, or a number."""


class Prediction(NamedTuple):
    length: Millis
    """From the job's start to its end."""
    basis: Literal["learned", "declared", "overrun", "guess"]
    """`overrun`: the job has outlasted every like job, so the longest of those is doubled until it is enough.
    `guess`: it runs and there is no like job, so a minute is doubled in the same way."""
    like: JobProfile | None = None
    runs: tuple[Millis, ...] = ()
    """The runs that it rests on, the latest first."""

    @property
    def good_for(self) -> Millis:
        """Once the job has run for so long, it is predicted anew."""
        if self.basis in ("overrun", "guess"):
            return -(-2 * self.length // 3)
        return min((self.length, *self.runs))


@lru_cache(maxsize=4096)
def name_pattern(name: str) -> str:
    """The name without the parts that differ from one run to the next: `train-*` for `train-0042`."""
    return _GENERATED.sub("*", name)


def family_of(group: PodGroup) -> str:
    """The kind of a job's owner and the pattern of its name, as in `PyTorchJob/train-*`."""
    owner = group.owner
    return group.family or (f"{owner.kind}/{name_pattern(owner.name)}" if owner else name_pattern(group.name))


def traits_of(job: JobRecord) -> Hashable:
    """What a job has in common with the jobs most like it, as far as that shows before it has pods."""
    group = job.group
    return group and (group.namespace, family_of(group), job.quorum, *(job.min_resources or {}).items())


def profile_of(job: JobRecord) -> JobProfile:
    """All that is known of a job to compare it by. Before it has pods, that is only what its group says."""
    group = job.group
    assert group is not None
    pods = [task.pod for task in job.tasks.values() if task.state in CHARGED]
    shapes = {pod.shape.key: pod.shape for pod in pods}.values()
    declared = {declared_runtime(pod, group) for pod in pods} or {declared_runtime(None, group)}
    amounts = job.min_resources.items() if job.min_resources else (i for s in shapes for i in s.requests.items())
    return JobProfile(
        namespace=group.namespace,
        family=family_of(group),
        images=tuple(sorted({_tagged(image) for shape in shapes for image in shape.images})),
        pods=job.quorum,
        resources=tuple(sorted(set(amounts))),
        declared=None if None in declared else max(filter(None, declared), default=0),
    )


def _tagged(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"


@lru_cache(maxsize=MOST_PROFILES)
def _like_jobs(job: JobProfile) -> tuple[JobProfile, ...]:
    """The sets of jobs that this one is predicted from, the closest first.

    Whoever declares another time expects another run, so a job that declares one learns from no such job.
    """
    namespace, family, images, pods, resources = job.namespace, job.family, job.images, job.pods, job.resources
    if job.declared is not None:
        by_name = JobProfile(namespace, family, declared=job.declared)
        by_image = JobProfile(namespace, images=images, declared=job.declared)
        return (job, by_name, by_image, replace(job, declared=None)) if images else (by_name,)
    by_names = (JobProfile(namespace, family, pods=pods, resources=resources), JobProfile(namespace, family))
    by_images = (
        JobProfile(namespace, images=images, pods=pods, resources=resources),
        JobProfile(namespace, images=images),
        JobProfile(images=images, pods=pods, resources=resources),
    )
    return (job, *by_names, *by_images) if images else by_names


@lru_cache(maxsize=MOST_PROFILES)
def _memberships(job: JobProfile) -> tuple[JobProfile, ...]:
    """The sets of jobs that this one's run counts in."""
    undeclared = replace(job, declared=None)
    if job == undeclared:
        return _like_jobs(job)
    # Until it has pods, the next job of its family cannot be told from one that declares nothing.
    by_name = _like_jobs(replace(undeclared, images=()))
    return (*(like for like in _like_jobs(job) if like != undeclared), *by_name, _declarers(job))


def _declarers(job: JobProfile) -> JobProfile:
    """The jobs of this one's family that declared a time, whichever it was."""
    return JobProfile(job.namespace, job.family, declared=0)


def sources_of(job: JobProfile, prediction: Prediction | None) -> tuple[str | JobProfile, ...]:
    """Where a run would have to be learned to change this prediction, in the terms of `RunTimes.take_revised`."""
    if prediction and prediction.basis == "learned" and prediction.like and prediction.like.namespace:
        return (job.namespace,)
    sets = _like_jobs(job) if prediction else (*_like_jobs(job), _ANY_JOB)
    return tuple({like.namespace or like for like in sets})


class RunTimes:
    """A run lasts from when a job has its minimum until none of its pods runs or waits.

    A run that an eviction or a lost node cut short teaches nothing.
    """

    def __init__(self) -> None:
        self._revised: set[str | JobProfile] = set()
        self._past: dict[JobProfile, deque[int]] = {}
        """Seconds, the latest first. The profile that has gone longest without a run comes first."""
        self._open: dict[str, OpenRun] = {}
        self._waiting: dict[str, JobProfile] = {}
        self._predictions: dict[JobProfile, Prediction | None] = {}
        """A memo for jobs that have not started."""

    def see(self, job: JobRecord, now: Millis, *, reliable: bool) -> None:
        """Follow a job that an entry has touched. Without `reliable`, a run that ends now is not learned."""
        key = job.key
        self._waiting.pop(key, None)
        run = self._open.get(key)
        if run is None:
            if job.group and job.allocated_count and job.ready_count >= job.quorum:
                bound = (task.pod.scheduled or now for task in job.tasks.values() if task.state in ALLOCATED)
                self._open[key] = OpenRun(key, min(now, *bound), profile_of(job))
        elif not job.allocated_count and not (job.pending and job.counts[State.SUCCEEDED]):
            del self._open[key]
            if reliable and not (job.pending or job.state.evicted or run.lost_node):
                self._learn(run.like, now - run.since)

    def lose_node(self, jobs: Iterable[str]) -> None:
        for key in self._open.keys() & set(jobs):
            self._open[key] = replace(self._open[key], lost_node=True)

    def started(self, job: JobRecord) -> Millis | None:
        run = self._open.get(job.key)
        return run.since if run else None

    def profile(self, job: JobRecord) -> JobProfile:
        if run := self._open.get(job.key):
            return run.like
        return self._waiting.get(job.key) or self._waiting.setdefault(job.key, profile_of(job))

    def predict(self, job: JobRecord, now: Millis) -> Prediction | None:
        """The geometric mean of the latest like runs that were longer than this one is so far.

        A declared time bounds it. None if the job has overrun that, or if there is nothing to go by.
        """
        if job.group is None:
            return None
        if run := self._open.get(job.key):
            return self._predict(run.like, now - run.since, running=True)
        like = self.profile(job)
        if like not in self._predictions:
            self._predictions[like] = self._predict(like, 0, running=False)
        return self._predictions[like]

    def remainder(self, job: JobRecord, now: Millis) -> Millis | None:
        """How much longer the job is expected to run, or for one that waits, how long in all."""
        prediction, since = self.predict(job, now), self.started(job)
        return None if prediction is None else prediction.length - (0 if since is None else now - since)

    def never_declare(self, job: JobRecord) -> bool:
        """Whether jobs of this one's family have run, and none of them declared a time."""
        like = self.profile(job)
        return JobProfile(like.namespace, like.family) in self._past and _declarers(like) not in self._past

    def longer_runs(self, job: JobProfile, elapsed: Millis, most: int) -> tuple[JobProfile | None, tuple[Millis, ...]]:
        """The closest profile that has runs longer than `elapsed`, and the latest of those runs."""
        seconds = elapsed // SECOND
        for like, past in self._known(job):
            if runs := tuple(islice((run * SECOND for run in past if run > seconds), most)):
                return like, runs
        return None, ()

    def latest_runs(self) -> list[Millis]:
        """One run of each family of jobs."""
        return [
            past[0] * SECOND
            for like, past in self._past.items()
            if like.family and like == JobProfile(like.namespace, like.family)
        ]

    def take_revised(self) -> set[str | JobProfile]:
        """The namespaces, and the profiles that span them, whose runs have changed since the last call."""
        revised, self._revised = self._revised, set()
        return revised

    def save(self) -> RunTimeMemory:
        return RunTimeMemory(
            past=tuple(PastRuns(like, tuple(seconds)) for like, seconds in self._past.items()),
            running=tuple(run for _, run in sorted(self._open.items())),
        )

    def load(self, memory: RunTimeMemory) -> None:
        self._past = {each.like: deque(each.seconds, RUNS_KEPT) for each in memory.past}
        self._open = {run.job: run for run in memory.running}
        self._predictions.clear()

    def _known(self, job: JobProfile) -> Iterator[tuple[JobProfile, deque[int]]]:
        """Jobs of other names say less about this one, so it takes several of them."""
        known = ((like, self._past.get(like)) for like in _like_jobs(job))
        return ((like, past) for like, past in known if past and (like.family or len(past) >= RUNS_AVERAGED))

    def _predict(self, job: JobProfile, elapsed: Millis, *, running: bool) -> Prediction | None:
        declared = job.declared
        if declared is not None and declared <= elapsed:
            return None
        like, runs = self.longer_runs(job, elapsed, RUNS_AVERAGED)
        if runs:
            length = _geometric_mean(runs if declared is None else (min(run, declared) for run in runs))
            return Prediction(length, "learned", like, runs)
        if declared is not None:
            return Prediction(declared, "declared")
        for like, past in self._known(job):
            longest = max(past) * SECOND
            return Prediction(_doubled(longest, elapsed), "overrun", like, (longest,))
        # A cluster whose jobs have never been seen to end gives no ground to suppose that this one will.
        if running and len(self._past.get(_ANY_JOB, ())) >= RUNS_AVERAGED:
            return Prediction(_doubled(MINUTE, elapsed), "guess")
        return None

    def _learn(self, job: JobProfile, length: Millis) -> None:
        seconds = max(-(-length // SECOND), 1)
        for like in (*_memberships(job), _ANY_JOB):
            past = self._past[like] = self._past.pop(like, deque(maxlen=RUNS_KEPT))
            past.appendleft(seconds)
            self._revised.add(like.namespace or like)
        while len(self._past) > MOST_PROFILES:
            del self._past[like := next(iter(self._past))]
            self._revised.add(like.namespace or like)
        self._predictions.clear()


def _doubled(length: Millis, elapsed: Millis) -> Millis:
    """The length, doubled until it leaves the job at least half as long again as it has run."""
    return length << (3 * elapsed // (2 * length)).bit_length()


def _geometric_mean(values: Iterable[int]) -> int:
    """Rounded down, by Newton's method, since floating point need not agree from one machine to the next."""
    factors = list(values)
    product, count, root = prod(factors), len(factors), sum(factors) // len(factors)
    while (better := ((count - 1) * root + product // root ** (count - 1)) // count) < root:
        root = better
    return root
