"""Resource-hours for a period, grouped and with totals."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ...adapters.history import HistoryStore
from ...events.batch import ROOT_QUEUE
from ...events.quantity import UNIT, counts_bytes
from ...events.time import HOUR, Millis
from ...events.usage import Charge
from ...projections.history.lives import amounts_in
from ...projections.usage import gpus_in
from .answers import Numbers
from .answers.usage import UsageGroup, UsageRow
from .figures import scarce_first
from .questions import Grouping


class Hours(NamedTuple):
    """The usage of one period."""

    charges: list[Charge]
    borrowed: dict[str, Numbers]
    """What each queue borrowed as a whole. A parent's is not the sum of its children's, who may lend to each other."""


def hours_between(
    store: HistoryStore, since: Millis, until: Millis, labels: Sequence[str], evicted_by: Millis
) -> Hours:
    """Add up the pods' hours from the index, whose shares must be up to date.

    A queue's borrowing is put down to its pods in proportion to their use.
    """
    charges: dict[tuple[str, ...], Charge] = {}
    queue_use: dict[str, Numbers] = defaultdict(dict)
    for run in store.runs(since, until, labels, evicted_by):
        if run[:4] not in charges:
            values = zip(labels, msgspec.json.decode(run.labels), strict=True)
            chosen = {key: value for key, value in values if value}
            charges[run[:4]] = Charge(queue=run.queue, namespace=run.namespace, model=run.model, labels=chosen)
        charge, hourly = charges[run[:4]], _in_hours(amounts_in(run.amounts))
        for total, duration in ((charge.used, run.total), (charge.lost, run.lost), (queue_use[run.queue], run.total)):
            _add(total, hourly, duration)
    borrowed: dict[str, Numbers] = defaultdict(dict)
    for at, sign in ((until, +1), (since, -1)):
        for share in store.shares_at(at):
            _add(borrowed[share.queue], _in_hours(share.borrowed_until(at)), sign)
    for charge in charges.values():
        lent, used = borrowed[charge.queue], queue_use[charge.queue]
        _add(charge.borrowed, {r: n * min(lent.get(r, 0) / used[r], 1) for r, n in charge.used.items() if n})
    return Hours(list(charges.values()), {queue: hours for queue, hours in borrowed.items() if any(hours.values())})


def joined(periods: Iterable[Hours]) -> Hours:
    """Add up several periods, with one charge for each kind of pod."""
    charges: dict[tuple[object, ...], Charge] = {}
    borrowed: dict[str, Numbers] = {}
    for period in periods:
        for each in period.charges:
            key = (each.queue, each.namespace, each.model, *sorted(each.labels.items()))
            whole = charges.get(key) or charges.setdefault(key, replace(each, used={}, borrowed={}, lost={}))
            for total, part in ((whole.used, each.used), (whole.borrowed, each.borrowed), (whole.lost, each.lost)):
                _add(total, part)
        for queue, hours in period.borrowed.items():
            _add(borrowed.setdefault(queue, {}), hours)
    return Hours(list(charges.values()), borrowed)


def subtree(parents: Mapping[str, str], top: str, queues: Iterable[str]) -> set[str]:
    """Return those of the queues that are `top` or lie beneath it."""
    return {queue for queue in queues if top == ROOT_QUEUE or top in _lineage(parents, queue)}


def usage_groups(charges: Iterable[Charge], grouping: Grouping) -> list[UsageGroup]:
    """Return one group for each value of the grouping, in order of name."""
    members: dict[tuple[str, ...], list[Charge]] = defaultdict(list)
    for charge in charges:
        label = charge.labels.get(grouping.label, "")
        members[tuple(label if name == "label" else getattr(charge, name) for name in grouping.fields)].append(charge)
    groups = []
    for key in sorted(members):
        group = total_of(members[key], " / ".join(value or "(none)" for value in key))
        groups.append(replace(group, **dict(zip(grouping.fields, key, strict=True))))
    return groups


def queue_tree(
    charges: Collection[Charge], parents: Mapping[str, str], borrowed: Mapping[str, Numbers] | None, top: str
) -> list[UsageGroup]:
    """Return a group for each queue from `top` down, with the queues beneath it. Parents come before children.

    `borrowed` is that of `Hours`, or None if the charges are only a part of each queue's.
    """
    members: dict[tuple[str, ...], list[Charge]] = defaultdict(list)
    for charge in charges:
        path = _lineage(parents, charge.queue)[::-1]
        path = path[path.index(top) :] if top in path else path
        for depth in range(len(path)):
            members[tuple(path[: depth + 1])].append(charge)
    groups = []
    for path_, some in sorted(members.items()):
        group = total_of(some, path_[-1])
        group.queue, group.depth = path_[-1], len(path_) - 1
        if borrowed is not None and all(charge.queue != group.queue for charge in some):
            group.borrowed = _rounded(borrowed.get(group.queue, {}))
        groups.append(group)
    return groups


def total_of(charges: Iterable[Charge], name: str = "total") -> UsageGroup:
    used, borrowed, lost = Numbers(), Numbers(), Numbers()
    for charge in charges:
        for total, part in ((used, charge.used), (borrowed, charge.borrowed), (lost, charge.lost)):
            _add(total, part)
    return UsageGroup(
        name=name,
        gpu_hours=round(float(gpus_in(used)), 6),
        used=_rounded(used),
        borrowed=_rounded(borrowed),
        lost=_rounded(lost),
    )


def usage_rows(groups: Iterable[UsageGroup]) -> list[UsageRow]:
    """Return a row for each resource of each group."""
    return [
        UsageRow(
            queue=group.queue,
            namespace=group.namespace,
            model=group.model,
            label=group.label,
            resource=resource,
            used=used,
            borrowed=group.borrowed.get(resource, 0.0),
            lost=group.lost.get(resource, 0.0),
        )
        for group in groups
        for resource, used in group.used.items()
    ]


def _lineage(parents: Mapping[str, str], queue: str) -> list[str]:
    """Return the queue and its ancestors. The root is left out, as its usage is the total."""
    lineage = [queue]
    while (parent := parents.get(lineage[-1], "")) not in ("", ROOT_QUEUE, *lineage):
        lineage.append(parent)
    return lineage


def _in_hours(amounts: Mapping[str, float]) -> Numbers:
    """Convert amounts times milliseconds to core-hours, byte-hours or unit-hours."""
    return {name: amount / HOUR / (1 if counts_bytes(name) else UNIT) for name, amount in amounts.items()}


def _add(total: Numbers, hours: Mapping[str, float], times: float = 1) -> None:
    for resource, amount in hours.items():
        if amount and times:
            total[resource] = total.get(resource, 0) + amount * times


def _rounded(hours: Numbers) -> Numbers:
    return {name: rounded for name in sorted(hours, key=scarce_first) if (rounded := round(hours[name], 6))}
