"""Each page's commands and Python, run in order in a folder with a small shop and its model."""

import ast
import os
import re
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from chaos.server_process import FLOORCAST, free_port, http_client, is_ready, until
from manual import PAGES, blocks, each_page, find_command, shell_lines
from msgspec.structs import replace
from typer.testing import CliRunner

from floorcast.cli.main import app
from floorcast.eventlog import LogFormat, read_log, simulate, write_log

LOGS = ("export.csv", "history.csv", "last-5-days.csv", "log.csv", "shop.csv")
SERVER = "http://127.0.0.1:8000"
# These need a broker or a GPU, never end, or train for long. Their flags are checked by test_docs.
NOT_RUN = re.compile(
    r"^floorcast (demo|worker|board|trainer|shop) |--broker|cuda|/stream$"
    r"|--preset|--search|evaluate.*--sample|\b(LOG|MODEL)\b"
)
SLOW_PYTHON = "preset("


class Reader:
    """Types what a page shows. The server that it talks to is its own, on a free port."""

    def __init__(self, cleanup):
        self._cleanup, self._url = cleanup, None

    def follow(self, language, text):
        if named := re.match(r"# (\w+\.\w+)\n", text):
            Path(named[1]).write_text(text)
        if language == "sh":
            for words in filter(is_run, shell_lines(text)):
                self._run(words)
        elif language == "python":
            code = ast.parse(text.replace(SERVER, self._server()) if SERVER in text else text)
            if SLOW_PYTHON in text:
                code.body = [line for line in code.body if isinstance(line, ast.ImportFrom)]
            exec(compile(code, "the page", "exec"), {})
        elif language == "csv":
            Path("orders.csv").write_text(text)
            assert read_log(LOGS[0], LogFormat(orders=Path("orders.csv"))).other_messages

    def _run(self, words):
        if any(SERVER in word for word in words):
            words = [word.replace(SERVER, self._server()) for word in words]
        if words[0] == "curl":
            subprocess.check_call([*words, "--fail-with-body", "--no-progress-meter"])
        elif words[1] in ("serve", "start"):
            self._serve(*words[1:])
        else:
            result = CliRunner().invoke(app, words[1:], catch_exceptions=False)
            assert result.exit_code == 0, result.output

    def _server(self):
        return self._url or self._serve("serve", "--model", "model", "--state", "state")

    def _serve(self, *arguments):
        self._cleanup.close()
        port = free_port()
        self._url, environment = f"http://127.0.0.1:{port}", {"FLOORCAST_PORT": str(port)}
        server = subprocess.Popen([FLOORCAST, *arguments], env=os.environ | environment)
        self._cleanup.enter_context(server)
        self._cleanup.callback(server.kill)
        with http_client(self._url) as http:
            until(lambda: server.poll() is not None or is_ready(http))
        assert server.poll() is None
        return self._url


def is_run(words):
    line = " ".join(words)
    is_ours = words[0] == "floorcast" or (words[0] == "curl" and SERVER in line)
    goes_elsewhere = re.search("://|--host|--port", line.replace(SERVER, ""))
    return is_ours and not goes_elsewhere and not NOT_RUN.search(line)


@pytest.fixture(scope="module")
def small_log(tmp_path_factory):
    """One of its orders has the name that the manual asks about."""
    events = simulate(cases=80, seed=2)
    first = events[0].case_id
    events = [replace(e, case_id="WO-1140") if e.case_id == first else e for e in events]
    write_log(events, path := tmp_path_factory.mktemp("manual") / "log.csv")
    return path


@each_page
def test_a_page_can_be_followed(page, small_log, model_store, tmp_path, monkeypatch):
    for name in LOGS:
        shutil.copy(small_log, tmp_path / name)
    shutil.copytree(model_store, tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    with ExitStack() as cleanup:
        reader = Reader(cleanup)
        for language, text in blocks(page):
            reader.follow(language, text)


def test_the_main_commands_are_among_those_that_are_run():
    scripts = [text for page in PAGES for language, text in blocks(page) if language == "sh"]
    run = {find_command(words[1:])[0] for words in shell_lines("".join(scripts)) if is_run(words)}
    assert run >= {
        *("simulate", "inspect", "convert", "train", "evaluate", "replay", "explain", "routes"),
        *(
            "start",
            "serve",
            "publish",
            "rules check",
            "rules mine",
            "models rollback",
            "models promote",
        ),
    }
