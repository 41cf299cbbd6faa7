"""An ad past a limit is cut or refused under the caps, and the ads beside it are kept."""

import bz2
import gzip
import json
import lzma
import sys

import pytest

from condorbus.common.units import MIB

from . import capped

pytest.importorskip("classad2")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps need Linux")


def lines(template, count):
    return "".join(template.format(n=n, next=n + 1) for n in range(count))


def long(text):
    return f'Name = "a"\n\n{text}\nName = "b"\n\nName = "c"\n'


def new(text):
    return f'[ Name = "a" ]\n[ x = {text}; Name = "b" ]\n[ Name = "c" ]\n'


def jsonl(text):
    return f'{{"Name": "a"}}\n{{"x": {text}, "Name": "b"}}\n{{"Name": "c"}}\n'


def xml(text):
    name = '<a n="Name"><s>{}</s></a>'.format
    return f'<c>{name("a")}</c>\n<c><a n="x">{text}</a>{name("b")}</c>\n<c>{name("c")}</c>\n'


def expression(text):
    return json.dumps(f"/Expr({text})/")


def packed(library, start, filler):
    """Unpacks to 10 GB."""
    return (
        library.compress(start.encode()) + library.compress(filler.encode() * (4 * MIB // len(filler))) * 2500
    )


FILLER = "too many blank lines, comments or other text between its ads"
COSTLY = "expressions too costly to evaluate left as text"
TEXT = '"' + "a " * 30_000 + '"'
CUT = {
    "string": (lambda: long(f'x = "{"x" * 60 * MIB}"'), "long strings cut", 1),
    "string in JSON": (lambda: jsonl(f'"{"x" * 60 * MIB}"'), "long strings cut", 1),
    "attributes": (
        lambda: long(lines("a{n} = 1\n", 90_000) + "z = 1"),
        "attributes past the limit dropped",
        70_002,
    ),
    "name": (lambda: long("x" * 2000 + " = 1"), "attributes with overlong names dropped", 1),
    "nested name": (
        lambda: jsonl(json.dumps({"claimid" * 200_000 + "\n": 1})),
        "attributes with overlong names dropped",
        1,
    ),
    "nesting": (lambda: jsonl("[" * 500 + "]" * 500), "values nested too deeply dropped", 1),
    "members": (lambda: jsonl(json.dumps([0] * 400_000)), "lists and nested ads past the limit dropped", 1),
    "size": (lambda: jsonl(json.dumps(["x" * 60_000] * 500)), "attributes of oversized ads dropped", 1),
    "doubling": (lambda: long(lines("a{n} = strcat(a{next}, a{next})\n", 30) + 'a30 = "x"'), COSTLY, None),
    "squaring": (lambda: long(f"t = {TEXT}\nx = join(t, split(t))"), COSTLY, 1),
    "replacing": (lambda: long("x = " + 'replaceall("a", ' * 9 + '"a"' + f', "{"a" * 20}")' * 9), COSTLY, 1),
    "many expressions": (
        lambda: long(lines("a{n} = size(l) + {n}\n", 15_000) + "l = {" + "{}," * 50_000 + "1}"),
        COSTLY,
        None,
    ),
    "many scopes": (lambda: long(lines("a{n} = [ b = z ]\n", 19_000) + "z = 1"), None, None),
    "open quotes": (lambda: jsonl(expression("'" + "\\'" * 30_000)), None, None),
}
REFUSED = {
    "values in JSON": (lambda: jsonl("[" + "1.5," * 10_000_000 + "1]"), "500,000 values"),
    "values in new syntax": (lambda: new("{" + "1," * 10_000_000 + "1}"), "500,000 values"),
    "values in XML": (lambda: xml("<l>" + "<un/>" * 10_000_000 + "</l>"), "500,000 values"),
    "values over many lines": (
        lambda: long(lines("a{n} = {{" + "1," * 1000 + "{n}}}\n", 10_000) + "z = 1"),
        "500,000 values",
    ),
    "nesting in JSON": (lambda: jsonl("[" * 100_000 + "]" * 100_000), "nested too deeply"),
    "nesting in XML": (lambda: xml("<l>" * 100_000 + "</l>" * 100_000), "nested too deeply"),
    "nesting between quoted names": (
        lambda: new("'\"' + " + "(" * 100_000 + "1" + ")" * 100_000 + " + '\"'"),
        "200 deep",
    ),
    "nesting among comments": (lambda: new("(/*)*/" * 100_000 + "1" + ")" * 100_000), "200 deep"),
    "operators": (lambda: new("a" + "+a" * 400_000), "5,000 operators"),
    "operators around nested ads": (lambda: new("a" + ("+a" * 2000 + "+[b=1;c=2]") * 200), "5,000 operators"),
    "open string": (lambda: long('x = a + "' + '\\"' * 200_000 + " +"), "not valid ClassAd syntax"),
}
ENDS_THE_FILE = {
    "size": (lambda: gzip.compress(long("x = " + "1" * 70 * MIB).encode(), 1), "limit of 64 MiB"),
    "lines": (lambda: long("a=1\n" * 15_000_000), "limit of 100,000 lines"),
    "brackets": (lambda: jsonl("[" + "[]," * 15_000_000 + "1]"), "limit of 500,000 values"),
    "packed newlines": (lambda: packed(gzip, 'Name = "a"\n\n', "\n"), FILLER),
    "packed blanks": (lambda: packed(bz2, 'Name = "a"\n\n', " " * 1023 + "\n"), FILLER),
    "packed comments": (lambda: packed(lzma, 'Name = "a"\n\n', "# a\n\n"), FILLER),
    "packed banners": (lambda: packed(gzip, 'Name = "a"\n\n', "***\n"), FILLER),
    "packed prompts in JSON": (lambda: packed(gzip, '{"Name": "a"}\n', "$ ls\n"), FILLER),
    "packed spaces in JSON": (lambda: packed(gzip, '{"Name": "a"}\n', " "), FILLER),
    "packed comments in new syntax": (lambda: packed(gzip, '[ Name = "a" ]\n', "// a\n"), FILLER),
    "open comments": (lambda: xml("<un/>").partition("\n")[0] + "\n<!--" * 1_000_000, "never closed"),
}
FROM_A_DAEMON = {
    "nesting": (lambda: "{" * 100 + "}" * 100, "values nested too deeply dropped"),
    "values": (lambda: "{" + "1," * 600_000 + "1}", "values too large to read dropped"),
    "string": (lambda: f'"{"x" * 20 * MIB}"', "long strings cut"),
}


@pytest.mark.parametrize("case", CUT)
def test_an_ad_past_a_limit_is_cut_marked_and_counted(case, tmp_path):
    make, note, count = CUT[case]
    found = capped.run(capped.import_file, make(), tmp_path)
    assert found["problems"] == []
    assert {name: bool(cut) for name, cut in found["kept"].items()} == {
        "a": False,
        "b": bool(note),
        "c": False,
    }
    assert list(found["notes"]) == ([note] if note else [])
    assert count in (None, found["notes"].get(note))


@pytest.mark.parametrize("case", REFUSED)
def test_an_ad_too_large_to_read_is_reported_and_the_rest_kept(case, tmp_path):
    make, reason = REFUSED[case]
    found = capped.run(capped.import_file, make(), tmp_path)
    assert found["kept"] == {"a": [], "c": []}
    assert [reason in problem for problem in found["problems"]] == [True]


@pytest.mark.parametrize("case", ENDS_THE_FILE)
def test_an_ad_with_no_end_in_sight_ends_the_file_and_says_so(case, tmp_path):
    make, reason = ENDS_THE_FILE[case]
    found = capped.run(capped.import_file, make(), tmp_path)
    assert found["kept"] == {"a": []}
    [problem] = found["problems"]
    assert reason in problem
    assert "the rest of the file was not read" in problem


def test_a_packed_file_of_newlines_holds_no_ads(tmp_path):
    [problem] = capped.run(capped.import_file, packed(gzip, "", "\n"), tmp_path)["problems"]
    assert "no ads found" in problem


def test_a_file_that_unpacks_to_too_much_ends_and_says_so(tmp_path):
    ad = f'Name = "a"\nx = "{"x" * 4000}"\n\n'
    [problem] = capped.run(capped.import_file, packed(bz2, "", ad), tmp_path)["problems"]
    assert "1,000 times its size" in problem


def test_texts_that_nearly_hold_secrets_take_linear_time(tmp_path):
    starts = [
        "key=",
        "token:",
        "--token ",
        "://a:",
        "://a:@",
        "eyJaaaaaaaaaaaaaaaaaa-",
        "<a>#1#1#[",
        "-u '",
        "login -p",
        "a:a@",
        "://a:a@a",
        "http://hook",
        "sk-a-",
        "a",
    ]
    texts = [start * (60_000 // len(start)) + " token=@" for start in starts]
    assert capped.run(capped.import_file, jsonl(json.dumps(texts)), tmp_path)["problems"] == []


@pytest.mark.parametrize("case", FROM_A_DAEMON)
def test_a_daemons_ad_loses_only_the_attribute_that_is_past_a_limit(case, tmp_path):
    make, note = FROM_A_DAEMON[case]
    found = capped.run(capped.poll_daemon, f'[ Name = "b"; x = {make()}; y = {{ 1 }}; z = y[0] ]', tmp_path)
    assert found == {"kept": {"b": ["x"]}, "problems": [], "notes": {note: 1}}


def test_import_prints_each_count_and_reason(cli, tmp_path):
    path = tmp_path / "ads"
    path.write_text(long(f"x = {TEXT[:-1]}{TEXT[1:]}") + "\nx = " + "(" * 300 + "\n")
    said = cli("import", path, "--pool", "p", "--kind", "slot", expect=1).stderr
    assert "long strings cut (1)" in said
    assert f"{path}:8: the value of x cannot be read: it is nested more than 200 deep" in said
    assert "unreadable: 1; ads kept: 3" in said
