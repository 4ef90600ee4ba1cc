import asyncio
import base64
import json
import os
import shutil
from contextlib import asynccontextmanager, suppress
from math import inf

import nats
import nkeys
import pytest

from tephra.adapters.logs import connection, open_log, redact
from tephra.events.encoding import Encoder, Head, head_of, read_entries
from tephra.events.errors import BadInput
from tephra.events.events import Entry, Listed
from tephra.events.log import DamagedLog, Fenced, LogFull, LogUnavailable
from tests.support.certificates import Authority
from tests.support.kube import eventually
from tests.support.logs import messages, persistently, read_all, take
from tests.support.nats import NatsServer
from tests.support.programs import require_nats
from tests.support.servers import free_ports


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(connection, "_REQUEST_SECONDS", 1.0)


def reconfigure(server, config="", jetstream=""):
    server.configure(config, jetstream)
    server.restart()


async def refusal(address, mode="write", **options):
    with pytest.raises(BadInput) as raised:
        async with open_log(address, mode, **options):
            pass
    assert "\n" not in str(raised.value)
    assert "s3cret" not in str(raised.value)
    return str(raised.value)


@asynccontextmanager
async def relay(port, deaf, bytes_per_second=inf):
    """A way to the server that carries so much, and loses its answers while `deaf` is set."""

    async def carry(reader, writer, lossy):
        with suppress(OSError):
            while data := await reader.read(65536):
                if not (lossy and deaf.is_set()):
                    writer.write(data)
                await asyncio.sleep(len(data) / bytes_per_second)
        writer.close()

    async def serve(from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(carry(from_client, to_server, False), carry(from_server, to_client, True))

    async with await asyncio.start_server(serve, "127.0.0.1") as server:
        yield f"nats://127.0.0.1:{server.sockets[0].getsockname()[1]}/test"


async def test_an_ordinary_subscriber_reads_json_by_cluster_and_kind(nats_server):
    async with await nats.connect(nats_server.url) as client:
        subscription = await client.subscribe("tephra.east.node")
        await client.flush()
        for cluster in ("west", "east"):
            async with open_log(nats_server.address(cluster), "write") as log:
                entries = [Entry(kind, 5, [Listed(cluster)]) for kind in ("pod", "node")]
                await log.append(Encoder(Head()).encode(entries))
        body = json.loads((await subscription.next_msg(10)).data)
    assert (body["position"], body["data"]["events"]) == (2, [{"event": "listed", "kind": "east"}])


async def test_writer_and_follower_outlast_a_restart(nats_server):
    async with open_log(nats_server.address(), "write") as log, open_log(nats_server.address(), "read") as reader:
        following = asyncio.create_task(take(reader.read(1, follow=True), 6))
        await log.append(messages(1, 3))
        nats_server.kill()
        await asyncio.sleep(0.2)
        for _ in range(3):
            with pytest.raises(LogUnavailable):
                await log.append(messages(4, 6))
        nats_server.start()
        await persistently(log.append, messages(4, 6))
        assert await following == messages(1, 6)


async def test_an_append_whose_ack_was_lost_is_stored_once(nats_server, impatient):
    deaf = asyncio.Event()
    async with relay(nats_server.port, deaf) as address, open_log(address, "write") as log:
        deaf.set()
        with pytest.raises(LogUnavailable):
            await log.append(messages(1, 3))
        deaf.clear()
        assert await log.bounds() == (1, 1)
        await log.append(messages(1, 3))
        assert await read_all(log) == messages(1, 3)


async def test_a_cluster_that_loses_its_leader_in_mid_append_loses_nothing(nats_cluster, impatient):
    async with open_log(nats_cluster.address(), "write") as log:
        await persistently(log.append, messages(1, 5))
        leader = nats_cluster.stream_leader()
        appending = asyncio.create_task(persistently(log.append, messages(6, 500)))
        await asyncio.sleep(0.02)
        leader.kill()
        await appending
        with pytest.raises(Fenced):
            await persistently(log.append, messages(500, 501, writer="b"))
        await persistently(log.append, messages(501, 502))
        assert await persistently(read_all, log) == messages(1, 502)


async def test_a_full_store_refuses_appends_and_drops_nothing(nats_server, impatient):
    reconfigure(nats_server, jetstream="max_file_store: 1MB")
    written = messages(1, 20, size=100_000)
    async with open_log(nats_server.address(), "write") as log:
        with pytest.raises(LogFull, match="resource"):
            await log.append(written)
        reconfigure(nats_server, jetstream="max_file_store: 100MB")
        await persistently(log.append, written)
        assert await read_all(log) == written


async def test_a_writer_stops_when_the_server_comes_back_without_its_store(nats_server, impatient):
    async with open_log(nats_server.address(), "write") as log:
        await log.append(messages(1, 3))
        nats_server.kill()
        shutil.rmtree(nats_server.folder / "store")
        nats_server.start()
        with pytest.raises(Fenced, match="is gone"):
            await persistently(log.append, messages(4, 4))


@pytest.mark.parametrize("lost", [2, 3])
async def test_a_deleted_message_is_reported_and_the_log_can_go_on(nats_server, lost):
    entry = Entry("pod", 0, [Listed("pod")])
    async with await nats.connect(nats_server.url) as client:
        await client.jsm().add_stream(name="tephra-test", subjects=["tephra.test.*"])
        async with open_log(nats_server.address(), "write") as log:
            await log.append(Encoder(Head()).encode([entry] * 3))
            await client.jsm().delete_msg("tephra-test", lost)
            with pytest.raises(DamagedLog, match=f"position {lost}: the message is missing"):
                await take(read_entries(log), 3)
            await log.append(Encoder(await head_of(log)).encode([entry]))
            assert [entry.position async for entry in read_entries(log, 4)] == [4]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"max_bytes": 10**7}, "max_bytes"),
        ({"max_age": 600 * 10**9}, "max_age"),
        ({"max_msg_size": 1000}, "max_msg_size"),
        ({"no_ack": True}, "no_ack"),
        ({"storage": "memory"}, "storage: memory"),
        ({"first_seq": 100}, "first_seq"),
        ({"subject_transform": {"src": "tephra.test.*", "dest": "other.{{wildcard(1)}}"}}, "subject_transform"),
        ({"persist_mode": "async"}, "persist_mode"),
        ({"subjects": ["x"]}, "not a Tephra log"),
    ],
)
async def test_a_stream_unfit_for_a_log_is_refused(nats_server, settings, cause):
    require_nats(2, 12)
    await nats_server.create_stream(**settings)
    assert cause in await refusal(nats_server.address())


async def test_a_server_unfit_for_a_log_says_why(nats_server):
    assert "replicas" in await refusal(nats_server.address(), replicas=3)
    assert "cannot connect" in await refusal(f"tls://127.0.0.1:{nats_server.port}/test")
    reconfigure(nats_server, "max_payload: 65536")
    assert "max_payload" in await refusal(nats_server.address())
    reconfigure(nats_server, "accounts { plain { users: [{user: u, password: s3cret}] } }")
    assert "JetStream" in await refusal(f"nats://u:s3cret@127.0.0.1:{nats_server.port}/test")
    nats_server.kill()
    cause = await refusal(f"nats://u:s3cret@127.0.0.1:{nats_server.port}/test")
    assert cause.startswith(f"{nats_server.address()}: cannot connect to NATS: ")


@pytest.mark.parametrize(
    ("config", "login"), [('user: u, password: "p@ss/:"', "u:p%40ss%2F:"), ("token: sesame", "sesame")]
)
async def test_a_login_is_taken_from_the_address(nats_server, config, login):
    reconfigure(nats_server, f"authorization {{ {config} }}")
    place = f"127.0.0.1:{nats_server.port}/test"
    assert "Authorization" in await refusal(f"nats://u:s3cret@{place}")
    async with open_log(f"nats://{login}@{place}", "write") as log:
        assert await log.bounds() == (1, 0)


async def test_a_user_who_may_only_read_can_read_and_is_told_why_not_write(nats_server, impatient):
    async with open_log(nats_server.address(), "write") as log:
        await log.append(messages(1, 2))
    allowed = '["$JS.API.STREAM.INFO.tephra-test", "$JS.API.STREAM.MSG.GET.tephra-test"]'
    reconfigure(
        nats_server, f"authorization {{ users: [{{user: u, password: p, permissions: {{publish: {allowed}}}}}] }}"
    )
    async with open_log(f"nats://u:p@127.0.0.1:{nats_server.port}/test", "write") as log:
        with pytest.raises(LogUnavailable, match="permissions violation"):
            await log.append(messages(3, 3))
        assert await read_all(log) == messages(1, 2)


async def test_tls_checks_both_sides(nats_server, tmp_path, impatient):
    authority = Authority(tmp_path)
    ca = authority.certificate
    certificate, key = authority.issue("both")
    reconfigure(nats_server, f'tls {{ cert_file: "{certificate}", key_file: "{key}", ca_file: "{ca}", verify: true }}')
    address = f"tls://127.0.0.1:{nats_server.port}/test"
    assert "certificate verify failed" in await refusal(address, certificate=certificate, key=key)
    assert "NATS" in await refusal(address, ca=ca)
    assert "cannot load" in await refusal(address, ca=key)
    assert "not a NATS credentials file" in await refusal(address, credentials=key)
    assert "no such file" in await refusal(address, ca=tmp_path / "absent")
    async with open_log(address, "write", ca=ca, certificate=certificate, key=key) as log:
        await log.append(messages(1, 1))
        assert await read_all(log) == messages(1, 1)


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("nats://u:s3cret@{}", "/<cluster>"),
        ("nats://{}/a.b", "/<cluster>"),
        ("nats://{}/>", "/<cluster>"),
        ("nats://{}/a?token=s3cret", "/<cluster>"),
        ("nats://{}/a?domain=x.%3E", "domain=NAME"),
        ("nats://u:s3cret@/a", "host:port"),
        ("nats://{}0000/a", "host:port"),
        ("nats://u:s3cret@{0},nats://u:s3cret@{0}/a", "several servers"),
        ("http://u:s3cret@{}/a", "nats://"),
    ],
)
async def test_a_malformed_address_is_explained_without_its_secret(nats_server, address, cause):
    assert cause in await refusal(address.format(f"127.0.0.1:{nats_server.port}"))


def test_redaction_removes_credentials_and_nothing_else():
    assert redact("tls://u:p@s/s@a:1,b:2/east") == "tls://a:1,b:2/east"
    assert redact("logs/me@home.db") == "logs/me@home.db"


def nkey(prefix):
    """A key pair; the prefix says whose: an operator's, an account's or a user's."""
    return nkeys.from_seed(nkeys.encode_seed(os.urandom(32), prefix))


def jwt(issuer, subject, **claims):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    body = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode(), "nats": claims | {"version": 2}}
    signed = b".".join(encoded(json.dumps(part).encode()) for part in ({"typ": "JWT", "alg": "ed25519-nkey"}, body))
    return (signed + b"." + encoded(issuer.sign(signed))).decode()


async def test_a_credentials_file_logs_in(nats_server, tmp_path):
    operator, user = nkey(nkeys.PREFIX_BYTE_OPERATOR), nkey(nkeys.PREFIX_BYTE_USER)
    system, ours = nkey(nkeys.PREFIX_BYTE_ACCOUNT), nkey(nkeys.PREFIX_BYTE_ACCOUNT)
    unlimited = dict.fromkeys(["subs", "data", "payload", "conn"], -1)
    accounts = {
        key.public_key.decode(): jwt(operator, key, type="account", limits=unlimited | storage)
        for key, storage in ((system, {}), (ours, {"disk_storage": -1}))
    }
    reconfigure(
        nats_server,
        f'operator: "{jwt(operator, operator, type="operator")}"\nsystem_account: {system.public_key.decode()}\n'
        f"resolver: MEMORY\nresolver_preload: {json.dumps(accounts)}",
    )
    credentials = tmp_path / "user.creds"
    layout = "-----BEGIN NATS USER JWT-----\n{}\n---\n-----BEGIN USER NKEY SEED-----\n{}\n---\n"
    token = jwt(ours, user, type="user", **unlimited)

    assert "Authorization" in await refusal(nats_server.address())
    credentials.write_text(layout.format(token, "s3cret"))
    assert "credentials file" in await refusal(nats_server.address(), credentials=credentials)
    credentials.write_text(layout.format(token, user.seed.decode()))
    async with open_log(nats_server.address(), "write", credentials=credentials) as log:
        await log.append(messages(1, 1))
        assert await read_all(log) == messages(1, 1)


async def test_a_bare_nkey_logs_in(nats_server, tmp_path):
    user = nkey(nkeys.PREFIX_BYTE_USER)
    reconfigure(nats_server, f"authorization {{ users: [{{nkey: {user.public_key.decode()}}}] }}")
    (tmp_path / "user.nk").write_bytes(user.seed + b"\r\n")

    assert "Authorization" in await refusal(nats_server.address())
    async with open_log(nats_server.address(), "write", credentials=tmp_path / "user.nk") as log:
        assert await log.bounds() == (1, 0)


async def test_a_server_that_wants_tls_first_is_named_and_can_be_used(nats_server, tmp_path, monkeypatch):
    require_nats(2, 10)
    authority = Authority(tmp_path)
    certificate, key = authority.issue("nats")
    reconfigure(nats_server, f'tls {{ cert_file: "{certificate}", key_file: "{key}", handshake_first: true }}')
    address = f"tls://127.0.0.1:{nats_server.port}/test"

    async with open_log(f"{address}?handshake_first=true", "write", ca=authority.certificate) as log:
        assert await log.bounds() == (1, 0)
    monkeypatch.setattr(connection, "_CONNECT_SECONDS", 0.2)
    assert "?handshake_first=true" in await refusal(address, ca=authority.certificate)


async def test_a_stream_in_another_domain_is_reached_through_a_leaf_node(nats_server, tmp_path):
    (port,) = free_ports(1)
    reconfigure(nats_server, f"leafnodes {{ listen: 127.0.0.1:{port} }}", "domain: hub")
    remote = f'leafnodes {{ remotes: [{{url: "nats://127.0.0.1:{port}"}}] }}'
    with NatsServer(tmp_path / "leaf", remote, "domain: edge") as leaf:
        await asyncio.to_thread(eventually, lambda: leaf.monitor("/leafz")["leafnodes"])
        async with open_log(f"{leaf.address()}?domain=hub", "write") as log:
            await persistently(log.append, messages(1, 2))
    async with open_log(nats_server.address(), "read") as log:
        assert await read_all(log) == messages(1, 2)


async def test_an_account_that_demands_a_size_gets_one_or_the_user_is_told(nats_server):
    limits = "jetstream: {max_file: 10MB, max_bytes_required: true}"
    reconfigure(nats_server, f"accounts {{ hosted {{ {limits}, users: [{{user: u, password: s3cret}}] }} }}")
    address = f"nats://u:s3cret@127.0.0.1:{nats_server.port}/test"

    assert "create the stream tephra-test first" in await refusal(address)
    assert "--retain-bytes" in await refusal(address, max_bytes=10**9)
    async with open_log(address, "write", max_bytes=10**6) as log:
        with pytest.raises(LogFull):
            await log.append(messages(1, 11, size=100_000))
        assert await log.bounds() == (1, 9)


async def test_large_messages_are_read_over_a_link_too_slow_for_a_whole_page(nats_server, impatient):
    written = messages(1, 21) + messages(22, 53, size=50_000)
    async with open_log(nats_server.address(), "write") as log:
        await log.append(written)
    async with (
        relay(nats_server.port, asyncio.Event(), bytes_per_second=1_500_000) as address,
        open_log(address, "read") as log,
    ):
        assert await read_all(log) == written


async def test_a_new_stream_is_compressed(nats_server):
    require_nats(2, 10)
    async with open_log(nats_server.address(), "write"), await nats.connect(nats_server.url) as client:
        assert (await client.jsm().stream_info("tephra-test")).config.compression == "s2"
