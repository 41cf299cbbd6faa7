"""Reports that the service sends by itself."""

from contextlib import closing
from datetime import datetime

import pytest

from condorbus.common.errors import UnavailableError, UsageError
from condorbus.common.units import iso
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.notify.destinations import destinations_of
from condorbus.consumers.notify.keeper import Keeper
from condorbus.consumers.notify.ledger import Ledger
from condorbus.consumers.notify.schedules import HOLD_SECONDS, MAX_MISSED, Schedule, send_now, write_reports
from condorbus.consumers.reports.report import documents
from condorbus.consumers.reports.report.question import Report
from condorbus.consumers.store import open_store
from tests.servers.server import wait_for
from tests.support import EPOCH, index, job, message

from .desk import Desk

HOUR, DAY = 3600, 86400
DAILY = "cron = '0 7 * * *'\nsince = 'yesterday'\nuntil = 'today'"
QUICK = "interval = 3\nrules.all.enabled = false"


def schedule(desk, report=DAILY, top="", **urls):
    tables = "".join(f"notify.{name} = {{url = '{url}', rules = []}}\n" for name, url in urls.items())
    desk.configure(f"{top}\n{tables}[reports.daily]\nto = {list(urls)}\n{report}")


def begin(desk, report=DAILY, **urls):
    """At noon of the day on which the jobs ended. The first report is due 19 hours later."""
    desk.now = EPOCH + 12 * HOUR
    jobs = [job(number) for number in range(9)] + [job(9, Owner="<b>Zoë")]
    index(desk.config, message(jobs, "history", desk.now, stream="record"))
    schedule(desk, report, **urls)
    desk.round()


def report_of(desk, since, until, **more):
    with closing(open_store(desk.config)) as store:
        return Report.of(since=since, until=until, **more).answer(Dataset(desk.config, store))


def of_days(desk, *days, first=EPOCH):
    return [documents.subject(report_of(desk, first + n * DAY, first + (n + 1) * DAY)) for n in days]


def subjects(receiver):
    return [(each.get("title") or each["Subject"]).partition("] ")[2] for each in receiver.messages]


def waiting(desk):
    with closing(open_store(desk.config)) as store:
        return [each for each in Keeper(store, "").load().letters if each.report]


@pytest.fixture
def builds(monkeypatch):
    """The due time of each report that is built."""
    times, build = [], Schedule._build
    monkeypatch.setattr(Schedule, "_build", lambda self, due: times.append(due) or build(self, due))
    return times


def test_a_report_is_sent_on_time_and_once_with_its_tables(desk, mailbox, webhook, builds):
    more = "where = 'Owner != \"user1\"'\ntitle = 'Département'"
    begin(desk, f"{DAILY}\n{more}", mail=mailbox.url, hook=webhook.url)
    desk.round(19 * HOUR - 1)
    assert mailbox.messages == []
    desk.round(1)
    report = report_of(desk, EPOCH, EPOCH + DAY, where=['Owner != "user1"'], title="Département")
    [mail], [hook] = mailbox.messages, webhook.messages
    assert subjects(mailbox) == subjects(webhook) == [documents.subject(report)]
    html = mail.get_body(["html"]).get_content()
    assert (html, hook["message"]) == (documents.as_html(report).rstrip(), documents.as_text(report).rstrip())
    assert "&lt;b&gt;Zoë" in html
    files = {each.get_filename(): each.get_content() for each in mail.iter_attachments()}
    assert files == documents.as_csv_files(report)
    assert [each["filename"] for each in hook["attachments"]] == list(files)

    for seconds in (10, -2 * DAY, 2 * DAY):
        desk.round(seconds)
    assert (len(mailbox.messages), len(webhook.messages), builds) == (1, 1, [EPOCH + 31 * HOUR])


def test_the_latest_that_were_missed_follow_in_order_with_their_own_periods(desk, webhook, caplog):
    begin(desk, hook=webhook.url)
    desk.round((MAX_MISSED + 2) * DAY)
    assert subjects(webhook) == of_days(desk, *range(2, MAX_MISSED + 2))
    assert "skipped 2 of reports.daily for notify.hook, due 2026-01-02T07" in caplog.text


def test_an_open_period_ends_when_the_report_was_due(desk, webhook):
    begin(desk, "cron = '0 7 * * *'\nsince = '24h'", hook=webhook.url)
    desk.round(DAY)
    assert subjects(webhook) == of_days(desk, 0, first=EPOCH + 7 * HOUR)


def test_a_time_whose_period_is_empty_is_skipped(desk, webhook, caplog):
    desk.now = EPOCH - HOUR
    schedule(desk, "cron = '0 0 * * *'\nsince = 'this-month'", hook=webhook.url)
    letters = Schedule(desk.config, "daily").letters(desk.now, EPOCH + DAY)
    assert [each.written_at for each in letters] == [EPOCH + DAY]
    assert "skipped reports.daily, due 2026-01-01T00" in caplog.text


def test_reports_wait_for_a_destination_that_is_down_and_the_other_gets_them_once(desk, mailbox, webhook):
    begin(desk, mail=mailbox.url, hook=webhook.url)
    mailbox.stop()
    desk.round(DAY)
    desk.round(3 * DAY)
    assert len(webhook.messages) == 4
    mailbox.start()
    desk.round(60)
    assert subjects(mailbox) == subjects(webhook) == of_days(desk, 0, 1, 2, 3)


def test_a_retry_does_not_build_the_report_again(desk, webhook, builds):
    begin(desk, hook=webhook.url)
    daily, webhook.status = Schedule(desk.config, "daily"), 503
    letters = daily.letters(desk.now, desk.now + DAY)
    with pytest.raises(UnavailableError, match="HTTP 503"):
        daily.send(letters)
    webhook.status = 200
    daily.send(letters)
    assert len(builds) == len(webhook.messages) == 1


def test_a_changed_cron_sends_nothing_again_and_a_removed_report_is_forgotten(desk, webhook):
    begin(desk, hook=webhook.url)
    desk.round(19 * HOUR)
    schedule(desk, DAILY.replace("7", "8"), hook=webhook.url)
    desk.round(2 * HOUR)
    webhook.status = 503
    desk.round(DAY)
    assert [each.written_at for each in waiting(desk)] == [EPOCH + 2 * DAY + 8 * HOUR]
    desk.configure("")
    desk.round()
    webhook.status = 200
    schedule(desk, DAILY.replace("7", "8"), hook=webhook.url)
    desk.round(DAY)
    assert subjects(webhook) == of_days(desk, 0)


@pytest.mark.parametrize("step", [600, 2 * DAY])
@pytest.mark.parametrize(
    ("day", "times"),
    [("2026-03-28", ["03-28T01:30", "03-29T01:00"]), ("2026-10-24", ["10-24T00:30", "10-25T00:30"])],
)
def test_a_time_that_the_clocks_skip_or_repeat_is_due_once(desk, webhook, day, times, step):
    schedule(desk, "cron = '30 2 * * *'", "timezone = 'Europe/Berlin'", hook=webhook.url)
    start, ledger = int(datetime.fromisoformat(f"{day}T00:00Z").timestamp()), Ledger()
    for now in range(start, start + 2 * DAY + 1, step):
        write_reports(ledger, [Schedule(desk.config, "daily")], now)
    assert [iso(each.written_at)[5:16] for each in ledger.letters] == times


@pytest.mark.parametrize(("down", "after"), [(set(), 60), ({"ap"}, HOLD_SECONDS)])
def test_a_report_waits_for_the_records_of_its_period_but_not_for_long(desk, webhook, down, after):
    desk.now = EPOCH
    desk.poll()
    desk.poll("other")
    schedule(desk, f"{DAILY}\npools = ['p']", hook=webhook.url)
    daily, desk.now = Schedule(desk.config, "daily"), EPOCH + 2 * DAY
    letters = daily.letters(EPOCH, desk.now)

    def held():
        with closing(open_store(desk.config)) as store:
            return list(daily.held(letters, store))

    assert held() == letters[1:] != []
    desk.now, desk.down = desk.now + after - 1, down
    assert held() == letters[1:]
    desk.now += 1
    desk.poll()
    assert held() == []


def test_a_single_round_holds_no_report_and_a_destination_can_do_without_findings(desk, webhook):
    begin(desk, hook=webhook.url)
    desk.down = {"ap"}
    desk.round(DAY)
    assert desk.round(600) == ["schedd_down:p:ap"]
    assert subjects(webhook) == of_days(desk, 0)


def test_a_report_can_be_sent_at_once_and_is_still_sent_when_due(desk, mailbox, webhook):
    begin(desk, mail=mailbox.url, hook=webhook.url)
    desk.now += DAY
    assert send_now(desk.config, "daily") == ["mail", "hook"]
    desk.round()
    mailbox.stop()
    with pytest.raises(UnavailableError, match=r"notify\.mail: connection refused; it was sent to hook"):
        send_now(desk.config, "daily")
    assert subjects(webhook) == of_days(desk, 0, 0, 0)
    with pytest.raises(UsageError, match="did you mean 'daily'"):
        send_now(desk.config, "dayly")


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"name": "'a b'"}, "its name must be"),
        ({"cron": "''"}, "`cron` needs a minute"),
        ({"cron": "'0 0 7 * * mon'"}, "`cron` needs a minute"),
        ({"cron": "'0 25 * * *'"}, "bad hour"),
        ({"cron": "'0 7 * * monday'"}, "bad day-of-week"),
        ({"cron": "'0 7 30 2 *'"}, "bad day-of-month"),
        ({"cron": "'0 7 */31 * mon#2'"}, "no such day ever comes"),
        ({"since": "'lately'"}, "'lately' is not a time"),
        ({"since": "'1d'", "until": "'2d'"}, "would end before it begins"),
        ({"since": "'now'"}, "give no period"),
        ({"where": "'Owner == ('"}, "Owner == "),
        ({"to": "[]"}, "`to` must name"),
        ({"to": "['opps']"}, "did you mean 'ops'"),
        ({"to": "['users']"}, "is for the owners of jobs"),
    ],
)
def test_a_wrong_report_is_refused(desk, webhook, wrong, cause):
    keys = {"name": "daily", "cron": "'0 7 * * 7'", "to": "['ops']"} | wrong
    desk.configure(
        f"notify.ops.url = '{webhook.url}'\nnotify.users = {{url = '{webhook.url}', owners = '{{owner}}'}}\n"
        f"[reports.{keys.pop('name')}]\n" + "\n".join(f"{key} = {value}" for key, value in keys.items())
    )
    with pytest.raises(UsageError, match=rf"(?s)^reports\..*{cause}"):
        destinations_of(desk.config)


def test_a_standby_sends_what_the_holder_could_not_and_nothing_twice(cli, monkeypatch, mailbox, webhook):
    desk, webhook.status = Desk(cli, monkeypatch), 503
    # Whenever this runs, two reports were missed and the next is half a day away.
    first = desk.now // HOUR * HOUR - 60 * HOUR
    report = f"cron = '0 {int(first % DAY // HOUR)} * * *'\nsince = '24h'"
    top = f"{QUICK}\nrules.destination_failing = {{enabled = true, after = 0}}"
    schedule(desk, report, top, mail=mailbox.url, hook=webhook.url)
    desk.round(-2 * DAY)
    desk.now += 2 * DAY

    holder = cli.start("consume", "notify")
    wait_for(lambda: waiting(desk), "the letters")
    standby = cli.start("consume", "notify")
    wait_for(lambda: "is running" in standby.err.read_text(), "the standby")
    assert mailbox.messages == [], "the records are not there yet"
    desk.poll()
    says = "The report daily cannot be sent: notify.hook: HTTP 503."
    wait_for(lambda: says in [each.says for each in desk.findings()], "the finding")
    wait_for(lambda: [each.destination for each in waiting(desk)] == ["hook"] * 2, "the mails to be noted")
    holder.kill()
    holder.wait()
    webhook.status = 200
    wait_for(lambda: not (waiting(desk) or desk.findings()), "the standby's messages")
    assert subjects(mailbox) == subjects(webhook) == of_days(desk, 0, 1, first=first)
