"""Racks, spines and jobs with a topology. Every node has eight GPUs, and every pod takes a whole node."""

from tests.support.world import config, job, manifest, node, task

PLUGIN = "network-topology-aware"


def topology_config(actions="enqueue, allocate, backfill", network=PLUGIN, **options):
    return config(actions, ["priority", "gang"], ["predicates", "proportion", network], **options)


def hypernode(name, tier, *, nodes=(), children=(), patterns=(), tier_name=""):
    def member(kind, selector):
        return {"type": kind, "selector": selector}

    members = [
        *(member("Node", {"exactMatch": {"name": each}}) for each in nodes),
        *(member("Node", {"regexMatch": {"pattern": each}}) for each in patterns),
        *(member("HyperNode", {"exactMatch": {"name": each}}) for each in children),
    ]
    spec = {"tier": tier, "tierName": tier_name, "members": members}
    return manifest("topology.volcano.sh/v1alpha1", "HyperNode", name, spec=spec)


def racks(**sizes):
    """`racks(a=2)` is HyperNode `a` with the nodes `a-0` and `a-1`."""
    return [
        [
            hypernode(name, 1, patterns=[f"^{name}-"], tier_name="rack"),
            *(node(f"{name}-{index}", gpus=8) for index in range(size)),
        ]
        for name, size in sizes.items()
    ]


def within(tier, mode="hard"):
    return {"mode": mode, "highestTierName" if isinstance(tier, str) else "highestTierAllowed": tier}


def training(name, pods, topology=None, *, partitions=None, least=None, **options):
    """`partitions` is the size of each, how many are required, and their topology."""
    workers = task("w", pods=pods, gpus=8) | ({"minAvailable": least} if least else {})
    if partitions:
        size, required, own = partitions
        policy = {"totalPartitions": pods // size, "partitionSize": size, "minPartitions": required}
        workers["partitionPolicy"] = policy | ({"networkTopology": own} if own else {})
    return job(name, tasks=[workers], spec={"networkTopology": topology} if topology else {}, **options)


def racks_of(world, name):
    return "".join(each.partition("-")[0] for each in world.placed(name))
