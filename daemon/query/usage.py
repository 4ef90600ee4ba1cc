"""Resource-hours."""

from collections import defaultdict

from ...adapters.history import HistoryStore
from ...events.quantity import UNIT, counts_bytes
from ...events.time import HOUR, Millis
from ...projections.history.lives import amounts_in
from .answers import Grouping, Usage, UsageRow
from .figures import instant, scarce_first


def usage_between(store: HistoryStore, since: Millis, until: Millis, by: Grouping) -> Usage:
    """A queue's borrowing is put down to its namespaces in proportion to their use."""
    runs = [(run, *each) for run in store.runs(since, until) for each in amounts_in(run.requests).items()]
    by_queue: dict[tuple[str, str], int] = defaultdict(int)
    for run, resource, amount in runs:
        by_queue[run.queue, resource] += amount * run.total
    borrowed: dict[tuple[str, str], float] = defaultdict(float)
    for at, sign in ((until, +1), (since, -1)):
        for loan in store.loans(at):
            for resource, total in loan.total_at(at).items():
                borrowed[loan.queue, resource] += sign * total
    rows: dict[tuple[str, str, str], UsageRow] = {}
    for run, resource, amount in runs:
        queue, namespace = run.queue * (by != "namespace"), run.namespace * (by != "queue")
        row = rows.setdefault(
            (queue, namespace, resource),
            UsageRow(queue=queue, namespace=namespace, resource=resource, used=0, borrowed=0, lost=0),
        )
        hourly = amount / HOUR / (1 if counts_bytes(resource) else UNIT)
        row.used += hourly * run.total
        row.lost += hourly * run.lost
        row.borrowed += hourly * run.total * min(borrowed[run.queue, resource] / by_queue[run.queue, resource], 1)
    for row in rows.values():
        row.used, row.borrowed, row.lost = (round(hours, 6) for hours in (row.used, row.borrowed, row.lost))
    ordered = sorted(rows.values(), key=lambda row: (row.queue, row.namespace, scarce_first(row.resource)))
    return Usage(since=instant(since), until=instant(until), rows=ordered)
