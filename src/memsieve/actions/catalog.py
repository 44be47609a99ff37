"""The list of action modules."""

from importlib import import_module

from memsieve.actions.registry import AnyAction

# In the order of `--help` and of the OpenAPI document.
MODULES: list[str] = [
    "govern",
    # One module a line.
    "documents",
    "policy",
    "policy_replay",
    "ledger_questions",
    "ledger_proofs",
    "ledger_transfer",
    "setup_init",
    "setup_doctor",
    "scan",
    "baseline",
    "review",
    "revoke",
    "confirm",
    "quarantines",
]


def all_actions() -> list[AnyAction]:
    return [action for name in MODULES for action in import_module(f"memsieve.actions.{name}").ACTIONS]
