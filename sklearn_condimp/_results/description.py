"""The paragraph for a paper: what was done on this table, with its references."""

from importlib import import_module

import numpy as np

from .._data.features import list_names
from .._holdout.study import Study
from .._inference.estimates import Estimates
from .._losses import Loss
from .._models.estimators import unwrap
from .importance import ImportanceResult, loss_in_words

# By the citation in the text. Each is listed if the paragraph cites it.
_REFERENCES = {
    "Andersen et al. 2004": "Andersen, P. K., Hansen, M. G. and Klein, J. P. (2004). "
    "Regression analysis of restricted mean survival time based on "
    "pseudo-observations. Lifetime Data Analysis 10, 335-350.",
    "Benjamini and Hochberg 1995": "Benjamini, Y. and Hochberg, Y. (1995). Controlling "
    "the false discovery rate: a practical and powerful approach to multiple testing. "
    "Journal of the Royal Statistical Society B 57, 289-300.",
    "Breiman 2001": "Breiman, L. (2001). Random forests. Machine Learning 45, 5-32.",
    "Debeer and Strobl 2020": "Debeer, D. and Strobl, C. (2020). Conditional "
    "permutation importance revisited. BMC Bioinformatics 21, 307.",
    "Robinson 1988": "Robinson, P. M. (1988). Root-N-consistent semiparametric "
    "regression. Econometrica 56, 931-954.",
    "Shah and Peters 2020": "Shah, R. D. and Peters, J. (2020). The hardness of "
    "conditional independence testing and the generalised covariance measure. Annals "
    "of Statistics 48, 1514-1538.",
    "Strobl et al. 2008": "Strobl, C., Boulesteix, A.-L., Kneib, T., Augustin, T. and "
    "Zeileis, A. (2008). Conditional variable importance for random forests. BMC "
    "Bioinformatics 9, 307.",
    "Welch 1951": "Welch, B. L. (1951). On the comparison of several mean values: an "
    "alternative approach. Biometrika 38, 330-336.",
}
_CELLS = (
    "Each feature was permuted within the cells that a tree's cutpoints form in the "
    "features associated with it"
)
_RULES = {
    "matched": "Each feature's values were exchanged between rows that are alike in "
    "what the other features predict of it, according to {learner}. This matching rule "
    "is the package's own, unpublished extension of conditional permutation importance "
    "(Strobl et al. 2008).",
    "party": _CELLS + " (Strobl et al. 2008).",
    "permimp": _CELLS + " (Debeer and Strobl 2020).",
    "none": "Each feature was permuted at random, without regard to the other features "
    "(Breiman 2001).",
}


def describe(
    study: Study, estimates: Estimates, result: ImportanceResult, segment: str = ""
) -> str:
    """Return the paragraph, and after a blank line each reference on a line.

    If the `result` is that of one segment, `segment` has its label.
    """
    sentences = [*_importance(study, result, segment), *_rows(study)]
    if result.degrees_of_freedom:
        sentences += _test(study, estimates, result, segment)
    else:
        sentences.append("No standard errors or p-values were computed.")
    if result.together:
        groups = "; ".join(map(list_names, result.together))
        sentences.append(
            "Correlated features without a finding of their own were also tested "
            f"jointly, and these were significant together (p < 0.01): {groups}."
        )
    if result.effects is not None:
        sentences += _effects(result, segment)
    for reason in dict.fromkeys(filter(None, result.reasons)):
        names = list_names(result.feature_names[result.reasons == reason])
        sentences.append(f"The package marked {names} as unreliable ({reason}).")
    paragraph = " ".join(sentences)
    cited = [text for citation, text in _REFERENCES.items() if citation in paragraph]
    return "\n".join([paragraph, "", *cited])


def _importance(study: Study, result: ImportanceResult, segment: str) -> list[str]:
    """Say which model was judged, by which loss, and how values were exchanged."""
    options, predictor = study.options, unwrap(study.folds[0].model.estimator)[1]
    # The package imports this module before it has a version.
    version = import_module(__name__.partition(".")[0]).__version__
    n_parts = result.importances.shape[1]
    if study.splits:
        parts = "folds" + " and their trees" * study.per_tree
    else:
        parts = "trees" if study.per_tree else "random repeats"
    learner = "a ridge regression with nonlinear terms"
    if options.conditioning_estimator is not None:
        learner = f"a cross-fitted {type(options.conditioning_estimator).__name__}"
    sentences = [
        f"Permutation importances of the fitted {type(predictor).__name__} were "
        f"computed with sklearn_condimp {version}, on {result.n_rows:,} "
        f"{result.judged_on}{segment and ' of the segment ' + segment}.",
        _RULES[options.conditioning].format(learner=learner),
        f"A feature's importance is the resulting {loss_in_words(result.scoring)} of "
        + ("a single tree" if study.per_tree else "the model's predictions")
        + (f", averaged over {n_parts} {parts}." if n_parts > 1 else "."),
    ]
    if options.condition_on is not None:
        sentences.append("Conditioning sets were specified by the authors.")
    if groups := list(result.feature_groups):
        sentences.append(
            f"The columns of each group ({list_names(groups)}) were exchanged together."
        )
    return sentences


def _rows(study: Study) -> list[str]:
    """Say how the rows were weighed and kept apart."""
    sentences = []
    if np.ptp(study.weights):
        sentences.append("Sample weights were applied to the loss and to any tests.")
    if n_left := len(study.data.weights) - len(study.weights):
        sentences.append(f"Rows with a weight of 0 ({n_left:,}) were left out.")
    if study.strata is not None:
        n_strata = len(np.unique(study.strata))
        sentences.append(f"Values were exchanged only within {n_strata:,} strata.")
    return sentences


def _test(
    study: Study, estimates: Estimates, result: ImportanceResult, segment: str
) -> list[str]:
    """Say what a p-value tests, and what was assumed of the errors."""
    loss, found = study.loss, estimates.by_feature
    assert isinstance(loss, Loss)
    if study.options.conditioning == "none":
        given, how = "", "a test of their covariance"
    else:
        is_all = study.options.conditioning == "matched"
        is_all &= study.options.condition_on is None
        others = "the other features" if is_all else "those that it was conditioned on"
        given = f" given {others}"
        how = (
            "a test of the covariance of their residuals from a regression on those "
            "features, which is linear unless the data show shared nonlinear structure"
        )
    sentences = [
        "The p-values are for the hypothesis that the feature is independent of the "
        f"outcome{given}{', within strata' * (study.strata is not None)}. They come "
        f"from {how} (a variant of the generalised covariance measure; Shah and Peters "
        "2020), and not from the importances. The feature entered as a line, as a "
        "curve and by its contribution to the model's predictions, with a weighted "
        "Bonferroni correction for the three."
    ]
    if loss.target.is_survival:
        sentences.append("The outcome was represented by martingale residuals.")
    elif not loss.target.classes:
        sentences.append(
            "For the test, any extreme residuals of the outcome were winsorized."
            if loss.follows_mean
            else "Where the loss has a gradient, the test used that as the outcome."
        )
    units = "robust to unequal variances, and treat the rows as independent"
    if study.subjects is not None:
        kind = "set of identical rows" if study.data.groups is None else "group"
        n_units = len(np.unique(study.subjects))
        units = f"clustered by {kind} ({n_units:,} clusters in all)"
    serial = [study.features.names[j] for j, one in found.items() if one.is_serial]
    sentences.append(f"Standard errors are {units}.")
    if estimates.is_time_ordered:
        sentences.append(
            "The rows were taken as a time series, however: the tests used a "
            "Prais-Winsten transformation, and allow for autocorrelation."
        )
    elif serial:
        sentences.append(
            f"The tests of {list_names(serial)}, however, allow for autocorrelation, "
            "as the residuals followed the order of the rows."
        )
    if segment:
        sentences.append(
            "The segment's p-value is the larger of that test's on all rows, and of a "
            "one-sided t test's of the importance in the segment."
        )
    return [
        *sentences,
        f"The adjusted p-values are for the false discovery rate among {len(found):,} "
        f"feature{'s' * (len(found) > 1)} (Benjamini and Hochberg 1995).",
    ]


def _effects(result: ImportanceResult, segment: str) -> list[str]:
    """Say what the slopes are, and how those of segments were compared."""
    assert result.effects is not None
    sentences = [
        f"Effects on {result.effects.scale} are slopes and contrasts from a partially "
        f"linear regression{segment and ' within the segment'} (Robinson 1988). They "
        "are adjusted associations, with 95% intervals that are widened for possible "
        "remaining bias."
    ]
    if result.effects.horizon is not None:
        sentences.append("They rest on pseudo-observations (Andersen et al. 2004).")
    if result.segments:
        pvalues = result.heterogeneity_pvalues
        is_tested = pvalues is not None and bool(np.isfinite(pvalues).any())
        sentences.append(
            f"Effects were also estimated within each of {len(result.segments)} "
            "segments"
            + ", and compared by Welch's analysis of variance (Welch 1951)" * is_tested
            + "."
        )
    return sentences
