"""What the manual names exists, and what it shows is valid."""

import json
import re

import generate
import pytest
from manual import (
    COMMANDS,
    PAGES,
    ROOT,
    blocks,
    each_page,
    find_command,
    flags_of,
    prose,
    shell_lines,
)
from message_schemas import validator

from floorcast.cli.settings import Settings, load_settings
from floorcast.stream.schemas import INBOUND, OUTBOUND

REFERENCE = ROOT / "docs" / "reference"


def links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        yield (page.parent / path).resolve() if path else page, anchor


def first_cells(name, left_out="^$"):
    """The names that start a reference page's rows, but for sections whose heading matches."""
    sections = re.split(r"^(?=##)", (REFERENCE / name).read_text(), flags=re.MULTILINE)
    text = "".join(section for section in sections if not re.match(left_out, section))
    return re.findall(r"^\| `(.*?)` \|", text, re.MULTILINE)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target).lower(), re.MULTILINE)
            anchors = {re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings}
            assert anchor in anchors, target


def test_pages_that_the_source_names_exist():
    folders = ("cli", "eventlog", "models", "rules", "stream", "training", "deploy", "examples")
    files = [
        ROOT / "docker-compose.yml",
        *(p for name in folders for p in (ROOT / name).rglob("*")),
    ]
    for file in files:
        if file.is_file() and file.parent.name != "__pycache__":
            for name in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text(errors="replace")):
                assert (ROOT / name).exists(), file


def test_the_readme_leads_to_every_page_and_the_manual_to_every_example():
    assert set(PAGES[1:]) <= {target for target, _ in links(PAGES[0])}
    examples = {path for path in (ROOT / "examples").iterdir() if path.is_file()}
    assert examples <= {target for page in PAGES for target, _ in links(page)}


@each_page
def test_commands_and_flags_in_the_text_exist(page):
    shown = {word for _, text in blocks(page) for word in text.split()}
    for first, *rest in map(str.split, re.findall(r"`([^`]*[^`\s][^`]*)`", prose(page))):
        name, _ = find_command(rest if first == "floorcast" else [first, *rest])
        flags = {word for word in (first, *rest) if re.fullmatch(r"--[a-z-]+", word)}
        if name:
            assert flags <= flags_of(name), name
        elif first == "floorcast" and rest:
            assert rest[0] in {
                "COMMAND",
                "--help",
                "--version",
                *(name.split()[0] for name in COMMANDS),
            }
        elif first in flags:
            assert first in flags_of(*COMMANDS) | shown


@each_page
def test_shell_commands_parse(page):
    scripts = [text for language, text in blocks(page) if language == "sh"]
    for program, *words in shell_lines("".join(scripts)):
        if program == "floorcast":
            name, arguments = find_command(words)
            COMMANDS[name].make_context(name, arguments)


@each_page
def test_make_targets_and_scripts_exist(page):
    text = page.read_text()
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"(?:`|^)make ([\w-]+)(?=`| +#| &&| [A-Z]|$)", text, re.M)) <= {*targets}
    for path in re.findall(
        r"\b(?:benchmarks|tests|deploy|examples|cli|stream|training|eventlog)/[\w/.-]*\w", text
    ):
        assert (ROOT / path).exists()


@each_page
def test_toml_loads_as_settings_and_messages_fit_a_schema(page, tmp_path):
    for language, text in blocks(page):
        if language == "toml":
            (tmp_path / "plant.toml").write_text(text)
            assert load_settings(tmp_path / "plant.toml").model_fields_set
        elif language == "json" and "case_id" in (message := json.loads(text)):
            assert any(validator(name).is_valid(message) for name in INBOUND | OUTBOUND), text


@pytest.mark.parametrize("page", sorted(REFERENCE.glob("*.md")), ids=lambda page: page.name)
def test_the_reference_is_what_the_code_gives(page):
    assert generate.filled(page) == page.read_text(), "run: make docs"


def test_the_reference_has_each_setting_once():
    names = first_cells("settings.md", r"^###|^## Model settings")
    assert sorted(names) == sorted(Settings.model_fields)


def test_the_reference_has_each_route_and_each_metric_once():
    paths = generate.openapi()["paths"]
    routes = [f"{method.upper()} {path}" for path in paths for method in paths[path]]
    assert sorted(first_cells("http.md", "^## Filters")) == sorted(routes)
    metrics = [re.sub(r"(_total)?(\{.*)?$", "", name) for name in first_cells("metrics.md")]
    assert sorted(metrics) == sorted(generate.all_metrics())
