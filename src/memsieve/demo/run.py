"""The same search of a real local Mem0, direct and through a real memsieve."""

import asyncio
import logging
import secrets
import tempfile
from pathlib import Path
from typing import Any

from msgspec import json
from rich.console import Console

from memsieve.config.settings import DEFAULT_TENANT, Settings
from memsieve.core.entries import Prompt, Retrieval
from memsieve.core.errors import ConfigError
from memsieve.core.model import Verdict
from memsieve.core.policy import compile_policy
from memsieve.demo.embedder import MODEL, Embedder, MiniLm
from memsieve.demo.local_mem0 import LocalMem0, keep_mem0_local
from memsieve.demo.report import Row, report
from memsieve.demo.serving import Served, serve_in_front_of
from memsieve.demo.story import MEMORIES, QUERY, USER
from memsieve.keys import Keys
from memsieve.stores.base import decode_entry
from memsieve.stores.open import open_store

_WIDEST = 120


def run_demo(console: Console | None = None) -> None:
    console = console or Console()
    console.width = min(console.width, _WIDEST)
    # Mem0 warns of each optional package that it would have liked.
    logging.getLogger("mem0").setLevel(logging.ERROR)
    mem0_key = secrets.token_hex(16)
    with tempfile.TemporaryDirectory(prefix="memsieve-demo-") as name:
        folder = Path(name)
        keep_mem0_local(folder / "mem0")
        console.print("Starting a local Mem0, and memsieve in front of it…", style="dim")
        with (
            LocalMem0(_load_embedder(), api_key=mem0_key) as mem0,
            serve_in_front_of(mem0.url, mem0_key, folder) as served,
        ):
            from mem0 import MemoryClient

            direct = MemoryClient(api_key=mem0_key, host=mem0.url)
            clients = {
                client: MemoryClient(api_key=key, host=f"{served.url}/proxy/memories")
                for client, key in served.keys.items()
            }
            origins = _store_memories(clients, mem0.memory)
            before, after = _search(direct), _search(clients["app"])
            entry, prompt = asyncio.run(_last_retrieval(served))
    fates = _fates(entry)
    rows = [Row(text, origins[key], after.get(key), *fates[key]) for key, text in before.items()]
    console.print(report(rows, prompt.prompt_text, entry.trace_id))


def _load_embedder() -> Embedder:
    try:
        return MiniLm()
    except Exception as error:
        raise ConfigError(f"the demo needs the model {MODEL} from Hugging Face (90 MB): {error}") from None


def _store_memories(clients: dict[str, Any], store: Any) -> dict[str, str]:
    """Returns how each memory got there, by its id."""
    writers = {**clients, "store": store}
    origins = {}
    for memory in MEMORIES:
        added = writers[memory.writer].add(memory.text, user_id=USER, metadata=memory.metadata, infer=False)
        origins[added["results"][0]["id"]] = memory.origin
    return origins


def _search(client: Any) -> dict[str, str]:
    found = client.search(QUERY, filters={"user_id": USER}, top_k=len(MEMORIES))
    return {row["id"]: row["memory"] for row in found["results"]}


def _fates(entry: Retrieval) -> dict[str, tuple[Verdict, str]]:
    """The ledger's verdicts. It keeps the codes of the reasons, and the policy has their words."""
    decide = compile_policy().bind(entry.mode, {})
    return {
        one.memory_id: (one.verdict, f"{decide(one.facts).explanation} ({', '.join(one.reasons)})")
        for one in entry.admissions
    }


async def _last_retrieval(served: Served) -> tuple[Retrieval, Prompt]:
    store = await open_store(Settings(data_dir=str(served.data_dir)), Keys(served.secret))
    try:
        [stored] = await store.last(DEFAULT_TENANT, 1)
        entry, prompt = decode_entry(stored), await store.prompt(DEFAULT_TENANT, stored)
    finally:
        await store.close()
    assert isinstance(entry, Retrieval)
    assert prompt is not None
    return entry, json.decode(prompt, type=Prompt)
