import json
from codecs import BOM_UTF8

import pytest

from memsieve.core.chain import Chain, Linker
from memsieve.core.errors import CallerError
from memsieve.ledger.signed_export import export_signed, verify_export
from memsieve.stores.checkpoints import Signer
from tests.support.ledgers import KEYS, TENANT, fill, kinds, tamper

KEY = [Signer(KEYS, 0).public_key]


async def exported(store):
    return b"".join([chunk async for chunk in export_signed(store, TENANT)]).splitlines()


def relinked(lines, writer=None):
    """What someone who knows the format can do: make every hash right again."""
    rows = [json.loads(line) for line in lines]
    chain = Chain(Linker(TENANT, None), lambda: writer or rows[-1]["link"].split(":")[0])
    for row in rows:
        if "link" in row:
            ms = int(row["link"].split(":")[2])
            row["link"] = chain.link(row["trace_id"].encode(), ms, row["entry"].encode()).decode()
    return [json.dumps(row).encode() for row in rows]


async def test_an_export_verifies_with_the_current_public_key_alone(opened, store_url):
    store = await opened(store_url, retention={"ledger_entries": 1500})
    await fill(store, 2600)
    await store.keeper.tend()
    await store.keeper.checkpoint(TENANT, rotate=True)
    lines = await exported(store)
    report = verify_export(lines, [Signer(KEYS, 1).public_key])
    assert (report.ok, report.entries, report.trimmed) == (True, 1500, 1100)
    assert not verify_export(lines, KEY).ok
    # Before the trim's checkpoint, a forged entry disturbs no later count.
    smuggled = [lines[0], *relinked(lines[-1:], "another"), *lines[1:]]
    assert kinds(verify_export(smuggled, [Signer(KEYS, 1).public_key])) == [("inserted", None)]


async def test_an_empty_ledger_exports(store):
    assert verify_export(await exported(store), KEY).ok


async def test_the_way_a_file_is_saved_does_not_matter(opened):
    await fill(store := await opened(), 3)
    lines = [
        json.dumps(json.loads(line), sort_keys=True).encode() + b"\r\n" for line in await exported(store)
    ]
    assert verify_export([BOM_UTF8 + lines[0], b"\r\n", *lines[1:], b"\n"], KEY).ok


async def test_a_changed_export_fails(opened):
    ids = await fill(store := await opened(), 6)
    lines = await exported(store)
    opening, entries = lines[:-6], lines[-6:]

    def check(*changed):
        return kinds(verify_export([*opening, *changed], KEY))

    edited = [line.replace(b"m2", b"m7") for line in entries]
    assert check(*relinked(entries)) == []
    assert check(*edited) == check(*relinked(edited)) == [("edited", ids[2])]
    assert check(*entries[:5], entries[5].replace(b"m5", b"m7")) == [("edited", ids[5])]
    assert check(*entries[:4]) == [("cut", ids[5])]
    assert check(*entries[:2], *entries[3:]) == [("removed", ids[3])]
    assert check(*entries[:5], entries[5][:40]) == [("edited", None), ("cut", ids[5])]
    forged = relinked(entries[:1], "another")
    assert check(*entries, *forged) == [("inserted", None)]
    assert check(*entries[:3], *forged, *entries[3:]) == [("inserted", ids[0])]
    for start in ([], entries, lines[1:], [b"trace_id,at"]):
        with pytest.raises(CallerError, match="--format signed"):
            verify_export(start, KEY)


async def test_damage_in_the_store_shows_in_its_export(store, store_url):
    ids = await fill(store, 5)
    await tamper(store, store_url, lambda entries: entries.__setitem__(2, entries[2]._replace(entry=b"\xff")))
    assert kinds(verify_export(await exported(store), KEY)) == [("edited", ids[2])]


async def test_an_export_that_retention_overtakes_still_verifies(opened, store_url):
    store = await opened(store_url, retention={"ledger_entries": 100})
    await fill(store, 1500)
    lines = []
    async for chunk in export_signed(store, TENANT):
        lines += chunk.splitlines()
        if b'"link"' in chunk:
            await store.keeper.tend()
    report = verify_export(lines, KEY)
    assert (report.ok, report.trimmed, len(report.notes)) == (True, 1400, 1)


async def test_nothing_can_ride_along_with_what_is_signed(opened):
    await fill(store := await opened(retention={"ledger_entries": 3}), 5)
    await store.keeper.tend()
    lines = await exported(store)
    assert verify_export(lines, KEY).ok
    end, last = json.loads(lines[0]), json.loads(lines[-1])
    beside_an_entry = json.dumps({**last, "Entry": "{}"}).encode()
    assert not verify_export([json.dumps({**last, **end}).encode(), *lines[1:]], KEY).ok
    assert not verify_export([*lines[:-1], beside_an_entry], KEY).ok
    assert kinds(verify_export([*lines, *lines[1:]], KEY)) == [("inserted", None)]


async def test_an_export_of_a_later_format_is_refused_and_not_called_damaged(opened):
    first = json.loads((await exported(await opened()))[0])
    assert first["format"] == 1
    with pytest.raises(CallerError, match="upgrade"):
        verify_export([json.dumps({**first, "format": 2, "more": 1}).encode()], KEY)
