"""Writing to pods: binding, evicting, and saying why one waits."""

from contextlib import suppress

from ...events.annotations import CARD_LOCK, QUEUE_GATE
from ...events.commands import Bind, Evict, Ungate
from ...events.status import Notice, PodStatus
from ...events.time import MINUTE, parse_instant
from . import clock
from .api import Api, Json, Refused, Retry, object_path
from .dispatch import OpenCommand
from .mirror import PodCondition, PodMirror

_LOCK_LIFETIME = 5 * MINUTE


async def bind(api: Api, command: Bind, pending: OpenCommand) -> None:
    """Bind the pod, or return if it is on that node already. Raises `Retry` or `Refused`."""
    try:
        if (pending.in_doubt_until or command.lock_node) and await _is_bound(api, command):
            return
        if command.lock_node:
            await _lock_node(api, command.node, pending)
        await _post_binding(api, command)
    except Refused as refusal:
        if pending.node_lock and (refusal.for_good or not pending.in_doubt):
            await _unlock_node(api, command.node, pending)
        raise


async def _post_binding(api: Api, command: Bind) -> None:
    namespace, _, name = command.pod.partition("/")
    metadata = {"name": name, "uid": command.uid, "annotations": command.annotations}
    binding = {"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": {"name": command.node}}
    reply = await api.write("POST", f"/api/v1/namespaces/{namespace}/pods/{name}/binding", binding)
    # A 409 may mean a namesake, a gate, a deletion, another node, or that this very bind has landed.
    if not reply.ok and not await _is_bound(api, command):
        reply.accepted()


async def _is_bound(api: Api, command: Bind) -> bool:
    """Return whether the pod is on its node. Raises `Refused` if it cannot get there."""
    try:
        pod = await api.read("pod", command.pod, command.uid)
    except Refused as refusal:
        raise Retry(f"the pod cannot be read to see whether it is bound: {refusal}") from None
    if pod is None:
        raise Refused("the pod is gone", for_good=True)
    if node := pod["spec"].get("nodeName"):
        if node != command.node:
            raise Refused(f"the pod is already bound to {node}", for_good=True)
        return True
    if pod["metadata"].get("deletionTimestamp"):
        raise Refused("the pod is being deleted", for_good=True)
    if pod["spec"].get("schedulingGates"):
        raise Refused("the pod has scheduling gates")
    return False


async def _lock_node(api: Api, name: str, pending: OpenCommand) -> None:
    node = await api.read("node", name)
    if node is None:
        raise Refused(f"node {name} is gone")
    annotations = node["metadata"].setdefault("annotations", {})
    if held := annotations.get(CARD_LOCK):
        if held == pending.node_lock:
            return
        with suppress(ValueError):  # A lock that is not a time would never run out, so it is replaced.
            if clock.now() - parse_instant(held) <= _LOCK_LIFETIME:
                raise Refused(f"node {name} is locked for another pod's GPUs")
    annotations[CARD_LOCK] = pending.node_lock = clock.timestamp()
    reply = await api.write("PUT", object_path("node", name), node)
    if not reply.ok:
        pending.node_lock = ""  # A rival's lock from the same second must not pass for ours.
    reply.accepted()


async def _unlock_node(api: Api, name: str, pending: OpenCommand) -> None:
    """The device plugin unlocks only after serving a pod, and this one will never reach it."""
    with suppress(Refused):
        node = await api.read("node", name)
        if node and node["metadata"].get("annotations", {}).pop(CARD_LOCK, None) == pending.node_lock:
            (await api.write("PUT", object_path("node", name), node)).accepted()


async def ungate(api: Api, command: Ungate) -> None:
    """Remove the queue gate. The patch names the pod's UID, which cannot be changed, so it fails on a namesake."""
    gone = {"name": QUEUE_GATE, "$patch": "delete"}
    patch = {"metadata": {"uid": command.uid}, "spec": {"schedulingGates": [gone]}}
    (await api.write("PATCH", object_path("pod", command.pod), patch)).accepted()


async def evict(api: Api, command: Evict) -> None:
    """Mark the pod as disrupted, and delete it. A pod that is gone or already terminating counts as evicted."""
    pod = await api.read("pod", command.pod, command.uid)
    if pod is None or pod["metadata"].get("deletionTimestamp"):
        return
    path, message = object_path("pod", command.pod), f"Pod is evicted, because of {command.action}"
    _set_condition(pod, "Ready", "False", "Evict", message)
    _set_condition(pod, "DisruptionTarget", "True", "PreemptionByScheduler", message)
    reply = await api.write("PUT", f"{path}/status", pod)
    if reply.ok:
        reply = await api.write("DELETE", path, {"preconditions": {"uid": command.uid}})
    if reply.status != 404:
        reply.accepted()


def condition_of(status: PodStatus) -> PodCondition:
    return PodCondition(status.reason, status.message, status.nominated_node)


async def show_condition(api: Api, mirror: PodMirror, status: PodStatus) -> Notice | None:
    """Returns the Event that is due if the condition changed. The pod's version fences off a racing bind."""
    wanted = condition_of(status)
    pod = await api.read("pod", status.key, status.uid)
    if pod is None or pod["spec"].get("nodeName"):
        return None
    shown = PodCondition.of(pod.setdefault("status", {}))
    if shown == wanted:
        return None
    _set_condition(pod, "PodScheduled", "False", status.reason, status.message)
    pod["status"]["nominatedNodeName"] = status.nominated_node
    stored = (await api.write("PUT", f"{object_path('pod', status.key)}/status", pod)).json()
    mirror.wrote(status.uid, stored["metadata"]["resourceVersion"], wanted)
    # A Schedulable pod has its node, and waits only for a volume or for terminating pods. Nothing has failed.
    if status.reason == "Schedulable" or (shown.reason, shown.message) == (status.reason, status.message):
        return None
    return Notice(
        kind="pod", key=status.key, uid=status.uid, reason="FailedScheduling", message=status.message, warning=True
    )


def _set_condition(pod: Json, kind: str, status: str, reason: str, message: str) -> None:
    conditions = pod.setdefault("status", {}).setdefault("conditions", [])
    condition = next((each for each in conditions if each.get("type") == kind), None)
    if condition is None:
        conditions.append(condition := {"type": kind})
    if condition.get("status") != status:
        condition["lastTransitionTime"] = clock.timestamp()
    condition.update(status=status, reason=reason, message=message)
