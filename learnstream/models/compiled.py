"""Decorators for code that numba compiles, and the cache that spares users the wait.

Numba's own cache is replaced for two reasons. It notices a change only in a kernel's own file, so
after an upgrade it could run old formulas or constants from another. And it refuses a folder that
it cannot write to, even one that was filled when the image was built.
"""

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from inspect import getfile
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching
from numba.extending import register_jitable

from learnstream.models.arrays import Floats, logit, sigmoid

_ARITHMETIC = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_IMPORT = re.compile(r"^from (learnstream\.[\w.]+) import (\([^)]*|.*)", re.MULTILINE)
_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(kernel: _Function) -> _Function:
    """A kernel: compiled at its first call, and kept on disk for later processes."""
    return _kept(kernel, error_model="numpy")


def in_place(kernel: _Function) -> _Function:
    """A kernel that makes no arrays, and writes into its arguments. A call costs half as much."""
    return _kept(kernel, **_ARITHMETIC, fastmath={"contract"})


def formula(function: _Function) -> _Function:
    """A function that is compiled into the kernels that call it, and stays plain Python too."""
    return register_jitable(error_model="numpy", no_cfunc_wrapper=True)(function)


def arithmetic(function: _Function) -> _Function:
    """A `formula` that makes no arrays, and is faster for not counting references to any."""
    return register_jitable(**_ARITHMETIC, fastmath={"contract"})(function)


# Their own module cannot import this one.
arithmetic(sigmoid)
arithmetic(logit)


@register_jitable(**_ARITHMETIC, fastmath={"contract", "reassoc"})
def dot(first: Floats, second: Floats) -> float:
    """The dot product, summed in vector registers. A call into BLAS would cost more than it."""
    total = first.dtype.type(0)
    for place in range(len(first)):
        total += first[place] * second[place]
    return float(total)


def _kept(kernel: _Function, **options: Any) -> _Function:
    dispatcher = numba.njit(kernel, **options)
    dispatcher._cache = _Cache(kernel)
    return cast(_Function, dispatcher)


@cache
def _source_digest(name: str) -> str:
    """Of a module, and of all of ours that it imports, directly or through others."""
    found, waiting = set[str](), {name}
    while waiting:
        found |= waiting
        waiting = {other for one in waiting for other in _imports(one)} - found
    return sha256("".join(map(_source, sorted(found))).encode()).hexdigest()


@cache
def _imports(name: str) -> set[str]:
    """Read from the text, since a constant does not say where it came from."""
    names = set[str]()
    for home, taken in _IMPORT.findall(_source(name)):
        names |= {home, *(f"{home}.{one}" for one in re.findall(r"\w+", taken))}
    return names & sys.modules.keys()


@cache
def _source(name: str) -> str:
    return Path(getfile(sys.modules[name])).read_text("utf-8")


class _Given(caching.UserProvidedCacheLocator):
    """`NUMBA_CACHE_DIR`, which need not be writable."""

    def ensure_cache_path(self) -> None:
        with suppress(OSError):
            super().ensure_cache_path()  # type: ignore[no-untyped-call]


class _ReadOnly(caching.InTreeCacheLocator):
    def ensure_cache_path(self) -> None:
        pass


class _Storage(caching.CompileResultCacheImpl):
    _locator_classes = [  # noqa: RUF012
        _Given,
        caching.InTreeCacheLocator,
        caching.UserWideCacheLocator,
        _ReadOnly,
    ]


class _Cache(caching.FunctionCache):
    _impl_class = _Storage

    def __init__(self, kernel: Callable[..., Any]) -> None:
        super().__init__(kernel)  # type: ignore[no-untyped-call]
        # An old index may name a class that is gone. As another version, it is not unpickled.
        self._cache_file._version += _source_digest(kernel.__module__)
        # Some versions of numba stamp it with the file's time, which an image does not keep.
        self._cache_file._source_stamp = None

    def save_overload(self, signature: object, result: object) -> None:
        # A read-only or full disk only means that the next process compiles too.
        with suppress(OSError):
            super().save_overload(signature, result)  # type: ignore[no-untyped-call]
