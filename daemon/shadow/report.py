"""What the referee found, ready to be written as JSON."""

from collections import Counter
from typing import Any

from ...events.errors import BadInput
from ...events.log import EventLog
from ...events.time import SECOND, Millis
from ..whatif import Record, read_record
from ..window import Window
from .referee import WOULD, WOULD_NOT, Difference, Referee


async def shadow_report(log: EventLog, window: Window, tolerance: Millis) -> dict[str, Any]:
    """As `docs/shadow.md` describes it. Raises `BadInput` for a log that no shadow wrote."""
    referee = Referee(tolerance)
    record = await read_record(log, window, referee.look)
    if not record.timeline.shadow:
        raise BadInput("no shadow wrote this log; record one with `tephra run --shadow`")
    referee.confirm(record.cache, window.end + 1)
    found = [each for each in referee.differences.values() if referee.other_admits or each.kind != WOULD["admit"]]
    found += _spared(record, referee.matched_evictions)

    def seconds(instant: Millis | None) -> float | None:
        return None if instant is None else (instant - window.origin) / SECOND

    kinds = Counter(each.kind for each in found)
    return {
        "time": seconds(window.end),
        "agreed": {name: referee.agreed[name] for name in ("admit", "bind", "sameNode", "evict")},
        "unjudged": {name: referee.unjudged[name] for name in ("tooQuick", "noGroup")},
        "counts": {kind: kinds[kind] for act in WOULD for kind in (WOULD[act], WOULD_NOT[act])},
        "differences": [
            {name: getattr(each, name) for name in ("kind", "job", "queue", "pods", "reason")}
            | {"cause": each.cause or None, "at": seconds(each.at), "followedAt": seconds(each.followed_at)}
            for each in sorted(found, key=lambda each: (each.at, each.job, each.kind))
        ],
        "schedulerNames": list(record.cache.policy.flags.scheduler_names),
        "podsByScheduler": dict(record.timeline.schedulers().most_common()),
    }


def _spared(record: Record, matched: set[str]) -> list[Difference]:
    spared: dict[str, Difference] = {}
    for life in record.timeline.evicted_by_others():
        pod, group = life.first, life.group
        if pod.uid not in matched and record.timeline.ours(pod):
            job, queue = group.name if group else pod.key, record.timeline.queue_of(group)
            reason = "it was deleted while running and came back; Tephra had no cause to evict it"
            fresh = Difference(WOULD_NOT["evict"], job, queue, life.stopping or 0, reason)
            spared.setdefault(job, fresh).pods.append(pod.key)
    return list(spared.values())
