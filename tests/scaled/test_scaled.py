import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import vatools as va
from vatools.papers.ahammed_bhattacharya import jsp_scores
from vatools.scaled import estimation

REFERENCE = json.loads((Path(__file__).parents[1] / "reference/constrained.json").read_text())
FORMULA, RULES = "y ~ a + b + (1 + z | unit)", ["a >= 0", "b >= a"]


def simulate(seed, units=30, spread=1.0, keep=0.85):
    """Four outcomes, some missing, a random slope, and a truth that breaks RULES."""
    rng = np.random.default_rng(seed)
    unit, test = np.divmod(np.arange(4 * units), 4)
    a, b, z, error = rng.normal(size=(4, len(unit)))
    effects = spread * rng.normal(size=(units, 2))[unit] @ [[1, 0.4], [0, 0.7]]
    y = (2 + 0.5 * a + 0.1 * b + effects[:, 0] + effects[:, 1] * z + error) * 3.0**test
    frame = pd.DataFrame({"y": y, "a": a, "b": b, "z": z, "unit": unit, "test": test})
    return frame.sample(frac=keep, random_state=rng)


def dense(frame, values):
    """The mean and covariance of all the scores, from beta, D's triangle and the variances."""
    x, z = (frame.assign(one=1)[["one", *names]].to_numpy() for names in ("ab", "z"))
    scale, unit = np.sqrt(values[6:])[frame["test"]], frame["unit"].to_numpy()
    cov = z @ values[[3, 4, 4, 5]].reshape(2, 2) @ z.T * (unit == unit[:, None]) + np.eye(len(z))
    return scale * (x @ values[:3]), cov * np.outer(scale, scale)


def dense_llf(frame, values):
    mean, cov = dense(frame, values)
    factor = stats.Covariance.from_cholesky(np.linalg.cholesky(cov))
    return stats.multivariate_normal.logpdf(frame["y"], mean, factor)


def everything(fit):
    return np.append(fit.params, fit.variance_table()["estimate"])


@pytest.mark.parametrize("formula", REFERENCE["fits"])
def test_matches_nlme_profiled_over_the_scales(formula):
    fit, expected = va.fit_scaled(formula, jsp_scores(), "subject"), REFERENCE["fits"][formula]
    assert fit.llf == pytest.approx(expected["llf"], abs=1e-5)
    for name in ("params", "scale_variances", "unit_cov"):
        assert_allclose(getattr(fit, name), expected[name], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("rules", "spread"), [(None, 3), (RULES, 3), ("a = b", 3), (RULES, 0)])
def test_reaches_the_maximum_of_the_dense_likelihood(rules, spread):
    frame = simulate(1, units=15, spread=spread)
    fit = va.fit_scaled(FORMULA, frame, "test", constraints=rules)
    assert fit.llf == pytest.approx(dense_llf(frame, everything(fit)), abs=1e-8)
    assert fit.boundary == (spread == 0)

    def unpack(v):
        return np.r_[v[:3], v[3] ** 2, v[3] * v[4], v[4] ** 2 + v[5] ** 2, np.exp(v[6:])]

    matrix = np.pad(fit.constraints.matrix, [(0, 0), (0, 7)])
    best = optimize.minimize(
        lambda v: -dense_llf(frame, unpack(v)) / 50,
        np.r_[2, 0, 0, 1, 0, 1, np.log(9.0) * np.arange(4)],
        method="SLSQP",
        constraints=rules
        and optimize.LinearConstraint(matrix, 0, np.inf if rules == RULES else 0)
        or (),
        options={"ftol": 1e-11, "maxiter": 300},
    )
    assert fit.llf == pytest.approx(-50 * best.fun, abs=1e-6)
    assert_allclose(everything(fit), unpack(best.x), rtol=2e-3, atol=2e-4)


@pytest.mark.parametrize("pooled", [False, True])
def test_standard_errors_invert_the_dense_information(pooled):
    frame = simulate(2, units=60 if pooled else 25, keep=0.95)
    if pooled:
        frame["z"] = frame["test"]
    fit = va.fit_scaled(FORMULA, frame, "test")
    assert (len(fit.statistics.layout.split_kind) < frame["unit"].nunique()) == pooled
    values = everything(fit)
    assert fit.llf == pytest.approx(dense_llf(frame, values), abs=1e-8)
    pd.testing.assert_series_equal(
        fit.fittedvalues, pd.Series(dense(frame, values)[0], frame.index)
    )
    precision = np.linalg.inv(dense(frame, values)[1])
    nudged = [dense(frame, values + 1e-30j * step) for step in np.eye(10)]
    means, covs = (np.array(part).imag * 1e30 for part in zip(*nudged))
    covs = precision @ covs
    information = means @ precision @ means.T + np.einsum("sab,tba->st", covs, covs) / 2
    expected = np.linalg.inv(information)
    assert_allclose(fit.cov_params(), expected[:3, :3], rtol=1e-7)
    assert_allclose(fit.variance_table()["se"], np.sqrt(np.diag(expected))[3:], rtol=1e-7)
    assert fit.bse["Intercept"] > 1.1 * np.sqrt(np.linalg.inv(information[:3, :3])[0, 0])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rules", [None, RULES, ["a = 0", "b = 0"]])
def test_ecme_never_falls_and_agrees_with_scoring(seed, rules):
    frame = simulate(seed, units=60)
    slow, quick = (
        va.fit_scaled(FORMULA, frame, "test", constraints=rules, method=method)
        for method in ("ecme", "scoring")
    )
    assert slow.trace.diff().min() > -1e-10
    assert slow.trace.iloc[0] < slow.trace.iloc[-1] == slow.llf
    assert slow.llf == pytest.approx(quick.llf, abs=1e-7)
    assert_allclose(everything(slow), everything(quick), rtol=1e-3, atol=1e-5)


def test_a_fit_that_stops_short_is_an_error(monkeypatch):
    monkeypatch.setattr(estimation, "ECME_ITERATIONS", 5)
    with pytest.raises(va.ConvergenceError, match="method='scoring'"):
        va.fit_scaled(FORMULA, simulate(0), "test", method="ecme")


def test_outcomes_that_copy_each_other_have_no_maximum():
    frame = simulate(0, keep=1)
    frame["y"] = frame.groupby("unit")["y"].transform("first") * (1 + frame["test"])
    with pytest.raises(va.ConvergenceError, match="follows exactly"):
        va.fit_scaled("y ~ 1 + (1 | unit)", frame, "test")


def test_units_and_origins_change_nothing_else():
    frame, formula = simulate(3), "y ~ C(test) + a + b + (1 + z | unit)"
    units = np.array([1e-3, 1, 50, 1e4])
    y = (frame["y"] + 1e4) * units[frame["test"]]
    moved = frame.assign(y=y, a=frame["a"] + 1e6, b=frame["b"] + 2013, z=frame["z"] * 1e3 + 1e5)
    fit, other = (
        va.fit_scaled(formula, data, "test", constraints=RULES) for data in (frame, moved)
    )
    assert_allclose(other.params[["a", "b"]], fit.params[["a", "b"]], rtol=1e-4)
    assert_allclose(other.bse[["a", "b"]], fit.bse[["a", "b"]], rtol=1e-4)
    assert_allclose(other.scale_variances, fit.scale_variances * units**2, rtol=1e-4)
    assert other.test().statistic == pytest.approx(fit.test().statistic, abs=1e-5)


def test_one_outcome_is_the_ordinary_multilevel_model():
    exam, formula = (
        va.datasets.load("exam").assign(test="GCSE"),
        "normexam ~ standLRT + (1 | school)",
    )
    scaled, plain = va.fit_scaled(formula, exam, "test"), va.fit(formula, exam)
    assert_allclose([scaled.llf, scaled.aic], [plain.llf, plain.aic], rtol=1e-10)
    assert_allclose(scaled.unscaled_params["GCSE"], plain.params, atol=1e-6)


def test_an_equality_is_the_model_without_the_term():
    frame = simulate(4)
    held = va.fit_scaled(FORMULA, frame, "test", constraints="a = 0")
    dropped = va.fit_scaled("y ~ b + (1 + z | unit)", frame, "test")
    assert held.params["a"] == held.bse["a"] == 0
    assert_allclose(held.bse.drop("a"), dropped.bse, rtol=1e-5)
    assert_allclose(held.variance_table(), dropped.variance_table(), rtol=1e-4)
    assert held.aic == pytest.approx(dropped.aic)


def test_summary_counts_rows_names_edges_and_escapes_labels():
    frame = simulate(5, keep=1)
    frame["test"] = frame["test"].map(dict(enumerate(["<b>", "x", "y", "z"])))
    frame.loc[[0, 1, 2], "y"], frame.loc[9, "test"] = np.nan, None
    fit = pickle.loads(pickle.dumps(va.fit_scaled(FORMULA, frame, "test", constraints=RULES)))
    assert fit.nobs == 116
    assert "116 used, 4 dropped" in repr(fit) and "edge of b >= a" in repr(fit)
    assert "<b>" not in fit._repr_html_()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"outcome": "tset"}, "Did you mean 'test'"),
        ({"outcome": "a"}, "limit is 50 outcomes"),
        ({"outcome": ["a", "b"]}, "melt"),
        ({"formula": "y ~ a"}, "random term"),
        ({"formula": "y ~ a + (0 + C(test) | unit)"}, "cannot tell the variances"),
        ({"formula": "flat ~ a + (1 | unit)"}, "do not vary where 'test' is '2'"),
        ({"method": "reml"}, "'scoring', 'ecme'"),
        ({"constraints": "z >= 0"}, "no coefficient 'z'"),
    ],
)
def test_bad_input_is_explained(change, message):
    frame = simulate(6).assign(flat=lambda data: data["y"].where(data["test"] != 2, 7))
    with pytest.raises(va.DataError, match=message):
        va.fit_scaled(**{"formula": FORMULA, "data": frame, "outcome": "test"} | change)
