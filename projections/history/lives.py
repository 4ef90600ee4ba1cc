"""Each object's life, from what the cluster showed of it: when it came, got a node, ended and went."""

from collections.abc import Iterable
from functools import lru_cache

import msgspec

from ...events.annotations import CARD_REGISTER, CARDS_ASSIGNED
from ...events.base import Object, Owner
from ...events.batch import PodGroup, Queue
from ...events.cards import Card, Slice, parse_register, parse_slices
from ...events.cluster import Node
from ...events.devices import Allocation, ResourceClaim
from ...events.history import FoldState, Life
from ...events.pods import Pod
from ...events.resources import Resources, add_up, excess, with_flavors
from ...events.storage import PVC
from ...events.time import MINUTE
from ...events.wording import describe_devices
from ..dra.amounts import of_devices
from ..usage import UNKNOWN_MODEL, gpus_in, model_of, slice_amounts
from .rows import Rows, as_json, subject_of
from .words import claim_state, job_name, node_state, queue_state

AFTERMATH = 2 * MINUTE
"""How long controllers may take to delete pods after their job has ended, or has lost a pod or a node."""
_KINDS = (Pod.kind, PodGroup.kind, PVC.kind, Queue.kind, Node.kind)


@lru_cache(maxsize=4096)
def amounts_in(content: str) -> Resources:
    """Decode a life's `content`. The result is shared, and must not be changed."""
    return msgspec.json.decode(content or "{}", type=Resources)


class Lives:
    """Follows the objects that exist, and saves a row for each one that changes."""

    def __init__(self, state: FoldState, rows: Rows, living: Iterable[Life]) -> None:
        self._state, self._rows = state, rows
        self.by_key: dict[str, dict[str, Life]] = {kind: {} for kind in _KINDS}
        self.by_uid: dict[str, Life] = {}
        self._before_group: dict[str, dict[int, Life]] = {}
        """Pods on nodes, by the group that is yet to be seen."""
        self._before_node: dict[str, list[tuple[Life, Pod]]] = {}
        """Pods with GPUs, by the node that is yet to be seen."""
        self._running: dict[int, Life] = {}
        """Groups with pods on nodes. The log may show a group's deletion before the end of its last pod."""
        self._before_pod: dict[str, list[ResourceClaim]] = {}
        """Allocated claims, by a consumer that is yet to be seen."""
        self._requests: dict[str, str] = {}
        for life in living:
            self._resume(life)

    def forget_shapes(self) -> None:
        """Empty a memo that would otherwise grow with the log."""
        self._requests.clear()

    def see(self, new: Object) -> None:
        if type(new) is ResourceClaim:
            self._see_resource_claim(new)
        lives = self.by_key.get(new.kind)
        if lives is None:
            return
        life = self.by_uid.get(new.uid) or self._begin(new, lives)
        # Of a life that is new, or was not seen since history was lost, the log has missed the earlier changes.
        missed = life.seen == self._rows.at or life.era != self._state.era
        life.era = self._state.era
        self._rows.save(life)
        if type(new) is Pod:
            self._see_pod(life, new, missed)
        elif type(new) is PodGroup:
            self._see_group(life, new)
        elif type(new) is PVC:
            self._note_state(life, claim_state(new))
            life.bound = self._rows.at if new.bound and life.bound is None else life.bound
        elif type(new) is Node:
            self._see_node(life, new)
        elif type(new) is Queue:
            self._note_state(life, queue_state(new))
            life.queue = new.parent

    def _begin(self, new: Object, lives: dict[str, Life]) -> Life:
        state, key = self._state, new.key
        if namesake := lives.get(key):
            self.delete(namesake)
        state.lives += 1
        life = Life(state.lives, new.kind, key, new.uid, new.created, self._rows.at, self._rows.position, state.era)
        lives[key] = self.by_uid[new.uid] = life
        return life

    def _resume(self, life: Life) -> None:
        if life.running:
            self._running[life.id] = life
        if life.gone is not None:
            return
        self.by_key[life.kind][life.key] = self.by_uid[life.uid] = life
        if life.kind == Pod.kind and life.node and life.ended is None:
            self._await_group(life)

    def _see_pod(self, life: Life, pod: Pod, missed: bool) -> None:
        at = self._rows.at
        if not life.owner and pod.owner:
            _set_owner(life, pod.namespace, pod.owner)
        if not life.job and pod.group:
            self._join(life, pod)
        if not life.node:
            life.content = self._requests_of(pod)
            if life.devices:
                life.content = as_json(pod.shape.requests | add_up(_devices_of(life).values()))
        for claim in self._before_pod.pop(pod.uid, ()) if self._before_pod else ():
            self._give_devices(life, claim)
        if pod.node and not life.node:
            life.node = pod.node
            life.bound = pod.scheduled if missed and pod.scheduled is not None else at
            life.labels = as_json(pod.labels)
            self._note_gpus(life, pod)
            state = self._state
            if not state.has_groups and pod.shape.scheduler in state.scheduler_names:
                life.queue = state.default_queue
            self._occupy(life)
        if pod.terminating and life.leaving is None:
            life.leaving = at
        if pod.phase != "Pending":
            if pod.finished:
                self._end(life, pod.phase)
            elif life.started is None:
                life.started = at

    def _see_resource_claim(self, claim: ResourceClaim) -> None:
        """Its devices count once, in equal parts for the pods that it was allocated for."""
        consumers = claim.consumers if claim.allocation else ()
        pods = [self.by_uid.get(each.uid) for each in consumers]
        if any(pod and pod.node and claim.name in _devices_of(pod) for pod in pods):
            return
        for consumer, pod in zip(consumers, pods, strict=True):
            if pod:
                self._give_devices(pod, claim)
            else:
                self._before_pod.setdefault(consumer.uid, []).append(claim)

    def _give_devices(self, pod: Life, claim: ResourceClaim) -> None:
        """A claim for extended resources adds nothing, since the pod's requests have those."""
        allocation, earlier = claim.allocation or Allocation(), _devices_of(pod)
        whole = {} if claim.extended else of_devices(claim.spec, allocation.devices)
        parts = earlier | {claim.name: {key: amount // len(claim.consumers) for key, amount in whole.items()}}
        requests = excess(amounts_in(pod.content), add_up(earlier.values()))
        pod.devices, pod.content = as_json(parts), as_json(add_up((requests, *parts.values())))
        if gpus_in(whole) and not pod.model:
            node = self.by_key[Node.kind].get(pod.node)
            pod.model = (node and node.model) or UNKNOWN_MODEL
        self._rows.save(pod)
        words = f"gets {describe_devices(allocation)} through resource claim {claim.name}"
        if words != pod.last_state:
            pod.last_state = words
            self._rows.note(subject_of(Pod.kind, pod.key), "changed", words)

    def _requests_of(self, pod: Pod) -> str:
        shape = pod.shape
        return self._requests.get(shape.key) or self._requests.setdefault(shape.key, as_json(shape.requests))

    def _note_gpus(self, life: Life, pod: Pod) -> None:
        """Record the model of a bound pod's GPUs, and its part of any shared ones."""
        assigned = pod.annotations.get(CARDS_ASSIGNED, "")
        if not assigned and not gpus_in(amounts_in(life.content) if life.devices else pod.shape.requests):
            return
        node = self.by_key[Node.kind].get(pod.node)
        if node is None:
            life.model = UNKNOWN_MODEL
            self._before_node.setdefault(pod.node, []).append((life, pod))
            return
        life.model = node.model or UNKNOWN_MODEL
        if (flavors := self._state.resource_flavors) and node.labels:
            labels, held = msgspec.json.decode(node.labels), amounts_in(life.content)
            life.model = next((labels[key] for r, key in flavors.items() if r in held and labels.get(key)), life.model)
            life.content = as_json(with_flavors(held, flavors, labels))
        if assigned:
            slices, cards = _slices_and_cards(assigned, node.cards)
            life.content = as_json(pod.shape.requests | slice_amounts(slices, cards))
            given = {held.uuid for held in slices}
            life.model = node.model or next((card.model for card in cards if card.uuid in given), UNKNOWN_MODEL)

    def _see_node(self, life: Life, node: Node) -> None:
        self._note_state(life, node_state(node))
        life.content, life.model = as_json(node.allocatable), model_of(node.labels)
        life.labels = as_json(node.labels) if gpus_in(node.allocatable) else ""
        life.cards = node.annotations.get(CARD_REGISTER, life.cards)
        for pod_life, pod in self._before_node.pop(node.name, ()):
            self._note_gpus(pod_life, pod)
            self._rows.save(pod_life)

    def _join(self, life: Life, pod: Pod) -> None:
        """Put a pod into its group. One that another scheduler bound may get its group only after its node."""
        life.job = f"{pod.namespace}/{pod.group}"
        if life.node and life.ended is None and not life.queue:
            self._occupy(life)

    def _occupy(self, pod: Life) -> None:
        if group := self.by_key[PodGroup.kind].get(pod.job):
            pod.queue, pod.counted_in = group.queue, group.id
            self._running[group.id] = group
            # A new pod replaces those that failed, so their failure is no longer the job's.
            group.running, group.ended, group.outcome = group.running + 1, None, ""
            group.bound = pod.bound if group.bound is None else group.bound
            self._rows.save(group)
        self._await_group(pod)

    def _await_group(self, pod: Life) -> None:
        if pod.job and not pod.queue:
            self._before_group.setdefault(pod.job, {})[pod.id] = pod

    def _end(self, pod: Life, outcome: str) -> None:
        """Record that a pod stops using its node. Without an outcome, it was deleted before it had one."""
        if pod.ended is not None:
            return
        pod.ended, pod.outcome = self._rows.at, outcome
        if (waiting := self._before_group.get(pod.job)) and waiting.pop(pod.id, None) and not waiting:
            del self._before_group[pod.job]
        if group := self._running.get(pod.counted_in):
            self._leave(group, pod)

    def _leave(self, group: Life, pod: Life) -> None:
        """Take a pod off its group. The job ends if its last pod finishes, or goes soon after another has."""
        at = self._rows.at
        # A kubelet reports a pod that is told to stop as Failed or Succeeded, which says nothing of its work.
        told_to_stop = pod.evicted is not None or (pod.leaving is not None and pod.leaving < at)
        outcome = "" if told_to_stop else pod.outcome
        group.running -= 1
        group.outcome = "Failed" if group.outcome == "Failed" else outcome or group.outcome
        if outcome == "Succeeded":
            group.last_success = at
        if not group.running:
            del self._running[group.id]
            cleared_away = group.last_success is not None and at - group.last_success <= AFTERMATH
            over = group.outcome == "Failed" or (group.outcome and cleared_away)
            group.ended = at if over and pod.evicted is None else None
        self._rows.save(group)

    def _see_group(self, life: Life, group: PodGroup) -> None:
        life.queue, life.min_member = group.queue or self._state.default_queue, group.min_member
        if not life.known_as:
            life.known_as, life.content = job_name(group), as_json(group.min_resources or {})
            life.recurs = life.known_as != group.name
            if group.owner:
                _set_owner(life, group.namespace, group.owner)
            for pod in self._before_group.pop(life.key, {}).values():
                self._occupy(pod)
                self._rows.save(pod)

    def _note_state(self, life: Life, state: str) -> None:
        if state != life.last_state:
            life.last_state = state
            self._rows.note(subject_of(life.kind, life.key), "changed", state)

    def delete(self, life: Life) -> None:
        if life.kind == Pod.kind:
            self._end(life, "")
        life.gone, life.gone_position, life.last_state = self._rows.at, self._rows.position, ""
        self._rows.save(life)
        del self.by_key[life.kind][life.key], self.by_uid[life.uid]

    def delete_unconfirmed(self, kind: str) -> None:
        """End the lives of a kind that a full list, made after history was lost, did not show."""
        for life in [each for each in self.by_key.get(kind, {}).values() if each.era != self._state.era]:
            self.delete(life)


def _devices_of(pod: Life) -> dict[str, Resources]:
    return msgspec.json.decode(pod.devices or "{}", type=dict[str, Resources])


def _set_owner(life: Life, namespace: str, owner: Owner) -> None:
    life.owner, life.alias = f"{owner.kind}/{owner.name}", f"{namespace}/{owner.name}"


def _slices_and_cards(assigned: str, register: str) -> tuple[tuple[Slice, ...], tuple[Card, ...]]:
    """Malformed annotations give nothing; the scheduler reports them on the node."""
    try:
        return parse_slices(assigned), parse_register(register)
    except ValueError:
        return (), ()
