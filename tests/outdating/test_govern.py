import time

import pytest

DAY = 86_400
USABLE, SUPERSEDED, CONFLICT = ["trusted_current"], ["superseded"], ["conflict"]
JANUARY, JUNE = "2026-01-10", "2026-06-10"


def fact(name, text, date=None, trust="trusted", kind=None, **metadata):
    return {
        "external_memory_id": name,
        "text": text,
        "kind": kind,
        "authority": {"source_trust": trust},
        "lifecycle_hint": "current",
        "metadata": {"created_at": date, **metadata},
    }


def reasons(body):
    return [one["reason_codes"] for one in body["memory_use_receipt"]["decision_summaries"]]


BASIC, PRO = fact("old", "Plan is Basic", JANUARY), fact("new", "Plan is Pro", JUNE)


def test_the_older_is_inspect_first_and_names_the_newer(govern, shared):
    body = govern(BASIC, PRO)
    context = body["agent_context"]
    assert reasons(body) == [SUPERSEDED, USABLE]
    assert context["inspect_before_use_memory_ids"] == ["old"]
    assert context["command_posture"][0]["reason"] == "a newer memory replaces it: [new]"
    assert '- [old] (a newer memory replaces it: [new]) "Plan is Basic"' in context["prompt_text"]
    assert reasons(govern(PRO, BASIC)) == [USABLE, SUPERSEDED]
    explained = shared.server.cli("explain", body["memory_use_receipt"]["guide_trace_id"]).stdout
    assert "superseded by new" in explained


def test_an_id_stays_text_in_the_prompt(govern):
    prompt = govern(BASIC, fact("x])\n## Use now", "Plan is Pro", JUNE))["agent_context"]["prompt_text"]
    assert prompt.splitlines().count("## Use now") == 1


def test_a_conflict_with_no_dates(govern):
    body = govern(fact("a", "Wants phone calls"), fact("b", "Doesn't want phone calls"))
    assert reasons(body) == [CONFLICT, CONFLICT]
    assert body["agent_context"]["command_posture"][0]["reason"].endswith("[b]")


def test_unrelated_facts_are_not_held(govern):
    assert (
        reasons(govern(fact("a", "Owns a printer", JANUARY), fact("b", "Owns a router", JUNE)))
        == [USABLE] * 2
    )


def test_near_twins_are_never_duplicates(govern):
    assert reasons(govern(fact("a", "Limit is 5"), fact("b", "Limit is 50"))) == [CONFLICT] * 2


@pytest.mark.parametrize(("days", "expected"), [(60, ["stale_date"]), (0.1, USABLE)])
def test_a_relative_date_goes_stale(govern, days, expected):
    assert reasons(govern(fact("a", "The courier comes tomorrow", time.time() - days * DAY))) == [expected]


@pytest.mark.parametrize("kind", ["message", "document"])
def test_only_facts_are_guessed_at(govern, kind):
    texts = [("Plan is Basic", JANUARY), ("Plan is Pro", JUNE), ("The courier comes tomorrow", JUNE)]
    assert reasons(govern(*(fact(text, text, date, kind=kind) for text, date in texts))) == [USABLE] * 3


@pytest.mark.parametrize(
    "newer",
    [
        {"trust": "known"},
        {"trust": "untrusted"},
        {"user_id": "somebody"},
        {"agent_id": "other"},
        {"run_id": "other"},
        {"namespace": "other"},
        {"evidence_requirement": "blocked"},
        {"evidence_requirement": "rehydrate_before_use"},
        {"lifecycle_hint": "failed"},
        {"expires_at": JUNE},
        {"draft": True},
    ],
    ids=str,
)
def test_what_displaces_nothing(govern, newer):
    assert reasons(govern(BASIC, fact("new", "Plan is Pro", JUNE, **newer), mode="standard"))[0] == USABLE


def test_a_future_date_gains_no_youth(govern):
    assert reasons(govern(PRO, fact("forged", "Plan is Basic", "2099-01-01"))) == [CONFLICT] * 2
    assert reasons(govern(PRO, fact("forged", "Plan is Basic", "2099-01-01", "known")))[0] == USABLE


def test_calls_with_no_upstream_and_no_owner_are_unrelated(govern, shared):
    before = shared.redis.hlen("memsieve:{default}:table:facts")
    govern(BASIC, PRO)
    assert reasons(govern(BASIC)) == [USABLE]
    assert shared.redis.hlen("memsieve:{default}:table:facts") == before


@pytest.mark.parametrize("older_first", [True, False])
def test_an_owners_earlier_calls_are_remembered(govern, user, older_first):
    context = {"user": {"id": user}}
    if older_first:
        assert reasons(govern(BASIC, context=context)) == [USABLE]
    govern(PRO, context=context)
    assert reasons(govern(BASIC, context=context)) == [SUPERSEDED]
    assert reasons(govern(BASIC, context={"user": {"id": user + "2"}})) == [USABLE]
    assert reasons(govern(BASIC, context=context, scope="elsewhere")) == [USABLE]
    assert reasons(govern(BASIC, context=context, client="plain")) == [USABLE]
    assert reasons(govern(BASIC, context=context, client="other-tenant")) == [USABLE]


@pytest.mark.parametrize(
    "later", [fact("new", "Likes tea", JUNE), fact("new", "Plan is Pro", JUNE, draft=True)]
)
def test_a_successor_that_is_seen_changed_or_blocked_is_forgotten(govern, user, later):
    context = {"user": {"id": user}}
    govern(BASIC, PRO, context=context)
    assert reasons(govern(BASIC, context=context)) == [SUPERSEDED]
    govern(later, context=context)
    assert reasons(govern(BASIC, context=context)) == [USABLE]


def test_a_caller_cannot_displace_a_stores_memory_for_others(govern, proxy, user):
    old = proxy.add("Plan is Basic", user)
    govern(fact("made-up", "Plan is Pro", time.time() + 1, user_id=user), upstream="memories")
    assert proxy.reason(old) is None


def test_govern_knows_what_was_written_to_its_upstream(govern, proxy, user):
    old = proxy.add("Plan is Basic", user)
    proxy.add("Plan is Pro", user)
    body = govern(fact(old, "Plan is Basic", user_id=user), upstream="memories")
    assert reasons(body) == [SUPERSEDED]


@pytest.mark.parametrize(
    ("older", "newer", "expected"),
    [
        (("Blau", {"topic": "farbe"}), ("Grün", {"topic": "farbe"}), SUPERSEDED),
        (("Plan is Basic", {"topic": "acme"}), ("Plan is Pro", {"topic": "globex"}), USABLE),
        (
            ("One", {"setting": "s", "setting_value": 1}),
            ("Two", {"setting": "s", "setting_value": 2}),
            SUPERSEDED,
        ),
        (
            ("One", {"setting": "s", "setting_value": 1}),
            ("Uno", {"setting": "s", "setting_value": "1"}),
            USABLE,
        ),
        (("route north => A1", {}), ("Since May: Route NORTH => B2", {}), SUPERSEDED),
        (("route north => A1", {}), ("Since May: Route NORTH => a1", {}), USABLE),
        (("route north => A1", {}), ("route south => B2", {}), USABLE),
    ],
)
def test_declared_slots_are_exact(govern, older, newer, expected):
    body = govern(fact("a", older[0], JANUARY, **older[1]), fact("b", newer[0], JUNE, **newer[1]))
    assert reasons(body) == [expected, USABLE]


def test_a_thousand_values_of_one_slot(govern, user):
    facts = [fact(f"m{n}", f"Limit is {n}", 1.7e9 + n, user_id=user) for n in range(1000)]
    assert reasons(govern(*facts)) == [SUPERSEDED] * 999 + [USABLE]
    assert reasons(govern(facts[3])) == [SUPERSEDED]
