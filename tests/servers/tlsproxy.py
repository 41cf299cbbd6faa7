"""Ends TLS before a plain server on loopback."""

import select
import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress


@contextmanager
def tls_proxy(port, pair, client_ca=None):
    """Yields its own port. With `client_ca` it wants a client certificate from that CA."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*pair)
    if client_ca:
        context.load_verify_locations(client_ca)
        context.verify_mode = ssl.CERT_REQUIRED

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), context.wrap_socket(self.request.dup(), server_side=True) as near:
                _relay(near, port)
            # Closing with a request unread would reset the connection, and lose the alert.
            with suppress(OSError):
                self.request.shutdown(socket.SHUT_WR)
                while self.request.recv(65536):
                    pass

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


def _relay(near, port):
    with socket.create_connection(("127.0.0.1", port)) as far:
        while True:
            for side in select.select([near, far], [], [])[0]:
                # More than a TLS record holds, so nothing waits unseen by `select`.
                if not (data := side.recv(65536)):
                    return
                (far if side is near else near).sendall(data)
