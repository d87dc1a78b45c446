"""Two Gibbs samplers for Spencer and Fielding's model, on school means and cross-products.

::

    y = slope * x + w'beta + u + e        (u, v) ~ N(0, school covariance)
    x = w'gamma + z'delta + v + d         (e, d) ~ N(0, pupil covariance)

Each coefficient has a normal prior about zero. Each inverse covariance matrix has a
Wishart prior on two degrees of freedom. Chains run side by side on the first axis, and
each may have its own data set and scale matrices.

Both samplers *turn* the two equations into two combinations whose pupil residuals are
independent with variance 1, and whose school effects are independent with variances
``ratio``. Each combination is then an ordinary random-intercept model.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

SAMPLERS = ("blocked", "single-site")
_SIGNS, _BOTH = np.array([[1.0, -1.0], [-1.0, 1.0]]), np.array([[0], [1]])


@dataclass(frozen=True)
class Moments:
    """All that the samplers read. The columns are both equations' regressors, then y and x."""

    within: np.ndarray  # (data sets, columns, columns): cross-products about the school means
    means: np.ndarray  # (data sets, schools, columns)
    sizes: np.ndarray  # (schools,)
    split: int  # the number of coefficients in the outcome's equation
    slope: int  # the place of x among them

    @classmethod
    def of(cls, columns: np.ndarray, school: np.ndarray, split: int, slope: int) -> Self:
        """Read (data sets, pupils, columns) values once."""
        sizes = np.bincount(school)
        means = np.array([[np.bincount(school, c) / sizes for c in one.T] for one in columns]).mT
        centred = columns - means[:, school]
        return cls(centred.mT @ centred, means, sizes, split, slope)

    @cached_property
    def equation(self) -> np.ndarray:
        """The equation, 0 or 1, that each column belongs to."""
        return np.r_[np.arange(self.within.shape[-1] - 2) >= self.split, 0, 1].astype(int)

    @cached_property
    def total(self) -> np.ndarray:
        """The cross-products about zero."""
        return self.within + (self.means.mT * self.sizes) @ self.means

    def recipe(self, coefficients: np.ndarray) -> np.ndarray:
        """The (chains, 2, columns) weights that make the columns into total residuals."""
        weights = np.ones((len(coefficients), 1, len(self.equation)))
        weights[:, 0, :-2] = -coefficients
        return weights * (self.equation == _BOTH)

    def least_squares(self, slopes: np.ndarray | None = None) -> np.ndarray:
        """Fit each equation by least squares, with x's coefficient held at ``slopes`` if given."""
        form = self.total * np.equal.outer(self.equation, self.equation)
        inverse = np.linalg.inv(form[:, :-2, :-2])
        fitted, line = np.matvec(inverse, form[:, :-2, -2:].sum(axis=-1)), inverse[:, self.slope]
        if slopes is None:
            return fitted
        return fitted + ((slopes - fitted[:, self.slope]) / line[:, self.slope])[:, None] * line


class Draws(NamedTuple):
    """Coefficients (chains, draws, coefficients) and covariances (chains, draws, 2, 2)."""

    coefficients: np.ndarray
    school_cov: np.ndarray
    pupil_cov: np.ndarray


def sample(
    data: Moments,
    scales: np.ndarray,
    start: np.ndarray,
    iterations: Iterable[int],
    rng: np.random.Generator,
    sampler: str = "blocked",
    precision: float | np.ndarray = 1e-5,
) -> Draws:
    """Run one chain from each row of ``start``, keeping the iterations numbered 0 and up.

    ``scales`` is (2, 2, 2) or (chains, 2, 2, 2): the school's matrix, then the pupil's.
    ``range(-1000, 5000)`` asks for a burn-in of 1,000 and then 5,000 draws.
    """
    chain = _Chain(data, scales, start, precision, rng)
    sweep = dict(zip(SAMPLERS, (chain.blocked, chain.single_site)))[sampler]
    coefficients, roots = [], []
    for iteration in iterations:
        sweep()
        if iteration >= 0:
            coefficients.append(chain.coefficients)
            roots.append(chain.roots)
    root = _inverse(np.stack(roots, axis=1))
    return Draws(np.stack(coefficients, axis=1), *np.moveaxis(root @ root.mT, 2, 0))


class _Chain:
    """The state of the chains. ``roots`` holds a K for each level, with K'K its precision."""

    def __init__(
        self,
        data: Moments,
        scales: np.ndarray,
        start: np.ndarray,
        precision: float | np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self.data, self.scales, self.rng, self.coefficients = data, scales, rng, start
        self.prior = np.diag(np.broadcast_to(precision, start.shape[1]))
        self.equation = data.equation
        self.means = np.ascontiguousarray(data.means.mT)
        self.freedom = 2 + np.array([[len(data.sizes)], [data.sizes.sum()]]) - np.arange(2)
        self.effects = self.data.recipe(self.coefficients) @ self.means
        self.draw_covariances()

    def blocked(self) -> None:
        """Slide along the ridge, then draw every coefficient with the schools integrated out."""
        turn, ratio = self.turn()
        weight = 1 / (ratio + 1 / self.data.sizes)
        cross = (self.means[:, None] * weight[:, :, None]) @ self.data.means[:, None]
        cross += self.data.within[:, None]  # C'V^-1 C for each turned equation
        turn[:, :, 1] += self.slide(turn, cross)[:, None] * turn[:, :, 0]
        load = turn[:, :, self.equation]
        form = (cross * load[..., None] * load[..., None, :]).sum(axis=1)
        self.coefficients = self.normal(form[:, :-2, :-2] + self.prior, form[:, :-2, -2:].sum(-1))
        self.draw_effects(turn, ratio)
        self.draw_covariances()

    def slide(self, turn: np.ndarray, cross: np.ndarray) -> np.ndarray:
        """Draw the outcome's coefficients given the *reduced form's* covariance matrices.

        Adding t to the slope while taking t (v, d) from (u, e) leaves those matrices alone.
        The data then see only t times the fitted prior score, and the Wishart densities
        are normal in t, so this is an exact Gibbs step. Returns t.
        """
        split, slope = self.data.split, self.data.slope
        regressors = np.tile(np.eye(len(self.equation), split), (len(turn), 1, 1))
        regressors[:, :-2, slope] = self.coefficients * self.equation[:-2]
        pull = regressors.mT[:, None] @ cross * turn[:, :, :1, None]
        information = (pull * turn[:, :, :1, None]).sum(axis=1) @ regressors
        score = (pull @ (turn @ self.data.recipe(self.coefficients))[..., None]).sum(axis=1)[..., 0]
        information += self.prior[:split, :split]
        score -= self.coefficients[:, :split] @ self.prior[:split, :split]
        row = (self.roots[..., :1] * self.roots).sum(axis=-2)  # the precisions' first rows
        information[:, slope, slope] += (row[..., 0] * self.scales[..., 1, 1]).sum(axis=1)
        score[:, slope] -= (row * self.scales[..., 1, :]).sum(axis=(1, 2))
        step = self.normal(information, score)[:, slope]
        self.coefficients = self.coefficients.copy()  # the last draw may have been kept
        self.coefficients[:, slope] += step
        return step

    def single_site(self) -> None:
        """Draw each coefficient given the rest and the school effects, as BUGS does."""
        weight = (self.roots[:, 1].mT @ self.roots[:, 1])[:, self.equation]
        form = self.data.total * weight[:, :, self.equation]
        overlap = (self.means * self.data.sizes) @ self.effects.mT
        score = (form[..., -2:] - overlap * weight).sum(axis=-1)[:, :-2, None]
        information = form[:, :-2, :-2] + self.prior
        noise = np.sqrt(information.diagonal(0, 1, 2)) * self.rng.standard_normal(score.shape[:2])
        # Forward substitution updates the coefficients in turn, each seeing those before it.
        earlier = np.tril(information)
        score += noise[..., None] - (information - earlier) @ self.coefficients[..., None]
        self.coefficients = np.linalg.solve(earlier, score)[..., 0]
        self.draw_effects(*self.turn())
        self.draw_covariances()

    def turn(self) -> tuple[np.ndarray, np.ndarray]:
        """Find T with T Sigma_e T' = I and T Sigma_u T' = diag(ratio)."""
        relative = self.roots[:, 1] @ _inverse(self.roots[:, 0])
        ratio, axes = np.linalg.eigh(relative @ relative.mT)
        return axes.mT @ self.roots[:, 1], ratio[..., None]

    def draw_effects(self, turn: np.ndarray, ratio: np.ndarray) -> None:
        """Draw each turned effect: its mean is the empirical Bayes prediction."""
        variance = 1 / (self.data.sizes + 1 / ratio)
        residuals = turn @ self.data.recipe(self.coefficients) @ self.means
        effects = variance * self.data.sizes * residuals
        effects += np.sqrt(variance) * self.rng.standard_normal(effects.shape)
        self.effects = _inverse(turn) @ effects

    def draw_covariances(self) -> None:
        """Draw both Wishart matrices, by Bartlett's decomposition."""
        recipe = self.data.recipe(self.coefficients)
        left = recipe @ self.means - self.effects
        scatter = np.empty((len(recipe), 2, 2, 2))
        scatter[:, 0] = self.effects @ self.effects.mT
        scatter[:, 1] = recipe @ self.data.within @ recipe.mT + (left * self.data.sizes) @ left.mT
        bartlett = np.zeros((len(recipe), 2, 4))
        bartlett[..., ::3] = np.sqrt(self.rng.chisquare(self.freedom, (len(recipe), 2, 2)))
        bartlett[..., 1] = self.rng.standard_normal((len(recipe), 2))
        factor = np.linalg.cholesky(self.scales + scatter)
        self.roots = bartlett.reshape(scatter.shape) @ _inverse(factor)

    def normal(self, information: np.ndarray, score: np.ndarray) -> np.ndarray:
        """Draw from N(information^-1 score, information^-1)."""
        noise = np.linalg.cholesky(information) @ self.rng.standard_normal((*score.shape, 1))
        return np.linalg.solve(information, score[..., None] + noise)[..., 0]


def _inverse(m: np.ndarray) -> np.ndarray:
    """Invert 2 x 2 matrices, several times faster than LAPACK does a stack of them."""
    determinant = m[..., 0, 0] * m[..., 1, 1] - m[..., 0, 1] * m[..., 1, 0]
    return m[..., ::-1, ::-1].mT * _SIGNS / determinant[..., None, None]
