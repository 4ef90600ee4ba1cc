"""Devices in sessions. The stories in tests/scenarios/dra cover gangs, quotas, preemption and reclaim."""

import subprocess
import sys

import pytest

from tephra.adapters.fake.requests import Requests
from tephra.daemon.intake import entries_for
from tephra.daemon.scheduler.decide import decide
from tephra.daemon.scheduler.resources.dra.allocator import MOST_STEPS, allocate
from tephra.events.devices import ClaimSpec, DeviceClass, DeviceRequest, ResourceClaim
from tephra.events.events import Answered, Entry, Listed
from tephra.events.policy import Flags
from tephra.events.wording import describe
from tephra.projections.dra.pools import Usage
from tephra.projections.snapshot import restore, take_snapshot
from tests.support.devices import (
    DRIVER,
    GPU,
    attribute,
    claiming,
    device,
    device_class,
    first_available,
    from_template,
    request,
    resource_claim,
    resource_slice,
    template,
)
from tests.support.world import World, as_yaml, config, gang, group, job, node, pod, priority_class, queue

KEY = f"deviceclass/{GPU}"
CAPACITY = config("enqueue, allocate, backfill", ["priority", "gang"], ["predicates", "capacity"])
MODELS = [device("t4", attributes={"model": "T4"}), device("h100", attributes={"model": "H100"})]
H100, T4 = (f"{attribute('model')} == '{model}'" for model in ("H100", "T4"))


def given(world):
    """Each allocated claim's devices, by its first consumer."""
    claims = world.cluster.world.store.table(ResourceClaim).values()
    return {each.consumers[0].name: [it.device for it in each.allocation.devices] for each in claims if each.consumers}


def attachable(node_name, **annotations):
    card = device("gpu-0", bindingConditions=["Attached"], bindingFailureConditions=["Failed"])
    annotations = {f"sim.tephra/{name.replace('_', '-')}": value for name, value in annotations.items()}
    return resource_slice(node_name, [card], annotations=annotations)


def test_a_gang_is_bound_only_once_every_device_is_attached():
    world = World(node("a"), node("b"), attachable("a"), attachable("b", provision_time="1m"), device_class())
    world.add(template("one"), gang("train", pods=2, **from_template("one")))
    world.run("30s")
    assert (world.placed("train"), len(given(world))) == ([], 2)
    assert "until its devices are ready" in world.pod("train-1")["reason"]

    world.take_snapshot()
    world.run("31s")
    assert world.placed("train") == ["a", "b"]
    world.check_replay()


@pytest.mark.parametrize(
    ("behaviour", "cause"),
    [({"provision_fails_on": "a"}, "devices-failed"), ({"provision_time": "never"}, "devices-timeout")],
)
def test_a_device_that_is_not_attached_is_given_back_and_another_is_tried(behaviour, cause):
    world = World(node("a"), node("b"), attachable("a", **behaviour), attachable("b"), device_class(), template("one"))
    world.add(job("train", **from_template("one")))
    world.run("11m")
    assert [each.cause for each in world.issued("revert-volumes")] == [cause]
    assert (len(world.issued("release-claim")), world.placed("train")) == (1, ["b"])
    assert len(world.cache.devices.claims.usage.whole) == 1
    world.check_replay()


def test_a_class_serves_an_extended_resource_on_nodes_that_lack_it():
    world = World(node("plugin", gpus=2), node("dra"), resource_slice("dra", 3), template("one"))
    world.add(device_class(extendedResourceName="nvidia.com/gpu"), job("old", pods=3, min_available=1, gpus=2))
    world.settle()
    assert world.placed("old") == ["dra", "plugin"]
    assert list(given(world).values()) == [["gpu-0", "gpu-1"]]

    world.take_snapshot()
    world.add(job("new", pods=2, min_available=1, **from_template("one")))
    world.settle()
    assert world.placed("new") == ["dra"]
    world.check_replay()


def test_a_queue_counts_what_all_and_alternatives_turn_out_to_be():
    world = World(CAPACITY, node("a"), resource_slice("a", 4), device_class(), queue("small", capability={KEY: "3"}))
    either = first_available(request(name="many", count=4), request(name="few", count=2))
    world.add(template("all", request(allocationMode="All")), template("either", either))
    world.add(
        job("all", queue="small", **from_template("all")), job("either", queue="small", **from_template("either"))
    )
    world.settle()
    assert (world.placed("all"), given(world)) == ([], {"either-main-0": ["gpu-0", "gpu-1"]})
    assert world.report["queues"]["small"]["allocated"][KEY] == 2

    world.delete("job", "either")
    world.settle()
    assert f"beyond the capability of queue small for {KEY}" in describe(world.why("all"))


def test_a_count_of_zero_is_no_limit_and_an_unlisted_capacity_is_refused():
    card = device("gpu-0", allowMultipleAllocations=True, capacity={"memory": "80Gi", "cores": "100"})
    world = World(CAPACITY, node("a"), resource_slice("a", [card]), device_class())
    world.add(queue("team", capability={KEY: "0", f"memory.{KEY}": "80Gi"}))
    for name, wanted in (("cores", "10"), ("memory", "8Gi")):
        world.add(template(name, request(capacity={"requests": {name: wanted}})))
        world.add(job(name, queue="team", **from_template(name)))
    world.settle()
    assert (world.placed("cores"), world.placed("memory")) == ([], ["a"])
    assert f"no capability for cores.{KEY}" in describe(world.why("cores"))


def test_a_reservation_keeps_the_very_devices_that_its_gang_needs():
    reserving = config(arguments={"allocate": {"reserve-after": "10s"}})
    cards = [device(f"h100-{index}", attributes={"model": "H100"}) for index in range(2)]
    cards += [device(f"t4-{index}", attributes={"model": "T4"}) for index in range(3)]
    world = World(reserving, node("a"), resource_slice("a", cards), device_class())
    world.add(template("h100", request(H100)), template("any"), job("running", runtime="5m", **from_template("h100")))
    world.add(job("large", at="1s", pods=2, **from_template("h100")), job("small", at="1m", **from_template("any")))
    world.run("2m")
    assert given(world) == {"running-main-0": ["h100-0"], "small-main-0": ["t4-0"]}

    world.run("4m")
    assert world.placed("large") == ["a", "a"]
    world.check_replay()


def test_an_expensive_selector_stops_only_its_own_pod():
    numbers = str(list(range(40)))
    costly = f"{numbers}.all(a, {numbers}.all(b, {numbers}.all(c, a + b + c >= 0)))"
    world = World(node("a"), resource_slice("a"), device_class(), template("costly", request(costly)), template("one"))
    world.add(job("costly", **from_template("costly")), job("plain", **from_template("one")))
    world.settle()
    assert "a selector of request gpu fails: it is too expensive" in describe(world.why("costly"))
    assert world.placed("plain") == ["a"]


def test_a_search_that_would_never_end_is_given_up():
    cards = [device(f"gpu-{index}", attributes={"slot": index % 16}) for index in range(64)]
    pigeons = template("hard", request(count=17), constraints=[{"distinctAttribute": f"{DRIVER}/slot"}])
    world = World(node("a"), resource_slice("a", cards), device_class(), pigeons, job("hard", **from_template("hard")))
    world.settle()
    assert "the search for its devices takes too long" in describe(world.why("hard"))
    world.check_replay()


def test_devices_that_are_alike_are_not_tried_in_every_combination():
    world = World(node("a"), resource_slice("a", 30), device_class())
    world.settle()
    inventory = world.cache.devices.inventory
    requests = tuple((DeviceRequest(name=name, device_class=GPU, count=16),) for name in "ab")
    stock = inventory.stock(world.cache.nodes.table.nodes[0])
    outcome = allocate([ClaimSpec(requests)], world.cache.of(DeviceClass), stock, Usage())
    assert (outcome.picks, outcome.unmet) == (None, requests[1])
    assert outcome.steps < MOST_STEPS / 10


def test_a_pod_waits_for_its_class_and_then_for_a_matching_device():
    world = World(node("a"), template("h100", request(H100)), job("train", **from_template("h100")))
    world.settle()
    assert f"the DeviceClass {GPU} does not exist" in describe(world.why("train"))
    assert not world.why("train").more_nodes_help

    world.add(device_class(), resource_slice("a", MODELS[:1]))
    world.settle()
    assert f"too few matching devices of class {GPU} for request gpu" in describe(world.why("train"))

    world.add(resource_slice("a", MODELS))
    world.settle()
    assert given(world) == {"train-main-0": ["h100"]}
    assert world.run("10m") == []


def test_a_shadow_writes_no_claim():
    manifests = (node("a"), resource_slice("a"), device_class(), template("one"), pod("a", **from_template("one")))
    world = World(*manifests, flags=Flags(shadow=True))
    assert {each.type for each in world.run("1m")} == {"admit", "bind-volumes"}


def test_a_cluster_without_devices_never_imports_cel(tmp_path):
    (tmp_path / "plain.yaml").write_text(as_yaml(node("a"), job("train")))
    command = [sys.executable, "-X", "importtime", "-m", "tephra.daemon.cli", "simulate", tmp_path / "plain.yaml"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "dra.devices" in imported
    assert "cel_expr" not in imported


def test_a_shared_claim_is_freed_only_by_evicting_all_its_consumers():
    preempting = config("enqueue, allocate, preempt", ["priority"], ["predicates"])
    world = World(preempting, node("a"), resource_slice("a", 1), device_class(), priority_class("high", 10))
    preemptable = {"annotations": {"volcano.sh/preemptable": "true"}}
    world.add(resource_claim("shared"), template("one"), pod("bystander", **preemptable))
    world.add(*(pod(name, **preemptable, **claiming("shared")) for name in ("first", "second")))
    world.settle()
    world.add(job("urgent", priority_class="high", priorityClassName="high", **from_template("one")))
    world.settle()
    assert sorted(each.pod for each in world.issued("evict")) == ["default/first", "default/second"]
    assert world.placed("urgent") == ["a"]
    world.check_replay()


def test_a_device_of_the_network_is_taken_from_a_pod_on_another_node():
    preempting = config("enqueue, allocate, preempt", ["priority"], ["predicates"])
    fabric = resource_slice("fabric", 1, nodeName=None, allNodes=True)
    world = World(preempting, node("a"), node("b", cpu=32), fabric, device_class(), priority_class("high", 10))
    on_a = {"annotations": {"volcano.sh/preemptable": "true"}, "nodeSelector": {"kubernetes.io/hostname": "a"}}
    world.add(template("one"), pod("holder", **on_a, **from_template("one")))
    world.settle()
    world.add(job("urgent", cpu=16, priority_class="high", priorityClassName="high", **from_template("one")))
    world.settle()
    assert ([each.pod for each in world.issued("evict")], world.placed("urgent")) == (["default/holder"], ["b"])


def test_a_large_backlog_of_different_claims_drains_as_devices_return():
    world = World(node("a", cpu=64), resource_slice("a", MODELS), device_class())
    for index in range(20):
        world.add(template(f"t{index}", request(f"{(H100, T4)[index % 2]} && {index} >= 0")))
        world.add(job(f"job{index}", runtime="10s", **from_template(f"t{index}")))
    world.run("5s")
    snapshot = take_snapshot(world.cache)
    assert snapshot.events[0].memory.reviewed
    assert take_snapshot(restore(snapshot)) == snapshot
    world.run("45s")
    world.take_snapshot()
    world.run("41s")
    assert len(world.issued("bind")) == 20
    world.check_replay()


@pytest.mark.parametrize("news", [[], [Listed("resourceclaim", absent=True)]])
def test_no_device_is_given_while_the_claims_are_not_known(news):
    paused = config(tephra={"paused": True})
    world = World(paused, node("plugin", gpus=1), node("dra"), resource_slice("dra"))
    world.add(device_class(extendedResourceName="nvidia.com/gpu"))
    world.settle()
    world.add(config("allocate"), gang("late", pods=2, min_member=1, gpus=1))
    cache = world.cache
    for entry in entries_for(cache, world.cluster.world.take_news(), cache.now):
        cache.apply(entry)
    cache.listed.discard("resourceclaim")
    cache.apply(Entry("resourceclaim", cache.now, news))
    assert {each.node for each in decide(cache, cache.now).commands if each.type != "admit"} == {"plugin"}


ATTACHED = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Failed"]}
WHOLE_CARD = {"consumesCounters": [{"counterSet": "card", "counters": {"memory": {"value": 1}}}]}
CARD = {"sharedCounters": [{"name": "card", "counters": {"memory": {"value": 1}}}]}


@pytest.mark.parametrize(
    ("devices", "spec", "taken"),
    [
        ([device("a", **ATTACHED)], {}, {"device": "a"}),
        ([device(name, **ATTACHED, **WHOLE_CARD) for name in "ab"], CARD, {"device": "b"}),
        (
            [device("a", capacity={"speed": 10}, allowMultipleAllocations=True, **ATTACHED)],
            {},
            {"device": "a", "shareID": "1", "consumedCapacity": {"speed": 1}},
        ),
    ],
    ids=["device", "partition", "capacity"],
)
def test_a_pod_is_not_bound_with_what_another_scheduler_has_given_away_too(devices, spec, taken):
    slow = resource_slice("n", devices, annotations={"sim.tephra/provision-time": "30s"}, **spec)
    world = World(node("n"), slow, device_class(), template("one"), job("train", **from_template("one")))
    world.settle()
    results = [{"request": "gpu", "driver": DRIVER, "pool": "n", **taken}]
    world.add(resource_claim("theirs") | {"status": {"allocation": {"devices": {"results": results}}}})
    world.run("1m")
    assert ([each.cause for each in world.issued("revert-volumes")], world.placed("train")) == (["devices-lost"], [])


def test_a_pod_whose_devices_failed_is_not_owed_what_another_queue_is_guaranteed():
    queues = [queue(name) for name in ("ours", "x", "y")]
    pairs = [{"name": "one", "subGroupSize": 1, "minSubGroups": 1, "labelSelector": {}, "matchLabelKeys": ["part"]}]
    pods = [
        pod("g-0", group="g", labels={"part": "0"}),
        pod("g-1", group="g", labels={"part": "1"}, **from_template("one")),
    ]
    world = World(CAPACITY, node("a", cpu=4), attachable("a", provision_fails_on="a"), device_class(), template("one"))
    world.add(queues, group("g", queue="ours", subGroupPolicy=pairs), pods)
    world.settle()
    assert [each.cause for each in world.issued("revert-volumes")] == ["devices-failed"]
    world.add(queue("x", guarantee={"resource": {"cpu": 2}}), gang("other", pods=1, queue="y"))
    world.run("1m")
    assert len(world.issued("bind-volumes")) == 1


def test_the_node_of_a_refused_bind_stays_held_while_the_claims_are_not_known(monkeypatch):
    execute = Requests.execute

    def refusing(self, command):
        if command.type == "bind" and command.pod == "default/g-1":
            return Answered(command.type, command.uid, "refused", "denied")
        return execute(self, command)

    monkeypatch.setattr(Requests, "execute", refusing)
    world = World(node("a", cpu=2), resource_slice("a"), device_class(), template("one"))
    world.add(gang("g", pods=2, **from_template("one")), gang("rival", pods=1, at="1s"))
    world.settle()
    assert (world.placed("g"), world.placed("rival")) == (["a"], [])
    cache = world.cache
    cache.listed.discard("resourceclaim")
    cache.apply(Entry("resourceclaim", cache.now, []))
    assert [each for each in decide(cache, cache.now + 10_000).commands if each.type == "bind"] == []
