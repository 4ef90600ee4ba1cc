"""`tephra check-config`."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
import typer

from ...events.policy import Policy
from ...events.time import format_duration
from ..config import load_policy
from ..config.arguments import declaration
from ..config.writer import SWITCH_DURATIONS
from ..scheduler.framework.plugin import Duration
from ..scheduler.registry import ACTIONS, PLUGINS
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

    A setting that would have no effect, such as a misspelt switch, gets a warning with its line. Exits 1 if the
    file uses something that Tephra lacks, since `tephra run` would not start with it, and 2 if it is invalid.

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
    actions = (
        _with_settings(name, policy.action_arguments.get(name, {}), ACTIONS[name].defaults) for name in policy.actions
    )
    lines = [f"actions: {', '.join(actions)}"]
    for number, tier in enumerate(policy.tiers, 1):
        plugins = (
            _with_settings(each.name, each.switches | each.arguments, PLUGINS[each.name].defaults) for each in tier
        )
        lines.append(f"tier {number}: {', '.join(plugins) or 'no plugins'}")
    if switches := msgspec.to_builtins(policy.switches):
        lines.append(f"tephra: {_listed(switches, SWITCH_DURATIONS)}")
    return lines


def _with_settings(name: str, settings: Mapping[str, Any], defaults: Mapping[str, Any]) -> str:
    return f"{name} ({_listed(settings, defaults)})" if settings else name


def _listed(settings: Mapping[str, Any], defaults: Mapping[str, Any]) -> str:
    return " ".join(
        f"{name}={_shown(value, defaults.get(declaration(name, defaults) or ''))}" for name, value in settings.items()
    )


def _shown(value: Any, default: object) -> str:
    if isinstance(default, Duration):
        return "never" if value is None else format_duration(value)
    return msgspec.json.encode(value).decode()
