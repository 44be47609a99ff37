"""Generated memories: varied, harmless, and the same on every run."""

import random

# The load generator and the canned stores put a new number of the same width here on every request.
FRESH = "@@@@@@@@"

_WHO = ["The customer", "Her manager", "The design team", "His sister", "The night shift", "Our supplier"]
_DID = ["asked about", "wrote notes on", "was pleased with", "compared", "sketched", "set money aside for"]
_WHICH = ["second-hand", "waterproof", "quarterly", "hand-made", "shared", "quiet", "overdue", "regional"]
_WHAT = [
    "camping gear",
    "invoices",
    "train tickets",
    "kitchen shelves",
    "piano lessons",
    "café menus",
    "sales reports",
    "garden tools",
    "onboarding slides",
    "bicycle lights",
    "meeting rooms",
]
_WHEN = ["before the trip to", "during a call from", "after the fair in", "with a colleague from", "while in"]
_WHERE = ["Lisbon", "Kraków", "Osaka", "Nairobi", "Leeds", "São Paulo", "Tromsø", "Denver", "Pune"]
_WHY = [
    "because the budget was tight",
    "and wants a short summary by email",
    "although delivery takes two weeks",
    "since the weather was turning",
    "and would like to hear about similar offers",
]


def make_text(rng: random.Random, length: int) -> str:
    text = ""
    while len(text) < length:
        text += " ".join(map(rng.choice, (_WHO, _DID, _WHICH, _WHAT, _WHEN, _WHERE, _WHY))) + ". "
    return text[:length].rpartition(" ")[0].rstrip(".") + "."


def freshen(template: bytes, number: int) -> bytes:
    return template.replace(FRESH.encode(), b"%08d" % number)
