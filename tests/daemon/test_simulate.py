from tephra.adapters.fake import parse_scenario
from tephra.adapters.logs import MemoryLog
from tephra.daemon.config import DEFAULT_POLICY
from tephra.daemon.simulate import simulate
from tests.support.world import World, as_yaml, config, expect, gang, job, node, queue


def scenario(*manifests):
    return parse_scenario(as_yaml(*manifests), "test.yaml", read_policy=None)


def test_a_gang_waits_until_every_member_fits():
    world = World(node("a", gpus=8), gang("train", pods=2, gpus=8), config("allocate", ["gang", "predicates"]))
    world.settle()
    assert world.placed("train") == []
    assert world.why("train").more_nodes_help
    world.take_snapshot()

    world.add(node("b", gpus=8, at="1m"))
    assert world.run("59s") == []
    world.settle()
    assert world.placed("train") == ["a", "b"]
    assert world.run("10m") == []
    world.check_replay()


def test_a_job_waits_for_its_queue_until_another_is_deleted():
    world = World(node("a"), queue("team", capability={"cpu": 4}), job("first", queue="team", cpu=3))
    world.add(job("second", queue="team", cpu=3, at="1s"))
    world.settle()
    world.check({"job": "second", "phase": "Pending"}, {"queue": "team", "allocated": {"cpu": 3}})

    world.delete("job", "first")
    world.settle()
    assert (world.phase("second"), world.pod("second-main-0")["node"]) == ("Running", "a")
    assert [bind.pod for bind in world.issued("bind")] == ["default/first-main-0", "default/second-main-0"]


def test_a_new_configuration_applies_at_once():
    world = World(node("a"), job("train"), config(tephra={"paused": True}))
    assert world.run("1m") == []
    world.add(config())
    world.settle()
    assert world.placed("train") == ["a"]


async def test_stopping_to_judge_changes_nothing_in_a_run():
    manifests = [node("a", cpu=2), job("work", cpu=2, runtime="10s", replicas=4, every="3s")]
    stops = [expect(at, {"pods": "*", "running": [0, 1]}) for at in (0, 3, 10, 10, 25)]
    logs = MemoryLog(), MemoryLog()
    plain = await simulate(scenario(*manifests).workload, DEFAULT_POLICY, until=60_000, log=logs[0])
    played = scenario(*manifests, *stops)
    checked = await simulate(
        played.workload, DEFAULT_POLICY, until=60_000, expectations=played.expectations, log=logs[1]
    )
    assert (len(checked.checked), checked.failures) == (5, ())
    assert checked.report == plain.report
    assert logs[0].messages == logs[1].messages


async def test_with_no_end_given_a_run_ends_when_nothing_more_can_happen():
    played = scenario(node("a", cpu=2), job("work", cpu=2, runtime="1h", replicas=3))
    report = (await simulate(played.workload, DEFAULT_POLICY)).report
    assert [each["phase"] for each in report["jobs"].values()] == ["Completed"] * 3
    assert max(pod["boundAt"] for pod in report["pods"].values()) == 7200
