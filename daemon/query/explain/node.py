"""What a node holds, why the rest of it is idle, and whom it turns away."""

from ....events.cluster import Node
from ....events.history import Life
from ....events.resources import PODS
from ....projections.history.words import node_state
from ..answers import Explanation
from ..figures import counted, format_number, some_of, used_of_total
from ..fullness import attach_slots
from ..holders import all_set_aside, holders_on
from ..idle import idle_resources, waiting_samples
from ..inquiry import Inquiry
from ..past import during
from ..scene import Scene
from .evictions import latest_eviction
from .existence import scene_unless_gone
from .timeline import MOST_MOMENTS, pod_steps


async def explain_node(inquiry: Inquiry, life: Life, answer: Explanation) -> None:
    past, at = inquiry.past, inquiry.at
    pods = past.store.bound_to(life.key, life.seen, min(at, life.gone or at), MOST_MOMENTS, latest=True)
    steps = [step for step in pod_steps(past, pods) if step.kind in ("bound", "ended")]
    answer.eviction = latest_eviction(past, answer.subject, during(life))
    scene = await scene_unless_gone(inquiry, life, answer, *steps)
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
    answer.attach_slots = attach_slots(scene.cache, node.name, tasks.values())
    answer.holders, answer.more_holders = holders_on(scene, tasks.values(), "")
    answer.set_aside = [room for _, room in all_set_aside(scene) if node.name in room.nodes]
    use = ", ".join(
        f"{format_number(r.resource, r.used)} of {format_number(r.resource, r.total)} {r.resource}"
        for r in answer.resources
        if r.resource != PODS
    )
    use += "".join(f", {used_of_total(slots)} {slots.resource}" for slots in answer.attach_slots)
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
