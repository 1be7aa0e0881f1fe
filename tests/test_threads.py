"""The warnings that a call hides are its own, whatever other threads are doing."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from sklearn.linear_model import Ridge

from sklearn_condimp._runtime.exceptions import ignoring_warnings

from .cases import importance, make_data

PATIENCE = 30  # seconds, after which a test fails and does not hang


def test_calls_that_overlap_hide_no_warning_of_others_and_restore_the_filters():
    model, (X, y) = Ridge().fit(*make_data(seed=1)), make_data()
    entered, released = [Event(), Event()], [Event(), Event()]

    def call(k):
        def scoring(model, X, y):
            # Its first call is a trial on made-up predictions.
            if not entered[k].is_set():
                warnings.warn("of the trial", UserWarning, stacklevel=1)
                entered[k].set()
                released[k].wait(PATIENCE)
            return -abs(model.predict(X) - y).mean()

        importance(model, X, y, oob=False, scoring=scoring, n_repeats=1)

    before = list(warnings.filters)
    with ThreadPoolExecutor(2) as pool:
        calls = []
        for k in range(2):
            calls.append(pool.submit(call, k))
            assert entered[k].wait(PATIENCE)
        try:
            with pytest.raises(UserWarning):  # the tests make errors of warnings
                warnings.warn("meanwhile", UserWarning, stacklevel=1)
        finally:
            for event, future in zip(released, calls, strict=True):
                event.set()
                future.result()
    assert warnings.filters == before


def test_a_filter_that_another_library_restores_hides_nothing():
    with ignoring_warnings():
        saved = list(warnings.filters)
    with warnings.catch_warnings():
        warnings.filters[:] = saved
        with pytest.raises(UserWarning):
            warnings.warn("later", UserWarning, stacklevel=1)
