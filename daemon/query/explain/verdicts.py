"""Sentences that the verdicts on pods and on jobs share."""

from ....events.reasons import Reason
from ....events.time import SECOND
from ..answers import Explanation
from ..figures import lasting, waits_for
from ..past import Past


def causes(answer: Explanation) -> list[str]:
    """What belongs in the verdict, of what went before."""
    found = []
    eviction, revert = answer.eviction, answer.revert
    if eviction and eviction.by_tephra and answer.state != "evicted":
        who = "A pod of it was" if eviction.pods == 1 else f"{eviction.pods:,} of its pods were"
        who = "An earlier pod of this name was" if answer.subject.startswith("pod/") else who
        gainer = f" for {eviction.for_job}" if eviction.for_job else ""
        found.append(f"{who} evicted by {eviction.action}{gainer}.")
    elif eviction and not eviction.by_tephra and eviction.subject != answer.subject:
        found.append(f"It lost {eviction.subject} at {eviction.at:%Y-%m-%dT%H:%M:%SZ}: {eviction.cause}.")
    if revert:
        limit = lasting(round(revert.limit * SECOND))
        why = f"at the {limit} limit" if revert.cause == "timeout" else f"({revert.cause.replace('-', ' ')})"
        taken = f", and {revert.taken_by[0]} took the room" if revert.taken_by else ""
        found.append(f"Its volume bind on {revert.node} was reverted {why}{taken}.")
    if answer.placement and answer.placement.runner_up and answer.state in ("running", "bound"):
        found.append(f"{answer.placement.text[0].upper()}{answer.placement.text[1:]}.")
    return found


def last_reason(past: Past, subject: str, before: int) -> str:
    found = past.latest(subject, range(before), "waiting", Reason)
    return f" At the last it waited{waits_for(past.describe(found[1]))}." if found else ""
