"""The names that Volcano's scheduler knows, whether or not Tephra has them."""

from ...events.policy import PluginConfig, Policy

VOLCANO_ACTIONS = frozenset(
    {"enqueue", "allocate", "backfill", "preempt", "reclaim", "gangpreempt", "gangreclaim", "shuffle"}
)

VOLCANO_PLUGINS = frozenset(
    {
        "binpack",
        "capacity",
        "cdp",
        "conformance",
        "deviceshare",
        "drf",
        "extender",
        "fairshare",
        "gang",
        "network-topology-aware",
        "nodegroup",
        "nodeorder",
        "numa-aware",
        "overcommit",
        "pdb",
        "predicates",
        "priority",
        "proportion",
        "rescheduling",
        "resource-strategy-fit",
        "resourcequota",
        "sla",
        "task-topology",
        "tdm",
        "usage",
    }
)

# Some begin with `enable` and some with `enabled`. The other spelling does nothing in Volcano, so nor here.
SWITCHES = frozenset(
    {
        "enableBestNode",
        "enableHierarchy",
        "enableJobEnqueued",
        "enableJobOrder",
        "enableJobPipelined",
        "enableJobReady",
        "enableJobStarving",
        "enableNodeOrder",
        "enablePredicate",
        "enablePreemptable",
        "enablePreemptive",
        "enableQueueOrder",
        "enableReclaimable",
        "enableReservedNodes",
        "enableTargetJob",
        "enableTaskOrder",
        "enabledAllocatable",
        "enabledClusterOrder",
        "enabledHyperNodeGradient",
        "enabledHyperNodeOrder",
        "enabledOverused",
        "enabledSubJobOrder",
        "enabledSubJobPipelined",
        "enabledSubJobReady",
        "enabledVictim",
    }
)

DEFAULT_POLICY = Policy(
    actions=("enqueue", "allocate", "backfill"),
    tiers=(
        tuple(map(PluginConfig, ("priority", "gang", "conformance"))),
        tuple(map(PluginConfig, ("overcommit", "drf", "predicates", "proportion", "nodeorder"))),
    ),
)
