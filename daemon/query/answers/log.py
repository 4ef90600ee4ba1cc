"""Answers about the log itself: its range, its stored messages, and a search for names in it."""

from datetime import datetime
from typing import Literal, TypeAlias

from ....events.log import Message
from . import Answer

Liveness: TypeAlias = Literal["live", "unknown", "ended"]


class LogInfo(Answer, kw_only=True):
    start: datetime
    end: datetime
    """What "now" means: the last entry, or the present unless the log has ended."""
    last_entry: datetime
    liveness: Liveness
    """Only the daemon itself knows that it is `live`."""
    role: Literal["simulated", "shadow", "live"]
    writer: str
    epoch: int
    first_position: int
    last_position: int
    events: int
    bytes: int
    warnings: list[str] = []
    """Damage and lost history."""


class LogExtent(Answer, kw_only=True):
    """The positions that a log keeps, and its size."""

    first: int
    last: int
    bytes: int
    last_of_kind: int | None = None


class LogMessages(Answer, kw_only=True):
    """Messages as they are stored, with their bodies in base64. There are none only at the log's end."""

    messages: list[Message]


class Match(Answer, kw_only=True):
    subject: str
    kind: str
    exact: bool
    """The text is its whole name."""


class Search(Answer, kw_only=True):
    matches: list[Match]
    """Exact matches come first."""
