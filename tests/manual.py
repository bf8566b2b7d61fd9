"""The manual's pages, and the code in them."""

import re
import shlex
from pathlib import Path

import pytest
from generate import leaf_commands
from typer.main import get_command

from floorcast.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize(
    "page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix()
)
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
COMMANDS = dict(leaf_commands(get_command(app)))


def blocks(page):
    """Each one's language and text."""
    for language, text in FENCED.findall(page.read_text()):
        yield language or ("sh" if text.startswith("floorcast ") else "text"), text


def shell_lines(text):
    """The words of each command."""
    lines = text.replace("\\\n", " ").replace(" && ", "\n").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def prose(page):
    return FENCED.sub("", page.read_text())


def find_command(words):
    """Its name, and the words that follow. The name is None if they start no command."""
    for length in (2, 1):
        if (name := " ".join(words[:length])) in COMMANDS:
            return name, words[length:]
    return None, words


def flags_of(*names):
    parameters = [each for name in names for each in COMMANDS[name].params]
    return {"--help", *(flag for each in parameters for flag in each.opts + each.secondary_opts)}
