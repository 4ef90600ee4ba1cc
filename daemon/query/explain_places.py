"""`explain` for queues, nodes and claims."""

from ...events.cluster import Node
from ...events.history import Life
from ...events.resources import PODS
from ...events.storage import Claim, StorageClass
from ...events.time import format_instant
from ...projections.history_words import node_state
from ...projections.tasks import State, Task
from ...projections.waits import task_reason
from .answers import Explanation, QueueRow
from .explain_work import pod_rows
from .figures import counted, format_number, format_numbers, has_come, lasting, some_of
from .holders import all_set_aside, holders_in, holders_on
from .idle import idle_resources, waiting_samples
from .inquiry import Inquiry
from .past import MOST_MOMENTS, Step, during, life_steps, pod_steps
from .questions import LINE
from .queue_rows import QueueRows
from .scene import Scene


async def _scene_unless_gone(inquiry: Inquiry, life: Life, answer: Explanation, *more: Step) -> Scene | None:
    past = inquiry.past
    facts = past.facts(answer.subject, during(life))
    how = f": {facts.pop(0).detail}" if facts and facts[0].position == life.position else ""
    past.write_timeline(answer, [*life_steps(life, how), *past.told(facts), *more], life)
    if life.gone is None or not has_come(life.gone, inquiry.at):
        return await inquiry.scene_with(life)
    answer.state = "deleted"
    answer.reason = f"Deleted at {format_instant(life.gone)}, {lasting(life.gone - life.created)} after it was made."
    return None


async def explain_queue(inquiry: Inquiry, life: Life, answer: Explanation) -> None:
    answer.eviction = inquiry.past.eviction(answer.subject, during(life))
    if scene := await _scene_unless_gone(inquiry, life, answer):
        tell_of_queue(scene, life.key, answer)


def tell_of_queue(scene: Scene, name: str, answer: Explanation) -> None:
    answer.queues = QueueRows(scene).lineage(name, LINE)
    row, queue = answer.queues[0], scene.session.ledger.queues[name]
    answer.state = row.state.lower() if queue.sound else "broken"
    answer.holders, answer.more_holders = holders_in(scene, queue, "", promised=True)
    queues = scene.session.ledger.queues
    answer.set_aside = [room for job, room in all_set_aside(scene) if queue in queues[job.queue].lineage]
    parts = [f"No job can start: {row.fault}"] if row.fault else []
    parts.append(f"Share {row.share.text}" if row.share else f"It uses {format_numbers(row.used) or 'nothing'}")
    parts.append(f"{counted(row.running, 'job')} running, {row.waiting:,} waiting")
    if row.line and row.line[0].reason and not row.fault:
        parts.append(f"First in line is {row.line[0].subject}: {row.line[0].reason}")
    answer.reason = ". ".join(parts) + "."
    answer.notes += _queue_notes(row)


def _queue_notes(row: QueueRow) -> list[str]:
    if row.share is None:
        return ["Neither proportion nor capacity is configured, so queues have no shares and no limits."]
    over = {name: row.used[name] - most for name, most in row.deserved.items() if row.used.get(name, 0) > most}
    fate = "which other queues may reclaim" if row.reclaimable else "and is not reclaimable"
    return [f"It borrows {format_numbers(over)} beyond what it deserves, {fate}."] if over else []


async def explain_node(inquiry: Inquiry, life: Life, answer: Explanation) -> None:
    past, at = inquiry.past, inquiry.at
    pods = past.store.bound_to(life.key, life.seen, min(at, life.gone or at), MOST_MOMENTS, latest=True)
    steps = [step for step in pod_steps(pods, at) if step.kind in ("bound", "ended")]
    answer.eviction = past.eviction(answer.subject, during(life))
    scene = await _scene_unless_gone(inquiry, life, answer, *steps)
    if scene is None:
        return
    node, table = scene.cache.of(Node)[life.key], scene.cache.nodes.table
    answer.state = "not-ready" if not node.ready else "cordoned" if node.cordoned else "ready"
    if node.name not in table.rows:
        answer.reason = f"Not used: it has none of the labels of --node-selector. {node_state(node)}."
        return
    row = table.rows[node.name]
    tasks = table.loads[row].tasks
    answer.resources = idle_resources(scene, row)
    answer.holders, answer.more_holders = holders_on(scene, tasks.values(), "")
    answer.set_aside = [room for _, room in all_set_aside(scene) if node.name in room.nodes]
    use = ", ".join(
        f"{format_number(r.resource, r.used)} of {format_number(r.resource, r.total)} {r.resource}"
        for r in answer.resources
        if r.resource != PODS
    )
    answer.reason = f"{node_state(node).partition(';')[0]}. It has {counted(len(tasks), 'pod')}, using {use}."
    if fault := scene.cache.cards.faults.get(node.name):
        answer.notes.append(f"It is left out of GPU sharing: {fault}.")
    answer.notes += _turned_away(scene, row)


def _turned_away(scene: Scene, row: int) -> list[str]:
    by_cause: dict[str, list[tuple[str, str]]] = {}
    for record, task in waiting_samples(scene):
        refusal = next((r for r in scene.rehearsal.session.nodes.refusals(task) if r.nodes[row]), None)
        if refusal:
            figures = f" ({refusal.numbers(row)})" if refusal.numbers else ""
            by_cause.setdefault(refusal.why, []).append((scene.subject(record.key), figures))
    return [
        f"It refuses {some_of(list(dict(jobs)), most=1)}: {why}{jobs[0][1]}."
        for why, jobs in sorted(by_cause.items(), key=lambda item: -len(item[1]))[:3]
    ]


async def explain_claim(inquiry: Inquiry, life: Life, answer: Explanation) -> None:
    past, at = inquiry.past, inquiry.at
    answer.revert = past.revert(answer.subject, during(life))
    scene = await _scene_unless_gone(inquiry, life, answer)
    if scene is None:
        return
    claim = scene.cache.of(Claim)[life.key]
    users = [
        task
        for task in scene.cache.tasks.values()
        if task.pod.namespace == claim.namespace and any(ref.name == claim.name for ref in task.pod.claims)
    ]
    lives = [p for task in users for p in past.store.named("pod", task.pod.key) if p.uid == task.pod.uid]
    pod_rows(answer, lives, at)
    answer.state = "bound" if claim.bound and claim.phase != "Lost" else claim.phase.lower()
    if claim.phase == "Lost":
        answer.reason = f"Lost: its volume {claim.volume} is gone."
    elif claim.bound and life.bound is not None:
        took = f", {lasting(life.bound - claim.created)} after it was made" if life.bound > life.seen else ""
        answer.reason = f"Bound to volume {claim.volume}{took}."
    else:
        answer.reason = f"Pending {lasting(at - claim.created)}: {_why_unbound(scene, claim, users)}."
    if revert := answer.revert:
        answer.reason += f" The bind of {revert.subject} on {revert.node} was reverted while it waited for this claim."


def _why_unbound(scene: Scene, claim: Claim, users: list[Task]) -> str:
    storage_class = scene.cache.of(StorageClass).get(claim.storage_class)
    held = next((task for task in users if task.state is State.HELD), None)
    holding = f", and pod/{held.pod.key} holds {held.node} meanwhile" if held else ""
    if claim.volume:
        return f"it names volume {claim.volume}, and the volume controller has not bound it{holding}"
    if storage_class is None:
        missing = f"its storage class {claim.storage_class} does not exist"
        return f"no volume matches it, and {missing if claim.storage_class else 'it has no storage class'}"
    if claim.selected_node or not storage_class.waits_for_consumer:
        where = f" on node {claim.selected_node}" if claim.selected_node else ""
        return f"provisioner {storage_class.provisioner} has not made its volume{where}{holding}"
    if held:
        return f"the volume controller has yet to bind the volume chosen for it{holding}"
    opening = f"class {storage_class.name} makes no volume until a pod has a node"
    for task in users:
        if reason := task_reason(scene.cache, task):
            return f"{opening}, and pod/{task.pod.key} waits: {scene.describe(reason)}"
    return opening if users else f"{opening}, and no pod uses the claim"
