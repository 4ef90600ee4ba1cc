"""From the scheduler's integers to the units of an answer, and to words."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from ...events.cards import VGPU_CORES, VGPU_MEMORY, VGPU_NUMBER
from ...events.quantity import UNIT, counts_bytes, format_amount, to_number
from ...events.resources import CPU, MEMORY, PODS, Amounts
from ...events.time import SECOND, Millis, format_duration
from ...projections.usage import SHARED_GPU, is_gpu
from .answers import Numbers
from .answers.explanation import Fill

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def instant(at: Millis) -> datetime:
    return _EPOCH + timedelta(milliseconds=at)


def instant_by(when: Millis | None, at: Millis) -> datetime | None:
    """Return the instant if it has come by `at`, as an answer tells nothing of later times."""
    return instant(when) if when is not None and when <= at else None


def has_come(when: Millis | None, at: Millis) -> bool:
    return when is not None and when <= at


def seconds(duration: Millis) -> float:
    return max(duration, 0) / SECOND


def lasting(duration: Millis) -> str:
    """Write a duration to the second, or exactly if it is short."""
    return format_duration(max(duration, 0) if duration < 10 * SECOND else duration - duration % SECOND)


def span(duration: float) -> str:
    """Do as `lasting` does, for a duration of an answer, which is in seconds."""
    return lasting(round(duration * SECOND))


def numbers(amounts: Amounts, *, pods: bool = False) -> Numbers:
    names = sorted(amounts, key=scarce_first)
    return {name: to_number(name, amounts[name]) for name in names if pods or name != PODS}


def scarce_first(resource: str) -> tuple[bool, str]:
    return ("/" not in resource and resource != SHARED_GPU, resource)


def worth_showing(resources: Iterable[str]) -> list[str]:
    """Return the resources to draw: GPUs, cpu, memory and then the rest. Shared cards stand for their parts."""
    names = set(resources) - {"", PODS}
    names -= {VGPU_NUMBER, VGPU_MEMORY, VGPU_CORES} if SHARED_GPU in names else set()
    return sorted(names, key=lambda name: (not is_gpu(name), name not in (CPU, MEMORY), name))


def format_number(resource: str, number: float) -> str:
    return format_amount(resource, round(number if counts_bytes(resource) else number * UNIT))


def format_numbers(amounts: Mapping[str, float]) -> str:
    return ", ".join(f"{format_number(name, number)} {name}" for name, number in amounts.items())


def used_of_total(fill: Fill) -> str:
    return f"{format_number(fill.resource, fill.used)} of {format_number(fill.resource, fill.total)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: Sequence[str], total: int | None = None, most: int = 3) -> str:
    """Write the first few names, as in `a, b, c and 12 more`."""
    shown = names[:most]
    rest = (len(names) if total is None else total) - len(shown)
    return ", ".join(shown) + (f" and {rest:,} more" if rest > 0 else "")


def waits_for(why: str) -> str:
    """Return what follows `waits` or `Waiting 5m`, without saying so twice."""
    return why.removeprefix("waiting") if why.startswith("waiting for") else f": {why}"
