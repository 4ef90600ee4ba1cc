"""Replacements that say nothing of their originals but what decisions read, such as the order that breaks ties."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, groupby
from string import ascii_lowercase

from ...events.devices import Attribute, Device
from ...projections.dra.pools import evaluate

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_FIRST_NUMBER = 70_001
_DOMAIN = "selectors.tephra"


class Aliases:
    """Of one sort of name. Until `settle`, it only takes note of what it is asked for.

    Names are ordered with `ending` after them, as a namespace is in a key.
    """

    def __init__(self, word: str, kept: Iterable[str] = (), ending: str = "") -> None:
        self.originals: set[str] = set()
        self._word = word
        self.kept = frozenset(kept)
        self._ending = ending
        self._aliases: dict[str, str] | None = None

    def __call__(self, name: str) -> str:
        if not name or name in self.kept:
            return name
        if self._aliases is None:
            self.originals.add(name)
            return name
        return self._aliases[name]

    def settle(self) -> None:
        for width in count(len(str(len(self.originals)))):
            self._aliases = dict(self._pairs(width))
            if self.originals.isdisjoint(self._aliases.values()):
                return

    def _pairs(self, width: int) -> Iterator[tuple[str, str]]:
        ordered = sorted(self.originals | self.kept, key=lambda name: name + self._ending)
        runs = [(kept, list(names)) for kept, names in groupby(ordered, self.kept.__contains__)]
        numbers = count(1)
        for index, (kept, names) in enumerate(runs):
            if not kept:
                below = runs[index - 1][1][-1] + self._ending if index else ""
                above = runs[index + 1][1][0] + self._ending if index + 1 < len(runs) else None
                stem = self._stem(below, above)
                yield from ((name, f"{stem}{next(numbers):0{width}}") for name in names)

    def _stem(self, below: str, above: str | None) -> str:
        """Return a beginning that puts a name between two that are kept."""
        plain = f"{self._word}."
        head = below.removesuffix(self._ending)
        leads = ("", *(f"{start}{letter}-" for start in ("", head) for letter in ascii_lowercase + "0"))
        stems = (lead + plain for lead in leads)
        fitting = (stem for stem in stems if below < stem and (above is None or f"{stem}~" < above))
        return next(fitting, f"{head}!{plain}")


class Numbers(Aliases):
    """Whole numbers become others of the same sign and order, for selectors with Gt and Lt."""

    def __init__(self) -> None:
        super().__init__("")

    @staticmethod
    def takes(value: str) -> bool:
        return _INTEGER.fullmatch(value) is not None

    def _pairs(self, width: int) -> Iterator[tuple[str, str]]:
        equals: Sequence[list[str]] = [
            list(spellings) for _, spellings in groupby(sorted(self.originals, key=_by_value), int)
        ]
        first = _FIRST_NUMBER * 10 ** (width - 1)
        for rank, spellings in enumerate(equals):
            sign, number = ("-", first + len(equals) - rank) if int(spellings[0]) < 0 else ("", first + rank)
            yield from ((each, f"{sign}{'0' * zeros}{number}") for zeros, each in enumerate(spellings))


def _by_value(number: str) -> tuple[int, str]:
    return int(number), number


class Selectors:
    """Replaces each device selector, which is a program full of names, by a look-up of what it says of the device.

    Show it every expression before asking for the `answers` of any device.
    """

    def __init__(self) -> None:
        self._names: dict[str, str] = {}

    def __call__(self, expression: str) -> str:
        name = self._names.setdefault(expression, f"s{len(self._names)}")
        return f"device.attributes['{_DOMAIN}'].{name}"

    def answers(self, driver: str, device: Device) -> Iterator[Attribute]:
        """A selector that fails on the device gets no attribute, so that its look-up fails too."""
        for expression, name in self._names.items():
            if not (verdict := evaluate(expression, driver, device)).error:
                yield Attribute(f"{_DOMAIN}/{name}", verdict.matches)
