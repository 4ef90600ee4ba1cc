"""What a work is given, and what it finds."""

import statistics
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


class Spoilt(Exception):
    """A run went wrong, so it has no figures."""


@dataclass(frozen=True)
class Setting:
    folder: Path
    scale: float
    contenders: tuple[str, ...]
    release: Path | None = None
    """The `tephra` command of an earlier release."""

    def scaled(self, count: int, at_least: int = 1) -> int:
        return max(round(count * self.scale), at_least)


@dataclass
class Result:
    title: str
    runs: dict[str, dict[str, float]] = field(default_factory=dict)
    """The figures of each run."""
    ratios: dict[str, float] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    """Wrong outcomes, such as an overbooked node. A slow run is not one."""

    def compare(self, figure: str, run: str, peer: str) -> None:
        """Add the ratio, if both runs were made and have that figure. A difference lost in noise may be below 0."""
        ours, theirs = (self.runs.get(name, {}).get(figure, 0) for name in (run, peer))
        if ours > 0 and theirs > 0:
            self.ratios[f"{figure}: {run} / {peer}"] = ours / theirs

    def __str__(self) -> str:
        figures = dict.fromkeys(figure for run in self.runs.values() for figure in run)
        rows = [["", *self.runs]]
        rows += [[figure, *(_shown(run.get(figure)) for run in self.runs.values())] for figure in figures]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        table = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows]
        ratios = [f"{ratio:8.2f}x  {name}" for name, ratio in self.ratios.items()]
        faults = [f"WRONG: {fault}" for fault in self.faults]
        return "\n".join([self.title, *table, "", *ratios, *faults])


def median_of(results: Sequence[Result]) -> Result:
    """Each ratio is the median of the runs' own ratios, and a fault of any run counts."""
    names = dict.fromkeys(name for result in results for name in result.runs)
    return Result(
        results[0].title + (f"; medians of {len(results)} runs" if len(results) > 1 else ""),
        {name: _medians(result.runs.get(name, {}) for result in results) for name in names},
        _medians(result.ratios for result in results),
        [fault for result in results for fault in result.faults],
    )


def _medians(samples: Iterable[Mapping[str, float]]) -> dict[str, float]:
    values: dict[str, list[float]] = {}
    for sample in samples:
        for figure, value in sample.items():
            values.setdefault(figure, []).append(value)
    return {figure: statistics.median(each) for figure, each in values.items()}


def _shown(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if isinstance(value, int) or value >= 100 else f"{value:.2f}"


def progress(text: str) -> None:
    print(f"... {text}", file=sys.stderr, flush=True)
