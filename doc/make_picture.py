"""Draw the pictures of the manual's first page and of the README."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.ensemble import RandomForestRegressor

from sklearn_condimp import ImportanceDisplay, conditional_permutation_importance
from sklearn_condimp.datasets import make_correlated_regression

X, y = make_correlated_regression(3000, as_frame=True, random_state=0)
X.columns = [
    *(f"correlated cause {k}" for k in range(1, 5)),
    *("proxy 1", "proxy 2"),
    *(f"independent cause {k}" for k in range(1, 5)),
    *("noise 1", "noise 2"),
]
forest = RandomForestRegressor(300, max_features=3, random_state=0).fit(X, y)
results = {"Impurity": forest.feature_importances_}
for title, rule in {"Unconditional": "none", "Conditional": "matched"}.items():
    results[title] = conditional_permutation_importance(
        forest, X, y, conditioning=rule, random_state=0
    )
display = ImportanceDisplay.from_results(results)
display.figure_.savefig(Path(__file__).with_name("importances.png"), dpi=110)

runpy.run_path(str(Path(__file__).parent / "examples" / "plot_analysis.py"))
plt.savefig(Path(__file__).with_name("analysis.png"), dpi=90)
