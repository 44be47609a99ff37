"""Verify a tenant's ledger in its store, while writers and retention go on."""

from collections.abc import AsyncIterator, Callable

from memsieve.core.chain import START, Stored, rank
from memsieve.ledger.reports import Report
from memsieve.ledger.verifier import Verifier
from memsieve.stores.base import Store
from memsieve.stores.checkpoints import Checkpoint, Signer
from memsieve.stores.rows import linker_for
from memsieve.stores.state import Book

Advance = Callable[[int], None]


def quietly(count: int) -> None:
    pass


async def verify(
    store: Store, tenant: str, saved: Checkpoint | None = None, advance: Advance = quietly
) -> Report:
    def is_trusted(checkpoint: Checkpoint) -> bool:
        return checkpoint.is_signed_by(Signer(store.keys, checkpoint.key_number).public_key)

    verifier = Verifier(tenant, linker_for(store.keys, tenant), is_trusted)
    book = await Book(store, tenant).load()
    state = book.state
    if book.forged or (state.forged_at or 0) * 1000 > state.floor.last_ms:
        verifier.find("checkpoint", "the checkpoints kept in the store were forged")
    if saved is not None:
        verifier.checkpoint(saved, saved=True)
    if state.head.signature:
        verifier.checkpoint(state.head)
    for stored in await store.strays(tenant):
        verifier.stray(stored)
    newest = await store.last(tenant, 1)
    async for part in trail(book, newest[0].position if newest else START):
        if isinstance(part, Checkpoint):
            verifier.checkpoint(part)
        else:
            for stored in part:
                verifier.entry(stored)
            advance(len(part))
    return verifier.finish()


async def trail(book: Book, through: str) -> AsyncIterator[Checkpoint | list[Stored]]:
    """Yield pages of entries, each after the checkpoints that concern it."""
    floor, after, covered = book.state.floor, START, START
    segments = iter(range(book.state.first_segment, book.state.next_segment))

    async def overtaken() -> bool:
        now = (await book.load()).state.floor.position
        return rank(now) > max(rank(after), rank(floor.position))

    while True:
        if floor.signature:
            yield floor
        async for page in book.store.pages(book.tenant, after, through):
            # Asked after the read, since a trim and its checkpoint are one commit.
            if await overtaken():
                break
            after = page[-1].position
            while rank(covered) < rank(after) and (number := next(segments, None)) is not None:
                if end := await book.segment_end(number):
                    covered = end.position
                    yield end
            yield page
        if not await overtaken():
            return
        floor = book.state.floor
        after = floor.position
