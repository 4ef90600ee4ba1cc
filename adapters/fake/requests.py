"""The fake API server's answers to a scheduler's commands and statuses."""

from collections import Counter, deque
from contextlib import suppress

from msgspec.structs import replace

from ...events.annotations import CARD_LOCK, KEPT, QUEUE_GATE
from ...events.batch import PodGroup
from ...events.cluster import Node
from ...events.commands import (
    Admit,
    Bind,
    BindVolumes,
    Command,
    Evict,
    ReleaseClaim,
    ReserveClaim,
    RevertVolumes,
    Ungate,
    VolumeChoice,
)
from ...events.events import Answered
from ...events.pods import Pod
from ...events.status import GroupStatus, Notice, PodStatus, Status
from ...events.storage import PVC, ClaimRef, Volume
from ...events.time import MINUTE, parse_instant
from .agenda import Agenda
from .devices import Devices
from .pods import Pods
from .report import Ledger
from .store import Store
from .volumes import refers_to

KEPT_NOTICES = 1000
_LOCK_LIFETIME = 5 * MINUTE


class _Refused(Exception):
    pass


class Requests:
    def __init__(self, store: Store, agenda: Agenda, pods: Pods, devices: Devices, ledger: Ledger) -> None:
        self.notices: deque[Notice] = deque(maxlen=KEPT_NOTICES)
        self._store = store
        self._agenda = agenda
        self._pods = pods
        self._devices = devices
        self._ledger = ledger
        self._groups = store.table(PodGroup)
        self._nodes = store.table(Node)
        self._placed: Counter[tuple[str, str]] = Counter()
        """How many of each group's pods have a node, by namespace and group."""
        store.watch(Pod, self._pod_changed)

    def execute(self, command: Command) -> Answered:
        """Carry out a command wholly or not at all. One that has already taken effect is done."""
        try:
            match command:
                case Bind():
                    self._bind(command)
                case Admit():
                    self._admit(command)
                case Ungate():
                    self._ungate(command)
                case Evict():
                    self._evict(command)
                case BindVolumes():
                    self._bind_volumes(command)
                case RevertVolumes():
                    self._revert_volumes(command)
                case ReserveClaim():
                    if cause := self._devices.reserve(command):
                        raise _Refused(cause)
                case ReleaseClaim():
                    self._devices.release(command)
        except _Refused as refusal:
            return Answered(command.type, command.uid, "refused", str(refusal))
        return Answered(command.type, command.uid)

    def show(self, status: Status) -> None:
        match status:
            case PodStatus():
                if (run := self._pods.find(status.key, status.uid)) and not run.pod.node:
                    run.reason = status.message or None
            case GroupStatus():
                if (group := self._groups.get(status.key)) and group.uid == status.uid:
                    self._ledger.group_reasons[group.uid] = status.waiting
                    self._store.put(replace(group, phase=status.phase))
            case Notice():
                self.notices.append(status)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and new.node:
            self._placed[new.namespace, new.group] += 1
        if old and old.node:
            group = old.namespace, old.group
            self._placed[group] -= 1
            if not self._placed[group]:
                self._placed.pop(group)

    def _admit(self, command: Admit) -> None:
        group = self._groups.get(command.job)
        if not group or group.uid != command.uid:
            raise _Refused("the group is gone")
        started = self._placed[group.namespace, group.name] >= max(1, group.min_member)
        # A late repeat must not send a group that has since started back to Inqueue.
        if group.phase == "Pending" or (group.phase != "Inqueue" and not started):
            self._store.put(replace(group, phase="Inqueue"))
            self._agenda.note_progress()

    def _ungate(self, command: Ungate) -> None:
        if not (run := self._pods.find(command.pod, command.uid)):
            raise _Refused("the pod is gone")
        self._pods.update(run, replace(run.pod, gates=tuple(gate for gate in run.pod.gates if gate != QUEUE_GATE)))
        self._agenda.note_progress()

    def _bind(self, command: Bind) -> None:
        if not (run := self._pods.find(command.pod, command.uid)):
            raise _Refused("the pod is gone")
        if run.pod.node == command.node:
            return
        if run.pod.node:
            raise _Refused(f"the pod is already on node {run.pod.node}")
        if run.pod.terminating or run.pod.gates:
            raise _Refused("the pod has scheduling gates" if run.pod.gates else "the pod is being deleted")
        if command.lock_node and (node := self._nodes.get(command.node)):
            self._pass_lock(node)
        kept = command.annotations and {k: v for k, v in command.annotations.items() if k in KEPT["pod"]}
        self._pods.bind(run, command.node, kept)
        self._ledger.note_command(command.type, command.pod, command.node)
        self._agenda.note_progress()
        if command.node not in self._nodes:  # A real server takes the Binding too, and the pod is collected.
            self._pods.delete(run)

    def _pass_lock(self, node: Node) -> None:
        """Take the device plugin's lock. The pod runs at once, so the plugin has already given it back."""
        if held := node.annotations.get(CARD_LOCK):
            with suppress(ValueError):
                if self._agenda.now - parse_instant(held) <= _LOCK_LIFETIME:
                    raise _Refused(f"node {node.name} is locked for another pod's GPUs")
            rest = {key: value for key, value in node.annotations.items() if key != CARD_LOCK}
            self._store.put(replace(node, annotations=rest))

    def _evict(self, command: Evict) -> None:
        if (run := self._pods.find(command.pod, command.uid)) and not run.pod.terminating:
            self._pods.delete(run)
            self._ledger.note_command(command.type, command.pod, command.node)
            self._agenda.note_progress()

    def _bind_volumes(self, command: BindVolumes) -> None:
        if not (run := self._pods.find(command.pod, command.uid)):
            raise _Refused("the pod is gone")
        for write in [self._write_for(choice, command.node) for choice in command.volumes]:
            self._store.put(write)
        run.reverted = None

    def _write_for(self, choice: VolumeChoice, node: str) -> PVC | Volume:
        if not (claim := self._claim(choice.claim)):
            raise _Refused(f"claim {choice.claim.key} is gone")
        if not choice.volume:
            if claim.volume:
                return claim
            if claim.selected_node not in ("", node):
                raise _Refused(f"claim {claim.key} is being provisioned for node {claim.selected_node}")
            return replace(claim, selected_node=node)
        volume = self._store.table(Volume).get(choice.volume)
        if not volume or choice.volume_uid not in ("", volume.uid):
            raise _Refused(f"volume {choice.volume} is gone")
        if volume.claim and not refers_to(volume.claim, claim):
            raise _Refused(f"volume {volume.name} belongs to another claim")
        if claim.volume not in ("", volume.name):
            raise _Refused(f"claim {claim.key} is bound to another volume")
        return replace(volume, claim=ClaimRef(claim.key, claim.uid))

    def _revert_volumes(self, command: RevertVolumes) -> None:
        if run := self._pods.find(command.pod, command.uid):
            if run.reverted == command:
                return
            run.reverted = command
        self._ledger.note_command(command.type, command.pod, command.node)
        if command.cause == "node-gone":
            for claim in filter(None, map(self._claim, command.claims)):
                if claim.selected_node == command.node and not claim.volume:
                    self._store.put(replace(claim, selected_node=""))

    def _claim(self, ref: ClaimRef) -> PVC | None:
        claim = self._store.table(PVC).get(ref.key)
        return claim if claim and refers_to(ref, claim) else None
