"""`tephra snapshot`."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import typer
import yaml

from ...adapters.manifests import API_KINDS, to_manifest
from ...adapters.manifests.scheduler_conf import configuration_key
from ...events.backend import BackendOptions, Listing
from ...events.cards import card_config_key
from ...events.objects import KINDS, POLLED_KINDS
from ...events.policy import Flags, Policy
from ..config import KEY, write_policy
from .configuration import policy_of_file, policy_of_text
from .options import Format, Output, SchedulerConf
from .terminal import complain, counted, print_json, warn, write

_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


def snapshot(
    kubeconfig: Annotated[
        str | None, typer.Option(metavar="FILE", help="By default $KUBECONFIG, or ~/.kube/config.")
    ] = None,
    config_map: Annotated[
        str, typer.Option(metavar="NS/NAME", help="Where the cluster keeps its scheduler's configuration.")
    ] = "volcano-system/volcano-scheduler-configmap",
    scheduler_conf: SchedulerConf = None,
    output: Output = Format.TEXT,
) -> None:
    """Write a live cluster to stdout, as a scenario that `tephra simulate` and `tephra fit` can read.

    It only reads. Objects are cut down to what scheduling needs: names, labels and images stay, and there is
    no env, command, argument or Secret. Pods are written as they stand, without their controllers, so none
    ends and an evicted one does not return. JSON loads several times faster than YAML, for a large cluster.

    Example:
      tephra snapshot > cluster.yaml
      tephra simulate cluster.yaml new-job.yaml
    """
    policy = None if scheduler_conf is None else policy_of_file(scheduler_conf)
    listings, policy = asyncio.run(_read_cluster(kubeconfig, config_map, policy))
    for listing in listings:
        warn(f"{each.kind} {each.key} is left out: {each.cause}" for each in listing.unreadable)
    for listing in listings:
        needed_by = API_KINDS[listing.kind].needed_by
        if listing.absent and needed_by and any(needed_by(each) for other in listings for each in other.objects):
            warn([f"cannot list {API_KINDS[listing.kind].plural}, which some of the objects may need"])
    if policy is None:
        warn([f"cannot read {KEY} in the ConfigMap {config_map}, so a simulation will use the default"])
    manifests = _manifests(listings, policy)
    if output is Format.JSON:
        print_json({"apiVersion": "v1", "kind": "List", "items": list(manifests)})
    else:
        for manifest in manifests:
            write(yaml.dump(manifest, Dumper=_DUMPER, explicit_start=True, sort_keys=False))
    complain(f"Wrote {counted(sum(len(listing.objects) for listing in listings), 'object')}.")


async def _read_cluster(
    kubeconfig: str | None, config_map: str, policy: Policy | None
) -> tuple[list[Listing], Policy | None]:
    from ...adapters.kubernetes import open_backend

    # A shadow's client refuses to write.
    options = BackendOptions(read_policy=policy_of_text, flags=Flags(shadow=True), kubeconfig=kubeconfig)
    async with open_backend(options) as backend:
        if policy is None:
            data = await backend.read_config_map(config_map) or {}
            if (key := configuration_key(data)) and data[key]:
                policy = policy_of_text(data[key], config_map, 1)
        listings = await backend.list_once(kind for kind in KINDS if kind not in POLLED_KINDS)
        if policy and (key := card_config_key(policy)):
            listings.append(await backend.read_card_config(key))
        return listings, policy


def _manifests(listings: Sequence[Listing], policy: Policy | None) -> Iterator[dict[str, Any]]:
    if policy is not None:
        metadata = {"name": "volcano-scheduler-configmap", "namespace": "volcano-system"}
        yield {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {KEY: write_policy(policy)}}
    for listing in listings:
        yield from map(to_manifest, sorted(listing.objects, key=lambda each: each.key))
