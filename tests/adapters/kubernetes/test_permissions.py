from tephra.adapters.kubernetes import needed_permissions
from tephra.adapters.manifests import WATCHED_KINDS
from tests.support.kube import manifest, pod


async def test_missing_permissions_are_named(control_plane, connect):
    needed = needed_permissions(lease_namespace="volcano-system", node_lock=True)
    scheduler = await connect(synced=False)
    assert await scheduler.backend.missing_permissions(needed) == []

    nobody = await connect(synced=False, kubeconfig=str(control_plane.kubeconfig_for("limited")))
    missing = [str(permission) for permission in await nobody.backend.missing_permissions(needed)]
    assert {"create pods/binding", "get leases (coordination.k8s.io) in volcano-system"} < set(missing)


async def test_a_config_map_is_read_by_those_who_may(control_plane, kube, connect):
    kube.create(manifest("ConfigMap", "settings", data={"volcano-scheduler.conf": "actions: allocate"}))
    admin = (await connect(synced=False, kubeconfig=str(control_plane.kubeconfig))).backend
    assert await admin.read_config_map(kube.key("settings")) == {"volcano-scheduler.conf": "actions: allocate"}
    assert await admin.read_config_map(kube.key("absent")) is None
    assert await (await connect(synced=False)).backend.read_config_map(kube.key("settings")) is None


def test_a_shadow_only_reads():
    needed = needed_permissions(shadow=True, lease_namespace="volcano-system", node_lock=True)
    assert {permission.verb for permission in needed} == {"list", "watch"}


async def test_a_cluster_can_be_read_once_without_watching_or_writing(kube, proxy, connect):
    kube.create(pod("a"))
    observer = await connect(synced=False)
    listings = {listing.kind: listing for listing in await observer.backend.list_once()}
    assert list(listings) == list(WATCHED_KINDS)
    assert kube.key("a") in {each.key for each in listings["pod"].objects}
    assert proxy.writes() == proxy.seen("watch") == []
