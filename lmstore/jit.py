"""Numba kernels that compile only once there is enough work to pay for it.

Importing Numba and loading one cached kernel takes most of a second, so small inputs run the
very same function in the interpreter. A kernel must therefore mean the same in both: widen
array elements with `np.int64` before arithmetic that could overflow them.

`LMSTORE_JIT=always` or `never` overrides the choice.
"""

import functools
import os
import threading
import time
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

# A call on more elements than this is always compiled.
_LARGEST_INTERPRETED = 20_000
_SURELY_COMPILED = 10 * _LARGEST_INTERPRETED
# Interpreting stops when it has cost as much as loading Numba would, or then one more kernel.
_NUMBA_SECONDS, _KERNEL_SECONDS = 0.6, 0.02

_unregistered_helpers: list[Callable[..., Any]] = []
_lock = threading.Lock()


def helper(function: F) -> F:
    """Mark a plain function that kernels call. It cannot allocate arrays."""
    _unregistered_helpers.append(function)
    return function


@helper
def at(position: Any) -> Any:
    """A position that is not negative. Indexing with it skips Numba's check for that."""
    return np.uint64(position)


def prefetch(array: Any, position: Any) -> None:
    """Start loading `array[position]` into the CPU's cache. The position may be out of range."""


class Kernel(Generic[P, R]):
    """A loop over arrays. The length of its first argument measures the work of a call."""

    _numba_is_loaded = False
    _all_seconds = 0.0

    def __init__(self, function: Callable[P, R]) -> None:
        self._function = function
        self._seconds = 0.0

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if not self._should_interpret(len(args[0])):  # type: ignore[arg-type]
            return self._compiled(*args, **kwargs)  # type: ignore[no-any-return]
        started = time.perf_counter()
        with np.errstate(over="ignore"):
            result = self._function(*args, **kwargs)
        spent = time.perf_counter() - started
        self._seconds += spent
        Kernel._all_seconds += spent
        return result

    def _should_interpret(self, elements: int) -> bool:
        if mode := os.environ.get("LMSTORE_JIT"):
            return mode == "never"
        if not Kernel._numba_is_loaded:
            return elements <= _LARGEST_INTERPRETED and Kernel._all_seconds < _NUMBA_SECONDS
        is_cheap = elements <= _LARGEST_INTERPRETED // 10 and self._seconds < _KERNEL_SECONDS
        return is_cheap and "_compiled" not in vars(self)

    def specialized(self, *example: Any) -> Callable[..., R]:
        """The machine code for arguments of just these types, without the dispatcher's checks."""
        if os.environ.get("LMSTORE_JIT") == "never":
            return self
        import numba

        return self._compiled.compile(tuple(map(numba.typeof, example)))  # type: ignore[no-any-return]

    @functools.cached_property
    def _compiled(self) -> Any:
        import numba

        Kernel._numba_is_loaded = True
        with _lock:
            _register_prefetch()
            while _unregistered_helpers:
                # Without `_nrt`, each call would count references to its arrays, atomically.
                register = numba.extending.register_jitable(
                    forceinline=True, error_model="numpy", _nrt=False
                )
                register(_unregistered_helpers.pop())
        options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
        try:
            return numba.njit(cache=True, **options)(self._function)
        except RuntimeError:  # no writable folder for the cache
            return numba.njit(**options)(self._function)


def expect_work(elements: int) -> None:
    """If the work will need Numba, load it now on a thread, while the caller waits for files."""
    if not Kernel._numba_is_loaded and elements > _SURELY_COMPILED:  # noqa: SLF001
        threading.Thread(target=_nothing.specialized).start()


def kernel(function: Callable[P, R]) -> Kernel[P, R]:
    return Kernel(function)


@kernel
def _nothing() -> None:
    """Loading any kernel loads the parts of Numba that all of them need."""


@functools.cache
def _register_prefetch() -> None:
    from llvmlite import ir
    from numba import extending, types

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, args[0])
        position = context.cast(builder, args[1], signature.args[1], types.intp)
        pointer, int32 = ir.IntType(8).as_pointer(), ir.IntType(32)
        address = builder.bitcast(builder.gep(array.data, [position]), pointer)
        kind = ir.FunctionType(ir.VoidType(), [pointer, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        for_reading, keep_cached, is_data = int32(0), int32(3), int32(1)
        builder.call(function, [address, for_reading, keep_cached, is_data])
        return context.get_dummy_value()

    extending.type_callable(prefetch)(lambda context: lambda array, position: types.void)
    extending.lower_builtin(prefetch, types.Array, types.Integer)(generate)
