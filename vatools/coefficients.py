"""What every fitted model offers about its coefficients, under statsmodels' names."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from vatools.design import Design
from vatools.display import Report
from vatools.errors import DataError


class Coefficients(Report):
    """A result with ``params`` and ``cov_params()``, from which the rest follows."""

    design: Design
    estimates: Any

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return len(self.design.rows)

    @property
    def params(self) -> pd.Series:
        """The estimated coefficients, beta."""
        return pd.Series(self.estimates.beta[0], self.design.coefficients)

    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix of the estimated coefficients."""
        raise NotImplementedError

    @property
    def bse(self) -> pd.Series:
        """The standard errors of the coefficients."""
        cov = self.cov_params()
        return pd.Series(np.sqrt(cov.to_numpy().diagonal()), cov.index)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals for the coefficients, from the normal distribution.

        They need many schools: with few, they are too short for school-level covariates.
        """
        limits = self.params.to_numpy()[:, None] + np.outer(self.bse, ndtri(tail_areas(1 - alpha)))
        return pd.DataFrame(limits, self.params.index, ["lower", "upper"])

    def coefficient_table(self) -> pd.DataFrame:
        """Each coefficient with its standard error, 95% interval and two-sided p-value."""
        table = pd.DataFrame({"estimate": self.params, "se": self.bse}).join(self.conf_int())
        z = table["estimate"] / table["se"].where(table["se"] > 0)
        return table.assign(p=2 * ndtr(-z.abs()))


def square(matrix: np.ndarray, names: list[str]) -> pd.DataFrame:
    """Label a matrix whose rows and columns have the same names."""
    index = pd.Index(names)
    return pd.DataFrame(matrix, index, index)


def percentile_intervals(draws: pd.DataFrame, alpha: float = 0.05) -> pd.DataFrame:
    """The central interval of each column of draws."""
    return draws.quantile(tail_areas(1 - alpha)).T.set_axis(["lower", "upper"], axis=1)


def tail_areas(level: float) -> np.ndarray:
    """The probabilities below the two ends of a central interval."""
    if not 0 < level < 1:
        raise DataError(f"A confidence level lies between 0 and 1, such as 0.95; got {level:g}.")
    return np.array([1 - level, 1 + level]) / 2
