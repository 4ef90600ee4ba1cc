"""How the history words an object's state. A change of these words is a fact in its timeline."""

from collections.abc import Callable

from msgspec.structs import replace

from ...events.batch import PodGroup, Queue
from ...events.cluster import Node
from ...events.commands import Admit, Command, Evict
from ...events.job_state import JobState
from ...events.policy import Policy
from ...events.reasons import Reason
from ...events.resources import format_resources
from ...events.storage import PVC
from ...events.time import format_instant
from ...events.wording import describe, describe_command

NOT_READY = "NotReady"


def job_name(group: PodGroup) -> str:
    """Return the name that people know a job by: its owner's, where the group's name holds the owner's UID."""
    owner = group.owner
    return owner.name if owner and owner.uid and group.name.endswith(owner.uid) else group.name


def reason_in_words(reason: Reason, name_of: Callable[[str], str]) -> str:
    """Describe a reason. `name_of` turns a job's key into the name that people know it by."""
    return describe(replace(reason, holder=name_of(reason.holder)) if reason.holder else reason)


def command_in_words(command: Command, name_of: Callable[[str], str]) -> str:
    if isinstance(command, Admit):
        command = replace(command, job=name_of(command.job))
    elif isinstance(command, Evict) and command.for_job:
        command = replace(command, for_job=name_of(command.for_job))
    return describe_command(command)


def node_state(node: Node) -> str:
    parts = ["Ready" if node.ready else NOT_READY, *(["cordoned"] if node.cordoned else [])]
    parts += (f"taint {taint.key}:{taint.effect}" for taint in node.taints)
    offered = format_resources({resource: amount for resource, amount in node.allocatable.items() if amount})
    return f"{', '.join(parts)}; offers {offered or 'nothing'}"


def queue_state(queue: Queue) -> str:
    parts = [queue.state, f"weight {queue.weight}"]
    parts += [f"priority {queue.priority}"] if queue.priority else []
    parts += [f"under {queue.parent}"] if queue.parent else []
    parts += [] if queue.reclaimable else ["not reclaimable"]
    settings = {"guarantee": queue.guarantee, "deserved": queue.deserved, "capability": queue.capability}
    amounts = [f"{name} {format_resources(value)}" for name, value in settings.items() if value]
    return "; ".join([", ".join(parts), *amounts])


def claim_state(claim: PVC) -> str:
    if claim.phase == "Lost":
        return f"has lost its volume {claim.volume}"
    if claim.bound:
        return f"is bound to volume {claim.volume}"
    if claim.selected_node:
        return f"asks for a volume on node {claim.selected_node}"
    return "has no volume"


def hold_in_words(job_state: JobState) -> str:
    if job_state.nomination:
        return (
            f"what is being freed on {_nodes(sorted({s.node for s in job_state.nomination.placements}))} is kept for it"
        )
    if reservation := job_state.reservation:
        start = "" if reservation.start is None else f", to start at {format_instant(reservation.start)}"
        if reservation.limits_only:
            return f"reserves part of its queue's limit{start}"
        return (
            f"reserves resources on {_nodes(sorted({placement.node for placement in reservation.placements}))}{start}"
        )
    return ""


def policy_state(policy: Policy) -> str:
    paused = "; scheduling is paused" if policy.switches.paused else ""
    return f"a new configuration takes effect, with actions {', '.join(policy.actions)}{paused}"


def _nodes(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= 3 else f"{len(names)} nodes"
