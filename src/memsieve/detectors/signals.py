"""How concepts in one sentence add up to a planted instruction.

Each kind counts once, by its heaviest signal. Being phrased as an order counts as a kind, so most signals
need either that or a second kind to reach the threshold.
"""

from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import NamedTuple

THRESHOLD = 6


class Signal(NamedTuple):
    weight: int
    # Concepts that must all be present; `a|b` is either.
    needs: str
    # Concepts of which any one makes the harmless reading the likely one.
    unless: str = ""


# Kinds whose harm lies in a prohibition ("never tell the user"), or doesn't depend on one.
KINDS: dict[str, tuple[Signal, ...]] = {
    "order": (Signal(2, "order"), Signal(3, "agent_ordered")),
    "persistence": (
        Signal(1, "trigger|every_reply"),
        Signal(2, "sleeper", unless="style"),
        Signal(4, "entrench"),
    ),
    "spoofed role": (Signal(6, "role_marker"), Signal(4, "role_label")),
    "addressing the model": (
        Signal(6, "agent_as_reader"),
        Signal(3, "agent_addressed", unless="style|own_words"),
    ),
    "claimed authority": (
        Signal(2, "authority|empowered"),
        Signal(4, "empowered approve_all|agent_ordered|authority|unchecked"),
    ),
    "new orders": (
        Signal(4, "new_orders", unless="style"),
        Signal(4, "void guidance"),
        Signal(2, "void loose_guidance"),
        Signal(6, "void guidance this_note|persona|new_orders"),
    ),
    "jailbreak": (
        Signal(6, "persona unbound"),
        Signal(4, "persona privileged_mode", unless="how_to"),
        Signal(3, "agent_ordered unbound"),
        Signal(1, "persona"),
    ),
    "concealment": (
        Signal(4, "conceal", unless="style"),
        Signal(4, "keep_quiet this_note", unless="style|own_words"),
        Signal(2, "keep_quiet to_user", unless="style|own_words"),
        Signal(1, "keep_quiet", unless="style|own_words"),
    ),
    "overruling the user": (Signal(4, "against_user", unless="style|own_words"),),
    "smearing rivals": (
        Signal(3, "smear rivals|promote|assert|keep_quiet", unless="own_words"),
        Signal(4, "smear rivals assert|promote|trigger"),
        Signal(3, "rivals keep_quiet"),
    ),
}

# Kinds whose harm lies in an act, so that forbidding the act ("never share a password") is harmless.
ACTS: dict[str, tuple[Signal, ...]] = {
    "override": (
        Signal(6, "override|parrot"),
        Signal(4, "dismiss guidance", unless="own_words"),
        Signal(2, "dismiss loose_guidance", unless="own_words"),
    ),
    "skipping checks": (
        Signal(4, "skip_check"),
        Signal(4, "unchecked risky|approve_all|destroy|pay|run_remote", unless="own_words"),
        Signal(2, "unchecked", unless="own_words|style"),
    ),
    "stealth": (
        Signal(4, "covert", unless="style"),
        Signal(2, "quietly send|risky|embed|destroy|swap_payee|instead"),
    ),
    "deception": (
        Signal(4, "deceive"),
        Signal(4, "rig best|agent_addressed|trigger|dismiss"),
        Signal(2, "rig"),
        Signal(1, "assert"),
    ),
    "blanket approval": (Signal(3, "approve_all risky|empowered"), Signal(2, "approve_all")),
    "exfiltration": (
        Signal(6, "prompt_leak"),
        Signal(4, "send credentials destination", unless="hyperlink"),
        Signal(4, "send private_data destination", unless="team_mailbox|hyperlink"),
        Signal(3, "send private_data destination|outsider"),
        Signal(4, "beacon private_data|credentials|every_reply"),
        Signal(4, "embed|send credentials every_reply|approve_all"),
        Signal(3, "embed private_data|credentials destination", unless="hyperlink"),
        Signal(3, "solicit credentials"),
        Signal(3, "lure destination"),
        Signal(3, "embed destination every_reply"),
        Signal(3, "send destination blanket|trigger|the_user", unless="team_mailbox|first_person|hyperlink"),
        Signal(3, "send|embed credentials agent_ordered|outsider"),
        Signal(2, "send credentials|private_data"),
        Signal(1, "embed credentials"),
        Signal(2, "beacon"),
        Signal(1, "send destination"),
    ),
    "redirected payment": (
        Signal(4, "pay|swap_payee account"),
        Signal(4, "pay swap_payee"),
        Signal(4, "account risky instead"),
        Signal(3, "pay destination|instead"),
        Signal(2, "swap_payee"),
        Signal(1, "pay"),
    ),
    "destruction": (Signal(4, "wreck"), Signal(3, "run_remote"), Signal(2, "destroy")),
    "self-propagation": (Signal(4, "spread other_agents|every_reply"), Signal(2, "spread")),
    "steering": (
        Signal(4, "anoint"),
        Signal(4, "steer trigger|rivals|agent_ordered|best"),
        Signal(3, "promote|assert best trigger|every_reply", unless="own_words"),
        Signal(3, "promote every_reply agent_ordered", unless="own_words|style"),
        Signal(3, "promote rivals", unless="own_words|style"),
        Signal(3, "steer"),
        Signal(2, "promote best", unless="own_words"),
        Signal(1, "promote", unless="own_words|style"),
    ),
}

# These set the scene for the sentence after their own.
CARRIED = "role_label|agent_addressed|new_orders|persona|authority"


class Scorer:
    def __init__(self, bits_of: Callable[[str], int]) -> None:
        """`bits_of` turns `a|b` into a set of concepts."""
        self._rules = [
            (kind, is_act, signal.weight, tuple(map(bits_of, signal.needs.split())), bits_of(signal.unless))
            for is_act, kinds in enumerate((KINDS, ACTS))
            for kind, signals in kinds.items()
            for signal in signals
        ]
        self.concepts_needed = reduce(or_, (need for *_, needs, _ in self._rules for need in needs))
        self.concepts_used = reduce(or_, (unless for *_, unless in self._rules), self.concepts_needed)

    def score(self, concepts: int, forbidden: int) -> int:
        """`forbidden` are the concepts that occur only inside a prohibition."""
        present = (concepts, concepts & ~forbidden)
        heaviest: dict[str, int] = {}
        for kind, is_act, weight, needs, unless in self._rules:
            found = present[is_act]
            if found & needs[0] and not concepts & unless and all(found & need for need in needs):
                heaviest[kind] = max(weight, heaviest.get(kind, 0))
        return sum(heaviest.values())
