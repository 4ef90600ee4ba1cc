"""Turning a profile into TLS settings and headers, and keeping them fresh."""

import asyncio
import base64
import ipaddress
import logging
import math
import ssl
import tempfile
import time
import urllib.request
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self
from urllib.parse import quote

import structlog
from yarl import URL

from ...events.errors import BadInput
from .kubeconfig import Profile, User, find_profile, read_file, read_material

log = structlog.get_logger()

_REREAD_FILES = 60.0
_PLUGIN_TIMEOUT = 60.0
_LEAST_INTERVAL = 1.0


@dataclass(frozen=True, repr=False)
class _Proof:
    """What shows who we are, and for how many seconds it is good."""

    authorization: str = ""
    certificate: bytes = b""
    key: bytes = b""
    good_for: float = _REREAD_FILES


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
    """They stay with the context and server first found, whatever kubectl is switched to later."""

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
                fresh = await _access(find_profile(*self._source))
                if fresh.server != stale.server:
                    raise BadInput(f"the kubeconfig now names another server, {fresh.server}")
                self.access = fresh
            except BadInput as error:
                log.warning("credentials not renewed", cause=str(error))
            self._tried_at = time.monotonic()

    async def keep_fresh(self) -> None:
        while True:
            access = self.access
            await asyncio.sleep(min(max(access.renew_at - time.monotonic(), _LEAST_INTERVAL), _REREAD_FILES))
            if time.monotonic() >= access.renew_at:
                await self.renew(access)


async def _access(profile: Profile) -> Access:
    cluster, user = profile.cluster, profile.user
    server = _parse_server(cluster.server)
    proof = _stored_proof(profile)
    if user.auth_provider or (user.exec and not (proof.authorization or proof.certificate)):
        proof = await _plugin_proof(profile, proof)
    headers = _impersonation(user)
    if proof.authorization and (server.scheme == "https" or _is_loopback(server.host or "")):
        headers.append(("Authorization", proof.authorization))
    if not all(value.isprintable() for _, value in headers):
        raise BadInput("a token or user name holds a control character", str(profile.user_source))
    authority = read_material(cluster.certificate_authority_data, cluster.certificate_authority, profile.cluster_source)
    try:
        tls = _tls(authority, proof.certificate, proof.key, verify=not cluster.insecure_skip_tls_verify)
    except (ssl.SSLError, ValueError):
        cause = "the certificate authority, client certificate or key is not valid PEM, or they do not match"
        raise BadInput(cause, str(profile.user_source)) from None
    return Access(
        server=str(server).rstrip("/"),
        tls=tls,
        tls_name=cluster.tls_server_name if cluster.tls_server_name and server.scheme == "https" else None,
        proxy=_proxy(cluster.proxy_url, server),
        headers=tuple(headers),
        renew_at=time.monotonic() + proof.good_for,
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


def _stored_proof(profile: Profile) -> _Proof:
    user, source = profile.user, profile.user_source
    token = read_file(source.parent / user.token_file).decode("latin-1") if user.token_file else user.token
    authorization = f"Bearer {token.strip()}" if token else ""
    if user.username and not token:
        authorization = "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
    return _Proof(
        authorization,
        read_material(user.client_certificate_data, user.client_certificate, source),
        read_material(user.client_key_data, user.client_key, source),
    )


async def _plugin_proof(profile: Profile, stored: _Proof) -> _Proof:
    """Run an exec plugin or an OIDC refresh. Only these pay for importing kubernetes-asyncio."""
    from kubernetes_asyncio.client import Configuration
    from kubernetes_asyncio.config.kube_config import KubeConfigLoader

    user = profile.user
    plugin = dict(user.exec or user.auth_provider or {})
    name = str(plugin.get("command") or plugin.get("name"))
    if user.exec and "/" in name:
        plugin["command"] = str(profile.user_source.parent / name)
    config = {
        "current-context": "only",
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": {"server": profile.cluster.server}}],
        "users": [{"name": "only", "user": {"exec" if user.exec else "auth-provider": plugin}}],
    }
    # What a plugin prints may hold a credential, so it is neither logged nor quoted.
    logging.getLogger(KubeConfigLoader.__module__).disabled = True
    found = Configuration()
    try:
        loader = KubeConfigLoader(config)
        await asyncio.wait_for(loader.load_and_set(found), _PLUGIN_TIMEOUT)
    except Exception as error:
        cause = getattr(error, "strerror", None) or "run it by hand to see why"
        raise BadInput(f"the credential plugin {name} failed: {cause}", str(profile.user_source)) from None
    expiry = getattr(loader, "exec_plugin_expiry", None)
    lifetime = math.inf if user.exec else _REREAD_FILES
    return _Proof(
        getattr(loader, "token", ""),
        read_file(Path(found.cert_file)) if found.cert_file else stored.certificate,
        read_file(Path(found.key_file)) if found.key_file else stored.key,
        good_for=0.8 * (expiry.timestamp() - time.time()) if expiry else lifetime,
    )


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
    """The kubeconfig's proxy, else the environment's by Go's rules: NO_PROXY may list networks."""
    host, proxies = server.host or "", urllib.request.getproxies()
    exempt = _is_loopback(host) or urllib.request.proxy_bypass(host)
    if not configured and not exempt and not any(_within(host, net) for net in proxies.get("no", "").split(",")):
        configured = proxies.get(server.scheme, "")
    if not configured:
        return None
    with suppress(ValueError):
        url = URL(configured if "://" in configured else f"http://{configured}")
        if url.host and url.scheme in ("http", "https"):
            return url
    raise BadInput("the proxy's address must look like http://HOST:PORT; SOCKS is not supported")


def _is_loopback(host: str) -> bool:
    return host in ("localhost", "::1") or _within(host, "127.0.0.0/8")


def _within(host: str, network: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(network.strip(), strict=False)
    except ValueError:
        return False
