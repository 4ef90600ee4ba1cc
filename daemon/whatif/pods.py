"""Turns the recorded pods of a job into pods to play. An evicted pod and its successor of the same name become one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from msgspec.structs import replace

from ...events.annotations import CARDS_ASSIGNED
from ...events.pods import Pod
from ...events.storage import PVC
from ...events.time import Millis
from ...events.workload import Behaviour, RecordedPod, Trigger
from .devices import entries_of
from .estimates import Durations, Estimates
from .lives import Life, PodLife
from .timeline import Timeline


@dataclass(frozen=True)
class Context:
    """What all the pods of a workload are worked out from."""

    timeline: Timeline
    estimates: Estimates
    durations: Durations
    ephemeral: Mapping[str, Sequence[Life[PVC]]]
    """Claims that came and went with a pod, by its UID."""


class PodBuilder:
    """Builds the pods of a job that arrives at `arrived`. Those `torn_down` went only because others were lost."""

    def __init__(self, context: Context, arrived: Millis, torn_down: frozenset[PodLife] = frozenset()) -> None:
        self._context = context
        self._arrived = arrived
        self._torn_down = torn_down

    def pods(self, lives: Sequence[PodLife]) -> Iterator[RecordedPod]:
        """Return the job's pods in the order in which they first appeared."""
        attempts: list[list[PodLife]] = []
        latest: dict[str, list[PodLife]] = {}
        for life in lives:
            earlier = latest.get(life.first.key)
            if earlier and self._interrupted(earlier[-1]):
                earlier.append(life)
            else:
                attempts.append([life])
                latest[life.first.key] = attempts[-1]
        return map(self._recorded_pod, attempts)

    def _interrupted(self, life: PodLife) -> bool:
        return self._context.timeline.ours(life.first) and (life.evicted or life.lost_node or life in self._torn_down)

    def _recorded_pod(self, attempts: Sequence[PodLife]) -> RecordedPod:
        first, last = attempts[0], attempts[-1]
        group, pod = first.group, first.first
        ours = self._context.timeline.ours(pod)
        managed = ours and group is not None and pod.owner is not None and pod.owner == group.volcano_job
        creation = first.trigger if ours and pod.owner and first.trigger and (managed or self._follows(first)) else None
        lifetime, deletion = self._exit(attempts, managed)
        return RecordedPod(
            pod=replace(
                _arriving(first), created=0 if creation else pod.created, resource_claims=entries_of(first, ours)
            ),
            behaviour=self._behaviour(attempts, ends_by_deletion=lifetime is not None and last.ended is None),
            creation=creation or (Trigger("admitted") if managed and not first.opening else self._at(first.seen)),
            managed=managed,
            returns=ours and self._returns(attempts, managed),
            pause=min((_pause(*pair, managed) for pair in pairwise(attempts)), default=0),
            revisions=tuple(self._revisions(first)),
            lifetime=lifetime,
            deletion=deletion,
        )

    @staticmethod
    def _follows(life: PodLife) -> bool:
        """Return whether its controller waited for the group. Volcano makes a bare pod's group after the pod."""
        return bool(life.trigger and life.trigger.after == "started") or not (life.group and life.group.bare)

    def _at(self, at: Millis) -> Trigger:
        return Trigger("arrived", at - self._arrived)

    def _returns(self, attempts: Sequence[PodLife], managed: bool) -> bool:
        last = attempts[-1]
        if last.first.terminating and not self._interrupted(last):
            return False
        if len(attempts) > 1 or managed:
            return True
        if self._interrupted(last) and last.gone is not None:
            return False
        if last.first.owner:
            self._context.estimates.note("returns", last.first.key)
        return last.first.owner is not None

    def _exit(self, attempts: Sequence[PodLife], managed: bool) -> tuple[Millis | None, Trigger | None]:
        """A pod that was deleted after it started gets as long again. One that still waited was given up on."""
        last, group = attempts[-1], attempts[-1].group
        deleted = last.stopping if last.stopping is not None else last.gone
        if self._interrupted(last):
            deleted = group.gone if managed and group and last not in self._torn_down else None
        if deleted is None:
            return None, None
        if (len(attempts) > 1 and last.ended is None) or self._interrupted(last):
            return None, self._at(deleted)
        if last.bound is not None:
            since = last.seen if last.opening and last.first.node else last.bound
            return (
                (deleted - since, None) if len(attempts) == 1 else (None, Trigger("ended", deleted - (last.ended or 0)))
            )
        if group and group.started is not None and group.started <= deleted and last.first.owner:
            return None, Trigger("started", deleted - group.started)
        return None, self._at(deleted)

    def _behaviour(self, attempts: Sequence[PodLife], ends_by_deletion: bool) -> Behaviour:
        first, last = attempts[0], attempts[-1]
        claims = self._context.ephemeral.get(first.first.uid, ())
        return Behaviour(
            runtime=None if ends_by_deletion or first.first.finished else self._runtime(attempts),
            exit_code=int(last.last.phase == "Failed"),
            stop_time=self._stop_time(attempts),
            ephemeral_claims=tuple(_template(life.first) for life in claims),
        )

    def _runtime(self, attempts: Sequence[PodLife]) -> Millis | None:
        context, last = self._context, attempts[-1]
        spans = [
            (context.timeline.end if life.over is None else life.over) - life.bound
            for life in attempts
            if life.bound is not None
        ]
        if last.ended is None or last.bound is None:
            return (
                context.durations.runtime(last, max(spans, default=-1)) if context.timeline.ours(last.first) else None
            )
        if max(spans) > spans[-1]:
            context.estimates.note("runtime-of-longest", last.first.key)
            return max(spans) + 1
        return spans[-1]

    def _stop_time(self, attempts: Sequence[PodLife]) -> Millis:
        context, waited = self._context, -1
        for life in attempts:
            if life.stopping is not None and life.gone is not None:
                return life.gone - life.stopping
            if life.stopping is not None:
                waited = context.timeline.end - life.stopping
        if context.timeline.ours(attempts[0].first):
            context.estimates.note("stop-time", attempts[0].first.key)
        return context.durations.stop_time(attempts[0], waited)

    def _revisions(self, life: PodLife) -> Iterator[tuple[Millis, Pod]]:
        context, ours = self._context, self._context.timeline.ours(life.first)
        placed_by_other = not life.bound_by_us and not (ours and context.timeline.shadow)
        if life.bound is not None and not (life.opening and life.first.node) and placed_by_other:
            context.estimates.note("other-scheduler", life.first.key)
        specs = [(at, _spec(pod, life.last.group, placed_by_other)) for at, pod in life.versions]
        return ((at - life.seen, spec) for (_, earlier), (at, spec) in pairwise(specs) if spec != earlier)


def _arriving(life: PodLife) -> Pod:
    pod = life.first
    # The fake's pods run as soon as they have a node, so pulling the image counts as running.
    starting = pod.node and pod.phase == "Pending" and life.last.phase != "Pending"
    return replace(
        pod,
        group=life.last.group,
        phase="Running" if starting else pod.phase,
        scheduled=life.bound if life.opening and pod.node else None,
    )


def _pause(lost: PodLife, successor: PodLife, managed: bool) -> Millis:
    free = max(lost.gone or 0, successor.allowed if managed else 0)
    return max(0, successor.seen - free)


def _spec(pod: Pod, group: str, with_node: bool) -> Pod:
    """Return the pod without what its kubelet, and unless `with_node` its scheduler, have added."""
    pod = replace(pod, group=group, phase="Pending", scheduled=None, terminating=False)
    pod = replace(pod, resource_claims=(), extended_claim="")
    if with_node:
        return pod
    return replace(pod, node="", annotations={k: v for k, v in pod.annotations.items() if k != CARDS_ASSIGNED})


def _template(claim: PVC) -> PVC:
    unbound = {"volume": "", "bind_completed": False, "selected_node": "", "phase": "Pending"}
    return replace(claim, uid="", created=0, owner=None, **unbound)
