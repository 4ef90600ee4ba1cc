"""Device selectors, evaluated by a CEL library that only this module knows. It is slow to import, so do that lazily.

Quantities and versions are carried as tagged, canonical bytes, so that CEL's own `==` compares them.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeAlias

from cel_expr_python import cel  # type: ignore[import-untyped]
from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings  # type: ignore[import-untyped]

from ...events.devices import Device
from ...events.quantity import UNIT, parse_thousandths

LONGEST_SELECTOR = 10 * 1024
MOST_ITERATIONS = 5000
_MOST_BYTES = 10**7
_MOST_ANSWERS = 256
_MAP_ENTRIES = 32
"""No device has more attributes and capacities."""

_LITERAL = re.compile(
    r"""//.*|[rR]('.*?'|".*?")|'''(?s:.*?)'''|\"\"\"(?s:.*?)\"\"\"|'(\\.|[^\\'])*'|"(\\.|[^\\"])*\""""
)
_LOOK_UP = re.compile(r"""\bdevice(?=\s*\.\s*(?:attributes|capacity)\s*\[\s*['"]([\w.-]*)['"]\s*\])""")
_COMPARED_WITH_TEXT = re.compile(r"""(?:\.(\w+)|\[['"](\w+)['"]\])\s*[=!]=\s*['"]""")
_PLAIN_READ = re.compile(
    r"""\bdevice\.(?:driver|allowMultipleAllocations|(?:attributes|capacity)\[['"][\w.-]+['"]\]"""
    r"""(?:\.\??(\w+)\b(?!\s*\()|\[['"](\w+)['"]\]))"""
)
_LOOP = re.compile(r"\.(all|exists|exists_one|map|filter)\(")
_VARIABLE = re.compile(r"\.(?:bind|all|exists|exists_one|map|filter|optMap|optFlatMap)\((\w+),")
_GROWTH = re.compile(r"\.(?:replace|join|format)\(")
_BLIND_TO_ORDER = re.compile(r"\.(?:size|all|exists|exists_one|map|filter)\(")
_NUMBER = "(0|[1-9][0-9]{0,18})"
_VERSION = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?")
_STATUS = re.compile(r"^[A-Z_]+: (ERROR: <input>:)?| \[[A-Z_]+\]$")

_Carried: TypeAlias = bytes | bytearray


class SelectorError(Exception):
    """A selector cannot be compiled, or fails on a device. The message is the same in every process."""


class Selector:
    """Raises `SelectorError` for an expression that is broken, too expensive or not repeatable."""

    def __init__(self, expression: str) -> None:
        if len(expression) > LONGEST_SELECTOR:
            raise SelectorError(f"it is longer than {LONGEST_SELECTOR} characters")
        try:
            self._program = _environment().compile(_LOOK_UP.sub("padded", expression))
        except RuntimeError as error:
            raise SelectorError(_cause(error)) from None
        outline = _Outline(expression)
        self.iterations = outline.iterations()
        """An estimate of how often its loops turn for one device."""
        if self.iterations > MOST_ITERATIONS or outline.largest_value() > _MOST_BYTES:
            raise SelectorError("it is too expensive to evaluate")
        if outline.depends_on_order():
            raise SelectorError("it depends on the order of a map's keys, which is not defined")
        self._domains = _LOOK_UP.findall(expression)
        self._compared_with_text = {field or index for field, index in _COMPARED_WITH_TEXT.findall(expression)}
        reads = _PLAIN_READ.findall(expression)
        is_plain = len(reads) == len(re.findall(r"\bdevice\b", expression))
        self._reads = {field or index for field, index in reads} if is_plain else None
        self._answers: dict[tuple[object, ...], bool] = {}

    def matches(self, driver: str, device: Device) -> bool:
        """Where the expression names all that it reads, devices that agree in that are evaluated once."""
        if (reads := self._reads) is None:
            return self._evaluate(driver, device)
        attributes = ((each, type(each.value)) for each in device.attributes if each.name.rpartition("/")[2] in reads)
        capacity = (each for each in device.capacity if each.name.rpartition("/")[2] in reads)
        key = (driver, device.shareable, *attributes, *capacity)
        if key not in self._answers:
            if len(self._answers) >= _MOST_ANSWERS:
                self._answers.clear()
            self._answers[key] = self._evaluate(driver, device)
        return self._answers[key]

    def _evaluate(self, driver: str, device: Device) -> bool:
        for attribute in device.attributes if self._compared_with_text else ():
            if attribute.is_version and attribute.name.rpartition("/")[2] in self._compared_with_text:
                raise SelectorError(f"{attribute.name} is a version, so compare it with semver(...), not with text")
        try:
            result = self._program.eval(data=self._variables(driver, device))
        except RuntimeError as error:
            raise SelectorError(_cause(error)) from None
        if result.type() == cel.Type.BOOL:
            return bool(result.value())
        if result.type() != cel.Type.ERROR:
            raise SelectorError("its result is neither true nor false")
        # Which of several errors a loop over a map meets first differs between processes.
        raise SelectorError("one of its loops meets an error" if self.iterations else _cause(result.value()))

    def _variables(self, driver: str, device: Device) -> dict[str, Any]:
        """An unknown domain is an empty map, yet not `in` its parent. So look-ups go to a copy that has them all."""
        attributes: dict[str, dict[str, Any]] = {}
        capacity: dict[str, dict[str, Any]] = {}
        for attribute in device.attributes:
            domain, _, name = attribute.name.rpartition("/")
            value = _carry_version(str(attribute.value)) if attribute.is_version else attribute.value
            attributes.setdefault(domain or driver, {})[name] = value
        for each in device.capacity:
            domain, _, name = each.name.rpartition("/")
            capacity.setdefault(domain or driver, {})[name] = _carry_quantity(each.value)
        maps = {"attributes": attributes, "capacity": capacity}
        return {
            "device": {"driver": driver, "allowMultipleAllocations": device.shareable, **maps},
            "padded": {name: {domain: {} for domain in self._domains} | known for name, known in maps.items()},
        }


@lru_cache(maxsize=2**10)
def compiled(expression: str) -> Selector | SelectorError:
    try:
        return Selector(expression)
    except SelectorError as error:
        return error


def _cause(error: object) -> str:
    cause = _STATUS.sub("", str(error).splitlines()[0])[:200]
    return cause.replace("Key not found in map :", "no such key:").removesuffix(" (in container '')")


class _Loop(NamedTuple):
    macro: str
    start: int
    end: int
    turns: int
    ordered: bool
    """It runs over a list that the expression spells out or splits off."""


class _Outline:
    """An expression's loops and variables. The library shows no syntax tree, and limits neither cost nor memory."""

    def __init__(self, expression: str) -> None:
        self._longest_literal = max((len(each[0]) for each in _LITERAL.finditer(expression)), default=0)
        self._text = text = "".join(_LITERAL.sub(lambda each: "" if each[0][0] == "/" else "_", expression).split())
        self._partner: dict[int, int] = {}
        opened = []
        for at, character in enumerate(text):
            if character in "([{":
                opened.append(at)
            elif character in ")]}" and opened:
                self._partner[at] = start = opened.pop()
                self._partner[start] = at
        self._loops = list(self._find_loops())

    def _find_loops(self) -> Iterator[_Loop]:
        text = self._text
        earlier: dict[int, _Loop] = {}
        for found in _LOOP.finditer(text):
            last = found.start() - 1
            first = self._partner.get(last, last)
            turns, ordered = _MAP_ENTRIES, text.endswith(".split", 0, first)
            if last in earlier:
                turns, ordered = earlier[last].turns, earlier[last].ordered
            elif text[last] == "]" and not text.endswith((".attributes", ".capacity"), 0, first):
                turns, ordered = text.count(",", first, last) + 1, True
            loop = _Loop(found[1], found.start(), self._partner.get(found.end() - 1, len(text)), turns, ordered)
            earlier[loop.end] = loop
            yield loop

    def iterations(self) -> int:
        total = 0
        around: list[tuple[int, int]] = []
        for loop in self._loops:
            around = [(end, turns) for end, turns in around if end > loop.start]
            turns = loop.turns * (around[-1][1] if around else 1)
            around.append((loop.end, turns))
            total += turns
        return total

    def largest_value(self) -> int:
        """Each use of a variable can copy its value, and some functions multiply the length of a text."""
        size = max(self._longest_literal, 64)
        growth = size ** len(_GROWTH.findall(self._text))
        if "+" in self._text or ",[" in self._text or ",{" in self._text:
            for name in dict.fromkeys(_VARIABLE.findall(self._text)):
                bindings = self._text.count(f"({name},")
                uses = len(re.findall(rf"(?<![\w.]){name}\b", self._text)) - bindings
                size *= max(-(-uses // bindings), 1) ** bindings
        return int(size * growth)

    def depends_on_order(self) -> bool:
        text = self._text
        return any(
            not _BLIND_TO_ORDER.match(text, loop.end + 1)
            and not text.endswith("size", 0, self._partner.get(loop.end + 1, 0))
            for loop in self._loops
            if loop.macro in ("map", "filter") and not loop.ordered
        )


def _carry_quantity(thousandths: int) -> bytes:
    return b"q%d" % thousandths


def _carry_version(written: str) -> bytes:
    return b"v" + written.partition("+")[0].encode()


def _quantity(written: str) -> bytes:
    size = parse_thousandths(written.removeprefix("-"))
    return _carry_quantity(-size if written.startswith("-") else size)


def _semver(written: str) -> bytes:
    if not _VERSION.fullmatch(written):
        raise ValueError(f"{written!r} is not a semantic version")
    return _carry_version(written)


def _thousandths(value: _Carried | int) -> int:
    if isinstance(value, int):
        return value * UNIT
    if value[:1] != b"q":
        raise ValueError("a quantity is needed here")
    return int(value[1:])


def _version(value: _Carried) -> tuple[Any, ...]:
    """In the order of precedence: a pre-release comes before its release, and numbers before words."""
    parts = _VERSION.fullmatch(value[1:].decode()) if value[:1] == b"v" else None
    if parts is None:
        raise ValueError("a semantic version is needed here")
    early = [(0, int(each), "") if each.isdecimal() else (1, 0, each) for each in (parts[4] or "").split(".") if each]
    return int(parts[1]), int(parts[2]), int(parts[3]), not early, early


def _compare(first: _Carried, second: _Carried) -> int:
    read: Callable[[_Carried], Any] = _version if first[:1] == b"v" else _thousandths
    return int(read(first) > read(second)) - int(read(first) < read(second))


def _is_integer(value: _Carried) -> bool:
    return _thousandths(value) % UNIT == 0 and abs(_thousandths(value)) // UNIT < 2**63


def _as_integer(value: _Carried) -> int:
    if not _is_integer(value):
        raise ValueError("the quantity is not a whole number")
    return _thousandths(value) // UNIT


def _is_quantity(written: str) -> bool:
    try:
        return bool(_quantity(written))
    except ValueError:
        return False


def _functions() -> Iterator[cel.FunctionDecl]:
    """Kubernetes' functions for quantities and versions. Those whose first parameter is one are its methods."""
    text, carried, whole, truth = cel.Type.STRING, cel.Type.BYTES, cel.Type.INT, cel.Type.BOOL
    one, two, sums = [[carried]], [[carried, carried]], [[carried, carried], [carried, whole]]
    table: dict[str, tuple[list[list[cel.Type]], cel.Type, Callable[..., Any]]] = {
        "quantity": ([[text]], carried, _quantity),
        "isQuantity": ([[text]], truth, _is_quantity),
        "semver": ([[text]], carried, _semver),
        "isSemver": ([[text]], truth, lambda written: bool(_VERSION.fullmatch(written))),
        "compareTo": (two, whole, _compare),
        "isGreaterThan": (two, truth, lambda first, second: _compare(first, second) > 0),
        "isLessThan": (two, truth, lambda first, second: _compare(first, second) < 0),
        "add": (sums, carried, lambda first, second: _carry_quantity(_thousandths(first) + _thousandths(second))),
        "sub": (sums, carried, lambda first, second: _carry_quantity(_thousandths(first) - _thousandths(second))),
        "sign": (one, whole, lambda value: _compare(value, _carry_quantity(0))),
        "isInteger": (one, truth, _is_integer),
        "asInteger": (one, whole, _as_integer),
        "asApproximateFloat": (one, cel.Type.DOUBLE, lambda value: _thousandths(value) / UNIT),
        "major": (one, whole, lambda value: _version(value)[0]),
        "minor": (one, whole, lambda value: _version(value)[1]),
        "patch": (one, whole, lambda value: _version(value)[2]),
    }
    for name, (signatures, result, function) in table.items():
        overloads = [
            cel.Overload(f"{name}_{index}", result, parameters, is_member=parameters[0] == carried, impl=function)
            for index, parameters in enumerate(signatures)
        ]
        yield cel.FunctionDecl(name, overloads)


@cache
def _environment() -> cel.Env:
    return cel.NewEnv(
        variables=dict.fromkeys(("device", "padded"), cel.Type.Map(cel.Type.STRING, cel.Type.DYN)),
        extensions=[ext_bindings.ExtBindings(), ext_optional.ExtOptional(), ext_strings.ExtStrings()],
        functions=list(_functions()),
    )
