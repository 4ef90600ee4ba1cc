"""Shared GPUs. A kind of device brings two functions: one judges what a pod was given, one lists what it could be."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations, product

from msgspec.structs import replace

from ....events.annotations import CARD_REGISTER, CARDS_ASSIGNED
from ....events.cards import ALL_CORES, MIG, Card, Slice, binding_annotations, parse_register, parse_slices
from ....events.cluster import Node
from ....events.pods import CardRequest, Pod
from .model import Cluster


def cards(cluster: Cluster, pod: Pod, node: Node) -> Iterator[str]:
    if not _needs_cards(cluster, pod):
        return
    present, given = {card.uuid: card for card in _cards_of(node)}, _slices_of(pod)
    wanted = [request for request in pod.shape.cards for _ in range(request.cards)]
    if len(given) != len(wanted):
        yield f"it asks for {len(wanted)} cards and is given {len(given)}"
        return
    taken = [part for other in cluster.residents[node.name].values() for part in _slices_of(other)]
    for request, part in zip(wanted, given, strict=True):
        if not (card := present.get(part.uuid)):
            yield f"the node has no card {part.uuid}"
        elif card.mode != MIG and part != _slice(request, card):
            yield f"its part of card {card.uuid} is not what it asks for"
        elif _is_overbooked(card, [each for each in taken if each.uuid == card.uuid], part):
            yield f"card {card.uuid} is overbooked"
        taken.append(part)


def card_choices(cluster: Cluster, pod: Pod, node: Node) -> Iterator[Pod]:
    """The pod with each choice of the node's cards, whether or not they have room."""
    if not _needs_cards(cluster, pod):
        yield pod
        return
    containers = (
        combinations([_slice(each, card) for card in _cards_of(node)], each.cards) for each in pod.shape.cards
    )
    for choice in product(*containers):
        yield replace(pod, annotations=pod.annotations | binding_annotations(node.name, choice, 0))


def _needs_cards(cluster: Cluster, pod: Pod) -> bool:
    return bool(pod.shape.cards and cluster.configuration.argument("deviceshare", "deviceshare.VGPUEnable", False))


def _slice(request: CardRequest, card: Card) -> Slice:
    memory = card.memory * request.memory_percent // 100 if request.memory_percent else request.memory or card.memory
    return Slice(card.uuid, memory, request.cores)


def _is_overbooked(card: Card, users: list[Slice], newcomer: Slice) -> bool:
    if len(users) >= card.slots or sum(each.memory for each in users) + newcomer.memory > card.memory:
        return True
    wants_it_alone = newcomer.cores == ALL_CORES and bool(users)
    return wants_it_alone or sum(each.cores for each in users) + max(newcomer.cores, 1) > ALL_CORES


def _cards_of(node: Node) -> tuple[Card, ...]:
    with suppress(ValueError):
        return parse_register(node.annotations.get(CARD_REGISTER, ""))
    return ()


def _slices_of(pod: Pod) -> tuple[Slice, ...]:
    with suppress(ValueError):
        return parse_slices(pod.annotations.get(CARDS_ASSIGNED, ""))
    return ()
