"""Two runs side by side, ready to be written as JSON. Times are in seconds."""

from collections.abc import Iterable
from typing import Any

from ...events.time import SECOND, Millis
from .chronicle import Chronicle
from .estimates import ASSUMPTIONS, Estimates
from .measures import Measures, QueueMeasures, Wait

_EXAMPLES = 5


def queues(recorded: Measures, whatif: Measures) -> dict[str, Any]:
    return {
        name: {
            "recorded": _queue(recorded.queues.get(name, QueueMeasures())),
            "whatif": _queue(whatif.queues.get(name, QueueMeasures())),
        }
        for name in sorted({*recorded.queues, *whatif.queues})
    }


def moved_jobs(recorded: Measures, whatif: Measures) -> list[dict[str, Any]]:
    """The jobs that start at another time, or in one run only, by how far they moved."""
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


def fidelity(recorded: Chronicle, rerun: Chronicle) -> dict[str, Any]:
    """How far a rerun with nothing changed is from the record: any smaller difference means nothing."""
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


def _binds(chronicle: Chronicle) -> set[tuple[str, int, str, Millis]]:
    """For each of our pods: its name, how many of that name were bound before it, its node and its time."""
    binds, counts = set(), dict[str, int]()
    for life in chronicle.pods:
        placed_before = life.first.node and life.seen == chronicle.start
        if life.bound is not None and chronicle.ours(life.first) and not placed_before:
            key = life.first.key
            counts[key] = counts.get(key, -1) + 1
            binds.add((key, counts[key], life.last.node, life.bound))
    return binds


def _evictions(chronicle: Chronicle) -> list[tuple[str, Millis]]:
    return sorted((life.first.key, life.stopping or 0) for life in chronicle.pods if life.evicted)


def _queue(measures: QueueMeasures) -> dict[str, Any]:
    return {
        "jobs": len(measures.waits),
        "notStarted": _not_started(measures.waits),
        "medianWait": _seconds(measures.percentile(50)),
        "p95Wait": _seconds(measures.percentile(95)),
        "evictions": measures.evictions,
        "utilisation": {resource: round(part, 4) for resource, part in measures.utilisation.items()},
    }


def _not_started(waits: Iterable[Wait]) -> int:
    return sum(not wait.started for wait in waits)


def _wait(wait: Wait) -> dict[str, Any]:
    return {"wait": _seconds(wait.duration), "started": wait.started}


def _seconds(duration: Millis | None) -> float | None:
    return None if duration is None else duration / SECOND
