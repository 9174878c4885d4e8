"""A DNS server on loopback, whose records the test chooses."""

from contextlib import contextmanager

from dnslib import QTYPE, RR, A
from dnslib.server import DNSLogger, DNSServer


class Names(dict):
    """From a name to its addresses."""

    port = 0

    def target(self, address):
        """What has gRPC look `NAME:PORT` up here, and nowhere else."""
        return f"dns://127.0.0.1:{self.port}/{address}"

    def resolve(self, request, handler):
        reply, name = request.reply(), request.q.qname
        for address in self.get(str(name).split(".")[0], ()) if request.q.qtype == QTYPE.A else ():
            reply.add_answer(RR(name, rdata=A(address)))
        return reply


@contextmanager
def name_server():
    names = Names()
    server = DNSServer(names, "127.0.0.1", 0, logger=DNSLogger(logf=lambda _: None))
    names.port = server.server.server_address[1]
    server.start_thread()
    try:
        yield names
    finally:
        server.stop()
        server.server.server_close()
