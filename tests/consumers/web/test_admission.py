"""Which accounts the page answers."""

import json
import os
import pwd
import socket
import struct
import subprocess
import sys
from contextlib import suppress

import flask
import pytest

from condorbus.common.config.addresses import Address
from condorbus.common.errors import UsageError
from condorbus.consumers.web.admission import Admission
from condorbus.consumers.web.peers import account_at
from condorbus.consumers.web.server import WebServer
from tests.servers.server import free_port, program
from tests.support import ROOT, acting_as, needs_root, public_cli

from .test_server import serve

OWNER, STRANGER, PROXY = 54321, 54322, 54323
NOBODY = pwd.getpwnam("nobody")


@pytest.fixture
def cli():
    with public_cli() as cli:
        yield cli


def curl(uid, url):
    command = [program("curl"), "-qsg", "--noproxy", "*", "--write-out", "%{http_code}", url]
    text = subprocess.run(
        command, user=uid, group=uid, extra_groups=[], capture_output=True, text=True
    ).stdout
    return int(text[-3:]), text[:-3]


def admitted(url, *uids):
    return [uid for uid in uids if curl(uid, url + "api/query/job")[0] == 200]


def set_acl(path, uid, rights):
    entries = [(1, 7, 0), (2, rights, uid), (4, 0, 0), (16, 7, 0), (32, 0, 0)]
    packed = b"".join(struct.pack("<HHI", *each) for each in entries)
    os.setxattr(path, "system.posix_acl_access", struct.pack("<I", 2) + packed)


@needs_root
def test_it_answers_those_who_may_read_the_data_directory(cli):
    data, folder = cli.config.directory.parent, cli.config.directory
    everyone = (0, OWNER, STRANGER, NOBODY.pw_uid)
    url = serve(cli).url
    assert admitted(url, *everyone) == [0]
    data.mkdir()
    os.chown(data, OWNER, OWNER)
    cli("init")
    assert admitted(url, *everyone) == [0, OWNER]
    for target in ("", "api/query/job", "query/job?format=csv", "api/openapi.json", "absent"):
        status, text = curl(NOBODY.pw_uid, url + target)
        assert status == 403
        assert all(word in text for word in ("nobody", "page_accounts", "--open", "page_open"))
    assert json.loads(curl(STRANGER, url + "healthz")[1])["healthy"]

    subprocess.run(["chgrp", "-R", str(NOBODY.pw_gid), folder], check=True)
    assert admitted(url, *everyone) == [0, OWNER]
    subprocess.run(["chmod", "-R", "g+rX", folder], check=True)
    assert admitted(url, *everyone) == [0, OWNER, NOBODY.pw_uid]
    data.chmod(0o750)
    assert admitted(url, *everyone) == [0, OWNER]
    data.chmod(0o755)
    # The mode's group bits stay set, and are now the ACL's mask.
    for path in (folder, folder / "store.sqlite"):
        set_acl(path, STRANGER, 5)
    assert admitted(url, *everyone) == [0, OWNER, STRANGER]


@needs_root
def test_with_a_search_server_a_folder_of_someone_else_admits_nobody(cli, search):
    url = serve(cli, "serve", "--search", search.url).url
    assert admitted(url, 0, STRANGER) == [0]
    cli.config.directory.mkdir(parents=True)
    os.chown(cli.config.directory, 0, NOBODY.pw_gid)
    cli.config.directory.chmod(0o755)
    assert admitted(url, STRANGER, NOBODY.pw_uid) == []
    cli.config.directory.chmod(0o750)
    assert admitted(url, STRANGER, NOBODY.pw_uid) == [NOBODY.pw_uid]
    os.chown(cli.config.directory, STRANGER, -1)
    assert admitted(url, STRANGER, NOBODY.pw_uid) == []


@needs_root
@pytest.mark.parametrize(
    ("config", "variables", "words", "expected"),
    [
        (f'page_accounts = ["nobody", {PROXY}]', {}, ["serve"], [NOBODY.pw_uid, PROXY]),
        ("page_open = true", {"PAGE_ACCOUNTS": str(PROXY), "PAGE_OPEN": "no"}, ["serve"], [PROXY]),
        ("page_open = true", {}, ["serve"], [NOBODY.pw_uid, PROXY, STRANGER]),
        ("", {}, ["serve", "--open"], [NOBODY.pw_uid, PROXY, STRANGER]),
        (f"page_accounts = [{PROXY}]", {}, ["demo", "--serve"], [PROXY]),
    ],
)
def test_further_accounts_or_all_can_be_admitted(cli, config, variables, words, expected):
    cli.write_config(config)
    cli.environment |= {f"CONDORBUS_{name}": value for name, value in variables.items()}
    assert admitted(serve(cli, *words).url, NOBODY.pw_uid, PROXY, STRANGER) == expected


@needs_root
def test_an_address_beyond_loopback_answers_everyone(cli):
    """In a network of its own, which has loopback alone."""
    if subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
        pytest.skip("this account may not make namespaces")
    script = f"""
import fcntl, socket, struct, flask
from condorbus.common.config.addresses import Address
from condorbus.common.config.settings import Config
from {WebServer.__module__} import Admission, WebServer
from {__name__} import curl
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))
for port, host in enumerate(("127.0.0.1", "0.0.0.0"), 8618):
    with WebServer(Address(host, port), flask.Flask("empty"), Admission(Config(data_dir={cli.config.data_dir!r}))):
        print(curl({STRANGER}, f"http://127.0.0.1:{{port}}/")[0])
"""
    program("curl")
    command = ["unshare", "--net", sys.executable, "-c", script]
    assert subprocess.check_output(command, cwd=ROOT, text=True).split() == ["403", "404"]


def test_an_unknown_account_is_an_error(cli):
    cli.write_config('page_accounts = ["no-such-proxy"]')
    assert "page_accounts: this machine has no account 'no-such-proxy'" in cli("serve", expect=2).stderr


def test_where_the_kernel_cannot_be_asked_the_page_stays_closed(cli, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(UsageError, match=r"cannot tell which account.*--open"):
        WebServer(Address("127.0.0.1", free_port()), flask.Flask("empty"), Admission(cli.config))


@needs_root
@pytest.mark.parametrize(
    ("listening", "called"),
    [
        ("127.0.0.1", "127.0.0.1"),
        ("127.0.0.9", "127.0.0.9"),
        ("::1", "::1"),
        ("127.0.0.1", "::ffff:127.0.0.1"),
    ],
)
def test_the_kernel_names_a_clients_account_only_while_its_socket_is_open(listening, called):
    def family(host):
        return socket.AF_INET6 if ":" in host else socket.AF_INET

    with socket.create_server((listening, 0), family=family(listening)) as listener:
        server = listener.getsockname()[:2]
        for is_reset in (False, True):
            with acting_as(STRANGER):
                client = socket.socket(family(called))
            client.connect((called, server[1]))
            accepted, (host, port, *_) = listener.accept()
            with accepted:
                assert account_at((host, port), server) == STRANGER
                if is_reset:
                    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                else:
                    client.shutdown(socket.SHUT_WR)
                    assert account_at((host, port), server) == STRANGER
                client.close()
                assert account_at((host, port), server) is None
        # Another process's connection may have that port too.
        with suppress(OSError), socket.create_server((host, port), family=family(host)):
            assert account_at((host, port), server) is None
