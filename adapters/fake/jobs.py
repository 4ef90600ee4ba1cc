"""Plays Volcano's Job controller."""

from msgspec.structs import replace

from ...events.base import Owner
from ...events.batch import PodGroup
from ...events.pods import Pod, PodClaim
from ...events.storage import PVC
from ...events.workload import Job, Rule, Task
from .admission import Priorities
from .agenda import Agenda, Ticket
from .pods import Pods
from .report import Ledger
from .store import Store
from .tasks import JOB_NAME, Incident, TaskRun, made_by, min_resources
from .volumes import Volumes

OUTCOMES = {"CompleteJob": "Completed", "AbortJob": "Aborted", "TerminateJob": "Terminated"}
RESTARTS = ("RestartJob", "RestartTask", "RestartPartition", "RestartPod")


def claims_of(job: Job, owner: Owner) -> list[PVC]:
    return [replace(claim, name=f"{owner.name}-{claim.name}", owner=owner) for claim in job.claims]


def template_of(job: Job, task: Task, owner: Owner, group: str) -> Pod:
    """Return what the pods of a task have in common, once their Job has its UID and its PodGroup."""
    pod = task.template
    return replace(
        pod,
        namespace=job.group.namespace,
        group=group,
        role=task.name,
        owner=owner,
        labels=pod.labels | {JOB_NAME: owner.name},
        claims=pod.claims + tuple(PodClaim(claim.name) for claim in claims_of(job, owner)),
    )


class Jobs:
    """Runs the Volcano Jobs that exist. Submitting a Job whose name is taken updates that Job."""

    def __init__(
        self, store: Store, agenda: Agenda, pods: Pods, volumes: Volumes, priorities: Priorities, ledger: Ledger
    ) -> None:
        self.store = store
        self.agenda = agenda
        self.pods = pods
        self.volumes = volumes
        self.priorities = priorities
        self.ledger = ledger
        self.runs: dict[str, JobRun] = {}
        self._by_group: dict[str, JobRun] = {}
        store.watch(PodGroup, self._group_changed)

    def submit(self, spec: Job) -> None:
        if job := self.runs.get(spec.group.key):
            job.update(spec)
        else:
            job = self.runs[spec.group.key] = JobRun(spec, self)
            self._by_group[job.group_key] = job
            job.begin()

    def delete(self, key: str) -> None:
        if job := self.runs.pop(key, None):
            del self._by_group[job.group_key]
            job.delete()

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        group = new or old
        if group and (job := self._by_group.get(group.key)):
            if old and new and new.phase == "Unknown" != old.phase:
                job.notify(Incident("Unknown"))
            job.revisit()


class JobRun:
    """One Job. It notes incidents as they happen, and acts on them together before the instant ends."""

    def __init__(self, spec: Job, jobs: Jobs) -> None:
        self.key, self.namespace = spec.group.key, spec.group.namespace
        self.owner = Owner("Job", spec.group.name, jobs.store.new_uid(spec.group.uid))
        self._spec = spec
        self._jobs = jobs
        self._groups = jobs.store.table(PodGroup)
        older = self._groups.get(self.key)  # Volcano once named the group after the Job alone.
        self._group_name = older.name if older and made_by(older, self.owner) else f"{self.owner.name}-{self.owner.uid}"
        self.group_key = f"{self.namespace}/{self._group_name}"
        self._tasks = {task.name: TaskRun(self, task, jobs.store, jobs.pods) for task in spec.tasks}
        self._retries = spec.retries
        self._restarting = self._over = False
        self._incidents: list[Incident] = []
        self._delayed: dict[tuple[TaskRun | None, int], list[Ticket]] = {}
        self._expiry: Ticket | None = None
        self._next_write: Ticket | None = None
        """Set while a controller that was told to be slow is about to create a pod."""

    def begin(self) -> None:
        for task in self._tasks.values():
            task.adopt()
        if self._spec.outcome:
            self._finish(self._spec.outcome)
            return
        for claim in claims_of(self._spec, self.owner):
            self._jobs.volumes.ensure_claim(claim)
        if self.group_key not in self._groups:
            phase = "Inqueue" if any(task.runs for task in self._tasks.values()) else "Pending"
            self._jobs.store.apply(replace(self._group(), created=self._spec.group.created, phase=phase))
        self.revisit()

    def update(self, spec: Job) -> None:
        self._spec = spec
        if self._over:
            return
        wanted = {task.name: task for task in spec.tasks}
        for name, task in self._tasks.items():
            task.resize(wanted.pop(name, replace(task.spec, replicas=0, min_available=0)))
        for name, added in wanted.items():
            self._tasks[name] = TaskRun(self, added, self._jobs.store, self._jobs.pods)
        if self.group_key in self._groups:
            self._jobs.store.apply(self._group(), ("phase",))
        self.revisit()

    def delete(self) -> None:
        if not self._over:
            self._jobs.ledger.forget_job(self.key)
        self._over = True
        self._jobs.agenda.cancel(self._expiry)
        self._tear_down(keep_finished=False)
        for claim in claims_of(self._spec, self.owner):
            self._jobs.store.remove(PVC.kind, claim.key)

    def notify(self, incident: Incident) -> None:
        if incident.event == "PodRunning":
            if self._delayed:
                self._cancel_delayed((incident.task, incident.replica))
        elif not self._over:
            self._incidents.append(incident)
        self.revisit()

    def revisit(self) -> None:
        self._jobs.agenda.soon(self._sync)

    def _sync(self) -> None:
        self._incidents.reverse()
        while self._incidents:
            self._answer(self._incidents.pop())
        if self._over or (self._restarting and any(task.runs for task in self._tasks.values())):
            return
        self._restarting = False
        group = self._groups.get(self.group_key) or self._jobs.store.apply(self._group())
        if outcome := self._outcome():
            self._finish(outcome)
        elif group.phase != "Pending":
            for task in self._tasks.values():
                if not (task.incomplete and self._may_start(task.spec)):
                    continue
                if delay := task.spec.behaviour.controller_delay:
                    self._next_write = self._next_write or self._jobs.agenda.after(delay, self._create_next_pod, task)
                else:
                    self._create_pods(task)

    def _create_next_pod(self, task: TaskRun) -> None:
        self._next_write = None
        self._create_pods(task, most=1)
        self.revisit()

    def _group(self) -> PodGroup:
        tasks = [(task, self._jobs.priorities.admit(task.template)) for task in self._spec.tasks]
        return replace(
            self._spec.group,
            name=self._group_name,
            uid="",
            created=0,
            owner=self.owner,
            min_resources=min_resources(tasks, self._spec.group.min_member),
        )

    def _may_start(self, task: Task) -> bool:
        ready = (name in self._tasks and self._tasks[name].ready for name in task.depends_on)
        return any(ready) if task.depends_on_any and task.depends_on else all(ready)

    def _create_pods(self, task: TaskRun, most: int | None = None) -> None:
        template = template_of(self._spec, task.spec, self.owner, self._group_name)
        created = task.create_missing(self._jobs.priorities.admit(template), self._jobs.agenda.now, most)
        if task.spec.template.node:
            if created:
                self.revisit()  # They run already, and another task may depend on them.
        elif self._rule_for(Incident("PodPending", task)):
            for index in created:
                self._answer(Incident("PodPending", task, index))

    def _outcome(self) -> str:
        tasks, spec = self._tasks.values(), self._spec
        succeeded = sum(task.phases["Succeeded"] for task in tasks)
        ended = succeeded + sum(task.phases["Failed"] for task in tasks)
        if not ended:
            return ""
        if spec.min_success is not None and succeeded >= spec.min_success:
            return "Completed"
        if ended < sum(task.spec.replicas for task in tasks):
            return ""
        minimums_count = spec.group.min_member >= sum(task.spec.min_available for task in tasks)
        short = minimums_count and any(task.phases["Succeeded"] < task.spec.min_available for task in tasks)
        failed = short or spec.min_success is not None or succeeded < spec.group.min_member
        return "Failed" if failed else "Completed"

    def _rule_for(self, incident: Incident) -> Rule | None:
        for rule in (*(incident.task.spec.rules if incident.task else ()), *self._spec.rules):
            named = incident.event in rule.events or "*" in rule.events
            # Every pod is pending at first, so only a rule with a timeout can mean that event.
            if named and (incident.event != "PodPending" or rule.timeout):
                return rule
            if incident.exit_code and rule.exit_code == incident.exit_code:
                return rule
        return None

    def _answer(self, incident: Incident) -> None:
        if not (rule := self._rule_for(incident)):
            return
        if rule.timeout:
            ticket = self._jobs.agenda.after(rule.timeout, self._act, (rule.action, incident))
            self._delayed.setdefault((incident.task, incident.replica), []).append(ticket)
        else:
            self._act((rule.action, incident))

    def _act(self, order: tuple[str, Incident]) -> None:
        action, incident = order
        if action in OUTCOMES:
            self._finish(OUTCOMES[action])
        elif action in RESTARTS:
            self._retries += 1
            if action == "RestartJob" or not incident.task:
                self._restart()
            else:
                self._restart_part(action, incident.task, incident.replica)
            if self._retries >= self._spec.max_retry:
                self._finish("Failed")
        self.revisit()

    def _restart(self) -> None:
        self._restarting = True
        self._tear_down(keep_finished=False)
        self._jobs.ledger.note_job(self.key, self._spec.group.queue, "Pending")

    def _restart_part(self, action: str, task: TaskRun, replica: int) -> None:
        sizes = {"RestartTask": task.spec.replicas, "RestartPartition": task.spec.partition_size}
        size = sizes.get(action) or 1
        part = range(replica // size * size, (replica // size + 1) * size)
        self._incidents = [each for each in self._incidents if each.task is not task or each.replica not in part]
        for index in part:
            self._cancel_delayed((task, index))
        task.dismiss(part)

    def _finish(self, outcome: str) -> None:
        self._over = True
        self._tear_down(keep_finished=True)
        self._jobs.ledger.note_job(self.key, self._spec.group.queue, "Completed", outcome)
        if self._spec.time_to_live is not None:
            self._expiry = self._jobs.agenda.after(self._spec.time_to_live, self._jobs.delete, self.key)

    def _tear_down(self, keep_finished: bool) -> None:
        for task in self._tasks.values():
            task.dismiss(index for index, run in task.runs.items() if not (keep_finished and run.pod.finished))
        for subject in list(self._delayed):
            self._cancel_delayed(subject)
        self._incidents.clear()
        self._jobs.agenda.cancel(self._next_write)
        self._next_write = None
        self._jobs.store.remove(PodGroup.kind, self.group_key)

    def _cancel_delayed(self, subject: tuple[TaskRun | None, int]) -> None:
        for ticket in self._delayed.pop(subject, ()):
            self._jobs.agenda.cancel(ticket)
