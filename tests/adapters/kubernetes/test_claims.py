"""What the API server accepts of claims, with the features that are on by default from Kubernetes 1.36."""

import pytest
from msgspec.structs import replace

from tephra.adapters.kubernetes import open_backend
from tephra.events.commands import ReleaseClaim, ReserveClaim
from tephra.events.devices import AllocatedDevice, Allocation, Amount, Consumer
from tests.support.control_plane import PROGRAMS, ControlPlane
from tests.support.devices import (
    DRIVER,
    GPU,
    claiming,
    device_class,
    devices_of,
    first_available,
    request,
    resource_claim,
)
from tests.support.kube import Kube, pod
from tests.support.observer import QUICK, Observer, options
from tests.support.programs import require

GATES = ["DRADeviceTaints", "DRAConsumableCapacity", "DRAExtendedResource", "DRADeviceBindingConditions"]


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    require(*PROGRAMS)
    flags = [f"--feature-gates={','.join(f'{gate}=true' for gate in GATES)}"]
    with ControlPlane(tmp_path_factory.mktemp("claims"), crds=False, api_server_flags=flags) as running:
        yield running


@pytest.fixture
def kube(plane):
    with Kube(plane) as client:
        client.create(device_class())
        yield client


@pytest.fixture
async def observer(plane, kube):
    async with open_backend(options(kubeconfig=str(plane.kubeconfig)), QUICK) as backend:
        yield await Observer(backend, kube.namespace).sync()


def allocation(*names, request="gpu", **fields):
    devices = (AllocatedDevice(request=request, driver=DRIVER, pool="a", device=name, **fields) for name in names)
    return Allocation(tuple(devices))


def release_of(reserve, *consumers):
    fields = {field: getattr(reserve, field) for field in ("uid", "namespace", "claim", "allocation")}
    return ReleaseClaim(**fields, consumers=consumers)


async def test_a_share_is_written_once_and_goes_with_its_last_consumer(kube, observer):
    toleration = {"key": "hot", "operator": "Exists"}
    small = request(name="small", tolerations=[toleration], capacity={"requests": {"memory": "8Gi"}})
    for_large = {"requests": ["gpu/large"], "opaque": {"driver": DRIVER, "parameters": {}}}
    claim = resource_claim("shared", first_available(request(name="large"), small), config=[for_large])
    uid, *pods = kube.create(claim, pod("a", **claiming("shared")), pod("b", **claiming("shared")))
    first, second = map(Consumer, "ab", pods)
    conditions = {"conditions": ("Attached",), "failure_conditions": ("Failed",)}
    share = allocation(
        "gpu-0", request="gpu/small", shared=True, consumed=(Amount("memory", 2**33 * 1000),), **conditions
    )
    reserve = ReserveClaim(
        uid=uid, namespace=kube.namespace, claim="shared", consumers=(first,), allocation=share, allocates=True
    )
    joining = replace(reserve, consumers=(second,), allocates=False)

    assert await observer.results(joining) == ["refused"]
    assert await observer.results(reserve, reserve, joining) == ["done"] * 3
    assert await observer.results(replace(reserve, allocation=allocation("gpu-1"))) == ["refused"]
    seen = await observer.until(
        lambda: (found := observer.find("resourceclaim", "shared")) and found.consumers[1:] and found
    )
    assert (seen.allocation.devices, seen.consumers) == (share.devices, (first, second))
    written = kube.get("ResourceClaim", "shared")["status"]["allocation"]["devices"]
    assert (written["results"][0]["tolerations"], written.get("config")) == ([toleration], None)

    assert await observer.results(release_of(reserve, first)) == ["done"]
    assert devices_of(kube.get("ResourceClaim", "shared")) == ["a/gpu-0"]
    assert await observer.results(release_of(reserve, second), release_of(reserve, second)) == ["done"] * 2
    assert kube.get("ResourceClaim", "shared")["status"] == {}


async def test_an_extended_resource_gets_a_claim_with_a_request_for_each_container(kube, observer):
    manifest = pod("a", gpus=2)
    (main,) = manifest["spec"]["containers"]
    manifest["spec"]["containers"].append(pod("", gpus=1)["spec"]["containers"][0] | {"name": "second"})
    manifest["spec"]["initContainers"] = [main | {"name": "first"}]
    (uid,) = kube.create(manifest)
    reserve = ReserveClaim(
        uid=f"{uid}#claim",
        namespace=kube.namespace,
        consumers=(Consumer("a", uid),),
        allocation=allocation("gpu-0", "gpu-1", "gpu-2", request=GPU),
        allocates=True,
        extended={"nvidia.com/gpu": GPU},
    )

    assert await observer.results(reserve, reserve) == ["done"] * 2
    (claim,), status = kube.list("ResourceClaim"), kube.get("Pod", "a")["status"]["extendedResourceClaimStatus"]
    assert status["resourceClaimName"] == claim["metadata"]["name"]
    counts = {each["name"]: each["exactly"]["count"] for each in claim["spec"]["devices"]["requests"]}
    given = {each["containerName"]: counts[each["requestName"]] for each in status["requestMappings"]}
    assert (given, len(devices_of(claim))) == ({"main": 2, "second": 1, "first": 2}, 3)

    assert await observer.results(release_of(reserve, *reserve.consumers)) == ["done"]
    assert kube.list("ResourceClaim") == []
    assert "extendedResourceClaimStatus" not in kube.get("Pod", "a")["status"]
