"""Whatever order the model finds in a column, the conditioning has too."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri
from scipy.stats import rankdata
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder

from ..cases import importance

START = pd.Timestamp("2020-01-01")


def parse(frame):
    days = pd.to_datetime(frame.iloc[:, 0], format="%d/%m/%Y") - START
    return days.dt.days.to_numpy(float)[:, np.newaxis]


def weekday(frame):
    return frame.iloc[:, 0].dt.day_of_week.to_numpy(float)[:, np.newaxis]


def make_column(form, days):
    """The column, the step that reads it, and the number that it makes of it."""
    dates = pd.Series(START + pd.to_timedelta(days, "D"))
    text = dates.dt.strftime("%d/%m/%Y")
    in_order = text[np.argsort(days)].unique().tolist()
    return {
        "ISO text": (dates.dt.strftime("%Y-%m-%d"), OrdinalEncoder(), days),
        "period": (dates.dt.to_period("D"), OrdinalEncoder(), days),
        "listed order": (text, OrdinalEncoder(categories=[in_order]), days),
        "parsed text": (text, FunctionTransformer(parse), days),
        "weekday": (
            dates,
            FunctionTransformer(weekday),
            dates.dt.day_of_week.to_numpy(),
        ),
        "remainder": (days, FunctionTransformer(lambda X: X % 7), days % 7),
    }[form]


@pytest.mark.parametrize("trees", [True, False], ids=["forest", "ridge"])
@pytest.mark.parametrize(
    "form",
    ["ISO text", "period", "listed order", "parsed text", "weekday", "remainder"],
)
def test_a_proxy_of_what_the_model_reads_gets_no_credit(form, trees):
    rng = np.random.default_rng(0)
    column, step, seen = make_column(form, rng.integers(3000, size=1000))
    cause = (seen - seen.mean()) / seen.std()
    own, noise, error = rng.normal(size=(3, 1000))
    X = pd.DataFrame({"when": column, "proxy": cause + 0.4 * own, "noise": noise})
    y = 2 * cause + 0.5 * error
    read = make_column_transformer((step, ["when"]), remainder="passthrough")
    last = RandomForestRegressor(20, max_features=1, random_state=0)
    model = make_pipeline(read, last if trees else Ridge()).fit(X, y)
    result = importance(model, X, y, oob=trees)
    assert "when" in result.conditioned_on["proxy"]
    # The share of the normal scores that two draws of a row have in common.
    twins = ndtri(rankdata(cause + 0.4 * np.array([own, error]), axis=1) / 1001)
    assert result.redundancy[1] == pytest.approx(np.corrcoef(twins)[0, 1], abs=0.03)
    assert result.pvalues[0] < 0.001
    if trees:
        plain = importance(model, X, y, conditioning="none")
        assert result.importances_mean[1] < 0.07 * plain.importances_mean[1]
