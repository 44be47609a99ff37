"""A context block, written from rows that have been judged. Zep's own is never passed on."""

import re
from collections.abc import Sequence

from memsieve.upstreams.zep.rows import EDGE, EPISODE, FACT, NODE, OBSERVATION, THREAD_SUMMARY, Shown

USER_SUMMARY = "user_summary"

# By the name that a template has for it: each section's tag and heading.
_SECTIONS = {
    USER_SUMMARY: ("USER_SUMMARY", "A summary of the user"),
    "edges": ("FACTS", "Facts, each with the dates between which it holds"),
    "entities": ("ENTITIES", "Entities, each with a summary"),
    "episodes": ("EPISODES", "Passages from the original sources"),
    "observations": ("OBSERVATIONS", "Observations"),
    "thread_summaries": ("THREAD_SUMMARIES", "Summaries of conversations"),
}
_SECTION_OF = {
    EDGE: "edges",
    FACT: "edges",
    NODE: "entities",
    EPISODE: "episodes",
    OBSERVATION: "observations",
    THREAD_SUMMARY: "thread_summaries",
}
_VARIABLE = re.compile(r"%\{(\w{1,64})([^{}]{0,1000})\}")
_LIMIT = re.compile(r"\blimit=(\d{1,9})")
_TYPES = re.compile(r"\btypes=\[([^\]]*)\]")
_TAG = re.compile(r"<(?=\s*/?\s*[A-Za-z_|])")


def render(shown: Sequence[Shown], template: str | None = None, most: int | None = None) -> tuple[str, bool]:
    """The block, and whether rows were left out to keep it within `most` characters."""
    rows = [(one, _line(one)) for one in shown if one.judgement.delivered != "placeholder"]
    count = len(rows)
    while True:
        text = _default(rows) if template is None else _VARIABLE.sub(lambda at: _filled(at, rows), template)
        if most is None or len(text) <= most or not rows:
            return text, len(rows) < count
        excess = len(text) - most
        while rows and excess > 0:
            excess -= len(rows.pop()[1]) + 1


def _default(rows: Sequence[tuple[Shown, str]]) -> str:
    blocks = []
    for section, (tag, heading) in _SECTIONS.items():
        if lines := [line for one, line in rows if _section_of(one) == section]:
            blocks.append("\n".join((f"# {heading}", f"<{tag}>", *lines, f"</{tag}>")))
    return "\n\n".join(blocks)


def _filled(variable: re.Match[str], rows: Sequence[tuple[Shown, str]]) -> str:
    limit, types = _LIMIT.search(variable[2]), _TYPES.search(variable[2])
    wanted = types and {name.strip(" \"'") for name in types[1].split(",")}
    lines = [
        line
        for one, line in rows
        if _section_of(one) == variable[1] and (not wanted or not wanted.isdisjoint(_types_of(one)))
    ]
    return "\n".join(lines[: int(limit[1])] if limit else lines)


def _types_of(one: Shown) -> list[str]:
    row = one.item.row
    return list(map(str, [row.get("name")] if one.item.shape is EDGE else row.get("labels") or ()))


def _section_of(one: Shown) -> str | None:
    return USER_SUMMARY if one.item.slot == (USER_SUMMARY,) else _SECTION_OF.get(one.item.shape)


def _line(one: Shown) -> str:
    """A marker leads its line, where a write of the block back to Zep will find it."""
    shape, row, section = one.item.shape, one.row, _section_of(one)
    text = row.get(shape.texts[-1]) or row.get("name") or ""
    if one.is_readable and len(shape.texts) > 1 and row.get("summary") and section != USER_SUMMARY:
        text = f"{text} (Name: {row.get('name')})"
    elif shape is EPISODE and (role := one.judgement.facts.role) and role.isalpha():
        text = f"{text} (Role: {role})"
    elif shape is EDGE and not one.judgement.facts.unreadable_date:
        text = f"{text} ({row.get('valid_at') or 'date unknown'} - {row.get('invalid_at') or 'present'})"
    # One line with no tags, so that a memory can't end its section or begin another.
    line = _TAG.sub("&lt;", " ".join(text.split()))
    return line if section == USER_SUMMARY else f"  - {line}"
