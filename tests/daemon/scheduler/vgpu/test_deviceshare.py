from pathlib import Path

import pytest

from tephra.daemon.config import KEY
from tephra.daemon.scheduler.decide import decide, open_session
from tephra.daemon.scheduler.framework.nodes import NodeChoice
from tephra.daemon.scheduler.plugins.deviceshare import DeviceShare
from tephra.events.events import Changed, Entry
from tephra.events.time import format_instant
from tephra.events.workload import EPOCH
from tephra.projections.snapshot import restore, take_snapshot
from tests.support.cards import (
    ASSIGNED,
    REGISTER,
    assigned,
    card_node,
    card_pod,
    cards_of,
    holder,
    sharing,
    slice_pod,
    vgpu,
)
from tests.support.world import World, group, manifest, node, pod, priority_class

NO_ROOM = "too little room on its GPUs"
UNSUITABLE = "too few GPUs of that type and size"
LOCKED = "locked while another pod takes its GPUs"


def settled(*manifests, **arguments):
    world = World(sharing(**arguments), *manifests)
    world.settle()
    return world


def refusals(world, name):
    return {each.why: each.count for each in world.why(name).nodes}


def node_events(world):
    return [notice for notice in world.cluster.notices if notice.kind == "node"]


def test_binding_carries_what_the_device_plugin_reads():
    containers = (vgpu(number=2, memory=3000, cores=25), {}, vgpu(memory=500))
    world = settled(card_node("a", cards=2), card_pod("p", *containers, at="3s"))
    [bind] = world.issued("bind")
    cards = "a1,NVIDIA,3000,25:a0,NVIDIA,3000,25:;a1,NVIDIA,500,0:"
    assert bind.annotations == {
        "volcano.sh/vgpu-ids-new": cards,
        "volcano.sh/devices-to-allocate": cards,
        "volcano.sh/vgpu-node": "a",
        "volcano.sh/vgpu-time": str(EPOCH // 1000 + 3),
        "volcano.sh/bind-time": str(EPOCH // 1000 + 3),
        "volcano.sh/bind-phase": "allocating",
    }
    assert not bind.lock_node


def test_other_pods_and_a_plugin_that_is_off_write_nothing():
    assert assigned(settled(card_node("a"), pod("p"))) == {"p": None}
    assert assigned(settled(card_node("a"), slice_pod("p", 9000), VGPUEnable=False)) == {"p": None}


@pytest.mark.parametrize(
    ("limits", "memory"),
    [(vgpu(number=1), 8001), (vgpu(number=1, memory=0), 8001), (vgpu(memory=10, memory_percentage=50), 4000)],
)
def test_memory_is_the_whole_card_unless_named_and_a_percentage_overrides_it(limits, memory):
    assert assigned(settled(card_node("a", size=8001), card_pod("p", limits))) == {"p": f"a0,NVIDIA,{memory},0:"}


@pytest.mark.parametrize(
    ("held", "wanted", "fits"),
    [
        ((5000, 0), (3000, 0), True),
        ((5000, 0), (3001, 0), False),
        ((1, 60), (1, 40), True),
        ((1, 60), (1, 41), False),
        ((1, 0), (1, 99), True),
        ((1, 0), (1, 100), False),
        ((1, 99), (1, 0), True),
        ((1, 100), (1, 0), False),
    ],
)
def test_a_card_takes_a_slice_only_within_its_memory_and_cores(held, wanted, fits):
    world = settled(card_node("a"), holder("old", "a0", *held), slice_pod("new", *wanted))
    assert cards_of(world, "new") == (["a0"] if fits else [])


def test_a_card_has_no_more_users_than_slots_until_one_finishes():
    world = settled(card_node("a", slots=2), slice_pod("p", 1, replicas=3, runtime="1m"))
    assert len(assigned(world)) == 2
    world.run("1m")
    assert len(assigned(world)) == 3


def test_a_pod_uses_the_cards_that_its_annotation_names_whatever_its_limits():
    old = pod("old", nodeName="a", annotations={ASSIGNED: "a0,NVIDIA,6000,0:"}, runtime="1m")
    world = settled(card_node("a"), old, slice_pod("new", 4000))
    assert refusals(world, "new") == {NO_ROOM: 1}
    world.run("1m")
    assert world.placed("new") == ["a"]


def test_a_terminating_pod_keeps_its_card_until_it_is_gone():
    old = holder("old", "a0", 8000, delete_at="1s", stop_time="30s")
    world = settled(card_node("a"), old, slice_pod("new", 1, at="2s"))
    assert refusals(world, "new") == {NO_ROOM: 1}
    world.run("30s")
    assert cards_of(world, "new") == ["a0"]


@pytest.mark.parametrize("wanted", [vgpu(number=2, memory=1), vgpu(memory=8001), vgpu(memory=1, cores=101)])
def test_a_request_that_empty_cards_could_not_meet_says_so(wanted):
    assert refusals(settled(card_node("a"), card_pod("p", wanted)), "p") == {UNSUITABLE: 1}


def test_a_refusal_has_the_numbers_of_each_card():
    world = settled(
        card_node("a", cards=2, slots=2),
        holder("x", "a0", 6000, 30),
        holder("y", "a1", 1, replicas=2),
        slice_pod("new", 3000, 25),
    )
    [task] = world.job("new").pending.values()
    [refusal] = (each for each in NodeChoice.of(open_session(world.cache, EPOCH)).filters(task) if each.nodes[0])
    assert refusal.eviction_helps
    assert refusal.numbers(0) == "wants 1 x (memory 3000, cores 25); free: (memory 2000, cores 70), (no slot)"


def test_containers_take_their_cards_in_order_without_backtracking():
    cluster = (card_node("a", cards=2), holder("old", "a0", 6000))
    small, large = vgpu(memory=2000), vgpu(memory=8000)
    assert cards_of(settled(*cluster, card_pod("p", small, large)), "p") == []
    assert cards_of(settled(*cluster, card_pod("p", large, small)), "p") == ["a1", "a0"]


@pytest.mark.parametrize(("policy", "order"), [("", [3, 2, 1, 0]), ("binpack", [2, 1, 0, 3]), ("spread", [0, 3, 2, 1])])
def test_the_policy_orders_the_cards(policy, order):
    users = [holder("x", "a1", 500, replicas=2), holder("y", "a2", 3000)]
    world = settled(card_node("a", cards=4), users, slice_pod("p", 1, cards=4), SchedulePolicy=policy)
    assert cards_of(world, "p") == [f"a{position}" for position in order]


@pytest.mark.parametrize(
    ("policy", "weight", "points"),
    [("binpack", 2, [2 * 67, 2 * 83]), ("spread", 3, [3 * 200, 3 * 100]), ("binpack", 0, None)],
)
def test_the_score_is_the_weighted_rounded_sum_over_the_chosen_cards(policy, weight, points):
    nodes = [card_node(name, cards=2, size=6000) for name in "ab"]
    waiting = [group("g", min_member=2), slice_pod("p", 2000, cards=2, group="g")]
    world = settled(nodes, holder("old", "b0", 1000), waiting, SchedulePolicy=policy, ScheduleWeight=weight)
    [task] = world.job("g").pending.values()
    session = open_session(world.cache, EPOCH)
    scores = dict(NodeChoice.of(session).scores(task, session.capacity.everywhere().nonzero()[0]))
    assert (list(scores["deviceshare"] / 1000) if scores else None) == points


@pytest.mark.parametrize(
    ("wishes", "card"),
    [
        ({}, ["a2"]),
        ({"nvidia.com/use-gputype": "h100,a100"}, ["a1"]),
        ({"nvidia.com/nouse-gputype": "t4,A100"}, ["a0"]),
        ({"nvidia.com/use-gputype": "t4", "nvidia.com/nouse-gputype": "t4"}, ["a2"]),
        ({"nvidia.com/use-gputype": "MI300"}, []),
        ({"volcano.sh/vgpu-use-gpuuuid": "a0,a1"}, ["a1"]),
        ({"volcano.sh/vgpu-use-gpuuuid": "a0,a1", "volcano.sh/vgpu-nouse-gpuuuid": "a1"}, ["a0"]),
        ({"volcano.sh/vgpu-use-gpuuuid": "a"}, []),
        ({"volcano.sh/vgpu-mode": "hami-core"}, ["a2"]),
        ({"volcano.sh/vgpu-mode": "mig"}, []),
    ],
)
def test_a_pod_chooses_among_nvidia_cards_by_type_uuid_and_mode(wishes, card):
    mixed = card_node("a", model=["NVIDIA-L4", "NVIDIA-A100", "NVIDIA-Tesla T4", "MI300"], mode="default")
    assert cards_of(settled(mixed, slice_pod("p", 1, annotations=wishes)), "p") == card


def test_a_group_that_spreads_shares_cards_only_with_others():
    apart = {"group": "g", "annotations": {"volcano.sh/vgpu-podgroup-policy": "spread"}}
    world = settled(
        card_node("a", cards=2), holder("other", "a1", 1), group("g"), slice_pod("p", 1, replicas=2, **apart)
    )
    assert [cards_of(world, name) for name in ("p-0", "p-1")] == [["a1"], ["a0"]]
    world.add(slice_pod("late", 1, **apart))
    world.settle()
    assert refusals(world, "g") == {"GPUs used by the same group": 1}


def test_a_gang_that_does_not_fit_gives_its_cards_back():
    gang = [group("big", min_member=3), slice_pod("big", 5000, group="big", replicas=3)]
    world = settled(card_node("a", cards=2), gang, group("small"), slice_pod("small", 8000, cards=2, group="small"))
    assert list(assigned(world)) == ["small"]


def test_preemption_frees_the_one_card_that_is_needed():
    world = settled(
        priority_class("high", 100),
        card_node("a", cards=2),
        slice_pod("low", 6000, replicas=2),
        slice_pod("urgent", 4000, priorityClassName="high", at="2s"),
        actions="enqueue, allocate, preempt",
    )
    world.run("2m")
    [victim] = world.issued("evict")
    assert cards_of(world, "urgent") == cards_of(world, victim.pod.removeprefix("default/"))
    world.check_replay()


@pytest.mark.parametrize(("cards", "cores"), [(0, 100), (1, 0)])
def test_a_node_whose_cards_do_not_count_is_judged_on_its_amounts_alone(cards, cores):
    host = card_node("a", cards=cards)
    host["status"]["allocatable"] |= vgpu(memory=20_000, cores=cores)
    world = settled(host, card_pod("p", vgpu(number=1, memory=9000), replicas=3))
    assert [(bind.node, dict(bind.annotations)) for bind in world.issued("bind")] == [("a", {})] * 2
    assert refusals(world, "p-2") == {"too few volcano.sh/vgpu-memory": 1}
    world.check_replay()


def test_nodes_that_share_nothing_each_say_why():
    stopped = card_node("stopped")
    stopped["status"]["allocatable"] |= vgpu(number=0, memory=0, cores=0)
    world = settled(card_node("mig", mode="mig"), node("plain"), stopped, card_pod("p", vgpu(number=1, memory=1)))
    assert refusals(world, "p") == {"no shared GPUs": 2, "GPUs in MIG mode, and no ConfigMap gives their geometries": 1}


@pytest.mark.parametrize(
    ("register", "cause"),
    [
        ("a0,10,8000,NVIDIA-L4:", "record 1 should have at least 5 fields, and has 4"),
        ("a0,10,-1,NVIDIA-L4,true,hami-core:", "memory '-1' is not a whole number of up to 12 digits"),
        (",10,8000,NVIDIA-L4,true,hami-core:", "record 1 has no usable UUID"),
        ("a0,10,8000,NVIDIA-L4,true,hami-core:" * 2, "it lists a card twice"),
        ("a0,10,8000,NVIDIA-L4,true,hami-core:" * 65, "it lists 65 cards, and the most is 64"),
    ],
)
def test_a_malformed_register_takes_only_that_node_out_of_sharing_until_it_is_mended(register, cause):
    broken = card_node("a", annotations={REGISTER: register})
    world = settled(broken, card_node("b"), slice_pod("first", 8000), slice_pod("second", 8000, at=1), pod("plain"))
    [event] = node_events(world)
    assert (event.key, event.warning) == ("a", True)
    assert event.message.endswith(f"{REGISTER} is malformed: {cause}")
    assert (world.placed("first"), world.placed("plain")) == (["b"], ["a"])
    assert refusals(world, "second") == {"malformed GPU annotation": 1, NO_ROOM: 1}

    world.add(card_node("a"))
    world.settle()
    assert (world.placed("second"), node_events(world)) == (["a"], [event])


def test_a_pod_whose_cards_cannot_be_read_takes_its_node_out_of_sharing_while_it_runs():
    unreadable = holder("old", "a0", 1, runtime="1m")
    unreadable["metadata"]["annotations"][ASSIGNED] = "a0,NVIDIA"
    world = settled(card_node("a"), unreadable, slice_pod("new", 1))
    assert "of pod default/old is malformed" in node_events(world)[0].message
    assert world.placed("new") == []
    world.run("1m")
    assert world.placed("new") == ["a"]


def test_such_a_pod_may_outlive_its_node():
    unreadable = holder("old", "a0", 1)
    unreadable["metadata"]["annotations"][ASSIGNED] = "a0,NVIDIA"
    world = settled(card_node("a"), card_node("b"), unreadable)
    world.delete("node", "a")
    world.add(slice_pod("new", 1))
    world.settle()
    assert (world.placed("new"), world.cache.cards.faults) == (["b"], {})


def test_a_fresh_lock_makes_a_pod_wait_until_it_runs_out():
    locked = card_node("a", annotations={"hamivgpu": format_instant(EPOCH)})
    assert settled(locked, slice_pod("p", 1)).placed("p") == ["a"]

    world = settled(locked, slice_pod("p", 1), NodeLockEnable=True)
    world.run_to("5m")
    assert refusals(world, "p") == {LOCKED: 1}
    world.run("1s")
    assert [bind.lock_node for bind in world.issued("bind")] == [True]


def decide_unheard(cache, now):
    """Record a session, and let the cluster answer nothing."""
    decided = decide(cache, now)
    cache.apply(Entry("session", now, [decided]))
    return decided


def test_a_lock_taken_in_this_session_or_in_flight_keeps_other_pods_off():
    world = settled(slice_pod("p", 1, replicas=2), card_node("a", cpu=0), NodeLockEnable=True)
    cache, now = world.cache, world.cluster.now()
    cache.apply(Entry("watch", now, [Changed(settled(card_node("a")).cache.nodes.table.nodes[0])]))
    assert [each.pod for each in decide_unheard(cache, now).commands if each.type == "bind"] == ["default/p-0"]
    later = decide_unheard(restore(take_snapshot(cache)), now + 1000)
    assert not later.commands
    assert later.wake is not None


def test_a_gang_does_not_wait_for_its_own_lock():
    gang = [group("g", min_member=2), slice_pod("p", 1, group="g", replicas=2)]
    assert settled(card_node("a"), gang, NodeLockEnable=True).placed("g") == ["a", "a"]


def test_cards_of_a_bind_in_flight_survive_a_restart():
    world = settled(slice_pod("p", 5000, replicas=3), card_node("a", cpu=0))
    cache, now = world.cache, world.cluster.now()
    cache.apply(Entry("watch", now, [Changed(settled(card_node("a", cards=2)).cache.nodes.table.nodes[0])]))
    assert [each.type for each in decide_unheard(cache, now).commands].count("bind") == 2
    assert not decide(restore(take_snapshot(cache)), now + 1000).commands


def test_a_busy_cluster_replays_from_the_start_and_from_a_snapshot():
    nodes = [card_node(name, cards=2) for name in "abc"]
    sizes = (1000, 3000, 5000)
    streams = [slice_pod(f"m{size}", size, size // 100, replicas=12, every="7s", runtime="50s") for size in sizes]
    world = World(sharing("fragmentation"), nodes, streams)
    world.run("45s")
    world.take_snapshot()
    world.finish()
    assert len(assigned(world)) == 36
    world.check_replay()


def test_a_wrong_policy_and_the_modes_that_are_lacking_are_named():
    wrong = {"deviceshare.SchedulePolicy": "pack", "deviceshare.GPUSharingEnable": True}
    assert list(DeviceShare.check(wrong)) == [("deviceshare.SchedulePolicy", "must be binpack or spread")]
    assert list(DeviceShare.unsupported(wrong | {"deviceshare.GPUNumberEnable": False})) == [
        "deviceshare.GPUSharingEnable"
    ]


def test_the_manuals_configuration_shares_a_card():
    manual = (Path(__file__).parents[4] / "docs/gpus.md").read_text()
    written = manual.split("```yaml\n")[1].split("```")[0]
    settings = manifest("v1", "ConfigMap", "volcano-scheduler-configmap", data={KEY: written})
    world = World(settings, card_node("a"), slice_pod("p", 4000, replicas=2))
    world.settle()
    assert cards_of(world, "p-0") == cards_of(world, "p-1") == ["a0"]
