"""What `verify` and `--since` find and mend in stored history."""

import json

from tests.support import EPOCH, append_history, job

from .site import Site


def test_verify_names_what_is_missing_and_repairs_it(site):
    site.cli.write_config("ads.history.constraint = 'ProcId != 3'")
    site.add(range(1430, 1450))
    site.run()
    site.verify()
    site.cli.write_config("")
    assert site.run() == 0
    shown = site.verify(expect=1).stdout
    assert [line.split("\t")[3:] for line in shown.splitlines()[1:3]] == [
        ["2026-01-01", "10", "1"],
        ["2026-01-02", "10", "1"],
    ]
    assert [job(number)["GlobalJobId"] in shown for number in (1433, 1443, 1444)] == [True, True, False]
    rows = [json.loads(line) for line in site.verify("--format", "jsonl", expect=1).stdout.splitlines()]
    assert [row["part"] for row in rows] == ["days", "days", "missing", "missing"]
    assert (rows[0]["held"], min(row["time"] for row in rows[2:])) == (10, "2026-01-01T23:53:00.000Z")
    site.verify("--since", str(EPOCH + 1444 * 60))
    site.verify("--until", str(EPOCH + 1433 * 60))
    site.verify("--repair")
    assert site.stored() == list(range(1430, 1450))


def test_since_replaces_records_that_a_wrong_config_spoiled(site):
    site.cli.write_config("secrets.drop = ['Owner']")
    site.add(range(10))
    site.run()
    site.cli.write_config("")
    assert site.run("--since", str(EPOCH + 6 * 60)) == 4
    assert [ad["ProcId"] for ad in site.cli.ads("history") if "Owner" in ad] == [9, 8, 7, 6]
    assert site.run() == 0


def test_a_late_job_does_not_shrink_a_gap_or_let_verify_close_it(site):
    site.add(range(10, 20))
    site.run()
    site.file.unlink()
    site.add([5, *range(60, 70)])
    site.run()
    site.verify()
    [gap] = site.gaps()
    assert gap["start"] <= EPOCH + 20 * 60 < EPOCH + 59 * 60 <= gap["end"]


def test_a_first_read_cut_by_the_limit_stays_a_gap_once_its_records_are_gone(make_cli, condor):
    pool = condor("COLLECTOR SCHEDD", HISTORY_HELPER_MAX_HISTORY=100)
    early, late = Site(make_cli(), pool, "bindings"), Site(make_cli(), pool, "bindings")
    early.add(range(300))
    assert [early.run(), late.run()] == [100, 100]
    early.use("condor_history")
    early.verify("--repair")
    late.file.unlink()
    late.add(range(250, 300))
    late.verify()
    assert (early.gaps(), [gap["reason"] for gap in late.gaps()]) == ([], ["scan_limit"])


def test_verify_notices_a_different_record_with_the_same_key_and_not_one_that_stands_twice(site):
    site.add([0, 1, 1, 2])
    site.run()
    site.verify()
    append_history(site.file, [job(2, Owner="another")])
    site.run()
    done = site.verify(expect=1)
    assert job(2)["GlobalJobId"] in done.stdout
    assert "1 records are not stored, since a different one has their key" in done.stderr
