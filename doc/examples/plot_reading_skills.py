"""
Shoe size and reading skill
===========================

Children with larger feet read better, because both grow with age. In this simulation
the reading score depends on age and on being a native speaker, and not on shoe size.

Impurity ranks shoe size far above being a native speaker, and unconditional permutation
importance makes the two about equal. Exchanged only among children of the same age,
shoe size scores near 0. Age scores less than before, as shoe size can partly stand in
for it, but stays well clear of 0.
"""

import matplotlib.pyplot as plt
from sklearn.ensemble import RandomForestRegressor

from sklearn_condimp import ImportanceDisplay, conditional_permutation_importance
from sklearn_condimp.datasets import make_reading_skills

X, y = make_reading_skills(500, as_frame=True, random_state=0)
# With one candidate per split, the trees must often use the proxy.
forest = RandomForestRegressor(200, max_features=1, random_state=0).fit(X, y)

unconditional = conditional_permutation_importance(
    forest, X, y, conditioning="none", random_state=0
)
conditional = conditional_permutation_importance(forest, X, y, random_state=0)
print(unconditional, conditional, sep="\n\n")
print("\nShoe size was conditioned on", conditional.conditioned_on["shoe_size"])

ImportanceDisplay.from_results(
    {
        "Impurity": forest.feature_importances_,
        "Unconditional": unconditional,
        "Conditional": conditional,
    }
)
plt.show()
