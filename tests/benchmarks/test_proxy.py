"""The benchmark must run, and must refuse to time a server that skips the job. No ratio is asserted."""

import pytest
from click.testing import CliRunner

from benchmarks.harness.compare import Target
from benchmarks.harness.load import BenchmarkError, posts
from benchmarks.harness.texts import FRESH
from benchmarks.proxy import main


def target(server, **options):
    requests = posts(f"{server.url}/x", [{"n": FRESH}], {})
    return Target("proxy", server.url, 0, requests, lambda reply: reply == [], **options)


def test_every_request_of_a_fresh_scenario_differs(scripted):
    scripted.always([])
    assert len(target(scripted).turn(4, 0).latencies) == 4
    assert len({request.json["n"] for request in scripted.requests}) == 4


@pytest.mark.parametrize(
    ("answer", "options", "message"),
    [
        ({"body": ["expired"]}, {}, "wrong reply"),
        ({"body": [], "status": 503}, {}, "answered 503"),
        ({"drop": True}, {}, "closed the connection"),
        ({"body": []}, {"entries": lambda: 0}, "wrote 0 entries for 1 replies"),
    ],
)
def test_a_server_that_skips_the_job_is_not_timed(scripted, answer, options, message):
    scripted.always(**answer)
    with pytest.raises(BenchmarkError, match=message):
        target(scripted, **options).turn(1, 0)


def test_a_quick_run_governs_and_reports():
    names = ("search/attested", "govern/fresh", "pinecone/1536-floats", "zep/attested")
    arguments = [*(f"--only={name}" for name in names), "--seconds", "0.01"]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert all(result.stdout.count(name) >= 2 for name in names)
