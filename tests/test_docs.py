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
def test_examples_that_need_a_server_use_real_options_and_links_resolve(page):
    for _, code in blocks(page, ["console"]):
        for name, rest in re.findall(r"\bregrade ([a-z]+)\b([^#|&\n]*)", code.replace("\\\n", " ")):
            assert set(re.findall(r"(?<= )--?[a-z][a-z-]*", rest)) <= options_of(name)
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
