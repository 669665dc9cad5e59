"""Decorators for code that numba compiles, and the cache that spares users the wait.

Numba's own cache notices a change only in a kernel's own file, refuses a folder that it cannot
write to, and after a failed write can name an old file in its new index. Ours has no index: a
kernel's file is named for all that went into it, and one that is missing or damaged is a miss.
"""

import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from hashlib import sha256
from inspect import getfile
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite
import numba
from numba.core import caching, compiler, serialize
from numba.extending import register_jitable
from numba.misc.appdirs import user_cache_dir

from learnstream.models.arrays import Floats, logit, sigmoid
from learnstream.whole_files import write_whole

_ARITHMETIC = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_DIGEST_LENGTH = 24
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
    dispatcher._cache = _Cache(kernel, options)
    return cast(_Function, dispatcher)


class _Cache(caching.NullCache):
    """A kernel's files, `NAME-SOURCES-VARIANT.kernel`. Each is a checksum, then the kernel."""

    def __init__(self, kernel: Any, options: dict[str, Any]) -> None:
        self._kernel, self._options = kernel, options
        self._name = f"{kernel.__module__}.{kernel.__name__.strip('<>')}"
        # Read at import, since the files may be replaced while this process runs.
        self._sources = _digest(_package_digest(_reach(kernel)), Path(getfile(kernel)).read_bytes())

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        for path in self._paths(signature, context.codegen()):
            with suppress(OSError):
                stored = path.read_bytes()
                checksum, body = stored[:_DIGEST_LENGTH], stored[_DIGEST_LENGTH:]
                if checksum == _digest(body).encode():
                    kept_for, parts = pickle.loads(body)
                    if kept_for == signature:  # Two classes can have the same name.
                        return compiler.CompileResult._rebuild(context, *parts)  # type: ignore[no-untyped-call]
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # It holds addresses in this process.
            return
        body = serialize.dumps((signature, result._reduce()))  # type: ignore[no-untyped-call]
        for path in self._paths(signature, result.codegen):
            # A read-only or full disk only means that the next process compiles too.
            with suppress(OSError):
                write_whole(path, _digest(body).encode() + body)
                for other in path.parent.glob(f"{self._name}-*.kernel"):
                    if self._sources not in other.name:
                        other.unlink(missing_ok=True)
                return

    def _paths(self, signature: Any, codegen: Any) -> Iterator[Path]:
        """Where the kernel may be kept, best first."""
        kernel = self._kernel
        enclosed = [cell.cell_contents for cell in kernel.__closure__ or ()]
        variant = _digest(
            (kernel.__code__.co_firstlineno, self._options, signature),
            serialize.dumps(enclosed),  # type: ignore[no-untyped-call]
            (sys.version, numba.__version__, llvmlite.__version__, codegen.magic_tuple()),
        )
        name = f"{self._name}-{self._sources}-{variant}.kernel"
        if given := numba.config.CACHE_DIR:  # type: ignore[attr-defined]
            yield Path(given, name)
        yield Path(getfile(kernel)).parent / "__pycache__" / name
        yield Path(user_cache_dir("learnstream", False), name)  # type: ignore[no-untyped-call]


def _reach(kernel: Any) -> tuple[str, ...]:
    """The folders from which a kernel can take formulas and constants, by the import layers."""
    return ("models", "schemas") if kernel.__module__.startswith("learnstream.models.") else (".",)


@cache
def _package_digest(folders: tuple[str, ...]) -> str:
    package = sys.modules["learnstream"].__path__
    roots = [Path(root, folder) for root in package for folder in folders]
    return _digest(*(path.read_bytes() for root in roots for path in sorted(root.rglob("*.py"))))


def _digest(*parts: object) -> str:
    joined = b"\0".join(part if isinstance(part, bytes) else str(part).encode() for part in parts)
    return sha256(joined).hexdigest()[:_DIGEST_LENGTH]
