"""How the cluster stands at one time, and what in it needs attention."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal

from ...events.time import HOUR, MINUTE
from .answers import Answer
from .answers.jobs import JobRow
from .answers.queues import IdleResource, QueueRow
from .figures import counted, format_number, instant, lasting, seconds, some_of, span, waits_for, worth_showing
from .idle import idle_resources
from .job_rows import job_rows
from .queue_rows import QueueRows
from .scene import Scene, is_job, state_of

LONG_WAIT = HOUR
RECLAIM_TIME = 10 * MINUTE
"""A queue that has less than it deserves should have reclaimed the rest by then."""
NOTABLE_IDLE = 0.05
_MOST_ALIKE = 3
_UNWANTED_OR_CLOSED = ("no-demand", "not-ready", "cordoned")


class Alert(Answer, kw_only=True):
    kind: Literal["paused", "not-ready", "queue-fault", "short-queue", "long-wait", "evictions", "idle", "cordoned"]
    level: Literal["fault", "warning"]
    text: str


class Overview(Answer, kw_only=True):
    at: datetime
    nodes: int
    unavailable_nodes: int
    """Cordoned or not ready."""
    running: int
    waiting: int
    longest_wait: float
    resources: list[IdleResource]
    queues: list[QueueRow]
    """Each with the first job of its line."""
    alerts: list[Alert]
    """Faults come before warnings."""


def overview(scene: Scene) -> Overview:
    table = scene.cache.nodes.table
    jobs = [(state_of(record), record) for record in scene.cache.jobs.values() if is_job(record)]
    waits = sorted((scene.waiting_since(record), record.key) for state, record in jobs if state == "waiting")
    overdue = [key for since, key in waits if scene.at - since >= LONG_WAIT]
    idle = {each.resource: each for each in idle_resources(scene)}
    resources = [idle[name] for name in worth_showing(idle)]
    queues = QueueRows(scene).tree(line=1).queues
    alerts = [
        *_faults(scene, queues),
        *_short_queues(queues),
        *_long_waits(scene, overdue),
        *_evictions(scene),
        *_idle_beside_waiting(resources),
        *_cordoned(scene),
    ]
    return Overview(
        at=instant(scene.at),
        nodes=len(table),
        unavailable_nodes=int((~table.open).sum()),
        running=sum(state == "running" for state, _ in jobs),
        waiting=len(waits),
        longest_wait=seconds(scene.at - waits[0][0]) if waits else 0,
        resources=resources,
        queues=queues,
        alerts=alerts,
    )


def _faults(scene: Scene, queues: Sequence[QueueRow]) -> Iterator[Alert]:
    if scene.cache.policy.switches.paused:
        yield Alert(kind="paused", level="fault", text="Scheduling is paused by the configuration.")
    table = scene.cache.nodes.table
    if down := [row for row, node in enumerate(table.nodes) if not node.ready]:
        text = _nodes_are("not ready", [table.names[row] for row in down])
        keys = sorted({task.job for row in down for task in table.loads[row].tasks.values() if task.job})
        text += f" Jobs with pods there: {some_of([scene.subject(key) for key in keys])}." if keys else ""
        yield Alert(kind="not-ready", level="fault", text=text)
    for queue in [each for each in queues if each.fault][:_MOST_ALIKE]:
        yield Alert(kind="queue-fault", level="fault", text=f"Jobs of {queue.subject} cannot start: {queue.fault}.")


def _short_queues(queues: Sequence[QueueRow]) -> Iterator[Alert]:
    """Tell of the queues whose next job has waited a while, although it asks for no more than they deserve."""
    heads = [(queue, job) for queue in queues for job in queue.line if job.state == "waiting" and not queue.fault]
    short = [(queue, job) for queue, job in heads if job.waited >= seconds(RECLAIM_TIME) and _is_owed(queue, job)]
    for queue, job in sorted(short, key=lambda each: -each[1].waited)[:_MOST_ALIKE]:
        resource = worth_showing(job.wanted.keys() & queue.deserved.keys())[0]
        used, deserved = (format_number(resource, each.get(resource, 0)) for each in (queue.used, queue.deserved))
        text = f"{queue.subject} uses {used} of the {deserved} {resource} that it deserves"
        yield Alert(
            kind="short-queue", level="warning", text=f"{text}, yet {job.subject} has waited {span(job.waited)}."
        )


def _is_owed(queue: QueueRow, job: JobRow) -> bool:
    compared = worth_showing(job.wanted.keys() & queue.deserved.keys())
    return bool(compared) and all(
        queue.used.get(name, 0) + job.wanted[name] <= queue.deserved[name] for name in compared
    )


def _long_waits(scene: Scene, overdue: Sequence[str]) -> Iterator[Alert]:
    for job in job_rows(scene, [scene.cache.jobs[key] for key in overdue[:1]]):
        text = f"{job.subject} has been waiting {span(job.waited)}{waits_for(job.reason) if job.reason else ''}."
        text += f" In all, {len(overdue):,} jobs have waited {lasting(LONG_WAIT)} or more." if overdue[1:] else ""
        yield Alert(kind="long-wait", level="warning", text=text)


def _evictions(scene: Scene) -> Iterator[Alert]:
    pods = scene.past.store.evicted_between(scene.at - HOUR, scene.at)
    losses = Counter(scene.past.job_subject(pod.job) if pod.job else f"pod/{pod.key}" for pod in pods)
    if pods:
        most = max(losses, key=losses.__getitem__)
        text = f"In the last hour Tephra evicted {counted(len(pods), 'pod')} of "
        text += f"{len(losses):,} jobs, such as {most}." if len(losses) > 1 else f"{most}."
        yield Alert(kind="evictions", level="warning", text=text)


def _idle_beside_waiting(resources: Sequence[IdleResource]) -> Iterator[Alert]:
    for each in resources[:1]:
        parts = [part for part in each.parts if part.cause not in _UNWANTED_OR_CLOSED]
        if (wanted := sum(part.amount for part in parts)) >= NOTABLE_IDLE * each.total:
            whole, largest = (format_number(each.resource, amount) for amount in (wanted, parts[0].amount))
            text = f"{whole} {each.resource} idle while jobs wait"
            text += f". The main cause, for {largest}: {parts[0].text}." if parts[1:] else f": {parts[0].text}."
            yield Alert(kind="idle", level="warning", text=text)


def _cordoned(scene: Scene) -> Iterator[Alert]:
    if names := [node.name for node in scene.cache.nodes.table.nodes if node.cordoned and node.ready]:
        yield Alert(kind="cordoned", level="warning", text=_nodes_are("cordoned", names))


def _nodes_are(state: str, names: Sequence[str]) -> str:
    subjects = some_of([f"node/{name}" for name in names])
    return f"{subjects} {'is' if len(names) == 1 else 'are'} {state}."
