"""The README's programs print what it says they do, and the docs' links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.serve import MEMSIEVE, READY, environment, run_cli
from tests.support.services import free_port, wait_until

ROOT = Path(__file__).parent.parent
README = (ROOT / "README.md").read_text()
PROXIED, IN_PROCESS = re.findall(r"```python\n(.*?)```", README, re.DOTALL)


def check(program, folder):
    env = environment({"MEM0_API_KEY": "any-key"})
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=folder, env=env, capture_output=True, text=True
    )
    assert done.stdout.splitlines() == re.findall(r"^# (.*)", program, re.MULTILINE), done.stderr


def test_the_proxy(mem0, tmp_path):
    address, log = f"127.0.0.1:{free_port()}", tmp_path / "log"
    (command,) = re.findall(r"^memsieve (serve .*) https://api\.mem0\.ai$", README, re.MULTILINE)
    arguments = [*MEMSIEVE, *shlex.split(command), mem0.url, "--listen", address]
    with (
        log.open("w") as output,
        subprocess.Popen(arguments, cwd=tmp_path, env=environment(), stderr=output) as server,
    ):
        try:
            wait_until(lambda: READY in log.read_text(), "memsieve to start")
            assert "127.0.0.1:8700" in PROXIED
            check(PROXIED.replace("127.0.0.1:8700", address), tmp_path)
        finally:
            server.terminate()
    trace_id = re.findall(r'"trace_id": ?"(\w+)"', run_cli(tmp_path, "ledger", "tail", "--json").stdout)[-1]
    assert "superseded" in run_cli(tmp_path, "explain", trace_id).stdout


def test_in_process(tmp_path):
    check(IN_PROCESS, tmp_path)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
