"""docs/getting-started.md, block by block. Only the two addresses are replaced."""

import re
import shlex
from pathlib import Path

import yaml

from tests.support.serve import Server, run_cli

PAGE = Path(__file__).parents[3] / "docs" / "getting-started.md"
USERS = ["alice", "bob", "carol", "dan"]
KEY = "the-stores-own-key-0123456789"


def fill(mem0):
    good = []
    for number in range(1000):
        metadata = {
            0: {"good_until": "2025-06-30"},
            1: {"replaced_by": f"note-{number + 2}"},
            2: {"url": f"https://example.com/{number}"},
            3: {"good_until": "2999-01-01"},
            4: {"topic": "shipping", "replaced_by": None, "url": None},
        }.get(number % 10)
        text = f"Order {number} ships to depot {number % 37}"
        mem0.plant(text, USERS[number // 250], metadata=metadata)
        if number % 10 > 2:
            good.append(text)
    return sorted(good)


def everything(client):
    found = (client.search("order", filters={"user_id": user}, top_k=1000)["results"] for user in USERS)
    return sorted(row["memory"] for rows in found for row in rows)


def test_the_page_delivers_the_700_and_none_of_the_300(mem0, tmp_path, monkeypatch):
    good, mem0.api_key = fill(mem0), KEY
    monkeypatch.setenv("MEM0_API_KEY", KEY)
    server, application, output = Server(tmp_path), {}, ""
    listen = server.config["listen"]
    try:
        for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(), re.DOTALL):
            block = block.replace("https://api.mem0.ai", mem0.url).replace("127.0.0.1:8700", listen)
            if language == "yaml":
                file = tmp_path / block.splitlines()[0].removeprefix("# ")
                before = {**yaml.safe_load(file.read_text()), "listen": listen} if file.exists() else {}
                file.write_text(yaml.safe_dump(before | yaml.safe_load(block)))
            elif language == "python":
                assert listen in block
                exec(block, application)
                assert len(application["results"]) == 10
                assert everything(application["client"]) == everything(mem0.client())
            elif language == "text":
                assert [line for line in block.splitlines() if line not in output] == [], output
            else:
                for line in block.splitlines():
                    output = run(server, shlex.split(line))
        assert everything(application["client"]) == good
        assert len(good) == 700
    finally:
        if server.process:
            server.stop()


def run(server, words):
    assert words[0] == "memsieve"
    if words[1:] == ["serve"]:
        server.config = yaml.safe_load(server.config_file.read_text())
        (server.restart if server.process else server.start)()
        return server.log
    done = run_cli(server.folder, *words[1:], stdin="y\n")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr
