"""Shares by GPU model, fair share with memory, and budgets."""

import math

import pytest

from tephra.adapters.logs import MemoryLog
from tephra.daemon.export import export_log
from tephra.daemon.journal import Journal
from tephra.daemon.replay import replay
from tephra.daemon.scheduler.reports import queue_reports
from tephra.daemon.window import Window
from tephra.events.budgets import parse_budget
from tephra.events.time import HOUR, format_instant, parse_instant
from tephra.projections.past_use import PARTS
from tephra.projections.snapshot import restore, take_snapshot
from tests.support.cli import tephra
from tests.support.recordings import record, write
from tests.support.world import World, config, gang, job, node, plugin, priority_class, queue

GPU = "nvidia.com/gpu"
H100, A100 = f"{GPU}.h100", f"{GPU}.a100"
MODELS = {"resource-flavors": {GPU: "model"}}
MEMORY = {"usage-half-life": "10h"}
TREE = plugin("capacity", enableHierarchy=True)
MIXED = [node(model, cpu=64, gpus=8, labels={"model": model}) for model in ("a100", "h100")]


def policy(shares="capacity", *, evicting=(), first=(), **switches):
    actions = ", ".join(["enqueue", "allocate", *evicting])
    return config(actions, ["priority", "gang", *first], ["predicates", shares], tephra=switches)


def budgeted(name, budget, **spec):
    built = queue(name, **spec)
    built["metadata"]["annotations"]["tephra.sh/budget"] = budget
    return built


def gpu_jobs(name, count, **options):
    return job(name, **{"queue": name, "pods": count, "min_available": 1, "gpus": 1, **options})


def held(world, name, resource=GPU):
    return queue_reports(world.cache, world.cluster.now())[name].allocated.get(resource, 0) // 1000


@pytest.mark.parametrize("shares", ["proportion", "capacity"])
def test_pods_that_name_no_model_keep_to_their_queues_capability_for_each(shares):
    world = World(policy(shares, **MODELS), MIXED, queue("q", capability={H100: 3, A100: 0}), gpu_jobs("q", 8))
    world.settle()
    assert world.placed("q") == ["h100"] * 3
    assert any(f"{H100} limit of queue q" in count.why for count in world.why("q").nodes)


def test_a_guarantee_of_a_model_holds_against_pods_that_name_none():
    owner = queue("owner", guarantee={"resource": {H100: 4}})
    world = World(policy(**MODELS), MIXED, owner, [[queue(name), gpu_jobs(name, 8)] for name in "xy"])
    world.settle()
    assert [held(world, "x", model) + held(world, "y", model) for model in (H100, A100)] == [4, 8]


@pytest.mark.parametrize("deserved", [{GPU: 12, H100: 4, A100: 8}, {H100: 4, A100: 8}])
def test_a_pod_that_names_no_model_reclaims_the_one_that_was_borrowed(deserved):
    world = World(
        policy(evicting=["reclaim"], **MODELS),
        MIXED,
        [queue("x", deserved=deserved), queue("y", deserved={name: 4 for name in deserved if name != A100})],
        gpu_jobs("x", 16),
        gpu_jobs("y", 8, at="1m"),
    )
    world.run("5m")
    assert (world.placed("y"), len(world.issued("evict"))) == (["h100"] * 4, 4)


def test_proportion_divides_each_model():
    world = World(
        policy("proportion", evicting=["reclaim"], **MODELS),
        MIXED,
        [[queue(name), gpu_jobs(name, 8, nodeSelector={"model": "h100"}, at=at)] for name, at in (("x", 0), ("y", 60))],
        [queue("z"), gpu_jobs("z", 1, nodeSelector={"model": "a100"})],
    )
    world.run("5m")
    assert (held(world, "x", H100), held(world, "y", H100), len(world.issued("evict"))) == (4, 4, 4)


def test_a_job_preempts_its_queues_pods_for_room_under_a_models_capability():
    world = World(
        policy(evicting=["preempt"], **MODELS),
        [MIXED, priority_class("high", 10), queue("q", capability={H100: 2, A100: 0})],
        job("low", queue="q", gpus=1, replicas=2),
        job("urgent", queue="q", gpus=1, priority_class="high", at="1m"),
    )
    world.run("3m")
    assert (world.placed("urgent"), held(world, "q", H100), len(world.issued("evict"))) == (["h100"], 2, 1)


def test_charges_follow_the_configuration_and_a_nodes_label():
    world = World(policy(), node("a", gpus=8, labels={"model": "h100"}), gpu_jobs("default", 2))
    world.settle()
    assert held(world, "default", H100) == 0

    world.add(policy(**MODELS))
    world.settle()
    assert held(world, "default", H100) == 2

    world.add(node("a", gpus=8, labels={"model": "a100"}))
    world.settle()
    assert (held(world, "default", H100), held(world, "default", A100)) == (0, 2)
    assert restore(take_snapshot(world.cache)).nodes.total == world.cache.nodes.total


def test_use_fades_by_half_in_each_half_life():
    world = World(policy(**MEMORY), node("a", gpus=8), gpu_jobs("default", 8, runtime="10h"))
    for expected in (4, 2, 1):
        world.run("10h")
        average = world.cache.past_use.average("default", world.cluster.now())
        assert average[GPU] / PARTS == pytest.approx(expected * 1000, rel=1e-3)


@pytest.mark.parametrize(("switches", "parts"), [({}, (8, 8)), (MEMORY, (4, 12))])
def test_what_is_beyond_deserved_goes_to_the_branch_that_used_less(switches, parts):
    world = World(
        policy(TREE, **switches),
        node("a", cpu=64, gpus=16),
        [queue(name, deserved={GPU: 4}) for name in ("busy", "quiet")],
        [queue(name, parent=parent, deserved={GPU: 4}) for name, parent in (("old", "busy"), ("x", "busy"))],
        queue("y", parent="quiet", deserved={GPU: 4}),
        job("past", queue="old", gpus=16, runtime="40h"),
        [gpu_jobs(name, 16, at="39h59m") for name in "xy"],
    )
    world.run("41h")
    assert (held(world, "x"), held(world, "y")) == parts


def test_past_use_does_not_cost_a_queue_what_it_deserves():
    world = World(
        policy(**MEMORY),
        node("a", gpus=16),
        [queue(name, deserved={GPU: 8}) for name in ("busy", "quiet")],
        job("past", queue="busy", gpus=16, runtime="40h"),
        job("all", queue="quiet", gpus=16, at="39h55m"),
        gang("half", pods=1, queue="busy", gpus=8, at="39h56m"),
    )
    world.run("40h5m")
    assert (world.placed("half"), world.placed("all")) == (["a"], [])


def test_namespaces_with_no_past_take_turns():
    jobs = [job("work", gpus=1, replicas=8, namespace=namespace, at=at) for at, namespace in enumerate("xy")]
    world = World(config("allocate", ["gang", "fairshare"]), node("a", gpus=8, at=5), jobs)
    world.run("10s")
    assert sorted(bind.pod[0] for bind in world.issued("bind")) == list("xxxxyyyy")


@pytest.mark.parametrize(
    ("arguments", "first"),
    [
        ({}, "light"),
        ({"fairshare.targetQueues": "other"}, "heavy"),
        ({"fairshare.resourceKey.default": "example.com/fpga"}, "heavy"),
    ],
)
def test_fairshare_reads_its_arguments(arguments, first):
    world = World(
        policy(first=[plugin("fairshare", arguments)]),
        node("a", gpus=8),
        job("past", gpus=8, runtime="1h", namespace="heavy"),
        [job("next", gpus=8, namespace=namespace, at=at) for namespace, at in (("heavy", "55m"), ("light", "56m"))],
    )
    world.run("65m")
    assert world.placed(f"{first}/next") == ["a"]


def test_the_gate_holds_a_namespace_at_its_fair_part():
    world = World(
        config("enqueue, allocate", ["gang", plugin("fairshare", {"fairshare.enableEnqueueGate": True})]),
        node("a", gpus=8),
        job("running", gpus=6, namespace="heavy"),
        [job("next", gpus=4, namespace=namespace, at="1m") for namespace in ("heavy", "light")],
    )
    world.run("2m")
    assert (world.phase("heavy/next"), world.phase("light/next")) == ("Pending", "Inqueue")


@pytest.mark.parametrize("shares", ["proportion", "capacity", TREE])
def test_a_queue_that_has_spent_its_budget_keeps_running_until_another_needs_the_room(shares):
    world = World(
        policy(shares, evicting=["reclaim"]),
        node("a", cpu=64, gpus=8),
        [budgeted("spender", f"{GPU}=8 per month", deserved={GPU: 4}), queue("other", deserved={GPU: 8})],
        gpu_jobs("spender", 4),
        gpu_jobs("other", 8, at="1h"),
    )
    world.run("119m")
    assert (held(world, "spender"), world.issued("evict")) == (4, [])
    world.take_snapshot()

    world.run("3m")
    assert (held(world, "spender"), held(world, "other")) == (0, 8)
    world.check_replay()


def test_a_spent_parent_goes_last_and_still_uses_idle_room():
    world = World(
        policy(TREE),
        node("a", gpus=8),
        [budgeted("lab", f"{GPU}=1 per month"), queue("team", parent="lab", priority=9), queue("other")],
        job("team", queue="team", gpus=8, runtime="1h", replicas=2),
        job("other", queue="other", gpus=8, runtime="1h", at="55m"),
    )
    world.run("90m")
    assert (held(world, "team"), held(world, "other")) == (0, 8)
    world.run("1h")
    assert held(world, "team") == 8


def test_a_budget_is_renewed_with_each_period():
    world = World(policy(), node("a", gpus=8), budgeted("q", f"{GPU}=80 per day"), gpu_jobs("q", 8))
    for _ in range(2):
        world.run("24h")
        now = world.cluster.now()
        term = world.cache.past_use.term("q", now)
        assert (term.start % (24 * HOUR), term.spent_at - term.start) == (0, 10 * HOUR)


@pytest.mark.parametrize(
    ("period", "start", "end"),
    [("month", "2024-12-01", "2025-01-01"), ("week", "2024-12-30", "2025-01-06"), ("24h", "2024-12-31", "2025-01-01")],
)
def test_periods_follow_the_calendar(period, start, end):
    around = parse_budget(f"cpu=1, memory=1Gi per {period}").period_around(parse_instant("2024-12-31T23:59:59Z"))
    assert [format_instant(each)[:10] for each in around] == [start, end]


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("cpu=100", "names no period"),
        ("gpu=100 per week", "not a resource"),
        ("cpu=lots per week", "not a quantity"),
        ("cpu=1 per fortnight", "not a period"),
        ("cpu=1 per 0s", "shorter than a minute"),
    ],
)
def test_a_malformed_budget_has_no_effect_and_its_queue_says_so(written, cause, tmp_path):
    log = record(tmp_path, policy(), node("a"), budgeted("q", written), job("work", queue="q"))
    rows = {row["name"]: row for row in tephra("queues", log, "--output", "json").json["queues"]}
    assert (rows["q"]["running"], rows["default"]["warnings"]) == (1, [])
    assert cause in rows["q"]["warnings"][0]
    assert cause in " ".join(tephra("explain", log, "queue/q").out.split())


def everything(**switches):
    return [
        policy(evicting=["reclaim"], **switches),
        MIXED,
        budgeted("secret", f"{H100}=100, cpu=1000 per month", deserved={H100: 4}, capability={A100: 0}),
        queue("other", deserved={H100: 4}),
        gpu_jobs("secret", 8, namespace="hidden", runtime="10h"),
        gpu_jobs("other", 4, nodeSelector={"model": "h100"}, at="10h30m", runtime="1m"),
    ]


ALL_ON = {**MODELS, **MEMORY, "first": [plugin("fairshare", {"fairshare.targetQueues": "secret"})]}


def test_queues_and_explain_show_the_numbers(tmp_path):
    log = record(tmp_path, *everything(**ALL_ON))
    rows = {row["name"]: row for row in tephra("queues", log, "--at", "10h", "--output", "json").json["queues"]}
    row = rows["secret"]

    assert row["budget"]["spent"][H100] == pytest.approx(80, abs=0.1)
    assert row["recentUse"]["average"][H100] == pytest.approx(4, abs=0.01)
    assert row["recentUse"]["hours"][H100] == pytest.approx(4 * 10 / math.log(2), abs=0.1)
    assert row["recentUse"]["share"] == pytest.approx(1, abs=0.01)
    assert [each["namespace"] for each in row["namespaces"]] == ["hidden"]
    text = tephra("queues", log).out
    assert "PAST SHARE" in text and "hidden" in text and "100 per month" in text
    assert f"of 100 {H100}-hours" in " ".join(tephra("explain", log, "queue/secret").out.split())
    assert H100 in tephra("usage", log, "--output", "json").out


def test_whatif_tries_the_policies_on_a_log_without_them(tmp_path):
    log = record(tmp_path, policy(), MIXED, queue("q"), gpu_jobs("q", 16, runtime="1h"))
    conf = write(tmp_path / "conf.yaml", policy(**ALL_ON))
    capped = write(tmp_path / "queue.yaml", budgeted("q", "cpu=1 per day", capability={H100: 2}))
    result = tephra("whatif", log, "--scheduler-conf", conf, "--apply", capped, "--output", "json").json
    first = [pod["node"] for pod in result["whatif"]["pods"].values() if pod["boundAt"] < 60]
    assert sorted(first) == ["a100"] * 8 + ["h100"] * 2


async def test_an_anonymized_log_replays_and_names_no_model():
    world = World(everything(**ALL_ON), gpu_jobs("other", 4, at="6h", namespace="late", nodeSelector={"model": "h100"}))
    world.run("5h")
    world.take_snapshot()
    world.run("6h")
    copy = MemoryLog()
    exported = await export_log(world.log, copy, await Window.of(world.log, None), anonymize=True)

    assert world.issued("evict")
    assert (exported.unfaithful, (await replay(copy)).divergences) == ([], [])
    stored = b"".join(message.body for message in copy.messages).decode()
    assert not any(word in stored for word in ("h100", "secret", "hidden"))


@pytest.mark.parametrize("log_is_gone", [False, True])
async def test_use_survives_a_restart_and_a_new_epoch(log_is_gone):
    world = World(everything(**ALL_ON))
    world.run("11h")
    world.take_snapshot()
    before, now = world.cache.past_use, world.cache.now

    journal = Journal(world.log)
    await journal.catch_up()
    if log_is_gone:
        earlier, journal = journal, Journal(MemoryLog())
        journal.succeed(earlier)
    await journal.take_over("next", now, simulated=True, lost="the disk failed")

    assert (journal.cache.epoch, journal.cache.jobs) == (2, {})
    assert before.save(now).averages and before.save(now).spendings
    assert journal.cache.past_use.save(now) == before.save(now)
