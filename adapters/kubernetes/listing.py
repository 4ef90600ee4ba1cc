"""Listing one kind, and telling a kind that the cluster lacks from one that is out of reach."""

from collections.abc import Callable
from urllib.parse import quote

import anyio
import msgspec

from ...events.backend import Listing
from ...events.events import FoundUnreadable
from ...events.objects import REQUIRED_KINDS, AnyObject
from ...events.storage import Attachment
from ..manifests import API_KINDS, Unreadable, decode
from .api import Api, Refused, Reply, Retry, collection_path, shallow
from .mirror import Observed
from .tuning import Tuning

_PAGE_ATTEMPTS = 10


class _PageMetadata(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class _Page(msgspec.Struct):
    metadata: _PageMetadata
    items: list[msgspec.Raw] | None = None


class _Version(msgspec.Struct, rename="camel"):
    group_version: str


class _ApiGroup(msgspec.Struct):
    versions: list[_Version]


class _ApiGroups(msgspec.Struct):
    groups: list[_ApiGroup]


class _ApiResource(msgspec.Struct):
    name: str


class _ApiResources(msgspec.Struct):
    resources: list[_ApiResource]


def may_go_without(kind: str) -> bool:
    """Return whether the kind counts as absent if Tephra's role may not read it.

    Volcano's role has had attachments only since v1.12, and they only make attach limits more exact.
    """
    return kind not in REQUIRED_KINDS or kind == Attachment.kind


async def list_kind(
    api: Api, kind: str, tuning: Tuning, saw: Callable[[Observed], None] = lambda _: None
) -> tuple[Listing, str]:
    """Return a consistent read of a kind, and its resource version. Raises `Retry` or `Refused`.

    A kind is absent only if discovery says so, or if `may_go_without` allows it.
    """
    try:
        return await _list_pages(api, kind, tuning, saw)
    except (Retry, Refused) as failure:
        # A role that predates a CRD gets a 403 for it, since rights are checked first.
        if failure.status not in (403, 404):
            raise
        if (failure.status == 403 and may_go_without(kind)) or not await _is_served(api, kind):
            return Listing(kind, absent=True), ""
        raise


def read_object(kind: str, raw: bytes) -> tuple[Observed, AnyObject | FoundUnreadable]:
    """Return one object of a list or a watch: for the mirror, and for the log."""
    try:
        slim, version = decode(kind, raw)
    except Unreadable as error:
        observed = Observed(error.key, error.uid, error.resource_version, raw, None)
        return observed, FoundUnreadable(kind, error.key, error.uid, str(error))
    return Observed(slim.key, slim.uid, version, raw, slim), slim


async def _list_pages(api: Api, kind: str, tuning: Tuning, saw: Callable[[Observed], None]) -> tuple[Listing, str]:
    objects: list[AnyObject] = []
    unreadable: list[FoundUnreadable] = []
    # Naming no version is what makes the list consistent, and paged.
    path = first_page = f"{collection_path(kind)}?limit={tuning.page_size}"
    while True:
        reply = await _get_page(api, path, tuning)
        if reply.status == 410 and "continue=" in path:
            # The pages outlived their version, and would again: take everything in one.
            objects, unreadable, path = [], [], collection_path(kind)
            continue
        page = _page_of(reply.accepted())
        for raw in page.items or ():
            observed, item = read_object(kind, shallow(bytes(raw)))
            saw(observed)
            if isinstance(item, FoundUnreadable):
                unreadable.append(item)
            else:
                objects.append(item)
        if not page.metadata.next_page:
            return Listing(kind, objects, unreadable), page.metadata.resource_version
        path = f"{first_page}&continue={quote(page.metadata.next_page, safe='')}"


async def _get_page(api: Api, path: str, tuning: Tuning) -> Reply:
    """Ask again for a page that was throttled, or whose failure would lose the pages before it."""
    for attempt in range(_PAGE_ATTEMPTS - 1):
        try:
            return await api.get(path, tuning.list_timeout)
        except Retry as failure:
            if failure.status != 429 and "continue=" not in path:
                raise
            await anyio.sleep(failure.after or tuning.backoff(attempt))
    return await api.get(path, tuning.list_timeout)


def _page_of(body: bytes) -> _Page:
    try:
        try:
            return msgspec.json.decode(body, type=_Page)
        except RecursionError:  # Too rare to search every page for.
            return msgspec.json.decode(shallow(body), type=_Page)
    except msgspec.DecodeError:
        raise Retry("the reply is not a Kubernetes list") from None


async def _is_served(api: Api, kind: str) -> bool:
    """Return what discovery says of the kind. Raises `Retry` if that is out of reach too."""
    served = API_KINDS[kind]
    if not served.group:
        return True
    try:
        groups = msgspec.json.decode((await api.get("/apis")).accepted(), type=_ApiGroups).groups
        if all(version.group_version != served.api_version for group in groups for version in group.versions):
            return False
        listed = msgspec.json.decode((await api.get(f"/apis/{served.api_version}")).accepted(), type=_ApiResources)
    except msgspec.DecodeError:
        raise Retry("the reply is not Kubernetes' list of its APIs") from None
    return any(resource.name == served.plural for resource in listed.resources)
