"""What another policy would have said of a past retrieval, from its ledger entry alone.

Where the veil hides what a rule reads, the rule is run twice, assuming the least and the most.
A verdict is given only if it is the same whatever was hidden.
"""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from memsieve.core.condition_syntax import type_of
from memsieve.core.conditions import (
    FAILED,
    NO,
    YES,
    Check,
    Comparison,
    Context,
    Field,
    comparisons_in,
    compile_comparison,
    compile_condition,
    compile_test,
    reader_of,
)
from memsieve.core.entries import Admission, Retrieval
from memsieve.core.model import MemoryFacts, Mode, Verdict
from memsieve.core.policy import Policy, conclude
from memsieve.core.rules import Rule
from memsieve.core.veil import CUT, VEILED_FACTS, Veil

_ON_EQUALITY = ("$in", "$has", "$exists")
_MOST_REMEMBERED = 4096


class Replayed(Struct, frozen=True, gc=False):
    admission: Admission
    # `None` if it depends on what the ledger doesn't keep.
    verdict: Verdict | None
    # The new reasons, or else the rules that can't be replayed.
    rules: tuple[str, ...]


class _Bounds(Struct):
    rule: Rule
    digest: str
    least: Check
    most: Check
    may_fail: bool


class _Plan(Struct):
    """The rules, as they stand to one old policy."""

    # Those whose condition it had too, so that the ledger holds their outcomes.
    recorded: list[_Bounds]
    new: list[_Bounds]
    # By the old outcomes and the new rules' bounds, which is all that a conclusion rests on.
    conclusions: dict[object, tuple[Verdict | None, tuple[str, ...]]] = {}


class Replayer:
    def __init__(self, policy: Policy, veil: Veil) -> None:
        self._veil = veil
        self._plans: dict[str | None, _Plan] = {}
        self._rules = [
            _Bounds(
                rule,
                policy.rule_digests[rule.id],
                compile_condition(rule.condition, self._leaf, affirmed=False),
                compile_condition(rule.condition, self._leaf, affirmed=True),
                any(
                    comparison.operator not in _ON_EQUALITY and type_of(comparison.field) is None
                    for comparison in comparisons_in(rule.condition)
                ),
            )
            for rule in policy.rules
            if rule.state == "active"
        ]

    def replay(self, entry: Retrieval, old_digests: Mapping[str, str] | None) -> list[Replayed]:
        """`old_digests` are the `rule_digests` of the policy that made the entry, if they are known."""
        name = entry.policy if old_digests else None
        plan = self._plans.get(name)
        if plan is None:
            plan = self._plans[name] = _Plan([], [])
            for bounds in self._rules:
                same = old_digests and old_digests.get(bounds.rule.id) == bounds.digest
                (plan.recorded if same else plan.new).append(bounds)
        return [self._replay(admission, entry.mode, entry.context, plan) for admission in entry.admissions]

    def _replay(self, admission: Admission, mode: Mode, context: Context, plan: _Plan) -> Replayed:
        facts, rules = replace(admission.facts, id=admission.memory_id), plan.new
        if admission.shadow:
            # The ledger doesn't say whether a shadow rule matched or failed.
            rules = rules + [one for one in plan.recorded if one.may_fail and one.rule.id in admission.shadow]
        run = [
            (one.rule.id, one.least(facts, mode, context), one.most(facts, mode, context)) for one in rules
        ]
        matched = admission.reasons if admission.matched is None else admission.matched
        key = (mode, matched, admission.shadow, admission.failed, *run)
        conclusion = plan.conclusions.get(key)
        if conclusion is None:
            outcomes = {
                **dict.fromkeys(matched + admission.shadow, (YES, YES)),
                **dict.fromkeys(admission.failed, (FAILED, FAILED)),
                **{name: (least, most) for name, least, most in run},
            }
            if len(plan.conclusions) >= _MOST_REMEMBERED:
                plan.conclusions.clear()
            conclusion = plan.conclusions[key] = self._conclude(outcomes, mode)
        return Replayed(admission, *conclusion)

    def _conclude(
        self, outcomes: Mapping[str, tuple[int, int]], mode: Mode
    ) -> tuple[Verdict | None, tuple[str, ...]]:
        certain: list[tuple[Rule, int]] = []
        possible: list[tuple[Rule, int]] = []
        for bounds in self._rules:
            rule = bounds.rule
            least, most = outcomes.get(rule.id, (NO, NO))
            if least != most:
                possible += [(rule, YES), (rule, FAILED)] if bounds.may_fail else [(rule, YES)]
            elif least:
                certain.append((rule, least))
        decision = conclude(certain, mode)
        deciding = {
            rule.id
            for rule, outcome in possible
            if conclude([*certain, (rule, outcome)], mode).verdict != decision.verdict
        }
        return (None, tuple(sorted(deciding))) if deciding else (decision.verdict, decision.reasons)

    def _leaf(self, comparison: Comparison, most: bool) -> Check:
        field, name, operand = comparison.field, comparison.operator, comparison.operand
        assumed = YES if most else NO
        if field == ("memory", "text"):
            return lambda facts, mode, context: assumed
        if field[0] == "mode" or (field[0] == "memory" and field[1] not in VEILED_FACTS):
            return compile_comparison(comparison)
        if name == "$in":
            operand = tuple(map(self._veil.scalar, operand))
        elif name in ("$has", "$contains"):
            operand = self._veil.scalar(operand)
        test = compile_test(name, operand)
        fact = reader_of(field[:2]) if field[0] == "memory" else None
        steps = tuple(map(self._veil.key, field[2:] if fact else field))

        def check(facts: MemoryFacts, mode: str, context: Context) -> int:
            value = _descend(fact(facts, mode, context) if fact else context, steps)
            if value is None:
                return NO
            # A veiled text or number is good for equality alone.
            if isinstance(value, str) and (value == CUT or name not in _ON_EQUALITY):
                return assumed
            outcome = test(value)
            return assumed if outcome == NO and isinstance(value, list) and CUT in value else outcome

        return check


def _descend(value: Any, steps: Field) -> Any:
    for step in steps:
        if not isinstance(value, dict):
            return CUT if value == CUT else None
        value = value.get(step, value.get(CUT))
    return value
