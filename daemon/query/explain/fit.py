"""Whether one waiting pod fits one node, and every reason why not."""

from ....events.errors import BadInput, suggest
from ....events.history import Life
from ....projections.tasks import State, Task
from ...scheduler.framework.nodes import NodeChoice
from ..answers import NodeFit, Objection
from ..questions import NotFound
from ..scene import Scene


def fit_on(scene: Scene, life: Life, node: str) -> NodeFit:
    """Judge a pod, or the next pod of a job, against the node as it stands. Raises `BadInput` if none waits."""
    table, task = scene.cache.nodes.table, _waiting_task(scene, life)
    if node not in table.rows:
        raise NotFound(f"the scheduler has no node {node} at that time{suggest(node, table.names)}")
    row = table.rows[node]
    refusals = (refusal for refusal in NodeChoice.of(scene.session).refusals(task) if refusal.nodes[row])
    objections = [Objection(why=each.why, numbers=each.numbers(row) if each.numbers else "") for each in refusals]
    pod = "A pod of the job's size" if task.stand_in else f"pod/{task.pod.key}"
    causes = "; ".join(each.why + f" ({each.numbers})" * bool(each.numbers) for each in objections)
    text = f"{pod} does not fit node {node}: {causes}." if objections else f"{pod} fits node {node} by itself."
    return NodeFit(node=node, fits=not objections, refusals=objections, text=text)


def _waiting_task(scene: Scene, life: Life) -> Task:
    task, record = scene.cache.tasks.get(life.uid), scene.cache.jobs.get(life.key)
    if task and task.job and task.state is State.PENDING:
        return task
    if life.kind == "group" and record and record.waits:
        return scene.sample(record)
    raise BadInput("only a pod or a job that waits for Tephra at that time can be tried on a node", "node")
