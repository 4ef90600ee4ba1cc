"""What the history says of an object, up to the time asked about."""

from collections.abc import Sequence
from typing import TypeVar

import msgspec

from ...adapters.history import HistoryStore, Outage
from ...events.commands import Admit
from ...events.history import Fact, FactKind, Life
from ...events.reasons import Reason
from ...events.time import Millis, format_instant
from ...projections.history.rows import subject_of
from ...projections.history.words import reason_in_words
from .figures import has_come

_T = TypeVar("_T")

MOST_FACTS = 2000
LAST = 2**62
"""A position beyond any log's."""
ALWAYS = range(LAST)


def during(life: Life) -> range:
    """Return the positions of the log at which this object existed."""
    return range(life.position, LAST if life.gone_position is None else life.gone_position + 1)


class Past:
    """Reads the history index as of one time, so that nothing later is told."""

    def __init__(self, store: HistoryStore, at: Millis, outages: Sequence[Outage], whole: bool = False) -> None:
        self.store = store
        self.at = at
        self._outages = outages
        self._whole = whole

    def most(self, usual: int) -> int:
        """Return how many items a list of the answer may have: the usual number, unless all were asked for."""
        return LAST if self._whole else usual

    def outage_hiding(self, life: Life, noticed: Millis | None) -> Outage | None:
        """Return the outage in which a change happened, if the log has it only from the list that followed."""
        if noticed is None:
            return None
        return next((each for each in self._outages if each.since < noticed <= each.listed.get(life.kind, LAST)), None)

    def unseen(self, life: Life, noticed: Millis | None) -> str:
        """Say when a change happened that an outage hid. It is empty for one that was recorded as it came."""
        outage = self.outage_hiding(life, noticed)
        if outage is None or noticed is None:
            return ""
        return f"while nothing was recorded, between {format_instant(outage.since)} and {format_instant(noticed)}"

    def outage_in(self, life: Life) -> Outage | None:
        """Return the latest outage that hides part of an object's life."""
        end = min(self.at, life.gone or self.at)
        return next((each for each in reversed(self._outages) if life.created < each.until <= end), None)

    def facts(self, subject: str, positions: range) -> list[Fact]:
        return self.store.facts(subject, positions, self.at, self.most(MOST_FACTS))

    def latest(self, subject: str, positions: range, kind: FactKind, of: type[_T]) -> tuple[Fact, _T] | None:
        facts = self.store.facts(subject, positions, self.at, 1, kind)
        return (facts[0], msgspec.json.decode(facts[0].detail, type=of)) if facts else None

    def group_of(self, pod: Life) -> Life | None:
        groups = [group for group in self.store.named("group", pod.job) if group.seen <= self.at]
        return next((group for group in groups if not has_come(group.gone, pod.seen - 1)), None)

    def job_subject(self, key: str) -> str:
        groups = self.store.named("group", key)
        return f"job/{key.partition('/')[0]}/{groups[-1].known_as}" if groups else subject_of("group", key)

    def describe(self, reason: Reason) -> str:
        return reason_in_words(reason, self.job_name)

    def job_name(self, key: str) -> str:
        return self.job_subject(key).partition("/")[2]

    def admitted_past(self, queue: str, since: Millis, job: str) -> list[str]:
        """Return the other jobs of a queue that were admitted past stuck ones since then."""
        facts = self.store.facts(f"queue/{queue}", ALWAYS, self.at, MOST_FACTS, "admitted")
        admitted = (msgspec.json.decode(f.detail, type=Admit) for f in facts if f.at >= since and not f.shadow)
        return [each.job for each in admitted if each.how == "past-stuck" and each.job != job]
