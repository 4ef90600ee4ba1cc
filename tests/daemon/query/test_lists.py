import pytest

from tests.support.world import World, config, job, node, plugin, priority_class, queue

GPU = "nvidia.com/gpu"


@pytest.fixture
def query(ask):
    """`guest` borrows 6 GPUs, of which `owner` takes 4 back after an hour."""
    world = World(
        config(
            "enqueue, allocate, reclaim", ["priority", "gang"], ["predicates", plugin("capacity", enableHierarchy=True)]
        ),
        *(node("a", gpus=8), priority_class("high", 9), queue("lab", deserved={GPU: 8})),
        *(queue("owner", parent="lab", deserved={GPU: 6}), queue("guest", parent="lab", deserved={GPU: 2})),
        job("x", queue="guest", namespace="one", gpus=4),
        job("y", queue="guest", namespace="two", gpus=4, annotations={"volcano.sh/preemptable": "false"}),
        job("mine", queue="owner", gpus=4, at="1h", stop_time=0),
        job("urgent", queue="guest", gpus=8, priority_class="high", at="119m"),
        job("done", runtime="1m", replicas=3),
        job("dropped", cpu=99, delete_at="5m"),
    )
    return ask(world, "2h")


def test_the_tree_has_each_parent_before_its_children_and_each_line_in_order(query):
    rows = {row.name: row for row in query.queues().queues}
    assert [(name, row.depth) for name, row in rows.items()] == [
        ("root", 0),
        ("default", 1),
        ("lab", 1),
        ("guest", 2),
        ("owner", 2),
    ]
    assert (rows["lab"].used[GPU], rows["lab"].running, rows["lab"].waiting) == (8, 2, 2)
    assert (rows["guest"].share.value, rows["guest"].share.numerator, rows["guest"].share.divisor) == (2, 4, 2)
    assert [(row.place, row.name) for row in rows["guest"].line] == [(1, "urgent"), (2, "x")]


def test_jobs_are_filtered_and_paged_across_those_that_exist_and_those_that_have_gone(query):
    def names(**filters):
        return [row.name for row in query.jobs(**filters).jobs]

    assert names() == ["x", "urgent", "mine", "y", "dropped", "done-2", "done-1", "done-0"]
    assert [name for offset in (0, 3, 6) for name in names(offset=offset, limit=3)] == names()
    assert query.jobs(limit=1).total == 8
    assert names(queue="lab") == ["x", "urgent", "mine", "y"]
    assert names(namespace="two") == ["y"]
    assert names(search="DONE-1") == ["done-1"]
    assert (names(state="deleted"), len(names(state="finished"))) == (["dropped"], 3)
    assert names(at="30s", state="waiting") == ["dropped"]


def test_usage_adds_up_what_was_used_borrowed_and_lost(query):
    def gpus(*window, **options):
        rows = (row for row in query.usage(*window, **options).rows if row.resource == GPU)
        return {(r.queue, r.namespace): pytest.approx((r.used, r.borrowed, r.lost), abs=0.01) for r in rows}

    assert gpus(by="queue") == {("guest", ""): (12, 8, 4), ("owner", ""): (4, 0, 0)}
    assert gpus("30m", "45m") == {("guest", "one"): (1, 0.75, 0), ("guest", "two"): (1, 0.75, 0)}
    assert gpus("-30m", by="namespace") == {("", "default"): (2, 0, 0), ("", "two"): (2, 1, 0)}


def test_under_proportion_a_queue_borrows_only_what_another_deserves_and_asks_for(ask):
    world = World(
        config("allocate", ["gang"], ["predicates", "proportion"]),
        *(node("a"), queue("big", weight=3), job("all", cpu=6)),
        *(job("some", queue="big", cpu=2, at="1h"), job("more", queue="big", cpu=4, at="90m")),
    )
    query = ask(world, "2h")
    rows = query.usage(by="queue").rows
    assert {row.queue: (row.used, row.borrowed) for row in rows if row.resource == "cpu"} == {
        "big": (2, 0),
        "default": (12, 2),
    }
    assert [query.queues(at).queues[1].borrowed for at in ("80m", "100m")] == [{}, {"cpu": 4}]
