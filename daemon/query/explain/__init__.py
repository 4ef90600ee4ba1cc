"""Why one object is as it is. Each kind has a module that fills in the answer."""

from ..answers.explanation import Explanation, Namesake
from ..figures import instant
from ..inquiry import Inquiry
from ..questions import NotFound
from ..subjects import find, resolve_subject
from .claim import explain_claim
from .job import explain_job
from .node import explain_node
from .pod import explain_pod
from .queue import describe_queue, explain_queue
from .waiting import fit_on

_MOST_NAMESAKES = 20
_EXPLAINERS = {
    "pod": explain_pod,
    "group": explain_job,
    "claim": explain_claim,
    "queue": explain_queue,
    "node": explain_node,
}


async def explain(inquiry: Inquiry, subject: str, uid: str | None, node: str) -> Explanation:
    """Answer `Questions.explain`."""
    kind, key = resolve_subject(inquiry.past, subject)
    answer = Explanation(subject=f"{kind}/{key}", uid="", at=instant(inquiry.at), state="", reason="")
    try:
        life, namesakes = find(inquiry.past.store, kind, key, inquiry.at, uid)
    except NotFound:
        # The default queue needs no object, and jobs may name a queue that does not exist.
        if kind != "queue" or uid or key not in (scene := await inquiry.scene()).session.ledger.queues:
            raise
        describe_queue(scene, key, answer)
        return answer
    answer.subject, answer.uid = f"{life.kind}/{life.key}", life.uid
    nearest = sorted(namesakes, key=lambda each: abs(each.id - life.id))[: inquiry.past.most(_MOST_NAMESAKES)]
    answer.namesakes = [
        Namesake(uid=each.uid, created=instant(each.created), deleted=instant(each.gone) if each.gone else None)
        for each in sorted(nearest, key=lambda each: each.id)
    ]
    await _EXPLAINERS[life.kind](inquiry, life, answer)
    if node:
        answer.fit = fit_on(await inquiry.scene(), life, node)
    return answer
