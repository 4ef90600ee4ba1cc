"""Reading the nodes' load from the custom metrics API, which prometheus-adapter serves."""

import msgspec

from ...events.quantity import parse_thousandths
from .api import Api, Refused

GROUP = "custom.metrics.k8s.io"
NODE_METRICS = ("node_cpu_usage_avg", "node_memory_usage_avg")


class _Described(msgspec.Struct):
    name: str


class _Value(msgspec.Struct, rename="camel"):
    described_object: _Described
    value: str


class _Values(msgspec.Struct):
    items: list[_Value] | None = None


async def read_percent(api: Api, metric: str) -> dict[str, float]:
    """Return a metric that is a fraction, as percent by node. Raises `Retry` or `Refused`."""
    reply = await api.get(f"/apis/{GROUP}/v1beta1/nodes/*/{metric}")
    try:
        items = msgspec.json.decode(reply.accepted(), type=_Values).items or ()
        return {each.described_object.name: parse_thousandths(each.value) / 10 for each in items}
    except (msgspec.DecodeError, ValueError) as error:
        raise Refused(f"the reply is not a list of metric values: {error}") from None
