"""Appends that go on through a fault. As a program, it prints each acknowledged trace id until killed."""

import asyncio
import os
import sys

from memsieve.core.errors import StoreError
from memsieve.ledger.verify import verify
from memsieve.stores.open import open_store
from tests.support.ledgers import KEYS, TENANT, prompt_for, retrieval, settings_for, trace_ids


class Load:
    def __init__(self, store):
        self.store = store
        self.acknowledged = []
        self.errors = []

    async def __aenter__(self):
        self._tasks = [asyncio.create_task(self._write()) for _ in range(8)]
        self._tasks.append(asyncio.create_task(self.store.maintain()))
        await self.progresses()
        return self

    async def __aexit__(self, *_):
        for task in self._tasks:
            task.cancel()
        ends = await asyncio.gather(*self._tasks, return_exceptions=True)
        assert all(isinstance(end, asyncio.CancelledError) for end in ends), ends

    async def _write(self):
        while True:
            entry = retrieval("a", "b")
            try:
                await self.store.append(TENANT, entry, prompt_for(entry), {"note": b"1"})
                self.acknowledged.append(entry.trace_id)
                await asyncio.sleep(0.002)
            except StoreError as error:
                self.errors.append(error.message)
                await asyncio.sleep(0.02)

    async def progresses(self):
        await _grows(self.acknowledged, 40)

    async def fails(self):
        await _grows(self.errors, 16)


async def _grows(items, by):
    goal = len(items) + by
    async with asyncio.timeout(60):
        while len(items) < goal:  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def assert_nothing_lost(store, acknowledged):
    stored = await trace_ids(store)
    assert len(set(stored)) == len(stored)
    assert set(acknowledged) - set(stored) == set()
    report = await verify(store, TENANT, (await store.keeper.checkpoint(TENANT)).head)
    assert report.findings == []


async def _main(data_dir, url):
    async with Load(await open_store(settings_for(data_dir, url or None), KEYS)) as load:
        while True:
            await asyncio.sleep(0.001)
            while load.acknowledged:
                os.write(1, f"{load.acknowledged.pop()}\n".encode())


if __name__ == "__main__":
    asyncio.run(_main(*sys.argv[1:]))
