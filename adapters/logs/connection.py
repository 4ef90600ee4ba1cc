"""Requests to NATS, over a connection that is made again whenever it is needed."""

import asyncio
import re
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
import nats.errors
from nats.aio.client import Client

from ...events.errors import BadInput
from ...events.log import LogUnavailable
from .address import NatsAddress, NatsOptions

_CONNECT_SECONDS = 2
_REQUEST_SECONDS = 5.0
_CREDENTIALS = re.compile(rb"BEGIN NATS USER JWT-+\s+[\w.-]+\s.*BEGIN USER NKEY SEED-+\s+SU[A-Z2-7]{56}\b", re.S)
_SEED = re.compile(rb"^\s*(SU[A-Z2-7]{56})\s*$", re.M)
_NETWORK_ERRORS = (nats.errors.Error, OSError)


class NobodyListens(LogUnavailable):
    """The server is up, but nothing on it serves the subject."""


class Connection:
    """Connects at the first request, and again after any failure. Every failure is a `LogUnavailable`.

    The client's own reconnecting is off, because it gives up after some errors and sends old requests late.
    """

    def __init__(self, address: NatsAddress, options: NatsOptions) -> None:
        self._address = address
        self._security = _security(address, options)
        self._client: Client | None = None
        self._connecting = asyncio.Lock()
        self._complaint: Exception | None = None

    async def max_payload(self) -> int:
        return (await self._connected()).max_payload

    async def request(self, subject: str, body: bytes, headers: dict[str, str] | None = None) -> bytes:
        client = await self._connected()
        try:
            # On Python 3.11 the client's `wait_for` swallows a cancellation that meets the answer.
            answer = await asyncio.shield(client.request(subject, body, _REQUEST_SECONDS, headers=headers))
            return answer.data
        except nats.errors.NoRespondersError:
            raise NobodyListens("JetStream does not answer; is it enabled (nats-server -js)?") from None
        except _NETWORK_ERRORS as error:
            cause = self._cause(error)
            # Silence may be a server cut off from its peers, so the next request picks one afresh.
            await _close(client)
            raise LogUnavailable(f"no answer from NATS: {cause}") from None

    async def aclose(self) -> None:
        if self._client is not None:
            await _close(self._client)

    async def _connected(self) -> Client:
        async with self._connecting:
            if self._client is None or not self._client.is_connected:
                self._client = await self._connect()
            return self._client

    async def _connect(self) -> Client:
        client = Client()
        self._complaint = None
        try:
            await client.connect(
                list(self._address.servers),
                name="tephra",
                error_cb=self._note,
                connect_timeout=_CONNECT_SECONDS,
                allow_reconnect=False,
                # Even so these two govern the first connection, and no attempts would mean endless ones.
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                **self._security,
            )
        except _NETWORK_ERRORS as error:
            cause = self._cause(error)
            if isinstance(self._complaint or error, TimeoutError):
                cause = "the server does not answer"
                if "tls" in self._security and not self._address.handshake_first:
                    cause += "; if it has `handshake_first`, end the address with ?handshake_first=true"
            await _close(client)
            raise LogUnavailable(f"cannot connect to NATS: {cause}") from None
        self._complaint = None
        return client

    async def _note(self, error: Exception) -> None:
        """Keep the cause of a refused connection or a denied permission, which the caller sees as a timeout."""
        self._complaint = error

    def _cause(self, error: Exception) -> str:
        error = self._complaint or error
        return " ".join(str(error).removeprefix("nats: ").split()) or type(error).__name__


async def _close(client: Client) -> None:
    # The client would wait without end to flush to a server that has stopped reading.
    with suppress(*_NETWORK_ERRORS), anyio.move_on_after(_CONNECT_SECONDS, shield=True):
        await client.close()


def _security(address: NatsAddress, options: NatsOptions) -> dict[str, Any]:
    """Return the client's options for the login and for TLS. Raises `BadInput` for a file that cannot be used."""
    for path in (options.credentials, options.ca, options.certificate, options.key):
        if path is not None and not path.is_file():
            raise BadInput("no such file", str(path))
    security: dict[str, Any] = dict(address.login)
    if options.credentials:
        security |= _login_from(options.credentials)
    if address.tls or options.ca or options.certificate or options.key:
        security["tls"] = _tls(options)
        security["tls_handshake_first"] = address.handshake_first
    return security


def _login_from(path: Path) -> dict[str, str]:
    """Check a credentials file now, because the client reads it only in a handshake and trusts its layout."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise BadInput(error.strerror or str(error), str(path)) from None
    if _CREDENTIALS.search(content):
        return {"user_credentials": str(path)}
    if seed := _SEED.search(content):
        return {"nkeys_seed_str": seed[1].decode()}
    raise BadInput("not a NATS credentials file: it must hold a user's NKey seed, alone or with a JWT", str(path))


def _tls(options: NatsOptions) -> ssl.SSLContext:
    if options.key and not options.certificate:
        raise BadInput("a client key needs its certificate", str(options.key))
    try:
        context = ssl.create_default_context(cafile=options.ca)
    except OSError as error:
        raise BadInput(f"cannot load the CA's certificate: {error}", str(options.ca)) from None
    try:
        if options.certificate:
            context.load_cert_chain(options.certificate, options.key)
    except OSError as error:
        raise BadInput(f"cannot load the certificate and key: {error}", str(options.certificate)) from None
    return context
