"""Manifests are drawn from the wire structs' own annotations, so a new field is covered at once."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import inspect as schema

from tephra.adapters.manifests import API_KINDS, Unreadable, decode, slim, to_manifest
from tephra.adapters.manifests.demand import CARD_RESOURCES
from tephra.events.objects import KINDS
from tephra.events.time import parse_instant

WORDS = ["a", "b", "no", "Always", "Ready", "PodScheduled", "True", "volcano.sh/preemptable"]
RESOURCES = ["cpu", "memory", "storage", "nvidia.com/gpu", *CARD_RESOURCES.values()]
QUANTITIES = ["0", "1", "2", "150m", "1.1Gi", "64Mi"]
INSTANTS = ["2025-01-02T03:04:05Z", "2025-01-02T03:04:05.250+01:00"]


def made_up(expected, random):
    match expected:
        case schema.StructType(fields=fields):
            chosen = [field for field in fields if field.required or random.random() < 0.7]
            return {field.encode_name: made_up(field.type, random) for field in chosen}
        case schema.DictType(value_type=schema.Metadata()):
            names = random.sample(RESOURCES, random.randrange(5))
            return {name: random.choice(QUANTITIES[:3] if "vgpu" in name else QUANTITIES) for name in names}
        case schema.DictType(value_type=value_type):
            return {key: made_up(value_type, random) for key in random.sample(WORDS, random.randrange(4))}
        case schema.VarTupleType(item_type=item_type):
            return [made_up(item_type, random) for _ in range(random.randrange(4))]
        case schema.UnionType(types=(first, *_)):
            return made_up(first, random)
        case schema.Metadata(extra={"parse": parse}):
            return random.choice(INSTANTS if parse is parse_instant else QUANTITIES)
        case schema.LiteralType(values=choices):
            return random.choice(choices)
    return random.choice({schema.IntType: range(4), schema.BoolType: (True, False)}.get(type(expected), WORDS))


def manifest_of(kind, random):
    manifest = made_up(schema.type_info(API_KINDS[kind].form.wire), random)
    if kind == "pod":  # Shared GPUs are never resized.
        for key in ("containerStatuses", "initContainerStatuses"):
            if "vgpu" in json.dumps(manifest.get("spec", {})):
                manifest.get("status", {}).pop(key, None)
    return manifest


@pytest.mark.parametrize("kind", KINDS)
@given(random=st.randoms(use_true_random=True))
def test_a_slim_object_comes_back_equal_from_its_manifest(kind, random):
    manifest = manifest_of(kind, random)
    original = slim(kind, manifest)
    assert decode(kind, json.dumps(manifest).encode())[0] == original
    assert slim(kind, to_manifest(original)) == original


def fields_of(value):
    for step, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, step
        if isinstance(child, dict | list):
            yield from fields_of(child)


@given(
    st.sampled_from(["pod"] * 8 + list(KINDS)),
    st.randoms(use_true_random=True),
    st.sampled_from([None, "", "?", -1, 1e99, True, [], [[]], {}, {"a": {}}]),
)
def test_any_wrong_field_is_read_or_reported_with_a_path(kind, random, junk):
    manifest = manifest_of(kind, random)
    parent, step = random.choice(list(fields_of(manifest)))
    parent[step] = junk
    try:
        assert decode(kind, json.dumps(manifest).encode())[0].kind == kind
    except Unreadable as error:
        assert error.path
