"""An upstream's settings, as the core needs them."""

from memsieve.config.settings import UpstreamSettings
from memsieve.core.facts import Terms


def terms_of(name: str, settings: UpstreamSettings) -> Terms:
    return Terms(
        name,
        settings.mode,
        settings.fields,
        trusts_stored_labels=settings.stored_labels == "trusted",
        delivers_inspect=settings.deliver_inspect == "marked",
        shared=settings.shared,
        tombstone_seconds=settings.tombstone_seconds,
    )
