"""Asking for a pod's volumes, as kube-scheduler does. The volume controller and provisioners do the rest."""

from ...events.commands import BindVolumes, RevertVolumes, VolumeChoice
from ..manifests.storage import SELECTED_NODE
from .api import Api, Json, Refused, object_path

_BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"


async def bind_volumes(api: Api, command: BindVolumes) -> None:
    """Every choice is checked before any is written. Writes that landed before a refusal stay."""
    if command.volumes and not await api.read("pod", command.pod, command.uid):
        raise Refused("the pod is gone")
    updates = [await _plan(api, choice, command.node) for choice in command.volumes]
    for path, edited in filter(None, updates):
        (await api.write("PUT", path, edited)).accepted()


async def revert_volumes(api: Api, command: RevertVolumes) -> None:
    if command.cause != "node-gone":
        return
    for reference in command.claims:
        claim = await api.read("claim", reference.key, reference.uid)
        if claim is None or claim["spec"].get("volumeName"):
            continue
        if _annotations(claim).pop(SELECTED_NODE, None) == command.node:
            reply = await api.write("PUT", object_path("claim", reference.key), claim)
            if reply.status != 404:
                reply.accepted()


async def _plan(api: Api, choice: VolumeChoice, node: str) -> tuple[str, Json] | None:
    """Return the update that this choice still needs, if any."""
    key = choice.claim.key
    claim = await api.read("claim", key, choice.claim.uid)
    if claim is None:  # A volume reserved for a deleted claim would be released, and perhaps wiped.
        raise Refused(f"claim {key} is gone")
    bound_to = claim["spec"].get("volumeName")
    if choice.volume:
        if bound_to and bound_to != choice.volume:
            raise Refused(f"claim {key} is already bound to volume {bound_to}")
        return await _reserve(api, choice, claim)
    selected = _annotations(claim).get(SELECTED_NODE)
    if selected and selected != node:
        raise Refused(f"claim {key} is already being provisioned for node {selected}")
    if selected or bound_to:
        return None
    _annotations(claim)[SELECTED_NODE] = node
    return object_path("claim", key), claim


async def _reserve(api: Api, choice: VolumeChoice, claim: Json) -> tuple[str, Json] | None:
    volume = await api.read("volume", choice.volume, choice.volume_uid)
    if volume is None:
        raise Refused(f"volume {choice.volume} is gone")
    ours = {field: claim["metadata"][field] for field in ("namespace", "name", "uid", "resourceVersion")}
    if holder := volume["spec"].get("claimRef"):
        holder_key = f"{holder.get('namespace')}/{holder.get('name')}"
        if holder.get("uid") == ours["uid"]:
            return None
        if holder.get("uid") or holder_key != choice.claim.key:
            raise Refused(f"volume {choice.volume} is reserved for another claim")
    else:
        _annotations(volume)[_BOUND_BY_CONTROLLER] = "yes"
    volume["spec"]["claimRef"] = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **ours}
    return object_path("volume", choice.volume), volume


def _annotations(whole: Json) -> dict[str, str]:
    annotations: dict[str, str] = whole["metadata"].setdefault("annotations", {})
    return annotations
