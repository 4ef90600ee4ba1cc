"""Each score's value, worked out by hand from kube-scheduler's or Volcano's formula."""

import numpy as np

from tephra.daemon.scheduler.decide import open_session
from tephra.daemon.scheduler.framework.nodes import NodeChoice
from tephra.daemon.scheduler.framework.verdicts import POINT
from tephra.projections.tasks import State
from tests.support.fit import HOSTNAME, ZONE, bound, slots
from tests.support.world import World, config, node, plugin, pod


def scores(*manifests, scorer="nodeorder"):
    """Of the one pending pod, by score and then by node."""
    world = World(config("enqueue", [scorer]), *manifests)
    world.settle()
    [task] = (task for task in world.cache.tasks.values() if task.state is State.PENDING)
    session = open_session(world.cache, world.cache.now)
    rows = np.arange(len(session.capacity.table))
    return {name: (score / POINT).tolist() for name, score in NodeChoice.of(session).scores(task, rows)}


def test_load_scores():
    nodes = [node(name, cpu=8, memory="8Gi") for name in "ab"]
    found = scores(
        nodes,
        pod("old", cpu=1, memory="3Gi", nodeName="b"),
        pod("new", cpu=3, memory="1Gi"),
        scorer=plugin("nodeorder", {"mostrequested.weight": 2}),
    )
    assert found == {"leastrequested": [74, 50], "mostrequested": [48, 100], "balancedresource": [68, 81]}


def test_a_container_that_asks_for_nothing_is_scored_as_a_small_one():
    bare = pod("new", containers=[{"name": "main", "image": "busybox"}])
    assert scores(node("a", cpu=1, memory="1000Mi"), bare)["leastrequested"] == [85]


def test_binpack_is_a_weighted_mean_and_nothing_on_overflow():
    arguments = {"binpack.resources": "nvidia.com/gpu", "binpack.resources.nvidia.com/gpu": 2}
    nodes = [node("a", cpu=8, memory="8Gi", gpus=4), node("b", cpu=8, memory="8Gi", gpus=1)]
    assert scores(nodes, pod("new", gpus=2), scorer=plugin("binpack", arguments)) == {"binpack": [31.25, 0]}


def test_preferred_nodes_and_soft_taints_are_scaled_by_the_highest():
    def prefer(weight, key):
        return {"weight": weight, "preference": {"matchExpressions": [{"key": key, "operator": "Exists"}]}}

    soft = [{"key": key, "effect": "PreferNoSchedule"} for key in "xyz"]
    nodes = [node("a", labels={"x": "", "y": ""}), node("b", labels={"y": ""}, taints=soft[:1]), node("c", taints=soft)]
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [prefer(20, "x"), prefer(10, "y")]}}
    found = scores(nodes, pod("new", affinity=affinity))
    assert found["nodeaffinity"] == [200, 66, 0]
    assert found["tainttoleration"] == [300, 201, 0]


def test_a_neighbours_preferred_terms_count_too():
    def preferring(kind, weight):
        term = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": HOSTNAME}
        return {
            kind: {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": weight, "podAffinityTerm": term}]}
        }

    friend = pod("friend", nodeName="a", affinity=preferring("podAffinity", 30))
    foe = pod("foe", nodeName="c", affinity=preferring("podAntiAffinity", 10))
    found = scores([node(name) for name in "abc"], friend, foe, pod("new", labels={"app": "web"}))
    assert found["podaffinity"] == [200, 50, 0]


def test_spread_prefers_the_emptier_zone_and_gives_nothing_to_a_node_in_none():
    web = {"app": "web"}
    rule = {
        "maxSkew": 1,
        "topologyKey": ZONE,
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": web},
    }
    nodes = [node("a", labels={ZONE: "x"}), node("b", labels={ZONE: "y"}), node("c")]
    running = [pod(f"old-{index}", labels=web, nodeName=name) for index, name in enumerate("aaab")]
    found = scores(nodes, running, pod("new", labels=web, topologySpreadConstraints=[rule]))
    assert found["podtopologyspread"] == [50, 200, 0]


def test_an_image_counts_by_its_size_and_by_how_many_nodes_have_it():
    warm = node("a")
    warm["status"]["images"] = [{"names": ["busybox:latest"], "sizeBytes": 1000 * 2**20}]
    assert scores(warm, node("b"), pod("new"))["imagelocality"] == [48, 0]


def test_balance_counts_the_gpus_of_a_node_that_has_some():
    nodes = [node("a", cpu=8, memory="8Gi", gpus=4), node("b", cpu=8, memory="8Gi")]
    assert scores(nodes, pod("new", cpu=4, memory="4Gi"))["balancedresource"] == [63, 75]


def test_balance_with_volumes_leaves_out_the_slots_of_a_node_that_reports_none():
    nodes = [node(name, cpu=4, memory="4Gi") for name in "abc"]
    found = scores(
        [nodes, slots("a", 1), slots("b", 2), bound("data"), pod("new", claims=["data"])],
        scorer=plugin("nodeorder", {"balancedresource.volumes": True}),
    )
    assert found["balancedresource"] == [87, 98, 100]
