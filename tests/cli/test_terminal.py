import csv
import io
import json
import logging
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from condorbus.cli.output import logs
from tests.support import slot

CONTROLS = "\x1b\x07\x9b\x7f\u202e\u2066\u200f"
NAME = f"a{CONTROLS}z"


@pytest.fixture
def cli(cli):
    ad = slot(NAME, GPUs=1, GLIDEIN_Site=NAME, State="Claimed", RemoteOwner=NAME)
    (cli.directory / "ads.json").write_text(json.dumps(ad))
    return cli


def on_terminal(cli, *arguments):
    near, far = pty.openpty()
    command = [sys.executable, "-m", "condorbus.cli", *arguments]
    shown = b""
    with subprocess.Popen(command, env=cli.environment, cwd=cli.directory, stdout=far, stderr=far):
        os.close(far)
        with suppress(OSError):
            while data := os.read(near, 65536):
                shown += data
    os.close(near)
    return shown.decode()


def test_parquet_is_refused_with_a_hint(cli):
    assert "add `> rows.parquet`" in on_terminal(cli, "slots", "--ads", "ads.json", "--format", "parquet")


@pytest.mark.parametrize(
    "command",
    [
        "slots",
        "query slot --format csv",
        "query slot --format jsonl",
        "summary --json",
        "check --require false",
        "check --require false --json",
        "metrics --once --format prometheus",
        "metrics --once --format jsonl",
    ],
)
def test_no_control_character_of_an_ad_reaches_a_terminal(cli, command):
    shown = on_terminal(cli, *command.split(), "--ads", "ads.json")
    assert "\\u202e" in shown
    assert not set(shown) & set(CONTROLS)


def test_json_on_a_terminal_and_csv_in_a_pipe_keep_their_data(cli):
    shown = on_terminal(cli, "query", "slot", "--format", "jsonl", "--ads", "ads.json")
    [row] = csv.DictReader(io.StringIO(cli("slots", "--ads", "ads.json").stdout))
    assert json.loads(shown)["Name"] == row["Slot Name"] == NAME


@pytest.mark.parametrize("style", ["text", "json"])
def test_an_error_or_a_log_line_has_no_control_character_and_forges_no_line(cli, capsys, monkeypatch, style):
    monkeypatch.setattr(logs._HANDLER, "as_json", style == "json")
    logs._HANDLER.handle(logging.makeLogRecord({"msg": f"{NAME}\nforged", "levelname": "INFO", "name": "n"}))
    for text in (
        capsys.readouterr().err,
        cli("slots", "--ads", NAME, "--log-format", style, expect=2).stderr,
    ):
        assert "\\u202e" in text
        assert text.count("\n") == 1
        assert not set(text) & set(CONTROLS)
