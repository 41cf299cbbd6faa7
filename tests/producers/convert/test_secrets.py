"""In the samples, what stands between « and » is the secret."""

import io
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from condorbus.common.classad import language
from condorbus.common.classad.raw import expression, is_expression, unparse
from condorbus.common.config.settings import Secrets
from condorbus.producers.adfiles import read_ads
from condorbus.producers.convert.converter import MAX_STRING, Converter
from condorbus.producers.convert.secrets import redacted
from condorbus.producers.convert.secrets.scrubbing import scrub, scrub_expression
from tests.support import DATA, corpus

pytest.importorskip("classad2")
RANDOM = "q7Zk29XbT4mLw8RfYc31NdVh6JsPe5Ga0UoK"
TEXTS = [
    "--seed 42 --password «hush» --token=«hush» --max-tokens 512 in.txt",
    "-password «1234» -Ddb.password=«hush» -Dx=1 --client-secret  «a,b;c» --api-key «-7hush»",
    "--password '«two words»' '--token=«two words»' --secret \"«it's»\" --passwd '«it''s»' -n 1",
    "'--password' '«hush»' '--seed' '1'",
    "DB_PASSWORD=«hush» HF_TOKEN=«hush» PGPASSWORD=«hush» DB_PASS=«hush» TOKEN_GITHUB=«hush» N=1 ./run",
    "--claimid=«hush» --claim-id «hush» CLAIM_ID=«hush» --claim-idle 60 state=Claimed",
    "Server=db;Uid=ada;Pwd=«hush»;Port=1 user=ada,password=«hush»,host=db",
    f"OPENAI_KEY=«{RANDOM}» --key «{RANDOM}» --key name",
    '{"user": "ada", "password": "«a \\" b»", "api_key":"«hush»", "secret": «1234», "n": 1}',
    '{\\"password\\": \\"«hush»\\", \\"n\\": 1}',
    "{'token': '«hush»', 'n': 1} password = «hush»",
    '["--password", "«hush»", "--seed", "1"]',
    "password: «swordfish»\nuser: ada\ntoken: «hush7»",
    "curl -u ada:«hush» --user ada:«hush» -uada:«hush» -u 'ada:«two words»' https://h.invalid/",
    "mysql -u ada -p«hush» db; sshpass -p «hush» ssh h; docker login -u ada -p «hush» h",
    "https://«hush»@h.invalid/r.git,https://u:«hu/sh»@h.invalid/c,https://h.invalid:8443/a@b",
    "amqp://ada:«hu@sh»@h.invalid/ https://«hush»:x-oauth-basic@h.invalid https://a@b.org:«hush»@h.invalid",
    "https://x-access-token:«hush»@h.invalid/r https://u:«123/hush»@h.invalid/c redis://:«hush»@h.invalid",
    "https://h.invalid/a?api_key=«hush»&page=2,https://h.invalid/b?password=«hush»,osdf:///c?authz=«hush»",
    "s3://b/k?X-Amz-Credential=«a%2Fb»&X-Amz-Signature=«0a1b»&X-Amz-Security-Token=«hush»&sv=1&sig=«hush»",
    "the server refused Authorization: Bearer «hush» (403)",
    "-H 'Authorization: Basic «aHVzaA==»' -H 'X-Api-Key: «hush»' -H \"PRIVATE-TOKEN: «hush»\" -v",
    "-H 'Cookie: «a=hush; b=hush»' -v",
    "sent Cookie: «a=hush; b=hush» and failed",
    'Authorization: Digest «username="ada", response="0a1b"» was refused',
    "Authorization: SSWS «hush7» and Authorization:\u00a0Bearer\u00a0«hush» but Authorization: Failed for ada",
    "got Bearer «hush7hush» back",
    "run «eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJ4In0.hush» now",
    "a «-----BEGIN RSA PRIVATE KEY-----\nhush\n-----END RSA PRIVATE KEY-----» b",
    "cut off: «-----BEGIN PRIVATE KEY-----\nhush»",
    f"https://hooks.slack.com/services/«T0/B0/{RANDOM}»",
    "id «AKIA" + "Q7ZK29XBT4MLW8RF»",
    "was «<127.0.0.1:9618>#1700000000#7#0123abcd» once",
    *(
        f"/in/«{prefix}{RANDOM}»"
        for prefix in "ghp_ github_pat_ glpat- hf_ sk- sk-proj- sk_live_ xoxb- AIza ya29. hvs. npm_ pypi-Ag".split()  # noqa: SIM905
    ),
    # Nothing in these is a secret.
    "--max-tokens 512 --tokens 7 --tokenizer bert --eos-token </s> --pass 2 --num_tokens=5 --key=size",
    "--password-file /etc/pw --token-name ci --no-password in.txt --use-token --verbose --token /run/user/t",
    "TOKEN=$TOKEN PWD=/home/ada PASSWORD= ./run --secret=false --bypass cache --author ada",
    "docker run -u 1000:1000 -p 80:80 org/token:v2; mkdir -p a; python -u run.py",
    "docker://ubuntu:22.04@sha256:0a1b docker://ubuntu@sha256:0a1b ssh://git@h.invalid/r.git",
    "AUTHENTICATE:1004:Failed to authenticate using PASSWORD|TOKEN:1:No bearer token: file not found",
    "slot1_1@sk-bratislava-worker-node-0001.secret.example.org:9618 token.example.org#1.0#1789980000",
    "-----BEGIN PUBLIC KEY-----\nabc\n-----END PUBLIC KEY----- eyJhbGciOiJIUzI1NiJ9",
]
EXPRESSIONS = [
    'strcat("--password ", "«hush»", " --seed ", Seed)',
    'strcat("--token=«hush»", " -n 1")',
    'strcat("https://", Owner, ":«hush»@h.invalid/")',
    'strcat("https://ada:«hu»", "«sh»", "@h.invalid/")',
    'strcat("--token ", Owner, " in.txt")',
    'join(" ", { "--password","«hush»","in.txt" })',
    'ifThenElse(Seed > 1,"--password \\"«hush»\\"","none")',
    'TARGET.Password == "«hush»" || "«hush»" =?= MY.ApiKey || Owner == "ada"',
    '[ token = "«hush»"; n = "1" ].n',
    'substr("--password «hush»",11)',
    'Owner == "token=«hush»" || Owner == "ada" || AuthTokenIssuer == "https://h.invalid"',
]


def planted(sample):
    return re.sub("[«»]", "", sample)


def cleaned(sample):
    return re.sub("«[^»]*»", "[removed]", sample)


def convert(raw, family="job", **secrets):
    ad = Converter(family, Secrets(**secrets)).convert(raw)
    assert redacted(ad, Secrets(**secrets)) == ad
    return ad


def ads_in(text):
    return [entry.raw for entry in read_ads(io.BufferedReader(io.BytesIO(text.encode())))]


@pytest.mark.parametrize("sample", TEXTS)
def test_a_text_loses_its_secrets_and_nothing_else(sample):
    text, expected = planted(sample), cleaned(sample)
    raw = {"a": text, "b": [{"c": text}], "d": expression(f"strcat({unparse(text)})")}
    assert convert(raw) == {
        "a": expected,
        "b": [{"c": expected}],
        "d": expected,
        "d_EXPR": f"strcat({unparse(expected)})",
    }


@pytest.mark.parametrize("sample", EXPRESSIONS)
def test_an_expression_loses_its_secrets_in_text_and_value_and_stays_valid(sample):
    ad = convert({"Owner": "ada", "Seed": 42, "x": expression(planted(sample))})
    assert ad["x_EXPR"] == cleaned(sample)
    assert "hush" not in json.dumps(ad)
    language.parse_value(ad["x_EXPR"])


def test_no_expression_gets_a_secret_out_of_another_attribute():
    raw = {"Args": "--password hush", "DbPassword": "hush", "Size": expression("size(Args)")}
    ad = convert(raw | {"Word": expression("split(Args)[1]"), "Copy": expression("dbpassword")})
    assert (ad["Word"], ad["Size"], ad.get("Copy")) == ("[removed]", 15, None)


def test_a_flag_in_a_list_marks_the_next_member():
    assert convert({"a": ["--password", "two words", "--seed", "1", "-u", "ada:hush"]}) == {
        "a": ["--password", "[removed]", "--seed", "1", "-u", "ada:[removed]"]
    }


@pytest.mark.parametrize(
    "name",
    """MyApiKey DB_PASSWORD dbpassword AWS_SECRET_ACCESS_KEY client_secret GitHubToken TOKEN_2 PasswordForDb
    SshPrivateKey Credentials Passphrase DbPass AccessTokens Orig_TransferKey SessionCookie PreEnv PostEnvironment
    Orig_Environment orig_env MATCH_EXP_Env MATCH_PreEnv DockerEnv container_environment EnvVars""".split(),  # noqa: SIM905
)
@pytest.mark.parametrize("value", ["A=hush", ["A=hush"], {"A": "hush"}, expression('strcat("A=hush")')])
def test_an_attribute_with_a_secret_name_is_dropped_at_any_depth(name, value):
    assert convert({name: value, "n": [{name: value, "a": 1}]}) == {"n": [{"a": 1}]}


def test_an_attribute_that_is_only_about_a_secret_stays():
    raw = {
        "AuthTokenIssuer": "https://h.invalid",
        "AuthTokenSubject": "ada",
        "AuthTokenId": RANDOM,
        "AuthTokenScopes": "read:/",
        "ScitokensFile": "token.txt",
        "GLIDEIN_CONDOR_TOKEN": "/scratch/cred.d/a.idtoken",
        "MaxTokens": 512,
        "TokensPerSecond": 1.5,
        "SendCredential": True,
        "HasToken": "maybe",
        "Tokenizer": "bert",
        "CondaEnv": "py311",
        "GetEnv": True,
        "PublicKey": RANDOM,
    }
    assert convert(raw | {"Password": 1234, "WandbKey": RANDOM}) == raw


def test_a_kept_environment_still_loses_what_is_marked_as_secret():
    ad = convert({"PreEnv": "A=1;TOKEN=hush", "Environment": "A=1 PASSWORD='a b'"}, keep_environment=True)
    assert ad == {"PreEnv": "A=1;TOKEN=[removed]", "Environment": "A=1 PASSWORD='[removed]'"}


@pytest.mark.parametrize("dropped", ["Args", "arguments"])
def test_dropping_an_attribute_drops_its_other_spelling_and_its_copies(dropped):
    names = ("Args", "Arguments", "Orig_Args", "orig_Arguments", "MATCH_EXP_Args", "SUBMIT_Args")
    assert convert(dict.fromkeys((*names, "JavaVMArgs"), "x"), drop=(dropped,)) == {"JavaVMArgs": "x"}
    assert convert({"JavaVMArguments": "x", "Args": "x"}, drop=("JavaVMArgs",)) == {"Args": "x"}


def test_none_of_the_planted_secrets_is_shown(cli):
    [job] = cli.ads("job", "--ads", DATA / "cases/secrets.ads")
    [schedd] = cli.ads("schedd", "--ads", DATA / "cases/quill-password.ads")
    assert not re.search(r"SECRET\d|made-up", json.dumps([job, schedd]))
    assert job["Arguments"] == "--seed 42 --password [removed] --token=[removed] --max-tokens 512 [removed]"
    assert "page=2" in job["TransferInput"]
    assert job["AuthTokenIssuer"] == "https://issuer.example.org"


def test_a_stored_document_loses_its_secrets_with_their_companions_and_copies():
    kept = {
        "key": "token=1",
        "pool": "p",
        "digest": "0a",
        "MaxTokens": 5,
        "Size": 15,
        "Size_EXPR": "size(Args)",
    }
    texts = {
        "Copy_EXPR": "DB_PASSWORD",
        "Next_EXPR": "Copy",
        "Word_EXPR": "split(Args)[1]",
        "Far_EXPR": "Secret",
    }
    document = dict.fromkeys(("Copy", "Next", "Word", "Far", "DB_PASSWORD", "DB_PASSWORD_STRING"), "hush") | {
        "MyToken_EXPR": '"hush"',
        "Passwd_NUMBER": 1234,
        "api_key_AD": "hush",
        "Args": "--password hush",
        "n": [{"Password": "hush", "x": "hush", "x_EXPR": "DB_PASSWORD"}],
    }
    assert redacted(document | texts | kept, Secrets()) == texts | kept | {
        "Args": "--password [removed]",
        "n": [{"x_EXPR": "DB_PASSWORD"}],
    }


def test_a_secret_at_the_end_of_a_cut_string_leaves_the_mark_of_the_cut():
    ad = convert({"a": "--password " + "x" * MAX_STRING})
    assert ad["a"] == f"--password [removed][cut from {MAX_STRING + 11} characters]"


PIECES = sorted({piece for sample in TEXTS for piece in re.findall(r"[\w.-]+|://|\W", planted(sample))})
mixed = st.lists(st.sampled_from(PIECES) | st.sampled_from([*" =:'\"@\\,", "--token", "[removed]"])).map(
    "".join
)


@given(mixed, mixed)
def test_redacting_twice_changes_nothing_and_an_expression_stays_valid(text, other):
    assert scrub(scrub(text)) == scrub(text)
    scrubbed = scrub_expression(f"strcat({unparse(text)}, {unparse(other)})")
    assert scrub_expression(scrubbed) == scrubbed
    assert is_expression(language.parse_value(scrubbed))


@pytest.mark.parametrize(
    "name", ["chtc-jobs.newads", "condor-q.json", "juelich-slots.ads", "ospool-2026.ads"]
)
def test_real_ads_lose_only_their_claim_ids_and_environments(name):
    lost, converter = set(), Converter("daemon", Secrets())
    for raw in ads_in(corpus(name)):
        ad = converter.convert(raw)
        assert redacted(ad, Secrets()) == ad
        assert "[removed]" not in json.dumps(ad)
        kept = {each.lower().removesuffix("_expr") for each in ad}
        lost |= {each for each, value in raw.items() if value is not None and each.lower() not in kept}
    assert lost <= {"Env", "Environment", "PublicClaimId", "LastPublicClaimId", "RemoteAdminCapability"}
