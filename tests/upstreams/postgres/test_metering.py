import ssl
from collections import Counter
from contextlib import suppress

import httpx
import psycopg
from prometheus_client.parser import text_string_to_metric_families


def scrape(stack):
    trusting = ssl.create_default_context(cafile=stack.postgres.root_certificate)
    found = Counter()
    for family in text_string_to_metric_families(
        httpx.get(f"{stack.server.url}/metrics", verify=trusting).text
    ):
        for name, labels, value, *_ in family.samples:
            if labels.pop("route", None) == "postgres:docs" or labels.pop("upstream", None) == "docs":
                found[name.removeprefix("memsieve_"), *sorted(labels.values())] = value
    return found


def test_requests_and_the_databases_health_are_counted(app, direct, stack):
    before = scrape(stack)
    for sql in ("SELECT 1", "SELECT content FROM memories", "SELECT 1 / 0", "TABLE memories"):
        with suppress(psycopg.Error):
            app.execute(sql)
    after = scrape(stack)
    wanted = {
        ("requests_total", "", "200"): 2,
        ("requests_total", "", "400"): 1,
        ("requests_total", "403", "forbidden"): 1,
        ("added_latency_seconds_count",): 1,
        ("upstream_calls_total", "ok"): 3,
        ("upstream_calls_total", "refused"): 1,
        ("upstream_latency_seconds_count",): 4,
    }
    assert {key: after[key] - before[key] for key in wanted} == wanted
    assert after["upstream_up",] == 1
    with suppress(psycopg.OperationalError):
        app.execute("SELECT pg_terminate_backend(pg_backend_pid())")
    assert scrape(stack)["upstream_up",] == 0
    stack.connect()
    assert scrape(stack)["upstream_up",] == 1
