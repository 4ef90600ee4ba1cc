import asyncio
import shutil
import sqlite3
import sys
from contextlib import closing

import pytest

from tephra.adapters.logs import open_log
from tephra.adapters.logs.sqlite_file import _SCHEMA
from tephra.events.encoding import Encoder, Head, read_entries
from tephra.events.errors import BadInput
from tephra.events.events import Entry, Listed
from tephra.events.log import DamagedLog, LogUnavailable
from tests.support.logs import messages, read_all, take

WRITER_THAT_DIES = """
import asyncio, os, sys
from tephra.adapters.logs import open_log
from tephra.events.log import Message

async def main():
    async with open_log(sys.argv[1], "write") as log:
        for n in range(2, 101):
            await log.append([Message(n, "pod", b"a%d" % n)])
        os._exit(0)

asyncio.run(main())
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a log?#%.db"


def files_beside(path):
    return {file.name: file.read_bytes() for file in path.parent.iterdir()}


def edit(path, statement):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(statement)


async def write(path, written):
    async with open_log(path, "create") as log:
        await log.append(written)


async def refusal(path, mode):
    with pytest.raises(BadInput) as raised:
        async with open_log(path, mode):
            pass
    assert raised.value.place == str(path)
    return raised.value.cause


async def test_a_closed_log_is_one_file_that_reading_leaves_alone(path):
    await write(path, messages(1, 3))
    before = files_beside(path)
    async with open_log(path, "read") as log:
        assert await read_all(log) == messages(1, 3)
    assert list(before) == [path.name]
    assert files_beside(path) == before


async def test_the_file_is_whole_even_if_a_reader_outlasts_the_writer(path):
    await write(path, messages(1, 1))
    async with open_log(path, "read") as reader:
        async with open_log(path, "write") as writer:
            await writer.append(messages(2, 3))
            assert await reader.bounds() == (1, 3)
        copy = shutil.copy(path, path.with_name("copy.db"))
    async with open_log(copy, "read") as log:
        assert await read_all(log) == messages(1, 3)


async def test_another_process_is_followed_and_its_crash_loses_nothing(path):
    await write(path, messages(1, 1))
    async with open_log(path, "read") as log:
        writer = await asyncio.create_subprocess_exec(sys.executable, "-c", WRITER_THAT_DIES, path)
        assert await take(log.read(1, follow=True), 100) == messages(1, 100)
        assert await writer.wait() == 0
    async with open_log(path, "write") as log:
        await log.append(messages(101, 101))
        assert await read_all(log) == messages(1, 101)


@pytest.mark.parametrize("mode", ["read", "write", "create"])
@pytest.mark.parametrize("content", ["text", "one byte", "another database", "one in WAL mode"])
async def test_a_file_that_is_no_log_is_left_untouched(path, mode, content):
    if content == "another database":
        edit(path, "CREATE TABLE messages (text)")
    elif content == "one in WAL mode":
        edit(path, "PRAGMA journal_mode = WAL; CREATE TABLE messages (text)")
    else:
        path.write_text("kind: Pod\n" * 99 if content == "text" else "\n")
    before = files_beside(path)
    assert ("already exists" if mode == "create" else "not a Tephra log") in await refusal(path, mode)
    assert files_beside(path) == before


async def test_a_log_whose_mark_is_still_in_its_wal_is_read(path):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(f"PRAGMA journal_mode = WAL; {_SCHEMA}")
        async with open_log(path, "read") as log:
            assert await log.bounds() == (1, 0)


async def test_a_second_opening_does_not_cost_the_writer_its_locks(path):
    async with open_log(path, "write") as writer:
        await writer.append(messages(1, 1))
        async with open_log(path, "read"):
            pass
        # Whoever takes itself for the last user of a database removes its WAL.
        script = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('PRAGMA user_version'); db.close()"
        other = await asyncio.create_subprocess_exec(sys.executable, "-c", script, path)
        assert await other.wait() == 0
        assert f"{path.name}-wal" in (file.name for file in path.parent.iterdir())


async def test_a_path_that_cannot_hold_a_log_says_why(path):
    assert "ordinary file" in await refusal(path.parent, "write")
    assert "no folder" in await refusal(path / "log.db", "create")
    assert "no such file" in await refusal(path, "read")
    assert files_beside(path) == {}


@pytest.mark.parametrize(("name", "cause"), [("-", "standard input"), ("", "name is empty")])
async def test_a_name_that_is_no_file_is_refused(name, cause):
    with pytest.raises(BadInput, match=cause):
        async with open_log(name, "write"):
            pass


async def test_a_newer_layout_is_refused(path):
    await write(path, messages(1, 1))
    edit(path, "PRAGMA user_version = 3")
    assert "layout 3 is unknown" in await refusal(path, "write")


@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM messages",
        "UPDATE messages SET body = replace(body, 'listed', 'Listed')",
        "UPDATE messages SET body = 7",
        "UPDATE messages SET kind = x'ff'",
    ],
)
async def test_an_edited_row_is_reported_by_position(path, change):
    await write(path, Encoder(Head()).encode([Entry("pod", 0, [Listed("pod")])] * 5))
    edit(path, f"{change} WHERE position = 3")
    async with open_log(path, "read") as log:
        with pytest.raises(DamagedLog, match="position 3"):
            await take(read_entries(log), 5)


async def test_a_ruined_page_is_reported_after_all_that_precedes_it(path):
    await write(path, messages(1, 40, size=3000))
    data = bytearray(path.read_bytes())
    page = data.index(b"a20 ") // 4096 * 4096
    data[page : page + 4096] = bytes(4096)
    path.write_bytes(data)
    async with open_log(path, "read") as log:
        reading = log.read(1)
        intact = await take(reading, 18)
        with pytest.raises(DamagedLog) as raised:
            await take(reading, 2)
    assert intact == messages(1, 18, size=3000)
    assert raised.value.position in (19, 20)


async def test_writing_resumes_when_a_full_disk_has_room_again(path):
    async with open_log(path, "write") as log:
        await log.append(messages(1, 2))
        await log._db.execute_fetchall("PRAGMA max_page_count = 20")
        large = messages(3, 9, size=50_000)
        with pytest.raises(LogUnavailable, match="full"):
            await log.append(large)
        assert await log.bounds() == (1, 2)
        await log._db.execute_fetchall("PRAGMA max_page_count = 1000")
        await log.append(large)
        assert await read_all(log, 3) == large


async def test_a_writer_keeps_a_file_that_was_cut_short_and_begins_anew(path):
    for number in (1, 2):
        async with open_log(path, "write") as log:
            await log.append(messages(1, 40, size=3000))
        remains = path.read_bytes()[:50_000]
        path.write_bytes(remains)
        assert "cut short" in await refusal(path, "read")

        async with open_log(path, "write") as log:
            assert await log.bounds() == (1, 0)
        assert files_beside(path)[f"{path.name}.damaged-{number}"] == remains


async def test_another_programs_ruined_database_is_not_set_aside(path):
    edit(path, "CREATE TABLE t (x); INSERT INTO t VALUES (zeroblob(99999))")
    path.write_bytes(path.read_bytes()[:50_000])
    assert "cut short" in await refusal(path, "write")
    assert list(files_beside(path)) == [path.name]
