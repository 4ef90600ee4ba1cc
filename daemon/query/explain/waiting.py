"""All that can be said of why a job, or one pod of it, waits."""

from msgspec.structs import replace

from ....events.commands import Admit, Bind, BindVolumes
from ....events.errors import BadInput, suggest
from ....events.history import Life
from ....events.quantity import format_amount, to_number
from ....events.reasons import Cause, Reason, Shortfall
from ....events.time import Millis, format_duration, format_instant
from ....events.wording import describe_command
from ....projections.jobs import JobRecord
from ....projections.tasks import State, Task
from ....projections.waits import hindrance, task_reason
from ...scheduler.framework.action import reserve_after
from ...scheduler.framework.nodes import NodeChoice
from ...scheduler.framework.reasons import places_in_line
from ..answers.explanation import Explanation, Lack, NodeFit, Objection, Wait
from ..dry_run import DryRun, Trace, leader_of
from ..figures import counted, instant, lasting, seconds, some_of
from ..holders import all_held_resources, holders_in, holders_on
from ..job_rows import WOULD_START
from ..questions import NotFound
from ..refusals import Refused, refused
from ..scene import Scene
from .no_eviction import why_no_eviction

_EXAMPLES = 5
_LIMITS = (Cause.CAPABILITY, Cause.SHARE, Cause.OVERCOMMIT)
_NO_FIT = (Cause.NO_NODES, Cause.TOPOLOGY, Cause.RESERVED)


class Waiting:
    """Runs a session with a trace on one job, and turns what it saw into the parts of an explanation."""

    def __init__(self, scene: Scene, record: JobRecord, task: Task | None = None) -> None:
        self._scene, self._record, self._task = scene, record, task
        self._watched = (record.key, leader_of(scene.cache, record.key))
        self._trace = Trace(self._watched)
        scene.dry_run = DryRun(scene.cache, scene.at, self._trace)

    def describe(self, answer: Explanation, since: Millis) -> str:
        """Fill in the answer's parts, and return what it waits for, in words."""
        scene, reason = self._scene, self._reason()
        text = scene.describe(reason) if reason else self._why_no_reason()
        answer.wait = self._wait(reason, text, since)
        if reason is None:
            return text
        if not scene.cache.complete:
            answer.notes.append(
                "A scheduler has just taken over, and decides nothing until it has read the whole cluster."
            )
        concerned = (self._record.key, reason.holder)
        answer.set_aside = [held for record, held in all_held_resources(scene) if record.key in concerned]
        if reason.cause in _LIMITS + _NO_FIT:
            self._describe_resources(answer, answer.wait, reason)
        if reason.cause is not Cause.NO_NODES or not answer.wait.nearest_numbers:
            return text
        about_nodes = scene.describe(replace(reason, shortfall=None))
        where = f"{'closest is' if len(scene.cache.nodes.table) > 1 else 'on'} {answer.wait.nearest}"
        where += f", after placing {counted(reason.have, 'pod')}" if reason.have else ""
        return text.replace(about_nodes, f"{about_nodes} ({where}: {answer.wait.nearest_numbers})")

    def _reason(self) -> Reason | None:
        scene, task = self._scene, self._task
        if task and task.state is State.HELD:
            return task_reason(scene.cache, task)
        own = hindrance(scene.cache, task, scene.at) if task else None
        return own or scene.dry_run.reason(self._record)

    def _why_no_reason(self) -> str:
        scene, record = self._scene, self._record
        if not scene.cache.complete:
            return "the scheduler has just taken over, and is still listing the cluster"
        if record.skipped:
            return WOULD_START
        for command in scene.dry_run.commands:
            if isinstance(command, Admit) and command.job == record.key:
                return "it is about to be admitted"
            if isinstance(command, Bind | BindVolumes) and command.uid in record.tasks:
                return f"the scheduler is about to {describe_command(command)}"
        if record.phase == "Inqueue" and not record.pending:
            return "it is admitted, and its controller has not created its pods yet"
        return f"no configured action ({', '.join(scene.cache.policy.actions)}) schedules it"

    def _wait(self, reason: Reason | None, text: str, since: Millis) -> Wait:
        session = self._scene.session
        job = session.job(self._record.key)
        wait = Wait(since=instant(since), seconds=seconds(self._scene.at - since), cause="", text=text)
        if self._record.waits and not self._record.skipped and job.queue.name:
            (wait.place,) = places_in_line(session, job.queue, [job])
            wait.line_length = sum(map(len, job.queue.load.waiting.values()))
        if reason:
            wait.cause, wait.fit, wait.need = reason.cause, reason.have, reason.need
            wait.lack = _lack(reason.shortfall) if reason.shortfall else None
            wait.closest_domain = reason.subject if reason.cause is Cause.TOPOLOGY else ""
            wait.more_nodes_help = reason.more_nodes_help
        return wait

    def _describe_resources(self, answer: Explanation, wait: Wait, reason: Reason) -> None:
        scene, record = self._scene, self._record
        nodes = self._refused()
        # A job with neither pods nor minResources has no size to try.
        if record.pending or record.min_resources:
            answer.nodes = [
                replace(each, examples=each.examples[: scene.past.most(_EXAMPLES)]) for each in nodes.groups
            ]
            if nodes.nearest:
                wait.nearest, wait.nearest_numbers = nodes.nearest.examples[0], nodes.nearest.numbers
        resource = reason.shortfall.resource if reason.shortfall else ""
        if reason.cause in _LIMITS:
            queue = scene.session.ledger.queues[reason.queue] if reason.queue else None
            holders = holders_in(scene, queue, resource, promised=record.phase == "Pending")
        else:
            holders = holders_on(scene, self._tasks_on(nodes), nodes.scarce)
        answer.holders, answer.more_holders = holders
        if reason.cause is not Cause.RESERVED and (answer.holders or self._trace.no_eviction):
            said = self._trace.no_eviction
            answer.no_eviction = why_no_eviction(scene, record, nodes.task, said, answer.holders)
        too_large = self._why_too_large(reason, nodes.task)
        wait.more_nodes_help &= not too_large
        hopeless = too_large or self._why_too_few_nodes(reason, nodes)
        answer.notes += filter(None, [hopeless, self._admission(), "" if hopeless else self._when_it_may_reserve()])

    def _refused(self) -> Refused:
        """Return the nodes' refusals with the gang's first pods placed, unless another pod is asked about."""
        task, traced = self._task, self._trace.refused
        seen = next((traced[key] for key in self._watched if key in traced), None)
        if seen and (
            task is None or task is seen.task or (task.signature == seen.task.signature and not task.pod.claims)
        ):
            return seen
        return refused(self._scene.dry_run.session, task or self._scene.sample(self._record))

    def _why_too_large(self, reason: Reason, task: Task) -> str:
        short, table = reason.shortfall, self._scene.cache.nodes.table
        if short and reason.cause is Cause.CAPABILITY and short.wanted > short.limit:
            return f"Waiting will not help: it wants more {short.resource} than queue {reason.queue} may ever have."
        if reason.cause is not Cause.NO_NODES or not len(table):
            return ""
        for resource, amount in task.pod.shape.requests.items():
            if amount > (largest := int(table.allocatable[table.line(resource)].max())):
                wants, most = format_amount(resource, amount), format_amount(resource, largest)
                return f"Only a larger node can help: a pod wants {wants} {resource}, and no node has over {most}."
        return ""

    def _why_too_few_nodes(self, reason: Reason, nodes: Refused) -> str:
        others = any(task.job != self._record.key for task in self._tasks_on(nodes))
        if reason.cause is Cause.NO_NODES and reason.have and not others:
            fits = f"{reason.have} of its {counted(reason.need, 'pod')}"
            return f"Only more nodes can help: no other pod is in its way, and the nodes hold only {fits}."
        return ""

    def _tasks_on(self, nodes: Refused) -> list[Task]:
        loads = self._scene.cache.nodes.table.loads
        return [task for row in nodes.crowded.nonzero()[0] for task in loads[row].tasks.values()]

    def _admission(self) -> str:
        record, session = self._record, self._scene.session
        if record.phase == "Pending" and not record.tasks:
            return "It is not admitted yet, so its controller has created no pods."
        if record.state.stuck and record.min_resources and "enqueue" in session.policy.actions:
            if session.switches.pass_stuck_jobs:
                past = self._scene.past
                admitted_past = past.admitted_past(record.queue, record.admitted_at or 0, record.key)
                names = some_of([past.job_subject(key) for key in admitted_past[:3]], len(admitted_past))
                so_far = f": so far {names}" if admitted_past else ""
                return f"It is admitted but cannot start, so later jobs that fit are admitted ahead of it{so_far}."
            return "It is admitted but cannot start, and its minResources blocks later jobs (pass-stuck-jobs is off)."
        return ""

    def _when_it_may_reserve(self) -> str:
        record, after = self._record, reserve_after(self._scene.session)
        job_state = record.state
        if (
            job_state.reservation
            or job_state.nomination
            or record.recovering
            or record.ready_count >= max(record.min_member, 1)
        ):
            return ""
        if after is None:
            return "It never reserves nodes, because reserve-after is never."
        if job_state.lapsed_at is not None:
            return f"Its reservation was dropped at {format_instant(job_state.lapsed_at)}, as it made no progress."
        if (left := record.created + after - self._scene.at) > 0:
            return f"In {lasting(left)} it may reserve nodes (reserve-after is {format_duration(after)})."
        return ""


def _lack(short: Shortfall) -> Lack:
    wanted, free, limit = (to_number(short.resource, n) for n in (short.wanted, max(short.free, 0), short.limit))
    return Lack(resource=short.resource, wanted=wanted, free=free, limit=limit)


def fit_on(scene: Scene, life: Life, node: str) -> NodeFit:
    """Check a pod, or the next pod of a job, against the node as it stands. Raises `BadInput` if none waits."""
    table, task = scene.cache.nodes.table, _waiting_task(scene, life)
    if node not in table.rows:
        raise NotFound(f"the scheduler has no node {node} at that time{suggest(node, table.names)}")
    row = table.rows[node]
    refusals = (refusal for refusal in NodeChoice.of(scene.session).refusals(task) if refusal.nodes[row])
    objections = [Objection(why=each.why, numbers=each.numbers(row) if each.numbers else "") for each in refusals]
    pod = "A pod of the job's size" if task.stand_in else f"pod/{task.pod.key}"
    causes = "; ".join(f"it {each.phrase}" + f" ({each.numbers})" * bool(each.numbers) for each in objections)
    text = f"{pod} does not fit node {node}: {causes}." if objections else f"{pod} fits node {node} by itself."
    return NodeFit(node=node, fits=not objections, refusals=objections, text=text)


def _waiting_task(scene: Scene, life: Life) -> Task:
    task, record = scene.cache.tasks.get(life.uid), scene.cache.jobs.get(life.key)
    if task and task.job and task.state is State.PENDING:
        return task
    if life.kind == "group" and record and record.waits:
        return scene.sample(record)
    raise BadInput("only a pod or a job that waits for Tephra at that time can be tried on a node", "node")
