import os

import pytest
from msgspec import structs

from memsieve.config.load import load_settings
from memsieve.config.settings import Limits, Retention, Settings
from memsieve.core.errors import ConfigError

FILE = """\
workers: 2
limits: {nesting: 9}
clients:
  My-App: &app {key_env: MEMSIEVE_REDIS_PASSWORD}
  twin: *app
upstreams:
  memories: {kind: mem0, url: "http://127.0.0.1:1"}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("MEMSIEVE_")]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "etc").mkdir()

    def load(file=FILE, flags=None, **variables):
        (tmp_path / "etc/memsieve.yaml").write_text(file)
        for name, value in variables.items():
            monkeypatch.setenv(f"MEMSIEVE_{name}", value)
        return load_settings(tmp_path / "etc/memsieve.yaml", flags)

    return load


def test_variables_lie_over_the_file_and_under_the_flags(load):
    settings = load(flags={"workers": 4}, WORKERS="3", LIMITS__IN_FLIGHT="1_000", LOG_FORMAT="JSON\r\n")
    assert (settings.workers, settings.log_format) == (4, "json")
    assert (settings.limits.in_flight, settings.limits.nesting) == (1000, 9)


def test_variables_are_enough_without_a_file(load):
    settings = load(
        "",
        LISTEN="[::]:1",
        REDIS_URL="redis://:a#b@127.0.0.1:1/0",
        REDIS_NODES="a:1, b:2",
        REDIS_SENTINEL__MASTER="007",
        REDIS_REPLICAS="0",
        CLIENTS="{the-app: {key_env: KEY, user: 1.10}}",
        CLIENTS__THE_APP__PERMISSIONS="[read]",
        CLIENTS__THE_APP__DEFAULT_LABELS__SOURCE_TRUST="Trusted",
        UPSTREAMS__NEW_ONE__KIND="mem0",
        UPSTREAMS__NEW_ONE__URL="http://127.0.0.1:1",
        UPSTREAMS__NEW_ONE__SHARED="yes",
        UPSTREAMS__NEW_ONE__FIELDS__TEXT="null",
        UPSTREAMS__NEW_ONE__ALLOW_ROUTES="GET /v1/things/{id}/",
    )
    client, upstream = settings.clients["the-app"], settings.upstreams["new_one"]
    assert (settings.listen, settings.redis_url) == ("[::]:1", "redis://:a#b@127.0.0.1:1/0")
    assert settings.redis_nodes == ("a:1", "b:2")
    assert (settings.redis_sentinel.master, settings.redis_replicas) == ("007", 0)
    assert (client.user, client.permissions) == ("1.10", {"read"})
    assert client.default_labels.source_trust == "trusted"
    assert (upstream.shared, upstream.fields.text) == (True, "null")
    assert upstream.allow_routes == ("GET /v1/things/{id}/",)


@pytest.mark.parametrize(("name", "section"), [("limits", Limits), ("retention", Retention)])
def test_every_number_can_be_set(load, name, section):
    settings = load(**{f"{name}__{field.name}".upper(): "77" for field in structs.fields(section)})
    assert set(structs.astuple(getattr(settings, name))) == {77}


@pytest.mark.parametrize("name", [field.name.upper() for field in structs.fields(Settings)])
def test_an_empty_variable_never_means_the_default(load, name):
    with pytest.raises(ConfigError, match=f"MEMSIEVE_{name}: is empty"):
        load(**{name: " "})


def test_a_variable_finds_the_name_in_the_file_and_changes_no_other(load):
    clients = load(CLIENTS__MY_APP__USER="42").clients
    assert {name: client.user for name, client in clients.items()} == {"My-App": "42", "twin": None}


def test_a_path_is_relative_to_the_working_folder(load, tmp_path):
    assert load(POLICY="rules.yaml").policy == str(tmp_path / "rules.yaml")


def test_what_others_set_with_the_prefix_is_ignored(load):
    expected = load()
    names = ["PORT", "SERVICE_HOST", "PORT_8700_TCP_ADDR", "REDIS_PORT", "REDIS_SERVICE_PORT_TCP_REDIS"]
    names += ["A__B_PORT", "URL", "API_KEY", "SECRET", "OPERATOR_KEY", "DEBUG", "REDIS_PASSWORD"]
    assert load(**dict.fromkeys(names, "tcp://10.0.0.1:8700")) == expected


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("REDIS_ULR", "hunter2", "is no setting; did you mean `redis_url`?"),
        ("LIMITS_IN_FLIGHT", "1", "is no setting"),
        ("UPSTREAMS_MEMORIES_URL", "hunter2", "is no setting"),
        ("LIMITS__INFLIGHT", "1", "did you mean `in_flight`?"),
        ("WORKERS__MOST", "1", "`workers` has no settings inside it"),
        ("WORKERS", "hunter2", "workers: expected a whole number"),
        ("LIMITS__NESTING", "0", "limits.nesting: must be at least 1"),
        ("REDIS_URL", "hunter2", "is not a Redis URL"),
        ("MONITORING_LISTEN", "8701", "must be HOST:PORT"),
        ("CLIENTS", "{app: [", "not valid YAML"),
        ("CLIENTS__MY_APP__MAX_TRUST", "hunter2", "unknown value"),
    ],
)
def test_a_mistake_names_its_variable_and_not_its_value(load, name, value, said):
    with pytest.raises(ConfigError) as caught:
        load(**{name: value})
    message = caught.value.message
    assert said in message
    assert f"MEMSIEVE_{name}" in message
    assert "hunter2" not in message


def test_a_mistake_in_the_file_keeps_its_line(load):
    with pytest.raises(ConfigError, match=r"line 2: limits\.nesting: must be at least 1$"):
        load(FILE.replace("9", "0"), LIMITS__IN_FLIGHT="5")


def test_a_name_that_fits_two_clients_is_refused(load):
    with pytest.raises(ConfigError, match=r"could mean My-App or my\.app"):
        load(FILE.replace("twin", "my.app"), CLIENTS__MY_APP__USER="u")
