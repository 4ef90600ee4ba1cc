"""Admit a job only if its minResources fit its namespace's ResourceQuotas."""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from ....events.cluster import Quota
from ....events.quantity import UNIT
from ....events.reasons import Cause, Reason
from ....events.resources import Resources, accumulate, add_up, excess
from ....projections.jobs import JobRecord
from ..framework.limits import shortfall
from ..framework.plugin import Plugin, Reads
from ..framework.verdicts import Application


class ResourceQuotas(Plugin):
    name = "resourcequota"
    reads = Reads.SIGNATURES

    @cached_property
    def _quotas(self) -> dict[str, list[Quota]]:
        by_namespace: dict[str, list[Quota]] = {}
        for _, quota in sorted(self.session.cache.of(Quota).items()):
            by_namespace.setdefault(quota.namespace, []).append(quota)
        return by_namespace

    @cached_property
    def _coming(self) -> dict[str, Resources]:
        """By namespace, what admitted jobs are about to use. A quota shows it only once they have pods."""
        coming: dict[str, Resources] = {}
        for record in self._admitted_earlier():
            if record.group:
                accumulate(coming.setdefault(record.group.namespace, {}), _uncounted(record))
        return coming

    @cached_property
    def _counted(self) -> dict[str, int]:
        """How many of each queue's admissions in this session are in `_coming`."""
        return {}

    def _admitted_earlier(self) -> Iterator[JobRecord]:
        cache = self.session.cache
        for load in cache.queues.loads.values():
            for members in load.waiting.values():
                first = cache.jobs[members[0][1]]
                if first.phase == "Inqueue" and not first.state.stuck and len(first.tasks) < first.min_member:
                    yield from (cache.jobs[key] for _, key in members)

    def vote(self, application: Application) -> Reason | Literal[True]:
        job = application.job
        quotas = self._quotas.get(job.group.namespace)
        if not quotas:
            return True
        for queue, admitted in self.session.admitted.items():
            for other in admitted[self._counted.get(queue, 0) :]:
                accumulate(self._coming.setdefault(other.group.namespace, {}), _uncounted(other.record))
            self._counted[queue] = len(admitted)
        wanted, coming = _uncounted(job.record), self._coming.get(job.group.namespace, {})
        for quota in quotas:
            if short := shortfall(wanted, quota.hard, quota.used, coming):
                return Reason(Cause.QUOTA, subject=quota.name, shortfall=short)
        return True


def _uncounted(job: JobRecord) -> Resources:
    """The job's minResources, less what its pods already count for in the quota."""
    shapes = [task.pod.shape for task in job.tasks.values() if not task.pod.finished]
    used = add_up(shape.footprint for shape in shapes)
    used |= {f"requests.{name}": amount for name, amount in used.items()}
    used |= {f"limits.{name}": amount for name, amount in add_up(shape.limits for shape in shapes).items()}
    used["count/pods"] = len(job.tasks) * UNIT
    return excess((job.group and job.group.min_resources) or {}, used)
