import pytest


def revoke(site, **selector):
    return site.post("revoke", confirm=True, **selector)["revocation_id"]


def test_a_revocation_holds_on_another_replica_and_after_a_restart_until_undone(site, other_site, mem0):
    first, second = site.add("one"), mem0.plant("two")
    site.add("three")
    done = site.cli("revoke", "--memory", first, "--memory", second.upper(), stdin="y\n")
    assert done.returncode == 0, done.stderr
    assert site.texts() == ["three"]
    assert len(other_site.texts()) == 3
    assert other_site.post("revocations/list") == {"revocations": []}

    site.second.restart()
    assert site.reason(first) == "revoked"
    (listed,) = site.post("revocations/list")["revocations"]
    assert listed["in_force"]
    assert f"memsieve revocations undo {listed['revocation_id']}" in done.stdout
    other_site.post("revocations/undo", 404, revocation_id=listed["revocation_id"])
    assert site.cli("revocations", "undo", listed["revocation_id"]).returncode == 0
    assert site.texts() == ["[unverified] two", "one", "three"]
    assert [event["action"] for event in site.events("revoke")] == ["revoke", "revoke_undo"]
    assert site.post("revocations/list") == {"revocations": []}


def test_a_preview_counts_and_changes_nothing(site):
    imported = {site.add(f"imported {number}", "importer") for number in range(3)}
    site.add("own")
    writer = f"importer-{site.tenant}"
    preview = site.preview("revoke", writer=writer)
    assert (preview["matched"], preview["by_writer"], set(preview["sample"])) == (3, {writer: 3}, imported)
    assert len(site.texts()) == 4
    assert site.events("revoke") == []
    revoke(site, writer=writer)
    assert site.texts() == ["own"]


def test_a_mistyped_writer_is_refused_even_with_yes(site):
    done = site.cli("revoke", "--writer", f"improter-{site.tenant}", "--yes")
    assert done.returncode == 2
    assert f"did you mean `importer-{site.tenant}`?" in done.stderr
    assert site.post("revocations/list") == {"revocations": []}


def test_a_source_covers_unattested_rows_and_stays_off_the_ledger(site, mem0):
    site.add("attested", metadata={"source": "Wiki/Refunds"})
    mem0.plant("planted", metadata={"source": "wiki/prices"})
    site.add("other", metadata={"source": "crm"})
    preview = site.preview("revoke", source="wiki/*")
    assert preview["matched"] == 1
    assert "matched when they are retrieved" in " ".join(preview["notes"])
    assert "No memory on record matches" in site.preview("revoke", source="wikki/*")["notes"][0]
    revoke(site, source="wiki/*", upstream="memories")
    assert site.texts() == ["other"]
    assert "wiki" not in str(site.events("revoke"))


@pytest.mark.parametrize(
    ("since", "until"),
    [("2026-03-03", "2026-03-04"), ("3 March 2026", "Mar 4, 2026"), ("1772496000", "2026-03-05T01:00+01:00")],
)
def test_a_time_range_includes_its_last_day(site, mem0, since, until):
    for day in (2, 3, 4, 5):
        at = f"2026-03-0{day}T12:00:00+00:00"
        mem0.overwrite(mem0.plant(f"day {day}"), created_at=at, updated_at=at)
    revoke(site, since=since, until=until)
    assert site.texts() == ["[unverified] day 2", "[unverified] day 5"]


def test_selectors_narrow_each_other_and_undoing_one_leaves_another(site):
    both = site.add("both", "importer", metadata={"source": "crm"})
    site.add("writer only", "importer")
    site.add("source only", metadata={"source": "crm"})
    first = revoke(site, writer=f"importer-{site.tenant}", source="crm")
    second = revoke(site, memories=[both])
    site.post("revocations/undo", revocation_id=second)
    assert site.texts() == ["source only", "writer only"]
    site.post("revocations/undo", revocation_id=first)
    assert len(site.texts()) == 3


def test_bad_selectors_are_refused(site):
    for selector, cause in [
        ({}, "say what to revoke"),
        ({"upstream": "memories"}, "say what to revoke"),
        ({"since": "03/04/2026"}, "ambiguous"),
        ({"since": ""}, "no date"),
        ({"since": "2026-03-05", "until": "2026-03-04"}, "before"),
        ({"memories": [" "]}, "blank"),
        ({"source": "x", "upstream": "memoreis"}, "did you mean `memories`"),
    ]:
        assert cause in site.post("revoke", 400, confirm=True, **selector)["message"]
    assert site.events("revoke") == []


def test_what_every_retrieval_reads_is_bounded(site):
    for number in range(100):
        revoke(site, source=f"source-{number}")
    assert site.post("revoke", 400, confirm=True, source="more")["error"] == "limit_exceeded"
    revoke(site, memories=["still-possible"])
    assert len(site.events("revoke")) == 101


def test_no_route_opens_to_a_clients_key(site):
    for path, body in {
        "revoke": {"memories": ["x"], "confirm": True},
        "revocations/list": {},
        "revocations/undo": {"revocation_id": "x"},
        "scan": {},
        "baseline": {"confirm": True},
        "baselines/list": {},
        "baselines/undo": {"baseline_id": "x"},
        "review/list": {},
        **{f"review/{word}": {"memory_ids": ["x"]} for word in ("approve", "reject", "undo")},
        "confirm": {},
    }.items():
        assert site.post(path, 403, site.key(), **body)["error"] == "operator_key_required"
