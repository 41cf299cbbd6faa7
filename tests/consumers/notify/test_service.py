"""The role as a service: standbys, and servers and destinations that fail."""

import msgspec
import pytest

from tests.servers.relay import Relay
from tests.servers.server import wait_for
from tests.support import Cli

from .desk import Desk

QUICK = "interval = 3\nrules.all = {after = 0, resolve_after = 0}\nrules.backlog.enabled = false\n"


@pytest.fixture
def real_time():
    """In place of `monkeypatch`, for a desk whose clock other processes must agree with."""
    return type("Patch", (), {"setattr": lambda *_: None})()


def told(webhook, count):
    wait_for(lambda: len(webhook.messages) >= count, f"message {count}")
    return [each["title"].partition("] ")[2] for each in webhook.messages]


def poll(desk, *down):
    desk.down, desk.now = set(down), desk.now + 1
    desk.poll()


def test_a_standby_sends_nothing_twice_and_a_hung_destination_holds_up_no_other(
    each_cli, real_time, webhook, mailbox
):
    desk = Desk(each_cli, real_time)
    desk.configure(f"{QUICK}notify.hook.url = '{webhook.url}'\nnotify.mail.url = '{mailbox.url}'")
    desk.schedds = ["ap", "ap2"]
    first = each_cli.start("consume", "notify")
    poll(desk, "ap")
    wait_for(lambda: mailbox.messages and webhook.messages, "the opening")
    second = each_cli.start("consume", "notify")
    wait_for(lambda: "is running" in second.err.read_text(), "the standby")
    first.kill()

    webhook.hang()
    poll(desk, "ap", "ap2")
    wait_for(lambda: len(mailbox.messages) > 1, "the standby's mail")
    poll(desk, "ap2")
    wait_for(lambda: len(mailbox.messages) > 2, "the resolution")
    assert [each["Subject"].partition("] ")[2] for each in mailbox.messages] == [
        "CRITICAL: schedd down in p: ap",
        "CRITICAL: schedd down in p: ap2",
        "RESOLVED: schedd down in p: ap",
    ]
    webhook.resume()
    wait_for(lambda: "RESOLVED" in str(webhook.messages), "the late message")
    assert str(webhook.messages).count("Finding schedd_down:p:ap2,") == 1
    second.terminate()
    assert (second.wait(), "secret" in second.err.read_text()) == (0, False)


@pytest.mark.parametrize(("server", "name"), [("broker", "bus"), ("search", "store")])
def test_people_are_told_when_a_server_of_ours_is_down(request, make_cli, real_time, webhook, server, name):
    fixture = {"broker": "rabbitmq"}.get(server, server)
    direct, port = make_cli(fixture), request.getfixturevalue(fixture).port
    with Relay(port) as relay:
        url = getattr(direct.config, server).replace(f":{port}", f":{relay.port}")
        with Cli(msgspec.structs.replace(direct.config, **{server: url}), direct.directory) as cli:
            cli.write_config(f"{QUICK}notify.ops = {{url = '{webhook.url}', severity = 'critical'}}")
            desk = Desk(direct, real_time)
            poll(desk)
            cli.start("consume", "notify")
            wait_for(lambda: desk.findings() == [], "a current list")
            relay.cut(10**9)
            assert told(webhook, 1) == [f"CRITICAL: server down: {name}"]
            relay.cut(0)
            assert told(webhook, 2)[1:] == [f"RESOLVED: server down: {name}"]
            lines = lambda: [(e["what"], e["id"]) for e in direct.json("findings", "--since", "1h")]  # noqa: E731
            wait_for(lambda: ("resolved", f"server_down:{name}") in lines(), "the timeline")


def test_a_destination_that_fails_is_a_finding_for_the_others(cli, real_time, webhook, mailbox):
    desk, webhook.status = Desk(cli, real_time), 503
    desk.configure(f"{QUICK}notify.hook.url = '{webhook.url}'\nnotify.mail.url = '{mailbox.url}'")
    poll(desk, "ap")
    cli.start("consume", "notify")

    def mails():
        return "\n".join(f"{each['Subject']}\n{each.get_content()}" for each in mailbox.messages)

    wait_for(lambda: "Messages cannot be sent to notify.hook: HTTP 503." in mails(), "the finding")
    webhook.status = 200
    wait_for(lambda: "RESOLVED: destination failing: hook" in mails(), "its end")
    assert (str(webhook.messages).count("Finding schedd_down:p:ap,"), "secret" in mails()) == (1, False)
