"""`tephra fit`."""

from collections.abc import Sequence
from typing import Annotated

import typer

from ...adapters.fake import standing_objects
from ...adapters.manifests.scheduler_conf import skipped_configurations
from ...events.errors import BadInput, suggest
from ...events.wording import describe_nodes
from ..collector import rare_collections
from ..config import DEFAULT_POLICY
from ..scheduler.reports import Fit, fits
from .configuration import policy_of_file, policy_of_text
from .options import Format, Output, SchedulerConf
from .terminal import counted, print_json, say, warn

_NAMES_SHOWN = 5


def fit(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Manifests in YAML or JSON, folders of them, or - for stdin.")
    ],
    pod: Annotated[
        str | None,
        typer.Option("--pod", metavar="NAMESPACE/NAME", help="Only this pod, with each node's reasons and numbers."),
    ] = None,
    scheduler_conf: SchedulerConf = None,
    output: Output = Format.TEXT,
) -> None:
    """Show which nodes each pending pod fits, and why not the others.

    Each pod is tried alone on the cluster as it stands, without regard to queues and gangs. The pods that a
    Job, a Deployment, a ReplicaSet or a StatefulSet would make are tried too. The text counts each node under its
    first reason; the JSON has them all. See docs/placement.md.

    Examples:
      tephra fit cluster.yaml
      tephra fit cluster.yaml --pod default/train-0
    """
    given = None if scheduler_conf is None else policy_of_file(scheduler_conf)
    if given is None:
        warn(skipped_configurations(files))
    with rare_collections():
        objects, among_files, warnings = standing_objects(files, lambda *source: given or policy_of_text(*source))
    warn(warnings)
    found = list(fits(objects, given or among_files or DEFAULT_POLICY))
    if pod is not None:
        found = [_named(pod, found)]
    if output is Format.JSON:
        print_json({each.pod: {"fits": each.fitting, "rejected": each.rejected} for each in found})
        return
    for each in found:
        _print_fit(each, by_node=pod is not None)
    if not found:
        say("No pod is pending.")


def _named(name: str, found: Sequence[Fit]) -> Fit:
    by_key = {each.pod: each for each in found}
    key = name if "/" in name else f"default/{name}"
    if key not in by_key:
        raise BadInput(f"no pod {key} is pending in these files{suggest(key, by_key)}", "--pod")
    return by_key[key]


def _print_fit(found: Fit, by_node: bool) -> None:
    fitting = found.fitting
    shown = fitting if by_node else fitting[:_NAMES_SHOWN]
    names = ", ".join(shown) + (f" and {len(fitting) - len(shown):,} more" if shown != fitting else "")
    say(f"{found.pod} fits {len(fitting):,} of {counted(len(found.nodes), 'node')}{': ' if names else ''}{names}")
    if summary := found.summary:
        say("  " + describe_nodes(tuple(summary), most=len(summary)))
    if by_node:
        say(*(f"  {node}: {'; '.join(reasons)}" for node, reasons in found.rejected.items()))
