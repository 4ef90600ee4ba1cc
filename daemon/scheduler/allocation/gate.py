"""Letting pods through the queue gate once their queue has room, and keeping that room until they have nodes.

Only limits that no new node would raise count here, since a pod behind the gate cannot ask for nodes.
"""

from collections.abc import Iterator, Sequence

from ....events.commands import Ungate
from ....events.resources import Amounts, Resources, accumulate, add_up
from ....projections.gates import is_at_gate, opts_in
from ....projections.nodes import Mask
from ....projections.residents import Move
from ....projections.tasks import Task
from ..framework.backlog import Backlog
from ..framework.job import Job
from ..framework.limits import Breach, shortfall
from ..framework.queues import QueueState
from ..framework.session import Session, View
from ..framework.verdicts import Limit

_KEPT = "counting pods that have passed the queue gate"


class QueueGate(View):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._gates = session.cache.gates
        self._kept: dict[QueueState, Resources] = {}
        """For the pods that have passed and have no node, in each queue and beneath it."""
        self._opened: set[str] = set()
        """The jobs whose turn at the gate this session has had."""
        for name, amounts in self._gates.passed.items():
            self._keep(session.ledger.queues[name], amounts, +1)

    def follow(self, moves: Sequence[Move]) -> None:
        for task, sign in moves:
            if task.pod.uid in self._gates.tasks.get(task.job, ()):
                self._keep(self.session.job(task.job).queue, self._gates.tasks[task.job][task.pod.uid].charge, -sign)

    def screen(self, chosen: Mask) -> Mask:
        """Those of these jobs that have pods at the gate, and may have room for them."""

        def headroom(queue: QueueState) -> Iterator[Amounts]:
            for limit in self._limits(queue):
                taken = add_up((limit.queue.allocated, self._kept.get(limit.queue, {})))
                yield {name: most - taken.get(name, 0) for name, most in limit.amounts.items()}

        backlog = Backlog.of(self.session)
        least = backlog.table.least if self.session.tiers.gangs_start_whole else backlog.table.least * 0
        gated = chosen & (backlog.jobs.at_gate > 0)
        # The room of a job's pods that have passed is kept already, so sizes alone cannot judge the rest.
        passing: Mask = backlog.within(gated, least, headroom) | (gated & (backlog.jobs.at_gate < backlog.jobs.pods))
        return passing

    def open_for(self, job: Job) -> None:
        """Let the rest of the gang's minimum through together or not at all, and then other pods one by one.

        Gangs that were each let through in part could keep each other's room for ever.
        """
        if job.key in self._opened:
            return
        self._opened.add(job.key)
        session, gates = self.session, self._gates
        waiting = job.unplaced()
        behind = [task for task in waiting if is_at_gate(task.pod) and not gates.has_passed(task.pod)]
        due = [task for task in behind if task.backoff is None or session.has_come(task.backoff.retry_at)]
        due = job.required_roles_first(sorted(due, key=session.tiers.task_rank))
        through = job.ready + job.pipelined + sum(gates.has_passed(task.pod) for task in waiting)
        need = max(job.fewest_members - through, 0) if session.tiers.readiness else 0
        if len(due) >= need and self._let_through(job, due[:need]):
            for task in due[need:]:
                self._let_through(job, [task])

    def breach(self, task: Task) -> Breach | None:
        """The limit under which a pod that does not use the gate would take room that is kept."""
        if not self._kept or opts_in(task.pod):
            return None
        return self._breach(self.session.job(task.job).queue, task.charge)

    def _let_through(self, job: Job, tasks: Sequence[Task]) -> bool:
        wanted = add_up(task.charge for task in tasks)
        if self._breach(job.queue, wanted):
            return False
        self.session.statement.issue([Ungate(pod=task.pod.key, uid=task.pod.uid) for task in tasks])
        self._keep(job.queue, wanted, +1)
        return True

    def _breach(self, queue: QueueState, wanted: Amounts) -> Breach | None:
        for limit in self._limits(queue):
            if short := shortfall(wanted, limit.amounts, limit.queue.allocated, self._kept.get(limit.queue, {})):
                return Breach(limit._replace(detail=_KEPT), short)
        return None

    def _limits(self, queue: QueueState) -> Iterator[Limit]:
        return (limit for limit in self.session.tiers.limits(queue) if not limit.grows_with_cluster)

    def _keep(self, queue: QueueState, amounts: Amounts, sign: int) -> None:
        for level in queue.lineage:
            accumulate(self._kept.setdefault(level, {}), amounts, sign)
