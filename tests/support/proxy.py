"""A reverse proxy that serves a server under a path prefix, and fails on request."""

import re
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

PREFIX = "/tools/speech/"


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}{PREFIX}"
        self.upstream = server
        """With None, connections are dropped unanswered."""
        self.refusals = {}
        """By a pattern for the start of a path, the status of an HTML page that is sent instead."""
        self.clients = set()

    def go_down(self):
        """Open connections are cut too."""
        self.upstream = None
        for client in list(self.clients):
            _hang_up(client)


@contextmanager
def proxied(server):
    with Proxy(server) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,)).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
            proxy.go_down()


class _Handler(socketserver.StreamRequestHandler):
    rbufsize = 0  # so that what follows the head stays in the socket
    disable_nagle_algorithm = True

    def handle(self):
        self.server.clients.add(self.request)
        with suppress(OSError):
            self._serve()
        self.server.clients.discard(self.request)

    def _serve(self):
        head = ""
        while (line := self.rfile.readline().decode("latin-1")).strip():
            head += line
        if not (head and (upstream := self.server.upstream)):
            return
        _, prefixed, path = head.split()[1].partition(PREFIX)
        refusals = [code for start, code in self.server.refusals.items() if re.match(start, path)]
        if refusals or not prefixed:
            self._refuse(head, refusals[0] if refusals else 404)
            return
        head = head.replace(PREFIX, "/", 1).replace("Connection: keep-alive", "Connection: close")
        with socket.create_connection(("127.0.0.1", upstream.http_port)) as server:
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            server.sendall(f"{head}\r\n".encode("latin-1"))
            threading.Thread(target=_copy, args=(self.request, server), daemon=True).start()
            _copy(server, self.request)

    def _refuse(self, head, status):
        unread = int(length[1]) if (length := re.search(r"(?i)content-length: (\d+)", head)) else 0
        while unread and (data := self.request.recv(unread)):
            unread -= len(data)
        fields = "Content-Type: text/html\r\nConnection: close"
        self.request.sendall(f"HTTP/1.1 {status} No\r\n{fields}\r\n\r\n<h1>No</h1>".encode())


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    _hang_up(sink)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
