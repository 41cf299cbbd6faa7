"""What a query may have besides ClassAd expressions, with one meaning in a file and in both stores."""

import time

import pytest

from condorbus.common.config.settings import Config
from condorbus.common.errors import UsageError
from condorbus.consumers.engine.language import evaluation
from tests.support import EPOCH, job, slot

from .shelf import Shelf

SLOTS = [
    slot("a", Memory=16384, Disk=2 << 20, ChildCpus=[1, 8], OpSysLongName="Red Hat 9", Tag="1.10", Speed=2.5),
    slot(
        "b", State="Owner", ChildCpus=[2], GPUs=2, Machine="node-1.example.org", Tag="x*y", Cpus=2, Empty=[]
    ),
    slot(
        "c",
        State="Claimed",
        Cpus="Unknown",
        AvailableGPUs=[{"Capability": 8.0}, {"Capability": 7.0}],
        Site="S",
    ),
]
JOBS = [
    job(420, Cmd="/bin/sleep", JobStatus=5, HoldReasonCode=34, HoldReason="It ran (again) out of memory"),
    job(421, Cmd="C:\\temp\\x", JobStatus=2, TransferInputStats={"CedarFilesCountTotal": 3}, QDate=EPOCH),
    job(17420, JobStatus=1, QDate=int(time.time()) - 600, RemoteWallClockTime=90000.0),
    job(429, JobStatus=1, GlobalJobId="ap#42.10#1", ProcId=10, QDate=EPOCH + 31 * 86400),
]


def test_the_conveniences_select_slots(shelf):
    shelf.add("slot", SLOTS)
    for text, expected in {
        "State=unclaimed and Memory>=16G": "a",
        "Memory >= 16 GiB && Disk > 1.5g": "a",
        "Memory=2GB": "bc",
        "Memory + 1G > 3000M or Name=zzz": "abc",
        "not State=Owner AND NOT Name=a": "c",
        'State in (owner, "Claimed") || Cpus in (7,8)': "bc",
        "State not in (Owner)": "ac",
        "State!=Owner": "ac",
        "State != 'owner' && Tag < '2'": "a",
        "Name!=Machine": "b",
        "Machine!=node-1.example.org": "ac",
        "OpSysLongName=red hat 9 or (group=(none) and GPUs=2)": "ab",
        "OpSysLongName~'d H'": "a",
        "Machine!=gpus.example.org and Name!=root and Name!=a*b and Name!=memory-01": "abc",
        "Cpus!=Memory-2046": "a",
        "GPUs=undefined": "ac",
        "GPUs != undefined": "b",
        "GPUs == undefined": "",
        "GPUs!=1": "b",
        "GPUs =!= 1": "abc",
        "GPUs =?= undefined": "ac",
        'State =?= "owner"': "",
        "Empty!=undefined": "",
        "Empty =!= undefined": "b",
        "ChildCpus>=8": "a",
        "ChildCpus=2": "b",
        "ChildCpus!=1": "b",
        "!(ChildCpus < 2)": "b",
        "AvailableGPUs.Capability < 7.5": "c",
        "Tag=1.10": "a",
        "Tag=1.1": "",
        "Tag=x*": "",
        "Tag~*": "b",
        "speed=2.50": "a",
        "Cpus>1.5": "b",
        'Cpus="unknown"': "c",
        "Cpus_STRING=unknown": "c",
        'MY.Site == "s"': "c",
        "Site=undefined": "abc",
        "1": "abc",
    }.items():
        assert "".join(shelf.keys("slot", text)) == expected, text
        assert shelf.rows("slot", text, show="count") == [(len(expected),)], text


def test_the_conveniences_select_jobs(shelf):
    shelf.add("job", JOBS)
    for text, expected in {
        "42.0": "42.0",
        "42.1": "42.1",
        "42.10 || 1742": "1742.0 42.10",
        "42 and not 42.0": "42.1 42.10",
        "job_id in (42.10, 1742.0)": "1742.0 42.10",
        "job_id == 42.1": "42.1",
        "job_id!=42.1 and ClusterId=42": "42.0 42.10",
        "JobStatus=Held": "42.0",
        "JobStatus!=Idle": "42.0 42.1",
        "JobStatus in (running, 5)": "42.0 42.1",
        "HoldReasonCode=JobOutOfResources": "42.0",
        "HoldReason~ran (again) out of memory and 42": "42.0",
        "Cmd=/bin/sleep": "42.0",
        "Cmd!=/bin/sleep": "42.1",
        'Cmd="C:\\temp\\x"': "42.1",
        "TransferInputStats.cedarfilescounttotal > 0": "42.1",
        "QDate=2026-01": "42.1",
        "QDate>=2026-01 && QDate<2026-02-02": "42.1 42.10",
        'QDate < "2026-01-01 00:00"': "42.0",
        "QDate<2026-01-01T01:00+01:00": "42.0",
        "QDate>yesterday and QDate<now": "1742.0",
        "QDate>2h && QDate<5m": "1742.0",
        "time() - QDate < 1h && CurrentTime > QDate": "1742.0",
        "RemoteWallClockTime > 1d": "1742.0",
        "QDate>-2h && MY.QDate > 2h": "1742.0",
        "CoreHr != WallClockHr and 1742": "1742.0",
        "WallClockHr > 1h30m": "1742.0",
        "@timestamp>2h and 1742": "1742.0",
    }.items():
        assert " ".join(each for (each,) in shelf.rows("job", text, columns="job_id")) == expected, text
    assert shelf.rows("job", jobs=("42.1", "1742"), columns="job_id") == [("1742.0",), ("42.1",)]
    assert shelf.rows("job", jobs=("ap#42.10#1",), columns="job_id") == [("42.10",)]
    assert shelf.rows("job", "QDate=2025-12-31", timezone="America/Chicago", show="count") == [(2,)]


def test_text_in_a_query_stays_data(shelf):
    texts = ["'; DROP TABLE ids; --", '"}]} OR *', "%_\\?", "\u00c9", "\u00e9"]
    shelf.add("slot", [slot(f"s{at}", State=text, Note=text) for at, text in enumerate(texts)])
    for at, text in enumerate(texts):
        quoted = text.replace("\\", "\\\\").replace('"', '\\"')
        assert shelf.keys("slot", f'State == "{quoted}"', f'Note == "{quoted}"') == [f"s{at}"]
    assert shelf.rows("slot", "'a\"; DROP' =?= undefined", by="'x--'", show="count") == [(None, 5)]


def test_text_that_is_too_long_for_an_index_is_found_and_grouped(shelf):
    long = "x" * 9000 + "end"
    shelf.add(
        "slot", [slot("a", Note=long), slot("b", Note="short"), slot("c"), slot("d", Notes=["a", long])]
    )
    for text, expected in {
        "Note~END": "a",
        "Note!=short": "a",
        "Note=undefined": "cd",
        "Notes~end": "d",
    }.items():
        assert "".join(shelf.keys("slot", text)) == expected, text
        assert shelf.rows("slot", text, show="count") == [(len(expected),)], text
    assert shelf.rows("slot", by="Note", sort="Note") == [("short", 1), (long, 1), (None, 2)]
    assert shelf.ask("slot", "Name=a")[0] == shelf.at_hand[:1]


def test_a_long_or_deep_query_within_the_limits_is_answered(shelf):
    shelf.add("slot", SLOTS)
    assert shelf.keys("slot", f"Name in ({', '.join(f'n{n}' for n in range(1200))}, b)") == ["b"]
    assert shelf.keys("slot", "(Cpus > 9 || (Memory > 0 && " * 30 + "Name=a" + "))" * 30) == ["a"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Cpus > && 3", "at character 8: `Cpus > <here> && 3`"),
        ("(Cpus > 3", "ends too soon, after `(Cpus > 3`"),
        ("State=Idle Cpus>3", "`State=Idle <here> Cpus>3`; join tests with"),
        ('Name == "a', "this quote is never closed"),
        ("", "the query is empty"),
        pytest.param("Cpus>1" + " " * 100_000, "a query may have 100,000 characters", id="too long"),
        ("!" * 9000 + "a", "nested more than 64 deep"),
        ("1+" * 4000 + "1", "nested more than 64 deep"),
        ("Name=\udcff", "no character"),
        ("Cpus=many", "Cpus holds a number, not 'many'"),
        ("JobStatus=Hled", "or one of unexpanded, idle, running"),
        ("Memory=TotalMemory", "write Memory == (TotalMemory)"),
        ("Memory!=Custom", "write Memory != (Custom)"),
        ("Cpus" + " in (1,2,3,4,5,6,7,8,9)" * 9, "more than 60,000 parts"),
        ("Cpus~4", "~ looks for text"),
        ("Custom > 16G", "the unit to turn 16G into is not known"),
        ("Memory + Disk > 1G", "the unit to turn 1G into is not known"),
        ("Memory > 2h", "'2h' is not a size"),
        ("Memory > 2048-12", "2048-12 is a date, and Memory is none"),
        ("QDate > 2026-02-30", "is not a time"),
        ("Cpus > 99999999999999999999", "too large a number"),
        ("ifThenElse(State=Idle, 1, 0)", "inside a function, write =="),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_a_mistake_is_named(text, words):
    with pytest.raises(UsageError) as caught:
        Shelf(Config()).ask("slot", text)
    assert words in str(caught.value)


def test_functions_and_expressions_are_left_to_classad2(shelf):
    pytest.importorskip("classad2")
    shelf.add("slot", [*SLOTS, slot("d", Start_EXPR="TARGET.Owner =!= Other", Other="x", Methods="a, b")])
    for text, expected in {
        'regexp("^[ab]$", Name) && ifThenElse(Memory > 4G, false, true)': "b",
        'stringListMember("b", Methods)': "d",
        "member(8, ChildCpus)": "a",
        "isString(Cpus)": "c",
        'eval("Speed") > 2': "a",
        "Start": "d",
        "noSuchFunction(Name)": "",
    }.items():
        assert "".join(shelf.keys("slot", text)) == expected, text
    assert "was an error for 4 ads" in shelf.ask("slot", 'regex("a", Name)')[1][1]
    assert "its text is in Start_EXPR" in shelf.ask("slot", by="Start")[1][0]


def test_a_function_that_will_not_end_is_stopped(monkeypatch):
    pytest.importorskip("classad2")
    monkeypatch.setattr(evaluation, "SECONDS", 0.2)
    shelf = Shelf(Config())
    shelf.add("slot", SLOTS)
    doubling = "; ".join(f"a{n + 1} = a{n} + a{n}" for n in range(60))
    with pytest.raises(UsageError, match=r"took over 0\.2 s or too much memory"):
        shelf.keys("slot", f"int([a0 = Memory; {doubling}].a60) > 0")
