"""What the looks at a schedd cover, and what they leave alone."""

from condorbus.common.config.addresses import guest_schedds
from tests.servers.server import wait_for
from tests.support import EPOCH, append_history, job


def test_a_look_heeds_the_config_and_the_full_poll_supplies_what_it_missed(condor, cli):
    pool = condor("COLLECTOR SCHEDD")
    append_history(pool.spool / "history", map(job, range(9)))
    cli.write_config(
        f"pools.p.collectors = ['{pool.address}']\nads.job_event.extra = ['MyTag']\n"
        "ads.job.constraint = 'MyTag =!= \"private\"'"
    )
    memory = cli.config.directory / "job_events.sqlite"
    cli("run", "--once", "--kinds", "history")
    assert not memory.exists()
    memory.write_text("not a database" * 100)
    assert "job events begin anew" in cli("run", "--once", "--kinds", "job_event", expect=1).stderr
    cli("run", "--once", "--kinds", "job_event")
    assert cli.ads("job_event") == []

    mine, _ = (pool.submit(f'executable = /bin/true\nMy.MyTag = "{tag}"\nqueue') for tag in ("a", "private"))
    cli("run", "--once", "--kinds", "job_event")
    pool.tool("condor_hold", mine)
    pool.tool("condor_qedit", mine, "EnteredCurrentStatus", EPOCH)
    cli("run", "--once", "--kinds", "job_event")
    assert [(row["event"], row["MyTag"]) for row in cli.ads("job_event")] == [("submitted", "a")]
    looks = cli.tail("event.p.look")
    producer = cli.start("run", "--kinds", "job,job_event", "--interval", 0.5)
    wait_for(lambda: cli.ads("job_event", "--where", "event=held"), "the hold")
    wait_for(looks, "word of a look")
    producer.terminate()
    producer.wait()
    assert {row["kind"] for row in cli.ads("events", "--where", "ad_kind=job_event")} == {"poll"}
    assert "job_event" not in cli("verify").stdout
    assert "choose from" in cli("import", "-", "--pool", "p", "--kind", "job_event", expect=2).stderr
    saved = cli("query", "job_event").stdout
    assert "is an event" in cli("import", "-", "--pool", "p", input=saved, expect=1).stderr


def test_a_schedd_that_names_other_collectors_is_a_guest_by_whatever_name_we_know_ours():
    hosts = {"a": "cm", "b": "CM:9618", "c": "cm, other", "d": "other", "e": ""}
    assert guest_schedds(hosts, ["cm"]) == guest_schedds(hosts, ["10.0.0.1"]) == {"d"}
    assert guest_schedds(hosts, ["other"]) == {"a", "b"}
