"""`forget --records --where` leaves nothing of the jobs, and nothing brings them back."""

import json
from contextlib import closing

import pytest

from condorbus.common.bus import open_bus
from condorbus.common.messages.topics import HISTORY_LOG
from condorbus.common.system.compression import zstd
from condorbus.consumers.index.indexer import Indexer
from condorbus.consumers.index.traces import Traces
from condorbus.consumers.state.erased import Erased
from condorbus.consumers.store import open_store
from tests.producers.sources.history.site import Site
from tests.support import EPOCH, Outbox, append_history, index, job, logged, message, slot

NAME = "qzj7xk2wv9"
FORGET = ("forget", "p", "--records", "--where", f"Owner={NAME}")


def hers(number, **attributes):
    return job(number, Owner=NAME, User=f"{NAME}@x.org", **attributes)


def transfer(number, at=0):
    ids = {"ClusterId": number // 10, "ProcId": number % 10, "ScheddName": "ap"}
    return ids | {"EpochAdType": "INPUT", "EpochWriteDate": EPOCH + at, "NumShadowStarts": 1}


def store(cli, *ads):
    cli("import", "-", "--pool", "p", input="\n".join(map(json.dumps, ads)))


def numbers(cli, kind):
    return sorted(ad["ClusterId"] * 10 + ad["ProcId"] for ad in cli.ads(kind))


def naming_her(cli):
    with closing(open_store(cli.config)) as stored, closing(open_bus(cli.config)) as bus:
        found = {each for each in stored.indices("*") if NAME in repr(list(stored.scan(each)))}
        bodies = [zstd.decompress(each.envelope.body) for each in logged(bus, HISTORY_LOG)]
    return found | {"log" for body in bodies if NAME.encode() in body}


@pytest.mark.parametrize("bus", ["sqlite", "rabbitmq"])
def test_a_user_goes_from_all_that_is_kept_and_others_stay(make_cli, bus):
    cli, user = make_cli(bus), f"{NAME}@x.org"
    live = {"JobStatus": 5, "CompletionDate": None, "HoldReasonCode": 13}
    queue = [hers(3, **live, HoldReason=f"no /home/{NAME}/in"), job(4, **live)]
    slots = [
        slot("slot1_1@n", State="Claimed", RemoteOwner=user, GlobalJobId=queue[0]["GlobalJobId"]),
        slot("slot1@n", ChildRemoteUser=[user, "bob@x.org"]),
    ]
    runs = [job(n, Owner=None, EpochWriteDate=EPOCH) for n in (1, 2)]
    # The last transfer is of a later job that got the same number.
    transfers = [transfer(1), transfer(2), transfer(3), transfer(1, at=86400)]
    submitter = {"MyType": "Submitter", "Name": user, "ScheddName": "ap"}
    store(cli, hers(1), job(2), *runs, *transfers, *queue, *slots, submitter)
    events = [each | {"event": "submitted"} for each in (hers(1), job(2))]
    snapshots = [message(queue, "job", scope="ap"), message(slots)]
    index(cli.config, *snapshots, message(events, "job_event", stream="record", scope="ap"))
    assert {each.partition("-")[0] for each in naming_her(cli)} == {
        *("records", "current", "samples", "summary", "state", "log")
    }

    asked = cli(*FORGET, input="n\n", expect=1).stderr
    assert all(part in asked for part in ("7 documents", "2 transfer", "nothing was deleted"))
    assert numbers(cli, "history") == [1, 2]
    cli(*FORGET, input="y\n")
    assert naming_her(cli) == set()
    assert [len(cli.ads("slot")), cli.summary("jobs")["owner", "user1"]["held"]] == [2, 1]

    cli("rename", "p", "q")
    index(cli.config, message(queue, "job", scope="ap", pool="q"))
    again = [hers(1), hers(5), *runs, *transfers]
    cli("import", "-", "--pool", "q", input="\n".join(map(json.dumps, again)))
    kinds = ("history", "epoch", "transfer", "job_event", "job")
    assert [numbers(cli, kind) for kind in kinds] == [[2, 5], [2], [1, 2], [2], [4]]


def test_a_user_of_a_shared_account_goes_from_the_summaries_too(cli):
    held = {"JobStatus": 5, "CompletionDate": None, "Owner": "pilot", "User": "pilot@x.org"}
    store(cli, job(1, AcctGroupUser=NAME, **held), job(2, **held), job(3))
    assert ("user", f"{NAME}@x.org") in cli.summary("jobs")
    done = cli("forget", "p", "--records", "--where", f"AcctGroupUser={NAME}", "--yes")
    assert (naming_her(cli), numbers(cli, "job"), "other documents" in done.stderr) == (set(), [2], True)


def test_an_indexer_that_is_running_learns_of_erased_jobs_in_either_store(each_store):
    records = message([hers(1), job(2)], "history", stream="record", scope="ap")
    with closing(open_store(each_store)) as stored:
        indexer, erased = Indexer(each_store, stored, Outbox()), Erased(stored)
        indexer.take_over()
        indexer.handle(records)
        erased.add("history", [hers(1)])
        assert sum(Traces(stored, "p", erased, bool).remove()) == 1
        indexer.handle(records)
        stored.refresh()
        assert [each["ProcId"] for each in stored.search("records-*")] == [2]


def test_no_read_brings_them_back_and_none_looks_lost(cli, condor):
    site = Site(cli, condor("COLLECTOR SCHEDD"), "bindings")
    append_history(site.file, [job(1), hers(2), job(3), hers(4)])
    site.run()
    # One is still in the queue, and the record of another waits on the bus.
    store(cli, hers(5, JobStatus=2, CompletionDate=None))
    append_history(site.file, [hers(6)])
    cli("produce", "--once", *site.options)
    cli(*FORGET, "--yes")
    append_history(site.file, [hers(5), hers(7)])
    assert (site.run(), site.last.stderr, site.stored()) == (2, "", [1, 3, 7])
    site.verify("--repair")
    site.run("--since", "2025-01-01")
    assert (site.stored(), site.gaps()) == ([1, 3, 7], [])

    with closing(open_store(cli.config)) as stored:
        stored.drop("records-history-2026.01")
    site.run()
    assert "the store lacks 3 of the records" in site.last.stderr
    [total] = cli.json("summary", "--history", "--by", "total", "--since", str(EPOCH + 61))
    assert (site.stored(), site.gaps(), total["complete"]) == ([1, 3, 7], [], True)


def test_a_job_is_judged_by_its_fullest_ad_and_a_user_with_other_jobs_stays(cli):
    runs = [hers(n, EpochWriteDate=EPOCH) for n in (1, 2)]
    store(cli, hers(1, Cmd="keep"), hers(2), *runs, transfer(1), hers(3, JobStatus=1, Cmd="keep"))
    cli(*FORGET, "--where", 'Cmd =!= "keep"', "--yes")
    assert [numbers(cli, kind) for kind in ("history", "epoch", "transfer", "job")] == [[1], [1], [1], [3]]
    assert ("owner", NAME) in cli.summary("jobs")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--where", "Owner=a"), "goes with --records"),
        (("--records", "--where", "Owner=a", "--before", "2026-01"), "not with --before"),
        (("--records", "--where", " "), "is empty"),
        (("--records", "--where", "Owner=("), "has a mistake"),
    ],
)
def test_a_wrong_command_deletes_nothing(cli, words, cause):
    store(cli, job(1))
    assert cause in cli("forget", "p", *words, "--yes", expect=2).stderr
    assert numbers(cli, "history") == [1]
