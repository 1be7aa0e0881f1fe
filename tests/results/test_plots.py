import sys
from types import SimpleNamespace

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_condimp import ImportanceDisplay
from sklearn_condimp.datasets import make_reading_skills
from sklearn_condimp.linear import dominance_analysis, relative_importance


def result(values, names="abc", margins=None, label="Loss"):
    values = np.array(values, dtype=float)
    made = SimpleNamespace(
        feature_names=np.array(list(names), dtype=object),
        importances_mean=values,
        label=label,
    )
    if margins is not None:
        made.confidence_interval = lambda level: (
            values - level * np.array(margins),
            values + level * np.array(margins),
        )
    return made


def points(ax):
    """(name, value) from the top of the picture to the bottom."""
    assert ax.yaxis_inverted()
    name = ax.yaxis.get_major_formatter()
    return [(name(y), x) for x, y in ax.lines[0].get_xydata()]


def visible_names(ax):
    return [text.get_text() for text in ax.get_yticklabels()]


def test_points_are_sorted_and_keep_their_bars():
    display = ImportanceDisplay.from_result(
        result([1, 3, -2], margins=[2, np.nan, 4]), level=0.5, c="red"
    )
    ax = display.ax_
    assert points(ax) == [("b", 3), ("a", 1), ("c", -2)]
    bars = ax.collections[0]
    assert_array_equal(bars.get_segments(), [[[0, 1], [2, 1]], [[-4, 2], [0, 2]]])
    assert mpl.colors.same_color(bars.get_color()[0], "red")
    assert ax.get_xlabel() == "Loss\n(bars: 50% interval)"
    assert (ax.get_title(), ax.get_ylabel()) == ("", "")
    assert display.figure_ is ax.figure


@pytest.mark.parametrize(
    ("margins", "level"), [(None, 0.95), (np.nan, 0.95), (1, None)]
)
def test_no_interval_means_no_bars(margins, level):
    made = result([1, 2, 3], margins=margins)
    ax = ImportanceDisplay.from_result(made, level=level).ax_
    assert not ax.collections
    assert ax.get_xlabel() == "Loss"


@pytest.mark.parametrize("values", [[5, 6, 7], [-5, -6, -7], [0, 0, 0], [1e-9, 1, 2]])
def test_the_zero_line_is_in_view(values):
    ax = ImportanceDisplay.from_result(result(values)).ax_
    assert_array_equal(ax.lines[1].get_xdata(), 0)
    assert ax.get_xlim()[0] < 0 < ax.get_xlim()[1]


def test_wide_data_is_cut_and_says_so():
    display = ImportanceDisplay.from_result(np.arange(50))
    assert visible_names(display.ax_) == [f"x{j}" for j in range(49, 19, -1)]
    assert display.ax_.get_ylabel() == "Top 30 of 50 features"
    assert len(points(display.plot(top_k=None).ax_)) == 50


def test_the_cut_keeps_large_negatives_and_drops_nan():
    ax = ImportanceDisplay.from_result(result([np.nan, -9, 0, 2], "abcd"), top_k=2).ax_
    assert points(ax) == [("d", 2), ("b", -9)]


def test_the_cut_keeps_the_best_of_every_panel():
    panels = [result([4, 3, 2, 1], "abcd"), [0, 0, 0, 0.1]]
    ax = ImportanceDisplay.from_results(panels, top_k=3).ax_[0]
    assert visible_names(ax) == ["a", "b", "d"]


def test_panels_are_aligned_by_name():
    axes = ImportanceDisplay.from_results(
        {
            "one": result([1, 3, 2]),
            "two": result([30, 20, 10], "cba", margins=[2, 4, 6]),
            "series": pd.Series({"b": 0.2, "a": 0.1, "c": 0.3}),
        },
        level=0.5,
    ).ax_
    assert [ax.get_title() for ax in axes] == ["one", "two", "series"]
    assert points(axes[1]) == [("b", 20), ("c", 30), ("a", 10)]
    assert_array_equal(axes[1].collections[0].get_segments()[0][:, 0], [18, 22])
    assert points(axes[2]) == [("b", 0.2), ("c", 0.3), ("a", 0.1)]
    assert axes[2].get_xlim()[1] < 1


def test_results_with_different_groups_share_a_figure():
    grouped = result([9, 2], ["a and b", "c"], margins=1)
    axes = ImportanceDisplay.from_results([result([1, 3, 2]), grouped]).ax_
    assert visible_names(axes[0]) == ["b", "c", "a", "a and b"]
    drawn = [[pair for pair in points(ax) if np.isfinite(pair[1])] for ax in axes]
    assert drawn == [[("b", 3), ("c", 2), ("a", 1)], [("c", 2), ("a and b", 9)]]


def test_a_point_without_a_test_does_not_look_significant():
    def legend(results):
        display = ImportanceDisplay.from_results(results)
        return display.ax_, [t.get_text() for t in display.figure_.legends[0].texts]

    tested = result([1, 2, 3])
    tested.pvalues = np.array([0.5, 0.001, 0.001])
    axes, texts = legend([tested, [3, 2, 1]])
    assert [ax.lines[0].get_marker() for ax in axes] == ["o", "D"]
    assert texts == ["tells about y (p < 0.05)", "not significant", "no test"]
    # A feature that a result lacks is not drawn, and needs no entry.
    grouped = result([9, 2], ["a and b", "c"])
    grouped.pvalues = np.array([0.001, 0.5])
    assert "no test" not in legend([tested, grouped])[1]


def with_segments(n_segments):
    made = result([1, 3, 2])
    made.segments = {f"${k}_$": result([k, 0, -k]) for k in range(n_segments)}
    return made


def test_segments_are_drawn_side_by_side_on_one_scale():
    axes = ImportanceDisplay.from_result(with_segments(3)).ax_
    assert [ax.get_title() for ax in axes] == ["All rows", "$0_$", "$1_$", "$2_$"]
    assert points(axes[3]) == [("b", 0), ("c", -2), ("a", 2)]
    assert len({ax.get_xlim() for ax in axes}) == 1
    alone = ImportanceDisplay.from_result(with_segments(3), segments=False)
    assert points(alone.ax_) == points(axes[0])


@pytest.mark.parametrize(("n_segments", "has_axes"), [(8, False), (2, True)])
def test_many_segments_or_one_axes_make_a_heat_map(n_segments, has_axes):
    made = with_segments(n_segments)
    made.segments["$1_$"].pvalues = np.array([0.001, 1, 1])
    ax = plt.subplots()[1] if has_axes else None
    display = ImportanceDisplay.from_result(made, ax=ax)
    display.figure_.draw_without_rendering()
    ax, k = display.ax_, np.arange(n_segments)
    assert visible_names(ax) == ["b", "c", "a"]
    assert_array_equal(ax.images[0].get_array(), [[3, *0 * k], [2, *-k], [1, *k]])
    assert_array_equal(ax.lines[0].get_xydata(), [[2, 2]])


def test_an_array_takes_its_names_from_a_later_result():
    axes = ImportanceDisplay.from_results([np.array([1, 3, 2]), result([4, 5, 6])]).ax_
    assert points(axes[0]) == [("b", 3), ("c", 2), ("a", 1)]


def test_names_start_each_row_of_panels():
    axes = ImportanceDisplay.from_results([result([1, 2, 3])] * 7).ax_
    assert [i for i, ax in enumerate(axes) if visible_names(ax)] == [0, 4]


@pytest.mark.parametrize("sharey", [False, True])
def test_the_callers_axes_are_used_and_not_resized(sharey):
    figure, axes = plt.subplots(1, 2, sharey=sharey, figsize=(3, 2))
    display = ImportanceDisplay.from_results([result([1, 2, 3])] * 2, ax=axes)
    assert list(display.ax_) == list(axes)
    assert [visible_names(ax) for ax in axes] == [["c", "b", "a"], []]
    assert_array_equal(figure.get_size_inches(), [3, 2])


@pytest.mark.parametrize("n_panels", [1, 5])
def test_long_text_is_not_clipped(n_panels):
    made = result([1, 2, 3], ["W" * 90, "b", "c"], margins=1, label="long label " * 8)
    display = ImportanceDisplay.from_results(
        {f"a rather long title for the panel {i}": made for i in range(n_panels)},
        top_k=3,
    )
    figure = display.figure_
    figure.draw_without_rendering()
    for ax in np.ravel(display.ax_):
        assert ax.bbox.width > 2 * figure.dpi
        for text in [ax.title, ax.xaxis.label, *ax.get_yticklabels()]:
            corners = text.get_window_extent().corners()
            assert figure.bbox.count_contains(corners) == 4


def test_text_is_never_parsed():
    text = r"$\not_math{$ 5% & more"
    made = {text: result([1, 2], [text, "b"], label=text)}
    ImportanceDisplay.from_results(made).figure_.draw_without_rendering()
    with mpl.rc_context({"text.usetex": True}):
        ax = ImportanceDisplay.from_results(made).ax_
    texts = [ax.title, ax.xaxis.label, *ax.get_yticklabels()]
    assert not any(text.get_usetex() for text in texts)


def test_linear_results_plot_themselves():
    X, y = make_reading_skills(random_state=0)
    lmg = relative_importance(X, y, n_bootstrap=50, random_state=0)
    assert_allclose(lmg.plot(level=0.8).intervals[0], lmg.confidence_interval(0.8))
    dominance = dominance_analysis(X, y)
    assert dominance.plot().ax_.get_xlabel() == dominance.label


def test_coefficients_are_ranked_by_magnitude():
    X = np.random.default_rng(0).normal(size=(50, 3))
    betas = relative_importance(X, X @ [1, -3, 2], method="standardized_beta")
    assert visible_names(betas.plot(top_k=1).ax_) == ["x1"]
    assert repr(betas).splitlines()[2].startswith("x1")


ABC = result([1, 2, 3])


@pytest.mark.parametrize(
    ("results", "options", "error", "message"),
    [
        ([], {}, ValueError, "empty"),
        (ABC, {}, TypeError, "use from_result"),
        ([ABC, "abc"], {}, TypeError, "Entry 1 must be"),
        ({"a": ABC, "b": [1, 2]}, {}, ValueError, "'b' has 2 values for 3"),
        ([ABC, result([1, 2, 3], "abd"), [1, 2, 3]], {}, ValueError, "plain array"),
        ([ABC, pd.Series([1, 2, 3], [2, 0, 1])], {}, ValueError, "differ"),
        ([result([1, 2], "aa")], {}, ValueError, "repeats"),
        ([ABC, result([1, 2, 3], "cba"), [1, 2, 3]], {}, ValueError, "orders"),
        ([ABC], {"top_k": 0}, ValueError, "top_k"),
        ([ABC], {"level": 95}, ValueError, "level"),
        ([ABC], {"ax": []}, ValueError, "one Axes per panel"),
    ],
)
def test_bad_arguments_are_refused_before_a_figure_opens(
    results, options, error, message
):
    with pytest.raises(error, match=message):
        ImportanceDisplay.from_results(results, **options)
    assert not plt.get_fignums()


@pytest.mark.parametrize(
    "change", [{"importances": [1]}, {"intervals": [0, 3]}, {"labels": "Loss"}]
)
def test_stored_numbers_must_fit_together(change):
    arguments = {"feature_names": ["a", "b"], "importances": [1, 2], **change}
    with pytest.raises(ValueError, match=next(iter(change))):
        ImportanceDisplay(**arguments).plot()


def test_missing_matplotlib_names_the_extra(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "matplotlib.pyplot", None)
        with pytest.raises(ImportError, match=r"sklearn_condimp\[plot\]"):
            ImportanceDisplay.from_result(ABC)
