"""When findings open and end, who is told, and the rules about condorbus itself."""

import json
from contextlib import closing

import msgspec
import pytest

from condorbus.common.bus import open_bus
from condorbus.common.messages.events import CheckResult, Gap, Poll
from condorbus.common.messages.message import Envelope, encode
from condorbus.consumers import findings
from condorbus.consumers.notify.ledger import MAX_FINDINGS
from condorbus.consumers.store import open_store
from tests.servers.server import wait_for
from tests.support import flip_a_bit, index, job, message, slot

from .desk import Desk

DOWN = "schedd_down:p:ap"


def titles(webhook):
    return [each["title"].partition("] ")[2] for each in webhook.messages]


def test_a_finding_must_last_to_open_and_to_resolve_and_is_told_once(each_cli, monkeypatch, webhook, mailbox):
    desk = Desk(each_cli, monkeypatch)
    desk.configure(
        f"page_url = 'http://localhost/bus/'\nnotify.hook.url = '{webhook.url}'\nnotify.mail.url = '{mailbox.url}'"
    )
    published = each_cli.tail("event.*.finding")
    for is_down in (False, True, True, False, True, True):
        desk.down = {"ap"} if is_down else set()
        assert desk.round(61) == []
    assert "not yet for long enough to open: schedd_down:p:ap" in each_cli("findings").stderr
    began = desk.now - 61
    assert desk.round(61) == desk.round(61) == [DOWN]
    desk.down = set()
    assert desk.round(10) == [DOWN]
    desk.down = {"ap"}
    assert desk.round(60) == [DOWN]
    assert titles(webhook) == ["CRITICAL: schedd down in p: ap"]
    desk.down = set()
    assert (desk.round(10), desk.round(50), desk.round(50)) == ([DOWN], [], [])

    assert titles(webhook)[1:] == ["RESOLVED: schedd down in p: ap"]
    assert [each["Subject"] for each in mailbox.messages] == [each["title"] for each in webhook.messages]
    opening = mailbox.messages[0].get_content()
    assert all(
        part in opening for part in ("refused", "SchedLog", "http://localhost/bus/schedd?name=ap", DOWN)
    )
    wait_for(lambda: len(published()) > 1, "both events")
    rows = [row for each in published() for row in each["ads"]]
    assert [(row["id"], row["state"], row["since"]) for row in rows] == [
        (DOWN, s, began) for s in ("open", "resolved")
    ]

    def lines(since, until):
        found = findings(since=since, until=until, config=desk.config)
        return [(line["what"], line["time"]) for line in found]

    assert lines(began - 1, desk.now) == [("opened", began), ("resolved", desk.now - 100)]
    assert lines(began + 5, began + 6) == [("ongoing", began)]
    assert lines(began - 9, began - 1) == lines(desk.now - 9, desk.now) == []


def test_many_at_once_are_one_message_and_a_bounded_list(desk, webhook):
    desk.configure(f"notify.ops.url = '{webhook.url}'\nrules.all.after = 0")
    desk.schedds = [f"ap{n}" for n in range(50)]
    desk.down = set(desk.schedds)
    assert len(desk.round()) == MAX_FINDINGS + 1
    assert titles(webhook) == ["CRITICAL: 21 findings in p: 21 opened"]
    assert "There are 30 more like these" in webhook.messages[0]["message"]


def test_a_destination_chooses_by_severity_pool_and_rule(desk, webhook):
    tables = {
        "all": "",
        "loud": "severity = 'critical'",
        "other": "pools = ['q']",
        "gaps": "rules = ['gap']",
    }
    desk.configure(
        "rules.all.after = 0\nrules.rule_failing.severity = 'info'\n"
        + "".join(
            f"[notify.{name}]\nurl = '{webhook.url}?:name={name}'\n{more}\n" for name, more in tables.items()
        )
    )
    desk.events(
        "gap", {"g": Gap(ad_kind="history", scope="ap", reason="rotated", start=1, end=2, remedy="import")}
    )
    desk.round()
    desk.down = {"ap"}
    assert "rule_failing:notify.other" in desk.round(1)
    assert sorted(
        (each["name"], title) for each, title in zip(webhook.messages, titles(webhook), strict=True)
    ) == [
        ("all", "CRITICAL: schedd down in p: ap"),
        ("all", "WARNING: gap in p"),
        ("gaps", "WARNING: gap in p"),
        ("loud", "CRITICAL: schedd down in p: ap"),
    ]


def test_a_destination_that_is_down_gets_it_later_also_after_a_restart(desk, webhook, mailbox):
    desk.configure(
        f"notify.hook.url = '{webhook.url}'\nnotify.mail.url = '{mailbox.url}'\nrules.all.after = 0"
    )
    desk.down, webhook.status = {"ap"}, 503
    desk.round()
    desk.down = set()
    assert (desk.round(10), desk.round(50)) == ([DOWN], [])
    assert (len(mailbox.messages), webhook.messages) == (2, [])
    webhook.status = 200
    desk.round(10), desk.round(10)
    [late] = webhook.messages
    assert (len(mailbox.messages), titles(webhook)) == (2, ["RESOLVED: schedd down in p: ap"])
    assert "The schedd ap does not answer" in late["message"]


def test_a_silence_can_come_first_and_what_outlasts_it_is_told(desk, webhook):
    desk.configure(f"notify.ops.url = '{webhook.url}'\nrules.all.after = 0")
    desk.round()
    assert "matches 0 open findings" in desk.cli("findings", "--silence", "*:p", "--for", "2h").stderr
    desk.down = {"ap"}
    assert (desk.round(1), webhook.messages) == ([DOWN], [])
    assert "silenced" in desk.cli("findings", "--format", "table").stdout
    desk.round(7300)
    assert titles(webhook) == ["CRITICAL: schedd down in p: ap"]

    desk.cli("findings", "--silence", DOWN, "--for", "1d")
    assert desk.findings()[0].silenced_until
    desk.cli("findings", "--silence", DOWN, "--for", "0")
    assert not desk.findings()[0].silenced_until
    assert (
        "did you mean 'schedd_down'"
        in desk.cli("findings", "--silence", "shed_down:p", "--for", "1h", expect=2).stderr
    )
    assert "unknown pool" in desk.cli("findings", "--silence", "gap:typo", "--for", "1h", expect=2).stderr
    assert "go together" in desk.cli("findings", "--silence", DOWN, expect=2).stderr


def test_a_rule_that_is_switched_off_drops_its_finding_and_does_not_call_it_resolved(desk, webhook):
    desk.configure(start := f"notify.ops.url = '{webhook.url}'\nrules.all.after = 0\n")
    desk.schedds, desk.down = ["ap", "test1"], {"ap", "test1"}
    desk.configure(start + "rules.schedd_down = {severity = 'warning', ignore = ['test*']}")
    assert desk.round() == [DOWN]
    desk.configure(start + "rules.schedd_down.ignore = ['test*']")
    desk.round(1)
    desk.configure(start + "rules.schedd_down.enabled = false")
    assert desk.round(1) == []
    assert titles(webhook) == [f"{word}: schedd down in p: ap" for word in ("WARNING", "CRITICAL", "DROPPED")]


def test_a_stale_pool_is_one_finding_and_resolves_nothing(desk):
    desk.configure("rules.all = {after = 0, resolve_after = 0}")
    desk.down = {"ap"}
    desk.round()
    assert sorted(desk.round(3000, polls=False)) == ["pool_stale:p", DOWN]
    assert "its producer has stopped" in desk.findings()[0].says
    desk.down = set()
    assert desk.round(10) == []


def test_one_lost_collector_of_two_hides_nothing(desk):
    desk.configure("rules.all.after = 0")
    for names in (["cm1", "cm2"], ["cm1"]):
        desk.now += 1
        index(
            desk.config, message([{"MyType": "Collector", "Name": n} for n in names], "collector", desk.now)
        )
        desk.events("poll", {"collector#": Poll(ad_kind="collector", interval=60)})
        desk.round(in_full=True)
    desk.events("check", {"c#x": CheckResult("x", "CRITICAL", "wrong")}, scope="c")
    desk.events("poll", {"check#c": Poll(ad_kind="check", scope="c", interval=300)})
    assert desk.round(1) == ["check:p:c", "collector_down:p:cm2"]


def test_each_collector_in_the_config_is_asked_and_they_need_not_list_each_other(cli, condor):
    first, second = condor(COLLECTOR_NAME="cm1"), condor(COLLECTOR_NAME="cm2")
    cli.write_config(
        f"kinds = ['collector']\npools.p.collectors = ['{first.address}', '{second.address}']\n"
        "rules.all = {after = 0, resolve_after = 0}"
    )

    def found():
        cli("run", "--once")
        cli("consume", "notify", "--drain")
        return [(each["rule"], each["subject"], each["severity"]) for each in cli.json("findings")]

    assert found() == []
    for each in (second, first):
        each.stop()
        assert found() == [("collector_down", each.address, "warning")]
        status = cli("status", "--format", "table").stdout
        assert f"The collector {each.address} does not answer" in status
        assert "\n  - See that it runs" in status
        each.start()
        wait_for(each.is_ready, "the collector")
        assert found() == []
    assert {each["what"] for each in cli.json("findings", "--since", "1h")} <= {
        "opened",
        "resolved",
        "restarted",
    }


def test_a_mistyped_pool_or_schedd_is_a_finding(desk, mailbox):
    users = f"url = '{mailbox.url}', owners = '{{owner}}@example.org', schedds = ['ap', 'pa']"
    desk.configure(f"rules.all.after = 0\nrules.gap.pools = ['p', 'q']\nnotify.users = {{{users}}}")
    desk.round()
    assert sorted(each.says for each in desk.findings()) == [
        "notify.users.schedds has pa, and no schedd of that name is polled.",
        "rules.gap.pools has q, and no pool of that name is polled.",
    ]


@pytest.mark.parametrize("interval", [None, 10])
def test_a_negotiator_is_missed_while_a_restarted_collector_warms_up(desk, interval):
    desk.config = msgspec.structs.replace(desk.config, interval=interval)

    def after(seconds, **poll):
        desk.now += seconds
        desk.events("poll", {"negotiator#": Poll(ad_kind="negotiator", interval=600, **poll)})
        return desk.round(in_full=True)

    index(desk.config, message([{"MyType": "Negotiator", "Name": "cm"}], "negotiator", desk.now))
    assert after(0, ads=1) == after(60, complete=False) == after(300, complete=False) == []
    assert after(61, complete=False) == after(1, complete=False, ads=1) == ["negotiator_down:p"]
    assert desk.findings()[0].says.startswith("This is no longer seen")
    assert after(60, complete=False, ads=1) == []


@pytest.mark.parametrize("slip", ["where = 'Stauts=Running'", "show = 'sum(RequestCpu)'"])
def test_a_misspelt_rule_is_a_finding(desk, slip):
    desk.configure(f"interval = 3\nrules.all.after = 0\nrules.mine = {{kind = 'job', above = 9, {slip}}}")
    index(desk.config, message([job(1, JobStatus=5)], "job", scope="ap"))
    desk.poll()
    desk.cli.start("consume", "notify")
    [finding] = wait_for(
        lambda: [each for each in desk.findings() if each.rule == "rule_failing"], "the finding"
    )
    assert (finding.subject, "id you mean" in finding.says) == ("mine", True)


def test_the_list_says_when_it_is_out_of_date(desk):
    desk.poll()
    assert [each.id for each in desk.findings()] == ["findings_out_of_date"]
    assert desk.round() == []
    desk.now += 300
    assert not findings(config=desk.config).result.complete


def test_a_check_takes_its_severity_from_its_result(desk, webhook):
    desk.configure(f"notify.ops.url = '{webhook.url}'\nrules.all = {{after = 0, resolve_after = 0}}")
    for status in ("OK", "WARNING", "WARNING", "CRITICAL", "WARNING", "OK"):
        desk.events("check", {"gpus#machines": CheckResult("machines", status, "missing: n1")}, scope="gpus")
        desk.events("poll", {"check#gpus": Poll(ad_kind="check", scope="gpus", interval=300)})
        assert desk.round(1) == ["check:p:gpus"] * (status != "OK")
    assert titles(webhook) == [f"{word}: check in p: gpus" for word in ("WARNING", "CRITICAL", "RESOLVED")]
    assert [line["severity"] for line in findings(since=0, config=desk.config)] == ["warning"] * 2


def test_a_backlog_and_dead_letters_open_and_resolve(each_cli, monkeypatch):
    desk = Desk(each_cli, monkeypatch)
    desk.configure("rules.all = {after = 0, resolve_after = 0}")
    with closing(open_bus(desk.config)) as bus:
        bus.declare()
        bus.publish(encode(message([], "accounting")))
        bus.publish(Envelope("record.p.history", b"rubbish"))
    assert sorted(desk.round()) == ["backlog:index", "backlog:summary"]
    each_cli("consume", "summary", "--drain")
    each_cli("consume", "index", "--drain", expect=1)
    assert desk.round(1) == ["dead_letters"]
    each_cli("dead-letters", "drop", "--all")
    assert desk.round(1) == []


def test_damage_is_one_finding_until_it_is_accepted(desk):
    desk.cli("import", "-", "--pool", "p", input="\n".join(json.dumps(job(n)) for n in range(50)))
    [file] = desk.config.directory.glob("segments/records-history*.parquet")
    flip_a_bit(file, file.stat().st_size // 2)
    desk.cli("verify", "--store", expect=None)
    assert desk.round() == ["damage"]
    desk.cli("verify", "--store", "--close-gaps", expect=None)
    assert desk.round(1) == []


def test_a_sites_own_rule_is_any_query_with_a_threshold(each_cli, monkeypatch, webhook):
    desk = Desk(each_cli, monkeypatch)
    desk.configure(f"""
        notify.ops.url = '{webhook.url}'
        rules.all = {{after = 0, resolve_after = 0}}
        rules.machines_lost.enabled = false
        rules.few_cores = {{kind = 'slot', by = 'Rack', show = 'sum(Cpus)', below = 4, severity = 'critical'}}
        rules.hot = {{kind = 'slot', where = 'LoadAvg > 8', above = 1, says = 'Too hot.', remedy = 'Cool it.'}}
    """)

    def with_slots(*slots):
        desk.now += 1
        index(desk.config, message(list(slots), at=desk.now))
        return desk.round(in_full=True)

    nasty = "a b\n`x` <!channel>"
    racks = [slot("a", Rack="r1", Cpus=8, LoadAvg=9.0), slot("b", Rack=nasty, Cpus=8, LoadAvg=1.0)]
    assert with_slots(*racks) == []
    cores, hot = with_slots(racks[0], racks[1] | {"Cpus": 2, "LoadAvg": 9.0})
    assert (cores.rpartition("-")[0], hot) == ("few_cores:p:a-b-x-channel", "hot:p")
    assert [each.says for each in desk.findings()] == [
        "The sum(Cpus) of slot, for a b `x` <!channel>, is 2, which is below 4.",
        "Too hot. The count of slot where LoadAvg > 8 is 2, which is above 1.",
    ]
    assert with_slots(racks[0]) == [cores]
    assert with_slots(*racks) == []


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("rules.shedd_down.after = 1", "did you mean 'schedd_down'"),
        ("rules.cores_idle.threshold = 10", "is a share"),
        ("rules.holds_jump.threshold = 0.5", "is a count"),
        ("rules.gap.threshold = 1", "rules.gap takes no threshold"),
        ("rules.gap = {kind = 'job', above = 1}", "rules.gap takes no"),
        ("rules.mine.kind = 'job'", "rules.mine: give either `above` or `below`"),
        ("rules.mine = {kind = 'jobs', above = 1}", "did you mean 'job'"),
        ("rules.mine = {kind = 'job', where = 'Owner ==', above = 1}", "rules.mine: "),
        ("rules.mine = {kind = 'job', show = 'sum(Owner)', above = 1}", "needs numbers"),
        ("rules.mine = {kind = 'history', above = 1}", "how far back"),
        ("notify.ops.severity = 'info'", "needs either `url` or `url_file`"),
        ("notify.ops.url = 'nothing://s3cret'", "notify.ops: the address is malformed"),
        ("notify.ops = {url = 'json://127.0.0.1:9/s3cret', rules = ['gaps']}", "did you mean 'gap'"),
        ("notify.ops = {url = 'json://127.0.0.1:9/s3cret', owners = 'all@example.org'}", "with {owner}"),
    ],
)
def test_a_wrong_rule_or_destination_is_refused_at_the_start(cli, config, cause):
    cli.write_config(config)
    said = cli("consume", "notify", expect=2).stderr
    assert (cause in said, "s3cret" in said) == (True, False), said


def test_a_trial_message_arrives_or_says_why_not(cli, webhook, mailbox):
    (cli.directory / "address").write_text(f"{webhook.url}\n")
    cli.write_config(
        f"notify.ops.url_file = 'address'\nnotify.users = {{url = '{mailbox.url}', owners = '{{owner}}@example.org'}}"
    )
    cli("findings", "--test", "ops")
    cli("findings", "--test", "users", "--owner", "ann")
    assert (titles(webhook), mailbox.messages[0].recipients) == (["Trial message"], ["ann@example.org"])
    assert "--owner" in cli("findings", "--test", "users", "--owner", "a@b.org,c", expect=2).stderr
    webhook.status = 404
    said = cli("findings", "--test", "ops", "-v", expect=1).stderr
    assert ("HTTP 404" in said, "secret" in said) == (True, False)


def test_an_erased_user_leaves_the_timeline_and_does_not_come_back(desk):
    desk.configure(
        "rules.all.after = 0\nrules.busy = {kind = 'job', by = 'user', above = 0, resolve_after = 0}"
    )
    queue = [
        job(n, Owner=name, User=f"{name}@x.org", JobStatus=1) for n, name in enumerate(("qzj7xk", "bob"))
    ]
    index(desk.config, message(queue, "job", scope="ap"))
    assert len(desk.round(in_full=True)) == 2
    desk.cli("forget", "p", "--records", "--where", "Owner=qzj7xk", "--yes")
    assert desk.round(1, in_full=True) == ["busy:p:bob@x.org"]
    with closing(open_store(desk.config)) as store:
        assert [each for each in store.indices("*") if "qzj7xk" in repr(list(store.scan(each)))] == []


def test_failures_jump_only_where_they_are_three_times_as_many_as_usual(desk):
    desk.configure("rules.all.after = 0")

    def failed(owner, first, ages):
        times = (
            dict.fromkeys(("EnteredCurrentStatus", "CompletionDate"), int(desk.now - age)) for age in ages
        )
        return [job(first + n, Owner=owner, ExitCode=1, **each) for n, each in enumerate(times)]

    usual = failed("always", 0, range(60, 7200, 60))
    index(
        desk.config,
        message([*usual, *failed("sudden", 500, range(60, 90))], "history", stream="record", scope="ap"),
    )
    assert desk.round(in_full=True) == ["failures_jump:p:sudden"]


def test_a_schedd_that_has_left_stays_a_finding_and_is_dropped_after_a_week(desk, webhook):
    desk.configure(f"notify.ops.url = '{webhook.url}'\nrules.all = {{after = 0, resolve_after = 0}}")
    desk.down = {"ap"}
    desk.round()
    desk.schedds = []
    assert (desk.round(6 * 86400), desk.round(2 * 86400)) == ([DOWN], [])
    assert titles(webhook) == [f"{word}: schedd down in p: ap" for word in ("CRITICAL", "DROPPED")]
