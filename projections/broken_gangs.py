"""The gangs that run below their minimum, and since when."""

from ..events.time import Millis
from .jobs import JobRecord
from .tasks import State


class BrokenGangs:
    """A gang of which a pod has succeeded is finishing. It never counts as broken, even once that pod is deleted."""

    def __init__(self) -> None:
        self.since: dict[str, Millis] = {}
        self.finishing: set[str] = set()

    def see(self, job: JobRecord, now: Millis) -> None:
        key, counts = job.key, job.counts
        if job.group is None or not (counts[State.BOUND] or counts[State.RUNNING]):
            self.finishing.discard(key)
            self.since.pop(key, None)
            return
        if counts[State.SUCCEEDED]:
            self.finishing.add(key)
        if key in self.finishing or _is_whole(job):
            self.since.pop(key, None)
        else:
            self.since.setdefault(key, now)


def _is_whole(job: JobRecord) -> bool:
    group = job.group
    if group is None or job.ready_count < group.min_member:
        return False
    if group.subgroups and job.ready_count < sum(policy.size * policy.min_groups for policy in group.subgroups):
        return False
    roles = group.min_roles
    return sum(roles.values()) > group.min_member or all(job.ready_roles[role] >= n for role, n in roles.items())
