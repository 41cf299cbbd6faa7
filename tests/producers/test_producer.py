"""The order of a single poll, and what the counts after it say."""

import threading
from contextlib import closing

from condorbus.common.bus.publisher import Publisher
from condorbus.common.config.settings import Pool
from condorbus.producers.service.producer import Producer
from tests.support import append_history, job


def test_a_single_poll_reads_the_slots_last_and_reports_them_in_their_place(configure, condor):
    pools = {"p": Pool(collectors=[condor("COLLECTOR SCHEDD").address])}
    config, stop = configure(pools=pools, kinds=["slot", "accounting", "job"]), threading.Event()
    with (
        closing(Publisher(config, stop)) as publisher,
        closing(Producer(config, publisher, stop)) as producer,
    ):
        reports = producer.poll_once()
        # The counts are in the order of each key's first message.
        snapshots = [key for key in publisher.counts() if key.startswith("snapshot.")]
    assert snapshots == ["snapshot.p.accounting", "snapshot.p.job", "snapshot.p.slot"]
    assert [poll.ad_kind for _, poll in reports] == ["discovery", "slot", "accounting", "job"]


def test_counts_that_were_lost_with_their_file_speak_for_no_time(configure, condor, monkeypatch):
    """The store would bear out an empty count, whatever had become of the records."""
    pool = condor("COLLECTOR SCHEDD")
    append_history(pool.spool / "history", map(job, range(3)))
    config, stop = (
        configure(pools={"p": Pool(collectors=[pool.address])}, kinds=["history"]),
        threading.Event(),
    )
    with (
        closing(Publisher(config, stop)) as publisher,
        closing(Producer(config, publisher, stop)) as producer,
    ):
        said = []
        monkeypatch.setattr(
            publisher, "publish_events", lambda _, kind, rows, *__: said.extend(rows.values())
        )

        def vouched_for(step):
            said.clear()
            step()
            return [sum(count.days.values()) for count in said if count.read_to]

        assert vouched_for(producer.poll_once) == [0, 3]
        (config.directory / "producer.sqlite").unlink()
        assert vouched_for(producer._counts[0].publish) == []
        assert vouched_for(producer.poll_once) == [0, 3]
