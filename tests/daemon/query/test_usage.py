import asyncio

import pytest

from tephra.adapters.logs import open_log
from tephra.daemon.journal import Journal
from tephra.daemon.query.local import open_query
from tephra.daemon.service.retention import Retention
from tephra.daemon.service.usage_totals import TotalsKeeper
from tephra.daemon.web.wire import Source
from tephra.events.encoding import latest_snapshot
from tephra.events.events import USAGE, Entry
from tephra.events.log import LogFull
from tephra.events.time import HOUR
from tests.support.cards import card_node, card_pod, sharing, slice_pod, vgpu
from tests.support.cli import tephra
from tests.support.world import World, config, group, job, manifest, node, plugin, queue

GPU = "nvidia.com/gpu"


def teams():
    """`vision` uses 6 H100s of the 4 that it deserves, and `speech` 2 A100s, for as long as the world runs."""
    return World(
        config("allocate", ["gang"], ["predicates", plugin("capacity", enableHierarchy=True)]),
        node("new", gpus=8, labels={"nvidia.com/gpu.product": "H100"}),
        node("old", gpus=2, labels={"nvidia.com/gpu.product": "A100"}),
        queue("lab", deserved={GPU: 10}),
        *(queue("vision", parent="lab", deserved={GPU: 4}), queue("speech", parent="lab", deserved={GPU: 6})),
        job("big", queue="vision", namespace="one", gpus=6, labels={"team": "eyes", "user": "ann"}),
        job("small", queue="speech", namespace="two", gpus=2, nodeSelector={"nvidia.com/gpu.product": "A100"}),
    )


def gpu_hours(usage):
    return {each.name: each.gpu_hours for each in usage.groups}


def test_usage_is_grouped_by_subtree_model_or_label_and_has_a_total(ask):
    query = ask(teams(), "10h")

    tree = query.usage(by="queue")
    assert [(g.name, g.depth, g.gpu_hours, g.borrowed.get(GPU, 0)) for g in tree.groups] == [
        ("lab", 0, 80, 0),
        ("speech", 1, 20, 0),
        ("vision", 1, 60, 20),
    ]
    assert tree.total.gpu_hours == sum(row.used for row in tree.rows if row.resource == GPU) == 80
    assert gpu_hours(query.usage(by="model")) == {"A100": 20, "H100": 60}
    assert gpu_hours(query.usage("5h", by="label:team,model")) == {"(none) / A100": 10, "eyes / H100": 30}
    assert gpu_hours(query.usage(by="namespace", queue="vision")) == {"one": 60}
    assert gpu_hours(query.usage(by="queue", queue="lab", namespace="two")) == {"lab": 20, "speech": 20}


def test_a_period_beyond_the_records_says_what_it_covers(ask):
    usage = ask(teams(), "10h").usage("2025-10-01", "2026-04-01")
    assert (usage.total.gpu_hours, (usage.until - usage.since).total_seconds()) == (80, 36000)
    assert [note.split(",")[0] for note in usage.notes] == [
        "The records begin at 2026-01-01T00:00:00Z",
        "The records end at 2026-01-01T10:00:00Z",
    ]


def test_shared_cards_count_by_the_slices_that_were_given(ask):
    def member(name, build, *arguments, **options):
        return [group(name, namespace=name), build(name, *arguments, group=name, namespace=name, **options)]

    world = World(
        *(sharing("proportion"), card_node("a", cards=3), card_node("b", cards=2)),
        *(member("half", slice_pod, 4000, 10), member("percent", card_pod, vgpu(number=1, memory_percentage=50))),
        *(member("whole", card_pod, vgpu(number=1)), member("two", slice_pod, 1000, 50, cards=2)),
    )
    query = ask(world, "1h")
    assert gpu_hours(query.usage(by="namespace")) == {"half": 0.5, "percent": 0.5, "whole": 1, "two": 1}
    assert gpu_hours(query.usage(by="model")) == {"NVIDIA-L4": 3}
    assert (query.queues().total["shared-gpu"], query.queues().queues[0].used["shared-gpu"]) == (5, 3)


def keep_totals_and_drop(world, ask):
    """Do as the daemon's retention does."""
    totals, journal = ask(world).daily_totals("team"), world._simulation.journal
    journal.record(Entry(USAGE, world.cache.now, [totals]))
    asyncio.run(journal.commit())
    asyncio.run(world.log.drop_before(asyncio.run(latest_snapshot(world.log))))


def test_daily_totals_outlive_retention_again_and_again(ask):
    world = teams()
    for until_snapshot, until_drop in (("30h", "2h"), ("3h", "1h"), ("40h", "30h")):
        ask(world, until_snapshot)
        world.take_snapshot()
        ask(world, until_drop)
        keep_totals_and_drop(world, ask)
    query, hours = ask(world, "4h"), 110
    assert query.info().start.day == 4

    everything = query.usage(by="queue")
    assert (gpu_hours(everything), everything.notes) == (
        {"lab": 8 * hours, "speech": 2 * hours, "vision": 6 * hours},
        [],
    )
    assert everything.groups[2].borrowed[GPU] == 2 * hours
    assert gpu_hours(query.usage("2026-01-02", "2026-01-03", by="label:team")) == {"(none)": 48, "eyes": 144}
    noon = query.usage("2026-01-02T12:00:00", "2026-01-05T06:00:00", by="label:user")
    assert (noon.since.hour, gpu_hours(noon)) == (0, {"(none)": 8 * 72 + 2 * 6, "ann": 6 * 6})
    assert "widened to whole days" in noon.notes[0]
    assert "do not keep the label user" in noon.notes[1]


async def leader_of(log, path):
    journal = Journal(log)
    await journal.catch_up()
    await journal.take_over("leader", journal.cache.now, simulated=True)
    return journal, TotalsKeeper(log, journal, Source(str(path)), ("team",))


async def test_retention_appends_the_totals_before_it_drops_and_keeps_them_through_a_full_store(tmp_path):
    world, path = teams(), tmp_path / "log.db"
    for day in range(3):
        world.add(manifest("v1", "Namespace", f"day-{day}", at="24h"))
        world.run("24h")
        world.take_snapshot()
    await world.save(path)

    async with open_log(path, "write") as log:
        journal, keeper = await leader_of(log, path)
        await Retention(log, HOUR, 0, keeper.before_drop).enforce()
        with open_query(log) as query:
            assert (await query.info()).start.day == 3
            assert (await query.usage()).total.gpu_hours == 8 * 72

        await journal.snapshot()
        cut, journal.outage = await latest_snapshot(log), LogFull("no room")
        assert await keeper.before_drop(cut)
        await log.drop_before(cut)
        journal.outage = None
        await keeper.save()

    assert tephra("usage", path, "--by", "label:team", "-o", "json").json["total"]["gpuHours"] == pytest.approx(8 * 72)
    assert tephra("replay", path).status == 0
