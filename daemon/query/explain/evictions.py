"""Who took a pod off its node."""

from collections.abc import Sequence

import msgspec

from ....events.commands import Evict
from ....events.history import Life
from ....events.time import Millis, format_instant
from ....events.wording import describe_rule
from ....projections.history.lives import AFTERMATH
from ..answers.explanation import Eviction
from ..figures import counted, has_come, instant
from ..past import MOST_FACTS, Past


def latest_eviction(past: Past, subject: str, positions: range, victims: set[str] | None = None) -> Eviction | None:
    """Return Tephra's latest eviction that took effect, of any pod or of one with these UIDs."""
    for fact in reversed(past.store.facts(subject, positions, past.at, MOST_FACTS, "evicted")):
        command = msgspec.json.decode(fact.detail, type=Evict)
        if fact.shadow or (victims is not None and command.uid not in victims):
            continue
        evicted = past.store.evicted_between(fact.at, fact.at)
        if victim := next((pod for pod in evicted if pod.uid == command.uid), None):
            return _eviction(past, fact.at, command, sum(pod.job == victim.job for pod in evicted) if victim.job else 1)
    return None


def _eviction(past: Past, at: Millis, command: Evict, pods: int) -> Eviction:
    beneficiary = past.job_subject(command.for_job) if command.for_job else ""
    purpose = f" for {beneficiary} of queue {command.for_queue}" if beneficiary else ""
    others = f", and {counted(pods - 1, 'more pod')} of its job," if pods > 1 else ""
    return Eviction(
        subject=f"pod/{command.pod}",
        at=instant(at),
        node=command.node,
        by_tephra=True,
        pods=pods,
        action=command.action,
        rule=command.rule,
        for_job=beneficiary,
        for_queue=command.for_queue,
        text=f"Tephra's {command.action} action evicted pod/{command.pod} from {command.node}{others} at "
        f"{format_instant(at)}{purpose} ({describe_rule(command)})",
    )


def latest_loss(past: Past, pods: Sequence[Life], eviction: Eviction | None) -> Eviction | None:
    """Return what last cost a job pods: `eviction`, which is Tephra's latest, or a removal.

    A controller may answer the loss of one pod by deleting the others, so the first of such a series is told.
    """
    removed = [(left, pod) for pod in pods if (left := _removed_at(past, pod)) is not None]
    if not removed:
        return eviction
    last, last_pod = max(removed, key=lambda each: each[0])
    series_began = max(last - AFTERMATH, last_pod.bound or 0)
    if eviction and eviction.at >= instant(series_began):
        return eviction
    _, first = min((each for each in removed if each[0] >= series_began), key=lambda each: each[0])
    return removal(past, first)


def removal(past: Past, pod: Life) -> Eviction | None:
    """Describe the end of a pod that someone other than Tephra took off its node, or return None."""
    left = _removed_at(past, pod)
    if left is None:
        return None
    nodes = past.store.named("node", pod.node)
    with_node = any(node.gone is not None and 0 <= left - node.gone <= AFTERMATH for node in nodes)
    cause = f"its node {pod.node} was deleted" if with_node else "a user, a controller or a drain deleted it"
    text = f"Tephra did not evict pod/{pod.key}: {cause} at {format_instant(left)}"
    return Eviction(subject=f"pod/{pod.key}", at=instant(left), node=pod.node, by_tephra=False, cause=cause, text=text)


def _removed_at(past: Past, pod: Life) -> Millis | None:
    """Return when a pod was removed. Of one that went in an outage that is unknown, as it may have finished."""
    left = pod.leaving if pod.leaving is not None else pod.gone
    if left is None or left > past.at or not has_come(pod.bound, left) or has_come(pod.evicted, past.at):
        return None
    finished = pod.outcome and has_come(pod.ended, left)
    return None if finished or past.outage_hiding(pod, left) else left
