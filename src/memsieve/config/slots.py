"""Mistakes in a declared slot."""


def check_slot(key: str | None, value: str | None, pattern: str | None) -> None:
    if bool(key) == bool(pattern):
        raise ValueError("a slot needs either `key` or `pattern`")
    if not pattern:
        return
    if value is not None:
        raise ValueError("`value` goes with `key`; in a pattern it is a named group")
    # Most configs have no pattern, and load sooner without RE2.
    import re2

    from memsieve.core.conditions import compile_pattern

    try:
        groups = compile_pattern(pattern).groupindex
    except re2.error:
        raise ValueError("`pattern` is not a valid RE2 pattern") from None
    if b"value" not in groups:
        raise ValueError("`pattern` needs a group named `value`, such as (?P<value>\\w+)")
