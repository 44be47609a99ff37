import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memsieve.core.model import STRICTNESS, Candidate, Decision, Judgement, MemoryFacts
from memsieve.core.prompts import pointer_to, refs_of, render_prompt, target_files_of, title_of

STYLES = ["compact_agent", "standard"]
PIECES = [*'\n\r\v\f\x1c\x85\u2028\u2029\u202e\u2066\x1b\x00\ud800\U000e0041"\\] a', "## Use now", "- [x] "]
awkward = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)
verdicts = st.sampled_from(list(STRICTNESS))


def judged(verdict, name="m1", text="some text", extra=None, reason="why", trust_from="caller"):
    metadata = {} if extra is None else {"title": extra, "target_files": [extra]}
    candidate = Candidate(name, text, metadata, evidence_refs=() if extra is None else (extra,))
    return Judgement(candidate, MemoryFacts(trust_from=trust_from), Decision(verdict, ("r",), reason), "")


def render(judgements, style="standard", budget=24_000, query="q"):
    return render_prompt(judgements, query=query, style=style, budget=budget)


def outline(prompt):
    return ["-" if line.startswith("- [") else line[:7] for line in prompt.splitlines()]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.builds(judged, verdicts, awkward, awkward, awkward, awkward), max_size=4), awkward)
def test_nothing_can_forge_a_line(judgements, query):
    tame = [judged(one.decision.verdict) for one in judgements]
    for style in STYLES:
        prompt = render(judgements, style, query=query + "q")
        assert outline(prompt) == outline(render(tame, style))
        assert not {unicodedata.category(one) for one in prompt.replace("\n", "")} & {"Cc", "Cf", "Cs"}
    for one in judgements:
        assert pointer_to(one).startswith("[rehydrate]")
        assert len(pointer_to(one).splitlines()) == 1


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.sampled_from(["rehydrate", "do_not_use"]),
    st.lists(st.text("ζжq7", min_size=1, max_size=6).map("ξ".__add__), min_size=1, max_size=90).map(" ".join),
    st.sampled_from(
        [str, str.upper, "see {}!".format, lambda text: text[:20], lambda text: text.replace(" ", "\n")]
    ),
)
def test_withheld_text_leaves_by_no_other_field(verdict, text, copy):
    one = judged(verdict, text, text, copy(text))
    shown = [render([one]), pointer_to(one), title_of(one), target_files_of(one), refs_of(one)]
    assert "ξ" not in str(shown).lower()


def test_a_pointer_names_the_id_and_the_evidence():
    one = judged("rehydrate", text="The steps are in docs/runbook.md", extra="docs/runbook.md")
    assert pointer_to(one) == '[rehydrate] Memory m1 is withheld; fetch "docs/runbook.md"'


@pytest.mark.parametrize(("trust_from", "shown"), [("caller", True), ("store", True), ("attestation", False)])
def test_metadata_directs_the_agent_only_if_it_is_vouched_for(trust_from, shown):
    assert ("src/pay.py" in render([judged("use_now", extra="src/pay.py", trust_from=trust_from)])) is shown


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.tuples(verdicts, st.integers(0, 300)), max_size=12), st.integers(0, 1500))
def test_the_budget_holds(rows, budget):
    judgements = [judged(verdict, f"m{n}", "x" * size) for n, (verdict, size) in enumerate(rows)]
    for style in STYLES:
        prompt = render(judgements, style, budget)
        assert len(prompt) <= budget
        assert [one.in_prompt for one in judgements] == [f"[m{n}]" in prompt for n in range(len(rows))]
    assert len(render(judgements, "compact_agent")) < len(render(judgements, "standard"))


def test_the_lowest_rank_goes_first_and_prohibitions_last():
    sizes = [5000, 200, 200, 200, 5]
    judgements = [*(judged("use_now", text="x" * size) for size in sizes), judged("do_not_use")]
    assert render(judgements, "compact_agent", 600).endswith("Left out to fit the budget: 3.")
    assert [one.in_prompt for one in judgements] == [False, True, True, False, False, True]


def test_a_file_name_made_from_a_withheld_text_is_left_out():
    one = judged(
        "rehydrate", text="The launch moves to Tuesday at noon", extra="n/the-launch-moves-to-tuesday.md"
    )
    assert refs_of(one) == target_files_of(one) == []
