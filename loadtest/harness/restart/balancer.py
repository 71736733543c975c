"""A stand-in for a Kubernetes Service: it deals new connections, and leaves open ones alone."""

import itertools
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from harness.process import HOST


class Balancer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__((HOST, 0), socketserver.BaseRequestHandler)
        self.port = self.server_address[1]
        self.endpoints: list[int] = []
        """The ports that get new connections. Replace the list to change them."""
        self._turns = itertools.count()

    def finish_request(self, client: object, _: object) -> None:
        assert isinstance(client, socket.socket)
        ports = self.endpoints
        with socket.create_connection((HOST, ports[next(self._turns) % len(ports)])) as replica:
            replies = threading.Thread(target=_copy, args=(replica, client), daemon=True)
            replies.start()
            _copy(client, replica)
            replies.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(65536):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


@contextmanager
def start_balancer() -> Iterator[Balancer]:
    with Balancer() as balancer:
        threading.Thread(target=balancer.serve_forever, daemon=True).start()
        try:
            yield balancer
        finally:
            balancer.shutdown()
