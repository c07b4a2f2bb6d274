"""Servers on loopback, and a plain client for them."""

import http.client
import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlencode

_EMPTY_APP = """
import sys, fastapi, uvicorn
app = fastapi.FastAPI()
@app.get("/api/prob")
async def empty():
    return {}
uvicorn.run(app, port=int(sys.argv[-1]), log_level="warning", access_log=False)
"""
EMPTY_SERVER = [sys.executable, "-c", _EMPTY_APP]


@contextmanager
def serving(*start: Any) -> Iterator[int]:
    """Run a server on a free loopback port. Its command must take `--port`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen(
        [*map(str, start), "--port", str(port)], stderr=subprocess.DEVNULL
    ) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield port
        finally:
            server.terminate()


class Client(http.client.HTTPConnection):
    """Close it after a pause, because the server drops idle connections."""

    def __init__(self, port: int) -> None:
        super().__init__("127.0.0.1", port)

    def get(self, route: str, **parameters: object) -> bytes:
        self.request("GET", f"/api/{route}?{urlencode(parameters, doseq=True)}")
        return self._answer()

    def post(self, route: str, **body: object) -> bytes:
        data = json.dumps(body, ensure_ascii=False).encode()
        self.request("POST", f"/api/{route}", data, {"Content-Type": "application/json"})
        return self._answer()

    def _answer(self) -> bytes:
        response = self.getresponse()
        if response.status != 200:
            raise RuntimeError(response.read())
        return response.read()
