import pickle
from dataclasses import replace

import intervals
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sklearn_condimp import ImportanceWarning

from ..cases import assert_same_result, importance


@pytest.fixture(scope="module")
def result(regression):
    return importance(*regression)


def test_fields(result):
    assert result.feature_names.tolist() == ["x0", "x1", "x2", "x3"]
    assert result.importances.shape == (4, 12)
    assert_allclose(result.importances_mean, result.importances.mean(axis=1))
    assert_allclose(result.importances_std, result.importances.std(axis=1))
    assert (result.scoring, result.conditioning, result.aggregate) == (
        "neg_mean_squared_error",
        "matched",
        "tree",
    )
    assert list(result.conditioned_on) == result.feature_names.tolist()
    assert_array_equal(result.permuted_fraction, 1)


def test_a_uniform_permutation_leaves_one_row_in_place_on_average(regression):
    result = importance(*regression, conditioning="none", oob=False, n_repeats=50)
    assert_allclose(200 * (1 - result.permuted_fraction), 1, atol=4 / np.sqrt(600))


@pytest.mark.parametrize("level", [0.5, 0.95])
def test_the_lower_end_is_students(result, level):
    expected = stats.t.interval(
        level,
        result.degrees_of_freedom,
        result.importances_mean,
        result.standard_errors,
    )
    sure = replace(result, pvalues=np.zeros(4))
    assert_allclose(sure.confidence_interval(level)[0], expected[0])
    unsure = replace(result, pvalues=np.full(4, 1 - level))
    assert_allclose(unsure.confidence_interval(level)[0], np.minimum(expected[0], 0))


def test_the_upper_end_is_a_margin_away_by_its_own_error(result):
    means, errors = np.array([10.0, 50, 0, -3]), np.ones(4)
    result = replace(result, importances_mean=means, standard_errors=errors)
    high = result.confidence_interval()[1]
    errors_there = np.append(high[:2] / means[:2], [1, 1])
    quantile = stats.t.ppf(0.975, result.degrees_of_freedom)
    assert_allclose(high - means, quantile * errors_there)


def test_intervals_are_finite_and_grow_with_the_level(result):
    means = np.array([0.5, 1.5, 2.5, 4])
    result = replace(result, importances_mean=means, standard_errors=np.ones(4))
    highs = [result.confidence_interval(p)[1] for p in np.linspace(0.01, 0.9999, 200)]
    assert np.isfinite(highs).all()
    assert (np.diff([means, *highs], axis=0) > 0).all()


@pytest.mark.slow
def test_intervals_cover_the_importances_of_lognormal_features():
    design, n_sets, n_covered = intervals.Design(np.exp, "linear"), 60, 0
    for seed in range(n_sets):
        found, truth = intervals.run(design, seed)
        low, high = found.confidence_interval()
        n_covered += np.sum((low <= truth) & (truth <= high))
    assert n_covered >= stats.binom.ppf(0.01, 3 * n_sets, 0.9)


@pytest.fixture
def marked(result):
    return replace(
        result,
        importances_mean=np.array([-9.0, 3, 2, 1]),
        pvalues=np.array([1, 0.001, 0.001, 0.06]),
        is_reliable=np.array([True, True, False, True]),
        reasons=np.array(["", "", "why", ""], dtype=object),
    )


def test_print_shows_the_mark_and_puts_negatives_last(marked):
    rows = [row.split() for row in repr(marked).splitlines()[3:7]]
    assert [row[0] for row in rows] == ["x1", "x2", "x3", "x0"]
    assert [row[-1] for row in rows[1:]] == ["why", "0.080", "1.000"]
    assert rows[0][6] == "0.002"


def test_the_plot_tells_the_verdicts_apart_without_colour(marked):
    ax = marked.plot(ax=Figure().subplots(), top_k=3, color="black").ax_
    lines = ax.lines[:3]
    assert [line.get_xdata().tolist() for line in lines] == [[3], [1], [2]]
    assert len({(line.get_marker(), line.get_mfc()) for line in lines}) == 3
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        "tells about y (p < 0.05)",
        "not significant",
        "unreliable",
    ]


@pytest.mark.parametrize("level", [0, 1, 95, np.nan, "0.9"])
def test_a_bad_level(result, level):
    with pytest.raises((ValueError, TypeError), match="level"):
        result.confidence_interval(level)


def test_to_frame(result):
    frame = result.to_frame()
    assert frame.index.tolist() == result.feature_names.tolist()
    assert frame.pop("conditioned_on").to_dict() == result.conditioned_on
    assert frame.pop("direction").tolist() == ["+", "", "+", ""]
    ranks = frame.pop("rank_best"), frame.pop("rank_worst")
    assert_array_equal(ranks, result.rank_intervals())
    assert frame.pop("reason").tolist() == [""] * 4
    assert frame.pop("matters_with").tolist() == [[]] * 4
    low, high = result.confidence_interval(0.95)
    expected = {
        "importance": result.importances_mean,
        "standard_error": result.standard_errors,
        "ci_low": low,
        "ci_high": high,
        "pvalue": result.pvalues,
        "pvalue_adjusted": stats.false_discovery_control(result.pvalues),
        "is_reliable": result.is_reliable,
        "redundancy": result.redundancy,
        "permuted_fraction": result.permuted_fraction,
    }
    assert list(frame) == list(expected)
    assert_allclose(frame.astype(float).T, list(expected.values()))


def test_a_result_without_a_test_still_prints_and_tabulates(regression):
    with pytest.warns(ImportanceWarning, match="no errors or p-values"):
        result = importance(
            *regression, oob=False, scoring=lambda m, X, y: m.score(X[:50], y[:50])
        )
    assert result.to_frame()[["ci_low", "pvalue_adjusted"]].isna().all(axis=None)
    assert repr(result).splitlines()[2].split() == [
        "importance",
        "unreliable",
        "because",
    ]


def test_repr_lists_the_largest_first(result):
    rows = repr(result).splitlines()[3:7]
    order = np.argsort(-result.importances_mean)
    assert [row.split()[0] for row in rows] == result.feature_names[order].tolist()
    assert_allclose(
        [float(row.split()[1]) for row in rows],
        result.importances_mean[order],
        atol=0.005,
    )


def test_repr_of_wide_data_is_cut_short(result):
    names = (
        "feature_names",
        "importances_mean",
        "standard_errors",
        "pvalues",
        "redundancy",
        "is_reliable",
        "reasons",
    )
    wide = replace(
        result, **{name: np.tile(getattr(result, name), 25) for name in names}
    )
    assert repr(wide).splitlines()[33] == "... and 70 more: see to_frame()"


def test_pickle(result):
    assert_same_result(pickle.loads(pickle.dumps(result)), result)
