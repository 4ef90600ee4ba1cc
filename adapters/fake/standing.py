"""A scenario's objects as they stand, with no time passing, for `tephra fit`."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ...events.base import Owner
from ...events.objects import AnyObject
from ...events.pods import Pod
from ...events.policy import Flags, Policy
from ...events.workload import EPOCH, Apply, Behaviour, Configure, Job, PodSet, Submit
from .admission import Priorities, bare_namespace, built_in_objects
from .agenda import Agenda
from .jobs import claims_of, template_of
from .pod_sets import group_of, owner_of, pod_of
from .pods import renamed
from .scenario import ReadPolicy, load_steps
from .store import Store


def standing_objects(paths: Sequence[str], read_policy: ReadPolicy) -> tuple[list[AnyObject], Policy | None, list[str]]:
    """Return the last version of every object, the last policy and the warnings. Raises BadInput.

    What a controller would make is among the objects, unless the files have an object of that name.
    """
    steps, warnings = load_steps(paths, read_policy)
    given = [step.object for step in steps if isinstance(step, Apply)]
    policy = next((step.policy for step in reversed(steps) if isinstance(step, Configure)), None)
    controllers = {(step.job.kind, step.job.group.key): step.job for step in steps if isinstance(step, Submit)}
    store = Store(Agenda(EPOCH), (each.uid for each in given if each.uid))
    made: list[AnyObject] = []
    for job in controllers.values():
        uid = store.new_uid(job.group.uid)
        made += _made_by_job(job, uid) if isinstance(job, Job) else _made_by_pod_set(job, uid)
    names = {(each.kind, each.key) for each in given}
    objects = [*given, *(each for each in made if (each.kind, each.key) not in names)]
    namespaces = map(bare_namespace, dict.fromkeys(each.namespace for each in objects if each.namespace))
    priorities = Priorities(store)
    for each in (*built_in_objects(Flags().default_queue), *namespaces, *objects):
        store.remove(each.kind, each.key)
        store.apply(priorities.admit(each) if isinstance(each, Pod) else each)
    return [each for table in store.tables.values() for each in table.values()], policy, warnings


def _made_by_job(job: Job, uid: str) -> Iterator[AnyObject]:
    if job.outcome:
        return
    owner = Owner("Job", job.group.name, uid)
    group = replace(job.group, name=f"{owner.name}-{uid}", uid="", owner=owner)
    yield group
    yield from claims_of(job, owner)
    for task in job.tasks:
        template = template_of(job, task, owner, group.name)
        for index in range(task.replicas):
            yield from _with_claims(renamed(template, f"{owner.name}-{task.name}-{index}"), task.behaviour)


def _made_by_pod_set(spec: PodSet, uid: str) -> Iterator[AnyObject]:
    owner = owner_of(spec, uid)
    yield (group := group_of(spec, owner, spec.template))
    for index in range(min(spec.replicas, (spec.completion and spec.completion.successes) or spec.replicas)):
        pod, claims = pod_of(spec, owner, index, index)
        yield from claims
        yield from _with_claims(replace(pod, group=pod.group or group.name), spec.behaviour)


def _with_claims(pod: Pod, behaviour: Behaviour) -> Iterator[AnyObject]:
    yield pod
    for claim in behaviour.ephemeral_claims:
        yield replace(claim, name=f"{pod.name}-{claim.name}", owner=Owner("Pod", pod.name))
