"""What queues borrow over time: their use beyond what they are entitled to."""

from collections import Counter
from collections.abc import Iterable

from ..events.batch import Queue
from ..events.history import Loan
from ..events.resources import CPU, MEMORY, Amounts, Resources, accumulate, excess, highest
from ..events.time import Millis


class Loans:
    """Under `capacity` a queue is entitled to what it states. Under `proportion` it is entitled to its
    weight's part of the cluster, among the queues that have jobs. Its guarantee counts under both.
    """

    def __init__(self, latest: Iterable[Loan], divider: str) -> None:
        self._divider = divider
        self._latest = {loan.queue: loan for loan in latest}
        self._specs: dict[str, Queue] = {}
        self._used: dict[str, Resources] = {}
        self._jobs: Counter[str] = Counter()
        self._cluster: Resources = {}
        self._entitled: dict[str, Amounts] = {}
        self._stale: set[str] = set()

    def divide_by(self, divider: str) -> None:
        self._divider = divider
        self._reconsider_all()

    def see_queue(self, queue: Queue) -> None:
        self._specs[queue.name] = queue
        self._reconsider_all()

    def count_node(self, allocatable: Amounts, sign: int) -> None:
        accumulate(self._cluster, allocatable, sign)
        self._reconsider_all()

    def count_job(self, queue: str, sign: int) -> None:
        self._jobs[queue] += sign
        if self._jobs[queue] == (sign > 0):
            self._reconsider_all()

    def charge(self, queue: str, requests: Amounts, sign: int) -> None:
        accumulate(self._used.setdefault(queue, {}), requests, sign)
        self._stale.add(queue)

    def settle(self, at: Millis) -> list[Loan]:
        """The loans that have changed since the last call."""
        changed = []
        for queue in sorted(self._stale):
            rate, before = self._borrowed(queue), self._latest.get(queue)
            if rate != (before.rate if before else {}):
                self._latest[queue] = Loan(queue, at, rate, before.total_at(at) if before else {})
                changed.append(self._latest[queue])
        self._stale.clear()
        return changed

    def _reconsider_all(self) -> None:
        self._entitled.clear()
        self._stale.update(self._used)

    def _borrowed(self, queue: str) -> Resources:
        if not self._divider:
            return {}
        if queue not in self._entitled:
            self._entitled[queue] = self._entitlement(self._spec(queue))
        used, entitled = self._used[queue], self._entitled[queue]
        # As in reclaim, a queue that states anything is judged only on what it states.
        return {r: n for r, n in excess(used, entitled).items() if r in entitled or not entitled}

    def _entitlement(self, queue: Queue) -> Amounts:
        if self._divider == "capacity":
            stated = highest(queue.deserved, queue.guarantee)
            return {name: amount for name, amount in stated.items() if amount or name not in (CPU, MEMORY)}
        weights = sum(self._spec(name).weight for name, count in self._jobs.items() if count)
        whole = max(weights, queue.weight, 1)
        return highest({r: n * queue.weight // whole for r, n in self._cluster.items()}, queue.guarantee)

    def _spec(self, name: str) -> Queue:
        return self._specs.get(name) or Queue(name=name, uid="")
