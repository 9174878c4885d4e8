"""In place of `python`: the fork server runs the arguments, on this process's standard streams."""

import marshal
import os
import signal
import socket
import sys

with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
    server.connect(os.environ["FORK_SERVER"])
    command = marshal.dumps((sys.argv[1:], os.getcwd(), dict(os.environ)))
    socket.send_fds(server, [command], [0, 1, 2])
    signal.signal(signal.SIGTERM, lambda *_: server.send(b"stop"))
    code = server.recv(1)
os._exit(code[0] if code else 1)
