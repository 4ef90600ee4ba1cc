"""A volume bind that was given up: the wait against the limit, and who took its place."""

import msgspec

from ....events.commands import RevertVolumes
from ....events.history import Life
from ....events.quantity import UNIT
from ....events.resources import PODS, add_up
from ....events.time import Millis, format_duration, format_instant
from ....events.wording import REVERT_CAUSES
from ....projections.history.lives import amounts_in
from ..answers.explanation import Revert
from ..figures import has_come, instant, instant_by, lasting, seconds, some_of
from ..past import MOST_FACTS, Past


def latest_revert(past: Past, subject: str, positions: range) -> Revert | None:
    facts = past.store.facts(subject, positions, past.at, MOST_FACTS, "reverted")
    if not facts:
        return None
    fact = facts[-1]
    together = [msgspec.json.decode(f.detail, type=RevertVolumes) for f in facts if f.at == fact.at]
    command = min(together, key=lambda each: each.cause == "gang")
    claims = [c for ref in command.claims for c in past.store.named("claim", ref.key) if c.uid == ref.uid]
    bound = [claim.bound for claim in claims if claim.bound is not None and claim.bound <= past.at]
    ready = max(bound) if claims and len(bound) == len(claims) else None
    takers = _takers(past, command, fact.at)
    return Revert(
        subject=f"pod/{command.pod}",
        at=instant(fact.at),
        node=command.node,
        cause=command.cause,
        claims=[f"claim/{claim.key}" for claim in command.claims],
        waited=seconds(command.waited),
        limit=seconds(command.limit),
        volume_ready=instant_by(ready, past.at),
        taken_by=[f"pod/{pod.key}" for pod in takers],
        text=_revert_words(command, fact.at, ready, takers, len({each.at for each in facts})),
    )


def _takers(past: Past, command: RevertVolumes, at: Millis) -> list[Life]:
    """Return the newcomers on the node when it first lacked room for the reverted pod, if that pod still waited."""
    own = next((pod for pod in past.store.named("pod", command.pod) if pod.uid == command.uid), None)
    nodes = [node for node in past.store.named("node", command.node) if node.seen <= at]
    if own is None or not nodes:
        return []
    until = min([past.at, *(end - 1 for end in (own.bound, own.gone) if end is not None)])
    capacity, wanted = amounts_in(nodes[-1].content), amounts_in(own.content) | {PODS: UNIT}
    pods = past.store.on_node(command.node, at, until)
    for moment in sorted({pod.bound for pod in pods if pod.bound is not None and pod.bound >= at}):
        present = [pod for pod in pods if has_come(pod.bound, moment) and not has_come(pod.ended, moment)]
        used = add_up(amounts_in(pod.content) | {PODS: UNIT} for pod in present)
        lacking = {name for name, n in wanted.items() if name in capacity and used.get(name, 0) + n > capacity[name]}
        newcomers = (pod for pod in present if not has_come(pod.bound, at - 1))
        if takers := [pod for pod in newcomers if lacking & {PODS, *amounts_in(pod.content)}]:
            return takers
    return []


def _revert_words(command: RevertVolumes, at: Millis, ready: Millis | None, takers: list[Life], times: int) -> str:
    otherwise = "its devices" if command.cause.startswith("devices-") else "its gang"
    claims = " and ".join(f"claim/{claim.key}" for claim in command.claims) or otherwise
    waited, limit = format_duration(command.waited), format_duration(command.limit)
    parts = [
        f"pod/{command.pod} held node {command.node} for {waited} of the {limit} limit, waiting for {claims}, "
        f"and released it at {format_instant(at)}: {REVERT_CAUSES[command.cause]}"
    ]
    if ready is not None and ready >= at:
        parts.append(f"The volume was ready {lasting(ready - at)} later")
    if takers:
        delay = (takers[0].bound or at) - at
        first = f"{lasting(delay)} after the revert" if delay else "at once"
        parts.append(f"Its place went to {some_of([f'pod/{pod.key}' for pod in takers])} {first}")
    if times > 1:
        parts.append(f"That makes {times} reverts")
    if command.cause == "timeout":
        parts.append("The limit is the predicates plugin's volumebinding.bindTimeoutSeconds")
    return ". ".join(parts)
