"""Two runs side by side, ready to be written as JSON. Times are in seconds."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ...events.time import SECOND, Millis
from .estimates import ASSUMPTIONS, Estimates
from .measures import SIZES, JobId, Load, Measures, Wait, percentile
from .timeline import Timeline

_EXAMPLES = 5
NOT_PLACED = "(not placed)"


@dataclass
class _Row:
    waits: list[Wait] = field(default_factory=list)
    load: Load = field(default_factory=Load)


_Rows: TypeAlias = defaultdict[tuple[str, str], _Row]
"""By the table's name and the row's."""


def compare(recorded: Measures, whatif: Measures) -> dict[str, Any]:
    """Return both runs' figures for the cluster and by queue, pool and job size, and the jobs that moved."""
    # A job stands in the same row in every run, that of the record, so that a row compares like with like.
    waits = [*whatif.waits.items(), *recorded.waits.items()]
    pools = {job: wait.pool or NOT_PLACED for job, wait in waits}
    sizes = whatif.sizes | recorded.sizes | {job: wait.size for job, wait in waits}
    runs = {"recorded": recorded, "whatif": whatif}
    rows = {run: _rows(measures, pools, sizes) for run, measures in runs.items()}
    totals = {run: sum(measures.capacity.values(), Counter[str]()) for run, measures in runs.items()}

    def pair(table: str, name: str) -> dict[str, Any]:
        capacity = {run: runs[run].capacity.get(name, Counter()) for run in runs} if table == "pools" else totals
        return {run: _figures(rows[run][table, name], capacity[run]) for run in runs}

    names = sorted({*rows["recorded"], *rows["whatif"]})
    return {
        "cluster": pair("cluster", ""),
        "queues": {name: pair(table, name) for table, name in names if table == "queues"},
        "pools": {name: pair(table, name) for table, name in names if table == "pools"},
        "sizes": {name: pair("sizes", name) for name in SIZES if ("sizes", name) in names},
        "jobs": _moved_jobs(recorded, whatif),
    }


def _rows(measures: Measures, pools: Mapping[JobId, str], sizes: Mapping[JobId, str]) -> _Rows:
    rows: _Rows = defaultdict(_Row, {("pools", pool): _Row() for pool in measures.capacity})

    def rows_of(job: JobId, queue: str, pool: str) -> list[_Row]:
        return [rows[key] for key in (("cluster", ""), ("queues", queue), ("pools", pool), ("sizes", sizes[job]))]

    for job, wait in measures.waits.items():
        for row in rows_of(job, wait.queue, pools[job]):
            row.waits.append(wait)
    for key, load in measures.loads.items():
        for row in rows_of(*key):
            row.load.add(load)
    return rows


def _moved_jobs(recorded: Measures, whatif: Measures) -> list[dict[str, Any]]:
    """Return the jobs that start at another time, or in one run only, by how far they moved."""
    pairs = [(wait, whatif.waits[job]) for job, wait in recorded.waits.items() if job in whatif.waits]
    moved = [(one, other) for one, other in pairs if _moved(one, other)]
    moved.sort(key=lambda pair: (-abs(pair[1].duration - pair[0].duration), pair[0].job))
    return [
        {
            "job": one.job,
            "queue": one.queue,
            "recorded": _wait(one),
            "whatif": _wait(other),
            "change": (other.duration - one.duration) / SECOND,
        }
        for one, other in moved
    ]


def fidelity(recorded: Timeline, rerun: Timeline) -> dict[str, Any]:
    """Return how far a rerun with nothing changed is from the record: any smaller difference means nothing."""
    before, after = Measures(recorded, recorded.end), Measures(rerun, recorded.end)
    pairs = [(wait, after.waits.get(job)) for job, wait in before.waits.items()]
    errors = sorted(abs(one.duration - other.duration) for one, other in pairs if other)
    binds, rebinds = _binds(recorded), _binds(rerun)
    return {
        "exact": binds == rebinds and _evictions(recorded) == _evictions(rerun),
        "jobs": len(pairs),
        "jobsWithinASecond": sum(
            other is not None and one.started == other.started and abs(one.duration - other.duration) <= SECOND
            for one, other in pairs
        ),
        "medianWaitError": _seconds(errors[(len(errors) - 1) // 2] if errors else 0),
        "largestWaitError": _seconds(max(errors, default=0)),
        "binds": len(binds),
        "bindsOnSameNode": len({bind[:3] for bind in binds} & {bind[:3] for bind in rebinds}),
        "evictions": {"recorded": len(_evictions(recorded)), "rerun": len(_evictions(rerun))},
    }


def assumptions(estimates: Estimates) -> list[dict[str, Any]]:
    return [
        {"kind": kind, "assumed": ASSUMPTIONS[kind], "count": len(subjects), "examples": subjects[:_EXAMPLES]}
        for kind, subjects in estimates
    ]


def _moved(one: Wait, other: Wait) -> bool:
    """The fake cluster answers in no time, so every job of a real one moves by some milliseconds."""
    return one.started != other.started or (one.started and abs(one.duration - other.duration) >= SECOND)


def _binds(timeline: Timeline) -> set[tuple[str, int, str, Millis]]:
    """Return each bind of our pods as the pod's name, how many of that name came before, the node and the time."""
    binds, counts = set(), dict[str, int]()
    for life in timeline.pods:
        placed_before = life.first.node and life.seen == timeline.start
        if life.bound is not None and timeline.ours(life.first) and not placed_before:
            key = life.first.key
            counts[key] = counts.get(key, -1) + 1
            binds.add((key, counts[key], life.last.node, life.bound))
    return binds


def _evictions(timeline: Timeline) -> list[tuple[str, Millis]]:
    return sorted((life.first.key, life.stopping or 0) for life in timeline.pods if life.evicted)


def _figures(row: _Row, capacity: Counter[str]) -> dict[str, Any]:
    waits, held = row.waits, sorted(row.load.held.items())
    return {
        "jobs": len(waits),
        "notStarted": sum(not wait.started for wait in waits),
        "meanWait": _seconds(sum(wait.duration for wait in waits) // len(waits) if waits else None),
        "medianWait": _seconds(percentile(waits, 50)),
        "p95Wait": _seconds(percentile(waits, 95)),
        "evictions": row.load.evictions,
        "utilisation": {name: round(amount / capacity[name], 4) for name, amount in held if capacity[name]},
    }


def _wait(wait: Wait) -> dict[str, Any]:
    return {"wait": _seconds(wait.duration), "started": wait.started}


def _seconds(duration: Millis | None) -> float | None:
    return None if duration is None else duration / SECOND
