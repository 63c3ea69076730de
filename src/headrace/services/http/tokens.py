"""OAuth2 access tokens, as RFC 6749 has them."""

import json
import math
import threading
import time
from contextlib import suppress
from typing import Any
from urllib.parse import quote_plus, urlencode

from headrace.data.errors import PassingError
from headrace.flow.refusals import RefusedError
from headrace.flow.service import OpenServices
from headrace.services.http.auth import Credentials, Oauth2, basic_token, is_token
from headrace.services.http.client import Client, Policy
from headrace.services.http.request import Request, address, has_secret

_LONGEST_MARGIN = 60
_LARGEST_ANSWER = 2**20


class Tokens(Credentials):
    def __init__(self, service: Oauth2, run: OpenServices) -> None:
        super().__init__()
        self._service = service
        self._run = run
        self._lock = threading.Lock()
        policy = Policy(timeout=service.timeout, max_size=_LARGEST_ANSWER, redirects=0)
        self._client = Client(policy, service.tls, run.secrets)
        self._refresh_token = service.refresh_token
        self._good_until = -math.inf
        self._doubted_until = -math.inf
        """A token that replaced a refused one, and that has not been accepted yet, is not replaced before this."""
        self._failure: tuple[PassingError, float] | None = None

    def header(self) -> str:
        with self._lock:
            if time.monotonic() >= self._good_until:
                self._fetch()
            return self._header

    def renew(self, refused: str) -> bool:
        with self._lock:
            if refused == self._header and time.monotonic() >= self._doubted_until:
                self._fetch()
                self._doubted_until = time.monotonic() + _LONGEST_MARGIN
            return refused != self._header

    def note_accepted(self, header: str) -> None:
        if header == self._header:
            self._doubted_until = -math.inf

    def try_out(self) -> bool:
        return bool(self.header())

    def close(self) -> None:
        self._client.close()

    def _fetch(self) -> None:
        """The requests that wait for it share its failure, since each try at a wrong password may count."""
        if self._failure is not None and time.monotonic() < self._failure[1]:
            raise self._failure[0]
        try:
            self._take(*self._granted())
        except RefusedError as error:
            self._failure = (
                PassingError(f"service {self._service.name}: no token: {error}"),
                time.monotonic() + _LONGEST_MARGIN,
            )
            raise self._failure[0] from None

    def _granted(self) -> tuple[float, Any]:
        service = self._service
        refresh = {"grant_type": "refresh_token", "refresh_token": self._refresh_token}
        if service.grant == "refresh_token":
            return self._ask(refresh)
        if self._refresh_token is not None:
            with suppress(RefusedError):
                return self._ask(refresh)
        return self._ask({"grant_type": service.grant, "username": service.username, "password": service.password})

    def _ask(self, grant: dict[str, str | None]) -> tuple[float, Any]:
        service = self._service
        form = {**grant, "scope": " ".join(service.scope) or None, **service.form}
        headers = {"accept": "application/json", "content-type": "application/x-www-form-urlencoded"}
        if service.client_secret is not None and service.client_auth == "basic":
            token = basic_token(quote_plus(service.client_id or ""), quote_plus(service.client_secret))
            self._run.secrets.add(token)
            headers["authorization"] = f"Basic {token}"
        else:
            form |= {"client_id": service.client_id, "client_secret": service.client_secret}
        body = urlencode({name: value for name, value in form.items() if value is not None}).encode()
        url, secrets = service.token_url, self._run.secrets
        request = Request("POST", address(url), headers, body, is_secret=has_secret(url, secrets))
        # A refresh token may be good for one use only.
        start, answer = time.monotonic(), self._client.send(request, may_repeat=grant["grant_type"] != "refresh_token")
        try:
            return start, json.loads(answer.body)
        except (ValueError, RecursionError):
            raise RefusedError("the endpoint's answer is not JSON") from None

    def _take(self, start: float, answer: Any) -> None:
        fields = answer if isinstance(answer, dict) else {}
        token, refresh_token = fields.get("access_token"), fields.get("refresh_token")
        for secret in (token, refresh_token):
            if isinstance(secret, str):
                self._run.secrets.add_token(secret)
        if not isinstance(token, str) or not is_token(token):
            why = f": {fields['error']}" if isinstance(fields.get("error"), str) else ""
            raise RefusedError(f"the endpoint's answer has no access_token{why}")
        if isinstance(refresh_token, str) and refresh_token:
            self._refresh_token = refresh_token
        lifetime = math.inf
        with suppress(TypeError, ValueError, OverflowError):
            lifetime = float(fields.get("expires_in") or math.inf)
        self._header = f"Bearer {token}"
        self._good_until = start + lifetime - min(_LONGEST_MARGIN, lifetime / 4)
