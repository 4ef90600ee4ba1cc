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

JOBS_WITH_SERIES = 5000
"""Waiting jobs come first. More would swamp Prometheus, and hold up the next session."""


class Families:
    """Samples gathered by name. Those with equal labels add up."""

    def __init__(self) -> None:
        self._families: dict[str, tuple[str, str, dict[tuple[tuple[str, str], ...], float]]] = {}

    def add(self, name: str, text: str, value: float, kind: str = "gauge", /, **labels: str) -> None:
        samples = self._families.setdefault(name, (text, kind, {}))[2]
        key = tuple(labels.items())
        samples[key] = samples.get(key, 0) + value

    def collect(self) -> Iterator[Metric]:
        for name, (text, kind, samples) in self._families.items():
            family = Metric(name.removesuffix("_total") if kind == "counter" else name, text, kind)
            for labels, value in samples.items():
                family.add_sample(name, dict(labels), value)
            yield family


class Waits:
    """Tells since when jobs have waited, from the cache and from what earlier scrapes saw."""

    def __init__(self) -> None:
        self._last_seen_running: WeakKeyDictionary[JobRecord, Millis] = WeakKeyDictionary()
        """The cache forgets that a job ever ran once its pods are gone."""

    def oldest(self, cache: Cache, now: Millis) -> dict[str, Millis]:
        """By queue, when the longest wait began."""
        oldest: dict[str, Millis] = {}
        for job in cache.jobs.values():
            if _runs(job):
                self._last_seen_running[job] = now
            if job.group and job.waits:
                oldest[job.queue] = min(oldest.get(job.queue, now), self._since(job))
        return oldest

    def _since(self, job: JobRecord) -> Millis:
        """When the wait began. The cache does not keep when a pod ended, so its successor's creation stands in."""
        ran_until = self._last_seen_running.get(job, 0)
        has_other_pods = len(job.tasks) > len(job.pending) + job.counts[State.HELD]
        if not (ran_until > job.created or job.marks.evicted or has_other_pods):
            return job.created
        oldest_pending = min((task.pod.created for task in job.pending.values()), default=0)
        if _runs(job):
            return oldest_pending
        return max(oldest_pending, ran_until) or job.admitted_at or job.created


def _runs(job: JobRecord) -> bool:
    return job.ready_count - job.counts[State.HELD] >= job.quorum


def read_gauges(cache: Cache, now: Millis, prefix: str, retries: Mapping[str, int], waits: Waits) -> Families:
    """Read the gauges of queues and jobs. It touches the cache, so call it in the session thread."""
    families = Families()
    waiting = [job for job in cache.jobs.values() if job.group and job.waits]
    others = (job for job in cache.jobs.values() if job.group and job.allocated and not job.waits)
    _add_queues(families, cache, now, prefix, waits.oldest(cache, now))
    for job in [*waiting[:JOBS_WITH_SERIES], *islice(others, max(JOBS_WITH_SERIES - len(waiting), 0))]:
        _add_job(families, cache, prefix, job, retries.get(job.key, 0))
    measured = len(cache.of(NodeUsage)) if NodeUsage.kind in cache.listed else 0
    families.add("tephra_nodes_measured", "Nodes whose load the usage plugin knows", measured)
    if card_config_key(cache.policy):
        _add_cards(families, cache, prefix)
    unready = sum(job.ready_count < job.min_member for job in waiting)
    families.add(f"{prefix}unschedule_job_count", "Jobs that lack their minimum", unready)
    families.add("tephra_pending_pods", "Pods that wait for a node", sum(len(job.pending) for job in waiting))
    families.add("tephra_objects_set_aside", "Objects that could not be read", len(cache.set_aside))
    families.add("tephra_paused", "Whether the configuration pauses scheduling", cache.policy.switches.paused)
    idle = _reserved_idle(cache)
    for resource in sorted(cache.nodes.total):
        amount = to_number(resource, idle.get(resource, 0))
        text = "Free room set aside for waiting jobs, in cores, bytes or units"
        families.add("tephra_reserved_idle_resources", text, amount, resource=resource)
    return families


def _add_queues(families: Families, cache: Cache, now: Millis, prefix: str, oldest: Mapping[str, Millis]) -> None:
    reports = queue_reports(cache, now)
    for name in sorted({*reports, *oldest}):
        wait = (now - oldest.get(name, now)) / SECOND
        families.add("tephra_queue_oldest_wait_seconds", "The longest wait in the queue", wait, queue_name=name)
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
            _add_amounts(families, f"{prefix}queue_{aspect}", name, amount, cache.nodes.total)
        families.add(f"{prefix}queue_share", "Allocated against deserved", report.share, queue_name=name)
        families.add(f"{prefix}queue_weight", "The queue's weight", report.weight, queue_name=name)
        families.add(f"{prefix}queue_overused", "Whether it has all it deserves", report.overused, queue_name=name)


def _add_amounts(families: Families, stem: str, queue: str, amounts: Amounts, known: Iterable[str]) -> None:
    families.add(f"{stem}_milli_cpu", "In thousandths of a core", amounts.get(CPU, 0), queue_name=queue)
    families.add(f"{stem}_memory_bytes", "In bytes", amounts.get(MEMORY, 0), queue_name=queue)
    for resource in sorted({*amounts, *known} - {CPU, MEMORY}):
        amount = amounts.get(resource, 0)
        # Volcano counts pods whole, and every other scalar in thousandths, even of a byte.
        value = amount // UNIT if resource == PODS else amount * UNIT if counts_bytes(resource) else amount
        families.add(f"{stem}_scalar_resources", "In thousandths", value, queue_name=queue, resource=resource)


def _add_job(families: Families, cache: Cache, prefix: str, job: JobRecord, retries: int) -> None:
    if (group := job.group) is None:
        return
    total, name = cache.nodes.total, group.name
    share = max((amount / total[each] for each, amount in job.allocated.items() if total.get(each)), default=0)
    families.add(f"{prefix}job_share", "Its dominant share", share, job_ns=group.namespace, job_id=name)
    missing = max(job.min_member - job.ready_count, 0)
    families.add(f"{prefix}unschedule_task_count", "Members short of its minimum", missing, job_id=name)
    if retries:
        # Untyped, because a counter's name would have to end in _total.
        families.add(f"{prefix}job_retry_counts", "Reasons recorded for it to wait", retries, "unknown", job_id=name)
    labels = {"job_name": name, "queue": job.queue, "job_namespace": group.namespace}
    stem = f"{prefix}e2e_job_scheduling"
    families.add(f"{stem}_start_time", "When it was created", job.created // SECOND, **labels)
    if last := max((task.pod.scheduled or 0 for task in job.tasks.values()), default=0):
        families.add(f"{stem}_last_time", "When its last pod was bound", last // SECOND, **labels)
        families.add(f"{stem}_duration", "Milliseconds between the two", max(last - job.created, 0), **labels)


def _add_cards(families: Families, cache: Cache, prefix: str) -> None:
    table, stem = cache.cards.table(cache.nodes.table), f"{prefix}vgpu_device"
    nodes, used = table.nodes.names, table.used.tolist()
    for row, cards in enumerate(table.cards):
        for at, card in enumerate(cards):
            labels = {"devID": card.uuid, "NodeName": nodes[row]}
            families.add(f"{stem}_shared_number", "Containers that use the card", used[USERS][at][row], **labels)
            families.add(f"{stem}_allocated_memory", "The memory that they hold", used[CARD_MEMORY][at][row], **labels)
            families.add(f"{stem}_allocated_cores", "The cores that they hold", used[CORES][at][row], **labels)
            families.add(f"{stem}_memory_limit", "The card's memory", card.memory, **labels)
    for task in cache.cards.users.values():
        for _, row, held in table.places(task):
            labels = {"devID": held.uuid, "NodeName": nodes[row], "podName": task.pod.name}
            families.add(f"{stem}_memory_allocation_for_a_certain_pod", "One pod's memory", held.memory, **labels)
            families.add(f"{stem}_core_allocation_for_a_certain_pod", "One pod's cores", held.cores, **labels)


def _reserved_idle(cache: Cache) -> Resources:
    seats: dict[str, Resources] = {}
    for key in cache.marked:
        marks = cache.jobs[key].marks
        for room in (marks.reservation, marks.nomination):
            for seat in room.placements if room else ():
                accumulate(seats.setdefault(seat.node, {}), seat.requests)
    idle: Resources = {}
    for name, wanted in seats.items():
        if (load := cache.nodes.loads.get(name)) and load.node:
            accumulate(idle, lowest(wanted, excess(load.node.allocatable, load.used)))
    return idle
