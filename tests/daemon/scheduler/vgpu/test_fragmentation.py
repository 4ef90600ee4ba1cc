import pytest

from tests.support.cards import card_node, card_pod, cards_of, holder, sharing, slice_pod, vgpu
from tests.support.world import World, node, pod


def settled(*manifests):
    world = World(sharing("fragmentation"), *manifests)
    world.settle()
    return world


def history(build, *size, **options):
    """Pods that teach the mix, and that no node takes."""
    return build("earlier", *size, replicas=20, nodeSelector={"pool": "elsewhere"}, **options)


@pytest.mark.parametrize(("usual", "card"), [(3000, "a1"), (4500, "a0")])
def test_the_card_is_the_one_that_leaves_room_for_the_usual_slice(usual, card):
    cards = [card_node("a", cards=2), holder("x", "a0", 4500), holder("y", "a1", 3000)]
    world = settled(cards, history(slice_pod, usual), slice_pod("new", 1500, at=1))
    assert cards_of(world, "new") == [card]


@pytest.mark.parametrize(("usual", "chosen"), [(3000, "b"), (4500, "a")])
def test_the_node_is_the_one_that_leaves_room_for_the_usual_slice(usual, chosen):
    nodes = [card_node("a"), card_node("b"), holder("x", "a0", 4500), holder("y", "b0", 3000)]
    world = settled(nodes, history(slice_pod, usual), slice_pod("new", 1500, at=1))
    assert world.placed("new") == [chosen]


def test_a_single_gpu_goes_where_it_breaks_up_no_set_of_four():
    world = settled(node("a", gpus=4), node("b", gpus=5), history(pod, gpus=4), pod("new", gpus=1, at=1))
    assert world.placed("new") == ["b"]


@pytest.mark.parametrize("hungry", [{"cpu": 7}, {"memory": "30Gi"}])
def test_a_pod_without_gpus_does_not_starve_them_of_cpu_or_memory(hungry):
    nodes = [node("a", gpus=1), node("b", gpus=2, cpu=64, memory="256Gi")]
    world = settled(nodes, history(pod, gpus=1, cpu=4, memory="8Gi"), pod("new", at=1, **hungry))
    assert world.placed("new") == ["b"]


def test_of_equal_nodes_the_one_with_the_least_free_gpu_wins():
    nodes = [node("a", gpus=4), node("b", gpus=2), node("c")]
    world = settled(nodes, pod("train", gpus=1), pod("plain", at=1))
    assert (world.placed("train"), world.placed("plain")) == (["b"], ["c"])


def test_a_cluster_that_has_had_no_gpu_pod_is_scored_as_if_the_plugin_were_off():
    assert settled(node("a", gpus=4), node("b"), pod("plain")).placed("plain") == ["a"]


def test_a_pod_is_placed_even_if_the_best_card_for_one_container_would_block_the_next():
    cards = [card_node("a", cards=2), holder("x", "a0", 3000), holder("y", "a1", 4500)]
    world = settled(cards, history(slice_pod, 3000), card_pod("new", vgpu(memory=1500), vgpu(memory=5000), at=1))
    assert cards_of(world, "new") == ["a1", "a0"]


def test_absurd_requests_in_the_mix_do_not_disturb_other_pods():
    huge = "9E"
    world = settled(
        card_node("a"),
        card_node("b"),
        holder("x", "b0", 4000),
        slice_pod("absurd", huge, huge, cards=huge, cpu=huge),
        pod("greedy", gpus=huge),
        slice_pod("new", 4000, at=1),
    )
    assert (world.placed("absurd"), world.placed("new")) == ([], ["b"])
