"""Stretches in which the cluster went on and the log took nothing, as when the daemon used its fallback log."""

from ...adapters.history import Bookmark, Outage
from ...events.events import WRITER, Announced, Entry, Listed
from ...events.objects import REQUIRED_KINDS
from ...events.time import Millis, format_instant


def note_outage(mark: Bookmark, entry: Entry) -> None:
    """Call it with each entry, before the bookmark moves past it."""
    unsettled = mark.outages[-1] if mark.outages and REQUIRED_KINDS - mark.outages[-1].listed.keys() else None
    if unsettled is None and entry.kind != WRITER:
        return
    for event in entry.events:
        if isinstance(event, Announced) and event.cause and mark.position:
            since = mark.outages.pop().since if unsettled else mark.end
            mark.outages.append(Outage(entry.position, event.cause, since, entry.at))
        elif isinstance(event, Listed) and unsettled:
            unsettled.listed.setdefault(event.kind, entry.at)


def unrecorded(outage: Outage) -> str:
    return f"nothing was recorded between {format_instant(outage.since)} and {format_instant(outage.until)}"


def while_unrecorded(outage: Outage, noticed: Millis) -> str:
    return f"while nothing was recorded, between {format_instant(outage.since)} and {format_instant(noticed)}"
