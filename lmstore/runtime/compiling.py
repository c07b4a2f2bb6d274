"""Kernels: loops over arrays, interpreted for small work and compiled by Numba for the rest.

Loading Numba takes a third of a second, so a process interprets its kernels until it has given them
`INTERPRETED_ELEMENTS` in all. A kernel must mean the same both ways: widen array elements with
`np.int64` before arithmetic that could overflow them. `LMSTORE_JIT=always` or `never` forces one way.
"""

import copy
import functools
import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

INTERPRETED_ELEMENTS = 50_000

_unregistered_helpers: list[Callable[..., Any]] = []
_lock = threading.Lock()
_elements = 0


def helper(function: F) -> F:
    """Mark a plain function that kernels call. It is inlined into each."""
    _unregistered_helpers.append(function)
    return function


def at(position: Any) -> Any:
    """A position that is not negative. Compiled, it is unsigned, so that indexing checks nothing."""
    assert position >= 0
    return position


def prefetch(array: Any, position: Any) -> None:
    """Start loading `array[position]` into the CPU's cache. The position may be out of range."""


def _is_compiled(elements: int) -> bool:
    global _elements  # noqa: PLW0603
    _elements += elements
    mode = os.environ.get("LMSTORE_JIT")
    return mode != "never" if mode else _elements > INTERPRETED_ELEMENTS


class Kernel(Generic[P, R]):
    """The length of its first argument is the number of elements that a call is given."""

    def __init__(self, function: Callable[P, R], allocates: bool = True) -> None:
        self._function, self._allocates = function, allocates
        self._loaded_types: set[tuple[Any, ...]] = set()

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if not _is_compiled(len(args[0])):  # type: ignore[arg-type]
            with np.errstate(over="ignore"):
                return self._function(*args, **kwargs)
        types = tuple([(a.dtype, a.flags.num) if type(a) is np.ndarray else type(a) for a in args])
        if types not in self._loaded_types:
            self.specialized(*args)
            self._loaded_types.add(types)
        return self._dispatcher(*args)  # type: ignore[no-any-return]

    def specialized(self, *example: Any) -> Callable[..., R]:
        """The machine code for arguments of just these types. Calling it checks nothing."""
        if os.environ.get("LMSTORE_JIT") == "never":
            return self
        # On the main thread, Ctrl-C could land in one of LLVM's callbacks, which discard errors.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(self._compile, example).result()

    def _compile(self, example: tuple[Any, ...]) -> Callable[..., R]:
        import numba

        with _lock:
            _register_primitives()
            while _unregistered_helpers:
                register = numba.extending.register_jitable(forceinline=True, error_model="numpy")
                register(_unregistered_helpers.pop())
            return self._dispatcher.compile(tuple(map(numba.typeof, example)))  # type: ignore[no-any-return]

    @functools.cached_property
    def _dispatcher(self) -> Any:
        import numba

        # Numba names a cache file after its function, and watches only the function's own source.
        made_from = [Path(__file__).read_bytes(), *_ingredients(self._function)]
        self._function.__qualname__ += "_" + hashlib.sha256(b"".join(made_from)).hexdigest()[:16]
        options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": self._allocates}
        try:
            dispatcher = numba.njit(cache=True, **options)(self._function)
        except RuntimeError:  # no writable folder for the cache
            return numba.njit(**options)(self._function)
        with suppress(AttributeError, ImportError):  # a Numba with other internals is only slower
            _load_without_compiler(dispatcher._cache)  # noqa: SLF001
        return dispatcher


def _load_without_compiler(cache: Any) -> None:
    """Before it reads its cache, Numba would set up its whole compiler and import SciPy.

    That takes a third of a second, and cached code needs only the memory manager.
    """
    from numba.core.runtime import rtsys

    load, initialize = cache.load_overload, rtsys.initialize

    def load_overload(signature: Any, context: Any) -> Any:
        initialize(context)
        unrefreshed = copy.copy(context)
        unrefreshed.refresh = lambda: None
        return load(signature, unrefreshed)

    cache.load_overload = load_overload


def _ingredients(value: Any, namespace: dict[str, Any] | None = None) -> Iterator[bytes]:
    """A function's code, and every helper and constant that it reaches from any file."""
    if isinstance(value, FunctionType):
        # The fields of a named tuple are compiled into positions.
        fields = [getattr(kind, "_fields", None) for kind in value.__annotations__.values()]
        yield repr((value.__defaults__, fields)).encode()
        yield from _ingredients(value.__code__, value.__globals__)
    elif isinstance(value, CodeType) and namespace:
        yield value.co_code + repr(value.co_names).encode()
        named = [namespace[name] for name in value.co_names if name in namespace]
        own = [m for m in named if isinstance(m, ModuleType) and m.__name__.startswith("lmstore")]
        named += [vars(m)[name] for m in own for name in value.co_names if name in vars(m)]
        for part in (*value.co_consts, *named):
            yield from _ingredients(part, namespace)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}".encode() + value.tobytes()
    else:
        yield repr(value.__name__ if isinstance(value, ModuleType) else value).encode()


kernel = Kernel


def kernel_without_allocation(function: Callable[P, R]) -> Kernel[P, R]:
    """Neither it nor its helpers count references, which is slow if they pass many arrays around."""
    return Kernel(function, allocates=False)


@functools.cache
def _register_primitives() -> None:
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

    extending.overload(at, jit_options={"forceinline": True})(
        lambda position: lambda position: np.uint64(position)  # noqa: PLW0108 (Numba needs a function)
    )
    extending.type_callable(prefetch)(lambda context: lambda array, position: types.void)
    extending.lower_builtin(prefetch, types.Array, types.Integer)(generate)
