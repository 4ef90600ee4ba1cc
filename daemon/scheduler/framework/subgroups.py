"""A job's pods, sorted into the sub-groups of its `subGroupPolicy`."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ....events.batch import SubGroupPolicy
from ....events.selectors import selects
from ....projections.tasks import ALLOCATED, State, Task


@dataclass(eq=False)
class SubGroup:
    policy: SubGroupPolicy
    policy_index: int
    values: tuple[str, ...]
    members: list[Task] = field(default_factory=list)
    placed: int = 0
    """Members that had a node when the session began."""
    succeeded: int = 0

    @property
    def name(self) -> str:
        return f"{self.policy.name}/{','.join(self.values)}"

    @property
    def order(self) -> tuple[int, str]:
        first = self.values[0]
        return (int(first) if first.isdecimal() and len(first) < 20 else -1, self.name)

    def count(self, change: Mapping["SubGroup", int]) -> int:
        """Its members that count towards its size, given what the session has changed."""
        return self.placed + self.succeeded + change.get(self, 0)

    def lacks(self, change: Mapping["SubGroup", int]) -> int:
        """How many more members make it whole; negative if it has some to spare."""
        return self.policy.size - self.count(change)


class SubGroups:
    def __init__(self, policies: tuple[SubGroupPolicy, ...], tasks: Iterable[Task]) -> None:
        self.policies = policies
        self._by_pod: dict[str, SubGroup] = {}
        found: dict[tuple[int, tuple[str, ...]], SubGroup] = {}
        for task in tasks:
            if key := self._key(task.pod.labels):
                group = found.get(key) or found.setdefault(key, SubGroup(self.policies[key[0]], *key))
                group.members.append(task)
                group.placed += task.state in ALLOCATED
                group.succeeded += task.state is State.SUCCEEDED
                self._by_pod[task.pod.uid] = group
        self.all = [group for _, group in sorted(found.items(), key=lambda item: (item[1].order, item[0]))]

    def _key(self, labels: Mapping[str, str]) -> tuple[int, tuple[str, ...]] | None:
        for index, policy in enumerate(self.policies):
            keys = policy.label_keys
            if keys and selects(policy.selector, labels) and all(key in labels for key in keys):
                return index, tuple(labels[key] for key in keys)
        return None

    def of(self, task: Task) -> SubGroup | None:
        return self._by_pod.get(task.pod.uid)

    def change(self, come: Iterable[Task], gone: Iterable[str]) -> Counter[SubGroup]:
        """The change in each sub-group's count, when these tasks have come and these pod UIDs have gone."""
        change = Counter(group for task in come if (group := self._by_pod.get(task.pod.uid)))
        change.subtract(group for uid in gone if (group := self._by_pod.get(uid)))
        return change

    def wanting(self, change: Mapping[SubGroup, int]) -> dict[int, int]:
        """How many more whole sub-groups are needed, by the index of each policy that has too few."""
        whole = Counter(group.policy_index for group in self.all if group.lacks(change) <= 0)
        needs = {index: policy.min_groups - whole[index] for index, policy in enumerate(self.policies)}
        return {index: need for index, need in needs.items() if need > 0}

    def are_torn(self, without: Iterable[Task], change: Mapping[SubGroup, int]) -> bool:
        """Whether a whole sub-group runs on in part without these tasks, whose loss `change` includes."""
        return any(
            0 < group.lacks(change) <= lost and group.count(change) > group.succeeded
            for group, lost in self.change(without, ()).items()
        )
