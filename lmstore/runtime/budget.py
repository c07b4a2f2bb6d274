"""How much memory a job may use, and how it shares that out."""

import re
from dataclasses import dataclass
from pathlib import Path

import psutil

from lmstore.errors import UsageError
from lmstore.runtime.threads import available_threads

_MIB, _GIB = 2**20, 2**30
MINIMUM_MEMORY = 512 * _MIB
_DEFAULT_SHARE = 0.25
_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*([kmgt])(?:i?b)?", re.IGNORECASE)
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class Budget:
    memory: int

    @classmethod
    def of(cls, memory: int | str | None = None) -> "Budget":
        """Read a number of bytes or a size such as `4GB`. The default is a share of the machine."""
        if memory is None:
            return cls(max(int(allowed_memory() * _DEFAULT_SHARE), MINIMUM_MEMORY))
        size = memory if isinstance(memory, int) else _parse_size(memory)
        if size < MINIMUM_MEMORY:
            raise UsageError(f"A memory budget of {memory} is too small. Give at least 512MB.")
        return cls(size)

    @property
    def threads(self) -> int:
        return min(available_threads(), max(self.memory // (512 * _MIB), 1))

    @property
    def duckdb_bytes(self) -> int:
        """Tables are written and read in order, so more would only cache what is never read again."""
        return max(self.memory // 32, 96 * _MIB * self.threads, 192 * _MIB)

    @property
    def array_bytes(self) -> int:
        """What is left for whole arrays after the libraries, DuckDB and the blocks in flight."""
        return max(self.memory - _GIB, 0) * 2 // 3

    @property
    def resident_bytes(self) -> int:
        """Above this, the pages of mapped files are released."""
        return self.memory * 3 // 4


def _parse_size(text: str) -> int:
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise UsageError(f"{text!r} is not a memory size. Write a number and a unit, as in 4GB.")
    return int(float(match[1]) * (1 << 10 * ("kmgt".index(match[2].lower()) + 1)))


def allowed_memory() -> int:
    limits = [Path(path).read_text().strip() for path in _CONTAINER_LIMITS if Path(path).exists()]
    return min([psutil.virtual_memory().total, *(int(x) for x in limits if x.isdigit())])
