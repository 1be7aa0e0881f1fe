"""joblib, as the library uses it."""

from collections.abc import Iterable
from typing import Any

from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel


def in_order(calls: Iterable[Any], n_jobs: int | None) -> Iterable[Any]:
    """The results of `delayed` calls, each as soon as the backend can hand it over."""
    # The multiprocessing backend refuses to be a generator.
    is_lazy = get_active_backend(prefer="threads")[0].supports_return_generator
    return_as = "generator" if is_lazy else "list"
    return Parallel(n_jobs, prefer="threads", return_as=return_as, batch_size=1)(calls)
