"""A scenario's `Expect` documents: read when it is loaded, and checked against a report."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, TypeAlias, get_args

from ...events.batch import GroupPhase
from ...events.errors import suggest
from ...events.quantity import parse_amount, to_number
from ...events.time import SECOND, Millis, format_duration, parse_duration
from ..manifests import Document, as_text

Entries: TypeAlias = list[Mapping[str, Any]]
Test: TypeAlias = Callable[[Entries], tuple[bool, object]]
"""Whether the matching entries of a report are as expected, and what they show."""

_SLACK = 0.01
_SHOWN = 8
_COMMANDS = ("bind", "evict", "revert-volumes")
_CLAIM_PHASES = ("Pending", "Bound", "Lost")


class _Range(NamedTuple):
    low: float
    high: float

    def holds(self, value: float, slack: float = 0) -> bool:
        return self.low - slack <= value <= self.high + slack


@dataclass(frozen=True)
class Check:
    section: str
    glob: str
    command: str
    tests: tuple[tuple[str, str, Test], ...]
    """Each with its key, and what is expected as it was written."""
    title: str
    place: str


@dataclass(frozen=True)
class Expectation:
    at: Millis
    place: str
    checks: tuple[Check, ...]


def check_expectation(expectation: Expectation, report: Mapping[str, Any]) -> list[str]:
    """Return one line for each way in which the report falls short."""
    failures = []
    for check in expectation.checks:
        found = _matching(check, report)
        for key, wanted, test in check.tests:
            holds, seen = test(found)
            if not holds:
                saw = f"saw {_shown(seen)}" if found or check.command else "nothing has that name"
                when = f"{check.place}: at {format_duration(expectation.at)}"
                failures.append(f"{when}, {check.title}: expected {key} {wanted}, but {saw}")
    return failures


def read_expectation(document: Document) -> Expectation:
    """Read one `Expect` document. Raises BadInput with the line of the key that is wrong."""
    body = document.body
    if body.get("at") is None:
        raise document.error("an Expect needs `at`, the time at which it is checked")
    try:
        at = parse_duration(as_text(body["at"]))
    except ValueError as error:
        raise document.error(f"at: {error}", "at") from None
    if not isinstance(checks := body.get("checks"), list) or not checks:
        raise document.error("an Expect needs a list of `checks`", "checks")
    return Expectation(at, document.place(), tuple(_read_check(document, index) for index in range(len(checks))))


def _read_check(document: Document, index: int) -> Check:
    path = ("checks", index)
    written = document.body["checks"][index]
    subject = next((each for each in _TESTS if isinstance(written, dict) and each in written), None)
    if subject is None:
        hint = suggest(next(iter(written), ""), _TESTS) if isinstance(written, dict) else ""
        raise document.error(f"a check must name one of {', '.join(_TESTS)}{hint}", *path)
    key = subject
    try:
        name = as_text(written[subject])
        command = _one_of(name, _COMMANDS) if subject == "commands" else ""
        glob = as_text(written.get(key := "pods", "*/*")) if command else name
        tests = []
        for key in written:
            if key not in (subject, "pods"):
                tests.append((key, _shown(written[key]), _read_test(subject, key, written[key])))
    except ValueError as error:
        raise document.error(f"{key}: {error}", *path, key) from None
    if not tests:
        raise document.error(f"this check expects nothing; add one of {', '.join(_TESTS[subject])}", *path)
    return Check(
        section=subject.removesuffix("s") + "s",
        glob=glob if subject == "queue" or "/" in glob else f"default/{glob}",
        command=command,
        tests=tuple(tests),
        title=f"{command} commands for {glob}" if command else f"{subject} {glob}",
        place=document.place(*path),
    )


def _read_test(subject: str, key: str, wanted: object) -> Test:
    if key not in _TESTS[subject]:
        hint = suggest(key, _TESTS[subject]) or f"; it may have {', '.join(_TESTS[subject])}"
        raise ValueError(f"unknown in a check of {subject}{hint}")
    return _TESTS[subject][key](wanted)


def _matching(check: Check, report: Mapping[str, Any]) -> Entries:
    section = report[check.section]
    if check.command:
        return [each for each in section if each["type"] == check.command and fnmatchcase(each["pod"], check.glob)]
    return [entry for name, entry in section.items() if fnmatchcase(name, check.glob)]


def _shown(value: object) -> str:
    if isinstance(value, list) and len(value) > _SHOWN:
        return f"{_shown(value[:_SHOWN])} and {len(value) - _SHOWN} more"
    return json.dumps(value, ensure_ascii=False, default=str)


def _number(written: object) -> float:
    try:
        if math.isnan(number := float(as_text(written))):
            raise ValueError
    except (ValueError, OverflowError):
        raise ValueError(f"expected a number or [min, max], found {_shown(written)}") from None
    return number


def _range(written: object, read: Callable[[object], float] = _number) -> _Range:
    if not isinstance(written, list):
        return _Range(read(written), read(written))
    if len(written) != 2 or read(written[0]) > read(written[1]):
        raise ValueError(f"expected [min, max], found {_shown(written)}")
    return _Range(*map(read, written))


def _texts(written: object) -> list[str]:
    if written == []:
        raise ValueError("the list is empty")
    return [as_text(each) for each in (written if isinstance(written, list) else [written])]


def _one_of(word: str, known: tuple[str, ...]) -> str:
    if word not in known:
        raise ValueError(f"{word!r} is not one of {', '.join(known)}{suggest(word, known)}")
    return word


def _count(phase: str | None) -> Callable[[object], Test]:
    def read(written: object) -> Test:
        wanted = _range(written)

        def test(found: Entries) -> tuple[bool, object]:
            count = sum(phase is None or entry["phase"] == phase for entry in found)
            return wanted.holds(count), count

        return test

    return read


def _of_nodes(holds: Callable[[list[str]], bool]) -> Test:
    def test(found: Entries) -> tuple[bool, object]:
        nodes = sorted({entry["node"] for entry in found if entry.get("node")})
        return holds(nodes), nodes

    return test


def _all_under(nodes: list[str], globs: list[str]) -> bool:
    return bool(nodes) and all(any(fnmatchcase(node, glob) for glob in globs) for node in nodes)


def _nodes(written: object) -> Test:
    globs = _texts(written)
    return _of_nodes(lambda nodes: _all_under(nodes, globs))


def _together(written: object) -> Test:
    globs = _texts(written)
    return _of_nodes(lambda nodes: any(_all_under(nodes, [glob]) for glob in globs))


def _distinct_nodes(written: object) -> Test:
    wanted = _range(written)
    return _of_nodes(lambda nodes: wanted.holds(len(nodes)))


def _of_each(field: str, holds: Callable[[Any], bool]) -> Test:
    """Check that some entry matches and that all have the expected field. Only those at fault are shown."""

    def test(found: Entries) -> tuple[bool, object]:
        wrong = [value for entry in found if (value := entry.get(field)) is None or not holds(value)]
        return bool(found) and not wrong, wrong[0] if len(wrong) == 1 else wrong

    return test


def _bound_by(written: object) -> Test:
    limit = parse_duration(as_text(written)) / SECOND
    return _of_each("boundAt", lambda at: at <= limit)


def _bound_after(written: object) -> Test:
    limit = parse_duration(as_text(written)) / SECOND
    return _of_each("boundAt", lambda at: at >= limit)


def _reason(written: object) -> Test:
    part = as_text(written).lower()
    return _of_each("reason", lambda text: part in text.lower())


def _phase(known: tuple[str, ...]) -> Callable[[object], Test]:
    return lambda written: _of_each("phase", [_one_of(each, known) for each in _texts(written)].__contains__)


def _share(written: object) -> Test:
    wanted = _range(written)
    return _of_each("share", lambda share: wanted.holds(share, _SLACK))


def _amounts(field: str) -> Callable[[object], Test]:
    def read(written: object) -> Test:
        wanted = dict(_amount_ranges(written))
        return _of_each(field, lambda seen: all(each.holds(seen.get(name, 0), _SLACK) for name, each in wanted.items()))

    return read


def _amount_ranges(written: object) -> Iterator[tuple[str, _Range]]:
    if not isinstance(written, dict) or not written:
        raise ValueError(f"expected amounts such as {{cpu: 3}}, found {_shown(written)}")
    for name, amount in written.items():
        yield name, _amount_range(name, amount)


def _amount_range(resource: str, written: object) -> _Range:
    return _range(written, lambda bound: to_number(resource, parse_amount(resource, as_text(bound))))


# `commands` comes first, because its checks may also have `pods`.
_TESTS: dict[str, dict[str, Callable[[object], Test]]] = {
    "commands": {"count": _count(None)},
    "pods": {
        "running": _count("Running"),
        "pending": _count("Pending"),
        "succeeded": _count("Succeeded"),
        "failed": _count("Failed"),
        "total": _count(None),
        "nodes": _nodes,
        "together": _together,
        "distinctNodes": _distinct_nodes,
        "boundBy": _bound_by,
        "boundAfter": _bound_after,
        "reason": _reason,
    },
    "job": {"phase": _phase(get_args(GroupPhase)), "reason": _reason},
    "queue": {"share": _share, "allocated": _amounts("allocated"), "deserved": _amounts("deserved")},
    "claim": {"phase": _phase(_CLAIM_PHASES)},
}
