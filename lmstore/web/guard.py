"""Refuse requests for another host or with too large a body, before the app sees them."""

import functools
import ipaddress
from collections.abc import Collection

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lmstore.web.shapes import MAX_BODY_BYTES


class Guard:
    """Checking the Host header stops a web page from reaching the API under its own domain name."""

    def __init__(self, app: ASGIApp, allowed_hosts: Collection[str]) -> None:
        self._app = app
        self._allowed = frozenset({"localhost", *map(str.lower, allowed_hosts)})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http":
            if not _is_allowed(dict(scope["headers"]).get(b"host", b""), self._allowed):
                app = _refusal(400, "This Host is not allowed. Start the server with --allow-host.")
            elif scope["method"] == "POST":
                if (body := await _read_body(receive)) is None:
                    app = _refusal(413, f"The body is past the limit of {MAX_BODY_BYTES:,} bytes.")
                else:
                    receive = _replaying(body, receive)
        await app(scope, receive, send)


def _refusal(status: int, detail: str) -> JSONResponse:
    return JSONResponse({"detail": detail}, status)


@functools.lru_cache(maxsize=64)
def _is_allowed(header: bytes, allowed: frozenset[str]) -> bool:
    host = header.decode("latin-1").lower()
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    try:
        ipaddress.ip_address(name)  # an address is nobody's domain
    except ValueError:
        return name in allowed or "*" in allowed
    return True


async def _read_body(receive: Receive) -> bytes | None:
    body = bytearray()
    while len(body) <= MAX_BODY_BYTES:
        message = await receive()
        body += message.get("body", b"")
        if not message.get("more_body"):
            break
    return bytes(body) if len(body) <= MAX_BODY_BYTES else None


def _replaying(body: bytes, receive: Receive) -> Receive:
    waiting: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return waiting.pop() if waiting else await receive()

    return replay
