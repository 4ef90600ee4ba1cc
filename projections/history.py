"""The log folded into lives and facts, so that any object's past can be found without reading the log.

It keeps no scheduler cache, and touches each event once: a first build is as quick as reading.
"""

from collections.abc import Iterable
from functools import lru_cache

import msgspec

from ..events.base import Object, Owner
from ..events.batch import Group, Queue
from ..events.cluster import Node
from ..events.commands import Admit, Bind, BindVolumes, Command, Evict
from ..events.events import (
    Announced,
    Answered,
    Changed,
    Configured,
    Decided,
    Deleted,
    Entry,
    Event,
    Listed,
    SetAside,
    Snapshot,
)
from ..events.history import SCHEDULER, Fact, FactKind, Harvest, Life, Loan, Standpoint
from ..events.marks import Marks
from ..events.pods import Pod
from ..events.policy import Policy
from ..events.resources import Resources
from ..events.storage import Claim
from .history_words import claim_state, job_name, node_state, policy_state, queue_state, room_state
from .jobs import LONE
from .usage import Loans

_KINDS = (Pod.kind, Group.kind, Claim.kind, Queue.kind, Node.kind)
_encode = msgspec.json.Encoder(order="deterministic").encode


def subject_of(kind: str, key: str) -> str:
    """As `explain` names it. The job of a pod without a group is that pod."""
    if kind != Group.kind:
        return f"{kind}/{key}"
    return f"pod/{key.removesuffix(LONE)}" if key.endswith(LONE) else f"job/{key}"


@lru_cache(maxsize=4096)
def amounts_in(content: str) -> Resources:
    return msgspec.json.decode(content or "{}", type=Resources)


class History:
    def __init__(self, standpoint: Standpoint, living: Iterable[Life], loans: Iterable[Loan]) -> None:
        self.standpoint = standpoint
        self._loans = Loans(loans, standpoint.divider)
        self._by_key: dict[str, dict[str, Life]] = {kind: {} for kind in _KINDS}
        self._by_uid: dict[str, Life] = {}
        self._orphans: dict[str, dict[int, Life]] = {}
        """Pods on nodes, by the group that is yet to be seen."""
        self._running: dict[int, Life] = {}
        """Groups with pods on nodes. The log may show a group's deletion before the end of its last pod."""
        self._requests: dict[str, str] = {}
        self._changed: dict[int, Life] = {}
        self._facts: list[Fact] = []
        self._new_loans: list[Loan] = []
        self._at = self._position = 0
        for life in living:
            self._resume(life)

    @property
    def backlog(self) -> int:
        """How many rows the next harvest has."""
        return len(self._changed) + len(self._facts) + len(self._new_loans)

    def harvest(self) -> Harvest:
        harvest = Harvest(list(self._changed.values()), self._facts, self._new_loans)
        self._changed, self._facts, self._new_loans = {}, [], []
        self._requests.clear()
        return harvest

    def fold(self, entry: Entry) -> None:
        """Any entry but a snapshot."""
        self._at, self._position = entry.at, entry.position
        self.standpoint.events += len(entry.events)
        for event in entry.events:
            if type(event) is Changed:
                self._see(event.object)
            elif type(event) is Answered:
                if event.result == "refused":
                    self._refused(event)
            elif type(event) is Deleted:
                if life := self._by_uid.get(event.uid):
                    self._bury(life)
            else:
                self._fold_rare(event)
        self._new_loans += self._loans.settle(entry.at)

    def adopt(self, snapshot: Entry) -> None:
        """Take a snapshot's word for the state, where the entries before it cannot be read."""
        self._at, self._position = snapshot.at, snapshot.position
        point, unlisted = self.standpoint, set()
        point.era, point.configured = point.era + 1, False
        for event in snapshot.events:
            if isinstance(event, Snapshot):
                point.epoch, point.simulated = event.epoch, event.simulated
                unlisted = set(event.memory.unlisted)
            elif isinstance(event, Changed):
                self._see(event.object)
            elif isinstance(event, Configured):
                self._configure(event.policy)
            elif isinstance(event, Listed) and event.kind == Group.kind:
                point.has_groups = not event.absent
        for kind in _KINDS:
            if kind not in unlisted:
                self._bury_unconfirmed(kind)
        self._new_loans += self._loans.settle(snapshot.at)

    def _fold_rare(self, event: Event) -> None:
        point = self.standpoint
        match event:
            case Decided():
                for command in event.commands:
                    self._command(command)
                for marks in event.marks:
                    self._marks(marks)
            case Listed():
                if event.kind == Group.kind:
                    point.has_groups = not event.absent
                self._bury_unconfirmed(event.kind)
            case Configured():
                self._configure(event.policy)
            case SetAside():
                self._note(subject_of(event.kind, event.key), "changed", f"cannot be read: {event.cause}")
            case Announced():
                if point.writer or event.cause:
                    lost = f"; history was lost, as {event.cause}" if event.cause else ""
                    self._note(SCHEDULER, "changed", f"{event.writer} takes over as the scheduler{lost}")
                point.era += event.epoch != point.epoch
                point.epoch, point.writer, point.simulated = event.epoch, event.writer, event.simulated

    def _configure(self, policy: Policy) -> None:
        point, flags = self.standpoint, policy.flags
        if point.configured:
            self._note(SCHEDULER, "changed", policy_state(policy))
        names = (config.name for tier in policy.tiers for config in tier)
        point.divider = next((name for name in names if name in ("capacity", "proportion")), "")
        point.configured, point.shadow = True, flags.shadow
        point.default_queue, point.scheduler_names = flags.default_queue, flags.scheduler_names
        self._loans.divide_by(point.divider)

    def _see(self, new: Object) -> None:
        lives = self._by_key.get(new.kind)
        if lives is None:
            return
        life = self._by_uid.get(new.uid) or self._begin(new, lives)
        life.era = self.standpoint.era
        self._changed[life.id] = life
        if type(new) is Pod:
            self._see_pod(life, new)
        elif type(new) is Group:
            self._see_group(life, new)
        elif type(new) is Claim:
            self._restate(life, claim_state(new))
            life.bound = self._at if new.bound and life.bound is None else life.bound
        elif type(new) is Node:
            self._restate(life, node_state(new))
            if (content := _encode(new.allocatable).decode()) != life.content:
                self._loans.count_node(amounts_in(life.content), -1)
                self._loans.count_node(new.allocatable, +1)
                life.content = content
        elif type(new) is Queue:
            self._restate(life, queue_state(new))
            life.content = _encode(new).decode()
            self._loans.see_queue(new)

    def _begin(self, new: Object, lives: dict[str, Life]) -> Life:
        point, key = self.standpoint, new.key
        if namesake := lives.get(key):
            self._bury(namesake)
        point.lives += 1
        life = Life(point.lives, new.kind, key, new.uid, new.created, self._at, self._position, point.era)
        lives[key] = self._by_uid[new.uid] = life
        return life

    def _resume(self, life: Life) -> None:
        if life.running:
            self._running[life.id] = life
        if life.gone is not None:
            return
        self._by_key[life.kind][life.key] = self._by_uid[life.uid] = life
        if life.kind == Pod.kind and life.node and life.ended is None:
            self._charge(life, +1)
        elif life.kind == Group.kind:
            self._loans.count_job(life.queue, +1)
        elif life.kind == Node.kind:
            self._loans.count_node(amounts_in(life.content), +1)
        elif life.kind == Queue.kind:
            self._loans.see_queue(msgspec.json.decode(life.content, type=Queue))

    def _see_pod(self, life: Life, pod: Pod) -> None:
        at = self._at
        if not life.owner and pod.owner:
            _set_owner(life, pod.namespace, pod.owner)
        if not life.job and pod.group:
            self._join(life, pod)
        if pod.node and not life.node:
            life.node = pod.node
            life.bound = pod.scheduled if life.seen == at and pod.scheduled is not None else at
            life.content = self._requests_of(pod)
            point = self.standpoint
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
        return self._requests.get(shape.key) or self._requests.setdefault(shape.key, _encode(shape.requests).decode())

    def _join(self, life: Life, pod: Pod) -> None:
        """A pod may get its group only after its node, when another scheduler bound it."""
        life.job = f"{pod.namespace}/{pod.group}"
        if life.node and life.ended is None and not life.queue:
            self._occupy(life)

    def _occupy(self, pod: Life) -> None:
        if group := self._by_key[Group.kind].get(pod.job):
            pod.queue, pod.counted_in = group.queue, group.id
            self._running[group.id] = group
            group.running, group.ended = group.running + 1, None
            group.bound = pod.bound if group.bound is None else group.bound
            self._changed[group.id] = group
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
        pod.ended, pod.outcome = self._at, outcome
        if not pod.node:
            return
        self._charge(pod, -1)
        if group := self._running.get(pod.counted_in):
            group.running -= 1
            if not group.running:
                del self._running[group.id]
            group.outcome = "Failed" if group.outcome == "Failed" else outcome or group.outcome
            group.ended = self._at if outcome and not group.running else None
            self._changed[group.id] = group

    def _see_group(self, life: Life, group: Group) -> None:
        queue = group.queue or self.standpoint.default_queue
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
                self._changed[pod.id] = pod

    def _restate(self, life: Life, state: str) -> None:
        if state != life.last_told:
            life.last_told = state
            self._note(subject_of(life.kind, life.key), "changed", state)

    def _bury(self, life: Life) -> None:
        if life.kind == Pod.kind:
            self._end(life, "")
        elif life.kind == Group.kind:
            self._loans.count_job(life.queue, -1)
        elif life.kind == Node.kind:
            self._loans.count_node(amounts_in(life.content), -1)
        life.gone, life.gone_position, life.last_told = self._at, self._position, ""
        self._changed[life.id] = life
        del self._by_key[life.kind][life.key], self._by_uid[life.uid]

    def _bury_unconfirmed(self, kind: str) -> None:
        for life in [each for each in self._by_key.get(kind, {}).values() if each.era != self.standpoint.era]:
            self._bury(life)

    def _command(self, command: Command) -> None:
        if isinstance(command, Admit):
            job = self._by_key[Group.kind].get(command.job)
            unusual = [f"queue/{job.queue}"] if job and command.how not in ("vote", "unchecked") else []
            self._tell("admitted", command, f"job/{command.job}", *unusual)
            return
        pod, shadow = self._by_uid.get(command.uid), self.standpoint.shadow
        if pod is None:
            return
        self._changed[pod.id] = pod
        if isinstance(command, Bind | BindVolumes):
            self._place(pod, command)
            return
        subjects = [f"pod/{pod.key}", f"node/{command.node}", *([f"job/{pod.job}"] if pod.job else [])]
        if isinstance(command, Evict):
            pod.evicted = None if shadow else self._at
            subjects += [subject_of(Group.kind, command.for_job)] if command.for_job else []
            subjects += (f"queue/{name}" for name in (pod.queue, command.for_queue) if name)
            self._tell("evicted", command, *dict.fromkeys(subjects))
        else:
            pod.placed_by_session = 0
            self._tell("reverted", command, *subjects, *(f"claim/{claim.key}" for claim in command.claims))

    def _place(self, pod: Life, command: Bind | BindVolumes) -> None:
        # A pod that held its node got it in the session that made the hold.
        if isinstance(command, BindVolumes) or not pod.placed_by_session or self.standpoint.shadow:
            pod.placed_by_session = self._position
        if job := self._by_key[Group.kind].get(pod.job):
            job.last_told = job.room = ""
            self._changed[job.id] = job
        subjects = [f"pod/{pod.key}", *([f"job/{pod.job}"] if pod.job else [])]
        if isinstance(command, BindVolumes):
            self._tell("held", command, *subjects, *(f"claim/{v.claim.key}" for v in command.volumes))
        elif self.standpoint.shadow:
            self._tell("bound", command, *subjects)

    def _refused(self, answer: Answered) -> None:
        life = self._by_uid.get(answer.uid)
        if life is None:
            return
        if answer.type == Evict.type:
            life.evicted = None
        elif answer.type == Bind.type:
            life.placed_by_session = 0
        self._changed[life.id] = life
        words = f"the {answer.type} of {life.key} is refused: {answer.detail or 'no cause was given'}"
        for subject in (subject_of(life.kind, life.key), *([f"job/{life.job}"] if life.job else [])):
            self._note(subject, "refused", words)

    def _marks(self, marks: Marks) -> None:
        subject = subject_of(Group.kind, marks.job)
        kind = Pod.kind if marks.job.endswith(LONE) else Group.kind
        life = self._by_key[kind].get(marks.job.removesuffix(LONE))
        state, room = "|".join(marks.reason.kind) if marks.reason else "", room_state(marks)
        if marks.reason and (life is None or state != life.last_told):
            self._note(subject, "waiting", _encode(marks.reason).decode())
        if life is None:
            return
        if room != life.room:
            lapsed = "its reservation lapses, having gained nothing for too long"
            ended = lapsed if marks.lapsed_at == self._at else "the room set aside for it is released"
            self._note(subject, "kept" if marks.kept else "reserved", room or ended)
        life.last_told, life.room = state, room
        self._changed[life.id] = life

    def _tell(self, kind: FactKind, command: Command, *subjects: str) -> None:
        detail, shadow = _encode(command).decode(), self.standpoint.shadow
        self._facts += (Fact(subject, self._position, self._at, kind, detail, shadow) for subject in subjects)

    def _note(self, subject: str, kind: FactKind, detail: str) -> None:
        self._facts.append(Fact(subject, self._position, self._at, kind, detail))


def _set_owner(life: Life, namespace: str, owner: Owner) -> None:
    life.owner, life.alias = f"{owner.kind}/{owner.name}", f"{namespace}/{owner.name}"
