"""The `memsieve` command."""

import io
import sys
from collections.abc import Callable, Sequence

import click

from memsieve.actions.catalog import all_actions
from memsieve.actions.registry import AnyAction
from memsieve.cli.commands import ActionCommand
from memsieve.cli.serve import demo, serve_command


def build_cli(catalog: Callable[[], Sequence[AnyAction]]) -> click.Group:
    root = click.Group(
        "memsieve",
        [serve_command(catalog), demo],
        help="A memory firewall for AI agents.",
        epilog="Exit codes: 0 is success, 1 a failed check or operation, 2 bad usage.",
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    click.version_option(package_name="memsieve", message="memsieve %(version)s")(root)
    for action in catalog():
        if action.command:
            _group(root, action.command.words.split()).add_command(ActionCommand(action, action.command))
    for group in root.commands.values():
        if isinstance(group, click.Group):
            group.short_help = f"{group.name} {' | '.join(group.commands)}"
    return root


def _group(root: click.Group, words: list[str]) -> click.Group:
    group = root
    for word in words[:-1]:
        child = group.commands.setdefault(word, click.Group(word))
        assert isinstance(child, click.Group), f"`{word}` can't be both a command and a group"
        group = child
    return group


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The terminal may not be able to show every memory.
        sys.stdout.reconfigure(errors="backslashreplace")
    build_cli(all_actions)(prog_name="memsieve")
