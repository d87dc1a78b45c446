"""The scaled model's likelihood (Ahammed and Bhattacharya's Equation 2.3) and derivatives.

The variance parameters ``theta`` are the lower triangle of D, then each log sigma. Here
``beta`` and D belong to the layout's rotated columns. With G = Z'Z, no V is ever formed:
inv(V) = I - Z M Z', where M = D inv(I + G D) is the variance of b given the scores.
"""

from dataclasses import replace

import numpy as np

from vatools.algebra import unit_matrices
from vatools.constrained.constraints import Constraints
from vatools.scaled.statistics import Statistics
from vatools.scoring import State


def evaluate(
    stats: Statistics, theta: np.ndarray, constraints: Constraints, beta: np.ndarray | None = None
) -> State:
    """Return the log-likelihood, and its score and information in ``theta``.

    Unless ``beta`` is given it is the best one that the constraints allow (Equation 3.2),
    and ``information`` allows for its moving with ``theta``. ``joint`` is the expected
    information for beta and theta together.
    """
    layout, (size, p, m) = stats.layout, stats.fitted.shape
    q, gram = layout.z.shape[1], layout.zz.sum(axis=1)
    units = unit_matrices(q)
    cov, tau = np.tensordot(theta[:, :-m], units, 1), np.exp(-theta[:, -m:].clip(-150, 150))
    # A D this large means that the likelihood has no maximum, and would leave no digits.
    runaway = ~(np.abs(cov).max(axis=(1, 2)) * gram.max() < 1e10)
    cov[runaway] = 0
    inflate = np.eye(q) + gram @ cov[:, None]
    deflate = np.linalg.inv(inflate)
    posterior, zvz = cov[:, None] @ deflate, deflate @ gram
    zvw = deflate[:, stats.kind] @ stats.zw
    wvw = stats.ww - _stack(stats.zw).mT @ _stack(cov[:, None] @ zvw)

    gls_cov = given = np.linalg.inv(wvw[:, :p, :p])
    if beta is None:
        gls = np.matvec(gls_cov @ wvw[:, :p, p:] + stats.fitted, tau)
        rotated = replace(constraints, matrix=constraints.matrix @ np.linalg.inv(layout.x_root))
        beta, binding = rotated.solve(gls, gls_cov)
        given = rotated.covariance(gls_cov, binding)
    mix = np.concatenate([np.matvec(stats.fitted, tau) - beta, tau], axis=1)
    wvr, zvr = np.matvec(wvw, mix), np.matvec(_stack(zvw), mix).reshape(size, -1, q)
    llf = np.log(tau / np.sqrt(2 * np.pi)) @ layout.counts - np.vecdot(mix, wvr) / 2
    llf -= np.linalg.slogdet(inflate)[1] @ layout.kind_size / 2

    by_cov = (zvr.mT @ zvr - np.tensordot(zvz, layout.kind_size, (1, 0))) / 2
    by_scale = tau * (wvr[:, p:] + np.vecmat(wvr[:, :p], stats.fitted)) - layout.counts
    joint = _information(stats, beta, cov, deflate, posterior, zvz, wvw[:, :p, :p])
    return {
        "llf": np.where(runaway, -np.inf, llf),
        "score": np.concatenate([np.tensordot(by_cov, units, ((1, 2), (1, 2))), by_scale], axis=1),
        "information": joint[:, p:, p:] - joint[:, p:, :p] @ given @ joint[:, :p, p:],
        "joint": joint,
        "beta": beta,
        "by_cov": by_cov,
    }


def _stack(sums: np.ndarray) -> np.ndarray:
    """Put the (R, units, q, c) blocks end to end, so that one product sums over units."""
    return sums.reshape(len(sums), -1, sums.shape[-1])


def _information(
    stats: Statistics,
    beta: np.ndarray,
    cov: np.ndarray,
    deflate: np.ndarray,
    posterior: np.ndarray,
    zvz: np.ndarray,
    xvx: np.ndarray,
) -> np.ndarray:
    """Apply the normal model's rule, dmean' inv(V) dmean + tr(inv(V) dV inv(V) dV) / 2.

    A scale moves both the mean and the covariance, so beta is not orthogonal to it. With
    E picking out outcome k, log sigma_k has dmean = E X beta and dV = E V + V E.
    """
    layout, (size, p, m), q = stats.layout, stats.fitted.shape, cov.shape[-1]
    units, weight = unit_matrices(q), layout.kind_size[:, None, None]
    zmean = np.tensordot(beta, layout.zx_split, (1, 3))
    shrunk = _stack(posterior[:, layout.split_kind] @ zmean)
    xmean = np.tensordot(beta, layout.xx_split, (1, 2))
    scale_beta = xmean - shrunk.mT @ layout.zx_split.sum(axis=2).reshape(-1, p)

    # Sums over kinds of products of G by outcome with M, inv(I + G D) and Z' inv(V) Z.
    gram = layout.zz * weight[..., None]
    with_posterior = np.tensordot(posterior, gram, ((1, 2, 3), (0, 2, 3)))
    with_cov = np.tensordot(cov, gram.sum(axis=0), ((1, 2), (1, 2)))
    left = (posterior[:, :, None] @ gram).swapaxes(1, 2).reshape(size, m, -1)
    right = np.einsum("kmac,rcb->rmkab", layout.zz, cov, optimize=True).reshape(size, m, -1)
    own = np.matvec(xmean, beta) + 2 * layout.counts + with_cov - with_posterior
    scales = own[..., None] * np.eye(m) - _stack(zmean).mT @ shrunk - left @ right.mT
    scale_cov = np.tensordot(np.tensordot(deflate, gram, ((1, 3), (0, 2))), units, ((1, 3), (1, 2)))
    flat = zvz.reshape(size, -1, q * q)
    pairs = (flat.mT @ (flat * weight[:, 0])).reshape(size, q, q, q, q).swapaxes(2, 3)
    basis = units.reshape(-1, q * q)
    covs = basis @ pairs.reshape(size, q * q, q * q) @ basis.T / 2

    zero = np.zeros((size, p, len(units)))
    return np.block(
        [[xvx, zero, scale_beta.mT], [zero.mT, covs, scale_cov.mT], [scale_beta, scale_cov, scales]]
    )
