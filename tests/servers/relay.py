"""A TCP proxy on loopback that can cut its connections, hold their bytes back or lose them."""

import socket
import threading
from contextlib import suppress

from .server import free_port


class Relay:
    def __init__(self, target):
        self.port = free_port()
        self.held = 0
        """How many reads have been kept waiting by `stall`."""
        self._target = target
        self._open = set()
        self._lost = set()
        self._flowing = threading.Event()
        self._flowing.set()
        self._to_cut = 0
        self._listener = socket.create_server(("127.0.0.1", self.port))

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _hang_up(self._listener)
        self.resume()
        for end in list(self._open):
            _hang_up(end)

    def cut(self, count):
        """The next `count` connections that carry anything end in mid-stream, with half of it passed on."""
        self._to_cut = count

    @property
    def is_cutting(self):
        return self._to_cut > 0

    def lose(self):
        """The connections of this moment fall silent for good, and neither end is told. New ones work."""
        self._lost |= self._open

    def stall(self):
        self._flowing.clear()

    def resume(self):
        """What was held back still arrives, as it would on a real network."""
        self._to_cut = 0
        self._flowing.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with client, suppress(OSError), socket.create_connection(("127.0.0.1", self._target)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._open |= {client, server}
            back = threading.Thread(target=self._pump, args=[server, client], daemon=True)
            back.start()
            self._pump(client, server)
            back.join()
            self._open -= {client, server}

    def _pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if source in self._lost:
                    continue
                if not self._flowing.is_set():
                    self.held += 1
                    self._flowing.wait()
                if self._to_cut > 0:
                    self._to_cut -= 1
                    sink.sendall(data[: len(data) // 2])
                    break
                sink.sendall(data)
        self._flowing.wait()
        _hang_up(source)
        if source not in self._lost:
            _hang_up(sink)


def _hang_up(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
