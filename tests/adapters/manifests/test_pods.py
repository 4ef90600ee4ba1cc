import json

import msgspec
import pytest

from tephra.adapters.manifests import Unreadable, decode, slim
from tephra.events.base import Owner
from tephra.events.pods import CardRequest, HostPort, InlineVolume, PodClaim
from tephra.events.selectors import Requirement
from tephra.events.time import parse_instant

MIB = 2**20
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def manifest(*containers, metadata=None, status=None, **spec):
    return {
        "metadata": {"name": "p", **(metadata or {})},
        "spec": {"containers": list(containers) or [{"name": "main"}], **spec},
        "status": status or {},
    }


def watched(body):
    return decode("pod", json.dumps(body).encode())[0]


def pod(*containers, **fields):
    """The same whether it comes from a file or from a watch."""
    body = manifest(*containers, **fields)
    assert slim("pod", body) == watched(body)
    return slim("pod", body)


def asks(name="main", limits=None, **requests):
    return {"name": name, "resources": {"requests": requests, "limits": limits or {}}}


def sidecar(**requests):
    return asks("sidecar", **requests) | {"restartPolicy": "Always"}


def test_a_sidecar_adds_to_the_containers_and_to_later_init_containers_only():
    def cpu(*init):
        return pod(asks(cpu="1"), initContainers=list(init)).shape.requests["cpu"]

    assert cpu(sidecar(cpu="2")) == 3000
    assert cpu(asks("init", cpu="4"), sidecar(cpu="2")) == 4000
    assert cpu(sidecar(cpu="2"), asks("init", cpu="4")) == 6000


def test_pod_level_requests_replace_what_they_name_and_overhead_goes_on_top():
    shape = pod(asks(cpu="1", memory="1Mi"), resources={"requests": {"cpu": "4"}}, overhead={"cpu": "250m"}).shape
    assert shape.requests == {"cpu": 4250, "memory": MIB}


def test_pod_level_limits_stand_in_for_requests_that_no_container_makes():
    shape = pod(asks(cpu="1"), resources={"limits": {"cpu": "4", "memory": "8Mi"}}).shape
    assert (shape.requests, shape.implied) == ({"cpu": 1000, "memory": 8 * MIB}, {})


def test_a_limit_is_the_request_unless_one_is_given():
    shape = pod(asks(cpu="0", limits={"cpu": "2", "nvidia.com/gpu": 1}), overhead={"memory": "1Mi"}).shape
    assert shape.requests == {"memory": MIB, "nvidia.com/gpu": 1000}
    assert shape.limits == {"cpu": 2000, "nvidia.com/gpu": 1000}


def test_bytes_are_rounded_up_once_for_the_whole_pod():
    assert pod(asks("a", memory="1.1Gi"), asks("b", memory="1.1Gi")).shape.requests == {"memory": 2362232013}


def test_scoring_assumes_use_of_a_container_that_asks_nothing_but_not_of_one_that_asks_zero():
    assert pod(asks("a"), asks("b", cpu="0")).shape.implied == {"cpu": 100, "memory": 400 * MIB}


@pytest.mark.parametrize(
    ("wanted", "reason", "held"), [("1", "", 3000), ("8", "Deferred", 8000), ("8", "Infeasible", 3000)]
)
def test_a_resizing_pod_holds_the_most_it_may_come_to_use(wanted, reason, held):
    status = {
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
        "containerStatuses": [asks(cpu="2") | {"allocatedResources": {"cpu": "3"}}],
    }
    assert pod(asks(cpu=wanted), nodeName="n", status=status).shape.requests == {"cpu": held}


def test_host_ports_count_for_sidecars_and_on_the_host_network():
    def listening(port, **more):
        return {"ports": [{"containerPort": port}], **more}

    init = [listening(1), listening(2, restartPolicy="Always")]
    assert pod(listening(3), initContainers=init, hostNetwork=True).shape.ports == (HostPort(2), HostPort(3))
    assert pod(listening(3)).shape.ports == ()


def test_images_are_named_as_nodes_list_them():
    images = pod({"image": "registry:5000/a"}, {"image": "b:1"}, {"image": "c@sha256:00"}).shape.images
    assert images == ("b:1", "c@sha256:00", "registry:5000/a:latest")


def test_volumes_become_claims_and_disks():
    found = pod(
        volumes=[
            {"name": "a", "persistentVolumeClaim": {"claimName": "data"}},
            {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {}}},
            {"name": "c", "awsElasticBlockStore": {"volumeID": "aws://eu-west-1a/vol-1"}},
            {"name": "d", "emptyDir": {}},
        ]
    )
    assert found.claims == (PodClaim("data"), PodClaim("p-scratch", ephemeral=True))
    assert found.shape.inline_volumes == (InlineVolume("ebs.csi.aws.com", "vol-1", "kubernetes.io/aws-ebs"),)


def test_each_container_with_a_vgpu_limit_wants_cards():
    two = asks("a", limits={"volcano.sh/vgpu-number": 2, "volcano.sh/vgpu-cores": 25})
    one = asks("b", limits={"volcano.sh/vgpu-memory": "3k"})
    assert pod(two, asks("c"), one).shape.cards == (CardRequest(2, cores=25), CardRequest(1, memory=3000))


def test_dra_claims_are_declared_unsupported():
    assert pod(resourceClaims=[{"name": "gpu"}]).resource_claims[0].name == "gpu"


def test_label_keys_are_merged_into_the_selector_once():
    merged = (Requirement("rev", "In", ("7",)), Requirement("team", "NotIn", ("a",)))

    def selector(written, rev="7"):
        term = {
            "topologyKey": "zone",
            "labelSelector": written,
            "matchLabelKeys": ["rev", "absent"],
            "mismatchLabelKeys": ["team"],
        }
        found = pod(metadata={"labels": {"rev": rev, "team": "a"}}, affinity={"podAffinity": {REQUIRED: [term]}})
        return found.shape.affinity[0].selector

    as_the_server_has_it = {"matchExpressions": msgspec.json.decode(msgspec.json.encode(merged))}
    assert selector({}) == selector(as_the_server_has_it) == merged
    assert selector(as_the_server_has_it, rev="relabelled") == merged
    assert selector({}, rev="8") != merged
    assert selector(None) is None


def test_membership_owner_and_time_of_binding():
    metadata = {
        "annotations": {"scheduling.k8s.io/group-name": "train"},
        "labels": {"volcano.sh/task-spec": "worker"},
        "ownerReferences": [
            {"kind": "Other", "name": "x"},
            {"kind": "Job", "name": "j", "uid": "1", "controller": True},
        ],
    }
    bound, started = "2025-01-01T00:00:01Z", "2025-01-01T00:00:09Z"
    condition = {"type": "PodScheduled", "status": "True", "lastTransitionTime": bound}
    found = pod(metadata=metadata, nodeName="n", status={"conditions": [condition], "startTime": started})
    assert (found.key, found.group, found.role, found.owner) == ("default/p", "train", "worker", Owner("Job", "j", "1"))
    assert found.scheduled == parse_instant(bound)
    assert pod(nodeName="n", status={"startTime": started}).scheduled == parse_instant(started)


def test_no_secret_survives():
    container = {"env": [{"name": "A", "value": "hunter2"}], "command": ["hunter2"], "args": ["hunter2"]}
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": "hunter2", "volcano.sh/preemptable": "false"}
    found = pod(container, metadata={"annotations": annotations})
    assert b"hunter2" not in msgspec.json.encode(found)
    assert found.annotations == {"volcano.sh/preemptable": "false"}


def test_pods_of_one_template_share_their_shape_and_labels():
    labels = {"labels": {"app": "train"}}
    waiting = watched(manifest(asks(cpu="1"), metadata=labels))
    running = watched(
        manifest(asks(cpu="1000m"), metadata=labels, nodeName="n", status={"containerStatuses": [asks(cpu="1")]})
    )
    assert waiting.shape is running.shape
    assert waiting.labels is running.labels


def test_a_pod_on_a_node_keeps_its_room_whatever_else_is_unreadable():
    strange = {
        "tolerations": [{"operator": "Resembles"}],
        "topologySpreadConstraints": [{}],
        "status": {"phase": "Dozing"},
    }
    assert watched(manifest(asks(cpu="2"), nodeName="n", **strange)).shape.requests == {"cpu": 2000}
    with pytest.raises(Unreadable, match="Resembles"):
        watched(manifest(asks(cpu="2"), **strange))


def test_an_unreadable_request_is_never_guessed_and_says_whose_it_is():
    body = manifest(asks(memory="1750GB"), nodeName="n", metadata={"uid": "u", "resourceVersion": "9"})
    with pytest.raises(Unreadable, match="did you mean 1750Gi or 1750G") as caught:
        watched(body)
    error = caught.value
    assert error.path == ("spec", "containers", 0, "resources", "requests", "memory")
    assert (error.key, error.uid, error.resource_version) == ("default/p", "u", "9")
