"""Why a pod got its node: the session that chose it, run again."""

from ....events.commands import Bind, BindVolumes
from ....events.history import Life
from ....events.time import Millis
from ....projections.cache import Cache
from ...scheduler.framework.session import Session
from ...scheduler.framework.verdicts import POINT
from ..answers.explanation import Fill, Placement, Score
from ..dry_run import DryRun, Scored, Trace
from ..figures import instant, used_of_total
from ..inquiry import Inquiry

_BALANCE_VOLUMES = "balancedresource.volumes"


async def placement_of(inquiry: Inquiry, pod: Life) -> Placement | None:
    """Say how a pod's node was chosen, or return None unless the log has a session that had done so by then."""
    session = await inquiry.session_at(pod.placed_by_session)
    return _chosen_again(pod, *session) if session else None


def _chosen_again(pod: Life, before: Cache, at: Millis) -> Placement:
    """Run the session again on the cache that it saw, which is `before`, and compare the nodes' scores."""
    trace = Trace(pod_uid=pod.uid)
    dry_run = DryRun(before, at, trace)
    node = next((c.node for c in dry_run.commands if c.uid == pod.uid and isinstance(c, Bind | BindVolumes)), "")
    shadow = before.policy.flags.shadow
    placement = Placement(subject=f"pod/{pod.key}", at=instant(at), node=node or pod.node, fitting=0, text="")
    task = before.tasks.get(pod.uid)
    nomination = before.jobs[task.job].state.nomination if task and task.job else None
    if not node or (pod.node and node != pod.node and not shadow):
        placement.node, placement.text = (
            pod.node,
            "this version of Tephra would decide differently, so it cannot show the scores",
        )
    elif nomination and any(each.pod_uid == pod.uid and each.node == node for each in nomination.placements):
        placement.text = f"pods were evicted from {node} for it, so no nodes were scored"
    elif scored := trace.scored.get(node):
        _compare(placement, scored, before.nodes.table.names)
        placement.text += _about_slots(placement, dry_run.session)
    else:
        placement.text = f"{node} was chosen for its whole gang, and not by this pod's scores"
    if shadow:
        placement.text = f"the shadow would have chosen {node}: {placement.text}"
    return placement


def _compare(placement: Placement, scored: Scored, names: list[str]) -> None:
    rows, totals, node = scored.rows, scored.totals, placement.node
    own, *others = scored.finalists
    placement.fitting, placement.node_fills = len(rows), scored.fills[0]
    placement.scores = [
        Score(name=name, node=int(score[own]) / POINT, runner_up=int(score[others[0]]) / POINT if others else None)
        for name, score in scored.scores
    ]
    if not others:
        placement.text = f"{node} was the only node to choose from"
        return
    placement.runner_up = rival = names[rows[others[0]]]
    placement.runner_up_fills = scored.fills[1]
    points = [f"{int(totals[index]) / POINT:g}" for index in (own, others[0])]
    if totals[own] == totals[others[0]]:
        placement.text = f"of {len(rows):,} nodes that fit, {node} and {rival} tied at {points[0]}; ties go by name"
        return
    decisive = max(placement.scores, key=lambda score: score.node - (score.runner_up or 0))
    placement.text = (
        f"of {len(rows):,} nodes that fit, {node} scored {points[0]} and {rival} {points[1]}; "
        f"{decisive.name} made the most difference, {decisive.node:g} against {decisive.runner_up:g}"
    )


def _about_slots(placement: Placement, session: Session) -> str:
    """Say whether attach slots counted. No score is named after them, so nothing else shows that."""
    own, rival = _fullest_slots(placement.node_fills), _fullest_slots(placement.runner_up_fills)
    if not placement.runner_up or not (own or rival):
        return ""
    here, there = (used_of_total(slots) if slots else "unlimited" for slots in (own, rival))
    use = f"; with the pod's volumes, attach slots are {here} on {placement.node} and {there} on {placement.runner_up}"
    nodeorder = session.tiers.named("nodeorder")
    if nodeorder is None or all(score.name != "balancedresource" for score in placement.scores):
        return f"{use}, and do not count, as there is no balancedresource score"
    if not nodeorder.argument(_BALANCE_VOLUMES):
        return f"{use}, and do not count, as nodeorder's {_BALANCE_VOLUMES} is off"
    return f"{use}, and count, as nodeorder's {_BALANCE_VOLUMES} is on"


def _fullest_slots(fills: list[Fill]) -> Fill | None:
    return max((each for each in fills if each.driver and each.total), key=lambda f: f.used / f.total, default=None)
