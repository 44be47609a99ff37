"""Reporting a fault of memsieve's own."""

import os
import traceback
from pathlib import Path

DEBUG_ENV = "MEMSIEVE_DEBUG"


def describe_bug(error: Exception) -> str:
    """Where it happened. The exception's own message may hold memory text, so it is shown only on request."""
    if os.environ.get(DEBUG_ENV):
        return "".join(traceback.format_exception(error))
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    places = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in reversed(frames))
    return f"internal error: {type(error).__name__} at {places} (set {DEBUG_ENV}=1 for details)"
