"""Finds the password beside a user's name: in a URL, a database's address, or a tool's flags.

Every pattern takes linear time, as in `patterns.py`.
"""

import re
from collections.abc import Iterator

from .values import Span, Test, always, is_password, is_random, is_sure

_HOST = (
    r"(?:[\w-]{1,63}+(?:\.[\w-]{1,63}+){1,9}+|localhost|[\w-]{1,63}+:\d|\[[\da-f:]{2,40}+\]|(?:tcp|unix)\()"
)
# A password may hold `@` and `/`. It ends at the first `@` before a sure host, or else at the last.
_PASSWORD = (
    rf"""(?:(?!://)[^\s"@])*+(?:@(?!{_HOST}(?![\w.-]{{0,63}}+@))(?:(?!://)[^\s"@,]){{0,200}}+(?=@))*+"""
)
_IN_URL = re.compile(
    rf"""://(?: (?!\[|(?:[^\s/:"@.]{{0,63}}+\.[^\s/:"@]{{0,200}}+|localhost):\d{{1,5}}[/,?])
                (?P<user>[^\s/:"]{{0,200}}+):(?P<password>{_PASSWORD})
              | (?P<alone>[^\s/:"@,?]++) )@(?!sha\d+:)""",
    re.VERBOSE,
)
_NAMES_A_USER = ("ssh", "scp", "rsync", "ftp", "root", "docker", "abf", "wasb", "postgre", "sql", "amqp")
"""Schemes, less a last `s`, in whose URLs a single word before `@` is no token."""
_WITHOUT_SCHEME = re.compile(
    r"""(?:(?<![\w./@-])|(?<=oracle://))(?!mailto:|jdbc:|oracle:|thin:|oci:)(?P<user>[a-zA-Z_][\w.-]{0,63}+)(?P<sign>[:/])(?!/)
    (?P<password>[^\s"'@:,]{1,128}+(?:@[^\s"'@:,.]{0,64}+(?=@)){0,3}+)
    @(?!sha\d+:)(?P<service>/|[\w.-]{1,200}+:\d|(?:tcp|unix)\()?""",
    re.VERBOSE,
)
_AFTER_FLAG = re.compile(
    r"""-(?<![^\s'"]-)(?:[uUa]\s{0,9}|-?(?:[a-z]{1,12}-)?(?:user|login|(?P<sure>auth|creds?))[\s=]{1,9})
    (?P<quote>['"])?(?P<user>[\w.@\\$-]{0,200}+)[:%](?![/~]|\$\()
    (?P<password>(?(quote)(?:(?!(?P=quote)).){1,500}+|[^\s'"]++))""",
    re.VERBOSE,
)
# Elsewhere, -p is a port or a number of processes.
_OF_A_TOOL = re.compile(
    r"""(?:\b(?: (?:mysql\w{0,9}|mariadb|\dza?)(?:\ \S{1,99}+){0,9}?\ -p
               | (?:sshpass|(?:login|mongo\w{0,9})(?:\ \S{1,99}+){0,6}?)\ -p\ ?
               | (?:(?:un)?zip|sqlcmd|ipmitool)(?:\ \S{1,99}+){0,9}?\ -P\ ?
               | redis-cli(?:\ \S{1,99}+){0,9}?\ -a\ | ldap[a-z]{3,6}(?:\ \S{1,99}+){0,9}?\ -w\ )
        | -pass(?:in|out|word)?\ pass: | (?P<beside_user>(?<!\S)-(?:[uU]|-user(?:name)?)\ \S{1,99}+\ -[pP]\ ?))
    (?:'([^']++)|"([^"]++)|([^\s'"]++))""",
    re.VERBOSE,
)


def in_addresses(text: str) -> Iterator[Span]:
    for url in _IN_URL.finditer(text):
        if url["alone"]:
            if not text[max(0, url.start() - 20) : url.start()].rstrip("s").endswith(_NAMES_A_USER):
                yield url.span("alone")
        else:
            yield url.span("user" if url["password"] in ("", "x-oauth-basic") else "password")
    is_oracle = "oracle" in text or "sqlplus" in text
    for login in _WITHOUT_SCHEME.finditer(text):
        # `group:ada@example.org` and `org/repo@v2` have the same form.
        if login["sign"] == "/":
            test: Test = (
                is_sure if (is_oracle or login["service"]) and "/" not in login["password"] else is_random
            )
        else:
            test = is_sure if login["service"] and not login["password"].startswith("slot") else is_password
        if test(login["password"]):
            yield login.span("password")


def after_flags(text: str) -> Iterator[Span]:
    logins = list(_AFTER_FLAG.finditer(text)) if ":" in text or "%" in text else ()
    has_curl, has_url = logins and "curl" in text, logins and "://" in text
    for login in logins:
        user, password = login["user"], login["password"]
        # `python -u train.py:main`, `rsync -u host:data/x` and `docker run -u 1000:1000` have the same form.
        could_be_curls = (has_url or not login.start()) and "." not in user and "/" not in password
        is_marked = login["sure"] or has_curl or (could_be_curls and login[0][1] != "a")
        test = is_sure if is_marked else is_password
        if not (user + password).isdigit() and test(password):
            yield login.span("password")
    has_flag = " -p" in text or " -P" in text or " -a " in text or " -w " in text or " pass:" in text
    for found in _OF_A_TOOL.finditer(text) if has_flag else ():
        value = found.lastindex or 0
        if (is_password if found["beside_user"] else always)(found[value]):
            yield found.span(value)
