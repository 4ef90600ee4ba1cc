"""What one session costs for a large job with a hard topology, as a ratio to the same job without one.

Racks stand under ten spines, and every pod takes a whole node. `first` also works out the HyperNode tree, as
happens after a Node or a HyperNode has changed; `again` is the best of three later sessions.
"""

import argparse
import gc
import time
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from tephra.daemon.config import DEFAULT_POLICY
from tephra.daemon.scheduler.decide import decide
from tephra.events.batch import HyperNode, Member, PodGroup, Queue, SubGroupPolicy, Topology
from tephra.events.cluster import Node
from tephra.events.commands import Bind
from tephra.events.events import Changed, Configured
from tephra.events.objects import AnyObject
from tephra.events.pods import Pod, Shape, interned
from tephra.events.policy import PluginConfig
from tephra.projections.cache import Cache

SPINES = 10
ROOM = {"cpu": 96_000, "memory": 1 << 40, "nvidia.com/gpu": 8000, "pods": 110_000}
WORKER = interned(Shape(scheduler="volcano", requests={"cpu": 64_000, "memory": 1 << 39, "nvidia.com/gpu": 8000}))


class Case(NamedTuple):
    name: str
    tier: int | None = None
    partition: int = 0
    plugin: bool = True


CASES = (
    Case("no topology, no plugin", plugin=False),
    Case("no topology"),
    Case("in one spine", tier=2),
    Case("in one rack (fits nowhere)", tier=1),
    Case("in one spine, fours in racks", tier=2, partition=4),
    Case("in one spine, tens in racks (fits nowhere)", tier=2, partition=10),
    Case("anywhere, eights in racks", partition=8),
)


def network(nodes: int, racks: int) -> Iterator[AnyObject]:
    """Odd spines have 6 racks more than even ones, and so the room for the job. A few nodes are in use."""
    for index in range(nodes):
        name = f"rack{index % racks}-node{index}"
        yield Node(name=name, uid=name, allocatable=ROOM)
        if index % 97 == 0:
            yield Pod(name=name, uid=f"on-{name}", namespace="other", shape=WORKER, node=name, phase="Running")
    for rack in range(racks):
        yield HyperNode(name=f"rack{rack}", uid=f"rack{rack}", members=(Member(pattern=f"^rack{rack}-"),))
    spine_of = [rack % SPINES | (rack < 3 * SPINES) for rack in range(racks)]
    for spine in range(SPINES):
        members = tuple(Member(is_node=False, name=f"rack{r}") for r in range(racks) if spine_of[r] == spine)
        yield HyperNode(name=f"spine{spine}", uid=f"spine{spine}", tier=2, members=members)


def job(case: Case, pods: int) -> Iterator[AnyObject]:
    size = case.partition or pods
    partitions = SubGroupPolicy("part", size, pods // size, (), ("part",), Topology(highest_tier=1))
    yield PodGroup(
        name="train",
        uid="train",
        namespace="ml",
        min_member=pods - pods % size,
        phase="Inqueue",
        topology=Topology(highest_tier=case.tier) if case.tier else None,
        subgroups=(partitions,) if case.partition else (),
    )
    for index in range(pods):
        name, labels = f"train-w-{index}", {"part": str(index // size)}
        yield Pod(name=name, uid=name, namespace="ml", group="train", labels=labels, shape=WORKER)


def measure(case: Case, nodes: int, racks: int, pods: int) -> tuple[float, float, int]:
    """CPU seconds for the first session and for a later one, and how many pods they bind."""
    extra = ((PluginConfig("network-topology-aware"),),) if case.plugin else ()
    cache = Cache()
    cache.fold(Configured(replace(DEFAULT_POLICY, tiers=DEFAULT_POLICY.tiers + extra)))
    for each in (Queue(name="default", uid="default"), *network(nodes, racks), *job(case, pods)):
        cache.fold(Changed(each))
    cache.settle()
    assert len(cache.nodes.table) == nodes
    gc.collect()
    spent = []
    for _ in range(4):
        started = time.process_time()
        decided = decide(cache, 0)
        spent.append(time.process_time() - started)
    return spent[0], min(spent[1:]), sum(isinstance(command, Bind) for command in decided.commands)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--racks", type=int, default=300)
    parser.add_argument("--pods", type=int, default=512)
    options = parser.parse_args()
    print(f"{options.pods} pods, {options.nodes:,} nodes, {options.racks} racks")
    results = [measure(case, options.nodes, options.racks, options.pods) for case in CASES]
    for case, (first, again, bound) in zip(CASES, results, strict=True):
        times = f"first {first * 1000:4.0f} ms, again {again * 1000:4.0f} ms {again / results[0][1]:5.1f} x"
        print(f"{case.name:<44}{bound:4} bound, {times}")


if __name__ == "__main__":
    main()
