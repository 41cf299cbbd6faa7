"""What stands between « and » quotes a dropped attribute. HTCondor 23.9 and 25.14 gave these reasons."""

import json
import re

import pytest

from condorbus.common.classad.raw import expression
from condorbus.common.config.settings import Secrets
from condorbus.producers.convert.converter import MAX_STRING
from condorbus.producers.convert.secrets import redacted
from condorbus.producers.convert.secrets.quotes import with_quoted
from tests.servers.server import wait_for

from .test_secrets import cleaned, convert, planted

FAILED = "Error from slot1_1@localhost: Failed to execute '/a/run' with arguments "
MISSING = "(errno=2: 'No such file or directory')"
REASONS = [
    ("Args", f"{FAILED}«1»: {MISSING}"),
    ("Args", f"""{FAILED}«a' 'b it''''s "q" x: (errno=1: 'y') z»: {MISSING}"""),
    ("Args", f"{FAILED}«a --password b»: {MISSING}"),
    ("Arguments", f"{FAILED}«a»: invalid interpreter (/no/sh) specified on first line of script {MISSING}"),
    ("PreArgs", f"{FAILED}«a»: No such file or directory"),
    ("Arg*", f"{FAILED}«cut off in the mid»"),
    ("Cmd", f"Failed to execute '«/a/run»' with arguments a: {MISSING}"),
    ("Out", "Failed to open '«/a/out»' as standard output: No such file or directory (errno 2)"),
    (
        "TransferInput",
        "Transfer input files failure at access point localhost while sending files to execution point"
        " slot1_1@localhost. Details: «reading from file /a/in.txt»: (errno 2) No such file or directory",
    ),
    ("PeriodicRemove", """The job attribute PeriodicRemove expression '«Args == "a"»' evaluated to TRUE"""),
    ("Iwd", f"{FAILED}a: {MISSING}"),
]


@pytest.mark.parametrize(("dropped", "sample"), REASONS)
def test_a_reason_loses_its_quote_though_the_ad_lacks_the_dropped_attribute(dropped, sample):
    names = ("HoldReason", "LastHoldReason", "VacateReason", "MyCopy")
    raw, expected = dict.fromkeys(names, planted(sample)), dict.fromkeys(names, cleaned(sample))
    assert convert(raw, drop=(dropped,)) == expected
    assert redacted(convert(raw), Secrets(drop=(dropped,))) == expected


def test_a_reason_that_is_cut_loses_its_quote():
    stored = convert({"HoldReason": FAILED + "a " * MAX_STRING})
    assert redacted(stored, Secrets(drop=("Args",)))["HoldReason"].startswith(f"{FAILED}[removed][cut from ")


@pytest.mark.parametrize("args", ["--patient 17", "patient17", "patientseventeen", '-n "a\\b"'])
def test_a_dropped_text_is_removed_wherever_it_is_repeated(args):
    def job(quote):
        return {
            "HoldReason": f"bad: {quote}.",
            "Note": [{"Line": f"run {quote}"}],
            "PeriodicHoldReason": expression(f'strcat({json.dumps(quote)}, "")'),
        }

    raw, expected = job(args) | {"Args": args}, convert(job("[removed]"))
    assert convert(raw, drop=("Args",)) == expected
    assert redacted(convert(raw), Secrets(drop=("Args",))) == expected


@pytest.mark.parametrize("args", ["", "1", "2048", "1 2", "memory", "exceeded", "ada1815", "eeded its"])
def test_a_dropped_text_takes_nothing_with_it_that_is_the_same_by_chance(args):
    job = {
        "HoldReason": "Job 1 exceeded its memory of 2048 MB on cores 1 2",
        "Owner": "ada1815",
        "GlobalJobId": "ada1815#1.0#2048",
    }
    assert convert(job | {"Args": args}, drop=("Args",)) == job


def test_a_projection_gains_only_what_is_dropped():
    assert with_quoted(("Owner",), Secrets()) == ("Owner",)
    assert with_quoted((), Secrets(drop=("Args",))) == ()
    asked = with_quoted(("Owner",), Secrets(drop=("Arg*", "Patient")))
    assert set(asked) == {"Owner", "args", "arguments", "patient"}


def test_the_arguments_of_held_jobs_are_stored_nowhere(condor, make_cli, tmp_path):
    pool = condor("COLLECTOR SCHEDD STARTD NEGOTIATOR", PERIODIC_EXPR_INTERVAL=1)
    config = tmp_path / "drop.toml"
    config.write_text('[secrets]\ndrop = ["Args"]\n')
    run = ("run", "--once", "--pool", f"p={pool.address}", "--kinds", "job,history,epoch,job_event")
    from_the_start, later = make_cli(), make_cli()
    later.environment["CONDORBUS_DATA_DIR"] = str(tmp_path / "later")
    # Events begin with a producer's first look.
    from_the_start(*run, "--config", config)
    later(*run)
    pool.submit(
        "executable = /no/such/program\ntransfer_executable = false\nshould_transfer_files = yes\n"
        "arguments = \"'patient 17' it''s\"\nqueue 2\n"
    )
    pool.submit(
        "executable = /bin/true\narguments = --subject 17\nrequirements = false\n"
        'periodic_hold = true\nperiodic_hold_reason = strcat("Bad: ", Args)\nqueue\n'
    )
    wait_for(lambda: pool.tool("condor_q", "-all", "-af", "JobStatus").split() == ["5"] * 3, "the holds")
    pool.tool("condor_rm", "1.1")
    history = pool.spool / "history"
    wait_for(lambda: history.exists() and "patient" in history.read_text(), "the job's record")

    def reasons(cli):
        return {kind: json.dumps(cli.ads(kind)) for kind in ("job", "history", "epoch", "job_event")}

    seen = from_the_start.tail("#")
    from_the_start(*run, "--config", config)
    wait_for(lambda: any(each["kind"] == "job_event" for each in seen()), "tail", 20)
    assert not re.search("patient|subject", json.dumps(seen()))
    assert "Bad: [removed]" in reasons(from_the_start)["job_event"]
    assert not any(job["partial"] for job in from_the_start.ads("job"))

    later(*run)
    assert all("patient" in stored for stored in reasons(later).values())
    later("rewrite", "--config", config)
    assert not re.search("patient|subject", repr(reasons(later)) + later("summary", "--json").stdout)
    for stored in (*reasons(from_the_start).values(), *reasons(later).values()):
        assert "patient" not in stored
        assert "with arguments [removed]: (errno=2" in stored
