import json
import sys

import pytest
from click.testing import CliRunner

from memsieve.actions.catalog import all_actions
from memsieve.cli.main import build_cli
from tests.support.sample_cli import catalog
from tests.support.serve import run_cli


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MEMSIEVE_DEBUG", raising=False)
    return lambda *args, stdin="": CliRunner().invoke(build_cli(catalog), args, stdin, catch_exceptions=False)


def test_fields_become_arguments_and_options(run, tmp_path):
    flags = "--memory-id a --memory-id b --limit 2 --mode STRICT --no-refill --tenant acme --json"
    result = json.loads(run("echo", "hi", "--context", '{"a": 1}', *flags.split()).stdout)
    assert (result["client"], result["tenant"]) == ("operator", "acme")
    expected = {"text": "hi", "memory_ids": ["a", "b"], "limit": 2, "mode": "strict", "refill": False}
    assert result["request"].items() >= {**expected, "context": {"a": 1}}.items()
    assert list(tmp_path.iterdir()) == []


def test_what_is_left_out_keeps_its_default(run):
    request = json.loads(run("echo", "--json").stdout)["request"]
    assert (request["text"], request["limit"], request["refill"]) == ("", 5, True)
    assert "How many. [default: 5]" in run("echo", "--help").stdout


def test_an_action_can_have_the_runtime(run, tmp_path):
    assert run("operate").exit_code == 0
    assert (tmp_path / ".memsieve" / "secret.key").exists()


@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        ("echo fail", 1, ""),
        ("echo down", 1, "error: the ledger is down\n"),
        ("echo absent", 1, "no such trace"),
        ("echo bug", 1, "internal error: KeyError at sample_cli.py:"),
        ("echo --limit 0", 2, "limit: must be at least 1"),
        ("echo --context {", 2, "not valid JSON"),
        ("echo --tenant a}b", 2, "a tenant's name"),
        ("echo --config absent.yaml", 2, "can't read absent.yaml"),
        ("from text absent.txt", 2, "can't read absent.txt"),
        ("serve --url http://127.0.0.1:1", 2, "both --upstream and --url"),
        ("ech", 2, "No such command"),
    ],
)
def test_exit_codes(run, args, code, words):
    result = run(*args.split())
    assert result.exit_code == code
    assert words in result.stderr
    assert "private words" not in result.output


def test_an_error_is_json_too(run):
    body = {"status": 503, "error": "ledger_unavailable", "message": "the ledger is down"}
    assert json.loads(run("echo", "down", "--json").stdout) == body


def test_each_mistake_in_the_config_is_shown_once(run, tmp_path):
    (tmp_path / "memsieve.yaml").write_text("worker: 1\npolcy: a")
    assert run("echo").stderr.splitlines() == [
        "error: memsieve.yaml: line 1: worker: unknown field; did you mean `workers`? (and 1 more)",
        "  line 2: polcy: unknown field; did you mean `policy`?",
    ]


def test_a_field_is_filled_from_a_file_or_stdin(run, tmp_path):
    (tmp_path / "a.txt").write_text("é", encoding="utf-8-sig")
    for path, expected in (("a.txt", ("é", "a.txt")), ("-", ("piped", "stdin"))):
        request = json.loads(run("from", "text", path, "--json", stdin="piped").stdout)["request"]
        assert (request["text"], request["source"]) == expected
    assert "line 2 is not UTF-8" in run("from", "text", "-", stdin=b"a\n\xe9").stderr
    (tmp_path / "memsieve.yaml").write_text("limits: {request_bytes: 4}")
    assert "limits.request_bytes" in run("from", "text", "-", stdin="12345").stderr


def test_options_replace_fields_of_an_input_file(run):
    stdin = '{"text": "hi", "mode": "firewall", "limit": 9}'
    result = json.loads(run("from", "json", "-", "--mode=strict", "--tenant=b", "--json", stdin=stdin).stdout)
    assert result["request"].items() >= {"text": "hi", "mode": "strict", "limit": 9}.items()
    assert result["tenant"] == "b"


def test_text_stays_text_even_with_a_careless_renderer(run):
    shown = run("echo", "[red]a[/b] :smile: \x1b[2J\x9b\u202e").stdout
    assert r"[red]a[/b] :smile: \x1b[2J\x9b\u202e" in shown


def test_a_stream_is_printed_item_by_item(run):
    assert run("count", "3").output == "0\n1\n2\n"
    assert run("count", "2", "--json").output == '{"text":"0"}\n{"text":"1"}\n'
    broken = run("count", "1", "--then", "fail")
    assert (broken.exit_code, broken.stdout) == (1, "0\n")


@pytest.mark.parametrize(
    ("flags", "answer", "erased"),
    [((), "Y\n", True), ((), "n\n", False), ((), "\n", False), ((), "", False), (("--yes",), "", True)],
)
def test_nothing_changes_without_a_yes(run, tmp_path, flags, answer, erased):
    (file := tmp_path / "a").touch()
    result = run("erase", "a", *flags, stdin=answer)
    assert (file.exists(), result.exit_code) == (not erased, 0 if erased else 1)
    assert ("done=False" in result.stdout) == ("Erase it?" in result.stderr) == (not flags)


def test_a_question_leaves_json_output_clean(run, tmp_path):
    (tmp_path / "a").touch()
    assert json.loads(run("erase", "a", "--json", stdin="y\n").stdout) == {"files": 1, "done": True}
    nothing_left = run("erase", "a", "--json")
    assert (nothing_left.exit_code, json.loads(nothing_left.output)) == (0, {"files": 0, "done": False})


def test_the_demo_names_its_extra(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastembed", None)
    result = run("demo")
    assert result.exit_code == 2
    assert "pip install '.[demo]'" in result.stderr


def test_every_action_is_distinct_and_has_help():
    actions = all_actions()
    words = [action.command.words for action in actions if action.command]
    for names in (words, [each.name for each in actions], [each.route for each in actions if each.route]):
        assert len(names) == len(set(names))
    for command in words:
        shown = CliRunner().invoke(build_cli(all_actions), [*command.split(), "--help"]).stdout
        assert "--json" in shown
        assert "--tenant-id" not in shown


def test_start_up_imports_no_server_or_store(tmp_path):
    imports = run_cli(tmp_path, "init", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in imports.splitlines()}
    assert "click" in packages
    assert not packages & {"litestar", "uvicorn", "redis", "pyreqwest", "mem0"}
