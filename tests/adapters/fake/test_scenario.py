"""Reading scenarios: copies, defaults, dumps, warnings and bad input."""

import copy
import json
import re
from pathlib import Path

import pytest
import yaml

from tephra.adapters.fake import check_expectation, standing_objects
from tephra.events.errors import BadInput
from tests.adapters.fake.stage import Stage, claim, job, manifest, node, pod, read_policy, scenario, storage_class, task


async def test_copies_are_numbered_and_spaced():
    sim = {"replicas": 3, "every": 10, "at": 5}
    stage = await (await Stage.of(node("n", sim, {"labels": {"rack": "r$(i)"}}))).wait(15)
    assert {name: each.labels for name, each in stage.all("node").items()} == {
        "n-0": {"rack": "r0", "kubernetes.io/hostname": "n-0"},
        "n-1": {"rack": "r1", "kubernetes.io/hostname": "n-1"},
    }
    assert stage.all("node")["n-0"].allocatable == {"cpu": 8000, "pods": 110_000}


async def test_each_copy_of_a_job_selects_its_own_pods():
    rule = {"topologyKey": "zone", "maxSkew": 1, "labelSelector": {}, "matchLabelKeys": ["volcano.sh/job-name"]}
    stage = await Stage.of(job("j", task(spec={"topologySpreadConstraints": [rule]}), sim={"replicas": 2}))
    await stage.admit()
    assert [each.shape.spread[0].selector[0].values for each in stage.all("pod").values()] == [("j-0",), ("j-1",)]


async def test_a_runtime_class_adds_its_overhead_once():
    scheduling = {"nodeSelector": {"kata": "yes"}, "tolerations": [{"key": "kata", "operator": "Exists"}]}
    stage = await Stage.of(
        pod("written", runtimeClassName="kata"),
        pod("dumped", runtimeClassName="kata", overhead={"cpu": "250m"}),
        manifest("RuntimeClass", "kata", overhead={"podFixed": {"cpu": "250m"}}, scheduling=scheduling),
    )
    for each in stage.all("pod").values():
        assert (each.shape.requests, each.shape.node_selector) == ({"cpu": 1250}, {"kata": "yes"})
        assert [toleration.key for toleration in each.shape.tolerations] == ["kata"]


async def test_a_dump_keeps_its_order_of_creation():
    dates = {"a": "2031-05-02T00:00:00Z", "b": "2019-05-01T00:00:00Z"}
    stage = await Stage.of(*(job(name, meta={"creationTimestamp": date}) for name, date in dates.items()))
    groups = sorted(stage.all("group").values(), key=lambda group: group.created)
    assert [group.owner.name for group in groups] == ["b", "a"]
    assert 0 <= stage.cluster.now() - groups[0].created < 10


def test_standing_objects_have_defaults_and_what_controllers_would_make(tmp_path):
    items = [
        claim("written", volumeName="a"),
        claim("dumped", meta={"uid": "u1"}, volumeName="b"),
        pod(),
        job(),
        manifest("ConfigMap", "conf", data={"volcano-scheduler.conf": "allocate"}),
    ]
    path = tmp_path / "dump.json"
    path.write_text(json.dumps({"kind": "List", "items": items}))
    objects, policy, warnings = standing_objects([str(path)], read_policy)
    assert policy.actions[0] == "allocate"
    assert {each.name: each.bound for each in objects if each.kind == "claim"} == {"written": True, "dumped": False}
    assert [(each.name, each.shape.priority) for each in objects if each.kind == "pod"] == [("p", 0), ("j-w-0", 0)]
    assert len({each.uid for each in objects}) == len(objects)
    assert warnings == []


def test_a_configuration_is_read_with_its_place():
    loaded = scenario("kind: ConfigMap\nmetadata: {name: c}\ndata:\n  volcano-scheduler.conf: |\n    text")
    assert loaded.policy.actions == ("text", "s.yaml:5")


@pytest.mark.parametrize(
    ("written", "warning"),
    [
        (manifest("Deployment", "d"), "Deployments without a pod template are skipped"),
        (manifest("Podgroup", "g"), "did you mean PodGroup?"),
        (manifest("Job", "j", apiVersion="v1"), "kind Job (v1) are skipped; did you mean apiVersion batch/v1?"),
        (pod(sim={"run-time": 5}), "did you mean sim.tephra/runtime?"),
        (node(sim={"runtime": 5}), "has no effect here"),
        (pod(priorityClassName="vip"), "no PriorityClass vip"),
        (job(minAvailble=1), "did you mean minAvailable?"),
        (node(sim={"replicas": 3, "every": 10, "delete-at": 15}), "never applied"),
    ],
)
def test_nothing_is_ignored_silently(written, warning):
    (only,) = scenario(written).warnings
    assert re.match(r"s\.yaml:\d+: ", only)
    assert warning in only


@pytest.mark.parametrize(
    ("written", "on_the_line", "cause"),
    [
        (pod(sim={"at": "soon"}), "soon", "not a duration"),
        (pod(sim={"at": 9, "delete-at": 5}), "delete-at", "before"),
        (pod(sim={"replicas": 10**9}), "replicas", "limit of 1,000,000"),
        (job("j", task(replicas=10**9)), "replicas", "limit of 100,000"),
        (job("j", task(replicas=10**5), sim={"replicas": 10**5}), "apiVersion", "limit of 2,000,000"),
        (job("j", task(spec={"cpu": "lots"})), "lots", "not a quantity"),
        (job(policies=[{"event": "PodFailed", "action": "Restart"}]), "Restart", "did you mean Restart"),
        ({"metadata": {}}, "metadata", "no kind"),
        ({"Kind": "Pod"}, "Kind", "did you mean kind"),
        ({"actions": "allocate"}, "actions", "--scheduler-conf"),
        ({"kind": "Expect", "at": 1, "checks": [{"pod": "a"}]}, "pod", "did you mean pods"),
    ],
)
def test_bad_input_names_its_line(written, on_the_line, cause):
    with pytest.raises(BadInput, match=cause) as caught:
        scenario(written)
    line = int(caught.value.place.removeprefix("s.yaml:"))
    assert on_the_line in yaml.safe_dump(written).splitlines()[line - 1]


def fields_of(value, path=()):
    inside = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for step, item in inside:
        yield (*path, step)
        yield from fields_of(item, (*path, step))


SCRATCH = [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": claim()["spec"]}}}]
RICH_TASK = task(partitionPolicy={"partitionSize": 1}, dependsOn={"name": ["x"]}, spec={"volumes": SCRATCH})
CHECKS = [{"pods": "p", "nodes": ["n"]}, {"commands": "bind", "count": [1, 2]}, {"queue": "q", "deserved": {"cpu": 1}}]


@pytest.mark.parametrize(
    "sound",
    [
        job("j", task("x"), RICH_TASK, sim={"replicas": 2}, volumes=[{"volumeClaim": claim()["spec"]}]),
        pod(sim={"replicas": 2}, runtimeClassName="kata", volumes=SCRATCH),
        storage_class(sim={"provision-time": 1}),
        manifest("ConfigMap", "c", data={"volcano-scheduler.conf": "text"}),
        {"kind": "Expect", "at": 1, "checks": CHECKS},
    ],
    ids=lambda sound: sound["kind"],
)
async def test_any_wrong_field_is_played_or_refused_with_a_place(sound):
    refusals = 0
    for *parents, last in fields_of(sound):
        for wrong in (None, "text", -1, [None], {"x": []}):
            target = broken = copy.deepcopy(sound)
            for step in parents:
                target = target[step]
            target[last] = wrong
            try:
                await (await Stage.of(node(), json.dumps(broken))).start()
            except BadInput as error:
                assert re.fullmatch(r"s\.yaml:\d+", error.place)
                refusals += 1
    assert refusals


async def test_the_manuals_example_holds_once_its_pods_are_bound():
    manual = (Path(__file__).parents[3] / "docs/scenarios.md").read_text()
    example = scenario(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])
    stage = await Stage(example.workload).wait(10)
    await stage.admit()
    for index in range(2):
        await stage.bind(f"train-worker-{index}", on=f"gpu-{index}")
    await stage.wait(50)
    assert (example.warnings, check_expectation(example.expectations[0], stage.cluster.report({}))) == ((), [])
