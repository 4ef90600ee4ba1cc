"""An answer claims no more than the log proves, and leaves out nothing that was asked for."""

import pytest

from tephra.events.errors import BadInput
from tests.support.cards import card_node, card_pod, sharing, vgpu
from tests.support.world import (
    World,
    claim,
    config,
    gang,
    job,
    node,
    plugin,
    pod,
    priority_class,
    queue,
    storage_class,
)

GPU = "nvidia.com/gpu"
PLAIN = config("enqueue, allocate", ["gang"], ["predicates"])


def causes(query, resource=GPU):
    [idle] = (each for each in query.idle().resources if each.resource == resource)
    return {part.cause: part.amount for part in idle.parts}


@pytest.fixture
def restarted(ask):
    """`train` runs for 5 minutes, loses both pods to `serve` for 10, and then runs its 20 from the start."""
    restart = {"policies": [{"event": "PodEvicted", "action": "RestartJob"}]}
    world = World(
        config("enqueue, allocate, reclaim", ["gang"], ["predicates", "capacity"]),
        *(node("a"), queue("owner", deserved={"cpu": 8}), priority_class("high", 9)),
        job("train", pods=2, cpu=4, runtime="20m", spec=restart, stop_time=0),
        job("serve", queue="owner", cpu=8, at="5m", runtime="10m"),
        job("crash", cpu=1, pods=2, at="40m", runtime="1m", exit_code=1),
        job("hopeless", cpu=99, delete_at="50m"),
    )
    return ask(world, "1h")


def test_a_restarted_job_is_one_job_with_several_attempts(restarted):
    answer = restarted.explain("job/train")
    assert "after waiting 10m and running 25m in 2 attempts" in answer.reason
    assert "2 of its pods were evicted" in answer.reason
    assert [(each.outcome, each.pods, each.evictions) for each in answer.attempts] == [
        ("evicted", 2, 2),
        ("succeeded", 2, 0),
    ]
    assert restarted.explain("job/train", "4m", answer.uid).state == "running"
    assert [restarted.jobs(at, search="train").total for at in ("4m", "10m", "1h")] == [1, 1, 1]


def test_a_job_that_has_ended_keeps_its_size_outcome_and_end(restarted):
    rows = {row.name: (row.outcome, row.pods, row.size["cpu"], row.ended.minute) for row in restarted.jobs().jobs}
    assert rows == {
        "train": ("succeeded", 2, 8, 35),
        "serve": ("succeeded", 1, 8, 15),
        "crash": ("failed", 2, 2, 41),
        "hopeless": ("deleted", 1, 99, 50),
    }


@pytest.mark.parametrize(
    ("filters", "names"),
    [
        ({"since": "16m", "until": "20m"}, {"train", "hopeless"}),
        ({"until": "1m"}, {"train", "hopeless"}),
        ({"until": "1m", "at": "10m"}, {"train", "hopeless"}),
        ({"outcome": "succeeded", "until": "20m"}, {"serve"}),
        ({"outcome": "failed"}, {"crash"}),
        ({"outcome": "failed", "state": "running"}, set()),
        ({"evicted": True}, {"train"}),
        ({"evicted": True, "at": "10m"}, {"train"}),
        ({"evicted": True, "at": "4m"}, set()),
        ({"evicted": True, "since": "6m"}, set()),
    ],
)
def test_jobs_are_filtered_by_period_outcome_and_eviction(restarted, filters, names):
    assert {row.name for row in restarted.jobs(**filters).jobs} == names


@pytest.mark.parametrize(("cpu", "takers"), [("100m", []), (8, ["pod/default/next-main-0"])])
def test_only_a_pod_that_leaves_no_room_has_taken_it(ask, cpu, takers):
    world = World(
        config("allocate", ["gang", plugin("predicates", {"volumebinding.bindTimeoutSeconds": 30})]),
        *(node("a"), storage_class("slow", provision_time="never"), claim("scratch", storage_class="slow")),
        *(job("vol", claims=["scratch"]), job("next", cpu=cpu, at="35s")),
    )
    assert ask(world, "39s").explain("job/vol").revert.taken_by == takers


def test_refusals_say_what_is_true_of_each_group_and_the_nearest_miss_is_a_usable_node(ask):
    world = World(
        *(PLAIN, node("gpu", labels={"pool": "gpu"}, replicas=8), node("bare")),
        node("cpu", labels={"pool": "cpu"}),
        *(job(name, cpu=6, nodeSelector={"pool": "cpu"}) for name in ("first", "second")),
        job("huge", cpu=64),
    )
    query = ask(world, "1m")

    answer = query.explain("job/second")
    assert (answer.nodes[0].numbers, answer.nodes[0].nearest) == ("8 have pool=gpu; 1 has no label pool", "")
    assert "(closest is cpu: wants 6, 2 free of 8)" in answer.reason
    assert [len(query.explain("job/second", whole=whole).nodes[0].examples) for whole in (False, True)] == [5, 9]
    huge = query.explain("job/huge")
    assert (huge.notes[0].startswith("Only a larger node"), huge.wait.more_nodes_help) == (True, False)
    fits = [query.explain("pod/second-main-0", node=name).fit for name in ("cpu", "gpu-0")]
    assert [[each.numbers for each in fit.refusals] for fit in fits] == [["wants 6, 2 free of 8"], ["has pool=gpu"]]


def test_a_node_counts_every_job_that_it_refuses_and_can_list_all_its_pods(ask):
    world = World(PLAIN, node("a", cpu=30), job("tiny", replicas=30), job("late", cpu=2, replicas=40, at="1s"))
    query = ask(world, "1m")
    short, whole = (query.explain("node/a", whole=whole) for whole in (False, True))
    assert "job/default/late-0 and 39 more" in short.notes[0]
    assert (len(short.holders) + short.more_holders, short.more_pods) == (30, 10)
    assert (len(whole.holders), len(whole.pods), len(whole.refuses[0].jobs)) == (30, 30, 40)


def test_a_gang_names_its_node_that_is_not_ready(ask):
    down = node("b", cpu=4, at="1m")
    down["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    query = ask(World(PLAIN, node("a", cpu=4), node("b", cpu=4), down, job("train", pods=2, cpu=4)), "2m")
    assert query.jobs().jobs[0].not_ready == ["b"]
    assert ["Node b is not ready" in query.explain("train", at).reason for at in ("30s", "2m")] == [False, True]
    assert "Node b is not ready" in query.explain("pod/train-main-1").reason


def test_what_is_printed_can_be_typed(ask):
    world = World(
        *(node("worker"), storage_class("disk"), claim("scratch", storage_class="disk", namespace="lab")),
        *(job("train", namespace=namespace) for namespace in ("lab", "big-lab")),
    )
    query = ask(world, "1m")
    typed = {"worker": "node/worker", "Node/worker": "node/worker", "lab/train": "job/lab/train"}
    typed |= {"pvc/scratch": "claim/lab/scratch", "big-lab/train-main-0": "pod/big-lab/train-main-0"}
    assert {text: query.explain(text).subject for text in typed} == typed
    assert {text: query.search(text).matches[0].subject for text in typed} == typed
    with pytest.raises(BadInput, match=r"could be job/.*train or job/.*train"):
        query.explain("train")
    assert query.jobs("00:00:30").at == query.jobs("30s").at
    assert query.jobs().namespaces == ["big-lab", "lab"]


def test_a_cause_of_idleness_explains_no_more_than_its_jobs_want(ask):
    world = World(
        config("enqueue, allocate", ["gang"], ["predicates", "capacity"]),
        *(node("thin", gpus=2, labels={"pool": "thin"}, replicas=2), node("wide", gpus=8, replicas=10)),
        *(queue("capped", capability={GPU: 0}), gang("held", pods=1, queue="capped", gpus=1)),
        gang("pinned", pods=1, gpus=4, nodeSelector={"pool": "thin"}),
    )
    assert causes(ask(world, "1m")) == {"quota": 1, "fragmented": 3, "unsuitable": 1, "no-demand": 79}


def test_a_gang_that_is_too_large_is_not_put_down_to_a_quota(ask):
    world = World(node("n", gpus=8, replicas=2), job("first", gpus=8), job("wide", pods=3, gpus=4, at="1s"))
    assert causes(ask(world, "1m")) == {"gang": 8}


def test_cards_that_are_wholly_taken_are_not_idle(ask):
    world = World(sharing(), card_node("a", cards=2), card_pod("whole", vgpu(number=1), replicas=2))
    resources = [each for each in ask(world, "1m").idle().resources if "gpu" in each.resource]
    assert (len(resources), {each.idle for each in resources}) == (4, {0})


def test_used_and_idle_add_up_on_a_node_that_has_shrunk(ask):
    world = World(node("a", gpus=8), pod("big", gpus=8), node("b", gpus=8, at="10s"), node("a", gpus=4, at="30s"))
    gpus = ask(world, "1m").idle().resources[0]
    assert (gpus.total, gpus.used, gpus.idle, gpus.overcommitted) == (12, 4, 8, 4)


def test_queues_name_the_resource_of_a_share_and_count_an_elastic_jobs_pending_pods(ask):
    world = World(
        config("allocate", ["gang"], ["predicates", plugin("capacity", enableHierarchy=True)]),
        *(node("a", gpus=2), queue("spark", deserved={GPU: 4, "cpu": 1})),
        job("elastic", queue="spark", pods=10, min_available=1, gpus=1),
    )
    root, empty, spark = ask(world, "1m").queues().queues
    assert (spark.share.resource, spark.shares, spark.borrowed) == ("cpu", {"cpu": 2, GPU: 0.5}, {"cpu": 1})
    assert (spark.running, spark.waiting, spark.waiting_pods, spark.line[0].waited) == (1, 1, 8, 60)
    assert (root.share.value, empty.share.value, root.borrowed) == (0, 0, {})
