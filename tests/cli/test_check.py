import html
import json
import signal
import time

import pytest

from tests.consumers.web.asking import api, page
from tests.consumers.web.test_findings import finding, store_findings
from tests.servers.server import free_port, wait_for
from tests.support import DATA, samples, schedd, slot

FILE = ("--ads", DATA / "pool.ads")


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (
            "--daemon schedd:AP1.example --daemon startd:gpu1.example --daemon glidefactoryglobal",
            0,
            "OK: all 3",
        ),
        ("--daemon Scheduler --daemon machine", 0, "OK: all 2"),
        ("--daemon schedd:other", 2, "the pool has ap1.example. To mend: start it"),
        ("--daemon negotiator", 2, "CRITICAL: file: daemon negotiator: it is not advertised"),
        ("--expect-machines gpu1.example,slot1@cpu1.example", 0, "all 2 are there"),
        ("--expect-machines gpu1.example", 1, "WARNING: file: machines: unexpected: cpu1.example"),
        (
            "--expect-machines cpu1.example --state claimed",
            2,
            "missing: cpu1.example; unexpected: gpu1.example",
        ),
        ("--require GPUs>0||false", 2, "require GPUs>0¦¦false: not true of 1 of 3 slots: slot1@cpu1.example"),
        ("--require GPUs>0 --constraint Memory>5000", 0, "true of all 2 slots"),
        ("--require GPUs>0 --constraint false", 3, "no slot to test"),
        ("--not-overloaded", 0, "1 schedds have room"),
        ("--not-overloaded nobody", 2, "no such schedd"),
        ("--require Cpus>", 3, "UNKNOWN: condorbus: --require is wrong"),
        ("--no-such-flag", 3, "UNKNOWN: No such option"),
    ],
)
def test_each_check_exits_as_a_nagios_plugin(cli, arguments, status, said):
    pytest.importorskip("classad2")
    assert said in cli("check", *FILE, *arguments.split(), expect=status).stdout


def test_collectors_and_servers_must_answer(make_cli, condor, rabbitmq):
    cli, pool, dead = make_cli("rabbitmq", "search"), condor(), f"127.0.0.1:{free_port()}"
    assert cli("check", "--pool", pool.address).stdout.startswith("OK: all 3 checks hold")
    assert "Connection refused" in cli("check", "--pool", f"p={dead},{pool.address}", expect=1).stdout
    assert cli("check", "--pool", dead, "--daemon", "schedd", expect=2).stdout.startswith("CRITICAL")
    said = cli(
        "check", "--broker", rabbitmq.url.replace(":guest", ":x"), "--search", f"http://{dead}", expect=2
    ).stdout
    assert ("refused the user name or password" in said, "Connection refused" in said) == (True, True)


def test_a_schedd_that_is_busy_or_cannot_be_read_is_overloaded(cli, condor):
    pool = condor()
    submit = condor("SCHEDD", SCHEDD_NAME="a@x", COLLECTOR_HOST=pool.address)
    pool.advertise(schedd("busy", RecentDaemonCoreDutyCycle=0.99))
    options = ("--pool", pool.address, "--timeout", "5")
    cli("check", "--not-overloaded", "a@x", "--wait", "100", *options)
    submit.signal(signal.SIGSTOP)
    assert (
        "a@x (no answer within 5 s), busy (overloaded)"
        in cli("check", "--not-overloaded", *options, expect=2).stdout
    )


def test_wait_tries_again_until_all_holds(cli, condor):
    pool = condor()
    waiting = cli.start("check", "--pool", pool.address, "--expect-machines", "m", "--wait", "200")
    wait_for(lambda: (pool.directory / "log/CollectorLog").read_text().count("Activity") >= 2, "a second try")
    assert waiting.poll() is None
    pool.advertise(slot("s@m"))
    assert waiting.wait(200) == 0


def test_the_configs_checks_run_by_command_and_on_a_schedule(cli, condor):
    pool = condor()
    pool.advertise(slot("s@m", Cpus=0))
    cli.write_config(
        f"pools.p.collectors = ['{pool.address}']\nchecks.cores = {{ require = 'Cpus > 0', interval = 0.3 }}"
    )
    assert "s@m" in cli("check", expect=2).stdout
    events = cli.tail("event.p.check")
    cli.start("run", "--kinds", "slot")
    assert [row["status"] for row in wait_for(events, "a check")[0]["ads"]] == ["OK", "CRITICAL"]
    wait_for(lambda: "CRITICAL require Cpus > 0" in cli("status").stdout, "the status to show it")
    pool.advertise(slot("s@m"))
    tests = ("--where", "kind=check", "--where", "check~require", "--where", "status=OK")
    wait_for(lambda: cli.ads("events", *tests), "the check to pass")


def test_an_expression_means_the_same_from_a_pool_a_file_and_the_store(cli, condor):
    pool, text = condor(), 'MyType = "Machine"\nName = "s"\nMemory = 4096\nBig = Huge\nHuge = Memory > 1000\n'
    pool.advertise(pool.classad.parseOne(text))
    (cli.directory / "ads").write_text(text)
    cli("import", "ads", "--pool", "saved")
    wanted = 'MY.Big && CurrentTime > 0 && stringListMember("a", "a,b")'
    for place in (("--pool", pool.address), ("--ads", "ads"), ()):
        assert "true of all 1 slots" in cli("check", "--require", wanted, *place).stdout


def test_an_unreadable_ad_hides_no_critical_finding(cli):
    pytest.importorskip("classad2")
    said = cli(
        "check", "--ads", "-", "--require", "Cpus > 1", input="Cpus = 1\n\nCpus = (\n", expect=2
    ).stdout
    assert [line.split(":")[0] for line in said.splitlines()] == ["CRITICAL", "UNKNOWN"]


def test_a_critical_check_of_the_config_is_in_every_display(cli, condor):
    pool = condor()
    pool.advertise(slot("s@m", Cpus=0))
    cli.write_config(
        f"pools.p.collectors = ['{pool.address}']\nchecks.cores.require = 'Cpus > 0'\nrules.all.after = 0"
    )
    cli("run", "--once", "--kinds", "slot")
    [row] = cli.json("findings")
    assert (row["id"], row["severity"], "s@m" in row["says"]) == ("check:p:cores", "critical", True)
    assert [each["says"] for each in cli.json("status")["findings"]] == [row["says"]]
    said = cli("status").stdout
    assert said.index(row["says"]) < said.index("pool p: critical")
    assert cli("check", expect=2).stdout.count("not true of 1") == 1
    pool.signal(signal.SIGKILL)
    summary, line = cli("check", "--stored", expect=2).stdout.splitlines()
    assert summary == "CRITICAL: findings: 1 finding to attend to: check:p:cores"
    assert line == f"CRITICAL: p: check:p:cores: {row['says']} To mend: {row['remedy']}"
    for address in ("./", "health", "findings", "pool?name=p"):
        assert html.unescape(page(cli.config, address)).count(row["says"]) == 1
    assert api(cli.config, "findings")["rows"] == [row]
    labels = 'pool="p",rule="check",severity="critical",silenced="{}",subject="cores"'
    for silenced in ("false", "true"):
        gauges = samples(cli("metrics", "--once", "--stored").stdout)
        found = {name: value for name, value in gauges.items() if name.startswith("condorbus_finding")}
        assert found == {f"condorbus_finding{{{labels.format(silenced)}}}": "1.0"}
        cli("findings", "--silence", "check", "--for", "1h")
    assert "pool p: ok" in cli("status").stdout
    assert "silenced and not counted: check:p:cores" in cli("check", "--stored").stdout


def test_the_stored_check_counts_only_what_asks_for_attention_and_needs_a_current_list(cli):
    assert cli("check", "--stored", expect=3).stdout.startswith("UNKNOWN: condorbus: no poll is stored")
    quiet = [finding("a", "info"), finding("b", "critical", state="pending")]
    store_findings(cli.config, *quiet)
    assert cli("check", "--stored").stdout == (
        "OK: findings: nothing needs attention;"
        " pending and not counted: gap:p:b; info and not counted: gap:p:a\n"
    )
    assert "UNKNOWN: q: " in cli("check", "--stored", "--pool", "p", "--pool", "q", expect=3).stdout
    store_findings(cli.config, *quiet, finding("c", says="One | two."))
    assert "gap:p:c: One ¦ two. To mend: Mend it." in cli("check", expect=1).stdout
    assert [list(row) for row in json.loads(cli("check", "--stored", "--json", expect=1).stdout)] == [
        ["pool", "check", "status", "detail", "remedy"]
    ] * 2
    store_findings(cli.config, at=time.time() - 1000)
    assert "The list of findings is out of date" in cli("check", "--stored", expect=2).stdout


def test_a_pool_with_slots_needs_a_negotiator_and_schedds_that_answer(cli, condor):
    pool = condor()
    options = ("--pool", f"p={pool.address}", "--timeout", "5")
    cli("check", *options)
    pool.advertise(slot("s@m"))
    said = cli("check", *options, expect=2).stdout
    assert [line.split(": ")[2] for line in said.splitlines()[:2]] == ["daemon negotiator", "daemon schedd"]
    pool.advertise({"MyType": "Negotiator", "Name": "n"}, schedd("guest", "elsewhere.example"))
    submit = condor("SCHEDD", SCHEDD_NAME="a@x", COLLECTOR_HOST=pool.address)
    wait_for(lambda: len(pool.query("Schedd")) == 2, "the schedd")
    assert "1 of 1 answer" in cli("check", *options).stdout
    store_findings(cli.config, at=time.time() - 1000)
    assert "findings_out_of_date" in cli("check", *options, expect=2).stdout
    submit.signal(signal.SIGKILL)
    store_findings(cli.config, finding("a@x", "critical", rule="schedd_down", says="Said twice."))
    said = cli("check", *options, expect=2).stdout
    assert (said.startswith("CRITICAL: p: schedd a@x: it does not answer"), "twice" in said) == (True, False)
