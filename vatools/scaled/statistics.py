"""All that the scaled model needs from the data: sums of products, overall and by unit.

Shapes use R replicates, N scores, J units, m outcomes, p coefficients and q random effects.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse


class Layout:
    """The covariates, outcomes and units, which every replicate shares.

    ``x`` and ``z`` are rotated to orthogonal columns of unit size, so that their units
    and origins cost no digits: the given matrices are ``x @ x_root`` and ``z @ z_root``.
    Units with the same Z'Z for each outcome are of one *kind*, and are pooled.
    """

    def __init__(self, x: np.ndarray, z: np.ndarray, outcome: np.ndarray, unit: np.ndarray):
        n, q, m, units = len(x), z.shape[1], outcome.max() + 1, unit.max() + 1
        self.x_root, self.z_root = (np.linalg.qr(a, mode="r") / np.sqrt(n) for a in (x, z))
        self.x, self.z = x @ np.linalg.inv(self.x_root), z @ np.linalg.inv(self.z_root)
        self.outcome, self.unit, self.counts = outcome, unit, np.bincount(outcome)
        cell = (unit[:, None] * q + np.arange(q)) * m + outcome[:, None]
        entries = self.z.ravel(), (cell.ravel(), np.arange(n).repeat(q))
        self._sums = sparse.csr_array(entries, shape=(units * q * m, n))
        zx, zz = self.by_unit(self.x), self.by_unit(self.z).swapaxes(1, 2)
        table = pd.DataFrame(zz.reshape(units, -1))
        self.kind = table.groupby(list(table), sort=False).ngroup().to_numpy()
        _, first, self.kind_size = np.unique(self.kind, return_index=True, return_counts=True)
        self.zz, self.zx = zz[first], zx.sum(axis=2)  # (kinds, m, q, q) and (J, q, p)
        # The information about the scales needs X'X and Z'X outcome by outcome.
        self.xx_split = np.array([(part := self.x[outcome == k]).T @ part for k in range(m)])
        (self.zx_split,), self.split_kind = self.pool(zx[None])

    def by_unit(self, values: np.ndarray) -> np.ndarray:
        """Sum Z' times (N, c) values within each unit and outcome, giving (J, q, m, c)."""
        return (self._sums @ values).reshape(-1, self.z.shape[1], len(self.counts), values.shape[1])

    def pool(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Swap (R, J, ...) sums for a few rows of each kind with the same sums of products."""
        width = sums[0, 0].size
        few = self.kind_size[self.kind] <= width
        blocks, kinds = [sums[:, few]], [self.kind[few]]
        for kind in np.flatnonzero(self.kind_size > width):
            factor = np.linalg.qr(
                sums[:, self.kind == kind].reshape(len(sums), -1, width), mode="r"
            )
            blocks.append(np.reshape(factor, (len(sums), width, *sums.shape[2:])))
            kinds.append(np.full(width, kind))
        return np.concatenate(blocks, axis=1), np.concatenate(kinds)

    def draw(
        self,
        beta: np.ndarray,
        variances: np.ndarray,
        cov: np.ndarray,
        rng: np.random.Generator,
        size: int,
    ) -> np.ndarray:
        """Simulate (size, N) scores from Ahammed and Bhattacharya's Equation 2.1."""
        values, vectors = np.linalg.eigh(self.z_root @ cov @ self.z_root.T)
        # The symmetric root does not depend on the signs that LAPACK gives to eigenvectors.
        root = (vectors * np.sqrt(values.clip(0))) @ vectors.T
        effects = rng.standard_normal((size, len(self.kind), len(cov)))
        random = np.einsum("rnq,nq->rn", effects[:, self.unit], self.z @ root)
        standard = self.x @ (self.x_root @ beta) + random + rng.standard_normal(random.shape)
        return standard * np.sqrt(variances)[self.outcome]


class Statistics(NamedTuple):
    """Products of W = [X, Y], where Y puts each outcome's scores in a column of its own.

    The residuals y / sigma - X beta are W times a vector, so the likelihood depends on
    the scores only through W'W and each unit's Z'W. To keep digits, Y is replaced by
    what is left of it after a regression on X, whose coefficients are ``fitted``.
    """

    layout: Layout
    fitted: np.ndarray  # (R, p, m)
    ww: np.ndarray  # (R, p + m, p + m)
    zw: np.ndarray  # (R, pooled units, q, p + m)
    kind: np.ndarray  # (pooled units,)

    def take(self, chosen: np.ndarray) -> "Statistics":
        """Keep some of the replicates."""
        return self._replace(fitted=self.fitted[chosen], ww=self.ww[chosen], zw=self.zw[chosen])


def summarise(layout: Layout, y: np.ndarray) -> Statistics:
    """Read (R, N) scores once. No iteration looks at them again."""
    (size, n), p, m = y.shape, layout.x.shape[1], len(layout.counts)
    wide = y[:, None, :] * (layout.outcome == np.arange(m)[:, None])
    fitted = wide @ layout.x / n
    wide -= fitted @ layout.x.T
    xx, yx = np.broadcast_to(layout.xx_split.sum(axis=0), (size, p, p)), wide @ layout.x
    ww = np.block([[xx, yx.mT], [yx, wide @ wide.mT]])
    zy = np.moveaxis(layout.by_unit(y.T), -1, 0)
    zy = zy - (layout.zx.reshape(-1, p) @ fitted.mT).reshape(zy.shape)
    zw = np.concatenate([np.broadcast_to(layout.zx, (size, *layout.zx.shape)), zy], axis=-1)
    return Statistics(layout, fitted.mT, ww, *layout.pool(zw))
