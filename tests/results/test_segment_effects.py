"""Effects within segments and against a chosen level, beside least squares."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from ..cases import importance
from .test_effects import forest, least_squares, mixed

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_condimp.ImportanceWarning")


def measure(X, y, **options):
    """Effects come from the table, so the cheapest model will do."""
    model = LinearRegression()
    if isinstance(X, pd.DataFrame):
        encode = make_column_transformer(
            (OneHotEncoder(), [0]), remainder="passthrough"
        )
        model = make_pipeline(encode, model)
    return importance(model.fit(X, y), X, y, oob=False, n_repeats=1, **options)


def trial(n_rows=600):
    """Two arms go with age alike, so their contrast is far surer than either's own."""
    rng = np.random.default_rng(0)
    arm = rng.choice(["high", "low", "placebo"], n_rows, p=[0.5, 0.3, 0.2])
    X = pd.DataFrame({"arm": arm, "age": rng.normal(size=n_rows) + 3 * (arm != "high")})
    return X, 2 * (arm == "high") + (arm == "low") + X["age"] + rng.normal(size=n_rows)


def test_a_chosen_reference_gives_the_contrasts_of_least_squares():
    X, y = trial()
    effects = pickle.loads(pickle.dumps(measure(X, y).effects))
    table = effects.to_frame(reference={"arm": "placebo"})
    dummies = np.column_stack([X["arm"] == "high", X["arm"] == "low", X["age"]])
    slopes, errors = least_squares(dummies, y)
    assert_allclose(table["estimate"][:2], slopes[:2], atol=0.03)
    assert_allclose(table["standard_error"][:2], errors[:2], rtol=0.1)
    width = (table["ci_high"] - table["ci_low"])[1]
    assert_allclose(width, 2 * 1.96 * errors[1], rtol=0.15)
    # The old reference's interval is the new one's, mirrored.
    mirrored = -effects.ci_high[2, 0], -effects.ci_low[2, 0]
    assert_allclose(table.loc[0, ["ci_low", "ci_high"]].tolist(), mirrored)
    assert not table.loc[2, "estimate":"ci_high"].any()
    assert table[3:].equals(effects.to_frame()[3:])
    pd.testing.assert_frame_equal(effects.to_frame({"arm": "high"}), effects.to_frame())


def test_noise_between_subjects_is_not_taken_for_a_curve_that_widens_the_errors():
    (X, _), groups, ratios = trial(120), np.arange(120).repeat(5), []
    terms = np.column_stack([X["arm"] == "high", X["arm"] == "low", X["age"]])
    for rng in map(np.random.default_rng, range(15)):
        y = terms[:, 0] + rng.normal(size=120)
        rows = X.iloc[groups], y[groups] + 0.01 * rng.normal(size=600)
        found = measure(*rows, groups=groups).effects.to_frame({"arm": "placebo"})
        ratios.append(found["standard_error"][1] / least_squares(terms, y)[1][1])
    assert np.median(ratios) == pytest.approx(1, abs=0.1)


def test_contrasts_between_subjects_have_the_errors_of_their_means():
    X, y = trial(120)
    groups = np.arange(120).repeat(5)
    noise = 0.01 * np.random.default_rng(1).normal(size=600)
    found = measure(X.iloc[groups], y.iloc[groups] + noise, groups=groups).effects
    dummies = np.column_stack([X["arm"] == "high", X["arm"] == "low", X["age"]])
    errors = found.to_frame({"arm": "placebo"})["standard_error"]
    assert errors[0] == pytest.approx(found.standard_errors[2, 0])  # the old, reversed
    assert errors[1] == pytest.approx(least_squares(dummies, y)[1][1], rel=0.2)


@pytest.mark.parametrize(
    ("reference", "error", "message"),
    [
        ("placebo", TypeError, "must be a dict"),
        ({"dose": "low"}, ValueError, "no column 'dose'"),
        ({"age": 0}, ValueError, "no levels to compare"),
        ({"arm": "none"}, ValueError, "'high', 'low', 'placebo'"),
    ],
)
def test_a_bad_reference_is_refused(reference, error, message):
    with pytest.raises(error, match=message):
        measure(*trial(100)).effects.to_frame(reference)


def test_a_stored_result_without_covariances_refuses_a_reference():
    folder = Path(__file__).parents[1] / "fixtures" / "pickles" / "0.3.0"
    old = pickle.loads((folder / "ImportanceResult.pkl").read_bytes())
    assert old.heterogeneity_pvalues is old.effects.contrasts is None
    state = vars(measure(*trial(100)).effects).copy()
    del state["contrasts"]
    old.effects.__setstate__(state)
    with pytest.raises(ValueError, match="earlier release"):
        old.effects.to_frame({"arm": "low"})


def test_each_segment_has_its_own_slopes_and_only_the_one_that_differs_is_found():
    rng = np.random.default_rng(0)
    X = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 800)
    sex = rng.integers(2, size=800)
    y = (1 + sex) * X[:, 0] + X[:, 1] + 5 * sex + rng.normal(size=800)
    result, fits = measure(X, y, segments=sex), []
    for label, segment in result.segments.items():
        fits.append(least_squares(X[sex == label], y[sex == label]))
        assert_allclose(segment.effects.estimates[:, 0], fits[-1][0], atol=0.03)
        assert_allclose(segment.effects.standard_errors[:, 0], fits[-1][1], rtol=0.15)
        assert len(segment.effects.curve("x0")["values"])
        assert segment.heterogeneity_pvalues is None
    z = np.abs(fits[0][0] - fits[1][0]) / np.hypot(fits[0][1], fits[1][1])
    found = stats.norm.isf(result.heterogeneity_pvalues / 2)
    assert_allclose(found, z, rtol=0.15, atol=0.2)
    assert_array_equal(
        result.to_frame()["heterogeneity_pvalue"], result.heterogeneity_pvalues
    )
    assert measure(X, y).heterogeneity_pvalues is None


def test_subjects_in_both_segments_are_compared_with_themselves():
    rng = np.random.default_rng(0)
    groups, after = np.arange(100).repeat(2), np.tile([0, 1], 100)
    X = rng.normal(size=(100, 2))[groups]
    y = 0.3 * X[:, 0] * after + 2 * rng.normal(size=100)[groups]
    y += 0.3 * rng.normal(size=200)
    slopes, errors = least_squares(X[::2], y[1::2] - y[::2])
    pvalues = measure(X, y, groups=groups, segments=after).heterogeneity_pvalues
    # Taken as independent, the slopes would differ by one standard error.
    assert slopes[0] / errors[0] > 5
    assert pvalues[0] < 0.01 < pvalues[1]


def test_segments_share_the_reference_level_where_they_have_it():
    X, y, model = mixed(600)
    region = np.where(np.arange(600) < 300, "north", "south").astype(object)
    region[(X["colour"] == "red") & (np.arange(600) < 240)] = "south"
    region[(X["colour"] != "red") & (np.arange(600) > 500)] = "west"
    region[:2] = "tiny"
    y += 2 * (X["colour"] == "blue") * (region == "north")
    result = importance(model.fit(X, y), X, y, segments=region)
    north, west = (result.segments[k].effects.to_frame() for k in ("north", "west"))
    assert north.set_index("level")["estimate"]["red"] == 0
    assert north.set_index("level")["estimate"]["blue"] == pytest.approx(4, abs=0.7)
    assert "red" not in west["level"].tolist()
    assert np.isnan(result.segments["tiny"].effects.estimates).all()
    assert result.heterogeneity_pvalues[0] < 0.001 < result.heterogeneity_pvalues[1]


def test_segments_too_small_for_an_error_are_not_compared():
    X = np.random.default_rng(0).normal(size=(60, 4))
    result = measure(X[:, :3], X.sum(axis=1), segments=np.arange(60) % 10)
    assert np.isfinite(result.segments[0].effects.estimates).all()
    assert np.isnan(result.heterogeneity_pvalues).all()


def test_within_one_class_there_is_no_effect_to_compare():
    X, y = trial(200)
    X, y = X[["age"]].assign(other=np.cos(X["age"] * 9)), y > y.median()
    result = importance(forest(RandomForestClassifier).fit(X, y), X, y, segments=y)
    assert np.isnan(result.heterogeneity_pvalues).all()
    assert set(result.segments[True].effects.reasons) == {
        "y is constant in the segment"
    }


def test_rows_without_weight_and_threads_change_nothing():
    X, y = trial(300)
    segments, weights = np.arange(300) % 3, np.tile([0, 1, 2, 1], 75)
    kept = weights > 0
    full = measure(X, y, segments=segments, sample_weight=weights, n_jobs=2)
    cut = measure(
        X[kept], y[kept], segments=segments[kept], sample_weight=weights[kept]
    )
    assert_allclose(full.heterogeneity_pvalues, cut.heterogeneity_pvalues, rtol=1e-4)
    assert_allclose(*(r.segments[1].effects.ci_low for r in (full, cut)), rtol=1e-4)
