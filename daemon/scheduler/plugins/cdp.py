"""A pod is not evicted during its cooldown, the time after it was scheduled that it names itself, up to a cap."""

from collections.abc import Sequence

from ....events.annotations import COOLDOWN
from ....events.time import LONGEST, parse_duration
from ....projections.tasks import Task
from ..framework.plugin import Duration, Protection, Reads
from ..framework.verdicts import Preemptor


class Cooldown(Protection):
    name = "cdp"
    defaults = {"max-cooldown-time": Duration(LONGEST)}
    reads = Reads.VICTIM_IDENTITY | Reads.CLOCK

    def protects(self, preemptor: Preemptor, victims: Sequence[Task]) -> bool:
        return any(map(self._is_cooling, victims))

    def _is_cooling(self, task: Task) -> bool:
        pod = task.pod
        written = pod.labels.get(COOLDOWN) or pod.annotations.get(COOLDOWN)
        if not written or pod.scheduled is None:
            return False
        try:
            asked = parse_duration(written)
        except ValueError:
            return False
        most = self.argument("max-cooldown-time")
        return not self.session.has_come(pod.scheduled + (asked if most is None else min(asked, most)))
