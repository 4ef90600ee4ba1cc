"""The figures behind the page's overview, charts and map of nodes."""

from itertools import pairwise

import pytest

from tephra.daemon.query import local
from tephra.daemon.query.questions import NotFound
from tephra.events.errors import BadInput
from tests.support.ui import GPU, busy_morning
from tests.support.world import World, job, manifest, node

PARTS = ("used", "draining", "reserved", "offline", "idle")


def gpus(trends):
    return next(each for each in trends.resources if each.resource == GPU)


def hours(trends, values):
    lengths = [(end - start).total_seconds() / 3600 for start, end in pairwise(trends.edges)]
    return sum(value * length for value, length in zip(values, lengths, strict=True))


def test_a_step_is_the_mean_over_its_time(ask):
    query = ask(
        World(node("a", gpus=8), job("half", gpus=4, at="75s", runtime="1m"), job("late", gpus=8, at="90s")), "3h"
    )
    trends = query.trends()
    assert (trends.step, len(trends.edges)) == (60, 181)
    assert gpus(trends).used[:4] == [0, 3, 7, 8]
    assert set(gpus(trends).available) == {8}
    assert trends.waiting[:4] == [0, 0.5, 0.25, 0]


@pytest.mark.parametrize("queue", ["", "research", "vision", "speech"])
def test_the_area_under_a_chart_is_what_usage_bills(ask, queue):
    query = ask(busy_morning())
    trends = query.trends("97s", "41m3s", queue=queue)
    billed = query.usage("97s", "41m3s", queue=queue).total.used[GPU]
    assert hours(trends, gpus(trends).used) == pytest.approx(billed, abs=0.01)
    assert sum(trends.evictions) == (queue != "speech")


def test_a_long_log_is_read_over_several_answers_to_the_same_result(ask, monkeypatch):
    world = busy_morning()
    whole = ask(world).trends(queue="vision")
    monkeypatch.setattr(local, "_TREND_SECONDS", -1)
    query = ask(world)
    answers = [query.trends(queue="vision")]
    while answers[-1].indexed < 1:
        answers.append(query.trends(queue="vision"))
    assert answers[0].waiting[-1] is None
    assert answers[-1] == whole


def test_wrong_names_and_periods_are_told(ask):
    query = ask(busy_morning())
    with pytest.raises(NotFound, match="did you mean vision"):
        query.trends(queue="vison")
    with pytest.raises(BadInput, match="outside the log"):
        query.trends("9h")
    with pytest.raises(BadInput, match=f"did you mean {GPU}"):
        query.nodes(resource="nvidia.com/gpus")
    assert query.trends("5m", "5m").waiting == []


def troubled_cluster():
    """One GPU job on each of three nodes, of which one is then cordoned and one lost. `big` waits for a whole node."""
    world = World(
        *(node(name, gpus=8, labels={"pool": "h100", "rack": name[0]}) for name in ("a1", "a2", "b1")),
        node("plain"),
        *(job(f"on-{index}", gpus=5, runtime="5h") for index in range(3)),
        job("big", gpus=8, at="1m"),
    )
    world.run_to("2m")
    labels = {"pool": "h100", "rack": "a"}
    lost = node("a2", gpus=8, labels=labels)
    lost["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    world.add(node("a1", gpus=8, labels=labels, unschedulable=True), lost)
    return world


def test_the_map_divides_each_node(ask):
    query = ask(troubled_cluster(), "20m")
    found = query.nodes()
    assert (found.resource, found.pool_label, found.rack_label, found.without) == (GPU, "pool", "rack", 1)
    assert {each.name: (each.rack, each.state, *(getattr(each, part) for part in PARTS)) for each in found.nodes} == {
        "a1": ("a", "cordoned", 0, 5, 0, 3, 0),
        "a2": ("a", "not-ready", 5, 0, 0, 3, 0),
        "b1": ("b", "ready", 5, 0, 3, 0, 0),
    }
    assert [each.idle for each in query.nodes("30s").nodes] == [3, 3, 3]
    assert [each.pool for each in query.nodes(resource="cpu", pool="rack").nodes] == ["a", "a", "b", ""]


def test_the_lowest_hypernode_is_a_rack(ask):
    def hypernode(name, tier, kind, pattern):
        selector = {"regexMatch": {"pattern": pattern}} if kind == "Node" else {"exactMatch": {"name": pattern}}
        spec = {"tier": tier, "members": [{"type": kind, "selector": selector}]}
        return manifest("topology.volcano.sh/v1alpha1", "HyperNode", name, spec=spec)

    world = World(node("a"), node("b"), hypernode("leaf", 1, "Node", "^b"), hypernode("spine", 2, "HyperNode", "leaf"))
    assert [(each.name, each.rack) for each in ask(world, "1s").nodes().nodes] == [("b", "leaf"), ("a", "")]


def test_the_overview_names_what_needs_attention(ask):
    query = ask(troubled_cluster(), "70m")
    assert query.overview("30s").alerts == []
    found = query.overview()
    assert (found.nodes, found.unavailable_nodes, found.running, found.waiting) == (4, 2, 3, 1)
    assert found.longest_wait == 71 * 60
    alerts = {each.kind: each.text for each in found.alerts}
    assert list(alerts) == ["not-ready", "long-wait", "idle", "cordoned"]
    assert alerts["not-ready"].startswith("node/a2 is not ready. Jobs with pods there: job/default/on-")
    assert alerts["long-wait"].startswith("job/default/big has been waiting 1h11m")
    assert alerts["idle"].startswith(f"3 {GPU} idle while jobs wait")


def test_a_queue_that_cannot_get_its_share_back_needs_attention(ask):
    stubborn = job("late", namespace="speech", queue="speech", gpus=4, cpu=8, at="2m", nodeSelector={"no": "such"})
    alerts = {each.kind: each.text for each in ask(busy_morning(stubborn)).overview("9m").alerts}
    assert "short-queue" not in alerts
    world = busy_morning(stubborn)
    world.delete("job", "speech/transcribe")
    alerts = {each.kind: each.text for each in ask(world, "1m").overview().alerts}
    assert alerts["short-queue"] == (
        f"queue/speech uses 0 of the 8 {GPU} that it deserves, yet job/speech/late has waited 45m."
    )
    assert alerts["evictions"] == "In the last hour Tephra evicted 1 pod of job/vision/sweep."
