"""`tephra explain`."""

from typing import Annotated

import typer

from ..query.questions import FORMS
from .asking import At, ask
from .explanation import print_explanation
from .options import Format, LogAccess, Output, Source, TokenFile, with_log_access
from .terminal import print_json


@with_log_access
def explain(
    log: Source,
    subject: Annotated[str, typer.Argument(metavar="OBJECT", help=f"{FORMS}.", show_default=False)],
    access: LogAccess,
    at: At = None,
    uid: Annotated[
        str | None, typer.Option("--uid", metavar="UID", help="The UID, if several objects have had this name.")
    ] = None,
    node: Annotated[
        str, typer.Option("--node", metavar="NAME", help="Say why a waiting pod or job does not fit this node.")
    ] = "",
    everything: Annotated[bool, typer.Option("--all", help="Do not shorten lists.")] = False,
    token_file: TokenFile = None,
    output: Output = Format.TEXT,
) -> None:
    """Explain the state of a pod, job, claim, queue or node, now or at any recorded time.

    Name a job by its PodGroup or by its owner. Deleted objects are found too.

    Examples:
      tephra explain tephra.db pod/default/train-worker-0
      tephra explain tephra.db job/default/train --at -2h
      tephra explain tephra.db pod/default/train-worker-0 --node gpu-7
      tephra explain http://127.0.0.1:8080 queue/research
    """
    answer, info = ask(
        log, token_file, access, lambda questions: questions.explain(subject, at, uid, node=node, whole=everything)
    )
    if output is Format.JSON:
        print_json(answer)
    else:
        print_explanation(answer, info, everything)
