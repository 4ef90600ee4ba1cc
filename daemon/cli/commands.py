"""The table of commands. `tephra check-config` is the function `check_config` of `check_config.py`."""

import inspect
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import typer
from typer.core import TyperArgument, TyperCommand

from ...events.errors import BadInput, suggest
from .terminal import say

COMMANDS = {
    "demo": "Watch a bundled scenario play out; no cluster needed",
    "simulate": "Play manifests on a fake cluster, in virtual time",
    "fit": "Show which nodes each pending pod fits, and why not the others",
    "snapshot": "Write a live cluster as a scenario",
    "check-config": "Check a volcano-scheduler.conf",
    "preflight": "Check that a cluster is ready for Tephra",
    "run": "Schedule a cluster",
    "explain": "Say why a pod, job, claim, queue or node is as it is",
    "jobs": "List a log's jobs, and why they wait",
    "queues": "List a log's queues and their shares",
    "usage": "Add up what each queue used",
    "whatif": "Play a log's workload again under a change",
    "shadow-report": "Compare a shadow's decisions with what really happened",
    "ui": "Browse a log in a web page",
    "events": "Print a log's events",
    "replay": "Decide a log's sessions again, and compare",
    "verify": "Check a log's hash chain",
    "export": "Copy a log, or a window of it",
}

_OVERVIEW = """\
Usage: tephra COMMAND [ARGS]...

  A Kubernetes batch scheduler that can answer for everything it does.

Commands:
{commands}

Options:
  --version   Show the version and exit.
  -h, --help  Show this message and exit; after a command, that command's.

Start with:
  tephra demo

Exit status: 0; 1 when a check fails or a replay diverges; 2 for bad input."""


def dispatch(arguments: list[str]) -> None:
    match arguments:
        case [] | ["-h" | "--help", *_] | ["help"]:
            _show_overview()
        case ["--version" | "version", *_]:
            _show_version()
        case ["help", name, *_]:
            dispatch([name, "--help"])
        case [name, *rest] if name in COMMANDS and _exists(name):
            _invoke(name, rest)
        case [name, *_]:
            hint = suggest(name, filter(_exists, COMMANDS)) or "; `tephra --help` lists them"
            what = "a command must come before any option" if name[:1] == "-" else f"no command {name!r}"
            raise BadInput(what + hint, "tephra")


def _identifier(name: str) -> str:
    return name.replace("-", "_")


def _exists(name: str) -> bool:
    return find_spec(f".{_identifier(name)}", __package__) is not None


def _show_overview() -> None:
    listed = [f"  {name:<15}{summary}" for name, summary in COMMANDS.items() if _exists(name)]
    say(*_OVERVIEW.format(commands="\n".join(listed)).splitlines())


def _show_version() -> None:
    from importlib.metadata import version

    from ...events.frames import FORMAT
    from ..scheduler.decide import ENGINE

    say(f"tephra {version('tephra-scheduler')} (engine {ENGINE}, log format {FORMAT})")


def _invoke(name: str, arguments: list[str]) -> None:
    module = import_module(f".{_identifier(name)}", __package__)
    command = getattr(module, _identifier(name))
    if inspect.isfunction(command):
        _invoke_with_typer(command, arguments, f"tephra {name}")
    else:
        command.main(arguments, prog_name=f"tephra {name}")


class _PlainCommand(TyperCommand):
    """Shows an argument as its metavar is written, without Typer's braces and Python's types."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(name for name, _ in self._arguments())]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        options = (each for each in self.get_params(ctx) if not isinstance(each, TyperArgument))
        sections = {
            "Arguments": self._arguments(),
            "Options": [record for each in options if (record := each.get_help_record(ctx))],
        }
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)

    def _arguments(self) -> list[tuple[str, str]]:
        return [(each.metavar or "", each.help or "") for each in self.params if isinstance(each, TyperArgument)]


def _invoke_with_typer(command: Callable[..., object], arguments: list[str], program: str) -> None:
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    settings = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
    app.command(cls=_PlainCommand, help=_help_of(command), context_settings=settings)(command)
    try:
        status = typer.main.get_command(app).main(arguments, prog_name=program, standalone_mode=False)
    except typer.TyperException as misuse:
        cause = misuse.format_message().replace("Value error, ", "").rstrip(".")
        raise BadInput(f"{cause}; see `{program} --help`", program) from None
    sys.exit(status)


def _help_of(command: Callable[..., object]) -> str:
    """Its docstring, with the paragraphs that hold indented lines marked as not to be rewrapped."""
    paragraphs = (inspect.getdoc(command) or "").split("\n\n")
    return "\n\n".join(
        f"\b\n{each}" if "\n " in f"\n{each}" and not each.startswith("\b") else each for each in paragraphs
    )
