"""
Quick start
===========

Three importances of one forest, on simulated children whose reading score depends on
age and on being a native speaker. Shoe size has no effect, but it grows with age. Since
the truth is known, you can see which measure finds it.
"""

from sklearn.ensemble import RandomForestRegressor

from sklearn_condimp import compare_importances
from sklearn_condimp.datasets import make_reading_skills

X, y = make_reading_skills(2000, random_state=0)
forest = RandomForestRegressor(max_features=1, random_state=0).fit(X, y)
both = compare_importances(forest, X, y, random_state=0)
plain, conditional = both.plain, both.conditional

# With a DataFrame, print(both) gives such a table with the features' names.
print("Simulated: reading score = 4 * age + 6 * native_speaker + a constant + noise.")
print("Shoe size has no effect, but it grows with age.\n")
print(f"{'':14}{'impurity':>10}{'plain':>8}{'conditional':>13}{'p':>8}{'effect':>8}")
for j, name in enumerate(["native_speaker", "age", "shoe_size"]):
    print(
        f"{name:14}"
        f"{forest.feature_importances_[j]:>10.2f}"
        f"{plain.importances_mean[j]:>z8.1f}"
        f"{conditional.importances_mean[j]:>z13.1f}"
        f"{conditional.pvalues[j]:>8.3f}"
        f"{conditional.effects.estimates[j, 0]:>z8.1f}"
    )
print(
    "\nImpurity importance and plain permutation importance credit shoe size."
    "\nConditional importance permutes it among similar children, and does not."
    "\nBoth permutation importances are increases in a tree's mean squared error."
    "\nThe p-value and the effect per unit are given the other features."
)
