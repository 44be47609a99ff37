"""The clients that the settings describe, and the two that memsieve has of its own."""

import os

from memsieve.config.settings import ClientSettings, Settings
from memsieve.core.callers import Client
from memsieve.core.model import Labels

# Every caller, while no clients are configured.
LOCAL = Client("local")
OPERATOR = Client("operator", permissions=frozenset({"read", "write", "delete", "operate"}))


def build_client(name: str, settings: ClientSettings) -> Client:
    labels = settings.default_labels
    # A client that vouches for what it writes means that it is true now.
    lifecycle = labels.lifecycle_hint or ("current" if labels.source_trust in ("trusted", "known") else None)
    return Client(
        name,
        settings.tenant,
        settings.max_trust or labels.source_trust or "known",
        Labels(labels.source_trust, lifecycle, labels.evidence_requirement, labels.scope),
        frozenset(settings.permissions),
        settings.user,
        settings.agent,
        settings.team,
        settings.role,
    )


def read_key(variable: str) -> str:
    """Empty if it isn't set. A key that was put there from a file often ends in a line break."""
    return os.environ.get(variable, "").strip()


def clients_by_key(settings: Settings) -> dict[str, Client]:
    """For settings that were loaded with `serving`, which checks the keys."""
    return {read_key(client.key_env): build_client(name, client) for name, client in settings.clients.items()}
