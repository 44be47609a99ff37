"""An export that holds entries, links and checkpoints, and that verifies with a public key alone."""

from codecs import BOM_UTF8
from collections.abc import AsyncIterator, Iterable, Sequence
from itertools import chain
from time import time

from msgspec import Struct, json

from memsieve.core.chain import Linker, Stored
from memsieve.core.errors import CallerError
from memsieve.ledger.reports import Report
from memsieve.ledger.verifier import Verifier
from memsieve.ledger.verify import Advance, quietly, trail
from memsieve.stores.base import Store
from memsieve.stores.checkpoints import Checkpoint, Purpose, Signer, Tally
from memsieve.stores.rows import FORMAT, linker_for
from memsieve.stores.state import Book


class Line(Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """A checkpoint, or an entry. The entry's JSON stands as a string, so that its bytes are kept."""

    checkpoint: Checkpoint | None = None
    position: str = ""
    trace_id: str = ""
    link: str = ""
    entry: str = ""
    # On the first line.
    format: int | None = None


class _Versioned(Struct):
    format: int = 1


_encoder = json.Encoder()
_decoder = json.Decoder(Line)


async def export_signed(store: Store, tenant: str, advance: Advance = quietly) -> AsyncIterator[bytes]:
    await store.keeper.checkpoint(tenant)
    book = await Book(store, tenant).load()
    signer, head = Signer(store.keys, book.state.key_number), book.state.head
    tally, linker, after = Tally(Checkpoint(tenant)), linker_for(store.keys, tenant), None

    def signed(checkpoint: Checkpoint, purpose: Purpose, version: int | None = None) -> bytes:
        # Those in the store may be of earlier keys. They were sealed, so this vouches for no forgery.
        return _encoder.encode_lines([Line(signer.sign(checkpoint, purpose, time()), format=version)])

    # The end comes first, so that a file that is cut short says so.
    yield signed(head, "export", FORMAT)
    async for part in trail(book, head.position):
        if isinstance(part, Checkpoint):
            if part.purpose == "trim":
                if after is not None:
                    # Retention overtook the export. What is already written needs an end of its own.
                    yield signed(tally.checkpoint(after, time()), "head")
                tally, after = Tally(part), None
            yield signed(part, part.purpose)
        else:
            for stored in part:
                tally.add(linker.read(stored), stored.trace_id)
            after = part[-1].position
            yield _encoder.encode_lines([_line(stored) for stored in part])
            advance(len(part))


def _line(stored: Stored) -> Line:
    trace_id, entry, link = (part.decode(errors="replace") for part in stored[1:])
    return Line(None, stored.position, trace_id, link, entry)


def check_format(text: bytes | str, what: str) -> None:
    """What a later release signed is not to be reported as damaged. Anything unreadable passes."""
    try:
        version = json.decode(text, type=_Versioned).format
    except (ValueError, RecursionError):
        return
    if version > FORMAT:
        raise CallerError(f"{what} is in format {version}, and this release reads up to {FORMAT}; upgrade")


def verify_export(
    lines: Iterable[bytes], public_keys: Sequence[bytes], saved: Checkpoint | None = None
) -> Report:
    numbered = ((number, line) for number, line in enumerate(lines, 1) if line.removeprefix(BOM_UTF8).strip())
    first = next(numbered, (0, b""))
    check_format(first[1].removeprefix(BOM_UTF8), "the export")
    opening = _read(first[1])
    if opening is None or opening.checkpoint is None or opening.checkpoint.purpose != "export":
        raise CallerError(
            "the file doesn't begin as a signed export does; "
            "make one with `memsieve ledger export --format signed`, and keep it in UTF-8"
        )
    tenant = opening.checkpoint.tenant
    if saved is not None and saved.tenant != tenant:
        raise CallerError(f"the export is of tenant {tenant[:64]!r}, and the saved checkpoint of another")
    verifier = Verifier(tenant, Linker(tenant, None), lambda found: any(map(found.is_signed_by, public_keys)))
    if saved is not None:
        verifier.checkpoint(saved, saved=True)
    for number, text in chain([first], numbered):
        line = _read(text)
        # Other tools would read an entry that rode on a checkpoint's line.
        if line is None or (line.checkpoint and line != Line(line.checkpoint, format=line.format)):
            verifier.find("edited", f"line {number} is neither an entry nor a checkpoint")
        elif line.checkpoint is not None:
            verifier.checkpoint(line.checkpoint)
        else:
            verifier.entry(
                Stored(line.position, line.trace_id.encode(), line.entry.encode(), line.link.encode())
            )
    return verifier.finish(all_signed=True)


def _read(line: bytes) -> Line | None:
    try:
        return _decoder.decode(line.removeprefix(BOM_UTF8))
    except (ValueError, RecursionError):
        return None
