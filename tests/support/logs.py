"""Builders for tests of the logs."""

import asyncio

from tephra.events.log import LogUnavailable, Message


def messages(first, last, kind="pod", writer="a", size=0):
    return [Message(n, kind, f"{writer}{n}".encode().ljust(size)) for n in range(first, last + 1)]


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
