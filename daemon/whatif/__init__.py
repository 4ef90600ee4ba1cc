"""The recorded workload, played again under a change."""

from typing import Any

from msgspec.structs import replace

from ...events.time import Millis
from ..loop import Progress
from . import comparison
from .change import Change
from .chronicle import Chronicle
from .estimates import Estimates
from .measures import Measures
from .record import Record, read_record
from .report import report_of
from .rerun import Rerun
from .workload import workload_of

__all__ = ["Change", "Record", "read_record", "what_if"]


async def what_if(
    record: Record, change: Change, until: Millis | None = None, progress: Progress | None = None
) -> dict[str, Any]:
    """Both reports and their comparison, as `docs/whatif.md` describes them. `until` is an instant."""
    recorded, estimates = record.chronicle, Estimates()
    policy = recorded.policies[0][1]
    flags = replace(policy.flags, shadow=False)
    for life in recorded.evicted_by_others():
        life.evicted = True
        estimates.note("eviction-by-other", life.first.key)
    workload = workload_of(recorded, estimates)
    changed = change.made_to(workload, flags.scheduler_names)

    rerun = Rerun(workload, replace(policy, flags=flags), record.opening, progress)
    await rerun.play(recorded.end)
    fidelity, unchanged = comparison.fidelity(recorded, rerun.chronicle), rerun.chronicle.course
    if change:
        rerun = Rerun(changed, replace(change.policy or policy, flags=flags), record.opening, progress)
    await rerun.play(max(recorded.end, until or 0, *(recorded.start + step.at for step in change.steps)))
    # A what-if that has left the record's course is not cut off in the middle of what it does.
    if until is None and rerun.chronicle.course != unchanged:
        await rerun.play_out(_bound_pods(recorded))

    before, after = Measures(recorded, recorded.end), Measures(rerun.chronicle, recorded.end)
    return {
        "recorded": report_of(recorded, record.cache, record.window.origin),
        "whatif": report_of(rerun.chronicle, rerun.cache, record.window.origin),
        "comparison": {"queues": comparison.queues(before, after), "jobs": comparison.moved_jobs(before, after)},
        "estimates": comparison.assumptions(estimates),
        "fidelity": fidelity,
    }


def _bound_pods(chronicle: Chronicle) -> set[str]:
    return {life.first.key for life in chronicle.pods if life.bound is not None}
