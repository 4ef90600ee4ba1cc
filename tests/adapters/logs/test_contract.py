"""What every log promises, whatever stores it."""

import asyncio

import pytest

from tephra.adapters.logs import MemoryLog, open_log
from tephra.events.encoding import Encoder, Head, head_of, latest_snapshot, read_entries
from tephra.events.errors import BadInput
from tephra.events.events import Announced, Entry, Listed, Snapshot
from tephra.events.log import MAX_MESSAGE_BYTES, DamagedLog, Fenced, Message, Overtaken
from tests.support.logs import messages, read_all, take


def address_of(store, request, tmp_path):
    return request.getfixturevalue("nats_server").address() if store == "jetstream" else tmp_path / "log.db"


@pytest.fixture(params=["sqlite", "jetstream"])
def address(request, tmp_path):
    return address_of(request.param, request, tmp_path)


@pytest.fixture(params=["memory", "sqlite", "buffered", "jetstream"])
async def log(request, tmp_path):
    if request.param == "memory":
        yield MemoryLog()
        return
    address = address_of(request.param, request, tmp_path)
    async with open_log(address, "create", durable=request.param != "buffered") as opened:
        yield opened


async def test_a_new_log_is_empty(log):
    await log.append([])
    await log.drop_before(5)
    assert await log.bounds() == (1, 0)
    assert await read_all(log) == []
    assert await log.last_of("pod") is None
    assert await head_of(log) == Head()
    assert await latest_snapshot(log) is None


async def test_messages_come_back_in_order_from_any_position(log):
    written = [*messages(1, 1100), Message(1101, "node", bytes(range(256)) * (MAX_MESSAGE_BYTES // 256))]
    await log.append(written[:2])
    await log.append(written[2:])
    assert await log.bounds() == (1, 1101)
    assert await read_all(log) == written
    assert await read_all(log, 1099) == written[-3:]
    assert await read_all(log, 1102) == []


@pytest.mark.parametrize(("first", "last"), [(1, 1), (3, 5), (5, 6)])
async def test_an_append_out_of_turn_is_refused_whole(log, first, last):
    await log.append(messages(1, 3))
    with pytest.raises(Fenced):
        await log.append(messages(first, last, writer="b"))
    assert await read_all(log) == messages(1, 3)


@pytest.mark.parametrize("stored", [2, 70, 80])
async def test_an_append_may_be_repeated_however_much_of_it_was_stored(log, stored):
    await log.append(messages(1, stored))
    await log.append(messages(1, 80))
    assert await read_all(log) == messages(1, 80)


async def test_a_repeat_is_fenced_when_a_rival_has_continued_it(log):
    await log.append([*messages(1, 2), *messages(3, 3, writer="b")])
    with pytest.raises(Fenced):
        await log.append(messages(1, 4))
    assert await log.bounds() == (1, 3)


async def test_what_no_log_may_hold_is_refused(log):
    with pytest.raises(ValueError, match="stands where 2 should"):
        await log.append([*messages(1, 1), *messages(3, 3)])
    with pytest.raises(ValueError, match="bytes"):
        await log.append(messages(1, 1, size=MAX_MESSAGE_BYTES + 1))
    with pytest.raises(DamagedLog, match="no kind"):
        await log.append(messages(1, 1, kind="pod.> x"))
    assert await log.bounds() == (1, 0)


@pytest.mark.parametrize("base", [0, 500])
async def test_the_last_of_a_kind_is_found_below_any_position(log, base):
    nodes = [base + n for n in (2, 3, 11, 17)]
    await log.append([Message(n, "node" if n in nodes else "pod", b"x") for n in range(base + 1, base + 21)])
    assert await log.last_of("node") == nodes[-1]
    assert await log.last_of("queue") is None
    for before in range(base, base + 23):
        assert await log.last_of("node", before) == max((n for n in nodes if n < before), default=None)


@pytest.mark.parametrize("base", [0, 500])
async def test_dropping_frees_room_and_keeps_the_fence(log, base):
    written = messages(base + 1, base + 10, size=100_000)
    await log.append(written)
    assert await log.size() >= 1_000_000
    await log.drop_before(base + 1)
    assert await read_all(log) == written
    await log.drop_before(base + 8)
    assert await read_all(log) == written[7:]
    assert await log.size() < 400_000
    assert await log.last_of("pod", base + 8) is None
    await log.drop_before(base + 99)
    assert await log.bounds() == (base + 10, base + 10)
    with pytest.raises(Fenced):
        await log.append(messages(1, 1))
    await log.append(messages(base + 11, base + 11))


async def test_only_a_snapshot_stored_to_its_end_counts(log):
    snapshot = Entry("snapshot", 1, [Snapshot(), *[Listed("pod")] * 2500])
    encoder = Encoder(Head())
    await log.append(encoder.encode([Entry("writer", 0, [Announced(writer="a")]), snapshot, snapshot]))
    await log.append(encoder.encode([snapshot])[:-1])
    await log.append(Encoder(await head_of(log)).encode([Entry("writer", 2, [Announced(writer="b")])]))

    assert await latest_snapshot(log) == 5
    assert await latest_snapshot(log, before=7) == 2
    assert await latest_snapshot(log, before=4) is None
    assert [entry.position async for entry in read_entries(log)] == [1, 4, 7, 10]
    await log.drop_before(5)
    assert [entry.kind async for entry in read_entries(log)] == ["snapshot", "writer"]
    with pytest.raises(Overtaken, match="position 2: retention dropped positions 2 to 4"):
        await anext(read_entries(log, 2))


async def test_a_new_epoch_can_be_read_after_a_damaged_tail(log):
    await log.append([*Encoder(Head()).encode([Entry("snapshot", 0, [Snapshot()])]), Message(2, "snapshot", b"{")])
    assert await latest_snapshot(log) == 1
    epoch = [Entry("writer", 1, [Announced(writer="b", epoch=2)]), Entry("snapshot", 1, [Snapshot(epoch=2)])]
    await log.append(Encoder(await head_of(log)).encode(epoch))

    with pytest.raises(DamagedLog, match="position 2"):
        await take(read_entries(log), 2)
    assert await latest_snapshot(log) == 4
    assert [entry.events[0].epoch async for entry in read_entries(log, 3)] == [2, 2]


async def test_of_two_racing_writers_one_wins(address):
    async with open_log(address, "write") as a, open_log(address, "write") as b:
        for first in range(1, 60, 3):
            offers = [messages(first, first + 2, writer=writer) for writer in "ab"]
            results = await asyncio.gather(a.append(offers[0]), b.append(offers[1]), return_exceptions=True)
            assert {type(result) for result in results} == {type(None), Fenced}
            assert await read_all(a, first) == offers[results.index(None)]


async def test_a_follower_sees_what_is_appended_later(address):
    async with open_log(address, "create") as writer, open_log(address, "read") as reader:
        following = asyncio.create_task(take(reader.read(1, follow=True), 3))
        await asyncio.sleep(0.05)
        await writer.append(messages(41, 43))
        assert await following == messages(41, 43)


async def test_modes_guard_what_is_there(address):
    with pytest.raises(BadInput, match="no such"):
        async with open_log(address, "read"):
            pass
    async with open_log(address, "write", durable=False) as log:
        with pytest.raises(Fenced):
            await log.append(messages(5, 5))
        await log.append(messages(1, 1))
        await log.append(messages(2, 2))
    with pytest.raises(BadInput, match="already exists"):
        async with open_log(address, "create"):
            pass
    async with open_log(address, "write") as log:
        await log.append(messages(3, 3))
    async with open_log(address, "read") as log:
        with pytest.raises(RuntimeError, match="for reading"):
            await log.append(messages(4, 4))
        with pytest.raises(RuntimeError, match="for reading"):
            await log.drop_before(2)
        assert await read_all(log) == messages(1, 3)


@pytest.mark.parametrize("first", [1, 7_000_000_000])
async def test_a_log_copies_between_the_stores_unchanged(nats_server, tmp_path, first):
    original = Encoder(Head(first - 1)).encode([Entry("pod", at, [Listed("pod")]) for at in range(5)])
    carried = original
    for address in (tmp_path / "a.db", nats_server.address(), tmp_path / "b.db"):
        async with open_log(address, "create") as copy:
            await copy.append(carried[:-1])
        async with open_log(address, "write") as copy:
            await copy.append(carried[-1:])
        async with open_log(address, "read") as copy:
            carried = await read_all(copy)
            assert [entry.at async for entry in read_entries(copy)] == [0, 1, 2, 3, 4]
    assert carried == original
