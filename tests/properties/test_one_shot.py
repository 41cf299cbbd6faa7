"""A one-shot command shows the documents that the pipeline stores."""

import json
import tempfile
from contextlib import closing
from pathlib import Path

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from condorbus.consumers.store import open_store
from tests.support import Cli, append_history, job, slot

from .strategies import ads, literals, typed

few = settings(
    max_examples=6, phases=[Phase.generate], suppress_health_check=[HealthCheck.function_scoped_fixture]
)
well_known = st.dictionaries(
    st.sampled_from(["Cpus", "Memory", "RequestCpus", "AccountingGroup", "Key", "Pool"]), literals, max_size=3
)
extras = st.lists(st.builds(dict.__or__, ads, well_known), min_size=1, max_size=6)
OF_THE_READING = ("digest", "partial", "@timestamp")
"""What the store notes of how and when a live ad came to it."""


def documents(cli, kind, *arguments, without=()):
    found = cli.ads(kind, *arguments)
    return {each["key"]: typed({k: v for k, v in each.items() if k not in without}) for each in found}


@few
@given(extras)
def test_ads_in_a_file_are_shown_as_import_stores_them(configure, extras):
    with tempfile.TemporaryDirectory() as name, Cli(configure(), Path(name)) as cli:
        cli.environment["CONDORBUS_DATA_DIR"] = name
        slots = [slot(f"s{number}") | extra for number, extra in enumerate(extras)]
        jobs = [job(number) | extra for number, extra in enumerate(extras)]
        Path(name, "ads.json").write_text(json.dumps(slots + jobs))
        cli("import", "ads.json", "--pool", "p")
        for kind, without in (("slot", OF_THE_READING), ("history", ())):
            shown = documents(cli, kind, "--ads", "ads.json", "--pool", "p", without=without)
            assert len(shown) == len(extras)
            assert shown == documents(cli, kind, without=without)


@few
@given(extras)
def test_a_history_file_is_shown_as_the_files_reader_stores_it(configure, extras):
    with tempfile.TemporaryDirectory() as name, Cli(configure(), Path(name)) as cli:
        cli.environment["CONDORBUS_DATA_DIR"] = name
        append_history(
            Path(name, "history"), [job(number) | extra for number, extra in enumerate(plain(extras))]
        )
        cli.write_config(f"kinds = ['history']\npools.p.ads.history.files.ap = '{name}/history'")
        cli("run", "--once")
        shown = documents(cli, "history", "--ads", "history", "--pool", "p")
        assert len(shown) == len(extras)
        assert shown == documents(cli, "history")


def plain(extras):
    """What JSON, the long form and the collector's protocol all write alike."""
    return [
        {k: v for k, v in each.items() if not isinstance(v, list | dict) and "\\" not in json.dumps(v)}
        for each in extras
    ]


def test_a_pools_ads_are_shown_as_a_poll_stores_them(condor, cli):
    pool = condor()

    @few
    @given(extras)
    def check(extras):
        pool.advertise(*(slot(f"s{number}") | extra for number, extra in enumerate(plain(extras))))
        with tempfile.TemporaryDirectory() as cli.environment["CONDORBUS_DATA_DIR"]:
            cli("run", "--once", "--kinds", "slot", "--pool", f"p={pool.address}")
            without = (*OF_THE_READING, "MyCurrentTime")
            shown = documents(cli, "slot", "--pool", f"p={pool.address}", without=without)
            assert len(shown) >= len(extras)
            assert shown == documents(cli, "slot", without=without)

    check()


def test_chosen_columns_are_those_of_the_store(cli):
    odd = [slot("a", Memory="lots", Foo=3, site="mine"), slot("b", Foo="Unknown")]
    ended = job(1, JobUniverse=11, MinHosts=4, CompletionDate=job(1)["CompletionDate"] + 0.5, QDate=10**9)
    (cli.directory / "ads.json").write_text(json.dumps([*odd, ended]))
    cli("import", "ads.json", "--pool", "p")
    for kind, columns in (("slot", "Memory_STRING,Foo_STRING,site_AD"), ("history", "CoreHr,@timestamp")):
        stored = cli.ads(kind, "--columns", columns)
        assert all(any(ad[name] for ad in stored) for name in columns.split(","))
        assert cli.ads(kind, "--columns", columns, "--ads", "ads.json") == stored
    with closing(open_store(cli.config)) as store:
        [record] = store.search("records-history-2026.01")
    assert record["GlobalJobId"] == ended["GlobalJobId"]
