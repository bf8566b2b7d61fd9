"""Starts the `floorcast` command without the seconds that it takes to import its libraries.

The process is a real one, with its own environment, files and signals, and floorcast's own code is
imported anew in it. It is forked from a process that has imported the libraries and nothing else.
The tests of the installed package, the manual and Windows start a whole interpreter instead.
"""

import multiprocessing
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

FLOORCAST = Path(sys.executable).with_name("floorcast")
LIBRARIES = ["torch._dynamo", "faust.app", "fastapi", "httpx", "pydantic_settings", "sqlalchemy"]
"""None may start a thread as it is imported, since a fork would lose that thread."""

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(LIBRARIES)


def popen(command, **options):
    """As `subprocess.Popen`, with `stdout` and `stderr` as named files.

    Outside a test nothing is forked, since the benchmarks measure a start and its memory.
    """
    is_forked = command[0] == FLOORCAST and "PYTEST_CURRENT_TEST" in os.environ
    return (Forked if is_forked else subprocess.Popen)(command, **options)


def run(command, env=None, timeout=None):
    """As `subprocess.run`, with the output captured as text."""
    with NamedTemporaryFile("w+") as stdout, NamedTemporaryFile("w+") as stderr:
        process = popen(command, env=env, stdout=stdout, stderr=stderr)
        try:
            status = process.wait(timeout)
        finally:
            process.kill()
        return subprocess.CompletedProcess(command, status, stdout.read(), stderr.read())


class Forked:
    def __init__(self, command, env=None, stdout=None, stderr=None, cwd=None):
        self.args = list(map(str, command))
        files = {number: file.name for number, file in ((1, stdout), (2, stderr)) if file}
        arguments = self.args, dict(os.environ if env is None else env), files, cwd
        self._process = _forks.Process(target=_main, args=arguments, daemon=True)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self._process.terminate()

    def kill(self):
        self._process.kill()


def _main(command, environment, files, folder):
    for number, path in files.items():
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), number)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder or ".")
    sys.argv = command

    from floorcast.cli.main import main

    main()
