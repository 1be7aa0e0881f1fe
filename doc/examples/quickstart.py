"""
Quick start
===========

Three importances of one forest, which tells three cultivars of wine apart by 13
chemical measurements (data by M. Forina and others, as shipped with scikit-learn).

Impurity and unconditional importance credit a measurement for all that it says about
the cultivar. Conditional importance credits only what the others do not say too, so it
is far smaller here. Total phenols, which go closely with flavanoids, keep next to
nothing.
"""

from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier

from sklearn_condimp import conditional_permutation_importance

wine = load_wine()
X, y = wine.data, wine.target
forest = RandomForestClassifier(n_estimators=300, random_state=0).fit(X, y)

conditional = conditional_permutation_importance(forest, X, y, random_state=0)
unconditional = conditional_permutation_importance(
    forest, X, y, conditioning="none", random_state=0
)

print(f"{'':28}{'impurity':>10}{'unconditional':>15}{'conditional':>13}{'p-value':>10}")
for j in conditional.importances_mean.argsort()[::-1]:
    print(
        f"{wine.feature_names[j]:<28}"
        f"{forest.feature_importances_[j]:>10.3f}"
        f"{unconditional.importances_mean[j]:>15.3f}"
        f"{conditional.importances_mean[j]:>z13.3f}"
        f"{conditional.pvalues[j]:>10.3f}"
    )
print("\nImpurity sums to 1. The others are increases in a tree's error rate.")
