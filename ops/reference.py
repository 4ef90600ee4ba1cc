"""Write docs/reference.md from the code: commands and flags, the configuration, annotations and metrics.

Run `python ops/reference.py` after a change to any of those. A test fails while the page is out of date.
"""

import ast
import inspect
import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
from typer.core import TyperArgument

from tephra.daemon.cli.commands import COMMANDS, Tephra
from tephra.daemon.scheduler.framework.plugin import Duration, OptionalCount
from tephra.daemon.scheduler.registry import ACTIONS, PLUGINS
from tephra.daemon.service import series
from tephra.events import annotations
from tephra.events.policy import Switches
from tephra.events.time import LONGEST, format_duration

PAGE = Path(__file__).resolve().parents[1] / "docs" / "reference.md"
SHARED_FROM = 3
"""An option that this many commands have, with the same words, is listed once."""

_KINDS = {"pod": "Pod", "group": "PodGroup", "queue": "Queue", "node": "Node"}


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (head, *rows))
    return "\n".join((next(lines), "|---" * len(head) + "|", *lines))


def attribute_docstrings(owner: Any) -> dict[str, str]:
    """Return the string under each assignment in a module or a class. Python keeps these only in the source."""
    tree = ast.parse(inspect.getsource(owner))
    found = {}
    for pair in pairwise(tree.body[0].body if inspect.isclass(owner) else tree.body):
        match pair:
            case (
                ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)),
                ast.Expr(value=ast.Constant(value=str(text))),
            ):
                found[name] = " ".join(text.split())
    return found


def options_of(name: str) -> list[tuple[str, str]]:
    """Return each option that the command's `--help` shows, with its text."""
    command = Tephra().get_command(None, name)
    context = command.make_context(name, [], resilient_parsing=True)
    options = (each for each in command.params if not isinstance(each, TyperArgument))
    records = (record for each in options if (record := each.get_help_record(context)))
    return [
        (f"`{flag.strip()}`", " ".join(text.split()))
        for flag, text in records
        if not re.search(r"--(help|version)\b", flag)
    ]


def commands() -> Iterator[str]:
    """The daemon's flags stand together under one heading, which preflight shares."""
    options = {name: options_of(name) for name in COMMANDS if name != "preflight"}
    users: dict[tuple[str, str], list[str]] = {}
    for name, own in options.items():
        for option in own if name != "run" else ():
            users.setdefault(option, []).append(name)
    shared = {option: names for option, names in users.items() if len(names) >= SHARED_FROM}
    yield "## Commands"
    yield "`tephra --help` lists them. A command exits with 1 when a check fails, and with 2 for bad input."
    yield "### Shared options"
    yield table(
        ("Option", "Meaning", "Of"),
        ((*option, ", ".join(names) if len(names) < 8 else "most") for option, names in shared.items()),
    )
    for name in options:
        if own := [each for each in options[name] if name == "run" or each not in shared]:
            yield "### run and preflight" if name == "run" else f"### {name}"
            yield table(("Option", "Meaning"), own)


def as_written(value: Any, is_duration: bool = False) -> str:
    if value in (None, "", [], {}, ()) or isinstance(value, OptionalCount):
        return "none"
    if isinstance(value, Duration) and value == LONGEST:
        return "never"
    return format_duration(value) if is_duration or isinstance(value, Duration) else json.dumps(value).replace('"', "")


def arguments(defaults: Mapping[str, Any]) -> str:
    return ", ".join(f"`{name}` ({as_written(default)})" for name, default in defaults.items())


def configuration() -> Iterator[str]:
    texts = attribute_docstrings(Switches)
    durations = set(re.findall(r"(\w+): Millis", inspect.getsource(Switches)))
    yield "## The `tephra:` section"
    yield "These keys go under `tephra:` in [the configuration](queues.md#the-configuration). They apply on reload."
    rows = (
        (f"`{each.encode_name}`", as_written(getattr(Switches(), each.name), each.name in durations), texts[each.name])
        for each in msgspec.structs.fields(Switches)
    )
    yield table(("Key", "Default", "Meaning"), rows)
    yield "## Plugins and their arguments"
    yield "Defaults are in brackets. Some arguments [have no effect](differences.md#accepted-with-no-effect)."
    yield table(
        ("Plugin", "Does", "Arguments"),
        (
            (f"`{name}`", inspect.getdoc(sys.modules[plugin.__module__]).splitlines()[0], arguments(plugin.defaults))
            for name, plugin in sorted(PLUGINS.items())
            if plugin.__module__.startswith("tephra.")
        ),
    )
    yield table(
        ("Action", "Arguments"),
        ((f"`{name}`", arguments(action.defaults)) for name, action in sorted(ACTIONS.items()) if action.defaults),
    )


def annotation_table() -> Iterator[str]:
    texts = attribute_docstrings(annotations)
    keys = {name: value for name, value in vars(annotations).items() if name.isupper() and isinstance(value, str)}
    yield "## Annotations"
    yield "These are the annotations that enter the log. [Scenarios](scenarios.md#annotations) have more of their own."
    yield table(
        ("Annotation", "On", "Meaning"),
        (
            (
                f"`{key}`",
                ", ".join(_KINDS[kind] for kind, kept in annotations.KEPT.items() if key in kept) or "Pod",
                texts[name],
            )
            for name, key in keys.items()
        ),
    )


def metrics() -> Iterator[str]:
    def rows(described: Mapping[str, series.Series]) -> Iterator[tuple[str, str]]:
        for name, each in described.items():
            labels = "{" + ",".join(each.labels) + "}" if each.labels else ""
            yield f"`{name}{labels}`", each.text

    yield "## Metrics"
    yield "[The daemon](daemon.md#metrics) says where they are served."
    yield table(("Metric", "Meaning"), rows(series.OWN))
    yield table(("After `volcano_`", "Meaning"), rows(series.VOLCANO))


def page() -> str:
    head = ("# Reference", "<!-- Written by ops/reference.py. Change the code, and run that. -->")
    return "\n\n".join((*head, *commands(), *configuration(), *annotation_table(), *metrics())) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
