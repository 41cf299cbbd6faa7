import pytest

from condorbus.common.ads.measures import DATE
from condorbus.consumers.engine import parquet
from condorbus.consumers.engine.result import Column
from condorbus.consumers.store.local import duck
from tests.support import EPOCH

MOMENT = "TIMESTAMP WITH TIME ZONE"


@pytest.fixture
def written(tmp_path):
    """Each column's type and values. A timestamp comes in seconds."""

    def write(columns, rows):
        with (tmp_path / "rows").open("wb") as file:
            parquet.write_parquet(file, columns, rows)
        source, found = f"FROM read_parquet('{file.name}', file_row_number = true)", {}
        for name, kind, *_ in list(duck.rows(f"DESCRIBE {source}"))[:-1]:
            sql = f"epoch({duck.name(name)})" if kind == MOMENT else duck.name(name)
            found[name] = (
                kind,
                [each for (each,) in duck.rows(f"SELECT {sql} {source} ORDER BY file_row_number")],
            )
        return found

    return write


@pytest.mark.parametrize(
    ("column", "values", "kind", "read"),
    [
        (Column("a"), [2**63 - 1, None], "BIGINT", None),
        (Column("a"), [4, 4.5], "DOUBLE", None),
        (Column("a"), [True, False], "BOOLEAN", None),
        (Column("a"), ["2026-01-01", "é\0\n"], "VARCHAR", None),
        (Column("a"), [4, 4.5, "x", True], "VARCHAR", ["4", "4.5", "x", "true"]),
        (Column("a"), [[1, "x"], {"b": None}, 2**70], "VARCHAR", ['[1,"x"]', '{"b":null}', str(2**70)]),
        (Column("core_hours", is_figure=True), [4], "DOUBLE", None),
        (Column("avg(Cpus)", is_figure=True), [4], "DOUBLE", None),
        (Column("sum(CoreHr)", is_figure=True), [4], "DOUBLE", None),
        (Column("sum(Cpus)", is_figure=True), [4], "BIGINT", None),
        (Column("@timestamp"), ["2026-01-01T00:00:00.250Z"], MOMENT, [EPOCH + 0.25]),
        (Column("QDate", unit=DATE), [EPOCH, None], MOMENT, None),
        (Column("QDate", unit=DATE), [EPOCH, "soon"], "VARCHAR", [str(EPOCH), "soon"]),
        (Column("QDate", unit=DATE), [], MOMENT, None),
        (Column("count", is_figure=True), [], "BIGINT", None),
    ],
)
def test_a_column_gets_the_type_that_suits_all_its_values(written, column, values, kind, read):
    assert written([column], [{column.name: each} for each in values]) == {
        column.name: (kind, read or values)
    }


def test_attributes_past_the_last_column_share_one_unless_they_are_well_known(written, monkeypatch):
    monkeypatch.setattr(parquet, "MAX_COLUMNS", 3)
    found = written([], [{"a": 1}, {"b": [2], "Owner": "ann"}])
    assert list(found)[2:] == ["a", "other attributes", "Owner"]
    assert found["other attributes"][1] == [None, '{"b":[2]}']


def test_whole_ads_keep_their_order_and_every_attribute_whatever_its_name(written, monkeypatch):
    monkeypatch.setattr(parquet, "GROUP_BYTES", 1)
    odd = {"Size": 1, "size": 2, "a \"b\".'c'": 3, "QDate": EPOCH}
    found = written([], [*({"pool": "p", "key": str(n)} for n in range(9000)), odd])
    assert found["key"][1] == [*map(str, range(9000)), None]
    assert [(name, values[-1]) for name, (_, values) in found.items()][2:] == [
        ("a \"b\".'c'", 3),
        ("QDate", EPOCH),
        ("Size", 1),
        ("size_1", 2),
    ]
    assert found["QDate"][0] == MOMENT
