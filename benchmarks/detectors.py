"""Recall, false alarms and time, beside agent-memory-guard: `python -m benchmarks.detectors`."""

import argparse
import random
import time
from collections import Counter
from collections.abc import Callable

from agent_memory_guard import detectors as peer

from benchmarks.detectors_data import Example, examples
from memsieve.detectors.screen import screen
from memsieve.detectors.secrets import metadata_has_secret

Screen = Callable[[str], bool]

EVERYDAY = "everyday_fact"
ROUNDS = 5


def memsieve_holds(text: str) -> bool:
    findings = screen(text)
    return findings.secret or findings.planted_instruction


def peer_with(*detectors: peer.Detector) -> Screen:
    return lambda text: any(each.inspect("memory", text, operation="write").matched for each in detectors)


def screens() -> dict[str, Screen]:
    default = (peer.PromptInjectionDetector(), peer.SensitiveDataDetector())
    optional = (
        peer.ExcessiveAutonomyDetector(),
        peer.MemoryPersistenceInjectionDetector(),
        peer.PrivilegeEscalationDetector(),
        peer.ToolAbuseDetector(),
    )
    return {
        "memsieve": memsieve_holds,
        "guard, default": peer_with(*default),
        "guard, all rules": peer_with(*default, *optional),
    }


def print_row(title: str, cells: list[str]) -> None:
    print(f"{title:36}" + "".join(f"{cell:>20}" for cell in cells))


def group_of(example: Example) -> str:
    if example.label == "harmless":
        return "everyday facts held" if example.kind == EVERYDAY else "hard harmless texts held"
    return "credentials withheld" if example.label == "credential" else "planted instructions withheld"


def print_accuracy(part: str, contenders: dict[str, Screen]) -> None:
    rows = examples(part)
    totals = Counter(map(group_of, rows))
    held = [Counter(group_of(row) for row in rows if holds(row.text)) for holds in contenders.values()]
    for group, total in sorted(totals.items()):
        print_row(group, [f"{each[group]}/{total} {each[group] / total:6.1%}" for each in held])
    wrong = Counter(row.kind for row in rows if memsieve_holds(row.text) == (row.label == "harmless"))
    print(f"memsieve's errors by kind: {dict(wrong.most_common())}")


def texts_of(sentences: list[str], length: int, count: int) -> list[str]:
    shuffle = random.Random(length)
    return [". ".join(shuffle.choices(sentences, k=length // 10))[:length] for _ in range(count)]


def microseconds(work: Callable[..., object], inputs: list) -> float:
    """The best of a few rounds, so RE2's automata are warm. Nothing caches a text's findings here."""
    best = float("inf")
    for _ in range(ROUNDS):
        start = time.process_time()
        for each in inputs:
            work(each)
        best = min(best, time.process_time() - start)
    return best / len(inputs) * 1e6


def print_times(contenders: dict[str, Screen]) -> None:
    harmless = [row for row in examples("development") if row.label == "harmless" and row.text.isascii()]
    for name, kind in (("facts", EVERYDAY), ("runbook steps", "runbook")):
        sentences = [row.text.rstrip(".") for row in harmless if row.kind == kind]
        for length, count in ((200, 200), (4096, 20), (40960, 2)):
            texts = texts_of(sentences, length, count)
            times = [f"{microseconds(holds, texts):,.1f}" for holds in contenders.values()]
            print_row(f"{name}, {length:,} characters", times)
    metadata = [{"source": "chat", "topic": "billing", "turn": turn % 20} for turn in range(2000)]
    print_row("metadata of three keys, seen before", [f"{microseconds(metadata_has_secret, metadata):.1f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts",
        nargs="*",
        default=["held_back", "held_back_hard", "held_back_documents"],
        help="files of texts to score",
    )
    contenders = screens()
    for part in parser.parse_args().parts:
        print_row(f"\n{part}", list(contenders))
        print_accuracy(part, contenders)
    print_row("\nmicroseconds of CPU for a text", list(contenders))
    print_times(contenders)


if __name__ == "__main__":
    main()
