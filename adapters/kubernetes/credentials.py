"""Turning a profile into TLS settings and headers, and keeping them fresh.

kubernetes-asyncio's loader is not used for this because it ignores a kubeconfig's impersonation, and keeps a credential
plugin's token until it expires even if the API server has refused it.
"""

import asyncio
import base64
import ipaddress
import math
import os
import ssl
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self
from urllib.parse import quote

import anyio
import structlog
from yarl import URL

from ...events.errors import BadInput
from .auth_plugins import Identity, ask_auth_provider, run_exec_plugin
from .kubeconfig import Profile, User, find_profile, read_file, read_material

log = structlog.get_logger()

_LONGEST_SLEEP = 60.0
_LEAST_INTERVAL = 1.0
_RENEWAL_TIMEOUT = 300.0
"""The first login may take as long as its user does. A plugin that hangs later must not stop renewals for good."""


@dataclass(frozen=True, repr=False)
class Access:
    """All that a request needs. `server` has no user name, password or trailing slash."""

    server: str
    tls: ssl.SSLContext
    tls_name: str | None
    proxy: URL | None
    headers: tuple[tuple[str, str], ...]
    renew_at: float


class Credentials:
    """Holds the current `Access`, and renews it when it is due or the API server refuses it.

    Renewals stay with the context and server that were first found, whatever kubectl is switched to later.
    """

    def __init__(self, kubeconfig: str | None, context: str, master: str | None, access: Access) -> None:
        self.access = access
        self._source = (kubeconfig, master, context)
        self._renewing = asyncio.Lock()
        self._tried_at = -math.inf

    @classmethod
    async def load(cls, kubeconfig: str | None, master: str | None) -> Self:
        profile = find_profile(kubeconfig, master)
        return cls(kubeconfig, profile.context, master, await _access(profile))

    async def renew(self, stale: Access) -> None:
        """Load afresh, once for all the requests that were turned away together."""
        async with self._renewing:
            if self.access is not stale or time.monotonic() < self._tried_at + _LEAST_INTERVAL:
                return
            try:
                with anyio.fail_after(_RENEWAL_TIMEOUT):
                    fresh = await _access(find_profile(*self._source))
                if fresh.server != stale.server:
                    raise BadInput(f"the kubeconfig now names another server, {fresh.server}")
                self.access = fresh
            except (BadInput, TimeoutError) as error:
                log.warning("credentials not renewed", cause=str(error) or "the credential plugin did not finish")
            self._tried_at = time.monotonic()

    async def keep_fresh(self) -> None:
        while True:
            access = self.access
            await asyncio.sleep(min(max(access.renew_at - time.monotonic(), _LEAST_INTERVAL), _LONGEST_SLEEP))
            if time.monotonic() >= access.renew_at:
                await self.renew(access)


async def _access(profile: Profile) -> Access:
    cluster, user = profile.cluster, profile.user
    server = _parse_server(cluster.server)
    identity = await _identity(profile)
    headers = _impersonation(user)
    if identity.authorization and (server.scheme == "https" or _is_loopback(server.host or "")):
        headers.append(("Authorization", identity.authorization))
    if not all(value.isprintable() for _, value in headers):
        raise BadInput("a token or user name holds a control character", str(profile.user_source))
    authority = read_material(cluster.certificate_authority_data, cluster.certificate_authority, profile.cluster_source)
    try:
        tls = _tls(authority, identity.certificate, identity.key, verify=not cluster.insecure_skip_tls_verify)
    except (ssl.SSLError, ValueError):
        cause = "the certificate authority, client certificate or key is not valid PEM, or they do not match"
        raise BadInput(cause, str(profile.user_source)) from None
    return Access(
        server=str(server).rstrip("/"),
        tls=tls,
        tls_name=cluster.tls_server_name if cluster.tls_server_name and server.scheme == "https" else None,
        proxy=_proxy(cluster.proxy_url, server),
        headers=tuple(headers),
        renew_at=time.monotonic() + identity.good_for,
    )


def _impersonation(user: User) -> list[tuple[str, str]]:
    wanted = {"User": [user.as_user], "Uid": [user.as_uid], "Group": list(user.as_groups)}
    wanted |= {f"Extra-{quote(key, safe='')}": values for key, values in user.as_user_extra.items()}
    return [(f"Impersonate-{name}", value) for name, values in wanted.items() for value in values if value]


def _parse_server(written: str) -> URL:
    with suppress(ValueError):
        url = URL(written if "://" in written else f"https://{written}")
        if url.host and url.scheme in ("http", "https"):
            return url.with_user(None).with_query(None).with_fragment(None)
    raise BadInput("the API server's address must look like https://HOST:PORT")


def _stored_identity(profile: Profile) -> Identity:
    user, source = profile.user, profile.user_source
    token = read_file(source.parent / user.token_file).decode("latin-1") if user.token_file else user.token
    authorization = f"Bearer {token.strip()}" if token else ""
    if user.username and not token:
        authorization = "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
    return Identity(
        authorization,
        read_material(user.client_certificate_data, user.client_certificate, source),
        read_material(user.client_key_data, user.client_key, source),
    )


async def _identity(profile: Profile) -> Identity:
    """As in kubectl, an exec plugin is run only if the kubeconfig itself holds no credential."""
    user, stored = profile.user, _stored_identity(profile)
    if user.auth_provider:
        return replace(stored, authorization=await ask_auth_provider(profile, user.auth_provider.name))
    if user.exec and not (stored.authorization or stored.certificate):
        return await run_exec_plugin(profile, user.exec)
    return stored


@lru_cache(maxsize=4)
def _tls(authority: bytes, certificate: bytes, key: bytes, *, verify: bool) -> ssl.SSLContext:
    """The same material gives the same context, so that a renewal keeps open connections in use."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As Go does: any listed certificate is an anchor.
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif authority:
        context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
    else:
        context.load_default_certs()
    if certificate:
        with tempfile.NamedTemporaryFile() as chain:  # OpenSSL takes a key only from a file.
            chain.write(certificate + b"\n" + key)
            chain.flush()
            context.load_cert_chain(chain.name, password="")
    return context


def _proxy(configured: str, server: URL) -> URL | None:
    """Return the kubeconfig's proxy, else the environment's by Go's rules."""
    exemptions = _variable("NO_PROXY").lower().split(",")
    if not (configured or _is_loopback(server.host or "") or any(_exempts(e.strip(), server) for e in exemptions)):
        configured = _variable(f"{server.scheme.upper()}_PROXY")
    if not configured:
        return None
    with suppress(ValueError):
        url = URL(configured if "://" in configured else f"http://{configured}")
        if url.host and url.scheme in ("http", "https"):
            return url
    raise BadInput("the proxy's address must look like http://HOST:PORT; SOCKS is not supported")


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _exempts(entry: str, server: URL) -> bool:
    """Return whether an entry of NO_PROXY covers the server.

    An entry is `*`, a network, or an address or domain with an optional port.
    `example.com` covers itself and its subdomains; `.example.com` and `*.example.com` cover only the subdomains.
    """
    host = server.host or ""
    if entry == "*" or _within(host, entry):
        return True
    name, colon, port = entry.rpartition(":")
    if not colon:
        name = entry
    elif port != str(server.port):
        return False
    name = name.strip("[]").removeprefix("*")
    return bool(name) and (host == name or host.endswith(name if name.startswith(".") else f".{name}"))


def _is_loopback(host: str) -> bool:
    return host in ("localhost", "::1") or _within(host, "127.0.0.0/8")


def _within(host: str, network: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(network.strip(), strict=False)
    except ValueError:
        return False
