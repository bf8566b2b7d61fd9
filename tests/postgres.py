"""A real PostgreSQL on a free port of this machine, which a test may stop and start again."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import psycopg
import pytest

PASSWORD = "s3cret-Pa55"
# PostgreSQL refuses to run as root.
_OWNER = "nobody" if os.name == "posix" and os.geteuid() == 0 else None
_numbers = count(1)


def _programs():
    """Debian keeps the server's programs off the PATH."""
    found = [shutil.which("initdb"), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    return next((Path(path).resolve().parent for path in found if path), None)


class Postgres:
    def __init__(self, folder):
        self._folder = folder
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        (folder / "password").write_text(PASSWORD)
        if _OWNER:
            shutil.chown(folder, _OWNER)
        self._run("initdb", "-N", "-U", "plant", "-E", "UTF8", "-A", "md5", "--pwfile=password")

    def start(self):
        options = f"-F -h 127.0.0.1 -p {self.port} -c unix_socket_directories=''"
        self._run("pg_ctl", "start", "--wait", "--log=server.log", "-o", options)

    def stop(self):
        """Drops every connection at once."""
        if (self._folder / "data" / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--wait", "--mode=fast")

    def url(self, database="postgres"):
        return f"postgresql://plant:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of an empty database."""
        name = f"plant_{next(_numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _run(self, program, *arguments):
        command = [_programs() / program, "-D", "data", *arguments]
        run = subprocess.run(command, cwd=self._folder, user=_OWNER, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr


@contextmanager
def running_postgres():
    if not _programs():
        pytest.skip("PostgreSQL is not installed")
    # Another user than root cannot enter pytest's own temporary folders.
    with tempfile.TemporaryDirectory(prefix="floorcast-postgres-") as folder:
        server = Postgres(Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop()
