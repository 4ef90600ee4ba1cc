"""What happened in a small run, in words, drawn from its log."""

from collections.abc import Iterator
from typing import NamedTuple

from ...events.batch import PodGroup
from ...events.cluster import Node
from ...events.events import SNAPSHOT, Changed, Decided, Event
from ...events.log import EventLog
from ...events.pods import Pod
from ...events.resources import PODS, format_resources
from ...events.storage import PVC
from ...events.time import Millis
from ...events.wording import describe, describe_command
from ...projections.cache import Cache
from ...projections.history.words import job_name
from ..replay import walk


class Moment(NamedTuple):
    at: Millis
    """From the start."""
    text: str


async def timeline(log: EventLog, start: Millis) -> list[Moment]:
    moments: list[Moment] = []
    names: dict[str, str] = {}
    async for cache, entry in walk(log):
        for event in entry.events if entry.kind != SNAPSHOT else ():
            if isinstance(event, Changed) and isinstance(group := event.object, PodGroup):
                names[group.key] = f"{group.namespace}/{job_name(group)}"
            moments += (Moment(entry.at - start, _shortened(text, names)) for text in _tell(cache, event))
    return moments


def _tell(before: Cache, event: Event) -> Iterator[str]:
    if isinstance(event, Decided):
        yield from map(describe_command, event.commands)
        for job_state in event.job_states:
            earlier = before.jobs[job_state.job].state.reason
            if job_state.reason and (earlier is None or earlier.kind != job_state.reason.kind):
                yield f"job {job_state.job} waits: {describe(job_state.reason)}"
    elif isinstance(event, Changed):
        new = event.object
        old = before.objects[new.kind].get(new.key)
        match old, new:
            case None, Node():
                offered = {resource: amount for resource, amount in new.allocatable.items() if amount}
                offered.pop(PODS, None)
                yield f"node {new.name} joins with {format_resources(offered)}"
            case None, PodGroup():
                yield f"job {new.key} arrives in queue {new.queue or before.policy.flags.default_queue}"
            case PVC(bound=False), PVC(bound=True):
                yield f"claim {new.key} gets its volume"
            case Pod(finished=False), Pod(finished=True):
                yield f"pod {new.key} ends"


def _shortened(text: str, names: dict[str, str]) -> str:
    """Jobs by the names that they were submitted under, and everything without the one namespace."""
    for group, job in names.items():
        text = text.replace(group, job)
    return text.replace("default/", "")
