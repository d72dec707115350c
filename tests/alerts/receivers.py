"""Real HTTP and SMTP servers on loopback, which keep what they are sent."""

import email
import email.policy
import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class HttpReceiver:
    """Answers with each of `statuses` in turn, then 200. It can stop, and start again."""

    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/hooks/T0/s3cr3t-path"
        self.statuses = []
        self.delay = 0
        self.n_requests = 0
        self.received = []
        self.headers = []

    def start(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                receiver.n_requests += 1
                status = receiver.statuses.pop(0) if receiver.statuses else 200
                if status == 200:
                    receiver.received.append(json.loads(body, parse_constant=int))
                    receiver.headers.append(self.headers)
                time.sleep(receiver.delay)
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    @property
    def titles(self):
        return [message["title"] for message in self.received]


class SmtpReceiver:
    """Turns away the addresses in `full` for the time being."""

    def __init__(self, **options):
        self.port = free_port()
        self.full = set()
        self.received = []
        self.recipients = []
        self._options = options

    def start(self):
        self._server = Controller(self, hostname="127.0.0.1", port=self.port, **self._options)
        self._server.start()
        return self

    def stop(self):
        self._server.stop()

    def settings(self, **more):
        sender = {"from": "Gate <gate@example.com>", "to": "search@example.com"}
        return {"email": {"host": "127.0.0.1", "port": self.port, **sender, **more}}

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address in self.full:
            return "452 Mailbox full"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        self.received.append(email.message_from_bytes(envelope.content, policy=email.policy.SMTP))
        self.recipients.append(envelope.rcpt_tos)
        return "250 OK"
