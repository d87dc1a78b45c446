"""Ahammed and Bhattacharya (2022): their simulation study and their analysis of the JSP data."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from functools import partial

import numpy as np
import pandas as pd

from vatools import datasets, simulation
from vatools.constrained.chibar import chibar_tail, mixture_weights
from vatools.constrained.parsing import parse_constraints
from vatools.constrained.testing import likelihood_ratio
from vatools.papers import ledger
from vatools.scaled import ScaledFit, fit_scaled
from vatools.scaled.estimation import Estimates, scoring
from vatools.scaled.statistics import Layout, summarise

PAPER = "ahammed_bhattacharya"
REPLICATES = 3000
_SETTINGS = ledger.printed(PAPER, "Section 5")["Setting"]
UNIT_COV = _SETTINGS[["D11", "D12", "D12", "D22"]].to_numpy().reshape(2, 2)
SCALE_VARIANCES = _SETTINGS.filter(like="σ").to_numpy()
PARAMETERS = ["β0", "β1", "β2", *_SETTINGS.index]
POSITIVE = parse_constraints(["x1 >= 0", "x2 >= 0"], ["Intercept", "x1", "x2"])
TESTS = ["Unrestricted", "Restricted"]

TABLE_1 = {"β = (0, 0, 0)": 0.0, "β = (0, 0.05, 0.05)": 0.05, "β = (0, 0.10, 0.10)": 0.1}
TABLE_3 = {"β1 = .01": (0, 0.01, 0), "β2 = .03": (0, 0, 0.03)}
JSP_CONSTRAINTS = ["girl >= 0", "social <= 0", "raven >= 0"]


def layout(n: int) -> Layout:
    """Lay out Section 5: five outcomes for each of n units, x1 = 1..n and x2 = 0..4."""
    unit, outcome = np.divmod(np.arange(5 * n), 5)
    x = np.column_stack([np.ones(5 * n), unit + 1, outcome])
    return Layout(x, x[:, [0, 2]], outcome, unit)


def _parameters(fit: Estimates) -> np.ndarray:
    values = np.column_stack([fit.beta, fit.unit_cov[:, *np.tril_indices(2)], fit.scale_variances])
    return np.where(fit.converged[:, None], values, np.nan)


def _batch(n: int, beta: np.ndarray, rng: np.random.Generator, size: int) -> dict[str, np.ndarray]:
    design = layout(n)
    stats = summarise(design, design.draw(beta, SCALE_VARIANCES, UNIT_COV, rng, size))
    free = scoring(stats, parse_constraints(None, POSITIVE.names))
    constrained = scoring(stats, POSITIVE, free.theta)
    null = scoring(stats, POSITIVE.null(), constrained.theta)
    ratios = np.column_stack([likelihood_ratio(fit, null) for fit in (free, constrained)])
    weights = mixture_weights(null.beta_cov[:, 1:, 1:])
    pvalues = [chibar_tail(ratios[:, 0], [0, 0, 1]), chibar_tail(ratios[:, 1], weights)]
    return {
        "unconstrained": _parameters(free),
        "constrained": _parameters(constrained),
        "statistic": ratios,
        "pvalue": np.column_stack(pvalues),
        "boundary": free.boundary,
        "failed": np.isnan(ratios).any(axis=1),
    }


def study(
    n: int,
    beta: Sequence[float],
    replicates: int = REPLICATES,
    *,
    seed: simulation.Seed = None,
    executor: Executor | None = None,
) -> dict[str, np.ndarray]:
    """Simulate Section 5's design, and fit each data set freely, under H1 and under H0.

    Returns arrays with a row for every replicate: the ``unconstrained`` and ``constrained``
    estimates of ``PARAMETERS``; the ``statistic`` and ``pvalue`` of the two ``TESTS``;
    whether D is on the ``boundary``; and whether a fit ``failed``, which leaves NaN.

    >>> result = study(20, (0, 0, 0), 50, seed=1)
    >>> print(result["constrained"][:, 1:3].min(), result["failed"].sum())
    0.0 0
    """
    task = partial(_batch, n, np.array(beta, dtype=float))
    return simulation.run(task, replicates, seed=seed, executor=executor, chunk=500)


def relative_mse(result: dict[str, np.ndarray], beta: Sequence[float]) -> pd.DataFrame:
    """Divide the constrained by the unconstrained mean squared error; se by the delta method."""
    truth = np.concatenate([beta, _SETTINGS])
    top, bottom = ((result[name] - truth) ** 2 for name in ("constrained", "unconstrained"))
    ratio = top.mean(axis=0) / bottom.mean(axis=0)
    se = (top - ratio * bottom).std(axis=0, ddof=1) / bottom.mean(axis=0) / np.sqrt(len(top))
    return pd.DataFrame({"estimate": ratio, "se": se}, PARAMETERS)


def rejection_rates(result: dict[str, np.ndarray], alpha: float = 0.05) -> pd.Series:
    """Return the share of replicates that each test rejects, or NaN if any fit failed."""
    return pd.Series(np.heaviside(alpha - result["pvalue"], 0).mean(axis=0), TESTS)


def jsp_scores() -> pd.DataFrame:
    """Stack the Junior School Project's two scores. A ``record`` is one pupil in one year."""
    jsp = datasets.load("jsp").rename(columns={"math": "maths"}).reset_index(names="record")
    jsp["girl"] = (jsp["gender"] == "girl").astype(int)
    others = jsp.columns.drop(["english", "maths"])
    return jsp.melt(list(others), var_name="subject", value_name="score")


def jsp_estimates(fit: ScaledFit) -> pd.Series:
    """Label a fit's coefficients and scales as the paper's are labelled in the ledger."""
    return pd.concat([fit.params, fit.scale_variances.add_prefix("σ² ")])


def _rates(source: str, rates: pd.DataFrame) -> pd.DataFrame:
    error = np.sqrt(rates * (1 - rates) / REPLICATES)
    return ledger.ours(source, rates, error, error)


def reproduce() -> Iterator[pd.DataFrame]:
    """Yield our value for everything that the paper prints. Each sample size is its own seed."""
    yield ledger.ours("Section 5", _SETTINGS.to_frame(), is_input=True)
    for row, slope in TABLE_1.items():
        table = relative_mse(study(20, (0, slope, slope), seed=20), (0, slope, slope))
        ratio, error = (table[[field]].T.set_axis([row]) for field in table)
        yield ledger.ours("Table 1", ratio, error, error)

    def rates(source: str, beta: Sequence[float]) -> pd.DataFrame:
        sizes = {row: int(row[4:]) for row in ledger.printed(PAPER, source).index}
        found = {row: rejection_rates(study(n, beta, seed=n)) for row, n in sizes.items()}
        return pd.DataFrame(found).T

    yield _rates("Table 2", rates("Table 2", (0, 0, 0)))
    for heading, beta in TABLE_3.items():
        yield _rates("Table 3", rates("Table 3", beta).add_suffix(f", {heading}"))
    yield from _reproduce_jsp()


def _reproduce_jsp() -> Iterator[pd.DataFrame]:
    jsp, long, fixed = datasets.load("jsp"), jsp_scores(), "score ~ girl + social + raven"
    fit = fit_scaled(f"{fixed} + (1 | record)", long, "subject", constraints=JSP_CONSTRAINTS)
    null = fit_scaled("score ~ 1 + (1 | record)", long, "subject")
    four = fit_scaled(f"{fixed} + (1 + school + class + id | record)", long, "subject")
    cov, test = four.unit_cov.to_numpy(), fit.test()
    columns = {
        "Data": {
            "Rows": len(jsp),
            "Variables": jsp.shape[1],
            "Pupils": jsp["id"].nunique(),
            "Schools": jsp["school"].nunique(),
            "Highest pupil number": jsp["id"].max(),
            "SD of English": jsp["english"].std(),
            "SD of maths": jsp["math"].std(),
        },
        "Null fit": jsp_estimates(null),
        "Alternative fit": jsp_estimates(fit),
        "Four random effects": {f"D{a + 1}{b + 1}": value for (a, b), value in np.ndenumerate(cov)},
        "Test": {
            "Likelihood ratio": test.statistic,
            "5% critical value": test.critical_value,
            "p-value": test.pvalue,
            "Unrestricted p-value": test.unrestricted.pvalue,
        },
    }
    for column, values in columns.items():
        yield ledger.ours("Section 6", pd.Series(values).to_frame(column))


_MODEL, _TEST = "constraints/13_scaled_model", "constraints/14_chi_bar_square"
_STUDY, _JSP = "constraints/15_simulation", "constraints/16_junior_school_project"
CONTENTS = {
    "Equation 2.1": ("The scaled linear mixed model", _MODEL),
    "Equation 2.2": ("The model in matrix form", _MODEL),
    "Equation 2.3": ("The log-likelihood", _MODEL),
    "Equation 3.1": ("The complete-data log-likelihood", _MODEL),
    "Equation 3.2": ("The quadratic programme for the coefficients", _MODEL),
    "Equation 3.3": ("The Fisher step for the scales", _MODEL),
    "Equation 4.1": ("The hypotheses", _TEST),
    "Equation 4.2": ("The likelihood-ratio statistic", _TEST),
    "Theorem 3.1": ("The statistic's distribution in large samples", _TEST),
    "Equation 4.3": ("The chi-bar-square tail", _TEST),
    "Equation 4.4": ("The statistic written out", _TEST),
    "Equation 4.5": ("The statistic as a difference of two distances", _TEST),
    "Equation 4.6": ("The covariance that sets the weights", _TEST),
    "Equation 4.7": ("Bounds on the p-value", _TEST),
    "Section 5": ("The design of the simulation study", _STUDY),
    "Table 1": ("Relative mean squared errors", _STUDY),
    "Table 2": ("Significance levels", _STUDY),
    "Table 3": ("Power", _STUDY),
    "Figure 1": ("English and maths against Raven's score", _JSP),
    "Section 6": ("The Junior School Project: data, estimates and test", _JSP),
}
REASONS = [
    ledger.Reason(
        "Table 1",
        "Theory gives one half for a coefficient on its boundary, and so does our simulation. "
        "We cannot account for the paper's lower value.",
        _STUDY,
        rows=["β = (0, 0, 0)"],
        columns=["β1"],
    ),
    ledger.Reason(
        "Table 1",
        "Ours follow large-sample theory for the 20 units described. The paper's are what a less "
        "precise estimate of β1 would give. Using 15 units, a number chosen after seeing the "
        "table, matches these cells but not the whole table, so the cause is not established.",
        _STUDY,
        columns=["β0", "β1"],
    ),
    ledger.Reason(
        "Table 1",
        "Both studies find that constraints do little for the variance parameters, but the "
        "ratios differ by more than their small simulation errors. We have not found why.",
        _STUDY,
    ),
    ledger.Reason(
        "Table 3",
        "A β2 of .03 is under a third of a standard error from zero, too little for this power. "
        "The heading is probably a misprint for β1 = .03. That reading, tried after seeing the "
        "table, gives the same pattern, though not every cell.",
        _STUDY,
        columns=[f"{test}, β2 = .03" for test in TESTS],
    ),
    ledger.Reason(
        "Table 3",
        "Our powers follow the smooth curve that large-sample theory gives. The paper's lie on "
        "both sides of it, and we have not found why.",
        _STUDY,
    ),
    ledger.Reason(
        "Section 6",
        "The file has 1,192 pupils, each with up to three rows; 1,618 is half the number of rows. "
        "The school numbers run to 50, but one is unused.",
        _JSP,
        columns=["Data"],
    ),
    ledger.Reason(
        "Section 6",
        "Ours are the maximum for one random intercept, the model that matches the null fit; four "
        "random effects give nearly the same. At the paper's two scales we get its four "
        "coefficients, but those scales are not at the maximum, and we have not found why.",
        _JSP,
        columns=["Alternative fit"],
    ),
    ledger.Reason(
        "Section 6",
        "Ours is the maximum, with the three identifiers used as numbers. EM gives all ten printed "
        "values if every record takes the last record's identifiers and D starts with variances "
        "of 1 and covariances of .5. We found this after seeing the values: it is the probable "
        "cause, but unconfirmed.",
        _JSP,
        columns=["Four random effects"],
    ),
    ledger.Reason(
        "Section 6",
        "At the paper's scales the statistic cannot exceed 7,305 against the null fit. Its "
        "critical value would need almost perfectly dependent estimates. The conclusion stands.",
        _JSP,
        columns=["Test"],
    ),
]
