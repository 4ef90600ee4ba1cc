"""`tephra whatif`."""

import asyncio
import shlex
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from ...adapters.fake import Livelock, load_scenario
from ...adapters.manifests.scheduler_conf import is_bare_configuration, skipped_configurations
from ...events.errors import BadInput, suggest
from ...events.events import Entry
from ...events.time import format_duration
from ...events.workload import Step
from ...projections.cache import Cache
from ..collector import rare_collections
from ..whatif import MOST_CLONES, Change, Experiment, Record, RunLost, Target, read_record, usable_cores
from .configuration import policy_of_file, policy_of_text
from .options import Format, LogAccess, Output, SchedulerConf, Source, TokenFile, duration, with_log_access
from .terminal import Failed, counted, print_json, progress_bar, warn
from .times import From, To, window_of
from .whatif_report import print_result

_CHANGE_FLAGS = ("--scheduler-conf", "--apply", "--remove-node", "--clone-node")


@with_log_access
def whatif(
    log: Source,
    scheduler_conf: SchedulerConf = None,
    apply: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Manifests that add to the recorded objects, or replace them."),
    ] = None,
    remove_node: Annotated[list[str] | None, typer.Option(metavar="GLOB", help="Simulate without these nodes.")] = None,
    clone_node: Annotated[
        list[str] | None, typer.Option(metavar="NAME[=COUNT]", help="Add nodes like this recorded one.")
    ] = None,
    variant: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CHANGE",
            help="One of several changes to compare: a configuration, manifests, or flags such as '--clone-node a=2'.",
        ),
    ] = None,
    fewest: Annotated[
        str | None, typer.Option(metavar="NODE", help="Find the fewest nodes like this one that meet --target-wait.")
    ] = None,
    target_wait: Annotated[
        str | None, typer.Option(metavar="DURATION", help="How long jobs may wait to start, for --fewest.")
    ] = None,
    percentile: Annotated[
        int, typer.Option(metavar="N", min=1, max=100, help="The percentage of jobs that must meet the target.")
    ] = 95,
    queue: Annotated[
        str | None, typer.Option(metavar="NAME", help="Apply the target only to this queue and its descendants.")
    ] = None,
    pool_label: Annotated[
        str | None, typer.Option(metavar="KEY", help="The node label that names a pool. By default a well-known one.")
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="How many simulations to run at once. By default one per core."),
    ] = None,
    start: From = None,
    end: To = None,
    run_on: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help="How long to go on after the log's end. By default, until every pod that really started has started.",
        ),
    ] = None,
    token_file: TokenFile = None,
    output: Output = Format.TEXT,
    *,
    access: LogAccess,
) -> None:
    """Play a log's workload again under another configuration, other queues or other nodes.

    Jobs arrive when they did and run as long as they did. The result has the waits, evictions and utilisation
    beside the recorded ones: for the cluster, and by queue, pool and job size. It also says whose waits changed
    most, what had to be estimated, and how far a rerun with nothing changed is from the record. The log is only read.
    See docs/whatif.md.

    Examples:
      tephra whatif tephra.db --scheduler-conf new.conf --from -7d
      tephra whatif tephra.db --apply queues.yaml --clone-node gpu-1=4
      tephra whatif tephra.db --variant a.conf --variant b.conf --variant '--clone-node gpu-1=4'
      tephra whatif tephra.db --fewest gpu-1 --target-wait 30m
    """
    extra = duration(run_on, "--run-on")
    target = _target(fewest, target_wait, percentile, queue)
    change = _change(scheduler_conf, apply or [], remove_node or [], clone_node or [])
    variants = {written: _variant(written) for written in variant or ()}
    with rare_collections():
        record = asyncio.run(_read(access, log, token_file, start, end))
        until = None if extra is None else record.window.end + extra
        experiment = Experiment(record, until=until, target=target, pool_label=pool_label)
        result = _play(experiment, change, variants, workers or usable_cores())
    if output is Format.JSON:
        print_json(result)
    else:
        print_result(result, changed=bool(change))


def _target(node: str | None, wait: str | None, percentile: int, queue: str | None) -> Target | None:
    limit = duration(wait, "--target-wait")
    if node is not None and limit is not None:
        return Target(node, limit, percentile, queue)
    if node is not None:
        raise BadInput("say how long jobs may wait, as in --target-wait 30m", "--fewest")
    if limit is not None or queue is not None:
        raise BadInput("name the node to copy with --fewest", "--queue" if limit is None else "--target-wait")
    return None


def _variant(written: str) -> Change:
    if not written.lstrip().startswith("--"):
        return _change(written, [], [], []) if is_bare_configuration(written) else _change(None, [written], [], [])
    given: dict[str, list[str]] = {flag: [] for flag in _CHANGE_FLAGS}
    try:
        words = iter(shlex.split(written))
    except ValueError:
        raise BadInput(f"a quote is not closed in {written!r}", "--variant") from None
    for word in words:
        flag, _, value = word.partition("=")
        if flag not in given:
            hint = suggest(flag, given) or f"; it takes {', '.join(given)}"
            raise BadInput(f"{flag!r} cannot be used in a variant{hint}", "--variant")
        if not (value := value or next(words, "")):
            raise BadInput(f"{flag} needs a value; put the flag and its value in one pair of quotes", "--variant")
        given[flag].append(value)
    confs, *others = given.values()
    return _change(confs[-1] if confs else None, *others)


def _change(conf: str | None, files: Sequence[str], removed: Sequence[str], cloned: Sequence[str]) -> Change:
    policy = None if conf is None else policy_of_file(conf)
    steps: Sequence[Step] = ()
    if files:
        warn(() if policy else skipped_configurations(files))
        scenario = load_scenario(files, lambda *source: policy or policy_of_text(*source))
        warn(each for each in scenario.warnings if "PriorityClass" not in each and "never applied" not in each)
        steps = (scenario.workload.without_policies() if policy else scenario.workload).steps
        policy = policy or scenario.policy
    return Change(policy, steps, removed, dict(map(_clone, cloned)))


def _clone(written: str) -> tuple[str, int]:
    name, _, count = written.partition("=")
    count = count or "1"
    if not (count.isascii() and count.isdecimal() and len(count) < 10 and 0 < int(count) <= MOST_CLONES):
        raise BadInput(f"{count!r} is not a count from 1 to {MOST_CLONES:,}", "--clone-node")
    return name, int(count)


async def _read(access: LogAccess, log: str, token_file: str | None, start: str | None, end: str | None) -> Record:
    async with access.read(log, token_file) as opened:
        window = await window_of(opened, log, start, end)
        with progress_bar("Reading the log", window.end - window.start) as advance:

            def look(_cache: Cache, entry: Entry) -> None:
                advance(entry.at - window.start, f"at {format_duration(max(0, entry.at - window.origin))}")

            record = await read_record(opened, window, look)
    timeline = record.timeline
    ours = timeline.flags.scheduler_names
    if timeline.pods and not any(name in ours for name in timeline.schedulers()):
        warn([f"no pod in the log names the scheduler {' or '.join(ours)}, so none is scheduled again"])
    return record


def _play(experiment: Experiment, change: Change, variants: dict[str, Change], workers: int) -> dict[str, Any]:
    with progress_bar("Playing", 100) as advance:

        def progress(done: float, runs: int) -> None:
            advance(percent := int(100 * done / runs), f"{counted(runs, 'simulation')}: {percent}% done")

        try:
            return experiment.run(change, variants, workers, progress)
        except (Livelock, RunLost) as failure:
            raise Failed(str(failure)) from None
