"""The cache and its log, kept in step."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Protocol, TypeVar

import structlog
from msgspec.structs import replace

from ..events.encoding import Decoder, Encoder, Head, head_of, latest_snapshot, read_entries
from ..events.events import SESSION, SNAPSHOT, WRITER, Announced, Decided, Entry
from ..events.log import DamagedLog, EventLog, Fenced, LogUnavailable, Message, UnknownFormat
from ..events.time import Millis
from ..projections.cache import Cache
from ..projections.jobs import JobRecord
from ..projections.snapshot import restore, take_snapshot

T = TypeVar("T")

SNAPSHOT_EVERY = 20_000
"""The least volume between snapshots. Folding that much takes well under a second."""
_VOLUME_PER_OBJECT = 3
"""In a large cluster snapshots are further apart, so that they stay under a quarter of the log."""
_ANNOUNCE_ATTEMPTS = 20
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0
_MESSAGES_PER_FOLD = 64


class Worker(Protocol):
    """Runs all that reads or changes the cache, one piece at a time."""

    async def __call__(self, work: Callable[[], T], /) -> T: ...


async def inline(work: Callable[[], T], /) -> T:
    return work()


class Journal:
    """A reader until `take_over`, and then the log's one writer. With no log, it keeps only the cache.

    A writer's cache runs ahead of the log between `record` and `commit`. If `commit` fails, both the
    journal and its cache are of no more use.
    """

    def __init__(
        self,
        log: EventLog | None,
        *,
        worker: Worker = inline,
        snapshot_every: int = SNAPSHOT_EVERY,
        pause: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        self.cache = Cache()
        self.worker = worker
        self.position = 0
        """The last position known to be stored."""
        self.damage: DamagedLog | None = None
        """What keeps a reader from the end of the log."""
        self.outage: LogUnavailable | None = None
        """Why the log is being waited for."""
        self.writing = False
        """Whether it has taken the log over."""
        self.snapshot_wanted = False
        """Set it to get a snapshot sooner than the volume of events asks for one."""
        self._log = log
        self._snapshot_every = snapshot_every
        self._pause = pause
        self._start = 0
        self._needs_snapshot = False
        self._decoder = Decoder()
        self._encoder = Encoder(Head())
        self._staged: list[Message] = []
        self._committing = asyncio.Lock()
        self._volume = 0
        self._earlier: Cache | None = None
        """The latest state that this process knew before the present one."""

    def succeed(self, other: "Journal") -> None:
        """If this journal has to start a new epoch, take past use from the other where that knows more."""
        self._earlier = other._latest()

    def _latest(self) -> Cache:
        return self._earlier if self._earlier and self._earlier.now > self.cache.now else self.cache

    async def catch_up(self) -> None:
        """Fold what others have appended, starting from the latest snapshot. Waits through an outage."""
        if self._log is not None:
            await self._insist(partial(self._read_to_end, self._log))

    async def take_over(self, writer: str, at: Millis, simulated: bool = False, lost: str = "") -> None:
        """Become the writer, which fences any other. `lost` says why the log's state cannot be trusted."""
        for _ in range(_ANNOUNCE_ATTEMPTS):
            await self.catch_up()
            with suppress(Fenced):
                await self._announce(writer, at, simulated, lost)
                return
        raise Fenced("another writer keeps appending")

    def record(self, entry: Entry) -> Sequence[JobRecord]:
        """Fold an entry and stage it for the next `commit`. Returns the jobs that it touched."""
        # Folding comes first, so that an entry that cannot be folded never reaches the log.
        touched = self._fold(entry)
        if self._log is not None:
            self._staged += self._encoder.encode((entry,))
        return touched

    async def commit(self) -> None:
        """Store all that was recorded, waiting through any outage. Raises `Fenced`."""
        if self._log is None or not self._staged:
            return
        async with self._committing:
            # Another task may record more while these are on their way.
            if messages := self._staged.copy():
                await self._insist(partial(self._log.append, messages))
                self.position = messages[-1].position
                del self._staged[: len(messages)]

    @property
    def recorded(self) -> int:
        """Where the log ends once all that was recorded is stored."""
        return max(self.position, self._encoder.head.position)

    @property
    def snapshot_due(self) -> bool:
        if self._log is None or not self._volume:
            return False
        return self.snapshot_wanted or (
            self._volume >= self._snapshot_every
            and self._volume >= _VOLUME_PER_OBJECT * sum(map(len, self.cache.objects.values()))
        )

    async def snapshot(self) -> None:
        await self.worker(lambda: self.record(take_snapshot(self.cache)))
        await self.commit()
        self.snapshot_wanted = False

    def _fold(self, entry: Entry) -> Sequence[JobRecord]:
        self._volume = 0 if entry.kind == SNAPSHOT else self._volume + _volume_of(entry)
        return self.cache.apply(entry)

    async def _announce(self, writer: str, at: Millis, simulated: bool, lost: str) -> None:
        head, epoch = self._decoder.head, self.cache.epoch
        if self._log is not None and self.damage:
            lost = f"the log is damaged at {self.damage}"
            head = await self._insist(partial(head_of, self._log))
            epoch = max(epoch, await self._insist(partial(_last_epoch, self._log)))
        elif head.position and self.cache.simulated != simulated:
            lost = "a simulation and a cluster share no state"
        announced = Announced(writer=writer, epoch=epoch + bool(lost), cause=lost, simulated=simulated)
        if lost and (known := self._latest()).simulated == simulated:
            announced = replace(announced, past_use=known.past_use.save_as_of(known.now))
        entry = Entry(WRITER, max(at, self.cache.now), [announced])
        # Stored before it is folded: a reader that loses this race must be able to read on.
        self._encoder = Encoder(head)
        self._staged = self._encoder.encode((entry,))
        await self.commit()
        await self.worker(partial(self._fold, entry))
        self.damage = None
        if lost:
            structlog.get_logger().warning("starting a new epoch", epoch=announced.epoch, cause=lost)
            await self.snapshot()  # The next reader starts here, past whatever was wrong.
        self.writing, self._earlier = True, None

    async def _read_to_end(self, log: EventLog) -> None:
        while True:
            first, last = await log.bounds()
            if last < self.position:
                self._start = 0  # The log was replaced.
            if self.damage or not self._start:
                start = await latest_snapshot(log) or first
                if start == self._start:
                    return
                await self.worker(partial(self._start_at, start))
            try:
                await self._read_on(log, last)
                return
            except UnknownFormat:
                raise
            except DamagedLog as damage:
                # A later snapshot may lie beyond it, as when retention has overtaken a standby.
                self.damage = damage

    def _start_at(self, start: int) -> None:
        self._earlier = self._latest()
        self.cache, self._decoder, self.damage = Cache(), Decoder(), None
        self._start, self.position, self._volume = start, start - 1, 0
        self._needs_snapshot = start > 1

    async def _read_on(self, log: EventLog, last: int) -> None:
        if self.position >= last:
            return
        batch: list[Message] = []
        async for message in log.read(self.position + 1):
            batch.append(message)
            if len(batch) == _MESSAGES_PER_FOLD:
                await self.worker(partial(self._fold_messages, batch))
                batch = []
        await self.worker(partial(self._fold_messages, batch))
        if self.position < last:
            raise DamagedLog(self.position + 1, "the message is missing, and so are all after it")

    def _fold_messages(self, messages: Sequence[Message]) -> None:
        for message in messages:
            if message.position != self.position + 1:
                raise DamagedLog(self.position + 1, "the message is missing")
            entry = self._decoder.feed(message)
            self.position = message.position
            if entry is not None and self._needs_snapshot:
                self.cache, self._needs_snapshot = opening_state(entry), False
            elif entry is not None:
                self._fold(entry)

    async def _insist(self, request: Callable[[], Awaitable[T]]) -> T:
        pause = _FIRST_PAUSE
        while True:
            try:
                result = await request()
            except LogUnavailable as outage:
                self.outage = outage
                await self._pause(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
            else:
                self.outage = None
                return result


def opening_state(entry: Entry) -> Cache:
    """The cache at the first entry read, when that is not the first ever written."""
    if entry.kind != SNAPSHOT:
        raise DamagedLog(entry.position, "the log's beginning is gone, and no snapshot stands in for it")
    return restore(entry)


def _volume_of(entry: Entry) -> int:
    """Roughly what it costs to read and fold, in events."""
    if entry.kind == SESSION and isinstance(decided := entry.events[0], Decided):
        return 1 + len(decided.commands) + len(decided.job_states)
    return 1 + len(entry.events)


async def _last_epoch(log: EventLog) -> int:
    if position := await log.last_of(WRITER):
        with suppress(DamagedLog):
            async for entry in read_entries(log, position):
                return max((event.epoch for event in entry.events if isinstance(event, Announced)), default=0)
    return 0
