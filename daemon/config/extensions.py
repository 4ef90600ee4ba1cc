"""Plugins from other packages, through the entry-point group `tephra.plugins`."""

from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

from ...events.errors import BadInput
from ...events.policy import Policy
from ...projections.plugins import PluginProjections, Projection
from ..scheduler.framework.hooks import check
from ..scheduler.framework.plugin import Plugin
from ..scheduler.registry import PLUGINS, register_plugin

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "tephra.plugins"


def find_plugin(name: str) -> type[Plugin] | None:
    """Other packages are looked at only for a name that is not built in, and only that one is imported."""
    if name not in PLUGINS and name in _installed():
        register_plugin(_load(_installed()[name]))
    return PLUGINS.get(name)


def plugin_names() -> Iterable[str]:
    return {*PLUGINS, *_installed()}


def load_plugins(policy: Policy) -> list[str]:
    """Load the plugins of a recorded policy, and return the names of those that are not installed."""
    return [config.name for tier in policy.tiers for config in tier if find_plugin(config.name) is None]


@cache
def _installed() -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group=GROUP)}


def _load(entry: "EntryPoint") -> type[Plugin]:
    try:
        plugin = entry.load()
    except Exception as error:
        raise BadInput(f"the plugin {entry.name} cannot be loaded: {error!r}", entry.value) from error
    if not (isinstance(plugin, type) and issubclass(plugin, Plugin) and vars(plugin).get("name") == entry.name):
        raise BadInput(f"expected a subclass of Plugin whose name is {entry.name!r}", entry.value)
    projection = plugin.projection or Projection
    if not (isinstance(projection, type) and issubclass(projection, Projection)):
        raise BadInput(f"the projection of the plugin {entry.name} must be a subclass of Projection", entry.value)
    try:
        check(plugin)
    except TypeError as error:
        raise BadInput(f"the plugin {entry.name} cannot be used: {error}", entry.value) from error
    return plugin


def _projection_of(name: str) -> type[Projection] | None:
    plugin = find_plugin(name)
    return plugin.projection if plugin else None


PluginProjections.find_with(_projection_of)
