import json

import pytest
from hypothesis import given, settings, strategies

from condorbus.common.ads.holds import HOLD_NAMES, MAX_CAUSE, VACATE_NAMES, hold_cause, hold_fields
from tests.servers.server import wait_for

# Each is filled in for two jobs, which must then have the cause beside it.
JOBS = [
    {"host": "slot1_2@e17.example.org", "ap": "ap", "file": "/home/a/in.dat", "n": 7, "ip": "10.0.0.1"},
    {
        "host": "slot2@glidein_9@gpu",
        "ap": "ap-2.example.org",
        "file": "b2/out",
        "n": 4096,
        "ip": "2001:db8::ff",
    },
]
CAUSES = {
    "Error from {host}: Job has gone over its memory limit of {n} megabytes. Peak usage: {n}.5 megabytes.": (
        "Job has gone over its memory limit of * megabytes. Peak usage: * megabytes."
    ),
    "Transfer input files failure at access point {ap} while sending files to execution point {host}."
    " Details: reading from file {file}: (errno 2) No such file or directory": (
        "Transfer input files failure at access point * while sending files to execution point *."
        " Details: reading from file *: (errno 2) No such file or directory"
    ),
    "Failure at the execution point using protocol s3. Details: HTTP 403 from {ip} ({n}ms since start)"
    " (Site: {ap}) ( URL file = osdf:///{file}?a=b&c={n} )|": (
        "Failure at the execution point using protocol s3. Details: HTTP 403 from * (* since start)"
        " (Site: *) ( URL file = * )|"
    ),
    "Error from {host}: STARTER at {ip} failed to send file(s) to <[{ip}]:{n}?sock={ap}>": (
        "STARTER at * failed to send file(s) to <*>"
    ),
    "Failed to execute '/my {ap} folder/x' with arguments {ap} {n}: (errno=13: 'Permission denied')": (
        "Failed to execute '*': (errno=13: 'Permission denied')"
    ),
    "FILETRANSFER:{n}:non-zero exit (1) from {file}.\n": "FILETRANSFER:*:non-zero exit (1) from *.",
    "The expression 'MY.MemoryUsage > {n}' evaluated to TRUE": "The expression 'MY.MemoryUsage > *' evaluated to TRUE",
    "The job exceeded allowed execute duration of {n}+20:00:00": "The job exceeded allowed execute duration of *",
    "via condor_hold (by user {ap})": "via condor_hold (by user *)",
}


@pytest.mark.parametrize("reason", CAUSES, ids=lambda reason: reason[:30])
def test_holds_that_differ_only_in_their_paths_hosts_and_numbers_have_one_cause(reason):
    assert {hold_cause(reason.format(**each)) for each in JOBS} == {CAUSES[reason]}


def test_a_number_that_tells_the_cause_stays():
    reasons = [
        f"{word}{number}" for word in ("errno ", "errno=", "exit code ", "signal ") for number in (2, 13)
    ]
    assert list(map(hold_cause, reasons)) == reasons


@settings(derandomize=True, deadline=None)
@given(strategies.text("ab1./:<>'\" \n*@(", min_size=1, max_size=9), strategies.integers(1, 20_000))
def test_any_reason_has_a_short_cause_on_one_line(part, times):
    cause = hold_cause(part * times)
    assert len(cause) <= MAX_CAUSE
    assert "\n" not in cause


def test_the_tables_end_where_those_of_htcondor_do():
    assert max(HOLD_NAMES.items()) == (49, "CannotSwitchPrimaryGroup")
    assert max(VACATE_NAMES.items()) == (1036, "ActivationRefusedUnhealthy")


def test_a_field_is_absent_when_its_attribute_is_or_has_another_type():
    assert hold_fields({"LastHoldReasonCode": 1, "LastHoldReason": "x"}) == {}
    assert hold_fields({"HoldReasonCode": "13", "HoldReason": 13}) == {}
    assert hold_fields({"HoldReasonCode": 777, "HoldReason": " "}) == {"HoldReasonName": "777"}


def test_real_holds_have_the_names_that_the_schedd_counts_and_one_cause_for_each_fault(condor):
    pool = condor("COLLECTOR NEGOTIATOR SCHEDD STARTD")
    faults = {
        "TransferInputError": "transfer_input_files = absent$(Process)",
        "TransferOutputError": "transfer_output_files = absent$(Process)",
        "FailedToCreateProcess": "executable = /absent$(Process)\narguments = a $(Process)",
        "JobPolicy": "on_exit_hold = ProcId == $(Process)",
    }
    basics = (
        "executable = /bin/true\ntransfer_executable = false\nshould_transfer_files = yes\nrequest_disk = 1M"
    )
    for fault in faults.values():
        pool.submit(f"{basics}\n{fault}\nqueue 2")

    def held():
        return json.loads(pool.tool("condor_q", "-allusers", "-hold", "-json") or "[]")

    wait_for(lambda: len(held()) == 2 * len(faults), "all jobs to be held")
    ads = held()
    found = [hold_fields(ad) for ad in ads]
    assert [[each["HoldReasonName"]] for each in found] == [list(ad["NumHoldsByReason"]) for ad in ads]
    assert len({ad["HoldReason"] for ad in ads}) == len(ads)
    assert sorted(name for name, _ in {tuple(each.values()) for each in found}) == sorted(faults)
