"""Workers of any kind and number give the same bits, and can be interrupted."""

import _thread
import itertools
import threading

import numpy as np
import pytest
from distributed import Client, LocalCluster
from joblib import parallel_config
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression

from sklearn_condimp._evaluation import per_tree

from ..cases import assert_same_result, importance, make_data


@pytest.fixture(scope="module")
def calls():
    """Calls that between them take every route to a worker, and their results."""
    X, y = make_data(400)
    X[:, 3] = X[:, 0] * X[:, 2] + 0.2 * X[:, 3]  # gives the matched rule a grid to cut
    forest = RandomForestRegressor(17, max_depth=4, random_state=0).fit(X, y)
    cases = [
        (forest, {}),
        (forest, {"conditioning": "permimp", "strata": np.arange(400) % 2}),
        (
            forest,
            {
                "aggregate": "forest",
                "n_repeats": 1,
                "sample_weight": np.arange(400) % 3,
            },
        ),
        (LinearRegression().fit(X, y), {"oob": False, "n_repeats": 1}),
    ]
    return [
        ((model, X, y), options, importance(model, X, y, **options))
        for model, options in cases
    ]


def assert_same_results(calls, n_jobs):
    for arguments, options, expected in calls:
        assert_same_result(importance(*arguments, n_jobs=n_jobs, **options), expected)


@pytest.mark.parametrize("n_jobs", [2, 3, -1])
def test_threads(calls, n_jobs):
    assert_same_results(calls, n_jobs)


def test_processes_with_read_only_shared_memory(calls):
    with parallel_config(backend="loky", max_nbytes=0):
        assert_same_results(calls, 2)


@pytest.fixture(scope="module")
def dask_client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_dask(calls, dask_client):
    with parallel_config(backend="dask"):
        assert_same_results(calls, -1)


def test_dask_is_sent_the_table_once(calls, dask_client, monkeypatch):
    sent = []

    def note(job):
        sent.append(job)
        return vars(job)

    def count_sent(trees_per_chunk):
        sent.clear()
        monkeypatch.setattr(per_tree, "_TREES_PER_CHUNK", trees_per_chunk)
        with parallel_config(backend="dask"):
            importance(*calls[0][0], n_jobs=-1)
        return len(sent)

    monkeypatch.setattr(per_tree.Job, "__getstate__", note, raising=False)
    # 17 trees make 8 chunks, and then 17.
    assert 0 < count_sent(25) == count_sent(1) < 8


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_leaves_the_remaining_trees_undone(regression, monkeypatch, n_jobs):
    started, handled = itertools.count(), threading.Event()
    run_chunk = per_tree._run_chunk

    def interrupting(*arguments):
        if next(started) == 0:
            _thread.interrupt_main()
        if threading.current_thread() is not threading.main_thread():
            handled.wait(60)  # stands for a long chunk
        return run_chunk(*arguments)

    monkeypatch.setattr(per_tree, "_run_chunk", interrupting)
    try:
        with pytest.raises(KeyboardInterrupt):
            importance(*regression, n_jobs=n_jobs)
        assert next(started) <= n_jobs
    finally:
        handled.set()
