"""Metrics that are read off the cache at each scrape, so a job's or a queue's series end with it."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from weakref import WeakKeyDictionary

from prometheus_client import Metric

from ...events.batch import Queue
from ...events.cards import card_config_key
from ...events.cluster import NodeUsage
from ...events.quantity import UNIT, counts_bytes, to_number
from ...events.resources import CPU, MEMORY, PODS, Amounts, Resources, accumulate, excess, lowest
from ...events.time import SECOND, Millis
from ...projections.cache import Cache
from ...projections.cards import CARD_MEMORY, CORES, USERS
from ...projections.jobs import JobRecord
from ...projections.tasks import State
from ..scheduler.reports import queue_reports
from .series import exported

JOBS_WITH_SERIES = 5000
"""Waiting jobs come first. More would swamp Prometheus, and hold up the next session."""


class Families:
    """Samples of the metrics in `series`, gathered by name. Those with equal labels add up."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._families: dict[str, dict[tuple[str, ...], float]] = {}

    def add(self, name: str, value: float, /, **labels: str) -> None:
        samples = self._families.setdefault(name, {})
        key = tuple(labels[label] for label in exported(name, self._prefix)[1].labels)
        samples[key] = samples.get(key, 0) + value

    def collect(self) -> Iterator[Metric]:
        for short_name, samples in self._families.items():
            name, (text, labels, kind) = exported(short_name, self._prefix)
            family = Metric(name.removesuffix("_total") if kind == "counter" else name, text, kind)
            for key, value in samples.items():
                family.add_sample(name, dict(zip(labels, key, strict=True)), value)
            yield family


class Waits:
    """Tells since when jobs have waited, from the cache and from what earlier scrapes saw."""

    def __init__(self) -> None:
        self._last_seen_running: WeakKeyDictionary[JobRecord, Millis] = WeakKeyDictionary()
        """The cache forgets that a job ever ran once its pods are gone."""

    def oldest(self, cache: Cache, now: Millis) -> dict[str, Millis]:
        """Return, by queue, when the longest wait began."""
        oldest: dict[str, Millis] = {}
        for job in cache.jobs.values():
            if _runs(job):
                self._last_seen_running[job] = now
            if job.group and job.waits:
                oldest[job.queue] = min(oldest.get(job.queue, now), self._since(job))
        return oldest

    def _since(self, job: JobRecord) -> Millis:
        """Return when the wait began.

        The cache does not keep when a pod ended, so its successor's creation stands in.
        """
        ran_until = self._last_seen_running.get(job, 0)
        has_other_pods = len(job.tasks) > len(job.pending) + job.counts[State.HELD]
        if not (ran_until > job.created or job.state.evicted or has_other_pods):
            return job.created
        oldest_pending = min((task.pod.created for task in job.pending.values()), default=0)
        if _runs(job):
            return oldest_pending
        return max(oldest_pending, ran_until) or job.admitted_at or job.created


def _runs(job: JobRecord) -> bool:
    return job.ready_count - job.counts[State.HELD] >= job.quorum


def read_gauges(cache: Cache, now: Millis, prefix: str, retries: Mapping[str, int], waits: Waits) -> Families:
    """Read the gauges of queues and jobs. It touches the cache, so call it in the session thread."""
    families = Families(prefix)
    waiting = [job for job in cache.jobs.values() if job.group and job.waits]
    others = (job for job in cache.jobs.values() if job.group and job.allocated and not job.waits)
    _add_queues(families, cache, now, waits.oldest(cache, now))
    for job in [*waiting[:JOBS_WITH_SERIES], *islice(others, max(JOBS_WITH_SERIES - len(waiting), 0))]:
        _add_job(families, cache, job, retries.get(job.key, 0))
    measured = len(cache.of(NodeUsage)) if NodeUsage.kind in cache.listed else 0
    families.add("tephra_nodes_measured", measured)
    if card_config_key(cache.policy):
        _add_cards(families, cache)
    unready = sum(job.ready_count < job.min_member for job in waiting)
    families.add("unschedule_job_count", unready)
    families.add("tephra_pending_pods", sum(len(job.pending) for job in waiting))
    families.add("tephra_objects_set_aside", len(cache.unreadable))
    families.add("tephra_paused", cache.policy.switches.paused)
    idle = _reserved_idle(cache)
    for resource in sorted(cache.nodes.total):
        amount = to_number(resource, idle.get(resource, 0))
        families.add("tephra_reserved_idle_resources", amount, resource=resource)
    return families


def _add_queues(families: Families, cache: Cache, now: Millis, oldest: Mapping[str, Millis]) -> None:
    reports = queue_reports(cache, now)
    for name in sorted({*reports, *oldest}):
        wait = (now - oldest.get(name, now)) / SECOND
        families.add("tephra_queue_oldest_wait_seconds", wait, queue_name=name)
    for name, report in sorted(reports.items()):
        queue = cache.of(Queue).get(name)
        amounts = {
            "allocated": report.allocated,
            "request": report.requested,
            "deserved": report.deserved,
            "inqueue": report.promised,
            "capacity": queue.capability if queue else {},
            "real_capacity": report.ceiling,
        }
        for aspect, amount in amounts.items():
            _add_amounts(families, f"queue_{aspect}", name, amount, cache.nodes.total)
        families.add("queue_share", report.share, queue_name=name)
        families.add("queue_weight", report.weight, queue_name=name)
        families.add("queue_overused", report.overused, queue_name=name)


def _add_amounts(families: Families, stem: str, queue: str, amounts: Amounts, known: Iterable[str]) -> None:
    families.add(f"{stem}_milli_cpu", amounts.get(CPU, 0), queue_name=queue)
    families.add(f"{stem}_memory_bytes", amounts.get(MEMORY, 0), queue_name=queue)
    for resource in sorted({*amounts, *known} - {CPU, MEMORY}):
        amount = amounts.get(resource, 0)
        # Volcano counts pods whole, and every other scalar in thousandths, even of a byte.
        value = amount // UNIT if resource == PODS else amount * UNIT if counts_bytes(resource) else amount
        families.add(f"{stem}_scalar_resources", value, queue_name=queue, resource=resource)


def _add_job(families: Families, cache: Cache, job: JobRecord, retries: int) -> None:
    if (group := job.group) is None:
        return
    total, name = cache.nodes.total, group.name
    share = max((amount / total[each] for each, amount in job.allocated.items() if total.get(each)), default=0)
    families.add("job_share", share, job_ns=group.namespace, job_id=name)
    missing = max(job.min_member - job.ready_count, 0)
    families.add("unschedule_task_count", missing, job_id=name)
    if retries:
        families.add("job_retry_counts", retries, job_id=name)
    labels = {"job_name": name, "queue": job.queue, "job_namespace": group.namespace}
    families.add("e2e_job_scheduling_start_time", job.created // SECOND, **labels)
    if last := max((task.pod.scheduled or 0 for task in job.tasks.values()), default=0):
        families.add("e2e_job_scheduling_last_time", last // SECOND, **labels)
        families.add("e2e_job_scheduling_duration", max(last - job.created, 0), **labels)


def _add_cards(families: Families, cache: Cache) -> None:
    table = cache.cards.table(cache.nodes.table)
    nodes, used = table.nodes.names, table.used.tolist()
    for row, cards in enumerate(table.cards):
        for at, card in enumerate(cards):
            labels = {"devID": card.uuid, "NodeName": nodes[row]}
            families.add("vgpu_device_shared_number", used[USERS][at][row], **labels)
            families.add("vgpu_device_allocated_memory", used[CARD_MEMORY][at][row], **labels)
            families.add("vgpu_device_allocated_cores", used[CORES][at][row], **labels)
            families.add("vgpu_device_memory_limit", card.memory, **labels)
    for task in cache.cards.users.values():
        for _, row, held in table.places(task):
            labels = {"devID": held.uuid, "NodeName": nodes[row], "podName": task.pod.name}
            families.add("vgpu_device_memory_allocation_for_a_certain_pod", held.memory, **labels)
            families.add("vgpu_device_core_allocation_for_a_certain_pod", held.cores, **labels)


def _reserved_idle(cache: Cache) -> Resources:
    held: dict[str, Resources] = {}
    for key in cache.marked:
        job_state = cache.jobs[key].state
        for plan in (job_state.reservation, job_state.nomination):
            for placement in plan.placements if plan else ():
                accumulate(held.setdefault(placement.node, {}), placement.requests)
    idle: Resources = {}
    for name, wanted in held.items():
        if (load := cache.nodes.loads.get(name)) and load.node:
            accumulate(idle, lowest(wanted, excess(load.node.allocatable, load.used)))
    return idle
