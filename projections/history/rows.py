"""The rows that the history's fold has made since they were last stored."""

import msgspec

from ...events.batch import PodGroup
from ...events.history import Changes, Fact, FactKind, Life
from ..jobs import LONE

_encode = msgspec.json.Encoder(order="deterministic").encode


def as_json(value: object) -> str:
    return _encode(value).decode()


def subject_of(kind: str, key: str) -> str:
    """Return the name that `explain` takes. The job of a pod without a group is that pod."""
    if kind != PodGroup.kind:
        return f"{kind}/{key}"
    return f"pod/{key.removesuffix(LONE)}" if key.endswith(LONE) else f"job/{key}"


class Rows:
    def __init__(self) -> None:
        self.at = self.position = 0
        """The time and position of the entry that is being folded."""
        self._lives: dict[int, Life] = {}
        self._facts: list[Fact] = []

    def __len__(self) -> int:
        return len(self._lives) + len(self._facts)

    def save(self, life: Life) -> None:
        self._lives[life.id] = life

    def note(self, subject: str, kind: FactKind, detail: str, shadow: bool = False) -> None:
        self._facts.append(Fact(subject, self.position, self.at, kind, detail, shadow))

    def take(self) -> Changes:
        """Return the rows made so far, and forget them."""
        changes = Changes(list(self._lives.values()), self._facts)
        self._lives, self._facts = {}, []
        return changes
