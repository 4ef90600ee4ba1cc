from datetime import UTC, datetime

import pytest

from tephra.adapters.logs import MemoryLog
from tephra.daemon.journal import Journal
from tephra.daemon.query.local import open_query
from tephra.daemon.query.questions import NotFound
from tephra.events.policy import Flags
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
)

GPU = "nvidia.com/gpu"
PREEMPTING = config(
    "enqueue, allocate, preempt", ["priority", plugin("gang", enablePreemptable=False)], ["predicates", "proportion"]
)


def test_nodes_are_grouped_by_why_they_refuse_with_the_nearest_miss_first(ask):
    h100 = {"labels": {"gpu": "h100"}, "gpus": 8}
    world = World(
        *(node("a", **h100), node("b", **h100), node("old", gpus=8)),
        *(
            pod("six", gpus=6, nodeName="a", schedulerName="other"),
            pod("two", gpus=2, nodeName="b", schedulerName="other"),
        ),
        job("train", gpus=8, nodeSelector={"gpu": "h100"}),
    )
    answer = ask(world, "1m").explain("job/default/train")

    crowded, unsuitable = answer.nodes
    assert (crowded.count, crowded.examples, crowded.numbers) == (2, ["b", "a"], "wants 8, 6 free of 8")
    assert (unsuitable.count, unsuitable.examples) == (1, ["old"])
    assert [(h.subject, h.amounts) for h in answer.holders] == [
        ("pod/default/six", {GPU: 6}),
        ("pod/default/two", {GPU: 2}),
    ]
    assert (answer.wait.seconds, answer.wait.cause, answer.wait.more_nodes_help) == (60, "no-nodes", True)


def test_numbers_are_those_of_the_time_asked_about_and_a_follower_gets_them_too(ask):
    world = World(
        *(node("a", cpu=64), queue("team", capability={"cpu": 10})),
        *(job("short", queue="team", cpu=1, runtime="1m"), job("long", queue="team", cpu=6)),
        job("big", queue="team", cpu=5, replicas=3, every="1s", at="10s"),
    )
    query = ask(world, "5m")

    assert world.why("big-2").shortfall.free == 3000
    assert query.explain("job/big-2", "30s").wait.lack.free == 3
    answer = query.explain("job/big-2")
    assert (answer.wait.lack.free, answer.wait.place, answer.wait.line_length) == (4, 3, 3)
    assert [row.reason[-12:] for row in query.jobs(state="waiting").jobs] == ["4 free of 10"] * 3
    assert [(nodes.count, nodes.refuses) for nodes in answer.nodes] == [(1, False)]


def test_an_eviction_says_by_whom_under_which_rule_and_for_whom(ask):
    world = World(
        *(PREEMPTING, node("a", cpu=4), priority_class("high", 100)),
        *(job("low", cpu=4), job("rush", cpu=4, priority_class="high", at="1m")),
    )
    query = ask(world, "3m")

    successor = query.explain("pod/default/low-main-0")
    assert successor.state == "waiting"
    assert "An earlier pod of this name was evicted by preempt for job/default/rush" in successor.reason
    victim = query.explain("pod/default/low-main-0", uid=successor.namesakes[0].uid)
    assert (victim.state, victim.eviction.action, victim.eviction.for_job) == ("evicted", "preempt", "job/default/rush")
    assert "priority" in victim.eviction.rule
    assert "job/default/rush: protected by priority" in successor.no_eviction[0].why
    earlier = query.explain("pod/default/low-main-0", "30s")
    assert (earlier.uid, earlier.state, earlier.eviction) == (victim.uid, "running", None)
    assert query.explain("job/rush").eviction is None


def test_a_pod_that_someone_else_deleted_was_not_evicted_by_tephra(ask):
    world = World(
        node("a"),
        node("b", delete_at="2m"),
        pod("one", nodeSelector={"kubernetes.io/hostname": "a"}, delete_at="1m"),
        pod("two", nodeSelector={"kubernetes.io/hostname": "b"}),
    )
    query = ask(world, "5m")

    one, two = query.explain("pod/one"), query.explain("pod/two")
    assert (one.state, one.eviction.by_tephra) == ("deleted", False)
    assert "Tephra did not evict it" in one.reason
    assert "its node b was deleted" in two.eviction.text
    assert query.explain("node/b").state == "deleted"


@pytest.mark.parametrize(
    ("manifests", "loss"),
    [
        (
            [node("a"), gang("train", pods=1, delete_at="10h")],
            "pod/default/train-0 at 2026-01-01T10:00:00Z: a user, a controller or a drain deleted it.",
        ),
        (
            [node("a", delete_at="10h"), job("train", pods=2)],
            "pod/default/train-main-0 at 2026-01-01T10:00:00Z: its node a was deleted.",
        ),
    ],
)
def test_a_job_whose_pods_someone_else_removed_waits_from_their_end_and_says_so(ask, manifests, loss):
    query = ask(World(*manifests), "10h5m")

    answer = query.explain("job/train")
    assert answer.reason.startswith("Waiting 4m59s")
    assert answer.reason.endswith(f" It lost {loss}")
    assert (answer.eviction.by_tephra, answer.wait.seconds, query.jobs().jobs[0].waited) == (False, 299, 299)
    assert query.explain("job/train", "9h").eviction is None


def test_a_gang_waits_from_the_loss_that_broke_it(ask):
    members = [pod(name, group="g", delete_at=end) for name, end in (("spare", "1m"), ("one", "10m"), ("two", "20m"))]
    answer = ask(World(node("a"), group("g", min_member=2), members), "30m").explain("job/g")
    assert (answer.job.waited, answer.eviction.subject) == (20 * 60 - 1, "pod/default/two")


def test_the_pods_that_a_controller_deletes_after_an_eviction_do_not_hide_it(ask):
    restart = {"policies": [{"event": "PodEvicted", "action": "RestartJob"}]}
    world = World(
        *(PREEMPTING, node("a", cpu=4), priority_class("high", 100)),
        *(job("low", pods=2, cpu=2, spec=restart), job("rush", cpu=2, priority_class="high", at="10m")),
    )
    answer = ask(world, "15m").explain("job/low")
    assert any("not by Tephra" in moment.text for moment in answer.timeline)
    assert answer.eviction.for_job == "job/default/rush"


def test_a_reservation_tells_its_expected_start_and_those_behind_it_are_told_whose_it_is(ask):
    world = World(
        *(config(arguments={"allocate": {"reserve-after": "1m"}}), node("a", cpu=8)),
        *(job("first", cpu=4, activeDeadlineSeconds=600), job("large", cpu=8, at="10s"), job("late", cpu=1, at="2m")),
    )
    query = ask(world, "3m")

    large = query.explain("job/large")
    assert f"{large.set_aside[0].expected_start:%M:%S}" == f"{large.holders[0].ends:%M:%S}" == "10:00"
    assert [(part.cause, part.amount) for part in query.idle().resources[0].parts] == [("reserved", 4)]
    assert query.explain("node/a").set_aside[0].subject == "job/default/large"


def test_a_job_is_found_by_its_owners_name_and_after_it_has_gone(ask):
    owned = group("ray-cluster-pg")
    owner = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "name": "serve", "uid": "u", "controller": True}
    owned["metadata"]["ownerReferences"] = [owner]
    world = World(node("a"), owned, pod("head", group="ray-cluster-pg"), job("report", pods=2, runtime="1m"))
    query = ask(world, "5m")

    assert query.explain("job/default/serve").subject == "job/default/ray-cluster-pg"
    report = query.explain("job/default/report")
    assert (report.state, report.reason[-17:]) == ("finished", "2 pods succeeded.")
    assert query.explain("job/default/report", "30s").state == "running"
    assert [(row.name, row.state) for row in query.jobs().jobs] == [
        ("ray-cluster-pg", "running"),
        ("report", "finished"),
    ]


def test_a_reused_name_means_the_object_that_had_it_then(ask):
    world = World(node("a"), pod("web", cpu=64, delete_at="1m"), pod("web", at="2m"))
    query = ask(world, "3m")

    assert [query.explain("pod/web", at).state for at in ("30s", "90s", "150s")] == ["waiting", "deleted", "running"]
    assert "with no node, after waiting 1m" in query.explain("pod/web", "90s").reason
    assert not any(moment.kind == "waiting" for moment in query.explain("pod/web").timeline)


@pytest.mark.parametrize(
    ("manifests", "words"),
    [
        ([pod("p", schedulerName="default-scheduler")], "not for Tephra: its schedulerName is default-scheduler"),
        ([pod("p", group="missing")], "its pod group missing does not exist"),
        ([group("g", queue="nowhere"), pod("p", group="g")], "queue nowhere does not exist"),
        ([group("g"), pod("p", group="g", schedulingGates=[{"name": "x.io/y"}])], "scheduling gate x.io/y"),
        ([group("g", min_member=3), pod("p", group="g")], "for its pods: 1 of the 3"),
        ([group("g"), pod("p", group="g", cpu=9)], "a pod wants 9 cpu, and no node has over 8"),
    ],
)
def test_each_sort_of_wait_is_told(ask, manifests, words):
    answer = ask(World(node("a"), *manifests), "2m").explain("pod/default/p")
    assert words in " ".join([answer.reason, *answer.notes])


def test_nobody_is_blamed_for_a_node_that_is_too_small_even_when_empty(ask):
    world = World(node("a"), job("small"), gang("big", pods=1, cpu=9, at="1s"))
    answer = ask(world, "1m").explain("job/big")
    assert (answer.nodes[0].why, answer.holders) == ("too few cpu", [])


def test_a_hard_topology_names_the_closest_domain(ask):
    racks = [
        manifest(
            "topology.volcano.sh/v1alpha1",
            "HyperNode",
            rack,
            spec={"tier": 1, "members": [{"type": "Node", "selector": {"regexMatch": {"pattern": f"^{rack}-"}}}]},
        )
        for rack in ("r1", "r2")
    ]
    members = gang("train", pods=3, gpus=8)
    members[0]["spec"]["networkTopology"] = {"mode": "hard", "highestTierAllowed": 1}
    world = World(
        config("allocate", ["gang", "predicates", "network-topology-aware"]),
        *(node("r1", gpus=8, replicas=1), node("r2", gpus=8, replicas=2), *racks, *members),
    )
    answer = ask(world, "1m").explain("job/train")
    assert (answer.wait.cause, answer.wait.closest_domain, answer.wait.fit, answer.wait.need) == (
        "topology",
        "r2",
        2,
        3,
    )
    assert "r2 came closest" in answer.reason


def test_a_claim_says_what_it_waits_for_and_its_room_counts_as_idle(ask):
    world = World(
        *(node("a"), storage_class("slow", provision_time="2m"), pod("db", cpu=3, claims=["data"])),
        *(claim("data", storage_class="slow"), claim("spare", storage_class="slow"), claim("odd", storage_class="no")),
    )
    query = ask(world, "3m")

    assert "has not made its volume on node a, and pod/default/db holds a" in query.explain("pvc/data", "1m").reason
    assert "no pod uses the claim" in query.explain("claim/spare").reason
    assert "storage class no does not exist" in query.explain("claim/odd").reason
    assert query.explain("claim/data").state == "bound"
    assert query.explain("pod/db", "1m").wait.cause == "volumes"
    assert f"{query.explain('pod/db').placement.at:%M:%S}" == "00:00"
    assert {part.cause: part.amount for part in query.idle("1m").resources[0].parts}["held-for-volumes"] == 3


def test_how_full_the_nodes_were_includes_what_the_same_session_placed_before(ask):
    driver = {"drivers": [{"name": "ebs.csi.aws.com", "nodeID": "a", "allocatable": {"count": 4}}]}
    members = [
        pod(name, group="db", volumes=[{"name": "data", "awsElasticBlockStore": {"volumeID": name}}])
        for name in ("db-0", "db-1")
    ]
    slots = manifest("storage.k8s.io/v1", "CSINode", "a", spec=driver)
    world = World(node("a"), slots, group("db", min_member=2), members)
    query = ask(world, "1m")

    first, second = (query.explain(f"pod/db-{index}").placement.node_fills for index in range(2))
    assert [(fill.used, fill.total) for fill in (first[0], second[0])] == [(1, 8), (2, 8)]
    assert [(fill.used, fill.total) for fill in (first[-1], second[-1])] == [(1, 4), (2, 4)]


def test_a_shadow_says_what_it_would_have_done(ask):
    world = World(node("a"), node("b"), group("g", phase="Inqueue"), pod("p", group="g"), flags=Flags(shadow=True))
    answer = ask(world, "1m").explain("pod/p")
    assert "Tephra would have acted" in answer.reason
    assert answer.timeline[-1].text == "the shadow would bind default/p to a"
    assert (answer.placement.node, answer.placement.runner_up) == ("a", "b")


def test_idle_room_is_put_down_to_its_cause_and_adds_up(ask):
    world = World(
        config("allocate", ["gang", "predicates", plugin("capacity")]),
        *(
            node("off", gpus=8, unschedulable=True),
            node("thin", gpus=8, cpu=1),
            node("free", gpus=8),
            node("bit", gpus=1),
        ),
        *(node("taint", gpus=2, taints=[{"key": "x", "effect": "NoSchedule"}]), queue("team", capability={GPU: 2})),
        job("train", queue="team", gpus=4, cpu=4, at="1m", replicas=6),
    )
    query = ask(world, "2m")

    gpus = query.idle().resources[0]
    causes = {"cordoned": 8, "stranded": 8, "quota": 8, "fragmented": 1, "unsuitable": 2}
    assert ({part.cause: part.amount for part in gpus.parts}, gpus.idle) == (causes, 27)
    assert {part.cause: part.amount for part in query.idle("30s").resources[0].parts} == {
        "cordoned": 8,
        "no-demand": 19,
    }


def test_an_unknown_name_gets_the_nearest_and_one_too_early_its_time(ask):
    query = ask(World(node("a"), job("train", namespace="lab", at="1m")), "2m")
    with pytest.raises(NotFound, match=r"no job default/trian; did you mean job/lab/train\?"):
        query.explain("job/trian")
    with pytest.raises(NotFound, match="it appears at 2026-01-01T00:01:00Z"):
        query.explain("job/lab/train", "10s")


async def test_while_a_daemon_writes_a_quiet_log_now_is_the_present():
    log = MemoryLog()
    await Journal(log).take_over("daemon", 1000)
    with open_query(log, live=True) as live, open_query(log) as recorded:
        assert abs(((await live.info()).end - datetime.now(UTC)).total_seconds()) < 600
        assert ((info := await recorded.info()).end, info.role) == (info.last_entry, "live")
