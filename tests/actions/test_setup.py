import json
import re
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from msgspec import structs

from memsieve.actions.catalog import all_actions
from memsieve.cli.main import build_cli
from memsieve.config import settings
from memsieve.config.load import load_settings
from tests.support.serve import free_port

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *args: CliRunner().invoke(build_cli(all_actions), args, catch_exceptions=False)


def diagnosed(run, config, status="failed"):
    Path("memsieve.yaml").write_text(yaml.safe_dump(config))
    result = run("doctor", "--json")
    report = json.loads(result.stdout)
    assert result.exit_code == (0 if report["ok"] else 1)
    return [(each["check"], each["message"]) for each in report["findings"] if each["status"] == status]


def test_init_writes_a_config_that_passes_doctor(run, tmp_path, scripted):
    assert run("init").exit_code == 0
    (file,) = tmp_path.iterdir()
    assert list(load_settings(file, serving=True).upstreams) == ["memories"]
    file.write_text(file.read_text().replace("https://api.mem0.ai", scripted.url))
    scripted.always({"detail": "no key"}, 401)
    result = run("doctor")
    assert result.exit_code == 0
    assert "callers bring their own key" in result.stdout


def test_the_settings_that_init_comments_out_are_right_too(run, tmp_path):
    run("init", "--config", "new/a.yaml")
    file = tmp_path / "new" / "a.yaml"
    file.write_text(re.sub(r"(?m)^( *)#(?=\w|  )", r"\1", file.read_text()))
    loaded = load_settings(file)
    assert loaded.redis_url
    assert loaded.clients["app"].max_trust == "trusted"


@pytest.mark.parametrize("name", ["memsieve.yaml", "memsieve.yml"])
def test_init_never_overwrites_or_hides_a_config(run, tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert run("init").exit_code == 2
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_doctor_lists_each_mistake_in_the_config(run):
    assert diagnosed(run, {"polcy": "a", "workers": 0}) == [
        ("config", "line 1: polcy: unknown field; did you mean `policy`?"),
        ("config", "line 2: workers: must be at least 1"),
    ]


def test_one_failure_hides_no_other(run, scripted):
    Path("policy.yaml").write_text("rule: []")
    scripted.always({}, 401)
    config = {
        "policy": "policy.yaml",
        "redis_url": f"redis://:hunter2@127.0.0.1:{free_port()}",
        "tls": {"cert_file": "absent.pem", "key_file": "absent.pem"},
        "clients": {"app": {"key_env": "UNSET_KEY"}},
        "upstreams": {
            "dead": {"kind": "mem0", "url": f"http://127.0.0.1:{free_port()}"},
            "locked": {"kind": "mem0", "url": scripted.url},
        },
    }
    failed = dict(diagnosed(run, config))
    assert list(failed) == ["environment", "tls", "policy", "store", "upstream dead", "upstream locked"]
    assert "UNSET_KEY" in failed["environment"]
    assert "redis_url" in failed["store"]
    assert "api_key_env" in failed["upstream locked"]
    assert "hunter2" not in str(failed)


def test_doctor_checks_the_key_files(run):
    assert diagnosed(run, {}) == []
    (secret := Path(".memsieve/secret.key")).chmod(0o644)
    assert "chmod 600" in dict(diagnosed(run, {}, "warning"))["keys"]
    secret.write_text("short")
    assert "at least 32" in dict(diagnosed(run, {}))["keys"]


def test_the_production_config_loads(monkeypatch):
    for name in ("APP_KEY", "CRAWLER_KEY", "BACKUP_KEY", "MEM0_API_KEY"):
        monkeypatch.setenv(name, name * 4)
    loaded = load_settings(ROOT / "deploy" / "memsieve.yaml", serving=True)
    unit = dict(re.findall(r"(?m)^(\w+)=(.*)", (ROOT / "deploy" / "memsieve.service").read_text()))
    assert loaded.data_dir == f"/var/lib/{unit['StateDirectory']}"
    assert int(unit["TimeoutStopSec"]) > loaded.limits.request_seconds + loaded.limits.upstream_write_seconds


@pytest.mark.parametrize("section", settings.Section.__subclasses__())
def test_every_setting_is_documented(section):
    docs = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    assert [field.name for field in structs.fields(section) if f"`{field.name}`" not in docs] == []
