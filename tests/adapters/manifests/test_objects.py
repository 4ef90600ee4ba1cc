import datetime

import pytest
import yaml

from tephra.adapters.manifests import API_KINDS, Unreadable, decode, kind_of, misspelt, slim
from tephra.events.objects import KINDS
from tephra.events.selectors import selects


def read(kind, text, **metadata):
    return slim(kind, {"metadata": {"name": "x", **metadata}, **(yaml.safe_load(text) or {})})


@pytest.mark.parametrize("kind", KINDS)
def test_a_name_is_enough_for_any_kind(kind):
    found, version = decode(kind, b'{"metadata": {"name": "x", "resourceVersion": "4"}, "spec": null}')
    assert (found.kind, version) == (kind, "4")
    assert found.key == ("default/x" if API_KINDS[kind].namespaced else "x")


@pytest.mark.parametrize(
    "raw", [b"", b"[]", b"null", b'{"metadata": {}}', b'{"metadata": {"name": "\xff"}}', b"[" * 9999]
)
def test_nonsense_from_a_server_is_unreadable(raw):
    with pytest.raises(Unreadable):
        decode("pod", raw)


def test_another_projects_namesake_is_not_ours():
    assert kind_of("scheduling.volcano.sh/v1beta1", "Queue").kind == "queue"
    assert kind_of("policy/v1beta1", "PodDisruptionBudget").kind == "budget"
    assert kind_of("scheduling.run.ai/v2", "Queue") is None
    assert kind_of("scheduling.x-k8s.io/v1alpha1", "PodGroup") is None
    assert kind_of("batch/v1", "Job") is None


def test_quotes_make_no_difference():
    quoted = read("queue", "spec: {weight: '3', reclaimable: 'false', capability: {cpu: '0.5', pods: '0'}}")
    assert quoted == read("queue", "spec: {weight: 3, reclaimable: no, capability: {cpu: 0.5, pods: 0}, parent: }")
    assert (quoted.weight, quoted.reclaimable, quoted.capability) == (3, False, {"cpu": 500, "pods": 0})


def test_labels_are_text_whatever_a_yaml_library_made_of_them():
    labels = {"a": 1, "b": True, "c": datetime.date(2025, 1, 2), "d": None}
    assert read("node", "", labels=labels).labels == {"a": "1", "b": "true", "c": "2025-01-02", "d": ""}


def test_a_node_offers_its_capacity_and_what_is_oversubscribed():
    extra = {"volcano.sh/oversubscription-cpu": "1500", "volcano.sh/oversubscription-memory": "plenty"}
    node = read("node", "status: {capacity: {cpu: 4, memory: 1Ki}}", annotations=extra)
    assert (node.allocatable, node.ready) == ({"cpu": 5500, "memory": 1024}, True)


def test_heartbeats_and_order_do_not_alter_a_node():
    def node(beat, taints):
        taints = ", ".join(f"{{key: {key}, effect: NoSchedule}}" for key in taints)
        ready = f"{{type: Ready, status: Unknown, lastHeartbeatTime: {beat}}}"
        return read("node", f"{{spec: {{taints: [{taints}]}}, status: {{conditions: [{ready}]}}}}")

    assert node(1, "ab") == node(2, "ba")
    assert not node(1, "ab").ready


def test_a_group_needs_no_members_unless_it_says_so_and_its_annotation_beats_its_label():
    label, annotation = {"volcano.sh/preemptable": "true"}, {"volcano.sh/preemptable": "false"}
    assert read("group", "").min_member == 0
    assert read("group", "", labels=label).annotations == label
    assert read("group", "", labels=label, annotations=annotation).annotations == annotation


def test_a_claim_is_bound_only_when_the_controller_says_so_and_the_beta_class_wins():
    spec = "spec: {volumeName: v, storageClassName: new}"
    annotations = {"pv.kubernetes.io/bind-completed": "yes", "volume.beta.kubernetes.io/storage-class": "old"}
    assert not read("claim", spec).bound
    claim = read("claim", spec, annotations=annotations)
    assert (claim.bound, claim.storage_class) == (True, "old")


def test_in_tree_disks_name_the_driver_they_migrate_to():
    volume = read("volume", "spec: {gcePersistentDisk: {pdName: d}}")
    storage = read("storageclass", "provisioner: kubernetes.io/gce-pd")
    assert volume.driver == storage.driver == "pd.csi.storage.gke.io"
    assert (volume.handle, volume.in_tree_plugin) == ("d", "kubernetes.io/gce-pd")


def test_an_empty_allowed_topology_allows_no_node():
    (term,) = read("storageclass", "allowedTopologies: [{}]").allowed_topologies
    assert not selects(term, {"kubernetes.io/hostname": "n"})


def test_an_attach_limit_of_zero_is_not_a_missing_one():
    node = read("csinode", "spec: {drivers: [{name: a, allocatable: {count: 0}}, {name: b}]}")
    assert node.limits == {"a": 0, "b": None}


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("group", "spec: {minMember: two}", "spec.minMember: expected a whole number, found 'two'"),
        ("group", "spec: {minMember: -1}", "spec.minMember: -1 is not between 0 and"),
        ("node", "spec: {taints: [{key: a, effect: noschedule}]}", "did you mean NoSchedule?"),
        (
            "node",
            "spec: {taints: [{key: a, efect: NoSchedule}]}",
            "spec.taints[0].efect: unknown key; did you mean effect?",
        ),
        ("pod", "spec: {containers: {name: a}}", "spec.containers: expected a list, found a mapping"),
        ("pod", "metadata: {generateName: a-}", "metadata.name: must be given"),
        ("budget", "spec: {minAvailable: half}", "spec.minAvailable: expected a whole number"),
    ],
)
def test_a_fault_names_its_field(kind, text, message):
    with pytest.raises(Unreadable) as caught:
        read(kind, text)
    assert message in str(caught.value)


def test_near_misses_are_pointed_out_and_sound_fields_are_not():
    container = {"resouces": {}, "imagePullPolicy": "Always", "resizePolicy": []}
    pod = {"metadata": {"lables": {}}, "spec": {"containers": [container], "hostname": "a", "runtimeClassName": "b"}}
    assert list(misspelt("pod", pod)) == [
        (("metadata", "lables"), "labels"),
        (("spec", "containers", 0, "resouces"), "resources"),
    ]
    assert list(misspelt("group", {"spec": {"minMembers": 2}})) == [(("spec", "minMembers"), "minMember")]
