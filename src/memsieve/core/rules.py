"""Reading a policy file into rules."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from memsieve.core.condition_syntax import ConditionReader
from memsieve.core.conditions import AllOf, AnyOf, Comparison, Condition, Not
from memsieve.core.documents import Document, parse_yaml, refusal, suggest, tidy
from memsieve.core.errors import Issue, PolicyError
from memsieve.core.model import Mode, Verdict
from memsieve.core.yaml_tree import Path

# The reason given when no rule matches.
UNVERIFIED = "unverified"

State = Literal["active", "draft", "shadow", "disabled"]


class Rule(Struct, frozen=True):
    id: str
    state: State
    # The `if`, and none of the `exceptions`.
    condition: Condition
    verdict: Verdict
    in_mode: dict[Mode, Verdict]
    reason: str

    def verdict_in(self, mode: Mode) -> Verdict:
        return self.in_mode.get(mode, self.verdict)


class _InMode(Struct, forbid_unknown_fields=True):
    firewall: Verdict | None = None
    strict: Verdict | None = None
    standard: Verdict | None = None


class _Then(Struct, forbid_unknown_fields=True):
    verdict: Verdict
    in_mode: _InMode = field(default_factory=_InMode)
    reason: Annotated[str, Meta(max_length=300)] = ""


class _WrittenRule(Struct, forbid_unknown_fields=True):
    # Ids are shown in prompts, headers and metadata.
    id: Annotated[str, Meta(pattern=r"^\w[\w.:/-]{0,79}\Z")]
    state: State = "active"
    condition: Any = field(default=None, name="if")
    exceptions: list[Any] = []
    then: _Then | None = None


class _PolicyFile(Struct, forbid_unknown_fields=True):
    rules: list[_WrittenRule] = []


def read_rules(source: bytes | str, built_in: Mapping[str, Rule]) -> tuple[dict[str, Rule], list[Issue]]:
    """The file's rules laid over the built-in ones, and the warnings."""
    issues: list[Issue] = []
    warnings: list[Issue] = []
    document = parse_yaml(source, PolicyError, issues)
    rules = dict(built_in)
    lines: dict[str, int | None] = {}
    for index, written in enumerate(tidy(document, _PolicyFile, issues).get("rules", [])):
        if not isinstance(written, dict):
            continue
        path: Path = ("rules", index)
        name = written.get("id", "")
        if name == UNVERIFIED:
            issues.append(
                document.issue((*path, "id"), "this id is the reason for no match", "choose another")
            )
        elif name and name in lines:
            issues.append(document.issue((*path, "id"), f"line {lines[name]} has this id too", "rename one"))
        lines.setdefault(name, document.line(path))
        for key in ("if", "then"):
            if name not in built_in and document.value["rules"][index].get(key) is None:
                near = suggest(name, built_in) if built_in else ""
                hint = near if near.endswith("?") else "only a built-in rule can be changed in part"
                issues.append(document.issue((*path, key), "is required", hint))
        rules[name] = _read_rule(written, built_in.get(name), document, path, issues, warnings)
    if issues:
        raise refusal(PolicyError, issues)
    return rules, warnings


def _read_rule(
    written: dict[str, Any],
    base: Rule | None,
    document: Document,
    path: Path,
    issues: list[Issue],
    warnings: list[Issue],
) -> Rule:
    """What a rule leaves out is taken from the built-in rule of its id."""
    reader = ConditionReader(document, issues, warnings)
    condition: Condition = base.condition if base else AllOf(())
    if written.get("if") is not None:
        condition = AllOf(()) if written["if"] == {} else reader.read(written["if"], (*path, "if"))
    name = written.get("id", "")
    if then := written.get("then"):
        verdict = then.get("verdict", "do_not_use")
        in_mode = {mode: given for mode, given in then.get("in_mode", {}).items() if given}
        reason = " ".join(then.get("reason", "").split()) or (base.reason if base else f"rule {name} applies")
    else:
        verdict, in_mode, reason = (
            (base.verdict, base.in_mode, base.reason) if base else ("do_not_use", {}, "")
        )

    hint = "any writer can set that; also require `memory.source_trust`, `memory.writer` or the context"
    if "use_now" in (verdict, *in_mode.values()) and _is_up_to_the_writer(condition):
        warnings.append(document.issue((*path, "if"), "grants `use_now` on stored metadata alone", hint))
    exceptions = []
    for index, exception in enumerate(written.get("exceptions", [])):
        exceptions.append(reader.read(exception, (*path, "exceptions", index)))
        if verdict != "use_now" and _is_up_to_the_writer(exceptions[-1]):
            message = "makes an exception on stored metadata alone"
            warnings.append(document.issue((*path, "exceptions", index), message, hint))
    if exceptions:
        condition = AllOf((condition, Not(AnyOf(tuple(exceptions)))))
    return Rule(name, written.get("state", "active"), condition, verdict, in_mode, reason)


_WRITERS_FACTS = frozenset(
    ("metadata", "text", "id", "role", "source", "user_id", "agent_id", "team_id", "scope")
)


def _is_up_to_the_writer(condition: Condition, affirmed: bool = True) -> bool:
    """Whether what is stored in a row is enough to make the condition hold."""
    if isinstance(condition, Comparison):
        return condition.field[0] == "memory" and condition.field[1] in _WRITERS_FACTS
    if isinstance(condition, Not):
        return _is_up_to_the_writer(condition.part, not affirmed)
    parts = [_is_up_to_the_writer(part, affirmed) for part in condition.parts]
    return bool(parts) and (all if isinstance(condition, AllOf) == affirmed else any)(parts)
