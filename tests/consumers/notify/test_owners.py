"""What the owners of jobs are told, on a real pool and by real mail."""

import re
import time

import pytest

from tests.servers.condor import RELEASE
from tests.servers.server import wait_for
from tests.support import index, job, message, schedd

SMALL = "transfer_executable = false\nrequest_memory = 16\nrequest_disk = 16\n"


def subjects(mailbox):
    return [each["Subject"].partition("] ")[2] for each in mailbox.messages]


@pytest.mark.timeout(1200)
def test_an_owner_hears_once_of_each_batch_with_the_advice(make_cli, condor, mailbox):
    cli = make_cli("search")
    pool = condor("COLLECTOR NEGOTIATOR SCHEDD STARTD", DAGMAN_USER_LOG_SCAN_INTERVAL=1, DAGMAN_USE_STRICT=0)
    cli.write_config(f"""
        interval = 5
        pools.p.collectors = ['{pool.address}']
        notify.users = {{url = '{mailbox.url}', owners = '{{owner}}@example.org', daily_cap = 20}}
    """)
    service = cli.start("run")
    wait_for(lambda: "No finding is open" in cli("findings", expect=None).stderr, "the list")
    time.sleep(3)
    true, asks = f"executable = /bin/true\n{SMALL}", "notify_user = thief@example.net\n"
    pool.submit(
        f"executable = /bin/sh\narguments = \"-c 'exit $(Process)'\"\n{SMALL}{asks}batch_name = mixed\nqueue 2"
    )
    for _ in range(3):
        pool.submit(f"{true}queue")
    pool.submit(f"{true}batch_name = quiet\n+CondorbusNotify = false\nqueue 2")
    pool.submit(f"{true}batch_name = parked\nhold = true\nqueue")
    pool.submit(f"{true}batch_name = huge\nrequest_cpus = 99\nqueue 5")
    stuck = pool.submit(
        f"{true}batch_name = stuck\ntransfer_input_files = /etc/hostname\nperiodic_hold = true\nqueue 4"
    )
    kept = pool.submit(f"{true}batch_name = kept\nleave_in_queue = JobStatus == 4\nqueue 2")
    work = pool.directory / "work"
    (work / "a.sub").write_text(f"{true}queue")
    (work / "b.sub").write_text(f"executable = /bin/false\n{SMALL}queue")
    (work / "two.dag").write_text("JOB A a.sub\nJOB B b.sub\nPARENT A CHILD B\n")
    pool.tool("condor_submit_dag", "-no_submit", "-dagman", RELEASE / "bin/condor_dagman", "two.dag")
    pool.submit((work / "two.dag.condor.sub").read_text())

    def headings():
        bodies = "\n".join(each.get_content() for each in mailbox.messages)
        return sorted(
            re.sub(r"\+\d+", "", each) for each in re.findall(r"(?m)^((?:Your|Jobs of your) .*), on ", bodies)
        )

    expected = [
        "Jobs of your batch huge match no slot",
        "Jobs of your batch stuck are held",
        "Your DAG two.dag has ended: failed",
        "Your batch kept has ended: 2 succeeded",
        "Your batch mixed has ended: 1 failed, 1 succeeded",
        "Your batch true has ended: 3 succeeded",
    ]
    wait_for(lambda: len(headings()) >= len(expected), "the mails", 600)
    service.terminate()
    service.wait()
    cli.start("run")
    pool.tool("condor_rm", kept)
    pool.tool("condor_rm", stuck)
    wait_for(lambda: len(headings()) > len(expected), "the last mail", 300)
    assert headings() == sorted([*expected, "Your batch stuck has ended: 4 removed"])
    owner = pool.tool("condor_history", "-limit", "1", "-af", "Owner").strip()
    assert {address for each in mailbox.messages for address in each.recipients} == {f"{owner}@example.org"}
    text = "\n".join(each.get_content() for each in mailbox.messages)
    assert all(part in text for part in ("condor_qedit", "condor_release", "The node `B`", "exit code 1"))


def test_there_is_a_cap_for_each_day_and_no_mail_for_a_guest_or_an_odd_owner(desk, mailbox):
    desk.configure(
        f"notify.users = {{url = '{mailbox.url}', owners = '{{owner}}@example.org', daily_cap = 2}}"
    )
    desk.schedds, desk.now = ["ap", "ap2", "guest"], desk.now // 86400 * 86400 - 86400
    schedds = [schedd(name, "far.example" if name == "guest" else "cm.example") for name in desk.schedds]
    index(desk.config, message(schedds, "schedd", desk.now))
    desk.round(in_full=True)

    def end(number, *more):
        times = dict.fromkeys(("QDate", "EnteredCurrentStatus", "CompletionDate"), int(desk.now) + 1)
        for at, owner in (("ap", "ann"), *more):
            ad = job(number * 10, at, Owner=owner, JobBatchName=f"b{number}\r\nBcc: x@example.net", **times)
            index(desk.config, message([ad], "history", desk.now, stream="record", scope=at))
        for _ in range(3):
            desk.round(100, in_full=True)

    end(1, ("guest", "bob"), ("ap2", "eve@example.net,x"))
    end(2), end(3)
    assert [each.recipients for each in mailbox.messages] == [["ann@example.org"]] * 2
    assert subjects(mailbox)[1] == "Your batch b2 Bcc: x@example.net has ended: 1 succeeded"
    assert "the last such message for today" in mailbox.messages[1].get_content()
    desk.now += 86400
    end(4)
    assert len(mailbox.messages) == 3


def test_each_cause_of_a_hold_is_told_once_and_a_loop_of_short_holds_too(desk, mailbox):
    desk.configure(f"notify.users = {{url = '{mailbox.url}', owners = '{{owner}}@example.org'}}")
    index(desk.config, message([schedd("ap")], "schedd", desk.now))

    def is_told(reason, since, holds=1, after=60):
        desk.now, before = desk.now + after, len(mailbox.messages)
        hold = {"HoldReason": reason, "HoldReasonCode": 3, "NumHolds": holds, "CompletionDate": None}
        ad = job(10, JobStatus=5, JobBatchName="b", EnteredCurrentStatus=int(desk.now - since), **hold)
        index(desk.config, message([ad], "job", desk.now, scope="ap"))
        desk.round(in_full=True)
        return len(mailbox.messages) > before and reason in mailbox.messages[-1].get_content()

    assert [is_told("too slow", 10), is_told("too slow", 200), is_told("too slow", 300)] == [
        False,
        True,
        False,
    ]
    assert [is_told("too large", 10, holds=3), is_told("too large", 10, holds=4)] == [True, False]
    assert is_told("too slow", 200, after=4000)


@pytest.mark.parametrize(("releaser", "is_told"), [("PeriodicRelease", True), ("via condor_release", False)])
def test_a_loop_of_holds_is_told_though_the_job_is_never_found_held(desk, mailbox, releaser, is_told):
    desk.configure(f"notify.users = {{url = '{mailbox.url}', owners = '{{owner}}@example.org'}}")
    index(desk.config, message([schedd("ap")], "schedd", desk.now))
    last = {"LastHoldReason": "too slow", "LastHoldReasonCode": 3, "ReleaseReason": releaser}
    for holds in range(1, 6):
        desk.now += 60
        times = {"EnteredCurrentStatus": int(desk.now), "CompletionDate": None}
        ad = job(10, JobStatus=2, JobBatchName="b", NumHolds=holds, JobRunCount=holds + 1, **times, **last)
        hold = ad | {
            "JobStatus": 5,
            "HoldReasonCode": 3,
            "event": "held",
            "ordinal": holds,
            "time": int(desk.now),
        }
        index(
            desk.config,
            message([ad], "job", desk.now, scope="ap"),
            message([hold], "job_event", desk.now, stream="record", scope="ap", keys=[f"held#{holds}"]),
        )
        desk.round(in_full=True)
        assert len(mailbox.messages) == (is_told and holds >= 3)
    for each in mailbox.messages:
        assert "It is held again and again, 3 times so far, as JobPolicy: too slow" in each.get_content()
