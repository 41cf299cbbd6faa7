import gzip
import io
import json
import random

import pytest

from condorbus.common.config.settings import Secrets
from condorbus.common.errors import RejectedError
from condorbus.producers.adfiles import Entry, Problem, read_ads, text
from condorbus.producers.convert.converter import Converter
from condorbus.producers.convert.identify import kind_of
from tests.servers.condor import Condor
from tests.support import DATA, corpus

pytest.importorskip("classad2")
FORMATS = ["-long", "-long:new", "-json", "-xml", "jsonl", "history"]


def read(data):
    return list(read_ads(io.BufferedReader(io.BytesIO(data if isinstance(data, bytes) else data.encode()))))


def converted(data):
    found = read(data)
    assert not [each for each in found if isinstance(each, Problem)]
    ads = [Converter("slot", Secrets()).convert(entry.raw) for entry in found]
    return sorted(ads, key=lambda ad: ad["Name"])


@pytest.fixture(scope="module")
def written():
    """The same ads in each format, as HTCondor's own tool writes them."""
    with Condor() as pool:
        source = pool.directory / "pool.ads"
        source.write_bytes((DATA / "pool.ads").read_bytes())
        forms = {flag: pool.tool("condor_status", "-any", "-ads", source, flag) for flag in FORMATS[:4]}
    forms["jsonl"] = "".join(json.dumps(ad) + "\n" for ad in json.loads(forms["-json"]))
    forms["history"] = forms["-long"].replace("\n\n", "\n*** Offset = 0 ClusterId = 1\n")
    return forms


SAVED = {
    "as written": lambda form: form.encode(),
    "crlf": lambda form: form.replace("\n", "\r\n").encode(),
    "cr": lambda form: form.replace("\n", "\r").encode(),
    "crlf twice": lambda form: form.replace("\n", "\r\r\n").encode(),
    "bom": lambda form: form.encode("utf-8-sig"),
    "utf-16": lambda form: form.encode("utf-16"),
    "latin-1": lambda form: form.encode("latin-1"),
    "gzip": lambda form: gzip.compress(form.encode()),
    "no last newline": lambda form: form.rstrip().encode(),
    "trailing spaces": lambda form: form.replace("\n", "  \n").encode(),
    "prompts": lambda form: f"[ada@ap1 ~]$ X=1 condor_status -l\n{form}\n[ada@ap1 ~]$ exit\n".encode(),
    "heading": lambda form: f"\n\n-- Schedd: ap1 : <127.0.0.1:9618?... @ 01/02/26\n{form}".encode(),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("form", FORMATS)
def test_every_format_saved_any_way_gives_the_same_ads(written, form, saved):
    expected = converted((DATA / "pool.ads").read_bytes())
    assert len(expected) == 5
    assert expected[3]["Note"] == 'café "quoted" <b> C:\\temp'
    assert converted(SAVED[saved](written[form])) == expected


@pytest.mark.parametrize("form", FORMATS)
def test_where_the_chunks_end_makes_no_difference(written, form, monkeypatch):
    data = SAVED["crlf"](written[form] * 3)
    expected = read(data)
    monkeypatch.setattr(text, "CHUNK_BYTES", 7)
    monkeypatch.setattr("condorbus.producers.adfiles.HEAD_CHARACTERS", 200)
    assert read(data) == expected
    assert len(expected) == 15


@pytest.mark.parametrize(
    ("data", "line"),
    [
        ('Name = "a"\n\nName = "b"\nCpus = (1 +\n\nName = "c"\n', 4),
        ('Name = "a"\n\nName = "b"\nCpus 4\n\nName = "c"\n', 4),
        ('Name = "a"\n\nName = "b"\nCpus = 4 5\n\nName = "c"\n', 4),
        ('Name = "a"\n\nName = "b"\nName = "x"\n\nName = "c"\n', 4),
        ('Name = "a"\n***\nName = "c"\n***\nName = "b"\n', 5),
        ('[ Name = "a" ]\n[ Name = = "b" ]\n[ Name = "c" ]\n', 2),
        ('[\n Name = "a"\n]\n[\n Name = "b";\n[\n Name = "c"\n]\n', 4),
        ('{"Name": "a"}\n{"Name": "b", "Cpus":\n{"Name": "c"}\n', 2),
        ('{"Name": "a"}\n{"Name": "b\n{"Name": "c"}\n', 2),
        ('{"Name": "a"}\nnonsense\n{"Name": "c"}\n', 2),
        ('[\n{\n "Name": "a"\n}\n,\n{\n "Name": "b"\n,\n{\n "Name": "c"\n}\n]\n', 6),
        ('<c><a n="Name"><s>a</s></a></c>\n<c><a n="N"><i>x</i></a></c>\n<c><a n="Name"><s>c</s></a></c>', 2),
        ('<c><a n="Name"><s>a</s></a></c>\n<c><a n="N">\n<c><a n="Name"><s>c</s></a></c>', 2),
        ('Name = "a"\n\nx = ' + "(" * 100_000 + '\n\nName = "c"\n', 3),
        ('Name = "a"\n\nx = 1' + "+a" * 500_000 + '\n\nName = "c"\n', 3),
        ('{"Name": "a"}\n{"x": ' + "[" * 100_000 + "]" * 100_000 + '}\n{"Name": "c"}', 2),
    ],
    ids=range(16),
)
def test_a_damaged_ad_is_reported_by_line_and_the_rest_kept(data, line):
    found = read(data)
    assert [each.raw["Name"] for each in found if isinstance(each, Entry)] == ["a", "c"]
    assert [each.line for each in found if isinstance(each, Problem)] == [line]


@pytest.mark.parametrize("form", FORMATS)
def test_a_cut_off_gzip_file_gives_the_ads_before_the_cut(written, form):
    packed = gzip.compress((written[form] * 40).encode(), compresslevel=0)
    *before, last = read(packed[: len(packed) // 2])
    assert 90 <= sum(isinstance(each, Entry) for each in before) <= 100
    assert "cut off" in last.reason


@pytest.mark.parametrize("form", FORMATS)
def test_random_damage_never_crashes_a_reader(written, form):
    chance = random.Random(form)
    kept = 0
    for _ in range(200):
        data = bytearray(written[form].encode())
        for _ in range(3):
            at = chance.randrange(len(data))
            data[at : at + chance.randrange(4)] = bytes(
                chance.choices(b'"\\[]{}<>\n=,\0\xff', k=chance.randrange(3))
            )
        ads = [each.raw for each in read(bytes(data)) if isinstance(each, Entry)]
        kept += len([Converter("slot", Secrets()).convert(raw) for raw in ads])
    assert kept > 200 * 2


@pytest.mark.parametrize("name", ["ads.gz", "ads.xz", "ads.txt"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_content_tells_the_compression_whatever_the_name_says(tmp_path, name, pack):
    (tmp_path / name).write_bytes(pack(b'Name = "a"\n'))
    with (tmp_path / name).open("rb") as file:
        assert list(read_ads(file)) == [Entry(1, {"Name": "a"})]


def test_a_string_may_span_lines():
    assert read('Name = "a"\nNote = "one\ntwo"\nCpus = 1\n')[0].raw == {
        "Name": "a",
        "Note": "one\ntwo",
        "Cpus": 1,
    }


def test_a_file_without_ads_is_a_problem_unless_it_is_empty():
    assert read("") == read("[\n]\n") == read("\n-- Schedd: ap1\n") == []
    assert "no ads found" in read("Name  OpSys  Arch\nslot1 LINUX X86_64\n")[0].reason


def test_an_ad_past_the_size_limit_ends_the_file():
    [problem] = read(gzip.compress(b'Name = "' + b"x" * (text.MAX_AD_CHARACTERS + 1_000_000), 1))
    assert "larger than the limit" in problem.reason


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("juelich-slots.ads", {"slot": 582}),
        ("chtc-jobs.newads", {"history": 174}),
        ("condor-q.json", {"job": 20}),
        ("ospool-2026.ads", {"slot": 143, "startd": 24, "master": 24, "schedd": 2, "generic": 3, "had": 1}),
    ],
)
def test_real_ads_are_read_and_told_apart_even_without_mytype(name, kinds):
    entries = read(corpus(name))
    found = [kind_of(entry.raw).name for entry in entries]
    assert {kind: found.count(kind) for kind in kinds} == kinds
    for entry, kind in zip(entries, found, strict=True):
        if kind != "generic":
            assert kind_of({name: v for name, v in entry.raw.items() if name != "MyType"}).name == kind


@pytest.mark.parametrize(
    ("raw", "banner", "kind"),
    [
        ({"Name": "slot1_2@a"}, "", "slot"),
        ({"name": "a", "state": "Owner"}, "", "slot"),
        ({"ClusterId": 1, "JobStatus": 2}, "", "job"),
        ({"ClusterId": 1, "JobStatus": 3}, "", "history"),
        ({"ClusterId": 1, "JobStatus": 4, "EnteredCurrentStatus": 5, "ServerTime": 9}, "", "job"),
        ({"ClusterId": 1, "JobStatus": 2, "EpochWriteDate": 9}, "", "epoch"),
        ({"ClusterId": 1}, "*** Offset = 0 ClusterId = 1", "history"),
        ({"ClusterID": 1}, "*** INPUT ClusterId=1", "transfer"),
    ],
)
def test_a_projected_ad_is_told_by_what_it_has(raw, banner, kind):
    assert kind_of(raw, banner).name == kind


def test_an_ad_with_no_sign_asks_for_the_kind():
    with pytest.raises(RejectedError, match="--kind"):
        kind_of({"Name": "a"})


@pytest.mark.parametrize(
    ("data", "line"),
    [
        ('Name = "b"\nStart = Cpus > 0\n  && Memory > 5\n\nName = "c"\n', 3),
        ('Name = "b"\nStart = Cpus\n  > 0\nCpus = 1\n\nName = "c"\n', 3),
        ('name = "a"\nCpus = 1\nname = "b"\nCpus = 2\n\nName = "c"\n', 3),
        ('ClusterId = 1\nProcId = 0\nClusterId = 1\nProcId = 1\n\nName = "c"\n', 4),
        ('e": "a", "Cpus": 1}\n{"Name": "c"}\n', 1),
        (' Cpus=Memory;\n]\n[ Name = "c" ]\n', 1),
        ('<a n="Cpus"><i>1</i></a></c>\n<c><a n="Name"><s>c</s></a></c>', 1),
        ('\x1b[31mCpus\x1b[0m = 1\n\nName = "c"\n', 1),
        ('[ Name = "c" ]\n/* old\n[ Name = "d" ]\n', 2),
    ],
    ids=[
        "wrapped last line",
        "wrapped line",
        "joined ads in lower case",
        "joined jobs",
        "headless json",
        "headless new syntax",
        "headless xml",
        "coloured first line",
        "open comment",
    ],
)
def test_nothing_that_belongs_to_an_ad_is_skipped_in_silence(data, line):
    found = read(data)
    assert [each.raw for each in found if isinstance(each, Entry)] == [{"Name": "c"}]
    assert [each.line for each in found if isinstance(each, Problem)] == [line]


def test_first_lines_without_spaces_belong_to_the_ad():
    assert read('My pool\nOffline=true\nName="a"\n') == [Entry(2, {"Offline": True, "Name": "a"})]


def test_an_integer_past_64_bits_keeps_its_value():
    assert read("Disk = 99999999999999999999\n")[0].raw == {"Disk": 99999999999999999999}


def test_an_indented_paste_keeps_its_heading_and_banners():
    [entry] = read(
        "    -- Schedd: ap1 : <127.0.0.1:1>\n    ProcId = -1\n    ProcId = 0\n    *** Offset = 0\n"
    )
    assert entry == Entry(2, {"ProcId": 0}, "*** Offset = 0", "ap1")


def test_a_comment_may_be_longer_than_a_chunk():
    ad = '<c><a n="Name"><s>a</s></a></c>\n'
    assert len(read(f"{ad}<!--\n{ad * 20_000}-->\n{ad}")) == 2


def test_spaces_around_mytype_do_not_change_the_kind():
    assert kind_of({"MyType": " Machine "}).name == "slot"


def test_a_parallel_job_is_not_taken_for_a_startds_record():
    [running] = read((DATA / "cases/parallel-running.ads").read_text())
    records = [entry.raw for entry in read((DATA / "cases/parallel-startd-records.ads").read_text())]
    assert kind_of(running.raw).name == "job"
    assert [kind_of(raw).name for raw in records] == ["startd_history"] * 3
    assert kind_of(records[0] | {"CurrentHosts": 3}, "*** Offset = 0").name == "startd_history"
    assert kind_of(records[0] | {"CurrentHosts": 0}, "*** Offset = 0").name == "history"


@pytest.mark.parametrize(
    "log",
    [
        "000 (001.000.000) 2026-01-01 00:00:00 Job submitted from host: <127.0.0.1:9>\n...\n",
        "001 (12.003.000) 01/01 00:00:00 Job executing on host: <127.0.0.1:9>\n\tCpus = 1\n...\n",
        '{\n  "MyType": "SubmitEvent",\n  "EventTime": "2026-01-01T00:00:00",\n  "EventTypeNumber": 0\n}\n',
        '<c>\n <a n="EventTime"><s>2026-01-01T00:00:00</s></a>\n <a n="EventTypeNumber"><i>0</i></a>\n</c>\n',
    ],
)
def test_a_jobs_event_log_is_called_that_once(log):
    [problem] = read(log * 3)
    assert "a job's event log" in problem.reason
    assert "condor_history -long" in problem.reason
