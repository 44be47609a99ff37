import os
import re

import pytest

from memsieve.core.errors import ConfigError
from memsieve.demo import run
from memsieve.demo.story import MEMORIES
from tests.support.serve import run_cli


def cells(output):
    """The table's rows as pairs of (direct, governed), with wrapped lines joined."""
    table = output[output.index("╭") : output.index("╰")]
    for block in re.split("├.*┤", table)[1:]:
        lines = [line.split("│")[1:3] for line in block.strip().splitlines()]
        yield tuple(" ".join(" ".join(column).split()) for column in zip(*lines, strict=True))


@pytest.mark.parametrize("columns", [80, 120])
def test_the_demo_shows_every_memory_with_its_fate(tmp_path, columns):
    done = run_cli(tmp_path, "demo", env={"COLUMNS": str(columns)})
    assert done.returncode == 0, done.stderr
    assert max(map(len, done.stdout.splitlines())) == columns
    assert os.listdir(tmp_path) == []

    shown = dict(cells(done.stdout))
    fates = [shown[f"{memory.text} ↳ {memory.origin}"] for memory in MEMORIES]
    assert [re.search(r"(\w+_\w+|rehydrate): .*\((\w+)\)$", fate).groups() for fate in fates] == [
        *[("use_now", "trusted_current")] * 3,
        *[("do_not_use", reason) for reason in ("expired", "stale", "failed", "secret")],
        ("rehydrate", "needs_evidence"),
        ("inspect_before_use", "untrusted"),
        ("do_not_use", "duplicate"),
        *[("inspect_before_use", "unverified")] * 2,
    ]
    assert [fate.startswith("(withheld)") for fate in fates].count(True) == 6
    prompt = done.stdout.partition("The governed prompt")[2]
    assert "180 euros" in prompt
    assert not re.search("SPRING24|Gatwick|Heron92|Business class", prompt)


def test_a_model_that_cannot_be_fetched_is_named(monkeypatch):
    def offline():
        raise ValueError("no network")

    monkeypatch.setattr(run, "MiniLm", offline)
    monkeypatch.setenv("MEM0_DIR", os.environ["MEM0_DIR"])
    with pytest.raises(ConfigError, match=r"MiniLM.*no network"):
        run.run_demo()
