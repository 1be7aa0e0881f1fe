"""scikit-learn's own checks of an estimator."""

import pytest
from sklearn.utils import estimator_checks

from .cases import classifier, regressor, wrap

_FOREST_FAILS = dict.fromkeys(
    [
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weight_equivalence_on_sparse_data",
    ],
    "A bootstrap of weighted rows is not a bootstrap of repeated ones.",
)
_CHECKS = estimator_checks.parametrize_with_checks(
    [
        # Between them: either task, out-of-bag rows and folds, and selection.
        wrap(regressor(3), n_features_to_select="auto"),
        wrap(classifier(2), cv=2, n_repeats=1),
    ],
    expected_failed_checks=lambda _: _FOREST_FAILS,
)


# The checks' tables are tiny and often degenerate.
@pytest.mark.filterwarnings("ignore::sklearn_condimp.ImportanceWarning")
# A list, as pytest deprecates the generator that scikit-learn 1.6 gives it.
@pytest.mark.parametrize(_CHECKS.args[0], list(_CHECKS.args[1]), **_CHECKS.kwargs)
def test_common_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", _FOREST_FAILS)
@pytest.mark.parametrize("forest", [classifier(4), regressor(4)])
def test_the_forest_itself_fails_what_is_waived(forest, name):
    with pytest.raises(AssertionError, match="not equivalent"):
        getattr(estimator_checks, name)(type(forest).__name__, forest)


@pytest.mark.filterwarnings("ignore::sklearn_condimp.ImportanceWarning")
@pytest.mark.filterwarnings("ignore:divide by zero:RuntimeWarning:sklearn.ensemble")
@pytest.mark.parametrize(
    "name",
    [
        "check_dataframe_column_names_consistency",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
        "check_set_output_transform",
    ],
)
def test_checks_that_scikit_learn_runs_only_on_its_own_estimators(name):
    selector = wrap(classifier(4), n_features_to_select=0.9)
    getattr(estimator_checks, name)(type(selector).__name__, selector)
