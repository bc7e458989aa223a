"""The manual's commands run, and it leaves no command or option out."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

from regrade.cli import COMMANDS, main
from tests.running import DEMO, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
INTERPRETERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}


def blocks(page, languages):
    return re.findall(rf"^```({'|'.join(languages)})\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, INTERPRETERS)], ids=lambda page: page.name
)
def test_a_pages_examples_run_in_order(page, tmp_path):
    shutil.copy(DEMO, tmp_path / "traces.jsonl")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for language, code in blocks(page, INTERPRETERS):
        done = subprocess.run(
            [*INTERPRETERS[language], code],
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{code}\n{done.stderr}"


def options_of(name):
    return {
        flag
        for option in main.get_command(None, name).params
        if isinstance(option, click.Option)
        for flag in option.opts
    }


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_option_is_in_the_manual(name):
    manual = "\n".join(page.read_text() for page in PAGES)
    assert f"regrade {name}" in manual
    assert options_of(name) - set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", manual)) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_that_need_a_server_use_real_options(page):
    for _, code in blocks(page, ["console"]):
        for name, rest in re.findall(r"\bregrade ([a-z]+)\b([^#|&\n]*)", code.replace("\\\n", " ")):
            assert set(re.findall(r"(?<= )--?[a-z][a-z-]*", rest)) <= options_of(name)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def documented_fields(header):
    """The names in the first column of the table in reports.md that has this header."""
    table = (ROOT / "docs" / "reports.md").read_text().split(f"\n| {header} |")[1].split("\n\n")[0]
    return {name for row in table.splitlines()[2:] for name in re.findall(r"`(\w+)`", row.split("|")[1])}


def test_the_documented_fields_are_the_real_ones(cli):
    report, trace = cli.json("run", "--grader", "none"), cli.export()[0]
    assert documented_fields("Key of the JSON") <= report.keys()
    assert documented_fields("Field of a row") <= report["overall"].keys()
    assert documented_fields("Field") == trace.keys() - {"expected_label", "error"}  # The demo's own columns.
