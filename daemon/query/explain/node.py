"""What a node holds, why the rest of it is idle, and whom it turns away."""

from collections.abc import Iterable, Iterator

from ....events.annotations import MAINTENANCE
from ....events.cluster import Node
from ....events.history import Life
from ....events.resources import PODS
from ....events.time import Millis, format_instant
from ....projections.endings import UNKNOWN, expected_end
from ....projections.history.words import node_state
from ....projections.tasks import ALLOCATED, Task
from ...scheduler.framework.nodes import NodeChoice
from ..answers.explanation import Explanation, RefusedJobs
from ..figures import counted, format_number, some_of, used_of_total
from ..holders import all_held_resources, holders_on
from ..idle import idle_resources, waiting_pods
from ..inquiry import Inquiry
from ..node_use import attach_slots
from ..past import during
from ..scene import Scene
from .evictions import latest_eviction
from .pod import pod_rows
from .timeline import MOST_MOMENTS, pod_steps, scene_unless_gone

_MOST_CAUSES, _MOST_JOBS = 3, 5


async def explain_node(inquiry: Inquiry, life: Life, answer: Explanation) -> None:
    past, at = inquiry.past, inquiry.at
    pods = past.store.bound_to(life.key, life.seen, min(at, life.gone or at), past.most(MOST_MOMENTS), latest=True)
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
    pod_rows(past, answer, past.store.on_node(node.name, at, at))
    answer.set_aside = [held for _, held in all_held_resources(scene) if node.name in held.nodes]
    use = ", ".join(
        f"{format_number(r.resource, r.used)} of {format_number(r.resource, r.total)} {r.resource}"
        for r in answer.resources
        if r.resource != PODS
    )
    use += "".join(f", {used_of_total(slots)} {slots.resource}" for slots in answer.attach_slots)
    answer.reason = f"{node_state(node).partition(';')[0]}. It has {counted(len(tasks), 'pod')}, using {use}."
    if fault := scene.cache.cards.faults.get(node.name):
        answer.notes.append(f"It is left out of GPU sharing: {fault}.")
    answer.notes += _maintenance(scene, node.name, tasks.values())
    answer.refuses = _refused_jobs(scene, row)
    for each in answer.refuses[: past.most(_MOST_CAUSES)]:
        figures = f" ({'for the first: ' * (each.count > 1)}{each.numbers})" if each.numbers else ""
        answer.notes.append(f"It refuses {some_of(each.jobs, each.count, most=1)}: it {each.phrase}{figures}.")


def _maintenance(scene: Scene, node: str, tasks: Iterable[Task]) -> Iterator[str]:
    """Tell of the node's window, and of the pods that are not expected to be gone by then."""
    cache, at = scene.cache, scene.at
    if fault := cache.maintenance.faults.get(node):
        yield f"Its annotation {MAINTENANCE} has no effect: {fault}."
    window = cache.maintenance.windows.get(node)
    if window is None or window.end <= at:
        return
    ends: dict[str, Millis] = {}
    for task in tasks:
        if task.state in ALLOCATED:
            subject = scene.subject(task.job) if task.job else f"pod/{task.pod.key}"
            ends[subject] = max(ends.get(subject, 0), _expected_end(scene, task))
    staying = [
        f"{subject} ({'no end is known' if end == UNKNOWN else f'expected to end at {format_instant(end)}'})"
        for subject, end in sorted(ends.items())
        if end > window.start
    ]
    begun, span = window.start <= at, f"from {format_instant(window.start)} to {format_instant(window.end)}"
    yield f"It is {'in' if begun else 'due for'} maintenance {span}, and takes no pod in that time."
    if staying:
        yield f"{'Still running' if begun else 'Will still run then'}, as nothing is evicted: {', '.join(staying)}."
    elif not begun:
        yield "All that runs on it is expected to end before then."


def _expected_end(scene: Scene, task: Task) -> Millis:
    cache, at, job = scene.cache, scene.at, scene.cache.jobs.get(task.job)
    left = cache.run_times.remainder(job, at) if job and cache.policy.switches.learned_run_times else None
    return expected_end(task.pod, job.group if job else None, UNKNOWN if left is None else at + left, at)


def _refused_jobs(scene: Scene, row: int) -> list[RefusedJobs]:
    """Count each waiting job that the node refuses under its first refusal, the commonest first."""
    groups: dict[str, RefusedJobs] = {}
    counted_jobs: set[str] = set()
    for kind in waiting_pods(scene, scene.cache.jobs.values()):
        refusal = next((r for r in NodeChoice.of(scene.dry_run.session).refusals(kind.sample) if r.nodes[row]), None)
        keys = [record.key for record in kind.jobs if record.key not in counted_jobs]
        if refusal and keys:
            figures = refusal.numbers(row) if refusal.numbers else ""
            group = groups.setdefault(refusal.why, RefusedJobs(why=refusal.why, numbers=figures, count=0, jobs=[]))
            counted_jobs.update(keys)
            group.count += len(keys)
            group.jobs += map(scene.subject, keys[: scene.past.most(_MOST_JOBS) - len(group.jobs)])
    return sorted(groups.values(), key=lambda group: -group.count)
