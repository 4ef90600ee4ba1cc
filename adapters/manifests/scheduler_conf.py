"""Where a scheduler configuration is: under which key of a ConfigMap, and in which file of a folder."""

import re
from collections.abc import Iterable

from ...events.errors import BadInput
from .documents import Document, parse_documents
from .files import files_in, files_named, is_folder, read_text

KEY = "volcano-scheduler.conf"

_SECTION = re.compile(r"""(?:^ *|[{,] *)["']?(?:actions|tiers)["']? *:""", re.MULTILINE)


def configuration_key(data: object) -> str | None:
    """Return the key under which a ConfigMap's data holds the configuration, if it does.

    That is Volcano's own key. Vendors use others, so it is otherwise the only `.conf` key, provided that its text
    has a scheduler configuration's sections and is not, say, an nginx.conf.
    """
    if not isinstance(data, dict):
        return None
    if KEY in data:
        return KEY
    keys = [key for key in data if key.endswith(".conf")]
    return keys[0] if len(keys) == 1 and _SECTION.search(str(data[keys[0]])) else None


def holds_configuration(document: Document) -> bool:
    return document.body.get("kind") == "ConfigMap" and configuration_key(document.body.get("data")) is not None


def configuration_file(path: str) -> str:
    """Return the path itself, or the one file under a folder that holds a configuration. Raises BadInput."""
    if not is_folder(path):
        return path
    found = [*files_named(KEY, path), *filter(_has_configuration, files_in(path))] or _vendors_files(path)
    if not found:
        raise BadInput(f"this folder has no {KEY}, and no ConfigMap with that key", path)
    if len(found) > 1:
        raise BadInput(f"both {found[0]} and {found[1]} hold a scheduler configuration; name one", path)
    return found[0]


def skipped_configurations(scenario_paths: Iterable[str]) -> list[str]:
    """Return a warning for each bare configuration in a scenario's folders, where only manifests are read."""
    return [
        f"{file}: this is no manifest, and is skipped; to use it, give it as --scheduler-conf"
        for folder in filter(is_folder, scenario_paths)
        for file in files_named(KEY, folder) or _vendors_files(folder)
    ]


def is_bare_configuration(path: str) -> bool:
    """Return whether this is a file with a scheduler configuration that no ConfigMap is wrapped around."""
    return not is_folder(path) and any(map(_is_bare, parse_documents(read_text(path), path)))


def _is_bare(document: Document) -> bool:
    return "actions" in document.body and "kind" not in document.body


def _vendors_files(folder: str) -> list[str]:
    """A mounted ConfigMap has a file for each key, so a vendor's is named like `default-scheduler.conf`."""
    return files_named("*scheduler*.conf", folder)


def _has_configuration(file: str) -> bool:
    return any(holds_configuration(each) or _is_bare(each) for each in parse_documents(read_text(file), file))
