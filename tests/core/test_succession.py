from hypothesis import given
from hypothesis import strategies as st

from memsieve.core.statements import Statement
from memsieve.core.succession import Note, dates_of, settle


def note(name, value, day=None, rank=0, may_displace=True):
    return Note(name, (Statement("exactly", "plan", value=frozenset([value])),), rank, may_displace, day, day)


def outcome(*notes):
    return {notes[at].id: tuple(objection) for at, objection in settle(notes).items()}


def test_the_newest_is_named():
    assert outcome(note("a", "x", 1), note("b", "y", 2), note("c", "z", 3)) == {
        "a": ("superseded", "c"),
        "b": ("superseded", "c"),
    }


def test_what_was_reversed_displaces_nothing():
    assert outcome(note("a", "x", 1), note("b", "y", 2), note("c", "x", 3)) == {"b": ("superseded", "c")}


def test_without_an_order_both_are_in_conflict():
    both = {"a": ("conflict", "b"), "b": ("conflict", "a")}
    assert outcome(note("a", "x"), note("b", "y")) == both
    assert outcome(note("a", "x", 1), note("b", "y")) == both
    assert outcome(note("a", "x", 1), note("b", "y", 1)) == both
    assert outcome(note("a", "x"), note("b", "y", rank=1)) == {"b": ("conflict", "a")}


def test_less_trusted_memories_cannot_crowd_out_a_trusted_one():
    crowd = [note(f"n{day}", f"v{day}", day, rank=1) for day in range(3, 1000)]
    assert outcome(note("a", "x", 1), note("b", "y", 2), *crowd)["a"] == ("superseded", "b")


def test_dates_that_can_be_believed():
    assert dates_of(10, 20, False, now=100) == (10, 20)
    assert dates_of(10, 20, True, now=100) == (10, 10)
    assert dates_of(10, 900, False, now=100) == (10, 10)
    assert dates_of(900, 900, False, now=100) == (None, None)


_ROWS = st.lists(
    st.tuples(st.sampled_from("xyz"), st.none() | st.integers(1, 4), st.integers(0, 2), st.booleans()),
    max_size=7,
)


@given(_ROWS, st.randoms())
def test_the_laws(rows, shuffle):
    notes = {str(number): note(str(number), *row) for number, row in enumerate(rows)}
    found = outcome(*notes.values())
    for name, (fact, other_name) in found.items():
        one, other = notes[name], notes[other_name]
        assert other.may_displace
        assert other.rank <= one.rank
        assert other.statements != one.statements
        assert found.get(other_name, ("",))[0] != "superseded"
        assert fact == "conflict" or other.born_at > one.born_at
    assert outcome(*shuffle.sample(list(notes.values()), len(notes))) == found
