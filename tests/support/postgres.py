"""A real PostgreSQL with pgvector."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import psycopg
import trustme

from tests.support.services import START_SECONDS, ServiceError, _install_into, free_port, install, wait_until

PASSWORD = "the-database-password"
_OLDEST = 14
_PACKAGES = ("postgresql>=17", "pgvector>=0.8")
_HBA = """
host all plain 127.0.0.1/32 password
host all legacy 127.0.0.1/32 md5
host all trusted 127.0.0.1/32 trust
host all all 127.0.0.1/32 scram-sha-256
"""


def unprivileged():
    """Arguments for `subprocess`: Postgres and PgBouncer refuse to run as root."""
    if os.geteuid():
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def hand_over(folder):
    if who := unprivileged():
        for path in (folder, *folder.iterdir()):
            os.chown(path, who["user"], who["group"])


def _output(*command):
    try:
        done = subprocess.run(command, capture_output=True, text=True, cwd="/", **unprivileged())
    except OSError:
        return ""
    return "" if done.returncode else done.stdout.strip()


def _has_pgvector(programs):
    version = _output(programs / "postgres", "-V").partition(") ")[2].partition(".")[0]
    shared = _output(programs / "pg_config", "--sharedir")
    return version.isdigit() and int(version) >= _OLDEST and Path(shared, "extension/vector.control").exists()


@cache
def _reachable_copy():
    return tempfile.TemporaryDirectory(prefix="postgres-programs-")


def _from_conda_forge():
    prefix = install("postgres", *_PACKAGES)
    if _output(prefix / "bin/postgres", "-V"):
        return prefix / "bin"
    # The checkout is in a folder that `nobody` can't enter, such as /root.
    folder = Path(_reachable_copy().name)
    folder.chmod(0o755)
    if not (folder / "postgres").exists():
        _install_into(folder / "postgres", _PACKAGES)
    return folder / "postgres/bin"


class Postgres:
    """`with Postgres() as server`. It has TLS and SCRAM; `app` is its superuser."""

    def __init__(self):
        self.port = free_port()
        self.process = None
        self._databases = 0

    def __enter__(self):
        found = shutil.which("postgres")
        if found and _has_pgvector(programs := Path(found).resolve().parent):
            try:
                return self._start(programs)
            except (ServiceError, psycopg.Error):
                self.close()
        return self._start(_from_conda_forge())

    def __exit__(self, *_):
        self.close()

    def url(self, database="postgres", user="app", password=PASSWORD):
        return f"postgresql://{user}{password and ':' + password}@127.0.0.1:{self.port}/{database}"

    def connect(self, database="postgres", **options):
        return psycopg.connect(self.url(database), autocommit=True, **options)

    def new_database(self):
        self._databases += 1
        name = f"test_{self._databases}"
        with self.connect() as admin:
            admin.execute(f"CREATE DATABASE {name}")
        return name

    def close(self):
        if self.process is not None:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait(START_SECONDS)
            self.process = None
        self._folder.cleanup()

    def _start(self, programs):
        self.programs = programs
        self._folder = tempfile.TemporaryDirectory(prefix="postgres-")
        folder, authority = Path(self._folder.name), trustme.CA()
        self.root_certificate, self.certificate = folder / "root.pem", folder / "server.pem"
        authority.cert_pem.write_to_path(self.root_certificate)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(self.certificate)
        self.certificate.chmod(0o600)
        (folder / "password").write_text(PASSWORD)
        (folder / "hba").write_text(_HBA)
        hand_over(folder)
        options = ["-U", "app", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "-N"]
        made = subprocess.run(
            [programs / "initdb", "-D", "data", *options], cwd=folder, capture_output=True, **unprivileged()
        )
        if made.returncode:
            raise ServiceError(f"initdb failed:\n{made.stderr.decode()[-2000:]}")
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "hba_file": folder / "hba",
            "ssl": "on",
            "ssl_cert_file": self.certificate,
            "ssl_key_file": self.certificate,
            "fsync": "off",
            "shared_buffers": "64MB",
            "max_prepared_transactions": 2,
        }
        command = [
            programs / "postgres",
            "-D",
            "data",
            *(f"--{name}={value}" for name, value in settings.items()),
        ]
        self._log = folder / "log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, **unprivileged())
        try:
            wait_until(self._answers, "Postgres to start")
            with self.connect() as admin:
                admin.execute("CREATE EXTENSION vector")
        except BaseException:
            self.close()
            raise
        return self

    def _answers(self):
        if self.process.poll() is not None:
            raise ServiceError(f"Postgres stopped:\n{self._log.read_text()[-2000:]}")
        try:
            self.connect().close()
        except psycopg.OperationalError:
            return False
        return True
