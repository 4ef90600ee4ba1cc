"""Builders for tests of the logs."""

import asyncio
import random

from tephra.events.log import LogUnavailable, Message


def messages(first, last, kind="pod", writer="a", size=0):
    """With `size`, each is filled up with bytes that do not compress."""
    return [Message(n, kind, _filled(f"{writer}{n}".encode(), size)) for n in range(first, last + 1)]


def _filled(body, size):
    return (body + b" " + random.Random(body).randbytes(size))[:size] if size else body


async def read_all(log, start=1):
    return [message async for message in log.read(start)]


async def take(iterator, count):
    async with asyncio.timeout(60):
        return [await anext(iterator) for _ in range(count)]


async def persistently(operation, *arguments):
    """Repeat an operation while the log is unavailable, as the daemon does."""
    async with asyncio.timeout(90):
        while True:
            try:
                return await operation(*arguments)
            except LogUnavailable:
                await asyncio.sleep(0.1)
