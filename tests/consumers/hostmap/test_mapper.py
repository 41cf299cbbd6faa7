import msgspec
import pytest

from condorbus.common.config.addresses import collector_hosts
from condorbus.common.config.settings import HostMap
from condorbus.common.errors import UnavailableError
from condorbus.consumers.hostmap.mapper import HostMapper
from condorbus.consumers.hostmap.stored import stored_entries
from tests.support import Outbox, message, schedd


@pytest.fixture
def outbox():
    return Outbox()


@pytest.fixture
def see(each_store, store, outbox):
    """Hands a snapshot to a consumer that has just taken over, and returns the stored map."""

    def handle(at, *ads, config=None, **fields):
        mapper = HostMapper(msgspec.structs.replace(each_store, hostmap=config or HostMap()), store, outbox)
        mapper.take_over()
        mapper.handle(message(list(ads), "schedd", at, **fields))
        store.refresh()
        return stored_entries(store, HostMap())

    return handle


def hosts(entries):
    return {entry.machine: entry.hosts for entry in entries.values()}


def test_every_form_of_address_gives_its_host():
    text = "CM1.example:9618,cm2.example?sock=a cm3.example:1?sock=b [::1]:9618, <127.0.0.1:9618?addrs=x> <[::2]:1>"
    assert collector_hosts(text) == ["127.0.0.1", "::1", "::2", "cm1.example", "cm2.example", "cm3.example"]


def test_schedds_on_one_machine_give_the_union(see):
    assert hosts(see(1, schedd("a@ap", "x"), schedd("b@ap", "y"))) == {"ap": ["x", "y"]}


def test_an_entry_is_never_forgotten_or_emptied(see):
    see(1, schedd("ap", "x"))
    assert hosts(see(2, schedd("ap"))) == hosts(see(3, schedd("ap", ""))) == {"ap": ["x"]}
    entry = see(4)["ap"]
    assert (entry.hosts, entry.source, entry.pools, entry.listed_by) == (["x"], "remembered", ["p"], [])
    assert (entry.first_seen, entry.last_seen) == (1, 3)


def test_an_older_message_never_replaces_a_newer_one(see):
    see(5, schedd("ap", "new"))
    assert (
        hosts(see(4, schedd("ap", "old"))) == hosts(see(4, schedd("ap", "old"), pool="q")) == {"ap": ["new"]}
    )


def test_pinned_beats_advertised_beats_default_beats_remembered(see):
    config = HostMap(pinned={"a": ["pin"], "unlisted": ["pin"]}, defaults={"a": ["d"], "b": ["d"]})
    ads = [schedd(name, "live") for name in "abc"]
    assert hosts(see(1, *ads, config=config)) == {
        "a": ["pin"],
        "b": ["live"],
        "c": ["live"],
        "unlisted": ["pin"],
    }
    assert hosts(see(2, config=config)) == {"a": ["pin"], "b": ["d"], "c": ["live"], "unlisted": ["pin"]}
    assert hosts(see(3)) == {"a": ["live"], "b": ["live"], "c": ["live"]}


def test_a_flocking_schedd_is_at_home_where_its_collector_host_says(see):
    ad = schedd("ap", "home.example:9620")
    assert see(1, ad, pool="away", collectors=["away.example"])["ap"].home_pool == "away"
    entry = see(2, ad, pool="home", collectors=["home.example:9620"])["ap"]
    assert (entry.home_pool, entry.pools) == ("home", ["away", "home"])


def test_only_changes_are_published(see, outbox):
    see(1, schedd("a", "x"), schedd("b", "x"))
    see(2, schedd("a", "x"), schedd("b", "x"))
    see(3, schedd("a", "x"), schedd("b", "y"))
    assert [(topic, list(rows)) for topic, rows in outbox.sent] == [
        ("hostmap.p.schedd", ["a", "b"]),
        ("hostmap.p.schedd", ["b"]),
    ]


def test_a_change_that_was_stored_but_not_published_is_published_by_the_next_consumer(
    see, outbox, monkeypatch
):
    def fail(*_):
        raise UnavailableError("no broker")

    with monkeypatch.context() as patch, pytest.raises(UnavailableError):
        patch.setattr(outbox, "publish_rows", fail)
        see(1, schedd("a", "x"))
    see(1, schedd("a", "x"))
    assert [rows["a"]["hosts"] for _, rows in outbox.sent] == [["x"]]
