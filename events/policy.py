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
    """Admit jobs that can run past admitted jobs that cannot be placed."""
    admit_by_eviction: bool = True
    """Admit a job whose resources are held by pods that it may evict."""
    entitlement_share: bool = True
    """Measure a share against the queue's part by weight, and lend what no queue can use within its share."""
    whole_gang_eviction: bool = True
    """Never leave a gang below its minimum, and go on to the next tier when one offers too few victims."""
    elastic_cluster: bool = False
    """Admit up to the queues' capability whatever nodes exist, for autoscaled clusters."""
    max_evictions_per_minute: int | None = None
    """The most pods to evict in a minute."""
    paused: bool = False
    """Issue no command at all. Changes are still recorded."""
    learned_run_times: bool = True
    """Predict a job's run time from similar jobs. Otherwise only declared times count."""
    recover_for: Millis = 15 * MINUTE
    """How long a gang that lost a node keeps its other nodes. 0 turns that off."""
    stale_gang_after: Millis | None = None
    """Evict the rest of a gang that has been below its minimum for this long."""
    resource_flavors: dict[str, str] = {}
    """For each resource that queues also count by model, the node label that names the model."""
    usage_half_life: Millis | None = None
    """Order queues by their past use too, which fades with this half-life."""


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
