"""Builders for manifests, and a fake cluster on which a test plays the scheduler by hand."""

import yaml

from tephra.adapters.fake import FakeCluster, parse_scenario
from tephra.events.backend import Exhausted
from tephra.events.commands import Admit, Bind, BindVolumes, Evict, VolumeChoice
from tephra.events.events import Answered
from tephra.events.policy import Policy
from tephra.events.storage import ClaimRef
from tephra.events.time import parse_duration


def read_policy(text, file, first_line):
    return Policy(actions=(text.strip(), f"{file}:{first_line}"))


def manifest(kind, name, sim=None, meta=None, **fields):
    metadata = {"name": name, **(meta or {})}
    directions = {f"sim.tephra/{key}": str(value) for key, value in (sim or {}).items()}
    metadata["annotations"] = metadata.get("annotations", {}) | directions
    return {"kind": kind, "metadata": metadata, **fields}


def node(name="n1", sim=None, meta=None, **status):
    return manifest("Node", name, sim, meta, status={"capacity": {"cpu": 8}, **status})


def pod_spec(cpu=1, **spec):
    return {"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}, "limits": {"cpu": cpu}}}], **spec}


def pod(name="p", sim=None, meta=None, status=None, **spec):
    return manifest("Pod", name, sim, meta, spec=pod_spec(**{"schedulerName": "volcano"} | spec), status=status)


def task(name="w", replicas=1, sim=None, spec=None, **fields):
    template = {"metadata": manifest("", "", sim)["metadata"], "spec": pod_spec(**spec or {})}
    return {"name": name, "replicas": replicas, "template": template, **fields}


def job(name="j", *tasks, sim=None, meta=None, status=None, **spec):
    spec = {"tasks": list(tasks or [task()]), **spec}
    return manifest("Job", name, sim, meta, apiVersion="batch.volcano.sh/v1alpha1", spec=spec, status=status)


def claim(name="data", sim=None, meta=None, size="1Gi", **spec):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}, **spec}
    return manifest("PersistentVolumeClaim", name, sim, meta, spec=spec)


def volume(name="pv", size="1Gi", **spec):
    spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": size}, **spec}
    return manifest("PersistentVolume", name, spec=spec)


def storage_class(name="disk", sim=None, meta=None, mode="WaitForFirstConsumer", provisioner="csi.example.com"):
    return manifest("StorageClass", name, sim, meta, provisioner=provisioner, volumeBindingMode=mode)


def scenario(*manifests):
    text = "\n---\n".join(each if isinstance(each, str) else yaml.safe_dump(each) for each in manifests)
    return parse_scenario(text, "s.yaml", read_policy)


class Stage:
    def __init__(self, workload):
        self.cluster = FakeCluster(workload, until=0)
        self.elapsed = 0
        self.news = []

    @classmethod
    async def of(cls, *manifests):
        return await cls(scenario(*manifests).workload).wait(0)

    async def wait(self, duration):
        self.elapsed += parse_duration(duration)
        self.cluster.extend(self.elapsed)
        self.news = []
        try:
            while True:
                self.news += await self.cluster.poll(None)
        except Exhausted:
            return self

    async def do(self, *commands):
        """The results of the commands."""
        self.cluster.submit(commands)
        await self.wait(0)
        return [each.result for each in self.news if isinstance(each, Answered)]

    def all(self, kind):
        return {each.name: each for each in self.cluster.world.store.tables[kind].values()}

    def one(self, kind):
        (only,) = self.all(kind).values()
        return only

    def report(self, section):
        entries = self.cluster.report({})[section]
        return {key.removeprefix("default/"): entry for key, entry in entries.items()}

    def phases(self, section="pods"):
        return {name: entry["phase"] for name, entry in self.report(section).items()}

    async def admit(self):
        waiting = [group for group in self.all("group").values() if group.phase == "Pending"]
        return await self.do(*(Admit(uid=group.uid, job=group.key) for group in waiting))

    async def bind(self, *names, on="n1", **fields):
        pods = [each for each in self.all("pod").values() if (each.name in names if names else not each.node)]
        return await self.do(*(Bind(uid=each.uid, pod=each.key, node=on, **fields) for each in pods))

    async def start(self):
        await self.admit()
        await self.bind()
        return self

    async def evict(self, name):
        victim = self.all("pod")[name]
        return await self.do(Evict(uid=victim.uid, pod=victim.key, node=victim.node, action="preempt", rule=""))

    async def ask_for_volumes(self, on="n1", **volumes):
        """For the only pod: each claim with its chosen volume, or with none to provision one."""
        user, claims = self.one("pod"), self.all("claim")
        choices = [VolumeChoice(ClaimRef(claims[name].key, claims[name].uid), pv) for name, pv in volumes.items()]
        return await self.do(BindVolumes(uid=user.uid, pod=user.key, node=on, unit="", volumes=tuple(choices)))
