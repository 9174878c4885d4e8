"""Runs each `python` command in a fork of one process, which has already imported everything.

The manual's examples start some 200 commands and stages. Each would spend a second on its imports,
and a fork takes a few milliseconds. The first two arguments are the default gRPC and HTTP ports.
"""

import gc
import marshal
import os
import pkgutil
import runpy
import signal
import socket
import socketserver
import sys
import threading
import traceback
from importlib import import_module

import typer

from corestage.records import info
from corestage_runtime.machine import pinning
from corestage_runtime.machine.pinning import die_with_parent
from tests.support.manual import stand_ins

LOADED_LATE = (
    "av.subtitles.stream",
    "huggingface_hub.hf_api",
    "openai.resources",
    "rich.progress",
    "uvloop",
    "websockets.sync.client",
)


class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    socket_type = socket.SOCK_SEQPACKET
    request_queue_size = 32


class Command(socketserver.BaseRequestHandler):
    def handle(self):
        die_with_parent(os.getppid())
        message, streams, _, _ = socket.recv_fds(self.request, 1 << 20, 3)
        arguments, folder, variables = marshal.loads(message)
        for number, name in enumerate(("stdin", "stdout", "stderr")):
            os.dup2(streams[number], number)
            os.close(streams[number])
            setattr(sys, name, os.fdopen(number, "w" if number else "r", 1, closefd=False))
        os.chdir(folder)
        os.environ.update(variables)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=self.follow_the_client, daemon=True).start()
        code = 0
        try:
            run_python(arguments)
        except SystemExit as ending:
            code = ending.code or 0
        except Exception:
            traceback.print_exc()
            code = 1
        sys.stdout.flush()
        self.request.send(bytes([code]))
        os._exit(code)

    def follow_the_client(self):
        """A message stands for Ctrl-C, and a closed socket for being killed."""
        while self.request.recv(1):
            os.kill(os.getpid(), signal.SIGINT)
        os._exit(1)


def run_python(arguments):
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(sys.argv[0], run_name="__main__")
    else:
        sys.argv = arguments[arguments[0] == "-P" :]
        runpy.run_path(sys.argv[0], run_name="__main__")


def move_default_ports(grpc_port, http_port):
    """So that no example reaches a server that the developer has running."""
    info.GRPC_PORT, info.DEFAULT_SERVER = grpc_port, f"127.0.0.1:{grpc_port}"
    from corestage.deployment.config import Config, ServerConfig

    ServerConfig.model_fields["http_port"].default = http_port
    ServerConfig.model_rebuild(force=True)
    Config.model_fields["server"].default = ServerConfig()
    Config.model_rebuild(force=True)


def import_everything():
    for module in pkgutil.walk_packages(import_module("corestage").__path__, "corestage."):
        if ".suite" not in module.name and not module.name.endswith(("__main__", "_peers")):
            import_module(module.name)
    for name in LOADED_LATE:
        import_module(name)
    import_module("corestage.text.reading").read("It costs $1.50 at 9:30.", "en")


def build_the_parser_once():
    from corestage import cli
    from corestage.bench import commands

    cli.app.add_typer(commands.app, name="bench")
    parser = typer.main.get_command(cli.app)
    typer.main.get_command = lambda _: parser


def main():
    die_with_parent(os.getppid())
    gc.disable()  # a collection in a fork would copy every page
    move_default_ports(*map(int, sys.argv[1:3]))
    stand_ins.install()
    import_everything()
    build_the_parser_once()
    # Stages are forked here too, so the client stands for them towards their parent.
    sys.executable = os.path.join(os.path.dirname(os.environ["FORK_SERVER"]), "python")
    pinning.die_with_parent = lambda *_: None
    os.execv = lambda _, command: run_python(command[1:])
    with Server(os.environ["FORK_SERVER"], Command) as server:
        print("ready", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
