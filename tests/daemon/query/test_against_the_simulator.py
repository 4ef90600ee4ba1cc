"""On random clusters, the answers equal what plain arithmetic makes of the simulator's own report."""

import random
from collections import Counter, defaultdict
from itertools import pairwise
from typing import NamedTuple

import pytest

from tests.support.cards import card_node, slice_pod
from tests.support.world import World, config, group, job, node, plugin, priority_class, queue

GPU, HOUR, END = "nvidia.com/gpu", 3600, 2 * 3600
QUEUES, CARD_MEMORY = ("red", "green", "blue"), 8000
STOP_TIME = 1


class Job(NamedTuple):
    name: str
    queue: str
    at: int
    pods: int
    gpus: float
    runtime: int
    fails: bool


def random_cluster(seed):
    """Return the world, its nodes' GPUs and its jobs. Jobs evict each other, restart, fail, and share cards."""
    dice = random.Random(seed)
    nodes = {f"n{index}": dice.choice((2, 4, 8)) for index in range(3)}
    divider = ("capacity", "proportion")[seed % 2]
    sharing = plugin("deviceshare", {"deviceshare.VGPUEnable": True})
    manifests = [
        config("enqueue, allocate, reclaim, backfill", ["priority", "gang"], ["predicates", sharing, divider]),
        *(node(name, cpu=64, gpus=gpus) for name, gpus in nodes.items()),
        *(queue(name, deserved={GPU: sum(nodes.values()) // 3}) for name in QUEUES),
        *(card_node("cards", cards=2, size=CARD_MEMORY), priority_class("high", 9)),
    ]
    jobs = []
    for index in range(14):
        # The first queue comes early and borrows, so that the others have something to reclaim.
        team = QUEUES[0] if index < 6 else dice.choice(QUEUES[1:])
        at = dice.randrange(300) if index < 6 else dice.randrange(400, HOUR)
        size = (dice.randint(1, 3), dice.choice((1, 2, 2, 4)))
        each = Job(f"job{index}", team, at, *size, dice.randrange(600, 3000), dice.random() < 0.2)
        restart = {"policies": [{"event": "PodEvicted", "action": "RestartJob"}], "maxRetry": 99}
        times = {"at": at, "runtime": each.runtime, "stop_time": STOP_TIME, "exit_code": int(each.fails)}
        spec = restart if dice.random() < 0.5 else {}
        manifests.append(job(each.name, queue=team, pods=each.pods, gpus=each.gpus, spec=spec, **times))
        jobs.append(each)
    for index in range(3):
        part = dice.choice((0.25, 0.5))
        each = Job(f"slice{index}", "default", dice.randrange(HOUR), 1, part, dice.randrange(600, 3000), False)
        options = {"group": each.name, "at": each.at, "runtime": each.runtime, "priorityClassName": "high"}
        pod = slice_pod(f"{each.name}-main-0", int(part * CARD_MEMORY), **options)
        pod["metadata"]["annotations"]["volcano.sh/preemptable"] = "false"
        manifests += [group(each.name, at=each.at), pod]
        jobs.append(each)
    return World(*manifests), nodes, jobs


def runs_of(report, each):
    """Return the start, the end and the ending of each time that a pod of the job had a node."""
    commands = [c for c in report["commands"] if c["pod"].startswith(f"default/{each.name}-main-")]
    runs = []
    for index, bind in enumerate(commands):
        if bind["type"] != "bind":
            continue
        # A gang is evicted whole, or restarted for the loss of one pod.
        evictions = (c["at"] for c in commands[index:] if c["type"] == "evict")
        evicted = next((at for at in evictions if at < bind["at"] + each.runtime), None)
        end = bind["at"] + each.runtime if evicted is None else evicted + STOP_TIME
        runs.append((bind["at"], min(end, END), "evicted" if evicted else "finished" if end <= END else "running"))
    return runs


@pytest.mark.parametrize("seed", range(8))
def test_waits_run_times_gpu_hours_and_idle_gpus_agree(ask, seed):
    world, nodes, jobs = random_cluster(seed)
    query = ask(world, f"{END}s")
    runs = {each: runs_of(world.report, each) for each in jobs}
    rows = {row.name: row for row in query.jobs().jobs}
    assert rows.keys() == {each.name for each in jobs}

    for each in jobs:
        row, attempts = rows[each.name], sorted(set(runs[each]))
        finished = bool(attempts) and attempts[-1][2] == "finished"
        ran = sum(end - start for start, end, _ in attempts)
        lived = (attempts[-1][1] if finished else END) - each.at
        assert (row.ran, row.total_waited) == pytest.approx((ran, lived - ran)), each
        assert row.outcome == ("" if not finished else "failed" if each.fails else "succeeded")
        assert row.attempts == len(attempts) + (not attempts or attempts[-1][2] == "evicted")
    evicted = {each.name for each in jobs if any(ending == "evicted" for *_, ending in runs[each])}
    assert {row.name for row in query.jobs(evicted=True).jobs} == evicted
    waits = [row.waited for row in rows.values() if row.state == "waiting"]
    assert waits == sorted(waits, reverse=True)

    for since, until in ((0, END), (1000, 4000)):
        hours = defaultdict(float)
        for each in jobs:
            for start, end, _ in runs[each]:
                hours[each.queue] += each.gpus * max(min(end, until) - max(start, since), 0) / HOUR
        usage = query.usage(f"{since}s", f"{until}s", by="queue")
        assert {g.queue: g.gpu_hours for g in usage.groups} == pytest.approx(+Counter(hours), abs=1e-5)
        assert usage.total.gpu_hours == pytest.approx(sum(hours.values()), abs=1e-5)

    for at in range(250, END, 900):
        held = {each: sum(start <= at < end for start, end, _ in runs[each]) for each in jobs}
        whole = [each for each in jobs if each.gpus >= 1]
        over = {each for each in jobs if any(ending == "finished" and end <= at for _, end, ending in runs[each])}
        wanted = sum(each.gpus * each.pods for each in whole if each.at <= at and not held[each] and each not in over)
        idle = {each.resource: each for each in query.idle(f"{at}s").resources}
        used = sum(each.gpus * held[each] for each in whole)
        assert (idle[GPU].used, idle[GPU].idle) == (used, sum(nodes.values()) - used)
        assert sum(part.amount for part in idle[GPU].parts) == idle[GPU].idle
        assert sum(part.amount for part in idle[GPU].parts if part.cause != "no-demand") <= wanted
        assert idle["shared-gpu"].used == sum(each.gpus * held[each] for each in jobs if each not in whole)


@pytest.mark.parametrize("seed", range(2))
def test_what_usage_calls_borrowed_is_what_queues_does(ask, seed):
    world, _, _ = random_cluster(seed)
    query = ask(world, f"{END}s")
    changes = sorted({(entry.at - world.entries[0].at) // 1000 for entry in world.entries})
    hours = Counter()
    for start, end in pairwise(changes):
        for row in query.queues(f"{start}s", line=0).queues:
            hours[row.name] += row.borrowed.get(GPU, 0) * (end - start) / HOUR

    billed = Counter({each.queue: each.borrowed.get(GPU, 0) for each in query.usage(by="queue").groups})
    assert sum(hours.values()) > 0
    assert +billed == pytest.approx(+hours, abs=1e-4)
