import asyncio
import json
import sys
from contextlib import contextmanager
from math import inf

import pytest

from tephra.adapters.kubernetes import open_backend
from tephra.events.backend import Listing
from tephra.events.commands import Bind, Evict
from tephra.events.events import Answered, Changed, FoundUnreadable
from tephra.events.objects import REQUIRED_KINDS
from tests.support.control_plane import ControlPlane
from tests.support.kube import Kube, group, node, pod
from tests.support.observer import QUICK, Observer, options, until

POD_WATCH = r"/pods\?watch"


def error_event(code):
    return json.dumps({"type": "ERROR", "object": {"kind": "Status", "code": code, "message": "sorry"}}) + "\n"


def names(listing, kube):
    return sorted(each.name for each in listing.objects if each.namespace == kube.namespace)


@pytest.mark.parametrize("expires", [False, True])
async def test_a_list_is_paged_or_taken_whole_if_its_pages_expire(kube, proxy, connect, expires):
    kube.create(*(pod(name) for name in "abcde"))
    proxy.fail(r"/pods\?.*continue", status=410, times=inf if expires else 0)
    observer = await connect(tuning={"page_size": 2})
    (listing,) = observer.listings("pod")
    assert names(listing, kube) == list("abcde")
    assert proxy.seen(r"/pods\?.*continue")
    assert len(proxy.seen("/pods$")) == expires


async def test_a_throttled_page_is_asked_for_again_and_the_list_goes_on(kube, proxy, connect):
    kube.create(*(pod(name) for name in "abcde"))
    for _ in range(4):
        proxy.hold(r"/pods\?.*continue", times=0, after=1)
        proxy.fail(r"/pods\?.*continue", status=429, headers={"Retry-After": "0"})
    observer = await connect(tuning={"page_size": 1})
    (listing,) = observer.listings("pod")
    assert names(listing, kube) == list("abcde")
    assert len(proxy.seen(r"/pods\?limit=1$")) == 1


@pytest.mark.parametrize("where", ["", "/pods|/podgroups"], ids=["everywhere", "but-for-discovery"])
async def test_a_proxys_404_deletes_nothing(kube, proxy, connect, where):
    kube.create(pod("a"), group("job"))
    observer = await connect()
    await until(lambda: proxy.seen(POD_WATCH) and proxy.seen(r"/podgroups\?watch"))
    no_route = proxy.fail(where, status=404, body="404 page not found", times=inf)
    proxy.cut_watches("")
    watches = observer.backend.stats
    await observer.until(lambda: all("404" in watches().watches[kind].problem for kind in ("pod", "group")))

    no_route.times = 0
    kube.create(pod("b"), group("later"))
    await observer.until(lambda: observer.find("pod", "b") and observer.find("group", "later"))
    assert observer.find("pod", "a") and observer.find("group", "job")
    assert not [each for each in observer.of_type(Listing) if each.absent and each.kind in REQUIRED_KINDS]


async def test_a_proxys_404_is_not_taken_for_an_eviction_or_a_refused_bind(kube, proxy, connect):
    kube.create(pod("victim", nodeName="n1"), pod("next"))
    observer = await connect()
    unnamed = json.dumps({"kind": "Status", "code": 404, "reason": "NotFound", "details": {}})
    proxy.fail("GET .*/pods/victim", status=404, body="404 page not found")
    proxy.fail("DELETE .*/pods/victim", status=404, body=unnamed)
    proxy.fail("/next/binding", status=404, body="<html>Not Found</html>")
    evict = Evict(**observer.about("pod", "victim"), node="n1", action="preempt", rule="priority")
    assert await observer.results(evict, Bind(**observer.about("pod", "next"), node="n1")) == ["done", "done"]
    assert "deletionTimestamp" in kube.get("Pod", "victim")["metadata"]
    assert kube.placements()["next"] == "n1"


async def test_an_idle_watch_that_is_cut_is_no_failure(kube, proxy, connect):
    observer = await connect()
    kube.create(pod("before"))
    await observer.until(lambda: observer.find("pod", "before"))
    proxy.reset_watches(POD_WATCH)
    kube.create(pod("after"))
    await observer.until(lambda: observer.find("pod", "after"))
    assert len(proxy.seen(POD_WATCH)) == 2
    assert observer.backend.stats().watches["pod"].failures == 0


async def test_a_watch_that_is_always_refused_is_listed_ever_more_seldom(proxy, connect):
    proxy.fail(POD_WATCH, status=403, times=inf)
    observer = await connect(tuning={"first_retry": 0.25, "longest_retry": 0.001, "longest_relist": 30})
    await observer.idle(1)
    assert 1 <= len(observer.listings("pod")) <= 4


async def test_a_role_that_may_not_read_attachments_is_enough(proxy, connect):
    proxy.fail("/volumeattachments", status=403, times=inf)
    observer = await connect()
    assert [listing.absent for listing in observer.listings("attachment")] == [True]


async def test_a_change_to_nothing_that_is_kept_is_no_news(kube, connect):
    kube.create(pod("a"))
    observer = await connect()
    kube.patch("Pod", "a", {"metadata": {"annotations": {"note": "ignored"}}})
    kube.patch("Pod", "a", {"metadata": {"labels": {"tier": "gold"}}})
    await observer.until(lambda: observer.find("pod", "a").labels)
    assert [change.object.labels for change in observer.of_type(Changed) if change.object.kind == "pod"] == [
        {"tier": "gold"}
    ]


async def test_an_object_larger_than_any_buffer_arrives_whole(kube, connect):
    observer = await connect()
    kube.create(pod("large", env={"BULK": "x" * 1_200_000}))
    assert await observer.until(lambda: observer.find("pod", "large"))


async def test_an_unreadable_object_is_set_aside_until_it_is_mended(kube, connect):
    kube.create(group("listed", minResources={"cpu": "lots"}), group("fine"))
    observer = await connect()
    assert [aside.key for aside in observer.listings("group")[0].unreadable] == [kube.key("listed")]
    assert observer.find("group", "fine")

    kube.patch("PodGroup", "fine", {"spec": {"minResources": {"cpu": "lots"}}})
    (aside,) = await observer.until(lambda: observer.of_type(FoundUnreadable))
    assert (aside.key, "lots" in aside.cause) == (kube.key("fine"), True)

    kube.patch("PodGroup", "fine", {"spec": {"minResources": None}})
    await observer.until(lambda: [change for change in observer.of_type(Changed) if change.object.name == "fine"])


async def test_a_broken_watch_resumes_where_it_stopped(kube, proxy, connect):
    observer = await connect()
    await until(lambda: proxy.seen(POD_WATCH))
    kube.create(pod("before"))
    await observer.until(lambda: observer.find("pod", "before"))
    proxy.fail(POD_WATCH, status=429, body="Too many requests")
    proxy.fail(POD_WATCH, body=error_event(429))
    proxy.fail(POD_WATCH, body='{"type": "ADDED", "object": {"cut sh')
    proxy.cut_watches(POD_WATCH)
    kube.create(pod("during"))
    await observer.until(lambda: observer.find("pod", "during"))
    assert len(observer.listings("pod")) == 1


async def test_a_bookmark_moves_the_place_to_resume_from(kube, proxy, connect):
    bookmark = {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "7"}, "spec": {"containers": None}}}
    proxy.fail(POD_WATCH, body=json.dumps(bookmark) + "\n")
    await connect()
    await until(lambda: proxy.seen(POD_WATCH + ".*resourceVersion=7$"))


@pytest.mark.parametrize(
    "gap",
    [
        {"body": error_event(410)},
        {"body": error_event(504)},
        {"status": 410},
        {"status": 504, "body": "Timeout: Too large resource version: 9, current: 7"},
        {"body": "garbage\n"},
    ],
)
async def test_a_watch_that_may_have_missed_something_lists_again(kube, proxy, connect, gap):
    kube.create(pod("old"))
    proxy.fail(POD_WATCH, **gap)
    second_list = proxy.hold(r"/pods\?limit", after=1)
    observer = await connect()
    kube.remove("Pod", "old")
    kube.create(pod("new"))
    second_list.gate.set()
    await observer.until(lambda: observer.find("pod", "new"))
    assert [names(listing, kube) for listing in observer.listings("pod")] == [["old"], ["new"]]


async def test_a_silent_connection_is_given_up(kube, proxy, connect):
    proxy.hold(POD_WATCH, times=1)
    observer = await connect(tuning={"watch_lifetime": 1, "request_timeout": 1})
    kube.create(pod("a"))
    await observer.until(lambda: observer.find("pod", "a"))
    assert observer.backend.stats().watches["pod"].failures == 1


async def test_a_forbidden_kind_is_reported_and_tried_again(proxy, connect):
    forbidden = proxy.fail("/csinodes", status=403, times=inf, body='{"message": "csinodes is forbidden"}')
    observer = await connect(synced=False)
    problem = await observer.until(lambda: observer.backend.stats().watches["csinode"].problem)
    assert problem == "Tephra's role must list and watch csinodes; HTTP 403: csinodes is forbidden"
    assert not observer.listings("csinode")

    forbidden.times = 0
    await observer.sync()
    await until(lambda: not observer.backend.stats().watches["csinode"].problem)


async def test_an_optional_kind_is_watched_only_once_something_needs_it(kube, proxy, connect):
    observer = await connect()
    assert not proxy.seen("/resourceslices")

    kube.create(pod("a", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}]))
    (listing,) = await observer.until(lambda: observer.listings("resourceslice"))
    assert not listing.absent


@pytest.mark.parametrize(("path", "status"), [("", 403), (r"\?watch", 403)])
async def test_an_optional_kind_that_cannot_be_read_is_absent_and_no_problem(kube, proxy, connect, path, status):
    kube.create(pod("a", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}]))
    failure = proxy.fail(f"/resourceslices{path}", status=status, times=inf)
    observer = await connect()
    await observer.until(lambda: any(listing.absent for listing in observer.listings("resourceslice")))
    assert not observer.backend.stats().watches["resourceslice"].problem

    failure.times = 0
    await observer.until(lambda: not observer.listings("resourceslice")[-1].absent)


async def test_watches_wait_while_the_news_is_not_taken(kube, connect):
    observer = await connect(tuning={"inbox_limit": 1})
    await observer.until(lambda: observer.find("queue", "default") and observer.find("queue", "root"))
    for name in "abcd":
        kube.create(pod(name))
        await until(lambda: observer.backend.stats().news)
        await asyncio.sleep(0.05)
    assert observer.backend.stats().news == 1
    await observer.until(lambda: all(observer.find("pod", name) for name in "abcd"))


async def test_a_relist_can_be_asked_for(kube, connect):
    kube.create(pod("a"))
    observer = await connect()
    observer.backend.relist()
    await observer.until(lambda: len(observer.listings("pod")) == 2)
    assert names(observer.listings("pod")[1], kube) == ["a"]


async def test_crds_come_and_go_and_the_server_restarts(tmp_path):
    with ControlPlane(tmp_path, crds=False) as plane, Kube(plane) as kube:
        kube.create(node("n1"), pod("a"))
        async with open_backend(options(kubeconfig=str(plane.kubeconfig)), QUICK) as backend:
            observer = await Observer(backend, kube.namespace).sync()
            await observer.idle(0.3)
            assert [listing.absent for listing in observer.listings("group")] == [True]

            plane.install_crds()
            kube.create(group("late"))
            await observer.until(lambda: observer.find("group", "late") and observer.find("queue", "default"))

            plane.stop_api_server()
            backend.submit([Bind(**observer.about("pod", "a"), node="n1")])
            await observer.until(lambda: backend.stats().retries and backend.stats().watches["pod"].problem)
            assert not observer.of_type(Answered)
            plane.restart_api_server()
            await observer.until(lambda: observer.find("pod", "a").node and observer.of_type(Answered))
            assert [answer.result for answer in observer.of_type(Answered)] == ["done"]

            plane.kubectl("delete", "crd", "podgroups.scheduling.volcano.sh")
            await observer.until(lambda: observer.listings("group")[-1].absent)


@contextmanager
def deep_stack():
    """For the test's own client only."""
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(5000)
    try:
        yield
    finally:
        sys.setrecursionlimit(usual)


async def test_an_object_nested_deeper_than_python_reads_is_listed_and_watched(kube, connect):
    def create_deep(name):
        with deep_stack():
            kube.create(group(name, note='"]}' * 600, junk=json.loads('{"a":[' * 550 + "]}" * 550)))

    try:
        create_deep("listed")
        observer = await connect()
        create_deep("watched")
        await observer.until(lambda: observer.find("group", "watched"))
    finally:
        with deep_stack():
            kube.request("DELETE", kube.path("PodGroup"))
    await observer.until(lambda: not observer.find("group", "watched"))
    assert [names(listing, kube) for listing in observer.listings("group")] == [["listed"]]
