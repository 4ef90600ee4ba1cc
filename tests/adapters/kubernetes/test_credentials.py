import asyncio
import base64
import json
import socket
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import anyio
import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tephra.adapters.kubernetes import kubeconfig as kubeconfig_module
from tephra.adapters.kubernetes import open_backend
from tephra.adapters.kubernetes.credentials import Credentials
from tephra.events.errors import BadInput
from tests.support.certificates import Authority
from tests.support.observer import Observer, options, until

SECRET = "hunter2-never-shown"


@pytest.fixture(autouse=True)
def no_ambient_cluster(monkeypatch, tmp_path):
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def write_config(control_plane, tmp_path):
    def write(user, **cluster):
        config = json.loads(control_plane.kubeconfig.read_text())
        config["users"][0]["user"] = user
        config["clusters"][0]["cluster"] |= {key.replace("_", "-"): value for key, value in cluster.items()}
        (path := tmp_path / "config").write_text(json.dumps(config))
        return str(path)

    return write


@pytest.fixture
def plugin(tmp_path):
    """An exec plugin beside the kubeconfig that prints whatever status it was last told to."""
    (script := tmp_path / "plugin").write_text(f'#!/bin/sh\necho run >>"{tmp_path}/runs"\ncat "$ANSWER"\n')
    script.chmod(0o755)

    def answer(**status):
        version = "client.authentication.k8s.io/v1"
        (tmp_path / "answer").write_text(
            json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})
        )
        env = [{"name": "ANSWER", "value": str(tmp_path / "answer")}]
        return {"exec": {"apiVersion": version, "command": "./plugin", "env": env}}

    return answer


async def can_read(**given):
    async with open_backend(options(**given)) as backend:
        (listing,) = await backend.list_once(["namespace"])
    return "default" in {namespace.name for namespace in listing.objects}


async def refusal(**given):
    with pytest.raises(BadInput) as raised:
        await can_read(**given)
    message = str(raised.value)
    assert "\n" not in message
    assert SECRET not in message
    return message


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


async def test_a_token_file_is_found_beside_the_kubeconfig(control_plane, write_config, tmp_path):
    (tmp_path / "token").write_text(control_plane.token + "\n")
    assert await can_read(kubeconfig=write_config({"tokenFile": "token"}))


async def test_a_client_certificate_works_from_files_and_inline(control_plane, write_config):
    certificate, key = control_plane.authority.issue("operator", ["system:masters"])
    assert await can_read(kubeconfig=write_config({"client-certificate": str(certificate), "client-key": str(key)}))
    inline = {"client-certificate-data": encoded(certificate), "client-key-data": encoded(key)}
    assert await can_read(kubeconfig=write_config(inline, certificate_authority_data=encoded(control_plane.ca)))


async def test_an_exec_plugin_may_give_a_token_or_a_certificate(control_plane, write_config, plugin):
    assert await can_read(kubeconfig=write_config(plugin(token=control_plane.token)))
    certificate, key = control_plane.authority.issue("operator", ["system:masters"])
    user = plugin(clientCertificateData=certificate.read_text(), clientKeyData=key.read_text())
    assert await can_read(kubeconfig=write_config(user))


async def test_an_exec_plugin_is_run_again_before_its_token_expires(control_plane, write_config, plugin, tmp_path):
    soon = (datetime.now(UTC) + timedelta(seconds=1)).strftime("%Y-%m-%dT%H:%M:%SZ")
    path = write_config(plugin(token=control_plane.token, expirationTimestamp=soon))
    async with open_backend(options(kubeconfig=path)):
        await until(lambda: len((tmp_path / "runs").read_text().split()) >= 2)


async def test_an_exec_plugin_can_prompt_and_is_told_of_the_cluster(control_plane, write_config, plugin, capfd):
    user = plugin(token=control_plane.token)
    script = 'echo "Visit the login page" >&2; echo "$KUBERNETES_EXEC_INFO" >&2; cat "$ANSWER"'
    user["exec"] |= {"command": "sh", "args": ["-c", script], "provideClusterInfo": True}
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "prod"}}]
    assert await can_read(kubeconfig=write_config(user, extensions=extensions))
    prompt, info = capfd.readouterr().err.splitlines()
    assert prompt == "Visit the login page"
    assert json.loads(info)["spec"]["cluster"] == {
        "server": control_plane.url,
        "certificate-authority-data": encoded(control_plane.ca),
        "config": {"audience": "prod"},
    }


async def test_a_plugins_certificate_is_kept_beside_its_token(control_plane, write_config, plugin):
    certificate, key = control_plane.authority.issue("operator", ["system:masters"])
    user = plugin(token="unknown", clientCertificateData=certificate.read_text(), clientKeyData=key.read_text())
    assert await can_read(kubeconfig=write_config(user))


async def test_a_rotated_oidc_refresh_token_is_saved(control_plane, write_config):
    async def answer(request):
        if request.method == "GET":
            return web.json_response({"token_endpoint": str(request.url.with_path("/token"))})
        assert (await request.post())["refresh_token"] == "first"
        return web.json_response({"id_token": control_plane.token, "refresh_token": "second"})

    async with RawTestServer(answer, host="127.0.0.1") as issuer:
        config = {"client-id": "tephra", "idp-issuer-url": str(issuer.make_url("")), "refresh-token": "first"}
        path = write_config({"auth-provider": {"name": "oidc", "config": config}})
        assert await can_read(kubeconfig=path)
    (saved,) = yaml.safe_load(await anyio.Path(path).read_text())["users"]
    assert saved["user"]["auth-provider"]["config"]["refresh-token"] == "second"


@pytest.mark.parametrize(
    ("server", "no_proxy", "direct"),
    [
        ("api.corp.test:6443", "*.corp.test", True),
        ("corp.test", ".corp.test", False),
        ("api.corp.test", "other.test, CORP.test", True),
        ("api.megacorp.test", "corp.test", False),
        ("api.corp.test:6443", "api.corp.test:6443", True),
        ("api.corp.test:6443", "api.corp.test:443", False),
        ("api.corp.test", "other.test,*", True),
        ("192.0.2.7", "192.0.2.0/24", True),
        ("[2001:db8::1]:6443", "[2001:db8::1]:6443", True),
        ("api.corp.test", "", False),
    ],
)
async def test_no_proxy_is_read_as_kubectl_reads_it(write_config, monkeypatch, server, no_proxy, direct):
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    monkeypatch.delenv("no_proxy", raising=False)
    credentials = await Credentials.load(write_config({}), server)  # This sends nothing.
    assert (credentials.access.proxy is None) is direct


async def test_credentials_are_loaded_afresh_after_a_401(control_plane, write_config, proxy):
    path = write_config({"token": control_plane.tokens["limited"]})
    async with open_backend(options(kubeconfig=path, master=proxy.url)) as backend:
        write_config({"token": control_plane.token})
        proxy.fail("/namespaces", status=401)
        observer = Observer(backend, "")
        await observer.until(lambda: observer.find("namespace", "default"))


async def test_a_pod_uses_its_service_account(control_plane, scheduler_token, monkeypatch, tmp_path):
    (tmp_path / "token").write_text(scheduler_token)
    (tmp_path / "ca.crt").write_bytes(control_plane.ca.read_bytes())
    monkeypatch.setattr(kubeconfig_module, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", control_plane.url.rpartition(":")[2])
    assert await can_read()


async def test_the_files_in_the_environment_are_merged(control_plane, monkeypatch, tmp_path):
    (first := tmp_path / "first").write_text("users: [{name: admin, user: {token: wrong}}]\nclusters: null\n")
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path / 'missing'}:{control_plane.kubeconfig}:{first}")
    assert await can_read()
    monkeypatch.setenv("KUBECONFIG", f"{first}:{control_plane.kubeconfig}")
    assert "401" in await refusal()


async def test_master_replaces_the_address(control_plane, write_config, proxy):
    assert await can_read(kubeconfig=write_config({"token": control_plane.token}), master=proxy.url)
    assert proxy.seen("/namespaces")


async def test_impersonation_is_honoured(control_plane, write_config):
    message = await refusal(kubeconfig=write_config({"token": control_plane.token, "as": "nobody"}))
    assert 'User "nobody" cannot list' in message


async def test_a_wrong_token_is_refused_at_start(control_plane, write_config):
    message = await refusal(kubeconfig=write_config({"token": SECRET}))
    assert message == f"{control_plane.url}: cannot use the API server: HTTP 401: Unauthorized"


async def test_a_server_that_is_down_is_named_without_its_password(write_config):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"
        message = await refusal(kubeconfig=write_config({}), master=f"https://me:{SECRET}@{address}")
    assert message == f"https://{address}: cannot use the API server: Connection refused"


async def test_the_server_must_prove_who_it_is(control_plane, write_config, tmp_path):
    user, stranger = {"token": control_plane.token}, str(Authority(tmp_path).certificate)
    assert "TLS failed" in await refusal(kubeconfig=write_config(user, certificate_authority=stranger))
    assert "TLS failed" in await refusal(kubeconfig=write_config(user, tls_server_name="other.test"))
    assert await can_read(kubeconfig=write_config(user, certificate_authority="", insecure_skip_tls_verify=True))


async def test_a_web_server_is_not_taken_for_a_cluster(write_config, proxy):
    proxy.fail("/api", body="<html>\nWelcome\n</html>")
    assert "not a Kubernetes object" in await refusal(kubeconfig=write_config({}), master=proxy.url)


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        ({"tokenFile": "absent"}, "absent: No such file"),
        ({"token": f"{SECRET}\nmore"}, "control character"),
        ({"token": [SECRET]}, "not a kubeconfig"),
        ({"client-certificate-data": "AAAA", "client-key-data": "AAAA"}, "not valid PEM"),
        ({"exec": {"apiVersion": "v1", "command": "./absent"}}, "plugin ./absent failed: No such file"),
        (
            {"exec": {"apiVersion": "v1", "command": "./absent", "installHint": "Install\nit."}},
            "directory. Install it.",
        ),
        (
            {"exec": {"apiVersion": "v1", "command": "sh", "args": ["-c", f"echo {SECRET} >&2; exit 3"]}},
            "plugin sh failed",
        ),
    ],
)
async def test_unusable_credentials_are_explained(write_config, user, cause, caplog):
    assert cause in await refusal(kubeconfig=write_config(user))
    assert SECRET not in caplog.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"users:\n- token: {SECRET}: oops", "config:2: not valid YAML"),
        ("", "current-context is not set"),
        ("current-context: prdo\ncontexts: [{name: prod}]", "no context named 'prdo'; did you mean prod?"),
    ],
)
async def test_a_broken_kubeconfig_is_explained(tmp_path, text, cause):
    (tmp_path / "config").write_text(text)
    assert cause in await refusal(kubeconfig=str(tmp_path / "config"))


async def test_plain_credentials_do_not_import_the_slow_client_library(control_plane):
    program = (
        "import asyncio, sys; from tephra.adapters.kubernetes.credentials import Credentials;"
        "asyncio.run(Credentials.load(sys.argv[1], None)); print('kubernetes_asyncio' in sys.modules)"
    )
    command = [sys.executable, "-c", program, control_plane.kubeconfig]
    assert await asyncio.to_thread(subprocess.check_output, command, text=True) == "False\n"
