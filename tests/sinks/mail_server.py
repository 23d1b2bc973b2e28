"""A real SMTP server on loopback, with TLS and a login."""

import email
import email.policy
import ssl

import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.sinks.server import Service
from tests.support.ports import free_port

PASSWORD = "correct horse/电池+staple"


def certified(folder, host="127.0.0.1"):
    """Return a server's TLS context, and the file of the authority that vouches for it."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(host).configure_cert(context)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    return context, str(folder / "ca.pem")


class MailServer:
    """`refuse` maps an address to the reply that it gets in place of 250."""

    toml = Service.toml

    def __init__(self, folder, tls="starttls", certified_for="127.0.0.1"):
        context, ca_file = certified(folder, certified_for)
        self.mails, self.logins, self.refuse, self.after_data = [], [], {}, "250 queued as 42"
        self.login_refusal = None
        security = {
            "starttls": {"tls_context": context, "require_starttls": True, "auth_required": True},
            "implicit": {"ssl_context": context, "auth_require_tls": False},
            "none": {"auth_require_tls": False},
        }[tls]
        self._controller = Controller(
            self,
            "127.0.0.1",
            free_port(),
            server_hostname="mail.test",
            authenticator=self._login,
            **security,
        )
        self.settings = {
            "kind": "email",
            "host": "127.0.0.1",
            "port": self._controller.port,
            "tls": tls,
            "ca_file": ca_file,
            "username": "robot",
            "password": PASSWORD,
            "from": "调度 Robot <robot@example.test>",
            "to": ["ops@example.test"],
        }

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    def _login(self, server, session, envelope, mechanism, given):
        self.logins.append(given.login)
        if self.login_refusal:
            return AuthResult(success=False, handled=False, message=self.login_refusal)
        return AuthResult(success=given == (b"robot", PASSWORD.encode()), handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802 (aiosmtpd's name)
        if address in self.refuse:
            return self.refuse[address]
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802 (aiosmtpd's name)
        if self.after_data.startswith("250"):
            mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
            self.mails.append((envelope.rcpt_tos, mail))
        return self.after_data
