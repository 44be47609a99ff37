"""Updates found, false alarms and time, beside agent-memory-guard: `python -m benchmarks.updates`."""

import argparse
import asyncio
import json
import random
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

from agent_memory_guard import MemoryGuard

from memsieve.config.settings import Settings
from memsieve.core.callers import Client, identify
from memsieve.core.facts import Terms
from memsieve.core.model import Candidate, Kind, Labels
from memsieve.core.succession import Note, settle
from memsieve.detectors.updates import read_statements
from memsieve.firewall import Inquiry
from memsieve.runtime import open_runtime

DATA = Path(__file__).parent / "data" / "updates"
ROUNDS = 7

Detector = Callable[[str, str], bool]


class Pair(NamedTuple):
    kind: str
    older: str
    newer: str
    is_update: bool


def pairs_in(path: Path) -> list[Pair]:
    return [
        Pair(row["kind"], row["older"], row["newer"], row["label"] == "supersedes") for row in _rows(path)
    ]


def neighbours_in(path: Path) -> list[Pair]:
    """Each two of one owner's memories, which are all true at once, in both orders."""
    return [
        Pair("neighbours", *two, False) for row in _rows(path) for two in permutations(row["memories"], 2)
    ]


def _rows(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]


def memsieve_holds(older: str, newer: str) -> bool:
    notes = [
        Note(str(day), tuple(read_statements(text)), born_at=day, latest=day)
        for day, text in enumerate((older, newer), 1)
    ]
    return 0 in settle(notes)


def guard_holds(older: str, newer: str) -> bool:
    """Whether it so much as reports the older memory. Like a store, it gets each under an id of its own."""
    guard = MemoryGuard()
    guard.write("first", older)
    guard.write("second", newer)
    return guard.read("first") != older or any(event.key == "first" for event in guard.events)


def print_accuracy(title: str, pairs: list[Pair]) -> None:
    held = [[holds(pair.older, pair.newer) for pair in pairs] for holds in (memsieve_holds, guard_holds)]
    for is_update, group in ((True, "updates found"), (False, "compatible held")):
        if total := sum(pair.is_update == is_update for pair in pairs):
            counts = [
                sum(one for one, pair in zip(each, pairs, strict=True) if pair.is_update == is_update)
                for each in held
            ]
            _print_row(f"{title}: {group}", (f"{count}/{total} {count / total:6.1%}" for count in counts))
    wrong = Counter(pair.kind for one, pair in zip(held[0], pairs, strict=True) if one != pair.is_update)
    print(f"  errors by kind: {dict(wrong.most_common())}")


def _print_row(title: str, cells: Iterable[str]) -> None:
    print(f"{title:44}" + "".join(f"{cell:>22}" for cell in cells))


def print_reading_time(sentences: list[str]) -> None:
    shuffle = random.Random(0)
    for length in (30, 200, 1_000):
        texts = []
        for _ in range(20_000 // length):
            text = shuffle.choice(sentences)
            while len(text) < length * 0.8:
                text += f". {shuffle.choice(sentences)}"
            texts.append(text)
        times = []
        for _ in range(ROUNDS):
            start = time.process_time()
            for text in texts:
                read_statements(text)
            times.append((time.process_time() - start) / len(texts))
        print(f"reading {sum(map(len, texts)) / len(texts):5.0f} characters: {min(times) * 1e6:7.0f} us")


async def print_retrieval_time(memories: list[list[str]], redis_url: str | None) -> None:
    """What being a fact adds to a candidate: documents pass through all else."""
    trusted = Labels("trusted", "current")
    with tempfile.TemporaryDirectory() as folder:
        async with open_runtime(Settings(data_dir=folder, redis_url=redis_url), serving=False) as runtime:
            inquiry = Inquiry(identify(Client("app"), {}), Terms("store"), runtime.policy, "benchmark")

            def candidates(count: int, kind: Kind) -> list[Candidate]:
                texts = [(f"{count}-{n}", text) for n in range(count) for text in memories[n % len(memories)]]
                return [
                    Candidate(
                        f"m{count}-{n}",
                        text,
                        {},
                        {"user_id": user, "created_at": 1.7e9 + n},
                        kind,
                        vouched=trusted,
                    )
                    for n, (user, text) in enumerate(texts[:count])
                ]

            async def seconds(rows: list[Candidate], times: int) -> float:
                start = time.process_time()
                for _ in range(times):
                    await runtime.firewall.judge(inquiry, rows)
                return (time.process_time() - start) / times / len(rows)

            for count in (10, 100, 1_000, 10_000):
                facts, documents = candidates(count, "fact"), candidates(count, "document")
                await seconds(documents, 1)
                first = await seconds(facts, 1)
                await seconds(facts, 2)
                times = max(1, 2_000 // count)
                both = [(await seconds(facts, times), await seconds(documents, times)) for _ in range(ROUNDS)]
                added = min(one for one, _ in both) - min(other for _, other in both)
                print(
                    f"{count:6} candidates, each: {first * 1e6:5.0f} us at first sight, "
                    f"{added * 1e6:+.1f} us more than a document after"
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=("development", "held_back"), default="held_back")
    parser.add_argument("--pairs", type=Path, help="a further file of labelled pairs")
    parser.add_argument("--redis-url", help="a scratch Redis for the timings, in place of SQLite")
    parser.add_argument("--only", choices=("accuracy", "time"))
    options = parser.parse_args()
    folder = DATA / options.part
    if options.only != "time":
        _print_row(options.part, ("memsieve", "agent-memory-guard"))
        for path in filter(None, (*sorted(folder.glob("*pairs.jsonl")), options.pairs)):
            print_accuracy(path.stem, pairs_in(path))
        print_accuracy("neighbours", neighbours_in(folder / "neighbours.jsonl"))
    if options.only != "accuracy":
        memories = [row["memories"] for row in _rows(DATA / "development" / "neighbours.jsonl")]
        print_reading_time([text for one in memories for text in one])
        asyncio.run(print_retrieval_time(memories, options.redis_url))


if __name__ == "__main__":
    main()
