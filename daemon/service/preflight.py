"""What would go wrong if the daemon were started on this cluster."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, TypeAlias

import msgspec

from ...adapters.kubernetes import KubernetesBackend, Permission, needed_permissions
from ...adapters.manifests import API_KINDS, WATCHED_KINDS
from ...events.backend import Listing
from ...events.batch import Group
from ...events.errors import BadInput
from ...events.pods import Pod
from ...events.policy import Policy
from ...events.time import MINUTE, Millis
from ..config import DEFAULT_POLICY, Configuration, load_policy
from .backends import lease_of, open_backend
from .settings import Election, Settings

Result: TypeAlias = Literal["ok", "warning", "failed"]

_VOLCANO_IMAGE = re.compile(r"(^|/)vc-scheduler([:@]|$)")
_RECENTLY: Millis = 2 * MINUTE
_NAMES_SHOWN = 3


class Finding(msgspec.Struct, frozen=True):
    check: str
    result: Result
    detail: str


async def run_checks(settings: Settings, election: Election) -> list[Finding]:
    """`election` names the lease to look at, even for a daemon that would not take it."""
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
        lease = await _lease_findings(backend, election, settings)
        now = backend.now()
    pods = [each for listing in listings for each in listing.objects if isinstance(each, Pod) and not each.finished]
    denied = list(_permission_findings(missing, listings))
    findings = [
        *_or_ok(list(_configuration_findings(settings, configuration)), "configuration", "all of it is supported"),
        *_or_ok(denied, "permissions", f"all {len(needed) - len(missing)} are granted"),
        *_or_ok(list(_object_findings(listings)), "objects", "all that were listed can be read"),
    ]
    if API_KINDS[Pod.kind].plural in unlistable:
        return [*findings, Finding("pods", "warning", "not checked, since they cannot be listed"), *lease]
    return [
        *findings,
        *_or_ok(list(_pod_findings(settings, pods)), "pods", "none needs a feature that Tephra lacks"),
        *_or_ok([*lease, *_rival_findings(settings, pods, now)], "other schedulers", "no sign of one"),
    ]


def _or_ok(findings: list[Finding], check: str, all_is_well: str) -> list[Finding]:
    return findings or [Finding(check, "ok", all_is_well)]


def _locks_nodes(policy: Policy) -> bool:
    return any(plugin.arguments.get("deviceshare.NodeLockEnable") for tier in policy.tiers for plugin in tier)


def _some(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(sorted(names)[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def _configuration_findings(settings: Settings, configuration: Configuration) -> Iterator[Finding]:
    for remark in (*settings.unsupported, *configuration.unsupported):
        yield Finding("configuration", "warning" if settings.allow_unsupported else "failed", str(remark))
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
        if listing.absent and listing.kind == Group.kind:
            yield Finding("objects", "warning", "the PodGroup CRD is absent, so each pod is a job of its own")
        if unreadable := listing.unreadable:
            names = _some([each.key for each in unreadable])
            yield Finding("objects", "warning", f"{listing.kind} {names} would be set aside: {unreadable[0].cause}")


def _pod_findings(settings: Settings, pods: Sequence[Pod]) -> Iterator[Finding]:
    needing: dict[str, list[str]] = {}
    for pod in pods:
        if pod.shape.scheduler in settings.flags.scheduler_names:
            for feature in pod.shape.unsupported:
                needing.setdefault(feature, []).append(pod.key)
    for feature, names in sorted(needing.items()):
        detail = f"Tephra lacks {feature}, so pods like {_some(names)} would stay Pending"
        yield Finding("pods", "warning" if settings.allow_unsupported else "failed", detail)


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
    if rivals := [pod.key for pod in pods if any(map(_VOLCANO_IMAGE.search, pod.shape.images))]:
        yield _rival(settings, f"vc-scheduler runs as {_some(rivals)}")
    ours = (pod for pod in pods if pod.shape.scheduler in settings.flags.scheduler_names)
    fresh = [pod.key for pod in ours if pod.scheduled and now - pod.scheduled < _RECENTLY]
    if fresh and not settings.flags.shadow:
        yield Finding("other schedulers", "warning", f"something bound {_some(fresh)} in the last 2 minutes")
