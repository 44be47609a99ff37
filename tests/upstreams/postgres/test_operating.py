"""From `init` to a baseline, as an operator would."""

import json

import psycopg
import pytest
import yaml

from memsieve.config.load import load_settings
from memsieve.core.errors import ConfigError
from tests.support.postgres import PASSWORD
from tests.support.serve import run_cli, serve
from tests.support.services import free_port

EXAMPLE = """
clients:
  app: {key_env: APP_KEY}
upstreams:
  documents:
    kind: pgvector
    url: postgresql://app@127.0.0.1:5432/app
    listen: 127.0.0.1:8732           # speaks the Postgres protocol
    tables:
      public.memories: {id: id, text: content, metadata: metadata}
"""


@pytest.mark.parametrize(
    ("written", "instead", "said"),
    [
        ("app@", "app@", None),
        ("app@", "app:hunter2@", None),
        ("postgresql://app@", "postgresql+psycopg://app:hunter2@", None),
        ("postgresql://app@", "https://app:hunter2@", "not a Postgres URL"),
        ("5432/app", "5432/app?password=hunter2", "no option but"),
        ("text: content, ", "", "needs a `preset`"),
        ("127.0.0.1:8732", "nowhere", "HOST:PORT"),
    ],
)
def test_the_config(tmp_path, written, instead, said):
    file = tmp_path / "memsieve.yaml"
    file.write_text(EXAMPLE.replace(written, instead))
    if said is None:
        assert load_settings(file).upstreams["documents"].tables["public.memories"].text == "content"
        return
    with pytest.raises(ConfigError, match=said) as raised:
        load_settings(file)
    assert "hunter2" not in raised.value.message


def test_init_doctor_scan_and_baseline(postgres, tmp_path):
    database = postgres.new_database()
    with postgres.connect(database) as admin:
        admin.execute("""
            CREATE EXTENSION vector;
            CREATE TABLE notes (id int PRIMARY KEY, content text, metadata json, v vector, created_at date);
            INSERT INTO notes SELECT n, 'note ' || n, NULL, '[1]', now() FROM generate_series(1, 600) n;
            UPDATE notes SET metadata = '{"lifecycle_hint": "archived"}' WHERE id = 2;
            CREATE TABLE mem0 (id uuid PRIMARY KEY, vector vector(1), payload jsonb);
            INSERT INTO mem0 VALUES (gen_random_uuid(), '[1]', '{"data": "likes tea", "user_id": "ann"}');
            CREATE VIEW report AS SELECT max(content) FROM notes;
            CREATE FUNCTION match_notes() RETURNS TABLE (id int, content text, metadata jsonb)
                LANGUAGE sql AS 'SELECT id, content, metadata FROM notes ORDER BY id LIMIT 3'""")
    done = run_cli(tmp_path, "init", "--url", postgres.url(database))
    assert done.returncode == 0, done.stderr
    written = (tmp_path / "memsieve.yaml").read_text()
    assert (PASSWORD in written, "public.report could give out" in written) == (False, True)
    upstream = yaml.safe_load(written)["upstreams"]["documents"]
    layout = {"id": "id", "text": "content", "metadata": "metadata"}
    assert upstream["tables"] == {"public.mem0": {"preset": "mem0"}, "public.notes": layout}
    assert upstream["functions"] == {"public.match_notes": {**layout, "of": "public.notes"}}

    upstream |= {"listen": f"127.0.0.1:{free_port()}", "api_key_env": "DB"}
    with serve(tmp_path, {"upstreams": {"documents": upstream}}, {"DB": PASSWORD}) as server:
        findings = json.loads(server.cli("doctor", "--json").stdout)["findings"]
        assert [one["status"] for one in findings if one["check"] == "upstream documents"] == [
            "ok",
            "warning",
        ]
        report = json.loads(server.cli("scan", "--json").stdout)
        assert (report["scanned"], report["withheld"], report["complete"]) == (601, 1, True)
        assert server.cli("baseline", "--yes").returncode == 0
        with psycopg.connect(f"postgresql://app@{upstream['listen']}/{database}") as connection:
            assert connection.execute("SELECT content FROM match_notes()").fetchall() == [
                ("note 1",),
                ("note 3",),
            ]
            assert connection.execute("SELECT payload->>'data' FROM mem0").fetchall() == [("likes tea",)]
