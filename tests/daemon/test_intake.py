from hypothesis import given
from hypothesis import strategies as st

from tephra.daemon.intake import entries_for
from tephra.events.backend import Listing
from tephra.events.cluster import Node
from tephra.events.events import Answered, Changed, Configured, Deleted, Entry, FoundUnreadable, Listed
from tephra.events.pods import Pod
from tephra.events.policy import Flags, Policy
from tephra.projections.cache import Cache

A, B = Node(name="a", uid="1"), Node(name="b", uid="2")
UNREADABLE = FoundUnreadable("node", "a", "1", "bad quantity")


def take(cache, *news):
    entries = entries_for(cache, news, 0)
    for entry in entries:
        cache.apply(entry)
    return [event for entry in entries for event in entry.events]


def test_a_relist_is_logged_as_its_differences():
    cache = Cache()
    assert take(cache, Listing("node", [A, B])) == [Changed(A), Changed(B), Listed("node")]
    assert take(cache, Listing("node", [B, A]), Changed(A)) == []
    namesake = Node(name="a", uid="3")
    gone = [Deleted("node", "b", "2"), Deleted("node", "a", "1")]
    assert take(cache, Listing("node", [namesake])) == [*gone, Changed(namesake), Listed("node")]


def test_a_kind_that_appears_later_is_news_even_with_no_objects():
    cache = Cache()
    take(cache, Listing("group", absent=True))
    assert take(cache, Listing("group")) == [Listed("group")]


def test_an_unreadable_object_is_reported_once_and_its_last_version_stays():
    cache = Cache()
    take(cache, Listing("node", [A]))
    assert take(cache, UNREADABLE, UNREADABLE, Listing("node", unreadable=[UNREADABLE])) == [UNREADABLE]
    assert cache.of(Node) == {"a": A}
    assert take(cache, Changed(A)) == [Changed(A)]
    assert not cache.unreadable


def test_a_late_deletion_spares_a_namesake():
    cache = Cache()
    take(cache, Changed(A))
    assert take(cache, Deleted("node", "a", "0")) == []


def test_each_kind_gets_one_entry_and_what_is_referred_to_comes_first():
    pod = Pod(name="p", namespace="n", uid="9")
    news = [Changed(pod), Changed(A), Answered("bind", "8"), Configured(Policy(actions=("allocate",))), Changed(B)]
    assert [entry.kind for entry in entries_for(Cache(), news, 0)] == ["config", "outcome", "node", "pod"]


def test_a_policy_keeps_the_flags_and_is_no_event_when_unchanged():
    cache = Cache()
    cache.apply(Entry("config", 0, [Configured(Policy(flags=Flags(shadow=True)))]))
    assert take(cache, Configured(Policy())) == []
    take(cache, Configured(Policy(actions=("allocate",))))
    assert cache.policy == Policy(actions=("allocate",), flags=Flags(shadow=True))


names, uids = st.sampled_from("abc"), st.sampled_from("12")
nodes = st.builds(Node, name=names, uid=uids, cordoned=st.booleans())
listings = st.builds(Listing, st.just("node"), st.lists(nodes, unique_by=lambda node: node.name))
observations = st.one_of(
    st.builds(Changed, nodes),
    st.builds(Deleted, st.just("node"), names, uids),
    st.builds(FoundUnreadable, st.just("node"), names, uids, st.just("bad")),
    listings,
)


@given(st.lists(observations, max_size=12), listings)
def test_how_news_is_batched_changes_nothing_and_a_listing_has_the_last_word(news, listing):
    at_once, one_by_one = Cache(), Cache()
    assert take(at_once, *news) == [event for item in news for event in take(one_by_one, item)]
    take(at_once, listing)
    assert at_once.of(Node) == {node.name: node for node in listing.objects}
    assert not at_once.unreadable
