"""The findings and the timeline on the page."""

import html
import re
import time
from contextlib import closing

import msgspec

from condorbus.common.messages.events import Poll
from condorbus.common.messages.findings import FINDING, HAPPENING, Finding, Happening
from condorbus.consumers.health.findings import FINDINGS, FindingList, silence
from condorbus.consumers.health.freshness import LastPoll
from condorbus.consumers.notify.watch import Watch
from condorbus.consumers.store import indices, latest, open_store
from condorbus.consumers.store.rows import row_puts
from condorbus.consumers.web.charts import MARK_WIDTH
from tests.support import message

from .asking import api, page
from .test_views import links


def finding(subject, severity="warning", rule="gap", **fields):
    usual = {"id": f"{rule}:p:{subject}", "since": time.time() - 600, "says": f"See {subject}."}
    usual |= {"remedy": "Mend it.", "link": "gaps?pool=p"}
    return Finding(rule=rule, pool="p", subject=subject, severity=severity, **usual | fields)


def store_findings(config, *findings, at=None):
    """As the list of that time, beside a good poll of the pool p."""
    now = time.time()
    found = FindingList(observed_at=at or now, fresh_until=(at or now) + 900, findings=list(findings))
    poll = LastPoll(Poll(ad_kind="slot", interval=600), now, now, fresh_until=now + 900)
    with closing(open_store(config)) as store:
        store.prepare()
        store.write([latest.put(FINDINGS, "", "", now, found), latest.put("poll", "p", "slot#", now, poll)])
        store.refresh()


def store_past(config, *lines):
    """With ten hours of summaries to draw."""
    now = int(time.time())
    with closing(open_store(config)) as store:
        store.prepare()
        puts = []
        for when in range(now - 36000, now, 600):
            row = {"by": "total", "key": "total", "observed_at": when, "cpus": 9, "complete": True}
            header = msgspec.structs.replace(message([], at=when), kind="slots")
            puts += row_puts(store, indices.summaries("slots", when), header, {"total#total": row})
        for key, each in enumerate(lines):
            kind, when = (FINDING, each.since) if isinstance(each, Finding) else (HAPPENING, each.time)
            rows, header = {str(key): msgspec.to_builtins(each)}, message([], kind, when, stream="event")
            puts += row_puts(store, indices.events(when), header, rows)
        store.write(puts)
        store.refresh()


def test_the_list_has_the_worst_first_and_mutes_what_is_silenced(cli):
    listed = [finding("a"), finding("b", "critical", says="<b>`x`"), finding("c", "critical")]
    store_findings(cli.config, *listed, finding("d", state="pending"))
    with closing(open_store(cli.config)) as store:
        silence(store, "gap:p:c", time.time() + 900)
    for address in ("./", "health", "findings", "attention", "pool?name=p"):
        text = page(cli.config, address)
        assert re.findall(r'finding" data-state="(\w+)"', text) == ["critical", "warning", "silenced"]
        assert ("&lt;b&gt;<code>x</code>" in text, "gap:p:d" in text) == (True, True)
        assert links(text).count("./gaps?pool=p") == 3
    assert 'href="findings?pool=p">critical</a>' in page(cli.config, "./")
    rows = api(cli.config, "overview")["parts"]["attention"]["rows"]
    assert [(row["level"], row["what"], row["see"]) for row in rows[:2]] == [
        ("bad", "<b>`x`", "gaps?pool=p"),
        ("warning", "See a.", "gaps?pool=p"),
    ]
    assert page(cli.config, "attention?format=csv").startswith("level,what,")
    store_findings(cli.config, at=time.time() - 1000)
    assert page(cli.config, "findings").lower().count("out of date") == 1


def test_a_chart_marks_the_timeline_with_few_marks_that_lead_to_their_time(cli):
    now = time.time()
    store_findings(cli.config)
    store_past(
        cli.config,
        finding("a", "critical", since=now - 30000, ended_at=now - 25000, state="resolved"),
        Happening(time=now - 20000, what="went", of="glidein", names=["g"]),
        *(Happening(time=now - 9 - 60 * n, what="restarted", of="schedd", names=["ap"]) for n in range(200)),
    )
    text = page(cli.config, "trend/slots?name=p")
    marks = re.findall(
        r'<a href="([^"]*)"[^>]*><circle class="mark" data-state="(\w*)".*?<title>(.*?)<', text, re.S
    )
    assert [tone for _, tone, _ in marks[:3]] == ["critical", "resolved", ""]
    assert (5 < len(marks) <= 100 / MARK_WIDTH + 1, "glidein" in text) == (True, False)
    assert marks[0][2].endswith("opened: See a.")
    assert re.search(r"The schedd ap restarted.\nand \d+ more$", marks[2][2])
    assert [row["what"] for row in api(cli.config, html.unescape(marks[0][0]))["rows"]] == ["opened"]
    assert "The glidein g left the pool." in page(cli.config, "findings?since=6h")
    assert "nonsense" in page(cli.config, "findings?since=nonsense", 400)


def test_each_kind_of_link_that_a_rule_gives_opens_also_when_its_cause_has_gone(demo):
    to, since = Watch(demo.config, None, "simulated", (), ()).link, str(int(time.time()) - 1800)
    for link in (
        *(row["link"] for row in demo.json("findings")),
        *("health", "queues", to("sources"), to("gaps"), to("why"), to("schedd", name="gone")),
        *(to("query", kind) for kind in ("negotiator", "collector", "schedd")),
        *(to("nodes", by=by, since="24h") for by in ("machine", "site")),
        to("findings", since=since),
        to("why", where=('Status=Held and HoldCause == "gone"',)),
        to("why", where=('Status=Idle and EndUser == "gone"',)),
        to("why", where=('Status=Running and RequestGPUs>0 and EndUser == "gone"',)),
        to("query", "history", where=('Outcome=failed and EndUser == "gone"',), since=since),
        to("query", "history", where=("Status=Held",), since="3600.000000s", by="user", show="count"),
    ):
        assert 'role="alert">' not in page(demo.config, str(link)), link
