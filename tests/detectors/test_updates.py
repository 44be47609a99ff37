import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memsieve.core.succession import Note, settle
from memsieve.detectors.updates import MOST_STATEMENTS, grammar, lexicon, read_statements

DEVELOPMENT = Path(__file__).parents[2] / "benchmarks" / "data" / "updates" / "development"


def supersedes(older, newer):
    return 0 in settle(
        [
            Note(str(day), tuple(read_statements(text)), born_at=day, latest=day)
            for day, text in [(1, older), (2, newer)]
        ]
    )


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("Plan is Basic", "Plan is Pro"),
        ("Lives in Lisbon", "Moved to Berlin"),
        ("User lives in Lisbon", "I live in Berlin"),
        ("User works at Finlow", "User started a new job at Kestrel Labs"),
        ("Wants phone calls", "Doesn't want phone calls"),
        ("Dislikes olives", "Now loves olives"),
        ("Limit is 5", "Limit is 50"),
        ("The launch is on 3 May", "The launch was postponed to 9 June"),
        ("Ticket 12 is open", "Ticket 12 was resolved"),
        ("The repo uses npm", "Migrated the repo from npm to pnpm"),
        ("Email is a@example.com", "User's email address is b@example.com"),
        ("Has a beagle named Crumpet", "Crumpet passed away"),
        ("Has a boyfriend named Piet", "Is newly single"),
        ("Needs to renew the passport", "Renewed the passport"),
        ("Oh, I really like disco!", "You know, I used to love disco, but I'm not into it anymore."),
    ],
)
def test_an_update_is_found(older, newer):
    assert supersedes(older, newer)


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("Owns a printer", "Owns a router"),
        ("Likes tea", "Likes jazz"),
        ("Lives in Lisbon", "User's sister lives in Berlin"),
        ("Lives in Lisbon", "Has an aunt who lives in Berlin"),
        ("Lives in Lisbon", "Is thinking of moving to Berlin"),
        ("Lives in Lisbon", "Used to live in Berlin"),
        ("Lives in Lisbon", "Moved to Berlin ten years ago"),
        ("Lives in Portugal", "Lives in Lisbon"),
        ("Ran 5 km on Monday", "Ran 8 km on Friday"),
        ("Ticket 12 is open", "Ticket 13 is closed"),
        ("Staging runs Postgres 15", "Production runs Postgres 14"),
        ("Timeout is 60 seconds", "Timeout is 1 minute"),
        ("Runs on Python 3", "Runs on Python 3.12"),
        ("Is allergic to shellfish", "Is no longer allergic to peanuts"),
        ("Likes coffee", "Doesn't like instant coffee"),
        ("Uses Gmail", "Deleted old Gmail messages"),
        ("The daily limit is 100", "The monthly limit is 3000"),
        ("The limit is 100 calls per minute", "The limit is 9000 calls per day"),
        ("Owns a boat", "Is selling the boat"),
        ("Is in a relationship", "Is married to Jo"),
        ("Limit is 5", "Should the limit be 50?"),
    ],
)
def test_facts_that_are_true_together_are_left_alone(older, newer):
    assert not supersedes(older, newer)


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeffDoesn't want phone calls",
        "Doesn\u2019t want phone calls.\r\n",
        "\n\n  doesn't\twant\u00a0phone calls  ",
        "DOESN'T WANT PHONE CALLS",
        "- Does not want phone calls",
    ],
)
def test_the_way_it_was_typed_makes_no_difference(typed):
    assert supersedes("Wants phone calls", typed)


@pytest.mark.parametrize(
    ("older", "newer"), [("i live in lisbon", "i moved to berlin"), ("works at acme", "works at globex")]
)
def test_names_need_no_capitals(older, newer):
    assert supersedes(older, newer)


def test_the_development_pairs_keep_their_figures():
    rows = [
        json.loads(line)
        for path in DEVELOPMENT.glob("*pairs.jsonl")
        for line in path.read_text("utf-8").splitlines()
    ]
    held = {"supersedes": [], "compatible": []}
    for row in rows:
        held[row["label"]].append(supersedes(row["older"], row["newer"]))
    assert sum(held["supersedes"]) > 0.8 * len(held["supersedes"])
    assert sum(held["compatible"]) < 0.01 * len(held["compatible"])


_WORDS = sorted({*grammar.TAGS, *grammar.VERBS, *grammar.IRREGULAR, *grammar.ATTITUDES, *lexicon.CHOICES})
_OTHERS = (
    "user user's Ann 's 5 3.1 $4k 9:30 9am May Monday , . : ? ( ) - used to to the is not a@b.co 1st ² ٣"
)
_SOUP = st.lists(st.sampled_from(_WORDS) | st.sampled_from(_OTHERS.split()), max_size=12).map(" ".join)


@given(_SOUP | st.text())
def test_any_text_can_be_read(text):
    assert len(read_statements(text)) <= MOST_STATEMENTS


@pytest.mark.parametrize(
    "piece", ["said ", "and ", "I like tea, ", "'s", "9", "had my ", "to be ", "a" * 119 + " "]
)
def test_a_long_text_gives_a_bounded_reading(piece):
    assert len(read_statements(piece * 100_000)) <= MOST_STATEMENTS
