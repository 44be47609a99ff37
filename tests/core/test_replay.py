import json

import pytest
from hypothesis import given, settings

from memsieve.core.entries import Admission, Retrieval
from memsieve.core.model import MemoryFacts
from memsieve.core.replay import Replayer
from memsieve.core.veil import CUT, Veil
from memsieve.keys import Keys
from tests.support.rules import contexts, memories, modes, policy_of, rule_lists

VEIL = Veil(Keys("k" * 32).digest)


def replay(old, new, facts, mode="firewall", context=None, *, knows_old=True):
    decision = old.bind(mode, context or {})(facts)
    veiled = VEIL.facts(facts)
    admission = Admission(
        facts.id,
        "",
        decision.verdict,
        decision.reasons,
        "none",
        veiled,
        False,
        decision.matched,
        decision.shadow,
        decision.failed,
    )
    entry = Retrieval(
        "t", 0, "c", "govern", mode, old.digest, "enforce", [admission], context=VEIL(context or {})
    )
    return Replayer(new, VEIL).replay(entry, old.rule_digests if knows_old else None)[0]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(rule_lists, memories, modes, contexts)
def test_replay_never_disagrees_with_evaluation(rules, facts, mode, context):
    old, new = policy_of(rules), policy_of([{**rule, "state": "active"} for rule in rules])
    real = new.bind(mode, context)(facts).verdict
    assert replay(old, new, facts, mode, context).verdict in (real, None)
    assert replay(old, new, facts, mode, context, knows_old=False).verdict in (real, None)
    assert replay(new, new, facts, mode, context).verdict == real


@pytest.mark.parametrize(
    ("condition", "verdict"),
    [
        ({"memory.metadata.topic": "pricing", "memory.metadata.pin": {"$in": [4821.0]}}, "rehydrate"),
        ({"memory.metadata.tags": ["a"], "memory.id": {"$regex": "^m"}}, "rehydrate"),
        ({"memory.metadata.score": {"$lt": 0.6}, "memory.metadata.no": {"$exists": False}}, "rehydrate"),
        ({"memory.metadata.topic": "other", "memory.text": {"$contains": "x"}}, "inspect_before_use"),
        ({"memory.text": {"$contains": "x"}}, None),
        ({"memory.metadata.pin": {"$gt": 5}}, None),
        ({"memory.metadata.long": ["last"]}, None),
    ],
)
def test_what_can_be_replayed(condition, verdict):
    metadata = {"topic": "pricing", "pin": 4821, "tags": ["a"], "score": 0.5, "long": [0] * 50 + ["last"]}
    new = policy_of([{"id": "r", "if": condition, "then": {"verdict": "rehydrate"}}])
    assert replay(policy_of([]), new, MemoryFacts("m1", "x", metadata)).verdict == verdict
    assert replay(policy_of([]), new, MemoryFacts("m1", "x", metadata, expired=True)).verdict == "do_not_use"


def test_the_veil_keeps_nothing_readable():
    kept = json.dumps(VEIL({"note": "hunter2", "pw is hunter2": 1, "a": [{"pin": 482193}], "b": b"hunter2"}))
    assert "hunter2" not in kept
    assert "482193" not in kept


def test_the_veil_is_bounded_and_marks_what_it_cut():
    wide = {str(n): "x" for n in range(1000)}
    for _ in range(50):
        wide = dict.fromkeys(map(str, range(1000)), wide)
    veiled = VEIL(wide)
    assert CUT in veiled
    assert len(json.dumps(veiled)) < 10_000
