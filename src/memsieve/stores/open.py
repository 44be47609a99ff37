"""Choose the store that the settings ask for, and make the start-up checks."""

import logging
import sqlite3
from pathlib import Path

from memsieve.config.settings import Settings
from memsieve.core.errors import ConfigError, StoreError
from memsieve.keys import Keys
from memsieve.stores.base import Store
from memsieve.stores.sqlite import SqliteStore
from memsieve.stores.sqlite_file import FILE_NAME, MOVED_NAME, holds_data

log = logging.getLogger("memsieve.ledger")


async def open_store(settings: Settings, keys: Keys) -> Store:
    """Raises `ConfigError` for a store that must not be used. One that is down is checked when it returns."""
    store: Store
    if settings.redis_url:
        # Importing redis-py would slow every command that has no use for it.
        from memsieve.stores.redis import RedisStore

        if needs_moving(settings):
            raise ConfigError(
                f"`redis_url` is set, but {Path(settings.data_dir) / FILE_NAME} holds records and ledger "
                "entries that are not in Redis yet; move them with `memsieve ledger migrate`",
                code="migration_needed",
            )
        store = RedisStore(settings, keys)
    else:
        _refuse_if_moved(Path(settings.data_dir))
        store = SqliteStore(settings, keys)
    try:
        await store.tenants()
    except StoreError as error:
        if isinstance(error.__cause__, ConfigError):
            await store.close()
            raise error.__cause__ from None
        log.info("%s; nothing is released until that is mended", error.message)
    return store


def _refuse_if_moved(folder: Path) -> None:
    """A new, empty store would know of no revocation or tombstone."""
    backup = max(folder.glob(f"{MOVED_NAME}*[0-9]"), default=None)
    if backup is not None and not (folder / FILE_NAME).exists():
        raise ConfigError(
            f"the store in {folder} was moved to Redis, and `redis_url` is not set; set it, or rename "
            f"{backup.name} to {FILE_NAME} to go back to how things stood before the move"
        )


def needs_moving(settings: Settings) -> bool:
    path = Path(settings.data_dir) / FILE_NAME
    try:
        return holds_data(path)
    except (sqlite3.Error, OSError) as error:
        raise ConfigError(f"can't tell whether {path} holds records that Redis lacks: {error}") from None
