"""The decorator for kernels that numba compiles."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Kernel = TypeVar("_Kernel", bound=Callable[..., Any])


def compiled(kernel: _Kernel) -> _Kernel:
    """Compile at the first call, and keep the result on disk for later processes."""
    try:
        return cast(_Kernel, numba.njit(kernel, cache=True, error_model="numpy"))
    except RuntimeError:
        # No folder is writable, so each process compiles for itself.
        return cast(_Kernel, numba.njit(kernel, error_model="numpy"))
