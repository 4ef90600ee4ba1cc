"""Whether a claim has its volume, and why not."""

from ....events.history import Life
from ....events.storage import PVC, StorageClass
from ....projections.tasks import State, Task
from ....projections.waits import task_reason
from ..answers.explanation import Explanation
from ..figures import lasting
from ..inquiry import Inquiry
from ..past import during
from ..scene import Scene
from .pod import pod_rows
from .reverts import latest_revert
from .timeline import scene_unless_gone


async def explain_claim(inquiry: Inquiry, life: Life, answer: Explanation) -> None:
    past, at = inquiry.past, inquiry.at
    answer.revert = latest_revert(past, answer.subject, during(life))
    scene = await scene_unless_gone(inquiry, life, answer)
    if scene is None:
        return
    claim = scene.cache.of(PVC)[life.key]
    users = [
        task
        for task in scene.cache.tasks.values()
        if task.pod.namespace == claim.namespace and any(ref.name == claim.name for ref in task.pod.claims)
    ]
    lives = [p for task in users for p in past.store.named("pod", task.pod.key) if p.uid == task.pod.uid]
    pod_rows(past, answer, lives)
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


def _why_unbound(scene: Scene, claim: PVC, users: list[Task]) -> str:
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
