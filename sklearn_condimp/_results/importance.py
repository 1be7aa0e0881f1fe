"""What the importance functions return."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit
from scipy.stats import false_discovery_control

from .._data.features import list_names
from .._inputs.options import check_share
from .._losses import LOSSES
from .._migrations import upgraded
from .base import Report
from .effects import Effects
from .plots.layout import describe_groups
from .table import (
    Table,
    format_intervals,
    format_numbers,
    format_pvalues,
    number_format,
)

_LEVEL = 0.95  # of the tables' intervals
_GROUP_NOTES = 10  # more would bury the table
# An importance that a reader would take for a finding has this share of the largest, or
# is among so many at the top and above one that is significant.
_LARGE, _TOP = 0.5, 3
# Of an interval's upper margin: it is stretched by at most 1 / (1 - this). Unbounded,
# it would be infinite for any importance within its margin of 0.
_MAX_STRETCH = 0.6
_NOISE = 2  # standard errors: an importance below them is mostly symmetric noise
_SCORE_NAMES = {"r2": "R²", "brier score": "Brier score", "roc auc": "ROC AUC"}
_CONDITIONS = {"matched": "given other features", "none": "by plain permutation"}


def loss_label(scoring: str) -> str:
    """Return what an importance under this scoring measures, as on a plot's axis."""
    if loss := LOSSES.get(scoring):
        return loss.label
    if scoring.startswith("neg_"):
        return f"Increase in {scoring.removeprefix('neg_')}"
    return f"Decrease in {scoring}"


def loss_in_words(scoring: str) -> str:
    """Return the same for the middle of a sentence, in ASCII."""
    label = loss_label(scoring).replace("²", "^2")
    return label[0].lower() + label[1:]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ImportanceResult(Report):
    """Permutation importances, with one entry per feature or group, in input order.

    Attributes
    ----------
    feature_names : ndarray of shape (n_features,)
        Column or group names, or ``x0``, ``x1``, ...
    importances_mean : ndarray of shape (n_features,)
        The importance: the loss after permuting minus the loss before.
    importances : ndarray of shape (n_features, n_parts)
        Its parts, whose mean it is: one per tree, per repeat for
        ``aggregate="forest"``, or per fold with ``cv``. Where rows are weighed, or
        folds differ in size, each part is scaled by its share of the weight.
    standard_errors : ndarray of shape (n_features,)
        The sampling error over rows, or over ``groups``, for the model as fitted. With
        ``cv``, it includes the variation between refits.
        NaN for a scorer that reads more than predictions.
    pvalues : ndarray of shape (n_features,)
        Tests that the feature tells nothing about y beyond those that it is
        conditioned on. NaN likewise. They come from :ref:`a regression <the-test>`,
        and not from the permutations. A segment's is the larger of the whole's, and
        that of a t test of its importance. Where over 1,000 features are measured,
        those that no tree splits on are not tested, and get 1.
    conditioned_on : dict
        For each name, the names that it was conditioned on. For ``"party"`` and
        ``"permimp"``: in at least half of the trees that split on it.
    redundancy : ndarray of shape (n_features,)
        The share of the feature that its conditioning set explains, from 0 to 1.
    permuted_fraction : ndarray of shape (n_features,)
        The share of rows that received another row's value. It is 0 for a feature
        that was never exchanged because no tree splits on it.
    is_reliable : ndarray of shape (n_features,)
        False where a check found that the importance and the p-value may be far off.
        A warning names the cause and a remedy. True is no proof of the contrary.
    reasons : ndarray of shape (n_features,)
        Why each feature is marked unreliable, in a few words, or "".
    together : list of lists of str
        Features that stand in for one another: none is significant alone, but they are
        together (p < 0.01). :func:`cluster_importance` measures such groups.
    effects : Effects or None
        Which way each column acts, and by how much. None under a rule other than
        ``"matched"``, and where there are no p-values.
    model_score : float
        The whole model's score on the rows that were judged, such as a forest's
        out-of-bag accuracy. It is NaN for a segment, if the scoring compares rows.
    constant_score : float
        That of predicting one value for all those rows: the best of y's mean and some
        quantiles, or of the classes' shares and each class. NaN for a segment.
    baseline_score : float
        The score that the importances start from. For ``aggregate="tree"`` it is the
        single trees' mean, which is below ``model_score``.
    n_rows : int
        The rows that were judged.
    judged_on : str
        What kind of rows they are, such as "out-of-bag rows".
    description : str
        The text of :meth:`describe_method`, as written when the result was computed.
    feature_groups : dict
        The columns of each entry that is a group, as ``feature_groups`` takes them.
    degrees_of_freedom : int
        The rows or groups behind the standard errors, less one. Copies of a row count
        once.
    scoring, conditioning, aggregate : str
        The settings, as resolved. A ``loss`` named f is the scoring ``"neg_f"``.
    segments : dict or None
        If ``segments`` was given, an ImportanceResult for each label.
    heterogeneity_pvalues : ndarray of shape (n_features,) or None
        If ``segments`` was given, tests that the feature's slope, or each of its
        contrasts, is the same in all segments: see :ref:`segment-effects`. NaN if fewer
        than two segments have about ten rows, or ``groups``, that carry the slope, or
        if there are no ``effects``.
    row_importances : ndarray of shape (n_features, n_samples) or None
        With ``per_row=True``, the loss that each row gains. It is NaN for a row that
        was never judged. The others' weighted mean is `importances_mean`.

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from sklearn_condimp import conditional_permutation_importance
    >>> from sklearn_condimp.datasets import make_reading_skills
    >>> X, y = make_reading_skills(as_frame=True, random_state=0)
    >>> forest = RandomForestRegressor(random_state=0).fit(X, y)
    >>> result = conditional_permutation_importance(forest, X, y, random_state=0)
    >>> result.conditioned_on["shoe_size"]
    ['age']
    >>> low, high = result.confidence_interval(0.95)
    >>> result.feature_names[low > 0].tolist()
    ['native_speaker', 'age']
    """

    importances: np.ndarray
    standard_errors: np.ndarray
    pvalues: np.ndarray
    conditioned_on: dict[str, list[str]]
    redundancy: np.ndarray
    permuted_fraction: np.ndarray
    is_reliable: np.ndarray
    reasons: np.ndarray
    together: list[list[str]]
    effects: Effects | None
    model_score: float
    constant_score: float
    baseline_score: float
    n_rows: int
    judged_on: str
    description: str
    feature_groups: dict[str, list[str]]
    degrees_of_freedom: int
    scoring: str
    conditioning: str
    aggregate: str
    segments: "dict[Hashable, ImportanceResult] | None" = None
    heterogeneity_pvalues: np.ndarray | None = None
    row_importances: np.ndarray | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(upgraded(ImportanceResult, state))

    @property
    def importances_std(self) -> np.ndarray:
        """The spread of `importances`. It is not an error bar."""
        return self.importances.std(axis=1)

    @property
    def label(self) -> str:
        """What the importances measure, as on a plot's axis."""
        return loss_label(self.scoring)

    def describe_method(self) -> str:
        """Say what was done on this table, as for the methods section of a paper.

        Returns
        -------
        str
            A paragraph on the rows, the rule, the loss, the test and any marks. After a
            blank line, each of its references has a line. A result that an earlier
            release stored gives only the settings that it kept, and says so.
        """
        return self.description or (
            "Permutation importances were computed with sklearn_condimp 0.3.0 or "
            f"earlier, as the {loss_in_words(self.scoring)}, with conditioning="
            f"{self.conditioning!r} and aggregate={self.aggregate!r}. That release did "
            "not record the rows, weights and groups, and its test differs from "
            "today's. For a full description, compute the result again."
        )

    def confidence_interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Give a two-sided interval for each importance.

        It covers the error of having only these rows to judge the model on, and with
        ``cv`` the variation between refits. It does not cover any inexactness of the
        conditioning. The test does, so the interval is stretched down to 0 unless the
        p-value is below ``1 - level``.

        The interval reaches further up than down. A few rows often carry much of an
        importance, and a sample that lacks them has too small an importance and too
        small an error. So the upper end takes the error to grow in proportion to the
        importance, up to 2.5 times.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level, between 0 and 1.

        Returns
        -------
        low, high : ndarray of shape (n_features,)
            The ends of the intervals.
        """
        check_share(level, "level")
        means, errors = self.importances_mean, self.standard_errors
        quantile = stdtrit(self.degrees_of_freedom, (1 + level) / 2)
        low = means - quantile * errors
        is_significant = self.pvalues < 1 - level
        low = np.where(is_significant, low, low.clip(max=0))
        # As in Wilson's interval, the error is taken at the end and not at the middle:
        # high = mean + quantile * variation * high. The stretch fades out towards 0.
        ratios = means.clip(min=0) / np.where(errors > 0, errors, np.inf)
        variation = ratios / np.maximum(ratios, _NOISE) ** 2
        stretch = np.minimum(quantile * variation, _MAX_STRETCH)
        return low, means + quantile * errors / (1 - stretch)

    def rank_intervals(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Give the best and the worst rank that each feature may have.

        The intervals hold for all features at once. One feature is certainly above
        another if their confidence intervals are apart, at a level that is corrected
        for the number of features (Klein, Wright and Wieczorek 2020). A feature that is
        marked, or has no standard error, may have any rank.

        Parameters
        ----------
        level : float, default=0.95
            The chance that every true rank is in its interval.

        Returns
        -------
        best, worst : ndarray of shape (n_features,)
            In the order of ``feature_names``. Rank 1 is the most important.
            ``to_frame()`` has them by name.
        """
        check_share(level, "level")
        n_features = len(self.feature_names)
        low, high = self.confidence_interval(level ** (1 / n_features))
        is_known = self.is_reliable & np.isfinite(low + high)
        low, high = np.where(is_known, low, -np.inf), np.where(is_known, high, np.inf)
        n_above = n_features - np.searchsorted(np.sort(low), high, side="right")
        return 1 + n_above, n_features - np.searchsorted(np.sort(high), low)

    def _adjusted_pvalues(self) -> np.ndarray:
        if np.isnan(self.pvalues).any():
            return np.full(len(self.pvalues), np.nan)
        return np.atleast_1d(false_discovery_control(self.pvalues))

    def _directions(self) -> np.ndarray:
        """Of the features that are significant, and are one column."""
        signs = self.effects.directions() if self.effects else {}
        is_shown = (self.pvalues < 1 - _LEVEL) & self.is_reliable
        found = [
            signs.get(n, "") if n not in self.feature_groups else ""
            for n in self.feature_names
        ]
        return np.where(is_shown, np.array(found, dtype=object), "")

    def _columns(self) -> dict[str, Any]:
        low, high = self.confidence_interval(_LEVEL)
        best, worst = self.rank_intervals(_LEVEL)
        differs = self.heterogeneity_pvalues
        partners = {
            a: [b for b in group if b != a] for group in self.together for a in group
        }
        return {
            "standard_error": self.standard_errors,
            "ci_low": low,
            "ci_high": high,
            "pvalue": self.pvalues,
            "pvalue_adjusted": self._adjusted_pvalues(),
            "is_reliable": self.is_reliable,
            "redundancy": self.redundancy,
            "permuted_fraction": self.permuted_fraction,
            "conditioned_on": [self.conditioned_on[n] for n in self.feature_names],
            "direction": self._directions(),
            "reason": self.reasons,
            "rank_best": best,
            "rank_worst": worst,
            "matters_with": [partners.get(name, []) for name in self.feature_names],
        } | ({} if differs is None else {"heterogeneity_pvalue": differs})

    def _table(self) -> Table:
        spec, differs = number_format(self.importances_mean), self.heterogeneity_pvalues
        low, high = self.confidence_interval(_LEVEL)
        numbers = {
            "importance": format_numbers(self.importances_mean, spec),
            f"{_LEVEL:.0%} interval": format_intervals(low, high, spec),
            "p": format_pvalues(self.pvalues),
            "adjusted p": format_pvalues(self._adjusted_pvalues()),
        }
        if differs is not None:
            numbers["p (segments differ)"] = format_pvalues(differs)
        texts: dict[str, Any] = {}
        if self.effects is not None:
            is_shown = (self.pvalues < 1 - _LEVEL) & self.is_reliable
            texts[f"effect on {self.effects.scale}"] = [
                self.effects._in_words(name)
                if shown and name not in self.feature_groups
                else ""
                for name, shown in zip(self.feature_names, is_shown, strict=True)
            ]
        texts["unreliable because"] = self.reasons
        return Table(
            self._summary(),
            self.feature_names,
            numbers,
            texts,
            self._order(),
            self._notes(),
        )

    def _summary(self) -> str:
        head = loss_in_words(self.scoring) + " per tree" * (self.aggregate == "tree")
        rule = self.conditioning
        head += ", " + _CONDITIONS.get(rule, f"with conditioning={rule!r}")
        name = self.scoring.removeprefix("neg_")
        sign = 1 if name == self.scoring else -1
        name = name.replace("_", " ") if name.isidentifier() else "score"
        scores = sign * np.array([self.model_score, self.constant_score])
        model, constant = format_numbers(scores, number_format(scores))
        if model:
            head += f"\nThe model's {_SCORE_NAMES.get(name, name)} is {model} on "
            head += f"{self.n_rows:,} {self.judged_on}"
            head += f" (a constant's: {constant})." if constant else "."
        return head

    def _notes(self) -> list[str]:
        """Explain what would surprise in this table, and nothing else."""
        notes = describe_groups(self.feature_groups)[:_GROUP_NOTES]
        if self.together:
            groups = "; ".join(map(list_names, self.together))
            notes.append(f"Significant only together: {groups}")
        differ = self.heterogeneity_pvalues
        if self.effects is not None and differ is not None and np.isnan(differ).all():
            notes.append(
                "The segments' slopes were not compared: that takes two segments with "
                "about ten rows or groups each."
            )
        if self.model_score <= self.constant_score:
            return [
                *notes,
                "The model is no better than a constant by this score, so its "
                "importances say little."
                + " The p-values are about the table, and do not need a good model."
                * bool(self.degrees_of_freedom),
            ]
        sizes, order = self.importances_mean, self._order()
        is_large = np.abs(sizes) > _LARGE * np.abs(sizes).max()
        least = sizes[self._adjusted_pvalues() < 1 - _LEVEL].min(initial=np.inf)
        is_large[order[:_TOP]] |= sizes[order[:_TOP]] > max(least, 0)
        causes = {
            "Large importance, large p ({}): the model uses it, but perhaps only as a "
            "stand-in for other features, or by chance.": (sizes > 0)
            & (self.pvalues >= 1 - _LEVEL),
            "Negative importance ({}): the model does better without it, by chance or "
            "because it has learned it badly.": sizes < 0,
        }
        for note, is_odd in causes.items():
            if len(rows := order[(is_odd & is_large & self.is_reliable)[order]]):
                notes.append(note.format(list_names(self.feature_names[rows], _TOP)))
        return notes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ImpurityResult(Report):
    """Impurity importances corrected with out-of-bag rows, in input order.

    Attributes
    ----------
    feature_names : ndarray of shape (n_features,)
        Column names, or ``x0``, ``x1``, ...
    importances_mean : ndarray of shape (n_features,)
        The mean over trees. It is not normalized, and may be negative.
    importances : ndarray of shape (n_features, n_trees)
        The importance in each tree.

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from sklearn_condimp import oob_impurity_importance
    >>> from sklearn_condimp.datasets import make_reading_skills
    >>> X, y = make_reading_skills(random_state=0)
    >>> forest = RandomForestRegressor(n_estimators=50, random_state=0).fit(X, y)
    >>> oob_impurity_importance(forest, X, y).importances.shape
    (3, 50)
    """

    importances: np.ndarray

    @property
    def importances_std(self) -> np.ndarray:
        """The spread over trees. It is not an error bar."""
        return self.importances.std(axis=1)

    @property
    def label(self) -> str:
        """What the importances measure, as on a plot's axis."""
        return "Decrease in impurity, out-of-bag"

    def _columns(self) -> dict[str, Any]:
        return {}

    def _summary(self) -> str:
        return f"{self.importances.shape[1]} trees"
