import codecs

import pytest

from memsieve.config.load import load_settings
from memsieve.core.errors import ConfigError

KEY = "k" * 24
UPSTREAM = "upstreams:\n  m:\n    kind: mem0\n    url: http://127.0.0.1:1\n"
CLIENT = "clients:\n  app:\n    key_env: APP_KEY\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("APP_KEY", "OTHER_KEY", "STORE_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def load(tmp_path):
    def load(text, overrides=None, **options):
        (tmp_path / "memsieve.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_settings(None, overrides, **options)

    return load


def issues(load, text, **options):
    with pytest.raises(ConfigError) as caught:
        load(text, **options)
    assert caught.value.message.startswith("memsieve.yaml: ")
    return caught.value.issues


def test_no_file_gives_the_defaults_and_makes_nothing(tmp_path):
    settings = load_settings(None)
    assert (settings.listen, settings.data_dir) == ("127.0.0.1:8700", str(tmp_path / ".memsieve"))
    assert list(tmp_path.iterdir()) == []


def test_a_yml_file_is_not_overlooked(tmp_path):
    (tmp_path / "memsieve.yml").write_text("workers: 3")
    assert load_settings(None).workers == 3


@pytest.mark.parametrize("name", ["absent.yaml", "."])
def test_a_named_file_must_be_readable(tmp_path, name):
    with pytest.raises(ConfigError, match="can't read"):
        load_settings(tmp_path / name)


def test_paths_are_relative_to_the_file(tmp_path):
    (etc := tmp_path / "etc").mkdir()
    (etc / "a.yaml").write_text("policy: p.yaml\ntls: {cert_file: /c.pem, key_file: k.pem}")
    settings = load_settings(etc.relative_to(tmp_path) / "a.yaml")
    assert (settings.data_dir, settings.policy) == (str(etc / ".memsieve"), str(etc / "p.yaml"))
    assert (settings.tls.cert_file, settings.tls.key_file) == ("/c.pem", str(etc / "k.pem"))


def test_overrides_are_laid_over_the_file(load):
    settings = load(f"workers: 2\n{UPSTREAM}", {"workers": 4, "upstreams": {"m": {"enforcement": "shadow"}}})
    upstream = settings.upstreams["m"]
    assert (settings.workers, upstream.enforcement, upstream.url) == (4, "shadow", "http://127.0.0.1:1")


def test_a_mistake_in_a_flag_is_not_blamed_on_the_file(load):
    with pytest.raises(ConfigError, match=r"^listen: must be HOST:PORT"):
        load("listen: 127.0.0.1:1", {"listen": "here"})


def test_a_file_saved_on_windows_reads_the_same(load):
    assert load(codecs.BOM_UTF8 + UPSTREAM.replace("\n", "\r\n").encode()) == load(UPSTREAM)


def test_every_mistake_is_at_its_line(load):
    found = issues(
        load, f"listen: 0.0.0.0:1\nworker: 2\n{UPSTREAM}    enforcement: shadw\nlimits: {{nesting: 0}}"
    )
    assert [(issue.line, issue.path, issue.hint) for issue in found[:3]] == [
        (1, "listen", "add `clients`, or listen on 127.0.0.1"),
        (2, "worker", "did you mean `workers`?"),
        (7, "upstreams.m.enforcement", "did you mean `shadow`?"),
    ]
    assert [issue.line for issue in found[3:]] == [8]


def test_a_misspelt_setting_is_not_reported_as_missing_too(load):
    found = issues(load, "listen: 0.0.0.0:1\nclient: {app: {key_env: APP_KEY}}")
    assert [issue.path for issue in found] == ["client"]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("listen: 0.0.0.0:8700", 1, "beyond loopback"),
        ("listen: '[::]:8700'", 1, "beyond loopback"),
        ("listen: 127.0.0.1.example.com:8700", 1, "beyond loopback"),
        ("listen: 8700", 1, "HOST:PORT"),
        ("listen: localhost", 1, "HOST:PORT"),
        ("listen: localhost:70000", 1, "HOST:PORT"),
        ("redis_url: 127.0.0.1:6379", 1, "not a Redis URL"),
        ("redis_sentinel: {master: m}", 1, "required by the other Redis settings"),
        ("redis_url: redis://h\nredis_password_env: hunter2!", 2, "name of an environment variable"),
        ("data_dir: ''", 1, "not a path"),
        ("- listen", 1, "expected an object"),
        (UPSTREAM.replace("http://", ""), 4, "not an http or https URL"),
        (UPSTREAM.replace(":1", ":port"), 4, "not an http or https URL"),
        (UPSTREAM.replace("//", "//me:hunter2@"), 4, "no user, password"),
        (UPSTREAM + "    api_key_env: m0-hunter2", 5, "name of an environment variable"),
        (UPSTREAM + "    allow_routes:\n    - GET /v1/a/{id}/\n    - /v1/b", 7, "a method and a path"),
        (UPSTREAM + "    allow_routes: [GET /v1/*]", 5, "a method and a path"),
        (UPSTREAM + "    tenants: []", 5, "must not be empty"),
        (UPSTREAM + "    tenants: [acme]", 5, "no client's tenant"),
        (CLIENT + UPSTREAM.replace("http://127.0.0.1:1", "https://api.mem0.ai"), 5, "never forwarded"),
        (CLIENT + "  b: {key_env: OTHER_KEY, tenant: acme}\n" + UPSTREAM, 6, "several tenants"),
        (CLIENT + "    max_trust: known\n    default_labels: {source_trust: trusted}", 5, "above"),
        (CLIENT + "    user:", 4, "blank"),
        (CLIENT + "    user: ''", 4, "blank"),
        (CLIENT.replace("app", "operator"), 2, "built-in client"),
    ],
)
def test_a_mistake_is_named(load, text, line, words):
    (issue,) = issues(load, text)
    assert issue.line == line
    assert words in issue.message
    assert "hunter2" not in repr(issue)


@pytest.mark.parametrize("listen", ["localhost:1", "127.0.0.2:1", "'[::1]:1'"])
def test_loopback_needs_no_clients(load, listen):
    assert load(f"listen: {listen}").listen == listen.strip("'")


@pytest.mark.parametrize(
    ("env", "line", "words"),
    [
        ({"APP_KEY": None}, 3, "APP_KEY is missing or empty"),
        ({"STORE_KEY": " "}, 9, "STORE_KEY is missing or empty"),
        ({"APP_KEY": "short"}, 3, "at least 16"),
        ({"APP_KEY": f"{KEY}\n{KEY}"}, 3, "header"),
        ({"OTHER_KEY": f"{KEY}\n"}, 4, "same key as client `app`"),
        ({"STORE_KEY": KEY}, 3, "same key as upstream `m`"),
    ],
)
def test_keys_are_checked_only_for_serving(load, monkeypatch, env, line, words):
    text = f"{CLIENT}  b: {{key_env: OTHER_KEY}}\n{UPSTREAM}    api_key_env: STORE_KEY"
    for name, value in {"APP_KEY": KEY, "OTHER_KEY": "o" * 24, "STORE_KEY": "s", **env}.items():
        if value is not None:
            monkeypatch.setenv(name, value)
    assert list(load(text).clients) == ["app", "b"]
    (issue,) = issues(load, text, serving=True)
    assert issue.line == line
    assert words in issue.message
    assert KEY not in repr(issue)
