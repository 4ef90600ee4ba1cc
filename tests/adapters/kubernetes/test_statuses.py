import asyncio

from tephra.adapters.kubernetes import open_backend
from tephra.events.commands import Admit, Bind, Evict
from tephra.events.policy import Flags
from tephra.events.status import GroupForecast, GroupStatus, Notice, PodStatus, QueueStatus
from tests.support.kube import condition, group, pod, queue
from tests.support.observer import Observer, options, until

NO_TRICKLE = {"trickle_interval": 3600}


def named(observer, kind, name):
    found = observer.find(kind, name)
    return {"key": found.key, "uid": found.uid}


def waiting(observer, name, message="0/3 nodes are unavailable", **more):
    return PodStatus(**named(observer, "pod", name), reason="Unschedulable", message=message, **more)


def bind(observer, name):
    return Bind(**observer.about("pod", name), node="n1")


async def show(observer, *statuses):
    observer.backend.publish(statuses)
    assert await observer.backend.drain(10)
    assert observer.backend.stats().dropped == {}


async def keep_busy(observer, proxy):
    """Put the bind of pod `busy` in flight, until the result is set."""
    held = proxy.hold("/busy/binding")
    observer.backend.submit([bind(observer, "busy")])
    await until(lambda: held.hits)
    return held.gate


async def test_the_root_and_default_queues_are_created(kube, connect):
    await connect(flags=Flags(default_queue="shared"))
    specs = {each["metadata"]["name"]: each["spec"] for each in kube.list("Queue")}
    assert specs == {"root": {"weight": 1, "reclaimable": False}, "shared": {"weight": 1, "reclaimable": True}}


async def test_a_waiting_pod_says_why_and_gets_an_event_only_when_that_changes(kube, connect):
    kube.create(pod("a", labels={"kept": "yes"}))
    observer = await connect()
    await show(observer, waiting(observer, "a", "superseded"), waiting(observer, "a", "too few cpu"))
    await show(observer, waiting(observer, "a", "too few cpu", nominated_node="n1"))
    shown = kube.get("Pod", "a")
    assert {"status": "False", "reason": "Unschedulable", "message": "too few cpu"}.items() <= condition(
        shown, "PodScheduled"
    ).items()
    assert (shown["status"]["nominatedNodeName"], shown["metadata"]["labels"]) == ("n1", {"kept": "yes"})

    await show(observer, waiting(observer, "a", "too few cpu"))
    assert "nominatedNodeName" not in kube.get("Pod", "a")["status"]
    assert kube.events("a") == [("Warning", "FailedScheduling", "too few cpu")]


async def test_a_condition_never_lands_on_a_pod_that_was_bound_meanwhile(kube, proxy, connect):
    kube.create(pod("a"))
    observer = await connect()
    update = proxy.hold("PUT .*/pods/a/status")
    observer.backend.publish([waiting(observer, "a")])
    await until(lambda: update.hits)
    await observer.carry_out(bind(observer, "a"))
    update.gate.set()
    await show(observer, waiting(observer, "a"))
    assert condition(kube.get("Pod", "a"), "PodScheduled")["status"] == "True"
    assert kube.events("a") == [("Normal", "Scheduled", f"Successfully assigned {kube.key('a')} to n1")]


async def test_a_condition_never_lands_on_a_namesake(kube, connect):
    kube.create(pod("a"))
    observer = await connect()
    status = waiting(observer, "a")
    kube.remove("Pod", "a")
    kube.create(pod("a"))
    await show(observer, status)
    assert condition(kube.get("Pod", "a"), "PodScheduled") == {}


async def test_a_group_shows_its_phase_counts_and_conditions_as_volcano_does(kube, connect):
    kube.create(group("job"))
    observer = await connect()
    job = named(observer, "group", "job")
    await show(observer, GroupStatus(**job, phase="Inqueue", waiting="1/2 tasks in gang unschedulable"))
    await show(observer, GroupStatus(**job, phase="Running", running=2, scheduled=True))
    await show(observer, GroupStatus(**job, phase="Running", running=1, failed=1, scheduled=True))
    status = kube.get("PodGroup", "job")["status"]
    assert (status["phase"], status["running"], status["failed"]) == ("Running", 1, 1)
    assert [(each["type"], each["status"], each.get("reason")) for each in status["conditions"]] == [
        ("Unschedulable", "False", None),
        ("Scheduled", "True", "tasks in gang are ready to be scheduled"),
    ]
    assert kube.events("job") == [
        ("Warning", "Unschedulable", "1/2 tasks in gang unschedulable"),
        ("Normal", "Scheduled", "pod group is ready"),
    ]


async def test_a_status_that_makes_no_sense_is_replaced(kube, connect):
    kube.create(group("job"))
    observer = await connect()
    kube.patch("PodGroup", "job", {"status": {"conditions": [7]}})
    await show(observer, GroupStatus(**named(observer, "group", "job"), phase="Inqueue", waiting="no room"))
    assert condition(kube.get("PodGroup", "job"), "Unschedulable")["message"] == "no room"


async def test_a_group_that_still_waits_says_so_again(kube, connect):
    kube.create(group("job"))
    observer = await connect(tuning={"event_refresh": 0.1})
    observer.backend.publish([GroupStatus(**named(observer, "group", "job"), phase="Pending", waiting="no room")])
    await until(lambda: len(kube.events("job")) >= 2)
    assert set(kube.events("job")) == {("Warning", "Unschedulable", "no room")}


async def test_an_older_status_in_flight_does_not_undo_an_admission(kube, proxy, connect):
    kube.create(group("job", phase="Inqueue"))
    observer = await connect()
    update = proxy.hold("PUT .*/podgroups/job", times=1)
    observer.backend.publish([GroupStatus(**named(observer, "group", "job"), phase="Pending")])
    await until(lambda: update.hits)
    asyncio.get_running_loop().call_later(0.1, update.gate.set)
    assert await observer.results(Admit(**observer.about("group", "job"))) == ["done"]
    await show(observer)
    assert kube.get("PodGroup", "job")["status"]["phase"] == "Inqueue"


async def test_a_queue_shows_what_it_has_allocated_and_keeps_its_state(kube, connect):
    kube.create(queue("research"))
    kube.patch("Queue", "research", {"status": {"state": "Closing"}}, "status")
    observer = await connect()
    await show(observer, QueueStatus(**named(observer, "queue", "research"), allocated={"cpu": 1500, "memory": 2**30}))
    assert kube.get("Queue", "research")["status"] == {
        "state": "Closing",
        "allocated": {"cpu": "1500m", "memory": "1Gi"},
    }


async def test_an_unused_queue_shows_zeros_and_a_cleared_allocation_is_restored(kube, connect):
    def allocated():
        return kube.get("Queue", "research").get("status", {}).get("allocated")

    kube.create(queue("research"))
    observer = await connect()
    await show(observer, QueueStatus(**named(observer, "queue", "research")))
    assert allocated() == {"cpu": "0", "memory": "0"}

    await show(observer, QueueStatus(**named(observer, "queue", "research"), allocated={"cpu": 2000}))
    kube.patch("Queue", "research", {"status": {"allocated": None}}, "status")
    assert await until(allocated) == {"cpu": "2", "memory": "0"}


async def test_a_notice_is_one_event_even_if_its_answer_is_lost(kube, proxy, connect):
    kube.create(pod("p" * 253), queue("research"))
    observer = await connect()
    proxy.fail("POST .*/events", status=504, lands=True)
    await show(
        observer,
        Notice(kind="pod", **named(observer, "pod", "p" * 253), reason="Evict", message="reclaimed", warning=True),
        Notice(kind="queue", **named(observer, "queue", "research"), reason="Broken", message=kube.namespace),
    )
    assert kube.events("p" * 253) == [("Warning", "Evict", "reclaimed")]
    events = kube.request("GET", "/api/v1/namespaces/default/events")["items"]
    (about_queue,) = [event for event in events if event["message"] == kube.namespace]
    assert (about_queue["involvedObject"]["kind"], about_queue["source"]) == ("Queue", {"component": "volcano"})


async def test_a_restart_on_a_quiet_cluster_writes_nothing(kube, proxy, connect):
    kube.create(pod("a"), group("job"), queue("research"))
    first = await connect()
    statuses = (
        waiting(first, "a"),
        GroupStatus(**named(first, "group", "job"), phase="Inqueue", waiting="no room"),
        QueueStatus(**named(first, "queue", "research"), allocated={"cpu": 2000}),
    )
    await show(first, *statuses)
    proxy.requests.clear()
    await show(await connect(), *statuses)
    assert proxy.writes() == proxy.seen("/pods/a") == []


async def test_while_binds_are_in_flight_only_phases_and_a_trickle_go_out(kube, proxy, connect):
    kube.create(pod("busy"), group("job"), *(pod(name) for name in "abcd"))
    observer = await connect(tuning=NO_TRICKLE)
    gate = await keep_busy(observer, proxy)
    observer.backend.publish([waiting(observer, name) for name in "abcd"])
    observer.backend.publish([GroupStatus(**named(observer, "group", "job"), phase="Running")])
    await until(lambda: proxy.seen("PUT .*/pods/a/status"))
    await observer.carry_out(bind(observer, "d"))
    assert [line.partition("?")[0].split("/")[-2:] for line in proxy.seen("^PUT")] == [
        ["podgroups", "job"],
        ["a", "status"],
    ]

    gate.set()
    await show(observer)
    assert len(proxy.seen("PUT .*/pods/./status")) == 3
    assert proxy.seen("GET .*/pods/d") == []


async def test_a_steady_stream_of_binds_starves_nothing(kube, proxy, connect):
    kube.create(pod("busy"), pod("a"), pod("b"))
    observer = await connect(tuning={"trickle_interval": 0.02})
    await keep_busy(observer, proxy)
    observer.backend.publish([waiting(observer, "a"), waiting(observer, "b")])
    await until(lambda: kube.events("a") and kube.events("b"))
    assert observer.backend.stats().open_commands == 1


async def test_throttled_events_do_not_slow_binds(kube, proxy, connect):
    kube.create(pod("a"), pod("b"))
    observer = await connect()
    throttled = proxy.fail("POST .*/events", status=429, headers={"Retry-After": "60"})
    await observer.carry_out(bind(observer, "a"))
    await until(lambda: throttled.hits and observer.backend.stats().retries)
    assert await observer.results(bind(observer, "b")) == ["done"]


async def test_what_does_not_fit_or_is_refused_is_counted(kube, proxy, connect):
    kube.create(*(pod(name) for name in "abcde"))
    observer = await connect(tuning={"outbox_limit": 2})
    proxy.fail("POST .*/events", status=403)
    observer.backend.publish([waiting(observer, name) for name in "abcde"])
    assert observer.backend.stats().queued["pod-conditions"] == 2
    assert await observer.backend.drain(10)
    assert observer.backend.stats().dropped == {"pod-conditions": 3, "pod-events": 1}


async def test_a_shadow_writes_nothing(kube, proxy, connect):
    kube.create(pod("a"), group("job"))
    observer = await connect(flags=Flags(shadow=True))
    evict = Evict(**observer.about("pod", "a"), node="n1", action="preempt", rule="priority")
    results = await observer.results(Admit(**observer.about("group", "job")), bind(observer, "a"), evict)
    await show(observer, waiting(observer, "a"), GroupStatus(**named(observer, "group", "job"), phase="Running"))
    assert (results, proxy.writes()) == (["skipped"] * 3, [])


async def test_leaving_finishes_what_was_started(control_plane, kube):
    kube.create(pod("a"), pod("b"))
    async with open_backend(options(kubeconfig=str(control_plane.kubeconfig))) as backend:
        observer = await Observer(backend, kube.namespace).sync()
        backend.submit([bind(observer, "a")])
        backend.publish([waiting(observer, "b")])
    assert kube.placements() == {"a": "n1"}
    assert [reason for name in "ab" for _, reason, _ in kube.events(name)] == ["Scheduled", "FailedScheduling"]


async def test_a_forecast_stands_on_a_group_until_it_starts(kube, connect):
    kube.create(group("g"))
    observer = await connect()
    about = named(observer, "group", "g")
    await show(observer, GroupForecast(**about, start=3_600_000, latest=7_200_000))
    assert kube.get("PodGroup", "g")["metadata"]["annotations"] == {
        "tephra.sh/expected-start": "1970-01-01T01:00:00Z",
        "tephra.sh/latest-start": "1970-01-01T02:00:00Z",
    }
    await show(observer, GroupForecast(**about, never=True))
    assert kube.get("PodGroup", "g")["metadata"]["annotations"] == {"tephra.sh/expected-start": "never"}
    await show(observer, GroupStatus(**about, phase="Running", running=1, scheduled=True))
    assert not kube.get("PodGroup", "g")["metadata"].get("annotations")
