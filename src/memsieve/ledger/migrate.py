"""Move the embedded store into Redis. Progress is kept in Redis with what it counts, so a rerun resumes."""

import time
from contextlib import AsyncExitStack, closing

from msgspec import Struct, json, structs

from memsieve.config.settings import Settings
from memsieve.core.chain import START, Stored
from memsieve.core.errors import ConfigError, StoreError
from memsieve.keys import Keys
from memsieve.ledger.reports import Migration, Move
from memsieve.ledger.verify import Advance, quietly, verify
from memsieve.stores.base import Store, Swap
from memsieve.stores.checkpoints import Signer
from memsieve.stores.open import needs_moving
from memsieve.stores.redis import RedisStore
from memsieve.stores.rows import NOTE_PREFIX, linker_for, live_note_periods, new_chain
from memsieve.stores.sqlite import MOVING, SqliteStore
from memsieve.stores.sqlite_file import MOVED_NAME, SqliteFile
from memsieve.stores.state import TABLE, Book, Conflict

_RACE = "another process changed the ledger in Redis meanwhile; run the command again"


class _Progress(Struct):
    rechained: bool
    position: str = START


async def migrate(settings: Settings, keys: Keys, advance: Advance = quietly) -> Migration:
    if not settings.redis_url:
        raise ConfigError("set `redis_url` first: it says where the data goes")
    if not needs_moving(settings):
        return Migration([], None)
    async with AsyncExitStack() as stack:
        source, target = SqliteStore(settings, keys, moving=True), RedisStore(settings, keys)
        stack.push_async_callback(source.close)
        stack.push_async_callback(target.close)
        await target.check()
        try:
            tenants = await source.tenants()
        except StoreError as error:
            raise StoreError(f"{error.message}; a server that still uses the file must stop first") from None
        await source.run(lambda file: file.set_meta(MOVING, b"1"))
        moves = [await _move(source, target, tenant, advance) for tenant in tenants]
        # Nothing would ever expire them in the backup.
        await source.run(SqliteFile.erase_prompts)
    backup = source.path.with_name(f"{MOVED_NAME}{int(time.time())}")
    source.path.rename(backup)
    # Only now, so that it can't be served by accident, but can be put back.
    with closing(SqliteFile(backup, keys)) as file:
        file.remove_meta(MOVING)
    return Migration(moves, str(backup))


async def _move(source: SqliteStore, target: RedisStore, tenant: str, advance: Advance) -> Move:
    before = await verify(source, tenant)
    rechained = await _move_ledger(source, target, tenant, advance)
    values = conflicts = 0
    live = {f"{NOTE_PREFIX}{period}" for period in live_note_periods()}
    for table in await source.run(lambda file: file.tables(tenant)):
        if table == TABLE or (table.startswith(NOTE_PREFIX) and table not in live):
            continue
        async for page in source.scan(tenant, table):
            took = await target.swap(tenant, table, [Swap(name, None, value) for name, value in page])
            there = {name: value for (name, value), moved in zip(page, took, strict=True) if not moved}
            held = await target.get(tenant, table, list(there))
            conflicts += sum(ours != theirs for ours, theirs in zip(there.values(), held, strict=True))
            values += len(page)
            advance(len(page))
    await target.expire(tenant)
    await target.keeper.checkpoint(tenant)
    after = await verify(target, tenant)
    return Move(tenant, before.entries, values, conflicts, rechained, before.ok, after.ok)


async def _move_ledger(source: SqliteStore, target: RedisStore, tenant: str, advance: Advance) -> bool:
    """Into an empty ledger, entries go with their links, so saved checkpoints still hold."""
    name = "moved." + (await source.run(lambda file: file.meta("id")) or b"").decode()
    [marker] = await target.get(tenant, TABLE, [name])
    if marker is None:
        in_use = await target.length(tenant) > 0 or not (await Book(target, tenant).load()).is_new
        marker = json.encode(_Progress(rechained=in_use))
        if await target.swap(tenant, TABLE, [Swap(name, None, marker)]) != [True]:
            raise StoreError(_RACE)
    progress = json.decode(marker, type=_Progress)
    if not progress.rechained and progress.position == START:
        await _adopt_floor(source, target, tenant)
    linker, chain = linker_for(target.keys, tenant), new_chain(target.keys, tenant)

    def rechain(stored: Stored) -> Stored:
        link = linker.read(stored)
        if link is None or not link.authentic:
            return stored
        return stored._replace(link=chain.link(stored.trace_id, link.ms, stored.entry))

    async for page in source.pages(tenant, progress.position):
        progress.position = page[-1].position
        guard = name, marker, (marker := json.encode(progress))
        if not await target.adopt(tenant, guard, list(map(rechain, page)) if progress.rechained else page):
            raise StoreError(_RACE)
        advance(len(page))
    return progress.rechained


async def _adopt_floor(source: Store, target: Store, tenant: str) -> None:
    old, book = (await Book(source, tenant).load()).state, await Book(target, tenant).load()
    if book.is_new:
        signer, start = Signer(target.keys, old.key_number), structs.replace(old.floor, position=START)
        book.state.key_number = old.key_number
        book.state.floor = signer.sign(start, "trim", time.time())
        book.state.head = signer.sign(start, "head", time.time())
        try:
            await book.save()
        except Conflict:
            raise StoreError(_RACE) from None
