import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import hadamard

from sklearn_condimp import ImportanceWarning
from sklearn_condimp.linear import _subsets, relative_importance

from .reference import (
    SIGNED,
    UNSIGNED,
    R,
    draw,
    load,
    mean_over_orderings,
    r2_of_subsets,
    residuals,
)

quick = settings(derandomize=True, max_examples=25, deadline=None, database=None)


def measure(X, y, method="lmg", **options):
    return relative_importance(X, y, method=method, **options).importances_mean


def assert_close(actual, expected, atol=1e-10):
    assert_allclose(actual, expected, rtol=0, atol=atol)


@pytest.mark.parametrize("name", ["swiss", "mtcars"])
def test_matches_r(name):
    X, y = load(name)
    expected = R[name]
    for method in expected.keys() & {*UNSIGNED, *SIGNED}:
        result = relative_importance(X, y, method=method)
        assert_close(result.importances_mean, expected[method])
        assert_close(result.r2, expected["r2"])
        assert list(result.feature_names) == expected["features"]
    beta = measure(X, y, "standardized_beta")
    assert_close(beta**2, expected["betasq"])
    assert_close(beta * X.corrwith(y), expected["pratt"])


def test_matches_r_with_weights():
    X, y = load("swiss")
    result = relative_importance(X, y, sample_weight=1 + np.arange(1, 48) % 3)
    assert_close(result.importances_mean, R["swiss_weighted"]["lmg"])
    assert_close(result.r2, R["swiss_weighted"]["r2"])


def test_matches_r_with_groups():
    expected = R["swiss_grouped"]
    result = relative_importance(*load("swiss"), feature_groups=expected["groups"])
    assert_close(result.to_frame()["importance"][expected["features"]], expected["lmg"])


@quick
@given(st.lists(st.integers(0, 4), min_size=1, max_size=8), st.integers(0, 999))
def test_any_grouping_follows_the_definitions(owners, seed):
    X, y = draw(len(owners), seed=seed)
    blocks = [
        [j for j, owner in enumerate(owners) if owner == group]
        for group in dict.fromkeys(owners)
    ]
    r2, full = r2_of_subsets(X, y, blocks), frozenset(range(len(blocks)))
    expected = {
        "lmg": mean_over_orderings(r2, len(blocks)),
        "pmvd": mean_over_orderings(r2, len(blocks), proportional=True),
        "first": [r2(frozenset([j])) for j in sorted(full)],
        "last": [r2(full) - r2(full - {j}) for j in sorted(full)],
    }
    for method, values in expected.items():
        actual = measure(X, y, method, feature_groups=dict(enumerate(blocks)))
        assert_close(actual, values, atol=1e-8)


@pytest.mark.parametrize("noise", [1, 1e-7])
def test_partial_correlation_is_that_of_the_residuals(noise):
    X, y = draw()
    y = X[:, 0] + noise * y
    expected = [
        np.corrcoef(residuals(rest, X[:, j]), residuals(rest, y))[0, 1]
        for j in range(4)
        for rest in [np.delete(X, j, axis=1)]
    ]
    assert_close(measure(X, y, "partial_correlation"), expected, atol=1e-7)


def test_small_batches_give_the_same_table(monkeypatch):
    X, y = draw(8)
    expected = measure(X, y)
    monkeypatch.setattr(_subsets, "_BATCH_NUMBERS", 100)
    assert_close(measure(X, y), expected)


@pytest.mark.parametrize("method", UNSIGNED)
def test_orthogonal_features_get_their_own_variance(method):
    # The coefficients span enough to overflow PMVD's product of weights.
    X = hadamard(32)[:, 1:19]
    beta = np.r_[1, np.logspace(-10, -11, 17)]
    assert_allclose(measure(X, X @ beta, method)[0], 1)
    beta = np.arange(1.0, 13)
    assert_close(measure(X[:, :12], X[:, :12] @ beta, method), beta**2 / (beta @ beta))


@quick
@given(
    st.lists(st.sampled_from([0, 0, 0.01, -1, 3]), min_size=1, max_size=7),
    st.sampled_from([0, 1]),
    st.integers(0, 999),
)
def test_groempings_four_properties(beta, noise, seed):
    beta = np.array([1, *beta])
    X, y = draw(len(beta), seed=seed)
    # Noise orthogonal to X makes the fitted coefficients exactly beta.
    y = X @ beta + noise * residuals(X, y)
    for method in [*UNSIGNED, "standardized_beta", "partial_correlation"]:
        result = relative_importance(X, y, method=method)
        values = result.importances_mean
        if method in ["lmg", "pmvd"]:
            assert_close(values.sum(), result.r2)
        if method in UNSIGNED:
            assert (values >= 0).all()
        else:
            assert_array_equal(np.sign(values), np.sign(beta))
        if method in ["lmg", "first"]:
            assert (values[beta == 0] > 0).all()
        else:
            assert (values[beta == 0] == 0).all()
        if method != "first":
            assert (values[beta != 0] != 0).all()


def test_first_misses_a_suppressor():
    signal, error = hadamard(8)[1:3]
    X = np.column_stack([signal + error, error])
    assert_close(measure(X, signal, "first"), [0.5, 0])
    assert_close(measure(X, signal, "lmg"), [0.75, 0.25])


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("tiny", [0, 1e-13, 1e-11, 1e-7])
def test_pmvd_tends_to_that_of_the_model_without_the_zeros(tiny, noise):
    X, y = draw(6)
    y = X @ [1, tiny, 2, -tiny, tiny, 0.5] + noise * residuals(X, y)
    expected = np.zeros(6)
    expected[[0, 2, 5]] = mean_over_orderings(
        r2_of_subsets(X[:, [0, 2, 5]], y), 3, proportional=True
    )
    assert_close(measure(X, y, "pmvd"), expected, atol=1e-6)


@pytest.mark.parametrize("method", UNSIGNED + SIGNED)
def test_an_orthogonal_target_gives_zeros(method):
    X, y = draw()
    options = {"alpha": 0.1, "l1_ratio": 0.5} if method == "elastic_net" else {}
    assert_close(measure(X, residuals(X, y), method, **options), 0)


def test_nearly_collinear_columns_keep_their_digits():
    X, y = draw()
    X[:, 1] = X[:, 0] + 1e-5 * X[:, 1]
    assert_close(measure(X, y), mean_over_orderings(r2_of_subsets(X, y), 4))


@pytest.mark.parametrize("l1_ratio", [0.01, 0.5, 1])
@pytest.mark.parametrize("shape", [(6, 60), (30, 15)])
def test_elastic_net_meets_its_optimality_conditions(shape, l1_ratio):
    X, y = draw(*shape)
    beta = measure(X, y, "elastic_net", alpha=0.2, l1_ratio=l1_ratio)
    X, y = (X - X.mean(0)) / X.std(0), (y - y.mean()) / y.std()
    slope = X.T @ (y - X @ beta) / len(y) - 0.2 * (1 - l1_ratio) * beta
    used = beta != 0
    assert_close(slope[used], 0.2 * l1_ratio * np.sign(beta[used]), atol=1e-5)
    assert (np.abs(slope[~used]) <= 0.2 * l1_ratio + 1e-5).all()


def test_elastic_net_splits_a_copied_column_evenly():
    X, y = draw()
    beta = measure(X[:, [0, 0, 1]], y, "elastic_net", alpha=0.1, l1_ratio=0.5)
    assert beta[0] != 0
    assert_close(beta[0], beta[1], atol=1e-5)


def test_tuning_never_splits_copies_by_their_order():
    X, y = draw()
    for seed in range(6):
        beta = measure(X[:, [0, 0, 1]], y, "elastic_net", random_state=seed)
        assert beta[0] != 0
        assert_close(beta[0], beta[1], atol=1e-3)


def test_the_lasso_refuses_copies_only_if_it_uses_them():
    X, y = draw()
    lasso = {"alpha": 0.05, "l1_ratio": 1}
    with pytest.raises(ValueError, match=r"collinear columns: 'x0', 'x2'\."):
        measure(X[:, [0, 1, 0]], y, "elastic_net", **lasso)
    useless = residuals(np.column_stack([X, y]), np.arange(len(y)) % 2.0)
    beta = measure(np.column_stack([X, useless, useless]), y, "elastic_net", **lasso)
    assert_close(beta, [*measure(X, y, "elastic_net", **lasso), 0, 0], atol=1e-6)


@pytest.mark.parametrize("given", [{}, {"alpha": 0.001}, {"l1_ratio": 0.3}])
def test_elastic_net_tunes_what_is_not_given(given):
    X, y = draw(n_rows=2000)
    result = relative_importance(X, y, method="elastic_net", random_state=0, **given)
    assert {name: getattr(result, name) for name in given} == given
    # With this many rows, the best penalty is next to none.
    assert_close(result.importances_mean, measure(X, y, "standardized_beta"), 0.03)
    penalty = {"alpha": result.alpha, "l1_ratio": result.l1_ratio}
    assert_close(result.importances_mean, measure(X, y, "elastic_net", **penalty))


@pytest.mark.slow
def test_bootstrap_interval_agrees_with_fishers():
    X, y = draw(3, n_rows=1000)
    result = relative_importance(
        X, y, method="partial_correlation", n_bootstrap=1000, random_state=0
    )
    z = np.arctanh(result.confidence_interval(0.9)) - np.arctanh(
        result.importances_mean
    )
    # Fisher's z has the variance 1 / (n - 3 - the number of columns held fixed).
    assert_close(z * np.sqrt(995), [[-1.645] * 3, [1.645] * 3], atol=0.35)


def test_bootstrap_resamples_rows_with_their_weights():
    X, y = draw()
    weights = np.linspace(1, 5, 60)
    result = relative_importance(
        X, y, sample_weight=weights, n_bootstrap=3, random_state=0
    )
    resamples = np.random.RandomState(0).randint(60, size=(3, 60))
    expected = [measure(X[i], y[i], sample_weight=weights[i]) for i in resamples]
    assert_close(result.bootstrap_importances.T, expected)


def test_bootstrap_warns_of_resamples_that_lose_a_rare_value():
    X, y = draw()
    X[:, 2] = np.arange(60) == 0
    with pytest.warns(ImportanceWarning, match="of 100 bootstrap.*constant.*'x2'"):
        result = relative_importance(X, y, n_bootstrap=100, random_state=0)
    assert np.isfinite(result.confidence_interval(0.8)).all()


def test_intervals_need_enough_resamples():
    X, y = draw()
    assert np.isnan(relative_importance(X, y).confidence_interval()).all()
    result = relative_importance(X, y, n_bootstrap=10, random_state=0)
    assert list(result.to_frame()) == ["importance"]
    with pytest.warns(ImportanceWarning, match="too few for a 95% interval"):
        result.confidence_interval()
    with pytest.raises(ValueError, match="level must"):
        result.confidence_interval(95)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "shapley"}, "method must be one of 'lmg'"),
        ({"alpha": 1}, "no effect"),
        ({"n_bootstrap": -1}, "n_bootstrap"),
        ({"method": "elastic_net", "alpha": 0}, "standardized_beta"),
        ({"method": "elastic_net", "l1_ratio": 0}, "l1_ratio must"),
        *[({"method": m, "feature_groups": {"g": [0, 1]}}, "signed") for m in SIGNED],
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        relative_importance(*draw(), **options)
