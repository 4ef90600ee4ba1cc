"""Evict pods that a plugin wants gone, although nobody waits for their nodes. Protections and gangs hold here too."""

from ....events.commands import Evict
from ....projections.tasks import State, Task
from ..framework.action import Action
from ..framework.hooks import DISPLACEMENT
from ..victims.nominations import issue_within_limit
from ..victims.rules import Rules, is_available, is_shielded, running


class Shuffle(Action):
    name = "shuffle"

    def run(self) -> None:
        session = self.session
        for tier in session.tiers.by_tier(DISPLACEMENT):
            victims = {task.pod.key: (task, plugin.name) for plugin in tier for task in plugin.displaces()}
            if victims:
                with session.looking_ahead():
                    for _, (task, plugin) in sorted(victims.items()):
                        self._displace(task, plugin)
                return

    def _displace(self, task: Task, plugin: str) -> None:
        session, job = self.session, self.session.job(task.job)
        if task.pod.uid in session.evicted:
            return
        tasks, rule = [task], f"displaced by {plugin}"
        if Rules(session, self.name, "preempt", by_gang=False).keeps_gangs_whole:
            tasks = list(job.going_with(task))
            if not job.has_minimum(without=tasks):
                if job.placed or job.record.counts[State.HELD] or job.record.counts[State.BINDING]:
                    return
                tasks += sorted((t for t in running(job) if t not in tasks), key=lambda t: t.pod.name)
                rule = f"whole gang, {rule}" if len(tasks) > 1 else rule
        if not all(is_available(session, each) for each in tasks) or is_shielded(session, "preempt", job, tasks):
            return
        batch = tuple(Evict(pod=t.pod.key, uid=t.pod.uid, node=t.node, action=self.name, rule=rule) for t in tasks)
        if not issue_within_limit(session, [batch]):
            for each in tasks:
                session.statement.evict(each)
