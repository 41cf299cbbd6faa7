"""`rewrite`, on documents as 0.1.0 stored them."""

import json
from contextlib import closing

import pytest

from condorbus.common.units import iso
from condorbus.consumers.index import rewrite
from condorbus.consumers.store import Put, indices, latest, open_store
from condorbus.producers.convert.secrets import redacted
from tests.support import EPOCH, job, unpacked_blocks

URL = "https://h.invalid/a?api_key=SECRET01&page=2"
TRANSFER = {"ClusterId": 1, "ProcId": 0, "EpochWriteDate": EPOCH, "TransferUrl": URL, "TransferTotalBytes": 5}
HELD = job(2, JobStatus=5, HoldReason="the server refused Authorization: Bearer SECRET02")
PARALLEL = job(1, JobUniverse=11, MaxHosts=4, Arguments="--seed 42 --password SECRET03", MyApiKey="SECRET04")


def old(kind, key, ad, **fields):
    index = indices.records(kind, EPOCH) if kind != "job" else indices.current(kind)
    ours = {"@timestamp": iso(EPOCH + 600), "pool": "p", "origin": "site", "kind": kind, "key": key}
    return Put(index, key if kind != "job" else f"p#{key}", ad | ours | fields)


@pytest.fixture(params=["sqlite", "search"])
def cli(request, make_cli):
    cli = make_cli(request.param)
    row = {"pool": "p", "kind": "jobs", "by": "hold_reason", "key": "13", "example": HELD["HoldReason"]}
    with closing(open_store(cli.config)) as store:
        store.write(
            [
                old("history", f"{PARALLEL['GlobalJobId']}#{EPOCH + 60}", PARALLEL, CoreHr=2, WallClockHr=1),
                old("job", HELD["GlobalJobId"], HELD, scope="ap", digest="d", partial=True),
                old(
                    "transfer",
                    f"ap#1.0#0#{EPOCH}#INPUT#{URL}#0",
                    TRANSFER | {"TransferClass": "INPUT", "Attempt": 0},
                ),
                Put(indices.summaries("jobs", EPOCH), "row", row),
                latest.put("summary", "p", "jobs", EPOCH, {"observed_at": EPOCH, "rows": [row]}),
            ]
        )
        store.refresh()
    return cli


def everything(cli):
    with closing(open_store(cli.config)) as store:
        store.refresh()
        return {
            (index, name): store.get(index, [name])
            for index in store.indices("*")
            for name, _ in store.scan(index)
        }


def test_it_removes_secrets_and_mends_totals_and_a_second_read_doubles_nothing(cli, tmp_path):
    assert any(each.get("CoreHr") == 2 for found in everything(cli).values() for each in found.values())
    cli("rewrite")
    [after] = cli.json("summary", "--history", "--by", "total")
    assert (after["core_hours"], after["uncounted"]) == (8, 0)
    assert cli.ads("history", "--where", "CountsAs=job", "--columns", "Arguments,origin") == [
        {"Arguments": "--seed 42 --password [removed]", "origin": "site"}
    ]
    stored = everything(cli)
    assert (sum(index != indices.STATE for index, _ in stored), "SECRET" in repr(stored)) == (4, False)
    assert not any(b"SECRET" in block for block in unpacked_blocks(cli.config))
    assert not any(b"SECRET" in path.read_bytes() for path in cli.config.directory.glob("store.sqlite*"))
    assert {line.split("\t")[2] for line in cli("rewrite").stdout.splitlines()[1:]} == {"0"}

    record = {"ClusterId": 1, "ProcId": 0, "EpochWriteDate": EPOCH, "InputPluginResultList": [TRANSFER]}
    (tmp_path / "again.json").write_text(json.dumps([record, PARALLEL]))
    cli("import", "again.json", "--pool", "p", "--schedd", "ap")
    assert (len(cli.keys("transfer")), len(cli.keys("history"))) == (1, 1)


def test_a_run_that_was_cut_off_between_two_writes_is_finished_by_the_next(cli, monkeypatch):
    with closing(open_store(cli.config)) as store:
        write = store.write

        def write_until_a_delete(changes):
            if changes and not isinstance(changes[0], Put):
                raise KeyboardInterrupt
            write(changes)

        monkeypatch.setattr(store, "write", write_until_a_delete)
        rewriter = rewrite.Rewriter(store, cli.config.index, lambda ad: redacted(ad, cli.config.secrets), ())
        with pytest.raises(KeyboardInterrupt):
            for index, kind in rewriter.indices():
                list(rewriter.rewrite(index, kind))
    cli("rewrite")
    stored = everything(cli)
    assert (sum(index != indices.STATE for index, _ in stored), "SECRET" in repr(stored)) == (4, False)


def test_old_jobs_get_their_id_and_cause_and_an_attribute_of_that_name_is_kept(cli):
    with closing(open_store(cli.config)) as store:
        field = {"name": "job_id", "type": "keyword", "indexed": True, "reason": ""}
        held = job(31, JobStatus=5, HoldReasonCode=14, HoldReason="Cannot access /home/a", job_id="mine")
        store.write([Put(indices.FIELDS, "job_id", field), old("job", "tagged", held)])
    for _ in range(2):
        cli("rewrite")
        with closing(open_store(cli.config)) as store:
            [found] = store.get(indices.current("job"), ["p#tagged"]).values()
        names = ("job_id", "job_id_AD", "HoldReasonName", "HoldCause")
        assert [found[name] for name in names] == ["3.1", "mine", "IwdError", "Cannot access *"]
