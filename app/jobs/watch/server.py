"""Serve a watch's page, metrics and health."""

import base64
import hmac
import ipaddress
import re
import socket
import socketserver
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib import resources
from urllib.parse import parse_qs

from facereel.jobs.watch.monitor import Monitor
from facereel.stages.output.records import to_json

MIN_TOKEN_LENGTH = 16
HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    # Another site open in the same browser must not embed the pictures.
    "Cross-Origin-Resource-Policy": "same-origin",
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline'; frame-ancestors 'none'",
}


def parse_listener(serve: int | str, token: str | None) -> tuple[str, int]:
    match = re.fullmatch(r"(?:\[?([\w.:-]+?)\]?:)?(\d{1,5})", str(serve))
    if not match or int(match[2]) > 65535:
        raise ValueError("the page's address looks like 8080 or 0.0.0.0:8080")
    host = match[1] or "127.0.0.1"
    if (token or not _is_loopback(host)) and len(token or "") < MIN_TOKEN_LENGTH:
        raise ValueError(
            f"serving on {host} needs a token of at least {MIN_TOKEN_LENGTH} characters: "
            "set FACEREEL_TOKEN"
        )
    return host, int(match[2])


def _is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Server(socketserver.ThreadingTCPServer):
    """Not ``HTTPServer``, which asks DNS for the machine's name."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, listener: tuple[str, int], monitor: Monitor, token: str | None) -> None:
        self.address_family = socket.AF_INET6 if ":" in listener[0] else socket.AF_INET
        self.monitor, self.token = monitor, token
        try:
            super().__init__(listener, _Handler)
        except OSError as error:
            raise OSError(f"cannot serve on port {listener[1]}: {error.strerror}") from None
        threading.Thread(
            target=self.serve_forever, args=(0.2,), name="facereel-page", daemon=True
        ).start()

    def handle_error(self, request: object, client_address: object) -> None:
        """A browser that goes away mid-answer is no news."""

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 10

    def do_GET(self) -> None:
        from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

        monitor = self.server.monitor
        path, _, query = self.path.partition("?")
        if refusal := self._refusal():
            self._answer(refusal.phrase.encode(), status=refusal)
        elif path == "/":
            self._answer(
                resources.files(__package__).joinpath("page.html").read_bytes(), "text/html"
            )
        elif path == "/state":
            self._answer(to_json(monitor.state()), "application/json")
        elif path == "/metrics":
            self._answer(generate_latest(monitor), CONTENT_TYPE_LATEST)
        elif path == "/healthz" and monitor.is_healthy:
            self._answer(b"ok")
        elif path == "/healthz":
            self._answer(b"a camera is down", status=HTTPStatus.SERVICE_UNAVAILABLE)
        elif path == "/picture" and (
            jpeg := monitor.picture(parse_qs(query).get("camera", [""])[0])
        ):
            self._answer(jpeg, "image/jpeg")
        else:
            self._answer(b"not found", status=HTTPStatus.NOT_FOUND)

    def _refusal(self) -> HTTPStatus | None:
        if not (token := self.server.token):
            # Any site can point its own name at this machine, but cannot change the header.
            host = re.sub(r":\d+$", "", self.headers.get("Host", "")).strip("[]")
            return None if _is_loopback(host) else HTTPStatus.FORBIDDEN
        scheme, _, given = self.headers.get("Authorization", "").encode().partition(b" ")
        if scheme.lower() == b"basic":
            given = base64.b64decode(given).partition(b":")[2]
        return None if hmac.compare_digest(given, token.encode()) else HTTPStatus.UNAUTHORIZED

    def _answer(
        self, body: bytes, kind: str = "text/plain", status: HTTPStatus = HTTPStatus.OK
    ) -> None:
        self.send_response(status)
        headers = {"Content-Type": kind, "Content-Length": str(len(body)), **HEADERS}
        if status == HTTPStatus.UNAUTHORIZED:
            headers["WWW-Authenticate"] = 'Basic realm="facereel"'
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not logged."""
