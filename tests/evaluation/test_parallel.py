"""Workers of any kind and number give the same bits, and can be interrupted."""

import _thread
import itertools
import signal
import threading

import numpy as np
import pytest
from distributed import Client, LocalCluster
from joblib import parallel_config
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_condimp._conditioning import matched
from sklearn_condimp._conditioning.matched import MatchedPlan
from sklearn_condimp._evaluation import per_tree
from sklearn_condimp._inference import tester
from sklearn_condimp._runtime import parallel
from sklearn_condimp._runtime.parallel import _THREADED_ROWS

from ..cases import assert_same_result, importance

pytestmark = pytest.mark.filterwarnings("ignore:The grid is too fine")


@pytest.fixture
def as_shipped(monkeypatch):
    """Undo the suite's setting that gives even small tables to threads."""
    monkeypatch.setattr(parallel, "_THREADED_ROWS", _THREADED_ROWS)


def make_steps(n_rows=1000):
    """x3 steps at nested thresholds of the other columns, and y adds up all four."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 4))
    steps = np.where(X[:, 0] > 0, np.where(X[:, 1] > 0, 3, -1), 2 * (X[:, 2] > 0.5))
    X[:, 3] = steps + 0.3 * X[:, 3]
    return X, X.sum(axis=1) + 0.5 * rng.normal(size=n_rows)


@pytest.fixture(scope="module")
def calls():
    """Calls that between them take every route to a worker, and their results."""
    X, y = make_steps()
    forest = RandomForestRegressor(17, max_depth=6, max_features=1, random_state=0)
    forest.fit(X, y)
    cases = [
        (forest, {}),
        (forest, {"conditioning_estimator": LinearRegression()}),
        (forest, {"conditioning": "permimp", "strata": np.arange(1000) % 2}),
        (
            forest,
            {
                "aggregate": "forest",
                "n_repeats": 1,
                "sample_weight": np.arange(1000) % 3,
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


def test_the_call_with_a_line_cuts_a_grid_in_its_trees(calls, monkeypatch):
    n_cells, build = [], MatchedPlan.grid

    def counting(plan, space, X, trees, pool, seed):
        grid, counts = build(plan, space, X, trees, pool, seed)
        n_cells.append(len(set(grid.cells(3, len(pool)))))
        return grid, counts

    monkeypatch.setattr(MatchedPlan, "grid", counting)
    arguments, options, _ = calls[1]
    importance(*arguments, **options)
    assert len(n_cells) == 17
    assert np.median(n_cells) > 1


@pytest.mark.slow
@pytest.mark.parametrize("n_jobs", [2, 3, -1])
def test_threads(calls, n_jobs):
    assert_same_results(calls, n_jobs)


def test_processes_with_read_only_shared_memory(calls, as_shipped):
    with parallel_config(backend="loky", max_nbytes=0):
        assert_same_results(calls, 2)


# From Python 3.12, a fork warns of the threads that earlier tests have left.
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_the_multiprocessing_backend(calls, as_shipped):
    with parallel_config(backend="multiprocessing"):
        assert_same_results(calls, 2)


@pytest.mark.parametrize("step", [(matched, "match"), (tester, "independence_test")])
@pytest.mark.parametrize(("threaded_rows", "is_threaded"), [(0, True), (2000, False)])
def test_threads_condition_and_test_unless_the_table_is_small(
    calls, monkeypatch, step, threaded_rows, is_threaded
):
    threads, run = set(), getattr(*step)

    def noting(*arguments):
        threads.add(threading.current_thread())
        return run(*arguments)

    monkeypatch.setattr(*step, noting)
    monkeypatch.setattr(parallel, "_THREADED_ROWS", threaded_rows)
    importance(*calls[0][0], n_jobs=2)
    assert (threads != {threading.current_thread()}) == is_threaded


def test_the_callers_blas_threads_are_restored(calls):
    with threadpool_limits(2, user_api="blas"):
        before = threadpool_info()
        importance(*calls[0][0], n_jobs=2)
        assert threadpool_info() == before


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


@pytest.mark.slow
def test_dask_gives_the_same_and_conditions_and_tests_on_its_workers(
    calls, dask_client, monkeypatch, as_shipped
):
    # The workers are other processes, which import the module afresh.
    monkeypatch.setattr(matched, "match", lambda *_: pytest.fail("fitted here"))
    monkeypatch.setattr(tester, "independence_test", lambda *_: pytest.fail("tested"))
    with parallel_config(backend="dask"):
        assert_same_results(calls, -1)


def test_dask_is_sent_what_the_tests_share_once(calls, dask_client, monkeypatch):
    sent, counts = [], []

    def note(job):
        sent.append(job)
        return vars(job)

    monkeypatch.setattr(tester.Tester, "__getstate__", note, raising=False)
    for n_tasks in 1, 4:
        sent.clear()
        monkeypatch.setattr(parallel, "_MAX_TASKS", n_tasks)
        with parallel_config(backend="dask"):
            importance(*calls[0][0], n_jobs=-1)
        counts.append(len(sent))
    assert 0 < counts[0] == counts[1]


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

    monkeypatch.setattr(per_tree.TreePass, "__getstate__", note, raising=False)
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
    # A job that a shell put in the background ignores the signal.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            importance(*regression, n_jobs=n_jobs)
        assert next(started) <= n_jobs
    finally:
        handled.set()
        signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("n_trees", [1, 7, 500])
@pytest.mark.parametrize("n_repeats", [1, 5, 3000])
@pytest.mark.parametrize("work", [1, 800, 240_000])
def test_no_chunk_exceeds_the_work_that_ctrl_c_may_wait_for(n_trees, n_repeats, work):
    done = np.zeros((n_trees, n_repeats), dtype=int)
    for trees, repeats in per_tree._chunks(n_trees, n_repeats, work):
        own = done[trees, repeats.start : repeats.stop]
        assert 0 < own.size * work <= per_tree._CHUNK_WORK
        own += 1
    assert (done == 1).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"conditioning": "permimp"},
        {"oob": False, "sample_weight": 1 + np.arange(1000) % 3},
        {"scoring": "neg_mean_absolute_error"},
    ],
    ids=lambda options: "-".join(options),
)
@pytest.mark.filterwarnings("ignore::sklearn_condimp.ImportanceWarning")
def test_splitting_the_repeats_over_chunks_changes_nothing(calls, monkeypatch, options):
    arguments, sizes, run_chunk = calls[0][0], [], per_tree._run_chunk
    whole = importance(*arguments, n_repeats=5, **options)

    def counting(job, trees, seeds, repeats):
        sizes.append(len(trees) * len(repeats))
        return run_chunk(job, trees, seeds, repeats)

    monkeypatch.setattr(per_tree, "_run_chunk", counting)
    monkeypatch.setattr(per_tree, "_CHUNK_WORK", 2 * arguments[1].size)
    assert_same_result(importance(*arguments, n_repeats=5, **options), whole, rtol=1e-6)
    assert sizes == [2, 2, 1] * 17
