import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from memsieve.core.chain import START, Chain, Linker, Stored
from memsieve.keys import Keys
from memsieve.ledger.verifier import Verifier
from memsieve.ledger.verify import trail, verify
from memsieve.stores.checkpoints import Checkpoint, Signer, Tally
from memsieve.stores.state import Book
from tests.support.ledgers import TENANT, fill, kinds, overwrite, retrieval, stored_entries, tamper, trace_ids


def edit(entries, index):
    entries[index] = entries[index]._replace(entry=entries[index].entry.replace(b"govern", b"search"))


def exchange(entries, one, other):
    entries[one], entries[other] = entries[other], entries[one]


async def saved(store):
    return (await store.keeper.checkpoint(TENANT)).head


async def two_writers(opened, url):
    stores = [await opened(url), await opened(url)]
    for number in range(10):
        await stores[number % 2].append(TENANT, retrieval("m"))
    return stores[0], await trace_ids(stores[0])


async def test_an_untouched_ledger_passes_signed_or_not(store):
    assert (await verify(store, TENANT)).ok
    await fill(store, 1500)
    checkpoint = await saved(store)
    await fill(store, 5)
    report = await verify(store, TENANT, checkpoint)
    assert (report.ok, report.entries, report.unsigned) == (True, 1505, 5)


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize(
    ("change", "kind", "index"),
    [
        (lambda entries: edit(entries, 0), "edited", 0),
        (lambda entries: edit(entries, 4), "edited", 4),
        (lambda entries: edit(entries, 9), "edited", 9),
        (lambda entries: entries.pop(0), "removed", 1),
        (lambda entries: entries.pop(4), "removed", 5),
        (lambda entries: entries.insert(7, entries[2]), "inserted", 2),
        (lambda entries: entries.insert(3, entries[2]._replace(link=b"nonsense")), "inserted", 2),
        (lambda entries: entries.insert(2, entries[2]._replace(entry=b"\xff")), "inserted", 2),
        (lambda entries: exchange(entries, 4, 5), "reordered", 4),
    ],
)
async def test_damage_is_named(store, store_url, signed, change, kind, index):
    ids = await fill(store, 10)
    if signed:
        await saved(store)
    await tamper(store, store_url, change)
    assert kinds(await verify(store, TENANT)) == [(kind, ids[index])]


async def test_a_later_checkpoint_does_not_bless_damage(store, store_url):
    ids = await fill(store, 10)
    await tamper(store, store_url, lambda entries: edit(entries, 4))
    assert kinds(await verify(store, TENANT, await saved(store))) == [("edited", ids[4])]


async def test_an_unsigned_tail_cannot_be_rewritten_without_the_secret(store, store_url):
    ids = await fill(store, 2)
    chain = Chain(Linker(TENANT, b"a guess"), lambda: "0" * 16)

    def relink(entries):
        edit(entries, 1)
        entries[:] = [one._replace(link=chain.link(one.trace_id, 0, one.entry)) for one in entries]

    await tamper(store, store_url, relink)
    assert kinds(await verify(store, TENANT)) == [("edited", trace_id) for trace_id in ids]


async def test_another_tenants_entry_does_not_pass(store, store_url):
    [foreign] = await fill(store, 1, "other")
    [stored] = await stored_entries(store, "other")
    await tamper(store, store_url, lambda entries: entries.append(stored))
    assert [trace_id for _, trace_id in kinds(await verify(store, TENANT))] == [foreign]


async def test_entries_of_two_writers_cannot_change_places(opened, store_url):
    store, ids = await two_writers(opened, store_url)
    await saved(store)
    await tamper(store, store_url, lambda entries: exchange(entries, 4, 5))
    assert kinds(await verify(store, TENANT)) == [("reordered", ids[5])]


async def test_a_missing_writer_is_named(opened, store_url):
    store, ids = await two_writers(opened, store_url)
    await saved(store)
    await tamper(store, store_url, lambda entries: entries.__delitem__(slice(1, None, 2)))
    assert kinds(await verify(store, TENANT)) == [("missing_writer", ids[9])]


async def test_only_a_saved_checkpoint_shows_a_rollback(opened, store, store_url):
    await fill(store, 5)
    await saved(store)
    [earlier] = await store.get(TENANT, "ledger", ["state"])
    ids = await fill(store, 5)
    checkpoint = await saved(store)
    await tamper(store, store_url, lambda entries: entries.__delitem__(slice(5, None)))
    assert kinds(await verify(store, TENANT)) == [("cut", ids[4])]
    await overwrite(store, "state", earlier)
    assert (await verify(store, TENANT)).ok
    assert kinds(await verify(store, TENANT, checkpoint)) == [("cut", ids[4]), ("rollback", None)]
    # It still shows once the ledger has grown past its old length.
    await fill(await opened(store_url), 20)
    await saved(store)
    assert kinds(await verify(store, TENANT, checkpoint)) == [("cut", ids[4])]


async def test_forged_checkpoints_are_found_and_not_forgotten(store):
    await fill(store, 3)
    real = await saved(store)
    for forged in (structs.replace(real, entries=2), Signer(Keys("x" * 32), 0).sign(real, "head", 0)):
        assert kinds(await verify(store, TENANT, forged)) == [("checkpoint", None)]
    await overwrite(store, "state", b"{}" * 20)
    assert kinds(await verify(store, TENANT)) == [("checkpoint", None)]
    await store.keeper.tend()
    assert kinds(await verify(store, TENANT)) == [("checkpoint", None)]


async def test_a_checkpoint_of_an_earlier_key_still_holds(store):
    await fill(store, 3)
    old = await saved(store)
    new = (await store.keeper.checkpoint(TENANT, rotate=True)).head
    assert not new.is_signed_by(Signer(store.keys, 0).public_key)
    assert new.is_signed_by(Signer(store.keys, 1).public_key)
    assert (await verify(store, TENANT, old)).ok


async def test_retention_that_overtakes_the_reading_is_not_damage(opened, store_url, monkeypatch):
    store = await opened(store_url, retention={"ledger_entries": 100})
    await fill(store, 1500)

    async def overtaken(book, through):
        async for part in trail(book, through):
            yield part
            if isinstance(part, list):
                await store.keeper.tend()

    monkeypatch.setattr("memsieve.ledger.verify.trail", overtaken)
    report = await verify(store, TENANT)
    assert (report.ok, report.trimmed, len(report.notes)) == (True, 1400, 1)
    assert (await Book(store, TENANT).load()).state.floor.entries == 1400


@given(
    writers=st.lists(st.integers(0, 2), min_size=1, max_size=12),
    picks=st.none() | st.lists(st.integers(0, 11), max_size=14),
    moved=st.tuples(st.integers(0, 11), st.integers(0, 11)),
    key=st.sampled_from([b"key", None]),
)
def test_a_signed_ledger_passes_only_as_it_was_written(writers, picks, moved, key):
    linker, tally = Linker(TENANT, b"key"), Tally(Checkpoint(TENANT))
    chains = [Chain(linker, lambda name=name: name) for name in "abc"]
    written = []
    for number, writer in enumerate(writers):
        trace_id = b"%d" % number
        written.append(Stored(str(number), trace_id, b"{}", chains[writer].link(trace_id, 0, b"{}")))
        tally.add(linker.read(written[-1]), trace_id)
    shown = list(written) if picks is None else [written[pick % len(written)] for pick in picks]
    if shown:
        exchange(shown, moved[0] % len(shown), moved[1] % len(shown))
    verifier = Verifier(TENANT, Linker(TENANT, key), lambda checkpoint: True)
    verifier.checkpoint(tally.checkpoint(START, 0))
    for stored in shown:
        verifier.entry(stored)
    assert verifier.finish().ok == (shown == written)


@pytest.mark.parametrize("row_id", [0, -1])
async def test_a_row_put_before_the_first_is_found(opened, row_id):
    ids = await fill(store := await opened(), 2)
    with closing(sqlite3.connect(store.path)) as db, db:
        db.execute("INSERT INTO ledger SELECT ?, tenant, 'new', link, entry FROM ledger LIMIT 1", [row_id])
    assert kinds(await verify(store, TENANT, await saved(store))) == [("inserted", "new")]
    assert [stored.trace_id.decode() for stored in await store.last(TENANT, 5)] == ids
