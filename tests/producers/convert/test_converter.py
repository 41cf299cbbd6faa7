import json

import pytest

from condorbus.common.classad import language
from condorbus.common.config.settings import Secrets
from condorbus.producers.convert.converter import MAX_AD_BYTES, MAX_ATTRIBUTES, MAX_STRING, Converter

pytest.importorskip("classad2")
CLAIM = '<127.0.0.1:9618?addrs=127.0.0.1-9618>#1700000000#7#[Encryption=\\"YES\\";]0123456789abcdef'


def convert(text, family="slot", **secrets):
    return Converter(family, Secrets(**secrets)).convert(language.parse_ad(f"[{text}]"))


def test_values_keep_their_types_and_undefined_is_absent():
    ad = convert('a=1; b=1.0; c=true; d="1"; e={1,undefined,"x"}; f=[g=2; h=undefined]; i=undefined')
    assert json.dumps(ad, sort_keys=True) == json.dumps(
        {"a": 1, "b": 1.0, "c": True, "d": "1", "e": [1, None, "x"], "f": {"g": 2}}
    )


def test_well_known_names_get_one_spelling():
    assert convert("requestmemory=1; CPUsUsage=0.5; START=true; myOwn=1") == {
        "RequestMemory": 1,
        "CpusUsage": 0.5,
        "Start": True,
        "myOwn": 1,
    }


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("x = Cpus", 4),
        ("x = MY.cpus * y; y = Cpus + 1", 20),
        ('x = strcat("TARGET.", "time()")', "TARGET.time()"),
        ("x = ifThenElse(MemoryUsage =!= undefined, MemoryUsage, 7)", 7),
        ("x = { Cpus, undefined, error }", [4, None, None]),
        ("x = { gpu }; gpu = [ Capability = 8.0 ]", [{"Capability": 8.0}]),
        ('x = absTime("2020-01-01T00:00:00Z")', 1577836800),
    ],
)
def test_an_expression_that_the_ad_decides_has_its_text_and_its_value(text, value):
    ad = convert(f"Cpus = 4; {text}")
    assert ad["x"] == value
    assert isinstance(ad["x_EXPR"], str)


@pytest.mark.parametrize(
    "text",
    [
        "x = TARGET.Owner =?= undefined",
        "x = y || false; y = target.a =?= 1",
        'x = Owner =?= "ada"',
        "x = Start; Start = Cpus > 0",
        "x = time() - 5",
        "x = CurrentTime > 5",
        "x = Missing + 1",
        "x = error",
        'x = real("NaN")',
        "x = y; y = x",
        "x = a0;" + "".join(f"a{n} = strcat(a{n + 1}, a{n + 1});" for n in range(30)) + 'a30 = "boom"',
    ],
)
def test_an_expression_that_the_ad_does_not_decide_has_only_its_text(text):
    ad = convert(f"Cpus = 4; {text}")
    assert "x" not in ad
    assert "x_EXPR" in ad


def test_start_requirements_and_rank_never_get_a_value():
    ad = convert("Start = 1 > 0; Requirements = Start; Rank = 2 * 3")
    assert ad == {"Start_EXPR": "1 > 0", "Requirements_EXPR": "Start", "Rank_EXPR": "2 * 3"}


def test_a_nested_ad_has_its_own_expressions():
    assert convert("a = 1; n = [ b = 2; c = a + b ]")["n"] == {"b": 2, "c_EXPR": "a + b", "c": 3}


def test_a_string_that_looks_like_an_expression_stays_a_string():
    assert convert('a = "/Expr(1 + 1)/"') == {"a": "/Expr(1 + 1)/"}


def test_a_byte_that_is_not_utf8_spoils_nothing():
    assert convert(r'a = "caf\351"; b = "caf\303\251"; c = "\\351"') == {
        "a": "café",
        "b": "café",
        "c": "\\351",
    }


def test_secrets_are_removed_wherever_they_are():
    ad = convert(
        f'claimid = "{CLAIM}"; ChildClaimIds = {{ "hush" }}; Capability = "hush"; TransferKey = "hush";'
        '_condor_privX = "hush"; PRESIGNED_URL = "hush"; Environment = "A=hush"; Env = "A=hush";'
        'EC2SecretAccessKey = "hush"; Copy = TransferKey; Nested = [ ClaimId = "hush"; Capability = 8.0 ];'
        f'Member = Nested.ClaimId; Mixed = {{ Cpus, [ ClaimId = "hush" ] }}; Note = "was {CLAIM} once";'
        'Url = "https://ada:hush@store.example/f?X-Amz-Signature=hush&a=1"; TotalTimeClaimedIdle = 5; Cpus = 1'
    )
    assert "hush" not in json.dumps(ad)
    assert "0123456789abcdef" not in json.dumps(ad)
    assert ad["Nested"] == {"Capability": 8.0}
    assert (ad["Note"], ad["TotalTimeClaimedIdle"]) == ("was [removed] once", 5)


def test_the_config_can_drop_more_or_keep_environments():
    ad = convert(
        'Args = "x"; x509UserProxyFQAN = "y"; Env = "A=1"', drop=("args", "x509*"), keep_environment=True
    )
    assert ad == {"Env": "A=1"}


def test_a_string_of_many_megabytes_is_cut_marked_and_counted():
    converter = Converter("job", Secrets())
    ad = converter.convert({"Owner": "ada", "Blob": "x" * 20_000_000})
    assert ad == {
        "Owner": "ada",
        "Blob": "x" * MAX_STRING + "[cut from 20000000 characters]",
        "CutAttributes": ["Blob"],
    }
    assert converter.notes == {"long strings cut": 1}


def test_an_ad_past_the_limits_is_cut_down_and_kept():
    converter = Converter("job", Secrets())
    deep = {}
    for _ in range(100):
        deep = {"a": deep}
    raw = {"Owner": "ada", "Deep": deep} | {f"a{n}": "x" * 300 for n in range(MAX_ATTRIBUTES)}
    body = converter.encode(converter.convert(raw))
    assert len(body) <= MAX_AD_BYTES
    assert json.loads(body)["Owner"] == "ada"
    assert len(converter.notes) == 3


REQUESTS = [
    "ifThenElse(isUndefined(TARGET.Cpus), 4, TARGET.Cpus)",
    "ifThenElse(Cpus =?= undefined, 3, Cpus)",
    "Wanted * 2",
    "TARGET.Wanted ?: 5",
    "TARGET.Cpus",
    "TotalCpus / 2",
]


def test_a_request_that_mentions_the_slot_has_the_value_that_condor_q_gives(condor):
    pool, converter = condor(), Converter("job", Secrets())
    texts = [f"RequestCpus = {text}; Other = {text}; Wanted = TARGET.Cpus ?: 6" for text in REQUESTS]
    path = pool.directory / "jobs"
    path.write_text(
        "".join(
            f"ClusterId = {n}\nProcId = 0\n{text}\n\n".replace("; ", "\n") for n, text in enumerate(texts, 1)
        )
    )
    expected = pool.tool("condor_q", "-jobads", path, "-af", "RequestCpus").split()
    ads = [converter.convert(language.parse_ad(f"[{text}]")) for text in texts]
    assert [str(ad.get("RequestCpus", "undefined")) for ad in ads] == expected
    assert expected == ["4", "3", "12", "5", "undefined", "undefined"]
    assert all("RequestCpus_EXPR" in ad and "Other" not in ad for ad in ads)


def test_a_request_has_the_same_value_in_a_projected_ad(cli, condor):
    pool = condor("COLLECTOR SCHEDD")
    request = "request_cpus = TARGET.Cpus ?: (MY.Wanted ?: 1)\nMY.Wanted = Base + 1\nMY.Base = 6"
    pool.submit(f"executable = /bin/true\nhold = true\n{request}\nqueue\n")
    assert cli.ads("job", "--pool", pool.address, "--columns", "RequestCpus") == [{"RequestCpus": 7}]
