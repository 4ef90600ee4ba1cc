"""Kubernetes quantities as integers: bytes for memory and storage, thousandths for all else."""

import math
import re
from fractions import Fraction
from functools import lru_cache

UNIT = 1000
"""One core, one GPU or one pod."""

_SUFFIXES: dict[str, Fraction | int] = {
    "n": Fraction(1, 10**9),
    "u": Fraction(1, 10**6),
    "m": Fraction(1, 1000),
    "": 1,
    **{letter: 1000**power for power, letter in enumerate("kMGTPE", 1)},
    **{f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)},
}
_QUANTITY = re.compile(r"([+-]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40}))([eE][+-]?[0-9]{1,3})?(.*)")
_LARGEST = 2**63 - 1  # Kubernetes caps a quantity here too.


@lru_cache(maxsize=1024)
def counts_bytes(resource: str) -> bool:
    """Whether amounts of this resource, or of this quota key, are bytes."""
    name = resource.removeprefix("requests.").removeprefix("limits.")
    return (
        name in ("memory", "storage", "ephemeral-storage")
        or name.startswith(("hugepages-", "memory.deviceclass/"))
        or name.endswith("/requests.storage")
    )


@lru_cache(maxsize=8192, typed=True)
def parse_amount(resource: str, written: str | float) -> int:
    """Read a quantity, rounding up as Kubernetes does. Raises ValueError with the cause."""
    return from_thousandths(resource, parse_thousandths(written))


def from_thousandths(resource: str, thousandths: int) -> int:
    """The amount that so many thousandths of a core, byte or unit come to."""
    return min(-(-thousandths // UNIT) if counts_bytes(resource) else thousandths, _LARGEST)


@lru_cache(maxsize=8192, typed=True)
def parse_thousandths(written: str | float) -> int:
    """A quantity at the API server's precision, for sums that are rounded to bytes only at the end."""
    match = _QUANTITY.fullmatch(str(written).strip())
    if not match:
        raise ValueError(f"{written!r} is not a quantity")
    number, exponent, suffix = match.groups()
    if suffix not in _SUFFIXES or (exponent and suffix):
        raise ValueError(f"{written!r} is not a quantity{_likely_spelling(number, suffix)}")
    value = Fraction(number + (exponent or "")) * _SUFFIXES[suffix]
    if value < 0:
        raise ValueError(f"{written!r} is negative")
    return math.ceil(value * UNIT)


def _likely_spelling(number: str, suffix: str) -> str:
    unit = suffix.strip().upper().removesuffix("B")
    if suffix.strip() in _SUFFIXES and suffix != suffix.strip():
        return f"; did you mean {number}{suffix.strip()}?"
    if not re.fullmatch("[KMGTPE]I?", unit):
        return ""
    binary, decimal = f"{number}{unit[0]}i", number + unit[0].replace("K", "k")
    return f"; did you mean {binary}?" if unit.endswith("I") else f"; did you mean {binary} or {decimal}?"


def to_number(resource: str, amount: int) -> float:
    """Cores, bytes or units, for reports and metrics."""
    if counts_bytes(resource):
        return amount
    return amount // UNIT if amount % UNIT == 0 else amount / UNIT


def to_quantity(resource: str, amount: int) -> str:
    """The exact amount in Kubernetes' notation."""
    if not counts_bytes(resource):
        return str(amount // UNIT) if amount % UNIT == 0 else f"{amount}m"
    for suffix in ("Ei", "Pi", "Ti", "Gi", "Mi", "Ki"):
        if amount and amount % _SUFFIXES[suffix] == 0:
            return f"{amount // _SUFFIXES[suffix]}{suffix}"
    return str(amount)


def format_amount(resource: str, amount: int) -> str:
    """A short amount for people: `1.5`, `290Mi`, `2.76Gi`."""
    if not counts_bytes(resource):
        return _trimmed(amount / UNIT, 3)
    for suffix in ("Ei", "Pi", "Ti", "Gi", "Mi", "Ki"):
        if abs(amount) >= _SUFFIXES[suffix]:
            return _trimmed(float(amount / _SUFFIXES[suffix]), 2) + suffix
    return str(amount)


def _trimmed(number: float, places: int) -> str:
    return f"{number:.{places}f}".rstrip("0").rstrip(".")
