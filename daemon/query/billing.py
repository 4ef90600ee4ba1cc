"""Usage over any period: from the log as far back as it goes, and before that from its daily totals."""

from collections.abc import Sequence

from ...events.errors import suggest
from ...events.events import UsageTotals
from ...events.time import DAY, Millis, format_instant
from ...events.usage import UsageDay
from .answers.usage import Usage
from .figures import instant
from .index import Index
from .questions import Grouping, NotFound
from .usage import Hours, hours_between, joined, queue_tree, subtree, total_of, usage_groups, usage_rows

DAYS_KEPT = 400


class Records:
    """All that can be billed. The index's shares must be up to date."""

    def __init__(self, index: Index, totals: UsageTotals, notes: Sequence[str] = ()) -> None:
        self._standing_notes = notes
        self._store, self._log_start = index.store, index.mark.start
        # The totals and the log overlap. The log takes over at its first midnight, or where the totals end.
        midnight = self._log_start + -self._log_start % DAY
        dropped = bool(totals.days) and totals.days[0].since < self._log_start
        self._days = [day for day in totals.days if day.until <= midnight] if dropped else []
        self._handover = max(self._days[-1].until, self._log_start) if self._days else self._log_start
        self.start = self._days[0].since if self._days else self._log_start

    def usage(self, since: Millis, until: Millis, grouping: Grouping, queue: str, namespace: str) -> Usage:
        """Add up a period that lies within the records. Before the log's start it is widened to whole days."""
        days = [day for day in self._days if since < day.until and day.since < until and since < self._log_start]
        periods = [Hours(day.charges, day.borrowed) for day in days]
        logged_since = max(since, self._handover if days else self._log_start)
        if logged_since < until:
            labels = [grouping.label] if grouping.label else []
            periods.append(hours_between(self._store, logged_since, until, labels, until))
        charges, borrowed = joined(periods)
        parents = {name: parent for day in days for name, parent in day.parents.items()} | self._store.queue_parents()
        if queue:
            known = {*parents, *parents.values(), *(charge.queue for charge in charges)}
            if queue not in known:
                raise NotFound(f"the log has no queue {queue}{suggest(queue, known)}")
            beneath = subtree(parents, queue, known)
            charges = [charge for charge in charges if charge.queue in beneath]
        charges = [charge for charge in charges if namespace in ("", charge.namespace)]
        flat = usage_groups(charges, grouping)
        is_tree = grouping.fields == ("queue",)
        return Usage(
            since=instant(min(since, days[0].since) if days else since),
            until=instant(max(until, days[-1].until) if days else until),
            rows=usage_rows(flat),
            groups=queue_tree(charges, parents, None if namespace else borrowed, queue) if is_tree else flat,
            total=total_of(charges),
            notes=self._notes(days, grouping, since, until),
        )

    def _notes(self, days: Sequence[UsageDay], grouping: Grouping, since: Millis, until: Millis) -> list[str]:
        notes = list(self._standing_notes)
        if days and (days[0].since < since or days[-1].until > until):
            log_start = format_instant(self._log_start)
            notes.append(
                f"Before {log_start} only daily totals are kept, so the period is widened to whole days (UTC)."
            )
        if unlabelled := [day for day in days if grouping.label and grouping.label not in day.label_keys]:
            notes.append(
                f"The daily totals up to {format_instant(unlabelled[-1].until)} do not keep the label "
                f"{grouping.label}, so their hours are under (none). See the daemon's --usage-labels."
            )
        beginnings = [*(day.since for day in self._days[1:]), self._handover]
        for day, resumed in zip(self._days, beginnings, strict=False):
            if day.until < resumed and day.until < until and since < resumed:
                notes.append(f"Nothing is on record from {format_instant(day.until)} to {format_instant(resumed)}.")
        return notes

    def daily_totals(self, until: Millis, label_keys: tuple[str, ...]) -> UsageTotals:
        """Return the totals of the last `DAYS_KEPT` days up to this time, to be appended to the log."""
        days = [day for day in self._days if day.until > until - DAYS_KEPT * DAY]
        parents = {name: parent for name, parent in self._store.queue_parents().items() if parent}
        since = self._handover
        while since < until:
            end = min(since - since % DAY + DAY, until)
            hours = hours_between(self._store, since, end, label_keys, until)
            if days and days[-1].until == since and since % DAY and days[-1].label_keys == label_keys:
                morning = days.pop()
                since, hours = morning.since, joined([Hours(morning.charges, morning.borrowed), hours])
            days.append(UsageDay(since=since, until=end, label_keys=label_keys, parents=parents, **hours._asdict()))
            since = end
        return UsageTotals(tuple(days))
