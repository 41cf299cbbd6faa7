import base64
import json
import logging
import re
import socket
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from markdown_it import MarkdownIt

from condorbus.common.errors import UnavailableError, UsageError
from condorbus.consumers.notify import channel
from condorbus.consumers.notify.channel import Channel
from condorbus.consumers.notify.letters import Enclosures
from tests.servers.server import wait_for

ADVICE = """Ask alice@example.org, or run:
    condor_qedit 12.0 RequestMemory 4096
    condor_release -constraint 'ClusterId == 5 && JobStatus == 5'
    condor_q -constraint 'A*2<B || _C =?= "\\n"' `id` :smile: ${HOME} {{app_id}} <b>é</b>
https://pool.example.org/~a/why?job=12.0&pool=a_b#top"""
LINE = (
    "@channel @all @here x@everyone @someone .@room <!channel> <@U123> <@&1> <at>bob</at> &#64;all "
    "[a](http://e.example) ![a](http://e.example) <http://e.example|a> <img src=x> "
    "*a* **a** _a_ __a__ ~~a~~ `a` ||a|| :smile:"
)
HOSTILE = f"{LINE}\n# a\n> a\n- a\n1. a\n\na\n===\n\na|b\n:-|-\n\n```\na\n```\n\n[a]: http://e.example\n\n[a]"
LIVE = re.compile(r"@\\?[a-z&U]|<\\?[!@]|<(at|img|http)|\]\\?\(|&\\?#64|[*~`]|_a|\|\||:smile:")
SLACK = "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ"
DISCORD = f"discord://{'1' * 24}/{'t' * 64}"
CHATS = {
    "slack": SLACK,
    "slack blocks": f"{SLACK}?blocks=yes",
    "slack markdown": f"{SLACK}?format=markdown",
    "mattermost": "mmost://127.0.0.1:PORT/token?overflow=split&emojis=yes",
    "discord": DISCORD,
    "discord embeds": f"{DISCORD}?format=markdown",
    "teams": "workflows://127.0.0.1:PORT/workflow/signature",
    "rocket.chat": "rocket://web/token@127.0.0.1:PORT",
    "matrix": "matrix://user:token@127.0.0.1:PORT?mode=matrix",
    "telegram": "tgram://123456789:abcdefg_hijklmnop/100",
}

ENCLOSURES = Enclosures(
    f"<p>Zoë {'&lt;b&gt; ' * 10_000}</p>",
    {"users.csv": "user,hours\r\nZoë,1\r\n", "départements.csv": "x" * 2000},
)


@pytest.fixture
def chat(webhook, monkeypatch):
    """Opens a chat's channel. Its requests go to the webhook, whatever their host."""
    send = requests.adapters.HTTPAdapter.send

    def divert(self, request, **options):
        request.url = f"http://127.0.0.1:{webhook.port}/"
        response = send(self, request, **options | {"proxies": {}})
        response._content = b"ok" if "attachments" in webhook.messages[-1] else b'{"ok": true}'
        return response

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", divert)
    return lambda name: Channel("ops", CHATS[name].replace("PORT", str(webhook.port)), "")


def texts(value):
    if isinstance(value, dict | list):
        return [t for part in (value.values() if isinstance(value, dict) else value) for t in texts(part)]
    return [value] if isinstance(value, str) else []


def failure(url, body="body", to=""):
    with pytest.raises(UnavailableError) as caught:
        Channel("ops", url, "").send("title", body, "info", to)
    return str(caught.value)


def test_mail_is_plain_text_that_can_be_pasted(mailbox):
    Channel("ops", mailbox.url, "").send("slot1@node: A =?= B, é", ADVICE, "warning")
    [mail] = mailbox.messages
    assert (mail.recipients, mail["Subject"]) == (["ops@example.org"], "slot1@node: A =?= B, é")
    assert (mail.get_content_type(), mail.get_content().rstrip()) == ("text/plain", ADVICE)
    assert "apprise" not in mail.as_string().lower()


def test_a_webhook_gets_the_exact_text_and_the_tone(webhook):
    for tone in ("info", "warning", "critical", "resolved"):
        Channel("ops", f"{webhook.url}?emojis=yes", "").send("a_b *", ADVICE, tone)
    assert {(m["title"], m["message"]) for m in webhook.messages} == {("a_b *", ADVICE)}
    assert [m["type"] for m in webhook.messages] == ["info", "warning", "failure", "success"]


def test_a_title_adds_no_header_and_is_not_decoded(mailbox):
    Channel("ops", mailbox.url, "").send("a\r\nBcc: eve@example.org\n=?utf-8?q?b=0Ac?=", "", "info")
    [mail] = mailbox.messages
    assert (mail.recipients, mail["Bcc"]) == (["ops@example.org"], None)
    assert mail["Subject"] == "a Bcc: eve@example.org = ?utf-8?q?b=0Ac?="


def test_html_mail_shows_tags_as_text_and_keeps_lines_and_indentation(mailbox):
    Channel("ops", f"{mailbox.url}&format=html", "").send("title", "<img src=x>\n  a", "info")
    html = mailbox.messages[0].get_body(["html"]).get_content().rstrip()
    assert html == "&lt;img&nbsp;src=x&gt;<br/>&nbsp;&nbsp;a"


def test_a_mail_has_all_of_a_long_document_and_every_file(mailbox):
    Channel("ops", mailbox.url, "").send("Zoë " * 50, "text", "info", enclosures=ENCLOSURES)
    [mail] = mailbox.messages
    assert mail.get_body(["html"]).get_content() == ENCLOSURES.html
    assert mail.get_body(["plain"]).get_content().startswith("Zoë <b>")
    files = list(mail.iter_attachments())
    assert {each.get_filename(): each.get_content() for each in files} == ENCLOSURES.csv_files
    assert {each.get_content_type() for each in files} == {"text/csv"}
    assert mail.raw.isascii()
    assert max(map(len, mail.raw.splitlines())) < 998


def test_a_webhook_and_a_mail_that_asks_for_text_get_the_text_and_the_files(mailbox, webhook):
    text = "a  b\n" * 10_000 + "end"
    for url in (f"{mailbox.url}&format=text", webhook.url):
        Channel("ops", url, "").send("title", text, "info", enclosures=ENCLOSURES)
    [mail], [message] = mailbox.messages, webhook.messages
    assert (mail.get_body().get_content(), len(list(mail.iter_attachments()))) == (text, 2)
    files = {each["filename"]: base64.b64decode(each["base64"]).decode() for each in message["attachments"]}
    assert (message["message"], files) == (text, ENCLOSURES.csv_files)


def test_a_chat_gets_only_the_text_of_a_report(chat, webhook):
    chat("discord").send("title", LINE, "info", enclosures=ENCLOSURES)
    [text] = map("\n".join, map(texts, webhook.messages))
    assert ("someone" in text, "Zoë" in text, LIVE.findall(text)) == (True, False, [])


@pytest.mark.parametrize("more", [",gone@example.org", "&cc=gone@example.org"])
@pytest.mark.parametrize("enclosures", [ENCLOSURES, None], ids=["report", "finding"])
def test_a_mail_that_some_recipients_have_counts_as_sent(mailbox, caplog, more, enclosures):
    ops, mailbox.refused = Channel("ops", mailbox.url + more, ""), {"gone@example.org"}
    ops.send("title", "text", "info", enclosures=enclosures)
    assert [each.recipients for each in mailbox.messages] == [["ops@example.org"]]
    assert "notify.ops: SMTP 550 for some recipients" in caplog.text
    mailbox.refused.add("ops@example.org")
    with pytest.raises(UnavailableError, match="SMTP 550"):
        ops.send("title", "text", "info", enclosures=enclosures)


def test_control_and_bidi_characters_are_written_out(webhook):
    Channel("ops", webhook.url, "").send("a\x1b\u202e", "a\x00\r\u2066\udcff\r\n\tb", "info")
    [message] = webhook.messages
    assert (message["title"], message["message"]) == (r"a\x1b\u202e", "a\\x00\\r\\u2066\\udcff\n\tb")


@pytest.mark.parametrize("name", CHATS)
def test_a_chat_gets_no_markup_mention_or_image(chat, webhook, name):
    chat(name).send(LINE, HOSTILE, "critical")
    [message] = webhook.messages
    text = "\n".join(texts(message))
    assert "someone" in text
    assert not LIVE.findall(text)
    assert not re.search("(?i)apprise|png", text)


def test_what_a_chat_gets_renders_as_mere_paragraphs(chat, webhook):
    chat("mattermost").send("# title", HOSTILE, "info")
    html = MarkdownIt().enable(["table", "strikethrough"]).render(webhook.messages[0]["text"])
    assert set(re.findall(r"<(\w+)", html)) == {"p"}


@pytest.mark.parametrize("name", ["mattermost", "discord", "rocket.chat", "teams"])
def test_ordinary_text_reaches_a_chat_unchanged(chat, webhook, name):
    body = "slot1_2@node7 at 03:10\n  condor_q -constraint 'A < 5 && B'\nhttps://e.example:80/a?b=c_d&e=1"
    chat(name).send("title", body, "info")
    assert body in "\n".join(texts(webhook.messages))


@pytest.mark.parametrize(
    ("name", "limit"),
    [("mattermost", 4000), ("discord", 2000), ("telegram", 4096), ("slack blocks", 3000), ("teams", 1000)],
)
def test_a_long_body_is_cut_to_one_message(chat, webhook, name, limit):
    chat(name).send("title " * 100, "a line & more\n" * 10_000, "info")
    [message] = webhook.messages
    assert limit / 2 < max(map(len, texts(message))) <= limit


def test_a_recipient_replaces_all_those_of_the_address_for_one_message(mailbox):
    url = mailbox.url.replace("?", "/path@example.org?") + "&cc=cc@example.org&bcc=bcc@example.org"
    ops = Channel("ops", url, "")
    ops.send("title", "body", "info", "alice+x@example.org")
    [mail] = mailbox.messages
    assert (mail.recipients, mail["To"], mail["Cc"]) == (["alice+x@example.org"], "alice+x@example.org", None)
    ops.send("title", "body", "info")
    assert "bcc@example.org" in mailbox.messages[-1].recipients


def test_a_webhook_and_a_chat_are_told_the_recipient(chat, webhook):
    Channel("ops", webhook.url, "").send("title", "body", "info", "alice@example.org")
    Channel("ops", f"mmost://127.0.0.1:{webhook.port}/token?to=ops", "").send(
        "title", "body", "info", "alice"
    )
    assert [m.get("to") or m["channel"] for m in webhook.messages] == ["alice@example.org", "alice"]


def test_a_message_for_one_recipient_goes_to_nobody_else(chat, webhook, mailbox):
    assert failure(DISCORD, to="alice") == "notify.ops: this service cannot send to a chosen recipient"
    assert failure(mailbox.url, to="alice") == "notify.ops: no valid recipient"
    assert webhook.messages == mailbox.messages == []


def test_a_failure_names_its_cause_and_a_later_send_works(mailbox, webhook):
    mailbox.refused.add("ops@example.org")
    webhook.status = 404
    assert failure(mailbox.url) == "notify.ops: SMTP 550"
    assert failure(f"{webhook.url}?optional=yes") == "notify.ops: HTTP 404"
    assert failure(f"mmost://127.0.0.1:{webhook.port}/token") == "notify.ops: HTTP 404"
    assert failure(webhook.url.replace("json", "jsons")) == "notify.ops: TLS failed"
    mailbox.refused.clear()
    webhook.status = 200
    for receiver in (mailbox, webhook):
        receiver.stop()
        assert failure(receiver.url, "error=500") == "notify.ops: connection refused"
        receiver.start()
        Channel("ops", receiver.url, "").send("title", "body", "info")
        assert len(receiver.messages) == 1


def test_a_server_that_accepts_and_hangs_is_given_up_on(webhook, monkeypatch):
    monkeypatch.setattr(channel, "SILENCE_SECONDS", 0.2)
    webhook.hang()
    assert failure(webhook.url) == "notify.ops: no answer in time"
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"mailto://127.0.0.1:{mute.getsockname()[1]}?from=a@example.org"
        assert failure(url) == "notify.ops: no answer in time"


def test_the_deadline_holds_whatever_the_address_says_and_threads_do_not_pile_up(webhook, monkeypatch):
    ops = Channel("ops", f"{webhook.url}?rto=600", "")
    webhook.hang()
    with monkeypatch.context() as patch:
        patch.setattr(channel, "DEADLINE_SECONDS", 0.3)
        for cause in ("no answer in time", "still no answer"):
            with pytest.raises(UnavailableError, match=cause):
                ops.send("title", "body", "info")
    webhook.resume()
    wait_for(lambda: not ops._overdue.is_alive(), "the overdue send to end")
    ops.send("title", "again", "info")
    assert webhook.messages[-1]["message"] == "again"


def test_channels_that_fail_at_once_each_get_their_own_cause(mailbox, webhook):
    mailbox.refused.add("ops@example.org")
    webhook.status = 503
    with ThreadPoolExecutor(4) as threads:
        causes = list(threads.map(failure, [mailbox.url, webhook.url] * 4))
    assert causes == ["notify.ops: SMTP 550", "notify.ops: HTTP 503"] * 4


def test_the_file_is_read_at_each_send(mailbox, webhook, tmp_path):
    file = tmp_path / "url"
    file.write_bytes(f"\ufeff {mailbox.url} \r\n\r\n".encode())
    ops = Channel("ops", "", str(file))
    ops.send("title", "body", "info")
    file.write_text(webhook.url)
    ops.send("title", "body", "info")
    assert len(mailbox.messages) == len(webhook.messages) == 1
    file.unlink()
    with pytest.raises(UnavailableError, match=r"cannot read the address of notify\.ops"):
        ops.send("title", "body", "info")


@pytest.mark.parametrize(
    ("url", "file", "cause"),
    [
        ("", "", "malformed"),
        ("secret", "", "malformed"),
        ("secret://secret", "", "no service"),
        ("slack://secret", "", "missing or wrong part"),
        ("mailto://127.0.0.1?to=secret@example.org", "", "from="),
        ("json://127.0.0.1/secret,json://127.0.0.1/b", "", "more than one"),
        ("json://127.0.0.1/secret\njson://127.0.0.1/b", "", "more than one"),
        ("", "/no/such/file", "No such file"),
        ("", "json://127.0.0.1/secret", "must name a file"),
    ],
)
def test_a_wrong_address_is_refused_without_being_shown(url, file, cause, caplog):
    caplog.set_level(1)
    with pytest.raises(UsageError, match=rf"notify\.ops.*{cause}") as caught:
        Channel("ops", url, file)
    assert not re.search(r"\bsecret\b", "".join(traceback.format_exception(caught.value)) + caplog.text)


def test_no_log_record_error_or_repr_shows_the_address(webhook, caplog, capfd):
    caplog.set_level(1)
    ops = Channel("ops", webhook.url, "")
    ops.send("title", "body", "info")
    webhook.status = 500
    shown = [repr(ops), failure(webhook.url)]
    webhook.stop()
    shown += [failure(webhook.url), caplog.text, *capfd.readouterr()]
    assert not re.search(r"secret|127\.0", json.dumps(shown))
    assert logging.getLogger("urllib3.connectionpool").getEffectiveLevel() == logging.CRITICAL
