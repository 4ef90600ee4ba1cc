"""What the history says of an object, up to the time asked about."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from ...adapters.history import HistoryStore
from ...events.commands import Admit, Command, Evict, RevertVolumes
from ...events.history import SCHEDULER, Fact, FactKind, Life
from ...events.reasons import Reason
from ...events.time import MINUTE, SECOND, Millis, format_duration, format_instant
from ...events.wording import REVERT_CAUSES, describe, describe_command
from ...projections.history import subject_of
from .answers import Eviction, Explanation, Moment, Revert
from .figures import counted, has_come, instant, instant_by, lasting, seconds, some_of, waits_for

_T = TypeVar("_T")

MOST_MOMENTS = 50
_MOST_FACTS = 2000
_LAST = 2**62
ALWAYS = range(_LAST)
_decode_command = msgspec.json.Decoder(Command).decode


class Step(NamedTuple):
    """A moment, with what orders it among those of the same time."""

    at: Millis
    position: int
    kind: str
    text: str


def during(life: Life) -> range:
    return range(life.position, _LAST if life.gone_position is None else life.gone_position + 1)


class Past:
    def __init__(self, store: HistoryStore, at: Millis) -> None:
        self.store = store
        self.at = at

    def facts(self, subject: str, positions: range) -> list[Fact]:
        return self.store.facts(subject, positions, self.at, _MOST_FACTS)

    def latest(self, subject: str, positions: range, kind: FactKind, of: type[_T]) -> tuple[Fact, _T] | None:
        facts = self.store.facts(subject, positions, self.at, 1, kind)
        return (facts[0], msgspec.json.decode(facts[0].detail, type=of)) if facts else None

    def group_of(self, pod: Life) -> Life | None:
        groups = [group for group in self.store.named("group", pod.job) if group.seen <= self.at]
        return next((group for group in groups if not has_come(group.gone, pod.seen - 1)), None)

    def job_subject(self, key: str) -> str:
        groups = self.store.named("group", key)
        return f"job/{key.partition('/')[0]}/{groups[-1].content}" if groups else subject_of("group", key)

    def write_timeline(self, answer: Explanation, steps: Iterable[Step], life: Life) -> None:
        """With what happened to the scheduler itself meanwhile."""
        everything = [*steps, *self.told(self.facts(SCHEDULER, during(life)))]
        ordered = sorted((step for step in everything if step.at <= self.at), key=lambda step: step[:2])
        answer.timeline = [Moment(at=instant(s.at), kind=s.kind, text=s.text) for s in ordered[-MOST_MOMENTS:]]
        answer.earlier_moments = len(ordered) - len(answer.timeline)

    def told(self, facts: Sequence[Fact]) -> Iterator[Step]:
        """What one session did to several pods is one step."""
        for (position, kind), alike in groupby(facts, key=lambda fact: (fact.position, fact.kind)):
            first, *rest = alike
            more = f"; and {len(rest):,} more like it" if rest else ""
            yield Step(first.at, position, kind, self._words(first) + more)

    def _words(self, fact: Fact) -> str:
        if fact.kind == "waiting":
            return f"waits{waits_for(self.describe(msgspec.json.decode(fact.detail, type=Reason)))}"
        if fact.kind in ("reserved", "kept", "refused", "changed"):
            return fact.detail
        command = _decode_command(fact.detail)
        if isinstance(command, Admit):
            command = replace(command, job=self._job_name(command.job))
        elif isinstance(command, Evict):
            command = replace(command, for_job=self._job_name(command.for_job))
        return f"{'the shadow would ' if fact.shadow else ''}{describe_command(command)}"

    def describe(self, reason: Reason) -> str:
        return describe(replace(reason, holder=self._job_name(reason.holder)))

    def _job_name(self, key: str) -> str:
        return self.job_subject(key).partition("/")[2] if key else ""

    def eviction(self, subject: str, positions: range, victims: set[str] | None = None) -> Eviction | None:
        """Tephra's latest that took effect, of any pod or of one with these UIDs."""
        for fact in reversed(self.store.facts(subject, positions, self.at, _MOST_FACTS, "evicted")):
            command = msgspec.json.decode(fact.detail, type=Evict)
            if fact.shadow or (victims is not None and command.uid not in victims):
                continue
            if any(p.uid == command.uid and p.evicted is not None for p in self.store.named("pod", command.pod)):
                return self._eviction(fact.at, command)
        return None

    def _eviction(self, at: Millis, command: Evict) -> Eviction:
        gainer = self.job_subject(command.for_job) if command.for_job else ""
        purpose = f" for {gainer} of queue {command.for_queue}" if gainer else ""
        return Eviction(
            subject=f"pod/{command.pod}",
            at=instant(at),
            node=command.node,
            by_tephra=True,
            action=command.action,
            rule=command.rule,
            for_job=gainer,
            for_queue=command.for_queue,
            text=f"Tephra's {command.action} evicted pod/{command.pod} from {command.node} at "
            f"{format_instant(at)}{purpose} (rule: {command.rule})",
        )

    def removal(self, pod: Life) -> Eviction | None:
        """The end of a pod that was taken off its node, and not by Tephra."""
        left = pod.leaving if pod.leaving is not None else pod.gone
        if left is None or left > self.at or not has_come(pod.bound, left) or has_come(pod.evicted, self.at):
            return None
        if pod.outcome and has_come(pod.ended, left):
            return None
        nodes = self.store.named("node", pod.node)
        with_node = any(node.gone is not None and 0 <= left - node.gone <= 2 * MINUTE for node in nodes)
        by = f"its node {pod.node} was deleted" if with_node else "a user, a controller or a drain deleted it"
        text = f"Tephra did not evict pod/{pod.key}: {by} at {format_instant(left)}"
        return Eviction(subject=f"pod/{pod.key}", at=instant(left), node=pod.node, by_tephra=False, text=text)

    def passers(self, queue: str, since: Millis, job: str) -> list[str]:
        """The other jobs of a queue that were admitted past stuck ones since then."""
        facts = self.store.facts(f"queue/{queue}", ALWAYS, self.at, _MOST_FACTS, "admitted")
        admitted = (msgspec.json.decode(f.detail, type=Admit) for f in facts if f.at >= since and not f.shadow)
        return [each.job for each in admitted if each.how == "past-stuck" and each.job != job]

    def revert(self, subject: str, positions: range) -> Revert | None:
        facts = self.store.facts(subject, positions, self.at, _MOST_FACTS, "reverted")
        if not facts:
            return None
        fact = facts[-1]
        together = [msgspec.json.decode(f.detail, type=RevertVolumes) for f in facts if f.at == fact.at]
        command = min(together, key=lambda each: each.cause == "gang")
        claims = [c for ref in command.claims for c in self.store.named("claim", ref.key) if c.uid == ref.uid]
        bound = [claim.bound for claim in claims if claim.bound is not None and claim.bound <= self.at]
        ready = max(bound) if claims and len(bound) == len(claims) else None
        takers = self._takers(command, fact.at)
        return Revert(
            subject=f"pod/{command.pod}",
            at=instant(fact.at),
            node=command.node,
            cause=command.cause,
            claims=[f"claim/{claim.key}" for claim in command.claims],
            waited=seconds(command.waited),
            limit=seconds(command.limit),
            volume_ready=instant_by(ready, self.at),
            taken_by=[f"pod/{pod.key}" for pod in takers],
            text=_revert_words(command, fact.at, ready, takers, len({each.at for each in facts})),
        )

    def _takers(self, command: RevertVolumes, at: Millis) -> list[Life]:
        """The pods that got the node before the reverted one got any."""
        own = (pod.bound for pod in self.store.named("pod", command.pod) if pod.uid == command.uid)
        until = min([self.at, *(bound - 1 for bound in own if bound is not None)])
        return self.store.bound_to(command.node, at, until, 3, latest=False)


def _revert_words(command: RevertVolumes, at: Millis, ready: Millis | None, takers: list[Life], times: int) -> str:
    claims = " and ".join(f"claim/{claim.key}" for claim in command.claims) or "its gang's volumes"
    waited, limit = format_duration(command.waited), format_duration(command.limit)
    parts = [
        f"pod/{command.pod} held node {command.node} for {waited} of the {limit} limit, waiting for {claims}, "
        f"and let go at {format_instant(at)}: {REVERT_CAUSES[command.cause]}"
    ]
    if ready is not None and ready >= at:
        parts.append(f"The volume was ready {lasting(ready - at)} later")
    if takers:
        delay = (takers[0].bound or at) - at
        first = f"{lasting(delay)} after the revert" if delay else "at once"
        parts.append(f"The room went to {some_of([f'pod/{pod.key}' for pod in takers])} {first}")
    if times > 1:
        parts.append(f"That makes {times} reverts")
    if command.cause == "timeout":
        parts.append("The limit is the predicates plugin's volumebinding.bindTimeoutSeconds")
    return ". ".join(parts)


def life_steps(life: Life, how: str) -> Iterator[Step]:
    """The beginning and the end of anything but a pod."""
    yield Step(life.seen, life.position - 1, "created", f"{_beginning(life)}{how}")
    if life.gone is not None:
        yield Step(life.gone, _LAST + 5, "deleted", "deleted")


def _beginning(life: Life) -> str:
    return "created" if life.seen - life.created < MINUTE else "first seen"


def pod_steps(pods: Sequence[Life], at: Millis, *, named: bool = True) -> Iterator[Step]:
    """Pods that do the same within a second are told together."""
    alike: dict[tuple[int, str, str], list[tuple[Step, Life]]] = {}
    for pod in pods:
        for step in _steps_of(pod):
            if step.at <= at:
                alike.setdefault((step.at // SECOND, step.kind, step.text), []).append((step, pod))
    for (_, kind, text), some in alike.items():
        step, pod = min(some, key=lambda each: each[0])
        who = "" if not named else f"pod {pod.key} " if len(some) == 1 else f"{counted(len(some), 'pod')} "
        where = f" {some_of(sorted({each.node for _, each in some}))}" if kind == "bound" else ""
        yield step._replace(text=f"{who}{text}{where}")


def _steps_of(pod: Life) -> Iterator[Step]:
    yield Step(pod.seen, pod.position, "created", _beginning(pod))
    if pod.bound is not None and pod.bound >= pod.seen:
        yield Step(pod.bound, _LAST, "bound", "bound to")
    if pod.started is not None and pod.started - (pod.bound or 0) >= SECOND and pod.started > pod.seen:
        yield Step(pod.started, _LAST + 1, "started", "started")
    if pod.ended is not None and pod.outcome:
        yield Step(pod.ended, _LAST + 2, "ended", pod.outcome.lower())
    if pod.leaving is not None and pod.evicted is None and pod.leaving != pod.gone:
        yield Step(pod.leaving, _LAST + 3, "deleted", "told to stop, not by Tephra")
    if pod.gone is not None:
        just_ended = pod.outcome and pod.ended == pod.gone
        yield Step(pod.gone, _LAST + 4 if just_ended else pod.gone_position or 0, "deleted", "gone")
