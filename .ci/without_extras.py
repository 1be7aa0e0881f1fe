"""With only the required packages: all works but plots and frames, which say why."""

from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import cross_validate

import sklearn_condimp as condimp
from sklearn_condimp import datasets, linear

X, y = datasets.make_reading_skills(random_state=0)
forest = RandomForestRegressor(20, random_state=0).fit(X, y)
scorer = condimp.make_importance_scorer()
cross_validate(forest, X, y, scoring=scorer, error_score="raise")
selector = condimp.ConditionalPermutationImportance(forest, n_features_to_select=2)
for result in (
    selector.fit(X, y).result_,
    condimp.compare_importances(forest, X, y),
    condimp.relative_importance(forest, X, y),
    condimp.oob_impurity_importance(forest, X, y),
    linear.relative_importance(X, y),
    linear.dominance_analysis(X, y),
    linear.hierarchical_partitioning(X, y),
):
    assert "x1" in repr(result)
    for method, extra in ((result.plot, "[plot]"), (result.to_frame, "[pandas]")):
        message = ""
        try:
            method()
        except ImportError as error:
            message = str(error)
        assert extra in message, f"{method} did not ask for {extra}"
