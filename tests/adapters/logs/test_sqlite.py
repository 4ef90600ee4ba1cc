import asyncio
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tephra.adapters.logs import open_log
from tephra.adapters.logs.sqlite_file import _SCHEMA
from tephra.events.encoding import Encoder, Head, read_entries
from tephra.events.errors import BadInput
from tephra.events.events import Deleted, Entry, Listed
from tephra.events.log import DamagedLog, LogFull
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

WRITER_THAT_FILLS_THE_DISK = """
import asyncio, contextlib, os, sys
from tephra.adapters.logs import open_log
from tephra.events.log import LogFull, Message

async def main():
    async with open_log(sys.argv[1] + "/log.db", "write") as log:
        _, last = await log.bounds()
        await log.drop_before(last - 10)
        with contextlib.suppress(LogFull):
            for position in range(last + 1, last + 200):
                await log.append([Message(position, "pod", os.urandom(100_000))])
        with contextlib.suppress(OSError), open(sys.argv[1] + "/other", "ab", buffering=0) as other:
            while True:
                other.write(bytes(65536))
        with contextlib.suppress(LogFull):
            for position in range(position + 1, position + 200):
                await log.append([Message(position, "pod", os.urandom(100_000))])
        print(position - last, flush=True)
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
        with pytest.raises(LogFull):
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


def history(count):
    """Small messages of several kinds, as a daemon writes them."""
    entries = [
        Entry(
            "node" if number % 700 == 0 else "pod",
            number,
            [Deleted("pod", f"ml/train-{number}-{n}", f"uid-{n}") for n in range(8)],
        )
        for number in range(1, count + 1)
    ]
    return Encoder(Head()).encode(entries)


async def test_old_messages_are_compressed_and_are_still_read_found_and_dropped_one_by_one(path):
    written = history(3000)
    await write(path, written)
    assert path.stat().st_size < sum(len(message.body) for message in written) / 4

    async with open_log(path, "write") as log:
        assert await read_all(log) == written
        assert [await log.last_of("node", before) for before in (None, 2800, 1401, 700)] == [2800, 2100, 1400, None]
        await log.append(written[1000:])  # A repeat is recognized within a block too.
        await log.drop_before(1401)
        assert await log.bounds() == (1401, 3000)
        assert await read_all(log) == written[1400:]
        assert await log.last_of("node", 2100) is None


async def test_a_follower_misses_nothing_while_the_writer_compresses(path):
    written = history(2000)
    await write(path, written[:1])
    async with open_log(path, "read") as reader, open_log(path, "write") as writer:
        following = asyncio.create_task(take(reader.read(1, follow=True), len(written)))
        for start in range(1, len(written), 50):
            await writer.append(written[start : start + 50])
        assert await following == written
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("SELECT count(*) FROM blocks").fetchone() > (0,)


async def test_a_damaged_block_is_reported_at_its_first_position(path):
    await write(path, history(1000))
    with closing(sqlite3.connect(path)) as db, db:
        (first,) = db.execute("SELECT first FROM blocks ORDER BY last LIMIT 1, 1").fetchone()
        db.execute("UPDATE blocks SET body = substr(body, 1, 500) WHERE first = ?", (first,))
    async with open_log(path, "read") as log:
        with pytest.raises(DamagedLog, match=f"position {first}: the compressed block"):
            await take(read_entries(log), 1000)


async def test_an_old_sqlite_is_refused_by_name(path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    assert "needs SQLite 3.35 or later, and this Python has 3.31.1" in await refusal(path, "write")
    assert files_beside(path) == {}


def test_history_can_be_dropped_from_a_disk_with_no_byte_free(tmp_path):
    """The writer dies on a full file system of its own, and the next one drops history and writes on."""
    on_a_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    mount = 'mount -t tmpfs -o size=64m none "$0"'
    if not shutil.which("unshare") or subprocess.run([*on_a_small_disk, mount, tmp_path]).returncode:
        pytest.skip("NOT TESTED: this machine lets no process mount a file system of its own")
    twice = f'{mount}; "$1" -c "$2" "$0"; "$1" -c "$2" "$0"'
    done = subprocess.run(
        [*on_a_small_disk, twice, tmp_path, sys.executable, WRITER_THAT_FILLS_THE_DISK], capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
    before, after = map(int, done.stdout.split())
    assert 200 <= before < 398
    assert after >= 200
