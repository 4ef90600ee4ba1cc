"""`tephra simulate`."""

import asyncio
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Annotated

import typer

from ...adapters.fake import Livelock, Scenario, load_scenario
from ...adapters.manifests.scheduler_conf import skipped_configurations
from ...events.log import EventLog
from ...events.policy import Policy
from ...events.time import Millis, format_duration
from .. import simulate as simulator
from ..collector import rare_collections
from ..config import DEFAULT_POLICY
from .configuration import policy_of_file, policy_of_text
from .options import Format, LogAccess, Output, SchedulerConf, duration, with_log_access
from .report import print_report
from .terminal import Failed, complain, counted, flush, print_json, progress_bar, say, warn


@with_log_access
def simulate(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Manifests in YAML or JSON, folders of them, or - for stdin.")
    ],
    scheduler_conf: SchedulerConf = None,
    until: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help="When to stop, such as 90s or 1h30m. By default at the last Expect, or when all is quiet.",
        ),
    ] = None,
    log: Annotated[
        str | None, typer.Option("--log", metavar="LOG", help="Record the run in this new file or NATS stream.")
    ] = None,
    chaos: Annotated[
        int | None,
        typer.Option(
            metavar="SEED",
            help="Inject crashes, outages and lost answers, the same ones for the same seed. The safety "
            "invariants are checked in place of Expect, and the run goes on until all is quiet or --until.",
        ),
    ] = None,
    output: Output = Format.TEXT,
    *,
    access: LogAccess,
) -> None:
    """Play manifests on a fake cluster, in virtual time, with the real scheduler.

    The files hold Nodes, Queues, Volcano Jobs, Pods, claims and so on, as you would give them to kubectl.
    Annotations such as sim.tephra/at and sim.tephra/runtime say when things happen, and documents of kind
    Expect say what must be true by then: the command exits 1 if one fails. The configuration is that of
    --scheduler-conf, else of a ConfigMap among the files, else Volcano's default. See docs/scenarios.md.

    Examples:
      tephra simulate cluster.yaml jobs/ --until 2h --log run.db
      tephra demo --scenario | tephra simulate - --chaos 7 --output json
    """
    end = duration(until, "--until")
    scenario, policy = _load(files, scheduler_conf)

    async def play() -> simulator.Outcome:
        async with nullcontext() if log is None else access.open(log, "create", durable=False) as opened:
            if chaos is None:
                return await _play(scenario, policy, end, opened)
            return await _play_with_faults(scenario, policy, chaos, end, opened)

    outcome = asyncio.run(play())
    if output is Format.JSON:
        print_json(outcome.report)
    else:
        print_report(outcome.report)
    flush()
    for failure in outcome.failures:
        complain(failure)
    verdict = _report_expectations(scenario, outcome) if chaos is None else _report_invariants(chaos, outcome)
    if verdict and output is Format.TEXT:
        say("", verdict)


def _load(files: Sequence[str], scheduler_conf: str | None) -> tuple[Scenario, Policy]:
    given = None if scheduler_conf is None else policy_of_file(scheduler_conf)
    if given is None:
        warn(skipped_configurations(files))
    with rare_collections():
        scenario = load_scenario(files, lambda *source: given or policy_of_text(*source))
    warn(scenario.warnings)
    if given is None:
        return scenario, scenario.policy or DEFAULT_POLICY
    return replace(scenario, workload=scenario.workload.without_policies()), given


async def _play(scenario: Scenario, policy: Policy, until: Millis | None, log: EventLog | None) -> simulator.Outcome:
    workload, expectations = scenario.workload, scenario.expectations
    length = until or (expectations[-1].at if expectations else None)
    with progress_bar("Simulating", length) as advance:

        def progress(now: Millis) -> None:
            # Ctrl-C cancels a task at its next wait, and a simulation seldom waits.
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError
            advance(now - workload.start, f"at {format_duration(now - workload.start)}")

        try:
            return await simulator.simulate(
                workload, policy, until=until, expectations=expectations, log=log, progress=progress
            )
        except Livelock as stuck:
            raise Failed(str(stuck)) from None


async def _play_with_faults(
    scenario: Scenario, policy: Policy, seed: int, until: Millis | None, log: EventLog | None
) -> simulator.Outcome:
    from ..chaos import run_chaos

    result = await run_chaos(scenario.workload, policy, seed, until, log)
    findings = {"faults": result.faults, "violations": result.violations}
    report = simulator.report_of(result.cluster, result.cache) | findings
    return simulator.Outcome(report, checked=(), failures=tuple(result.violations))


def _report_expectations(scenario: Scenario, outcome: simulator.Outcome) -> str:
    unreached = scenario.expectations[len(outcome.checked) :]
    warn(f"{each.place}: this Expect is after --until, and was not checked" for each in unreached)
    if outcome.failures:
        raise Failed(f"{counted(len(outcome.failures), 'expectation')} failed")
    checks = sum(len(each.checks) for each in outcome.checked)
    return f"{counted(checks, 'check')} passed." if checks else ""


def _report_invariants(seed: int, outcome: simulator.Outcome) -> str:
    if outcome.failures:
        raise Failed(f"{counted(len(outcome.failures), 'violation')} with --chaos {seed}")
    return f"The invariants held through {counted(sum(outcome.report['faults'].values()), 'fault')}."
