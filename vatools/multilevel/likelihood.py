"""The log-likelihood of the variances, with its score and expected information.

For school j, V = Z G Z' + R, where G is the school covariance and R holds one block of
the pupil covariance for each pupil. With A = Z'R⁻¹Z and M = (G⁻¹ + A)⁻¹,

    V⁻¹ = R⁻¹ - R⁻¹ Z M Z' R⁻¹        log|V| = log|R| + log|I + G A|

so every product with V⁻¹ comes from the sufficient statistics. All is in working units.
Axes: r replicate, s pattern, j school or class, t variance parameter, a-c effect or equation.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vatools.algebra import identity, unit_matrices
from vatools.multilevel.statistics import Statistics
from vatools.scoring import State

#: Maps unrestricted (replicates, p) coefficients and their covariance to restricted ones.
Restriction = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Schools(NamedTuple):
    """Each school's share of V⁻¹."""

    precision: np.ndarray  # (r, s, a, b): inverse pupil covariance, zero where unobserved
    trt: np.ndarray  # (r, terms, terms): T'R⁻¹T
    a: np.ndarray  # (r, a, b, classes): Z'R⁻¹Z
    b: np.ndarray  # (r, a, terms, schools): Z'R⁻¹T
    m: np.ndarray  # (r, a, b, classes): the covariance of a school's effects given its data
    logdet: np.ndarray  # (r,): log|V|, infinite if R is not positive definite


class Likelihood:
    """The likelihood as a function of theta: G's lower triangle, then R's free entries."""

    def __init__(self, stats: Statistics, reml: bool = False) -> None:
        basis, sets = stats.basis, stats.patterns
        self.reml, self.basis, self.counts = reml, basis, stats.counts
        self.observed = sets[:, :, None] & sets[:, None, :]
        self.padding = identity(sets.shape[1]) * ~sets[:, None, :]
        self.school_units = unit_matrices(len(basis.effect_equation))
        # Two scores have a pupil covariance only if some pupil has both.
        units = unit_matrices(sets.shape[1])
        self.pupil_units = units[(units * self.observed.any(axis=0)).any(axis=(1, 2))]
        self.of_term = identity(sets.shape[1])[basis.term_equation]
        self.of_effect = identity(sets.shape[1])[basis.effect_equation]
        products = np.einsum("za,wm->amzw", basis.effects, basis.terms)
        self.zt = products.reshape(*products.shape[:2], 1, stats.sums.shape[1] // len(sets))

    def pack(self, school_cov: np.ndarray, pupil_cov: np.ndarray) -> np.ndarray:
        """Gather the free entries of a school and a pupil covariance matrix into theta."""
        pairs = (self.school_units, school_cov), (self.pupil_units, pupil_cov)
        return np.concatenate([(u * cov).sum(axis=(1, 2)) / u.sum(axis=(1, 2)) for u, cov in pairs])

    def covariances(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Unpack theta into the school and the pupil covariance matrices."""
        split = len(self.school_units)
        return (
            np.einsum("rt,tab->rab", theta[:, :split], self.school_units),
            np.einsum("rt,tab->rab", theta[:, split:], self.pupil_units),
        )

    def schools(self, stats: Statistics, theta: np.ndarray) -> Schools:
        """Work out A, M and Z'R⁻¹T for all schools at once."""
        school_cov, pupil_cov = self.covariances(theta)
        roots, vectors = np.linalg.eigh(pupil_cov[:, None] * self.observed + self.padding)
        valid = roots.min(axis=(1, 2)) > 1e-12
        roots[~valid] = 1
        precision = (vectors / roots[..., None, :]) @ vectors.mT * self.observed
        logdet = np.where(valid, np.log(roots).sum(axis=2) @ self.counts, np.inf)

        trt = (self.of_term @ precision @ self.of_term.T * stats.tt).sum(axis=1)
        a = self._weigh(stats, precision[:, None])[:, 0]
        weights = (self.of_effect @ precision @ self.of_term.T).transpose(0, 2, 3, 1)
        flat = (weights[..., None] * self.zt).reshape(len(theta), -1, stats.sums.shape[1])
        b = (flat @ stats.sums).reshape(*weights.shape[:3], len(stats.classes))

        # With G = L L', M = L (I + L'A L)⁻¹ L' holds even where G is singular.
        roots, vectors = np.linalg.eigh(school_cov)
        factor = vectors * np.sqrt(np.maximum(roots, 0))[:, None]
        inverse, logs = _invert(sandwich(factor.mT, a) + identity(a.shape[1])[..., None])
        m, logdet = sandwich(factor, inverse), logdet + logs @ stats.members
        return Schools(precision, trt, a, b, m, logdet)

    def evaluate(
        self, stats: Statistics, theta: np.ndarray, restrict: Restriction | None = None
    ) -> State:
        """Take both halves of an IGLS iteration: GLS for beta, then the score for theta."""
        precision, trt, a, b, m, logdet = self.schools(stats, theta)
        size, effects, terms, count = b.shape
        p = len(self.basis.to_beta)

        mb = times(m.take(stats.classes, axis=3), b)
        tvt = trt - (b @ mb.mT).sum(axis=1)
        xvx = tvt[:, :p, :p]
        beta_cov = np.linalg.inv(xvx)
        beta = (beta_cov @ tvt[:, :p, p:]).sum(axis=2)
        if restrict:
            beta = restrict(beta, beta_cov)

        # The residuals are T @ mix. REML adds columns that stand for the error in beta.
        mix = np.zeros((size, terms, 1 + p * self.reml))
        mix[:, :p, 0], mix[:, p:, 0] = -beta, 1
        deviance = logdet + np.einsum("ra,rab,rb->r", mix[..., 0], tvt, mix[..., 0])
        if self.reml:
            roots, vectors = np.linalg.eigh(xvx)
            roots = np.maximum(roots, 1e-300)
            mix[:, :p, 1:] = vectors / np.sqrt(roots)[:, None]
            deviance += np.log(roots).sum(axis=1)

        u = mix.mT[:, None] @ mb  # predicted school effects
        n = identity(effects)[..., None] - times(m, a)  # V⁻¹Z = R⁻¹Z N
        h = times(a, n)  # Z'V⁻¹Z
        v = mix.mT[:, None] @ b - times(a.take(stats.classes, axis=3), u)  # Z'V⁻¹(y - X beta)
        spread = np.einsum("raaj->raj", h).take(stats.classes, axis=2)
        squares = v[:, :, 0] ** 2 / np.maximum(spread, 1e-9)
        v = v.reshape(size, effects, u.shape[2] * count)
        school_score = v @ v.mT - h @ stats.members

        # The scatter of the pupil residuals, expected given the data, in each pattern.
        zmz = self._scatter(stats.zz.take(stats.typical, axis=4), m * stats.members)
        uz = mix[:, None] @ (u @ stats.sums.mT[:, None])
        uz = (uz.reshape(size, effects, terms, len(self.counts), self.zt.shape[3]) * self.zt).sum(4)
        mixed = self.of_effect.T @ uz.transpose(0, 3, 1, 2) @ self.of_term
        scatter = self.of_term.T @ (stats.tt * (mix @ mix.mT)[:, None]) @ self.of_term
        scatter += zmz + self._scatter(stats.zz, times(u, u.swapaxes(1, 2))) - mixed - mixed.mT
        expected = self.counts[:, None, None] * precision
        pupil_score = (precision @ scatter @ precision - expected).sum(axis=1)

        score = [
            np.einsum("rab,tab->rt", school_score, self.school_units),
            np.einsum("rab,tab->rt", pupil_score, self.pupil_units),
        ]
        leftover = expected - 2 * precision @ zmz @ precision
        return {
            "llf": -deviance / 2,
            "score": np.concatenate(score, axis=1) / 2,
            "information": self._information(stats, precision, leftover, m, n, h),
            "beta": beta,
            "beta_cov": beta_cov,
            # The mean fourth power of the standardised school residuals: 3 if they are normal.
            "kurtosis": np.vecdot(squares, squares) / np.maximum((spread > 1e-9).sum(axis=2), 1),
        }

    def _information(
        self,
        stats: Statistics,
        precision: np.ndarray,
        leftover: np.ndarray,
        m: np.ndarray,
        n: np.ndarray,
        h: np.ndarray,
    ) -> np.ndarray:
        """Half the trace of V⁻¹ dV V⁻¹ dV, for each pair of variance parameters."""
        size, effects, _, count = m.shape
        school, pupil, split = self.school_units, self.pupil_units, len(self.school_units)
        units = school.reshape(split, effects**2)
        out = np.empty((size, split + len(pupil), split + len(pupil)))

        flat = h.reshape(size, effects**2, count)
        pairs = (flat * stats.members @ flat.mT).reshape(size, *[effects] * 4).swapaxes(2, 3)
        out[:, :split, :split] = units @ pairs.reshape(size, effects**2, effects**2) @ units.T

        half = precision[:, None] @ pupil[:, None]
        da = self._weigh(stats, half @ precision[:, None])  # -dA/dtheta
        ndan = ((n * stats.members)[:, None] @ times(da, n[:, None]).mT).sum(axis=2)
        out[:, split:, :split] = ndan.reshape(size, len(pupil), effects**2) @ units.T
        out[:, :split, split:] = out[:, split:, :split].mT

        mda = times((m * np.sqrt(stats.members))[:, None], da)
        flat_shape = size, len(pupil), effects**2 * count
        out[:, split:, split:] = mda.reshape(flat_shape) @ mda.swapaxes(2, 3).reshape(flat_shape).mT
        first = (leftover[:, None] @ half.mT).sum(axis=2)
        out[:, split:, split:] += np.einsum("rtab,uab->rtu", first, pupil)
        return out / 2

    def _weigh(self, stats: Statistics, weights: np.ndarray) -> np.ndarray:
        """Z'W Z for each class, from (r, t, s, a, b) weights on pairs of equations."""
        spread = (self.of_effect @ weights @ self.of_effect.T).transpose(0, 3, 4, 1, 2)
        return np.einsum("rabts,rabsj->rtabj", spread, stats.zz.take(stats.typical, axis=4))

    def _scatter(self, zz: np.ndarray, cov: np.ndarray) -> np.ndarray:
        """The sum of Z cov Z' over the pupils of each pattern."""
        return self.of_effect.T @ np.einsum("rabsj,rabj->rsab", zz, cov) @ self.of_effect


def times(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Multiply matrices school by school."""
    return np.einsum("...abj,...bcj->...acj", left, right)


def sandwich(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """Compute ``outer @ inner @ outer.T`` for each school's ``inner``."""
    size, effects, _, count = inner.shape
    once = outer @ inner.reshape(size, effects, effects * count)
    return outer[:, None] @ once.reshape(inner.shape)


def _invert(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Invert positive definite matrices in place (Gauss-Jordan), and give their logdets.

    np.linalg.inv would call LAPACK once for each school, which is many times slower.
    """
    logdet = np.zeros((len(matrices), matrices.shape[3]))
    for k in range(matrices.shape[1]):
        pivot, column = matrices[:, k, k].copy(), matrices[:, :, k].copy()
        logdet += np.log(pivot)
        column[:, k], matrices[:, :, k], matrices[:, k, k] = 0, 0, 1
        matrices[:, k] /= pivot[:, None]
        matrices -= column[:, :, None] * matrices[:, None, k]
    return matrices, logdet
