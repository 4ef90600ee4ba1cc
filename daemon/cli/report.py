"""A simulation's report for people. It fits a few screens, whatever the size of the cluster."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ...events.quantity import UNIT, counts_bytes
from ...events.resources import PODS, format_resources
from ..simulate import Report
from .terminal import print_table, say
from .times import elapsed

_MOST_ROWS = 20
_MOST_REASONS = 8
_TROUBLE_FIRST = ("Pending", "Inqueue", "Unknown", "Lost", "Failed", "Running", "Deleted")
_NOTHING = "-"


def print_report(report: Report) -> None:
    say(f"After {elapsed(report['time'])} of virtual time:")
    print_queues(report)
    _print_jobs(report["jobs"])
    _print_pods(report["pods"])
    for title, words in (
        ("Claims", [claim["phase"] for claim in report["claims"].values()]),
        ("Commands", [command["type"] for command in report["commands"]]),
        ("Faults", list(Counter(report.get("faults", {})).elements())),
    ):
        if words:
            say("", f"{title}: {_tally(words)}")
    if not report["pods"] and not report["jobs"]:
        say("", "There are no pods and no jobs.")


def print_queues(report: Report) -> None:
    queues, with_jobs = report["queues"], {job["queue"] for job in report["jobs"].values()}
    rows = [
        (name, f"{queue['share']:.2f}", _amounts(queue["allocated"]), _amounts(queue["deserved"]))
        for name, queue in sorted(queues.items(), key=lambda item: -item[1]["share"])
        if name in with_jobs or (queue["allocated"] and name != "root")
    ]
    if rows:
        say("")
        print_table(("queue", "share", "allocated", "deserved"), rows, _MOST_ROWS)


def _print_jobs(jobs: Mapping[str, Any]) -> None:
    if not jobs:
        return
    say("", f"Jobs: {_tally(job['phase'] for job in jobs.values())}")
    rows = [
        (name, job.get("outcome", job["phase"]), job["queue"], job["reason"] or _NOTHING)
        for name, job in _by_trouble(jobs)
    ]
    print_table(("job", "phase", "queue", "waits because"), rows, _MOST_ROWS)


def _print_pods(pods: Mapping[str, Any]) -> None:
    if not pods:
        return
    say("", f"Pods: {_tally(pod['phase'] for pod in pods.values())}")
    rows = [
        (name, pod["phase"], pod["node"] or _NOTHING, elapsed(pod["createdAt"]), elapsed(pod["boundAt"]))
        for name, pod in _by_trouble(pods)
    ]
    print_table(("pod", "phase", "node", "created", "bound"), rows, _MOST_ROWS)
    if reasons := Counter(pod["reason"] for pod in pods.values() if pod["reason"]):
        say("")
        counts = [(f"{count:,}", reason) for reason, count in reasons.most_common()]
        print_table(("pods", "wait because"), counts, _MOST_REASONS)


def _by_trouble(entries: Mapping[str, Any]) -> Sequence[tuple[str, Any]]:
    rank = {phase: index for index, phase in enumerate(_TROUBLE_FIRST)}
    return sorted(entries.items(), key=lambda item: rank.get(item[1]["phase"], len(rank)))


def _tally(words: Iterable[str]) -> str:
    return ", ".join(f"{count:,} {word}" for word, count in Counter(words).most_common())


def _amounts(numbers: Mapping[str, float]) -> str:
    amounts = {
        resource: round(number if counts_bytes(resource) else number * UNIT)
        for resource, number in numbers.items()
        if number and resource != PODS
    }
    return format_resources(amounts) or _NOTHING
