"""Why a job waits, or what became of it."""

from collections import Counter

from ....events.history import Life
from ....events.time import format_instant
from ....projections.tasks import State
from ..answers.explanation import Explanation
from ..answers.jobs import JobRow
from ..attempts import JobHistory
from ..coverage import unrecorded
from ..figures import counted, format_numbers, has_come, instant, lasting, some_of, span, waits_for
from ..forecasts import run_time_of
from ..inquiry import Inquiry
from ..job_rows import job_rows, row_of_life
from ..past import Past, during
from ..past_use import use_in_words
from ..protections import job_notes
from ..queue_rows import QueueRows
from ..scene import Scene
from .evictions import latest_eviction, latest_loss
from .placement import placement_of
from .pod import causes, last_reason, pod_rows, pod_state
from .reverts import latest_revert
from .timeline import Step, fact_steps, life_steps, pod_steps, write_timeline
from .waiting import Waiting


async def explain_job(inquiry: Inquiry, group: Life, answer: Explanation) -> None:
    past, at, subject = inquiry.past, inquiry.at, f"job/{group.key}"
    history = JobHistory(past, group)
    pods, positions = history.pods, history.positions
    current = list({pod.key: pod for pod in pods}.values())
    answer.subject = past.job_subject(group.key)
    answer.revert = latest_revert(past, subject, positions)
    answer.eviction = latest_eviction(past, subject, positions, {pod.uid for pod in pods})
    pod_rows(past, answer, current)
    if len(current) == 1 and has_come(current[0].bound, at):
        answer.placement = await placement_of(inquiry, current[0])
    if has_come(group.gone, at):
        verdict = _gone_job(past, history, current, answer)
    else:
        verdict = _present_job(await inquiry.scene_with(group), history, current, answer)
    answer.attempts = history.attempts(waits=answer.state == "waiting")
    if history.first_bound is not None and history.first_bound < inquiry.mark.start:
        answer.notes.append("It started before this log begins, so earlier attempts may be missing.")
    # The pods of a job that is over are removed as a matter of course.
    if answer.state in ("waiting", "running"):
        answer.eviction = latest_loss(past, pods, answer.eviction)
    answer.reason = " ".join([verdict, *causes(answer)])
    created, *_ = life_steps(past, history.groups[0], f" in queue {history.groups[0].queue}")
    restarts = (Step(life.seen, life.position, "created", "restarted by its controller") for life in history.groups[1:])
    _, *deleted = life_steps(past, group, "")
    steps = [created, *restarts, *deleted]
    write_timeline(
        past, answer, [*steps, *fact_steps(past, past.facts(subject, positions)), *pod_steps(past, pods)], group
    )


def _present_job(scene: Scene, history: JobHistory, pods: list[Life], answer: Explanation) -> str:
    record, at = scene.cache.jobs[history.group.key], scene.at
    since = scene.waiting_since(record)
    why = Waiting(scene, record).describe(answer, since) if record.waits or record.counts[State.HELD] else ""
    (row,), answer.queues = job_rows(scene, [record]), QueueRows(scene).lineage(record.queue)
    if record.waits and answer.queues:
        answer.notes += use_in_words(answer.queues[0], row.namespace)
    answer.job, answer.state, answer.run_time = row, row.state, run_time_of(scene.cache, record, at)
    answer.notes += job_notes(scene, record)
    unready = f" Node {some_of(row.not_ready)} is not ready, so its pods there may have stopped." * bool(row.not_ready)
    if row.state == "waiting":
        broken = f" It runs below its minimum, with {row.placed} of {row.min_member} pods." * bool(row.placed)
        earlier = f" In all it has waited {span(row.total_waited)} and run {span(row.ran)}." * (row.attempts > 1)
        return f"Waiting {lasting(at - since)}{waits_for(why)}.{broken}{earlier}{unready}"
    if row.state == "finished":
        return _outcome(scene.past, row, pods)
    nodes = sorted({task.node for task in record.tasks.values() if task.node and not task.pod.finished})
    started = history.attempts()[-1].started or instant(at)
    holds = f", holding {format_numbers(row.allocated)}" if row.allocated else ""
    verdict = f"Running for {span((instant(at) - started).total_seconds())} on {some_of(nodes) or 'no node'}{holds}"
    if row.attempts > 1 and history.first_bound is not None:
        verdict += f"; it first started at {format_instant(history.first_bound)}, and in {row.attempts} attempts"
        verdict += f" has waited {span(row.total_waited)} and run {span(row.ran)}."
    else:
        verdict += f", after waiting {span(row.total_waited)}."
    return verdict + unready + (f" {counted(row.pending, 'more pod')} cannot start: {why}." if why else "")


def _gone_job(past: Past, history: JobHistory, pods: list[Life], answer: Explanation) -> str:
    group = history.group
    answer.job = row = row_of_life(past, group)
    answer.state, gone = row.state, format_instant(group.gone or past.at)
    if row.state == "finished":
        return _outcome(past, row, pods)
    if unseen := past.unseen(group, group.gone):
        return f"Vanished {unseen}. It was last seen {'after it had started' if row.started else 'waiting'}."
    if row.started:
        return f"Deleted at {gone}, after {_times(row)}."
    if outage := past.outage_in(group):
        return f"Deleted at {gone}. It was not seen to start, but {unrecorded(outage)}."
    last = last_reason(past, f"job/{group.key}", during(group).stop)
    return f"Deleted at {gone} without having started, after waiting {span(row.total_waited)}.{last}"


def _outcome(past: Past, row: JobRow, pods: list[Life]) -> str:
    at, how = past.at, "Failed" if row.outcome == "failed" else "Finished"
    states = Counter(pod_state(pod, at) for pod in pods)
    tally = ", ".join(f"{counted(count, 'pod')} {state}" for state, count in states.most_common())
    ends = [pod.ended for pod in pods if pod.ended is not None and pod.ended <= at]
    if not ends or not row.started:
        return f"{how}: {tally or 'it has no pods'}."
    if unseen := past.unseen(pods[0], max(ends)):
        return f"{how} {unseen}: {tally}."
    return f"{how} at {format_instant(max(ends))}, after {_times(row)}: {tally}."


def _times(row: JobRow) -> str:
    attempts = f" in {row.attempts} attempts" if row.attempts > 1 else ""
    return f"waiting {span(row.total_waited)} and running {span(row.ran)}{attempts}"
