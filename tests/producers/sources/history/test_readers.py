"""Each reader against a real schedd: everything once, or a gap."""

import random
import subprocess
from contextlib import suppress

import pytest

from tests.servers.condor import Condor
from tests.servers.server import wait_for
from tests.support import EPOCH, append_history, job

from .site import READERS, Site


def test_a_backlog_of_25000_arrives_whole_and_a_second_run_adds_nothing(each_cli, pool):
    site = Site(each_cli, pool, "bindings")
    site.add(range(25_000))
    assert [site.run(), site.run()] == [25_000, 0]
    assert site.stored() == list(range(25_000))
    assert site.gaps() == []
    [total] = each_cli.json("summary", "--history", "--by", "total")
    assert (total["succeeded"], total["core_hours"]) == (25_000, 50_000)
    assert each_cli.json("usage", "--since", str(EPOCH + 1))[0]["complete"]


@pytest.mark.parametrize("count", [5_000, 37_000], ids=["two pages", "more"])
def test_the_bindings_send_each_job_once_though_they_ended_in_any_order(cli, pool, count):
    site = Site(cli, pool, "bindings")
    site.add(range(10))
    site.run()
    site.add(random.Random(1).sample(range(10, 10 + count), count))
    assert [site.run(), site.run()] == [count, 0]
    assert (site.stored(), site.gaps()) == (list(range(10 + count)), [])


@pytest.mark.parametrize("count", [150, 200, 230])
def test_a_first_read_in_halves_knows_whether_the_scan_limit_cut_it(cli, count):
    with Condor("COLLECTOR SCHEDD", HISTORY_HELPER_MAX_HISTORY=200) as pool:
        site = Site(cli, pool, "bindings")
        site.add(range(count))
        site.run()
        assert site.stored() == list(range(count))[-200:]
        assert [gap["reason"] for gap in site.gaps()] == ["scan_limit"] * (count >= 200)


@pytest.mark.parametrize("reader", READERS)
def test_55000_behind_a_checkpoint_all_arrive_or_the_rest_is_a_gap(cli, pool, reader):
    site = Site(cli, pool, reader)
    site.add(range(10))
    site.run()
    site.add(range(10, 55_010))
    site.run()
    assert site.reader() == reader
    if reader == "bindings" and pool.version() < (24, 12, 4):
        assert site.stored() == [*range(10), *range(5_010, 55_010)]
        [gap] = site.gaps()
        assert (gap["reason"], gap["start"], gap["end"]) == ("scan_limit", EPOCH + 9 * 60, EPOCH + 5_025 * 60)
        assert gap["scope"] == pool.query("Schedd")[0]["Name"]
        assert "install condor_history" in gap["remedy"]
        assert gap["remedy"] in site.last.stderr
        assert gap["remedy"] in cli("status").stdout
        assert not cli.json("summary", "--history", "--by", "total")[0]["complete"]
        assert site.run() == 0
        site.use("condor_history")
        assert "Closed the gap" in site.verify("--repair").stderr
    assert site.stored() == list(range(55_010))
    assert site.gaps() == []


def test_an_empty_idle_or_short_history_raises_no_gap(site):
    sent = [site.run(), site.run()]
    for number in range(6):
        site.add([number])
        sent += [site.run(), site.run()]
    assert sent == [0, 0, *[1, 0] * 6]
    assert site.gaps() == []


def test_rotation_that_loses_nothing_is_no_gap(site):
    site.add(range(10))
    site.run()
    site.add(range(10, 20))
    site.rotate(1)
    site.add(range(20, 1500))
    site.rotate(2)
    assert site.run() == 1490
    site.add([1500])
    assert site.run() == 1
    assert (site.stored(), site.gaps()) == (list(range(1501)), [])


def test_history_that_was_rotated_away_is_one_gap(site):
    site.add(range(10))
    site.run()
    site.add(range(10, 20))
    backup = site.rotate(1).rename(site.pool.directory / "backup")
    site.add(range(20, 30))
    assert [site.run(), site.run()] == [10, 0]
    [gap] = site.gaps()
    assert (gap["reason"], gap["start"], gap["end"]) == ("rotation", EPOCH + 9 * 60, EPOCH + 29 * 60)
    site.verify()
    assert site.gaps() == [gap]
    site.cli("import", backup, "--pool", "p")
    site.verify("--close-gaps")
    assert (site.stored(), site.gaps()) == (list(range(30)), [])


def test_a_schedd_that_really_rotates_gives_a_gap_only_when_it_has_dropped_records(make_cli, condor):
    pool = condor("COLLECTOR SCHEDD", MAX_HISTORY_LOG=12_000, MAX_HISTORY_ROTATIONS=1)
    sites = [Site(make_cli(), pool, reader) for reader in READERS]

    def finish(count):
        pool.tool("condor_rm", pool.submit(f"executable = /bin/true\nhold = true\nqueue {count}"))
        wait_for(lambda: not pool.tool("condor_q", "-af", "ProcId"), "the jobs to leave")
        return [site.run() for site in sites]

    assert [finish(4), finish(4), finish(4)] == [[4, 4, 4]] * 3
    assert list(pool.spool.glob("history.2*"))
    assert [site.gaps() for site in sites] == [[], [], []]
    assert all(sent < 40 for sent in finish(40))
    assert [[gap["reason"] for gap in site.gaps()] for site in sites] == [["rotation"]] * 3


@pytest.mark.parametrize("twice", [6, 9])
def test_a_record_written_twice_hides_no_other(site, twice):
    site.add(range(10))
    site.run()
    site.add([10, 11, twice, 12])
    site.run()
    assert (site.stored(), site.gaps(), site.run()) == (list(range(13)), [], 0)


def test_a_job_that_finished_hours_before_it_left_the_queue_is_read(site):
    site.add(range(1000, 1010))
    site.run()
    site.add([1, 1010])
    assert site.run() == 2


def test_jobs_that_finish_during_a_read_are_there_after_the_next(site):
    site.add(range(6000))
    reading = site.cli.start("run", "--once", *site.options)
    count = 6000
    while reading.poll() is None:
        site.add([count])
        count += 1
        with suppress(subprocess.TimeoutExpired):
            reading.wait(0.02)
    assert (reading.returncode, count > 6010) == (0, True)
    site.run()
    assert (site.stored(), site.gaps()) == (list(range(count)), [])


def test_two_producers_every_reader_and_an_import_make_one_document(each_cli, pool, tmp_path):
    site = Site(each_cli, pool, "bindings")
    append_history(site.file, [job(1, Note='é "x"'), job(2, JobStatus=3, CompletionDate=0, ExitCode=None)])
    site.file.write_text(
        site.file.read_text().replace('"\\u00e9', '"é').replace("RequestCpus = 2", "RequestCpus = 1 + 1")
    )
    documents = []
    for reader in READERS:
        site.use(reader)
        site.run(
            "--since",
            "0",
            "--data-dir",
            tmp_path / reader if each_cli.config.search else each_cli.config.data_dir,
        )
        documents.append(each_cli.ads("history"))
    each_cli("import", site.file, "--pool", "other")
    assert documents == [each_cli.ads("history")] * 3
    assert [(ad["ProcId"], ad["RequestCpus"]) for ad in documents[0]] == [(2, 2), (1, 2)]


def test_any_reader_goes_on_where_another_ended(cli, pool):
    site = Site(cli, pool, "files")
    for number, reader in enumerate([*READERS, *READERS[::-1]]):
        site.use(reader)
        site.add(range(number * 1100, (number + 1) * 1100))
        site.run()
    assert (site.stored(), site.gaps()) == (list(range(6600)), [])


def test_the_file_reader_reports_a_malformed_record_and_waits_for_an_unfinished_one(cli, pool):
    site = Site(cli, pool, "files")
    site.add(range(4))
    text = site.file.read_text().replace("ProcId = 1\n", "ProcId = (\n")
    site.file.write_text(text[:-40])
    assert site.run() == 2
    [gap] = site.gaps()
    assert (gap["reason"], f"of {site.file} was skipped" in gap["detail"]) == ("malformed", True)
    site.file.write_text(text)
    assert (site.run(), site.stored(), site.gaps()) == (1, [0, 2, 3], [gap])


def test_files_can_be_followed_with_no_daemon_at_all(cli, tmp_path):
    append_history(tmp_path / "history", map(job, range(3)))
    cli.write_config(f"kinds = ['history']\npools.p.ads.history.files.ap.example = '{tmp_path}/history'")
    pytest.importorskip("htcondor2")
    cli("run", "--once")
    assert len(cli.keys("history")) == 3


def test_a_history_file_is_read_when_it_grows_whatever_the_interval(cli, pool):
    site = Site(cli, pool, "files")
    site.add(range(2))
    cli.start("run", *site.options, "--interval", "30d")
    for count in (2, 4, 6):
        wait_for(lambda count=count: site.stored() == list(range(count)), "the records")
        if count == 4:
            site.rotate(1)
        site.add(range(count, count + 2))
    assert site.gaps() == []


def test_the_same_warning_for_every_ad_is_logged_once_with_a_count(site):
    append_history(site.file, (job(number, Blob="x" * 70_000) for number in range(20)))
    assert site.run() == 20
    [line] = site.last.stderr.splitlines()
    assert line.endswith("long strings cut (20)")
