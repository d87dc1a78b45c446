"""A fitted scaled model: its estimates, labelled."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from vatools.coefficients import square
from vatools.constrained.constraints import Constraints
from vatools.constrained.result import LikelihoodFit
from vatools.constrained.testing import Refit, Simulate
from vatools.design import Design
from vatools.display import Summary
from vatools.scaled.estimation import Estimates, scoring
from vatools.scaled.statistics import Layout, Statistics, summarise


@dataclass(frozen=True, repr=False, eq=False)
class ScaledFit(LikelihoodFit):
    """The result of ``va.fit_scaled``. Its ``params`` are in error standard deviations."""

    design: Design
    statistics: Statistics
    estimates: Estimates
    constraints: Constraints

    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients, allowing for the estimated scales."""
        names = self.design.coefficients
        return square(self._joint_cov()[: len(names), : len(names)], names)

    @property
    def scale_variances(self) -> pd.Series:
        """Each outcome's error variance, sigma_k squared."""
        ((column, labels),) = self.design.labels.items()
        return pd.Series(self.estimates.scale_variances[0], labels.categories.rename(column))

    @property
    def unit_cov(self) -> pd.DataFrame:
        """The covariance matrix of a unit's random effects, D."""
        return square(self.estimates.unit_cov[0], self.design.effects)

    @property
    def unscaled_params(self) -> pd.DataFrame:
        """The coefficients in each outcome's own marks, sigma_k beta."""
        scales = np.sqrt(self.scale_variances)
        return pd.DataFrame(np.outer(self.params, scales), self.params.index, scales.index)

    @property
    def fittedvalues(self) -> pd.Series:
        """The expected marks of the rows used, sigma_k x' beta, with no random effects."""
        scales = np.sqrt(self.estimates.scale_variances[0])[self.statistics.layout.outcome]
        marks = scales * (self.design.x() @ self.estimates.beta[0])
        return pd.Series(marks, self.design.index[self.design.rows])

    @property
    def n_parameters(self) -> int:
        """The number of free coefficients, elements of D and scales."""
        return len(self._joint_cov()) - int(self.constraints.equal.sum())

    @property
    def trace(self) -> pd.Series:
        """The log-likelihood at the start, and after each iteration of ECME."""
        if self.estimates.trace is None:
            raise AttributeError("Only a fit with method='ecme' keeps a trace.")
        return pd.Series(self.estimates.trace, name="log-likelihood").rename_axis("iteration")

    def variance_table(self) -> pd.DataFrame:
        """The elements of D and the scale variances, with their standard errors."""
        effects, (rows, columns) = self.design.effects, np.tril_indices(len(self.unit_cov))
        names = [
            f"unit var({effects[a]})" if a == b else f"unit cov({effects[b]}, {effects[a]})"
            for a, b in zip(rows, columns)
        ] + [f"scale var({label})" for label in self.scale_variances.index]
        values = np.append(self.estimates.unit_cov[0, rows, columns], self.scale_variances)
        errors = np.sqrt(self._joint_cov().diagonal()[-len(names) :])
        return pd.DataFrame({"estimate": values, "se": errors}, names)

    def summary(self) -> Summary:
        """Lay out the model, the rows used and dropped, and the estimates."""
        notes = ["The maximum is on the boundary: D is singular."] * self.boundary
        tables = {
            "Coefficients, in error standard deviations": self.coefficient_table(),
            "Variances": self.variance_table(),
        }
        return self._summary("Scaled mixed model, by maximum likelihood", tables, notes)

    def _refits(self) -> tuple[Refit, Simulate]:
        return partial(scoring, self.statistics), partial(_simulate, self.statistics.layout)

    def _joint_cov(self) -> np.ndarray:
        return self.constraints.covariance(self.estimates.joint_cov[0])


def _simulate(layout: Layout, fit: Estimates, rng: np.random.Generator, size: int) -> Refit:
    scores = layout.draw(fit.beta[0], fit.scale_variances[0], fit.unit_cov[0], rng, size)
    return partial(scoring, summarise(layout, scores))
