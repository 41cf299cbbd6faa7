"""A backup's file gives back what was written, or says what is wrong with it."""

import io

import pytest

from condorbus.common.errors import CondorbusError
from condorbus.common.system.compression import zstd
from condorbus.consumers.backup import archive
from condorbus.consumers.backup.stream import Entry, Stream
from condorbus.consumers.health.transfers import Source
from tests.support import job

ENTRIES = [Entry("records-history-2026.01", str(n), job(n, Text="a\nb\r\u2028")) for n in range(6)]


@pytest.fixture
def data(monkeypatch):
    monkeypatch.setattr(archive, "FRAME_BYTES", 500)
    archive.write_archive(file := io.BytesIO(), Stream(Source("a store", {"a"}, "ns", 1), 6, iter(ENTRIES)))
    return file.getvalue()


def read(data):
    """The entries that came, and the error."""
    entries = []
    try:
        entries.extend(archive.read_archive(io.BytesIO(data), "f").entries)
    except CondorbusError as error:
        return entries, str(error)
    return entries, ""


def test_a_cut_at_any_byte_is_named(data):
    assert read(data) == (ENTRIES, "")
    assert all(read(data[:size])[1].startswith("f is cut short") for size in range(4, len(data)))


def test_no_flipped_bit_gives_a_changed_document(data):
    for at in range(len(data)):
        entries, error = read(data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :])
        assert entries == (ENTRIES[: len(entries)] if error else ENTRIES)


def test_a_missing_frame_is_noticed(data):
    first = zstd.get_frame_size(data)
    assert "of its 6 documents" in read(data[:first] + data[first + zstd.get_frame_size(data[first:]) :])[1]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"SQLite format 3", "not a backup"),
        (zstd.compress(b"Owner = 1"), "not a backup"),
        (zstd.compress(b'{"condorbus_backup": 2}'), "from a newer condorbus"),
    ],
)
def test_another_file_is_refused(data, cause):
    assert cause in read(data)[1]
