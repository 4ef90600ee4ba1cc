"""Evict pods that a plugin wants gone, although nobody waits for their room."""

from ....events.commands import Evict
from ..action import Action
from ..hooks import Shuffler
from ..session import Step
from ..victims import brake


class Shuffle(Action):
    name = "shuffle"

    def run(self) -> None:
        session = self.session
        tiers: list[list[Shuffler]] = session.tiers.by_tier("displaces", "enabledVictim")
        for tier in tiers:
            victims = {task.pod.key: (task, plugin.name) for plugin in tier for task in plugin.displaces()}
            batches = [
                (Evict(pod=key, uid=task.pod.uid, node=task.node, action=self.name, rule=f"displaced by {plugin}"),)
                for key, (task, plugin) in sorted(victims.items())
            ]
            if batches:
                with session.looking_ahead():
                    for (command,) in batches[: len(batches) - len(brake.release(session, batches))]:
                        session.take(Step.EVICT, victims[command.pod][0])
                return
