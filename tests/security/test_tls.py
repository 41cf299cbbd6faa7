"""`amqps` and HTTPS with a private CA."""

import base64
import json
from contextlib import closing
from uuid import uuid4

import msgspec
import pytest

from condorbus.common.bus import open_bus
from condorbus.common.config.settings import Access, Config
from condorbus.common.errors import AccessDeniedError, CondorbusError, UnavailableError, UsageError
from condorbus.common.messages.message import Envelope
from condorbus.common.messages.topics import LIVE
from condorbus.consumers.store import open_store
from tests.servers.certificates import openssl
from tests.servers.proxy import proxy
from tests.servers.tlsproxy import tls_proxy
from tests.support import slot

PASSWORD = "p@ss/wörd #1"
API_KEY = base64.b64encode(b"key-id:key-secret").decode()
ACCEPTED = {"Basic " + base64.b64encode(f"ada:{PASSWORD}".encode()).decode(), f"ApiKey {API_KEY}"}


@pytest.fixture(scope="module")
def guarded(search):
    """The port of a plain proxy that wants the password or the API key."""
    with proxy(search.port, lambda r, _: None if r.headers["authorization"] in ACCEPTED else 401) as port:
        yield port


@pytest.fixture(scope="module")
def https(guarded, authority):
    with tls_proxy(guarded, authority.issue("localhost")) as port:
        yield port


@pytest.fixture(scope="module")
def ada(broker):
    broker.control("add_user", "ada", PASSWORD)
    broker.control("set_permissions", "ada", ".*", ".*", ".*")


@pytest.fixture(params=["broker", "search"])
def server(request, authority):
    """Either server, wanting a client certificate and a password. Each test spoils one setting."""
    if request.param == "broker":
        request.getfixturevalue("ada")
        yield Target("broker", "amqps", request.getfixturevalue("broker").tls_port, authority)
    else:
        with tls_proxy(
            request.getfixturevalue("guarded"), authority.issue("localhost"), authority.file
        ) as port:
            yield Target("search", "https", port, authority)


class Target:
    def __init__(self, name, scheme, port, authority):
        self.name, self.scheme, self.port = name, scheme, port
        self.access = Access(password=PASSWORD, ca_file=str(authority.file), **own(authority.issue("ada")))

    def open(self, place="ada@localhost", port=None, **changes):
        settings = {
            self.name: f"{self.scheme}://{place}:{port or self.port}",
            f"{self.name}_access": msgspec.structs.replace(self.access, **changes),
        }
        return closing((open_bus if self.name == "broker" else open_store)(Config(**settings)))

    def ask(self, client):
        # The broker frees a lock some time after its connection has closed, so each has a name of its own.
        return (
            client.hold(f"lock.{uuid4()}")
            if self.name == "broker"
            else "search " in client.check().partition("(")[2]
        )

    def works(self, *arguments, **changes):
        with self.open(*arguments, **changes) as client:
            return self.ask(client)

    def refusal(self, *arguments, kind=AccessDeniedError, **changes):
        with pytest.raises(kind) as caught:
            self.works(*arguments, **changes)
        assert PASSWORD not in str(caught.value)
        return str(caught.value)


def own(pair):
    return {"cert_file": str(pair.certificate), "key_file": str(pair.key)}


@pytest.mark.parametrize("login", ["passwords", "certificate and API key"])
def test_the_pipeline_runs_over_tls(make_cli, broker, ada, https, authority, tmp_path, login):
    cli, pair = make_cli("search"), authority.issue("ada")
    (tmp_path / "password").write_text(PASSWORD + "\n")
    user, secret = ("ada@", "password_file = 'password'") if login == "passwords" else ("", "")
    cli.environment["CONDORBUS_SEARCH"] = f"https://{user}localhost:{https}"
    cli.environment["CONDORBUS_SEARCH_CA_FILE"] = str(authority.file)
    cli.environment |= (
        {"CONDORBUS_SEARCH_PASSWORD": PASSWORD} if user else {"CONDORBUS_SEARCH_API_KEY": API_KEY}
    )
    cli.write_config(f"""
        broker = "amqps://{user}localhost:{broker.tls_port}/"
        [broker_access]
        ca_file = "{authority.file}"
        cert_file = "{pair.certificate}"
        key_file = "{pair.key}"
        {secret}
    """)
    cli("import", "-", "--pool", "p", input=json.dumps(slot("slot1@a.example.org")))
    assert cli.keys("slot") == ["slot1@a.example.org"]
    with closing(open_bus(Config(broker=broker.url, namespace=cli.config.namespace))) as bus:
        assert bus.depth(LIVE) is not None


def test_a_large_message_and_an_idle_spell_pass_through_amqps(broker, ada, authority):
    envelope = Envelope("snapshot.p.slot", bytes(range(256)) * 8000)
    with Target("broker", "amqps", broker.tls_port, authority).open() as bus:
        bus.declare()
        inbox = bus.listen(LIVE)
        assert inbox.get(0.1) is None
        bus.tick()
        bus.publish(envelope)
        assert inbox.get(60).envelope == envelope


def test_the_right_settings_work(server):
    assert server.works()


def test_a_private_ca_is_not_trusted_by_default(server):
    assert f"its CA is unknown; name a private one in {server.name}_access.ca_file" in server.refusal(
        ca_file=""
    )


def test_the_systems_cas_serve_unless_one_is_named(server, authority, stranger, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.file))
    monkeypatch.setattr("elastic_transport._node._http_urllib3.DEFAULT_CA_CERTS", str(authority.file))
    assert server.works(ca_file="")
    assert f"not issued by a CA in {stranger.file}" in server.refusal(ca_file=str(stranger.file))


def test_a_certificate_for_another_name_is_refused(server):
    assert "is not valid for '127.0.0.1'" in server.refusal("ada@127.0.0.1")


def test_a_wrong_dns_name_and_an_expired_certificate_are_refused(server, broker, guarded, authority):
    behind = broker.port if server.name == "broker" else guarded
    for pair, cause in (
        (authority.issue("elsewhere"), "is not valid for 'localhost'"),
        (authority.issue("localhost", days=-1), "certificate has expired"),
    ):
        with tls_proxy(behind, pair) as port:
            assert cause in server.refusal(port=port)


def test_verification_can_be_switched_off(server):
    assert server.works("ada@127.0.0.1", ca_file="", verify=False)


def test_a_missing_or_foreign_client_certificate_is_named(server, stranger):
    assert "client certificate" in server.refusal(cert_file="", key_file="", kind=UnavailableError)
    assert "client certificate" in server.refusal(**own(stranger.issue("ada")), kind=UnavailableError)


def test_a_port_without_tls_is_named(server, broker, search):
    port = broker.port if server.name == "broker" else search.port
    assert "TLS" in server.refusal(port=port, kind=UnavailableError)


def test_a_renewed_password_needs_no_restart(server, tmp_path):
    (tmp_path / "password").write_text("the old one")
    with server.open(password="", password_file=str(tmp_path / "password")) as client:
        with pytest.raises(AccessDeniedError, match="refused the user name or password"):
            server.ask(client)
        (tmp_path / "password").unlink()
        with pytest.raises(UnavailableError):
            server.ask(client)
        (tmp_path / "password").write_text(PASSWORD)
        try:
            assert server.ask(client)
        except AccessDeniedError:
            # The search client looks at the file after a refusal.
            assert server.ask(client)


def test_files_that_cannot_be_used_are_named(server, authority, stranger, tmp_path):
    key, locked = authority.issue("ada").key, tmp_path / "locked.key"
    openssl("pkey", "-in", key, "-aes128", "-passout", "pass:phrase", "-out", locked)
    for change, file, cause in (
        ("ca_file", tmp_path / "absent", "No such file"),
        ("ca_file", key, "holds no PEM certificate"),
        ("cert_file", key, "must hold a PEM certificate"),
        ("key_file", stranger.issue("ada").key, "is not that of"),
        ("key_file", locked, "has a passphrase"),
        ("password_file", tmp_path, "Is a directory"),
    ):
        line = server.refusal(kind=UsageError, **{change: str(file)})
        assert cause in line
        assert str(file) in line


def test_a_certificate_without_an_account_is_named(broker, authority):
    target = Target("broker", "amqps", broker.tls_port, authority)
    assert "has no account for" in target.refusal("localhost", password="", **own(authority.issue("eve")))


def test_an_api_key_is_taken_in_both_forms_and_a_wrong_one_is_named(https, authority):
    target = Target("search", "https", https, authority)
    assert target.works("localhost", password="", api_key="key-id:key-secret")
    assert target.refusal("localhost", password="", api_key="hunter2").endswith("refused the API key")
    assert "or an API key" in target.refusal("localhost", password="")
    assert "hunter2" not in target.refusal("localhost", api_key="hunter2\nx", kind=CondorbusError)


def test_a_service_ends_with_one_line_at_a_wrong_certificate(cli, broker, https):
    for flag, url in (
        ("--broker", f"amqps://localhost:{broker.tls_port}"),
        ("--search", f"https://localhost:{https}"),
    ):
        [line] = cli("consume", "index", flag, url, expect=1).stderr.splitlines()
        assert f"at {url} is refused: its CA is unknown" in line


def test_switching_verification_off_is_warned_of(make_cli, https):
    cli = make_cli("search")
    cli.environment |= {"CONDORBUS_SEARCH_VERIFY": "false", "CONDORBUS_SEARCH_API_KEY": API_KEY}
    [line] = cli("init", "--search", f"https://127.0.0.1:{https}").stderr.splitlines()
    assert "search_access.verify is off" in line
