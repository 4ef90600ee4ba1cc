"""The file's sections, from text to policy."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from ...adapters.manifests import Document, as_bool, as_text, parse_documents, read_text
from ...adapters.manifests.files import display_name
from ...adapters.manifests.scheduler_conf import KEY, configuration_file, configuration_key, holds_configuration
from ...events.errors import BadInput, suggest
from ...events.policy import PluginConfig, Policy, Switches
from ...events.time import parse_duration
from ..scheduler.framework.plugin import Plugin
from ..scheduler.registry import ACTIONS
from .arguments import as_count, as_duration, read_arguments
from .extensions import find_plugin, plugin_names
from .metrics import MetricsSource, read_interval, read_source
from .remarks import Remark, Remarks, Setting
from .volcano import SWITCHES, VOLCANO_ACTIONS, VOLCANO_PLUGINS

_SECTIONS = ("actions", "tiers", "configurations", "metrics", "tephra")


@dataclass(frozen=True)
class Configuration:
    policy: Policy
    warnings: tuple[Remark, ...] = ()
    """What has no effect, in Volcano as here."""
    unsupported: tuple[Remark, ...] = ()
    """What has an effect in Volcano, and none here."""
    metrics: MetricsSource | None = None
    """Where to measure the nodes' load, if a plugin reads it."""


def load_policy(path: str) -> Configuration:
    """Read a file, a folder that holds one, or standard input for `-`. Raises BadInput."""
    file = configuration_file(path)
    return read_policy(read_text(file), display_name(file))


def read_policy(text: str, file: str, first_line: int = 1) -> Configuration:
    """Read the bare configuration, or manifests among which is its ConfigMap. Raises BadInput."""
    document = _unwrapped(list(parse_documents(text, file, first_line)), f"{file}:{first_line}")
    remarks = Remarks()
    root = Setting(document.body, document, remarks)
    root.expect_only(_SECTIONS)
    actions = _actions(root)
    policy = Policy(
        actions=actions,
        tiers=tuple(_tier(tier) for tier in root["tiers"].items()),
        action_arguments=_action_arguments(root["configurations"], actions),
        switches=_own_switches(root["tephra"]),
    )
    source = None
    if policy.arguments_of("usage") is not None:
        source = read_source(root["metrics"])
        policy = msgspec.structs.replace(policy, sample_interval=read_interval(root["metrics"]))
        if not root["metrics"]["type"].value:
            root["tiers"].warn("usage has nothing to go by in a live cluster until `metrics` has a type")
    elif root["metrics"].value:
        root["metrics"].warn("metrics has no effect without the usage plugin")
    return Configuration(policy, _by_line(remarks.warnings), _by_line(remarks.unsupported), source)


def _unwrapped(documents: list[Document], place: str) -> Document:
    candidates = [each for each in documents if "kind" not in each.body or holds_configuration(each)]
    if not documents:
        raise BadInput("the configuration is empty; it needs at least `actions`", place)
    if not candidates:
        raise documents[0].error(f"expected a scheduler configuration, or a ConfigMap with the key {KEY}")
    document, *others = candidates
    if others:
        raise others[0].error(f"a second scheduler configuration; the first is at {document.place()}")
    if "kind" not in document.body:
        return document
    key = configuration_key(document.body["data"]) or KEY
    text = Setting(document.body, document, Remarks())["data"][key].read(as_text)
    file, line = document.embedded("data", key)
    return _unwrapped(list(parse_documents(text, file, line)), f"{file}:{line}")


def _actions(root: Setting) -> tuple[str, ...]:
    written = root["actions"]
    if not isinstance(written.value, str):
        near = [key for key in root.mapping() if key != "actions" and suggest(key, ["actions"])]
        if near:
            raise root[near[0]].error(f"unknown key {near[0]}; did you mean actions?")
        raise written.error('actions must be one string, such as "enqueue, allocate, backfill"')
    names = [name.strip() for name in written.value.split(",")]
    for name in names:
        if not name:
            raise written.error("actions has an empty name; look for a stray comma")
        if name in VOLCANO_ACTIONS and name not in ACTIONS:
            written.lacks(f"the action {name}")
        elif name not in ACTIONS:
            raise written.error(f"unknown action {name}{suggest(name, {*ACTIONS, *VOLCANO_ACTIONS})}")
    return tuple(name for name in names if name in ACTIONS)


def _tier(tier: Setting) -> tuple[PluginConfig, ...]:
    tier.expect_only(["plugins"])
    plugins = tuple(config for entry in tier["plugins"].items() if (config := _plugin(entry)))
    hierarchical_drf = any(each.name == "drf" and each.switches.get("enableHierarchy") for each in plugins)
    if hierarchical_drf and any(each.name == "proportion" for each in plugins):
        raise tier.error("proportion and drf with enableHierarchy cannot be in the same tier")
    return plugins


def _plugin(entry: Setting) -> PluginConfig | None:
    name = _name(entry, "plugin")
    plugin = find_plugin(name)
    if plugin is None:
        if name in VOLCANO_PLUGINS:
            entry["name"].lacks(f"the plugin {name}")
        else:
            hint = suggest(name, {*plugin_names(), *VOLCANO_PLUGINS})
            entry["name"].warn(f"unknown plugin {name} has no effect{hint}")
        return None
    entry.expect_only({"name", "arguments", *SWITCHES}, "switch")
    switches = {key: entry[key].read(as_bool) for key in sorted(SWITCHES) if entry[key].value is not None}
    return PluginConfig(name, switches, _plugin_arguments(plugin, entry["arguments"]))


def _plugin_arguments(plugin: type[Plugin], written: Setting) -> dict[str, Any]:
    arguments = read_arguments(written, plugin.defaults, plugin.name)
    for name, cause in plugin.check(arguments):
        raise written[name].error(f"{name}: {cause}")
    for name in plugin.unsupported(arguments):
        written[name].lacks(f"{name} of the plugin {plugin.name}")
    return arguments


def _action_arguments(section: Setting, actions: tuple[str, ...]) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for entry in section.items():
        name = _name(entry, "configuration")
        entry.expect_only(["name", "arguments"])
        if name in found:
            entry["name"].warn(f"only the first configuration of {name} has an effect")
        elif name in actions:
            found[name] = read_arguments(entry["arguments"], ACTIONS[name].defaults, name)
        else:
            hint = "" if name in VOLCANO_ACTIONS else suggest(name, actions)
            entry["name"].warn(f"{name} is not among the actions, so its configuration has no effect{hint}")
    return {name: arguments for name, arguments in sorted(found.items()) if arguments}


def _name(entry: Setting, what: str) -> str:
    if not isinstance(entry.value, Mapping) or entry["name"].value is None:
        raise entry.error(f"a {what} must be written as `- name: NAME`")
    return entry["name"].read(as_text)


def _own_switches(section: Setting) -> Switches:
    fields = {field.encode_name: field for field in msgspec.structs.fields(Switches)}
    section.expect_only(fields, "switch")
    readers = {
        "resource-flavors": _as_flavors,
        "usage-half-life": _as_half_life,
        "max-evictions-per-minute": _as_limit,
        "stale-gang-after": as_duration,
        "recover-for": lambda value: parse_duration(as_text(value)),
    }
    values: dict[str, Any] = {
        field.name: section[key].read(readers.get(key, as_bool))
        for key, field in fields.items()
        if section[key].value is not None
    }
    return Switches(**values)


def _as_flavors(value: object) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise ValueError("it must give a node label for each resource, as in {nvidia.com/gpu: nvidia.com/gpu.product}")
    for resource, label in value.items():
        if "/" not in resource:
            raise ValueError(f"{resource} is not an extended resource, such as nvidia.com/gpu")
        if not (isinstance(label, str) and label):
            raise ValueError(f"{resource} needs the name of a node label")
    return dict(sorted(value.items()))


def _as_half_life(value: object) -> int:
    if not (half_life := parse_duration(as_text(value))):
        raise ValueError("it must be longer than 0; leave it out to remember no usage")
    return half_life


def _as_limit(value: object) -> int:
    if (limit := as_count(value)) < 0:
        raise ValueError("it cannot be negative; leave it out for no limit")
    return limit


def _by_line(remarks: Iterable[Remark]) -> tuple[Remark, ...]:
    return tuple(sorted(remarks, key=lambda remark: int(remark.place.rpartition(":")[2])))
