"""What would go wrong if the daemon were started on this cluster."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal, TypeAlias, cast

import msgspec

from ...adapters.kubernetes import KubernetesBackend, Permission, needed_permissions
from ...adapters.kubernetes.permissions import UNGATING
from ...adapters.manifests import API_KINDS, WATCHED_KINDS
from ...events.annotations import CARD_REGISTER, QUEUE_GATE
from ...events.backend import Listing
from ...events.batch import NAMESPACE_QUEUE, PodGroup
from ...events.cards import MIG, USUAL_NAMES, CardConfig, card_config_key, parse_register
from ...events.cluster import Node
from ...events.devices import DRA, DeviceClass, ResourceSlice
from ...events.errors import BadInput
from ...events.pods import Pod
from ...events.policy import Flags, Policy
from ...events.time import MINUTE, Millis
from ...projections.dra.devices import KINDS as DEVICE_KINDS
from ...projections.dra.inventory import Inventory
from ...projections.gates import opts_in
from ..config import DEFAULT_POLICY, Configuration, load_policy
from ..config.metrics import MetricsSource
from .backends import lease_of, open_backend
from .polling import measure
from .settings import Election, Settings, unsupported_in_environment

Result: TypeAlias = Literal["ok", "warning", "failed"]
FlagReader: TypeAlias = Callable[[Sequence[str]], tuple[Flags, Sequence[str]]]
"""Reads vc-scheduler's arguments: the flags that decisions depend on, and what Tephra lacks. Raises `BadInput`."""

_VOLCANO_IMAGE = re.compile(r"(^|/)vc-scheduler([:@]|$)")
_RECENTLY: Millis = 2 * MINUTE
_NAMES_SHOWN = 3
_PLACEMENT_FLAGS: dict[str, Callable[[Flags], str]] = {
    "--scheduler-name": lambda flags: ",".join(sorted(flags.scheduler_names)),
    "--default-queue": lambda flags: flags.default_queue,
    "--node-selector": lambda flags: ",".join(map(":".join, flags.node_selector)) or "not set",
    "--priority-class": lambda flags: str(flags.priority_classes).lower(),
}


class Finding(msgspec.Struct, frozen=True):
    check: str
    result: Result
    detail: str


async def run_checks(settings: Settings, election: Election, read_flags: FlagReader) -> list[Finding]:
    """Return what each check finds, without writing to the cluster.

    `election` names the lease to look at, even for a daemon that would not take it.
    """
    path = settings.scheduler_conf
    configuration = load_policy(path) if path else Configuration(DEFAULT_POLICY)
    async with open_backend(settings, lambda *_: configuration.policy) as backend:
        if not isinstance(backend, KubernetesBackend):
            raise BadInput("only a Kubernetes cluster can be checked", "--backend")
        needed = needed_permissions(
            shadow=settings.flags.shadow,
            lease_namespace=election.namespace if settings.election else "",
            node_lock=_locks_nodes(configuration.policy),
        )
        missing = await backend.missing_permissions(needed)
        unlistable = {permission.resource for permission in missing if permission.verb == "list"}
        listings = await backend.list_once(kind for kind in WATCHED_KINDS if API_KINDS[kind].plural not in unlistable)
        if card_config := card_config_key(configuration.policy):
            listings.append(await backend.read_card_config(card_config))
        load = [await _load_finding(configuration.metrics, backend, listings)] if configuration.metrics else []
        lease = await _lease_findings(backend, election, settings)
        now = backend.now()
        pods = [each for listing in listings for each in listing.objects if isinstance(each, Pod) and not each.finished]
        containers = {pod.key: await backend.read_containers(pod.key) for pod in pods if _is_vc_scheduler(pod)}
        ungates = not settings.flags.shadow and any(map(opts_in, pods))
        may_ungate = not (ungates and await backend.missing_permissions([UNGATING]))
    denied = list(_permission_findings(missing, listings))
    findings = [
        *_or_ok(list(_configuration_findings(settings, configuration)), "configuration", "all of it is supported"),
        *_or_ok(denied, "permissions", f"all {len(needed) - len(missing)} are granted"),
        *_or_ok(list(_object_findings(listings)), "objects", "all that were listed can be read"),
        *_namespace_queue_findings(settings, listings),
        *_gpu_sharing_findings(settings, listings, card_config),
        *load,
    ]
    if API_KINDS[Pod.kind].plural in unlistable:
        return [*findings, Finding("pods", "warning", "not checked, since they cannot be listed"), *lease]
    return [
        *findings,
        *_or_ok(list(_pod_findings(settings, pods)), "pods", "none needs a feature that Tephra lacks"),
        *_gate_findings(settings, pods, may_ungate),
        *_device_findings(settings, listings, pods),
        *(each for pod in containers for each in _flag_findings(settings, pod, containers[pod], read_flags)),
        *_or_ok([*lease, *_rival_findings(settings, pods, now)], "other schedulers", "no sign of one"),
    ]


def _or_ok(findings: list[Finding], check: str, all_is_well: str) -> list[Finding]:
    return findings or [Finding(check, "ok", all_is_well)]


def _if_unsupported(settings: Settings) -> Result:
    return "warning" if settings.allow_unsupported else "failed"


def _locks_nodes(policy: Policy) -> bool:
    return any(plugin.arguments.get("deviceshare.NodeLockEnable") for tier in policy.tiers for plugin in tier)


def _some(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(sorted(names)[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def _configuration_findings(settings: Settings, configuration: Configuration) -> Iterator[Finding]:
    for remark in (*settings.unsupported, *configuration.unsupported):
        yield Finding("configuration", _if_unsupported(settings), str(remark))
    for remark in (*settings.warnings, *configuration.warnings):
        yield Finding("configuration", "warning", str(remark))


def _permission_findings(missing: Sequence[Permission], listings: Sequence[Listing]) -> Iterator[Finding]:
    """A right to an optional kind is missed only where the cluster holds something that needs the kind."""
    objects = [each for listing in listings for each in listing.objects]
    for permission in missing:
        needed_by = API_KINDS[permission.optional_kind].needed_by if permission.optional_kind else None
        if needed_by is None or any(map(needed_by, objects)):
            result: Result = "warning" if permission.optional_kind else "failed"
            yield Finding("permissions", result, f"may not {permission}, needed to {permission.purpose}")


def _object_findings(listings: Sequence[Listing]) -> Iterator[Finding]:
    for listing in listings:
        if listing.absent and listing.kind == PodGroup.kind:
            yield Finding("objects", "warning", "the PodGroup CRD is absent, so each pod is a job of its own")
        if unreadable := listing.unreadable:
            names = _some([each.key for each in unreadable])
            yield Finding(
                "objects", "warning", f"{listing.kind} {names} would be ignored as unreadable: {unreadable[0].cause}"
            )


def _pod_findings(settings: Settings, pods: Sequence[Pod]) -> Iterator[Finding]:
    needing: dict[str, list[str]] = {}
    for pod in pods:
        if pod.shape.scheduler in settings.flags.scheduler_names:
            for feature in pod.shape.unsupported:
                needing.setdefault(feature, []).append(pod.key)
    for feature, names in sorted(needing.items()):
        detail = f"Tephra lacks {feature}, so pods like {_some(names)} would stay Pending"
        yield Finding("pods", _if_unsupported(settings), detail)


def _gate_findings(settings: Settings, pods: Sequence[Pod], may_ungate: bool) -> Iterator[Finding]:
    gated = [pod for pod in pods if QUEUE_GATE in pod.gates and pod.shape.scheduler in settings.flags.scheduler_names]
    if not may_ungate:
        users = _some([pod.key for pod in pods if opts_in(pod)])
        yield Finding("pods", "failed", f"may not {UNGATING}, so pods like {users} would stay at the queue gate")
    if stranded := [pod.key for pod in gated if not opts_in(pod)]:
        yield Finding("pods", "warning", f"{_some(stranded)} will stay at the queue gate, for lack of its annotation")


def _namespace_queue_findings(settings: Settings, listings: Sequence[Listing]) -> Iterator[Finding]:
    groups = (each for listing in listings for each in listing.objects if isinstance(each, PodGroup))
    if names := [group.key for group in groups if group.queue.startswith(NAMESPACE_QUEUE)]:
        detail = f"Tephra lacks NamespaceQueues, so jobs like {_some(names)} would stay Pending"
        yield Finding("objects", _if_unsupported(settings), detail)


def _gpu_sharing_findings(settings: Settings, listings: Sequence[Listing], key: str) -> Iterator[Finding]:
    """`key` is that of the device plugin's ConfigMap, which is among the listings if it is not empty."""
    objects = [each for listing in listings for each in listing.objects]
    config = next((each for each in objects if isinstance(each, CardConfig)), None)
    sharing = [each for each in objects if isinstance(each, Node) and each.annotations.get(CARD_REGISTER)]
    if any(listing.kind == CardConfig.kind and listing.absent for listing in listings):
        yield Finding("GPU sharing", "warning", f"may not get the ConfigMap {key}, so MIG and other names are off")
    source = f"the ConfigMap {key}" if key else "deviceshare.VGPUEnable and the device plugin's ConfigMap"
    count, memory, *_ = msgspec.structs.astuple(config.resources if config else USUAL_NAMES)
    if names := [node.name for node in sharing if not {count, memory} <= node.allocatable.keys()]:
        detail = (
            f"the vGPU device plugin on {_some(names)} does not advertise {count} and {memory}; "
            f"a pod that asks under other names gets no card unless Tephra has them from {source}"
        )
        yield Finding("GPU sharing", _if_unsupported(settings), detail)
    if key and config is None and (names := [node.name for node in sharing if _is_in_mig_mode(node)]):
        detail = f"the cards of {_some(names)} are in MIG mode, and cannot be used without {source}"
        yield Finding("GPU sharing", _if_unsupported(settings), detail)


def _is_in_mig_mode(node: Node) -> bool:
    with suppress(ValueError):  # The daemon reports a malformed register on the node itself.
        return any(card.mode == MIG for card in parse_register(node.annotations[CARD_REGISTER]))
    return False


async def _load_finding(source: MetricsSource, backend: KubernetesBackend, listings: Sequence[Listing]) -> Finding:
    check, nodes = "measured load", [each.name for it in listings for each in it.objects if isinstance(each, Node)]
    try:
        measured = await measure(source, backend)
    except BadInput as error:
        return Finding(check, "warning", f"the usage plugin would have no samples: {error}")
    if unmeasured := [name for name in nodes if name not in measured]:
        return Finding(check, "warning", f"no sample bears the name of {_some(unmeasured)}")
    return Finding(check, "ok", f"all {len(nodes):,} nodes have a sample")


def _device_findings(settings: Settings, listings: Sequence[Listing], pods: Sequence[Pod]) -> list[Finding]:
    """There are none where nothing uses DRA."""
    listed = {listing.kind: listing.objects for listing in listings if not listing.absent}
    claiming = [
        pod.key for pod in pods if pod.resource_claims and pod.shape.scheduler in settings.flags.scheduler_names
    ]
    if unread := sorted(API_KINDS[kind].plural for kind in DEVICE_KINDS - listed.keys()):
        detail = f"{', '.join(unread)} cannot be listed, so pods with {DRA}, like {_some(claiming)}, would stay Pending"
        return [Finding("devices", _if_unsupported(settings), detail)] if claiming else []
    classes = {each.name: each for each in listed[DeviceClass.kind] if isinstance(each, DeviceClass)}
    inventory = Inventory(classes)
    for each in listed[ResourceSlice.kind]:
        inventory.see_slice(None, cast(ResourceSlice, each))
    inventory.settle()
    faults = [Finding("devices", "warning", fault) for fault in inventory.faults()]
    count = sum(len(pool.offers) for pool in inventory.pools.values())
    return _or_ok(faults, "devices", f"{count:,} are published, in {len(classes):,} classes") if classes else faults


def _is_vc_scheduler(pod: Pod) -> bool:
    return any(map(_VOLCANO_IMAGE.search, pod.shape.images))


def _flag_findings(
    settings: Settings, pod: str, containers: Sequence[dict[str, Any]], read_flags: FlagReader
) -> list[Finding]:
    """Return what a running vc-scheduler is told on its command line, and Tephra would not do."""
    check, ours = "vc-scheduler flags", settings.flags
    try:
        theirs, unsupported = read_flags(_scheduler_arguments(containers))
    except BadInput as error:
        return [Finding(check, "warning", f"those of {pod} were not checked: {error}")]
    variables = {each["name"]: each.get("value", "") for it in containers for each in it.get("env", ())}
    lost = [f"{pod} has {remark}" for remark in (*unsupported, *unsupported_in_environment(variables))]
    for flag, shown in _PLACEMENT_FLAGS.items():
        if shown(theirs) != shown(ours):
            lost.append(f"{flag} is {shown(theirs)} for {pod}, but {shown(ours)} for Tephra")
    findings = [Finding(check, _if_unsupported(settings), detail) for detail in lost]
    return _or_ok(findings, check, f"Tephra would do as {pod} is told")


def _scheduler_arguments(containers: Sequence[dict[str, Any]]) -> list[str]:
    """Return the arguments that vc-scheduler gets, with variables filled in, even if a shell starts it."""
    container = next((each for each in containers if _VOLCANO_IMAGE.search(each.get("image", ""))), {})
    words = [*container.get("command", ["vc-scheduler"]), *container.get("args", ())]
    for variable in container.get("env", ()):
        if "value" in variable:
            words = [word.replace(f"$({variable['name']})", variable["value"]) for word in words]
    if "-c" in words[1:2]:
        with suppress(ValueError):
            words = shlex.split(" ".join(words[2:]))
    program = next((at for at, word in enumerate(words) if word.endswith("vc-scheduler")), 0)
    return words[program + 1 :]


def _rival(settings: Settings, detail: str) -> Finding:
    if settings.flags.shadow:
        return Finding("other schedulers", "ok", f"{detail}, which a shadow does not disturb")
    return Finding("other schedulers", "failed", f"{detail}; two schedulers would fight over PodGroups")


async def _lease_findings(backend: KubernetesBackend, election: Election, settings: Settings) -> list[Finding]:
    try:
        holder = await lease_of(backend, election, "preflight").holder()
    except BadInput as error:
        return [] if settings.flags.shadow else [Finding("other schedulers", "warning", f"not checked: {error}")]
    return [_rival(settings, f"{holder} holds the lease {election.namespace}/{election.name}")] if holder else []


def _rival_findings(settings: Settings, pods: Sequence[Pod], now: Millis) -> Iterator[Finding]:
    """Volcano's chart takes no lease by default, so its scheduler is known by its image and by its work."""
    if rivals := [pod.key for pod in pods if _is_vc_scheduler(pod)]:
        yield _rival(settings, f"vc-scheduler runs as {_some(rivals)}")
    ours = (pod for pod in pods if pod.shape.scheduler in settings.flags.scheduler_names)
    fresh = [pod.key for pod in ours if pod.scheduled and now - pod.scheduled < _RECENTLY]
    if fresh and not settings.flags.shadow:
        yield Finding("other schedulers", "warning", f"something bound {_some(fresh)} in the last 2 minutes")
