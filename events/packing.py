"""A batch of events as JSON, in which pods refer to their shapes by index."""

from collections.abc import Sequence
from functools import lru_cache

import msgspec
from msgspec.structs import force_setattr, replace

from .events import Changed, Event
from .pods import NO_SHAPE, Pod, Shape, interned


class _Batch(msgspec.Struct, omit_defaults=True, gc=False):
    events: list[Event]
    shapes: list[msgspec.Raw] = []
    shape_of: list[int | None] = []
    """For each event with a pod, an index into `shapes`. Kept apart, so the events decode in one call."""


# Mappings keep their order, so that a replay meets them as the recorded run did.
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(_Batch).decode
# A shape is shared with whichever equal one came first, so its order means nothing.
_encode_shape = msgspec.json.Encoder(order="deterministic").encode


def pack(events: Sequence[Event]) -> bytes:
    batch = _Batch([])
    indexes: dict[str, int] = {}
    for event in events:
        index = None
        if type(event) is Changed and type(pod := event.object) is Pod:
            index = indexes.get(pod.shape.key)
            if index is None:
                index = indexes[pod.shape.key] = len(indexes)
                batch.shapes.append(msgspec.Raw(_encode_shape(pod.shape)))
            event = Changed(replace(pod, shape=NO_SHAPE))
        batch.events.append(event)
        batch.shape_of.append(index)
    return _encode(batch if indexes else _Batch(batch.events))


def unpack(data: msgspec.Raw | str) -> list[Event]:
    """Raises `msgspec.DecodeError` for what `pack` cannot have written."""
    batch = _decode(data)
    if not batch.shapes:
        return batch.events
    if len(batch.shape_of) != len(batch.events):
        raise msgspec.DecodeError("`shape_of` and `events` differ in length")
    shapes = [_shape(bytes(raw)) for raw in batch.shapes]
    for event, index in zip(batch.events, batch.shape_of, strict=True):
        if index is None:
            continue
        if type(event) is not Changed or type(event.object) is not Pod or not 0 <= index < len(shapes):
            raise msgspec.DecodeError("`shape_of` does not join a pod to a shape")
        # Nobody else has seen this pod yet.
        force_setattr(event.object, "shape", shapes[index])
    return batch.events


@lru_cache(maxsize=4096)
def _shape(data: bytes) -> Shape:
    return interned(msgspec.json.decode(data, type=Shape))
