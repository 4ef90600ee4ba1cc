"""An anonymized log holds nothing that a user wrote, and replays."""

import json
import re
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import inspect
from msgspec.structs import replace

import tephra.daemon.scheduler.decide
from tephra.adapters.logs import MemoryLog
from tephra.daemon.export import export_log
from tephra.daemon.export.aliases import Aliases, Numbers
from tephra.daemon.export.annotations import REWRITES
from tephra.daemon.export.anonymizer import Anonymizer, leaves, plan_for
from tephra.daemon.export.names import Names
from tephra.daemon.export.rules import RULES
from tephra.daemon.replay import replay
from tephra.daemon.window import Window
from tephra.events.annotations import KEPT
from tephra.events.base import Value
from tephra.events.encoding import Encoder, Head
from tephra.events.events import (
    OUTCOME,
    SESSION,
    USAGE,
    WRITER,
    Announced,
    Answered,
    Entry,
    Event,
    FoundUnreadable,
    UsageTotals,
)
from tephra.events.policy import Flags
from tephra.events.usage import Charge, UsageDay
from tests.support.cards import card_node, card_pod, device_config, sharing
from tests.support.cli import tephra as command
from tests.support.recordings import FILES, play
from tests.support.world import World, claim, config, gang, job, manifest, node, plugin, pod, queue, storage_class, task

LABELS, RULE = ("labels", "node_selector"), ("key", "operator", "values")
WELL_KNOWN = {
    *("default", "root", "kube-system", "volcano", "default-scheduler", "true", "false", "driver", "head", "master"),
    *("system-cluster-critical", "system-node-critical", "kubernetes.io/no-provisioner"),
}


async def anonymized(log, start=None):
    copy = MemoryLog()
    exported = await export_log(log, copy, await Window.of(log, start), anonymize=True)
    result = await replay(copy)
    assert (exported.unfaithful, result.divergences) == ([], [])
    return copy, result


def stored(log):
    return b"".join(message.body for message in log.messages).decode()


def texts(value, under=""):
    """Each string in a JSON value, with the key that it stands under."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from texts(item, "labels" if under in LABELS and key not in RULE else key)
    elif isinstance(value, list):
        for item in value:
            yield from texts(item, under)
    elif isinstance(value, str):
        yield under, value


def events_of(log):
    return [json.loads(message.body)["data"] for message in log.messages]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
async def test_no_name_of_a_scenario_survives_and_it_replays(path):
    log, _ = await play(path)
    whole = await Window.of(log)
    fields = ("name", "namespace", "uid", "labels", "images", "driver", "handle", "role", "writer", "values")
    # A plugin's name is no secret, and neither is a word of ours that happens to name something too.
    ours = {each for _, text in texts(events_of(log)) if " " in text for each in text.split()} & {"gang", "pod"}
    plugins = {
        each["name"] for event in events_of(log)[1]["events"] for tier in event["policy"]["tiers"] for each in tier
    }
    originals = {text for under, text in texts(events_of(log)) if under in fields} - WELL_KNOWN - plugins - ours

    for start in (None, (whole.start + whole.end) // 2):
        copy, result = await anonymized(log, start)
        assert start or result.sessions == (await replay(log)).sessions
        values = {text for under, text in texts(events_of(copy)) if under in (*fields, "node", "queue", "job", "pod")}
        parts = {part for value in values for part in (value, *value.split("/"))}
        assert sorted(parts & originals) == []
        distinctive = (each for each in originals if re.search("[a-z].*[-0-9]", each) and len(each) > 3)
        assert [each for each in distinctive if re.search(rf"\b{re.escape(each)}\b(?!\.)", stored(copy))] == []


def secretive_world():
    """Everything that a user can name has `secret` in it, and most of it bears on a decision."""
    cards = "GPU-secret-1,4,16000,NVIDIA-secretA,true,hami-core:GPU-secret-2,4,16000,NVIDIA-secretB,true,hami-core:"
    nodes = [
        node(name, labels={"secret.io/rank": rank, "secret-pool": "secret-a", "volcano.sh/revocable-zone": zone})
        for name, rank, zone in (("secret-9", "9", "secret-z"), ("secret-10", "10", "secret-z"), ("secret-x", "11", ""))
    ]
    for each in nodes:
        each["status"]["allocatable"] |= {"secret.io/fpga": "2", "volcano.sh/vgpu-number": "8"}
        each["status"]["allocatable"] |= {"volcano.sh/vgpu-memory": "32000", "volcano.sh/vgpu-cores": "200"}
        each["status"]["images"] = [{"names": ["secret/image:latest"], "sizeBytes": 10**9}]
        each["metadata"]["annotations"]["volcano.sh/node-vgpu-register"] = cards
    nodes[0]["spec"]["taints"] = [{"key": "secret-taint", "value": "secret-why", "effect": "NoSchedule"}]

    def asking(name, resources, **options):
        built = pod(name, namespace="secret-ns", **options)
        built["spec"]["containers"] = [{"name": "c", "image": "secret/image", "resources": {"limits": resources}}]
        return built

    above = [{"matchExpressions": [{"key": "secret.io/rank", "operator": "Gt", "values": ["10"]}]}]
    ranked = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": above}}}
    member = {"type": "Node", "selector": {"regexMatch": {"pattern": "^secret-[0-9]+$"}}}
    plugins = [
        "predicates",
        "proportion",
        "nodeorder",
        "network-topology-aware",
        plugin("deviceshare", {"deviceshare.VGPUEnable": True}),
        plugin("binpack", {"binpack.resources": "secret.io/fpga", "binpack.resources.secret.io/fpga": 5}),
        plugin("resource-strategy-fit", {"resources": {"secret.io/*": {"type": "MostAllocated", "weight": 3}}}),
        plugin("tdm", {"tdm.revocable-zone.secret-z": "00:00-00:00"}),
    ]
    anywhere = {"volcano.sh/revocable-zone": "*"}
    on_a_rack = {"networkTopology": {"mode": "hard", "highestTierAllowed": 1}}
    return World(
        config("enqueue, allocate, backfill", ["priority", "gang"], plugins),
        nodes,
        manifest("topology.volcano.sh/v1alpha1", "HyperNode", "secret-rack", spec={"tier": 1, "members": [member]}),
        queue("secret-queue", capability={"secret.io/fpga": 9}),
        storage_class("secret-class", provisioner="secret.csi", provision_time="2s"),
        claim("secret-claim", storage_class="secret-class", namespace="secret-ns"),
        pod("secret-disk", claims=["secret-claim"], namespace="secret-ns"),
        asking("secret-ranked", {"cpu": 1}, affinity=ranked),
        asking("secret-fpga", {"secret.io/fpga": 1}, replicas=5, annotations=anywhere),
        asking("secret-card", {"volcano.sh/vgpu-number": 1}, annotations={"nvidia.com/use-gputype": "secretb"}),
        pod("secret-picky", nodeSelector={"secret-pool": "secret-b"}),
        pod("secret-gated", schedulingGates=[{"name": "secret-gate"}]),
        job(
            "secret-job",
            queue="secret-queue",
            tasks=[task("secret-role", pods=2, annotations=anywhere)],
            spec=on_a_rack,
        ),
        gang("secret-lost", pods=1, queue="secret-missing"),
        flags=Flags(scheduler_names=("volcano", "secret-scheduler"), ignored_provisioners=("secret.other",)),
    )


async def test_nothing_secret_is_left_in_the_bytes():
    world = secretive_world()
    world.run("1s")
    world.take_snapshot()
    world.run("1m")
    now = world.cluster.now()
    messages = [
        Entry("pod", now, [FoundUnreadable("pod", "secret-ns/secret-bad", "secret-uid", "secret cause")]),
        Entry(OUTCOME, now, [Answered("bind", "secret-uid", "refused", "secret webhook says no")]),
        Entry(USAGE, now, [UsageTotals((UsageDay(since=0, until=1, charges=[Charge(queue="secret", namespace="")]),))]),
        Entry(WRITER, now, [Announced(writer="secret-host", epoch=2, cause="secret path")]),
    ]
    log = MemoryLog(Encoder(Head()).encode([*world.entries, *messages]))
    assert len(world.issued("bind")) >= 9
    assert world.pod("secret-ns/secret-ranked")["node"] == "secret-x"

    for start in (None, now - 60_000):
        copy, result = await anonymized(log, start)
        assert result.sessions
        assert re.findall(r".{0,40}secret.{0,20}", stored(copy), re.IGNORECASE) == []


async def test_a_job_is_still_known_by_its_owners_name(tmp_path):
    world = World(node("a"), job("train", pods=2, cpu=8))
    world.settle()
    await world.save(tmp_path / "original.db")
    assert command("export", tmp_path / "original.db", tmp_path / "copy.db", "--anonymize").status == 0

    [name] = command("whatif", tmp_path / "copy.db", "--output", "json").json["recorded"]["jobs"]
    assert re.fullmatch(r"default/name\.\d+", name)


async def test_a_session_that_does_not_follow_is_kept_as_recorded_and_said(tmp_path):
    world = World(node("secret-a"), node("secret-b"), pod("secret-p"))
    world.settle()
    entries = world.entries
    index, session = next((n, each) for n, each in enumerate(entries) if each.kind == SESSION)
    admit, bind = session.events[0].commands
    wrong = replace(session.events[0], commands=(admit, replace(bind, node="secret-b")))
    entries[index] = replace(session, events=[wrong])
    world.log.messages[:] = Encoder(Head()).encode(entries)
    await world.save(tmp_path / "diverged.db")

    done = command("export", tmp_path / "diverged.db", tmp_path / "copy.db", "--anonymize")
    assert done.status == 1
    assert f"1 session will not replay from it, the first from position {session.position}" in done.err
    assert b"secret" not in (tmp_path / "copy.db").read_bytes()
    assert command("replay", tmp_path / "copy.db", "--output", "json").json["diverged"] == 1


def test_the_device_plugins_config_map_and_the_samples_are_anonymized_and_still_decide_alike(tmp_path):
    names = {"resourceCountName": "secret.io/cards", "resourceMemoryName": "secret.io/memory"}
    allowed = [{"group": "secret-g", "geometries": [{"memory": 2000, "count": 2}]}]
    geometries = [{"models": ["secretA"], "allowedGeometries": allowed}]
    host = card_node("secret-n", cards=2, model="NVIDIA-secretA", mode="mig")
    host["status"]["allocatable"] |= {"secret.io/cards": "9", "secret.io/memory": "99999"}
    where = {"KnownGeometriesCMName": "secret-cm", "KnownGeometriesCMNamespace": "secret-ns"}
    configured = sharing(
        plugin("usage", {"thresholds": {"cpu": 50}}), GPUExclusiveRules=[{"secret": "secret"}], **where
    )
    configured["data"]["volcano-scheduler.conf"] += "metrics: {type: prometheus_adaptor}"
    world = World(
        configured,
        device_config("secret-cm", "secret-ns", knownMigGeometries=geometries, **names),
        host,
        manifest("tephra.sh/v1", "NodeUsage", "secret-n", cpu=60, delete_at="2s"),
        card_pod("secret-p", *[{"secret.io/memory": "1000"}] * 2, labels={"secret": "secret"}, replicas=3, every="2s"),
    )
    world.run("10s")
    assert len(world.issued("bind")) == 2

    anonymizer = Anonymizer()
    for entry in world.entries:
        anonymizer.study(entry)
    copy = [anonymizer.rewrite(entry) for entry in world.entries]
    assert not anonymizer.unfaithful
    assert b"secret" not in msgspec.json.encode(copy).lower()


def test_every_field_that_holds_text_has_a_rule():
    found, waiting = set(), [inspect.type_info(Event)]
    while waiting:
        for each in leaves(waiting.pop()):
            # Usage totals are left out of an anonymized copy.
            if isinstance(each, inspect.StructType) and each.cls not in (*found, UsageTotals):
                found.add(each.cls)
                waiting += (field.type for field in each.fields)

    ruled = {cls: {field for field, rule in plan_for(cls) if rule} for cls in found}
    assert {cls: fields for cls, fields in ruled.items() if fields} == {cls: set(RULES[cls]) for cls in RULES}
    assert set().union(*KEPT.values()) <= REWRITES.keys()


def test_a_new_field_with_text_stops_the_export():
    class Novel(Value, frozen=True):
        notes: tuple[dict[str, int], ...] = ()

    with pytest.raises(LookupError, match=r"Novel\.notes"):
        plan_for(Novel)


def test_every_key_that_the_scheduler_spells_out_is_kept():
    source = "".join(path.read_text() for path in Path(tephra.daemon.scheduler.decide.__file__).parent.rglob("*.py"))
    spelt = set(re.findall(r'"([a-z0-9.-]+\.(?:io|sh|org|com)/[\w.-]+)"', source))
    names = Names()
    names.settle()
    assert len(spelt) > 5
    assert {key for key in spelt if key not in names.key.kept | names.driver.kept | REWRITES.keys()} == set()


@given(st.sets(st.from_regex(r"(default|root|[a-z0-9])[a-z0-9.-]{0,4}", fullmatch=True)), st.sampled_from(["", "/"]))
def test_aliases_keep_the_order_of_names_among_those_that_stay(originals, ending):
    kept = {"default", "default-scheduler", "root"}
    aliases = Aliases("queue", kept, ending)
    ordered = sorted(map(aliases, originals | kept), key=lambda name: name + ending)
    aliases.settle()

    replaced = [aliases(name) + ending for name in ordered]
    assert replaced == sorted(set(replaced))
    assert {aliases(name) for name in originals} & originals <= kept


@given(st.sets(st.from_regex(r"[+-]?[0-9]{1,6}", fullmatch=True)))
def test_numbers_keep_their_order_and_stay_distinct(originals):
    numbers = Numbers()
    pairs = [(one, other) for one in map(numbers, originals) for other in originals if one != other]
    numbers.settle()

    for one, other in pairs:
        assert numbers(one) != numbers(other)
        assert (int(one) < int(other)) == (int(numbers(one)) < int(numbers(other)))
