"""A volume bind that was given up: the wait against the limit, and who took the room."""

import msgspec

from ....events.commands import RevertVolumes
from ....events.history import Life
from ....events.time import Millis, format_duration, format_instant
from ....events.wording import REVERT_CAUSES
from ..answers import Revert
from ..figures import instant, instant_by, lasting, seconds, some_of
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
    """The pods that got the node before the reverted one got any."""
    own = (pod.bound for pod in past.store.named("pod", command.pod) if pod.uid == command.uid)
    until = min([past.at, *(bound - 1 for bound in own if bound is not None)])
    return past.store.bound_to(command.node, at, until, 3, latest=False)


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
