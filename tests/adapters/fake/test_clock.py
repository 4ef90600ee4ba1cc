"""Virtual and real time, and what a poll returns."""

import asyncio

import pytest
import yaml

from tephra.adapters.fake import FakeCluster, Livelock, open_backend
from tephra.events.backend import BackendOptions, Exhausted, Listing
from tephra.events.commands import Bind
from tephra.events.events import Answered, Changed, Configured, Deleted
from tephra.events.objects import KINDS
from tephra.events.time import DAY, HOUR, SECOND
from tests.adapters.fake.stage import Stage, job, manifest, node, pod, read_policy, scenario, task


def config(text, at=0):
    return manifest("ConfigMap", "conf", {"at": at}, data={"volcano-scheduler.conf": text})


async def test_every_kind_is_listed_first_and_again_after_a_restart():
    cluster = FakeCluster(scenario(node()).workload)
    listings = await cluster.poll(None)
    assert [each.kind for each in listings] == list(KINDS)
    assert cluster.now() % DAY == 0
    names = {each.kind: [item.name for item in each.objects] for each in listings}
    assert (names["node"], names["queue"], names["namespace"]) == (["n1"], ["root", "default"], ["default"])
    cluster.relist()
    assert await cluster.poll(None) == listings


async def test_the_clock_jumps_to_news_or_to_the_wake_and_stops_at_the_end():
    workload = scenario(node("a", {"at": "10s"}), node("b", {"at": "10s"}), node("c", {"at": "1m"})).workload
    cluster = FakeCluster(workload, until=30 * SECOND)
    await cluster.poll(None)
    assert await cluster.poll(workload.start + SECOND) == []
    assert [each.object.name for each in await cluster.poll(None)] == ["a", "b"]
    with pytest.raises(Exhausted):
        await cluster.poll(workload.start + HOUR)
    assert cluster.report({})["time"] == 30
    cluster.extend(60 * SECOND)
    assert [each.object.name for each in await cluster.poll(None)] == ["c"]


async def test_without_an_end_the_clock_stays_at_the_last_thing_that_happened():
    stage = await Stage.of(node(), pod(sim={"runtime": "1h", "delete-at": "10s"}, nodeName="n1"))
    stage.cluster.extend(None)
    with pytest.raises(Exhausted):
        while True:
            await stage.cluster.poll(None)
    assert stage.cluster.report({})["time"] == 11


async def test_fruitless_wakes_end_a_day_after_the_last_progress():
    cluster = FakeCluster(scenario(node(sim={"at": "48h"})).workload)
    with pytest.raises(Exhausted):
        while True:
            await cluster.poll(cluster.now() + HOUR)
    assert cluster.report({})["time"] == 72 * 3600


async def test_a_scheduler_that_never_lets_time_move_is_stopped():
    cluster = FakeCluster(scenario(node()).workload)
    with pytest.raises(Livelock, match="stuck at 0s"):
        while True:
            cluster.submit([Bind(uid="none", pod="default/p", node="n1")])
            await cluster.poll(None)


async def test_a_bound_pod_is_seen_once_and_already_running():
    stage = await Stage.of(node(), pod())
    await stage.bind()
    changed, answered = stage.news
    assert (changed.object.node, changed.object.phase) == ("n1", "Running")
    assert answered == Answered("bind", changed.object.uid)


async def test_a_namesake_follows_the_deletion_of_the_old_object():
    stage = await Stage.of(node(sim={"delete-at": 5}), node(sim={"at": 5}))
    old = stage.one("node")
    await stage.wait(5)
    assert stage.news == [Deleted("node", "n1", old.uid), Changed(stage.one("node"))]
    assert stage.one("node").uid != old.uid


async def test_later_configurations_are_news_unless_they_are_dropped():
    loaded = scenario(config("first"), config("second", at=5))
    assert loaded.policy.actions[0] == "first"
    stage = await (await Stage(loaded.workload).wait(4)).wait(1)
    assert [each.policy.actions[0] for each in stage.news] == ["second"]
    assert loaded.workload.without_policies().steps == ()


async def test_two_runs_see_exactly_the_same():
    async def run():
        stage = await Stage.of(node(), job("j", task(replicas=3), sim={"replicas": 3, "runtime": 5}), pod())
        return (await (await stage.start()).wait(10)).news

    first = await run()
    assert len(first) == 12
    assert first == await run()


async def test_in_real_time_a_poll_waits_for_a_step_or_an_answer(tmp_path):
    path = tmp_path / "s.yaml"
    path.write_text(yaml.safe_dump_all([config("live"), pod(), node(sim={"at": "300ms"})]))
    async with open_backend(BackendOptions(read_policy=read_policy, files=[str(path)])) as backend:
        news = list(await backend.poll(None))
        assert isinstance(news[-1], Configured)
        (waiting,) = next(each.objects for each in news if isinstance(each, Listing) and each.kind == "pod")
        while not backend.world.store.tables["node"]:
            await backend.poll(None)
        assert backend.now() >= waiting.created + 300
        assert await backend.poll(backend.now() + 10) == []
        polling = asyncio.create_task(backend.poll(None))
        await asyncio.sleep(0.01)
        backend.submit([Bind(uid=waiting.uid, pod=waiting.key, node="n1")])
        assert Answered("bind", waiting.uid) in await polling
        assert backend.world.ledger.report({})["commands"] == []
