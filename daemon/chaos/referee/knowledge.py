"""What the log has told the scheduler. A decision is judged on this, since no scheduler can know more."""

from typing import Any

from msgspec.structs import replace

from ....events.batch import PodGroup
from ....events.commands import Admit, Bind, BindVolumes, Command, Evict, RevertVolumes
from ....events.events import Answered, Changed, Configured, Deleted, Event
from ....events.objects import KINDS
from ....events.pods import Pod
from ....events.policy import Policy
from .model import Cluster, Configuration


class Knowledge:
    def __init__(self, policy: Policy) -> None:
        self.reported: dict[str, dict[str, Any]] = {kind: {} for kind in KINDS}
        """The objects as the log last showed them."""
        self.cluster = Cluster(policy=policy)
        """The same, with the effect of each command that is neither shown yet nor refused."""
        self._open: dict[str, Admit | Bind | BindVolumes | Evict] = {}

    def is_held(self, pod: Pod) -> bool:
        """Whether the pod only holds its node, while it or its gang waits for volumes."""
        return isinstance(self._open.get(pod.uid), BindVolumes)

    def is_binding(self, pod: Pod) -> bool:
        """Whether the pod's bind is assumed, and has yet to be seen."""
        return isinstance(self._open.get(pod.uid), Bind)

    def learn(self, event: Event) -> Command | None:
        """Take in anything but a decision. Returns the command that the event refuses, if any."""
        match event:
            case Changed(object=new):
                self.reported[new.kind][new.key] = new
                self._update(new.kind, new.key)
            case Deleted():
                self.reported[event.kind].pop(event.key, None)
                self.cluster.remove(event.kind, event.key)
            case Configured():
                self.cluster.configuration = Configuration(event.policy)
            case Answered(result="refused" | "skipped"):
                command = self._open.get(event.uid)
                # A pod whose volumes were refused holds its node until the scheduler reverts it.
                if command and command.type == event.type and not isinstance(command, BindVolumes):
                    del self._open[event.uid]
                    self._update(*_subject(command))
                    return command
        return None

    def assume(self, command: Command) -> None:
        if isinstance(command, RevertVolumes):
            self._open.pop(command.uid, None)
        elif isinstance(command, Admit | Bind | BindVolumes | Evict):
            self._open[command.uid] = command
        else:
            return
        self._update(*_subject(command))

    def _update(self, kind: str, key: str) -> None:
        if not (shown := self.reported[kind].get(key)):
            return
        match self._open.get(shown.uid):
            case Admit() if shown.phase == "Pending":
                shown = replace(shown, phase="Inqueue")
            case Bind() | BindVolumes() as bind if not shown.node:
                shown = replace(shown, node=bind.node, annotations=shown.annotations | bind.annotations)
            case Evict() as evict if not shown.terminating:
                shown = replace(shown, node=evict.node, terminating=True)
            case _:
                self._open.pop(shown.uid, None)
        self.cluster.put(shown)


def _subject(command: Admit | Bind | BindVolumes | RevertVolumes | Evict) -> tuple[str, str]:
    return (PodGroup.kind, command.job) if isinstance(command, Admit) else (Pod.kind, command.pod)
