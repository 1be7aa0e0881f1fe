"""The rounds of a selection, and their plot."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._results.plots.layout import LITERAL, Z_95, new_figure
from .._runtime.exceptions import import_extra

_LOG_SCALE = 8  # the most features over the fewest, which would crowd a linear axis


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SelectionPath:
    """The rounds of a backward elimination, in the order in which they were tried.

    The first has all features, and the last accepted one is the selection. Scores are
    on the out-of-bag or held-out rows that also chose the features, so those of later
    rounds are too good.

    Attributes
    ----------
    features : list of lists of str
        The features, or groups, that each round kept.
    scores : ndarray of shape (n_rounds,)
        The score of each round's model. Higher is better.
    standard_errors : ndarray of shape (n_rounds,)
        Their sampling errors. NaN for a scorer with no per-row form.
    is_accepted : ndarray of shape (n_rounds,)
        False for a round that "auto" took back, as the model got clearly worse.
    scoring : str
        The estimator's. For None it is "neg_mean_squared_error", or "neg_brier_score",
        or "accuracy" if there are several outputs or no probabilities.

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from sklearn_condimp import ConditionalPermutationImportance
    >>> from sklearn_condimp.datasets import make_reading_skills
    >>> X, y = make_reading_skills(as_frame=True, random_state=0)
    >>> selector = ConditionalPermutationImportance(
    ...     RandomForestRegressor(30), n_features_to_select=1, random_state=0
    ... ).fit(X, y)
    >>> selector.selection_path_.features
    [['native_speaker', 'age', 'shoe_size'], ['native_speaker', 'age'], ['age']]
    """

    features: list[list[str]]
    scores: np.ndarray
    standard_errors: np.ndarray
    is_accepted: np.ndarray
    scoring: str

    @property
    def n_features(self) -> np.ndarray:
        """How many features each round kept."""
        return np.array(list(map(len, self.features)))

    def to_frame(self) -> Any:
        """Make a table with a row per round.

        Returns
        -------
        pandas.DataFrame
            Indexed by round.
        """
        columns = {
            "n_features": self.n_features,
            "score": self.scores,
            "standard_error": self.standard_errors,
            "is_accepted": self.is_accepted,
            "features": self.features,
        }
        return import_extra("pandas", "pandas").DataFrame(columns).rename_axis("round")

    def plot(self, **kwargs: Any) -> "SelectionDisplay":
        """Draw the score against the number of features.

        Parameters
        ----------
        **kwargs : dict
            Passed to :meth:`SelectionDisplay.plot`.

        Returns
        -------
        SelectionDisplay
            The display, already drawn.
        """
        return SelectionDisplay(self).plot(**kwargs)

    def __repr__(self) -> str:
        lines = [
            f"SelectionPath: scoring={self.scoring!r}",
            "n_features       score  standard_error",
        ]
        for k, size in enumerate(self.n_features):
            lines.append(
                f"{size:10}{self.scores[k]:12.4g}{self.standard_errors[k]:16.2g}"
                + ("" if self.is_accepted[k] else "  (taken back)")
            )
        return "\n".join(lines)


class SelectionDisplay:
    """The score of each round of a selection, against its number of features.

    Get it from :meth:`SelectionPath.plot`. It needs matplotlib, which comes with the
    ``plot`` extra.

    Parameters
    ----------
    path : SelectionPath
        The numbers to draw. It is stored as an attribute.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The Axes that were drawn on.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from sklearn_condimp import ConditionalPermutationImportance
    >>> from sklearn_condimp.datasets import make_reading_skills
    >>> selector = ConditionalPermutationImportance(
    ...     RandomForestRegressor(30), n_features_to_select=1
    ... ).fit(*make_reading_skills())
    >>> selector.selection_path_.plot().ax_.get_xlabel()
    'Number of features'
    """

    def __init__(self, path: SelectionPath) -> None:
        self.path = path

    def plot(self, ax: Any = None, *, color: Any = "C0") -> Self:
        """Draw the stored path.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a figure.
        color : matplotlib color, default="C0"
            Of the accepted rounds.

        Returns
        -------
        SelectionDisplay
            This display.
        """
        path, ax = self.path, ax or new_figure((6, 4)).subplots()
        sizes, accepted = path.n_features, path.is_accepted
        for shown, style in [
            (accepted, {"fmt": "o-", "color": color, "label": "accepted"}),
            (~accepted, {"fmt": "x", "color": "0.5", "label": "taken back"}),
        ]:
            if shown.any():
                errors = Z_95 * np.nan_to_num(path.standard_errors[shown])
                ax.errorbar(
                    sizes[shown], path.scores[shown], errors, elinewidth=0.8, **style
                )
        n_kept = sizes[accepted][-1]
        ax.axvline(n_kept, color=color, linestyle=":", label=f"selected: {n_kept}")
        if sizes[0] > _LOG_SCALE * sizes.min():
            ax.set_xscale("log", base=2)
            ax.xaxis.set_major_formatter("{x:g}")
        else:
            ax.locator_params(axis="x", integer=True)
        ax.set_xlabel("Number of features")
        note = "\n(bars: 95% interval)" * bool(path.standard_errors[0] > 0)
        ax.set_ylabel(path.scoring + note, **LITERAL)
        ax.legend()
        self.ax_, self.figure_ = ax, ax.figure
        return self
