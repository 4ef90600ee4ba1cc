"""Fields of recent Kubernetes versions that decide whether a pod fits."""

import pytest

from tephra.events.cards import parse_register
from tests.support.world import World, gang, node, pod

RESTARTS_ALL = {"restartPolicy": "Never", "restartPolicyRules": [{"action": "RestartAllContainers"}]}


def placed(*manifests):
    world = World(*manifests)
    world.settle()
    return world.placed("g")


def foreign(status, **options):
    return pod("other", schedulerName="default-scheduler", **options) | {"status": status}


@pytest.mark.parametrize(
    ("feature", "spec", "container"),
    [
        ("RestartAllContainersOnContainerExits", {}, RESTARTS_ALL),
        ("UserNamespacesHostNetworkSupport", {"hostNetwork": True, "hostUsers": False}, {}),
    ],
)
def test_a_pod_goes_only_to_a_kubelet_that_declares_what_it_needs(feature, spec, container):
    group, member = gang("g", pods=1, **spec)
    member["spec"]["containers"][0] |= container
    able = node("b")
    able["status"]["declaredFeatures"] = [feature]
    assert placed(node("a"), able, group, member) == ["b"]


@pytest.mark.parametrize(
    ("wanted", "granted", "infeasible", "fits"), [(2, 7, False, False), (7, 2, False, False), (7, 2, True, True)]
)
def test_a_pod_level_resize_counts_what_the_node_has_granted(wanted, granted, infeasible, fits):
    status = {"phase": "Running", "resources": {"requests": {"cpu": granted}}, "allocatedResources": {"cpu": granted}}
    if infeasible:
        status["conditions"] = [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]
    resized = foreign(status, nodeName="a", resources={"requests": {"cpu": wanted}})
    assert bool(placed(node("a"), resized, gang("g", pods=1, cpu=5))) is fits


@pytest.mark.parametrize(("operator", "expected"), [("Gt", "b"), ("Lt", "c")])
def test_a_toleration_may_compare_numbers(operator, expected):
    values = {"a": "950", "b": "1000", "c": "90"}
    nodes = [node(name, taints=[{"key": "sla", "value": n, "effect": "NoSchedule"}]) for name, n in values.items()]
    tolerations = [{"key": "sla", "operator": operator, "value": "950"}]
    assert placed(nodes, gang("g", pods=1, tolerations=tolerations)) == [expected]


@pytest.mark.parametrize(("priority", "at_once"), [(10, []), (11, ["a"])])
def test_another_schedulers_nominee_keeps_its_node_from_all_but_higher_priorities(priority, at_once):
    nominee = foreign({"nominatedNodeName": "a"}, cpu=6, priority=10, delete_at="1m")
    world = World(node("a"), nominee, gang("g", pods=1, cpu=4, priority=priority))
    world.run_to("30s")
    assert world.placed("g") == at_once
    world.run_to("1m")
    assert world.placed("g") == ["a"]


def test_a_card_is_read_from_older_and_newer_device_plugins():
    cards = parse_register("old,10,8000,NVIDIA-L4,true:new,10,8000,NVIDIA-A100,true,mig,0:")
    assert [(card.uuid, card.mode) for card in cards] == [("old", "hami-core"), ("new", "mig")]
