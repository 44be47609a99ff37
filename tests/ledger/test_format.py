"""What the first release stored. Every later one must open it: never make these files anew."""

import base64
import hashlib
import hmac
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import redis
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from memsieve.ledger.questions import explain, exposures
from memsieve.ledger.signed_export import verify_export
from memsieve.ledger.verify import verify
from memsieve.stores.index import bucket_name, bucket_of, positions_in
from memsieve.stores.state import Book
from tests.support.ledgers import SECRET, TENANT, fill

FILES = Path(__file__).parent / "format_1"
PUBLIC_KEY = bytes.fromhex("829a3d16df451ab6676a7fd72e08b045e9eb7a7a186b26428afab2371f33ce61")
EXPORT = (FILES / "export.jsonl").read_bytes().splitlines()


def restore(url, data_dir):
    if url:
        with redis.Redis.from_url(url) as client:
            for line in (FILES / "redis.jsonl").read_text().splitlines():
                client.execute_command(*(part.encode("latin-1") for part in json.loads(line)))
    else:
        with closing(sqlite3.connect(data_dir / "store.sqlite3")) as db:
            db.executescript((FILES / "sqlite.sql").read_text())


async def test_a_store_in_format_1_opens_and_goes_on(opened, store_url, tmp_path):
    restore(store_url, tmp_path)
    store = await opened(store_url)
    assert await store.get(TENANT, "records", ["a"]) == [b"\x00\xff"]
    [bucket] = await (await Book(store, TENANT).load()).read([bucket_name(0, bucket_of(b"m2"))])
    assert len(list(positions_in(bucket, b"m2"))) == 2
    newest, _ = (await exposures(store, TENANT, "m2")).exposures
    entry = (await explain(store, TENANT, newest.trace_id)).entry
    assert (entry.run_id, [one.verdict for one in entry.admissions]) == ("run-1", ["use_now", "do_not_use"])
    await fill(store, 2)
    head = (await store.keeper.checkpoint(TENANT)).head
    report = await verify(store, TENANT, head)
    assert (report.ok, report.entries, report.trimmed, head.is_signed_by(PUBLIC_KEY)) == (True, 6, 1, True)


def test_an_export_in_format_1_verifies():
    report = verify_export(EXPORT, [PUBLIC_KEY])
    assert (report.ok, report.entries) == (True, 4)


def test_the_docs_are_enough_to_check_an_export():
    lines = [json.loads(line) for line in EXPORT]
    end, start = lines[0]["checkpoint"], lines[1]["checkpoint"]
    order, key = base64.b64decode(start["order"]), hmac.digest(SECRET.encode(), b"ledger", "sha256")
    for line in (line for line in lines if "link" in line):
        claim, _, tag = line["link"].rpartition(":")
        digest = hashlib.sha256(
            "\n".join([TENANT, line["trace_id"], claim, line["entry"]]).encode()
        ).hexdigest()
        assert hashlib.blake2b(digest.encode(), key=key, digest_size=16).hexdigest() == tag
        order = hashlib.sha256(order + digest.encode()).digest()
    assert order == base64.b64decode(end["order"])
    signed = "memsieve checkpoint 1\n" + json.dumps({**end, "signature": ""}, sort_keys=True, separators=",:")
    Ed25519PublicKey.from_public_bytes(PUBLIC_KEY).verify(base64.b64decode(end["signature"]), signed.encode())
