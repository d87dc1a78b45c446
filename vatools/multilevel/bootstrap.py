"""The parametric bootstrap, and the residual bootstrap on reflated residuals."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from vatools.algebra import cholesky
from vatools.coefficients import percentile_intervals
from vatools.constrained.constraints import Constraints
from vatools.constrained.testing import Refit
from vatools.design import Design
from vatools.display import Report, Summary
from vatools.multilevel.effects import reflate
from vatools.multilevel.estimation import Estimates, estimate
from vatools.multilevel.prediction import expected_scores
from vatools.multilevel.statistics import Statistics, summarise
from vatools.multilevel.variances import derive


def simulate(
    design: Design,
    beta: np.ndarray,
    school_cov: np.ndarray,
    pupil_cov: np.ndarray,
    rng: np.random.Generator,
    size: int,
    residuals: tuple[np.ndarray, np.ndarray] | None = None,
) -> dict[str, np.ndarray]:
    """Draw new (size, pupils) scores for the same pupils, for ``summarise(replace=...)``.

    Effects are normal, unless ``residuals`` gives (schools, effects) and (equations, pupils)
    values to resample. Those are centred, and reflated to undo their shrinkage.
    """

    def draw(count: int, cov: np.ndarray, pool: np.ndarray | None) -> np.ndarray:
        if pool is None:
            return rng.standard_normal((size, count, len(cov))) @ cholesky(cov).T
        return reflate(pool - pool.mean(axis=0), cov)[rng.integers(len(pool), size=(size, count))]

    effects = draw(len(design.schools), school_cov, residuals[0] if residuals else None)
    expected = expected_scores(design, beta, effects)
    scores = {f.name: np.full((size, len(design.rows)), np.nan) for f in design.formulas}
    sets, pattern = design.patterns
    for s, has in enumerate(sets):
        pupils = np.flatnonzero(pattern == s)
        pool = residuals[1][has][:, design.observed[has].all(axis=0)].T if residuals else None
        noise = draw(len(pupils), pupil_cov[has][:, has], pool)
        for position, k in enumerate(np.flatnonzero(has)):
            name = design.formulas[design.equations[k].formula].name
            scores[name][:, pupils] = expected[:, k, pupils] + noise[..., position]
    return scores


def simulate_statistics(
    design: Design,
    truth: Estimates,
    rng: np.random.Generator,
    size: int,
    residuals: tuple[np.ndarray, np.ndarray] | None = None,
) -> Statistics:
    """Simulate from a fit and summarise, holding only a few million scores at a time."""
    model = truth.beta[0], truth.school_cov[0], truth.pupil_cov[0]
    batch = max(2_000_000 // design.observed.size, 1)
    parts = [
        summarise(design, simulate(design, *model, rng, min(batch, size - done), residuals))
        for done in range(0, size, batch)
    ]
    tt, zz, sums = map(np.concatenate, zip(*((part.tt, part.zz, part.sums) for part in parts)))
    return replace(parts[0], tt=tt, zz=zz, sums=sums)


def refit(stats: Statistics, method: str, constraints: Constraints) -> Estimates:
    """Maximise the likelihood under constraints, of which there may be none."""
    found = estimate(stats, method, constraints.project if len(constraints) else None)
    return replace(found, beta=constraints.snap(found.beta, found.beta_cov))


def refit_simulated(design: Design, truth: Estimates, rng: np.random.Generator, size: int) -> Refit:
    """Draw data sets from a null fit, for the bootstrap test of constraints."""
    return partial(refit, simulate_statistics(design, truth, rng, size), "ml")


def resample(
    design: Design,
    truth: Estimates,
    method: str,
    constraints: Constraints,
    residuals: tuple[np.ndarray, np.ndarray] | None,
    rng: np.random.Generator,
    size: int,
) -> dict[str, np.ndarray]:
    """Draw and refit one batch of bootstrap replicates."""
    found = refit(simulate_statistics(design, truth, rng, size, residuals), method, constraints)
    variances = derive(design, found.school_cov, found.pupil_cov)
    return {"draws": np.column_stack([found.beta, *variances.values()]), "ok": found.converged}


@dataclass(frozen=True, repr=False)
class Bootstrap(Report):
    """Estimates from bootstrap replicates.

    Attributes
    ----------
    draws
        One row for each replicate that converged, one column for each parameter.
    failed
        The number of replicates that did not converge.
    """

    kind: str
    estimate: pd.Series
    draws: pd.DataFrame
    failed: int

    @property
    def bse(self) -> pd.Series:
        """Bootstrap standard errors."""
        return self.draws.std()

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Percentile intervals."""
        return percentile_intervals(self.draws, alpha)

    def summary(self) -> Summary:
        """Lay out each estimate with its bootstrap bias, standard error and 95% interval."""
        bias = self.draws.mean() - self.estimate
        table = pd.DataFrame({"estimate": self.estimate, "bias": bias, "se": self.bse})
        facts = {"Replicates": f"{len(self.draws):,} used, {self.failed:,} failed to converge"}
        tables = {"Estimates, with 95% percentile intervals": table.join(self.conf_int())}
        return Summary(f"{self.kind.capitalize()} bootstrap", facts, tables)
