"""In the samples, what stands between « and » is the secret."""

import io
import json
import re

import pytest
from hypothesis import example, given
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
    "--seed 42 --password «hush» --token=«hunter2» --max-tokens 512 in.txt",
    "-password «1234» -Ddb.password=«hush» -Dx=1 --client-secret  «a,b;c» --api-key «-7hush»",
    "--password '«two words»' '--api-key=«two words»' --secret \"«it's»\" --passwd '«it''s»' -n 1",
    "'--password' '«hush»' '--seed' '1'",
    "DB_PASSWORD=«hush» HF_TOKEN=«hush» PGPASSWORD=«hush» DB_PASS=«hush» TOKEN_GITHUB=«hush» N=1 ./run",
    "--claimid=«hush» --claim-id «hush» CLAIM_ID=«hush» --claim-idle 60 state=Claimed",
    "Server=db;Uid=ada;Pwd=«hush»;Port=1 user=ada,password=«hush»,host=db",
    f"OPENAI_KEY=«{RANDOM}» --key «{RANDOM}» --key name",
    '{"user": "ada", "password": "«a \\" b»", "api_key":"«hush»", "secret": «1234», "n": 1}',
    '{\\"password\\": \\"«hush»\\", \\"n\\": 1}',
    "{'token': '«hunter2»', 'n': 1} password = «hush»",
    '["--password", "«hush»", "--seed", "1"]',
    "password: «swordfish»\nuser: ada\ntoken: «hunter2»",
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
    # A name, and a value that looks like a secret.
    "aws configure set aws_secret_access_key «Wq71kdPz0/aB+cD»; vault login token «s.Kd83hsLq0Zx»",
    "machine h.invalid login ada password «hunter2» account x",
    "--pass «83920174» --pass=«Summer2024!» --pw «p@ssw0rd» --db-pass «swordfish» --mysql-pass «739201»",
    "--key «Jk29dLq8x» -key=«0a1b2c3d4e5f60718293a4b5» --token «3f2b8c1e-9d4a-4e7b-a6c5-1f0e2d3c4b5a»",
    "--password «-Xy33osOo5» --password «--Lq82kdXz1» --token «-9dK2xLq7» --password --verbose",
    "--tokens «Ab3dE5gH7j,Kl9mN1pQ3r» WANDB_TOKEN=«abc12345» MAIL_PASS=«hush» token:«Tk29dLq8x»",
    "openssl rsa -passin pass:«hush» -passout pass:«Pk11gdXx8» -pass pass:«hush» -passin env:PW",
    "redis-cli -h h -a «hush» ping; unzip -P «hush» a.zip; 7z x -p«hush» a.7z; ldapsearch -x -w «hush» -b o",
    "mongosh --host h -u ada -p «hush» db; client -u ada -p «Cl29dLq8x» -n 1",
    # A login.
    "--auth ada:«hush» --proxy-auth=ada:«hush» --basic-auth 'ada:«two words»' -a ada:«Ht77ssKk1» -U ada%«Sm8dLq2x»",
    "-u ada.l@h.invalid:«Ht77ssKk1» --user 'ada:«hunter2»' --login=ada:«hunter2» in.txt",
    "postgresql://ada:«Pa5@5/qsMm3»@db.invalid/x mysql+pymysql://ada:«a/b@c:d#e?f»@db:3306/x",
    "mongodb://ada:«p@s/s»@a.invalid:27017,b.invalid:27017/x redis://:«h@u/sh»@cache/0",
    "https://ada:«hush»@h.invalid/pkg@1.2/a@b.org ftp://ada:«hush»@[::1]/a@b",
    "ada:«hush»@tcp(db.invalid:3306)/x ada:«h@sh»@unix(/run/db)/x --dsn=ada:«Go1/wsGg7»@/x",
    "http_proxy=ada:«hush»@squid.invalid:3128,ada:«Px11csAa7»@squid.invalid;ada:«hunter2»@10.0.0.1",
    "jdbc:oracle:thin:ada/«hush»@db.invalid:1521/orcl jdbc:oracle:oci:ada/«hush»@//db.invalid/orcl",
    "--conn ada/«tiger»@db.invalid:1521/orcl -k «sk-lf-3f2b8c1e-9d4a-4e7b-a6c5-1f0e2d3c4b5a» --token «my-secret»",
    "sqlplus -s ada/«hush»@orcl @run.sql",
    "userid=ada/«Zp81kdLq2»@orcl --connect oracle://ada/«Zp81kdLq2»@orcl",
    "jdbc:sqlserver://db.invalid;user=ada;password=«hush»;encrypt=true host=db password=«hush» port=1",
    # A webhook, or a token's own shape.
    f"https://h.invalid/api/webhooks/1234567890/«{RANDOM}-a_b»?wait=1 https://h.invalid/hooks/«8xk3jq9wz1bn5rt7ym2cd4fg6h»",
    f"https://h.invalid/trigger/done/with/key/«{RANDOM}» https://h.invalid/bot123456789:«AA-{RANDOM}»/send",
    "https://h.invalid/webhookb2/«3f2b8c1e-9d4a@4e7b-a6c5/IncomingWebhook/0a1b2c3d4e5f60718293/3f2b8c1e-9d4a-4e7b»",
    f"-t «sk-or-v1-{'0a1b' * 16}» «dop_v1_{'0a1b' * 16}» «shpat_{'0a1b' * 8}» «rk_live_{RANDOM}»",
    f"«gsk_{RANDOM}» «xai-{RANDOM}» «r8_{RANDOM}» «tvly-dev-{RANDOM}» 123456789:«{RANDOM}»",
    # A removal ends with its value.
    "/data/password=«hush»/year=2018/out.txt /data/token=«Tk29dLq8x»/out.txt",
    "token=«Tk29dLq8x»_lr=0.1 secret=«hu_sh»_seed=1",
    "sh -c 'PASSWORD=«hush» python run.py' 'TOKEN=«Tk29dLq8x» run'",
    "with arguments --password «hush»: (errno=2: 'No such file or directory')",
    # Nothing in these is a secret.
    "--reco-pass apass4 --pass cpass0 --pass apass12 --pass LHC22o_apass4 --pass=second --highpass 1000000",
    "--token cls --token=[MASK] --token '<|endoftext|>' --token bert-base-uncased --token llama3 --token gpt2",
    "--tokens train.tok --tokens 1000000 --token wordpiece32k --token cl100k_base --token-dropout 0.1",
    "--token-embedding glove300 --target-token Paris --user-token USER --tokens data/*.tok --pw 0.5 --auth kerberos",
    "--key resnet50 --key ResNet50v2 --key Events/Muon_pt --key RunIISummer20UL18 --key HLT_IsoMu24 --key 20240115",
    "--key DYJetsToLL_M-50 --key=a1b2c3d --key host.key --private-key certs/userkey.pem --key validationAccuracy",
    "/data/year=2018/pass=pass2/out.txt token=bpe_lr=0.1 key=mass,pass=1 /store/token=word/part-0001.parquet",
    "python -u train.py:main; python -u pkg.cli:run; python -u train:main; sort -u a:b",
    "rsync -u host.invalid:/data/x . && rsync -a -u host:data/x . && docker run --user ada:staff img",
    "-u train.py:main --data https://h.invalid/a",
    "mailto:ada1815x@h.invalid group:ada@h.invalid from:slot1_12@h.invalid:9618 ada@h.invalid:/data 12:30@site",
    "org/repo@v2 meta/Llama2@main host/node01.invalid@REALM git@h.invalid:org/r.git pkg:numpy@1.26 img:1.2@sha256:0a",
    f"run_{'0a1b' * 10} sha256-{'0a1b' * 16} hf_model_outputs_final_2024 sk_learn_baseline_experiment_01",
    "mc_RunIISummer20UL18NanoAODv9Reprocessing https://h.invalid/hooks/pre-commit-configuration/README",
    "the password was wrong; secret sharing2024/x; ./make_secret run2018A; first pass 20240115; key a1b2c3d4e5",
    "--token $(Process) --password ${PW} --n-pass 100000",
    "mpirun -p 8 -u ada -p 5432 -a 1:10 -a x86:avx2 zip -r a.zip b",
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
    'strcat("--token=«hunter2»", " -n 1")',
    'strcat("https://", Owner, ":«hush»@h.invalid/")',
    'strcat("https://ada:«hu»", "«sh»", "@h.invalid/")',
    'strcat("--token ", Owner, " in.txt")',
    'join(" ", { "--password","«hush»","in.txt" })',
    'ifThenElse(Seed > 1,"--password \\"«hush»\\"","none")',
    'TARGET.Password == "«hush»" || "«hush»" =?= MY.ApiKey || Owner == "ada"',
    '[ token = "«hunter2»"; n = "1" ].n',
    'substr("--password «hush»",11)',
    'Owner == "token=«hunter2»" || Owner == "ada" || AuthTokenIssuer == "https://h.invalid"',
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
    assert not re.search("hush|hunter", json.dumps(ad))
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
    """MyApiKey DB_PASSWORD dbpassword AWS_SECRET_ACCESS_KEY client_secret GitHubToken HF_TOKEN_2 PasswordForDb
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


@pytest.mark.parametrize("line", (DATA / "cases/secrets.tsv").read_text().splitlines())
def test_a_listed_value_loses_its_secret_or_stays_whole(line):
    name, value, secret = line.split("\t")
    stored = convert({name: value})[name]
    assert (secret not in stored and "[removed]" in stored) if secret else stored == value


@pytest.mark.parametrize(
    "name",
    ["Token", "MyToken", "TOKEN_2", "TokenModel", "Tokens", "RecoPass", "Pass", "Key", "RowKey", "Auth"],
)
def test_a_weak_name_drops_only_a_value_that_looks_like_a_secret(name):
    for value in ("bpe", "apass4", "bert-base-uncased", "vocab32000.model", 2, 0.5, ["cls"], {"In": 1234567}):
        assert convert({name: value}) == {name: value}
    assert convert({name: expression('strcat("c", "ls")')})[name] == "cls"
    for value in ("Tk29dLq8x", RANDOM, [RANDOM], {"a": RANDOM}, expression(f'strcat("{RANDOM}")')):
        assert convert({name: value}) == {}


def test_an_environment_that_only_names_versions_or_a_folder_stays():
    for value in ("python=3.11", "python>=3.9 numpy==1.26,R=4.3", "/envs/year=new/py"):
        assert convert({"CondaEnv": value}) == {"CondaEnv": value}
    for value in ("python=3.11 PIN=1234", "proxy=h", "A=b"):
        assert convert({"CondaEnv": value}) == {}


def test_a_kept_environment_still_loses_what_is_marked_as_secret():
    ad = convert({"PreEnv": "A=1;TOKEN=hunter2", "Environment": "A=1 PASSWORD='a b'"}, keep_environment=True)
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
        "MyToken_EXPR": '"hunter2"',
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
@example('PASSWORD=!"-----BEGIN', "=")
def test_redacting_twice_changes_nothing_and_an_expression_stays_valid(text, other):
    assert scrub(scrub(text)) == scrub(text)
    scrubbed = scrub_expression(f"strcat({unparse(text)}, {unparse(other)})")
    assert scrub_expression(scrubbed) == scrubbed
    listed = redacted({"a": [f"-{text}", other]}, Secrets())
    assert redacted(listed, Secrets()) == listed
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
