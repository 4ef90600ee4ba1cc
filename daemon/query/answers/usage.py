"""Answers about the resource-hours that were used in a period."""

from datetime import datetime

from . import Answer, Numbers


class UsageRow(Answer, kw_only=True):
    """Core-hours, byte-hours or unit-hours. `borrowed` and `lost` are parts of `used`."""

    queue: str
    namespace: str
    model: str = ""
    label: str = ""
    resource: str
    used: float
    borrowed: float
    lost: float
    """Used by pods that Tephra then evicted."""


class UsageGroup(Answer, kw_only=True):
    """The hours of one group, by resource. Only the fields that it is grouped by are set."""

    name: str
    queue: str = ""
    namespace: str = ""
    model: str = ""
    label: str = ""
    depth: int = 0
    gpu_hours: float
    """Whole GPUs, parts of shared cards and devices together."""
    used: Numbers
    borrowed: Numbers
    lost: Numbers


class Usage(Answer, kw_only=True):
    since: datetime
    until: datetime
    """The period that is covered, which `notes` explain if it is not the one asked for."""
    rows: list[UsageRow]
    """Each hour is in exactly one row."""
    groups: list[UsageGroup] = []
    """By queue alone they form a tree, and each includes the queues beneath it."""
    total: UsageGroup | None = None
    notes: list[str] = []
