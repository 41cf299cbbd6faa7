"""`--help`, its examples, and shell completion."""

import os
import re
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from condorbus.cli.catalog import ENTRIES, MODULES, TASKS, examples
from condorbus.cli.help import COMMON
from condorbus.cli.main import app
from condorbus.cli.options import _COMMON
from condorbus.common.ads.kinds import KINDS
from tests.reference import PAGE, PROGRAM, find, parse, render


def help_of(name=""):
    done = CliRunner().invoke(app, [*name.split(), "--help"], prog_name="condorbus")
    assert done.exit_code == 0, done.output
    return done.output


def test_the_catalog_has_every_command_and_no_other():
    groups = {name: getattr(find(name), "commands", [""]) for name in MODULES}
    assert set(PROGRAM.commands) == set(MODULES)
    assert {f"{name} {each}".strip() for name, members in groups.items() for each in members} == set(ENTRIES)
    assert tuple(each.name for each in _COMMON) == COMMON


def test_the_overview_lists_each_command_under_its_task_on_one_whole_line():
    text = help_of()
    for task, entries in TASKS.items():
        lines = text.partition(f"\n{task}:\n")[2].partition("\n\n")[0].splitlines()
        assert [re.split(r"  +", line.strip()) for line in lines] == [
            [name, entry.summary] for name, entry in entries.items()
        ]
    assert "A TOML config file." in text


def test_the_overview_imports_no_command():
    script = (
        "import sys, condorbus.cli.main as m; m.app(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "Follow jobs:" in done.stdout
    assert "condorbus.cli.commands" not in done.stdout


@pytest.mark.parametrize("name", {**MODULES, **ENTRIES})
def test_a_commands_help_has_an_example_that_parses_and_only_names_the_common_options(name):
    text = help_of(name)
    assert examples(name)
    for example in examples(name):
        assert f"  {example}\n" in text
        parse(example)
    assert (
        "  --config --pool --broker --search --data-dir --namespace\n  --timezone --log-format --verbose\n"
        in text
    )
    assert "A TOML config file." not in text
    assert all(each.help for each in find(name).params)


@pytest.mark.parametrize("line", ["why --wher x", "hostmap sho", "query", "fit --cpus many", "check --nope"])
def test_a_wrong_example_would_be_noticed(line):
    with pytest.raises((Exception, SystemExit)):
        parse(f"condorbus {line}")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("s", ["summary", "serve", "slots", "status", "schema"]),
        ("hostmap e", ["export"]),
        ("why --w", ["--where"]),
        ("why --po", ["--pool"]),
        ("check --not", ["--not-overloaded"]),
        ("check --format c", ["csv"]),
        ("query ", [*KINDS, "events", "summary"]),
        ("--pool p query job", ["job", "job_event"]),
    ],
)
def test_bash_is_offered_completions(typed, offered):
    words = f"condorbus {typed}"
    asked = {"_CONDORBUS_COMPLETE": "complete_bash", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    command = [sys.executable, "-m", "condorbus.cli"]
    done = subprocess.run(command, env=os.environ | asked, capture_output=True, text=True, check=True)
    assert sorted(done.stdout.split()) == sorted(offered)


def test_the_reference_is_current():
    assert PAGE.read_text() == render(), "run `make reference`"
