"""The rule engine. The strictest verdict among the matching active rules wins, in any order."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib.resources import files
from operator import attrgetter

import msgspec

from memsieve.core.condition_syntax import has_few_values
from memsieve.core.conditions import FAILED, Context, comparisons_in, compile_condition
from memsieve.core.errors import Issue
from memsieve.core.model import STRICTNESS, Decision, MemoryFacts, Mode, Verdict
from memsieve.core.rule_index import build_index
from memsieve.core.rules import UNVERIFIED, Rule, read_rules

Decide = Callable[[MemoryFacts], Decision]

_BUILT_IN = files("memsieve.core").joinpath("builtin.yaml").read_bytes()
_MOST_REMEMBERED = 4096
_NO_FACTS = MemoryFacts()


class Policy:
    def __init__(self, rules: Iterable[Rule], warnings: Sequence[Issue] = ()) -> None:
        self.rules = tuple(sorted(rules, key=attrgetter("id")))
        self.warnings = tuple(warnings)
        self._live = [rule for rule in self.rules if rule.state in ("active", "shadow")]
        self.digest = _digest(self._live)
        # Of the rules that are evaluated, so that the ledger holds an outcome for each.
        self.rule_digests = {rule.id: _digest(rule.condition) for rule in self._live}
        self._checks = [compile_condition(rule.condition) for rule in self._live]

        # Rules that read only flags, labels and the mode are run once for each combination of those.
        self._plain: list[int] = []
        plain_facts: set[str] = set()
        others = {}
        for number, rule in enumerate(self._live):
            fields = {comparison.field for comparison in comparisons_in(rule.condition)}
            if all(map(has_few_values, fields)):
                self._plain.append(number)
                plain_facts.update(field[1] for field in fields if field[0] == "memory")
            else:
                others[number] = rule.condition
        self._combination = attrgetter(*sorted(plain_facts) or ["kind"])
        self._by_call, self._by_memory, self._unfiled = build_index(others)
        self._remembered: dict[Mode, dict[object, Decision]] = {}
        self._plain_deciders: dict[Mode, Decide] = {}

    def bind(self, mode: Mode, context: Context) -> Decide:
        """The policy as it applies to one call."""
        decide_plain = self._plain_deciders.get(mode) or self._plain_decider(mode)
        always = self._unfiled
        if self._by_call.fields:
            always = always + self._by_call.find(_NO_FACTS, mode, context)
        if not always and not self._by_memory.fields:
            return decide_plain
        find, checks, remembered = self._by_memory.find, self._checks, self._remembered[mode]

        def decide(facts: MemoryFacts) -> Decision:
            outcomes = {}
            for number in always + find(facts, mode, context):
                if outcome := checks[number](facts, mode, context):
                    outcomes[number] = outcome
            if not outcomes:
                return decide_plain(facts)
            key = (self._combination(facts), *outcomes.items())
            return remembered.get(key) or self._remember(key, facts, mode, outcomes)

        return decide

    def _plain_decider(self, mode: Mode) -> Decide:
        combination, recall = self._combination, self._remembered.setdefault(mode, {}).get

        def decide(facts: MemoryFacts) -> Decision:
            return recall(key := combination(facts)) or self._remember(key, facts, mode, {})

        self._plain_deciders[mode] = decide
        return decide

    def _remember(self, key: object, facts: MemoryFacts, mode: Mode, outcomes: dict[int, int]) -> Decision:
        outcomes = outcomes | {number: self._checks[number](facts, mode, {}) for number in self._plain}
        decision = conclude(((self._live[number], outcome) for number, outcome in outcomes.items()), mode)
        remembered = self._remembered[mode]
        if len(remembered) >= _MOST_REMEMBERED:
            remembered.clear()
        remembered[key] = decision
        return decision


def compile_policy(source: bytes | str | None = None) -> Policy:
    """The built-in policy with a user's file over it. Raises `PolicyError` with every mistake."""
    rules, warnings = read_rules(source or "", _built_in_rules())
    return Policy(rules.values(), warnings)


def conclude(outcomes: Iterable[tuple[Rule, int]], mode: Mode) -> Decision:
    """The decision that follows from the outcomes of active and shadow rules."""
    said: list[tuple[Verdict, Rule, bool]] = [
        ("do_not_use" if outcome == FAILED else rule.verdict_in(mode), rule, outcome == FAILED)
        for rule, outcome in outcomes
        if outcome
    ]
    said.sort(key=lambda entry: (-STRICTNESS[entry[0]], entry[1].id))
    shadow = tuple(rule.id for _, rule, _ in said if rule.state == "shadow")
    active = [entry for entry in said if entry[1].state == "active"]
    if not active:
        return Decision(
            "inspect_before_use", (UNVERIFIED,), "nothing shows it to be trusted and current", shadow=shadow
        )
    verdict, first, first_failed = active[0]
    return Decision(
        verdict,
        tuple(rule.id for given, rule, _ in active if given != "use_now" or verdict == "use_now"),
        f"rule {first.id} met a value that it can't compare" if first_failed else first.reason,
        tuple(rule.id for _, rule, failed in active if not failed),
        shadow,
        tuple(rule.id for _, rule, failed in active if failed),
    )


@cache
def _built_in_rules() -> dict[str, Rule]:
    return read_rules(_BUILT_IN, {})[0]


def _digest(value: object) -> str:
    return hashlib.blake2b(msgspec.json.encode(value, order="deterministic"), digest_size=8).hexdigest()
