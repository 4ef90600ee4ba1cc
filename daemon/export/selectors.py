"""Device selectors are programs full of names, so each is replaced by a look-up of what it says of the device."""

from collections.abc import Iterator

from ...events.devices import Attribute, Device
from ...projections.dra.pools import evaluate

_DOMAIN = "selectors.tephra"


class Selectors:
    """Show it every expression before asking for the `answers` of any device."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}

    def __call__(self, expression: str) -> str:
        name = self._names.setdefault(expression, f"s{len(self._names)}")
        return f"device.attributes['{_DOMAIN}'].{name}"

    def answers(self, driver: str, device: Device) -> Iterator[Attribute]:
        """A selector that fails on the device gets no attribute, so that its look-up fails too."""
        for expression, name in self._names.items():
            if not (verdict := evaluate(expression, driver, device)).error:
                yield Attribute(f"{_DOMAIN}/{name}", verdict.matches)
