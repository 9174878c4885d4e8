"""An engine in miniature: an HTTP server that leaves the work to a second process.

A POST's body is a line of Python for that process to run. As with vLLM and SGLang, the health check
never asks it anything.
"""

import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from corestage_runtime.machine.child import program_command

WORKER = "import sys, time\nfor line in sys.stdin: exec(eval(line)); print('done', flush=True)"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(b"")

    def do_POST(self):
        code = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.worker.stdin.write(f"{code!r}\n".encode())
        self.reply(self.server.worker.stdout.readline().strip())

    def reply(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    server.worker = subprocess.Popen(program_command(sys.executable, "-c", WORKER), **pipes)
    server.serve_forever()
