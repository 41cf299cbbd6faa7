"""The order of a single poll."""

import threading
from contextlib import closing

from condorbus.common.bus.publisher import Publisher
from condorbus.common.config.settings import Pool
from condorbus.producers.service.producer import Producer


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
