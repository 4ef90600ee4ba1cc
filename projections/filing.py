"""Items filed under tags, which is what every index here comes down to."""

from collections.abc import Hashable, Mapping
from types import MappingProxyType
from typing import Generic, TypeVar

_Tag = TypeVar("_Tag", bound=Hashable)
_Item = TypeVar("_Item")


class Filing(Generic[_Tag, _Item]):
    """A tag whose last item has gone takes no memory."""

    def __init__(self) -> None:
        self._items: dict[_Tag, dict[str, _Item]] = {}

    def __getitem__(self, tag: _Tag) -> Mapping[str, _Item]:
        """By name, in no order that a decision may depend on."""
        return self._items.get(tag) or MappingProxyType({})

    def tags(self) -> list[_Tag]:
        return list(self._items)

    def file(self, tag: _Tag, name: str, item: _Item, sign: int) -> None:
        """Add an item, or with a negative sign take it out."""
        items = self._items.setdefault(tag, {})
        if sign > 0:
            items[name] = item
        else:
            items.pop(name, None)
            if not items:
                del self._items[tag]
