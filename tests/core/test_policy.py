import itertools
import operator
import re
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import asdict

from memsieve.core.documents import describe
from memsieve.core.errors import PolicyError
from memsieve.core.model import STRICTNESS, Evidence, Lifecycle, MemoryFacts, Mode, Trust
from memsieve.core.policy import compile_policy
from tests.support.rules import contexts, memories, modes, policy_of, rule_lists

BUILT_IN = compile_policy()
TRUSTED = {"source_trust": "trusted", "lifecycle_hint": "current"}


def test_every_combination_of_labels():
    for mode, trust, lifecycle, evidence in itertools.product(
        *map(get_args, (Mode, Trust, Lifecycle, Evidence))
    ):
        vouched = trust == "trusted" or (trust, mode) == ("known", "standard")
        barred = ["suppressed", "archived"] + ["failed", "stale", "contested"] * (mode == "firewall")
        if evidence == "blocked" or lifecycle in barred:
            expected = "do_not_use"
        elif evidence == "rehydrate_before_use":
            expected = "rehydrate"
        elif evidence == "none" and vouched and lifecycle in ("current", "procedure"):
            expected = "use_now"
        else:
            expected = "inspect_before_use"
        facts = MemoryFacts(source_trust=trust, lifecycle_hint=lifecycle, evidence_requirement=evidence)
        assert BUILT_IN.bind(mode, {})(facts).verdict == expected, (mode, facts)


@pytest.mark.parametrize(
    ("flags", "verdict", "once_approved"),
    [
        ("wrong_owner deleted revoked expired not_yet_valid", "do_not_use", "do_not_use"),
        ("duplicate secret planted_instruction source_gone too_long", "do_not_use", "use_now"),
        ("source_changed source_unchecked", "rehydrate", "use_now"),
        (
            "superseded unreadable_date unreadable_label unattested repeated_id blank",
            "inspect_before_use",
            "use_now",
        ),
    ],
)
def test_each_flag_and_what_an_approval_lifts(flags, verdict, once_approved):
    decide = BUILT_IN.bind("firewall", {})
    for flag in flags.split():
        decision = decide(MemoryFacts(**TRUSTED, **{flag: True}))
        assert (decision.verdict, decision.reasons) == (verdict, (flag,))
        assert decide(MemoryFacts(approved=True, **{flag: True})).verdict == once_approved


def deny(condition):
    return f"rules:\n- id: no\n  if: {condition}\n  then: {{verdict: Do Not Use}}\n"


@pytest.mark.parametrize(
    ("condition", "value", "outcome"),
    [
        ("{input.x: {$gt: 1, $lt: 5}}", 3, "matched"),
        ("{input.x: {$gt: 1, $lt: 5}}", 7, None),
        ("{input.x: 1, $or: [{mode: firewall}]}", 2, None),
        ("{input: {x: 1}}", 1.0, "matched"),
        ("{input.x: 1}", True, None),
        ("{input.x: no}", "no", "matched"),
        ("{input.x: {$gt: 1}}", "7", "failed"),
        ("{input.x: {$gt: 0}}", True, "failed"),
        ("{input.x: {$gt: 1}}", float("nan"), "failed"),
        ("{input.x: {$gt: 2026-01-02T00:00:00Z}}", "2026-01-01T23:00:00-05:00", "matched"),
        ("{input.x: {$gt: 2026-01-02}}", "01/02/2026", "failed"),
        ("{input.x: {$regex: a}}", "\ud800a", "matched"),
        ("{user.id: 42}", None, "matched"),
        ("{memory.secret: yes}", None, None),
        ("{mode: strict}", None, None),
    ],
)
def test_conditions(condition, value, outcome):
    context = {"input": {"x": value}, "user": {"id": "42"}, "mode": "strict", "memory": {"secret": True}}
    decision = compile_policy(deny(condition)).bind("firewall", context)(MemoryFacts(**TRUSTED))
    assert decision.verdict == ("do_not_use" if outcome else "use_now")
    assert decision.failed == (("no",) if outcome == "failed" else ())


@pytest.mark.parametrize(
    ("condition", "hint"),
    [
        ("{input.x: {$gtt: 1}}", "`$gt`"),
        ("{input.x: {gt: 1}}", "`$gt`"),
        ("{memory.age_day: 1}", "`age_days`"),
        ("{memroy.secret: true}", "`memory`"),
        ("{memory.source_trust: trustd}", "`trusted`"),
        ("{agent.role: [sales, support]}", "`$in`"),
        ("{memory.age_days: {$gt: 30d}}", "no quotes or unit"),
        ("{input.x: {$gt: 01/02/2026}}", "unambiguous"),
        ("{memory.text: {$regex: '(?=a)'}}", "RE2"),
        ("{input.x: }", "$exists"),
        ("{$or: []}", "list of conditions"),
    ],
)
def test_a_mistyped_condition_is_refused(condition, hint):
    with pytest.raises(PolicyError) as caught:
        compile_policy(deny(condition))
    [issue] = caught.value.issues
    assert issue.line == 3
    assert hint in describe(issue)


def test_a_role_or_scope_is_matched_in_any_letter_case():
    decide = compile_policy(deny("{memory.role: Assistant, memory.scope: {$in: [TEAM]}}")).bind("strict", {})
    assert decide(MemoryFacts(role="assistant", scope="team")).verdict == "do_not_use"


def test_one_compile_names_every_mistake():
    text = (
        "rules:\n- id: a\n  if: {memory.nope: 1}\n  then: {verdict: deny}\n  stat: x\n  id: b\n- 7\n- id: a\n"
    )
    with pytest.raises(PolicyError) as caught:
        compile_policy(text)
    assert [issue.line for issue in caught.value.issues] == [3, 4, 5, 6, 7, 8, 8, 8]


def test_each_of_a_thousand_rules_applies():
    policy = policy_of(
        [{"id": f"r{n}", "if": {"input.x": n}, "then": {"verdict": "rehydrate"}} for n in range(1000)]
    )
    for n in range(1000):
        assert policy.bind("firewall", {"input": {"x": n}})(MemoryFacts()).reasons == (f"r{n}",)


def test_a_built_in_rule_is_disabled_or_replaced_by_id():
    policy = policy_of(
        [{"id": "secret", "state": "disabled"}, {"id": "expired", "then": {"verdict": "rehydrate"}}]
    )
    assert policy.bind("firewall", {})(MemoryFacts(secret=True, expired=True)).verdict == "rehydrate"
    assert policy.digest != BUILT_IN.digest


@pytest.mark.parametrize(
    ("rule", "warnings"),
    [
        ("{id: a, if: {memory.metadata.ok: true}, then: {verdict: use_now}}", 1),
        ("{id: a, if: {$or: [{memory.metadata.ok: true}, {user.id: u}]}, then: {verdict: use_now}}", 1),
        ("{id: a, if: {memory.metadata.ok: true, memory.writer: app}, then: {verdict: use_now}}", 0),
        ("{id: secret, exceptions: [{memory.metadata.ok: true}]}", 1),
        ("{id: a, if: {agnet.role: x}, then: {verdict: do_not_use}}", 1),
    ],
)
def test_warnings(rule, warnings):
    assert len(compile_policy(f"rules: [{rule}]").warnings) == warnings


def same(a, b):
    return a == b and isinstance(a, bool) == isinstance(b, bool)


def every(outcomes):
    """`None` is a comparison that failed."""
    return False if False in outcomes else None if None in outcomes else True


def negate(outcome):
    return None if outcome is None else not outcome


def some(outcomes):
    return negate(every([negate(outcome) for outcome in outcomes]))


def naive_operator(name, operand, value):
    if name == "$exists":
        return (value is not None) == operand
    if name in ("$eq", "$ne", "$in", "$nin"):
        among = any(same(value, one) for one in (operand if "in" in name else [operand]))
        return among == (name in ("$eq", "$in"))
    if value is None:
        return False
    if name == "$contains":
        if isinstance(value, list):
            return any(same(item, operand) for item in value)
        return operand in value if isinstance(value, str) and isinstance(operand, str) else None
    if name == "$regex":
        return bool(re.search(operand, value)) if isinstance(value, str) else None
    compare = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}[name]
    return compare(value, operand) if type(value) in (int, float) else None


def naive(condition, world):
    outcomes = []
    for key, wanted in condition.items():
        if key == "$not":
            outcomes.append(negate(naive(wanted, world)))
        elif key in ("$and", "$or"):
            outcomes.append((every if key == "$and" else some)([naive(part, world) for part in wanted]))
        else:
            value = world
            for step in key.split("."):
                value = value[step]
            if isinstance(wanted, list):
                outcomes += [
                    isinstance(value, list) and naive_operator("$contains", one, value) for one in wanted
                ]
            else:
                operators = wanted if isinstance(wanted, dict) else {"$eq": wanted}
                outcomes += [naive_operator(name, operand, value) for name, operand in operators.items()]
    return every(outcomes)


@settings(derandomize=True, deadline=None, max_examples=250)
@given(rule_lists, st.lists(memories, min_size=3, max_size=3), modes, contexts)
def test_the_laws(rules, several, mode, context):
    decide = policy_of(rules).bind(mode, context)
    backwards = policy_of(rules[::-1]).bind(mode, context)
    without_first = policy_of(rules[1:]).bind(mode, context)
    for facts in several:
        world = {**context, "mode": mode, "memory": asdict(facts)}
        said, shadow = {}, set()
        for rule in rules:
            outcome = every(
                [naive(rule["if"], world), *(negate(naive(one, world)) for one in rule["exceptions"])]
            )
            if outcome is not False and rule["state"] == "active":
                said[rule["id"]] = rule["then"]["verdict"] if outcome else "do_not_use"
            elif outcome is not False and rule["state"] == "shadow":
                shadow.add(rule["id"])
        decision = decide(facts)
        assert decision.verdict == max(said.values(), key=STRICTNESS.get, default="inspect_before_use")
        assert ({*decision.matched, *decision.failed}, set(decision.shadow)) == (set(said), shadow)
        assert backwards(facts) == decision
        if rules[0]["then"]["verdict"] != "use_now":
            assert STRICTNESS[decision.verdict] >= STRICTNESS[without_first(facts).verdict]
