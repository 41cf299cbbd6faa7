import pytest

from condorbus.common import configfile
from condorbus.common.errors import UsageError
from condorbus.common.kinds import KINDS
from condorbus.common.units import parse_duration, parse_time

TEXT = """
namespace = "site"
data_dir = "state"
interval = "2m"
origin = "Jülich"

[ads.slot]
constraint = "Cpus > 0"

[pools.osg]
collectors = ["cm1.example", "cm2.example:9620"]
timeout = 10
htcondor = { SEC_CLIENT_ENCRYPTION = "OPTIONAL" }

[pools.osg.ads.slot]
interval = 300

[pools.osg.ads.schedd]
projection = ["NumUsers"]

[pools.campus]
collectors = "cm.campus.example"

[hostmap.pinned]
ap.example = ["cm1.example"]
"""


@pytest.fixture
def load(tmp_path):
    def load(text=TEXT, pools=(), **flags):
        (tmp_path / "c.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return configfile.load({"config": str(tmp_path / "c.toml")} | flags, pools)

    return load


def test_the_narrowest_setting_wins(load, tmp_path):
    config = load()
    osg = config.pools["osg"]
    slots, schedds = config.reading(osg, KINDS["slot"]), config.reading(osg, KINDS["schedd"])
    assert (slots.interval, slots.timeout, slots.constraint, slots.lean) == (300, 10, "Cpus > 0", True)
    assert (schedds.interval, schedds.constraint) == (120, "")
    assert {"NumUsers", "Name", "CollectorHost"} <= set(schedds.projection)
    assert config.parameters(osg) == {"SEC_CLIENT_ENCRYPTION": "OPTIONAL"}
    assert config.parameters(config.pools["campus"]) == {}
    assert config.directory == tmp_path / "state/site"
    assert config.hostmap.pinned == {"ap.example": ["cm1.example"]}


def test_a_flag_beats_the_environment_which_beats_the_file(load, monkeypatch):
    monkeypatch.setenv("CONDORBUS_NAMESPACE", "env")
    assert load().namespace == "env"
    config = load(namespace="flag", interval="5")
    assert config.namespace == "flag"
    assert config.reading(config.pools["osg"], KINDS["slot"]).interval == 5


def test_the_pool_flag_chooses_overrides_and_names(load):
    pools = load(pools=["campus", "osg=a.example,b.example", "CM.Example:9620?sock=c", "[::1]"]).pools
    assert {name: pool.collectors for name, pool in pools.items()} == {
        "campus": ["cm.campus.example"],
        "osg": ["a.example", "b.example"],
        "cm-example-9620": ["CM.Example:9620?sock=c"],
        "1": ["[::1]"],
    }
    assert pools["osg"].timeout == 10


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_config_saved_another_way_means_the_same(load, encoding, line_end):
    assert load(TEXT.replace("\n", line_end).encode(encoding)) == load()
    assert load(TEXT.replace(" ", "\xa0").encode(encoding)) == load()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("brokr = 'x'", "unknown key 'brokr'; did you mean 'broker'"),
        ("[pools.osg]\ncolectors = []", "'pools.osg.colectors'; did you mean 'collectors'"),
        ("[ads.slots]\ninterval = 1", "unknown kind 'slots'; did you mean 'slot'"),
        ("[pools.osg]\ninterval = 'soon'", "pools.osg.interval: 'soon' is not a duration"),
        ("interval = 0", "interval: Expected `float` >= 0.01"),
        ("workers = 'many'", "workers: Expected `int`"),
        ("pools = ['a']", "pools must be a table"),
        ("[pools.'My Pool']", "pool name 'My Pool'"),
        ("[pools.a]\ncollectors = ['http://cm']", "is not HOST or HOST:PORT"),
        ("namespace = 'a-b'", "namespace 'a-b'"),
        ("namespace = ", "not valid TOML"),
        ("search = 'localhost:9200'", "must begin with http://"),
        ("broker = 'amqp://u:hunter2@host:port'", "'amqp://host:port' is wrong: its host or port"),
        ("broker = 'amqp://u:hunter2/x@host'", "percent-encoded"),
    ],
)
def test_a_wrong_config_is_refused_by_name(load, text, cause):
    with pytest.raises(UsageError) as caught:
        load(text)
    assert cause in str(caught.value)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("1.5m", 90), ("1h 30 min", 5400), ("2 Days", 172800), ("1+01:00:05", 90005)],
)
def test_durations_read_as_written(text, seconds):
    assert parse_duration(text) == seconds


def test_times_are_dates_epoch_seconds_or_ages():
    forms = ["2026-01-02", "2026-01-02 01:00+01:00", "1767312000", "24h", "1 day ago"]
    assert {parse_time(form, now=1767398400) for form in forms} == {1767312000}
    for ambiguous in ("01/02/2026", "2026", "7"):
        with pytest.raises(UsageError, match="not a time"):
            parse_time(ambiguous)
