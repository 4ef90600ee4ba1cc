import pytest
from hypothesis import given
from hypothesis import strategies as st

from tephra.events.selectors import NodeTerm, Requirement, Taint, Toleration, selector_of, selects

WORDS = st.sampled_from(["a", "b", "", "7"])
LABELS = st.dictionaries(WORDS, WORDS)


@given(LABELS, LABELS)
def test_match_labels_select_their_supersets(wanted, labels):
    assert selects(selector_of(wanted), labels) == (wanted.items() <= labels.items())


@given(st.none() | WORDS, st.lists(WORDS).map(tuple))
def test_each_operator_has_its_opposite(value, values):
    assert Requirement("k", "In", values).accepts(value) != Requirement("k", "NotIn", values).accepts(value)
    assert Requirement("k", "Exists").accepts(value) != Requirement("k", "DoesNotExist").accepts(value)


@given(st.integers(-(2**63), 2**63 - 1), st.integers(-(2**63), 2**63 - 1))
def test_gt_and_lt_compare_numbers(value, bound):
    assert Requirement("k", "Gt", (str(bound),)).accepts(str(value)) == (value > bound)
    assert Requirement("k", "Lt", (str(bound),)).accepts(str(value)) == (value < bound)


@given(st.text().filter(lambda text: not (text.isascii() and text.lstrip("+-").isdigit())))
def test_gt_and_lt_refuse_all_else(text):
    assert not Requirement("k", "Gt", ("-1",)).accepts(text)
    assert not Requirement("k", "Lt", (text,)).accepts("-1")


def test_an_empty_selector_matches_all_but_an_empty_node_term_nothing():
    assert selects((), {})
    assert not selects(None, {})
    assert not NodeTerm().matches("n", {})
    assert NodeTerm(fields=selector_of({"metadata.name": "n"})).matches("n", {})


@pytest.mark.parametrize(
    ("toleration", "tolerated"),
    [
        (Toleration(operator="Exists"), True),
        (Toleration("gpu", value="a100"), True),
        (Toleration("gpu"), False),
        (Toleration("gpu", "Exists", effect="NoExecute"), False),
    ],
)
def test_tolerations(toleration, tolerated):
    assert toleration.tolerates(Taint("gpu", "NoSchedule", "a100")) == tolerated
