import json
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path):
    def run(*arguments, stdin=None):
        command = [Path(sys.executable).with_name("memsieve"), *arguments]
        return subprocess.run(command, cwd=tmp_path, input=stdin, capture_output=True, text=True)

    return run


def test_the_examples_pass_and_a_wrong_expectation_fails(run):
    policy = ("--policy", EXAMPLES / "policy.yaml")
    passed = run("policy", "test", EXAMPLES / "policy-tests.yaml", *policy)
    assert (passed.returncode, passed.stdout.splitlines()[-1].strip()) == (0, "5 passed, 0 failed")
    earlier = (EXAMPLES / "policy-tests.yaml").read_text().replace("2026-06-15", "2026-04-15")
    failed = run("policy", "test", "-", *policy, stdin=earlier)
    assert failed.returncode == 1
    assert "FAIL sales may not quote an old price, line 3" in failed.stdout


def test_check(run):
    good = run("policy", "check", EXAMPLES / "policy.yaml", "--json")
    assert (good.returncode, json.loads(good.stdout)["warnings"]) == (0, [])
    bad = run("policy", "check", "-", stdin="rules:\n- id: secret\n  state: of\n")
    assert bad.returncode == 1
    assert "line 3" in bad.stdout
    assert run("policy", "check", "missing.yaml").returncode == 2


def test_replay_of_a_real_ledger(run):
    candidates = [
        {"external_memory_id": topic, "text": f"About {topic}.", "metadata": {"topic": topic}}
        for topic in ("pricing", "shipping")
    ]
    assert run("govern", "-", stdin=json.dumps({"query_text": "q", "candidates": candidates})).returncode == 0
    policy = """rules:
    - {id: prices, if: {memory.metadata.topic: pricing}, then: {verdict: do_not_use}}
    - {id: words, if: {memory.text: {$contains: ship}}, then: {verdict: rehydrate}}
    """
    changes = json.loads(run("policy", "replay", "-", "--json", stdin=policy).stdout)["changes"]
    assert [(one["becomes"], one["rule"], one["examples"][0]["memory_id"]) for one in changes] == [
        ("do_not_use", "prices", "pricing"),
        (None, "words", "shipping"),
    ]
    assert "1 would flip" in run("policy", "replay", "-", stdin=policy).stdout


def test_cases_see_outdated_memories(run):
    def fact(text, date=None, trust="trusted", **more):
        labels = {"source_trust": trust, "lifecycle_hint": "current"}
        return {"text": text, "metadata": {"created_at": date}, **labels, **more}

    basic, pro = fact("Plan is Basic", "2026-01-10"), fact("Plan is Pro", "2026-06-10")
    cases = [
        ("superseded", basic, [pro]),
        ("trusted_current", pro, [basic]),
        ("trusted_current", basic, [pro | {"source_trust": "known"}]),
        ("trusted_current", basic, [pro | {"lifecycle_hint": "suppressed"}]),
        ("trusted_current", basic | {"kind": "document"}, [pro]),
        ("conflict", fact("Wants calls"), [fact("Doesn't want calls")]),
        ("stale_date", fact("The courier comes tomorrow", "2026-01-10"), []),
        ("trusted_current", fact("The courier comes tomorrow", "2026-06-15"), []),
    ]
    written = [
        {"name": reason, "memory": memory, "beside": beside, "expect": "use_now"}
        for reason, memory, beside in cases
    ]
    result = run("policy", "test", "-", "--json", stdin=json.dumps({"now": "2026-06-15", "cases": written}))
    assert [one["reasons"] for one in json.loads(result.stdout)["cases"]] == [[case[0]] for case in cases]
