"""The operator's key, which `serve` and `doctor` both check."""

from pathlib import Path

from memsieve.config.clients import clients_by_key, read_key
from memsieve.config.settings import Settings
from memsieve.core.errors import ConfigError
from memsieve.keys import OPERATOR_KEY_ENV, load_operator_key


def operator_key(settings: Settings) -> str:
    key = load_operator_key(Path(settings.data_dir))
    if client := clients_by_key(settings).get(key):
        variable = settings.clients[client.name].key_env
        raise ConfigError(f"{variable} holds the operator's key; give client `{client.name}` one of its own")
    return key


def operator_key_place(settings: Settings) -> str:
    return OPERATOR_KEY_ENV if read_key(OPERATOR_KEY_ENV) else str(Path(settings.data_dir, "operator.key"))
