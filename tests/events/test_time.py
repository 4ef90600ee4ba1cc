import pytest
from hypothesis import given
from hypothesis import strategies as st

from tephra.events.time import LONGEST, format_duration, format_instant, parse_duration, parse_instant


@pytest.mark.parametrize("written", [90, "90", "90s", "1.5m", "1m30s", "0.025h", "90000ms"])
def test_a_duration_has_many_spellings(written):
    assert parse_duration(written) == 90_000


@pytest.mark.parametrize("written", ["", "-1s", "1:30", "5 min", "1h30", "1e99d"])
def test_what_is_no_duration_is_refused(written):
    with pytest.raises(ValueError, match=repr(written)):
        parse_duration(written)


@given(st.integers(0, LONGEST))
def test_a_short_form_is_within_a_twentieth_of_its_duration(duration):
    assert 0.95 * duration <= parse_duration(format_duration(duration)) <= duration


@given(st.text("0123456789.e-nsmhd", max_size=30) | st.text() | st.floats())
def test_anything_is_a_duration_in_range_or_refused(written):
    try:
        assert 0 <= parse_duration(written) <= LONGEST
    except ValueError as error:
        assert repr(written) in str(error)


@given(st.integers(0, LONGEST))
def test_an_instant_survives_being_written_to_the_second(instant):
    assert parse_instant(format_instant(instant)) == instant - instant % 1000


def test_an_instant_is_utc_unless_it_says_otherwise():
    assert parse_instant("1970-01-01T01:00:01+01:00") == parse_instant("1970-01-01T00:00:01") == 1000


def test_what_is_no_instant_is_refused_with_an_example():
    with pytest.raises(ValueError, match="'noon' is not a timestamp; write it like 20"):
        parse_instant("noon")
