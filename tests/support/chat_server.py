"""A server with OpenAI's chat route, which gives a scripted reply and notes what it was asked."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def chunk(reason=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}


def call(index=None, id=None, name=None, arguments=None):
    function = {"name": name, "arguments": arguments}
    return chunk(tool_calls=[{"index": index, "id": id, "function": function}])


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        server.path, server.key = self.path, self.headers["Authorization"]
        server.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(server.status)
        self.send_header("Retry-After", "7")
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in server.events:
            if event is ...:
                self.rfile.read()
                server.left.set()
            elif isinstance(event, str):
                self.wfile.write(event.encode())
            else:
                self.wfile.write(f"data: {json.dumps(event, ensure_ascii=False)}\r\n\r\n".encode())

    def log_message(self, *_):
        pass


@contextmanager
def chat_server():
    """Set its `events`: objects, text to send as it is, or `...` to wait for the caller to go."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.status, server.events, server.left = 200, [chunk("stop")], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/api/v2"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
