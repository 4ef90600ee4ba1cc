"""Of the jobs of one priority, those that are expected to end soonest go first, and waiting makes up for length."""

from math import isqrt

from ....events.time import HOUR, Millis
from ..framework.job import Job
from ..framework.plugin import Duration, Plugin, Reads

_UNKNOWN = 4 * HOUR
"""A job with no declared or learned run time ranks as one of this length."""


class ShortestFirst(Plugin):
    """A job ranks as if it had been created later, by `handicap` times the square root of its hours.

    So only the jobs that come within that time can get ahead of it.
    """

    name = "shortest-first"
    reads = Reads.SIGNATURES
    defaults = {"handicap": Duration(10 * HOUR)}

    def job_rank(self, job: Job) -> Millis:
        handicap: Millis | None = self.argument("handicap")
        if job.record.group is None or job.record.allocated_count or handicap is None:
            return job.group.created
        return job.group.created + isqrt(handicap**2 * self._length(job) // HOUR)

    def _length(self, job: Job) -> Millis:
        session = self.session
        run_times = session.cache.run_times
        if session.switches.learned_run_times and (prediction := run_times.predict(job.record, session.now)):
            return prediction.length
        declared = run_times.profile(job.record).declared
        return _UNKNOWN if declared is None else declared
