"""What the HyperNode objects say by themselves: who is whose parent, what is wrong, and which names match."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import re2  # type: ignore[import-untyped]

from ..events.batch import HyperNode, Member

# Patterns are Go's, and so RE2's, which matches in linear time whatever they are.
_OPTIONS = re2.Options()
_OPTIONS.log_errors = False
_OPTIONS.never_capture = True


class Wiring(NamedTuple):
    parents: dict[str, str]
    faults: dict[str, str]
    """Cycles and second parents, by HyperNode. With any of them there is no tree."""
    flaws: dict[str, str]
    """Members that select nothing because they cannot be read, by HyperNode."""


def wiring(hypernodes: Mapping[str, HyperNode]) -> Wiring:
    found = Wiring({}, {}, {})
    for name, hypernode in sorted(hypernodes.items()):
        for member in hypernode.members:
            if flaw := _flaw(member):
                found.flaws.setdefault(name, f"HyperNode {name} has {flaw}")
            elif not member.is_node and member.name in hypernodes:
                child, first = member.name, found.parents.setdefault(member.name, name)
                if first != name:
                    found.faults.setdefault(child, f"HyperNode {child} has two parents, {first} and {name}")
    for cycle in _cycles(found.parents):
        found.faults.setdefault(cycle[0], f"HyperNode {cycle[0]} is in a cycle ({', '.join(cycle)})")
    return found


def _flaw(member: Member) -> str:
    if not member.is_node:
        return "" if member.name else "a HyperNode member that is not chosen by exactMatch"
    error = pattern_error(member.pattern) if member.pattern else ""
    return error and f"an invalid pattern ({error})"


def _cycles(parents: Mapping[str, str]) -> list[list[str]]:
    cycles = []
    seen: set[str] = set()
    for name in sorted(parents):
        path = []
        while name in parents and name not in seen:
            seen.add(name)
            path.append(name)
            name = parents[name]
        if name in path:
            cycles.append(sorted(path[path.index(name) :]))
    return cycles


@lru_cache(maxsize=16_384)
def pattern_error(pattern: str) -> str:
    """Why a pattern cannot be used; nothing if it can."""
    try:
        re2.compile(pattern, _OPTIONS)
    except re2.error as error:
        (cause,) = error.args
        return (cause.decode(errors="replace") if isinstance(cause, bytes) else str(cause))[:120]
    return ""


@lru_cache(maxsize=4)
def matcher(patterns: tuple[str, ...]) -> Callable[[str], Sequence[str]]:
    """A function from a name to those of these valid patterns that match some part of it."""
    return lru_cache(maxsize=65_536)(_compile(patterns))


def _compile(patterns: tuple[str, ...]) -> Callable[[str], Sequence[str]]:
    """All at once, so that a name is read once and not once a rack; in halves if that is too much for RE2."""
    if len(patterns) <= 1:
        searches = [(pattern, re2.compile(pattern, _OPTIONS).search) for pattern in patterns]
        return lambda name: [pattern for pattern, search in searches if search(name)]
    together = re2.Set.SearchSet(_OPTIONS)
    try:
        for pattern in patterns:
            together.Add(pattern)
        together.Compile()
    except re2.error:
        half = len(patterns) // 2
        first, second = _compile(patterns[:half]), _compile(patterns[half:])
        return lambda name: [*first(name), *second(name)]
    return lambda name: [patterns[index] for index in together.Match(name) or ()]
