"""
Quick start
===========

Three importances of one forest, which predicts the progress of diabetes in 442 patients
(data from Efron and others, as shipped with scikit-learn).

Impurity and plain permutation importance credit a measurement for all that it says
about the disease. Conditional importance credits only what the others do not say too.
The blood lipid s5 keeps next to nothing, since the other lipids all but determine it.
"""

from sklearn.datasets import load_diabetes
from sklearn.ensemble import RandomForestRegressor

from sklearn_condimp import compare_importances

data = load_diabetes()
X, y = data.data, data.target
forest = RandomForestRegressor(300, max_features=3, random_state=0).fit(X, y)
both = compare_importances(forest, X, y, random_state=0)

# With a DataFrame, print(both) names the features itself.
result, directions = both.conditional, both.conditional.effects.directions()
names = dict(zip(result.feature_names, data.feature_names, strict=True))
print(f"{'':6}{'impurity':>10}{'plain':>8}{'conditional':>13}{'p':>8}  direction")
for j in both.plain.importances_mean.argsort()[::-1]:
    print(
        f"{data.feature_names[j]:<6}"
        f"{forest.feature_importances_[j]:>10.2f}"
        f"{both.plain.importances_mean[j]:>z8.0f}"
        f"{result.importances_mean[j]:>z13.0f}"
        f"{result.pvalues[j]:>8.3f}  {directions.get(result.feature_names[j], '')}"
    )
print("\nImpurity sums to 1. The others are increases in a tree's squared error.")
for group in result.together:
    print("Significant only together:", ", ".join(names[name] for name in group))
