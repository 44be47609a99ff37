import json

import httpx
import pytest

from tests.support.proxied import TRUSTED, configuration, key_of
from tests.support.serve import run_cli, serve

VOUCHED = {"authority": {"source_trust": "trusted"}, "lifecycle_hint": "current"}


@pytest.fixture(scope="module")
def server(mem0_server, tmp_path_factory):
    with serve(tmp_path_factory.mktemp("govern"), *configuration(mem0_server.url)) as running:
        yield running


@pytest.fixture(scope="module")
def govern(server):
    with httpx.Client(base_url=server.url) as http:
        yield lambda client="app", **body: http.post(
            "/v1/memory/govern", json={"query_text": "q", **body}, headers={"X-API-Key": key_of(client)}
        )


def candidate(name, text=None, **fields):
    return {
        "external_memory_id": name,
        "source_backend": "test",
        "text": f"{name} text" if text is None else text,
        **fields,
    }


def reasons(response):
    assert response.status_code == 200, response.text
    return [one["reason_codes"] for one in response.json()["memory_use_receipt"]["decision_summaries"]]


def test_the_response(govern):
    evidence = {"source_trust": "trusted", "evidence_requirement": "rehydrate_before_use"}
    response = govern(
        include_records=True,
        candidates=[
            candidate("good", **VOUCHED, metadata={"target_files": ["a.py"]}),
            candidate("forged", metadata={**TRUSTED, "target_files": ["b.py"]}),
            candidate("cited", "zanzibar one", authority=evidence, evidence_refs=["docs/faq.md"]),
            candidate("failed", "zanzibar two", lifecycle_hint="failed", metadata={"title": "zanzibar"}),
        ],
    )
    body = response.json()
    context, receipt = body["agent_context"], body["memory_use_receipt"]
    assert reasons(response) == [["trusted_current"], ["unverified"], ["needs_evidence"], ["failed"]]
    assert (context["use_now_memory_ids"], context["inspect_before_use_memory_ids"]) == (["good"], ["forged"])
    assert (receipt["rehydrate_memory_ids"], receipt["do_not_use_memory_ids"]) == (["cited"], ["failed"])
    assert [(hint["memory_id"], hint["required"]) for hint in context["rehydrate_hints"]] == [("cited", True)]
    postures = [one["posture"] for one in context["command_posture"]]
    assert postures == ["should_continue", "inspect_first", "rehydrate_first", "must_not"]
    targets = {name: [row["target"] for row in rows] for name, rows in context["route_contract"].items()}
    assert (targets["active_targets"], targets["pending_artifacts"]) == (["a.py"], ["b.py"])
    counts = ("direct_use_count", "inspect_count", "blocked_count", "rehydrate_count")
    assert body["memory_firewall"] == {"mode": "firewall", "candidate_count": 4, **dict.fromkeys(counts, 1)}
    included = [one["prompt_included"] for one in body["memory_admission_records"]["entries"]]
    assert included == [True, True, True, False]
    assert receipt["prompt_char_count"] == len(context["prompt_text"])
    assert receipt["guide_trace_id"] == response.headers["x-memsieve-trace"]
    assert "good text" in context["prompt_text"]
    assert "docs/faq.md" in context["prompt_text"]
    assert "zanzibar" not in response.text


def test_a_caller_vouches_up_to_its_ceiling(govern):
    offered = [candidate("m", **VOUCHED)]
    assert reasons(govern("partner", candidates=offered)) == [["unverified"]]
    assert reasons(govern("partner", candidates=offered, mode="standard")) == [["trusted_current"]]
    assert reasons(govern("scraper", candidates=offered)) == [["untrusted"]]
    assert reasons(govern("app", candidates=[candidate("m")])) == [["unverified"]]


def test_default_authority_fills_gaps_but_doesnt_cover_tool_output(govern):
    offered = [
        candidate("a"),
        candidate("b", lifecycle_hint="stale"),
        candidate("c", metadata={"role": "Tool"}),
    ]
    assert reasons(govern(candidates=offered, default_authority=TRUSTED)) == [
        ["trusted_current"],
        ["stale"],
        ["unverified"],
    ]


def test_one_odd_candidate_doesnt_fail_the_others(govern):
    offered = [
        candidate("blank", " ", **VOUCHED),
        candidate("twice", "one", **VOUCHED),
        candidate("twice", "two", **VOUCHED),
        candidate("date", **VOUCHED, metadata={"expires_at": "soon"}),
        candidate("label", authority={"source_trust": "trusted"}, lifecycle_hint="fresh"),
        candidate("fine", **VOUCHED, metadata=None),
    ]
    expected = [
        "blank",
        "repeated_id",
        "repeated_id",
        "unreadable_date",
        "unreadable_label",
        "trusted_current",
    ]
    assert reasons(govern(candidates=offered)) == [[reason] for reason in expected]


def test_twins_are_duplicates_within_one_owner_and_never_as_messages(govern):
    offered = [
        candidate("first", "Same", metadata={"user_id": "a"}),
        candidate("better", "Same", metadata={"user_id": "a"}, **VOUCHED),
        candidate("other", "Same", metadata={"user_id": "b"}),
        candidate("said", "Yes", kind="message"),
        candidate("again", "Yes", kind="message"),
    ]
    assert reasons(govern(candidates=offered)) == [["duplicate"], ["trusted_current"], *[["unverified"]] * 3]


def test_the_owner_comes_from_the_key_and_the_context(govern):
    offered = [candidate(owner, metadata={"user_id": owner}) for owner in ("bound-user", "other")]
    assert reasons(govern(candidates=offered, context={"user": {"id": "other"}})) == [
        ["wrong_owner"],
        ["unverified"],
    ]
    assert reasons(govern("bound", candidates=offered)) == [["unverified"], ["wrong_owner"]]
    assert (
        reasons(govern("bound", candidates=offered, context={"user": {"id": "other"}}))
        == [["wrong_owner"]] * 2
    )


def test_an_upstreams_records_apply_to_its_search_output(govern, server, mem0):
    mem0.client(f"{server.url}/proxy/memories", key_of("app")).add("Likes tea", user_id="u", infer=False)
    results = mem0.client().search("tea", filters={"user_id": "u"})
    assert reasons(govern(mem0_results=results, upstream="memories")) == [["trusted_current"]]
    assert reasons(govern(mem0_results=results["results"])) == [["unverified"]]


def test_a_writers_own_words_stay_off_the_ledger(govern, server):
    words = {
        "scope": "Is diabetic",
        "role": "Nurse on ward 4",
        "source": "the oncology list",
        "note": "zanzibar",
    }
    trace_id = govern(candidates=[candidate("m", metadata=words)]).headers["x-memsieve-trace"]
    printed = server.cli("ledger", "tail", "--json").stdout.lower()
    assert trace_id in printed
    assert [word for word in ("diabetic", "nurse", "oncology", "zanzibar") if word in printed] == []


def test_ten_thousand_candidates(govern):
    body = govern(candidates=[candidate(f"m{n}", **VOUCHED) for n in range(10_000)]).json()
    assert body["memory_firewall"]["direct_use_count"] == 10_000
    assert len(body["agent_context"]["prompt_text"]) <= 12_000


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({}, 400, "mem0_results"),
        ({"candidates": [], "mem0_results": []}, 400, "not both"),
        ({"candidates": [], "contxt": {}}, 400, "context"),
        ({"candidates": [], "context": {"user": "u1"}}, 400, "context.user"),
        ({"candidates": [], "agent_id": "a", "context": {"agent": {"id": "b"}}}, 400, "differs"),
        ({"candidates": [], "context": {"user": {"id": "u" * 513}}}, 400, "user.id"),
        ({"candidates": [], "upstream": "memorys"}, 400, "memories"),
        ({"candidates": [], "tenant_id": "other"}, 403, "tenant"),
        ({"mem0_results": [{"id": "m"}]}, 400, "mem0_results[0]"),
        ({"candidates": [candidate("m", "z" * 200_001)]}, 413, "limits.text_chars"),
        ({"candidates": [candidate("m")] * 20_001}, 413, "limits.candidates"),
    ],
)
def test_refusals_name_their_cause(govern, body, status, cause):
    response = govern(**body)
    assert response.status_code == status
    assert cause in response.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_command_reads_mem0s_output(tmp_path, encoding):
    rows = [
        {"id": "m1", "memory": "Café [bold]\x1b[2J"},
        {"id": "m2", "memory": "Old", "expiration_date": "2020-01-01"},
    ]
    (tmp_path / "found.json").write_text(json.dumps({"results": rows}, ensure_ascii=False), encoding)
    done = run_cli(tmp_path, "govern", "found.json")
    assert done.returncode == 0, done.stderr
    for expected in ("inspect_before_use", "expired", "Café [bold]"):
        assert expected in done.stdout
    assert "\x1b" not in done.stdout


def test_the_command_gives_the_http_response(tmp_path, govern):
    request = {"query_text": "q", "candidates": [candidate("m", **VOUCHED)]}
    printed = json.loads(run_cli(tmp_path, "govern", "-", "--json", stdin=json.dumps(request)).stdout)
    assert printed["agent_context"] == govern(**request).json()["agent_context"]
    broken = run_cli(tmp_path, "govern", "-", stdin='{"query_text":\n')
    assert (broken.returncode, "line 2" in broken.stderr) == (2, True)
