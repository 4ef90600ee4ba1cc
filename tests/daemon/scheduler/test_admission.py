from tephra.events.reasons import Cause, Shortfall
from tests.support.world import World, config, gang, group, job, manifest, node, pod, priority_class, queue

FIRST_TIER = ["priority", "gang", "conformance"]
NOWHERE = {"nodeSelector": {"pool": "absent"}}


def team_of_six(*more, **switches):
    limited = queue("team", capability={"cpu": 6})
    return World(config(tephra=switches), node("a", cpu=16), limited, *more)


def test_a_refused_job_has_the_numbers_and_its_place_in_line():
    world = team_of_six(job("j", queue="team", cpu=4, replicas=3, every="1s"))
    world.settle()
    assert world.why("j-2").cause == Cause.CAPABILITY
    assert world.why("j-2").queue == "team"
    assert world.why("j-2").shortfall == Shortfall("cpu", wanted=4000, free=2000, limit=6000)
    assert [world.job(name).state.place for name in ("j-1", "j-2")] == [1, 2]
    assert "wants 4 cpu, 2 free of 6" in world.report["jobs"]["default/j-2"]["reason"]


def test_with_the_switch_off_a_stuck_job_keeps_others_out_as_in_volcano():
    stuck, able = job("stuck", queue="team", cpu=4, **NOWHERE), job("able", queue="team", cpu=4, at="5s")
    world = team_of_six(stuck, able, **{"pass-stuck-jobs": False})
    world.run("5m")
    assert world.phase("able") == "Pending"

    world.add(config())
    world.settle()
    assert world.placed("able") == ["a"]
    world.check_replay()


def test_a_group_that_never_makes_its_pods_is_passed_after_a_minute():
    idle = group("idle", queue="team", minResources={"cpu": 6})
    world = team_of_six(idle, job("able", queue="team", cpu=4, at="5s"))
    world.run("2m")
    assert world.pod("able-main-0")["boundAt"] == 60


def test_a_deep_backlog_that_cannot_run_makes_the_pods_of_eight_jobs_only():
    world = team_of_six(job("j", queue="team", cpu=4, replicas=30, **NOWHERE))
    world.run("14m")
    assert len(world.report["pods"]) == 1 + 8
    assert {command.how for command in world.issued("admit")} == {"vote", "past-stuck"}


def test_a_job_is_not_passed_in_when_no_node_has_room_for_it():
    limited = queue("team", capability={"cpu": 6})
    stuck, wide = job("stuck", queue="team", cpu=4, **NOWHERE), job("wide", queue="team", cpu=5, at="5s")
    world = World(node("a", cpu=4), node("b", cpu=4), limited, stuck, wide)
    world.run("5m")
    assert world.phase("wide") == "Pending"


def test_with_the_switch_off_a_full_queue_keeps_out_a_job_that_may_preempt():
    def world_with(switch):
        tiers = (["priority", "conformance"], ["predicates", "proportion"])
        return World(
            config("enqueue, allocate, preempt", *tiers, tephra={"admit-by-eviction": switch}),
            node("a", cpu=16),
            priority_class("high", 100),
            queue("team", capability={"cpu": 4}),
            job("filler", queue="team", cpu=4),
            job("urgent", queue="team", cpu=4, priority_class="high", at="10s"),
        )

    for switch, phase in ((True, "Running"), (False, "Pending")):
        world = world_with(switch)
        world.run("1m")
        assert world.phase("urgent") == phase


def test_an_elastic_cluster_admits_up_to_capability_whatever_the_nodes():
    jobs = job("j", queue="team", cpu=4, replicas=3)
    world = World(config(tephra={"elastic-cluster": True}), queue("team", capability={"cpu": 8}), jobs)
    world.settle()
    assert [world.phase(f"j-{index}") for index in range(3)] == ["Inqueue", "Inqueue", "Pending"]
    assert world.why("j-0").more_nodes_help
    assert not world.why("j-2").more_nodes_help


def test_a_quota_does_not_count_a_groups_own_pods_twice():
    quota = manifest("v1", "ResourceQuota", "cores", spec={"hard": {"requests.cpu": "4"}})
    made_first = [group("g", minResources={"cpu": 3, "requests.cpu": 3}), pod("g-0", group="g", cpu=3)]
    tiers = (FIRST_TIER, ["resourcequota", "predicates"])
    world = World(config("enqueue, allocate", *tiers), node("a"), quota, made_first)
    world.settle()
    assert world.placed("g") == ["a"]


def test_a_quota_counts_an_admitted_group_that_has_yet_to_make_its_pods():
    quota = manifest("v1", "ResourceQuota", "cores", spec={"hard": {"requests.cpu": "4"}})
    groups = group("g", minResources={"requests.cpu": 3}, replicas=2, every="1s")
    world = World(config("enqueue, allocate", FIRST_TIER, ["resourcequota"]), node("a"), quota, groups)
    world.settle()
    assert (world.phase("g-0"), world.phase("g-1")) == ("Inqueue", "Pending")
    assert world.why("g-1").cause == Cause.QUOTA


def test_a_guarantee_above_capability_stops_only_its_own_queue():
    broken = queue("broken", capability={"cpu": 2}, guarantee={"resource": {"cpu": 8}})
    world = World(node("a", cpu=8), broken, gang("lost", pods=1, queue="broken"), gang("fine", pods=8))
    world.settle()
    assert len(world.placed("fine")) == 8
    assert "guarantee 8 is above its capability 2" in world.pod("lost-0")["reason"]


def test_absurd_quantities_affect_only_their_own_jobs():
    greedy = queue("greedy", guarantee={"resource": {"cpu": "9E"}})
    giants = [gang("giant", pods=2, cpu="8E", memory="7Ei"), job("vast", cpu="1E")]
    world = World(node("a", cpu=8), greedy, giants, gang("fine", pods=8))
    world.run("30m")
    assert len(world.placed("fine")) == 8
    assert "cpu" in world.pod("giant-0")["reason"]
    assert "cpu" in world.report["jobs"]["default/vast"]["reason"]
    world.check_replay()


def test_pods_count_towards_the_share_of_a_queue_that_names_them_and_never_limit_it():
    world = World(node("a"), queue("few", capability={"pods": 2}), gang("g", pods=4, min_member=1, queue="few"))
    world.settle()
    world.check({"pods": "g-*", "running": 4}, {"queue": "few", "share": 2})


def test_with_the_switch_off_a_busy_queue_has_volcanos_share_of_one():
    world = team_of_six(job("j", queue="team", cpu=3), **{"entitlement-share": False})
    world.settle()
    world.check({"queue": "team", "share": 1})


def test_a_pause_stops_all_commands_until_it_is_lifted():
    world = World(config(tephra={"paused": True}), node("a"), gang("g", pods=2))
    assert world.run("1h") == []
    assert "paused" in world.pod("g-0")["reason"]

    world.add(config())
    world.settle()
    assert world.placed("g") == ["a", "a"]
    world.check_replay()


def test_a_gang_of_pods_that_request_nothing_starts_whole_or_not_at_all():
    world = World(node("a", pods=2), gang("g", pods=3, cpu=0, memory="0"))
    world.settle()
    assert world.placed("g") == []
    assert "too many pods" in world.pod("g-0")["reason"]

    world.add(node("b", pods=1))
    world.settle()
    assert world.placed("g") == ["a", "a", "b"]


def test_a_gang_waits_for_its_gated_member():
    gated = pod("g-2", group="g", schedulingGates=[{"name": "example.com/data"}])
    world = World(node("a"), gang("g", pods=2, min_member=3), gated)
    world.settle()
    assert world.placed("g") == []
    assert (world.why("g").cause, world.why("g").subject) == (Cause.GATED, "example.com/data")
