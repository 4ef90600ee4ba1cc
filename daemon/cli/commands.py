"""The `tephra` command group.

To add a command, give it a line in `COMMANDS` and a module of its name: `tephra check-config` is `check_config` in
`check_config.py`. That is a function which Typer can read, or a ready `TyperCommand`.
"""

import inspect
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

from ...events.errors import BadInput, require_utf8, suggest
from .terminal import say

COMMANDS = {
    "demo": "Watch a bundled scenario; no cluster needed",
    "simulate": "Schedule manifests on a simulated cluster",
    "fit": "Show which nodes each pending pod fits, and why not the others",
    "snapshot": "Save a live cluster as a scenario to simulate",
    "check-config": "Check a volcano-scheduler.conf",
    "preflight": "Check that a cluster is ready for Tephra",
    "run": "Schedule a cluster",
    "explain": "Explain the state of a pod, job, claim, queue or node",
    "jobs": "List a log's jobs, and why they wait",
    "forecast": "Say when waiting jobs will start",
    "queues": "List a log's queues and their shares",
    "usage": "Add up what each queue used",
    "whatif": "Simulate a log's workload with other settings or nodes",
    "shadow-report": "Compare a shadow's decisions with what really happened",
    "ui": "Browse a log in a web page",
    "events": "Print a log's events",
    "replay": "Recompute a log's decisions, and compare",
    "verify": "Check a log's hash chain",
    "export": "Copy a log, or a window of it",
}

_PATHS = ("FILE", "LOG", "CHANGE")
"""The metavars of the arguments that may name a file."""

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


class Tephra(TyperGroup):
    """Imports a command only when it is asked for, so that none waits for another's libraries."""

    def __init__(self) -> None:
        settings = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
        super().__init__(name="tephra", add_help_option=False, context_settings=settings)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        match args:
            case ["--version" | "version", *_]:
                show_version()
                raise typer.Exit
            case [] | ["help"] | ["-h" | "--help", *_]:
                say(*self.get_help(ctx).splitlines())
                raise typer.Exit
            case ["help", name, *_]:
                args = [name, "--help"]
            case [first, *_] if first.startswith(("--logtostderr", "--scheduler-conf")) and not COMMANDS.keys() & args:
                args = ["run", *args]  # Volcano's chart gives its scheduler's image flags and no command.
            case [first, *_] if first.startswith("-"):
                raise BadInput("a command must come before any option; `tephra --help` lists them", "tephra")
        return super().parse_args(ctx, args)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            hint = suggest(cmd_name, COMMANDS) or "; `tephra --help` lists them"
            raise BadInput(f"no command {cmd_name!r}{hint}", "tephra")
        identifier = cmd_name.replace("-", "_")
        command = getattr(import_module(f".{identifier}", __package__), identifier)
        if isinstance(command, TyperCommand):
            return command
        app = typer.Typer(add_completion=False, rich_markup_mode=None)
        app.command(cmd_name, cls=_PlainCommand, help=verbatim_examples(inspect.getdoc(command) or ""))(command)
        return typer.main.get_command(app)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except typer.TyperException as misuse:
            program = f"tephra {ctx.invoked_subcommand}"
            cause = misuse.format_message().replace("Value error, ", "").rstrip(".")
            raise BadInput(f"{cause}; see `{program} --help`", program) from None

    def get_help(self, ctx: Any) -> str:
        return _OVERVIEW.format(commands="\n".join(f"  {name:<15}{summary}" for name, summary in COMMANDS.items()))


def show_version() -> None:
    from importlib.metadata import version

    from ...events.frames import FORMAT
    from ..scheduler.decide import ENGINE

    say(f"tephra {version('tephra-scheduler')} (engine {ENGINE}, log format {FORMAT})")


class _PlainCommand(TyperCommand):
    """Shows an argument as its metavar is written, without Typer's braces and Python's types."""

    def invoke(self, ctx: Any) -> Any:
        """Refuse an argument that is not UTF-8, unless it is a path, so that no command need expect one."""
        for each in self.params:
            value = ctx.params.get(each.name)
            if not any(word in (each.metavar or "") for word in _PATHS):
                for text in value if isinstance(value, list | tuple) else [value]:
                    if isinstance(text, str):
                        require_utf8(text, ctx.command_path)
        return super().invoke(ctx)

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


def verbatim_examples(help_text: str) -> str:
    """Mark each paragraph that holds indented lines, so that Typer does not wrap it again."""
    paragraphs = help_text.split("\n\n")
    return "\n\n".join(
        f"\b\n{each}" if "\n " in f"\n{each}" and not each.startswith("\b") else each for each in paragraphs
    )
