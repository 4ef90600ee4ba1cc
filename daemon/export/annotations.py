"""Annotations and plugins' arguments, each of which has a small language of its own."""

import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import msgspec

from ...events import annotations as keys
from ...events.budgets import parse_budget
from ...events.cards import VENDOR, parse_register, parse_slices, split_device
from ...events.quantity import parse_amount, to_quantity
from ...events.time import parse_instant
from ...projections.disruptions import parse_window
from ..config.arguments import declaration
from ..scheduler.registry import ACTIONS, PLUGINS
from .names import BOOLEANS, UNREADABLE, Names, is_duration

T = TypeVar("T")
Rewrite = Callable[[Names, str], str]
"""Raises ValueError for a text that decisions cannot read."""

_ITEM = re.compile(r"[^,;\s](?:[^,;]*[^,;\s])?")
_SLICE = re.compile(r"([^,:;]+),[^,:;]*,")
_FIGURES = re.compile(r"[-+0-9.:\s]*")
_DECIMAL = re.compile(r"[0-9]+(\.[0-9]*)?")
_ARGUMENT_FIELDS = ("enable", "weight", "type", "utilization", "score")


def rewrite_annotations(names: Names, annotations: Mapping[str, str]) -> dict[str, str]:
    """Anonymize the known annotations, and drop the others."""
    rewritten = {}
    for key, value in annotations.items():
        try:
            if key in REWRITES:
                rewritten[key] = value and REWRITES[key](names, value)
        except (ValueError, msgspec.DecodeError):
            rewritten[key] = UNREADABLE
    return rewritten


def _kept_if(readable: Callable[[str], object]) -> Rewrite:
    return lambda _, written: written if readable(written) is not False else UNREADABLE


def _items(alias: Callable[[Names, str], str]) -> Rewrite:
    return lambda names, written: _ITEM.sub(lambda item: alias(names, item[0]), written)


def _word(names: Names, written: str) -> str:
    return names.word(written)


def _register(names: Names, written: str) -> str:
    return "".join(
        f"{names.card(card.uuid)},{card.slots},{card.memory},{names.card_model(card.model)},true,{card.mode}:"
        for card in parse_register(written)
    )


def _slices(names: Names, written: str) -> str:
    parse_slices(written)
    return _SLICE.sub(lambda record: f"{_device(names, record[1])},{VENDOR},", written.strip())


def _device(names: Names, written: str) -> str:
    uuid, instance = split_device(written)
    group, _, position = instance.rpartition("-")
    return f"{names.card(uuid)}[{names.other(group)}-{position}]" if instance else names.card(uuid)


def _hierarchy_weights(_: Names, written: str) -> str:
    weights = (each.strip() for each in written.split("/"))
    return "/".join(weight if _DECIMAL.fullmatch(weight) else "1" for weight in weights)


def _group_limits(names: Names, written: str) -> str:
    limits = msgspec.json.decode(written, type=dict[str, dict[str, str | int | float]])
    for amounts in limits.values():
        for resource, amount in amounts.items():
            parse_amount(resource, amount)
    return _json({names.value("", group): _by_resource(names, amounts) for group, amounts in limits.items()})


def _budget(names: Names, written: str) -> str:
    budget = parse_budget(written)
    hours = (f"{names.resource(name)}={to_quantity(name, amount)}" for name, amount in budget.hours.items())
    return f"{', '.join(hours)} per {budget.period}"


def _strategy_weights(names: Names, written: str) -> str:
    return _json(_by_resource(names, msgspec.json.decode(written, type=dict[str, int])))


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _by_resource(names: Names, values: Mapping[str, T]) -> dict[str, T]:
    """A pattern such as `example.com/*` gives way to the names under it."""
    patterns = sorted((key for key in values if key.endswith("*")), key=len)
    matched = {name: values[key] for key in patterns for name in names.resources_under(key[:-1])}
    # The patterns stay too, as names that match nothing, so that a section never becomes empty.
    return {names.resource(name): value for name, value in (matched | dict(values)).items()}


_DURATION = _kept_if(lambda written: written.strip().lower() == "never" or is_duration(written))
_INTEGER = _kept_if(int)
_BUDGET = _kept_if(lambda written: bool(re.fullmatch("[0-9]+%?", written)))
_ROLES = _items(lambda names, role: names.role(role))
_QUEUES = _items(lambda names, queue: names.queue(queue))
_CARDS = _items(lambda names, uuid: names.card(uuid))
_CARD_TYPES = _items(lambda names, name: names.card_type(name.upper()))

REWRITES: dict[str, Rewrite] = {
    keys.TASK_PRIORITY: _INTEGER,
    keys.PREEMPTABLE: _kept_if(BOOLEANS.__contains__),
    keys.QUEUE_GATE: _kept_if(BOOLEANS.__contains__),
    keys.MIN_AVAILABLE: _BUDGET,
    keys.MAX_UNAVAILABLE: _BUDGET,
    keys.COOLDOWN: _DURATION,
    keys.EXPECTED_RUNTIME: _DURATION,
    keys.MIN_RUNTIME: _DURATION,
    keys.SLA_WAIT: _DURATION,
    keys.SLA_WAIT_BARE: _DURATION,
    keys.REVOCABLE_ZONE: lambda names, zone: zone if zone == "*" else names.value("", zone),
    keys.STRATEGY_TYPE: _word,
    keys.STRATEGY_WEIGHT: _strategy_weights,
    keys.ROLE_AFFINITY: _ROLES,
    keys.ROLE_ANTI_AFFINITY: _ROLES,
    keys.ROLE_ORDER: _ROLES,
    keys.HIERARCHY: lambda names, path: "/".join(map(names.queue, path.split("/"))),
    keys.HIERARCHY_WEIGHTS: _hierarchy_weights,
    keys.NODEGROUP_LIMITS: _group_limits,
    keys.BUDGET: _budget,
    keys.MAINTENANCE: _kept_if(parse_window),
    keys.CARD_REGISTER: _register,
    keys.CARD_LOCK: _kept_if(parse_instant),
    keys.CARDS_ASSIGNED: _slices,
    keys.CARD_MODE: _word,
    keys.CARD_GROUP_POLICY: _word,
    keys.USE_CARD_TYPES: _CARD_TYPES,
    keys.AVOID_CARD_TYPES: _CARD_TYPES,
    keys.USE_CARDS: _CARDS,
    keys.AVOID_CARDS: _CARDS,
    "volcano.sh/devices-to-allocate": _slices,
    "volcano.sh/vgpu-node": lambda names, node: names.node(node),
    "volcano.sh/vgpu-time": _INTEGER,
    "volcano.sh/bind-time": _INTEGER,
    "volcano.sh/bind-phase": _word,
}


def rewrite_arguments(names: Names, owner: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Anonymize a plugin's or an action's arguments.

    The names that it declares stay, and what stands for a pattern's star does not.
    """
    declarer = PLUGINS.get(owner) or ACTIONS.get(owner)
    rewritten = {}
    for name, value in arguments.items():
        declared = declaration(name, declarer.defaults if declarer else {}) or "*"
        if declared.endswith("*"):
            stem, rest = declared[:-1], name[len(declared) - 1 :]
            name = stem + _starred(names, stem, rest)
        rewritten[name] = _argument(names, declared, value)
    return rewritten


def _starred(names: Names, stem: str, rest: str) -> str:
    if stem.endswith("resourceKey."):
        return names.queue(rest)
    return names.resource(rest) if stem.endswith("resources.") else names.value("", rest)


def _argument(names: Names, name: str, value: Any) -> Any:
    match value:
        case str() if name.endswith(("resources", "resourceKey", "resourceKey.*", "targetQueues")):
            return (_QUEUES if name.endswith("Queues") else _items(Names.resource))(names, value)
        case str() if name.endswith("CMNamespace"):
            return names.namespace(value)
        case str() if name.endswith("CMName"):
            return names.config_map(value)
        case str() if name in ("be_cpu", "be_mem"):
            return value
        case dict() if name.endswith("ExclusiveRules"):
            return names.labels({key: label for key, label in value.items() if isinstance(label, str)})
        case dict() if name in ("thresholds", "estimator"):
            return {key: _argument(names, key, item) for key, item in value.items()}
        case str():
            return value if value in BOOLEANS or _FIGURES.fullmatch(value) else names.word(value)
        case list():
            return [_argument(names, name, item) for item in value]
        case dict() if name in ("resources", "resourceWeight"):
            return {key: _argument(names, "", item) for key, item in _by_resource(names, value).items()}
        case dict() if name == "resourceProportion":
            split = ((*key.rpartition(".")[::2], item) for key, item in value.items())
            return {f"{names.resource(of)}.{names.resource(to)}": _argument(names, "", n) for of, to, n in split}
        case dict():
            return {_field(names, key): _argument(names, key, item) for key, item in value.items()}
    return value


def _field(names: Names, key: str) -> str:
    known = key in _ARGUMENT_FIELDS or key in ("resources", "resourceWeight", "resourceProportion")
    return key if known else names.word(key)
