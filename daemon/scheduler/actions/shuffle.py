"""Evict pods that a plugin wants gone, although nobody waits for their room."""

from ....events.commands import Evict
from ..framework.action import Action
from ..framework.hooks import DISPLACEMENT, Shuffler
from ..victims.nominations import issue_within_limit


class Shuffle(Action):
    name = "shuffle"

    def run(self) -> None:
        session = self.session
        tiers: list[list[Shuffler]] = session.tiers.by_tier(DISPLACEMENT)
        for tier in tiers:
            victims = {task.pod.key: (task, plugin.name) for plugin in tier for task in plugin.displaces()}
            batches = [
                (Evict(pod=key, uid=task.pod.uid, node=task.node, action=self.name, rule=f"displaced by {plugin}"),)
                for key, (task, plugin) in sorted(victims.items())
            ]
            if batches:
                with session.looking_ahead():
                    for (command,) in batches[: len(batches) - len(issue_within_limit(session, batches))]:
                        session.statement.evict(victims[command.pod][0])
                return
