"""The installation's secret, and what is derived from it. None of this is ever kept in Redis."""

import hashlib
import hmac
import os
import secrets
from collections.abc import Callable
from pathlib import Path

from memsieve.core.errors import ConfigError

SECRET_ENV = "MEMSIEVE_SECRET"
OPERATOR_KEY_ENV = "MEMSIEVE_OPERATOR_KEY"
SHORTEST_SECRET = 32
_TAG_BYTES = 16


class Keys:
    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()
        self._text = hashlib.blake2b(key=self.derive("text"), digest_size=12)
        self._seal = hashlib.blake2b(key=self.derive("records"), digest_size=_TAG_BYTES)
        # Lets a store tell that a replica came with another secret.
        self.fingerprint = self.derive("fingerprint")[:8].hex()

    def derive(self, purpose: str) -> bytes:
        return hmac.digest(self._secret, purpose.encode(), "sha256")

    def digest(self, text: str) -> str:
        """A keyed digest: without the secret, nobody can test a guess of the text against it."""
        hasher = self._text.copy()
        hasher.update(text.encode("utf-8", "surrogatepass"))
        return hasher.hexdigest()

    def seal(self, place: str, value: bytes) -> bytes:
        """Authenticate a value for one place, so that it can't be forged or moved to another."""
        hasher = self._seal.copy()
        hasher.update(b"%d:%b%b" % (len(place), place.encode(), value))
        return hasher.digest() + value

    def unseal(self, place: str, sealed: bytes) -> bytes | None:
        value = sealed[_TAG_BYTES:]
        return value if hmac.compare_digest(self.seal(place, value), sealed) else None


def load_keys(data_dir: Path) -> Keys:
    return Keys(load_secret(SECRET_ENV, data_dir / "secret.key"))


def load_operator_key(data_dir: Path) -> str:
    return load_secret(OPERATOR_KEY_ENV, data_dir / "operator.key")


def load_secret(variable: str, path: Path, make: Callable[[], str] = lambda: secrets.token_hex(32)) -> str:
    """Read a secret from the environment, or else from a file that is made on first use."""
    secret, origin = os.environ.get(variable, "").strip(), variable
    if not secret:
        try:
            if not path.exists():
                _create_once(path, make())
            secret, origin = path.read_text(encoding="utf-8-sig").strip(), str(path)
        except (OSError, UnicodeError) as error:
            raise ConfigError(f"can't use {path}: {error}; mend `data_dir`, or set {variable}") from None
    if len(secret) < SHORTEST_SECRET:
        raise ConfigError(f"{origin} must hold at least {SHORTEST_SECRET} characters")
    return secret


def _create_once(path: Path, content: str) -> None:
    # Workers start together: a link appears whole or not at all, and the first one stays.
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(8)}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write(content + "\n")
            file.flush()
            os.fsync(file.fileno())
        os.link(draft, path)
    except FileExistsError:
        pass
    finally:
        draft.unlink(missing_ok=True)
