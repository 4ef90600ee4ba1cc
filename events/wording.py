"""Reasons and commands in words. Every place that shows one to a person uses these."""

import re
from functools import lru_cache

from .annotations import QUEUE_GATE
from .batch import NAMESPACE_QUEUE
from .commands import (
    Admit,
    Bind,
    BindVolumes,
    Command,
    Evict,
    ReleaseClaim,
    ReserveClaim,
    RevertCause,
    RevertVolumes,
    Ungate,
)
from .devices import Allocation
from .quantity import format_amount
from .reasons import Cause, HoldCause, NodeCount, Reason, Shortfall
from .time import format_duration, format_instant

REVERT_CAUSES: dict[RevertCause, str] = {
    "timeout": "the volume was not ready in time",
    "provisioner-gave-up": "the provisioner gave up on this node",
    "node-gone": "the node went away",
    "node-full": "a pod of another scheduler took its place on the node",
    "claim-lost": "the claim or its volume changed",
    "refused": "the API server refused the request for the volume",
    "gang": "another member of its gang could not start",
    "devices-lost": "its resource claim could not be written, or lost its devices",
    "devices-failed": "a driver could not attach its device",
    "devices-timeout": "its devices were not ready in time",
}

_ADMISSIONS = {
    "vote": "",
    "unchecked": " (no check, as the enqueue action is off)",
    "past-stuck": " ahead of admitted jobs that cannot start",
    "by-eviction": ", which will fit after evictions",
    "reservation": " so that it can reserve nodes",
    "recovery": " again, as it lost a node",
    "move": " again, as it was moved",
}

# Refusals and eviction rules are stored in the log as short phrases, which replay compares. They are spelt out here.
_REFUSALS = (
    (r"too few (cpu|memory|ephemeral-storage|hugepages-\S+)", r"have too little free \1"),
    (r"too few (\S+|attach slots .*)", r"have too few free \1"),
    (r"too little room on its GPUs", r"have too little free on their shared GPUs"),
    (r"malformed .*", r"have a \g<0>"),
    (r"(too few|too little|too many|no|GPUs) .*", r"have \g<0>"),
    (r"with (.*)", r"have \1"),
    (r"without a (.*)", r"have no \1"),
    (r"without (.*)", r"lack \1"),
    (r"set aside (.*)", r"are reserved \1"),
    (r"not ([^ =]+=\S*)", r"are not labelled \1"),
    (r"not ([^ ]+ (in |[<>]).*)", r"fail the selector \1"),
    (r"(not|in|out|outside|over|beyond|due|only|still|too|keeping) .*", r"are \g<0>"),
    (r"(barred|closed|cordoned|excluded|kept|labelled|locked|nominated|ruled|tainted)\b.*", r"are \g<0>"),
)
_SINGULAR = {"have": "has", "are": "is", "lack": "lacks", "fail": "fails"}
_RULES = (
    (r"^pod, ", ""),
    (r"^surplus pod, ", "its job can run without it; "),
    (r"^whole gang, ", "with its whole gang; "),
    (r"offered by", "allowed by"),
)


def describe(reason: Reason, namespace: str | None = None) -> str:
    """One line. With a namespace, the text is for its users, and names no job of another."""
    if reason.protected_until is None:
        return _describe_cause(reason, namespace)
    protection = (
        f"the jobs in its way are protected by their minimum run time until {format_instant(reason.protected_until)}"
    )
    return f"{_describe_cause(reason, namespace)}; {protection}"


def _describe_cause(reason: Reason, namespace: str | None) -> str:
    match reason.cause:
        case Cause.NO_GROUP if reason.subject:
            return f"its pod group {reason.subject} does not exist"
        case Cause.NO_GROUP:
            return "it names no pod group, and Volcano's controller has not made one for it"
        case Cause.UNKNOWN_QUEUE if reason.queue.startswith(NAMESPACE_QUEUE):
            return f"queue {reason.queue} is a NamespaceQueue, which Tephra does not support"
        case Cause.UNKNOWN_QUEUE:
            return f"queue {reason.queue} does not exist"
        case Cause.CLOSED_QUEUE:
            return f"queue {reason.queue} is {reason.detail.lower()}"
        case Cause.BROKEN_QUEUE:
            return f"queue {reason.queue} cannot be used: {reason.detail}"
        case Cause.CAPABILITY | Cause.SHARE | Cause.OVERCOMMIT | Cause.QUOTA:
            return _describe_limit(reason)
        case Cause.NO_NODES | Cause.TOPOLOGY | Cause.RESERVED:
            return _describe_placement(reason, namespace)
    return _describe_wait(reason)


def _describe_limit(reason: Reason) -> str:
    # The openings are Volcano's, which people search their Events for.
    opening = {
        Cause.CAPABILITY: f"queue resource quota insufficient: queue {reason.queue} is at its capability",
        Cause.SHARE: f"queue resource quota insufficient: queue {reason.queue} has used up its share of the cluster",
        Cause.OVERCOMMIT: "resource in cluster is overused, so the job is not admitted yet",
        Cause.QUOTA: f"resource quota insufficient: quota {reason.subject} is used up",
    }[reason.cause]
    detail = f" ({reason.detail})" if reason.detail else ""
    return f"{opening}{detail}{_numbers(reason.shortfall)}"


def _describe_placement(reason: Reason, namespace: str | None) -> str:
    parts = []
    if reason.need > 1:
        parts.append(f"{f'only {reason.have}' if reason.have else 'none'} of the gang's {reason.need} pods fit")
    if reason.cause is Cause.TOPOLOGY:
        closest = f"; {reason.subject} came closest{_numbers(reason.shortfall)}" if reason.subject else ""
        parts.insert(0, f"{reason.detail}{closest}")
    if reason.cause is Cause.RESERVED:
        visible = namespace is None or reason.holder.startswith(f"{namespace}/")
        holder = f"job {reason.holder}" if visible else "a job of another namespace"
        start = f", which can start at {format_instant(reason.until)}" if reason.until is not None else ""
        if reason.hold is HoldCause.RECOVERY:
            start = ", which has lost a node" + (f", until {format_instant(reason.until)}" if reason.until else "")
        elif reason.hold is HoldCause.ADMISSION:
            start = ", whose pods are being created"
        elif reason.hold is HoldCause.MOVE:
            start = ", whose pods are being moved there"
        where = f" in queue {reason.queue}" if reason.queue else ""
        parts.append(f"the resources that it needs{where} are reserved for {holder}{start}{_numbers(reason.shortfall)}")
    if reason.nodes:
        pod = "the next pod" if reason.have else "the pod"
        parts.append(f"no node can take {pod}: {describe_nodes(reason.nodes)}")
    elif reason.cause is Cause.NO_NODES:
        parts.append("there are no nodes")
    if reason.cause is Cause.NO_NODES and reason.detail:
        parts.append(reason.detail)
    if reason.cause is Cause.NO_NODES and reason.shortfall:
        parts.append(f"queue {reason.queue} has also used up its share{_numbers(reason.shortfall)}")
    return "; ".join(parts)


def _describe_wait(reason: Reason) -> str:
    match reason.cause:
        case Cause.MISSING_PODS:
            return f"waiting for its pods: {reason.have} of the {reason.need} {reason.detail}pods it needs exist"
        case Cause.GATED if reason.subject == QUEUE_GATE:
            return f"held by scheduling gate {reason.subject} {reason.detail}".rstrip()
        case Cause.GATED:
            return f"held by scheduling gate {reason.subject}"
        case Cause.UNSUPPORTED:
            return f"{reason.detail} are not supported"
        case Cause.RELEASING:
            return "terminating pods still hold the resources that it will get"
        case Cause.VOLUMES:
            return f"holding node {reason.subject} until {reason.detail}"
        case Cause.BACKING_OFF:
            retry = f"; next try at {format_instant(reason.until)}" if reason.until is not None else ""
            return f"backing off: {reason.detail}{retry}"
    return reason.detail


def describe_eviction(action: str, for_queue: str) -> str:
    return f"evicted by {action} for queue {for_queue}" if for_queue else f"evicted by {action}"


def describe_nodes(counts: tuple[NodeCount, ...], most: int = 6) -> str:
    """As in `412 nodes are not labelled gpu=h100, 171 have too few free nvidia.com/gpu`."""
    parts: list[str] = []
    for entry in counts[:most]:
        noun = "" if parts else " node" if entry.count == 1 else " nodes"
        parts.append(f"{entry.count}{noun} {describe_refusal(entry.why, entry.count)}")
    if rest := sum(entry.count for entry in counts[most:]):
        parts.append(f"{rest} more for other causes")
    return ", ".join(parts)


@lru_cache(maxsize=1024)
def describe_refusal(why: str, count: int = 1) -> str:
    """Return what to say of so many nodes that refuse a pod: `too few cpu` becomes `has too little free cpu`.

    A phrase of an unknown form, as a plugin may give, is returned as it is.
    """
    for pattern, template in _REFUSALS:
        if match := re.fullmatch(pattern, why):
            verb, _, rest = match.expand(template).partition(" ")
            return f"{_SINGULAR[verb]} {rest.replace(' their ', ' its ')}" if count == 1 else f"{verb} {rest}"
    return why


def describe_rule(command: Evict) -> str:
    """Spell out the `rule` of an eviction, which says how much of the job went and which plugins allowed that."""
    rule = command.rule
    for pattern, words in _RULES:
        rule = re.sub(pattern, words, rule)
    return f"{rule} to {command.to_node}" if command.to_node else rule


def _numbers(shortfall: Shortfall | None) -> str:
    if shortfall is None:
        return ""
    amounts = (shortfall.wanted, max(shortfall.free, 0), shortfall.limit)
    wanted, free, limit = (format_amount(shortfall.resource, amount) for amount in amounts)
    return f": wants {wanted} {shortfall.resource}, {free} free of {limit}"


def describe_command(command: Command) -> str:
    match command:
        case Admit():
            return f"admit {command.job}{_ADMISSIONS[command.how]}"
        case Ungate():
            return f"let {command.pod} through the queue gate"
        case Bind():
            return f"bind {command.pod} to {command.node}"
        case BindVolumes():
            claims = ", ".join(choice.claim.key for choice in command.volumes) or "devices or for its gang"
            return f"hold {command.node} for {command.pod}, waiting for {claims}"
        case RevertVolumes():
            return f"revert {command.pod} {describe_revert(command)}"
        case ReserveClaim():
            verb = "allocate" if command.allocates else "reserve"
            return f"{verb} {describe_devices(command.allocation)} in resource claim {command.key} for {_pods(command)}"
        case ReleaseClaim():
            return f"release resource claim {command.key} from {_pods(command)}"
        case Evict():
            purpose = f" for {command.for_job} of queue {command.for_queue}" if command.for_job else ""
            return f"evict {command.pod} from {command.node}{purpose} ({command.action}; {describe_rule(command)})"


def _pods(command: ReserveClaim | ReleaseClaim) -> str:
    others = len(command.consumers) - 1
    return command.pod + (f" and {others} more" if others else "")


def describe_devices(allocation: Allocation) -> str:
    return ", ".join(f"{each.pool}/{each.device}" for each in allocation.devices) or "no device"


def reverted(cause: str) -> str:
    """What a revert with this cause gives up."""
    return "allocation of devices" if cause.startswith("devices-") else "volume bind"


def describe_revert(command: RevertVolumes) -> str:
    return (
        f"on node {command.node} after {format_duration(command.waited)} of the {format_duration(command.limit)} "
        f"limit: {REVERT_CAUSES[command.cause]}; next try at {format_instant(command.retry_at)}"
    )
