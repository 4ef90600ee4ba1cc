"""The search for the fewest copies of a node with which jobs wait no longer than a target."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...events.time import SECOND, Millis
from .change import MOST_CLONES, clone_prefix
from .timeline import Timeline


@dataclass(frozen=True)
class Target:
    node: str
    wait: Millis
    percentile: int = 95
    queue: str | None = None
    """Only the jobs of this queue and of those below it count."""


class Trial(NamedTuple):
    """What came of one number of copies."""

    wait: Millis
    saturated: bool
    """Whether more copies cannot help."""


def has_spare_nodes(timeline: Timeline, node: str, copies: int) -> bool:
    """Return whether enough copies were empty, throughout a run, for any job to have had one for each of its pods."""
    changes: list[tuple[Millis, int, str]] = []
    for life in timeline.pods:
        if life.bound is not None and life.last.node.startswith(clone_prefix(node)):
            changes += [(life.bound, 1, life.last.node), (life.over or timeline.end + 1, -1, life.last.node)]
    pods_on: Counter[str] = Counter()
    busy = most_busy = 0
    for _, change, name in sorted(changes):
        busy -= pods_on[name] > 0
        pods_on[name] += change
        busy += pods_on[name] > 0
        most_busy = max(most_busy, busy)
    return copies - most_busy >= max((life.last.min_member for life in timeline.groups), default=1)


@dataclass
class Search:
    """Doubles the copies until the target is met, and then narrows the gap to the most that missed it.

    Each round tries two numbers, however many cores there are, so that the answer is the same on any machine.
    """

    target: Target
    trials: dict[int, Trial] = field(default_factory=dict)
    """By the number of copies. The caller fills it in, beginning with 0."""

    @property
    def fewest(self) -> int | None:
        return min((copies for copies, trial in self.trials.items() if trial.wait <= self.target.wait), default=None)

    def next_round(self) -> list[int]:
        """Return the numbers of copies to try next, or none once the search is over."""
        if (enough := self.fewest) is None:
            most = max(self.trials)
            if self.trials[most].saturated or most >= MOST_CLONES:
                return []
            return sorted({min(MOST_CLONES, max(1, 2 * most) * factor) for factor in (1, 2)})
        too_few = max((copies for copies in self.trials if copies < enough), default=enough)
        thirds = {too_few + (enough - too_few) * third // 3 for third in (1, 2)}
        return sorted(thirds - {too_few, enough})

    def answer(self) -> dict[str, Any]:
        """Return the result as `docs/whatif.md` describes it."""
        return {
            "node": self.target.node,
            "targetWait": self.target.wait / SECOND,
            "percentile": self.target.percentile,
            "queue": self.target.queue,
            "copies": self.fewest,
            "tried": [{"copies": copies, "wait": trial.wait / SECOND} for copies, trial in sorted(self.trials.items())],
        }
