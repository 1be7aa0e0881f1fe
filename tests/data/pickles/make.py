"""Store one pickle of each public result class, in a folder named for the release.

Run it once per release that changes a result class. Never replace an older folder:
it stands for the files that users already have.
"""

import pickle
from pathlib import Path

from sklearn.ensemble import RandomForestRegressor

import sklearn_condimp
from sklearn_condimp import linear
from sklearn_condimp.datasets import make_reading_skills


def make_results():
    X, y = make_reading_skills(100, as_frame=True, random_state=0)
    forest = RandomForestRegressor(8, random_state=0).fit(X, y)
    return [
        sklearn_condimp.conditional_permutation_importance(
            forest, X, y, random_state=0
        ),
        sklearn_condimp.oob_impurity_importance(forest, X, y),
        linear.relative_importance(X, y, n_bootstrap=50, random_state=0),
        linear.dominance_analysis(X, y),
        linear.hierarchical_partitioning(X, y, family="gaussian"),
    ]


if __name__ == "__main__":
    folder = Path(__file__).parent / sklearn_condimp.__version__
    folder.mkdir()
    for result in make_results():
        # NumPy 1 and 2 both read NumPy 1's module name, which protocol 3 holds as text.
        stored = pickle.dumps(result, 3).replace(b"cnumpy._core.", b"cnumpy.core.")
        (folder / f"{type(result).__name__}.pkl").write_bytes(stored)
