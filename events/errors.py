"""Failures that are the user's to mend, as opposed to bugs."""

import difflib
from collections.abc import Iterable


class BadInput(Exception):
    """A file, flag or address is wrong. Shown as one line, `PLACE: cause`, with exit status 2."""

    def __init__(self, cause: str, place: str = "") -> None:
        super().__init__(f"{place}: {cause}" if place else cause)
        self.cause = cause
        self.place = place


def suggest(word: str, known: Iterable[str]) -> str:
    """`; did you mean X?` for the nearest known spelling, or nothing when none is near."""
    by_folded = {name.casefold(): name for name in sorted(known)}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=0.7)
    return f"; did you mean {by_folded[nearest[0]]}?" if nearest else ""


def require_utf8(text: str, place: str) -> None:
    """Raise BadInput for an argument or a URL whose bytes were not UTF-8, which neither SQLite nor JSON can hold."""
    try:
        text.encode()
    except UnicodeEncodeError:
        raise BadInput(f"{text[:60]!r} is not UTF-8 text", place) from None
