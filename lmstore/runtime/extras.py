"""Optional dependencies."""

import importlib
from typing import Any

from lmstore.errors import LmstoreError


def require(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise LmstoreError(
            f"This needs {error.name}, which comes with the extra {extra!r}. In lmstore's folder, "
            f'run: pip install ".[{extra}]"'
        ) from None
