"""What the device plugin's ConfigMap changes: the resources' names, and MIG. Also the exclusive rules."""

import pytest
import yaml

from tephra.adapters.manifests import slim, to_manifest
from tephra.events.errors import BadInput
from tests.support.cards import (
    RENAMED,
    assigned,
    card_node,
    card_pod,
    cards_of,
    device_config,
    holder,
    mig_config,
    renamed_node,
    sharing,
    slice_pod,
    vgpu,
)
from tests.support.world import World, gang


def settled(*manifests, **arguments):
    world = World(sharing(**arguments), *manifests)
    world.settle()
    return world


def refusals(world, name):
    return {count.why: count.count for count in world.why(name).nodes}


def mig_node(name="a", **options):
    return card_node(name, **{"size": 40000, "model": "NVIDIA-A100-SXM4-40GB", "mode": "mig", **options})


def test_each_container_gets_its_cards_under_the_names_of_the_config_map():
    first = {"example.com/cards": 1, "example.com/memory": 3000, **vgpu(cores=20)}
    second = {"example.com/cards": 1, "example.com/percent": 50}
    world = settled(device_config(**RENAMED), renamed_node("a"), card_pod("two", first, second))
    world.take_snapshot()
    world.add(card_pod("large", {"example.com/memory": 2000}), card_pod("small", {"example.com/memory": 1000}))
    world.settle()
    assert assigned(world) == {"two": "a0,NVIDIA,3000,20:;a0,NVIDIA,4000,0:", "small": "a0,NVIDIA,1000,0:"}
    assert refusals(world, "large") == {"too little room on its GPUs": 1}
    world.check_replay()


def test_only_the_config_map_that_the_arguments_name_counts():
    ours, usual = device_config("cards", namespace="gpu", **RENAMED), device_config(resourceMemoryName="x.io/other")
    wanting = card_pod("p", {"example.com/memory": 1000})
    arguments = {"KnownGeometriesCMName": "cards", "KnownGeometriesCMNamespace": "gpu"}
    assert cards_of(settled(ours, usual, renamed_node("a"), wanting, **arguments), "p") == ["a0"]


@pytest.mark.parametrize(
    ("kind", "manifest"),
    [
        ("cardconfig", mig_config(gpuMemoryFactor=10, **RENAMED)),
        ("pod", card_pod("p", {"example.com/cards": 1, **vgpu(memory=5)}, {}, {"example.com/cards": 2})),
        ("pod", card_pod("p", {}, initContainers=[{"name": "i", "resources": {"limits": {"example.com/cards": 1}}}])),
    ],
)
def test_a_snapshot_of_a_cluster_keeps_what_cards_are_chosen_by(kind, manifest):
    read = slim(kind, manifest)
    assert slim(kind, to_manifest(read)) == read


def test_a_container_gets_the_smallest_free_instance_and_the_card_keeps_its_geometry():
    sizes = {"a": 4000, "b": 4000, "c": 4000, "d": 30000, "e": 4000, "f": 4000}
    world = settled(mig_config(), mig_node(), *(slice_pod(name, size) for name, size in sizes.items()))
    assert assigned(world) == {
        "a": "a0[mixed-1],NVIDIA,5000,0:",
        "b": "a0[mixed-2],NVIDIA,5000,0:",
        "c": "a0[mixed-0],NVIDIA,20000,0:",
    }
    assert refusals(world, "e") == refusals(world, "d") == {"too little room on its GPUs": 1}

    world.take_snapshot()
    for name in "abcef":
        world.delete("pod", name)
    world.settle()
    assert assigned(world)["d"] == "a0[whole-0],NVIDIA,40000,0:"
    world.check_replay()


def test_the_containers_of_one_pod_get_different_instances_or_none():
    small = vgpu(number=1, memory=1000)
    world = settled(mig_config(), mig_node(), card_pod("four", *[small] * 4), card_pod("three", *[small] * 3))
    assert cards_of(world, "four") == []
    assert cards_of(world, "three") == ["a0[mixed-1]", "a0[mixed-2]", "a0[mixed-0]"]


def test_a_gang_that_does_not_fit_gives_its_instances_back():
    members = [gang("g", pods=4)[0], *(slice_pod(f"g-{at}", 1000, group="g") for at in range(4))]
    world = settled(mig_config(), mig_node(), members, slice_pod("later", 40000, at="1s"))
    assert assigned(world) == {"later": "a0[whole-0],NVIDIA,40000,0:"}


def test_the_memory_factor_scales_the_instances():
    world = settled(mig_config(gpuMemoryFactor=10), mig_node(size=4000), slice_pod("p", 501))
    assert assigned(world) == {"p": "a0[mixed-0],NVIDIA,2000,0:"}


def test_a_pod_may_insist_on_a_mode_and_a_type_without_geometries_is_shared_in_software():
    def wanting(mode):
        return slice_pod(mode, 1000, annotations={"volcano.sh/vgpu-mode": mode})

    world = settled(
        mig_config(), mig_node("a"), mig_node("b", model="NVIDIA-H100"), wanting("mig"), wanting("hami-core")
    )
    assert assigned(world) == {"mig": "a0[mixed-1],NVIDIA,5000,0:", "hami-core": "b0,NVIDIA,1000,0:"}


def test_a_config_map_that_cannot_be_read_names_the_field():
    broken = device_config()
    broken["data"]["device-config.yaml"] = yaml.safe_dump({"nvidia": {"gpuMemoryFactor": "much"}})
    with pytest.raises(BadInput, match=r"nvidia\.gpuMemoryFactor"):
        World(broken)


@pytest.mark.parametrize("arguments", [{"KnownGeometriesCMName": "gpu/cards"}, {"GPUExclusiveRules": ["training"]}])
def test_an_argument_that_could_not_work_is_refused(arguments):
    with pytest.raises(BadInput, match=next(iter(arguments))):
        World(sharing(**arguments))


def test_pods_of_one_exclusive_rule_never_share_a_card():
    training, serving = {"type": "training", "tier": "gold"}, {"type": "serving"}
    world = settled(
        card_node("a", cards=2),
        holder("old", "a1", 1000, labels=training),
        slice_pod("new", 1000, labels=training, replicas=2),
        slice_pod("partly", 1000, labels={"type": "training"}),
        slice_pod("serving", 1000, labels=serving),
        GPUExclusiveRules=[training, serving, {"dropped": 1}],
    )
    chosen = {name: cards_of(world, name) for name in ("new-0", "new-1", "partly", "serving")}
    assert chosen == {"new-0": ["a0"], "new-1": [], "partly": ["a1"], "serving": ["a1"]}
    assert refusals(world, "new-1") == {"GPUs used by pods of the same exclusive rule": 1}

    world.delete("pod", "old")
    world.settle()
    assert cards_of(world, "new-1") == ["a1"]
    world.check_replay()
