"""What the loop may rely on, whichever backend it runs on."""

import json
from contextlib import AsyncExitStack

import pytest

from tephra.adapters import fake, kubernetes
from tephra.events.annotations import CARDS_ASSIGNED
from tephra.events.backend import Listing
from tephra.events.commands import Admit, Bind, BindVolumes, Evict, RevertVolumes, VolumeChoice
from tephra.events.events import Answered, Changed, Deleted
from tephra.events.objects import REQUIRED_KINDS
from tephra.events.policy import Flags
from tephra.events.status import GroupStatus, Notice, PodStatus, QueueStatus
from tephra.events.storage import ClaimRef
from tephra.events.time import DAY
from tests.support.kube import SELECTED_NODE, Kube, claim, gang, group, node, pod, storage_class, volume
from tests.support.observer import QUICK, Observer, options

LATER = "sim.tephra/at"
DOOMED = "sim.tephra/delete-at"
STRANGER = "00000000-0000-0000-0000-000000000000"


async def in_virtual_time(request, stack, manifests, flags):
    text = json.dumps({"kind": "List", "items": manifests})
    scenario = fake.parse_scenario(text, "contract.json", options().read_policy)
    return await Observer(fake.FakeCluster(scenario.workload, flags, until=DAY), "default").sync()


async def in_real_time(request, stack, manifests, flags):
    path = request.getfixturevalue("tmp_path") / "contract.json"
    path.write_text(json.dumps({"kind": "List", "items": manifests}))
    backend = await stack.enter_async_context(fake.open_backend(options(files=[str(path)], flags=flags)))
    return await Observer(backend, "default").sync()


async def on_kubernetes(request, stack, manifests, flags):
    plane = request.getfixturevalue("control_plane")
    kube = stack.enter_context(Kube(plane))
    later = [each for each in manifests if LATER in each["metadata"]["annotations"]]
    kube.create(*(each for each in manifests if each not in later))
    chosen = options(kubeconfig=str(plane.kubeconfig), flags=flags)
    backend = await stack.enter_async_context(kubernetes.open_backend(chosen, QUICK))
    observer = await Observer(backend, kube.namespace).sync()
    kube.create(*later)
    for each in manifests:
        if DOOMED in each["metadata"]["annotations"]:
            kube.remove(each["kind"], each["metadata"]["name"])
    return observer


@pytest.fixture(params=[in_virtual_time, in_real_time, on_kubernetes])
async def start(request):
    """Starts a cluster of two nodes and these manifests, and gives its observer once all is listed."""

    async def start(*manifests, shadow=False):
        return await request.param(request, stack, [node("n1"), node("n2"), *manifests], Flags(shadow=shadow))

    async with AsyncExitStack() as stack:
        yield start


def bind(cluster, name, to="n1", **changes):
    return Bind(**cluster.about("pod", name) | changes, node=to)


def evict(cluster, name, **changes):
    return Evict(**cluster.about("pod", name) | changes, node="n1", action="preempt", rule="priority")


def reference(cluster, name):
    return ClaimRef(cluster.key(name), cluster.find("claim", name).uid)


def ask_for(cluster, name, chosen="", on="n1"):
    choice = VolumeChoice(reference(cluster, name), chosen, cluster.find("volume", chosen).uid if chosen else "")
    return BindVolumes(**cluster.about("pod", "a"), node=on, unit="a", volumes=(choice,))


def slow_claim(name, **annotations):
    return claim(name, storage_class="disk", annotations={"sim.tephra/provision-time": "never", **annotations})


async def settled(cluster):
    """Let the watches show whatever the commands so far have done."""
    await cluster.idle(0.1)
    return cluster


async def test_every_kind_starts_with_a_listing(start):
    cluster = await start(pod("a", gpus=2))
    first = {}
    for item in cluster.news:
        first.setdefault(item.object.kind if isinstance(item, Changed) else item.kind, type(item))
    assert first.keys() >= REQUIRED_KINDS
    assert set(first.values()) == {Listing}
    assert cluster.find("pod", "a").shape.requests == {"cpu": 1000, "memory": 2**30, "nvidia.com/gpu": 2000}
    await cluster.until(lambda: cluster.find("queue", "root") and cluster.find("queue", "default"))


async def test_arrivals_and_departures_are_news(start):
    cluster = await start(pod("old", annotations={DOOMED: "0.2s"}), pod("new", annotations={LATER: "0.2s"}))
    old = cluster.find("pod", "old")
    await cluster.until(lambda: cluster.find("pod", "new") and not cluster.find("pod", "old"))
    assert Deleted("pod", old.key, old.uid) in cluster.news


async def test_with_no_news_a_poll_lasts_until_its_time(start):
    backend = (await settled(await start())).backend
    end = backend.now() + 50
    while await backend.poll(end):
        pass
    assert backend.now() >= end


async def test_a_bind_lands_with_its_annotations_and_is_answered_once(start):
    cluster = await start(pod("a"))
    command = bind(cluster, "a", annotations={CARDS_ASSIGNED: "GPU-0,NVIDIA,3000,25:"})
    await cluster.carry_out(command)
    await cluster.until(lambda: cluster.find("pod", "a").node)
    bound = (await settled(cluster)).find("pod", "a")
    assert (bound.node, bound.annotations) == ("n1", command.annotations)
    assert cluster.of_type(Answered) == [Answered("bind", command.uid)]


async def test_commands_for_one_pod_take_effect_in_order_and_a_repeat_is_done(start):
    cluster = await start(pod("a"))
    commands = (bind(cluster, "a"), bind(cluster, "a", to="n2"), bind(cluster, "a"), evict(cluster, "a"))
    assert await cluster.results(*commands) == ["done", "refused", "done", "done"]
    await cluster.until(lambda: cluster.find("pod", "a").terminating)
    assert cluster.find("pod", "a").node == "n1"


async def test_a_gated_or_missing_pod_is_not_bound(start):
    cluster = await start(pod("a", schedulingGates=[{"name": "example.com/wait"}]))
    answers = await cluster.carry_out(bind(cluster, "a"), bind(cluster, "a", pod=cluster.key("absent")))
    assert [(answer.result, answer.detail) for answer in answers] == [
        ("refused", "the pod has scheduling gates"),
        ("refused", "the pod is gone"),
    ]


async def test_a_namesake_is_safe(start):
    cluster = await start(*gang("job", pods=1), pod("running", nodeName="n1"))
    commands = (
        bind(cluster, "job-0", uid=STRANGER),
        Admit(job=cluster.key("job"), uid=STRANGER),
        evict(cluster, "running", uid=STRANGER),
    )
    assert await cluster.results(*commands) == ["refused", "refused", "done"]
    await settled(cluster)
    assert (cluster.find("pod", "job-0").node, cluster.find("group", "job").phase) == ("", "Pending")
    assert not cluster.find("pod", "running").terminating


async def test_an_evicted_pod_terminates_and_a_repeat_is_done(start):
    cluster = await start(pod("a", nodeName="n1"))
    assert await cluster.results(evict(cluster, "a"), evict(cluster, "a")) == ["done", "done"]
    await cluster.until(lambda: cluster.find("pod", "a").terminating)


@pytest.mark.parametrize("phase", ["Pending", "Inqueue", "Running"])
async def test_an_admission_replaces_any_stale_phase(start, phase):
    cluster = await start(group("job", phase=phase))
    assert await cluster.results(Admit(**cluster.about("group", "job"))) == ["done"]
    await cluster.until(lambda: cluster.find("group", "job").phase == "Inqueue")


async def test_a_repeated_admission_does_not_take_back_a_group_that_has_started(start):
    cluster = await start(*gang("job", pods=1))
    admit = Admit(**cluster.about("group", "job"))
    await cluster.carry_out(admit, bind(cluster, "job-0"))
    await cluster.until(lambda: cluster.find("pod", "job-0").node)
    cluster.backend.publish([GroupStatus(key=admit.job, uid=admit.uid, phase="Running", scheduled=True)])
    await cluster.until(lambda: cluster.find("group", "job").phase == "Running")
    assert await cluster.results(admit) == ["done"]
    assert (await settled(cluster)).find("group", "job").phase == "Running"


async def test_a_status_does_not_undo_a_later_admission(start):
    cluster = await start(group("job"))
    admit = Admit(**cluster.about("group", "job"))
    cluster.backend.publish([GroupStatus(key=admit.job, uid=admit.uid, phase="Pending", waiting="no room")])
    await cluster.carry_out(admit)
    await cluster.until(lambda: cluster.find("group", "job").phase == "Inqueue")
    assert (await settled(cluster)).find("group", "job").phase == "Inqueue"


async def test_what_users_are_told_is_no_news_to_the_scheduler(start):
    cluster = await start(*gang("job", pods=1))
    queue = await cluster.until(lambda: cluster.find("queue", "default"))
    waiting, job = (await settled(cluster)).find("pod", "job-0"), cluster.find("group", "job")
    cluster.news.clear()
    cluster.backend.publish(
        [
            PodStatus(key=waiting.key, uid=waiting.uid, reason="Unschedulable", message="no room"),
            GroupStatus(key=job.key, uid=job.uid, phase="Pending", waiting="no room"),
            GroupStatus(key=job.key, uid=STRANGER, phase="Running"),
            QueueStatus(key=queue.key, uid=queue.uid, allocated={"cpu": 1000}),
            Notice(kind="pod", key=waiting.key, uid=waiting.uid, reason="Noted", message="for users"),
        ]
    )
    changed = {change.object.uid for change in (await settled(cluster)).of_type(Changed)}
    assert not changed & {waiting.uid, job.uid, queue.uid}


async def test_an_existing_volume_goes_to_one_claim(start):
    disk = volume("disk-0", storage_class="disk")
    cluster = await start(pod("a"), storage_class("disk"), disk, slow_claim("first"), slow_claim("second"))
    first, second = ask_for(cluster, "first", "disk-0"), ask_for(cluster, "second", "disk-0")
    assert await cluster.results(first, first, second) == ["done", "done", "refused"]
    await cluster.until(lambda: cluster.find("claim", "first").bound and cluster.find("volume", "disk-0").claim)
    assert cluster.find("volume", "disk-0").claim == reference(cluster, "first")


async def test_provisioning_is_asked_for_on_one_node(start):
    cluster = await start(pod("a"), storage_class("disk"), slow_claim("data"))
    here, elsewhere = ask_for(cluster, "data"), ask_for(cluster, "data", on="n2")
    assert await cluster.results(here, here, elsewhere) == ["done", "done", "refused"]
    await cluster.until(lambda: cluster.find("claim", "data").selected_node == "n1")


async def test_volumes_that_cannot_all_be_had_are_not_asked_for(start):
    cluster = await start(pod("a"), storage_class("disk"), slow_claim("data"))
    choices = (VolumeChoice(reference(cluster, "data")), VolumeChoice(ClaimRef(cluster.key("data"), STRANGER)))
    command = BindVolumes(**cluster.about("pod", "a"), node="n1", unit="a", volumes=choices)
    assert await cluster.results(command) == ["refused"]
    assert (await settled(cluster)).find("claim", "data").selected_node == ""


@pytest.mark.parametrize(
    ("cause", "reverted", "left"), [("timeout", "n1", "n1"), ("node-gone", "n2", "n1"), ("node-gone", "n1", "")]
)
async def test_a_revert_clears_only_the_choice_of_a_node_that_is_gone(start, cause, reverted, left):
    cluster = await start(pod("a"), storage_class("disk"), slow_claim("data", **{SELECTED_NODE: "n1"}))
    claims = (reference(cluster, "data"),)
    revert = RevertVolumes(**cluster.about("pod", "a"), node=reverted, cause=cause, claims=claims)
    assert await cluster.results(revert) == ["done"]
    await settled(cluster)
    await cluster.until(lambda: cluster.find("claim", "data").selected_node == left)


async def test_a_shadow_changes_nothing(start):
    cluster = await start(*gang("job", pods=1), shadow=True)
    admit = Admit(**cluster.about("group", "job"))
    assert await cluster.results(admit, bind(cluster, "job-0")) == ["skipped", "skipped"]
    cluster.backend.publish([GroupStatus(key=admit.job, uid=admit.uid, phase="Running")])
    await settled(cluster)
    assert (cluster.find("pod", "job-0").node, cluster.find("group", "job").phase) == ("", "Pending")
