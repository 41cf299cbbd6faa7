"""Where notifications arrive: a real SMTP server and a webhook, on loopback."""

import email
import email.policy
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from .server import PATIENCE, free_port


class _Receiver:
    def __init__(self):
        self.port = free_port()
        self.messages = []
        self._server = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


class Mailbox(_Receiver):
    """Each of `messages` is an EmailMessage, with the envelope's `recipients` and its `raw` bytes."""

    def __init__(self):
        super().__init__()
        self.url = f"mailto://127.0.0.1:{self.port}?from=condorbus@example.org&to=ops@example.org"
        self.refused = set()
        """Recipients that get 550."""

    def start(self):
        self._server = Controller(
            self, "127.0.0.1", self.port, server_hostname="mail", ready_timeout=PATIENCE
        )
        self._server.start()

    def stop(self):
        if self._server:
            self._server.stop()
            self._server = None

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address in self.refused:
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        content = envelope.content.replace(b"\r\n", b"\n")
        message = email.message_from_bytes(content, policy=email.policy.default)
        message.recipients, message.raw = list(envelope.rcpt_tos), envelope.content
        self.messages.append(message)
        return "250 OK"


class Webhook(_Receiver):
    """`messages` has the JSON body of each request that was answered with a 2xx status."""

    def __init__(self):
        super().__init__()
        self.url = f"json://127.0.0.1:{self.port}/some-secret-token"
        self.status = 200
        self._answering = threading.Event()
        self._answering.set()

    def hang(self):
        """Requests are read, but neither answered nor kept. `resume` hangs up on them."""
        self._answering.clear()

    def resume(self):
        self._answering.set()

    def start(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler)
        self._server.webhook = self
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def stop(self):
        self.resume()
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        webhook = self.server.webhook
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if not webhook._answering.is_set():
            webhook._answering.wait()
            return
        if (status := webhook.status) < 300:
            webhook.messages.append(json.loads(body))
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Length", "2")
            self.end_headers()
            self.wfile.write(b"{}")

    def log_message(self, *_):
        pass
