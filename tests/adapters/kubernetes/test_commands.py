"""What only a real API server and a faulty network show. The rest is in the backends' contract."""

import time
from math import inf

import pytest

from tephra.events.annotations import CARD_LOCK
from tephra.events.commands import Admit, Bind, BindVolumes, Evict, VolumeChoice
from tephra.events.events import Answered
from tephra.events.storage import ClaimRef
from tephra.events.time import MINUTE, format_instant
from tests.support.kube import claim, condition, group, node, pod, storage_class, volume
from tests.support.observer import until


def bind(observer, name, **more):
    return Bind(**observer.about("pod", name), node="n1", **more)


def lock_of(kube):
    return kube.get("Node", "n1")["metadata"].get("annotations", {}).get(CARD_LOCK)


async def test_a_bind_is_one_request_and_carries_its_annotations(kube, proxy, connect):
    kube.create(pod("a"))
    observer = await connect()
    assert await observer.results(bind(observer, "a", annotations={"volcano.sh/bind-phase": "allocating"})) == ["done"]
    assert kube.get("Pod", "a")["metadata"]["annotations"] == {"volcano.sh/bind-phase": "allocating"}
    assert proxy.seen("/pods/a") == [f"POST {kube.path('Pod', 'a')}/binding?timeout=15s"]


@pytest.mark.parametrize("lands", [True, False])
async def test_a_bind_whose_answer_was_lost_is_settled(kube, proxy, connect, lands):
    kube.create(pod("a"))
    observer = await connect()
    proxy.fail("/binding", status=504, lands=lands)
    assert await observer.results(bind(observer, "a")) == ["done"]
    assert kube.placements() == {"a": "n1"}


async def test_a_bind_that_times_out_holds_up_no_other(kube, proxy, connect):
    kube.create(pod("slow"), pod("quick"))
    observer = await connect(tuning={"request_timeout": 1})
    proxy.hold("/slow/binding", times=1)
    slow, quick = bind(observer, "slow"), bind(observer, "quick")
    assert await observer.carry_out(slow, quick) == [Answered("bind", quick.uid), Answered("bind", slow.uid)]


async def test_a_refusal_does_not_count_while_an_earlier_attempt_may_land(kube, proxy, connect):
    (uid,) = kube.create(pod("a"))
    observer = await connect()
    proxy.fail("/binding", status=504)
    denied = proxy.fail("/binding", status=403, times=inf)
    observer.backend.submit([bind(observer, "a")])
    await observer.until(lambda: denied.hits >= 2)
    assert not observer.of_type(Answered)

    kube.request("POST", f"{kube.path('Pod', 'a')}/binding", {"metadata": {"name": "a"}, "target": {"name": "n1"}})
    assert await observer.until(lambda: observer.of_type(Answered)) == [Answered("bind", uid)]


async def test_a_refusal_counts_once_nothing_can_land(kube, proxy, connect):
    kube.create(pod("a"))
    observer = await connect(tuning={"doubt": 0.1})
    proxy.fail("/binding", status=504)
    proxy.fail("/binding", status=400, times=inf, body='{"message": "a webhook\\nsaid no"}')
    (answer,) = await observer.carry_out(bind(observer, "a"))
    assert (answer.result, answer.detail) == ("refused", "HTTP 400: a webhook said no")


async def test_a_command_left_by_an_earlier_leader_is_not_refused_while_its_attempt_may_land(kube, proxy, connect):
    (uid,) = kube.create(pod("a"))
    denied = proxy.fail("/binding", status=403, times=inf)
    observer = await connect(synced=False)
    observer.backend.submit([Bind(pod=kube.key("a"), uid=uid, node="n1")])
    await observer.until(lambda: denied.hits >= 2)

    kube.request("POST", f"{kube.path('Pod', 'a')}/binding", {"metadata": {"name": "a"}, "target": {"name": "n1"}})
    assert await observer.until(lambda: observer.of_type(Answered)) == [Answered("bind", uid)]


async def test_retry_after_is_obeyed(kube, proxy, connect):
    kube.create(pod("a"))
    observer = await connect()
    proxy.fail("/binding", status=429, headers={"Retry-After": "1"}, body="Too many requests")
    started = time.monotonic()
    assert await observer.results(bind(observer, "a")) == ["done"]
    assert time.monotonic() - started >= 1
    assert len(proxy.seen("/binding")) == 2


async def test_the_rate_limit_is_kept(kube, connect):
    kube.create(*(pod(f"p{index}") for index in range(11)))
    observer = await connect(qps=50, burst=1)
    started = time.monotonic()
    assert await observer.results(*(bind(observer, f"p{index}") for index in range(11))) == ["done"] * 11
    assert time.monotonic() - started >= 10 / 50


async def test_the_node_lock_admits_one_pod_at_a_time(kube, proxy, connect):
    kube.create(node("n1"), pod("a"), pod("b"))
    observer = await connect()
    proxy.fail("/binding", status=500)
    first, second = (bind(observer, name, lock_node=True) for name in "ab")
    assert await observer.results(first, first) == ["done", "done"]
    assert lock_of(kube)
    assert await observer.results(second) == ["refused"]

    abandoned = format_instant(observer.backend.now() - 6 * MINUTE)
    kube.patch("Node", "n1", {"metadata": {"annotations": {CARD_LOCK: abandoned}}})
    assert await observer.results(second) == ["done"]
    assert lock_of(kube) > abandoned


async def test_of_two_binds_that_race_for_a_node_lock_one_wins(kube, connect):
    kube.create(node("n1"), pod("a"), pod("b"))
    observer = await connect()
    results = await observer.results(*(bind(observer, name, lock_node=True) for name in "ab"))
    assert sorted(results) == ["done", "refused"]


async def test_a_refused_bind_gives_the_node_lock_back(kube, proxy, connect):
    kube.create(node("n1"), pod("a"))
    observer = await connect()
    proxy.fail("/binding", status=403)
    assert await observer.results(bind(observer, "a", lock_node=True)) == ["refused"]
    assert len(proxy.seen("PUT .*/nodes/n1")) == 2
    assert lock_of(kube) is None


async def test_an_admission_waits_for_the_watch_and_keeps_what_others_wrote(kube, proxy, connect):
    kube.create(group("job", futureField={"kept": True}))
    watch = proxy.hold(r"/podgroups\?watch")
    observer = await connect()
    kube.patch("PodGroup", "job", {"metadata": {"labels": {"added": "meanwhile"}}})
    observer.backend.submit([Admit(**observer.about("group", "job"))])
    await until(lambda: observer.backend.stats().retries >= 3)
    assert len(proxy.seen("PUT .*/podgroups/job")) == 1

    watch.gate.set()
    await observer.until(lambda: observer.of_type(Answered))
    stored = kube.get("PodGroup", "job")
    assert stored["status"]["phase"] == "Inqueue"
    assert (stored["metadata"]["labels"], stored["spec"]["futureField"]) == ({"added": "meanwhile"}, {"kept": True})


async def test_an_evicted_pod_says_why_and_gets_its_grace_period(kube, connect):
    kube.create(pod("a", nodeName="n1", labels={"kept": "yes"}))
    observer = await connect()
    evict = Evict(**observer.about("pod", "a"), node="n1", action="reclaim", rule="capacity")
    assert await observer.results(evict) == ["done"]
    evicted = kube.get("Pod", "a")
    assert (evicted["metadata"]["deletionGracePeriodSeconds"], evicted["metadata"]["labels"]) == (30, {"kept": "yes"})
    assert {"status": "False", "reason": "Evict"}.items() <= condition(evicted, "Ready").items()
    assert {"status": "True", "reason": "PreemptionByScheduler"}.items() <= condition(
        evicted, "DisruptionTarget"
    ).items()


async def test_a_namesake_that_appears_in_mid_eviction_is_spared(kube, proxy, connect):
    kube.create(pod("a", nodeName="n1"))
    observer = await connect()
    deletion = proxy.hold("DELETE")
    observer.backend.submit([Evict(**observer.about("pod", "a"), node="n1", action="preempt", rule="priority")])
    await until(lambda: deletion.hits)
    kube.remove("Pod", "a")
    kube.create(pod("a", nodeName="n1"))
    deletion.gate.set()
    (answer,) = await observer.until(lambda: observer.of_type(Answered))
    assert answer.result == "done"
    assert "deletionTimestamp" not in kube.get("Pod", "a")["metadata"]


async def test_a_volume_is_marked_as_bound_by_us_unless_its_owner_reserved_it(kube, connect):
    reserved = {"namespace": kube.namespace, "name": "second"}
    kube.create(storage_class("local"), volume("free", storage_class="local"), pod("a"))
    uids = kube.create(claim("first", storage_class="local"), claim("second", storage_class="local"))
    kube.create(volume("reserved", storage_class="local", claimRef=reserved))
    observer = await connect()
    choices = tuple(
        VolumeChoice(ClaimRef(kube.key(name), uid), chosen)
        for name, uid, chosen in zip(("first", "second"), uids, ("free", "reserved"), strict=True)
    )
    assert await observer.results(BindVolumes(**observer.about("pod", "a"), node="n1", unit="a", volumes=choices)) == [
        "done"
    ]
    marks = [kube.get("PersistentVolume", name)["metadata"].get("annotations") for name in ("free", "reserved")]
    assert marks == [{"pv.kubernetes.io/bound-by-controller": "yes"}, None]
