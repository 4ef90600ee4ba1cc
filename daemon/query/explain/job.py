"""Why a job waits, or what became of it."""

from collections import Counter

from ....events.history import Life
from ....events.time import SECOND, format_instant
from ....projections.tasks import State
from ..answers import Explanation
from ..figures import counted, format_numbers, has_come, lasting, some_of, waits_for
from ..inquiry import Inquiry
from ..job_rows import job_rows, row_of_life
from ..outages import unrecorded
from ..past import ALWAYS, Past, during
from ..queue_rows import QueueRows
from ..scene import Scene
from .evictions import latest_eviction, latest_loss
from .placement import placement_of
from .pod import pod_rows, pod_state
from .reverts import latest_revert
from .timeline import life_steps, pod_steps, told, write_timeline
from .verdicts import causes, last_reason
from .waiting import Waiting


async def explain_job(inquiry: Inquiry, group: Life, answer: Explanation) -> None:
    past, at, subject = inquiry.past, inquiry.at, f"job/{group.key}"
    lives = _incarnations(past, group)
    positions = _span(past, lives)
    pods = [pod for pod in past.store.pods_of(group.key) if pod.position in positions and pod.seen <= at]
    current = list({pod.key: pod for pod in pods}.values())
    answer.subject = past.job_subject(group.key)
    answer.revert = latest_revert(past, subject, positions)
    answer.eviction = latest_eviction(past, subject, positions, {pod.uid for pod in pods})
    pod_rows(answer, current, at)
    if len(current) == 1 and has_come(current[0].bound, at):
        answer.placement = await placement_of(inquiry, current[0])
    if has_come(group.gone, at):
        verdict = _gone_job(past, group, current, answer)
    else:
        verdict = _present_job(await inquiry.scene_with(group), group, current, answer)
    # The pods of a job that is over are removed as a matter of course.
    if answer.state in ("waiting", "running"):
        answer.eviction = latest_loss(past, pods, answer.eviction)
    answer.reason = " ".join([verdict, *causes(answer)])
    steps = [step for life in lives for step in life_steps(past, life, f" in queue {life.queue}")]
    write_timeline(past, answer, [*steps, *told(past, past.facts(subject, positions)), *pod_steps(past, pods)], group)


def _incarnations(past: Past, group: Life) -> list[Life]:
    """A name with its owner's UID in it is the same job each time that its controller makes the group again."""
    if group.key.endswith(f"/{group.known_as}"):
        return [group]
    return [life for life in past.store.named("group", group.key) if life.id <= group.id]


def _span(past: Past, lives: list[Life]) -> range:
    """From the end of the namesake before to the beginning of the one after: pods may come before their group."""
    others = past.store.named("group", lives[0].key)
    ends = (life.gone_position or 0 for life in others if life.id < lives[0].id)
    beginnings = (life.position for life in others if life.id > lives[-1].id)
    return range(max(ends, default=0), min(beginnings, default=ALWAYS.stop))


def _present_job(scene: Scene, group: Life, pods: list[Life], answer: Explanation) -> str:
    record, at = scene.cache.jobs[group.key], scene.at
    since = scene.waiting_since(record)
    why = Waiting(scene, record).tell(answer, since) if record.waits or record.counts[State.HELD] else ""
    (row,), answer.queues = job_rows(scene, [record]), QueueRows(scene).lineage(record.queue)
    answer.job, answer.state = row, row.state
    if row.state == "waiting":
        broken = f" It runs below its minimum, with {row.placed} of {row.min_member} pods." * bool(row.placed)
        return f"Waiting {lasting(at - since)}{waits_for(why)}.{broken}"
    if row.state == "finished":
        return _outcome(scene.past, group, pods)
    nodes = sorted({task.node for task in record.tasks.values() if task.node and not task.pod.finished})
    first = min(at if group.bound is None else group.bound, at)
    live = (p.bound for p in pods if p.bound is not None and p.bound <= at and not has_come(p.ended, at))
    start = min(live, default=first)
    holds = f", holding {format_numbers(row.allocated)}" if row.allocated else ""
    verdict = f"Running for {lasting(at - start)} on {some_of(nodes) or 'no node'}{holds}"
    verdict += "," if start - first < SECOND else f"; it first started at {format_instant(first)},"
    verdict += f" after waiting {lasting(first - group.created)}."
    return f"{verdict} {counted(row.pending, 'more pod')} cannot start: {why}." if why else verdict


def _gone_job(past: Past, group: Life, pods: list[Life], answer: Explanation) -> str:
    answer.job = row = row_of_life(past, group)
    answer.state, gone = row.state, group.gone or past.at
    if row.state == "finished":
        return _outcome(past, group, pods)
    if unseen := past.unseen(group, gone):
        return f"Vanished {unseen}. It was last seen {'waiting' if group.bound is None else 'after it had started'}."
    if group.bound is not None:
        return f"Deleted at {format_instant(gone)}, {lasting(gone - group.bound)} after it started."
    if outage := past.outage_in(group):
        return f"Deleted at {format_instant(gone)}. It was not seen to start, but {unrecorded(outage)}."
    last = last_reason(past, f"job/{group.key}", during(group).stop)
    waited = lasting(gone - group.created)
    return f"Deleted at {format_instant(gone)} without having started, after waiting {waited}.{last}"


def _outcome(past: Past, group: Life, pods: list[Life]) -> str:
    at = past.at
    states = Counter(pod_state(pod, at) for pod in pods)
    tally = ", ".join(f"{counted(count, 'pod')} {state}" for state, count in states.most_common())
    ends = [pod.ended for pod in pods if pod.ended is not None and pod.ended <= at]
    if not ends or group.bound is None:
        return f"Finished: {tally or 'it has no pods'}."
    if unseen := past.unseen(pods[0], max(ends)):
        return f"Finished {unseen}: {tally}."
    times = f"waiting {lasting(group.bound - group.created)} and running {lasting(max(ends) - group.bound)}"
    return f"Finished at {format_instant(max(ends))}, after {times}: {tally}."
