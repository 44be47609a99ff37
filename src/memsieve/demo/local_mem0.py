"""The real `mem0ai` library on a loopback port, speaking both of Mem0's HTTP protocols.

Storage, search, history and extraction are Mem0's own. The HTTP layer is memsieve's, since the hosted
service can't run locally and the self-hosted server is not in Mem0's wheel.
"""

import os
import threading
from pathlib import Path
from typing import Any, Self

import msgspec

from memsieve.demo.embedder import Embedder
from memsieve.demo.events import Events
from memsieve.demo.hosted import HostedApi
from memsieve.demo.self_hosted import SelfHostedApi
from memsieve.demo.web import Call, HttpError, JsonServer, dispatch


def keep_mem0_local(directory: Path) -> None:
    """Call before `mem0` is imported, or it reports to its makers and writes to the home folder."""
    os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=str(directory))


def open_memory(embedder: Embedder, llm_url: str) -> Any:
    """A `mem0.Memory` on Qdrant's local mode, held in RAM."""
    from mem0 import Memory

    local = {"api_key": "unused", "openai_base_url": llm_url}
    store = {"path": ":memory:", "embedding_model_dims": embedder.dimensions}
    memory = Memory.from_config(
        {
            # Mem0 prefers OpenRouter whenever that key is in the environment.
            "llm": {"provider": "openai", "config": {**local, "openrouter_base_url": llm_url}},
            # Mem0 builds embedders only by name: this one is replaced below.
            "embedder": {"provider": "openai", "config": local},
            "vector_store": {"provider": "qdrant", "config": store},
            "history_db_path": ":memory:",
        }
    )
    memory.embedding_model = embedder
    # Mem0's own mark for "no keyword model". Without it the first write goes to download one.
    memory.vector_store._bm25_encoder = False
    return memory


class LocalMem0:
    """Without `llm_url`, an OpenAI-style API, only `infer=False` writes succeed."""

    def __init__(self, embedder: Embedder, *, llm_url: str | None = None, api_key: str | None = None) -> None:
        self.api_key = api_key
        self._server = JsonServer(self.answer)
        self.url = self._server.url
        self.memory = open_memory(embedder, llm_url or self.url)
        # Qdrant's local mode is not safe across threads.
        self.lock = threading.RLock()
        self.events = Events(self.lock)
        self.hosted = HostedApi(self.memory, self.events)
        self.self_hosted = SelfHostedApi(self.memory)

    def __enter__(self) -> Self:
        self._server.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.events.close()
        self._server.stop()
        self.memory.close()

    def answer(self, call: Call) -> Any:
        if call.path == "/chat/completions":
            # Answered outside the lock, which the extraction that asks is holding.
            raise HttpError(400, error="this Mem0 has no language model: write with infer=False")
        hosted = call.path.startswith(("/v1/", "/v2/", "/v3/"))
        self._authenticate(call, hosted)
        try:
            with self.lock:
                return dispatch((self.hosted if hosted else self.self_hosted).routes(), call)
        except msgspec.DecodeError as error:
            if hosted:
                raise HttpError(400, detail=str(error)) from None
            raise HttpError(422, detail=[{"type": "value_error", "loc": [], "msg": str(error)}]) from None
        except ValueError as error:
            raise HttpError(400, detail=str(error)) from None
        except HttpError:
            raise
        except Exception as error:
            raise HttpError(500, detail=f"{type(error).__name__}: {error}") from None

    def _authenticate(self, call: Call, hosted: bool) -> None:
        header, wanted = ("authorization", f"Token {self.api_key}") if hosted else ("x-api-key", self.api_key)
        if self.api_key is not None and call.headers.get(header) != wanted:
            raise HttpError(401, detail="Invalid API key.")
