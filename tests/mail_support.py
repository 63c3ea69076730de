"""Mail servers on loopback."""

import email
import email.policy

import pytest
from aiosmtpd.controller import Controller
from servers import free_port
from support import step


class Inbox:
    def __init__(self):
        self.envelopes, self.hangs_up = [], False

    async def handle_MAIL(self, server, session, envelope, address, options):  # noqa: N802
        if self.hangs_up and getattr(session, "has_sent", False):
            return "421 Enough"
        envelope.mail_from = address
        return "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address.startswith("nobody"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        self.envelopes.append(envelope)
        session.has_sent = True
        return "250 OK"

    @property
    def messages(self):
        return [email.message_from_bytes(each.content, policy=email.policy.default) for each in self.envelopes]


@pytest.fixture
def listen():
    started = []

    def start(**options):
        inbox = Inbox()
        started.append(Controller(inbox, hostname="127.0.0.1", port=free_port(), **options))
        started[-1].start()
        inbox.service = step("smtp", host="127.0.0.1", port=started[-1].port, **{"from": "Flüsse <flow@example.com>"})
        inbox.services = {"mail": inbox.service}
        return inbox

    yield start
    for controller in started:
        controller.stop()
