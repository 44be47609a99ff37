"""The ledger's commands and routes, as an operator uses them."""

import csv
import json
import signal
import sqlite3
import subprocess
from contextlib import closing

import httpx
import pytest

from tests.support.serve import KEYS, MEMSIEVE, environment, run_cli, serve

TRUSTED = {"authority": {"source_trust": "trusted"}, "lifecycle_hint": "current"}
CANDIDATES = [
    {"external_memory_id": "[red]tea\x1b[2J", "text": "Alice likes tea.", **TRUSTED},
    {"external_memory_id": "old", "text": "Alice is in Oslo.", "metadata": {"expires_at": "2020-01-01"}},
]
CLIENTS = {
    "app": {"key_env": "APP_KEY", "max_trust": "trusted"},
    "other": {"key_env": "READER_KEY", "tenant": "other"},
}


def post(server, path, key, **body):
    return httpx.post(server.url + path, json=body, headers={"Authorization": f"Bearer {key}"}, timeout=60)


def govern(server, key="APP_KEY"):
    context = {"user": {"id": "alice"}, "run": {"id": "run-7"}}
    reply = post(
        server, "/v1/memory/govern", KEYS[key], query_text="drinks", candidates=CANDIDATES, context=context
    )
    assert reply.status_code == 200, reply.text
    return reply.headers["X-Memsieve-Trace"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("ledger"), {"clients": CLIENTS}, KEYS) as server:
        yield server


def test_explain_and_exposures(server):
    trace_id = govern(server)
    shown = server.cli("explain", trace_id.upper()).stdout
    for part in ("[red]tea\\x1b[2J", "trusted_current", "expired", "do_not_use", "Alice likes tea."):
        assert part in shown
    assert "Oslo" not in shown
    shown = server.cli("exposures", CANDIDATES[0]["external_memory_id"]).stdout
    assert all(part in shown for part in (trace_id, "alice", "run-7"))
    reply = post(server, "/v1/ledger/exposures", server.operator_key, memory_id="old")
    assert reply.json()["exposures"] == []
    assert (
        post(server, "/v1/ledger/exposures", server.operator_key, memory_id="a", cursor="x").status_code
        == 400
    )


def test_only_the_operator_reads_the_ledger_and_one_tenant_at_a_time(server):
    trace_id = govern(server, "READER_KEY")
    bodies = {"explain": {"trace_id": trace_id}, "exposures": {"memory_id": "a"}}
    for name in ("explain", "exposures", "tail", "verify", "checkpoint", "export", "rotate-key"):
        assert (
            post(server, f"/v1/ledger/{name}", KEYS["READER_KEY"], **bodies.get(name, {})).status_code == 403
        )
    assert post(server, "/v1/ledger/explain", server.operator_key, trace_id=trace_id).status_code == 404
    reply = post(server, "/v1/ledger/explain", server.operator_key, trace_id=trace_id, tenant_id="other")
    assert reply.json()["entry"]["client"] == "other"
    for name in ("verify", "checkpoint", "rotate-key"):
        assert post(server, f"/v1/ledger/{name}", server.operator_key, tenant_id="othre").status_code == 404
    bodies = {"ledger/exposures": {"memory_id": "a"}, "policy/replay": {"policy": "rules: []"}}
    for name in ("ledger/tail", "ledger/export", *bodies):
        reply = post(server, f"/v1/{name}", server.operator_key, tenant_id="othre", **bodies.get(name, {}))
        assert (reply.status_code, "`other`" in reply.text) == (404, True)
    assert post(server, "/v1/ledger/verify", server.operator_key, export="/etc/hostname").status_code == 400


def test_tail_follows(server):
    first = govern(server)
    command = [*MEMSIEVE, "ledger", "tail", "--limit", "1", "--follow"]
    with subprocess.Popen(
        command, cwd=server.folder, env=environment(KEYS), stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert first in process.stdout.readline()
            assert govern(server) in process.stdout.readline()
        finally:
            process.send_signal(signal.SIGINT)


def test_export_as_csv(server):
    trace_id = govern(server)
    reply = post(server, "/v1/ledger/export", server.operator_key, format="csv", since="1 Jan 2020")
    assert reply.headers["content-type"].startswith("text/csv")
    rows = [row for row in csv.DictReader(reply.text.splitlines()) if row["trace_id"] == trace_id]
    assert [row["verdict"] for row in rows] == ["use_now", "do_not_use"]
    assert post(server, "/v1/ledger/export", server.operator_key, since="soon").status_code == 400


def test_an_auditor_verifies_across_a_rotation_with_no_secret(server, tmp_path):
    govern(server)
    old = server.cli("ledger", "checkpoint").stdout
    (tmp_path / "saved.json").write_text("\ufeff" + json.dumps(json.loads(old), indent=2), newline="\r\n")
    new = json.loads(server.cli("ledger", "rotate-key", "--json").stdout)
    export = server.cli("ledger", "export", "--format", "signed").stdout
    assert "ledger_rotate_key" in export
    (tmp_path / "export.jsonl").write_text(export)
    check = "ledger", "verify", "--export", "export.jsonl", "--public-key", json.loads(old)["public_key"]
    assert run_cli(tmp_path, *check).returncode == 1
    done = run_cli(tmp_path, *check, "--public-key", new["public_key"], "--checkpoint", "saved.json")
    assert (done.returncode, "intact" in done.stdout) == (0, True)
    assert not (tmp_path / ".memsieve").exists()


def test_migrate_then_verify_and_find_damage(tmp_path, redis_url):
    with serve(tmp_path, {"clients": CLIENTS}, KEYS) as server:
        kept, edited = govern(server), govern(server, "READER_KEY")
        (tmp_path / "saved.json").write_text(server.cli("ledger", "checkpoint").stdout)
        server.stop()
        with closing(sqlite3.connect(tmp_path / ".memsieve" / "store.sqlite3")) as db, db:
            db.execute(
                "UPDATE ledger SET entry = replace(entry, 'alice', 'bob') WHERE trace_id = ?", [edited]
            )
        with server.config_file.open("a") as file:
            file.write(f"redis_url: {redis_url}\n")
        refused = server.cli("serve")
        assert (refused.returncode, "memsieve ledger migrate" in refused.stderr) == (2, True)
        assert "DAMAGED before the move" in server.cli("ledger", "migrate").stdout
        server.config["redis_url"] = redis_url
        server.start()
        assert post(server, "/v1/ledger/explain", server.operator_key, trace_id=kept).json()["intact"]
        assert "ledger_migrate" in post(server, "/v1/ledger/tail", server.operator_key).text
        shown = server.cli("ledger", "tail", "--tenant", "other").stdout
        assert all(part in shown for part in (f"{edited}  This is not as", "ledger_migrate"))
        done = server.cli("ledger", "verify", "--checkpoint", "saved.json")
        assert done.stdout.count("another tenant's") == 1
        assert done.returncode == 1
        assert all(part in done.stdout for part in ("default: intact", "other: DAMAGED", f"entry {edited}"))


def test_revocations_of_both_stores_hold_after_a_move_into_a_redis_in_use(tmp_path, redis_url):
    env = {"MEMSIEVE_SECRET": "a secret that both stores were made with"}
    (tmp_path / "redis.yaml").write_text(f"redis_url: {redis_url}\n")
    on_redis = "--config", "redis.yaml"
    for source, config in (("wiki", on_redis), ("mail", ())):
        done = run_cli(tmp_path, "revoke", "--source", source, "--yes", *config, env=env)
        assert done.returncode == 0, done.stderr
    assert run_cli(tmp_path, "ledger", "migrate", *on_redis, env=env).returncode == 0
    candidates = [
        {"external_memory_id": source, "text": f"From {source}.", "metadata": {"source": source}}
        for source in ("wiki", "mail", "crm")
    ]
    request = json.dumps({"query_text": "q", "candidates": candidates})
    reply = json.loads(run_cli(tmp_path, "govern", "-", "--json", *on_redis, env=env, stdin=request).stdout)
    assert reply["agent_context"]["do_not_use_memory_ids"] == ["wiki", "mail"]
