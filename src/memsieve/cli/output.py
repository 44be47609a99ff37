"""What a command prints: results on stdout; errors, questions and progress on stderr."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from msgspec import json
from rich.console import Console, RenderableType
from rich.segment import Segment, Segments
from rich.text import Text

from memsieve.actions.display import defuse, plain
from memsieve.actions.failures import error_body
from memsieve.core.documents import describe
from memsieve.core.errors import MemsieveError

_PIPE_COLUMNS = 120


@cache
def _console(stderr: bool) -> Console:
    piped = not (sys.stderr if stderr else sys.stdout).isatty() and "COLUMNS" not in os.environ
    width = _PIPE_COLUMNS if piped else None
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def show(renderable: RenderableType, *, stderr: bool = False) -> None:
    console = _console(stderr)
    options = console.options
    if isinstance(renderable, str | Text):
        # The terminal wraps a long line, and a pipe gets it whole.
        options = options.update(no_wrap=True, overflow="ignore")
    # Whatever a renderer forgot, no escape code leaves here.
    segments = (Segment(defuse(part.text), part.style) for part in console.render(renderable, options))
    console.print(Segments(segments), crop=False)


def write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def write_json(value: object) -> None:
    write(json.encode(value) + b"\n")


def show_error(error: MemsieveError, as_json: bool) -> None:
    if as_json:
        write_json(error_body(error))
    show(Text.assemble(("error: ", "bold red"), plain(error.message, lines=True)), stderr=True)
    for issue in error.issues:
        if describe(issue) not in error.message:
            show(Text.assemble("  ", plain(describe(issue))), stderr=True)


@contextmanager
def progress_bar(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    from rich import progress

    console = _console(True)
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task(defuse(description), total=total)
        yield lambda count: bar.advance(task, count)
