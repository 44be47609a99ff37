"""How a command ends."""

from collections.abc import Iterator
from contextlib import contextmanager

from memsieve.bugs import describe_bug
from memsieve.cli.output import show_error
from memsieve.core.errors import CallerError, ConfigError, MemsieveError, NotFoundError, PolicyError

FAILED = 1
BAD_USAGE = 2
INTERRUPTED = 130


@contextmanager
def reporting_errors(as_json: bool = False) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise SystemExit(INTERRUPTED) from None
    except BrokenPipeError:
        # As after `| head`. click ends quietly.
        raise
    except MemsieveError as error:
        show_error(error, as_json)
        misused = isinstance(error, CallerError | ConfigError | PolicyError)
        raise SystemExit(BAD_USAGE if misused and not isinstance(error, NotFoundError) else FAILED) from None
    except Exception as error:
        # The system's own errors, such as a full disk, are no bugs.
        message = str(error) if isinstance(error, OSError) else describe_bug(error)
        show_error(MemsieveError(message), as_json)
        raise SystemExit(FAILED) from None
