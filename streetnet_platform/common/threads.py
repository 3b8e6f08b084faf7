"""Work on every core, with BLAS's own threads out of its way."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


@cache
def _controller() -> Any:
    """Finding the libraries takes milliseconds, which is too long to repeat in a loop."""
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    """Idle BLAS threads spin, and so starve our own threads and another library's BLAS."""
    limit: AbstractContextManager[object] = _controller().limit(limits=1, user_api="blas")
    return limit


def on_all_cores[T, U](work: Callable[[T], U], items: Iterable[T]) -> list[U]:
    """For work that lets go of the interpreter's lock."""
    if len(listed := list(items)) < 2:
        return list(map(work, listed))
    with one_blas_thread(), ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(work, listed))
