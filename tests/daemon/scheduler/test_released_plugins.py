"""Plugins that were written for the first release load and work, in a small backlog and in a large one."""

import pytest

from tephra.daemon.scheduler.framework.backlog import FEW_SIGNATURES
from tephra.daemon.scheduler.hooks import Plugin, Refusal
from tests.fixtures import released_plugins
from tests.support.cli import tephra
from tests.support.plugins import installed
from tests.support.world import World, config, gang, job, node, plugin, priority_class, queue

EVICTING = "enqueue, allocate, preempt"


@pytest.fixture(autouse=True)
def _installed():
    classes = (each for each in vars(released_plugins).values() if isinstance(each, type))
    with installed(*(each for each in classes if issubclass(each, Plugin) and "name" in vars(each))):
        yield


@pytest.fixture(params=[0, 2 * FEW_SIGNATURES], ids=["alone", "in a backlog"])
def play(request):
    """The backlog is of jobs that fit nowhere. It turns on the shortcuts that a small one does without."""
    backlog = [gang(f"huge-{number}", pods=1, cpu=100 + number) for number in range(request.param)]
    worlds = []

    def start(*manifests):
        worlds.append(world := World(*manifests, backlog))
        world.run("30s")
        return world

    yield start
    for world in worlds:
        world.check_replay()


def using(*names, actions="enqueue, allocate"):
    return config(actions, [*names, "predicates"])


def running(world):
    return sorted(key.partition("/")[2] for key, pod in world.report["pods"].items() if pod["phase"] == "Running")


def test_a_queue_rank_is_followed(play):
    jobs = (gang(f"in-{name}", pods=1, queue=name) for name in ("calm", "urgent"))
    assert running(play(using("old-ranks"), node("a", cpu=1), queue("calm"), queue("urgent"), *jobs)) == ["in-urgent-0"]


def test_a_job_rank_on_labels_orders_jobs_of_one_size(play):
    jobs = (gang(name, pods=1, labels={"first": "yes" if name == "c" else "no"}) for name in "abcd")
    world = play(using("old-ranks"), *jobs, node("a", cpu=1, at="10s"))
    assert running(world) == ["c-0"]


def test_a_task_rank_is_followed(play):
    members = gang("g", pods=3, min_member=1)
    members[-1]["metadata"]["labels"] = {"first": "yes"}
    assert running(play(using("old-ranks"), node("a", cpu=1), members)) == ["g-2"]


def test_a_vote_against_one_job_does_not_block_its_twin(play):
    world = play(using("old-ban"), node("a"), job("banned"), job("twin"))
    assert running(world) == ["twin-main-0"]
    assert world.why("banned").detail == "it is banned"


def test_a_limit_holds_a_queue(play):
    assert running(play(using("old-two-cores"), node("a"), gang("g", pods=3, min_member=1))) == ["g-0", "g-1"]


def test_an_overused_queue_gets_nothing(play):
    jobs = gang("late", pods=1, queue="spent"), gang("other", pods=1)
    assert running(play(using("old-spent"), node("a"), queue("spent"), *jobs)) == ["other-0"]


def test_a_personal_refusal_spares_a_twin_and_ends_by_the_clock(play):
    curfew = plugin("old-curfew", {"curfew.until": "2m"})
    world = play(using(curfew), node("a"), gang("loud", pods=1, labels={"noisy": "yes"}), gang("twin", pods=1))
    assert running(world) == ["twin-0"]
    assert [each.why for each in world.why("loud").nodes] == ["under curfew"]

    world.run_to("3m")
    assert world.pod("loud-0")["boundAt"] == 120


def test_a_refusal_keeps_the_order_of_its_fields():
    refusal = Refusal(None, "closed", False, True, None, True)
    assert refusal.personal and refusal.pod_specific and refusal.whatever_the_node and not refusal.is_limit


@pytest.mark.parametrize(("scorer", "best"), [("old-last-node", "c"), ("old-largest-node", "b")])
def test_scores_choose_the_node(play, scorer, best):
    assert play(using(scorer), node("a"), node("b", cpu=16), node("c"), gang("g", pods=1)).placed("g") == [best]


@pytest.mark.parametrize(
    ("guard", "left"),
    [("old-precious", ["kept-0"]), ("old-offers-and-protects", ["kept-0"]), ("old-only-in-reclaim", [])],
)
def test_a_protection_holds_where_it_is_heard(play, guard, left):
    world = play(
        config(EVICTING, ["priority", guard], ["predicates"]),
        node("a", cpu=2),
        priority_class("high", 100),
        gang("kept", pods=1, labels={"precious": "yes"}),
        gang("plain", pods=1),
        *(job(name, priority_class="high", at="10s") for name in ("x", "y")),
    )
    world.run("3m")
    assert running(world) == [*left, "x-main-0", "y-main-0"][:2]


def test_a_plugin_says_when_a_job_is_ready(play):
    world = play(using("old-pairs", actions=EVICTING), node("a", cpu=1), gang("g", pods=2, min_member=1))
    assert running(world) == []

    world.add(node("b", cpu=1))
    world.run("1m")
    assert running(world) == ["g-0", "g-1"]


def test_a_plugin_displaces_pods(play):
    jobs = gang("litter", pods=1, labels={"litter": "yes"}), gang("tidy", pods=1)
    world = play(using("old-sweeper", actions="enqueue, allocate, shuffle"), node("a"), *jobs)
    assert running(world) == ["tidy-0"]
    assert len(world.issued("evict")) == 1


def check_config(tmp_path, entry):
    conf = tmp_path / "scheduler.conf"
    conf.write_text(f"actions: allocate\ntiers:\n- plugins: [{entry}]\n")
    return tephra("check-config", conf)


def test_a_plugin_checks_its_arguments(tmp_path):
    result = check_config(tmp_path, "{name: old-largest-node, arguments: {largest.weight: -1}}")
    assert result.status != 0
    assert "must be a whole number" in result.out + result.err


def test_a_hook_with_a_wrong_signature_is_refused_at_load(tmp_path):
    class Clumsy(Plugin):
        name = "clumsy"

        def scores(self, task):
            return ()

    with installed(Clumsy):
        result = check_config(tmp_path, "{name: clumsy}")
    assert result.status != 0
    said = " ".join((result.out + result.err).split())
    assert "the plugin clumsy cannot be used: scores must take (self, task, rows)" in said
