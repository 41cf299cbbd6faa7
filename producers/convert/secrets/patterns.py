"""Finds the secrets in a text: by the name before them, their place in a URL or header, or their own shape.

Every pattern takes linear time: a repeat is bounded, or what it passes over is not looked at again.
"""

import re
from collections.abc import Iterator

from .names import TESTS, has_word, is_sure

REMOVED = "[removed]"
Span = tuple[int, int]
_JUDGED = 256
"""How much of a value decides whether it is a secret."""

_SHAPES = re.compile(
    r"""(?<![a-zA-Z\d])(?:
      eyJ[\w-]{16,}+(?:(?:\.[\w-]*+){2,4}+|(?P<innocent>))
    | (?:gh[pousr]|hf|npm|[sr]k_(?:live|test))_[a-zA-Z\d]{20,}+
    | (?:github_pat_|glpat-|pypi-Ag|AIza|ya\d\d\.|hv[sb]\.|AGE-SECRET-KEY-|sk-(?:proj|ant|svcacct)-)[\w-]{20,}+
    | sk-[a-zA-Z\d]{20,}+ | xox[abeprs]-[\w-]{14,}+ | A[KS]IA[A-Z\d]{16}(?![a-zA-Z\d])
    ) | (?<=hooks\.slack\.com/services/)[\w/]++""",
    re.VERBOSE,
)
# Each shape has a long word and one of these signs, which are found many times faster than the shape is.
_AS_WORDS = bytes(ord("w" if re.match(r"[\w-]", chr(code)) else " ") for code in range(256))
_LONG_WORD = b"w" * 19
_SHAPE_SIGN = re.compile(
    r"[-_.JI](?=[\w-]{8}|com/)(?:(?<=eyJ|hf_|sk-|AKI|ASI)|(?<=gh._|npm_|ive_|est_|pat.|ypi-|hv.\.|KEY-|ack\.)"
    r"|(?<=xox.-|ya\d\d\.)|za)"
)
_BY_SIGN = {
    ">#": re.compile(r"(<[^<>\s]{1,2000}+>#\d++#\d++#(?:\[[^\]]{0,2000}+\])?[^\s,\"\\]*+)"),
    "private key": re.compile(
        r"(?s)(-----BEGIN [A-Z\d ]{0,30}PRIVATE KEY.*?(?:-----END [A-Z\d ]{1,50}-----|\Z))"
    ),
    "sig": re.compile(r"(?i)[?&;](?:sig|(?:x-\w{1,9}-)?signature)=([^\s&,\"'\\]++)"),
    "authz": re.compile(r"(?i)[?&]authz=([^\s&,\"'\\]++)"),
    "bearer": re.compile(r"(?i)\bbearer(?:\s|%\d\d)(?![a-z]{1,15}+(?![\w+/=~-]))([\w.+/=~-]{6,}+)"),
    # As curl takes them. Docker's `-u 1000:1000` has no password.
    "-u": re.compile(
        r"""-(?<![^\s'"]-)(?:[uU]\s{0,9}|-(?:proxy-)?user[\s=]{1,9})(?!\d++:\d++(?!\S)|\$\()
        (?:(?:'[^\s:']{0,200}+:([^']++))|(?:"[^\s:"]{0,200}+:([^"]++))|[\w.@\\$-]{0,200}+:(?!//)([^\s'"]++))""",
        re.VERBOSE,
    ),
    # Elsewhere, -p is a port or a number of processes.
    " -p": re.compile(
        r"""\b(?:(?:mysql\w{0,9}|mariadb)(?:\ \S{1,99}+){0,9}?\ -p|(?:sshpass|login(?:\ \S{1,99}+){0,4}?)\ -p\ ?)
        (?:'([^']++)|"([^"]++)|([^\s'"]++))""",
        re.VERBOSE,
    ),
}
_USERINFO = re.compile(
    r"""://(?: (?P<user>[^\s/:"]{0,200}+):(?P<password>(?:(?!://)[^\s"@])*+(?:@[^\s/"@,]{0,200}+(?=@))*+)
             | (?P<alone>[^\s/:"@,?]++) )@(?!sha\d+:)""",
    re.VERBOSE,
)
_HOST_AND_PORT = re.compile(r"://(?:\[|(?:[^:]*\.[^:]*|localhost):\d{1,5}[/,?])")
_LOGIN_SCHEME = re.compile(r"(ssh|scp|rsync|ftp|root|docker|abfs|wasb|postgres|sql|amqp)s?$")

_NAMED = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]++)
    (?: \\{0,3}["']{0,2}\ {0,9}(?P<sign>=>|==?|:(?!:|//|\d{1,5}:)|%\d[dD])(?P<gap>\s{0,9}+)
      | (?P<space>\\?["']{1,2},?\s{0,9}+(?=\\?["'])|["']?\s++) )""",
    re.VERBOSE,
)
_QUOTE = re.compile(r"""\\{1,3}["']|""(?=\w)|''(?=\w)|["']""")
_QUOTED = {quote: re.compile(rf"(?s)(?:[^{quote}\\]++|\\.?|{quote}{quote})*+") for quote in "'\""}
# Punctuation ends a value where nothing follows it, or the next name does.
_BARE = re.compile(
    r"""(?:\[removed\]|[^\s"',;&)}\]\\]++|["',;&)}\]\\]++(?=\S)(?![\w.-]{1,64}+\\?["']?[=:]))*+"""
)
_IN_QUERY = re.compile(r"""[^\s&,"'\\]*+""")
_IN_LIST = re.compile(r"""\[(?!removed\])(?:\s*+["'][^"']*+["']\s*+,?)++\]""")
_FLAG = re.compile(r"--[a-zA-Z]|-[a-zA-Z][a-z-]*+(?:=|$)")
_IN_A_SENTENCE = re.compile(
    r"(?i:token|secret|credential|authorization|cookie)s?: [A-Za-z][a-z']{0,14} [a-z]"
)
_SCHEME = re.compile(
    r"(?i)(?:bearer|basic|token|negotiate|ntlm|oauth|api-?key|digest|aws[\w-]{0,20})(?:\s++|%\d\d)"
)
_OTHER_SCHEME = re.compile(r"[A-Z][A-Za-z-]{1,20}+ (?![a-z]{1,15}+(?![\w+/=~-]))(?=[\w\[])")
_PAIRS = re.compile(r"""(?:[\w.-]++=(?:"[^"]*+"|[^\s;,"']*+)(?:[;,] ?(?=[\w.-]++=))?)++""")


def spans(text: str) -> list[Span]:
    """Where the secrets are, in no order and perhaps overlapping. No pattern tells one digit from another."""
    found = []
    words = text.encode("ascii", "replace").translate(_AS_WORDS)
    if words.find(_LONG_WORD) >= 0 and _SHAPE_SIGN.search(text):
        found = [each.span() for each in _SHAPES.finditer(text) if each["innocent"] is None]
    if " " in text or "=" in text or ":" in text or ">" in text or "%" in text or not text.isprintable():
        lower = text.lower()
        for sign, pattern in _BY_SIGN.items():
            if sign in lower:
                found += (each.span(each.lastindex or 0) for each in pattern.finditer(text))
        if "@" in text:
            found += _in_userinfo(text)
        if has_word(lower):
            found += _after_names(text)
    return found


def _in_userinfo(text: str) -> Iterator[Span]:
    for url in _USERINFO.finditer(text):
        if url["alone"]:
            if not _LOGIN_SCHEME.search(text, max(0, url.start() - 20), url.start()):
                yield url.span("alone")
        elif url["password"] in ("", "x-oauth-basic"):
            yield url.span("user")
        elif not _HOST_AND_PORT.match(url[0]):
            yield url.span("password")


def _after_names(text: str) -> Iterator[Span]:
    done = 0
    for named in _NAMED.finditer(text):
        name, at = named["name"], named.start()
        if at < done or (named["space"] and name[0] != "-") or (test := TESTS[name]) is None:
            continue
        # Judging only the start keeps `key=key=key=...` linear.
        start, end = _value(named, named.end() + _JUDGED)
        value = text[start:end]
        is_bare = start == named.end()
        if is_bare and (named["space"] or named["gap"]) and _FLAG.match(value):
            continue
        if is_bare and named["sign"] == "=" and named["gap"] and named.start("sign") == named.end("name"):
            continue
        if is_bare and named["sign"] == ":":
            # An image's tag, a host's port, or a sentence such as "no token: file not found".
            if not named["gap"] and (text[at - 1 : at] == "/" or test is not is_sure):
                continue
            if _IN_A_SENTENCE.match(text, at):
                continue
        if test(value):
            start, done = _value(named, len(text))
            yield start, done


def _value(named: re.Match[str], limit: int) -> Span:
    """Without its quotes, or the `Bearer` before it."""
    text, start, name = named.string, named.end(), named["name"].lower()
    before = text[named.start() - 1 : named.start()]
    if opening := _QUOTE.match(text, start):
        quote, start = opening[0], opening.end()
    elif before in _QUOTED and named["sign"] and before not in named[0] and _opens_word(named):
        # One quoted argument, such as '--password=two words'.
        quote = before
    else:
        quote = ""
    if (scheme := _SCHEME.match(text, start, limit)) or (
        name.endswith("authorization") and (scheme := _OTHER_SCHEME.match(text, start, limit))
    ):
        start = scheme.end()
    if len(quote) > 1:
        end = text.find(quote, start, limit)
        return start, min(limit, len(text)) if end < 0 else end
    if quote:
        patterns = [_QUOTED[quote]]
    elif before in ("?", "&"):
        patterns = [_IN_QUERY]
    else:
        patterns = [_PAIRS if name.endswith(("cookie", "authorization")) else _IN_LIST, _BARE]
    ends = (found.end() for each in patterns if (found := each.match(text, start, limit)))
    return start, max(ends)


def _opens_word(named: re.Match[str]) -> bool:
    """Whether the quote before the name begins an argument."""
    return named.start() == 1 or named.string[named.start() - 2] in " ="
