"""Every sort of name in a log, with the well-known ones that decisions read and that therefore stay."""

import re
from collections.abc import Mapping
from contextlib import suppress

import re2  # type: ignore[import-untyped]
from msgspec.structs import astuple

from ...adapters.fake.bare_pods import bare_group_name
from ...events.annotations import COOLDOWN, PREEMPTABLE, REVOCABLE_ZONE
from ...events.base import Owner
from ...events.batch import ROOT_QUEUE, PodGroup
from ...events.cards import CONFIG_ARGUMENTS, USUAL_NAMES, VENDOR
from ...events.resources import CPU, GPU, MEMORY, PODS, base_of, flavor_of
from ...events.selectors import HOSTNAME, ZONE
from ...events.time import parse_duration
from ...projections.dra.claims import EXTENDED
from ...projections.evictable import REMAKE_PODS
from ...projections.hypernodes import matcher, pattern_error
from ...projections.jobs import LONE
from .aliases import Aliases, Numbers, Selectors

UNREADABLE = "unreadable"
"""In place of a value that decisions could not read either."""

BOOLEANS = frozenset({"1", "t", "T", "true", "TRUE", "True", "0", "f", "F", "false", "FALSE", "False"})
_LEADERS = {"spark-role": "driver", "ray.io/node-type": "head", "training.kubeflow.org/job-role": "master"}
_PLACES = (
    ZONE,
    "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region",
)
_NODE_NAMES = (HOSTNAME, "metadata.name")
_KEYS = (
    *_LEADERS,
    *_PLACES,
    *_NODE_NAMES,
    PREEMPTABLE,
    COOLDOWN,
    REVOCABLE_ZONE,
    "volcano.sh/nodegroup-name",
    "node.kubernetes.io/unschedulable",
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
)
_RESOURCES = (CPU, MEMORY, PODS, GPU, *astuple(USUAL_NAMES), "storage", "ephemeral-storage")
_OWNER_KINDS = (
    "Pod",
    "Job",
    "ReplicaSet",
    "StatefulSet",
    "DaemonSet",
    "ReplicationController",
    "Deployment",
    *sorted(REMAKE_PODS),
)
_API_WORDS = """
    ReadWriteOnce ReadOnlyMany ReadWriteMany ReadWriteOncePod Filesystem Block Pending Bound Lost Available Released
    Failed Open Closing Closed Unknown NoSchedule PreferNoSchedule NoExecute Equal Exists TCP UDP SCTP 0.0.0.0
    mig hami-core mps binpack spread MostAllocated LeastAllocated allocating *
"""
_QUOTA_KEY = re.compile(r"(requests\.|limits\.|count/|)(.+?)(/requests\.storage|)", re.DOTALL)
_CLASS_KEY = re.compile(r"(?:(.+)\.)?(deviceclass(?:\.resource\.kubernetes\.io)?/)(.+)", re.DOTALL)
_HUGE_PAGES = re.compile(r"hugepages-[0-9]+[KMG]i")


class Names:
    """Show it everything once, `settle` it, and it gives the replacements."""

    def __init__(self) -> None:
        self.namespace = Aliases("ns", ("default", "kube-system"), ending="/")
        self.node = Aliases("node")
        self.hypernode = Aliases("hypernode")
        self.queue = Aliases("queue", (ROOT_QUEUE, "default"))
        self.priority = Aliases("priority", ("system-cluster-critical", "system-node-critical"))
        self.scheduler = Aliases("scheduler", ("volcano", "tephra", "default-scheduler"))
        self.driver = Aliases("driver", ("kubernetes.io/no-provisioner",))
        self.key = Aliases("key", _KEYS)
        self.role = Aliases("role")
        self.card = Aliases("card")
        self.card_type = Aliases("TYPE")
        self.owner_kind = Aliases("Kind", _OWNER_KINDS)
        self.word = Aliases("word", _API_WORDS.split())
        self.other = Aliases("text")
        self.device_class = Aliases("class")
        self.device_selector = Selectors()
        self._attribute = Aliases("attribute", (MEMORY,))
        self._name = Aliases("name")
        self._uid = Aliases("uid")
        self._value = Aliases("value")
        self._number = Numbers()
        self._resource = Aliases("resource", _RESOURCES)
        self._image = Aliases("image")
        self._flavors: dict[str, str] = {}
        """The resources that any policy counts by model, with their labels."""
        self._made_for: dict[str, str] = {}
        self._group_of: dict[str, str] = {}
        """With `_made_for`: the groups that are named after their owners, and those owners' UIDs."""

    def settle(self) -> None:
        for name in sorted(self._resource.originals):
            self.resource(name)  # It may be a model's, under a policy that came after it.
        for aliases in vars(self).values():
            if isinstance(aliases, Aliases):
                aliases.settle()

    def note_group(self, group: PodGroup) -> None:
        """People know such a group by its owner's name, and still should."""
        owner = group.owner
        named = owner and owner.uid and group.name in (f"{owner.name}-{owner.uid}", bare_group_name(owner))
        if owner and named and self._group_of.setdefault(owner.uid, group.name) == group.name:
            self._made_for[group.name] = owner.uid

    def name(self, name: str) -> str:
        """Replace the name of a pod, group, claim and the like. A trailing index orders a job's pods."""
        if name in self._made_for:
            return f"{self._name(name)}-{self.uid(self._made_for[name])}"
        head, _, tail = name.rpartition("-")
        return f"{self._name(name)}-x-{tail}" if "-" in head and tail.isdecimal() else self._name(name)

    def owner(self, owner: Owner) -> str:
        group = self._group_of.get(owner.uid)
        plain = self.name(owner.name)
        return self._name(group) if group else plain

    def uid(self, uid: str) -> str:
        bare = uid.removesuffix(LONE).removesuffix(EXTENDED)
        return self._uid(bare) + uid[len(bare) :]

    def object_key(self, key: str) -> str:
        """`namespace/name`, of an object or a job."""
        bare = key.removesuffix(LONE)
        namespace, slash, name = bare.rpartition("/")
        return f"{self.namespace(namespace)}{slash}{self.name(name)}{key[len(bare) :]}"

    def value(self, key: str, value: str) -> str:
        """Replace the value of a label, a taint, or whatever selects either."""
        if key in _NODE_NAMES:
            return self.node(value)
        if (key == PREEMPTABLE and value in BOOLEANS) or _LEADERS.get(key) == value:
            return value
        if key == COOLDOWN and is_duration(value):
            return value
        if key in _PLACES and "__" in value:
            return "__".join(self.value("", place.strip()) for place in value.split("__"))
        return self._number(value) if Numbers.takes(value) else self._value(value)

    def labels(self, labels: Mapping[str, str]) -> dict[str, str]:
        return {self.key(key): self.value(key, value) for key, value in labels.items()}

    def flavors(self, flavors: Mapping[str, str]) -> dict[str, str]:
        self._flavors.update(flavors)
        return {self.resource(resource): self.key(label) for resource, label in flavors.items()}

    def resource(self, written: str) -> str:
        """Also a quota's key. A device keeps a slash, by which it is reported before cpu."""
        if base := base_of(written, self._flavors):
            return flavor_of(self.resource(base), self.value(self._flavors[base], written[len(base) + 1 :]))
        if parts := _CLASS_KEY.fullmatch(written):
            capacity, of_class, device_class = parts.groups("")
            return f"{capacity and f'{self.attribute(capacity)}.'}{of_class}{self.device_class(device_class)}"
        if not (parts := _QUOTA_KEY.fullmatch(written)):
            return written
        prefix, name, suffix = parts.groups()
        if name in _RESOURCES or _HUGE_PAGES.fullmatch(name):
            return written
        return f"{prefix}{self._resource(name)}{'/x' if '/' in name else ''}{suffix}"

    def attribute(self, name: str) -> str:
        """Replace an attribute name of a device, or of one of its capacities.

        Its domain may be the name of a driver.
        """
        domain, slash, identifier = name.rpartition("/")
        return f"{self.driver(domain)}{slash}{self._attribute(identifier)}"

    def request(self, name: str) -> str:
        """The requests of a claim for extended resources are named after their classes."""
        return "/".join(map(self.device_class, name.split("/")))

    def resources_under(self, prefix: str) -> list[str]:
        return sorted(name for name in (*self._resource.originals, *_RESOURCES) if name.startswith(prefix))

    def image(self, image: str) -> str:
        return f"{self._image(image)}:x"

    def config_map(self, key: str) -> str:
        """Replace a ConfigMap's name, or `namespace/name`.

        The vGPU device plugin's usual name stays, since it is also the default.
        """
        namespace, slash, name = key.rpartition("/")
        alias = name if name in CONFIG_ARGUMENTS.values() else self.other(name)
        return f"{self.namespace(namespace)}/{alias}" if slash else alias

    def card_model(self, model: str) -> str:
        """Return a model name that contains the alias of each type that pods name and that the original contains."""
        types = [self.card_type(each) for each in sorted(self.card_type.originals) if each in model.upper()]
        return "-".join([*([VENDOR] if VENDOR in model else []), self.other(model), *types])

    def node_pattern(self, pattern: str) -> str:
        """Return a pattern that matches the aliases of the nodes that this one matches."""
        if not pattern or pattern_error(pattern):
            return pattern and "("
        matching = filter(matcher((pattern,)), sorted(self.node.originals))
        return f"^(?:{'|'.join(re2.escape(self.node(name)) for name in matching)})$"


def is_duration(written: str) -> bool:
    with suppress(ValueError):
        parse_duration(written)
        return True
    return False
