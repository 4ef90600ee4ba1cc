import pytest
from msgspec.structs import replace

from tephra.events.cluster import Budget
from tephra.events.reasons import Cause
from tests.support.world import (
    World,
    claim,
    config,
    gang,
    group,
    job,
    manifest,
    node,
    plugin,
    pod,
    priority_class,
    queue,
    storage_class,
    task,
)

CLASSES = [priority_class("low", 1), priority_class("mid", 10), priority_class("high", 100)]
BY_POD = ["priority", plugin("gang", enablePreemptable=False), "conformance"]
OWNER_AND_GUEST = [queue("owner", deserved={"cpu": 8}), queue("guest", deserved={"cpu": 1})]


def preempting(**switches):
    return [config("enqueue, allocate, preempt", BY_POD, ["predicates", "binpack"], tephra=switches), CLASSES]


def reclaiming(*first_tier, action="reclaim", **switches):
    tiers = (["priority", "gang", *first_tier], ["predicates", "capacity", "binpack"])
    return [config(f"enqueue, allocate, {action}", *tiers, tephra=switches), OWNER_AND_GUEST]


def budget(app, *, at=0, **bound):
    spec = {"selector": {"matchLabels": {"app": app}}, **bound}
    return manifest("policy/v1", "PodDisruptionBudget", app, spec=spec, at=at)


def evicted(world):
    return sorted(command.pod.removeprefix("default/") for command in world.issued("evict"))


def test_an_eviction_records_its_action_its_rule_and_who_gained():
    world = World(reclaiming(), node("a", cpu=4), job("g", queue="guest", pods=2, cpu=2))
    world.settle()
    world.add(gang("claim", pods=1, queue="owner"))
    world.settle()
    facts = {(each.action, each.rule, each.for_job, each.for_queue) for each in world.issued("evict")}
    assert facts == {("reclaim", "whole gang, offered by capacity", "default/claim", "owner")}
    assert "evicted by reclaim for queue owner" in world.report["jobs"]["default/g"]["reason"]
    world.take_snapshot()
    world.delete("pod", "claim-0")
    world.settle()
    assert world.job("g").state.evicted is None
    world.check_replay()


def test_with_the_switch_off_a_gang_is_broken_as_in_volcano():
    borrowed = gang("g", pods=2, cpu=2, queue="guest")
    claim = gang("claim", pods=1, queue="owner", at="5s")
    world = World(reclaiming(**{"whole-gang-eviction": False}), node("a", cpu=4), borrowed, claim)
    world.run("10s")
    assert evicted(world) == ["g-1"]


def test_one_protected_member_protects_its_gang():
    borrowed = gang("g", pods=1, min_member=2, cpu=2, queue="guest")
    anchor = pod("g-1", group="g", cpu=2, annotations={"volcano.sh/preemptable": "false"})
    world = World(reclaiming(), node("a", cpu=4), borrowed, anchor, gang("claim", pods=1, queue="owner", at="5s"))
    world.run("1m")
    assert evicted(world) == []


def test_a_budget_is_judged_on_the_whole_gang():
    borrowed = gang("g", pods=2, cpu=2, queue="guest", labels={"app": "db"})
    claim = gang("claim", pods=1, queue="owner", at="5s")
    world = World(reclaiming("pdb"), node("a", cpu=4), budget("db", maxUnavailable=1), borrowed, claim)
    world.run("1m")
    assert evicted(world) == []


def test_gangreclaim_spares_a_group_that_is_marked_not_preemptable():
    anchored, loose = (gang(name, pods=2, queue="guest") for name in ("z-anchored", "loose"))
    anchored[0]["metadata"]["annotations"]["volcano.sh/preemptable"] = "false"
    claim = gang("claim", pods=1, queue="owner", at="5s")
    world = World(reclaiming(action="gangreclaim"), node("a", cpu=4), anchored, loose, claim)
    world.run("1m")
    assert evicted(world) == ["loose-0", "loose-1"]


def test_the_node_with_the_lowest_top_priority_wins_and_then_the_one_with_fewest_victims():
    running = [
        job("mid", cpu=4, priority_class="mid", nodeSelector={"kubernetes.io/hostname": "a"}),
        job("many", priority_class="low", replicas=4, nodeSelector={"kubernetes.io/hostname": "b"}),
        job("two", cpu=2, priority_class="low", replicas=2, nodeSelector={"kubernetes.io/hostname": "c"}),
    ]
    nodes = [node(name, cpu=4) for name in "abc"]
    world = World(preempting(), nodes, running, job("urgent", cpu=4, priority_class="high", at="5s"))
    world.run("10s")
    assert evicted(world) == ["two-0-main-0", "two-1-main-0"]


def test_a_victim_that_proves_unneeded_is_spared():
    running = [job("tiny", cpu=1, priority_class="low"), job("large", cpu=3, priority_class="mid")]
    world = World(preempting(), node("a", cpu=4), running, job("urgent", cpu=3, priority_class="high", at="5s"))
    world.run("10s")
    assert evicted(world) == ["large-main-0"]


def test_the_idle_part_of_kept_room_is_not_swapped_for_a_slower_one():
    running = [
        job("quick", cpu=2, priority_class="low", stop_time="20s"),
        job("slow", cpu=2, priority_class="mid", stop_time="5m"),
    ]
    first = job("first", cpu=3, priority_class="high", at="5s")
    second = job("second", cpu=1, priority_class="high", at="10s")
    world = World(preempting(), node("a", cpu=5), running, first, second)
    world.run("10m")
    assert world.pod("first-main-0")["boundAt"] == 25
    assert world.pod("second-main-0")["boundAt"] == 310


def test_kept_room_is_let_go_when_its_node_is():
    filler = job("filler", cpu=4, priority_class="low", stop_time="1h")
    world = World(preempting(), node("a", cpu=4), filler, job("urgent", cpu=4, priority_class="high", at="5s"))
    world.run("10s")
    assert [placement.node for placement in world.job("urgent").state.nomination.placements] == ["a"]

    world.add(node("a", cpu=4, unschedulable=True))
    world.settle()
    assert world.job("urgent").state.nomination is None


def test_a_nominated_job_starts_elsewhere_if_its_victims_are_slow_to_go():
    filler = job("filler", cpu=4, priority_class="low", stop_time="1h")
    urgent = job("urgent", cpu=4, priority_class="high", at="5s")
    world = World(preempting(), node("a", cpu=4), node("b", cpu=4, at="1m"), filler, urgent)
    world.run("2m")
    assert (world.pod("urgent-main-0")["node"], world.pod("urgent-main-0")["boundAt"]) == ("b", 60)


def test_the_brake_spreads_evictions_over_minutes():
    fillers, urgent = (
        job("filler", priority_class="low", replicas=5),
        job("urgent", priority_class="high", replicas=5, at="5s"),
    )
    world = World(preempting(**{"max-evictions-per-minute": 2}), node("a", cpu=5), fillers, urgent)
    world.run("30s")
    assert world.why("urgent-4").cause == Cause.PAUSED
    world.take_snapshot()
    world.run("5m")
    assert [c["at"] for c in world.report["commands"] if c["type"] == "evict"] == [5, 5, 65, 65, 125]
    world.check_replay()


def test_revocable_nodes_take_preemptable_pods_inside_their_window_and_shuffle_clears_them_after():
    tdm = plugin("tdm", {"tdm.revocable-zone.night": "00:10-00:20"})
    lent = node("lent", labels={"volcano.sh/revocable-zone": "night"})
    guest = job("guest", annotations={"volcano.sh/preemptable": "true"})
    world = World(config("enqueue, allocate, shuffle", ["gang", tdm], ["predicates"]), lent, guest, job("plain"))
    world.run("25h")
    times = [(c["type"], c["at"] / 60) for c in world.report["commands"] if "pod" in c]
    assert times == [("bind", 10), ("evict", 20), ("bind", 24 * 60 + 10), ("evict", 24 * 60 + 20)]
    assert world.placed("plain") == []
    world.check_replay()


def test_a_job_that_needs_more_victims_than_the_brake_allows_gets_them_in_instalments():
    fillers = job("filler", priority_class="low", replicas=5)
    urgent = job("urgent", cpu=5, priority_class="high", at="5s")
    world = World(preempting(**{"max-evictions-per-minute": 2}), node("a", cpu=5), fillers, urgent)
    world.run("90s")
    world.take_snapshot()
    world.run("5m")
    assert [c["at"] for c in world.report["commands"] if c["type"] == "evict"] == [5, 5, 65, 65, 125]
    assert world.pod("urgent-main-0")["boundAt"] == 126
    world.check_replay()


def test_a_launcher_that_asks_for_nothing_does_not_keep_its_gang_from_reclaiming():
    mpi = [
        gang("mpi", pods=1, min_member=2, cpu=4, queue="owner", at="5s"),
        pod("launcher", group="mpi", cpu=0, memory="0", at="5s"),
    ]
    world = World(
        reclaiming(action="reclaim, backfill"), node("a", cpu=4), gang("g", pods=1, cpu=4, queue="guest"), mpi
    )
    world.run("10s")
    assert world.placed("mpi") == ["a", "a"]


def test_a_gang_of_mixed_sizes_evicts_although_its_small_pod_comes_first():
    fillers = job("filler", priority_class="low", cpu=2, replicas=3)
    mixed = job("mixed", priority_class="high", tasks=[task("a", cpu=2), task("b", cpu=4)], at="5s")
    world = World(preempting(), node("a", cpu=4), node("b", cpu=2), fillers, mixed)
    world.run("10s")
    assert world.placed("mixed") == ["a", "b"]


def test_the_victims_of_two_tiers_are_not_pooled():
    tiers = (["priority", "gang"], ["predicates", "drf"])
    lower = job("lower", pods=3, min_available=1, priority_class="low")
    peer = job("peer", pods=10, min_available=1, priority_class="high")
    world = World(config("allocate, preempt", *tiers), CLASSES, node("a", cpu=13), lower, peer)
    world.settle()
    world.add(job("wide", pods=6, priority_class="high"))
    world.settle()
    assert evicted(world) == []


def test_an_evictable_spark_groups_promise_does_not_keep_out_the_job_that_may_evict_it():
    spark = [
        group("app", queue="team", minResources={"cpu": 8}, priorityClassName="low"),
        pod("exec", group="app", replicas=8),
    ]
    urgent = job("urgent", queue="team", cpu=2, priority_class="high", at="5s")
    world = World(
        config("enqueue, allocate, preempt", ["priority", "gang"], ["proportion"]),
        CLASSES,
        node("a", cpu=32),
        queue("team", capability={"cpu": 8}),
        spark,
        urgent,
    )
    world.run("10s")
    assert world.placed("urgent") == ["a"]
    assert len(evicted(world)) == 2


@pytest.mark.parametrize("action", ["reclaim", "gangreclaim"])
def test_a_victim_is_spared_when_a_gang_taken_later_frees_enough_for_every_pod(action):
    running = [gang("single", pods=1, cpu=2, queue="guest"), gang("pair", pods=2, cpu=2, queue="guest")]
    claim = gang("claim", pods=2, cpu=2, queue="owner", at="5s")
    world = World(reclaiming(action=action), node("n", cpu=2, replicas=3), running, claim)
    world.run("10s")
    assert evicted(world) == ["pair-0", "pair-1"]
    assert len(world.placed("claim")) == 2


def test_many_small_victims_are_spared_at_once_for_one_large_one():
    running = [job("big", cpu=40, priority_class="low"), job("small", priority_class="low", replicas=30, at="1s")]
    nodes = [node("n", cpu=1, replicas=30), node("z", cpu=40, memory="1Ti")]
    world = World(preempting(), nodes, running, job("urgent", pods=40, priority_class="high", at="5s"))
    world.run("10s")
    assert evicted(world) == ["big-main-0"]
    assert world.placed("urgent") == ["z"] * 40
    world.check_replay()


def test_a_victim_is_not_spared_for_room_that_a_filter_refuses():
    running = [job("big", cpu=2, priority_class="low"), job("small", priority_class="low", at="1s")]
    urgent = job("urgent", pods=2, priority_class="high", at="5s")
    urgent["spec"]["tasks"][0]["template"]["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    world = World(preempting(), node("a", cpu=1), node("b", cpu=2), running, urgent)
    world.run("10s")
    assert world.placed("urgent") == ["a", "b"]


@pytest.mark.parametrize("room", ["idle", "being released"])
def test_a_job_that_is_given_room_for_one_more_pod_can_still_be_a_victim(room):
    low = [group("low", priorityClassName="low"), pod("low-0", group="low", cpu=2, nodeName="b")]
    leaving = [] if room == "idle" else [pod("leaving", nodeName="a", delete_at="2s", stop_time="10m")]
    mid = pod("mid", cpu=2, nodeName="c", priorityClassName="mid")
    late = [pod("low-1", group="low", at="5s"), pod("urgent", cpu=2, priorityClassName="high", at="5s")]
    world = World(preempting(), node("a", cpu=1), node("b", cpu=2), node("c", cpu=2), low, leaving, mid, late)
    world.run("10s")
    assert evicted(world) == ["low-0"]
    world.check_replay()


def test_a_pod_that_waits_for_released_room_does_not_make_a_running_one_surplus():
    low = [group("low", priorityClassName="low"), pod("low-0", group="low", cpu=2, nodeName="b")]
    leaving = pod("leaving", nodeName="a", delete_at="2s", stop_time="10m")
    late = [pod("low-1", group="low", at="5s"), pod("urgent", cpu=2, priorityClassName="high", at="5s")]
    guarded = config(
        "enqueue, allocate, preempt", ["priority", "gang"], ["predicates"], tephra={"whole-gang-eviction": False}
    )
    world = World(guarded, CLASSES, node("a", cpu=1), node("b", cpu=2), low, leaving, late)
    world.run("1m")
    assert evicted(world) == []


@pytest.mark.parametrize("policy", ["PreemptLowerPriority", "Never"])
def test_preempting_before_allocating_leaves_a_higher_job_its_idle_room(policy):
    first = config("enqueue, preempt, allocate", BY_POD, ["predicates"])
    high = job("high", cpu=2, priority_class="high", preemptionPolicy=policy, at="5s")
    mid = job("mid", cpu=4, priority_class="mid", at="5s")
    world = World(first, CLASSES, node("a", cpu=4), job("low", cpu=2, priority_class="low"), high, mid)
    world.run("1m")
    assert world.pod("high-main-0")["boundAt"] == 5
    assert evicted(world) == []
    world.check_replay()


def slow_borrowers_under(bound):
    borrowed = gang("g", pods=4, min_member=1, cpu=2, queue="guest", labels={"app": "db"}, stop_time="5m")
    return World(reclaiming("pdb"), node("n", cpu=2, replicas=4), budget("db", **bound), borrowed)


@pytest.mark.parametrize("bound", [{"minAvailable": 2}, {"maxUnavailable": "50%"}])
def test_a_terminating_pod_is_not_charged_again_once_its_budget_shows_it(bound):
    world = slow_borrowers_under(bound)
    world.add(job("claim", cpu=2, queue="owner", replicas=3, at="5s", every="2s"))
    world.run("2m")
    assert [c["at"] for c in world.report["commands"] if c["type"] == "evict"] == [5, 15]
    world.check_replay()


def test_a_budget_whose_status_is_behind_is_not_exceeded():
    world = slow_borrowers_under({"minAvailable": 3})
    world.add(job("first", cpu=2, queue="owner", at="5s"))
    world.run("1m")
    store = world.cluster.world.store
    store.put(replace(store.table(Budget)["default/db"], allowed=1))
    world.add(job("second", cpu=2, queue="owner"))
    world.run("1m")
    assert world.cache.of(Budget)["default/db"].allowed == 1
    assert len(evicted(world)) == 1


def test_kept_room_is_let_go_when_its_queue_can_no_longer_hold_the_job():
    borrower, claim = job("g", cpu=4, queue="guest", stop_time="30s"), job("claim", cpu=4, queue="owner", at="5s")
    world = World(reclaiming(), node("a", cpu=4), borrower, claim)
    world.run("10s")
    assert world.job("claim").state.nomination

    world.add(queue("owner", deserved={"cpu": 2}, capability={"cpu": 2}))
    world.run("1m")
    assert world.why("claim").cause == Cause.CAPABILITY
    assert world.placed("g") == ["a"]


def test_deferred_victims_in_a_full_queue_do_not_cost_a_job_its_kept_room():
    tiers = (BY_POD, ["predicates", "capacity"])
    braked = config("allocate, preempt", *tiers, tephra={"max-evictions-per-minute": 1})
    fillers = job("filler", queue="team", priority_class="low", replicas=4)
    urgent = job("urgent", queue="team", cpu=4, priority_class="high", at="5s")
    world = World(braked, CLASSES, node("a", cpu=8), queue("team", capability={"cpu": 4}), fillers, urgent)
    world.run("150s")
    assert world.job("urgent").state.nomination.since == world.cluster.now() - 145_000
    world.run("1m")
    assert world.placed("urgent") == ["a"]


def test_a_deferred_eviction_is_dropped_if_its_budget_is_spent_meanwhile():
    borrowed = [gang(name, pods=1, queue="guest", labels={"app": "db"}) for name in "gh"]
    claim = gang("claim", pods=2, queue="owner", at="5s")
    braked = reclaiming("pdb", **{"max-evictions-per-minute": 1})
    shares = queue("guest", deserved={"cpu": "1m"})
    world = World(braked, shares, node("a", cpu=2), borrowed, claim, budget("db", minAvailable=1, at="30s"))
    world.run("5m")
    assert len(evicted(world)) == 1
    assert world.job("claim").state.nomination is None
    world.check_replay()


def test_a_deferred_eviction_for_a_running_job_is_dropped_if_its_pod_fits_elsewhere_meanwhile():
    borrowed = [gang(name, pods=1, queue="guest") for name in "gh"]
    elastic = [gang("elastic", pods=1, queue="owner"), pod("more", group="elastic", at="10s")]
    braked, shares = reclaiming(**{"max-evictions-per-minute": 1}), queue("guest", deserved={"cpu": "1m"})
    world = World(braked, shares, node("a", cpu=3), borrowed, elastic, gang("first", pods=1, queue="owner", at="5s"))
    world.run("30s")
    assert world.job("elastic").state.nomination.deferred
    world.add(node("b", cpu=1))
    world.run("5m")
    assert (world.pod("more")["node"], len(evicted(world))) == ("b", 1)
    world.check_replay()


def test_a_gang_too_large_for_the_brake_is_passed_over_for_a_smaller_victim():
    running = [
        job("large", pods=3, cpu=2, queue="guest", priority_class="low"),
        job("one", cpu=2, queue="guest", priority_class="mid"),
    ]
    claims = job("claim", cpu=2, queue="owner", replicas=2, at="5s", every="2m")
    world = World(reclaiming(**{"max-evictions-per-minute": 2}), CLASSES, node("n", cpu=2, replicas=4), running, claims)
    world.run("5m")
    assert evicted(world) == ["one-main-0"]
    assert world.why("claim-1").detail == "the evictions that it needs would pass the limit of 2 a minute"


def test_reclaim_takes_a_pod_that_is_still_starting_only_with_its_gang():
    starting = pod("starting", group="g", cpu=2, nodeName="a") | {"status": {"phase": "Pending"}}
    claim = gang("claim", pods=1, cpu=2, queue="owner", at="5s")
    world = World(reclaiming(), node("a", cpu=3), group("g", min_member=2, queue="guest"), starting, claim)
    world.run("1m")
    assert evicted(world) == []

    world.add(pod("running", group="g", nodeName="a"))
    world.settle()
    assert evicted(world) == ["running", "starting"]


def test_with_the_switch_off_the_first_tier_that_offers_anybody_decides_node_by_node():
    elastic = gang("elastic", pods=2, min_member=1, cpu=2, queue="guest", nodeName="a")
    claim = gang("claim", pods=1, cpu=4, queue="owner", at="5s")
    world = World(reclaiming(**{"whole-gang-eviction": False}), node("a", cpu=4), elastic, claim)
    world.run("1m")
    assert evicted(world) == []

    world.add(node("b", cpu=4), gang("big", pods=1, cpu=4, queue="guest", nodeName="b"))
    world.settle()
    assert evicted(world) == ["big-0"]


@pytest.mark.parametrize(("rank", "victims"), [("low", ["single-main-0"]), ("high", [])])
def test_plugins_that_agree_on_no_victim_are_overruled_by_the_next_except_for_priority(rank, victims):
    running = [
        job("single", gpus=1, priority_class=rank),
        job("minor", priority_class="low"),
        job("elastic", pods=2, min_available=1, priority_class="high"),
    ]
    one_tier = config("enqueue, allocate, preempt", ["priority", "gang", "conformance"], ["predicates"])
    world = World(one_tier, CLASSES, node("a", cpu=8, gpus=1), running)
    world.add(job("urgent", gpus=1, priority_class="high", at="5s"))
    world.run("5m")
    assert evicted(world) == victims
    world.check_replay()


def test_nobody_is_evicted_for_room_that_a_revert_gives_back():
    stuck = [storage_class("stuck", provision_time="never"), claim("data", storage_class="stuck")]
    guests = [gang("running", pods=1, queue="guest"), gang("held", pods=1, queue="guest", claims=["data"])]
    world = World(reclaiming(), node("a", cpu=2), stuck, guests, gang("mine", pods=1, queue="owner", at="10m"))
    world.run("601s")
    assert (len(world.issued("revert-volumes")), evicted(world), world.placed("mine")) == (1, [], ["a"])
    world.check_replay()


def test_a_nomination_ends_when_the_rest_of_its_sub_group_is_lost():
    pairs = [{"name": "pair", "subGroupSize": 2, "minSubGroups": 1, "labelSelector": {}, "matchLabelKeys": ["part"]}]
    members = [pod(f"{part}-{index}", group="g", labels={"part": part}) for part in "ab" for index in range(2)]
    world = World(
        reclaiming(), node("n", cpu=4), group("g", min_member=2, queue="owner", subGroupPolicy=pairs), members
    )
    world.settle()
    world.delete("pod", "b-0")
    world.add(gang("guest", pods=1, cpu=1, queue="guest", stop_time="30s"), queue("guest", deserved={"cpu": "1m"}))
    world.settle()
    world.add(pod("b-2", group="g", labels={"part": "b"}))
    world.settle()
    assert evicted(world) == ["guest-0"]
    world.delete("pod", "b-1")
    world.run("1m")
    assert world.placed("g") == ["n", "n"]
