"""The manual's commands. Those that a guide shows with their output run on the demo, and the rest are parsed."""

import os
import pty
import re
import shlex
import subprocess
import sys
import textwrap
from contextlib import suppress

import pytest

from .reference import parse
from .support import ROOT
from .test_docs import PAGES

GUIDES = [ROOT / "README.md", *sorted((ROOT / "docs/guides").glob("*.md"))]
PROGRAMS = {"condorbus": [sys.executable, "-m", "condorbus.cli"], "python": [sys.executable]}
pytestmark = pytest.mark.xdist_group("guides")


def blocks(path, language):
    return [textwrap.dedent(each) for each in re.findall(rf"```{language}\n(.*?)```", path.read_text(), re.S)]


def words(text):
    """Figures, dates, units and the places where lines wrap change with the time and the terminal."""
    return set(re.findall(r"[A-Za-z_]{4,}", re.sub(r"\x1b\[[\d;]*m", "", text)))


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """Runs a line on a terminal, beside a demo that has been run as the first guide says."""
    directory = tmp_path_factory.mktemp("guides")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("CONDORBUS_")}
    environment |= {"CONDORBUS_DATA_DIR": str(directory / "data"), "COLUMNS": "110"}

    def run(line):
        program, *arguments = shlex.split(line)
        near, far = pty.openpty()
        shown, command = b"", [*PROGRAMS[program], *arguments]
        with subprocess.Popen(command, env=environment, cwd=directory, stdout=far, stderr=far) as process:
            os.close(far)
            with suppress(OSError):
                while data := os.read(near, 65536):
                    shown += data
        os.close(near)
        assert process.returncode == 0, shown.decode()
        return shown.decode()

    run("condorbus demo")
    environment["CONDORBUS_NAMESPACE"] = "demo"
    (directory / "holds.py").write_text(*blocks(ROOT / "docs/guides/service.md", "python"))
    return run


@pytest.mark.parametrize(
    "path", [each for each in GUIDES if blocks(each, "console")], ids=lambda path: path.stem
)
def test_the_demo_answers_as_the_guide_shows(shell, path):
    for block in blocks(path, "console"):
        line, _, shown = block.removeprefix("$ ").partition("\n")
        printed = shell(line)
        assert words(shown) <= words(printed), f"{line}\n{printed}"
        if line == "python holds.py":
            assert "is held" not in shell(line)


def test_the_monthly_report_is_a_csv(shell):
    line = blocks(ROOT / "docs/guides/report.md", "sh")[-1].partition(" > ")[0]
    month = re.search(r"\d{4}-\d\d", shell("condorbus query history --by month"))[0]
    this_month = re.sub(r"--since \S+", f"--since {month} --until now", line)
    assert "\nSkySurvey,sim_astro" in shell(this_month)


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_the_commands_of_every_page_parse(path):
    text = "".join(blocks(path, "(?:sh|console|text)")).replace("\\\n", " ")
    for line in re.findall(r"^(?:\$ )?(condorbus .*)", text, re.MULTILINE):
        parse(re.sub(r" (> [\w.]+|&)$", "", line))
