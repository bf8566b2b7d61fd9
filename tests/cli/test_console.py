import json
import os
import pty
import subprocess
import sys
import time
from contextlib import suppress

from chaos.server_process import FLOORCAST, until

from floorcast.cli import console

NAME = "Cięcie\x1b[2J\x9b\u202e"
SHOWN = r"Cięcie\u001b[2J\u009b\u202e"
EVERY_WAY = f"""
import json, logging, sys, rich
from rich.text import Text
from floorcast.cli.console import log_to_stderr, note, showing_progress
from floorcast.cli.main import app, main
from floorcast.eventlog import FloorcastError

@app.command()
def say():
    print(json.dumps({NAME!a}, ensure_ascii=False))
    rich.print(Text({NAME!a}, style="bold"))
    log_to_stderr()
    with showing_progress("Working"):
        note({NAME!a})
        logging.warning({NAME!a})
        print({NAME!a}, file=sys.stderr)
    raise FloorcastError({NAME!a})

main()
"""


def test_a_terminal_gets_the_commands_styles_and_none_of_a_users_escapes():
    screen, terminal = pty.openpty()
    command = [sys.executable, "-c", EVERY_WAY, "say"]
    env = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=env):
        os.close(terminal)
        output = b""
        with suppress(OSError):  # Linux ends a terminal's output with an error.
            while more := os.read(screen, 4096):
                output += more
    os.close(screen)
    shown = output.decode()
    assert shown.count(SHOWN) == 6 and f"\x1b[1m{SHOWN}" in shown and f"error: {SHOWN}" in shown
    assert "Working" in shown and r"\u001b[?25l" not in shown
    assert json.loads(shown.splitlines()[0]) == NAME


def test_redirected_output_is_utf_8_whatever_the_code_page(tmp_path):
    log, rules = tmp_path / "log.csv", tmp_path / "rules.decl"
    log.write_text(f"case_id,activity,timestamp\n{NAME},{NAME},2024-01-01T09:00:00Z\n", "utf-8")
    rules.write_text(f"Absence[{NAME}]", "utf-8")
    env = os.environ | {"PYTHONIOENCODING": "cp1252", "COLUMNS": "200"}
    run = subprocess.run([FLOORCAST, "rules", "check", log, rules], capture_output=True, env=env)
    assert run.stdout.decode().count(SHOWN) == 2 and b"\x1b" not in run.stdout + run.stderr


def test_without_a_terminal_progress_is_a_line_now_and_then(monkeypatch, capsys):
    with console.showing_progress("Quick", 5) as progress:
        progress.done = 5
    assert capsys.readouterr() == ("", "")

    monkeypatch.setattr(console, "LINE_SECONDS", 0.01)
    with console.showing_progress("Reading", 2000) as progress:
        until(lambda: "Reading: 0 of 2,000 (0:00:" in capsys.readouterr().err)
        assert list(progress.counting(range(1500))) == list(range(1500))
        until(lambda: "Reading: 1,500 of 2,000 (" in capsys.readouterr().err)
        progress.update("Learning", 3, None)
        until(lambda: "Learning: 3 (" in capsys.readouterr().err)
    capsys.readouterr()
    time.sleep(0.05)
    assert capsys.readouterr() == ("", "")
