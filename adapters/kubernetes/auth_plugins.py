"""Credentials that a kubeconfig does not hold but names a source for: an exec plugin, or an auth provider.

Auth providers go through kubernetes-asyncio. Exec plugins do not, because the library hides a plugin's login prompt,
does not tell it of the cluster, and drops its certificate if it also gives a token.
"""

import math
import os
import ssl
import subprocess
import sys
import time
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import anyio
import msgspec
import structlog

from ...events.errors import BadInput
from .kubeconfig import Exec, Profile, read_material

log = structlog.get_logger()

_EXEC_EXTENSION = "client.authentication.k8s.io/exec"
_RENEW_AFTER = 0.8
"""The part of a credential's lifetime after which a new one is asked for."""


@dataclass(frozen=True, repr=False)
class Identity:
    """What shows who we are, and for how many seconds it is good. Files are read again each minute."""

    authorization: str = ""
    certificate: bytes = b""
    key: bytes = b""
    good_for: float = 60


class _Status(msgspec.Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct):
    status: _Status


async def run_exec_plugin(profile: Profile, plugin: Exec) -> Identity:
    """Run it as kubectl does: it shares our stderr and our terminal, so it can ask the user to log in."""

    def failure(cause: str) -> BadInput:
        return BadInput(f"the credential plugin {plugin.command} failed: {cause}", str(profile.user_source))

    interactive = plugin.interactive_mode != "Never" and sys.stdin is not None and sys.stdin.isatty()
    if plugin.interactive_mode == "Always" and not interactive:
        raise failure("it needs a terminal, and there is none")
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(profile)
    request = msgspec.json.encode({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec})
    command = str(profile.user_source.parent / plugin.command) if "/" in plugin.command else plugin.command
    try:
        finished = await anyio.run_process(
            [command, *plugin.args],
            stdin=None if interactive else subprocess.DEVNULL,
            stderr=None,
            env={**os.environ, **{v.name: v.value for v in plugin.env}, "KUBERNETES_EXEC_INFO": request.decode()},
        )
        status = msgspec.json.decode(finished.stdout, type=_ExecCredential).status
    except OSError as error:
        raise failure(" ".join(f"{error.strerror}. {plugin.install_hint}".split())) from None
    except subprocess.CalledProcessError as error:
        raise failure(f"it exited with status {error.returncode}") from None
    except msgspec.DecodeError:  # What it printed may hold a credential, so it is not quoted.
        raise failure("it did not print an ExecCredential") from None
    if not (status.token or status.client_certificate_data):
        raise failure("it gave neither a token nor a certificate")
    expiry = status.expiration_timestamp
    return Identity(
        f"Bearer {status.token}" if status.token else "",
        status.client_certificate_data.encode(),
        status.client_key_data.encode(),
        good_for=_RENEW_AFTER * (expiry.timestamp() - time.time()) if expiry else math.inf,
    )


def _cluster_info(profile: Profile) -> dict[str, Any]:
    cluster = profile.cluster
    info = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": read_material(
            cluster.certificate_authority_data, cluster.certificate_authority, profile.cluster_source
        ),
        "proxy-url": cluster.proxy_url,
        "config": next((each.extension for each in cluster.extensions if each.name == _EXEC_EXTENSION), None),
    }
    return {name: value for name, value in info.items() if value}


async def ask_auth_provider(profile: Profile, name: str) -> str:
    """Return the Authorization header from an `oidc` or `gcp` provider. Renewed tokens are saved in the kubeconfig."""
    # Imported here because it takes a quarter of a second and 40 MB, and few kubeconfigs still have a provider.
    import aiohttp
    from kubernetes_asyncio.config import kube_config, openid

    class Issuer(openid.OpenIDRequestor):
        def _get_connector(self) -> aiohttp.TCPConnector:
            return aiohttp.TCPConnector(ssl=self._ssl_ca_cert or True)

    class Loader(kube_config.KubeConfigLoader):
        async def _refresh_oidc(self, provider: kube_config.ConfigNode) -> None:
            """The library's own version does not verify the issuer's certificate."""
            saved = provider["config"].value
            data, file = saved.get("idp-certificate-authority-data", ""), saved.get("idp-certificate-authority", "")
            tls = ssl.create_default_context(cadata=read_material(data, file, profile.user_source).decode() or None)
            issuer = Issuer(saved["client-id"], saved.get("client-secret", ""), saved["idp-issuer-url"], tls)
            tokens = await issuer.refresh_token(saved["refresh-token"])
            saved["id-token"] = tokens["id_token"]
            saved["refresh-token"] = tokens.get("refresh_token") or saved["refresh-token"]

    try:
        files = kube_config.KubeConfigMerger(os.pathsep.join(map(str, profile.files)))
        loader = Loader(files.config, active_context=profile.context)
        await loader._load_authentication()
        authorization = loader.token
    except Exception:  # The library's messages can quote the kubeconfig, tokens and all.
        cause = f"the auth provider {name} gave no token; see whether kubectl can log in"
        raise BadInput(cause, str(profile.user_source)) from None
    try:
        files.save_changes()
    except OSError as error:
        log.warning("a renewed token could not be saved", file=str(profile.user_source), cause=error.strerror)
    return authorization
