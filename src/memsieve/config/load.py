"""From `memsieve.yaml`, the environment and flags to checked settings."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from memsieve.config.checks import blank_identities, mistakes
from memsieve.config.environment import Variable, read_variables
from memsieve.config.secrets import key_mistakes
from memsieve.config.settings import Settings, Tls
from memsieve.core.documents import Document, parse_yaml, refusal, tidy
from memsieve.core.errors import ConfigError, Issue
from memsieve.core.yaml_tree import Path as Place

DEFAULT_FILES = (Path("memsieve.yaml"), Path("memsieve.yml"))


def find_config(path: Path | None) -> Path | None:
    return path or next((file for file in DEFAULT_FILES if os.path.lexists(file)), None)


def load_settings(
    path: Path | None = None, overrides: Mapping[str, Any] | None = None, *, serving: bool = False
) -> Settings:
    """`overrides` has the file's shape and is laid over it. Only `serving` needs the keys to be set."""
    file = find_config(path)
    try:
        settings = _check(*_read(file), overrides or {}, serving)
    except ConfigError as error:
        if not any(issue.line for issue in error.issues):
            raise
        raise ConfigError(f"{file}: {error.message}", issues=error.issues) from None
    return _anchor(settings, file.parent if file else Path())


def _read(file: Path | None) -> tuple[Document, list[Issue]]:
    try:
        data = file.read_bytes() if file else b""
    except OSError as error:
        hint = "; `memsieve init` writes one" if isinstance(error, FileNotFoundError) else ""
        raise ConfigError(f"can't read {file}: {error.strerror}{hint}") from None
    issues: list[Issue] = []
    return parse_yaml(data, ConfigError, issues), issues


def _check(document: Document, issues: list[Issue], overrides: Mapping[str, Any], serving: bool) -> Settings:
    if isinstance(document.value, dict):
        for variable in read_variables(document.value, issues):
            document = _Overlaid(document, variable.overrides, variable)
        document = _Overlaid(document, overrides)
    value = tidy(document, Settings, issues)
    try:
        settings = msgspec.convert(value, Settings)
    except msgspec.ValidationError as error:
        raise refusal(ConfigError, issues or [Issue("", str(error))]) from None
    found = [*mistakes(settings), *blank_identities(value.get("clients", {}))]
    if serving:
        wrong = {mistake.path for mistake in found}
        found += [mistake for mistake in key_mistakes(settings) if mistake.path not in wrong]
    # A setting that was refused above would seem to be missing, and be blamed twice.
    refused = " ".join(f"{issue.path} {issue.hint}" for issue in issues)
    issues += [
        document.issue(mistake.path, mistake.message, mistake.hint)
        for mistake in found
        if not (mistake.unless and mistake.unless in refused)
    ]
    if issues:
        raise refusal(ConfigError, issues)
    return settings


class _Overlaid(Document):
    """What a flag or a variable set stands on no line of the file."""

    def __init__(
        self, file: Document, overrides: Mapping[str, Any], variable: Variable | None = None
    ) -> None:
        super().__init__(_merge(file.value, overrides))
        self._file = file
        self._overrides = overrides
        self._variable = variable

    def line(self, path: Place) -> int | None:
        return None if self._is_overridden(path) else self._file.line(path)

    def spelling(self, path: Place) -> str | None:
        if not self._is_overridden(path):
            return self._file.spelling(path)
        return self._variable.spelling(path) if self._variable else None

    def issue(self, path: Place, message: str, hint: str | None = None) -> Issue:
        if not self._is_overridden(path):
            return self._file.issue(path, message, hint)
        return super().issue(
            path, f"{message} (in {self._variable.name})" if self._variable else message, hint
        )

    def _is_overridden(self, path: Place) -> bool:
        value: Any = self._overrides
        for step in path:
            if not isinstance(value, Mapping) or step not in value:
                break
            value = value[step]
        return not isinstance(value, Mapping)


def _merge(base: Any, over: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(over, Mapping)):
        return over
    return {**base, **{name: _merge(base.get(name), value) for name, value in over.items()}}


def _anchor(settings: Settings, folder: Path) -> Settings:
    def anchored(path: str) -> str:
        return str((folder / os.path.expanduser(path)).absolute())

    tls = settings.tls
    return replace(
        settings,
        data_dir=anchored(settings.data_dir),
        policy=None if settings.policy is None else anchored(settings.policy),
        resolvers={
            name: replace(one, folder=one.folder and anchored(one.folder))
            for name, one in settings.resolvers.items()
        },
        tls=None if tls is None else Tls(anchored(tls.cert_file), anchored(tls.key_file)),
    )
