"""What the record does not say, and the what-if must assume."""

from bisect import bisect_right
from collections.abc import Hashable, Iterator

from ...events.time import SECOND, Millis
from ...projections.tasks import declared_runtime
from .lives import PodLife
from .timeline import Timeline

ASSUMPTIONS = {
    "runtime-of-like": "pods that had not ended run as long as the median of similar pods that ran longer",
    "runtime-declared": "pods that had not ended run for as long as they declare",
    "runtime-endless": "pods that had not ended, with no similar pod to go by, never end",
    "runtime-of-longest": "pods that ran longer before an eviction than after it need the longer time",
    "stop-time": "pods never seen to stop take as long as similar pods did, or 1s",
    "returns": "pods that have a controller, and were never evicted, come back at once if they are",
    "stand-in-pods": "jobs never admitted made no pods, and get equal ones that add up to their minResources",
    "lone-pods": "pods with no PodGroup are each a job of the default queue",
    "provision-time": "claims never provisioned take their class's median time, or 1s",
    "provision-never": "claims that had waited longer than their class's median are never provisioned",
    "other-scheduler": "pods that something else placed keep their nodes and times, even on a full node",
    "eviction-by-other": "pods that were deleted while running and came back count as evicted",
}


class Estimates:
    """Who each assumption was made for."""

    def __init__(self) -> None:
        self._subjects: dict[str, dict[str, None]] = {}

    def note(self, assumption: str, subject: str) -> None:
        self._subjects.setdefault(assumption, {})[subject] = None

    def __iter__(self) -> Iterator[tuple[str, list[str]]]:
        return ((name, list(self._subjects[name])) for name in ASSUMPTIONS if name in self._subjects)


class Durations:
    """Run times and stop times for pods that showed none, from the pods most like them."""

    def __init__(self, timeline: Timeline, estimates: Estimates) -> None:
        self._estimates = estimates
        self._runtimes: dict[Hashable, list[Millis]] = {}
        self._stop_times: dict[Hashable, list[Millis]] = {}
        for life in timeline.pods:
            if life.bound is not None and life.ended is not None and not life.first.finished:
                _add(self._runtimes, life, life.ended - life.bound)
            if life.stopping is not None and life.gone is not None:
                _add(self._stop_times, life, life.gone - life.stopping)
        for durations in (*self._runtimes.values(), *self._stop_times.values()):
            durations.sort()

    def runtime(self, life: PodLife, beyond: Millis) -> Millis | None:
        """Estimate the run time of a pod that is known to need longer than `beyond`. None means that it never ends."""
        assumption, runtime = "runtime-of-like", _median_beyond(self._runtimes, life, beyond)
        if runtime is None:
            assumption = "runtime-declared"
            runtime = declared_runtime(life.last, life.group.last if life.group else None)
        if runtime is None or runtime <= beyond:
            assumption, runtime = "runtime-endless", None
        self._estimates.note(assumption, life.last.key)
        return runtime

    def stop_time(self, life: PodLife, beyond: Millis) -> Millis:
        like = _median_beyond(self._stop_times, life, beyond)
        return max(SECOND, beyond + 1) if like is None else like


def _peer_keys(life: PodLife) -> tuple[Hashable, Hashable]:
    """Return the keys of the pods most like this one: those of its template in its job, and then in its queue."""
    pod, group = life.first, life.group
    return (pod.shape.key, pod.role, group), (pod.shape.key, pod.role, group.last.queue if group else None, "")


def _add(durations: dict[Hashable, list[Millis]], life: PodLife, duration: Millis) -> None:
    for key in _peer_keys(life):
        durations.setdefault(key, []).append(duration)


def _median_beyond(durations: dict[Hashable, list[Millis]], life: PodLife, beyond: Millis) -> Millis | None:
    for key in _peer_keys(life):
        known = durations.get(key, ())
        if longer := range(bisect_right(known, beyond), len(known)):
            return known[longer[(len(longer) - 1) // 2]]
    return None
