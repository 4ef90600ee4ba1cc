"""Finding the cluster and the user to act as, by kubectl's rules.

kubernetes-asyncio's loader is not used for this. It lets the last file choose the context where kubectl takes the
first, looks for a user's certificate beside the cluster's file, and quotes tokens in its errors. No error here does.
"""

import base64
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import yaml

from ...events.errors import BadInput, suggest

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class _Extension(msgspec.Struct, frozen=True):
    name: str = ""
    extension: Any = None


class Cluster(msgspec.Struct, frozen=True, rename="kebab"):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    extensions: tuple[_Extension, ...] = ()


class _Variable(msgspec.Struct, frozen=True):
    name: str
    value: str = ""


class Exec(msgspec.Struct, frozen=True, rename="camel"):
    command: str
    api_version: str
    args: tuple[str, ...] = ()
    env: tuple[_Variable, ...] = ()
    install_hint: str = ""
    interactive_mode: str = "IfAvailable"
    provide_cluster_info: bool = False


class _AuthProvider(msgspec.Struct, frozen=True):
    name: str


class User(msgspec.Struct, frozen=True, rename="kebab"):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    username: str = ""
    password: str = ""
    exec: Exec | None = None
    auth_provider: _AuthProvider | None = None
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, list[str]] = {}


class _Context(msgspec.Struct, frozen=True):
    cluster: str = ""
    user: str = ""


class _Named(msgspec.Struct, frozen=True):
    name: str
    cluster: Cluster | None = None
    user: User | None = None
    context: _Context | None = None


class _File(msgspec.Struct, frozen=True, rename="kebab"):
    current_context: str = ""
    clusters: list[_Named] | None = None
    users: list[_Named] | None = None
    contexts: list[_Named] | None = None


@dataclass(frozen=True, repr=False)
class Profile:
    """A cluster and a user, each with the file that its relative paths start from."""

    cluster: Cluster
    user: User
    cluster_source: Path = Path()
    user_source: Path = Path()
    context: str = ""
    files: tuple[Path, ...] = ()
    """The kubeconfigs that were merged, less any that are empty."""


def find_profile(kubeconfig: str | None, master: str | None, context: str = "") -> Profile:
    """Return the profile from the file named, else $KUBECONFIG, else the pod's service account, else ~/.kube/config.

    `master` replaces the server's address. The home folder's credentials are never sent to it.
    """
    listed = [Path(name) for name in os.environ.get("KUBECONFIG", "").split(os.pathsep) if name]
    home = Path("~/.kube/config").expanduser()
    if kubeconfig:
        profile = _merged([Path(kubeconfig).expanduser()], context)
    elif listed:
        profile = _merged([path for path in listed if path.exists()] or listed, context)
    elif os.environ.get("KUBERNETES_SERVICE_HOST") and (SERVICE_ACCOUNT / "token").exists():
        profile = _in_cluster()
    elif master:
        profile = Profile(Cluster(), User())
    elif home.exists():
        profile = _merged([home], context)
    else:
        raise BadInput("no cluster to connect to: give --kubeconfig, set KUBECONFIG, or mount a service account")
    if master:
        return replace(profile, cluster=msgspec.structs.replace(profile.cluster, server=master))
    return profile


def read_material(data: str, file: str, source: Path) -> bytes:
    """Return what a kubeconfig gives either inline, in base64, or as a file's name."""
    if not data:
        return read_file(source.parent / file) if file else b""
    try:
        return base64.b64decode(data)
    except ValueError:
        raise BadInput("a certificate or key is not valid base64", str(source)) from None


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise BadInput(error.strerror or "cannot be read", str(path)) from None


def _in_cluster() -> Profile:
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    token = SERVICE_ACCOUNT / "token"
    return Profile(Cluster(server, "ca.crt"), User(token_file=token.name), token, token)


def _merged(paths: Sequence[Path], context_name: str) -> Profile:
    """Of several files, the first to give a name or the current context wins."""
    files = [(path.absolute(), _parse(path)) for path in paths]
    place = os.pathsep.join(map(str, paths))

    def find(section: str, name: str) -> tuple[_Named, Path]:
        known: dict[str, tuple[_Named, Path]] = {}
        for path, file in reversed(files):
            known |= {entry.name: (entry, path) for entry in getattr(file, f"{section}s") or ()}
        if name not in known:
            raise BadInput(f"there is no {section} named {name!r}{suggest(name, known)}", place)
        return known[name]

    context_name = context_name or next((f.current_context for _, f in files if f.current_context), "")
    if not context_name:
        raise BadInput("current-context is not set", place)
    context = find("context", context_name)[0].context or _Context()
    cluster, cluster_source = find("cluster", context.cluster)
    user, user_source = find("user", context.user) if context.user else (_Named(""), cluster_source)
    used = tuple(path for path, file in files if file != _File())
    return Profile(cluster.cluster or Cluster(), user.user or User(), cluster_source, user_source, context_name, used)


def _parse(path: Path) -> _File:
    try:
        return msgspec.convert(_without_nulls(yaml.safe_load(read_file(path)) or {}), _File)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise BadInput("not valid YAML", f"{path}:{mark.line + 1}" if mark else str(path)) from None
    except msgspec.ValidationError as error:
        raise BadInput(f"not a kubeconfig: {error}", str(path)) from None


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value
