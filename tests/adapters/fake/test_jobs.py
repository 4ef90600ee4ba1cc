"""Volcano's Job controller."""

import pytest

from tephra.events.annotations import PREEMPTABLE
from tephra.events.commands import Admit
from tephra.events.status import GroupStatus
from tests.adapters.fake.stage import Stage, job, manifest, node, pod, task

FAILS = {"runtime": 5, "exit-code": 3}


def on(event, action, **fields):
    return [{"event": event, "action": action, **fields}]


async def running(*manifests):
    return await (await Stage.of(node(), *manifests)).start()


async def test_pods_exist_only_once_the_group_is_admitted():
    marked = {"annotations": {PREEMPTABLE: "false"}}
    spec = job("j", task("", 2), task("ps"), meta=marked, priorityClassName="system-node-critical")
    stage = await Stage.of(spec)
    group = stage.one("group")
    assert (group.name, group.queue) == (f"j-{group.owner.uid}", "default")
    assert (group.min_member, group.min_roles, stage.all("pod")) == (3, {"default0": 2, "ps": 1}, {})
    await stage.admit()
    assert list(stage.all("pod")) == ["j-default0-0", "j-default0-1", "j-ps-0"]
    made = stage.all("pod")["j-ps-0"]
    assert (made.group, made.role, made.marker(PREEMPTABLE)) == (group.name, "ps", "false")
    assert (made.shape.scheduler, made.shape.priority) == ("volcano", 2_000_001_000)


@pytest.mark.parametrize(("min_available", "cores"), [(0, 11), (1, 10), (3, 21), (5, 32)])
async def test_min_resources_takes_minimums_and_then_spares_by_priority(min_available, cores):
    high = task("high", 3, spec={"cpu": 10, "priorityClassName": "system-node-critical"}, minAvailable=1)
    stage = await Stage.of(job("j", task("low", 3, minAvailable=1), high, minAvailable=min_available))
    wanted = stage.one("group").min_resources
    assert wanted["cpu"] == wanted["requests.cpu"] == cores * 1000
    assert wanted["count/pods"] == (min_available or 2) * 1000


async def test_min_resources_has_only_the_requests_that_a_template_writes():
    resources = {"requests": {"memory": "1Ki"}, "limits": {"cpu": 2, "memory": "2Ki", "nvidia.com/gpu": 1}}
    stage = await Stage.of(job("j", task(spec={"containers": [{"name": "main", "resources": resources}]})))
    wanted = stage.one("group").min_resources
    assert set(wanted) == {"memory", "requests.memory", "limits.cpu", "limits.memory", "pods", "count/pods"}
    assert wanted["limits.memory"] == 2 * wanted["memory"]


async def test_partitions_become_subgroups():
    partitions = {"partitionSize": 2, "minPartitions": 2, "networkTopology": {"highestTierAllowed": 1}}
    stage = await running(job("j", task(replicas=6, partitionPolicy=partitions)))
    (policy,) = stage.one("group").subgroups
    assert (stage.one("group").min_member, policy.size, policy.min_groups) == (4, 2, 2)
    assert (policy.topology.hard, policy.topology.highest_tier) == (True, 1)
    assert [each.labels[policy.label_keys[0]] for each in stage.all("pod").values()] == list("001122")


@pytest.mark.parametrize(("iteration", "early"), [("any", True), ("all", False)])
async def test_a_task_waits_for_those_it_depends_on(iteration, early):
    last = task("last", dependsOn={"name": ["a", "b"], "iteration": iteration})
    stage = await Stage.of(node(), job("j", task("a"), task("b"), last, minAvailable=1))
    await stage.admit()
    await stage.bind("j-a-0")
    assert ("j-last-0" in stage.all("pod")) is early
    await stage.bind("j-b-0")
    assert "j-last-0" in stage.all("pod")


async def test_an_evicted_pod_returns_but_only_while_the_group_is_admitted():
    stage = await running(job())
    first, group = stage.one("pod"), stage.one("group")
    await stage.evict("j-w-0")
    stage.cluster.publish([GroupStatus(key=group.key, uid=group.uid, phase="Pending")])
    assert (await stage.wait(5)).phases() == {"j-w-0": "Deleted"}
    await stage.admit()
    assert stage.phases() == {"j-w-0": "Pending"}
    assert stage.one("pod").uid != first.uid


async def test_a_restarted_job_queues_as_new_until_its_retries_are_spent():
    stage = await running(job("j", task(replicas=2), maxRetry=2, policies=on("PodEvicted", "RestartJob")))
    first = stage.one("group")
    await stage.evict("j-w-0")
    assert (await stage.wait(1)).phases("jobs") == {"j": "Pending"}
    again = (await stage.wait(1)).one("group")
    assert (again.phase, again.created, stage.all("pod")) == ("Pending", first.created + 2000, {})
    await (await stage.start()).evict("j-w-1")
    assert (await stage.wait(2)).report("jobs")["j"]["outcome"] == "Failed"
    assert stage.all("group") == stage.all("pod") == {}


@pytest.mark.parametrize(
    ("tasks", "spec", "outcome", "phases"),
    [
        ([task(sim={"runtime": 5})], {}, "Completed", ["Succeeded"]),
        ([task(sim=FAILS)], {}, "Failed", ["Failed"]),
        ([task(sim=FAILS), task("b", sim={"runtime": 6})], {"minAvailable": 1}, "Completed", ["Failed", "Succeeded"]),
        ([task(sim={"runtime": 5}), task("b")], {"minSuccess": 1}, "Completed", ["Succeeded", "Deleted"]),
        (
            [task(sim={"runtime": 5}, policies=on("TaskCompleted", "CompleteJob")), task("b")],
            {"policies": on("*", "AbortJob")},
            "Completed",
            ["Succeeded", "Deleted"],
        ),
        (
            [task(sim=FAILS), task("b")],
            {"policies": [{"exitCode": 3, "action": "TerminateJob"}]},
            "Terminated",
            ["Failed", "Deleted"],
        ),
    ],
)
async def test_a_finished_job_loses_its_group_and_unfinished_pods(tasks, spec, outcome, phases):
    stage = await (await running(job("j", *tasks, **spec))).wait(10)
    assert stage.report("jobs")["j"] == {"phase": "Completed", "queue": "default", "reason": None, "outcome": outcome}
    assert [stage.phases()[f"j-{each['name']}-0"] for each in tasks] == phases
    assert stage.all("group") == {}


@pytest.mark.parametrize(("action", "pending"), [("RestartPod", 1), ("RestartPartition", 2), ("RestartTask", 4)])
async def test_a_partial_restart_spares_the_rest(action, pending):
    workers = task(replicas=4, partitionPolicy={"partitionSize": 2})
    stage = await running(job("j", workers, task("ps"), policies=on("PodEvicted", action)))
    await stage.evict("j-w-3")
    restarted = {name for name, phase in (await stage.wait(5)).phases().items() if phase == "Pending"}
    assert restarted == {f"j-w-{index}" for index in range(4 - pending, 4)}


async def test_a_policy_with_a_timeout_acts_only_if_the_pod_has_not_started_by_then():
    impatient = {"policies": on("PodPending", "AbortJob", timeout="1m")}
    stage = await Stage.of(node(), job("lucky", **impatient), job("late", **impatient))
    await stage.admit()
    await stage.bind("lucky-w-0")
    assert (await stage.wait("1m")).phases() == {"lucky-w-0": "Running", "late-w-0": "Deleted"}


async def test_a_job_is_scaled_deleted_and_made_again():
    versions = [
        job("j", task(replicas=2)),
        job("j", task(replicas=1), task("x"), sim={"at": 5, "delete-at": 10, "stop-time": 5}),
        job("j", task("x"), sim={"at": 11}),
    ]
    stage = await (await running(*versions)).wait(7)
    assert stage.phases() == {"j-w-0": "Running", "j-w-1": "Deleted", "j-x-0": "Pending"}
    await stage.bind()
    await (await stage.wait(4)).admit()
    assert stage.one("pod").terminating
    assert (await stage.wait(4)).one("pod").group == stage.one("group").name


async def test_a_time_to_live_clears_a_finished_job_but_not_its_record():
    volumes = [{"mountPath": "/d", "volumeClaim": {"resources": {"requests": {"storage": "1Gi"}}}}]
    stage = await running(job(sim={"runtime": 5}, ttlSecondsAfterFinished=10, volumes=volumes))
    assert stage.one("pod").claims[0].name == stage.one("claim").name
    assert (await stage.wait(15)).all("pod") == stage.all("claim") == {}
    assert (stage.phases(), stage.phases("jobs")) == ({"j-w-0": "Succeeded"}, {"j": "Completed"})


async def test_a_dump_goes_on_where_it_stood_with_no_doubles():
    owner = {"ownerReferences": [{"kind": "Job", "name": "j", "uid": "u1", "controller": True}]}
    member = owner | {"uid": "u3", "annotations": {"scheduling.k8s.io/group-name": "j-u1"}}
    stage = await Stage.of(
        node(),
        job("j", task(replicas=2), meta={"uid": "u1"}, sim={"runtime": 5}),
        job("done", meta={"uid": "u9"}, status={"state": {"phase": "Completed"}}),
        manifest("PodGroup", "j-u1", meta=owner | {"uid": "u2"}, status={"phase": "Running"}),
        pod("j-w-0", meta=member, nodeName="n1", status={"phase": "Running"}),
    )
    assert (stage.one("group").uid, stage.all("pod")["j-w-0"].uid) == ("u2", "u3")
    assert stage.phases() == {"j-w-0": "Running", "j-w-1": "Pending"}
    assert stage.phases("jobs") == {"j": "Running", "done": "Completed"}
    await stage.bind()
    assert (await stage.wait(5)).phases("jobs")["j"] == "Completed"


async def test_an_admission_overrides_a_stale_phase_but_not_a_group_that_has_started():
    stage = await running(job())
    group = stage.one("group")
    stage.cluster.publish([GroupStatus(key=group.key, uid=group.uid, phase="Running")])
    assert await stage.do(Admit(uid=group.uid, job=group.key)) == ["done"]
    assert stage.one("group").phase == "Running"
    await stage.evict("j-w-0")
    await (await stage.wait(1)).do(Admit(uid=group.uid, job=group.key))
    assert stage.one("group").phase == "Inqueue"
