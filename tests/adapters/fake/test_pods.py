"""The API server, the kubelets, and the controllers of bare pods, queues, budgets and quotas."""

from msgspec.structs import replace

from tephra.events.annotations import CARDS_ASSIGNED
from tephra.events.commands import Admit, Bind, Evict
from tephra.events.status import GroupStatus, Notice, PodStatus
from tephra.events.workload import Apply, Behaviour, RecordedJob, RecordedPod, Trigger, Workload
from tests.adapters.fake.stage import Stage, job, manifest, node, pod, task

MEMBER = {"annotations": {"scheduling.k8s.io/group-name": "g"}}


async def test_a_pod_ends_its_runtime_after_its_bind():
    stage = await Stage.of(node(), pod("ok", {"runtime": 10}), pod("bad", {"runtime": 10, "exit-code": 3}))
    await stage.wait(5)
    await stage.bind()
    assert (await stage.wait(9)).phases() == {"ok": "Running", "bad": "Running"}
    assert (await stage.wait(1)).phases() == {"ok": "Succeeded", "bad": "Failed"}
    expected = {"phase": "Succeeded", "node": "n1", "createdAt": 0, "boundAt": 5, "reason": None}
    assert stage.report("pods")["ok"] == expected


async def test_a_repeat_is_harmless_and_a_namesake_is_safe():
    stage = await Stage.of(node(), node("n2"), pod())
    stranger = {"uid": "another", "pod": "default/p", "node": "n1"}
    assert await stage.do(Bind(**stranger), Admit(uid="another", job=stage.one("group").key)) == ["refused"] * 2
    assert await stage.bind("p", annotations={CARDS_ASSIGNED: "card-0"}) == ["done"]
    assert await stage.bind("p") == ["done"]
    assert await stage.bind("p", on="n2") == ["refused"]
    assert await stage.do(Evict(**stranger, action="preempt", rule="")) == ["done"]
    assert (stage.one("pod").terminating, stage.one("pod").annotations) == (False, {CARDS_ASSIGNED: "card-0"})
    assert stage.cluster.report({})["commands"] == [{"at": 0, "type": "bind", "pod": "default/p", "node": "n1"}]


async def test_an_evicted_pod_runs_until_it_has_stopped_and_takes_its_group_along():
    stage = await (await Stage.of(node(), pod(sim={"stop-time": 30, "runtime": 10}))).start()
    await stage.evict("p")
    assert (await stage.wait(29)).phases() == {"p": "Running"}
    assert (await stage.wait(1)).phases() == {"p": "Deleted"}
    assert stage.all("pod") == stage.all("group") == {}


async def test_a_pod_waits_for_its_stopping_namesake():
    stage = await Stage.of(node(), pod(sim={"delete-at": 5, "stop-time": 10}, nodeName="n1"), pod(sim={"at": 6}))
    assert (await stage.wait(14)).one("pod").terminating
    assert (await stage.wait(1)).report("pods")["p"]["createdAt"] == 15


async def test_a_replacement_keeps_identity_and_status_except_a_nodes():
    group = manifest("PodGroup", "g", spec={"minMember": 1})
    grown = manifest("PodGroup", "g", {"at": 5}, spec={"minMember": 2})
    down = node(sim={"at": 5}, conditions=[{"type": "Ready", "status": "False"}])
    stage = await Stage.of(node(), down, group, grown, pod(meta=MEMBER), pod(sim={"at": 5}, meta=MEMBER, cpu=2))
    before = (await stage.start()).one("pod")
    after = (await stage.wait(5)).one("pod")
    assert after.shape.requests == {"cpu": 2000}
    assert replace(after, shape=before.shape) == before
    assert (stage.one("group").min_member, stage.one("group").phase) == (2, "Inqueue")
    assert list(map(str, stage.one("node").taints)) == ["node.kubernetes.io/not-ready:NoSchedule"]


async def test_deleting_a_node_or_a_namespace_deletes_its_pods():
    team = manifest("Namespace", "team", {"delete-at": 5})
    nodes = node(sim={"delete-at": 5}), node("n2")
    pods = pod("a", nodeName="n1"), pod("b", nodeName="n2"), pod("c", meta={"namespace": "team"})
    stage = await Stage.of(team, *nodes, *pods)
    assert (await stage.wait(6)).phases() == {"a": "Deleted", "b": "Running", "team/c": "Deleted"}


async def test_priority_comes_from_the_class_or_the_global_default():
    stage = await Stage.of(
        pod("named", priorityClassName="meek"),
        pod("plain"),
        pod("lost", priorityClassName="nowhere"),
        pod("system", priorityClassName="system-node-critical"),
        manifest("PriorityClass", "meek", value=7, preemptionPolicy="Never"),
        manifest("PriorityClass", "usual", value=3, globalDefault=True),
    )
    seen = {name: (each.shape.priority, each.shape.may_preempt) for name, each in stage.all("pod").items()}
    assert seen == {"named": (7, False), "plain": (3, True), "lost": (0, True), "system": (2_000_001_000, True)}


async def test_bare_pods_get_a_group_that_an_owner_shares_and_sizes():
    owned = {"ownerReferences": [{"kind": "StatefulSet", "name": "db", "uid": "u1", "controller": True}]}
    stage = await Stage.of(
        pod("db", {"replicas": 3}, owned),
        manifest("StatefulSet", "db", meta={"annotations": {"scheduling.volcano.sh/group-min-member": "3"}}),
        pod("alone", meta={"annotations": {"scheduling.volcano.sh/queue-name": "lab"}}),
        pod("foreign", schedulerName=None),
    )
    assert {name: entry["queue"] for name, entry in stage.report("jobs").items()} == {"alone": "lab", "db": "default"}
    shared = stage.all("group")["podgroup-u1"]
    assert (shared.min_member, shared.min_resources["cpu"], shared.min_resources["pods"]) == (3, 3000, 3000)
    assert (stage.all("pod")["db-2"].group, stage.all("pod")["foreign"].group) == ("podgroup-u1", "")


async def test_reasons_and_phases_come_from_published_statuses():
    stage = await Stage.of(node(), pod())
    waiting, group = stage.one("pod"), stage.one("group")
    notice = Notice(kind="pod", key=waiting.key, uid=waiting.uid, reason="Evict", message="")
    stage.cluster.publish(
        [
            PodStatus(key=waiting.key, uid=waiting.uid, reason="Unschedulable", message="no cpu"),
            GroupStatus(key=group.key, uid=group.uid, phase="Pending", waiting="over quota"),
            *[notice] * 1001,
        ]
    )
    assert (stage.report("pods")["p"]["reason"], stage.report("jobs")["p"]["reason"]) == ("no cpu", "over quota")
    assert len(stage.cluster.notices) == 1000
    await stage.bind()
    stage.cluster.publish([GroupStatus(key=group.key, uid=group.uid, phase="Running", waiting="evicted")])
    assert [each.object.phase for each in (await stage.wait(0)).news] == ["Running"]
    assert (stage.report("pods")["p"]["reason"], stage.report("jobs")["p"]["reason"]) == (None, "evicted")
    stage.cluster.publish([GroupStatus(key=group.key, uid=group.uid, phase="Completed", waiting="stale")])
    assert stage.report("jobs")["p"]["reason"] is None


async def test_closing_spreads_to_children_and_ends_with_their_groups():
    stage = await Stage.of(
        manifest("Queue", "top", status={"state": "Closed"}),
        manifest("Queue", "top", {"at": 1}),
        manifest("Queue", "leaf", spec={"parent": "top"}),
        manifest("PodGroup", "g", {"delete-at": 5}, spec={"queue": "leaf"}),
    )
    assert stage.all("queue")["leaf"].state == "Closing"
    states = {name: (each.parent, each.state) for name, each in (await stage.wait(5)).all("queue").items()}
    assert states == {
        "root": ("", "Open"),
        "default": ("root", "Open"),
        "top": ("root", "Closed"),
        "leaf": ("top", "Closed"),
    }


async def test_budgets_follow_their_healthy_pods():
    def budget(name, sim=None, **spec):
        return manifest("PodDisruptionBudget", name, sim, spec={"selector": {"matchLabels": {"app": "db"}}, **spec})

    def allowed():
        return {name: each.allowed for name, each in stage.all("budget").items()}

    pods = pod("db", {"replicas": 4}, {"labels": {"app": "db"}}), pod("other")
    budgets = budget("count", minAvailable=3), budget("part", {"at": 1}, maxUnavailable="30%")
    stage = await Stage.of(node(), *pods, *budgets)
    assert allowed() == {"count": 0}
    await (await stage.start()).wait(1)
    assert allowed() == {"count": 1, "part": 2}
    await stage.evict("db-0")
    assert allowed() == {"count": 0, "part": 1}


async def test_a_quota_counts_the_unfinished_pods_of_its_namespace():
    quota = manifest("ResourceQuota", "q", spec={"hard": {"requests.cpu": 9, "pods": 9}})
    outside = pod(meta={"namespace": "team"})
    stage = await Stage.of(node(), quota, outside, job("j", task(replicas=2, spec={"cpu": 2}), sim={"runtime": 5}))
    assert (await stage.start()).one("quota").used == {"pods": 2000, "requests.cpu": 4000}
    assert (await stage.wait(5)).one("quota").used == {}


async def test_a_recorded_group_keeps_its_identity_and_its_pods_behave_as_a_jobs():
    recorded = await Stage.of(node(), manifest("PodGroup", "g"), pod(meta=MEMBER))
    group, first = replace(recorded.one("group"), created=5), recorded.one("pod")
    triggers = {"creation": Trigger("admitted"), "deletion": Trigger("arrived", 60_000)}
    part = RecordedPod(pod=first, behaviour=Behaviour(runtime=10_000), managed=True, returns=True, **triggers)
    steps = (RecordedJob(group=group, pods=(part,)), Apply(object=replace(recorded.one("node"), uid="")))
    stage = await Stage(Workload(steps=steps)).wait(3)
    assert (stage.one("group"), stage.all("pod")) == (group, {})
    assert (await stage.start()).one("pod").uid == first.uid
    await stage.evict("p")
    assert (await stage.wait(1)).one("pod").uid not in (first.uid, group.uid)
    await stage.bind()
    assert (await stage.wait("2m")).all("pod") == {}
    assert stage.phases() == {"p": "Succeeded"}


async def test_a_bind_that_wants_the_node_lock_waits_out_a_fresh_one():
    locked = node(meta={"annotations": {"hamivgpu": "2026-01-01T00:00:00Z"}})
    stage = await Stage.of(locked, pod())
    assert await stage.bind(lock_node=True) == ["refused"]
    await stage.wait("6m")
    assert await stage.bind(lock_node=True) == ["done"]
    assert stage.one("node").annotations == {}
