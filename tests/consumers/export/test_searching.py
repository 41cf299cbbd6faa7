"""What people type into Kibana's search bar, sent to real OpenSearch as Kibana sends it."""

import json
import time
from contextlib import closing

import pytest
from msgspec.structs import replace

from condorbus.common.ads.nested import NESTED
from condorbus.consumers.index.indexer import Indexer
from condorbus.consumers.store import open_store
from condorbus.consumers.store.search import mappings
from tests.formats import saved
from tests.servers.proxy import proxy
from tests.support import EPOCH, ROOT, Outbox, job, message, slot

JOBS = {
    "fit": job(
        420,
        Cmd="/home/ada/Fit-model7.py",
        JobBatchName="flow.dag+41",
        TransferInput="a.dat, osdf:///data/b-1.dat",
        TransferInputStats={"CedarFilesCountTotal": 2, "OSDFSizeBytesTotal": 2**40},
        NumHoldsByReason={"TransferInputError": 1},
        LastHoldReason="The disk quota was exceeded",
    ),
    "other": job(
        17420,
        Cmd="/home/ada/other-model7.py",
        JobBatchName="night sweep",
        TransferInput="osdf:///data/b-2.dat",
        TransferInputStats={"CedarFilesCountTotal": 0},
        NumVacatesByReason={"StartdShutdown": 3},
    ),
    "held": job(
        421, Cmd="C:\\bin\\run.exe", JobStatus=5, HoldReasonCode=34, HoldReason="Over its memory limit"
    ),
}
SLOTS = [
    slot(
        "a",
        HasFileTransferPluginMethods="box,https,osdf",
        AvailableGPUs=[{"Capability": 8.6, "ECCEnabled": True}],
    ),
    slot(
        "b", HasFileTransferPluginMethods="http,s3", AvailableGPUs=[{"Capability": 7.5, "ECCEnabled": False}]
    ),
]
WORDS = {
    "42.0": ["fit"],
    "42": ["fit", "held"],
    "run.exe": ["held"],
    "flow.dag": ["fit"],
    "sweep": ["other"],
    '"night sweep"': ["other"],
    '"Fit-model7.py"': ["fit"],
    '"/home/ada/Fit-model7.py"': ["fit"],
    "quota": ["fit"],
    '"memory limit"': ["held"],
    "JobOutOfResources": ["held"],
    "absent": [],
}


class Site:
    def __init__(self, config, server):
        self.config, self.server = config, server

    def hear(self, *messages):
        with closing(open_store(self.config)) as store:
            store.prepare()
            indexer = Indexer(self.config, store, Outbox())
            indexer.take_over()
            for each in messages:
                indexer.handle(each)
            store.refresh()

    def hear_jobs(self, jobs, at=EPOCH):
        ads = [
            ad | {"Label": label, "CompletionDate": at, "EnteredCurrentStatus": at}
            for label, ad in jobs.items()
        ]
        self.hear(message(ads, "history", stream="record", keys=[f"{label}#{at}" for label in jobs]))

    def as_the_first_release_left_it(self):
        """Its templates, and the empty indices that they give."""
        for each in saved.read(ROOT / "tests/formats/v1/servers/search.json")["templates"]:
            template = json.loads(json.dumps(each).replace("format_v1", self.config.namespace))
            self.server.request("PUT", f"/_index_template/{template['name']}", template["index_template"])
        for index in ("current-slot", time.strftime("records-history-%Y.%m", time.gmtime(EPOCH))):
            self.server.request("PUT", f"/{self.config.namespace}-{index}")

    def find(self, query, pattern="records-history-*"):
        found = self.server.request("POST", f"/{self.config.namespace}-{pattern}/_search", {"query": query})
        assert found["_shards"]["failed"] == 0
        sources = [hit["_source"] for hit in found["hits"]["hits"]]
        return sorted(each.get("Label", each["key"]) for each in sources)

    def lucene(self, text, pattern="records-history-*"):
        return self.find({"query_string": {"query": text, "analyze_wildcard": True}}, pattern)

    def kql(self, words, pattern="records-history-*"):
        kind = "phrase" if words.startswith('"') else "best_fields"
        return self.find({"multi_match": {"type": kind, "query": words.strip('"'), "lenient": True}}, pattern)


@pytest.fixture
def site(configure, search):
    return Site(configure("search"), search)


def test_bare_words_find_a_job_by_its_id_command_batch_or_reason(site):
    site.hear_jobs(JOBS)
    more = {"fit-model7.py": ["fit"], "flow.dag+41": ["fit"], "model7.py": [], "ada": []}
    for words, expected in (WORDS | more).items():
        assert site.kql(words) == site.lucene(words) == expected, words
    assert site.kql("/home/ada/Fit-model7.py") == site.lucene("fit*") == ["fit"]


def test_one_item_of_a_list_is_found_and_the_attribute_itself_still_matches_as_a_whole(site):
    site.hear_jobs(JOBS)
    site.hear(message(SLOTS))
    assert site.lucene("HasFileTransferPluginMethods.items:http", "current-slot") == ["b"]
    assert site.kql("osdf", "current-slot") == site.lucene("OSDF", "current-*") == ["a"]
    assert site.lucene("HasFileTransferPluginMethods:osdf", "current-slot") == []
    assert site.find({"match": {"TransferInput.items": "osdf:///data/b-1.dat"}}) == ["fit"]
    assert site.find({"term": {"Cmd": "/home/ada/fit-model7.py"}}) == []


def test_the_members_of_well_known_nested_ads_can_be_searched(site):
    site.hear_jobs(JOBS)
    site.hear(message(SLOTS))
    assert site.find({"range": {"TransferInputStats.CedarFilesCountTotal": {"gt": "0"}}}) == ["fit"]
    assert site.lucene("TransferInputStats.OSDFSizeBytesTotal:>1e12") == ["fit"]
    assert site.lucene("NumHoldsByReason.TransferInputError:*") == ["fit"]
    assert site.lucene("NumVacatesByReason.StartdShutdown:>2") == ["other"]
    assert site.lucene("AvailableGPUs.Capability:>=8", "current-slot") == ["a"]
    assert site.lucene("AvailableGPUs.ECCEnabled:false", "current-slot") == ["b"]


def in_lists(value, levels):
    return in_lists([value], levels - 1) if levels else value


@pytest.mark.parametrize("name", ["TransferInputStats", "AvailableGPUs"])
def test_nothing_in_a_nested_ad_keeps_its_document_out_or_adds_to_the_mapping(site, name):
    first, *_, last = NESTED[name]
    good = {last: 1}
    odd = [{first: value} for value in ("x", "", "NaN", True, None, 1e300, [1, "a", None], "x" * 60_000)]
    odd += [{"_id": 1}, {"x": {"": 1, "a..b": in_lists(1, 30)}}, {f"Mine{n}": n for n in range(2000)}]
    refused = [{first: {"a": 1}}, {first: [{}]}, {"x": in_lists(1, 30)}]
    refused += [{member: 1} for member in (f"{first}.a", "a..b", ".", ".a", "", " ")]
    values = [good | each for each in odd + refused]
    kind, make = ("slot", slot) if name == "AvailableGPUs" else ("job", job)
    ads = [make(n if kind == "job" else str(n), **{name: value}) for n, value in enumerate(values)]
    site.hear(message(ads, kind, keys=[f"{n:02}" for n in range(len(ads))]))

    index = f"{site.config.namespace}-current-{kind}"
    assert site.server.request("GET", f"/{index}/_count?q={name}.{last}:1")["count"] == len(ads)
    hits = site.server.request("GET", f"/{index}/_search?size=100&sort=key")["hits"]["hits"]
    stored = [
        (hit["_source"][name], json.loads(hit["_source"].get(f"{name}_STRING", "null"))) for hit in hits
    ]
    assert stored == [(good | each, None) for each in odd] + [(good, good | each) for each in refused]
    mapped = site.server.request("GET", f"/{index}/_mapping")[index]["mappings"]["properties"]
    assert mapped[name]["properties"].keys() == NESTED[name].keys()


def test_lists_too_deep_for_the_server_and_words_too_long_for_it_keep_no_job_out(site):
    names = ("TransferInputStats", "Mine", "slot1_Mine")
    jobs = {f"{n}": job(n, **dict.fromkeys(names, in_lists({"x": [1]}, n))) for n in (1, 2, 19, 20, 21, 31)}
    jobs["long"] = job(0, **dict.fromkeys(("Cmd", "JobBatchName", "TransferInput"), "é" * 65_536))
    site.hear_jobs(jobs)
    assert site.lucene("*") == sorted(jobs)


def test_an_index_of_the_first_release_gets_the_words_and_answers_beside_a_new_one(site):
    site.as_the_first_release_left_it()
    site.hear_jobs(JOBS)
    site.hear(message(SLOTS))
    for words, expected in WORDS.items():
        assert site.kql(words) == site.lucene(words) == expected, words
    assert site.kql("/home/ada/Fit-model7.py") == ["fit"]
    assert site.lucene("HasFileTransferPluginMethods.items:http", "current-slot") == ["b"]

    site.hear_jobs({"later": JOBS["fit"]}, EPOCH - 40 * 86400)
    assert site.kql("42.0") == site.lucene('"Fit-model7.py"') == ["fit", "later"]
    assert site.lucene("TransferInputStats.CedarFilesCountTotal:>0") == ["later"]


def test_a_current_index_that_is_deleted_comes_back_with_its_nested_ads(site):
    site.as_the_first_release_left_it()
    site.hear(message(SLOTS))
    assert site.lucene("AvailableGPUs.Capability:>=8", "current-slot") == []
    site.server.request("DELETE", f"/{site.config.namespace}-current-slot")
    site.hear(message(SLOTS))
    assert site.lucene("AvailableGPUs.Capability:>=8", "current-slot") == ["a"]


def through(site, port):
    return Site(replace(site.config, search=f"http://127.0.0.1:{port}"), site.server)


def test_a_writer_that_may_not_replace_old_templates_still_creates_new_indices_in_full(site):
    site.as_the_first_release_left_it()
    with proxy(
        site.server.port, lambda request, _: 403 if "_index_template" in request.path else None
    ) as port:
        through(site, port).hear_jobs(JOBS, EPOCH - 40 * 86400)
    assert site.lucene("fit-model7.py AND TransferInputStats.CedarFilesCountTotal:2") == ["fit"]


def test_an_old_index_whose_settings_may_not_be_changed_goes_on_taking_documents(site, caplog):
    site.as_the_first_release_left_it()
    with proxy(site.server.port, lambda request, _: 403 if "_settings" in request.path else None) as port:
        through(site, port).hear_jobs(JOBS)
    assert site.lucene("job_id:42.0") == ["fit"]
    assert "did not add the fields for words" in caplog.text


def test_an_old_index_keeps_what_a_site_set_and_is_changed_only_once(site):
    site.as_the_first_release_left_it()
    [(index, _)] = site.server.request("GET", f"/{site.config.namespace}-records-*").items()
    site.server.request("PUT", f"/{index}/_settings", {"query.default_field": "Iwd"})
    site.server.request("PUT", f"/{index}/_mapping", {"properties": {"job_id": {"type": "double"}}})
    site.hear_jobs({"mine": job(1, Iwd="here", Cmd="/bin/sleep")})
    assert site.lucene("here") == site.lucene("sleep") == ["mine"]
    held = site.server.request("GET", f"/{index}")[index]
    assert mappings.upgrade(index.partition("-")[2], held) is None
