"""`tephra whatif`."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

import typer

from ...adapters.fake import Livelock, load_scenario
from ...events.errors import BadInput
from ...events.resources import CPU, MEMORY
from ...events.time import Millis, format_duration
from ...events.workload import Step
from ..collector import rare_collections
from ..whatif import Change, Record, read_record, what_if
from .configuration import policy_of_file, policy_of_text
from .options import Format, LogAccess, Output, SchedulerConf, Source, TokenFile, duration, with_log_access
from .stretch import From, To, elapsed, window_of
from .terminal import Failed, counted, print_json, print_table, progress_bar, say, warn

_MOST_QUEUES = 30
_MOST_JOBS = 10
_MOST_CLONES = 100_000


@with_log_access
def whatif(
    log: Source,
    scheduler_conf: SchedulerConf = None,
    apply: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Manifests that add to the recorded objects, or replace them."),
    ] = None,
    remove_node: Annotated[list[str] | None, typer.Option(metavar="GLOB", help="Play without these nodes.")] = None,
    clone_node: Annotated[
        list[str] | None, typer.Option(metavar="NAME[=COUNT]", help="Add nodes like this recorded one.")
    ] = None,
    start: From = None,
    end: To = None,
    run_on: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help="How long to play past the record's end. By default until the pods that it saw start have.",
        ),
    ] = None,
    token_file: TokenFile = None,
    output: Output = Format.TEXT,
    *,
    access: LogAccess,
) -> None:
    """Play a log's workload again under another configuration, other queues or other nodes.

    Jobs arrive when they did and run as long as they did. The result has each queue's waits, evictions and
    utilisation beside the recorded ones, the jobs that moved most, what had to be estimated, and how far a rerun
    with nothing changed is from the record. The log is only read. See docs/whatif.md.

    Examples:
      tephra whatif tephra.db --scheduler-conf new.conf --from -7d
      tephra whatif tephra.db --apply queues.yaml --clone-node gpu-1=4
    """
    extra = duration(run_on, "--run-on")
    change = _change(scheduler_conf, apply or [], remove_node or [], clone_node or [])

    async def run() -> dict[str, Any]:
        async with access.read(log, token_file) as opened:
            record = await read_record(opened, await window_of(opened, log, start, end))
        return await _play(record, change, None if extra is None else record.window.end + extra)

    with rare_collections():
        result = asyncio.run(run())
    if output is Format.JSON:
        print_json(result)
    else:
        _print(result, changed=bool(change))


def _change(conf: str | None, files: Sequence[str], removed: Sequence[str], cloned: Sequence[str]) -> Change:
    policy = None if conf is None else policy_of_file(conf)
    steps: Sequence[Step] = ()
    if files:
        scenario = load_scenario(files, lambda *source: policy or policy_of_text(*source))
        warn(each for each in scenario.warnings if "PriorityClass" not in each and "never applied" not in each)
        steps = (scenario.workload.without_policies() if policy else scenario.workload).steps
        policy = policy or scenario.policy
    return Change(policy, steps, removed, dict(map(_clone, cloned)))


def _clone(written: str) -> tuple[str, int]:
    name, _, count = written.partition("=")
    count = count or "1"
    if not (count.isascii() and count.isdecimal() and len(count) < 10 and 0 < int(count) <= _MOST_CLONES):
        raise BadInput(f"{count!r} is not a count from 1 to {_MOST_CLONES:,}", "--clone-node")
    return name, int(count)


async def _play(record: Record, change: Change, until: Millis | None) -> dict[str, Any]:
    chronicle = record.chronicle
    ours = chronicle.flags.scheduler_names
    if chronicle.pods and not any(name in ours for name in chronicle.schedulers()):
        warn([f"no pod in the log names the scheduler {' or '.join(ours)}, so none is scheduled again"])
    with progress_bar("Playing", chronicle.end - chronicle.start) as advance:

        def progress(now: Millis) -> None:
            advance(now - chronicle.start, f"at {format_duration(now - record.window.origin)}")

        try:
            return await what_if(record, change, until, progress)
        except Livelock as stuck:
            raise Failed(str(stuck)) from None


def _print(result: Mapping[str, Any], changed: bool) -> None:
    recorded, played = result["recorded"]["time"], result["whatif"]["time"]
    further = f", and the what-if goes on to {elapsed(played)}" if played > recorded else ""
    say(f"The record ends at {elapsed(recorded)}{further}. Each cell is recorded -> what-if.")
    if not changed:
        say("Nothing was changed: give --scheduler-conf, --apply, --remove-node or --clone-node.")
    _print_queues(result["comparison"]["queues"])
    _print_jobs(result["comparison"]["jobs"])
    if result["estimates"]:
        say("", "Estimated, as the record does not say:")
        say(*(f"  {each['count']:>5,}  {each['assumed']}" for each in result["estimates"]))
    say("", _fidelity(result["fidelity"]))


def _print_queues(queues: Mapping[str, Any]) -> None:
    def pair(queue: Mapping[str, Any], field: str, show: Callable[[Any], str]) -> str:
        return f"{show(queue['recorded'][field])} -> {show(queue['whatif'][field])}"

    used = {resource for queue in queues.values() for run in queue.values() for resource in run["utilisation"]}
    # Devices first: they are what a cluster that has them is short of.
    resources = sorted(used, key=lambda resource: ("/" not in resource, resource not in (CPU, MEMORY), resource))[:2]
    rows = [
        (
            name,
            f"{queue['recorded']['jobs']:,}",
            pair(queue, "notStarted", "{:,}".format),
            pair(queue, "medianWait", elapsed),
            pair(queue, "p95Wait", elapsed),
            pair(queue, "evictions", "{:,}".format),
            *(
                " -> ".join(f"{run['utilisation'].get(resource, 0):.0%}" for run in queue.values())
                for resource in resources
            ),
        )
        for name, queue in queues.items()
    ]
    if rows:
        say("")
        headers = ("queue", "jobs", "not started", "median wait", "p95 wait", "evictions")
        print_table((*headers, *(f"{resource} used" for resource in resources)), rows, _MOST_QUEUES)


def _print_jobs(jobs: Sequence[Mapping[str, Any]]) -> None:
    if not jobs:
        say("", "No job moves by a second or more.")
        return
    say("", f"{counted(len(jobs), 'job')} moved:")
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
        f"{evictions['recorded']:,}. Smaller differences than these mean nothing."
    )


def _waited(wait: Mapping[str, Any]) -> str:
    return elapsed(wait["wait"]) if wait["started"] else f"not started after {elapsed(wait['wait'])}"
