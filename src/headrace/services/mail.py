"""The `smtp` service."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from headrace.data.errors import CancelledError, PassingError, reason
from headrace.data.hosts import is_loopback
from headrace.flow.refusals import RefusedError
from headrace.flow.service import Opened, OpenServices, Service
from headrace.flow.settings import Duration
from headrace.services.tls import Tls

if TYPE_CHECKING:
    import smtplib

_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_CLOSING, _MUST_SIGN_IN = 421, 530


class Smtp(Service["Outbox"]):
    """A server that takes mail."""

    host: str = Field(min_length=1, description="Its name or address.", examples=["smtp.example.com"])
    port: int | None = Field(default=None, ge=1, le=65535, description="Unless set, the usual one for its `security`.")
    security: Literal["starttls", "tls", "none"] | None = Field(
        default=None, description="Unless set: `tls` on port 465, `none` on this machine, and otherwise `starttls`."
    )
    username: str | None = Field(default=None, description="If the server wants one.")
    password: str | None = Field(default=None, description="With it.", examples=["{secret: SMTP_PASSWORD}"])
    sender: str | None = Field(
        default=None, alias="from", description="Whom mail is from.", examples=["Reports <reports@example.com>"]
    )
    tls: Tls = Field(default_factory=Tls, description="`ca`, `cert`, `key` and `key_password`.")
    timeout: Duration = Field(default=60, gt=0, description="How long the server may take to answer.")

    @model_validator(mode="after")
    def _signs_in_safely(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("it needs both `username` and `password`, or neither")
        if self.password is not None and self.security == "none" and not is_loopback(self.host):
            raise ValueError("with `security: none`, the password would cross the network unencrypted")
        return self

    def secrets(self) -> Iterable[str | None]:
        return [self.password, self.tls.key_password]

    def open(self, run: OpenServices) -> "Outbox":
        return Outbox(self)


class Outbox(Opened):
    def __init__(self, service: Smtp) -> None:
        self._service = service
        self._server: smtplib.SMTP | None = None
        self._is_stopped = False

    def send(self, message: bytes, sender: str, recipients: Sequence[str], is_going: Callable[[], object]) -> None:
        """To all of them, or it raises RefusedError and to none. `is_going` is called when there is no way back."""
        import smtplib

        is_ascii = message.isascii() and all(address.isascii() for address in (sender, *recipients))
        server = self._started(sender, [] if is_ascii else ["SMTPUTF8"])
        try:
            for recipient in recipients:
                _check(server.rcpt(recipient), f"the server refuses {recipient}")
            self._check_not_stopped()
            is_going()
            try:
                answer = server.data(message)
            except smtplib.SMTPDataError as error:
                answer = error.smtp_code, error.smtp_error  # type: ignore[assignment]
            _check(answer, "the server refuses it")
        except RefusedError:
            with suppress(OSError):
                server.rset()
            raise
        except OSError as error:
            self.close()
            raise RefusedError(f"the connection was lost, perhaps after the server took it: {_said(error)}") from None

    def try_out(self) -> bool:
        try:
            self._connect()
        except (OSError, UnicodeError) as error:
            raise self._unreachable(error) from None
        return True

    def _unreachable(self, error: Exception) -> PassingError:
        return PassingError(f"service {self._service.name}: cannot send through {self._service.host}: {_said(error)}")

    def stop(self) -> None:
        """Called from another thread. It wakes one that waits for the server, and lets no more go."""
        import socket

        self._is_stopped = True
        with suppress(OSError):
            if (connection := getattr(self._server, "sock", None)) is not None:
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def _check_not_stopped(self) -> None:
        if self._is_stopped:
            self.close()
            raise CancelledError

    def close(self) -> None:
        server, self._server = self._server, None
        if server is not None:
            with suppress(OSError):
                server.quit()
            server.close()

    def _started(self, sender: str, options: list[str]) -> "smtplib.SMTP":
        """Servers hang up on a connection that is idle, or that has sent many. Up to here, nothing is lost by that."""
        import smtplib

        while True:
            is_new = self._server is None
            try:
                server = self._server or self._connect()
                self._check_not_stopped()
                if options and not server.has_extn("smtputf8"):
                    raise RefusedError("the server takes only addresses in ASCII")
                code, said = server.mail(sender, options)
                if code in (_CLOSING, _MUST_SIGN_IN):
                    raise smtplib.SMTPResponseException(code, said)
                _check((code, said), f"the server refuses mail from {sender}")
                return server
            except (OSError, UnicodeError) as error:
                self.close()
                if is_new:
                    raise self._unreachable(error) from None

    def _connect(self) -> "smtplib.SMTP":
        import smtplib

        service = self._service
        is_plain = is_loopback(service.host) and service.tls == Tls()
        security = service.security or ("tls" if service.port == _PORTS["tls"] else "none" if is_plain else "starttls")
        port = service.port or _PORTS[security]
        if security == "tls":
            self._server = smtplib.SMTP_SSL(service.host, port, timeout=service.timeout, context=service.tls.context())
        else:
            self._server = smtplib.SMTP(service.host, port, timeout=service.timeout)
        if security == "starttls":
            self._server.starttls(context=service.tls.context())
        self._server.ehlo_or_helo_if_needed()
        if service.username is not None:
            self._server.login(service.username, service.password or "")
        return self._server


def _check(answer: tuple[int, bytes], what: str) -> None:
    if not 200 <= answer[0] < 300:
        raise RefusedError(f"{what}: {answer[0]} {' '.join(answer[1].decode(errors='replace').split())}")


def _said(error: Exception) -> str:
    if isinstance(error, UnicodeError):
        return "its host, username and password must be ASCII"
    if isinstance(said := getattr(error, "smtp_error", None), bytes):
        return f"{getattr(error, 'smtp_code', '')} {' '.join(said.decode(errors='replace').split())}"
    if why := getattr(error, "verify_message", None):
        return f"its certificate is not trusted: {why}; for an authority of your own, set `tls: {{ca: FILE}}`"
    return reason(error) if isinstance(error, OSError) and error.errno else str(error)
