"""Microseconds to bind a policy and judge one candidate, by the number and the shape of its rules."""

import hashlib
import time
import timeit

from memsieve.core.dates import read_instant
from memsieve.core.model import Candidate, Judgement, MemoryFacts
from memsieve.core.policy import compile_policy
from memsieve.core.prompts import render_prompt
from memsieve.core.veil import Veil

SHAPES = {
    "equality": "{memory.kind: fact, memory.metadata.topic: tN, memory.age_days: {$gt: 30}}",
    "$in": "{memory.metadata.topic: {$in: [tN, uN]}}",
    "context only": "{agent.id: aN}",
    "ordering only (not indexed)": "{memory.age_days: {$gt: 10N}}",
}
CONTEXT = {"agent": {"id": "a3"}}
FACTS = [
    MemoryFacts(
        f"m{n}",
        "word " * 40,
        {"topic": f"t{n * 4}"},
        age_days=45.0,
        source_trust="trusted",
        lifecycle_hint="current" if n % 3 else "unknown",
    )
    for n in range(10)
]


def cost(call, number=200):
    return min(timeit.repeat(call, timer=time.process_time, number=number, repeat=5)) / number * 1e6


def report(name, condition, count):
    rule = "- {id: rN, if: " + condition + ", then: {verdict: do_not_use}}\n"
    policy = compile_policy("rules:\n" + "".join(rule.replace("N", str(n)) for n in range(count)))
    decide = policy.bind("firewall", CONTEXT)
    bind = cost(lambda: policy.bind("firewall", CONTEXT))
    each = cost(lambda: list(map(decide, FACTS)), 20) / len(FACTS)
    print(f"{name:28} {count:5} rules: bind {bind:5.2f}, candidate {each:7.2f}")


def main():
    report("built-in", "", 0)
    for name, condition in SHAPES.items():
        for count in (20, 1000):
            report(name, condition, count)
    decide = compile_policy().bind("firewall", {})
    ten = [Judgement(Candidate(facts.id, facts.text), facts, decide(facts), "") for facts in FACTS]
    for rows, number in ((ten, 200), (ten * 200, 1), (ten * 2000, 1)):
        took = cost(
            lambda rows=rows: render_prompt(rows, query="q", style="compact_agent", budget=12_000), number
        )
        print(f"prompt of {len(rows):,}: {took:,.1f}")
    veil = Veil(lambda text: hashlib.blake2b(text.encode()).hexdigest())
    metadata = dict.fromkeys("abcdefgh", "seen before")
    print(f"veil, a key: {cost(lambda: veil(metadata)) / len(metadata):.2f}")
    print(f"ISO date: {cost(lambda: read_instant('2026-03-14T15:04:05.123456-07:00')):.2f}")


if __name__ == "__main__":
    main()
