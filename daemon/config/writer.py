"""A policy as the text of a configuration. It holds only what decisions read, so none of a file's secrets."""

from collections.abc import Mapping
from typing import Any

import msgspec
import yaml

from ...events.policy import SAMPLE_INTERVAL, PluginConfig, Policy
from ..scheduler.framework.plugin import Duration
from ..scheduler.registry import ACTIONS, PLUGINS
from .arguments import declaration

SWITCH_DURATIONS = dict.fromkeys(("recover-for", "stale-gang-after", "usage-half-life"), Duration(0))
"""The keys of the `tephra:` section that are durations, declared as a plugin's arguments are."""


def write_policy(policy: Policy) -> str:
    """`read_policy` gives the same policy back, less its flags."""
    sections = {
        "actions": ", ".join(policy.actions),
        "tiers": [{"plugins": [_plugin(each) for each in tier]} for tier in policy.tiers],
        "configurations": [
            {"name": name, "arguments": _arguments(arguments, ACTIONS[name].defaults)}
            for name, arguments in policy.action_arguments.items()
        ],
        "metrics": policy.sample_interval != SAMPLE_INTERVAL and {"interval": f"{policy.sample_interval}ms"},
        "tephra": _arguments(msgspec.to_builtins(policy.switches), SWITCH_DURATIONS),
    }
    return yaml.safe_dump({key: value for key, value in sections.items() if value}, sort_keys=False)


def _plugin(config: PluginConfig) -> dict[str, Any]:
    arguments = _arguments(config.arguments, PLUGINS[config.name].defaults)
    return {"name": config.name, **config.switches, **({"arguments": arguments} if arguments else {})}


def _arguments(arguments: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _value(value, defaults.get(declaration(name, defaults) or "")) for name, value in arguments.items()}


def _value(value: Any, default: object) -> Any:
    if isinstance(default, Duration):
        return "never" if value is None else f"{value}ms"
    return _arguments(value, default) if isinstance(default, Mapping) else value
