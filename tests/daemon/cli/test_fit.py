from tests.support.cli import tephra
from tests.support.fit import fit, repelling
from tests.support.world import as_yaml, config, job, node, plugin, pod

CLUSTER = [
    node("cpu-1"),
    node("cpu-2"),
    node("h100-1", gpus=8, labels={"gpu": "h100"}),
    node("h100-2", gpus=8, labels={"gpu": "h100"}),
    pod("busy", gpus=6, nodeName="h100-1"),
    pod("new", gpus=4, nodeSelector={"gpu": "h100"}),
]


def test_the_text_counts_each_node_under_its_first_objection():
    assert tephra("fit", "-", stdin=as_yaml(CLUSTER)).out.splitlines() == [
        "default/new fits 1 of 4 nodes: h100-2",
        "  2 nodes are not labelled gpu=h100, 1 has too few free nvidia.com/gpu",
    ]


def test_the_json_has_every_objection_with_its_numbers():
    answer = fit(CLUSTER)
    assert answer["fits"] == ["h100-2"]
    assert answer["rejected"]["h100-1"] == ["too few nvidia.com/gpu: wants 4, 2 free of 8"]
    assert answer["rejected"]["cpu-1"] == [
        "not gpu=h100: has no label gpu",
        "too few nvidia.com/gpu: wants 4, 0 free of 0",
    ]


def test_one_pod_can_be_shown_node_by_node():
    shown = tephra("fit", "-", "--pod", "new", stdin=as_yaml(CLUSTER)).out
    assert "  h100-1: too few nvidia.com/gpu: wants 4, 2 free of 8\n" in shown

    mistaken = tephra("fit", "-", "--pod", "neww", stdin=as_yaml(CLUSTER))
    assert mistaken.status == 2
    assert "no pod default/neww is pending" in mistaken.err


def test_it_says_so_when_there_is_no_pod_or_no_node():
    assert tephra("fit", "-", stdin=as_yaml(node("a"))).out == "No pod is pending.\n"
    assert tephra("fit", "-", stdin=as_yaml(pod("new"))).out == "default/new fits 0 of 0 nodes\n"


def test_a_gated_pod_and_one_with_resource_claims_fit_nowhere():
    gated = pod("new", schedulingGates=[{"name": "example.com/quota"}])
    assert fit(node("a"), gated)["rejected"] == {"a": ["ruled out by the scheduling gate example.com/quota"]}
    claiming = pod("new", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}])
    assert fit(node("a"), claiming)["rejected"] == {"a": ["ruled out as its resource claim gpu does not exist"]}


def test_a_terminating_pod_still_holds_its_room():
    leaving = pod("old", cpu=8, nodeName="a")
    leaving["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    assert fit(node("a"), leaving, pod("new"))["fits"] == []


def test_another_namespaces_anti_affinity_is_not_quoted():
    affinity = repelling({"app": "web"})
    affinity["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][0]["namespaceSelector"] = {}
    secret = pod("secret", namespace="other", nodeName="a", affinity=affinity)
    answer = fit(node("a"), secret, pod("new", labels={"app": "web"}))
    assert answer["rejected"] == {"a": ["barred by other pods' anti-affinity: 1 pod"]}


def test_the_configuration_chooses_the_filters(tmp_path):
    cluster = [node("a", taints=[{"key": "dedicated", "value": "ml", "effect": "NoSchedule"}]), pod("new")]
    assert fit(cluster)["rejected"] == {"a": ["tainted dedicated=ml:NoSchedule"]}

    lenient = config("allocate", [plugin("predicates", {"predicate.TaintTolerationEnable": False})])
    assert fit(cluster, lenient)["fits"] == ["a"]

    (conf := tmp_path / "conf.yaml").write_text(as_yaml(lenient))
    assert "fits 1 of 1" in tephra("fit", "-", "--scheduler-conf", conf, stdin=as_yaml(cluster)).out


def test_the_pods_that_controllers_would_make_are_judged():
    template = {"spec": pod("any", gpus=8)["spec"]}
    serve = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "serve"}}
    manifests = as_yaml(CLUSTER[:5], job("train", gpus=2), serve | {"spec": {"template": template}})
    answer = tephra("fit", "-", "-o", "json", stdin=manifests).json
    assert answer.pop("default/serve-0")["fits"] == ["h100-2"]
    assert [(name[:14], each["fits"]) for name, each in answer.items()] == [("default/train-", ["h100-1", "h100-2"])]
