from tephra.events.reasons import Cause
from tests.support.fit import DRIVER, HOSTNAME, STORAGE, bound, fit, local, slots
from tests.support.world import World, claim, gang, group, manifest, node, pod, storage_class

EBS = "ebs.csi.aws.com"
LOCAL = storage_class("local", provisioner="kubernetes.io/no-provisioner")


def attachment(volume, on):
    spec = {"attacher": DRIVER, "nodeName": on, "source": {"persistentVolumeName": volume}}
    return manifest(STORAGE, "VolumeAttachment", f"{volume}-on-{on}", spec=spec)


def capacity(on, size):
    reach = {"matchLabels": {HOSTNAME: on}}
    return manifest(STORAGE, "CSIStorageCapacity", on, storageClassName="disk", nodeTopology=reach, capacity=size)


def chosen(world):
    commands = world.issued("bind-volumes")
    return {choice.claim.key: (each.node, choice.volume) for each in commands for choice in each.volumes}


def test_a_disk_that_is_yet_to_be_detached_keeps_its_slot_but_not_from_itself():
    cluster = [node("a"), slots("a", 1), bound("old"), bound("other"), attachment("old", on="a")]
    assert fit(cluster, pod("new", claims=["other"]))["rejected"] == {
        "a": [f"too few attach slots of {DRIVER}: wants 1, 0 free of 1"]
    }
    assert fit(cluster, pod("new", claims=["old"]))["fits"] == ["a"]


def test_an_in_tree_disk_takes_one_slot_of_its_csi_driver_however_it_is_named():
    inline = [{"name": "disk", "awsElasticBlockStore": {"volumeID": "aws://us-east-1a/vol-1"}}]
    cluster = [node("a"), slots("a", 1, EBS), pod("old", nodeName="a", volumes=inline)]
    same = bound("data", csi=None, awsElasticBlockStore={"volumeID": "vol-1"})
    another = bound("data", csi=None, awsElasticBlockStore={"volumeID": "vol-2"})
    assert fit(cluster, same, pod("new", claims=["data"]))["fits"] == ["a"]
    assert fit(cluster, another, pod("new", claims=["data"]))["fits"] == []


def test_each_pods_inline_csi_volume_takes_a_slot():
    inline = [{"name": "scratch", "csi": {"driver": DRIVER}}]
    cluster = [node("a"), node("b"), slots("a", 1), slots("b", 1), pod("old", nodeName="a", volumes=inline)]
    assert fit(cluster, pod("new", volumes=inline))["fits"] == ["b"]


def test_a_read_write_once_pod_claim_serves_one_pod_after_another():
    users = [pod(name, claims=["data"], runtime="1m") for name in ("first", "second")]
    world = World(node("a"), node("b"), bound("data", "ReadWriteOncePod"), users)
    world.settle()
    assert [bind.pod for bind in world.issued("bind")] == ["default/first"]
    assert "ReadWriteOncePod claim data" in world.why("second").nodes[0].why

    world.run("2m")
    assert len(world.issued("bind")) == 2
    world.check_replay()


def test_a_bound_claim_waits_until_its_volume_is_seen():
    _, only_the_claim = bound("data")
    assert fit(node("a"), only_the_claim, pod("new", claims=["data"]))["rejected"] == {
        "a": ["ruled out while claim data is bound to the unknown volume data"]
    }


def test_the_claims_of_one_pod_get_different_volumes_the_smallest_first():
    volumes = [local("lone", "a", "9Gi"), local("small", "b", "2Gi"), local("large", "b", "5Gi")]
    claims = [claim("logs", storage_class="local"), claim("data", storage_class="local", size="2Gi")]
    world = World(node("a"), node("b"), LOCAL, volumes, claims, pod("db", claims=["data", "logs"]))
    world.settle()
    assert chosen(world) == {"default/logs": ("b", "small"), "default/data": ("b", "large")}
    assert world.placed("db") == ["b"]


def test_a_gang_that_cannot_start_gives_back_the_volumes_it_chose():
    claims = [claim(name, storage_class="local") for name in ("x", "y", "z")]
    pair = [group("pair", min_member=2), *(pod(f"pair-{n}", group="pair", claims=[n]) for n in "xy")]
    world = World(node("a"), LOCAL, local("only", "a"), claims, pair, gang("single", pods=1, claims=["z"]))
    world.settle()
    assert chosen(world) == {"default/z": ("a", "only")}
    assert world.why("pair").cause == Cause.NO_NODES


def test_pods_that_share_an_unbound_claim_go_where_it_is_provisioned():
    shared = [storage_class("disk", provision_time="30s"), claim("data", storage_class="disk")]
    world = World(node("a"), node("b"), shared, gang("pair", pods=2, claims=["data"]))
    world.add(pod("late", claims=["data"], at="10s"))
    world.run("20s")
    world.take_snapshot()
    assert [(each.node, len(each.volumes)) for each in world.issued("bind-volumes")] == [("a", 1)] * 3

    world.run("20s")
    assert world.placed("pair") + world.placed("late") == ["a", "a", "a"]
    world.check_replay()


def test_storage_capacity_is_charged_for_volumes_that_are_still_being_made():
    driver = manifest(STORAGE, "CSIDriver", DRIVER, spec={"storageCapacity": True})
    storage = [driver, storage_class("disk", provision_time="1m"), capacity("a", "25Gi"), capacity("b", "5Gi")]
    claims = [claim(name, storage_class="disk", size="10Gi") for name in ("x", "y", "z")]
    pods = [pod("x", claims=["x"]), pod("y", claims=["y"], at="10s"), pod("z", claims=["z"], at="10s")]
    world = World(node("a"), node("b"), storage, claims, pods)
    world.run("30s")
    assert chosen(world) == {"default/x": ("a", ""), "default/y": ("a", "")}
    assert [(each.count, each.why) for each in world.why("z").nodes] == [(2, "too little storage of class disk")]
    world.check_replay()
