import asyncio
import json
import logging
from contextvars import copy_context

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memsieve.config.settings import ClientSettings, Settings
from memsieve.core.errors import StoreError
from memsieve.telemetry.logs import SafeFormatter
from memsieve.telemetry.visits import VISIT, Visit

MEMORY = "Alice takes insulin"
JSON = SafeFormatter(Settings(log_format="json"))


def record(message, *args, name="memsieve.x", error=None):
    exc_info = error and (type(error), error, error.__traceback__)
    return logging.LogRecord(name, logging.WARNING, "", 0, message, args, exc_info)


@given(st.text(st.characters()) | st.just("a\nb\u2028\x1b[2J\ud800"))
def test_any_message_is_one_line_of_json(text):
    line = JSON.format(record("%s", text))
    assert line.isascii()
    assert len(line.splitlines()) == 1
    assert json.loads(line)["message"] == text


def test_a_line_in_a_request_has_its_traceparent():
    def inside():
        VISIT.set(Visit("00-trace"))
        return json.loads(JSON.format(record("%s", StoreError("Redis is down"))))

    line = copy_context().run(inside)
    assert line.pop("time").endswith("+00:00")
    assert isinstance(line.pop("pid"), int)
    assert line == {
        "level": "warning",
        "logger": "memsieve.x",
        "message": "Redis is down",
        "traceparent": "00-trace",
    }


@pytest.mark.parametrize("log_format", ["text", "json"])
async def test_no_exception_or_library_quotes_a_memory(log_format, caplog, monkeypatch):
    def fail(text):
        raise ValueError(text)

    asyncio.get_running_loop().call_soon(fail, MEMORY)
    await asyncio.sleep(0)
    (from_asyncio,) = caplog.records
    ours = record("upkeep waits: %s", ValueError(MEMORY), error=ValueError(MEMORY))
    formatter = SafeFormatter(Settings(log_format=log_format))
    for one in (from_asyncio, ours, record("got %s", MEMORY, name="library", error=ValueError(MEMORY))):
        monkeypatch.delenv("MEMSIEVE_DEBUG", raising=False)
        assert MEMORY not in formatter.format(one)
        assert "ValueError" in formatter.format(one)
        monkeypatch.setenv("MEMSIEVE_DEBUG", "1")
        assert MEMORY in formatter.format(one)


def test_keys_are_hidden(monkeypatch):
    monkeypatch.setenv("APP_KEY", "the-clients-key\n")
    monkeypatch.setenv("MEMSIEVE_SECRET", "the-secret-itself")
    settings = Settings(
        redis_url="redis://:pass%20word-1@127.0.0.1:1", clients={"app": ClientSettings("APP_KEY")}
    )
    line = SafeFormatter(settings).format(record("the-clients-key, the-secret-itself, %s", "pass word-1"))
    assert line.endswith(" WARNING [hidden], [hidden], [hidden]")
