"""Instrumental variables in a multilevel model: Spencer and Fielding's section 3.2."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from vatools.algebra import cholesky, inverse_cholesky
from vatools.coefficients import Coefficients, square, tail_areas
from vatools.design import Design
from vatools.display import HypothesisTest, Summary, number
from vatools.endogeneity.equations import Equations, read
from vatools.endogeneity.exclusion import Exclusion
from vatools.errors import DataError, unknown
from vatools.multilevel.levels import TwoLevels
from vatools.multilevel.variances import delta_method, derive


def fit_iv(outcome: str, first: str, data: pd.DataFrame) -> "IVFit":
    """Fit a value-added model whose prior score is endogenous, given instruments for it.

    Follows section 3.2 of Spencer and Fielding. The fixed part of the multilevel model
    ``first`` replaces the prior score in X, to make the instruments H. Then
    ``beta = (H'X)^-1 H'y``; IGLS estimates the variances, and so V, with beta held there; and
    the covariance of beta is ``(H'X)^-1 H'VH (X'H)^-1``.

    Parameters
    ----------
    outcome, first
        Two random-intercept formulas. Covariates in ``first`` alone are the instruments.
        With no random terms the method is two-stage least squares.

    Examples
    --------
    >>> from vatools.papers.spencer_fielding import stand_in
    >>> outcome, first = "alevel ~ gcse + (1 | school)", "gcse ~ subjects + (1 | school)"
    >>> fit = fit_iv(outcome, first, stand_in())
    >>> print(fit.first_stage.statistic > 10, len(fit.confidence_set()))
    True 1
    """
    model = read(outcome, first, data, schools=False)
    if not model.instruments:
        raise DataError(
            f"There is no excluded instrument: {first!r} needs a covariate that predicts "
            f"{model.prior!r} and is not in {outcome!r}. Without one its coefficient is not "
            "identified; va.endogeneity.sensitivity shows what different assumptions imply."
        )
    design, (main, prior) = model.design, model.design.equations
    stage = model.estimate(prior)
    (columns, schools), count = _compress(design), len(design.rows)
    x, scores = columns[:, main.x], columns[:, (main.y, prior.y)]
    predicted = columns[:, prior.x] @ stage.estimates.beta[0]

    # Any basis of H gives the same estimates, and an orthonormal one keeps their digits.
    basis = np.linalg.qr(np.column_stack([columns[:, model.controls], predicted])).Q
    if (basis[:, -1] @ scores[:, 1]) ** 2 < 1e-20 * count * design.moments(1, (prior.y,))[1].item():
        raise DataError(f"The instruments are exactly unrelated to {model.prior!r}. Find others.")
    inverse = np.linalg.inv(basis.T @ x)
    beta = inverse @ (basis.T @ scores[:, 0])
    final = model.estimate(main, fixed=beta)
    pupil, school = final.estimates.pupil_cov.item(), final.estimates.school_cov.sum()
    if not main.random:
        pupil *= count / (count - len(beta))  # the usual divisor of two-stage least squares
    sums = schools @ basis
    cov = inverse @ (pupil * np.eye(len(beta)) + school * sums.T @ sums) @ inverse.T

    reduced, sizes = columns[:, model.controls + model.instruments], design.sizes[0]
    exclusion = Exclusion.of(scores, reduced, len(model.instruments), schools, sizes)
    control = Exclusion.of(scores, np.column_stack([x, basis[:, -1]]), 1, schools, sizes)
    endogeneity = control.test((1, 0), "Durbin-Wu-Hausman test", f"{model.prior} is exogenous")
    return IVFit(
        final.design, final.statistics, final.estimates, model, stage, cov, exclusion, endogeneity
    )


def _compress(design: Design) -> tuple[np.ndarray, np.ndarray]:
    """Swap the pupils for a few rows with the same cross-products, and so the same regressions.

    Returns the design's columns on those rows, and the matrix that gives a column's school sums.
    """
    rows = cholesky(design.cross[0]).T
    schools = design.totals[0].T @ inverse_cholesky(design.cross[0]).T
    return rows + np.outer(rows[:, 0], design.shift), schools


@dataclass(frozen=True, repr=False, eq=False)
class IVFit(TwoLevels, Coefficients):
    """The result of ``fit_iv``. ``endogeneity`` tests whether instruments were needed at all.

    The variances and the school effects treat the coefficients as known.
    """

    _model: Equations
    _stage: TwoLevels
    _cov: np.ndarray
    _exclusion: Exclusion
    endogeneity: HypothesisTest

    def cov_params(self) -> pd.DataFrame:
        """The coefficients' covariance matrix, which misleads when the instruments are weak."""
        return square(self._cov, self.design.coefficients)

    def variance_table(self) -> pd.DataFrame:
        """The variances, with standard errors that treat the coefficients as known."""
        names, values, cov = delta_method(
            self.statistics, self.estimates, partial(derive, self.design)
        )
        return pd.DataFrame({"estimate": values[0], "se": np.sqrt(cov[0].diagonal())}, names)

    @property
    def first_params(self) -> pd.Series:
        """The coefficients of the first stage."""
        return pd.Series(self._stage.estimates.beta[0], self._stage.design.coefficients)

    @property
    def first_stage(self) -> HypothesisTest:
        """The F test of the instruments in the first stage. Below about 10 they are weak."""
        null = f"the instruments do not predict {self._model.prior}"
        return self._exclusion.test((0, 1), "First-stage strength", null)

    @property
    def overidentification(self) -> HypothesisTest | None:
        """Whether several instruments agree: the least Anderson-Rubin chi-square. None for one."""
        if (count := len(self._model.instruments)) == 1:
            return None
        value = count * self._exclusion.grid()[1]
        p, law = float(special.chdtrc(count - 1, value)), f"chi-square({count - 1})"
        return HypothesisTest("Over-identification test", "the instruments agree", value, p, law)

    def anderson_rubin(self, slope: float = 0) -> HypothesisTest:
        """Test a value of the endogenous coefficient, however weak the instruments."""
        null = f"{self._model.prior} = {slope:g}"
        return self._exclusion.test((1, -slope), "Anderson-Rubin test", null)

    def confidence_set(self, alpha: float = 0.05) -> list[tuple[float, float]]:
        """The values that ``anderson_rubin`` accepts: an interval, two rays, the line or none."""
        return self._exclusion.accepted(2 * tail_areas(1 - alpha)[0])

    def conf_int(self, alpha: float = 0.05, method: str = "anderson-rubin") -> pd.DataFrame:
        """Confidence intervals: the estimate plus or minus so many standard errors for ``"wald"``.

        By default the endogenous coefficient has the least interval that holds its
        ``confidence_set``, which is NaN if that is empty.
        """
        if method not in ("anderson-rubin", "wald"):
            raise unknown("method", method, ("anderson-rubin", "wald"))
        table = super().conf_int(alpha)
        if method == "anderson-rubin":
            pieces = self.confidence_set(alpha) or [(np.nan, np.nan)]
            table.loc[self._model.prior] = [pieces[0][0], pieces[-1][1]]
        return table

    def coefficient_table(self) -> pd.DataFrame:
        """Estimates, intervals and p-values: Anderson and Rubin's for the endogenous one."""
        table = super().coefficient_table()
        table.loc[self._model.prior, "p"] = self.anderson_rubin().pvalue
        return table

    def summary(self) -> Summary:
        """Lay out the estimates, the tests and any reason for doubt."""
        pieces = [f"[{number(lower)}, {number(upper)}]" for lower, upper in self.confidence_set()]
        tests = [t for t in (self.first_stage, self.endogeneity, self.overidentification) if t]
        rows = {t.name: (t.statistic, t.distribution, t.pvalue) for t in tests}
        tables = {
            "Coefficients, with 95% intervals": self.coefficient_table(),
            "Variances": self.variance_table(),
            "Tests": pd.DataFrame(rows.values(), list(rows), ["statistic", "distribution", "p"]),
        }
        found = " and ".join(pieces) or "empty, which suggests that an instrument is invalid"
        notes = [f"The Anderson-Rubin 95% set for {self._model.prior!r} is {found}."]
        if self.first_stage.statistic < 10:
            notes.append(
                "The instruments are weak (F is below 10). Rely on that set, and not on the "
                "estimates, the standard errors or the other intervals."
            )
        if len(tests) == 3 and tests[2].pvalue < 0.05:
            notes.append(
                "The instruments disagree, so at least one is probably invalid. Disagreement "
                "narrows the set, and should not be mistaken for precision."
            )
        if self.estimates.boundary[0]:
            notes.append("The school variance is estimated at zero, the edge of its range.")
        return Summary("Instrumental-variable fit", self._model.facts(), tables, notes)
