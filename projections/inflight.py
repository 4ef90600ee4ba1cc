"""Commands in flight.

A command's effect is assumed until the watch shows it, its object is gone, or it is certainly refused.
Success alone never ends that: the watch may be far behind.
"""

from collections import deque

from msgspec.structs import replace

from ..events.annotations import QUEUE_GATE
from ..events.commands import Admit, Bind, BindVolumes, ClaimCommand, Command, Evict, RevertVolumes, Ungate
from ..events.events import Answered
from ..events.memory import Backoff, Issued
from ..events.pods import Pod
from ..events.storage import PVC, Volume
from ..events.time import MINUTE, SECOND, Millis

LONGEST_BACKOFF = 5 * MINUTE


def backoff_delay(first: Millis, earlier_attempts: int) -> Millis:
    return min(first << min(earlier_attempts, 20), LONGEST_BACKOFF)


class InFlight:
    def __init__(self) -> None:
        self.issued: dict[str, Issued] = {}
        """The latest command for each UID."""
        self.backoffs: dict[str, Backoff] = {}
        self.evictions: deque[Millis] = deque()
        self.shuffled_at: Millis | None = None
        """When shuffle last evicted a pod."""
        self.touched_claims: set[str] = set()
        """The ResourceClaims whose writes have moved on since the devices' projection last looked, by UID."""
        self._holds: dict[str, BindVolumes] = {}

    def unanswered(self) -> list[Command]:
        """What a new leader must carry out again, oldest first."""
        waiting = sorted(self.issued.values(), key=lambda issued: (issued.at, issued.command.uid))
        return [issued.command for issued in waiting if not issued.answered]

    def assumed(self, uid: str) -> Command | None:
        issued = self.issued.get(uid)
        return issued.command if issued else None

    def issue(self, command: Command, at: Millis) -> None:
        self.restore(Issued(command=command, at=at))
        if isinstance(command, Evict):
            self.evictions.append(at)
            if command.action == "shuffle":
                self.shuffled_at = at
            while self.evictions[0] <= at - MINUTE:
                self.evictions.popleft()
        elif isinstance(command, RevertVolumes) and command.cause != "gang":
            backoff = self._back_off(command.uid, command.retry_at, command.cause, command.node)
            self.backoffs[command.uid] = replace(backoff, claims=command.claims)

    def restore(self, issued: Issued) -> None:
        command = issued.command
        self.issued[command.uid] = issued
        self._touch(command)
        if isinstance(command, BindVolumes):
            self._holds[command.uid] = command
        elif self._holds:
            self._holds.pop(command.uid, None)

    def answer(self, answer: Answered, at: Millis) -> Command | None:
        """Take an outcome in. Returns the command if its effect is no longer assumed."""
        issued = self.issued.get(answer.uid)
        if issued is None or issued.answered or issued.command.type != answer.type:
            return None
        command = issued.command
        self._touch(command)
        if answer.result == "skipped" or isinstance(command, RevertVolumes):
            self._drop(answer.uid)
            return command
        if answer.result == "done":
            self.issued[answer.uid] = replace(issued, answered=True)
            return None
        if isinstance(command, BindVolumes):
            self.issued[answer.uid] = replace(issued, answered=True, failure="refused")
            return None
        self._drop(answer.uid)
        earlier = self.backoffs.get(answer.uid)
        # The rest of its gang may be bound already, so a bind's first retry does not wait.
        pause = (
            0
            if isinstance(command, Bind) and not earlier
            else backoff_delay(SECOND, earlier.attempts if earlier else 0)
        )
        node = "" if isinstance(command, Admit) else command.node
        backoff = self._back_off(answer.uid, at + pause, answer.detail or "refused", node)
        bind_refused = backoff.bind_refused or isinstance(command, Bind)
        self.backoffs[answer.uid] = replace(backoff, claims=(), bind_refused=bind_refused)
        return command

    def see_pod(self, pod: Pod) -> None:
        command = self.assumed(pod.uid)
        if isinstance(command, Evict):
            shown = pod.terminating
        elif isinstance(command, Ungate):
            shown = pod.terminating or QUEUE_GATE not in pod.gates
        else:
            shown = command is not None and (bool(pod.node) or (pod.terminating and not isinstance(command, Bind)))
        if shown or pod.finished:
            self.forget(pod.uid)

    def see_claim(self, old: PVC, new: PVC) -> None:
        if old.selected_node and not new.selected_node and not new.bound:
            for uid, hold in self._holds.items():
                if hold.node == old.selected_node and any(v.claim.uid == new.uid for v in hold.volumes):
                    self.issued[uid] = replace(self.issued[uid], failure="provisioner-gave-up")

    def see_volume(self, old: Volume, new: Volume) -> None:
        if old.claim and not new.claim:
            for uid, hold in self._holds.items():
                if any(v.volume == new.name and v.claim.key == old.claim.key for v in hold.volumes):
                    self.issued[uid] = replace(self.issued[uid], failure="claim-lost")

    def forget(self, uid: str) -> None:
        self._drop(uid)
        self.backoffs.pop(uid, None)

    def _drop(self, uid: str) -> None:
        if issued := self.issued.pop(uid, None):
            self._touch(issued.command)
        self._holds.pop(uid, None)

    def _touch(self, command: Command) -> None:
        if isinstance(command, ClaimCommand):
            self.touched_claims.add(command.uid)

    def _back_off(self, uid: str, retry_at: Millis, detail: str, node: str) -> Backoff:
        earlier = self.backoffs.get(uid) or Backoff(uid=uid, attempts=0, retry_at=0)
        nodes = (*(name for name in earlier.nodes if name != node), node) if node else ()
        return replace(earlier, attempts=earlier.attempts + 1, retry_at=retry_at, detail=detail, nodes=nodes[-32:])
