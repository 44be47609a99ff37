import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    """Runs a program from `examples/` in this process, which has the SDKs loaded, and gives its output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MEM0_API_KEY", "any")
    monkeypatch.setenv("LANGSMITH_TRACING_V2", "false")

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        capsys.readouterr()
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run
