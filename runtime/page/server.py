"""The page's server. It is one more client of the control socket, and passes on only what cannot run code.

It listens on loopback. A request must name a loopback `Host`, so that no other site's name can be
pointed at it, and may not come from another `Origin`. A proxy's address, if given, is accepted too.
All but the page's own files need the token.
"""

import contextlib
import json
import re
import secrets
import threading
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urlsplit

from tickfence.errors import ConfigError, TickfenceError
from ..control import client
from ..control.listener import LONGEST_REQUEST_BYTES
from ..pictures import looks

_COMMANDS = ("status", "picture", "history", "ending", "set", "pause", "resume", "step", "pace", "restart")
_STATUS_LIMIT_S = 3.0
_PORTS = {"http": 80, "https": 443}
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")  # any port, for an SSH tunnel
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class _Refusal(Exception):
    """An HTTP status, and the sentence to send with it."""


class _Proxy(NamedTuple):
    """Where a proxy serves the page, as a browser spells that."""

    origin: str = ""
    host: str = ""
    path: str = "/"

    @classmethod
    def at(cls, url: Any, port: int) -> "_Proxy":
        with contextlib.suppress(ValueError, AttributeError):
            parts = urlsplit(url.replace("{port}", str(port)))
            if (
                parts.scheme in _PORTS
                and parts.hostname
                and parts.port != 0
                and not (parts.query or parts.fragment or parts.username)
            ):
                host = parts.netloc.lower().removesuffix(f":{_PORTS[parts.scheme]}")
                return cls(f"{parts.scheme}://{host}", host, parts.path.rstrip("/") + "/")
        raise ConfigError(f"url={url!r} must be a whole address, such as https://hub.example/user/me/proxy/{{port}}/.")


class _Server(ThreadingHTTPServer):
    proxy = _Proxy()

    def __init__(self, name: str, port: int) -> None:
        self.world, self.token = name, secrets.token_urlsafe(18)
        page = Path(__file__).with_name("static")
        self.files = {f"/{file.relative_to(page)}": file.read_bytes() for file in page.rglob("*") if file.is_file()}
        self.files["/looks.js"] = looks.as_script().encode()
        super().__init__(("127.0.0.1", port), _Handler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Log nothing: a browser that goes away is no news."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version, timeout, disable_nagle_algorithm = "HTTP/1.1", 10, True

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _send(self, status: HTTPStatus, kind: str, body: bytes) -> None:
        self.send_response(status)
        for header, value in {"Content-Type": kind, "Content-Length": str(len(body)), **_HEADERS}.items():
            self.send_header(header, value)
        if status != HTTPStatus.OK:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def handle_one_request(self) -> None:
        try:
            super().handle_one_request()
        except _Refusal as refusal:
            self._send(refusal.args[0], "text/plain; charset=utf-8", f"{refusal.args[1]}\n".encode())

    def _check_sender(self) -> None:
        host, proxy = self.headers.get("Host", "").lower(), self.server.proxy
        origins = [f"http://{host}"] * bool(_LOOPBACK.fullmatch(host))
        origins += [proxy.origin] * bool(proxy.host and (origins or host == proxy.host))
        if not origins or self.headers.get("Origin", origins[0]) not in origins:
            raise _Refusal(HTTPStatus.FORBIDDEN, "Only the page itself may ask. Open the address that was printed.")

    def _check_token(self) -> None:
        token = parse_qs(self.path.partition("?")[2]).get("token", [""])[0]
        if not token:
            raise _Refusal(HTTPStatus.FORBIDDEN, "The token is missing. Open the whole address that was printed.")
        if not secrets.compare_digest(token.encode(errors="replace"), self.server.token.encode()):
            raise _Refusal(HTTPStatus.FORBIDDEN, "The token is wrong. Open the whole address that was printed.")

    def _fields(self) -> dict[str, Any]:
        with contextlib.suppress(ValueError, RecursionError):
            if not 0 <= (length := int(self.headers.get("Content-Length", 0))) < LONGEST_REQUEST_BYTES // 2:
                raise _Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "The request is too long.")
            if isinstance(fields := json.loads(self.rfile.read(length) or b"{}"), dict):
                return fields
        raise _Refusal(HTTPStatus.BAD_REQUEST, "The request is not a JSON object.")

    @property
    def _asked(self) -> str:
        """The path, without a proxy's own, which some proxies leave in."""
        path, prefix = self.path.partition("?")[0], self.server.proxy.path
        return "/" + path.removeprefix(prefix) if path.startswith(prefix) else path

    def do_GET(self) -> None:
        self._check_sender()
        path = "/index.html" if self._asked == "/" else self._asked
        if path not in self.server.files:
            raise _Refusal(HTTPStatus.NOT_FOUND, "There is no such page.")
        kind = _TYPES.get(path.rpartition(".")[2], "text/plain")
        self._send(HTTPStatus.OK, f"{kind}; charset=utf-8", self.server.files[path])

    def do_POST(self) -> None:
        self._check_sender()
        self._check_token()
        if (command := self._asked.removeprefix("/api/")) not in _COMMANDS:
            raise _Refusal(HTTPStatus.NOT_FOUND, f"The page can ask only for: {', '.join(_COMMANDS)}.")
        request = {**self._fields(), "command": command, "refuse_nan": True}
        try:
            reply = client.exchange(self.server.world, request, _STATUS_LIMIT_S if command == "status" else None)
        except TickfenceError as error:
            causes = {"ended": isinstance(error, client.NoWorld), "silent": isinstance(error, client.NoAnswer)}
            reply = json.dumps({"error": str(error), **causes}).encode() + b"\n"
        self._send(HTTPStatus.OK, "application/octet-stream", reply)


@contextlib.contextmanager
def serving(name: str, port: int = 0, url: str | None = None) -> Iterator[str]:
    """Serve a named world's page, and give its address: the `url` of its proxy, if it has one."""
    try:
        server = _Server(name, port)
    except OSError as error:
        raise ConfigError(f"The page cannot use port {port}: {error.strerror}. Choose another port.") from None
    with server:
        server.proxy = _Proxy() if url is None else _Proxy.at(url, server.server_port)
        threading.Thread(target=server.serve_forever, args=(0.1,), name="tickfence view", daemon=True).start()
        try:
            origin = server.proxy.origin or f"http://127.0.0.1:{server.server_port}"
            yield f"{origin}{server.proxy.path}?token={server.token}"
        finally:
            server.shutdown()
