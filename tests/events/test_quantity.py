import pytest
from hypothesis import given
from hypothesis import strategies as st

from tephra.events.quantity import format_amount, parse_amount, to_quantity

RESOURCES = st.sampled_from(["cpu", "memory", "hugepages-2Mi", "nvidia.com/gpu", "requests.storage"])


@pytest.mark.parametrize(
    ("resource", "written", "amount"),
    [
        ("cpu", "250m", 250),
        ("cpu", 0.1, 100),
        ("cpu", "1n", 1),
        ("cpu", "1e3", 1_000_000),
        ("memory", "1E", 10**18),
        ("memory", "1.1Gi", 1181116007),
        ("memory", "1181116006400m", 1181116007),
        ("memory", "9999Ei", 2**63 - 1),
        ("limits.memory", "1Ki", 1024),
    ],
)
def test_quantities_are_read_and_rounded_up(resource, written, amount):
    assert parse_amount(resource, written) == amount


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("1750GB", "1750Gi or 1750G"),
        ("4gi", "did you mean 4Gi"),
        ("2 Gi", "did you mean 2Gi"),
        ("-1", "negative"),
        ("1,5", "not a quantity"),
    ],
)
def test_a_wrong_quantity_gets_its_likely_spelling(written, cause):
    with pytest.raises(ValueError, match=cause):
        parse_amount("memory", written)


def test_amounts_are_short_for_people():
    assert (format_amount("cpu", 1500), format_amount("memory", 290 * 2**20)) == ("1.5", "290Mi")


@given(RESOURCES, st.integers(0, 2**63 - 1))
def test_an_amount_survives_being_written(resource, amount):
    assert parse_amount(resource, to_quantity(resource, amount)) == amount


@given(RESOURCES, st.text("0123456789.+-eEimKMG ", max_size=12) | st.text() | st.floats())
def test_anything_is_an_amount_in_range_or_refused(resource, written):
    try:
        assert 0 <= parse_amount(resource, written) < 2**63
    except ValueError as error:
        assert repr(written) in str(error)
