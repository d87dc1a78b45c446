"""An F test that some columns have no effect, allowing for the schools.

Applied to the prior score it measures the instruments' strength. Applied to y - b x it is
Anderson and Rubin's test that the slope is b, whose size does not depend on that strength.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize, special

from vatools.display import HypothesisTest
from vatools.errors import DataError


@dataclass(frozen=True)
class Exclusion:
    """The least-squares regression of two responses, reduced to what the test needs.

    The tested columns are turned into uncorrelated contrasts, each with variance
    sigma_e^2 + ``clustering`` * sigma_u^2. The mean squares within and between schools
    estimate those variances, and Satterthwaite's rule gives the degrees of freedom.
    With no schools this is the ordinary F test. With a few schools of very different sizes
    and several school-level columns, it rejects less often than its level.
    """

    contrasts: np.ndarray  # (tested, 2)
    clustering: np.ndarray  # (tested,)
    scatter: np.ndarray  # (2, 2, 2): residual cross-products within, then between, schools
    freedom: np.ndarray  # (2,): their degrees of freedom
    sizes: tuple[float, float]  # the mean and mean square of the between part's school sizes

    @classmethod
    def of(
        cls,
        responses: np.ndarray,
        regressors: np.ndarray,
        tested: int,
        schools: np.ndarray,
        n: np.ndarray,
    ) -> Self:
        """Regress two responses on columns of which the last ``tested`` are in doubt.

        ``schools @ column`` gives a column's sums in the schools, whose sizes are ``n``.
        """
        basis = np.linalg.qr(regressors).Q
        fitted = basis.T @ responses
        left, freedom = responses - basis @ fitted, n.sum() - len(fitted)
        total = left.T @ left
        if len(n) == 1:
            scatter = np.array([total, 0 * total])
            return cls(fitted[-tested:], np.zeros(tested), scatter, np.array([freedom, 1]), (1, 1))
        sums, totals = schools @ basis, schools @ left
        roots, axes = np.linalg.eigh(np.eye(len(fitted)) - (sums.T / n) @ sums)
        varies = roots > 1e-9  # the directions in which the regressors vary within schools
        explained = (axes[:, varies] / np.sqrt(roots[varies])).T @ (sums.T / n) @ totals
        between = (totals.T / n) @ totals + explained.T @ explained
        spare = len(n) - np.count_nonzero(~varies)
        if not 0 < spare < freedom:
            raise DataError(
                "The covariates leave no variation within or between schools. Use fewer."
            )
        leverage = (sums**2).sum(axis=1)
        square = n @ (n - 2 * leverage) + ((sums.T @ sums) ** 2).sum()
        clustering, axes = np.linalg.eigh(sums[:, -tested:].T @ sums[:, -tested:])
        return cls(
            axes.T @ fitted[-tested:],
            clustering,
            np.array([total - between, between]),
            np.array([freedom - spare, spare]),
            ((n - leverage).sum() / spare, square / spare),
        )

    def f(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """F, its denominator's degrees of freedom and p, for (..., 2) mixes of the responses."""
        squares = np.einsum("...a,lab,...b->l...", weights, self.scatter, weights)[..., None]
        within, between = squares[0] / self.freedom[0], squares[1] / self.freedom[1]
        size, square = self.sizes
        school = np.maximum(between - within, 0) / size
        variance = within + self.clustering * school
        statistic = ((weights @ self.contrasts.T) ** 2 / variance).mean(axis=-1)
        # The sampling variance of each estimated variance, over two.
        share = self.clustering / size
        noise = (1 - share) ** 2 * within**2 / self.freedom[0]
        noise += (
            share**2
            * (within * (within + 2 * size * school) + square * school**2)
            / self.freedom[1]
        )
        freedom = 1 / (noise / variance**2).mean(axis=-1)
        return statistic, freedom, special.fdtrc(len(self.contrasts), freedom, statistic)

    def test(self, weights: tuple[float, float], name: str, null: str) -> HypothesisTest:
        """Test one mix of the responses."""
        statistic, freedom, p = map(float, self.f(np.array(weights)))
        return HypothesisTest(name, null, statistic, p, f"F({len(self.contrasts)}, {freedom:.0f})")

    def at(self, slopes: np.ndarray | float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Apply ``f`` to y - slope * x."""
        return self.f(np.stack([np.ones_like(slopes), np.negative(slopes)], axis=-1))

    def grid(self) -> tuple[np.ndarray, float]:
        """Slopes that span the whole line and include the least rejected, and its statistic."""
        (yy, xy), (_, xx) = self.scatter.sum(axis=0)
        slope = lambda angle: xy / xx + np.sqrt(yy / xx - (xy / xx) ** 2) * np.tan(angle)
        angles = np.linspace(-np.pi / 2, np.pi / 2, 721)
        for _ in range(3):  # zoom in, as a strong instrument accepts a sliver of the line
            best = self.at(slope(angles))[0].argmin()
            left, right = angles.take([best - 1, best + 1], mode="clip")
            angles = np.union1d(angles, np.linspace(left, right, 100))
        return slope(angles), float(self.at(slope(angles))[0].min())

    def accepted(self, alpha: float) -> list[tuple[float, float]]:
        """The intervals of slopes that the test does not reject."""
        slopes, margin = self.grid()[0], lambda slope: self.at(slope)[2] - alpha
        inside = margin(slopes) > 0
        ends = [
            optimize.brentq(margin, slopes[i], slopes[i + 1], xtol=1e-300, maxiter=500)
            for i in np.flatnonzero(np.diff(inside))
        ]
        ends = [-np.inf] * int(inside[0]) + ends + [np.inf] * int(inside[-1])
        return list(zip(ends[::2], ends[1::2]))
