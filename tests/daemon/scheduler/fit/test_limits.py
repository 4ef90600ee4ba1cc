"""One tenant's rules, however many, leave the other pods their usual work."""

import pytest

from tephra.events.reasons import Cause
from tephra.events.wording import describe
from tephra.projections.pod_limits import MOST_POD_TERMS
from tephra.projections.terms import MOST_CARRIED, CarriedTerm
from tests.support.fit import HOSTNAME, fit, repelling
from tests.support.world import World, gang, node, pod

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def against_everyone(name, count, required=False):
    rules = ({"key": "app", "operator": "NotIn", "values": [f"{name}-{index}"]} for index in range(count))
    terms = [
        {"topologyKey": HOSTNAME, "namespaceSelector": {}, "labelSelector": {"matchExpressions": [rule]}}
        for rule in rules
    ]
    weighed = [{"weight": 100, "podAffinityTerm": term} for term in terms]
    return {"podAntiAffinity": {REQUIRED: terms} if required else {PREFERRED: weighed}}


def tenant(pods, terms, required=False):
    """Pods of another scheduler on node a, which plain pods would else take for its size."""
    common = {"namespace": "tenant", "cpu": "1m", "memory": "1Mi", "nodeName": "a", "schedulerName": "other"}
    running = [pod(f"t{i}", affinity=against_everyone(f"t{i}", terms, required), **common) for i in range(pods)]
    return [node("a", cpu=64), node("b"), *running]


@pytest.fixture
def compared(monkeypatch):
    """The terms that have been compared with a pod."""
    seen, selects = [], CarriedTerm.selects
    monkeypatch.setattr(CarriedTerm, "selects", lambda term, *pod: seen.append(term) or selects(term, *pod))
    return seen


def many(count, make):
    return [make(f"example.com/key-{index}") for index in range(count)]


def node_rules(count):
    terms = many(count, lambda key: {"matchExpressions": [{"key": key, "operator": "DoesNotExist"}]})
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}


def selector_values(count):
    rule = {"key": "app", "operator": "In", "values": [f"v{index}" for index in range(count)]}
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchExpressions": [rule]}}
    return {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}


def spread(count):
    soft = {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {}}
    return {"topologySpreadConstraints": many(count, lambda key: {"topologyKey": key, **soft})}


@pytest.mark.parametrize(
    ("limit", "what", "spec"),
    [
        (64, "pod affinity and anti-affinity terms", lambda count: {"affinity": against_everyone("own", count)}),
        (512, "values in selectors of pods", selector_values),
        (16, "topology spread constraints", spread),
        (1024, "node selector and node affinity requirements", node_rules),
        (256, "tolerations", lambda n: {"tolerations": many(n, lambda key: {"key": key, "operator": "Exists"})}),
    ],
)
def test_a_pod_past_a_limit_waits_and_says_so_and_one_at_the_limit_starts(limit, what, spec):
    world = World(node("a"), gang("past", pods=1, **spec(limit + 1)), gang("at", pods=1, **spec(limit)))
    world.settle()
    assert (world.placed("at"), world.placed("past")) == (["a"], [])
    assert world.why("past").cause is Cause.UNSUPPORTED
    assert describe(world.why("past")) == f"pods with more than {limit:,} {what} are not supported"


def test_fit_names_the_limit():
    assert "more than 16 topology spread" in fit(node("a"), pod("new", **spread(17)))["rejected"]["a"][0]


def test_terms_within_the_limits_apply_and_are_compared_once_for_all_like_pods(compared):
    plain = [gang(f"p{i}", pods=1, at=f"{i}s", labels={"job": f"p{i}"}) for i in range(4)]
    world = World(*tenant(MOST_CARRIED // MOST_POD_TERMS, MOST_POD_TERMS), *plain)
    world.run("10s")
    assert [world.placed(f"p{i}") for i in range(4)] == [["b"]] * 4
    assert len(compared) == MOST_CARRIED


@pytest.mark.parametrize(("pods", "terms"), [(1, MOST_POD_TERMS + 1), (17, MOST_POD_TERMS)])
def test_preferred_terms_past_a_limit_are_left_out(compared, pods, terms):
    world = World(*tenant(pods, terms), gang("plain", pods=1))
    world.settle()
    assert world.placed("plain") == ["a"]
    assert compared == []


def test_a_running_pod_past_the_limit_keeps_its_first_required_terms(compared):
    world = World(*tenant(1, 500, required=True), gang("plain", pods=1))
    world.settle()
    assert world.placed("plain") == ["b"]
    assert len(compared) == MOST_POD_TERMS


def test_other_pods_keep_their_terms_beside_a_tenant_with_too_many_until_it_has_fewer():
    shy = pod("shy", nodeName="b", affinity=repelling({"app": "web"}))
    world = World(*tenant(17, MOST_POD_TERMS, required=True), shy, gang("web", pods=1, labels={"app": "web"}))
    world.settle()
    assert world.placed("web") == ["a"]

    world.take_snapshot()
    world.delete("pod", "tenant/t0")
    world.delete("pod", "tenant/t1")
    world.run("1m")
    world.add(gang("later", pods=1, labels={"app": "web"}))
    world.settle()
    assert world.placed("later") == []
    world.check_replay()
