"""The fold itself. It keeps no scheduler cache, and touches each event once: a first build is as quick as reading."""

from collections.abc import Iterable

from ...events.batch import PodGroup
from ...events.events import (
    Announced,
    Answered,
    Changed,
    Configured,
    Decided,
    Deleted,
    Entry,
    Event,
    FoundUnreadable,
    Listed,
    Snapshot,
)
from ...events.history import SCHEDULER, Changes, FoldState, Life
from ...events.policy import Policy
from .decisions import Decisions
from .lives import Lives
from .rows import Rows, subject_of
from .words import policy_state


class History:
    """Turns entries into rows. It resumes from a saved `state` and the lives that had not ended then."""

    def __init__(self, state: FoldState, living: Iterable[Life]) -> None:
        self._state = state
        self._rows = Rows()
        self._lives = Lives(state, self._rows, living)
        self._decisions = Decisions(state, self._rows, self._lives)

    @property
    def unsaved_rows(self) -> int:
        return len(self._rows)

    def take_changes(self) -> Changes:
        """Return the rows that have changed since the last call."""
        self._lives.forget_shapes()
        return self._rows.take()

    def fold(self, entry: Entry) -> None:
        """Fold in any entry but a snapshot."""
        self._rows.at, self._rows.position = entry.at, entry.position
        self._state.events += len(entry.events)
        for event in entry.events:
            if type(event) is Changed:
                self._lives.see(event.object)
            elif type(event) is Answered:
                if event.result == "refused":
                    self._decisions.see_refusal(event)
            elif type(event) is Deleted:
                if life := self._lives.by_uid.get(event.uid):
                    self._lives.delete(life)
            else:
                self._fold_rare(event)

    def adopt(self, snapshot: Entry) -> None:
        """Take a snapshot's word for the state, where the entries before it cannot be read."""
        self._rows.at, self._rows.position = snapshot.at, snapshot.position
        state, unlisted = self._state, set()
        state.era, state.configured = state.era + 1, False
        for event in snapshot.events:
            if isinstance(event, Snapshot):
                state.epoch, state.simulated = event.epoch, event.simulated
                unlisted = set(event.memory.unlisted)
            elif isinstance(event, Changed):
                self._lives.see(event.object)
            elif isinstance(event, Configured):
                self._configure(event.policy)
            elif isinstance(event, Listed) and event.kind == PodGroup.kind:
                state.has_groups = not event.absent
        for kind in self._lives.by_key:
            if kind not in unlisted:
                self._lives.delete_unconfirmed(kind)

    def _fold_rare(self, event: Event) -> None:
        state = self._state
        match event:
            case Decided():
                for command in event.commands:
                    self._decisions.see_command(command)
                for job_state in event.job_states:
                    self._decisions.see_job_state(job_state)
            case Listed():
                if event.kind == PodGroup.kind:
                    state.has_groups = not event.absent
                self._lives.delete_unconfirmed(event.kind)
            case Configured():
                self._configure(event.policy)
            case FoundUnreadable():
                self._rows.note(subject_of(event.kind, event.key), "changed", f"cannot be read: {event.cause}")
            case Announced():
                if state.writer or event.cause:
                    lost = f"; history was lost, as {event.cause}" if event.cause else ""
                    self._rows.note(SCHEDULER, "changed", f"{event.writer} takes over as the scheduler{lost}")
                state.era += event.epoch != state.epoch
                state.epoch, state.writer, state.simulated = event.epoch, event.writer, event.simulated

    def _configure(self, policy: Policy) -> None:
        state, flags = self._state, policy.flags
        if state.configured:
            self._rows.note(SCHEDULER, "changed", policy_state(policy))
        state.configured, state.shadow = True, flags.shadow
        state.resource_flavors = policy.switches.resource_flavors
        state.default_queue, state.scheduler_names = flags.default_queue, flags.scheduler_names
