"""A panel per column: its curve with a band, or its levels with bars."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np

from ..._data.features import find_columns
from .layout import LITERAL, add_legend, make_axes, starts_row, wrap

_MAX_PANELS = 12  # three rows fit a page
_PANEL_INCHES = 2.6, 2.3
_MAX_REACH = 3  # times the largest clear effect; a wider band would flatten that
_LABEL_POINTS = 160  # about a panel's width, which the levels' labels share


class EffectsDisplay:
    """Effects given the other columns, with 95% bands, on one vertical scale.

    Get it from :meth:`Effects.plot`. Ticks along the bottom are a column's deciles. A
    marked feature is dotted, and a band that would dwarf the clear effects runs off its
    panel. It needs matplotlib, which comes with the ``plot`` extra.

    Parameters
    ----------
    effects : Effects
        The numbers to draw. It is stored as an attribute.

    Attributes
    ----------
    features_ : list of str
        The columns that were drawn.
    axes_ : ndarray of matplotlib Axes
        One for each of them.
    ax_ : matplotlib Axes, or ndarray of them
        The same, or the only one.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from sklearn_condimp import conditional_permutation_importance
    >>> from sklearn_condimp.datasets import make_reading_skills
    >>> X, y = make_reading_skills(as_frame=True, random_state=0)
    >>> forest = RandomForestRegressor(30, random_state=0).fit(X, y)
    >>> effects = conditional_permutation_importance(forest, X, y).effects
    >>> effects.plot(features=["age"]).ax_.get_xlabel()
    'age'
    """

    def __init__(self, effects: Any) -> None:
        self.effects = effects

    def plot(
        self,
        ax: Any = None,
        *,
        features: Sequence[str | int] | None = None,
        **kwargs: Any,
    ) -> Self:
        """Draw the stored effects.

        Parameters
        ----------
        ax : matplotlib Axes or array-like of them, default=None
            One Axes per column, or a single one whose place they share. None makes a
            figure.
        features : list or None, default=None
            The columns to draw, by name or position. None takes up to 12, with the
            clearest effects first.
        **kwargs : dict
            Properties of the lines and points, such as ``color``.

        Returns
        -------
        EffectsDisplay
            This display.
        """
        effects, names = self.effects, self._choose(features)
        axes = make_axes(len(names), ax, divides=True)
        for k, (panel, name) in enumerate(zip(axes, names, strict=True)):
            if k:
                panel.sharey(axes[0])
            self._draw(panel, name, kwargs)
            panel.tick_params(axis="y", labelleft=starts_row(axes, k))
            if starts_row(axes, k):
                panel.set_ylabel(wrap(f"Effect on {effects.scale}", 24), **LITERAL)
        _, low, high = np.hstack([self._numbers(n).reshape(3, -1) for n in names])
        if (is_clear := (low > 0) | (high < 0)).any():
            reach = _MAX_REACH * np.abs([low, high])[:, is_clear].max()
            axes[0].set_ylim(np.clip(axes[0].get_ylim(), -reach, reach))
        self.features_, self.axes_, self.figure_ = names, axes, axes[0].figure
        self.ax_ = axes[0] if len(axes) == 1 else axes
        if (n_outputs := len(effects.outputs)) > 1:
            # A panel's last line is that at 0.
            lines = max((panel.lines[:-1] for panel in axes), key=len)[-n_outputs:]
            labels = [line.get_label() for line in lines]
            size = None if ax is None else "small"
            add_legend(axes[-1], lines, labels, ax is None, fontsize=size)
        if ax is None:
            shape = axes[0].get_subplotspec().get_geometry()[:2]
            self.figure_.set_size_inches(np.multiply(shape[::-1], _PANEL_INCHES) + 0.6)
            n_columns = len(set(effects.features))
            if features is None and len(names) < n_columns:
                note = f"The {len(names)} clearest of {n_columns} columns"
                self.figure_.supxlabel(note, fontsize="small")
        return self

    def _choose(self, features: Sequence[str | int] | None) -> list[str]:
        names = list(dict.fromkeys(self.effects.features))
        if features is None:
            known = [n for n in names if np.isfinite(self._numbers(n)).any()] or names
            return sorted(known, key=self._clarity, reverse=True)[:_MAX_PANELS]
        keys: Any = [features] if isinstance(features, str | Integral) else features
        if not len(keys):
            raise ValueError("features is empty. Name at least one, or pass None.")
        return [names[find_columns([key], names, "features")[0]] for key in keys]

    def _clarity(self, name: str) -> float:
        """Return the largest effect, in widths of its band."""
        estimates, low, high = self._numbers(name)
        widths = np.where(high > low, high - low, np.inf)
        return float(np.nan_to_num(np.abs(estimates) / widths).max(initial=0))

    def _numbers(self, name: str) -> np.ndarray:
        """Return the estimates and their bands, as (3, n_outputs, n_points)."""
        effects = self.effects
        if name in effects.curves:
            return effects.curves[name]["band"]
        entries = effects.features == name
        numbers = effects.estimates, effects.ci_low, effects.ci_high
        return np.array([values[entries].T for values in numbers])

    def _draw(self, ax: Any, name: str, style: dict[str, Any]) -> None:
        """Draw one column's curve with its band, or its levels with their bars."""
        effects, numbers = self.effects, self._numbers(name)
        entries = np.flatnonzero(effects.features == name)
        curve, n_outputs = effects.curves.get(name), numbers.shape[1]
        is_marked = not effects.is_reliable[entries[0]]
        is_category = effects.levels[entries[0]] is not None
        entries = entries if is_category else entries[:1]  # gaps are not drawn
        for k, (estimate, low, high) in enumerate(numbers.swapaxes(0, 1)):
            look = {"color": f"C{k}", "label": str(effects.outputs[k])} | style
            dashes = ":" if is_marked else "-"
            if curve and len(estimate) > 2:
                ax.plot(curve["values"], estimate, **{"linestyle": dashes} | look)
                ax.fill_between(
                    curve["values"], low, high, color=look["color"], alpha=0.2, lw=0
                )
            elif curve or is_category:
                at = curve["values"] if curve else np.arange(len(entries))
                # Side by side, within a third of the space between two levels.
                offset = (k - (n_outputs - 1) / 2) / n_outputs
                x = at + offset * np.diff(at).min(initial=1) / 3
                ax.plot(x, estimate, "x" if is_marked else "o", markersize=4, **look)
                ax.vlines(x, low, high, color=look["color"], linestyles=dashes)
                ax.set_xticks(at)
                ax.margins(x=0.5 / len(at))
        if is_category:
            levels = [str(level) for level in effects.levels[entries]]
            is_long = sum(map(len, levels)) > 20  # characters that fit side by side
            size = min(8, _LABEL_POINTS / len(levels))
            ax.set_xticklabels(levels, rotation=90 * is_long, fontsize=size, **LITERAL)
        elif curve is None:
            ax.set_xticks([])
        elif len(curve["values"]) > 2:
            is_whole = not (curve["values"] % 1).any()
            ax.locator_params(axis="x", nbins=4, integer=is_whole)
            ax.ticklabel_format(axis="x", useOffset=False)
            bottom = ax.get_xaxis_transform()
            ax.vlines(curve["deciles"], 0, 0.04, transform=bottom, color="0.3", lw=0.8)
        ax.axhline(0, color="0.5", linewidth=0.8, zorder=1)
        unit = f" ({curve['unit']})" if curve and curve["unit"] else ""
        ax.set_xlabel(wrap(name + unit, 30), **LITERAL)
        # A level that is not known is just left empty.
        reasons = effects.reasons[entries]
        reason = max(reasons) if is_marked or sum(reasons == "") <= is_category else ""
        if not (reason or curve or is_category):
            reason = "too few values for a curve"
        if reason:
            ax.set_title(wrap(reason, 34), fontsize="small", style="italic", **LITERAL)
