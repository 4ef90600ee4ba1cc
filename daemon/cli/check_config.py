"""`tephra check-config`."""

from typing import Annotated

import msgspec
import typer

from ...events.policy import Policy
from ..config import load_policy
from .options import Format, Output
from .terminal import Failed, complain, counted, print_json, say, warn


def check_config(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="The bare file, its ConfigMap, a folder with either, or - for stdin.")
    ],
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 on warnings too.")] = False,
    output: Output = Format.TEXT,
) -> None:
    """Check a volcano-scheduler.conf, and show what Tephra makes of it.

    What would have no effect, such as a misspelt switch, gets a warning with its line. Exits 1 if the file
    uses something that Tephra lacks, since `tephra run` would not start with it, and 2 if it is invalid.

    Examples:
      tephra check-config volcano-scheduler.conf
      kubectl -n volcano-system get cm volcano-scheduler-configmap -o yaml | tephra check-config -
    """
    read = load_policy(file)
    warn(read.warnings)
    for remark in read.unsupported:
        complain(f"unsupported: {remark}")
    if output is Format.JSON:
        warnings = [remark._asdict() for remark in read.warnings]
        unsupported = [remark._asdict() for remark in read.unsupported]
        print_json({"policy": read.policy, "warnings": warnings, "unsupported": unsupported})
    else:
        say(*_outline(read.policy))
    if read.unsupported:
        raise Failed("`tephra run` starts with this configuration only if given --allow-unsupported")
    if strict and read.warnings:
        raise Failed(f"{counted(len(read.warnings), 'warning')}, and --strict allows none")
    if output is Format.TEXT:
        say(f"The configuration is valid, with {counted(len(read.warnings), 'warning')}.")


def _outline(policy: Policy) -> list[str]:
    actions = (_with_settings(name, policy.action_arguments.get(name, {})) for name in policy.actions)
    lines = [f"actions: {', '.join(actions)}"]
    for number, tier in enumerate(policy.tiers, 1):
        plugins = (_with_settings(each.name, each.switches | each.arguments) for each in tier)
        lines.append(f"tier {number}: {', '.join(plugins) or 'no plugins'}")
    if switches := msgspec.to_builtins(policy.switches):
        lines.append(f"tephra: {_listed(switches)}")
    return lines


def _with_settings(name: str, settings: dict[str, object]) -> str:
    return f"{name} ({_listed(settings)})" if settings else name


def _listed(settings: dict[str, object]) -> str:
    return " ".join(f"{name}={msgspec.json.encode(value).decode()}" for name, value in settings.items())
