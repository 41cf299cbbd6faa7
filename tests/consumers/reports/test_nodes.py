import json
import random
from collections import defaultdict, namedtuple

import pytest

from condorbus.common.config.settings import Config
from condorbus.consumers.documents.runs import run_fields
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.reports.nodes.ranking import rank
from tests.support import DATA, EPOCH, job, slot

Run = namedtuple("Run", "RunEndDate GlobalJobId ClusterId JobBatchName RunEnding")


def suspects(runs):
    same = {"WallClockHr": 1.0, "ReservedCpus": 1}
    epochs = [
        each._asdict() | same | {"StartdName": machine, "RunStartDate": each.RunEndDate - 3600}
        for machine, own in runs.items()
        for each in own
    ]
    none = Dataset(Config(), None).select("epoch")
    return {name for name, row in rank(none.plus(epochs), none, "StartdName").items() if row["suspect"]}


def run(number, ending, cluster=1):
    return Run(EPOCH + number, f"job{number}", cluster, "batch", ending)


def healthy(machines=20):
    return {f"good{m}": [run(100 * m + n, "good") for n in range(10)] for m in range(machines)}


def test_a_batch_of_quick_jobs_hides_no_failures_and_makes_no_suspect():
    runs = {f"good{m}": [run(100 * m + n, "short") for n in range(20)] for m in range(3)}
    assert suspects(runs | {"bad": [run(900 + n, "failed") for n in range(15)]}) == {"bad"}


def test_planted_black_holes_are_found_among_a_thousand_machines_and_good_ones_are_not_accused():
    found = planted = accused = 0
    for seed in range(4):
        chance, runs, number = random.Random(seed), defaultdict(list), 0
        # A black hole may have been good for most of the time, and takes jobs faster than the others.
        holes = {f"node{m}": chance.randrange(30_000) for m in range(20)}
        for cluster in range(400):
            fails = chance.choice([0, 0.01, 0.02, 0.05, 0.1, 0.3, 0.6, 1])
            for _ in range(chance.choice([1, 5, 30, 100, 400])):
                hungry = [name for name, since in holes.items() if number > since]
                machine = (
                    chance.choice(hungry)
                    if hungry and chance.random() < 0.05
                    else f"node{chance.randrange(1000)}"
                )
                is_hole = machine in hungry and chance.random() < 0.95
                ending = "short" if is_hole else "failed" if chance.random() < fails else "good"
                runs[machine].append(
                    Run(EPOCH + (number := number + 1), f"job{number}", cluster, f"b{cluster % 50}", ending)
                )
        named = suspects(runs)
        found, planted, accused = (
            found + len(named & holes.keys()),
            planted + len(holes),
            accused + len(named - holes.keys()),
        )
    assert found >= 0.95 * planted
    assert accused < 4 * 980 / 1000


def test_few_runs_one_bad_job_and_a_batch_that_fails_everywhere_accuse_nobody():
    assert suspects(healthy() | {"bad": [run(5000 + n, "failed") for n in range(8)]}) == {"bad"}
    assert suspects(healthy() | {"few": [run(5000 + n, "failed") for n in range(3)]}) == set()
    assert (
        suspects(healthy() | {"one job": [run(n, "evicted")._replace(GlobalJobId="same") for n in range(50)]})
        == set()
    )
    assert (
        suspects(healthy() | {"one cluster": [run(5000 + n, "failed", cluster=2) for n in range(50)]})
        == set()
    )
    everywhere = {
        name: [*own, *(run(9000 + n, "failed", cluster=2) for n in range(30))]
        for name, own in healthy().items()
    }
    assert suspects(everywhere) == set()


def test_a_batch_that_ran_only_on_one_machine_counts_once_against_its_users_other_jobs():
    def failures(batch):
        return [run(5000 + n, "failed", cluster=2 + n)._replace(JobBatchName=batch(n)) for n in range(12)]

    assert suspects(healthy() | {"bad": failures(lambda n: f"own{n}")}) == {"bad"}
    assert suspects(healthy() | {"unlucky": failures(lambda _: "broken")}) == set()


@pytest.mark.parametrize("place", ["file", "sqlite", "search"])
def test_faults_that_are_easy_to_miss_make_a_suspect(make_cli, place):
    cli = make_cli(place)
    for name, by, figures, advice in (
        ("own-script", "machine", {"runs": 12, "failed": 12}, 'Machine != "n9.example.org"'),
        ("removed-by-policy", "machine", {"runs": 10, "removed": 10}, 'Machine != "n9.example.org"'),
        ("bad-site", "site", {"site": "South", "runs": 15, "failed": 15}, 'GLIDEIN_Site =!= "South"'),
    ):
        path = DATA / f"cases/nodes-{name}.ads"
        source = ("--ads", path) if place == "file" else ("--since", 0, "--where", f"pool={name}")
        if place != "file":
            cli("import", path, "--pool", name)
        [row] = [row for row in cli.json("nodes", "--by", by, *source) if row["suspect"]]
        assert row.items() >= (figures | {"share_elsewhere": 0, "requirements": advice}).items()


def test_a_resource_is_judged_as_a_site_is_and_no_other_dimension_is_taken(cli, tmp_path):
    sites = (DATA / "cases/nodes-bad-site.ads").read_text()
    (tmp_path / "ads").write_text(sites.replace("GLIDEIN_Site0", "GLIDEIN_ResourceName0"))
    done = cli("nodes", "--by", "resource", "--ads", "ads")
    assert 'requirements = GLIDEIN_ResourceName =!= "South"' in done.stderr
    assert "resource\tsince" in done.stdout
    assert "No run with a site" in cli("nodes", "--by", "site", "--ads", "ads").stderr
    assert "machine, site, resource" in cli("nodes", "--by", "user", expect=2).stderr


@pytest.mark.parametrize(
    ("more", "ending"),
    [
        ({}, "good"),
        ({"ExitCode": 3, "JobSuccessExitCode": 3}, "good"),
        ({"ExitCode": 1}, "failed"),
        ({"EpochWriteDate": EPOCH + 5}, "short"),
        ({"VacateReasonCode": 0}, "good"),
        ({"VacateReasonCode": 0, "ExitCode": None}, "evicted"),
        ({"VacateReasonCode": 13}, "held"),
        ({"VacateReasonCode": 1008}, "evicted"),
        ({"VacateReasonCode": 1008, "LastVacateTime": EPOCH - 1}, "good"),
        *(({"VacateReasonCode": code}, None) for code in (1, 1005, 1010, 1013, 1014, 1015, 1016, 1037)),
        ({"VacateReasonCode": 0, "LastVacateTime": EPOCH + 600, "ExitBySignal": True}, None),
        (
            {"VacateReasonCode": 1023, "LastVacateTime": EPOCH - 1, "ExitBySignal": True, "ExitSignal": 15},
            None,
        ),
        ({"VacateReasonCode": 1009, "LastVacateTime": EPOCH + 600, "HoldReasonCode": 3}, "held"),
    ],
)
def test_how_a_run_ended(more, ending):
    ad = {"JobStatus": 2, "JobCurrentStartDate": EPOCH, "EpochWriteDate": EPOCH + 600, "ExitCode": 0} | more
    assert run_fields(ad, "epoch", 600)["RunEnding"] == ending


def test_the_command_names_the_suspect_the_evidence_and_slots_in_trouble(cli, tmp_path):
    def ran(number):
        machine = 'ba"d' if number % 10 == 0 else f"node{number % 10}"
        return job(
            number,
            JobCurrentStartDate=EPOCH - 3600,
            LastRemoteHost=f"slot1@{machine}",
            ExitCode=int(number % 10 == 0),
        )

    ads = [*map(ran, range(100)), slot("slot1@node1", SlotBrokenReason="no scratch")]
    ads.append(slot("slot1@old", State="Drained", EnteredCurrentState=EPOCH, LastHeardFrom=EPOCH + 3 * 86400))
    (tmp_path / "ads").write_text("".join(json.dumps(ad) + "\n" for ad in ads))
    cli("import", tmp_path / "ads", "--pool", "p")
    rows = cli.json("nodes", "--since", "2026-01-01", "--until", "2026-01-02")
    assert rows == cli.json("nodes", "--ads", tmp_path / "ads")
    assert [(row["machine"], row["jobs_lost"], row["since"]) for row in rows if row["suspect"]] == [
        ('ba"d', 10, EPOCH)
    ]
    done = cli("nodes", "--ads", tmp_path / "ads")
    assert 'requirements = Machine != "ba\\"d"' in done.stderr
    assert ("node1\tbroken: no scratch" in done.stdout, "old\tdraining for 3" in done.stdout) == (True, True)
