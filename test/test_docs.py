"""The manual against the tree."""

import re
from pathlib import Path

import pytest
import typer

from insulator_detector.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "models/README.md"]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_every_command_shown_has_the_options_shown():
    commands = typer.main.get_command(app).commands
    text = "".join(page.read_text() for page in PAGES).replace("\\\n", "")
    shown = re.findall(r"insulator-detector ([a-z]+)([^`#|\n]*)", text)
    assert shown
    for name, rest in shown:
        known = {flag for p in commands[name].params for flag in (*p.opts, *p.secondary_opts)}
        assert set(re.findall(r"--[\w-]+", rest)) <= known, name + rest


def test_troubleshooting_quotes_messages_that_exist():
    source = "".join(path.read_text() for path in ROOT.glob("insulator_detector/**/*.py"))
    joined = re.sub(r'"\s+f?"', "", source)
    cells = re.findall(r"^\| (`.*?`) \|", (ROOT / "docs/troubleshooting.md").read_text(), re.M)
    quoted = [words for cell in cells for words in re.findall("`(.*?)`", cell)]
    assert quoted
    assert [words for words in quoted if words not in joined] == []
