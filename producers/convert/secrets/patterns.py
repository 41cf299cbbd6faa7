"""Finds the secrets in a text: by the name before them, their place in a URL or header, or their own shape.

Every pattern takes linear time: a repeat is bounded, or what it passes over is not looked at again.
"""

import re
from collections.abc import Iterator

from .logins import after_flags, in_addresses
from .names import TESTS, has_word
from .values import JUDGED, Span, Test, is_likely, is_password, is_random, is_sure

_PREFIXES = (
    *("github_pat_", "glpat-", "glrt-", "pypi-Ag", "AIza", "hvs.", "hvb.", "AGE-SECRET-KEY-", "SG."),
    *("sk-proj-", "sk-ant-", "sk-svcacct-", "nvapi-", "pplx-"),
)
# Most services make a token from a short prefix and a long random part. A known prefix needs no more proof.
_SHAPES = re.compile(
    rf"""(?<![a-zA-Z\d])(?=[\w.:-]{{19}})(?:
      (?:{"|".join(map(re.escape, _PREFIXES))}|ya\d\d\.) [\w-]{{20,}}+(?:\.[\w-]{{40,}}+)?"""
    r"""
    | eyJ[\w-]{16,}+(?:(?:\.[\w-]*+){2,4}+|(?P<innocent>))
    | (?:gh[pousr]|hf|npm|[sr]k|[a-z]{0,4}(?:pat|sec)|do[opr]) (?:[_-][a-z\d]{1,8}+){0,3}?
      [_-](?:[a-zA-Z\d]{20}|[\da-f-]{32})[\w-]*+
    | xox[a-z]-[\w-]{14,}+ | A[KS]IA[A-Z\d]{16}(?![a-zA-Z\d])
    | (?:bot)?\d{6,12}+:(?P<of_a_bot>[\w-]{30,}+)
    | (?<![_.-])[a-z][a-z\d]{1,7}+ (?:[_-][a-z\d]{1,8}+){0,2}? [_-](?P<random>[a-zA-Z\d]{30,}+)(?![\w.-])
    )""",
    re.VERBOSE,
)
# Each shape has a long word, with 20 letters or digits in a row or one of these signs. Those are quick to find.
_SHAPE_SIGN = re.compile("|".join([*map(re.escape, _PREFIXES), "eyJ", "sk-", "xox", r"ya\d", ":A"]))
_AS_LETTERS = bytes(
    ord("w" if chr(code).isalnum() else "-" if chr(code) in "-_" else " ") for code in range(256)
)
_LONG_RUN, _LONG_WORD = b"w" * 20, b"w" * 19
_BY_SIGN = {
    ">#": re.compile(r"(<[^<>\s]{1,2000}+>#\d++#\d++#(?:\[[^\]]{0,2000}+\])?[^\s,\"\\]*+)"),
    "private key": re.compile(
        r"(?s)(-----BEGIN [A-Z\d ]{0,30}PRIVATE KEY.*?(?:-----END [A-Z\d ]{1,50}-----|\Z))"
    ),
    **dict.fromkeys(
        ("sig", "authz"), re.compile(r"(?i)[?&;](?:sig|(?:x-\w{1,9}-)?signature|authz)=([^\s&,\"'\\]++)")
    ),
    "bearer": re.compile(r"(?i)\bbearer(?:\s|%\d\d)(?![a-z]{1,15}+(?![\w+/=~-]))([\w.+/=~-]{6,}+)"),
}
# Whoever knows the path of a webhook may use it.
_WEBHOOK = re.compile(
    r"""https?://[^\s"',?]{0,200}?(?:hook[\w.-]{0,63}+|/key|/token)/(?:[a-z]{1,12}+/|\d{1,20}+/){0,4}+
    ((?:[\w@-]{1,99}+/){0,4}[\w-]{16,}+)(?!\.\w)""",
    re.VERBOSE,
)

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
    r"""\[(?!removed\])(?:\s*+["'][^"']*+["']\s*+,?)++\]
    | (?: \[removed\] | [^\s"',;&)}\]\\:_]++ | _(?![a-z]{1,20}+=\w) | :++(?=\S)
        | ["',;&)}\]\\]++(?=\S)(?![\w.-]{1,64}+\\?["']?[=:]) )*+""",
    re.VERBOSE,
)
_IN_QUERY = re.compile(r"""[^\s&,"'\\]*+""")
_IN_PATH = re.compile(r"""[^\s/,"']*+""")
_FLAG = re.compile(r"--[a-zA-Z]|-[a-zA-Z][a-z-]*+(?:=|$)")
_IN_A_SENTENCE = re.compile(r"(?i:secret|credential|authorization|cookie)s?: [A-Za-z][a-z']{0,14} [a-z]")
_SCHEME = re.compile(
    r"(?P<known>(?i:bearer|basic|token|negotiate|ntlm|oauth|api-?key|digest|aws[\w-]{0,20})(?:\s++|%\d\d))(?!-)"
    r"|[A-Z][A-Za-z-]{1,20}+ (?![a-z]{1,15}+(?![\w+/=~-]))(?=[\w\[])"
)
_PAIRS = re.compile(r"""(?:[\w.-]++=(?:"[^"]*+"|[^\s;,"']*+)(?:[;,] ?(?=[\w.-]++=))?)++""")


def spans(text: str) -> list[Span]:
    """Where the secrets are, in no order and perhaps overlapping. No pattern tells one digit from another."""
    found: list[Span] = []
    if len(text) >= len(_LONG_WORD):
        letters = text.encode("ascii", "replace").translate(_AS_LETTERS)
        if letters.replace(b"-", b"w").find(_LONG_WORD) >= 0 and (
            letters.find(_LONG_RUN) >= 0 or _SHAPE_SIGN.search(text)
        ):
            found += _by_shape(text)
    if "@" in text and (":" in text or "/" in text):
        found += in_addresses(text)
    if " " in text or "=" in text or ":" in text or ">" in text or "%" in text or not text.isprintable():
        lower = text.lower()
        for sign, pattern in _BY_SIGN.items():
            if sign in lower:
                found += (each.span(1) for each in pattern.finditer(text))
        if "://" in text and ("hook" in text or "/key/" in text or "/token/" in text):
            found += (each.span(1) for each in _WEBHOOK.finditer(text) if is_random(each[1]))
        if " -" in text or text[0] == "-" or "'-" in text or '"-' in text:
            found += after_flags(text)
        if has_word(lower):
            found += _after_names(text)
    return found


def _by_shape(text: str) -> Iterator[Span]:
    for shape in _SHAPES.finditer(text):
        # A checksum is random too, but has letters of one case.
        part = shape["random"] or shape["of_a_bot"]
        if shape["innocent"] is None and (
            not part or (part.lower() != part != part.upper() and is_random(part))
        ):
            yield shape.span("of_a_bot" if shape["of_a_bot"] else 0)


def _after_names(text: str) -> Iterator[Span]:
    done = 0
    for named in _NAMED.finditer(text):
        if named.start() < done or (test := TESTS[named["name"]]) is None:
            continue
        # Judging only the start keeps `key=key=key=...` linear.
        start, end = _value(named, test, named.end() + JUDGED)
        value = text[start:end]
        judge = _test_in_place(named, test, value) if start == named.end() else test
        if named["space"] and named["name"][0] != "-":
            judge = _after_a_word(named, test)
        if judge and judge(value):
            start, done = _value(named, test, len(text))
            yield start, done


def _after_a_word(named: re.Match[str], test: Test) -> Test | None:
    """With only a space between them, as in `set api_key X`, the two may as well be part of a sentence."""
    if named.string[named.start() - 1 : named.start()] == "/" or "." in named["name"][-5:]:
        return None
    return is_password if test is is_sure else None if test is is_random else is_random


def _test_in_place(named: re.Match[str], test: Test, value: str) -> Test | None:
    """What follows a name without quotes may not be its value."""
    text, at = named.string, named.start()
    if (named["space"] or named["gap"]) and _FLAG.match(value):
        return is_random if "=" not in value and value.count("-") < 3 else None
    if named["sign"] == "=" and named["gap"] and named.start("sign") == named.end("name"):
        return None
    if named["sign"] == ":" and not named["gap"]:
        # An image's tag, or a host's port.
        return None if text[at - 1 : at] == "/" else is_random if test is is_likely else test
    return None if _IN_A_SENTENCE.match(text, at) else test


def _value(named: re.Match[str], test: Test, limit: int) -> Span:
    """Without its quotes, or the `Bearer` before it."""
    text, start, name = named.string, named.end(), named["name"].lower()
    before = text[named.start() - 1 : named.start()]
    if opening := _QUOTE.match(text, start):
        quote, start = opening[0], opening.end()
    elif before in _QUOTED and named["sign"] and before not in named[0] and _opens_word(named):
        # One quoted argument, such as '--password=two words'. What a program made up has no spaces.
        quote = before if test in (is_sure, is_likely) else ""
    else:
        quote = ""
    scheme = _SCHEME.match(text, start, limit)
    if scheme and (scheme["known"] or name.endswith("authorization")):
        start = scheme.end()
    if len(quote) > 1:
        end = text.find(quote, start, limit)
        return start, min(limit, len(text)) if end < 0 else end
    if quote:
        patterns = [_QUOTED[quote]]
    elif before in ("?", "&"):
        patterns = [_IN_QUERY]
    elif before == "/" and named["sign"] == "=":
        patterns = [_IN_PATH]
    else:
        patterns = [_PAIRS, _BARE] if name.endswith(("cookie", "authorization")) else [_BARE]
    return start, max(found.end() for each in patterns if (found := each.match(text, start, limit)))


def _opens_word(named: re.Match[str]) -> bool:
    """Whether the quote before the name begins an argument, and not the whole command of `sh -c`."""
    text, quote = named.string, named.start() - 1
    return not quote or (text[quote - 1] in " =" and not text.endswith("-c ", 0, quote))
