"""Manifests with defaults, and a world that plays them in process, so that tests read as stories.

    world = World(node("a", gpus=8), job("train", pods=2, gpus=8))
    world.settle()
    assert world.placed("train") == []
    assert world.why("train").cause == Cause.NO_NODES

    world.add(node("b", gpus=8))
    world.settle()
    assert world.placed("train") == ["a", "b"]
    assert world.run("10m") == []
    world.check_replay()

Every builder also takes `namespace` and the `sim.tephra/` annotations: `at="10s"`, `runtime="5m"`,
`delete_at`, `replicas`, `every`, `exit_code`, `stop_time`, `provision_time` and `provision_fails_on`.
Other keywords are fields of the spec, as Kubernetes spells them.
"""

import functools
import json
from collections.abc import Mapping

import yaml
from msgspec.structs import replace

from tephra.adapters.fake import check_expectation, parse_scenario
from tephra.adapters.fake.report import job_key
from tephra.adapters.fake.world import playing_order
from tephra.adapters.logs import MemoryLog, open_log
from tephra.daemon.config import DEFAULT_POLICY, KEY, read_policy
from tephra.daemon.replay import replay
from tephra.daemon.simulate import Simulation
from tephra.events.encoding import latest_snapshot, read_entries
from tephra.events.events import Decided
from tephra.events.policy import Flags
from tephra.events.time import parse_duration
from tephra.events.workload import EPOCH, Configure
from tests.support import kube

_DIRECTIONS = (
    "at",
    "delete_at",
    "controller_delay",
    "replicas",
    "every",
    "runtime",
    "exit_code",
    "stop_time",
    "provision_time",
    "provision_fails_on",
)
_DEFAULT_TIERS = tuple([plugin.name for plugin in tier] for tier in DEFAULT_POLICY.tiers)


def directed(build):
    """Lets a builder of one manifest take a namespace and the scenario's annotations."""

    @functools.wraps(build)
    def builder(*arguments, namespace=None, **options):
        given = {name: options.pop(name) for name in _DIRECTIONS if name in options}
        built = build(*arguments, **options)
        metadata = built["metadata"]
        directions = {f"sim.tephra/{name.replace('_', '-')}": str(value) for name, value in given.items()}
        metadata["annotations"] = {**metadata.get("annotations", {}), **directions}
        if namespace:
            metadata["namespace"] = namespace
        return built

    return builder


node = directed(kube.node)
pod = directed(kube.pod)
group = directed(kube.group)
queue = directed(kube.queue)
storage_class = directed(kube.storage_class)
claim = directed(kube.claim)
volume = directed(kube.volume)


@directed
def manifest(api_version, kind, name, *, labels=None, annotations=None, **fields):
    metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def priority_class(name, value, **fields):
    return manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)


def gang(name, *, pods, min_member=None, queue="default", at=0, namespace=None, **pod_options):
    """A PodGroup with no minResources, and its pods `<name>-0`..., which do not return once evicted."""
    common = {"at": at, "namespace": namespace}
    members = [pod(f"{name}-{index}", group=name, **common, **pod_options) for index in range(pods)]
    return [group(name, min_member=min_member or pods, queue=queue, **common), *members]


def task(name, *, pods=1, **pod_options):
    template = kube.pod(name, **pod_options)
    del template["metadata"]["name"]
    return {"name": name, "replicas": pods, "template": {key: template[key] for key in ("metadata", "spec")}}


@directed
def job(name, *, queue="default", min_available=0, priority_class="", tasks=(), spec=None, **task_options):
    """A Volcano Job. Without `tasks` it has one, whose pods are `<name>-main-0`..."""
    fields = {
        "queue": queue,
        "minAvailable": min_available,
        "priorityClassName": priority_class,
        "tasks": list(tasks) or [task("main", **task_options)],
    }
    return manifest("batch.volcano.sh/v1alpha1", "Job", name, spec=fields | (spec or {}))


def plugin(name, arguments=None, **switches):
    return {"name": name, "arguments": arguments or {}, **switches}


@directed
def config(actions="enqueue, allocate, backfill", *tiers, arguments=None, tephra=None):
    """The scheduler's ConfigMap. A tier lists names or `plugin`s; `arguments` are by action."""
    settings = {
        "actions": actions,
        "tiers": [
            {"plugins": [plugin(each) if isinstance(each, str) else each for each in tier]}
            for tier in tiers or _DEFAULT_TIERS
        ],
        "configurations": [{"name": name, "arguments": values} for name, values in (arguments or {}).items()],
        "tephra": tephra or {},
    }
    return manifest("v1", "ConfigMap", "volcano-scheduler-configmap", data={KEY: yaml.safe_dump(settings)})


def expect(at, *checks):
    return {"kind": "Expect", "at": at, "checks": list(checks)}


def as_yaml(*manifests):
    """Manifests, lists of them and YAML text, as the text of one file."""
    return "\n---\n".join(
        each if isinstance(each, str) else json.dumps(each) if isinstance(each, Mapping) else as_yaml(*each)
        for each in manifests
    )


class World:
    """Time passes only in `settle`, `run`, `run_to` and `finish`. Each returns the commands issued meanwhile."""

    def __init__(self, *manifests, flags=Flags()):  # noqa: B008
        scenario = _scenario(manifests)
        self.log = MemoryLog()
        self.commands = []
        self._read = 0
        policy = replace(scenario.policy or DEFAULT_POLICY, flags=flags)
        self._simulation = Simulation(scenario.workload, policy, self.log)
        self.cluster = self._simulation.cluster

    @property
    def cache(self):
        return self._simulation.cache

    @property
    def report(self):
        return self._simulation.report()

    @property
    def elapsed(self):
        return self.cluster.now() - EPOCH

    @property
    def entries(self):
        return _finish(_collect(read_entries(self.log)))

    def add(self, *manifests):
        """Create or replace objects, or the configuration. Their times count from now."""
        scenario, fake = _scenario(manifests), self.cluster.world
        if scenario.policy:
            fake.play(Configure(policy=scenario.policy))
        for step in sorted(scenario.workload.steps, key=playing_order):
            if step.at:
                fake.agenda.after(step.at, fake.play, step)
            else:
                fake.play(step)

    def delete(self, kind, name):
        """`kind` is ours, such as `pod`, `group` or `node`, or `job` for a Volcano Job."""
        known = self.cluster.world.store.tables.get(kind, ())
        self.cluster.world.delete(kind, name if name in known else _key(name))

    def settle(self):
        """Long enough for a chain of decisions, with the usual times to stop a pod and provision a volume."""
        return self.run("5s")

    def run(self, duration):
        return self._play(self.elapsed + parse_duration(duration))

    def run_to(self, time):
        return self._play(parse_duration(time))

    def finish(self):
        """Run until nothing more can happen."""
        return self._play(None)

    def job(self, name):
        """The cache's record of a PodGroup, or of the one made for this Volcano Job or bare pod."""
        jobs = self.cache.jobs
        named = (each for each in jobs.values() if each.group and job_key(each.group) == _key(name))
        return jobs.get(_key(name)) or next(named, None) or jobs[f"{_key(name)}#pod"]

    def placed(self, name):
        """The node of each live pod of a job, sorted."""
        pods = (task.pod for task in self.job(name).tasks.values())
        return sorted(each.node for each in pods if each.node and not each.finished and not each.terminating)

    def why(self, name):
        """The `Reason` that a job waits for, if any."""
        return self.job(name).state.reason

    def pod(self, name):
        return self.report["pods"][_key(name)]

    def phase(self, name):
        return self.report["jobs"][_key(name)]["phase"]

    def issued(self, command_type):
        return [command for command in self.commands if command.type == command_type]

    def check(self, *checks):
        """Judge checks, written as those of an Expect, now."""
        [expectation] = _scenario([expect(self.elapsed / 1000, *checks)]).expectations
        failures = check_expectation(expectation, self.report)
        assert not failures, "\n".join(failures)

    def take_snapshot(self):
        _finish(self._simulation.journal.snapshot())

    def check_replay(self):
        """Every session comes out as recorded, from the start and from each snapshot."""
        start = None
        while True:
            start = _finish(latest_snapshot(self.log, start))
            result = _finish(replay(self.log, start))
            assert not result.divergences, f"from position {start or 1}: {result.divergences[0]}"
            if start is None:
                assert result.sessions or not self.commands
                return

    async def save(self, address):
        """Copy the log to a new file or stream."""
        async with open_log(address, "create") as copy:
            await copy.append(self.log.messages)

    def _play(self, until):
        _finish(self._simulation.play(until))
        entries = _finish(_collect(read_entries(self.log, self._read + 1)))
        self._read = entries[-1].position if entries else self._read
        sessions = (event for entry in entries for event in entry.events if isinstance(event, Decided))
        issued = [command for session in sessions for command in session.commands]
        self.commands += issued
        return issued


def _scenario(manifests):
    return parse_scenario(as_yaml(*manifests), "world.yaml", _policy_without_remarks)


def _policy_without_remarks(*source):
    """A test whose configuration is ignored in part would not test what it says."""
    read = read_policy(*source)
    assert not read.warnings + read.unsupported, [str(each) for each in read.warnings + read.unsupported]
    return read.policy


def _key(name):
    return name if "/" in name else f"default/{name}"


async def _collect(iterator):
    return [each async for each in iterator]


def _finish(coroutine):
    """Nothing in memory ever waits, so no event loop is needed, and async tests can use a World too."""
    try:
        while True:
            assert coroutine.send(None) is None, "something waits for real I/O"
    except StopIteration as end:
        return end.value
