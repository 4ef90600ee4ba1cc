"""Evict pods that a plugin wants gone, although nobody waits for their room."""

from ....events.commands import Evict
from ..action import Action
from ..session import Step
from ..victims import brake


class Shuffle(Action):
    name = "shuffle"

    def run(self) -> None:
        session = self.session
        for tier in session.tiers.by_tier("displaces", "enabledVictim"):
            victims = {task.pod.key: (task, plugin.name) for plugin in tier for task in plugin.displaces()}
            if not victims:
                continue
            allowed = brake.allowance(session)
            with session.looking_ahead():
                for key in sorted(victims)[:allowed]:
                    task, plugin = victims[key]
                    session.take(Step.EVICT, task)
                    rule = f"displaced by {plugin}"
                    session.commands.append(
                        Evict(pod=key, uid=task.pod.uid, node=task.node, action=self.name, rule=rule)
                    )
            if allowed is not None and len(victims) > allowed:
                brake.wake_when_released(session)
            return
