"""Manifests of Dynamic Resource Allocation, for a World and for a real API server alike."""

from tests.support.kube import manifest

DRIVER = "gpu.example.com"
GPU = "gpu.example.com"
"""The class of all the driver's devices."""


def selectors(*expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def attribute(name):
    """How a selector names one of the driver's attributes."""
    return f"device.attributes['{DRIVER}'].{name}"


def device_class(name=GPU, selector=f"device.driver == '{DRIVER}'", **spec):
    return manifest("DeviceClass", name, spec={"selectors": selectors(selector), **spec})


def device(name, *, attributes=None, capacity=None, **fields):
    types = {int: "int", bool: "bool", str: "string"}
    return {
        "name": name,
        "attributes": {key: {types[type(value)]: value} for key, value in (attributes or {}).items()},
        "capacity": {
            key: size if isinstance(size, dict) else {"value": size} for key, size in (capacity or {}).items()
        },
        **fields,
    }


def resource_slice(node, devices=8, *, annotations=None, **spec):
    """The devices of one node, or so many plain ones."""
    if isinstance(devices, int):
        devices = [device(f"gpu-{index}") for index in range(devices)]
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": DRIVER, "nodeName": node, "pool": pool, "devices": devices, **spec}
    return manifest("ResourceSlice", f"{node}-gpus", annotations=annotations, spec=spec)


def request(*expressions, name="gpu", of=GPU, **fields):
    return {"name": name, "exactly": {"deviceClassName": of, "selectors": selectors(*expressions), **fields}}


def first_available(*requests, name="gpu"):
    return {"name": name, "firstAvailable": [{"name": each["name"], **each["exactly"]} for each in requests]}


def resource_claim(name, *requests, **devices):
    return manifest("ResourceClaim", name, spec={"devices": {"requests": list(requests or [request()]), **devices}})


def template(name, *requests, **devices):
    return manifest("ResourceClaimTemplate", name, spec={"spec": resource_claim(name, *requests, **devices)["spec"]})


def from_template(name):
    """The keywords that give a pod a claim of its own."""
    return {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": name}]}


def claiming(name):
    return {"resourceClaims": [{"name": "gpu", "resourceClaimName": name}]}


def devices_of(claim):
    """Those of a whole ResourceClaim, as `pool/device`."""
    results = claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", ())
    return [f"{each['pool']}/{each['device']}" for each in results]
