"""Finds the files that a path stands for, and reads them in any Unicode encoding."""

import io
import json
import os
import sys
from pathlib import Path
from typing import BinaryIO

from ...events.errors import BadInput, suggest
from . import limits

STDIN = "-"
SUFFIXES = (".yaml", ".yml", ".json")


def display_name(path: str) -> str:
    return "<stdin>" if path == STDIN else path


def is_folder(path: str) -> bool:
    return path != STDIN and os.path.isdir(path)  # noqa: PTH112 - Path takes "" for ".", and may raise.


def files_in(folder: str) -> list[str]:
    """Return the manifests under a folder, by name."""
    return [path for path in files_named("*", folder) if Path(path).suffix.lower() in SUFFIXES]


def files_named(pattern: str, folder: str) -> list[str]:
    """Return the matching files at any depth, by name. Hidden ones are editors' and mounted ConfigMaps' copies."""
    return [
        str(path)
        for path in sorted(Path(folder).rglob(pattern))
        if not path.is_dir() and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]


def read_text(path: str) -> str:
    """Return the text of a file, or of standard input for `-`, with plain line ends. Raises BadInput."""
    data = _read_bytes(path)
    try:
        text = data.decode(json.detect_encoding(data))  # YAML allows the same three encodings as JSON.
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = "this is not UTF-8 or UTF-16 text; save the file as UTF-8"
        raise BadInput(cause, f"{display_name(path)}:{line}") from None
    return text.replace("\r\n", "\n")


def _read_bytes(path: str) -> bytes:
    name = display_name(path)
    if not path:
        raise BadInput("a file's name is empty; is a shell variable unset?")
    try:
        if path == STDIN:
            return _read_standard_input(name)
        if Path(path).stat().st_size > limits.FILE_BYTES:
            raise BadInput(limits.FILE_TOO_LARGE, name)
        with Path(path).open("rb") as stream:
            return _read_within_limit(stream, name)
    except FileNotFoundError:
        neighbours = (each.name for each in Path(path).parent.glob("*"))
        raise BadInput(f"no such file{suggest(Path(path).name, neighbours)}", name) from None
    except OSError as error:
        raise BadInput(f"cannot be read: {(error.strerror or str(error)).lower()}", name) from None


def _read_standard_input(name: str) -> bytes:
    if sys.stdin is None or sys.stdin.closed:
        raise BadInput("it is closed, or `-` is given twice; it can be read only once", name)
    with sys.stdin.buffer as stream:
        return _read_within_limit(stream, name)


def _read_within_limit(stream: BinaryIO, name: str) -> bytes:
    data = io.BytesIO()
    while chunk := stream.read(limits.MIB):
        if b"\0\0\0\0\0\0\0\0" in chunk:
            raise BadInput("this is not a text file", f"{name}:1")
        if data.tell() + len(chunk) > limits.FILE_BYTES:
            raise BadInput(limits.FILE_TOO_LARGE, name)
        data.write(chunk)
    return data.getvalue()
