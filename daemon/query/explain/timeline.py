"""What happened to an object, step by step."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import msgspec

from ....events.commands import Command
from ....events.history import SCHEDULER, Fact, Life
from ....events.reasons import Reason
from ....events.time import MINUTE, SECOND, Millis, format_instant
from ....projections.history.words import command_in_words
from ..answers.explanation import Explanation, Moment
from ..figures import counted, has_come, instant, lasting, some_of, waits_for
from ..inquiry import Inquiry
from ..past import LAST, Past, during
from ..scene import Scene

MOST_MOMENTS = 50
_decode_command = msgspec.json.Decoder(Command).decode


class Step(NamedTuple):
    """A moment, with what orders it among those of the same time."""

    at: Millis
    position: int
    kind: str
    text: str


def write_timeline(past: Past, answer: Explanation, steps: Iterable[Step], life: Life) -> None:
    """Put the latest steps into the answer, in order, with what happened to the scheduler itself meanwhile."""
    everything = [*steps, *fact_steps(past, past.facts(SCHEDULER, during(life)))]
    ordered = sorted((step for step in everything if step.at <= past.at), key=lambda step: step[:2])
    answer.timeline = [Moment(at=instant(s.at), kind=s.kind, text=s.text) for s in ordered[-past.most(MOST_MOMENTS) :]]
    answer.earlier_moments = len(ordered) - len(answer.timeline)


async def scene_unless_gone(inquiry: Inquiry, life: Life, answer: Explanation, *more: Step) -> Scene | None:
    """Write the timeline of a queue, a node or a claim, and return the scene. If it is gone, say so instead."""
    past = inquiry.past
    facts = past.facts(answer.subject, during(life))
    how = f": {facts.pop(0).detail}" if facts and facts[0].position == life.position else ""
    write_timeline(past, answer, [*life_steps(past, life, how), *fact_steps(past, facts), *more], life)
    if life.gone is None or not has_come(life.gone, inquiry.at):
        return await inquiry.scene_with(life)
    answer.state = "deleted"
    deleted = f"Deleted at {format_instant(life.gone)}, {lasting(life.gone - life.created)} after it was made."
    answer.reason = f"Vanished {unseen}." if (unseen := past.unseen(life, life.gone)) else deleted
    return None


def fact_steps(past: Past, facts: Sequence[Fact]) -> Iterator[Step]:
    """Yield a step for each fact. What one session did to several pods is one step."""
    for (position, kind), alike in groupby(facts, key=lambda fact: (fact.position, fact.kind)):
        first, *rest = alike
        more = f"; and {len(rest):,} more like it" if rest else ""
        yield Step(first.at, position, kind, _words(past, first) + more)


def _words(past: Past, fact: Fact) -> str:
    if fact.kind == "waiting":
        return f"waits{waits_for(past.describe(msgspec.json.decode(fact.detail, type=Reason)))}"
    if fact.kind in ("reserved", "kept", "refused", "changed"):
        return fact.detail
    command = command_in_words(_decode_command(fact.detail), past.job_name)
    return f"the shadow would {command}" if fact.shadow else command


def life_steps(past: Past, life: Life, how: str) -> Iterator[Step]:
    """Yield the creation and any deletion of an object that is not a pod."""
    yield Step(life.seen, life.position - 1, "created", f"{_beginning(life)}{how}")
    if life.gone is not None:
        unseen = past.unseen(life, life.gone)
        yield Step(life.gone, LAST + 5, "deleted", f"vanished {unseen}" if unseen else "deleted")


def _beginning(life: Life) -> str:
    return "created" if life.seen - life.created < MINUTE else "first seen"


def pod_steps(past: Past, pods: Sequence[Life], *, named: bool = True) -> Iterator[Step]:
    """Yield what happened to these pods. Those that do the same within a second share a step."""
    alike: dict[tuple[int, str, str], list[tuple[Step, Life]]] = {}
    for pod in pods:
        for step in _steps_of(past, pod):
            if step.at <= past.at:
                alike.setdefault((step.at // SECOND, step.kind, step.text), []).append((step, pod))
    for (_, kind, text), some in alike.items():
        step, pod = min(some, key=lambda each: each[0])
        who = "" if not named else f"pod {pod.key} " if len(some) == 1 else f"{counted(len(some), 'pod')} "
        where = f" {some_of(sorted({each.node for _, each in some}))}" if kind == "bound" else ""
        yield step._replace(text=f"{who}{text}{where}")


def _steps_of(past: Past, pod: Life) -> Iterator[Step]:
    def words(noticed: Millis, seen: str, missed: str = "") -> str:
        unseen = past.unseen(pod, noticed)
        return f"{missed or seen} {unseen}" if unseen else seen

    yield Step(pod.seen, pod.position, "created", _beginning(pod))
    if pod.bound is not None and pod.bound >= pod.seen:
        yield Step(pod.bound, pod.placed_by_session or LAST, "bound", "bound to")
    if pod.started is not None and pod.started - (pod.bound or 0) >= SECOND and pod.started > pod.seen:
        yield Step(pod.started, LAST + 1, "started", words(pod.started, "started"))
    if pod.ended is not None and pod.outcome:
        yield Step(pod.ended, LAST + 2, "ended", words(pod.ended, pod.outcome.lower()))
    if pod.leaving is not None and pod.evicted is None and pod.leaving != pod.gone:
        yield Step(pod.leaving, LAST + 3, "deleted", words(pod.leaving, "told to stop, not by Tephra", "told to stop"))
    if pod.gone is not None:
        just_ended = pod.outcome and pod.ended == pod.gone
        position = LAST + 4 if just_ended else pod.gone_position or 0
        yield Step(pod.gone, position, "deleted", words(pod.gone, "gone", "vanished"))
