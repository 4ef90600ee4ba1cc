"""The fold itself. It keeps no scheduler cache, and touches each event once: a first build is as quick as reading."""

from collections.abc import Iterable

from ...events.batch import Group
from ...events.events import (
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
from ...events.history import SCHEDULER, Harvest, Life, Loan, Standpoint
from ...events.policy import Policy
from ..usage import Loans
from .decisions import Decisions
from .lives import Lives
from .rows import Rows, subject_of
from .words import policy_state


class History:
    def __init__(self, standpoint: Standpoint, living: Iterable[Life], loans: Iterable[Loan]) -> None:
        self.standpoint = standpoint
        self._loans = Loans(loans, standpoint.divider)
        self._rows = Rows()
        self._lives = Lives(standpoint, self._rows, self._loans, living)
        self._decisions = Decisions(standpoint, self._rows, self._lives)

    @property
    def backlog(self) -> int:
        """How many rows the next harvest has."""
        return len(self._rows)

    def harvest(self) -> Harvest:
        self._lives.forget_shapes()
        return self._rows.harvest()

    def fold(self, entry: Entry) -> None:
        """Any entry but a snapshot."""
        self._rows.at, self._rows.position = entry.at, entry.position
        self.standpoint.events += len(entry.events)
        for event in entry.events:
            if type(event) is Changed:
                self._lives.see(event.object)
            elif type(event) is Answered:
                if event.result == "refused":
                    self._decisions.see_refusal(event)
            elif type(event) is Deleted:
                if life := self._lives.by_uid.get(event.uid):
                    self._lives.bury(life)
            else:
                self._fold_rare(event)
        self._rows.loans += self._loans.settle(entry.at)

    def adopt(self, snapshot: Entry) -> None:
        """Take a snapshot's word for the state, where the entries before it cannot be read."""
        self._rows.at, self._rows.position = snapshot.at, snapshot.position
        point, unlisted = self.standpoint, set()
        point.era, point.configured = point.era + 1, False
        for event in snapshot.events:
            if isinstance(event, Snapshot):
                point.epoch, point.simulated = event.epoch, event.simulated
                unlisted = set(event.memory.unlisted)
            elif isinstance(event, Changed):
                self._lives.see(event.object)
            elif isinstance(event, Configured):
                self._configure(event.policy)
            elif isinstance(event, Listed) and event.kind == Group.kind:
                point.has_groups = not event.absent
        for kind in self._lives.by_key:
            if kind not in unlisted:
                self._lives.bury_unconfirmed(kind)
        self._rows.loans += self._loans.settle(snapshot.at)

    def _fold_rare(self, event: Event) -> None:
        point = self.standpoint
        match event:
            case Decided():
                for command in event.commands:
                    self._decisions.see_command(command)
                for marks in event.marks:
                    self._decisions.see_marks(marks)
            case Listed():
                if event.kind == Group.kind:
                    point.has_groups = not event.absent
                self._lives.bury_unconfirmed(event.kind)
            case Configured():
                self._configure(event.policy)
            case SetAside():
                self._rows.note(subject_of(event.kind, event.key), "changed", f"cannot be read: {event.cause}")
            case Announced():
                if point.writer or event.cause:
                    lost = f"; history was lost, as {event.cause}" if event.cause else ""
                    self._rows.note(SCHEDULER, "changed", f"{event.writer} takes over as the scheduler{lost}")
                point.era += event.epoch != point.epoch
                point.epoch, point.writer, point.simulated = event.epoch, event.writer, event.simulated

    def _configure(self, policy: Policy) -> None:
        point, flags = self.standpoint, policy.flags
        if point.configured:
            self._rows.note(SCHEDULER, "changed", policy_state(policy))
        names = (config.name for tier in policy.tiers for config in tier)
        point.divider = next((name for name in names if name in ("capacity", "proportion")), "")
        point.configured, point.shadow = True, flags.shadow
        point.default_queue, point.scheduler_names = flags.default_queue, flags.scheduler_names
        self._loans.divide_by(point.divider)
