"""What `query` prints reads back as the same ads."""

import io
import json

import pytest

from condorbus.common.classad.raw import expression
from condorbus.producers.adfiles import read_ads
from tests.support import EPOCH, job, slot

pytest.importorskip("classad2")
ODD = {
    "Pool": "theirs",
    "_id": 7,
    "Memory": "Unknown",
    "Nested": {"a": 1, "b": "/Expr(a + 1)/"},
    "Listed": [1, "/Expr(1 + 1)/"],
    "Rank": "/Expr(TARGET.x isnt undefined)/",
    "Twice": "/Expr(2 * 2)/",
    "Twice_EXPR": "theirs",
}
RUN = {"RemoteHost": "slot1@n", "NumShadowStarts": 1, "RequestMemory": "/Expr(RequestCpus * 512)/"}
FILES = [{"TransferUrl": f"osdf:///{name}", "TransferSuccess": True} for name in "aab"]
ADS = [
    slot("slot1@n", **ODD),
    {"MyType": "Scheduler", "Name": "ap"},
    job(1, JobStatus=1, CompletionDate=None, **RUN, **ODD),
    job(2, **RUN),
    job(3, EpochWriteDate=EPOCH, **RUN),
    job(4, JobState="Exited", JobPid=5, **RUN),
    job(5, EpochAdType="INPUT", EpochWriteDate=EPOCH, InputPluginResultList=FILES),
]
COUNTS = {"slot": 1, "schedd": 1, "job": 1, "history": 1, "epoch": 1, "startd_history": 1, "transfer": 3}


def save(cli, name, ads):
    (cli.directory / name).write_text("".join(json.dumps(ad) + "\n" for ad in ads))
    return name


def read(ad):
    [entry] = read_ads(io.BufferedReader(io.BytesIO(json.dumps(ad).encode())))
    return entry


def stored(cli, kinds=COUNTS):
    documents = (document for kind in kinds for document in cli.ads(kind))
    return {(each["kind"], each["key"]): each | {"@timestamp": None} for each in documents}


def test_printed_documents_import_as_the_same_documents(make_cli):
    first, second = make_cli(), make_cli()
    first("import", save(first, "ads", ADS), "--pool", "p")
    documents = stored(first)
    assert [kind for kind, _ in documents] == [kind for kind, count in COUNTS.items() for _ in range(count)]
    second("import", save(first, "printed", documents.values()), "--pool", "p")
    assert stored(second) == documents


def test_ads_printed_from_a_file_import_as_that_file_does(make_cli):
    first, second, kinds = make_cli(), make_cli(), ("slot", "job", "transfer")
    first("import", save(first, "ads", ADS), "--pool", "p")
    printed = [ad for kind in kinds for ad in first.ads(kind, "--ads", "ads")]
    second("import", save(first, "printed", printed), "--pool", "p")
    assert stored(second, kinds) == stored(first, kinds)


def test_a_job_printed_from_a_pool_fits_as_the_job_itself_does(make_cli, condor):
    cli, pool = make_cli(), condor("COLLECTOR SCHEDD")
    for requirements in ("TARGET.Cpus > 999", "true"):
        pool.submit(f"executable = /bin/true\nhold = true\nMY.Requirements = {requirements}\nqueue\n")
    slots = save(cli, "slots", [slot("s@n", Cpus=8, Disk=10**7, PartitionableSlot=True)])
    where = ("--pool", f"p={pool.address}")

    def fit(ad, **more):
        return cli("fit", "--job-ad", save(cli, "job", [ad]), "--ads", slots, "--json", **more)

    never, always = sorted(cli.ads("job", *where), key=lambda ad: ad["ClusterId"])
    assert json.loads(fit(always).stdout)[0]["empty"] == 8
    assert json.loads(fit(never).stdout)[0]["empty"] == 0
    columns = {name: never[name] for name in ("Requirements_EXPR", "RequestCpus")}
    assert json.loads(fit(columns).stdout)[0]["empty"] == 0

    cli("run", "--once", "--kinds", "job", *where)
    assert [json.loads(fit(ad).stdout)[0]["empty"] for ad in cli.ads("job")] == [0, 8]
    lean = cli.ads("job", "--at", "now")[0] | {"partial": True}
    assert "only some of the job's attributes" in fit(lean, expect=2).stderr
    other = make_cli()
    other("import", save(cli, "lean", [lean]), "--pool", "p")
    of_the_reading = dict.fromkeys(("@timestamp", "digest", "complete"))
    assert other.ads("job")[0] | of_the_reading == lean | of_the_reading


def test_a_printed_value_stays_when_the_inputs_of_its_expression_were_left_out(cli):
    text = "ifThenElse(isUndefined(Wanted),1,Wanted)"
    path = save(cli, "ads", [job(1, RequestCpus=8, RequestCpus_EXPR=text)])
    [ad] = cli.ads("history", "--ads", path)
    assert (ad["RequestCpus"], ad["RequestCpus_EXPR"], ad["CoreHr"]) == (8, text, 8)


def test_only_our_own_output_has_its_expressions_and_companions_put_back():
    ad = {"Foo_EXPR": "a + 1", "Bar_STRING": "1.5", "Bar_NUMBER": 1.5, "Own_STRING": "x", "site": "s"}
    assert read(ad).raw == ad
    assert read(ad | {"pool": "p", "kind": "slot"}).raw == {
        "Foo": expression("a + 1"),
        "Bar": 1.5,
        "Own_STRING": "x",
    }


def test_a_printed_event_is_not_taken_for_an_ad():
    assert "not an ad" in read({"@timestamp": "2026-01-01T00:00:00Z", "pool": "p", "kind": "poll"}).reason
