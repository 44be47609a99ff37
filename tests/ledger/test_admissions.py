import csv
import io
import json

import pytest

from memsieve.core.entries import Event
from memsieve.core.errors import StoreError
from memsieve.ledger.admissions import export_admissions
from tests.support.ledgers import TENANT, fill, prompt_for, retrieval, tamper


async def exported(store, form, *bounds):
    return b"".join([chunk async for chunk in export_admissions(store, TENANT, form, *bounds)]).decode()


async def test_one_line_for_each_admission_and_no_text(store):
    entry = retrieval("a", withheld=["b"], at=1_800_000_000, run_id="r")
    await store.append(TENANT, entry, prompt_for(entry, "private words"))
    await store.append(TENANT, Event("e" * 32, entry.at, "app", "write"))
    text = await exported(store, "jsonl")
    rows = [json.loads(line) for line in text.splitlines()]
    assert [(row["memory_id"], row["verdict"], row["run_id"], row["at"]) for row in rows] == [
        ("a", "use_now", "r", "2027-01-15T08:00:00.000+00:00"),
        ("b", "do_not_use", "r", "2027-01-15T08:00:00.000+00:00"),
    ]
    assert "private" not in text
    assert (
        await exported(store, "jsonl", entry.at + 1) == await exported(store, "jsonl", 0, entry.at - 1) == ""
    )


async def test_no_cell_is_a_formula_whatever_the_separator(opened):
    store = await opened()
    hostile = ["=1+1", "+1", "-1", "@A1", "\t=1", " =1", "\r=1", "a;=1", "a\n=1", '"=1', "a,=1", "\uff1d1"]
    await store.append(TENANT, retrieval(*hostile, 'plain, "é"', "a-b", user_id="=user"))
    text = await exported(store, "csv")
    rows = list(csv.DictReader(io.StringIO(text, newline="")))
    assert [row["memory_id"].replace("'", "") for row in rows[:-2]] == hostile
    assert [(row["memory_id"], row["user_id"]) for row in rows[-2:]] == [
        ('plain, "é"', "'=user"),
        ("a-b", "'=user"),
    ]
    for separator in ",;\t":
        cells = [
            cell for row in csv.reader(io.StringIO(text, newline=""), delimiter=separator) for cell in row
        ]
        assert [cell for cell in cells if cell.strip().startswith(tuple("=+-@\uff1d"))] == []


async def test_a_forged_row_is_marked_and_an_unreadable_entry_costs_no_other(store, store_url):
    await fill(store, 4)

    def damage(entries):
        entries[0] = entries[0]._replace(entry=b"{")
        entries[1] = entries[1]._replace(entry=entries[1].entry.replace(b'"at":', b'"at":999'))
        entries[2] = entries[2]._replace(entry=entries[2].entry.replace(b"m2", b"m9"))

    await tamper(store, store_url, damage)
    rows = []

    async def read():
        async for chunk in export_admissions(store, TENANT, "jsonl"):
            rows.extend(map(json.loads, chunk.splitlines()))

    with pytest.raises(StoreError, match="2 of the entries"):
        await read()
    assert [(row["memory_id"], row["intact"]) for row in rows] == [("m9", False), ("m3", True)]
