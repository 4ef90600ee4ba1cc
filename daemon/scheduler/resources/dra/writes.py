"""The commands that write claims, and how a pod that holds its node stands with them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

from .....events.commands import ReleaseClaim, ReserveClaim, RevertCause
from .....events.devices import AllocatedDevice, Allocation, Consumer, ResourceClaim
from .....events.pods import Pod
from .....events.time import MINUTE
from .....events.wording import REVERT_CAUSES
from .....projections.dra.claims import EXTENDED, Claims
from .....projections.dra.pools import Pool, PoolId, Usage
from .....projections.tasks import Grant, Task
from ...framework.session import Session
from .allocator import counters_left

WATCH_PATIENCE = MINUTE
"""How long a write that was made may stay unseen, before it is taken to have been undone by someone else."""


def reservations(claims: Claims, placed: Iterable[Task]) -> dict[str, ReserveClaim]:
    """One command for each claim of these tasks, by its key."""
    users: dict[str, list[tuple[Task, Grant]]] = {}
    for task in placed:
        for grant in task.devices:
            users.setdefault(grant.claim, []).append((task, grant))
    commands = {}
    for key, ((first, grant), *others) in users.items():
        claim = claims.assumed.get(key)
        commands[key] = ReserveClaim(
            uid=claim.uid if claim else key,
            namespace=first.pod.namespace,
            claim=claim.name if claim else "",
            consumers=tuple(_consumer(task.pod) for task, _ in ((first, grant), *others)),
            allocation=grant.allocation,
            node=first.node,
            allocates=claim is None or claim.allocation is None,
            extended=dict(grant.extended),
        )
    return commands


def releases(session: Session, claims: Claims, reserved: Iterable[str]) -> Iterator[ReleaseClaim]:
    """Whatever left a claim with a pod that has no node, a revert or a lost log, this gives its devices back."""
    inflight = session.cache.inflight
    for key in sorted(claims.unused - claims.writes.keys() - set(reserved)):
        claim = claims.assumed[key]
        backoff = inflight.backoffs.get(claim.uid)
        idle = sorted((task for task in claims.idle_consumers(key) if not _keeps_devices(session, task)), key=_name)
        if idle and (backoff is None or session.has_come(backoff.retry_at)):
            consumers, allocation = tuple(_consumer(task.pod) for task in idle), claim.allocation or Allocation()
            yield ReleaseClaim(
                uid=claim.uid, namespace=claim.namespace, claim=claim.name, consumers=consumers, allocation=allocation
            )
    for key in sorted(claims.unseen):
        write, users = claims.writes[key], claims.users.get(key, {})
        awaited = any(each.uid in users and users[each.uid].node for each in write.consumers)
        if not awaited and session.has_come(inflight.issued[write.uid].at + WATCH_PATIENCE):
            yield ReleaseClaim(
                uid=write.uid,
                namespace=write.namespace,
                claim=write.claim,
                consumers=write.consumers,
                allocation=write.allocation,
            )


def _keeps_devices(session: Session, task: Task) -> bool:
    """A pod whose bind was refused keeps them until its next try, if others of its job were bound."""
    backoff = session.cache.tasks[task.pod.uid].backoff
    if backoff is None or backoff.detail in REVERT_CAUSES or not session.cache.jobs[task.job].ready_count:
        return False
    return not session.has_come(backoff.retry_at)


def _name(task: Task) -> str:
    return task.pod.name


def _consumer(pod: Pod) -> Consumer:
    return Consumer(pod.name, pod.uid)


def progress(
    claims: Claims, pools: Mapping[PoolId, Pool], key: str, pod: Pod
) -> Literal["ready", "waiting"] | RevertCause:
    """How one claim of a pod that holds its node stands."""
    write, claim = claims.writes.get(key), claims.stored(key)
    if isinstance(write, ReserveClaim) and any(each.uid == pod.uid for each in write.consumers):
        return "waiting" if claim or key.endswith(EXTENDED) else "devices-lost"
    if not (claim and claim.allocation and claim.reserved_for(pod.uid)):
        return "devices-lost"
    # The API server lets a second scheduler, or a former leader's late write, give a device away again.
    if any(_is_overbooked(each, pools, claims.usage) for each in claim.allocation.devices if not each.admin):
        return "devices-lost"
    return _attachment(claim, claim.allocation)


def _is_overbooked(given: AllocatedDevice, pools: Mapping[PoolId, Pool], usage: Usage) -> bool:
    if usage.whole[given.id] > 1:
        return True
    pool = pools.get((given.driver, given.pool))
    if pool is None or pool.fault or not (offer := pool.by_name.get(given.device)):
        return False
    if any(usage.consumed[given.id, each.name] > each.value for each in offer.device.capacity):
        return True
    left = counters_left(pool, usage) if offer.device.consumes else {}
    return any(left[each.counter_set, each.name] < 0 for each in offer.device.consumes)


def _attachment(claim: ResourceClaim, allocation: Allocation) -> Literal["ready", "waiting", "devices-failed"]:
    met = {(each.driver, each.pool, each.device, name) for each in claim.statuses for name in each.conditions}
    if any((*each.id, name) in met for each in allocation.devices for name in each.failure_conditions):
        return "devices-failed"
    ready = all((*each.id, name) in met for each in allocation.devices for name in each.conditions)
    return "ready" if ready else "waiting"
