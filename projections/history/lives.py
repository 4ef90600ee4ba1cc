"""Each object's life, from what the cluster showed of it: when it came, got a node, ended and went."""

from collections.abc import Iterable
from functools import lru_cache

import msgspec

from ...events.base import Object, Owner
from ...events.batch import Group, Queue
from ...events.cluster import Node
from ...events.history import Life, Standpoint
from ...events.pods import Pod
from ...events.resources import Resources
from ...events.storage import Claim
from ..usage import Loans
from .rows import Rows, as_json, subject_of
from .words import claim_state, job_name, node_state, queue_state

_KINDS = (Pod.kind, Group.kind, Claim.kind, Queue.kind, Node.kind)


@lru_cache(maxsize=4096)
def amounts_in(content: str) -> Resources:
    return msgspec.json.decode(content or "{}", type=Resources)


class Lives:
    """Those that go on."""

    def __init__(self, standpoint: Standpoint, rows: Rows, loans: Loans, living: Iterable[Life]) -> None:
        self._point, self._rows, self._loans = standpoint, rows, loans
        self.by_key: dict[str, dict[str, Life]] = {kind: {} for kind in _KINDS}
        self.by_uid: dict[str, Life] = {}
        self._orphans: dict[str, dict[int, Life]] = {}
        """Pods on nodes, by the group that is yet to be seen."""
        self._running: dict[int, Life] = {}
        """Groups with pods on nodes. The log may show a group's deletion before the end of its last pod."""
        self._requests: dict[str, str] = {}
        for life in living:
            self._resume(life)

    def forget_shapes(self) -> None:
        """Keeps a memo from growing with the log."""
        self._requests.clear()

    def see(self, new: Object) -> None:
        lives = self.by_key.get(new.kind)
        if lives is None:
            return
        life = self.by_uid.get(new.uid) or self._begin(new, lives)
        # Of a life that is new, or was not seen since history was lost, the log has missed the earlier changes.
        missed = life.seen == self._rows.at or life.era != self._point.era
        life.era = self._point.era
        self._rows.save(life)
        if type(new) is Pod:
            self._see_pod(life, new, missed)
        elif type(new) is Group:
            self._see_group(life, new)
        elif type(new) is Claim:
            self._restate(life, claim_state(new))
            life.bound = self._rows.at if new.bound and life.bound is None else life.bound
        elif type(new) is Node:
            self._restate(life, node_state(new))
            if (content := as_json(new.allocatable)) != life.content:
                self._loans.count_node(amounts_in(life.content), -1)
                self._loans.count_node(new.allocatable, +1)
                life.content = content
        elif type(new) is Queue:
            self._restate(life, queue_state(new))
            life.content = as_json(new)
            self._loans.see_queue(new)

    def _begin(self, new: Object, lives: dict[str, Life]) -> Life:
        point, key = self._point, new.key
        if namesake := lives.get(key):
            self.bury(namesake)
        point.lives += 1
        life = Life(point.lives, new.kind, key, new.uid, new.created, self._rows.at, self._rows.position, point.era)
        lives[key] = self.by_uid[new.uid] = life
        return life

    def _resume(self, life: Life) -> None:
        if life.running:
            self._running[life.id] = life
        if life.gone is not None:
            return
        self.by_key[life.kind][life.key] = self.by_uid[life.uid] = life
        if life.kind == Pod.kind and life.node and life.ended is None:
            self._charge(life, +1)
        elif life.kind == Group.kind:
            self._loans.count_job(life.queue, +1)
        elif life.kind == Node.kind:
            self._loans.count_node(amounts_in(life.content), +1)
        elif life.kind == Queue.kind:
            self._loans.see_queue(msgspec.json.decode(life.content, type=Queue))

    def _see_pod(self, life: Life, pod: Pod, missed: bool) -> None:
        at = self._rows.at
        if not life.owner and pod.owner:
            _set_owner(life, pod.namespace, pod.owner)
        if not life.job and pod.group:
            self._join(life, pod)
        if pod.node and not life.node:
            life.node = pod.node
            life.bound = pod.scheduled if missed and pod.scheduled is not None else at
            life.content = self._requests_of(pod)
            point = self._point
            if not point.has_groups and pod.shape.scheduler in point.scheduler_names:
                life.queue = point.default_queue
            self._occupy(life)
        if pod.phase != "Pending":
            if pod.finished:
                self._end(life, pod.phase)
            elif life.started is None:
                life.started = at
        if pod.terminating and life.leaving is None:
            life.leaving = at

    def _requests_of(self, pod: Pod) -> str:
        shape = pod.shape
        return self._requests.get(shape.key) or self._requests.setdefault(shape.key, as_json(shape.requests))

    def _join(self, life: Life, pod: Pod) -> None:
        """A pod may get its group only after its node, when another scheduler bound it."""
        life.job = f"{pod.namespace}/{pod.group}"
        if life.node and life.ended is None and not life.queue:
            self._occupy(life)

    def _occupy(self, pod: Life) -> None:
        if group := self.by_key[Group.kind].get(pod.job):
            pod.queue, pod.counted_in = group.queue, group.id
            self._running[group.id] = group
            group.running, group.ended = group.running + 1, None
            group.bound = pod.bound if group.bound is None else group.bound
            self._rows.save(group)
        self._charge(pod, +1)

    def _charge(self, pod: Life, sign: int) -> None:
        if pod.queue:
            self._loans.charge(pod.queue, amounts_in(pod.content), sign)
        elif pod.job and sign > 0:
            self._orphans.setdefault(pod.job, {})[pod.id] = pod
        elif pod.job in self._orphans:
            self._orphans[pod.job].pop(pod.id, None)
            if not self._orphans[pod.job]:
                del self._orphans[pod.job]

    def _end(self, pod: Life, outcome: str) -> None:
        """The pod stops using its node. Without an outcome, it was deleted before it had one."""
        if pod.ended is not None:
            return
        pod.ended, pod.outcome = self._rows.at, outcome
        if not pod.node:
            return
        self._charge(pod, -1)
        if group := self._running.get(pod.counted_in):
            group.running -= 1
            if not group.running:
                del self._running[group.id]
            group.outcome = "Failed" if group.outcome == "Failed" else outcome or group.outcome
            group.ended = self._rows.at if outcome and not group.running else None
            self._rows.save(group)

    def _see_group(self, life: Life, group: Group) -> None:
        queue = group.queue or self._point.default_queue
        if queue != life.queue:
            if life.queue:
                self._loans.count_job(life.queue, -1)
            self._loans.count_job(queue, +1)
            life.queue = queue
        if not life.known_as:
            life.known_as = job_name(group)
            if group.owner:
                _set_owner(life, group.namespace, group.owner)
            for pod in self._orphans.pop(life.key, {}).values():
                self._occupy(pod)
                self._rows.save(pod)

    def _restate(self, life: Life, state: str) -> None:
        if state != life.last_told:
            life.last_told = state
            self._rows.note(subject_of(life.kind, life.key), "changed", state)

    def bury(self, life: Life) -> None:
        if life.kind == Pod.kind:
            self._end(life, "")
        elif life.kind == Group.kind:
            self._loans.count_job(life.queue, -1)
        elif life.kind == Node.kind:
            self._loans.count_node(amounts_in(life.content), -1)
        life.gone, life.gone_position, life.last_told = self._rows.at, self._rows.position, ""
        self._rows.save(life)
        del self.by_key[life.kind][life.key], self.by_uid[life.uid]

    def bury_unconfirmed(self, kind: str) -> None:
        for life in [each for each in self.by_key.get(kind, {}).values() if each.era != self._point.era]:
            self.bury(life)


def _set_owner(life: Life, namespace: str, owner: Owner) -> None:
    life.owner, life.alias = f"{owner.kind}/{owner.name}", f"{namespace}/{owner.name}"
