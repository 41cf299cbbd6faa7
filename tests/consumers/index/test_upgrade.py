"""What 0.2.0 stored is right without `rewrite`."""

from contextlib import closing, suppress

import pytest

from condorbus.common.ads.derived import Groups
from condorbus.common.errors import AccessDeniedError, UnavailableError
from condorbus.consumers import usage
from condorbus.consumers.documents.builder import documents
from condorbus.consumers.documents.fitting import Fitter
from condorbus.consumers.health.spans import upgrade_state
from condorbus.consumers.index import upgrade
from condorbus.consumers.store import Put, indices, open_store
from tests.servers.server import wait_for
from tests.support import EPOCH, job, message

NEW = ("GlideinResource", "ReservedCpus", "ReservedMemoryMB", "IsShort")
GLIDEIN = {"MATCH_EXP_JOBGLIDEIN_Site": "Nebraska", "MATCH_EXP_JOBGLIDEIN_ResourceName": "Crane"}


@pytest.fixture(params=["sqlite", "search"])
def cli(request, make_cli):
    """Jobs of 1, 3 and 31 January."""
    cli, index = make_cli(request.param), indices.records("history", EPOCH)
    batch = message([job(600 + days * 1440, **GLIDEIN) for days in (0, 2, 30)], "history", stream="record")
    with closing(open_store(cli.config)) as store:
        made = documents(batch, Fitter(store, cli.config.index), Groups(), lambda _: index)
        old = [{name: each[name] for name in each if name not in NEW} | {"site": "Crane"} for each in made]
        store.write(Put(index, each["key"], each) for each in old)
        store.refresh()
    return cli


def test_the_first_question_upgrades_it_and_a_long_silence_counts_as_not_read(cli):
    [row] = cli.json("usage", "--by", "site,resource", "--since", "2026-01-01", "--until", "2026-01-04")
    assert (row["site"], row["resource"], row["jobs"], row["complete"]) == ("Nebraska", "Crane", 2, True)
    said = cli("usage").stderr
    assert said.startswith("Incomplete: the history of ap in p, for 2026-01-04 to 2026-01-30 (UTC)")


def test_a_service_upgrades_it_by_itself(cli):
    def is_done():
        with suppress(UnavailableError):  # A server's new index takes a moment to start.
            return upgrade_state(store) == "done"

    cli.start("consume", "index")
    with closing(open_store(cli.config)) as store:
        wait_for(is_done, "the upgrade")
        store.refresh()
        assert [each["site"] for each in store.search("records-*")] == ["Nebraska"] * 3


def test_until_it_is_done_no_answer_is_complete(cli, monkeypatch):
    def refuse(*_):
        raise AccessDeniedError("this account may only read")

    asked = {"since": "2026-01-01", "until": "2026-01-04", "config": cli.config}
    with monkeypatch.context() as patch:
        patch.setattr(upgrade, "finish_upgrade", refuse)
        assert "yet to upgrade" in " ".join(usage(**asked).result.remarks)
    assert usage(**asked).result.complete
