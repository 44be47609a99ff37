"""A second environment, for the SDKs that can't be installed beside their newer versions.

`older-sdks.in` names them, and `make constraints` pins them in `older-sdks.txt`.
"""

import fcntl
import subprocess
import sys
from functools import cache
from pathlib import Path

from uv import find_uv_bin

from tests.support.services import SERVICES, ServiceError

PINS = Path(__file__).with_name("older-sdks.txt")


@cache
def older_python():
    folder = SERVICES / "older-sdks"
    python, receipt, wanted = folder / "bin" / "python", folder / "receipt", sys.version + PINS.read_text()
    SERVICES.mkdir(exist_ok=True)
    with (SERVICES / "older-sdks.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (python.exists() and receipt.exists() and receipt.read_text() == wanted):
            _uv("venv", "--clear", "--python", sys.executable, folder)
            _uv("pip", "sync", "--python", python, PINS)
            receipt.write_text(wanted)
    return str(python)


def _uv(*arguments):
    done = subprocess.run([find_uv_bin(), "--quiet", *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise ServiceError(f"installing the older SDKs failed:\n{done.stderr[-2000:]}")
