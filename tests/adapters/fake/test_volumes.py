"""The volume controller and the provisioners."""

import pytest

from tephra.events.commands import RevertVolumes
from tephra.events.storage import ClaimRef
from tests.adapters.fake.stage import Stage, claim, node, pod, storage_class, volume

DISK = {"storageClassName": "disk"}


@pytest.mark.parametrize(
    ("labels", "reach"),
    [({"topology.kubernetes.io/zone": "a"}, "topology.kubernetes.io/zone=a"), ({}, "kubernetes.io/hostname=n1")],
)
async def test_a_volume_is_provisioned_for_the_selected_node(labels, reach):
    slow = storage_class(sim={"provision-time": 33})
    stage = await Stage.of(node(meta={"labels": labels}), slow, claim(**DISK), pod())
    await (await stage.wait("1m")).ask_for_volumes(data="")
    assert await (await stage.wait(32)).ask_for_volumes(data="") == ["done"]
    assert not stage.one("claim").bound
    made = (await stage.wait(1)).one("volume")
    assert (stage.one("claim").bound, stage.one("claim").volume) == (True, made.name)
    assert (made.driver, str(made.nodes[0].labels[0])) == ("csi.example.com", reach)


async def test_a_provisioner_gives_up_on_some_nodes_and_a_claim_overrides_its_class():
    failing = storage_class(sim={"provision-time": 10, "provision-fails-on": "n0, n1"})
    selected = {"annotations": {"volume.kubernetes.io/selected-node": "n1"}}
    stage = await Stage.of(
        node(),
        failing,
        claim("fails", meta=selected, **DISK),
        claim("works", {"provision-fails-on": ""}, selected, **DISK),
        claim("hangs", {"provision-time": "never"}, selected, **DISK),
    )
    seen = {name: (each.phase, each.selected_node) for name, each in (await stage.wait(10)).all("claim").items()}
    assert seen == {"fails": ("Pending", ""), "works": ("Bound", "n1"), "hangs": ("Pending", "n1")}


@pytest.mark.parametrize(("cause", "phase"), [("node-gone", "Pending"), ("timeout", "Bound")])
async def test_only_a_revert_for_a_lost_node_withdraws_the_request(cause, phase):
    stage = await Stage.of(node(), storage_class(), claim(**DISK), pod())
    await stage.ask_for_volumes(data="")
    user = stage.one("pod")
    revert = RevertVolumes(uid=user.uid, pod=user.key, node="n1", cause=cause, claims=(ClaimRef("default/data"),))
    assert await stage.do(revert, revert) == ["done", "done"]
    assert (await stage.wait(5)).phases("claims") == {"data": phase}
    assert [each["type"] for each in stage.cluster.report({})["commands"]] == ["revert-volumes"]


async def test_a_static_volume_goes_to_one_claim_and_a_refusal_writes_nothing():
    claims = claim("a", {"delete-at": 5}, **DISK), claim("b", **DISK), claim("c", **DISK)
    stage = await Stage.of(node(), storage_class(), volume(**DISK), *claims, pod())
    assert stage.one("volume").phase == "Available"
    assert await stage.ask_for_volumes(a="pv") == ["done"]
    assert await stage.ask_for_volumes(c="", b="pv") == ["refused"]
    assert (await stage.wait(1)).phases("claims") == {"a": "Bound", "b": "Pending", "c": "Pending"}
    assert (await stage.wait(5)).one("volume").phase == "Released"


async def test_an_immediate_claim_takes_the_smallest_free_volume_or_gets_a_new_one():
    default = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    stage = await Stage.of(
        *(volume(name, size, **DISK) for name, size in (("s", "1Gi"), ("m", "2Gi"), ("l", "3Gi"))),
        claim("matched"),
        claim("named", volumeName="s", **DISK),
        claim("huge", size="9Gi"),
        storage_class(meta=default, mode="Immediate"),
    )
    assert {name: each.volume for name, each in stage.all("claim").items()} == {
        "matched": "m",
        "named": "s",
        "huge": "",
    }
    assert (await stage.wait(1)).all("claim")["huge"].bound


async def test_an_ephemeral_claim_comes_and_goes_with_its_pod():
    volumes = [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": claim(**DISK)["spec"]}}}]
    stage = await Stage.of(storage_class(), pod(sim={"replicas": 2, "delete-at": 5}, volumes=volumes))
    second = stage.all("pod")["p-1"]
    assert second.claims[0].name == "p-1-tmp"
    assert stage.all("claim")["p-1-tmp"].owner.uid == second.uid
    assert (await stage.wait(5)).all("claim") == {}
