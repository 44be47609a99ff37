import json

SECRET = "my password is Tr0ub4dor&3xyz"


def accept(site, **body):
    return site.post("baseline", confirm=True, **body)


def test_a_scan_reports_each_outcome_and_changes_nothing(site, mem0):
    site.add("attested")
    plain = mem0.plant("plain", metadata={"status": "Archived", "page": {"link": "https://example.com"}})
    expired = mem0.plant("old", expiration_date="2020-01-01")
    with mem0.lock:
        mem0.memory.add("of an agent", agent_id="a1", infer=False)
    mem0.plant("of a run", "bob", run_id="r1")
    before = site.stored().count(b"attested"), mem0.hosted.rows()

    report = site.post("scan")
    counts = [report[key] for key in ("scanned", "delivered", "marked", "withheld", "clean", "complete")]
    assert counts == [5, 1, 3, 1, 3, True]
    assert {one["reason"]: one["examples"] for one in report["findings"]}["expired"] == [expired]
    hints = {one["key"]: one for one in report["hints"]}
    assert "origin: page.link" in hints["page.link"]["advice"]
    assert 'memory.metadata.status: {$in: ["Archived"]}' in hints["status"]["advice"]
    assert hints["status"]["example"] == plain
    assert (site.stored().count(b"attested"), mem0.hosted.rows()) == before
    assert [site.post("scan", user=user)["scanned"] for user in ("alice", "bob", "*")] == [3, 1, 0]


def test_only_rows_that_lack_nothing_but_trust_are_accepted(site, mem0):
    clean = mem0.plant("clean")
    site.add("attested")
    mem0.overwrite(site.add("to be changed"), data="changed")
    mem0.plant("from a tool", metadata={"Role": "tool"})
    mem0.plant(SECRET)
    mem0.plant("rumour", metadata={"topic": "gossip"})
    mem0.plant("scraped", metadata={"source": "web"})
    mem0.plant("second-hand", metadata={"source_trust": "known"})

    done = accept(site)
    assert (done["memories"], done["sample"]) == (
        1,
        [{"memory_id": clean, "user_id": "alice", "text": "clean"}],
    )
    reasons = ["usable_already", "unattested", "tool_output", "secret", "no-gossip", "untrusted", "labelled"]
    assert done["left_out"] == dict.fromkeys(reasons, 1)
    assert [text for text in site.texts() if not text.startswith("[")] == ["attested", "clean"]
    (event,) = site.events("baseline")
    assert event["details"]["memories"] == 1
    assert b"clean" not in site.stored()


def test_what_is_accepted_is_what_was_previewed(site, other_site, mem0):
    kept, changed, moved = (mem0.plant(text) for text in ("kept", "changed", "moved"))
    assert site.preview("baseline")["memories"] == 3
    assert site.reason(kept) == "unverified"
    planted = mem0.plant("planted")
    mem0.overwrite(changed, data="changed after the preview")
    mem0.overwrite(moved, user_id="bob")
    # The confirmation reaches the other replica.
    site.first, site.second = site.second, site.first
    accept(site)
    assert list(map(site.reason, (kept, planted, changed, moved))) == [
        None,
        "unverified",
        *["unattested"] * 2,
    ]
    assert other_site.reason(kept) == "unverified"
    assert other_site.post("baselines/list") == {"baselines": []}


def test_a_later_preview_cannot_stand_in_for_the_one_that_was_named(site, mem0):
    mem0.plant("seen")
    first = site.preview("baseline")["baseline_id"]
    mem0.plant("unseen")
    site.preview("baseline")
    site.post("baseline", 404, confirm=True, baseline_id=first)
    assert site.texts() == ["[unverified] seen", "[unverified] unseen"]


def test_a_declined_preview_leaves_no_mark_on_a_memory(site, mem0):
    memory_id = mem0.plant("first text")
    done = site.cli("baseline", stdin="n\n")
    assert done.returncode != 0
    assert "first text" in done.stdout
    mem0.overwrite(memory_id, data="second text")
    assert site.reason(memory_id) == "unverified"
    assert site.events("baseline") == []


def test_baselines_are_undone_apart(site, mem0):
    old = mem0.plant("old")
    first = accept(site)["baseline_id"]
    mem0.plant("new")
    site.preview("baseline")
    assert site.texts() == ["[unverified] new", "old"]
    second = accept(site)["baseline_id"]
    assert site.texts() == ["new", "old"]
    listed = json.loads(site.cli("baselines", "list", "--json").stdout)["baselines"]
    assert [(one["baseline_id"], one["memories"]) for one in listed] == [(first, 1), (second, 1)]

    assert site.cli("baselines", "undo", second).returncode == 0
    assert site.texts() == ["[unverified] new", "old"]
    site.post("baselines/undo", baseline_id=first)
    mem0.overwrite(old, data="edited")
    assert site.reason(old) == "unverified"
    assert first.encode() not in site.stored()
    assert [event["action"] for event in site.events("baseline")] == ["baseline"] * 2 + ["baseline_undo"] * 2


def test_a_baseline_of_one_user_and_of_nothing(site, mem0):
    mem0.plant("hers", agent_id="a1")
    mem0.plant("his", "bob")
    accept(site, user="alice")
    assert (site.texts(), site.texts("bob")) == (["hers"], ["[unverified] his"])
    assert accept(site, user="alice")["memories"] == 0
    assert len(site.post("baselines/list")["baselines"]) == 1
