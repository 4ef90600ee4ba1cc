"""All that commands print. Results go to stdout, remarks to stderr, and users' text is only ever text."""

import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import msgspec

from ..query.figures import counted as counted

# Control characters, those that reorder or break a line, and halves of surrogate pairs.
_ABOVE_ASCII = r"\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_UNSAFE = re.compile(rf"[\x00-\x1f{_ABOVE_ASCII}]")
_UNSAFE_IN_JSON = re.compile(f"[{_ABOVE_ASCII}]")
_LOGIN = re.compile(r"(?<=://)\S*@")
_LOGIN_WITHOUT_SCHEME = re.compile(r"""(?<![^\s'"])[^\s'":]*:[^\s'"]*@(?=[^\s/@]+/)""")
_UNLIMITED_WIDTH = 10_000
_SECONDS_BEFORE_PROGRESS = 1.0
_SECONDS_A_FRAME = 0.1
_SECONDS_A_LINE = 30.0


class Failed(Exception):
    """A check failed. Shown as one line, with exit status 1."""


class LostOutput(Exception):
    """Whoever read stdout has gone, or its disk is full."""

    def __init__(self, cause: OSError) -> None:
        super().__init__(f"cannot write the output: {cause.strerror}")
        self.pipe_closed = isinstance(cause, BrokenPipeError)


def harmless(text: str) -> str:
    """Return the text as one line, with each character that a terminal would obey written as an escape."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def say(*lines: str) -> None:
    write("".join(f"{harmless(line)}\n" for line in lines))


def complain(line: str) -> None:
    """Print a line to stderr. Addresses in it lose their logins, as an error may repeat a misplaced argument."""
    print(harmless(_LOGIN_WITHOUT_SCHEME.sub("", _LOGIN.sub("", line))), file=sys.stderr)


def warn(remarks: Iterable[object]) -> None:
    for remark in remarks:
        complain(f"warning: {remark}")


def print_json(value: object, one_line: bool = False) -> None:
    data = msgspec.json.encode(value)
    text = (data if one_line else msgspec.json.format(data, indent=2)).decode()
    write(_UNSAFE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "\n")


def print_table(headers: Sequence[str], rows: Sequence[Sequence[str]], most: int | None = None) -> None:
    """Columns fold to fit a terminal; in a pipe each row is one line. Rows past `most` are only counted."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(Text(harmless(header.upper())), overflow="fold") for header in headers)
    table = Table(*columns, box=None, pad_edge=False, header_style="bold")
    for row in rows[:most]:
        table.add_row(*(Text(harmless(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else _UNLIMITED_WIDTH)
    with console.capture() as captured:
        console.print(table)
    write("".join(f"{line.rstrip()}\n" for line in captured.get().splitlines()))
    if most is not None and len(rows) > most:
        say(f"... and {len(rows) - most:,} more; --output json has them all")


def write(text: str) -> None:
    """Write to stdout as UTF-8. Nothing is escaped, so the text must be known to be harmless."""
    with _writing():
        sys.stdout.buffer.write(text.encode())
    if sys.stdout.line_buffering:
        flush()


def flush() -> None:
    with _writing():
        sys.stdout.flush()


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LostOutput(error) from None


@contextmanager
def progress_bar(title: str, total: int | None) -> Iterator[Callable[[int, str], None]]:
    """Give a function to call with how much is done and a caption.

    Only a long run shows it: as a bar in a terminal, and elsewhere as a line now and then.
    """
    if not sys.stderr.isatty():
        yield _at_intervals(lambda _done, caption: complain(f"{title} {caption}"), _SECONDS_A_LINE, _SECONDS_A_LINE)
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (TextColumn(title), BarColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
    # Without a thread to refresh it, as `whatif` forks while it shows.
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False, auto_refresh=False)
    task = bar.add_task("", total=total)

    def show(done: int, caption: str) -> None:
        bar.start()
        bar.update(task, completed=done, description=caption, refresh=True)

    try:
        yield _at_intervals(show, _SECONDS_BEFORE_PROGRESS, _SECONDS_A_FRAME)
    finally:
        bar.stop()


def _at_intervals(show: Callable[[int, str], None], first: float, interval: float) -> Callable[[int, str], None]:
    due = time.monotonic() + first

    def advance(done: int, caption: str) -> None:
        nonlocal due
        if (now := time.monotonic()) >= due:
            due = now + interval
            show(done, caption)

    return advance
