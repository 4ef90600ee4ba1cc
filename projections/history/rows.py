"""The rows that the history's fold has made since they were last stored."""

import msgspec

from ...events.batch import Group
from ...events.history import Fact, FactKind, Harvest, Life, Loan
from ..jobs import LONE

_encode = msgspec.json.Encoder(order="deterministic").encode


def as_json(value: object) -> str:
    return _encode(value).decode()


def subject_of(kind: str, key: str) -> str:
    """As `explain` names it. The job of a pod without a group is that pod."""
    if kind != Group.kind:
        return f"{kind}/{key}"
    return f"pod/{key.removesuffix(LONE)}" if key.endswith(LONE) else f"job/{key}"


class Rows:
    def __init__(self) -> None:
        self.at = self.position = 0
        """Of the entry that is being folded."""
        self.loans: list[Loan] = []
        self._lives: dict[int, Life] = {}
        self._facts: list[Fact] = []

    def __len__(self) -> int:
        return len(self._lives) + len(self._facts) + len(self.loans)

    def save(self, life: Life) -> None:
        self._lives[life.id] = life

    def note(self, subject: str, kind: FactKind, detail: str, shadow: bool = False) -> None:
        self._facts.append(Fact(subject, self.position, self.at, kind, detail, shadow))

    def harvest(self) -> Harvest:
        harvest = Harvest(list(self._lives.values()), self._facts, self.loans)
        self._lives, self._facts, self.loans = {}, [], []
        return harvest
