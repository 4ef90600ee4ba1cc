"""The objects in files, each able to say on which line any of its fields stands."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...events.errors import BadInput
from .files import SUFFIXES, display_name, files_in, is_folder, read_text
from .json_reader import is_json, read_json
from .lenient import FieldPath, describe
from .syntax import Outline, Parsed
from .yaml_reader import read_yaml


@dataclass(frozen=True, slots=True)
class Document:
    """One object of a file.

    Keys are text. A plain scalar is a number or a boolean only if it prints back as written, so read
    scalars with `as_text`, `as_int` and `as_bool`. Aliases share their anchor's value: copy before changing.
    """

    body: dict[str, Any]
    file: str
    _outline: Callable[[], Outline] = field(repr=False, compare=False)
    _prefix: FieldPath = field(default=(), repr=False, compare=False)

    def line(self, *path: str | int) -> int:
        """Return the line of the deepest field on the path that exists."""
        return self._find(path)[0]

    def embedded(self, *path: str) -> tuple[str, int]:
        """Return the file and first line by which to report on the text at a path.

        The lines of a quoted string are not the file's, so they are counted after the place of its key.
        """
        line, start = self._find(path)
        is_block = isinstance(start, int) and start > line
        return (self.file, start) if is_block else (f"{self.file}:{line}: {path[-1]}", 1)

    def place(self, *path: str | int) -> str:
        return f"{self.file}:{self.line(*path)}"

    def error(self, cause: str, *path: str | int) -> BadInput:
        return BadInput(cause, self.place(*path))

    def _find(self, path: FieldPath) -> Outline:
        outline = self._outline()
        for step in self._prefix + path:
            try:
                outline = outline[1][step]
            except (LookupError, TypeError):
                break
        return outline


def read_documents(paths: Sequence[str]) -> Iterator[Document]:
    """Yield the objects of files, of folders, and of standard input for `-`. Raises BadInput."""
    for path in paths:
        found = False
        for file in files_in(path) if is_folder(path) else [path]:
            for document in parse_documents(read_text(file), display_name(file)):
                found = True
                yield document
        if not found and is_folder(path):
            raise BadInput(f"no object in any {', '.join(SUFFIXES)} file of this folder", path)
        if not found:
            raise BadInput("no object in this file", f"{display_name(path)}:1")


def parse_documents(text: str, file: str, first_line: int = 1) -> Iterator[Document]:
    """Yield the objects, if any, of YAML or JSON text that starts on that line of the file. Raises BadInput."""
    # Each of several files that were joined with `cat` may begin with a byte-order mark.
    return _documents(text.removeprefix("\ufeff").replace("\n\ufeff", "\n").encode(), file, first_line)


def _documents(data: bytes, file: str, first_line: int) -> Iterator[Document]:
    read = read_json if is_json(data) else read_yaml
    for value, outline, within in _once_typed(read(data, file, first_line)):
        yield from _objects(Document(value, file, outline), within or {})


def _once_typed(stream: Iterable[Parsed]) -> Iterator[Parsed]:
    """Holds back items without a kind until their list has named its own, which it may do after them."""
    held: list[Parsed] = []
    for parsed in stream:
        held.append(parsed)
        value, _, within = held[0]
        untyped = isinstance(value, dict) and "kind" not in value and "kind" not in (within or {})
        if not untyped or parsed.within is None:
            yield from held
            held.clear()
    yield from held


def _objects(document: Document, within: dict[str, Any]) -> Iterator[Document]:
    body: object = document.body
    if body is None or body == {}:
        return
    if not isinstance(body, dict):
        found = "a list" if isinstance(body, list) else "text"
        raise document.error(f"expected an object such as `kind: Pod`, found {found}")
    kind = body.get("kind")
    if "items" in body and (kind is None or str(kind).endswith("List")):
        if not isinstance(items := body["items"] or [], list):
            raise document.error(f"items: expected a list, found {describe(items)}", "items")
        for index, item in enumerate(items):
            yield from _objects(replace(document, body=item, _prefix=(*document._prefix, "items", index)), body)
    elif kind is None and (item_kind := str(within.get("kind", "")).removesuffix("List")):
        yield replace(document, body={"apiVersion": within.get("apiVersion", ""), **body, "kind": item_kind})
    else:
        yield document
