"""Which job each pod belongs to, and the record of each job.

| The pod | Its job |
|---|---|
| Ours, and will never have a PodGroup | One of its own, with a group that is made up and admitted already |
| Names a PodGroup, and is ours or has a node | That group's, whether or not the group exists yet |
| Ours, and waits to be given a PodGroup | One of its own, which has no group and so cannot start |
| Any other | None |
"""

from ..events.batch import PodGroup
from ..events.pods import Pod
from ..events.policy import Flags
from .jobs import LONE, JobRecord


class Membership:
    """A job exists for as long as it has a group or a task. Whoever changes its record gets it from `touch`.

    After a change of `flags` or `groups_absent`, every group must be set again, and every pod's job asked for again.
    """

    def __init__(self, flags: Flags) -> None:
        self.flags = flags
        self.groups_absent = False
        """Whether the cluster was last found to serve no PodGroups."""
        self.had_groups = False
        """Whether the cluster has ever served PodGroups. If so, a pod that names one waits for it."""
        self.jobs: dict[str, JobRecord] = {}
        self.touched: dict[str, JobRecord] = {}
        """The jobs that may have changed since `take_touched`."""

    def see_groups_listed(self, *, absent: bool) -> None:
        self.groups_absent = absent
        self.had_groups |= not absent

    def job_of(self, pod: Pod) -> str:
        """The key of the pod's job, or the empty string if it belongs to none."""
        ours = pod.shape.scheduler in self.flags.scheduler_names
        if self._never_grouped(pod):
            return pod.key + LONE if ours else ""
        if pod.group and (ours or pod.node):
            return f"{pod.namespace}/{pod.group}"
        # A running pod that has no group yet belongs to no queue, and no session may move it.
        return pod.key + LONE if ours and not pod.node else ""

    def touch(self, key: str) -> JobRecord:
        """The record of a job that is about to change, which is made if there is none."""
        job = self.touched.get(key)
        if job is None:
            job = self.touched[key] = self.jobs.get(key) or self.jobs.setdefault(key, JobRecord(key))
        return job

    def set_group(self, key: str, group: PodGroup | None) -> None:
        self.touch(key).set_group(group, self.flags.default_queue)

    def group_lone_pods(self) -> None:
        """Bring the made-up group of each touched job that is one pod up to date with that pod."""
        for job in self.touched.values():
            if job.key.endswith(LONE):
                job.set_group(self._lone_group(job), self.flags.default_queue)

    def take_touched(self) -> list[JobRecord]:
        """The jobs touched since the last call. Those that are left with nothing are no longer in `jobs`."""
        touched = list(self.touched.values())
        self.touched.clear()
        for job in touched:
            if job.group is None and not job.tasks:
                del self.jobs[job.key]
        return touched

    def _never_grouped(self, pod: Pod) -> bool:
        """The cluster has no PodGroups, or this shadows kube-scheduler, for whose pods nobody makes any."""
        if self.flags.shadow and not pod.group and pod.shape.scheduler == "default-scheduler":
            return True
        return self.groups_absent and not (pod.group and self.had_groups)

    def _lone_group(self, job: JobRecord) -> PodGroup | None:
        """A pod that will never have a group is a job of its own, and needs no admission."""
        pod = next((task.pod for task in job.tasks.values()), None)
        if pod is None or not self._never_grouped(pod):
            return None
        return PodGroup(
            name=pod.name,
            namespace=pod.namespace,
            uid=f"{pod.uid}{LONE}",
            created=pod.created,
            priority_class=pod.shape.priority_class,
            phase="Inqueue",
            family=pod.family,
        )
