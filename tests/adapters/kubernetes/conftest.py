from contextlib import AsyncExitStack
from dataclasses import replace

import pytest

from tephra.adapters.kubernetes import needed_permissions, open_backend
from tests.support.kube import Kube, eventually, manifest, role
from tests.support.kube_proxy import Proxy
from tests.support.observer import QUICK, Observer, options


@pytest.fixture
def kube(control_plane):
    with Kube(control_plane) as client:
        yield client


@pytest.fixture
async def proxy(control_plane):
    async with Proxy(control_plane) as running:
        yield running


@pytest.fixture(scope="module")
def scheduler_token(control_plane):
    """Of a service account with the permissions that the backend says it needs, and no other."""
    with Kube(control_plane) as admin:
        user = f"system:serviceaccount:{admin.namespace}:scheduler"
        needed = needed_permissions(lease_namespace=admin.namespace, node_lock=True)
        admin.create(manifest("ServiceAccount", "scheduler"), *role(user, needed))
        review = {"spec": {"user": user, "resourceAttributes": {"verb": "list", "resource": "pods"}}}
        reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        eventually(lambda: admin.request("POST", reviews, review)["status"]["allowed"])
        path = admin.path("ServiceAccount", "scheduler")
        yield admin.request("POST", f"{path}/token", {"spec": {}})["status"]["token"]


@pytest.fixture
async def connect(control_plane, scheduler_token, kube, proxy):
    """Opens a backend, as that account and through the proxy, and gives its observer."""
    kubeconfig = str(control_plane.kubeconfig_for("scheduler", {"token": scheduler_token}))

    async def connect(*, synced=True, tuning=None, **given):
        chosen = options(**{"kubeconfig": kubeconfig, "master": proxy.url, **given})
        backend = await stack.enter_async_context(open_backend(chosen, replace(QUICK, **tuning or {})))
        observer = Observer(backend, kube.namespace)
        if synced:
            await observer.sync()
            assert await backend.drain(10)
        return observer

    async with AsyncExitStack() as stack:
        yield connect
