"""A real SMTP server, on loopback."""

from contextlib import contextmanager
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller
from chaos.server_process import free_port


@contextmanager
def mail_server(answer=lambda mail: "250 OK", address=lambda to: "250 OK", port=None, **options):
    """Yields the settings that lead to it, and the mails that it has been sent.

    `answer` replies to a mail, and `address` to a recipient. A mail's `recipients` are those taken.
    """
    mails = []

    class Handler:
        async def handle_RCPT(self, server, session, envelope, to, options):
            if (reply := address(to)).startswith("250"):
                envelope.rcpt_tos.append(to)
            return reply

        async def handle_DATA(self, server, session, envelope):
            mail = message_from_bytes(envelope.content, policy=policy.default)
            mail.recipients = envelope.rcpt_tos
            reply = answer(mail)
            mails.append(mail)
            return reply

    port = port or free_port()
    server = Controller(Handler(), "127.0.0.1", port, ready_timeout=60, **options)
    server.start()
    try:
        settings = {
            "smtp_url": f"smtp{'s' if 'ssl_context' in options else ''}://127.0.0.1:{port}",
            "email_from": "floorcast@plant.test",
            "email_to": ["planning@plant.test"],
        }
        yield settings, mails
    finally:
        server.stop()


def text_of(mail, kind="plain"):
    return mail.get_body([kind]).get_content().replace("\r\n", "\n")
