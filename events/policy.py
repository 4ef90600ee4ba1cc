"""The scheduler's configuration, checked and reduced to what can affect a decision."""

from typing import Any

from .base import Value
from .time import MINUTE, SECOND, Millis

SAMPLE_INTERVAL: Millis = 30 * SECOND


class PluginConfig(Value, frozen=True):
    """Only the switches and arguments that the file sets, under Volcano's spelling."""

    name: str
    switches: dict[str, bool] = {}
    arguments: dict[str, Any] = {}


class Switches(Value, frozen=True, kw_only=True, rename="kebab"):
    """The file's `tephra:` section."""

    pass_stuck_jobs: bool = True
    admit_by_eviction: bool = True
    entitlement_share: bool = True
    whole_gang_eviction: bool = True
    elastic_cluster: bool = False
    max_evictions_per_minute: int | None = None
    paused: bool = False
    learned_run_times: bool = True
    recover_for: Millis = 15 * MINUTE
    stale_gang_after: Millis | None = None
    resource_flavors: dict[str, str] = {}
    """For each resource that queues also count by model, the node label that names the model."""
    usage_half_life: Millis | None = None


class Flags(Value, frozen=True, kw_only=True):
    """The command-line flags that decisions read."""

    scheduler_names: tuple[str, ...] = ("volcano",)
    default_queue: str = "default"
    node_selector: tuple[tuple[str, str], ...] = ()
    """Label pairs; when there are any, only nodes that have one of them are used."""
    priority_classes: bool = True
    storage_capacity: bool = True
    ignored_provisioners: tuple[str, ...] = ()
    shadow: bool = False


class Policy(Value, frozen=True, kw_only=True):
    actions: tuple[str, ...] = ()
    tiers: tuple[tuple[PluginConfig, ...], ...] = ()
    action_arguments: dict[str, dict[str, Any]] = {}
    switches: Switches = Switches()
    flags: Flags = Flags()
    sample_interval: Millis = SAMPLE_INTERVAL
    """How often the nodes' load is measured."""

    def arguments_of(self, plugin: str) -> dict[str, Any] | None:
        """None if no tier has the plugin."""
        config = self.plugin(plugin)
        return None if config is None else config.arguments

    def plugin(self, name: str) -> PluginConfig | None:
        return next((config for tier in self.tiers for config in tier if config.name == name), None)
