"""CEL selectors, beyond what the recordings of kube-scheduler cover."""

import pytest

from tephra.events.devices import Attribute, Capacity, Device
from tephra.projections.dra.pools import evaluate

ATTRIBUTES = (
    Attribute("model", "H100 SXM"),
    Attribute("driver", "1.2.0-rc.10+build", is_version=True),
    Attribute("other.example.com/rack", 4),
)
DEVICE = Device(name="gpu-0", attributes=ATTRIBUTES, capacity=(Capacity("memory", 2**30 * 1000),))
OWN, MEMORY = "device.attributes['gpu']", "device.capacity['gpu'].memory"
DOUBLING = "".join(f"cel.bind(v{n + 1}, v{n} + v{n} + v{n} + v{n} + v{n} + v{n}, " for n in range(10))


@pytest.mark.parametrize(
    "expression",
    [
        f"{OWN}.driver.isGreaterThan(semver('1.2.0-rc.9')) && {OWN}.driver.isLessThan(semver('1.2.0'))",
        f"{OWN}.driver == semver('1.2.0-rc.10') && isSemver('1.0.0') && !isSemver('1.0')",
        f"{MEMORY}.add(quantity('1Gi')) == quantity('2048Mi') && {MEMORY}.sub(quantity('2Gi')).sign() == -1",
        "device.attributes['other.example.com'].rack == 4",
        "!('unknown' in device.attributes) && !has(device.attributes['unknown'].model)",
        f"{OWN}.filter(name, name.startsWith('m')).size() == 1 && size({OWN}.map(name, name)) == 2",
        f"{OWN}.model.split(' ').map(word, word.lowerAscii())[1] == 'sxm'",
    ],
)
def test_it_holds(expression):
    verdict = evaluate(expression, "gpu", DEVICE)
    assert (verdict.matches, verdict.error) == (True, "")


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        (f"{OWN}.model ==", "Syntax error"),
        (f"{OWN}.modell == 'T4'", 'no such key: "modell"'),
        (f"{OWN}.model", "neither true nor false"),
        (f"{OWN}.driver != '1.2.0'", "driver is a version"),
        (f"{MEMORY} == quantity('1 GB')", "is not a quantity"),
        (f"{OWN}.map(name, name)[0] == 'model'", "order of a map's keys"),
        (f"{OWN}.all(a, {OWN}.all(b, {OWN}.all(c, true)))", "too expensive"),
        (f"cel.bind(v0, 'text', {DOUBLING}v10 == ''{')' * 11}", "too expensive"),
        ("true" + " " * 11_000, "longer than"),
    ],
    ids=lambda each: each[:40],
)
def test_it_fails_and_says_why(expression, error):
    verdict = evaluate(expression, "gpu", DEVICE)
    assert not verdict.matches
    assert error in verdict.error


def test_devices_that_differ_in_what_is_read_are_told_apart():
    devices = (Device(name="a", attributes=(Attribute("on", value),)) for value in (True, 1, False))
    verdicts = [evaluate(f"{OWN}.on", "gpu", each) for each in devices]
    assert [(each.matches, bool(each.error)) for each in verdicts] == [(True, False), (False, True), (False, False)]
