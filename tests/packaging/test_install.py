"""A wheel and a git URL, installed outside the checkout. This needs the package index, or uv's cache."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.serve import environment, serve
from tests.support.services import install

ROOT = Path(__file__).parents[2]
OLDEST, NEWEST = "3.11", "3.13"
WITHOUT_EXTRAS = """
import importlib.util, pathlib, sys, memsieve
home = pathlib.Path(memsieve.__file__).parent
assert home.is_relative_to(sys.prefix) and (home / "py.typed").exists()
assert not any(map(importlib.util.find_spec, ["mem0", "langchain_core", "pinecone", "zep_cloud"]))
for use in (lambda: __import__("memsieve.langchain"), lambda: memsieve.GovernedMemory.from_config({})):
    try:
        use()
    except ImportError as error:
        print(error)
"""


def run(*command, cwd):
    env = environment({"UV_PYTHON_DOWNLOADS": "never", "LANGSMITH_TRACING_V2": "false", "PYTHONPATH": ""})
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def find_python(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for wanted in (*pyenv.glob(f"versions/{version}.*/bin/python"), version):
        command = [
            find_uv_bin(),
            "python",
            "find",
            "--system",
            "--no-python-downloads",
            "--no-project",
            wanted,
        ]
        if found := subprocess.run(command, capture_output=True, text=True).stdout.strip():
            return found
    return str(install(f"python-{version}", f"python={version}") / "bin" / "python")


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Made from the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for step in (("init",), ("add", "."), ("commit", "--message", "Everything")):
        run(*git, *step, cwd=folder)
    run(find_uv_bin(), "build", cwd=folder)
    (wheel,) = folder.glob("dist/*.whl")
    return {"wheel": wheel.as_uri(), "git": f"git+{folder.as_uri()}"}


@pytest.mark.timeout(600)
@pytest.mark.parametrize("version", [OLDEST, NEWEST])
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_clean_install_does_the_main_job(sources, source, version, tmp_path, mem0, example, monkeypatch):
    # Most of the time goes on compiling, so the environments are made in one place and share their bytecode.
    place = tmp_path.parent / "installed"
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path.parent / "bytecode"))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    uv, python = find_uv_bin(), place / "bin/python"
    run(uv, "venv", "--clear", "--no-project", "--python", find_python(version), place, cwd=tmp_path)

    def install_and_govern(extras):
        wanted = f"memsieve{extras} @ {sources[source]}"
        run(uv, "pip", "install", "--python", python, "-c", ROOT / "constraints.txt", wanted, cwd=tmp_path)
        mem0.reset()
        config = {"upstreams": {"memories": {"kind": "mem0", "url": mem0.url}}}
        with serve(tmp_path / f"served{extras}", config, program=[python.with_name("memsieve")]) as server:
            found = example("mem0_app.py", f"{server.url}/proxy/memories")
        assert found.splitlines() == [
            "Orders ship to depot 4",
            "[unverified] The buyer may be moving to Leeds",
        ]

    def check(program):
        printed = run(python, ROOT / "examples" / program, cwd=tmp_path)
        assert "Orders ship to depot 4" in printed
        assert "is free" not in printed

    install_and_govern("")
    check("library_app.py")
    assert run(python, "-c", WITHOUT_EXTRAS, cwd=tmp_path).splitlines() == [
        "langchain_core is not installed; it comes with memsieve's extra `langchain`",
        "mem0 is not installed; it comes with memsieve's extra `mem0`",
    ]
    install_and_govern("[all]")
    check("langchain_app.py")
    shutil.rmtree(place)
