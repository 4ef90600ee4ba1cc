"""Queues as rows: their settings, their use, their share and their waiting line."""

import heapq
from collections import Counter
from functools import cached_property
from itertools import islice

from ...events.batch import ROOT_QUEUE
from ...events.errors import suggest
from ...events.quantity import format_amount, to_number
from ...events.resources import PODS, Resources, accumulate
from ...events.time import SECOND
from ...events.wording import describe
from ...projections.queue_tree import listed
from ..scheduler.framework.queues import QueueState
from ..scheduler.framework.verdicts import Standing
from ..scheduler.shares.usable import UsableCapacity
from .answers.jobs import JobRow
from .answers.queues import QueueRow, QueueTree, Share
from .figures import instant, numbers, seconds
from .job_rows import job_row
from .past_use import budget_use, budget_warnings, namespace_uses, recent_use
from .protections import min_runtime_warnings, queue_notes
from .questions import NotFound
from .scene import Scene, state_of, wanted_by
from .shares import Entitlements, capacity, standing_of


class QueueRows:
    """Makes the rows of one scene's queues. Jobs are counted once, however many rows are asked for."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._session = scene.session
        self._entitled = Entitlements(scene.session)
        self._used = self._entitled.used(scene.cache)

    def tree(self, line: int) -> QueueTree:
        tops = [queue for queue in self._session.ledger.queues.values() if queue.parent is None]
        # Without a hierarchy the root is a queue like any other, which nobody uses.
        shown = [q for q in tops if q.name and (q.name != ROOT_QUEUE or q.children or q.load.jobs)]
        rows = [self.row(queue, line) for top in shown for queue in top.subtree()]
        total = numbers(capacity(self._scene.cache))
        return QueueTree(at=instant(self._scene.at), total=total, queues=rows)

    def lineage(self, name: str, line: int = 0) -> list[QueueRow]:
        queue = self._session.ledger.queues.get(name) if name else None
        return [self.row(each, line if each is queue else 0) for each in queue.lineage] if queue else []

    def row(self, queue: QueueState, line: int) -> QueueRow:
        spec, (states, wanted) = queue.spec, self._tallies
        standing = standing_of(self._session, queue)
        used = self._used[queue.name]
        named = PODS in (*spec.capability, *spec.deserved, *spec.guarantee)
        return QueueRow(
            subject=f"queue/{queue.name}",
            name=queue.name,
            parent=queue.parent.name if queue.parent else "",
            depth=len(queue.lineage) - 1,
            state=spec.state,
            fault=describe(queue.fault) if queue.fault and (queue.load.jobs or not queue.children) else "",
            weight=spec.weight,
            priority=spec.priority,
            reclaimable=spec.reclaimable,
            guarantee=numbers(listed(spec.guarantee), pods=named),
            deserved=numbers(standing.deserved if standing else {}, pods=named),
            used=numbers(used, pods=named),
            borrowed=numbers(self._entitled.borrowed(queue.name, used), pods=named),
            promised=numbers(queue.promised, pods=named),
            wanted=numbers(wanted.get(queue.name, {}), pods=named),
            limit=numbers(standing.ceiling if standing else {}, pods=named),
            share=self._share(queue, standing) if standing else None,
            shares={r: queue.allocated.get(r, 0) / n for r, n in standing.divisor.items() if n} if standing else {},
            running=states[queue.name, "running"],
            waiting=states[queue.name, "waiting"],
            waiting_pods=states[queue.name, "pending pods"],
            line=self._line(queue, line),
            min_runtime=self._scene.cache.protections.min_runtime(queue.name).length / SECOND,
            protected=states[queue.name, "protected"],
            notes=[*queue_notes(self._scene.cache, queue.name, states[queue.name, "protected"])],
            recent_use=recent_use(self._session, queue, standing),
            namespaces=namespace_uses(self._session, queue),
            budget=budget_use(self._session, queue),
            warnings=[*budget_warnings(self._session, queue), *min_runtime_warnings(self._scene.cache, queue.name)],
        )

    @cached_property
    def _tallies(self) -> tuple[Counter[tuple[str, str]], dict[str, Resources]]:
        states: Counter[tuple[str, str]] = Counter()
        wanted: dict[str, Resources] = {}
        for record in self._scene.cache.jobs.values():
            state = state_of(record)
            protection = self._scene.cache.protections.of(record) if record.allocated_count else None
            for queue in self._session.ledger.queues[record.queue].lineage:
                states[queue.name, "running"] += state == "running"
                states[queue.name, "waiting"] += state == "waiting" or record.waits
                states[queue.name, "pending pods"] += len(record.pending)
                states[queue.name, "protected"] += protection is not None and self._scene.at < protection.until
                if record.waits:
                    accumulate(wanted.setdefault(queue.name, {}), wanted_by(record))
        return states, wanted

    def _line(self, queue: QueueState, length: int) -> list[JobRow]:
        session = self._session
        by_signature = [(session.job(key) for _, key in members) for members in queue.load.waiting.values()]
        merged = heapq.merge(*by_signature, key=lambda job: session.rank(job))
        rows = []
        for place, job in enumerate(islice(merged, length), 1):
            row = job_row(self._scene, job.record, place)
            # A job that runs stands in line for its further pods, so their wait is the one to show.
            row.waited = seconds(self._scene.at - self._scene.waiting_since(job.record))
            rows.append(row)
        return rows

    def _share(self, queue: QueueState, standing: Standing) -> Share:
        value, resource = float(standing.share), standing.resource
        if not resource:
            why = "it deserves nothing" if value else "it asks for nothing"
            return Share(value=0, resource="", numerator=0, divisor=0, text=f"none, as {why}")
        used, divisor = queue.allocated.get(resource, 0), standing.divisor[resource]
        division = f"{format_amount(resource, used)} {resource} used / {format_amount(resource, divisor)}"
        return Share(
            value=value,
            resource=resource,
            numerator=to_number(resource, used),
            divisor=to_number(resource, divisor),
            text=f"{value:.2f} = {division}, {self._origin(queue, standing)}",
        )

    def _origin(self, queue: QueueState, standing: Standing) -> str:
        resource = standing.resource
        divisor, total = standing.divisor[resource], self._scene.cache.nodes.total.get(resource, 0)
        if divisor == queue.spec.deserved.get(resource) and self._session.tiers.named("capacity"):
            return "the amount that it deserves"
        origins = (
            (queue.capability.get(resource), "its capability"),
            (queue.spec.guarantee.get(resource), "its guarantee"),
            (total, "all that the cluster has"),
            (standing.ceiling.get(resource), "all that other queues' guarantees leave"),
        )
        usable = UsableCapacity.of(self._session).usable.get(resource, 0)
        whole = f"the cluster's {format_amount(resource, total)}"
        if usable < total:
            whole = f"the {format_amount(resource, usable)} that jobs can use of {whole}"
        by_weight = f"its part of {whole} at weight {queue.spec.weight}"
        return next((words for amount, words in origins if amount == divisor), by_weight)


def subtree_names(scene: Scene, name: str) -> list[str]:
    """Return the names of a queue and those beneath it. Raises `NotFound` if the log has never had it."""
    queues = scene.session.ledger.queues
    if name in queues:
        return [each.name for each in queues[name].subtree()]
    if not scene.past.store.named("queue", name):
        raise NotFound(f"the log has no queue {name}{suggest(name, queues)}")
    return [name]
