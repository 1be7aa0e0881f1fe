"""Work in threads: joblib, the limit on BLAS, progress and lock-free caching."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, Generic, TypeVar

from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController

# Enough to share out features that differ tenfold in cost. Each takes 0.2 ms to send.
_MAX_TASKS = 16
_THREADED_ROWS = 1000  # on real tables with fewer, a second thread slows the call

T = TypeVar("T")


def deal(items: Sequence[Any]) -> list[list[Any]]:
    """Split the items into tasks, in order, whatever the number of workers."""
    size = max(1, -(-len(items) // _MAX_TASKS))
    return [list(items[start : start + size]) for start in range(0, len(items), size)]


def workers_for(n_jobs: int | None, n_rows: int) -> int | None:
    """Allow one thread for few rows, as more would only wait for Python's lock."""
    backend, _ = get_active_backend(prefer="threads")
    # Backends of processes lack the attribute.
    is_threaded = getattr(backend, "uses_threads", False)
    return 1 if is_threaded and n_rows < _THREADED_ROWS else n_jobs


def in_order(calls: Iterable[Any], n_jobs: int | None) -> Iterable[Any]:
    """Yield the results of `delayed` calls, as soon as the backend hands them over."""
    # The multiprocessing backend refuses to be a generator.
    is_lazy = get_active_backend(prefer="threads")[0].supports_return_generator
    return_as = "generator" if is_lazy else "list"
    return Parallel(n_jobs, prefer="threads", return_as=return_as, batch_size=1)(calls)


def in_threads(function: Callable, items: Sequence[Any], n_jobs: int | None) -> list:
    """Map over items that would take longer to send to a process than to use."""
    parallel = Parallel(n_jobs, require="sharedmem")
    return parallel(delayed(function)(item) for item in items)


_controller = cache(ThreadpoolController)


_lock, _limit, _n_inside = threading.Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread, so that rounding does not depend on their number.

    Small products gain nothing from more. The limit holds for the whole process, so the
    last thread to leave lifts it.
    """
    global _n_inside
    with _lock:
        if not _n_inside:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _n_inside += 1
    try:
        yield
    finally:
        with _lock:
            _n_inside -= 1
            if not _n_inside:
                _limit.close()


class Progress:
    """Prints the share of `total` that is done and the time left, if `verbose`."""

    def __init__(self, total: float, verbose: int) -> None:
        self._total, self._verbose, self._done = total, verbose, 0.0
        self._start = time.monotonic()
        self._shown = -float("inf")

    def advance(self, amount: float) -> None:
        self._done += amount
        share, now = self._done / self._total, time.monotonic()
        finished = share > 1 - 1e-9
        if self._verbose and (finished or now - self._shown > 0.5):
            elapsed, self._shown = now - self._start, now
            print(
                f"\r[importance] {share:4.0%} done, {elapsed:.0f} s elapsed, "
                f"{abs(elapsed / share - elapsed):.0f} s left  ",
                end="\n" if finished else "",
                file=sys.stderr,
                flush=True,
            )


class lazy(Generic[T]):
    """`functools.cached_property` without its lock.

    In Python 3.11 all instances share that lock, so threads would take turns.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self.compute.__name__, self.compute(instance))
