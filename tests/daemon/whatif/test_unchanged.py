"""On a simulated log, a rerun with nothing changed is the record."""

import pytest

from tephra.daemon.whatif import Change, Experiment, read_record
from tephra.daemon.window import Window
from tests.support.recordings import FILES, play, write
from tests.support.world import claim, config, expect, job, node, pod, priority_class, storage_class, task

PREEMPTING = config("enqueue, allocate, preempt", ["priority", "gang"], ["predicates"])
URGENT = (priority_class("urgent", 100), job("urgent", cpu=4, priority_class="urgent", at="1m", runtime="1m"))


def policy(event, action):
    return {"policies": [{"event": event, "action": action}]}


def scratch():
    template = {"spec": claim("", storage_class="disk")["spec"]}
    return [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}}]


LIVES = {
    "restarted by an eviction": (
        PREEMPTING,
        URGENT,
        job("low", pods=2, min_available=1, cpu=4, runtime="5m", spec=policy("PodEvicted", "RestartJob")),
    ),
    "aborted by an eviction": (
        PREEMPTING,
        URGENT,
        job("low", pods=2, min_available=1, cpu=4, runtime="5m", spec=policy("PodEvicted", "AbortJob")),
    ),
    "restarted until it fails": (job("bad", runtime="1m", exit_code=1, spec=policy("PodFailed", "RestartJob")),),
    "one pod restarted": (job("bad", pods=2, runtime="1m", exit_code=1, spec=policy("PodFailed", "RestartPod")),),
    "ended by its leader": (
        job(
            "mpi",
            tasks=[task("lead", annotations={"sim.tephra/runtime": "2m"}), task("work", pods=2)],
            spec=policy("TaskCompleted", "CompleteJob"),
        ),
        job("next", cpu=8, at="1s", runtime="1m"),
    ),
    "deleted and submitted again": (job("j", cpu=8, delete_at="2m", stop_time="30s"), job("j", cpu=8, at="130s")),
    "scaled up and down": (job("j", pods=1), job("j", pods=4, min_available=1, at="1m"), job("j", at="2m")),
    "given up while waiting": (job("hog", cpu=8, runtime="5m"), job("late", cpu=8, at="1m", delete_at="2m")),
    "ungated": (pod("p", schedulingGates=[{"name": "hold"}], runtime="1m"), pod("p", at="1m", runtime="1m")),
    "beside another scheduler": (
        pod("other", cpu=8, schedulerName="other"),
        pod("other", cpu=8, schedulerName="other", nodeName="a", at="10s", runtime="1m"),
        job("j", at="20s", runtime="1m"),
    ),
    "with a claim of its own": (storage_class("disk", provision_time="20s"), job("j", runtime="1m", volumes=scratch())),
    "reconfigured": (config("enqueue"), config(at="1m"), job("j", runtime="1m")),
}


async def rerun(log, start=None):
    return Experiment(await read_record(log, await Window.of(log, start))).run(Change())


async def check_unchanged(path):
    log, simulated = await play(path)

    result = await rerun(log)
    assert result["whatif"] == result["recorded"]
    assert result["fidelity"]["exact"]
    assert result["comparison"]["jobs"] == []
    for section in ("pods", "claims", "commands"):
        assert result["recorded"][section] == simulated[section]
    phases = [{name: job["phase"] for name, job in each["jobs"].items()} for each in (result["recorded"], simulated)]
    assert phases[0] == phases[1]

    whole = await Window.of(log)
    second_half = await rerun(log, (whole.start + whole.end) // 2)
    assert second_half["whatif"]["commands"] == second_half["recorded"]["commands"]
    assert second_half["fidelity"]["exact"]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
async def test_every_scenario(path):
    await check_unchanged(path)


@pytest.mark.parametrize("name", LIVES)
async def test_what_controllers_and_people_do_to_a_job(name, tmp_path):
    end = expect("20m", {"pods": "*", "total": [1, 9]})
    await check_unchanged(write(tmp_path / "s.yaml", node("a"), *LIVES[name], end))
