import pytest

from tephra.events.reasons import Cause
from tephra.events.workload import EPOCH
from tests.support.cards import card_node, cards_of, holder, slice_pod
from tests.support.fit import ZONE, repelling
from tests.support.world import World, config, gang, group, job, node, plugin, pod, priority_class, queue

CAPACITY = (["priority", "gang"], ["predicates", "capacity", "nodeorder"])


def impatient(*tiers, **more):
    return config("enqueue, allocate, backfill", *tiers, arguments={"allocate": {"reserve-after": "1m", **more}})


def declared(name, runtime, **options):
    return gang(name, pods=1, runtime=runtime, annotations={"tephra.sh/expected-runtime": runtime}, **options)


def test_a_job_behind_the_reservation_says_for_whom_and_until_when():
    world = World(impatient(), node("a"), declared("old", "10m", cpu=4), gang("big", pods=1, cpu=8, at="1s"))
    world.run("2m")
    world.add(gang("small", pods=1))
    world.settle()
    reason = world.why("small")
    assert (reason.cause, reason.holder, reason.until) == (Cause.RESERVED, "default/big", EPOCH + 600_000)
    world.check_replay()


def test_a_reservation_names_no_job_of_another_namespace():
    secret = gang("secret-project", pods=1, cpu=8, at="1s", namespace="other")
    world = World(impatient(), node("a"), gang("old", pods=1, cpu=4), secret, gang("small", pods=1, at="2m"))
    world.run("3m")
    assert "reserved for a job of another namespace" in world.pod("small-0")["reason"]


def test_room_on_a_node_that_is_not_reserved_stays_in_use():
    halves = gang("old", pods=2, cpu=4)
    world = World(impatient(), node("a"), node("b"), halves, gang("big", pods=1, cpu=8, at="1s"))
    world.run("2m")
    world.add(gang("small", pods=5, min_member=1))
    world.settle()
    assert world.placed("small") == ["b"] * 4


def test_room_that_will_be_left_over_stays_in_use():
    world = World(
        impatient(), node("a"), gang("old", pods=1, cpu=4, runtime="10m"), gang("big", pods=1, cpu=6, at="1s")
    )
    world.run("2m")
    world.add(gang("small", pods=4, min_member=1))
    world.run("9m")
    assert world.placed("small") == ["a"] * 2
    assert world.pod("big-0")["boundAt"] == 600


def test_a_job_that_ranks_ahead_is_not_held_back():
    urgent = job("urgent", priority_class="high", at="2m")
    waiting = [gang("old", pods=1, cpu=4), gang("big", pods=1, cpu=8, at="1s")]
    world = World(impatient(*CAPACITY), node("a"), priority_class("high", 9), waiting, urgent)
    world.run("3m")
    assert world.pod("urgent-main-0")["boundAt"] == 120


def test_a_job_that_could_never_run_reserves_nothing():
    daemon = pod("daemon", cpu=1, nodeName="a", schedulerName="default-scheduler")
    world = World(impatient(), node("a"), daemon, gang("big", pods=1, cpu=8), gang("small", pods=1, at="5m"))
    world.run("6m")
    assert world.job("big").state.reservation is None
    assert world.placed("small") == ["a"]


@pytest.mark.parametrize(("cpu", "reserves"), [(5, True), (6, False)])
def test_a_job_reserves_only_what_the_guarantees_of_other_branches_could_leave_it(cpu, reserves):
    tree = impatient(["priority", "gang"], ["predicates", plugin("capacity", enableHierarchy=True)])
    queues = [queue("ours", parent="root"), queue("division", parent="root")]
    queues.append(queue("theirs", parent="division", guarantee={"resource": {"cpu": "3"}}))
    jobs = [gang("old", pods=1, cpu=1, queue="ours"), gang("big", pods=1, cpu=cpu, queue="ours", at="1s")]
    world = World(tree, node("a"), *queues, *jobs, gang("small", pods=1, queue="ours", at="5m"))
    world.run("6m")
    assert (world.job("big").state.reservation is not None) == reserves
    assert world.placed("small") == ([] if reserves else ["a"])


def test_nobody_passes_by_duration_once_a_running_job_has_overrun():
    late = gang("late", pods=1, cpu=4, annotations={"tephra.sh/expected-runtime": "2m"})
    world = World(impatient(), node("a"), late, gang("big", pods=1, cpu=8, at="1s"), declared("short", "1s", at="3m"))
    world.run("4m")
    assert world.why("short").cause == Cause.RESERVED


def test_a_reservation_holds_back_other_queues_only_within_what_its_own_deserves():
    def guest_runs(deserved, guest_priority=0):
        queues = [queue("own", deserved={"cpu": deserved}), queue("guest", priority=guest_priority)]
        jobs = [gang("old", pods=1, cpu=4, queue="guest"), gang("big", pods=1, cpu=8, queue="own", at="1s")]
        world = World(impatient(*CAPACITY), node("a"), queues, jobs, gang("new", pods=1, queue="guest", at="2m"))
        world.run("3m")
        return bool(world.placed("new"))

    assert not guest_runs(deserved=8)
    assert guest_runs(deserved=4)
    assert guest_runs(deserved=8, guest_priority=1)


def test_reservations_of_two_queues_do_not_wait_for_each_other_in_a_ring():
    """By age `low` is before `wide`, and `wide` before `high`. But `high` is before `low` in their queue."""
    nodes = [node(name, labels={"pool": name}) for name in "ab"]
    queues = [queue("x", deserved={"cpu": 8}, capability={"cpu": 8}), queue("y", deserved={"cpu": 16})]
    jobs = [
        gang("old", pods=2, cpu=8, runtime="10m"),
        gang("low", pods=1, cpu=8, queue="x", nodeSelector={"pool": "a"}, at="1s"),
        gang("wide", pods=2, cpu=8, queue="y", at="1m"),
        job("high", cpu=8, queue="x", nodeSelector={"pool": "b"}, at="2m", priority_class="high"),
    ]
    world = World(impatient(*CAPACITY), nodes, queues, priority_class("high", 10), jobs)
    world.run("9m")
    assert all(world.job(name).state.reservation for name in ("low", "wide", "high"))
    world.run("2m")
    assert world.placed("wide") == ["a", "b"]
    world.check_replay()


def test_room_is_reserved_in_the_queue_as_well_as_on_nodes():
    stream = job("small", queue="team", replicas=40, every="20s", runtime="50s")
    big = job("big", queue="team", cpu=4, at="30s")
    world = World(impatient(), node("a", cpu=64), queue("team", capability={"cpu": 4}), stream, big)
    world.run("4m")
    assert world.pod("big-main-0")["boundAt"] == 130
    world.check_replay()


def test_a_reservation_moves_to_a_node_that_comes_free():
    olds = [gang("forever", pods=2, cpu=4), gang("brief", pods=1, cpu=8, runtime="5m", at="1s")]
    nodes = [node("a"), node("b"), node("c")]
    world = World(impatient(), nodes, olds, gang("big", pods=2, cpu=8, at="2s"), gang("small", pods=1, cpu=8, at="2m"))
    world.run("6m")
    assert {placement.node for placement in world.job("big").state.reservation.placements} == {"a", "c"}
    assert world.placed("small") == []


def test_each_lapse_doubles_the_wait():
    world = World(
        impatient(**{"reserve-for": "2m"}), node("a"), gang("old", pods=1, cpu=4), gang("big", pods=1, cpu=8, at="1s")
    )
    made = []
    for _ in range(20):
        world.run("1m")
        if (reservation := world.job("big").state.reservation) and reservation.since not in made:
            made.append(reservation.since)
    assert [(since - EPOCH) // 60_000 for since in made] == [1, 4, 8, 14]


def test_queue_room_that_will_be_left_over_stays_in_use():
    team = [gang("old", pods=1, cpu=4, queue="team"), gang("big", pods=1, cpu=6, queue="team", at="1s")]
    world = World(impatient(), node("a", cpu=64), queue("team", capability={"cpu": 8}), team)
    world.run("2m")
    world.add(gang("small", pods=4, min_member=1, queue="team"))
    world.settle()
    assert world.placed("small") == ["a"] * 2


def test_a_stream_that_wants_the_same_host_port_does_not_starve_the_reserved_job():
    def on_port_80(manifests):
        manifests[-1]["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
        return manifests

    waiting = [gang("old", pods=1, cpu=2, runtime="200s"), on_port_80(gang("big", pods=1, cpu=7, at="1s"))]
    behind = [on_port_80(gang("rival", pods=1, at="70s")), gang("harmless", pods=1, at="70s")]
    world = World(impatient(), node("a"), waiting, behind)
    world.run("4m")
    assert [world.pod(f"{name}-0")["boundAt"] for name in ("big", "rival", "harmless")] == [200, None, 70]


def test_an_old_backlog_that_cannot_run_is_not_all_admitted_to_reserve():
    backlog = job("j", queue="team", cpu=4, replicas=30, nodeSelector={"pool": "absent"})
    world = World(node("a", cpu=16), queue("team", capability={"cpu": 6}), backlog)
    world.run("20m")
    assert len(world.report["pods"]) == 1 + 8 + 8


def impatient_with_cards(policy=""):
    arguments = {"deviceshare.VGPUEnable": True, "deviceshare.SchedulePolicy": policy}
    return impatient(["gang", "predicates", plugin("deviceshare", arguments)])


@pytest.mark.parametrize("policy", ["", "binpack", "spread"])
def test_the_emptiest_card_drains_for_the_reserved_pod_while_the_others_stay_in_use(policy):
    old = [holder("more", "a0", 3000), holder("less", "a1", 2000, runtime="3m")]
    waiting = [slice_pod("whole", 8000, at="1s"), slice_pod("small", 2000, replicas=3, at="2m")]
    world = World(impatient_with_cards(policy), card_node("a", cards=2), old, waiting)
    world.run("150s")
    assert [cards_of(world, f"small-{index}") for index in range(3)] == [["a0"], ["a0"], []]
    assert world.why("small-2").cause == Cause.RESERVED
    world.run("1m")
    assert world.pod("whole")["boundAt"] == 180
    world.check_replay()


def test_a_gang_reserves_a_free_card_and_a_busy_one_of_the_same_node():
    pair = [group("pair", min_member=2), *(slice_pod(f"pair-{index}", 8000, group="pair") for index in range(2))]
    others = [holder("old", "a0", 2000, runtime="3m"), slice_pod("small", 2000, at="2m")]
    world = World(impatient_with_cards(), card_node("a", cards=2), pair, others)
    world.run("4m")
    assert [world.pod(name)["boundAt"] for name in ("pair-0", "pair-1", "small")] == [180, 180, None]


def test_what_a_reserved_pod_will_leave_of_its_card_stays_in_use():
    waiting = [slice_pod("big", 5000, cpu=8, at="1s"), slice_pod("small", 2000, cpu=0, replicas=2, at="2m")]
    world = World(impatient_with_cards(), card_node("a", cpu=8), pod("old"), waiting)
    world.run("3m")
    assert [cards_of(world, f"small-{index}") for index in range(2)] == [["a0"], []]


def test_a_whole_zone_drains_of_the_pods_that_the_reserved_one_shuns():
    web = {"app": "web"}
    nodes = [node(name, labels={ZONE: "z"}) for name in "ab"]
    stream = pod("web", labels=web, replicas=20, every="30s", runtime="70s")
    behind = [pod("rival", labels=web, at="80s"), pod("unlabelled", at="80s")]
    world = World(impatient(), nodes, stream, pod("loner", affinity=repelling(web, ZONE), at="10s"), behind)
    world.run("100s")
    assert world.why("rival").cause == Cause.RESERVED
    world.run("1m")
    assert [world.pod(name)["boundAt"] for name in ("loner", "rival", "unlabelled")] == [130, None, 80]
    world.check_replay()


def test_room_is_reserved_under_a_node_groups_limit():
    red = {"nodeGroupAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": ["red"]}}
    team = queue("default", affinity=red)
    team["metadata"]["annotations"]["volcano.sh/nodegroup-resource-limits"] = '{"red": {"cpu": "4"}}'
    nodes = [node(name, labels={"volcano.sh/nodegroup-name": "red"}) for name in "ab"]
    jobs = [pod("small", replicas=20, every="30s", runtime="70s"), pod("big", cpu=4, at="10s")]
    world = World(impatient(["gang", "predicates", "nodeorder", "nodegroup"]), nodes, team, jobs)
    world.run("3m")
    assert world.pod("big")["boundAt"] == 130
    world.check_replay()


@pytest.mark.parametrize("reserve_for", ["1h", "30s"])
@pytest.mark.parametrize(("tiers", "other_queue"), [(CAPACITY, "default"), ((), "other")])
def test_a_job_admitted_to_reserve_leaves_a_running_group_its_minimum(tiers, other_queue, reserve_for):
    spark = [
        group("app", minResources={"cpu": 8}),
        pod("driver", group="app", runtime="5m"),
        pod("executor", group="app", cpu=4, at="3m", runtime="2m"),
    ]
    other = job("other", queue=other_queue, cpu=3, at="10s")
    world = World(impatient(*tiers, **{"reserve-for": reserve_for}), node("a"), queue("other"), spark, other)
    world.run("170s")
    assert (world.phase("other"), world.placed("other")) == ("Inqueue", [])
    world.run("3m")
    assert (world.pod("executor")["boundAt"], world.pod("other-main-0")["boundAt"]) == (180, 300)
    world.check_replay()
