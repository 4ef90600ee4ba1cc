"""Since when jobs have waited, as far as the cache and earlier scrapes tell."""

from weakref import WeakKeyDictionary

from ...events.time import Millis
from ...projections.cache import Cache
from ...projections.jobs import JobRecord
from ...projections.tasks import State


class Waits:
    def __init__(self) -> None:
        self._last_seen_running: WeakKeyDictionary[JobRecord, Millis] = WeakKeyDictionary()
        """The cache forgets that a job ever ran once its pods are gone."""

    def oldest(self, cache: Cache, now: Millis) -> dict[str, Millis]:
        """By queue, when the longest wait began."""
        oldest: dict[str, Millis] = {}
        for job in cache.jobs.values():
            if _runs(job):
                self._last_seen_running[job] = now
            if job.group and job.waits:
                oldest[job.queue] = min(oldest.get(job.queue, now), self._since(job))
        return oldest

    def _since(self, job: JobRecord) -> Millis:
        """As `tephra jobs` counts, nearly: the cache does not keep when a pod ended, but its successor comes soon."""
        ran_until = self._last_seen_running.get(job, 0)
        has_other_pods = len(job.tasks) > len(job.pending) + job.counts[State.HELD]
        if not (ran_until > job.created or job.marks.evicted or has_other_pods):
            return job.created
        oldest_pending = min((task.pod.created for task in job.pending.values()), default=0)
        if _runs(job):
            return oldest_pending
        return max(oldest_pending, ran_until) or job.admitted_at or job.created


def _runs(job: JobRecord) -> bool:
    return job.ready_count - job.counts[State.HELD] >= job.quorum
