"""The cache as one log entry, and back."""

from ..events.batch import PodGroup
from ..events.events import SNAPSHOT, Changed, Configured, Entry, Event, Listed, Snapshot
from ..events.job_state import JobState
from ..events.memory import Memory
from ..events.objects import REQUIRED_KINDS
from .cache import Cache
from .upsets import Upsets


def take_snapshot(cache: Cache) -> Entry:
    """Equal caches give equal snapshots, whatever their history."""
    jobs = [job for _, job in sorted(cache.jobs.items())]
    inflight = cache.inflight
    kinds = [kind for kind in cache.objects if kind in REQUIRED_KINDS | cache.listed | cache.absent]
    memory = Memory(
        issued=tuple(issued for _, issued in sorted(inflight.issued.items())),
        backoffs=tuple(backoff for _, backoff in sorted(inflight.backoffs.items())),
        job_states=tuple(job.state for job in jobs if job.state != JobState(job=job.key)),
        admitted={job.key: job.admitted_at for job in jobs if job.admitted_at is not None},
        skipped=tuple(job.key for job in jobs if job.skipped),
        reviewed=tuple(job.key for job in jobs if job.reviewed),
        changed_at=cache.changed_at,
        swept_at=cache.swept_at,
        upset_at=cache.upsets.last,
        upset_answered=cache.upsets.answered,
        evictions=tuple(inflight.evictions),
        shuffled_at=inflight.shuffled_at,
        demand=cache.demand.save(),
        unlisted=tuple(kind for kind in kinds if kind not in cache.listed),
        run_times=cache.run_times.save(),
        recoveries=tuple(recovery for _, recovery in sorted(cache.recoveries.by_job.items())),
        past_use=cache.past_use.save(cache.now),
        projections=cache.plugin_projections.save(),
        past_evictions=cache.protections.save(),
        moves=tuple(moved for _, moved in sorted(cache.moves.by_job.items())),
        broken_since=dict(sorted(cache.broken_gangs.since.items())),
        finishing=tuple(sorted(cache.broken_gangs.finishing)),
        had_groups=cache.membership.had_groups and not _serves_groups(cache),
    )
    events: list[Event] = [Snapshot(epoch=cache.epoch, memory=memory, simulated=cache.simulated)]
    events.append(Configured(cache.policy))
    events += (Listed(kind, absent=kind in cache.absent) for kind in kinds)
    for store in cache.objects.values():
        events += (Changed(store[key]) for key in sorted(store))
    events += (event for _, event in sorted(cache.unreadable.items()))
    return Entry(SNAPSHOT, cache.now, events)


def restore(entry: Entry) -> Cache:
    """The cache of which this entry is a snapshot."""
    head, *events = entry.events
    if not isinstance(head, Snapshot):
        raise ValueError(f"the entry at position {entry.position} is not a snapshot")
    cache, memory = Cache(), head.memory
    cache.now, cache.epoch, cache.simulated = entry.at, head.epoch, head.simulated
    for issued in memory.issued:
        cache.inflight.restore(issued)
    cache.inflight.backoffs.update((backoff.uid, backoff) for backoff in memory.backoffs)
    cache.inflight.evictions.extend(memory.evictions)
    cache.inflight.shuffled_at = memory.shuffled_at
    cache.membership.had_groups = memory.had_groups
    for event in events:
        cache.fold(event)
    cache.demand.load(memory.demand)
    cache.listed.difference_update(memory.unlisted)
    cache.membership.had_groups = memory.had_groups or _serves_groups(cache)
    for job_state in memory.job_states:
        cache.jobs[job_state.job].state = job_state
    for key, admitted_at in memory.admitted.items():
        cache.jobs[key].admitted_at = admitted_at
    for key in memory.skipped:
        cache.jobs[key].skipped = True
    cache.recoveries.by_job = {recovery.job: recovery for recovery in memory.recoveries}
    cache.moves.by_job = {moved.job: moved for moved in memory.moves}
    cache.broken_gangs.since, cache.broken_gangs.finishing = dict(memory.broken_since), set(memory.finishing)
    cache.settle()
    # Settling counts the devices of pods, which would pass for a change in their jobs.
    for key in memory.reviewed:
        cache.jobs[key].reviewed = True
    cache.protections.load(memory.past_evictions)
    cache.plugin_projections.load(memory.projections)
    cache.changed_at, cache.swept_at = memory.changed_at, memory.swept_at
    cache.upsets = Upsets(memory.upset_at, memory.upset_answered)
    cache.past_use.load(memory.past_use)
    if memory.run_times is not None:
        cache.run_times.load(memory.run_times)
    return cache


def _serves_groups(cache: Cache) -> bool:
    return PodGroup.kind in cache.listed - cache.absent
