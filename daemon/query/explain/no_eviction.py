"""Why nothing is evicted for a waiting job."""

from collections.abc import Sequence

from ....events.time import format_instant
from ....projections.evictable import is_preemptable
from ....projections.jobs import JobRecord
from ....projections.tasks import EVICTABLE, State, Task
from ...scheduler.framework.verdicts import Preemptor
from ...scheduler.registry import ACTIONS
from ...scheduler.victims.action import EvictingAction
from ...scheduler.victims.moving import ACTION as CONSOLIDATE
from ...scheduler.victims.rules import Rules, is_within_min_runtime
from ..answers.explanation import Holder, NoEviction
from ..figures import some_of
from ..scene import Scene

_NO_ACTION = "neither preempt nor reclaim is among the configured actions"


def why_no_eviction(
    scene: Scene, record: JobRecord, task: Task, said: dict[str, str], holders: Sequence[Holder]
) -> list[NoEviction]:
    """Say for each evicting action why it spares the holders. `said` has the reasons that the actions gave."""
    session = scene.session
    actions = [ACTIONS[name](session) for name in dict.fromkeys(session.policy.actions)]
    evicting = [action for action in actions if isinstance(action, EvictingAction)]
    moving = [NoEviction(action=CONSOLIDATE, why=said[CONSOLIDATE])] if CONSOLIDATE in said else []
    if not evicting:
        return [NoEviction(action="", why=_NO_ACTION), *moving]
    wanted = {holder.subject for holder in holders if holder.how == "running"}
    running = (r for r in scene.cache.jobs.values() if r.allocated and r is not record)
    victims = {subject: r for r in running if (subject := scene.subject(r.key)) in wanted}
    found = []
    for action in evicting:
        preemptor = Preemptor(action.kind, session.job(record.key), task)
        spared: dict[str, list[str]] = {}
        for subject, victim in sorted(victims.items()):
            if why := _why_spared(action.rules, preemptor, victim):
                spared.setdefault(why, []).append(subject)
        parts = [said.get(action.name) or _why_untried(scene, preemptor)]
        parts += (f"{some_of(subjects, most=2)}: {why}" for why, subjects in spared.items())
        found.append(NoEviction(action=action.name, why="; ".join(parts)))
    return found + moving


def _why_untried(scene: Scene, preemptor: Preemptor) -> str:
    job, tiers = preemptor.job, scene.session.tiers
    if job.phase == "Pending":
        if not scene.session.switches.admit_by_eviction:
            return "pods are evicted only for admitted jobs (admit-by-eviction is off)"
        if preemptor.kind == "reclaim" and not tiers.may_reclaim(job.queue, job.unused_minimum):
            return "its queue would then have more than it deserves"
        return "it would not be admitted even if every allowed pod were evicted"
    if job.short_of_pods:
        return "its pods have not been created yet"
    if not tiers.is_starving(job):
        return "no plugin asks for evictions for it" + (", as it has its minimum of pods" if job.started else "")
    return "nothing could be evicted for an earlier job just like it"


def _why_spared(rules: Rules, preemptor: Preemptor, record: JobRecord) -> str:
    """Say why one sample pod of the job may not be evicted, or return "" if it may."""
    states = {State.RUNNING} if rules.action == "reclaim" else EVICTABLE
    victim = next((task for task in record.tasks.values() if task.state in states), None)
    queue = rules.session.job(record.key).queue
    if victim is None:
        return "still starting"
    if (queue is preemptor.job.queue) != (preemptor.kind == "preempt"):
        return "in another queue" if preemptor.kind == "preempt" else "in the same queue"
    if preemptor.kind == "reclaim" and not queue.spec.reclaimable:
        return f"queue {queue.name} is not reclaimable"
    if not is_preemptable(victim):
        return "marked not preemptable"
    if any(rules.bundle(preemptor, victim, tier) for tier in rules.tiers):
        return ""
    if is_within_min_runtime(rules.session, (victim,)):
        until = rules.session.cache.evictable.protected_until(victim)
        return f"within its minimum run time until {format_instant(until)}"
    plugins = [plugin for tier in rules.tiers for plugin in tier]
    vetoes = (plugin for plugin in plugins if hasattr(plugin, "protects"))
    if guards := [plugin.name for plugin in vetoes if plugin.protects(preemptor, (victim,))]:
        return f"protected by {' and '.join(guards)}"
    declining = [plugin.name for plugin in plugins if not plugin.offers(preemptor, (victim,))]
    if declining == ["gang"]:
        return "its gang would drop below its minimum, and cannot be evicted whole"
    return f"not allowed by {' or '.join(declining)}" if declining else "no plugin allows its eviction"
