"""The result of `tephra whatif` as text."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from ...events.resources import CPU, MEMORY
from ..whatif.comparison import NOT_PLACED
from .terminal import counted, print_table, say
from .times import elapsed

_Figures: TypeAlias = Mapping[str, Any]

_MOST_ROWS = 30
_MOST_JOBS = 10
_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "not started": ("notStarted", "{:,}".format),
    "median wait": ("medianWait", elapsed),
    "p95 wait": ("p95Wait", elapsed),
    "evictions": ("evictions", "{:,}".format),
}


def print_result(result: Mapping[str, Any], changed: bool) -> None:
    if result["variants"]:
        _print_variants(result, changed)
    elif changed or "sizing" not in result:
        _print_comparison(result, changed)
    else:
        say(f"The record ends at {elapsed(result['recorded']['time'])}.")
    if "sizing" in result:
        _print_sizing(result, changed)
    if result["estimates"]:
        say("", "Assumed, because the log does not say:")
        say(*(f"  {each['count']:>5,}  {each['assumed']}" for each in result["estimates"]))
    say("", _fidelity(result["fidelity"]))


def _print_comparison(result: Mapping[str, Any], changed: bool) -> None:
    recorded, played, comparison = result["recorded"]["time"], result["whatif"]["time"], result["comparison"]
    further = f", and the what-if goes on to {elapsed(played)}" if played > recorded else ""
    say(f"The record ends at {elapsed(recorded)}{further}. Each cell is recorded -> what-if.")
    if not changed:
        say("Nothing was changed: give --scheduler-conf, --apply, --remove-node, --clone-node or --variant.")
    queues = list(comparison["queues"].items())
    tables = {"queue": [("(all)", comparison["cluster"]), *queues] if len(queues) > 1 else queues}
    for title, key in (("pool", "pools"), ("job size", "sizes")):
        tables[title] = list(comparison[key].items()) if _is_split(comparison[key]) else []
    resources = _resources(comparison["cluster"].values())
    for title, rows in tables.items():
        _print_figures(title, [(name, list(pair.values())) for name, pair in rows], resources)
    _print_jobs(comparison["jobs"])


def _print_variants(result: Mapping[str, Any], changed: bool) -> None:
    runs = [(name, answer["comparison"]) for name, answer in _answers(result, changed)]
    resources = _resources([comparison["cluster"]["whatif"] for _, comparison in runs])
    say(f"The record ends at {elapsed(result['recorded']['time'])}.")
    rows = [(f"{at}: {name}", [comparison["cluster"]["whatif"]]) for at, (name, comparison) in enumerate(runs)]
    _print_figures("variant", [("(recorded)", [result["comparison"]["cluster"]["recorded"]]), *rows], resources)
    for title, key in (("queue", "queues"), ("pool", "pools"), ("job size", "sizes")):
        pairs = {name: pair for _, comparison in runs for name, pair in comparison[key].items()}
        if _is_split(pairs):
            cells = [
                (name, elapsed(pair["recorded"]["p95Wait"]), *(_p95(each[key].get(name)) for _, each in runs))
                for name, pair in pairs.items()
            ]
            say("", f"The p95 wait by {title}:")
            print_table((title, "recorded", *(f"variant {at}" for at in range(len(runs)))), cells, _MOST_ROWS)


def _is_split(rows: Mapping[str, Any]) -> bool:
    return len(rows.keys() - {NOT_PLACED}) > 1


def _p95(pair: Mapping[str, _Figures] | None) -> str:
    return elapsed(pair["whatif"]["p95Wait"] if pair else None)


def _answers(result: Mapping[str, Any], changed: bool) -> list[tuple[str, Mapping[str, Any]]]:
    base = "the common change alone" if changed else "no change"
    return [(base, result), *((variant["name"], variant) for variant in result["variants"])]


def _resources(totals: Iterable[_Figures]) -> list[str]:
    """Return the two resources to show. Devices come first, as they are what a cluster that has them is short of."""
    used = {resource for figures in totals for resource in figures["utilisation"]}
    return sorted(used, key=lambda resource: ("/" not in resource, resource not in (CPU, MEMORY), resource))[:2]


def _print_figures(title: str, rows: Sequence[tuple[str, Sequence[_Figures]]], resources: Sequence[str]) -> None:
    """Print a row for each name. Each cell holds the figures of the row's runs, with arrows between."""
    cells = [
        (
            name,
            " -> ".join(dict.fromkeys(f"{run['jobs']:,}" for run in runs)),
            *(" -> ".join(show(run[key]) for run in runs) for key, show in _COLUMNS.values()),
            *(" -> ".join(f"{run['utilisation'].get(each, 0):.0%}" for run in runs) for each in resources),
        )
        for name, runs in rows
    ]
    if cells:
        say("")
        print_table((title, "jobs", *_COLUMNS, *(f"{resource} used" for resource in resources)), cells, _MOST_ROWS)


def _print_sizing(result: Mapping[str, Any], changed: bool) -> None:
    asked = result["sizing"]
    jobs = f"{asked['percentile']}% of the jobs" + (f" of {asked['queue']}" if asked["queue"] else "")
    say("", f"For {jobs} to start within {elapsed(asked['targetWait'])}:")
    for name, answer in _answers(result, changed):
        sizing, label = answer["sizing"], f"{name}: " if result["variants"] else ""
        tried = ", ".join(f"{elapsed(each['wait'])} with {each['copies']:,} more" for each in sizing["tried"])
        say(f"  {label}{_verdict(sizing)}", f"    The p{asked['percentile']} wait is {tried}.")


def _verdict(sizing: Mapping[str, Any]) -> str:
    if sizing["copies"] is None:
        return f"No number of nodes like {sizing['node']} is enough. Jobs wait for something else, such as a quota."
    if not sizing["copies"]:
        return "No node needs to be added."
    return f"Add {counted(sizing['copies'], 'node')} like {sizing['node']}."


def _print_jobs(jobs: Sequence[Mapping[str, Any]]) -> None:
    if not jobs:
        say("", "No job's start changes by a second or more.")
        return
    say("", f"{counted(len(jobs), 'job')} would start at another time:")
    rows = [(job["job"], job["queue"], _waited(job["recorded"]), _waited(job["whatif"])) for job in jobs]
    print_table(("job", "queue", "recorded wait", "what-if wait"), rows, _MOST_JOBS)


def _fidelity(fidelity: Mapping[str, Any]) -> str:
    if fidelity["exact"]:
        return "With nothing changed, a rerun matches the record: every bind and eviction, to the millisecond."
    evictions = fidelity["evictions"]
    return (
        f"With nothing changed, a rerun starts {fidelity['jobsWithinASecond']:,} of "
        f"{counted(fidelity['jobs'], 'job')} within 1s of the record (off by {elapsed(fidelity['medianWaitError'])} "
        f"in the median, {elapsed(fidelity['largestWaitError'])} at most), makes {fidelity['bindsOnSameNode']:,} of "
        f"{counted(fidelity['binds'], 'bind')} on the same node, and evicts {evictions['rerun']:,} against "
        f"{evictions['recorded']:,}. Ignore any difference that is smaller."
    )


def _waited(wait: Mapping[str, Any]) -> str:
    return elapsed(wait["wait"]) if wait["started"] else f"not started after {elapsed(wait['wait'])}"
