import matplotlib as mpl
import pytest
from matplotlib import pyplot as plt
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from sklearn_condimp._runtime import parallel

from .cases import make_data

mpl.use("agg")
# Tests run small cases of its checks, and should show the numbers when they fail.
pytest.register_assert_rewrite("calibration")


@pytest.fixture(autouse=True)
def threads_on_small_tables(monkeypatch):
    """Or `n_jobs` would go untested."""
    monkeypatch.setattr(parallel, "_THREADED_ROWS", 0)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def regression():
    """A fitted forest with its X and y. Tests must change none of them."""
    X, y = make_data()
    return RandomForestRegressor(12, max_features=2, random_state=0).fit(X, y), X, y


@pytest.fixture(scope="session")
def classification():
    X, y = make_data(n_classes=2)
    return RandomForestClassifier(12, random_state=0).fit(X, y), X, y
