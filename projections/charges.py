"""What a task counts for in its queues, where that is not its footprint: GPU models, and slices of shared cards."""

from collections.abc import Mapping

from msgspec.structs import replace

from ..events.pods import CardRequest, Shape
from ..events.policy import Policy
from ..events.quantity import UNIT
from ..events.resources import Amounts, with_flavors
from .cards import Cards, slices_of
from .nodes import Nodes
from .tasks import CHARGED, Task


class Charges:
    """A task that has a node is charged what it got there. One that waits asks for the least that it would get."""

    def __init__(self, nodes: Nodes, cards: Cards, policy: Policy) -> None:
        self._nodes = nodes
        self._cards = cards
        self.flavors = policy.switches.resource_flavors
        """For each resource that is also counted by model, the node label that names the model."""
        deviceshare = policy.plugin("deviceshare")
        self.shares_cards = bool(deviceshare and deviceshare.arguments.get("deviceshare.VGPUEnable"))

    def charged(self, task: Task) -> Task:
        """The task, with its `charge` as things stand."""
        if not (self.flavors or task.pod.shape.cards or task.counted):
            return task
        counted: Amounts | None = None
        if task.job and task.state in CHARGED:
            charge = self._given(task) if task.node else self._asked(task.pod.shape)
            counted = None if charge == task.pod.shape.footprint else charge
        return task if counted == task.counted else replace(task, counted=counted)

    def on(self, task: Task, node: str) -> Amounts:
        """What the task would count for on this node."""
        return self.given(task.pod.shape, self._labels(node), self._cards.largest_on(node))

    def given(self, shape: Shape, labels: Mapping[str, str], card_memory: int) -> Amounts:
        """What a pod would count for on a node with these labels, and cards of this size."""
        amounts: Amounts = shape.footprint
        if shape.cards and self.shares_cards:
            memory = sum(each.cards * _memory_of(each, card_memory) for each in shape.cards)
            amounts = self._with_slices(amounts, memory, sum(each.cards * each.cores for each in shape.cards))
        return with_flavors(amounts, self.flavors, labels)

    def _asked(self, shape: Shape) -> Amounts:
        named = {label: value for label in self.flavors.values() if (value := _only_value(shape, label))}
        return self.given(shape, named, self._cards.smallest)

    def _given(self, task: Task) -> Amounts:
        amounts: Amounts = task.pod.shape.footprint
        if task.pod.shape.cards and (slices := slices_of(task)):
            amounts = self._with_slices(
                amounts, sum(each.memory for each in slices), sum(each.cores for each in slices)
            )
        return with_flavors(amounts, self.flavors, self._labels(task.node))

    def _with_slices(self, amounts: Amounts, memory: int, cores: int) -> Amounts:
        names = self._cards.names
        sliced = {**amounts, names.memory: memory * UNIT, names.cores: cores * UNIT}
        return {name: amount for name, amount in sliced.items() if amount}

    def _labels(self, node: str) -> Mapping[str, str]:
        load = self._nodes.loads.get(node)
        return load.node.labels if load and load.node else {}


def _memory_of(request: CardRequest, card_memory: int) -> int:
    return card_memory * request.memory_percent // 100 if request.memory_percent else request.memory or card_memory


def _only_value(shape: Shape, label: str) -> str:
    """The value of a label on every node that the pod selects, if it names just one."""
    if label in shape.node_selector:
        return shape.node_selector[label]
    values: set[str] = set()
    for term in shape.required_nodes or ():
        values.update(next((rule.values for rule in term.labels if (rule.key, rule.operator) == (label, "In")), ("",)))
    return values.pop() if len(values) == 1 else ""
