import pytest
from msgspec.structs import replace

from tephra.events.batch import PodGroup
from tephra.events.cluster import Node
from tephra.events.commands import Admit, Bind, Evict
from tephra.events.events import Answered, Changed, Configured, Decided, Deleted, Entry, Listed
from tephra.events.pods import Pod, Shape, interned
from tephra.events.policy import Flags, Policy
from tephra.projections.cache import Cache
from tephra.projections.snapshot import restore, take_snapshot
from tephra.projections.tasks import State

SHAPE = interned(Shape(scheduler="volcano", requests={"cpu": 1000}))
NODE = Node(name="a", uid="a", allocatable={"cpu": 4000, "pods": 110_000})
GROUP = PodGroup(name="g", namespace="ns", uid="g", min_resources={"cpu": 1000})
POD = Pod(name="p", namespace="ns", uid="p", shape=SHAPE, group="g")
RUNNING = replace(POD, node="a", phase="Running")
BIND = Bind(pod="ns/p", uid="p", node="a")


def fold(*happenings, cache=None):
    cache = cache or Cache()
    for each in happenings:
        if isinstance(each, Node | PodGroup | Pod):
            each = Changed(each)
        elif isinstance(each, Admit | Bind | Evict):
            each = Decided(engine="test", commands=(each,))
        cache.apply(Entry("any", cache.now + 1, [each]))
    assert take_snapshot(restore(take_snapshot(cache))) == take_snapshot(cache)
    return cache


def used(cache):
    table = cache.nodes.table
    return int(table.used[table.line("cpu"), table.rows["a"]])


def test_a_bind_is_assumed_through_its_success_and_a_stale_view_of_the_pod():
    cache = fold(NODE, GROUP, POD, BIND, Answered("bind", "p"), replace(POD, labels={"stale": "yes"}))
    assert (cache.tasks["p"].state, used(cache)) == (State.BINDING, 1000)
    assert cache.inflight.unanswered() == []

    fold(RUNNING, cache=cache)
    assert (cache.tasks["p"].state, used(cache), cache.inflight.issued) == (State.RUNNING, 1000, {})


def test_a_refusal_ends_the_assumption_and_later_ones_back_off():
    refused = Answered("bind", "p", "refused", "denied by a webhook")
    cache = fold(NODE, GROUP, POD, BIND, refused)
    assert (cache.tasks["p"].state, used(cache)) == (State.PENDING, 0)
    assert cache.tasks["p"].backoff.retry_at == cache.now

    fold(BIND, refused, cache=cache)
    assert cache.tasks["p"].backoff.retry_at == cache.now + 2000


def test_a_namesake_inherits_nothing():
    cache = fold(NODE, GROUP, POD, BIND, replace(POD, uid="second"), Deleted("pod", "ns/p", "p"))
    assert (list(cache.tasks), used(cache), cache.inflight.issued) == (["second"], 0, {})


def test_an_evicted_pod_leaves_its_queue_at_once_and_its_node_when_it_is_gone():
    cache = fold(NODE, GROUP, RUNNING, Evict(pod="ns/p", uid="p", node="a", action="preempt", rule=""))
    assert (cache.queues.loads["default"].allocated, used(cache)) == ({}, 1000)
    assert used(fold(Deleted("pod", "ns/p", "p"), cache=cache)) == 0


def test_a_pod_on_an_unknown_node_counts_against_its_queue_and_then_against_the_node():
    cache = fold(GROUP, RUNNING)
    assert (cache.queues.loads["default"].allocated["cpu"], cache.nodes.used) == (1000, {})
    assert used(fold(NODE, cache=cache)) == 1000


@pytest.mark.parametrize(
    ("happenings", "phase"),
    [
        ([GROUP, POD], "Pending"),
        ([GROUP, Admit(job="ns/g", uid="g"), Answered("admit", "g")], "Inqueue"),
        ([GROUP, Admit(job="ns/g", uid="g"), Answered("admit", "g", "refused")], "Pending"),
        ([GROUP, POD, BIND], "Inqueue"),
        ([GROUP, RUNNING], "Running"),
        ([replace(GROUP, min_member=2), RUNNING], "Unknown"),
        ([GROUP, replace(RUNNING, phase="Failed")], "Completed"),
        ([GROUP, replace(RUNNING, phase="Succeeded"), replace(POD, name="q", uid="q")], "Running"),
        ([replace(GROUP, phase="Completed")], "Completed"),
        ([replace(GROUP, phase="Completed"), POD], "Pending"),
        ([replace(GROUP, phase="Running")], "Pending"),
    ],
)
def test_a_jobs_phase(happenings, phase):
    assert fold(NODE, *happenings).jobs["ns/g"].phase == phase


def test_a_pod_is_a_job_of_its_own_only_while_the_cluster_has_no_pod_groups():
    cache = fold(replace(POD, group=""), Listed("group", absent=True))
    assert [(job.queue, job.phase) for job in cache.jobs.values()] == [("default", "Inqueue")]
    assert [job.group for job in fold(Listed("group"), cache=cache).jobs.values()] == [None]


def test_a_change_of_flags_changes_which_nodes_and_pods_are_ours():
    flags = Flags(scheduler_names=("other",), node_selector=(("pool", "batch"),))
    cache = fold(NODE, POD, Configured(Policy(flags=flags)))
    assert (cache.nodes.total, cache.jobs) == ({}, {})


def test_nothing_is_left_of_what_has_come_and_gone():
    gone = [Deleted("pod", "ns/p", "p"), Deleted("group", "ns/g", "g"), Deleted("node", "a", "a")]
    cache = fold(NODE, GROUP, POD, Admit(job="ns/g", uid="g"), BIND, RUNNING, *gone)
    left = (
        cache.tasks,
        cache.jobs,
        cache.queues.loads,
        cache.queues.accounts,
        cache.nodes.loads,
        cache.inflight.issued,
    )
    assert not any(left)


def test_echoes_of_our_own_work_are_no_cause_for_a_session():
    cache = fold(NODE, GROUP, POD, Admit(job="ns/g", uid="g"))
    before = cache.revision
    assert fold(Answered("admit", "g"), replace(GROUP, phase="Inqueue"), cache=cache).revision == before
    assert fold(replace(GROUP, phase="Inqueue", min_member=2), cache=cache).revision > before


def test_a_pod_that_names_a_group_waits_for_it_when_pod_groups_are_removed():
    cache = fold(Listed("group"), POD, Listed("group", absent=True))
    for each in (cache, restore(take_snapshot(cache))):
        assert {key: job.group for key, job in each.jobs.items()} == {"ns/g": None}


def test_the_node_table_forgets_a_resource_that_its_last_node_has_lost():
    cards = NODE.allocatable | {"example.com/card": 1000}
    other = replace(NODE, name="b", uid="b")
    cache = fold(replace(NODE, allocatable=cards), replace(other, allocatable=cards))
    for node, listed in ((NODE, True), (other, False)):
        assert "example.com/card" in cache.nodes.table.resources
        fold(node, cache=cache)
        assert cache.nodes.table.resources == restore(take_snapshot(cache)).nodes.table.resources
        assert ("example.com/card" in cache.nodes.table.resources) == listed
