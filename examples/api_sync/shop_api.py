"""A made-up shop's API to try the flow on. Each time that it is asked for its first page, one more order is paid."""

import json
import sys
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

PAGE = 2
SIGN_IN = "Basic " + b64encode(b"sync:open-sesame").decode()
START = datetime.now(UTC) - timedelta(days=9)

orders = [
    {"id": n, "state": "open", "total": {"amount": f"{n}0.50"}, "updated_at": START + timedelta(days=n)}
    for n in range(1, 6)
]


class Shop(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(SIGN_IN, {"access_token": "a-token", "token_type": "Bearer", "expires_in": 3600})

    def do_GET(self) -> None:
        query = dict(parse_qsl(urlsplit(self.path).query))
        if "cursor" not in query:
            next((each for each in orders if each["state"] == "open"), {}).update(
                state="paid", updated_at=datetime.now(UTC)
            )
        since, after = datetime.fromisoformat(query.get("updated_since", str(START))), int(query.get("cursor", 0))
        left = [each for each in orders if each["updated_at"] >= since and each["id"] > after]
        following = left[PAGE - 1]["id"] if len(left) > PAGE else None
        self.answer("Bearer a-token", {"data": left[:PAGE], "meta": {"next": following}})

    def answer(self, authorization: str, content: object) -> None:
        is_allowed = self.headers["Authorization"] == authorization
        self.send_response(200 if is_allowed else 401)
        self.end_headers()
        self.wfile.write(json.dumps(content if is_allowed else {}, default=datetime.isoformat).encode())


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8471), Shop)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
