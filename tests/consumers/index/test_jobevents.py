from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.index.indexer import Indexer
from condorbus.consumers.reports.query.question import Query
from condorbus.producers.jobevents.rows import events_of
from condorbus.producers.jobevents.tally import Tally
from tests.support import EPOCH, Outbox, job, message


def test_an_event_is_stored_once_in_any_month_and_a_jobs_own_time_keeps_its_name(each_store, store, stored):
    indexer = Indexer(each_store, store, Outbox())
    indexer.take_over()
    indexer.handle(message([job(1, Time="noon", Event=7)], "history", stream="record"))
    held = job(1, JobStatus=5, NumHolds=1, EnteredCurrentStatus=EPOCH - 60)
    # One producer saw the hold in December. Another inferred it in January.
    for sight in (held, held | {"JobStatus": 1, "LastJobStatus": 5, "EnteredCurrentStatus": EPOCH + 60}):
        rows, _ = events_of(held["GlobalJobId"], sight, Tally())
        indexer.handle(
            message(list(rows.values()), "job_event", EPOCH + 61, stream="record", keys=list(rows))
        )
    [record] = stored("records-history-*").values()
    assert (record["Time"], record["Event"]) == ("noon", 7)

    def ask(**parts):
        answer = Query(kind="job_event", **parts).answer(Dataset(each_store, store))
        return [tuple(row.values()) for row in answer.rows]

    assert sorted(ask(by=("event", "inferred"))) == [
        (name, False, 1) for name in ("held", "released", "submitted")
    ]
    assert ask(where=("time>1h",)) == []
    assert ask(where=("Event=HELD", "time<2026-01-01"), columns=("time", "Status")) == [(EPOCH - 60, "Held")]
