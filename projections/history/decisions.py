"""What sessions decided, and the cluster refused, as facts about each object that it concerns."""

from ...events.batch import PodGroup
from ...events.commands import Admit, Bind, BindVolumes, Command, Evict, RevertVolumes
from ...events.events import Answered
from ...events.history import FactKind, FoldState, Life
from ...events.job_state import JobState
from ...events.pods import Pod
from ..jobs import LONE
from .lives import Lives
from .rows import Rows, as_json, subject_of
from .words import hold_in_words


class Decisions:
    def __init__(self, state: FoldState, rows: Rows, lives: Lives) -> None:
        self._state, self._rows, self._lives = state, rows, lives

    def see_command(self, command: Command) -> None:
        if isinstance(command, Admit):
            job = self._lives.by_key[PodGroup.kind].get(command.job)
            unusual = [f"queue/{job.queue}"] if job and command.how not in ("vote", "unchecked") else []
            self._note_command("admitted", command, f"job/{command.job}", *unusual)
            return
        pod, shadow = self._lives.by_uid.get(command.uid), self._state.shadow
        if pod is None:
            return
        self._rows.save(pod)
        if isinstance(command, Bind | BindVolumes):
            self._place(pod, command)
            return
        subjects = [f"pod/{pod.key}", f"node/{command.node}", *([f"job/{pod.job}"] if pod.job else [])]
        if isinstance(command, Evict):
            pod.evicted = None if shadow else self._rows.at
            subjects += [subject_of(PodGroup.kind, command.for_job)] if command.for_job else []
            subjects += (f"queue/{name}" for name in (pod.queue, command.for_queue) if name)
            self._note_command("evicted", command, *dict.fromkeys(subjects))
        elif isinstance(command, RevertVolumes):
            pod.placed_by_session = 0
            self._note_command("reverted", command, *subjects, *(f"claim/{claim.key}" for claim in command.claims))

    def _place(self, pod: Life, command: Bind | BindVolumes) -> None:
        # A pod that held its node got it in the session that made the hold.
        if isinstance(command, BindVolumes) or not pod.placed_by_session or self._state.shadow:
            pod.placed_by_session = self._rows.position
        if job := self._lives.by_key[PodGroup.kind].get(pod.job):
            job.last_state = job.room = ""
            self._rows.save(job)
        subjects = [f"pod/{pod.key}", *([f"job/{pod.job}"] if pod.job else [])]
        if isinstance(command, BindVolumes):
            self._note_command("held", command, *subjects, *(f"claim/{v.claim.key}" for v in command.volumes))
        elif self._state.shadow:
            self._note_command("bound", command, *subjects)

    def see_refusal(self, answer: Answered) -> None:
        life = self._lives.by_uid.get(answer.uid)
        if life is None:
            return
        if answer.type == Evict.type:
            life.evicted = None
        elif answer.type == Bind.type:
            life.placed_by_session = 0
        self._rows.save(life)
        words = f"the {answer.type} of {life.key} is refused: {answer.detail or 'no cause was given'}"
        for subject in (subject_of(life.kind, life.key), *([f"job/{life.job}"] if life.job else [])):
            self._rows.note(subject, "refused", words)

    def see_job_state(self, job_state: JobState) -> None:
        subject = subject_of(PodGroup.kind, job_state.job)
        kind = Pod.kind if job_state.job.endswith(LONE) else PodGroup.kind
        life = self._lives.by_key[kind].get(job_state.job.removesuffix(LONE))
        state, room = "|".join(job_state.reason.kind) if job_state.reason else "", hold_in_words(job_state)
        if job_state.reason and (life is None or state != life.last_state):
            self._rows.note(subject, "waiting", as_json(job_state.reason))
        if life is None:
            return
        if room != life.room:
            lapsed = "its reservation is dropped, as it made no progress for too long"
            ended = lapsed if job_state.lapsed_at == self._rows.at else "the resources held for it are released"
            self._rows.note(subject, "kept" if job_state.nomination else "reserved", room or ended)
        life.last_state, life.room = state, room
        self._rows.save(life)

    def _note_command(self, kind: FactKind, command: Command, *subjects: str) -> None:
        detail = as_json(command)
        for subject in subjects:
            self._rows.note(subject, kind, detail, self._state.shadow)
