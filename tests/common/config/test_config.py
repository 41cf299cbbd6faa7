from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from condorbus.common.ads.kinds import KINDS
from condorbus.common.config import loading
from condorbus.common.config.credentials import login, read_secret
from condorbus.common.errors import UsageError
from condorbus.common.units import parse_duration, parse_period, parse_range, parse_time, range_text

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
        return loading.load({"config": str(tmp_path / "c.toml")} | flags, pools)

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


def test_a_secret_in_a_flag_beats_the_environments_which_beats_the_files(load, monkeypatch, tmp_path):
    def password(text="broker = 'amqp://u@h'\nbroker_access.password_file = 'secret'", **flags):
        config = load(text, **flags)
        return login("broker", config.broker, config.broker_access).password

    (tmp_path / "secret").write_bytes(b" file \r\n")
    assert password() == password(broker="amqp://other@h") == " file "
    monkeypatch.setenv("CONDORBUS_BROKER", "amqp://u:url@h")
    assert password() == "url"
    monkeypatch.setenv("CONDORBUS_BROKER_PASSWORD", "variable")
    with pytest.raises(UsageError, match="both the broker URL and CONDORBUS_BROKER_PASSWORD"):
        password()
    monkeypatch.delenv("CONDORBUS_BROKER")
    assert password() == password("broker = 'amqp://u:file@h'") == "variable"
    assert password(broker="amqp://u:flag@h") == "flag"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-32"])
def test_a_password_file_may_be_saved_in_any_usual_way(tmp_path, encoding):
    path = tmp_path / "secret"
    path.write_text("hunter2é\r\n", encoding)
    assert read_secret("the password", "", str(path)) == "hunter2é"


def test_a_tokens_variable_is_for_one_pool(load, monkeypatch):
    monkeypatch.setenv("CONDORBUS_POOL_A_B_TOKEN", "variable")
    config = load("pools.a-b.token_file = 't'\n[pools.a]")
    assert [config.parameters(pool) for pool in config.pools.values()] == [{"token": "variable"}, {}]
    with pytest.raises(UsageError, match="could be for the pool a-b or a_b"):
        load("[pools.a-b]\n[pools.a_b]")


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
    assert load(TEXT.replace(" = ", "\xa0=\xa0").encode(encoding)) == load()


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ('"a~b"', "a~b"),
        ("'~#\"~\\'", '~#"~\\'),
        ('"\\"~\\\\"', '"~\\'),
        ('"""a\n"~""~"""""', 'a\n"~""~""'),
        ("'''a\n'~''~''''", "a\n'~''~'"),
        ('"' + "a." * 99 + '"', "a." * 99),
    ],
)
def test_a_no_break_space_stays_in_a_string_and_is_a_space_elsewhere(load, written, meant):
    text = f"# it's {'.' * 99}\n~origin~=~{written}~# \"\nworkers~=~3".replace("~", "\xa0")
    config = load(text)
    assert (config.origin, config.workers) == (meant.replace("~", "\xa0"), 3)


@pytest.mark.parametrize("part", ["a.", "a . ", '"a".', "'=,'.", '"\\"#"\t.', "1.", "a\xa0."])
@pytest.mark.parametrize("form", ["%sa = 1", "[%sa]", "[[%sa]]", "x = {y = 1, %sa = 1}", "%s"])
def test_a_key_of_endless_parts_is_refused_before_it_is_parsed(load, form, part):
    with pytest.raises(UsageError, match="the key in line 3 has more than 32 parts"):
        load('origin = """\n"""\n' + form % (part * (400_000 // len(part))))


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
        pytest.param("workers = " + "1" * 5000, "not valid TOML", id="endless number"),
        pytest.param("a = " + "{a = " * 5000, "not valid TOML", id="endless tables"),
        pytest.param("a = " + '"\\' * 200_000, "not valid TOML", id="endless string"),
        ("search = 'localhost:9200'", "must begin with http://"),
        ("broker = 'amqp://u:hunter2@host:port'", "'amqp://host:port' is wrong: its host or port"),
        ("broker = 'amqp://u:hunter2/x@host'", "percent-encoded"),
        ("broker = 'amqp://u:hunter2@a/;amqp://u:hunter2@b/'", "commas between its hosts"),
        ("broker = 'amqp://u:hunter2@a,,b'", "names no host"),
        ("broker = 'amqp://a:5672,b:0/'", "'amqp://a:5672,b:0/' is wrong: its port is 0"),
        ("broker = 'amqp://u:hunter2@a,b:port'", "its host or port"),
        ("broker = 'amqp://u:hunter2'", "'amqp://u:***' is wrong"),
        (
            "broker = 'amqp://u:hunter2@h'\nbroker_access.password = 'hunter2'",
            "both the broker URL and broker_",
        ),
        ("broker = 'amqp://h'\nbroker_access.password = 'hunter2'", "a password but no user"),
        ("broker = 'amqp://h'\nbroker_access.api_key = 'hunter2'", "not an API key"),
        ("broker = 'amqp://h'\nbroker_access.ca_file = 'ca'", "must begin with amqps://"),
        ("search = 'https://h'\nsearch_access.key_file = 'k'", "needs search_access.cert_file"),
        ("search = 'http://u@h'\nsearch_access = {password = 'hunter2', api_key = 'hunter2'}", "keep one"),
        ("search_access.password = ['hunter2']", "search_access.password: Expected `str`"),
        ("pools.a = {token = 'hunter2', token_file = 't'}", "both pools.a.token and pools.a.token_file"),
        ("pools.a = {token = 'hunter2', htcondor.sec_token_directory = 'd'}", "keep one"),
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
    forms = ["2026-01-02", "2026-01-02 01:00+01:00", "1767312000", "1767312000000", "24h", "1 day ago"]
    assert {parse_time(form, now=1767398400) for form in forms} == {1767312000}
    for ambiguous in ("01/02/2026", "3600", "25:00", "7"):
        with pytest.raises(UsageError, match="not a time"):
            parse_time(ambiguous)


@pytest.mark.parametrize(
    ("words", "since", "until"),
    [
        ("08:50", "2026-03-09T08:50-05:00", "2026-03-09T08:50-05:00"),
        ("9:30", "2026-03-08T09:30-05:00", "2026-03-08T09:30-05:00"),
        ("last-month", "2026-02-01T00:00-06:00", "2026-03-01T00:00-06:00"),
        ("This-Month", "2026-03-01T00:00-06:00", "2026-04-01T00:00-05:00"),
        ("last-week", "2026-03-02T00:00-06:00", "2026-03-09T00:00-05:00"),
        ("this-week", "2026-03-09T00:00-05:00", "2026-03-16T00:00-05:00"),
        ("last-year", "2025-01-01T00:00-06:00", "2026-01-01T00:00-06:00"),
        ("2024", "2024-01-01T00:00-06:00", "2025-01-01T00:00-06:00"),
    ],
)
def test_times_by_the_calendar_are_of_the_zone_also_when_its_clocks_have_just_changed(words, since, until):
    now, *period = (
        datetime.fromisoformat(each).timestamp() for each in ("2026-03-09T09:00-05:00", since, until)
    )
    assert list(parse_period(words, now, ZoneInfo("America/Chicago"))) == period


def test_two_times_of_day_are_one_stretch_also_while_it_lasts(monkeypatch):
    monkeypatch.setattr("condorbus.common.system.clock.now", lambda: 1767312000 + 3 * 3600 + 600)
    assert range_text(*parse_range("03:00", "03:30"), UTC) == "2026-01-02 03:00 to 2026-01-02 03:30 (UTC)"
    assert range_text(*parse_range("23:00", "01:00"), UTC) == "2026-01-01 23:00 to 2026-01-02 01:00 (UTC)"
    assert range_text(*parse_range("last-month", "this-month"), UTC) == "2025-12-01 to 2025-12-31 (UTC)"
