"""What the real condor_adstash wrote comes to the same figures as the history that it read."""

import json
import subprocess
import sys

import pytest

from condorbus.cli.commands.pipeline import adstash as reading
from condorbus.common.config.settings import Access
from condorbus.common.errors import StoppedError
from condorbus.consumers.service.supervisor import running
from condorbus.producers.service.importer import Importer
from tests.servers.condor import TOOLS
from tests.servers.server import require
from tests.support import CORPUS, EPOCH, append_history, job

ODD = """\
Unset = undefined
Sites = { "a","b" }
Version = "1.10"
Tested = true
NumVacatesByReason = [ Preempted = 2 ]
Requirements = TARGET.Memory > 1
RequestDisk = MY.DiskUsage * 2
"""


def write_history(path, count=6):
    ran = {"JobStartDate": EPOCH - 3600, "JobCurrentStartDate": EPOCH - 1800, "LastRemoteHost": "slot1@n1"}
    unknown = {"NumHolds": 3, "LastRemoteWallClockTime": 1800.0, "JobSuccessExitCode": 7, "ExitCode": 7}
    more = {"NumJobStarts": 2, "MachineAttrGLIDEIN_Site0": "South", "RequestGPUs": 1, "RemoteUserCpu": 900.0}
    path.write_text(ODD)
    removed = job(count, JobStatus=3, CompletionDate=0, ServerTime=EPOCH + 10**6)
    append_history(path, [*(job(n, **ran, **unknown, **more) for n in range(count)), removed])
    return path


def adstash(history, **options):
    require("tools")
    folder = history.parent
    options |= {"ad_file": history, "log_file": folder / "log", "checkpoint_file": folder / "checkpoint"}
    words = [f"--{name}={value}" for name, value in options.items()]
    command = [sys.executable, TOOLS / "condor_adstash", "--standalone", "--se_no_log_mappings", *words]
    environment = {"CONDOR_CONFIG": "/dev/null", "PYTHONPATH": str(TOOLS.parent / "libexec/condor")}
    subprocess.run(command, env=environment, cwd=folder, check=True)


def usage(cli, *arguments):
    return cli.json("usage", "--by", "owner,site", *arguments)


@pytest.mark.parametrize("name", ["search", "opensearch"])
def test_its_index_gives_the_usage_of_the_history_file_and_each_job_once(cli, configure, request, name):
    server, index = request.getfixturevalue(name), f"{configure(name).namespace}-adstash"
    history = write_history(cli.directory / "history")
    adstash(history, interface="opensearch", se_host=f"127.0.0.1:{server.port}", se_index_name=index)
    server.request("POST", f"/{index}/_refresh")
    assert "has no index" in cli("import", "--from", f"{server.url}/{index}x", "--pool", "p", expect=2).stderr
    cli("import", "--from", f"{server.url}/{index}*", "--pool", "p")
    assert usage(cli) == usage(cli, "--ads", history)
    cli("import", history, "--pool", "p")
    assert len(cli.keys("history")) == 7


def test_its_files_and_a_dump_of_its_index_get_their_types_back(cli):
    history = write_history(cli.directory / "history")
    adstash(history, interface="jsonfile")
    [written] = cli.directory.glob("1*.json")
    documents = json.loads(f"[{written.read_text().replace('}{', '},{')}]")
    hits = [{"_index": "htcondor", "_id": each.pop("_id"), "_source": each} for each in documents]
    (lines := cli.directory / "lines").write_text("\n".join(map(json.dumps, hits)))
    (answer := cli.directory / "answer").write_text(json.dumps({"took": 1, "hits": {"hits": hits}}, indent=2))
    expected = usage(cli, "--ads", history)
    assert [usage(cli, "--ads", each) for each in (written, lines, answer)] == [expected] * 3

    transfer = {"FinalAttempt": True, "metadata": {"condor_adstash_source": "schedd_transfer_epoch_history"}}
    bad = [transfer, {"_index": "htcondor", "_id": "1"}]
    said = cli("import", lines, "-", "--pool", "p", input="\n".join(map(json.dumps, bad)), expect=1).stderr
    assert all(part in said for part in ("-:2: this hit", "transfer records of condor_adstash skipped (1)"))
    [ad] = cli.ads("history", "--where", "0.0")
    restored = {
        "sites": ["a", "b"],
        "version": "1.10",
        "tested": True,
        "NumVacatesByReason": {"Preempted": 2},
    }
    restored["Requirements_EXPR"] = "TARGET.Memory > 1"
    assert {name: ad.get(name) for name in restored} == restored
    assert not {"unset", "unset_EXPR", "metadata"} & ad.keys()


def test_numbers_that_it_wrote_as_text_are_counted(cli):
    if not (case := CORPUS.parent / "cases/adstash-text-numbers.json").exists():
        pytest.skip(f"{case} is not here")
    assert usage(cli, "--ads", case)[0]["holds_per_job"] == 2


def test_an_import_that_was_stopped_goes_on_and_is_then_complete(cli, configure, search, monkeypatch):
    url = f"{search.url}/{configure('search').namespace}-adstash"
    for number in reversed(range(9)):
        added = {"RecordTime": EPOCH + number * 60, "metadata": {"condor_adstash_source": "schedd_history"}}
        search.request("PUT", f"/{url.rpartition('/')[2]}/_doc/{number}?refresh=true", job(number) | added)
    monkeypatch.setattr(reading, "STEP", 3)
    stops = iter([False] * 7 + [True])
    with pytest.raises(StoppedError), running(cli.config, ["index"]) as pipeline:
        importer = Importer(cli.config, pipeline.publisher, "p")
        reading.Adstash(cli.config, url, Access()).send(importer, "p", stops.__next__)

    done = cli("import", "--from", url, "--pool", "p")
    assert ("Going on from 2026-01-01T00:05:00" in done.stderr, done.stdout.split()[-1]) == (True, "4")
    [total] = cli.json("summary", "--history", "--by", "total")
    assert (total["jobs"], total["complete"]) == (9, True)
    assert cli("import", "--from", url, "--pool", "p").stdout.split()[-1] == "9"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--from", "{}/index"), "has no index"),
        (("--from", "{}"), "names no index"),
        (("--from", "x{}/index"), "must begin with http"),
        (("{}/index",), "put --from before"),
        ((), "name a FILE"),
        (("--from", "{}/index", "--ca-file", "ca.pem"), "--ca-file goes with an https"),
        (("--from", "{}/index", "--password-file", "none"), "cannot read the search password from none"),
    ],
)
def test_an_error_names_its_cause_and_no_password(cli, search, words, cause):
    url = search.url.replace("//", "//ann:hunter2@")
    said = cli("import", *(word.format(url) for word in words), "--pool", "p", expect=2).stderr
    assert (cause in said, "hunter2" in said) == (True, False), said
