"""A fitted multilevel model: its estimates, labelled."""

from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from vatools.algebra import correlation
from vatools.coefficients import square
from vatools.constrained.constraints import Constraints
from vatools.constrained.result import LikelihoodFit
from vatools.constrained.testing import Refit, Simulate
from vatools.display import HypothesisTest, Summary
from vatools.errors import ConvergenceError, unknown
from vatools.multilevel.bootstrap import Bootstrap, refit, refit_simulated, resample
from vatools.multilevel.comparison import wald_equality
from vatools.multilevel.effects import predict_effects
from vatools.multilevel.levels import TwoLevels
from vatools.multilevel.prediction import by_outcome, expected_scores, new_scores
from vatools.multilevel.variances import variance_intervals
from vatools.simulation import Seed, run


@dataclass(frozen=True, repr=False, eq=False)
class Fit(TwoLevels, LikelihoodFit):
    """The result of ``va.fit``. It exists only if the fit converged."""

    method: str
    constraints: Constraints

    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients, (X'V⁻¹X)⁻¹."""
        cov = self.constraints.covariance(self.estimates.beta_cov[0])
        return square(cov, self.design.coefficients)

    @property
    def n_parameters(self) -> int:
        """The number of free coefficients and variance parameters."""
        free = len(self.design.coefficients) - int(self.constraints.equal.sum())
        return free + self.estimates.theta.shape[1]

    @property
    def school_corr(self) -> pd.DataFrame:
        """The correlations of a school's effects, rho_u: consistency or stability."""
        return square(correlation(self.estimates.school_cov[0]), self.design.effects)

    @property
    def pupil_corr(self) -> pd.DataFrame:
        """The correlations of a pupil's residuals, rho_e."""
        return square(correlation(self.estimates.pupil_cov[0]), list(self.pupil_cov))

    def variance_table(self, alpha: float = 0.05) -> pd.DataFrame:
        """Variances, covariances, correlations and ICCs, with standard errors and intervals.

        Standard errors come from the expected information. Intervals stay inside each
        parameter's range, also on the boundary. ``same-pupil corr`` and ``schoolmate corr``
        are the two further correlations of Leckie's section 2.2.
        """
        names, numbers = variance_intervals(
            self.design, self.statistics, self.estimates, self.method, 1 - alpha
        )
        return pd.DataFrame(numbers[0], names, ["estimate", "se", "lower", "upper"])

    def predict(
        self, data: pd.DataFrame | None = None, *, school_effects: bool = True
    ) -> pd.Series | pd.DataFrame:
        """Expected scores, X beta + Z u, for the rows of ``data`` or else the rows used.

        ``u`` is the school's EB prediction, and zero for a new school or with
        ``school_effects=False``. A row with a missing covariate or school gets NaN.
        """
        design, beta = self.design, self.estimates.beta[0]
        effects = self._predicted() if school_effects else None
        if data is not None:
            return by_outcome(design, new_scores(design, data, beta, effects), data.index)
        scores = np.where(design.observed, expected_scores(design, beta, effects), np.nan)
        return by_outcome(design, scores, design.index[design.rows])

    @property
    def resid(self) -> pd.Series | pd.DataFrame:
        """The pupil residuals, y - X beta - Z u, of the rows used."""
        return by_outcome(self.design, self._residuals(), self.design.index[self.design.rows])

    def test_equal(self, *names: str) -> HypothesisTest:
        """Wald test that some coefficients, or some rows of ``variance_table()``, are equal."""
        return wald_equality(self, names)

    def bootstrap(
        self,
        replicates: int = 1000,
        kind: str = "parametric",
        *,
        seed: Seed = None,
        executor: Executor | None = None,
    ) -> Bootstrap:
        """Refit the model to new scores for the same pupils.

        A ``"parametric"`` bootstrap draws normal school effects and pupil residuals. A
        ``"residual"`` bootstrap resamples the fitted ones, reflated to the model's variances.
        """
        if kind not in ("parametric", "residual"):
            raise unknown("kind", kind, ("parametric", "residual"))
        pools = (self._predicted(), self._residuals()) if kind == "residual" else None
        task = partial(resample, self.design, self.estimates, self.method, self.constraints, pools)
        chunk = min(250, 1 + 2_000_000 // self.statistics.sums.size)
        found = run(task, replicates, seed=seed, executor=executor, chunk=chunk)
        if not found["ok"].any():
            raise ConvergenceError("No bootstrap replicate converged.")
        estimate = pd.concat([self.params, self.variance_table()["estimate"]])
        draws = pd.DataFrame(found["draws"], columns=estimate.index)[found["ok"]]
        return Bootstrap(kind, estimate, draws, failed=replicates - len(draws))

    def summary(self) -> Summary:
        """Lay out the model, the rows used and dropped, and the estimates."""
        variances = self.variance_table()
        notes = [_boundary_note(variances["estimate"])] if self.boundary else []
        tables = {
            "Coefficients, with 95% intervals": self.coefficient_table(),
            "Variances, with 95% intervals": variances[~variances.index.str.match(r"\w+ cov\(")],
        }
        model = "Multilevel model" if self.design.effects else "Ordinary regression"
        return self._summary(f"{model}, fitted by {self.method.upper()}", tables, notes)

    def _refits(self) -> tuple[Refit, Simulate]:
        return partial(refit, self.statistics, "ml"), partial(refit_simulated, self.design)

    def _predicted(self) -> np.ndarray:
        return predict_effects(self.statistics, self.estimates).effect[0]

    def _residuals(self) -> np.ndarray:
        scores = np.array([self.design.y(k) for k in range(len(self.design.equations))])
        return scores - expected_scores(self.design, self.estimates.beta[0], self._predicted())


def _boundary_note(values: pd.Series) -> str:
    zero = values.index.str.startswith("school var(") & (values == 0)
    one = values.index.str.startswith("school corr(") & (values.abs() > 1 - 1e-9)
    found = [f"{name} is {value:.0f}" for name, value in values[zero | one].items()]
    cause = "; ".join(found) or "one school effect is an exact combination of the others"
    return (
        f"The maximum lies on the boundary: {cause}. This is the correct estimate, and is common "
        "with few or small schools. The intervals show what else the data allow."
    )
