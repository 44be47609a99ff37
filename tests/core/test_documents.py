from typing import Any, Literal

import pytest
from msgspec import Struct

from memsieve.config.settings import Settings
from memsieve.core.documents import MOST_ISSUES, convert, parse_yaml
from memsieve.core.errors import CallerError, ConfigError

CONFIG = """\
workers: 2
clients:
  no: {key_env: KEY, user: 1.10, team: 012, max_trust: Trusted}
upstreams:
  memories: {kind: MEM0, url: http://127.0.0.1:1, shared: yes}
limits:
  candidates: 20_000
retention:
"""


class Row(Struct, forbid_unknown_fields=True):
    text: str
    mode: Literal["strict", "standard"] = "strict"
    metadata: dict[str, Any] = {}


class Request(Struct, forbid_unknown_fields=True):
    rows: list[Row]


def issues_of(call, error_class=ConfigError):
    with pytest.raises(error_class) as caught:
        call()
    return caught.value.issues


@pytest.mark.parametrize(
    "data",
    [CONFIG, CONFIG.replace("\n", "\r\n").encode("utf-8-sig"), CONFIG.encode("utf-16"), "\ufeff" + CONFIG],
)
def test_a_file_is_read_as_its_writer_meant(data):
    settings = convert(parse_yaml(data), Settings, ConfigError)
    client = settings.clients["no"]
    assert (client.user, client.team, client.max_trust) == ("1.10", "012", "trusted")
    assert settings.upstreams["memories"].shared is True
    assert (settings.workers, settings.limits.candidates) == (2, 20_000)


def test_plain_scalars_keep_their_value():
    document = parse_yaml("[no, on, 012, 12:30, 2026-01-02, 0x1F, 12e45678, 1.5, -3, True, ~, '7', !!str 8]")
    assert document.value == [
        "no", "on", "012", "12:30", "2026-01-02", "0x1F", "12e45678", 1.5, -3, True, None, "7", "8",
    ]  # fmt: skip


def test_an_empty_file_gives_the_defaults():
    assert convert(parse_yaml(b"# nothing\n"), Settings, ConfigError) == Settings()


def test_every_mistake_is_named_at_its_line():
    text = "wokers: 2\nlimits:\n  nesting: 0\nclients:\n  a b:\n    max_trust: trustd\n"
    text += "listen: [1]\nworkers: 012\n"
    issues = issues_of(lambda: convert(parse_yaml(text), Settings, ConfigError))
    assert [(issue.line, issue.path) for issue in issues] == [
        (1, "wokers"),
        (3, "limits.nesting"),
        (5, "clients.a b"),
        (5, "clients.a b.key_env"),
        (6, "clients.a b.max_trust"),
        (7, "listen"),
        (8, "workers"),
    ]
    assert issues[0].hint == "did you mean `workers`?"
    assert issues[4].hint == "did you mean `trusted`?"


def test_anchors_and_merges():
    assert parse_yaml("a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}").value["b"] == {"x": 1, "y": 3}


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
STAIRS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(100))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("a: 1\nb: 2\na: 3", "twice; the first is on line 1"),
        ("a:\n\tb: 1", "not valid YAML"),
        ("a: 1\n---\nb: 2", "second document"),
        ("a: !!python/name:os.getcwd x", "tags"),
        ("a: &a [*a]", "alias"),
        ("[" * 100_000, "nest"),
        (STAIRS, "nested"),
        (LAUGHS, "aliases expanded"),
        ("#" * (5 << 20), "larger than"),
        ("a: caf\xe9".encode("latin-1"), "UTF-8"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_unreadable_files_name_the_cause(data, cause):
    assert cause in issues_of(lambda: parse_yaml(data))[0].message


def test_a_request_is_forgiven_letter_case_and_null_sections_but_not_types():
    request = convert({"rows": [{"text": "a", "mode": "STANDARD", "metadata": None}]}, Request, CallerError)
    assert request == Request([Row("a", "standard")])
    assert issues_of(lambda: convert({"rows": [{"text": 1}]}, Request, CallerError), CallerError)


def test_a_requests_values_are_never_quoted():
    value = {"rows": [{"text": ["hunter2"], "mode": "hunter2", "metadata": "hunter2", "txet": "hunter2"}]}
    issues = issues_of(lambda: convert(value, Request, CallerError), CallerError)
    assert [issue.path for issue in issues] == [f"rows[0].{key}" for key in value["rows"][0]]
    assert "hunter2" not in repr(issues)


def test_the_list_of_mistakes_is_bounded():
    issues = issues_of(lambda: convert({"rows": [{}] * 20_000}, Request, CallerError), CallerError)
    assert len(issues) == MOST_ISSUES
