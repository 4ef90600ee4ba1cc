"""Reading the nodes' load from a Prometheus that scrapes node-exporter."""

import aiohttp
import msgspec

from ..events.errors import BadInput

_QUERIES = (
    '100 * avg_over_time((1 - avg by (instance) (rate(node_cpu_seconds_total{mode="idle"}[5m])))[10m:30s])',
    "100 * avg_over_time((1 - node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes)[10m:30s])",
)


class _Series(msgspec.Struct):
    metric: dict[str, str]
    value: tuple[float, str]


class _Vector(msgspec.Struct):
    result: list[_Series]


class _Reply(msgspec.Struct):
    data: _Vector


async def read_node_load(address: str, *, verify: bool) -> list[dict[str, float]]:
    """Return the percent of cpu and of memory in use, each by `instance`, as means over 10 minutes.

    Raises `BadInput`.
    """
    async with aiohttp.ClientSession(raise_for_status=True) as client:
        return [await _ask(client, f"{address.rstrip('/')}/api/v1/query", query, verify) for query in _QUERIES]


async def _ask(client: aiohttp.ClientSession, url: str, query: str, verify: bool) -> dict[str, float]:
    try:
        async with client.get(url, params={"query": query}, ssl=verify) as response:
            reply = msgspec.json.decode(await response.read(), type=_Reply)
        return {series.metric.get("instance", ""): float(series.value[1]) for series in reply.data.result}
    except aiohttp.ClientResponseError as error:
        raise BadInput(f"Prometheus answered HTTP {error.status}") from None
    except aiohttp.InvalidURL:  # Its text would quote any password.
        raise BadInput("cannot ask Prometheus: its address is not a URL") from None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise BadInput(f"cannot ask Prometheus: {error}") from None
    except (msgspec.DecodeError, ValueError):
        raise BadInput("the answer is not that of a Prometheus") from None
