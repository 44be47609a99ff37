"""No engine builds or runs these here. Compose itself reads the file, and memsieve its config."""

import json
import re
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from memsieve.config.load import load_settings
from memsieve.policy_file import PolicyFile
from tests.support.container import DOCKERFILE
from tests.support.kubernetes import CHART, DEPLOY, RefusedError, run_tool
from tests.support.services import find_program

ROOT = DEPLOY.parent
NAMES = ("MEMSIEVE_SECRET", "MEMSIEVE_OPERATOR_KEY", "APP_KEY", "POSTGRES_PASSWORD")
KEYS = {name: name.lower() * 5 for name in NAMES}


def compose(folder, env):
    program = find_program("docker-compose", "docker-compose")
    (folder / "empty.env").touch()
    files = ("--file", DEPLOY / "compose/compose.yaml", "--env-file", "empty.env")
    return json.loads(run_tool(folder, program, *files, "config", "--format", "json", env=env))["services"]


def test_the_compose_file_and_its_config_fit_together(tmp_path, monkeypatch):
    services = compose(tmp_path, KEYS)
    memsieve = services["memsieve"]
    for name, value in memsieve["environment"].items():
        monkeypatch.setenv(name, value)
    (mount,) = memsieve["volumes"]
    assert f"WORKDIR {mount['target']}\n" in DOCKERFILE
    settings = load_settings(Path(mount["source"], "memsieve.yaml"), serving=True)
    assert PolicyFile(settings.policy).load().warnings == ()
    database = settings.upstreams["documents"]
    assert {urlsplit(url).hostname for url in (settings.redis_url, database.url)} == {*memsieve["depends_on"]}
    published = {name: service["ports"] for name, service in services.items() if "ports" in service}
    assert [(port["host_ip"], f"0.0.0.0:{port['target']}") for port in published.pop("memsieve")] == [
        ("127.0.0.1", settings.listen),
        ("127.0.0.1", database.listen),
    ]
    assert published == {}
    assert Path(memsieve["build"]["context"], memsieve["build"]["dockerfile"]) == DEPLOY / "Dockerfile"


def test_compose_has_no_default_key(tmp_path):
    with pytest.raises(RefusedError, match="MEMSIEVE_SECRET"):
        compose(tmp_path, {**KEYS, "MEMSIEVE_SECRET": ""})


def test_the_build_is_given_what_it_copies_and_ends_as_the_charts_user():
    copied = {name for line in re.findall(r"(?m)^COPY (?!--)(.*) \S+$", DOCKERFILE) for name in line.split()}
    assert copied == set(re.findall(r"(?m)^!(.*)", (DEPLOY / "Dockerfile.dockerignore").read_text()))
    assert [name for name in copied if not (ROOT / name).exists()] == []
    (user,) = re.findall(r"(?m)^USER (\d+)", DOCKERFILE)
    assert f"runAsUser: {user}\n" in (CHART / "templates/_pod.tpl").read_text()


def test_the_chart_and_the_examples_have_the_packages_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    (image,) = yaml.safe_load((DEPLOY / "kustomize/example-app/kustomization.yaml").read_text())["images"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == image["newTag"] == version
