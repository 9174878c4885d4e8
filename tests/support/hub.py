"""A small Hugging Face hub on loopback, for the real library to download from."""

import hashlib
import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import patch

import huggingface_hub
from huggingface_hub import constants, hf_api

TOKEN = "hf_accepted"


@dataclass
class Hub:
    home: Path
    url: str = ""
    revisions: dict = field(default_factory=dict)
    """By repository and then by commit, the files. The last commit is `main`."""
    gated: set = field(default_factory=set)
    asked: list = field(default_factory=list)

    def publish(self, repository, files):
        files = {n: d.encode() if isinstance(d, str) else d for n, d in files.items()}
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        self.revisions.setdefault(repository, {})[commit] = files

    @property
    def variables(self):
        """For another process."""
        return {
            "HF_ENDPOINT": self.url,
            "HF_HOME": str(self.home),
            "HF_HUB_CACHE": str(self.home / "hub"),
            "HF_HUB_OFFLINE": "0",
            "HF_TOKEN": "",
            "CORESTAGE_CACHE": str(self.home / "derived"),
        }

    def download_as_another_program(self, repository, name):
        return Path(huggingface_hub.hf_hub_download(repository, name))

    def answer(self, path, authorization):
        """The status, the headers and the body."""
        self.asked.append(path)
        owner, name, _, revision, *file = path.removeprefix("/api/models")[1:].split("/")
        if not (commits := self.revisions.get(f"{owner}/{name}")):
            return 401, {"X-Error-Code": "RepoNotFound"}, b""
        commit = [*commits][-1] if revision == "main" else revision
        files = commits[commit]
        if path.startswith("/api/"):
            listing = [{"type": "file", "path": n, "size": 1, "oid": "0"} for n in files]
            return 200, {}, json.dumps(listing).encode()
        if f"{owner}/{name}" in self.gated and authorization != f"Bearer {TOKEN}":
            return 403 if authorization else 401, {"X-Error-Code": "GatedRepo"}, b""
        if (data := files.get("/".join(file))) is None:
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        return 200, {"X-Repo-Commit": commit, "ETag": hashlib.sha256(data).hexdigest()}, data


@contextmanager
def loopback_hub(home):
    """This process's library talks to it too, and both caches lie in `home`."""
    hub = Hub(home)

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            path = self.path.partition("?")[0]
            status, headers, body = hub.answer(path, self.headers["Authorization"])
            self.send_response(status)
            for header in {**headers, "Content-Length": len(body)}.items():
                self.send_header(*header)
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        hub.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        with (
            patch.dict("os.environ", hub.variables),
            patch.object(hf_api.api, "endpoint", hub.url),
            patch.multiple(
                constants,
                ENDPOINT=hub.url,
                HUGGINGFACE_CO_URL_TEMPLATE=hub.url + "/{repo_id}/resolve/{revision}/{filename}",
                HF_HUB_CACHE=str(home / "hub"),
                HF_ASSETS_CACHE=str(home / "assets"),
                HF_TOKEN_PATH=str(home / "token"),
                HF_HUB_OFFLINE=False,
            ),
        ):
            try:
                yield hub
            finally:
                server.shutdown()
