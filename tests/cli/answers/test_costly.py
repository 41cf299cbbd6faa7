"""A job whose expressions would run for minutes holds up no other."""

import json

import pytest

from condorbus.common.classad import budget, matching
from condorbus.common.classad.raw import expression
from condorbus.common.config.settings import Secrets
from condorbus.producers.convert import expressions
from condorbus.producers.convert.converter import Converter
from tests.servers.server import wait_for
from tests.support import DATA, job

pytest.importorskip("htcondor2")
COSTLY_MATCH = DATA / "cases/why-costly-requirements.ads"
TAG = {"Tag": expression('regexps("a(.)", "ab", "\\\\1")')}


def slow(number):
    return f'regexp("(a+)+$", "{"a" * 40}!{number}")'


def costly(number, count, **more):
    return job(number, **{f"Y{n}": expression(slow(f"{number}.{n}")) for n in range(count)}, **more)


@pytest.fixture(autouse=True)
def budgets(monkeypatch):
    monkeypatch.setattr(expressions, "BUDGETS", fresh := budget.Budgets())
    monkeypatch.setattr(matching, "BUDGETS", fresh)


def test_a_schedds_history_is_stored_whole_beside_a_job_with_3000_slow_expressions(cli, condor):
    pool, lines = condor("COLLECTOR SCHEDD"), "".join(f"My.Y{n} = {slow(n)}\n" for n in range(3000))
    for more in ("", lines, ""):
        pool.submit(f'executable = /bin/true\nhold = true\nMy.Tag = toUpper("x")\n{more}queue\n')
    pool.tool("condor_rm", "-all")
    wait_for(lambda: len(pool.tool("condor_history", "-af", "ClusterId").split()) == 3, "the history")
    cli("run", "--once", "--pool", f"p={pool.address}", "--kinds", "history", "--timeout", "30")
    first, bad, last = cli.ads("history", "--sort", "ClusterId")
    assert [(each["Tag"], each.get("CutAttributes")) for each in (first, last)] == [("X", None)] * 2
    assert len(bad["CutAttributes"]) == 100
    assert [bad[f"Y{n}_EXPR"].replace(" ", "") for n in range(3000)] == [
        slow(n).replace(" ", "") for n in range(3000)
    ]


def test_an_owner_with_many_such_clusters_uses_up_only_her_own_time():
    converter, memory = Converter("job", Secrets()), {"RequestMemory": expression("ifThenElse(true, 64, 1)")}
    ads = [converter.convert(costly(10 * n, 100, Owner="eve", **memory)) for n in range(300)]
    assert {(ad["RequestMemory"], bool(ad["CutAttributes"])) for ad in ads} == {(64, True)}
    assert converter.convert(job(5, Owner="ann", **TAG))["Tag"] == "b"


def test_a_constraint_that_cannot_be_judged_loses_no_ad():
    assert matching.holds_raw(
        "sum({" + ",".join(f"int(isError(Y{n}))" for n in range(500)) + "}) < 0", costly(1, 500)
    )
    assert not matching.holds_raw("Y0 =!= 1 && false", costly(20, 1))


def test_a_query_for_such_an_attribute_answers_for_the_other_jobs(cli):
    endless = " + ".join(f"int(isError({slow(n)}))" for n in range(400))
    ads = [job(10, Owner="eve", ProjectName=f"/Expr({endless})/"), job(20, ProjectName="p1")]
    cli(
        "import",
        "-",
        "--pool",
        "p",
        input="\n".join(json.dumps(ad).replace('"/Expr', '"\\/Expr') for ad in ads),
    )
    done = cli("query", "history", "--where", "ProjectName=p1", "--columns", "job_id")
    assert json.loads(done.stdout) == {"job_id": "2.0"}
    assert "too long to work out for some ads of eve" in done.stderr


def test_why_gives_up_on_a_costly_job_and_answers_for_the_others(cli, tmp_path):
    plain = job(100, JobStatus=1, RequestCpus=1, Requirements=True, CompletionDate=None)
    text = "".join(f"{name} = {json.dumps(value)}\n" for name, value in plain.items())
    (path := tmp_path / "ads").write_text(f"{COSTLY_MATCH.read_text().strip()}\n\n{text}")
    found = {each["job_ids"][0]: each for each in cli.json("why", "--where", "JobStatus==1", "--ads", path)}
    assert {name: each["verdict"] for name, each in found.items()} == {"9.0": "unknown", "10.0": "waiting"}
    assert "too much time" in found["9.0"]["says"]


def test_fit_gives_up_on_a_costly_job(cli):
    assert "the job cannot be matched" in cli("fit", "9.0", "--ads", COSTLY_MATCH, expect=1).stderr
