import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tephra.events.commands import Bind
from tephra.events.encoding import Decoder, Encoder, Head
from tephra.events.events import Announced, Changed, Decided, Deleted, Entry, Snapshot
from tephra.events.log import MAX_MESSAGE_BYTES, DamagedLog, Message, UnknownFormat
from tephra.events.pods import Pod, Shape, interned

SMALL = interned(Shape(requests={"cpu": 1000}, images=("small-image",)))
LARGE = interned(Shape(requests={"cpu": 8000}, images=("large-image",)))


def pod(number, shape=SMALL, **fields):
    return Changed(Pod(name=f"p{number}", uid=f"u{number}", namespace="ns", shape=shape, **fields))


def binds(count):
    return Decided(engine="1", commands=tuple(Bind(uid=f"u{n}", pod=f"ns/p{n}", node="a") for n in range(count)))


STORY = [
    Entry("writer", 1, [Announced(writer="a")]),
    Entry("pod", 2, [pod(1), Deleted("pod", "ns/p0", "u0"), pod(2, LARGE), pod(3)]),
    Entry("session", 3, [binds(2)]),
    Entry("outcome", 4, []),
]


def encode(entries):
    return Encoder(Head()).encode(entries)


def decode(messages):
    decoder = Decoder()
    return [replace(entry, position=0) for entry in map(decoder.feed, messages) if entry]


def damage_in(messages):
    with pytest.raises(DamagedLog) as raised:
        decode(messages)
    return raised.value


def rewritten(message, **fields):
    """The message with other content and a hash to match, made as the documentation says."""
    content = json.loads(message.body) | fields
    del content["hash"]
    rest = json.dumps(content).encode()[1:]
    return replace(message, body=b'{"hash":"%s",%s' % (hashlib.sha256(rest).hexdigest().encode(), rest))


def test_entries_come_back_as_written_and_both_ends_agree_on_the_head():
    encoder, decoder = Encoder(Head()), Decoder()
    entries = [decoder.feed(message) for message in encoder.encode(STORY)]
    assert entries == [replace(entry, position=n) for n, entry in enumerate(STORY, 1)]
    assert decoder.head == encoder.head


def test_bytes_do_not_depend_on_how_entries_are_grouped():
    encoder = Encoder(Head())
    assert [message for entry in STORY for message in encoder.encode([entry])] == encode(STORY)


def test_a_shape_is_stored_once_and_comes_back_shared():
    (message,) = encode([Entry("pod", 0, [pod(n) for n in range(100)])])
    assert message.body.count(b"small-image") == 1
    assert all(event.object.shape is SMALL for event in decode([message])[0].events)


def test_mappings_keep_their_order():
    (entry,) = decode(encode([Entry("pod", 0, [pod(1, labels={"z": "1", "a": "2"})])]))
    assert list(entry.events[0].object.labels) == ["z", "a"]


@pytest.mark.parametrize(
    "events",
    [
        [Snapshot(), *(pod(n, labels={"pad": "x" * 900}) for n in range(2500))],
        [binds(20_000)],
        [pod(0), *(pod(n, annotations={"a": '🌋"\\\n\x00' * 90_000}) for n in (1, 2)), pod(3)],
        [pod(0, annotations={"a": "🌋" * 300_000})],
    ],
    ids=["many events", "huge decision", "huge objects among others", "widest characters"],
)
def test_a_large_entry_spans_messages_that_are_each_json(events):
    entry = Entry("snapshot", 5, events)
    messages = encode([entry])
    assert len(messages) > 1
    assert all(len(message.body) <= MAX_MESSAGE_BYTES for message in messages)
    assert all(json.loads(message.body)["kind"] == "snapshot" for message in messages)
    assert decode(messages[:-1]) == []
    assert decode(messages) == [entry]
    assert damage_in(messages[1:]).position == 2


@pytest.mark.parametrize("events", [[binds(20_000)], [pod(n) for n in range(1500)]])
def test_an_entry_whose_writer_died_is_passed_over(events):
    begun = encode([Entry("session", 0, events)])[0]
    successor = Encoder(Head(1, json.loads(begun.body)["hash"]))
    assert decode([begun, *successor.encode(STORY)]) == STORY


def test_decoding_may_begin_at_any_entry():
    assert decode(encode(STORY)[2:]) == STORY[2:]


def test_unknown_fields_are_ignored():
    (message,) = encode(STORY[:1])
    data = {"events": [{"event": "announced", "writer": "a", "mood": "calm"}], "index": []}
    assert decode([rewritten(message, signature="x", data=data)]) == STORY[:1]


@pytest.mark.parametrize("fields", [{}, {"at": "noon"}])
def test_an_unknown_format_is_refused_by_name(fields):
    damage = damage_in([rewritten(encode(STORY)[0], format=2, **fields)])
    assert isinstance(damage, UnknownFormat)
    assert "format 2" in damage.cause


def test_a_message_rewritten_with_its_own_hash_breaks_the_chain():
    messages = encode(STORY)
    messages[1] = rewritten(messages[1], at=99)
    assert damage_in(messages).position == 3


@pytest.mark.parametrize("moved", [{"kind": "node"}, {"position": 7}])
def test_a_misfiled_message_is_damage(moved):
    message = replace(encode(STORY)[0], **moved)
    assert damage_in([message]).position == message.position


@pytest.mark.parametrize("lost", [2, 3])
def test_a_gap_is_reported_where_it_begins(lost):
    assert damage_in([message for message in encode(STORY) if message.position != lost]).position == lost


def test_every_changed_byte_is_found():
    messages = encode(STORY)
    for index, message in enumerate(messages):
        for offset in range(len(message.body)):
            body = bytearray(message.body)
            body[offset] ^= 1
            damage = damage_in([*messages[:index], replace(message, body=bytes(body))])
            assert (type(damage), damage.position) == (DamagedLog, message.position)


@given(st.integers(0, 3), st.integers(0, 600), st.integers(0, 600), st.binary())
def test_any_splice_is_damage_at_its_position(index, start, length, inserted):
    messages = encode(STORY)
    body = messages[index].body
    spliced = body[:start] + inserted + body[start + length :]
    messages[index] = Message(index + 1, messages[index].kind, spliced if spliced != body else b"")
    assert damage_in(messages).position == index + 1


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 5) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["event", "requests"]), inner),
    max_leaves=6,
)


@given(st.sampled_from(["events", "shapes", "shape_of", "data", "text", "part", "more", "at"]), JSON)
def test_nonsense_under_a_valid_hash_is_read_or_reported(field, value):
    message = encode(STORY)[1]
    data = json.loads(message.body)["data"]
    changed = rewritten(message, **({"data": data | {field: value}} if field in data else {field: value}))
    decoder = Decoder()
    try:
        decoder.feed(changed)
    except DamagedLog as damage:
        assert damage.position == 2
    else:
        assert decoder.head.position == 2
