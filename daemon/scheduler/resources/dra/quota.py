"""The part of a queue's capability for devices that a pod's requests cannot show in advance.

What a pod gets through `All`, an alternative, a share that is rounded up or a claim that others name too is known
only once its node is. The rest is among its requests, and is limited as any resource is.
"""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from .....events.devices import ClaimSpec, capacity_key, count_key, is_device_key
from .....events.resources import Amounts, Resources
from .....projections.dra.amounts import of_request
from ...framework.job import Job
from ...framework.session import Session


class Quota:
    """What one job's queue and its ancestors may still be given of devices."""

    def __init__(self, session: Session, job: Job) -> None:
        self._left: list[tuple[str, Resources]] = []
        for limit in session.tiers.limits(job.queue):
            queue = limit.queue
            listed = (key for key in queue.capability if is_device_key(key) and key in limit.amounts)
            if not limit.soft and (left := {key: limit.amounts[key] - queue.allocated.get(key, 0) for key in listed}):
                self._left.append((queue.name, left))

    def __bool__(self) -> bool:
        return bool(self._left)

    def exceeded_by(self, amounts: Amounts) -> str:
        """The limit that this much more would pass, in words."""
        for queue, left in self._left:
            for key in sorted(left.keys() & amounts.keys()):
                if amounts[key] > left[key]:
                    return f"beyond the capability of queue {queue} for {key}"
        return ""

    def within(self, spec: ClaimSpec) -> ClaimSpec:
        """The claim without those alternatives that the queue has no room for, while it has room for another."""
        requests = (
            tuple(each for each in alternatives if not self.exceeded_by(of_request(each))) or alternatives
            for alternatives in spec.requests
        )
        return replace(spec, requests=tuple(requests))

    def unlisted(self, specs: Iterable[ClaimSpec]) -> Iterator[str]:
        """As in Volcano, a queue that limits a class allows only the capacities of it that it lists."""
        for request in (each for spec in specs for alternatives in spec.requests for each in alternatives):
            for queue, left in self._left:
                keys = (capacity_key(request.device_class, each.name) for each in request.capacity)
                if any(key.endswith(count_key(request.device_class)) for key in left):
                    yield from (f"ruled out as queue {queue} has no capability for {k}" for k in keys if k not in left)
