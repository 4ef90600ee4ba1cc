"""The actions and plugins that a configuration may name. A file in `actions/` or `plugins/` registers itself."""

import importlib
import pkgutil
from types import ModuleType
from typing import TypeVar

from . import actions, plugins
from .framework.action import Action
from .framework.plugin import Plugin

_T = TypeVar("_T", Action, Plugin)


def _discover(package: ModuleType, base: type[_T]) -> dict[str, type[_T]]:
    found = {}
    for file in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        for value in vars(importlib.import_module(file.name)).values():
            if isinstance(value, type) and issubclass(value, base) and "name" in vars(value):
                found[value.name] = value
    return found


ACTIONS = _discover(actions, Action)
PLUGINS = _discover(plugins, Plugin)


def register_plugin(plugin: type[Plugin]) -> None:
    """Add another package's plugin. It cannot replace one of ours, or old logs would replay differently."""
    if PLUGINS.setdefault(plugin.name, plugin) is not plugin:
        raise ValueError(f"there is already a plugin named {plugin.name}")
