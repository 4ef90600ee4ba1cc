"""Kubernetes' own controllers, and the groups that Volcano makes for their pods."""

import pytest

from tephra.events.batch import Topology
from tephra.events.errors import BadInput
from tests.adapters.fake.stage import Stage, claim, manifest, node, pod, pod_spec, scenario

VERSIONS = {"Job": "batch/v1", "Deployment": "apps/v1", "ReplicaSet": "apps/v1", "StatefulSet": "apps/v1"}


def controller(kind, name="c", sim=None, meta=None, annotations=None, cpu=1, status=None, **spec):
    template = {"metadata": {"annotations": annotations or {}}, "spec": pod_spec(cpu, schedulerName="volcano")}
    spec = {"template": template, **spec}
    return manifest(kind, name, sim, meta, apiVersion=VERSIONS[kind], spec=spec, status=status)


def owned_by(kind, name):
    return {"ownerReferences": [{"kind": kind, "name": name, "uid": "u1", "controller": True}]}


@pytest.mark.parametrize("kind", VERSIONS)
async def test_the_pods_share_a_group_with_the_owners_minimum_and_the_templates_queue(kind):
    size = {"parallelism": 3} if kind == "Job" else {"replicas": 3, "podManagementPolicy": "Parallel"}
    meta = {"annotations": {"scheduling.volcano.sh/group-min-member": "2", "volcano.sh/preemptable": "false"}}
    annotations = {"scheduling.volcano.sh/queue-name": "team", "volcano.sh/network-topology-highest-tier": "1"}
    stage = await Stage.of(controller(kind, sim={"delete-at": "1m"}, meta=meta, annotations=annotations, **size))

    group = stage.one("group")
    assert (group.queue, group.min_member, group.min_resources["cpu"]) == ("team", 2, 2000)
    assert (group.topology, group.annotations) == (Topology(True, 1), {"volcano.sh/preemptable": "false"})
    assert {name: each.group for name, each in stage.all("pod").items()} == {f"c-{n}": group.name for n in range(3)}
    assert stage.phases("jobs") == {"c": "Pending"}
    await stage.wait("1m")
    assert not stage.all("pod") and not stage.all("group")


async def test_a_job_runs_its_completions_a_few_at_a_time():
    spec = {"parallelism": 2, "completions": 3, "ttlSecondsAfterFinished": 30}
    stage = await (await Stage.of(node(), controller("Job", sim={"runtime": "1m"}, **spec))).start()
    await stage.wait("1m")
    assert stage.phases() == {"c-0": "Succeeded", "c-1": "Succeeded", "c-2": "Pending"}
    await stage.bind()
    await stage.wait("1m")
    assert stage.report("jobs")["c"]["outcome"] == "Completed"
    await stage.wait("30s")
    assert not stage.all("pod")


async def test_an_evicted_pod_of_a_job_returns_after_a_back_off_until_the_limit():
    stage = await (await Stage.of(node(), controller("Job", backoffLimit=1))).start()
    await stage.evict("c-0")
    await stage.wait("10s")
    assert stage.report("pods")["c-1"]["createdAt"] == 10
    await stage.bind()
    await stage.evict("c-1")
    await stage.wait("1h")
    assert (list(stage.report("pods")), stage.report("jobs")["c"]["outcome"]) == (["c-0", "c-1"], "Failed")


async def test_a_jobs_deadline_counts_from_when_it_is_resumed():
    versions = [controller("Job", sim={"at": at}, suspend=not at, activeDeadlineSeconds=60) for at in (0, 100)]
    stage = await Stage.of(*versions)
    assert not stage.all("pod")
    assert (await stage.wait(str(159))).phases() == {"c-0": "Pending"}
    assert (await stage.wait("1s")).report("jobs")["c"]["outcome"] == "Failed"


async def test_a_deployment_replaces_a_pod_at_once_and_follows_its_later_versions():
    later = controller("Deployment", sim={"at": "1m"}, replicas=1), controller("Deployment", sim={"at": "2m"}, cpu=2)
    stage = await (await Stage.of(node(), controller("Deployment", replicas=2), *later)).start()
    await stage.evict("c-1")
    assert stage.phases() == {"c-0": "Running", "c-1": "Running", "c-2": "Pending"}
    assert list((await stage.wait("90s")).all("pod")) == ["c-0"]
    await stage.wait("1m")
    assert stage.one("pod").shape.requests["cpu"] == stage.one("group").min_resources["cpu"] == 2000


async def test_a_stateful_set_starts_in_order_and_keeps_names_and_claims():
    stage = await Stage.of(node(), controller("StatefulSet", replicas=2, volumeClaimTemplates=[claim()]))
    assert list(stage.all("pod")) == ["c-0"]
    await stage.start()
    assert list(stage.all("claim")) == ["data-c-0", "data-c-1"]
    await stage.evict("c-0")
    assert (await stage.wait("1s")).phases() == {"c-0": "Pending", "c-1": "Pending"}
    assert [each.name for each in stage.all("pod")["c-0"].claims] == ["data-c-0"]


async def test_a_dump_gets_no_second_set_of_pods():
    stage = await Stage.of(
        controller("Deployment", "web"),
        controller("ReplicaSet", "web-5d8", meta=owned_by("Deployment", "web")),
        pod("web-5d8-x7k", meta=owned_by("ReplicaSet", "web-5d8")),
        controller("Deployment", "new"),
        controller("ReplicaSet", "new-77c", meta=owned_by("Deployment", "new")),
        controller("Job", "done", status={"conditions": [{"type": "Complete", "status": "True"}]}),
    )
    assert sorted(stage.all("pod")) == ["new-0", "web-5d8-x7k"]


def test_an_operators_kind_comes_with_advice():
    ray = manifest("RayJob", "r", apiVersion="ray.io/v1", spec={"head": {"template": {"spec": pod_spec()}}})
    (warning,) = scenario(ray).warnings
    assert "RayJob (ray.io/v1) are skipped" in warning and "write it as a Volcano Job" in warning


def test_too_many_pods_are_refused():
    with pytest.raises(BadInput, match="limit of 100,000 for one Deployment"):
        scenario(controller("Deployment", replicas=100_001))


@pytest.mark.parametrize(
    ("data", "read"),
    [
        ({"vendor.conf": "actions: a", "notes": "x"}, True),
        ({"nginx.conf": "server { listen 80; }"}, False),
        ({"a.conf": "actions: a", "b.conf": "actions: b"}, False),
    ],
)
def test_the_only_conf_key_is_read_if_it_configures_a_scheduler(data, read):
    assert (scenario(manifest("ConfigMap", "m", data=data)).policy is not None) is read
