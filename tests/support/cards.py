"""Builders for nodes and pods that share GPUs."""

import yaml

from tests.support.world import config, manifest, node, plugin, pod

REGISTER = "volcano.sh/node-vgpu-register"
ASSIGNED = "volcano.sh/vgpu-ids-new"
RENAMED = {
    "resourceCountName": "example.com/cards",
    "resourceMemoryName": "example.com/memory",
    "resourceMemoryPercentageName": "example.com/percent",
}


def card_node(name, *, cards=1, size=8000, slots=10, model="NVIDIA-L4", mode="hami-core", annotations=(), **options):
    """Its cards are `<name>0`..., and `model` may be a list with one for each."""
    models = [model] * cards if isinstance(model, str) else model
    register = "".join(f"{name}{at},{slots},{size},{each},true,{mode}:" for at, each in enumerate(models))
    built = node(name, annotations={REGISTER: register, **dict(annotations)}, **{"cpu": 32, **options})
    # More than the cards have, so that it is always the cards that refuse a pod.
    built["status"]["allocatable"].update(vgpu(number=1000, memory=10**7, cores=10_000))
    return built


def renamed_node(name):
    """Its device plugin advertises the resources of `RENAMED`."""
    built = card_node(name)
    amounts = built["status"]["allocatable"]
    amounts["example.com/cards"] = amounts.pop("volcano.sh/vgpu-number")
    amounts["example.com/memory"] = amounts.pop("volcano.sh/vgpu-memory")
    return built


def device_config(name="volcano-vgpu-device-config", namespace="kube-system", **nvidia):
    data = {"device-config.yaml": yaml.safe_dump({"nvidia": nvidia})}
    return manifest("v1", "ConfigMap", name, namespace=namespace, data=data)


def mig_config(**options):
    """An A100 is one instance of 20000 and two of 5000, or else one of 40000."""
    mixed = [{"name": "3g", "memory": 20000, "count": 1}, {"name": "1g", "memory": 5000, "count": 2}]
    whole = [{"name": "7g", "memory": 40000, "count": 1}]
    allowed = [{"group": "mixed", "geometries": mixed}, {"group": "whole", "geometries": whole}]
    return device_config(knownMigGeometries=[{"models": ["A30", "A100"], "allowedGeometries": allowed}], **options)


def vgpu(**amounts):
    return {f"volcano.sh/vgpu-{name.replace('_', '-')}": str(amount) for name, amount in amounts.items()}


def card_pod(name, *containers, **options):
    """Each container is given by its limits, as `vgpu` writes them."""
    built = pod(name, **options)
    [main] = built["spec"]["containers"]
    built["spec"]["containers"] += [
        {"name": f"more-{at}", "image": "busybox", "resources": {"limits": limits}}
        for at, limits in enumerate(containers[1:])
    ]
    main["resources"]["limits"] = containers[0]
    return built


def slice_pod(name, memory, cores=0, *, cards=1, **options):
    return card_pod(name, vgpu(number=cards, memory=memory, cores=cores), **options)


def holder(name, card, memory, cores=0, **options):
    """A pod that already runs on a card of a `card_node`."""
    assigned = {ASSIGNED: f"{card},NVIDIA,{memory},{cores}:"}
    built = slice_pod(name, memory, cores, nodeName=card[:-1], annotations=assigned, **options)
    return built | {"status": {"phase": "Running"}}


def sharing(*more_plugins, actions="enqueue, allocate, backfill", **arguments):
    """A configuration with deviceshare on. Its arguments are given without their prefix."""
    prefixed = {f"deviceshare.{name}": value for name, value in {"VGPUEnable": True, **arguments}.items()}
    return config(actions, ["priority"], ["gang", "predicates", plugin("deviceshare", prefixed), *more_plugins])


def assigned(world):
    """What was written for the device plugin, by pod name."""
    return {bind.pod.removeprefix("default/"): bind.annotations.get(ASSIGNED) for bind in world.issued("bind")}


def cards_of(world, name):
    """The UUIDs of a pod's cards, in the order written; empty while it waits."""
    records = (assigned(world).get(name) or "").replace(";", "").split(":")
    return [record.split(",")[0] for record in records if record]
