"""The minimum run time, moves and stale gangs in words, for the notes on a job and on a queue."""

from collections.abc import Iterator

from ...events.annotations import MIN_RUNTIME
from ...events.time import format_duration, format_instant
from ...projections.cache import Cache
from ...projections.jobs import JobRecord
from ...projections.moves import held_until
from ..scheduler.victims.rules import running
from ..scheduler.victims.stale import why_spared
from .figures import counted, some_of
from .scene import Scene


def job_notes(scene: Scene, record: JobRecord) -> Iterator[str]:
    cache, now = scene.cache, scene.at
    if record.allocated_count and (protection := cache.protections.of(record)) and now < protection.until:
        length, queue = cache.protections.min_runtime(record.queue)
        longer = f", and longer after {counted(protection.evictions, 'eviction')}" if protection.evictions else ""
        yield (
            f"Its minimum is protected from eviction until {format_instant(protection.until)}, which is "
            f"{format_duration(protection.until - protection.since)} after its start. Queue {queue} sets a minimum "
            f"run time of {format_duration(length)}{longer}."
        )
    if (moved := cache.moves.by_job.get(record.key)) and now < held_until(moved):
        nodes = some_of(sorted({placement.node for placement in moved.placements}))
        yield f"It is being moved to make room for another job. Resources for its new pods are held on {nodes}."
    after, since = cache.policy.switches.stale_gang_after, cache.broken_gangs.since.get(record.key)
    if after is not None and since is not None:
        job = scene.session.job(record.key)
        tasks = list(running(job))
        spared = why_spared(scene.session, job, tasks) if tasks else ""
        fate = f"is not evicted, as {spared}" if spared else f"is evicted at {format_instant(since + after)}"
        yield f"It has run below its minimum since {format_instant(since)}. What is left of it {fate}."


def min_runtime_warnings(cache: Cache, name: str) -> Iterator[str]:
    if fault := cache.protections.fault(name):
        yield f"Its {MIN_RUNTIME} annotation has no effect: {fault}."


def queue_notes(cache: Cache, name: str, protected: int) -> Iterator[str]:
    """Yield a sentence on the queue's minimum run time, if it has one, which protects `protected` jobs now."""
    length, queue = cache.protections.min_runtime(name)
    if length:
        inherited = f", from queue {queue}" if queue != name else ""
        jobs = counted(protected, "job")
        yield f"Its minimum run time is {format_duration(length)}{inherited}. It protects {jobs} now."
