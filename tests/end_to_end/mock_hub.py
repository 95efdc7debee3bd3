"""A model hub on the loopback interface that answers as huggingface.co does, and misbehaves on request."""

import hashlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

TLS_HANDSHAKE = b"\x16"
WEIGHTS = bytes(range(256)) * 400
Q4 = "model-Q4_K_M.gguf"
Q8 = "model-Q8_0.gguf"


def is_lfs(name):
    return name.endswith((".gguf", ".safetensors"))


def git_hash(contents):
    return hashlib.sha1(b"blob %d\0" % len(contents) + contents).hexdigest()


def blob_name(name, contents):
    return hashlib.sha256(contents).hexdigest() if is_lfs(name) else git_hash(contents)


class MockHub(ThreadingHTTPServer):
    """Serves `files` as the repository acme/model."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.token = None  # demanded if set
        self.refusal = "Access is restricted."
        self.storage = None  # another MockHub that downloads are redirected to
        self.page_size = 4
        self.next_pages_at = self.url
        self.resumes = True
        self.faults = []  # one for each download to come: "corrupt", "extra", or the number of bytes to stop after
        self.stalls = False  # after a download, waits for the client to hang up
        self.rewrite_entry = lambda entry: entry
        self.moved_to = None  # an origin to which everything is redirected, below /moved/
        self.redirects_in_a_circle = False
        self.portal = False  # answers everything with a web page
        self.tls = None  # an ssl.SSLContext, with which the same port speaks https too
        self.requests = []  # (path, headers)
        self.downloads = []  # (name, first byte)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def get_request(self):
        connection, address = super().get_request()
        if self.tls and connection.recv(1, socket.MSG_PEEK) == TLS_HANDSHAKE:
            connection = self.tls.wrap_socket(connection, server_side=True)
        return connection, address

    @property
    def commit(self):
        return git_hash(repr(self.files).encode())

    def entry(self, name):
        contents = self.files[name]
        entry = {"type": "file", "path": name, "size": len(contents), "oid": git_hash(contents)}
        if is_lfs(name):
            entry["lfs"] = {"oid": blob_name(name, contents), "size": len(contents), "pointerSize": 130}
        return self.rewrite_entry(entry)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def answer(self, status, body=b"", headers=None, stop_after=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:stop_after])

    def do_GET(self):
        hub = self.server
        hub.requests.append((self.path, self.headers))
        url = urlsplit(self.path)
        if hub.moved_to and not url.path.startswith("/moved/"):
            self.answer(302, headers={"Location": f"{hub.moved_to}/moved{self.path}"})
        elif hub.redirects_in_a_circle:
            self.answer(302, headers={"Location": self.path})
        elif hub.portal:
            self.answer(200, b"<html>Please sign in</html>")
        elif hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            self.answer(401, headers={"X-Error-Message": hub.refusal})
        elif "/acme/old-name/" in url.path:
            self.answer(307, headers={"Location": self.path.replace("old-name", "model")})
        elif url.path == "/api/models/acme/model/revision/main":
            self.answer(200, json.dumps({"sha": hub.commit}).encode())
        elif url.path == f"/api/models/acme/model/tree/{hub.commit}":
            self.list_files(url.path, int(parse_qs(url.query).get("cursor", [0])[0]))
        elif url.path.startswith(f"/acme/model/resolve/{hub.commit}/"):
            self.send_file(unquote(url.path.split("/", 5)[5]))
        else:
            self.answer(404, headers={"X-Error-Message": "Repository not found"})

    def list_files(self, path, first):
        hub = self.server
        entries = [{"type": "directory", "path": "folder"}, *map(hub.entry, hub.files)]
        following = first + hub.page_size
        link = (
            {"Link": f'<{hub.next_pages_at}{path}?cursor={following}>; rel="next"'} if following < len(entries) else {}
        )
        self.answer(200, json.dumps(entries[first:following]).encode(), link)

    def send_file(self, name):
        hub = self.server
        if hub.storage:
            return self.answer(302, b"Found", {"Location": hub.storage.url + self.path})
        contents = hub.files[name]
        fault = hub.faults.pop(0) if hub.faults else None
        contents = {"corrupt": contents[:-1] + b"?", "extra": contents + b"?"}.get(fault, contents)
        first = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.resumes else 0
        hub.downloads.append((name, first))
        headers = {"Content-Range": f"bytes {first}-{len(contents) - 1}/{len(contents)}"} if first else {}
        self.answer(206 if first else 200, contents[first:], headers, fault if isinstance(fault, int) else None)
        if hub.stalls:
            self.rfile.read()


@pytest.fixture(name="hub")
def hub_fixture(engine):
    """The hub that `engine` asks."""
    if "cannot download" in engine("pull", "hf:acme/model", status=2).stderr:
        pytest.skip("built with ENGINE_DOWNLOADS=OFF")
    with MockHub() as hub:
        hub.files = {"README.md": b"Hello", Q4: WEIGHTS, Q8: WEIGHTS * 2}
        engine.environment.update(HF_ENDPOINT=hub.url + "/", HF_HUB_OFFLINE="0")
        yield hub
