"""Slopes, contrasts and curves, as the user gets them."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from .._data.features import list_names
from .._inference.slopes import Slopes
from .._migrations import upgraded
from .._runtime.exceptions import import_extra
from .plots.effects import EffectsDisplay
from .table import Printable, Table, format_intervals, format_numbers, number_format


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Effects(Printable):
    """Which way each column acts on y, and by how much, given the other columns.

    These are adjusted associations, from the regression behind the p-value: see
    :doc:`/effects`. An *entry* is a number's slope, or one level of a category. A
    number's gaps are levels too, which follow its slope.

    Attributes
    ----------
    features : ndarray of shape (n_entries,)
        The name of each entry's column.
    levels : ndarray of shape (n_entries,)
        Its level, or None for a slope. A category's commonest level is the reference,
        with an effect of 0. A number's level is "missing", or a code such as -999.
    outputs : list
        The classes or targets. It is ``[None]`` for a single number.
    estimates : ndarray of shape (n_entries, n_outputs)
        The change in y per unit of a numeric column, or a level's difference from the
        reference. NaN where it cannot be known.
    standard_errors : ndarray of shape (n_entries, n_outputs)
        Their sampling errors.
    ci_low, ci_high : ndarray of shape (n_entries, n_outputs)
        The ends of 95% intervals, which allow for some bias too.
    is_reliable : ndarray of shape (n_entries,)
        False if the feature is marked, or if the effect is mostly confounding.
    reasons : ndarray of shape (n_entries,)
        Why an entry is NaN or is marked, or "".
    scale : str
        What the effects are in, such as "probability".
    horizon : float or None
        For survival, the time up to which the mean time survived is taken.
    curves : dict
        By name, the arrays behind :meth:`curve`.
    contrasts : dict or None
        By a category's name, the arrays behind ``reference`` in :meth:`to_frame`. None
        in a result that release 0.3.0 stored.

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from sklearn_condimp import conditional_permutation_importance
    >>> from sklearn_condimp.datasets import make_reading_skills
    >>> X, y = make_reading_skills(as_frame=True, random_state=0)
    >>> forest = RandomForestRegressor(30, random_state=0).fit(X, y)
    >>> effects = conditional_permutation_importance(forest, X, y).effects
    >>> effects.directions()["age"]
    '+'
    """

    features: np.ndarray
    levels: np.ndarray
    outputs: list[Hashable]
    estimates: np.ndarray
    standard_errors: np.ndarray
    ci_low: np.ndarray
    ci_high: np.ndarray
    is_reliable: np.ndarray
    reasons: np.ndarray
    scale: str
    horizon: float | None = None
    curves: dict[str, dict[str, Any]]
    contrasts: dict[str, dict[str, np.ndarray]] | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(upgraded(Effects, state))

    def to_frame(self, reference: Mapping[str, Hashable] | None = None) -> Any:
        """Make a table with a row per entry and output.

        Parameters
        ----------
        reference : dict or None, default=None
            For some categories, the level to compare the others with, such as
            ``{"arm": "placebo"}``. The errors and intervals are those of the new
            differences.

        Returns
        -------
        pandas.DataFrame
            With the columns ``feature``, ``level``, ``output``, ``estimate``,
            ``standard_error``, ``ci_low``, ``ci_high``, ``is_reliable`` and ``reason``.
        """
        pandas, n_outputs = import_extra("pandas", "pandas"), len(self.outputs)
        numbers = np.array(
            [self.estimates, self.standard_errors, self.ci_low, self.ci_high]
        )
        if not isinstance(reference, Mapping | None):
            raise TypeError(
                "reference must be a dict of a level by column name, such as "
                f"{{'arm': 'placebo'}}, got {reference!r}."
            )
        for feature, level in (reference or {}).items():
            numbers[:, self._entries(feature)] = self._against(feature, level)
        return pandas.DataFrame(
            {
                "feature": self.features.repeat(n_outputs),
                # As objects, or pandas would turn None into NaN.
                "level": pandas.Series(self.levels.repeat(n_outputs), dtype=object),
                "output": pandas.Series(
                    self.outputs * len(self.features), dtype=object
                ),
                "estimate": numbers[0].ravel(),
                "standard_error": numbers[1].ravel(),
                "ci_low": numbers[2].ravel(),
                "ci_high": numbers[3].ravel(),
                "is_reliable": self.is_reliable.repeat(n_outputs),
                "reason": self.reasons.repeat(n_outputs),
            }
        )

    def _entries(self, feature: str) -> np.ndarray:
        """Return the positions of a column's entries."""
        if not len(entries := np.flatnonzero(self.features == feature)):
            raise ValueError(
                f"There is no column {feature!r}. Use one of "
                f"{list_names(dict.fromkeys(self.features))}."
            )
        return entries

    def _against(self, feature: str, level: Hashable) -> tuple[np.ndarray, ...]:
        """Return the estimates, errors and intervals' ends against another level."""
        entries = self._entries(feature)
        levels = self.levels[entries].tolist()
        if levels[0] is None:
            why = (
                self.reasons[entries[0]]
                if np.isnan(self.estimates[entries]).all()
                else ""
            )
            remedy = "if it holds codes or flags, give it a text or category dtype"
            raise ValueError(f"{feature!r} has no levels to compare: {why or remedy}.")
        if level not in set(levels):
            raise ValueError(
                f"{feature!r} has no estimate for a level {level!r}. Use one of "
                f"{levels}."
            )
        if self.contrasts is None:
            raise ValueError(
                "This result was stored by an earlier release, which did not keep what "
                "the errors of other contrasts need. Compute it again."
            )
        if np.isnan(self.estimates[entries[at := levels.index(level)]]).any():
            raise ValueError(
                f"{level!r} cannot be the reference of {feature!r}, as "
                f"{self.reasons[entries[at]]}. Choose another level."
            )
        return Slopes(**self.contrasts[feature]).intervals(at)[:4]

    def curve(self, feature: str, output: Hashable = None) -> Bunch:
        """Give a numeric column's curve, where it varies given the others.

        Parameters
        ----------
        feature : str
            The column's name.
        output : object, default=None
            One of ``outputs``. With several, None gives a row for each.

        Returns
        -------
        Bunch
            ``values`` of the column, with the ``estimate`` at each and its pointwise
            95% band, ``ci_low`` and ``ci_high``. The rows' mean effect is 0. A column
            whose slope is NaN has no values.
        """
        if self.levels[self._entries(feature)[0]] is not None:
            raise ValueError(
                f"{feature!r} is a category, so it has no curve. See to_frame()."
            )
        nothing = {"values": np.zeros(0), "band": np.zeros((3, len(self.outputs), 0))}
        curve = self.curves.get(feature, nothing)
        band = curve["band"].copy()
        if output is not None or len(self.outputs) == 1:
            if output is not None and output not in self.outputs:
                raise ValueError(
                    f"output must be one of {self.outputs}, got {output!r}."
                )
            band = band[:, 0 if output is None else self.outputs.index(output)]
        return Bunch(
            values=curve["values"].copy(),
            estimate=band[0],
            ci_low=band[1],
            ci_high=band[2],
        )

    def directions(self) -> dict[str, str]:
        """Give the signs of the effects whose intervals exclude 0.

        Returns
        -------
        dict
            By name: "+" or "-" for a number, "yes +" for a level, and "setosa +" for
            one of several outputs. Of many signs, the two clearest are given.
        """
        signs = 1 * (self.ci_low > 0) - 1 * (self.ci_high < 0)
        entries, outputs = signs.nonzero()
        clarity = (
            np.abs(self.estimates[entries, outputs])
            / self.standard_errors[entries, outputs]
        )
        found: dict[str, list[str]] = {}
        for k in np.argsort(-clarity, kind="stable"):
            j, output = entries[k], outputs[k]
            names = [
                self.levels[j],
                self.outputs[output] if len(self.outputs) > 1 else None,
            ]
            name = " for ".join(str(name) for name in names if name is not None)
            sign = "+" if signs[j, output] > 0 else "-"
            found.setdefault(self.features[j], []).append(f"{name} {sign}".lstrip())
        return {
            name: ", ".join(texts[:2] + ["..."] * (len(texts) > 2))
            for name, texts in found.items()
        }

    def plot(self, features: Any = None, **kwargs: Any) -> EffectsDisplay:
        """Draw a panel per column.

        Parameters
        ----------
        features : list of str or None, default=None
            The columns to draw. None takes up to 12, with the clearest effects first.
        **kwargs : dict
            Passed to :meth:`EffectsDisplay.plot`.

        Returns
        -------
        EffectsDisplay
            The display, already drawn.
        """
        return EffectsDisplay(self).plot(features=features, **kwargs)

    def _in_words(self, feature: str) -> str:
        """Return a column's clearest effect, such as "+0.52 for female vs male"."""
        entries = self._entries(feature)
        estimates = self.estimates[entries]
        is_clear = (self.ci_low[entries] > 0) | (self.ci_high[entries] < 0)
        is_clear &= self.is_reliable[entries, np.newaxis]
        if not is_clear.any():
            return "" if np.isnan(estimates).all() else "no clear direction"
        errors = np.where(is_clear, self.standard_errors[entries], np.inf).clip(1e-300)
        j, k = np.unravel_index(np.abs(estimates / errors).argmax(), errors.shape)
        levels, curve = self.levels[entries], self.curves.get(feature, {})
        if levels[0] is not None:
            what = f"for {levels[j]} vs {levels[(estimates == 0).all(axis=1).argmax()]}"
        elif j:
            what = f"if {levels[j]}"
        elif np.array_equal(curve.get("values", []), [0, 1]):
            what = "for 1 vs 0"
        else:
            what = "per day" if curve.get("unit") else "per unit"
        text = f"{estimates[j, k]:+{number_format(estimates[j, k])}} {what}"
        if len(self.outputs) > 1:
            kind = "class" if self.scale == "probability" else "target"
            text = f"{kind} {self.outputs[k]}: {text}"
        return text + f", and {is_clear.sum() - 1} more" * int(is_clear.sum() > 1)

    def _table(self) -> Table:
        names, estimates, intervals = [], [], []
        for j, k in np.ndindex(self.estimates.shape):
            output = self.outputs[k] if len(self.outputs) > 1 else None
            parts = self.features[j], self.levels[j], output
            names.append(", ".join(str(part) for part in parts if part is not None))
            numbers = self.estimates[j, k], self.ci_low[j, k], self.ci_high[j, k]
            estimates += format_numbers(numbers[:1], spec := number_format(numbers))
            (interval,) = format_intervals(numbers[1:2], numbers[2:], spec)
            intervals.append(interval if any(numbers) else "reference")
        return Table(
            f"change in {self.scale} per unit or from a reference, given other columns",
            names,
            {"effect": estimates, "95% interval": intervals},
            {"note": self.reasons.repeat(len(self.outputs))},
        )
