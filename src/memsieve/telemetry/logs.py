"""The server's log, as text or as one JSON object a line. Neither holds memory text or a key."""

import json
import logging
import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote

import msgspec

from memsieve.bugs import DEBUG_ENV, describe_bug
from memsieve.config.clients import read_key
from memsieve.config.environment import key_variables
from memsieve.config.settings import Settings
from memsieve.core.errors import MemsieveError
from memsieve.keys import OPERATOR_KEY_ENV, SECRET_ENV
from memsieve.telemetry.visits import current_traceparent

_HIDDEN = "[hidden]"
# Hiding a password such as `redis` wherever it occurs would give it away.
_SHORTEST_HIDDEN = 8
# Where a library's message may go on to quote a value, as asyncio's do.
_QUOTING = re.compile(r"""[\n(<\[{'"].*""", re.DOTALL)
_URL_PASSWORD = re.compile(r"(?:://[^/@:]*:([^/]+)@|[?&]password=([^&]+))")


def start_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(SafeFormatter(settings))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("memsieve").setLevel(logging.INFO)
    # Its warnings are of callers' mistakes, which the caller is told of.
    logging.getLogger("uvicorn.error").setLevel(logging.ERROR)


class SafeFormatter(logging.Formatter):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._as_json = settings.log_format == "json"
        keys = {key for key in _keys(settings) if len(key) >= _SHORTEST_HIDDEN}
        self._keys = sorted(keys, key=len, reverse=True)

    def format(self, record: logging.LogRecord) -> str:
        message = _message(record)
        if record.exc_info and isinstance(error := record.exc_info[1], Exception):
            message = f"{message}: {_safe(error)}"
        for key in self._keys:
            message = message.replace(key, _HIDDEN)
        if not self._as_json:
            return f"{self.formatTime(record)} {record.levelname} {message}"
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": message,
        }
        if traceparent := current_traceparent():
            line["traceparent"] = traceparent
        # Unlike msgspec, this escapes everything beyond ASCII, lone surrogates too.
        return json.dumps(line)


def _message(record: logging.LogRecord) -> str:
    if os.environ.get(DEBUG_ENV):
        return record.getMessage()
    if record.name.partition(".")[0] != "memsieve":
        return _QUOTING.sub("", str(record.msg)).strip()
    if record.args and isinstance(record.args, tuple):
        return str(record.msg) % tuple(map(_safe, record.args))
    return record.getMessage()


def _safe(value: Any) -> Any:
    """Only memsieve's own errors are known to quote no memory."""
    if isinstance(value, Exception) and not isinstance(value, MemsieveError):
        return describe_bug(value)
    return value


def _keys(settings: Settings) -> Iterator[str]:
    yield from map(read_key, (SECRET_ENV, OPERATOR_KEY_ENV, *key_variables([msgspec.to_builtins(settings)])))
    for url in (settings.redis_url or "", *(upstream.url for upstream in settings.upstreams.values())):
        for match in _URL_PASSWORD.finditer(url):
            password = match[1] or match[2]
            yield from (password, unquote(password))
