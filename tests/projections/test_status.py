from tephra.events.status import GroupStatus, PodStatus, QueueStatus
from tephra.projections.status import StatusBoard
from tests.support.world import (
    World,
    claim,
    config,
    gang,
    group,
    job,
    node,
    plugin,
    pod,
    priority_class,
    queue,
    storage_class,
)


def shown(world, kind):
    statuses = StatusBoard().update(world.cache, world.cache.jobs.values())
    return {status.key.removeprefix("default/"): status for status in statuses if isinstance(status, kind)}


def conditions(world):
    return {name: status.reason for name, status in shown(world, PodStatus).items()}


def test_every_member_of_a_gang_that_lacks_a_node_asks_autoscalers_for_one():
    world = World(node("a"), node("b"), gang("g", pods=3, cpu=8))
    world.settle()
    assert conditions(world) == dict.fromkeys(["g-0", "g-1", "g-2"], "Unschedulable")
    assert shown(world, GroupStatus)["g"].waiting.startswith(
        "3/3 tasks in gang unschedulable: only 2 of the gang's 3 pods fit; no node can take the next pod: "
        "2 nodes have too little free cpu"
    )


def test_a_pod_that_waits_for_quota_or_a_volume_asks_for_no_node():
    slow = [storage_class("slow", provision_time="1h"), claim("data", storage_class="slow")]
    waiting = [
        gang("quota", pods=1, cpu=4, queue="small"),
        gang("disk", pods=1, claims=["data"]),
        gang("lost", pods=1, claims=["absent"]),
    ]
    world = World(node("a"), queue("small", capability={"cpu": 1}), slow, waiting)
    world.settle()
    assert conditions(world) == {"quota-0": "Waiting", "disk-0": "Schedulable", "lost-0": "Waiting"}


def test_a_node_is_nominated_only_while_room_is_kept():
    tiers = (["priority", plugin("gang", enablePreemptable=False)], ["predicates"])
    jobs = [job("filler", cpu=8, stop_time="1h"), job("urgent", cpu=8, priority_class="high", at="1s")]
    world = World(config("allocate, preempt", *tiers), priority_class("high", 9), node("a"), jobs)
    world.settle()
    assert shown(world, PodStatus)["urgent-main-0"].nominated_node == "a"

    world.add(node("a", unschedulable=True))
    world.settle()
    assert shown(world, PodStatus)["urgent-main-0"].nominated_node == ""


def test_allocations_roll_up_to_the_root_under_any_plugin():
    world = World(node("a"), queue("org"), queue("team", parent="org"), gang("g", pods=2, queue="team"))
    world.settle()
    cores = {name: status.allocated.get("cpu", 0) for name, status in shown(world, QueueStatus).items()}
    assert cores == {"root": 2000, "org": 2000, "team": 2000, "default": 0}


def test_only_changes_are_passed_on():
    world = World(node("a"), gang("g", pods=3, cpu=8))
    world.settle()
    board = StatusBoard()
    assert board.update(world.cache, world.cache.jobs.values())
    assert board.update(world.cache, world.cache.jobs.values()) == []


def test_a_backlogs_reasons_are_not_rewritten_each_time_a_job_ends():
    running = job("short", cpu=1, replicas=8, every="10s", runtime="80s")
    world = World(node("a"), running, job("next", cpu=1, replicas=200, at="75s"))
    world.run("76s")
    before = len(world.entries)
    world.run("80s")
    noted = [
        job_state.job
        for entry in world.entries[before:]
        if entry.kind == "session"
        for job_state in entry.events[0].job_states
    ]
    assert len(world.issued("bind")) == 16
    assert len(noted) <= 8


def watched(world):
    """Every status that the scheduler publishes from now on."""
    statuses, cluster = [], world.cluster
    publish = cluster.publish

    def record(batch):
        statuses.extend(batch)
        publish(batch)

    cluster.publish = record
    return statuses


def complaints(statuses):
    return [each for each in statuses if isinstance(each, PodStatus) or getattr(each, "waiting", "")]


def test_a_healthy_job_starts_grows_and_replaces_a_member_without_a_complaint():
    slow = {"controller_delay": "4s", "stop_time": "30s"}
    restarts = {"policies": [{"event": "Unknown", "action": "RestartJob"}]}
    sizes = [job("j", pods=4, spec=restarts, **slow), job("j", pods=8, spec=restarts, at="1m", **slow)]
    world = World(node("a"), sizes, pod("bare", cpu=0, controller_delay="4s"))
    statuses = watched(world)
    world.run_to("15s")
    assert world.placed("j") == []
    world.run_to("2m")
    world.delete("pod", "j-main-0")
    world.run("2m")
    assert len(world.placed("j")) == 8
    assert len(world.issued("bind")) == 10
    assert complaints(statuses) == []
    assert "Unknown" not in {each.phase for each in statuses if isinstance(each, GroupStatus)}


def test_pods_or_a_group_that_never_come_are_reported_when_the_grace_ends():
    world = World(node("a"), group("empty", min_member=2), pod("orphan", group="absent"))
    statuses = watched(world)
    world.run_to("9s")
    assert complaints(statuses) == []
    world.run_to("10s")
    assert sorted(each.key for each in complaints(statuses)) == ["default/empty", "default/orphan"]


def test_a_group_with_no_minimum_and_no_pods_does_not_wait_and_its_later_pod_is_placed():
    world = World(node("a"), group("ray", min_member=0, phase="Running"), pod("driver", group="ray", at="1h"))
    world.run_to("30m")
    assert not world.job("ray").waits
    assert (shown(world, GroupStatus)["ray"].phase, shown(world, GroupStatus)["ray"].waiting) == ("Completed", "")
    world.run_to("61m")
    assert world.placed("ray") == ["a"]


def test_keys_of_min_resources_that_no_node_can_have_do_not_block_admission():
    minimum = {"cpu": "1", "storage": "1Gi", "volcano.sh/vgpu-memory-percentage": "50"}
    world = World(node("a"), group("g", minResources=minimum), pod("p", group="g"))
    world.settle()
    assert world.placed("g") == ["a"]


def test_a_group_is_not_unschedulable_while_its_volume_is_promptly_provisioned():
    disk = [storage_class("quick", provision_time="5s"), claim("data", storage_class="quick")]
    world = World(node("a"), disk, gang("g", pods=1, claims=["data"]))
    statuses = watched(world)
    world.run_to("1m")
    assert world.placed("g") == ["a"]
    assert [each.reason for each in complaints(statuses)] == ["Schedulable"]


def test_a_phase_that_another_writer_puts_back_is_written_again():
    world = World(node("a"), gang("g", pods=1))
    world.settle()
    running = shown(world, GroupStatus)["g"]
    world.cluster.publish([GroupStatus(key=running.key, uid=running.uid, phase="Inqueue")])
    world.settle()
    assert world.cache.objects["group"][running.key].phase == "Running"
