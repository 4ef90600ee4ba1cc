"""The file's `metrics` section, which says where the usage plugin's samples come from."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

from ...adapters.manifests import as_bool, as_text
from ...events.errors import suggest
from ...events.policy import SAMPLE_INTERVAL
from ...events.time import SECOND, Millis, parse_duration
from .remarks import Setting

PROMETHEUS = "prometheus"
CUSTOM_METRICS = "prometheus_adaptor"
_ELASTICSEARCH = "elasticsearch"
_TYPES = (PROMETHEUS, CUSTOM_METRICS, _ELASTICSEARCH)
_SKIP_VERIFY = "tls.insecureSkipVerify"
_KEYS = (
    *("type", "address", "interval", _SKIP_VERIFY, "tls"),
    *(f"{_ELASTICSEARCH}.{key}" for key in ("index", "hostnameFieldName", "username", "password")),
)


@dataclass(frozen=True)
class MetricsSource:
    """It is no part of the policy, since an address may hold a password and the policy is logged."""

    type: str
    address: str = field(default="", repr=False)
    verify: bool = True


def read_source(section: Setting) -> MetricsSource | None:
    section.expect_only(_KEYS)
    if not section["type"].value:
        return None
    kind = section["type"].read(as_text)
    if kind not in _TYPES:
        raise section["type"].error(f"unknown type of metrics {kind}{suggest(kind, _TYPES)}")
    if kind == _ELASTICSEARCH:
        section["type"].lacks("Elasticsearch as a source of metrics")
        return None
    if kind == CUSTOM_METRICS:
        return MetricsSource(kind)
    if section["address"].value is None:
        raise section["type"].error("Prometheus needs an address, such as http://prometheus.monitoring:9090")
    switches = (section[_SKIP_VERIFY], section["tls"]["insecureSkipVerify"])
    unverified = any(each.read(as_bool) for each in switches if each.value is not None)
    return MetricsSource(kind, section["address"].read(_as_address), verify=not unverified)


def read_interval(section: Setting) -> Millis:
    return SAMPLE_INTERVAL if section["interval"].value is None else section["interval"].read(_as_interval)


def _as_address(value: object) -> str:
    address = as_text(value).strip()
    parts = urlsplit(address)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("write it like http://prometheus.monitoring:9090")
    return address


def _as_interval(value: object) -> Millis:
    if (interval := parse_duration(as_text(value))) < SECOND:
        raise ValueError("it must be at least 1s")
    return interval
