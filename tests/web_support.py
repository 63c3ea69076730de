"""HTTP servers on loopback, whose answers a test scripts."""

import json
import ssl
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import pytest
import trustme
from support import rows, step


class Seen(NamedTuple):
    method: str
    target: str
    headers: dict
    body: bytes
    time: float

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode()))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.seen.append(seen := Seen(self.command, self.path, headers, body, time.monotonic()))
        answer = self.server.answer(seen)
        if answer is None:
            self.close_connection = True
            return
        status, content, headers = (*answer, {})[:3] if isinstance(answer, tuple) else (200, answer, {})
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response_only(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        with suppress(OSError):
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = serve  # noqa: N815

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    """`answer` gives JSON, bytes, `(status, either, headers)`, or None to hang up."""

    request_queue_size = 128

    def __init__(self, answer, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.seen = answer, []
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, *_):
        pass


@pytest.fixture
def serve():
    sites = []

    def start(answer=lambda seen: {}, tls=None):
        sites.append(Site(answer, tls))
        return sites[-1]

    yield start
    for site in sites:
        site.shutdown()
        site.server_close()


def in_turn(*answers):
    """The last is then given for ever."""
    left = list(answers)
    return lambda seen: left.pop(0) if len(left) > 1 else left[0]


def certified(project, name="127.0.0.1", wants_client=False):
    """A server's TLS context. Its authority is put in ca.pem, and a client's certificate in client.pem."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED if wants_client else ssl.CERT_NONE
    project.write("ca.pem", authority.cert_pem.bytes())
    project.write("client.pem", authority.issue_cert("client.test").private_key_and_cert_chain_pem.bytes())
    return context


def request(url, **settings):
    return step("http_request", url=url, **settings)


def outcome(project, it, records=({"n": 1},), services=None, **options):
    """A step's good rows and its error rows. `records` may be a source."""
    source = records if isinstance(records, dict) else rows(*records)
    steps = {"source": source, "it": it, "bad": step("dummy")}
    project.run(project.flow(steps, "source -> it", "it.error -> bad", services=services or {}), **options)
    return project.rows("it.out"), project.rows("it.error")


def refusal(project, it, **options):
    good, [bad] = outcome(project, it, **options)
    assert good == []
    return bad["error_message"]
