from contextlib import closing

from condorbus.common.bus import open_bus
from condorbus.common.messages import message as wire
from condorbus.common.messages.message import Envelope, encode
from condorbus.common.messages.topics import LIVE
from tests.support import message, slot


def publish(cli, *envelopes):
    with closing(open_bus(cli.config)) as bus:
        bus.declare()
        for envelope in envelopes:
            bus.publish(envelope)


def test_junk_is_listed_with_its_reason_comes_back_after_a_replay_and_can_be_dropped(each_cli):
    cli = each_cli
    assert "no dead letters" in cli("dead-letters", "list").stderr
    junk = [Envelope("change.p.slot", b"junk"), Envelope("record.p.history", b"\xff", "zstd")]
    publish(cli, *junk, encode(message([slot("a")])))
    assert "2 messages" in cli("consume", "index", "--drain", expect=1).stderr
    assert cli.keys("slot") == ["a"]
    letters = {each["from_queue"]: each for each in cli.json("dead-letters", "list")}
    assert "not a condorbus message" in letters["v1.live"]["reason"]
    assert letters["v1.records"]["routing_key"] == "record.p.history"
    assert letters["v1.records"]["reason"] in cli("dead-letters", "list").stdout

    assert "sent back: 1" in cli("dead-letters", "replay", letters["v1.live"]["id"]).stderr
    assert cli.json("dead-letters", "list") == [letters["v1.records"]]
    cli("consume", "index", "--drain", expect=1)
    assert cli.json("dead-letters", "list") == [letters["v1.records"], letters["v1.live"]]

    assert "--all" in cli("dead-letters", "drop", expect=2).stderr
    assert "no dead letter nosuch" in cli("dead-letters", "drop", "nosuch", expect=1).stderr
    assert "deleted: 2" in cli("dead-letters", "drop", "--all").stderr
    assert cli.json("status")["dead_letters"] == 0


def test_a_message_of_a_newer_version_is_kept_for_a_newer_consumer(each_cli):
    newer = encode(message([slot("a")], version=wire.VERSION + 1))
    publish(each_cli, newer)
    each_cli("consume", "index", "--drain", expect=1)
    [letter] = each_cli.json("dead-letters", "list")
    assert f"has version {wire.VERSION + 1}" in letter["reason"]
    each_cli("dead-letters", "replay")
    with closing(open_bus(each_cli.config)) as bus:
        assert bus.listen(LIVE).get(30).envelope == newer
