"""From a timeline to the workload that plays it again."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec.structs import replace

from ...adapters.fake.bare_pods import bare_group_name
from ...events.base import Owner
from ...events.batch import PodGroup
from ...events.devices import ResourceClaim
from ...events.objects import AnyObject
from ...events.pods import Pod, Shape, interned
from ...events.resources import PODS, is_quota_key
from ...events.storage import PVC
from ...events.time import Millis
from ...events.workload import (
    BEFOREHAND,
    Apply,
    Behaviour,
    Configure,
    Delete,
    RecordedJob,
    RecordedPod,
    Step,
    Trigger,
    Workload,
)
from .devices import GeneratedClaims
from .estimates import Durations, Estimates
from .lives import GroupLife, Life, PodLife
from .objects import steps_of
from .pods import Context, PodBuilder
from .storage import Provisioning
from .timeline import Timeline

_USUAL_RESTARTS = 2
"""Volcano fails a Job at its third."""
_MOST_STAND_INS = 10_000


def workload_of(timeline: Timeline, estimates: Estimates) -> Workload:
    return Workload(steps=tuple(_Builder(timeline, estimates).steps()), start=timeline.start)


class _Builder:
    def __init__(self, timeline: Timeline, estimates: Estimates) -> None:
        self._timeline = timeline
        self._estimates = estimates
        self._provisioning = Provisioning(timeline, estimates)
        self._flags = timeline.flags
        self._generated = GeneratedClaims(timeline)
        self._users: dict[tuple[str, str], list[PodLife]] = {}
        for life in timeline.pods:
            named = [(PVC.kind, claim.name) for claim in life.first.claims]
            named += ((ResourceClaim.kind, entry.claim) for entry in life.first.resource_claims if not entry.template)
            for kind, name in named:
                self._users.setdefault((kind, f"{life.first.namespace}/{name}"), []).append(life)
        self._ephemeral: dict[str, list[Life[PVC]]] = {}
        self._follow_ups: dict[GroupLife, list[tuple[Trigger, Apply | Delete]]] = {}
        self._context = Context(timeline, estimates, Durations(timeline, estimates), self._ephemeral)

    def steps(self) -> Iterator[Step]:
        timeline = self._timeline
        for life in timeline.others:
            yield from self._steps_of(life)
        yield from self._generated.templates()
        yield from (Configure(at=at - timeline.start, policy=policy) for at, policy in timeline.policies[1:])
        for lives in self._jobs():
            yield self._recorded_job(lives)
        yield from (self._lone_job(life) for life in timeline.pods if life.group is None)

    def _steps_of(self, life: Life[AnyObject]) -> Iterator[Apply | Delete]:
        steps = steps_of(life, self._timeline.start, self._provisioning)
        if not isinstance(claim := life.first, PVC | ResourceClaim):
            return steps
        if isinstance(claim, ResourceClaim) and (owner := self._generated.owner_of(claim)):
            return self._generated.steps_of(life, owner)  # type: ignore[arg-type]
        users = [
            pod
            for pod in self._users.get((claim.kind, claim.key), ())
            if (pod.gone is None or pod.gone >= life.seen) and (life.gone is None or pod.seen <= life.gone)
        ]
        if isinstance(claim, PVC) and claim.owner and any(_brings(pod.first, claim) for pod in users):
            self._ephemeral.setdefault(claim.owner.uid, []).append(life)  # type: ignore[arg-type]
            return (step for step in steps if step.at == BEFOREHAND)
        job = users[0].group if users and len({pod.group for pod in users}) == 1 else None
        return steps if job is None else self._tie_to_job(steps, life, job, users[0])

    def _tie_to_job(
        self, steps: Iterator[Apply | Delete], life: Life[AnyObject], job: GroupLife, user: PodLife
    ) -> Iterator[Apply | Delete]:
        """A claim that one job made on its way, or that went after the job, moves with that job."""
        for index, step in enumerate(steps):
            trigger = None
            if isinstance(step, Delete):
                trigger = _after_end(job, self._timeline.start + step.at)
            elif not index and user.first.owner and job.started is not None and life.seen > job.started:
                trigger = Trigger("started", life.seen - job.started)
            if trigger:
                self._follow_ups.setdefault(job, []).append((trigger, step))
            else:
                yield step

    def _jobs(self) -> list[list[GroupLife]]:
        """Return each group, with those that took its place when an eviction restarted its Job."""
        jobs: list[list[GroupLife]] = []
        fallen: dict[tuple[str, Owner | None], list[GroupLife]] = {}
        for life in self._timeline.groups:
            identity = life.first.key, life.volcano_job
            if (lives := fallen.pop(identity, None)) is None:
                jobs.append(lives := [])
            lives.append(life)
            if life.torn_down:
                fallen[identity] = lives
        return jobs

    def _recorded_job(self, lives: Sequence[GroupLife]) -> RecordedJob:
        first, last = lives[0], lives[-1]
        pods = [pod for life in lives for pod in life.pods]
        arrived = min([first.seen, *(pod.seen for pod in pods)])
        torn_down = frozenset(pod for life in lives if life.torn_down for pod in life.pods)
        recorded_pods = tuple(PodBuilder(self._context, arrived, torn_down).pods(pods)) or self._stand_ins(first)
        specs = [(at, replace(group, phase="Pending")) for life in lives for at, group in life.versions]
        specs = [(at, replace(group, uid="", created=0)) for at, group in specs]
        restarts = len(lives) - 1 if last.torn_down else max(len(lives) - 1, _USUAL_RESTARTS)
        return RecordedJob(
            at=BEFOREHAND if first.opening else arrived - self._timeline.start,
            group=first.first,
            group_creation=Trigger("arrived", first.seen - arrived),
            group_deletion=_deletion(last, arrived),
            revisions=tuple(
                (Trigger("arrived", at - arrived), group)
                for (_, earlier), (at, group) in pairwise(specs)
                if group != earlier
            ),
            pods=recorded_pods,
            follow_ups=tuple(each for life in lives for each in self._follow_ups.get(life, ())),
            restarts=restarts if torn_down else None,
        )

    def _stand_ins(self, life: GroupLife) -> tuple[RecordedPod, ...]:
        group = life.last
        if life.admitted is not None or life.bare or group.owner is None:
            return ()
        self._estimates.note("stand-in-pods", life.name)
        size = min(max(group.min_member, 1), _MOST_STAND_INS)
        wanted = {r: n for r, n in (group.min_resources or {}).items() if r != PODS and not is_quota_key(r)}
        shape = Shape(
            scheduler=self._flags.scheduler_names[0],
            requests={resource: amount // size for resource, amount in sorted(wanted.items()) if amount >= size},
            priority_class=group.priority_class,
        )
        template = Pod(
            name="", uid="", namespace=group.namespace, shape=interned(shape), group=group.name, owner=group.owner
        )
        deletion = None if life.gone is None else Trigger("arrived", life.gone - life.seen)
        pods = [replace(template, name=f"{group.owner.name}-{role}-{n}", role=role) for role, n in _roles(group, size)]
        runtime = self._context.durations.runtime(PodLife([(life.seen, pods[0])], False, group=life), -1)
        recorded = RecordedPod(
            pod=template, behaviour=Behaviour(runtime=runtime), creation=Trigger("admitted"), deletion=deletion
        )
        return tuple(replace(recorded, pod=pod, managed=True, returns=True) for pod in pods)

    def _lone_job(self, life: PodLife) -> RecordedJob:
        (recorded,) = PodBuilder(self._context, life.seen).pods([life])
        recorded_job, pod = (
            RecordedJob(at=BEFOREHAND if life.opening else life.seen - self._timeline.start, pods=(recorded,)),
            recorded.pod,
        )
        if not (life.lone and self._timeline.ours(pod)):
            return recorded_job
        self._estimates.note("lone-pods", pod.key)
        owner = Owner("Pod", pod.name, pod.uid)
        group = PodGroup(
            name=bare_group_name(owner),
            namespace=pod.namespace,
            uid="",
            created=pod.created,
            priority_class=pod.shape.priority_class,
            owner=owner,
            phase="Inqueue",
        )
        recorded = replace(recorded, pod=replace(pod, group=group.name))
        return replace(recorded_job, group=group, group_deletion=Trigger("emptied"), pods=(recorded,))


def _brings(pod: Pod, claim: PVC) -> bool:
    mounted = any(each.ephemeral and each.name == claim.name for each in pod.claims)
    return mounted and claim.owner is not None and claim.owner.uid == pod.uid


def _after_end(life: GroupLife, at: Millis) -> Trigger | None:
    """This moment, counted from the end of a job that had run and was over by then."""
    if life.started is None or not life.pods:
        return None
    gone, over = [pod.gone for pod in life.pods], [pod.over for pod in life.pods]
    for milestone, times in (("emptied", gone), ("ended", over)):
        if all(time is not None and time <= at for time in times):
            return Trigger(milestone, at - max(filter(None, times)))  # type: ignore[arg-type]
    return None


def _deletion(life: GroupLife, arrived: Millis) -> Trigger | None:
    if life.bare and life.pods:
        return Trigger("emptied")
    if life.gone is None:
        unfinished = not life.pods or any(pod.over is None or pod.evicted for pod in life.pods)
        return Trigger("ended") if life.volcano_job and unfinished else None
    if life.torn_down:
        return Trigger("ended")
    if life.finished:
        return Trigger("ended", max(0, life.gone - max(pod.over or life.gone for pod in life.pods)))
    return _after_end(life, life.gone) or Trigger("arrived", life.gone - arrived)


def _roles(group: PodGroup, size: int) -> list[tuple[str, int]]:
    """Return a role and a number for each of the pods that make up the group's minimum."""
    roles = [(role, n) for role, count in group.min_roles.items() for n in range(min(count, size))][:size]
    role = roles[-1][0] if roles else next(iter(group.min_roles), "main")
    taken = sum(each == role for each, _ in roles)
    return roles + [(role, taken + n) for n in range(size - len(roles))]
