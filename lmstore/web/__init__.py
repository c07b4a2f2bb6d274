"""A read-only HTTP API and a web explorer. They need the extra `serve`."""

from lmstore.runtime.extras import require

require("fastapi", "serve")

from lmstore.web.app import create_app  # noqa: E402

__all__ = ["create_app"]
